//! Slurm's vocabulary: its files, versions, resources and the reports of its tools. All pure.

pub mod conf;
pub mod config;
pub mod gres;
pub mod hostlist;
pub mod job;
pub mod job_id;
pub mod keys;
pub mod name;
pub mod node_report;
pub mod reports;
pub mod resources;
pub mod secrets;
pub mod state;
pub mod syntax;
pub mod tres;
pub mod units;
pub mod version;

pub const DEFAULT_DBD_PORT: u16 = 6819;
/// slurmdbd makes table names from it, and MySQL allows those 64 characters.
pub const LONGEST_CLUSTER_NAME: usize = 40;

#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(6819);
    proptest::test_runner::Config { rng_seed, cases: 500, failure_persistence: None, ..Default::default() }
}
