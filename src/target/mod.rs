//! Pure functions from settings and today's files to the wanted files.

pub mod accounting;
pub mod billing;
pub mod controller;
#[cfg(test)]
mod damaged;
pub mod editor;
pub mod gres;
pub mod hyperpod;
pub mod hyperpod_api;
pub mod iam_policy;
pub mod lifecycle;
pub mod parallelcluster;
mod slurmdbd;
mod yaml_document;
