//! `slurmacct completions` and `slurmacct man`, both made from the definition of the command line.

use std::path::Path;

use anyhow::Result;
use clap_complete::Shell;

use crate::host::files;
use crate::ui::terminal;

pub fn completions(shell: Shell, mut root: clap::Command) -> Result<()> {
    let (name, mut script) = (root.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut root, name, &mut script);
    Ok(terminal::print_file(&script)?)
}

pub fn pages(folder: &Path, root: clap::Command) -> Result<()> {
    files::create_folder(folder, 0o755)?;
    Ok(clap_mangen::generate_to(root, folder).map_err(files::failed("write to", folder))?)
}
