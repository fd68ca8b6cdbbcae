//! The real binary on a real controller.

mod billing;
mod doctor;
mod gres;
mod history;
mod hyperpod;
mod package;
mod recovery;
mod render;
mod reports;
mod steps;
mod year;
