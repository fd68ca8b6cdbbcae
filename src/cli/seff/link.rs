//! Standing in for Slurm's `seff`, and for `seff-array`, behind a link of that name.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, ArgAction, Args, Command, FromArgMatches};

use super::SeffArgs;
use crate::cli::exit;
use crate::cli::jobs::NotFound;
use crate::ui::terminal;

const USAGE: u8 = 1;
const NOT_FOUND: u8 = 2;

pub fn name() -> Option<&'static str> {
    let called = PathBuf::from(std::env::args_os().next()?);
    ["seff", "seff-array"].into_iter().find(|name| called.ends_with(name))
}

pub fn run(name: &'static str, seff: impl FnOnce(SeffArgs) -> Result<()>) -> ExitCode {
    let version = Arg::new("version").short('v').long("version").action(ArgAction::Version).help("Print version");
    let command = SeffArgs::augment_args(Command::new(name)).version(env!("CARGO_PKG_VERSION"));
    let command = command.disable_version_flag(true).arg(version).arg_required_else_help(true);
    match command.try_get_matches().and_then(|matches| SeffArgs::from_arg_matches(&matches)).map(seff) {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(error)) if error.is::<NotFound>() => {
            terminal::note("Job not found.");
            ExitCode::from(NOT_FOUND)
        }
        Ok(Err(error)) => {
            exit::report(&error);
            ExitCode::from(USAGE)
        }
        Err(usage) => {
            let _ = usage.print();
            ExitCode::from(USAGE)
        }
    }
}
