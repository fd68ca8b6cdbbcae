//! Arguments, exit codes, and one file a command: gather, decide, show, act.

mod aws;
mod billing;
mod changes;
mod database;
mod deploy;
mod destroy;
mod doctor;
mod exit;
mod jobs;
mod login;
mod manual;
mod migrate;
mod node;
mod operation;
mod render;
mod rollback;
mod seff;
mod status;
mod steps;
mod usage;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

/// Sets up Slurm accounting on AWS, checks it, and reports efficiency, usage and cost
#[derive(Parser)]
#[command(name = "slurmacct", version, max_term_width = 110)]
#[command(after_help = "Example:
  slurmacct deploy --vpc vpc-0a1b2c3d --subnets subnet-0a1b2c3d,subnet-4e5f6a7b
  sudo slurmacct render hyperpod
  sudo slurmacct doctor --canary")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Create or update the accounting database in AWS
    Deploy(Box<deploy::DeployArgs>),
    /// Show the stack's state and where the database is
    #[command(after_help = "Example:\n  slurmacct status --format json >outputs.json")]
    Status(status::StatusArgs),
    /// Delete the stack, and keep a final snapshot
    #[command(after_help = "Example:\n  slurmacct destroy --stack slurm-accounting-database")]
    Destroy(destroy::DestroyArgs),
    /// Point a cluster at the database, or write the files that do
    #[command(after_help = "Example:\n  sudo slurmacct render hyperpod --dry-run")]
    Render {
        #[command(subcommand)]
        target: Box<render::Target>,
    },
    /// Copy the controller's present database, and switch nothing
    #[command(after_help = "Example:\n  sudo slurmacct migrate --stack slurm-accounting-database --dry-run")]
    Migrate(Box<migrate::MigrateArgs>),
    /// Undo the latest change to this controller, or list the changes
    #[command(after_help = "Example:\n  sudo slurmacct rollback --dry-run")]
    Rollback(rollback::RollbackArgs),
    /// Find out whether accounting works, and if not, why. With --stack, compare with AWS too
    #[command(after_help = "Example:\n  sudo slurmacct doctor --canary")]
    Doctor(doctor::DoctorArgs),
    /// Show whether a job's steps ran side by side; with --probe, whether they can on this cluster
    Steps(Box<steps::StepsArgs>),
    /// Show how much of their CPUs, memory, time and GPUs jobs used
    Seff(Box<seff::SeffArgs>),
    /// Add up hours and cost by account, user, GPU type, day and more
    Usage(Box<usage::UsageArgs>),
    /// Export the jobs' billing records, or post them to an endpoint
    #[command(after_help = "Example:\n  sudo slurmacct billing status")]
    Billing {
        #[command(subcommand)]
        action: Box<billing::Action>,
    },
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  slurmacct completions bash >/etc/bash_completion.d/slurmacct")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the manual, one page a command
    #[command(after_help = "Example:\n  sudo slurmacct man /usr/local/share/man/man1")]
    Man {
        /// The folder for the pages
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

pub fn run() -> ExitCode {
    match seff::link::name() {
        Some(name) => seff::link::run(name, |args| complete(Command::Seff(Box::new(args)))),
        None => complete(Cli::parse().command).map_or_else(|error| exit::report(&error), |()| ExitCode::SUCCESS),
    }
}

fn complete(command: Command) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(dispatch(command));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

async fn dispatch(command: Command) -> Result<()> {
    match command {
        Command::Deploy(args) => deploy::run(*args).await,
        Command::Status(args) => status::run(args).await,
        Command::Destroy(args) => destroy::run(args).await,
        Command::Render { target } => render::run(*target).await,
        Command::Migrate(args) => migrate::run(*args).await,
        Command::Rollback(args) => rollback::run(args).await,
        Command::Doctor(args) => doctor::run(args).await,
        Command::Steps(args) => steps::run(*args).await,
        Command::Seff(args) => seff::run(*args).await,
        Command::Usage(args) => usage::run(*args).await,
        Command::Billing { action } => billing::run(*action).await,
        Command::Completions { shell } => manual::completions(shell, Cli::command()),
        Command::Man { folder } => manual::pages(&folder, Cli::command()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Our own words in a line of shell: from the program's name to the first operator or comment.
    fn arguments(line: &str) -> Vec<String> {
        let words = shlex::split(line).unwrap_or_else(|| panic!("no shell can read: {line}"));
        let own = words.into_iter().skip_while(|word| word != "slurmacct");
        own.take_while(|word| !word.starts_with(['|', '>', '<', '&'])).collect()
    }

    fn check_examples(command: &mut clap::Command, path: &[String]) {
        let help = command.render_long_help().to_string().replace("\\\n", " ");
        let (_, last) = help.rsplit_once("\nExample").unwrap_or_else(|| panic!("{path:?} has no example"));
        let lines: Vec<&str> = last.trim_end().lines().skip(1).collect();
        assert!(lines.iter().all(|line| line.starts_with("  ")), "{path:?} does not end with its example:{last}");
        let examples: Vec<_> = lines.into_iter().map(arguments).filter(|words| !words.is_empty()).collect();
        assert!(examples.iter().any(|words| words.starts_with(path)), "{path:?} has no example of itself");
        for words in examples {
            Cli::command().try_get_matches_from(&words).unwrap_or_else(|error| panic!("{words:?}: {error}"));
        }
        for child in command.get_subcommands_mut().filter(|child| child.get_name() != "help") {
            let path = [path, &[child.get_name().to_owned()]].concat();
            check_examples(child, &path);
        }
    }

    #[test]
    fn every_command_in_the_docs_has_flags_that_exist() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let mut checked = 0;
        for page in crate::host::files::list(&root.join("docs")).unwrap().into_iter().chain([root.join("README.md")]) {
            let text = String::from_utf8_lossy(&std::fs::read(&page).unwrap()).replace("\\\n", " ");
            let is_command =
                |line: &&str| ["slurmacct ", "sudo slurmacct ", "$ slurmacct "].iter().any(|it| line.starts_with(it));
            for line in text.split("```").skip(1).step_by(2).flat_map(str::lines).filter(is_command) {
                // A placeholder is no valid value.
                let fault = Cli::command().try_get_matches_from(arguments(line)).err();
                assert!(fault.is_none_or(|fault| fault.kind() == clap::error::ErrorKind::ValueValidation), "{line}");
                checked += 1;
            }
        }
        assert!(checked > 40);
    }

    #[test]
    fn every_help_ends_with_an_example_that_parses() {
        let mut root = Cli::command();
        root.build();
        check_examples(&mut root, &["slurmacct".to_owned()]);
    }
}
