//! Sets up Slurm accounting, checks it, and puts its records to use. `docs/architecture.md` maps the modules.

pub mod analysis;
pub mod aws;
pub mod billing;
pub mod change;
pub mod cli;
pub mod controller;
pub mod database;
pub mod doctor;
pub mod finding;
pub mod gpu;
pub mod host;
pub mod probe;
pub mod shell;
pub mod site;
pub mod slurm;
pub mod source;
pub mod stack;
pub mod target;
pub mod templates;
mod ui;
pub mod window;
