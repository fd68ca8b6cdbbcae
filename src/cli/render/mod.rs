//! `slurmacct render`.

mod billing;
mod config_file;
mod controller;
mod files;
mod gres;
mod hyperpod_api;
mod iam_policy;
mod lifecycle;
mod parallelcluster;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Target {
    /// Configure this HyperPod controller, carrying its history over. Does nothing on other nodes
    #[command(after_help = "Example:\n  sudo slurmacct render hyperpod --dry-run")]
    Hyperpod(controller::Args),
    /// Configure this Slurm controller, carrying its history over
    #[command(after_help = "Example:\n  sudo slurmacct render controller --outputs outputs.json")]
    Controller(controller::Args),
    /// Print slurmdbd.conf
    #[command(after_help = "Example:\n  slurmacct render slurmdbd --controller head --slurm-version 24.11 --out etc")]
    Slurmdbd(files::SlurmdbdArgs),
    /// Print the accounting block for slurm.conf
    #[command(after_help = "Example:\n  slurmacct render slurm-conf --slurm-conf slurm.conf --slurm-version 24.11")]
    SlurmConf(files::FileArgs),
    /// Write lifecycle scripts that reconnect a replaced or updated HyperPod controller
    #[command(after_help = "Example:\n  slurmacct render hyperpod-lifecycle --out base-config")]
    HyperpodLifecycle(lifecycle::Args),
    /// Print ParallelCluster's settings, or merge them into a cluster.yaml
    #[command(after_help = "Example:\n  slurmacct render parallelcluster --config cluster.yaml")]
    Parallelcluster(parallelcluster::Args),
    /// Print the request that has HyperPod itself use the database, or merge it into a create_cluster.json
    #[command(after_help = "Example:\n  slurmacct render hyperpod-api --config create_cluster.json")]
    HyperpodApi(hyperpod_api::Args),
    /// Print the IAM policy for whoever deploys, or for the controller
    #[command(after_help = "Example:\n  slurmacct render iam-policy --for controller >controller.json")]
    IamPolicy(iam_policy::Args),
    /// Find a node's GPUs and MIG slices, and put them into Slurm's configuration
    Gres(gres::Args),
    /// Install the service that posts each finished job to a billing endpoint, in place of the plugin
    #[command(after_help = "Example:\n  sudo slurmacct render billing --endpoint https://billing.example.com/jobs")]
    Billing(billing::Args),
}

pub async fn run(target: Target) -> Result<()> {
    match target {
        Target::Hyperpod(args) => controller::hyperpod(args).await,
        Target::Controller(args) => controller::controller(args).await,
        Target::Slurmdbd(args) => files::slurmdbd(args).await,
        Target::SlurmConf(args) => files::slurm_conf(args).await,
        Target::HyperpodLifecycle(args) => lifecycle::run(args).await,
        Target::Parallelcluster(args) => parallelcluster::run(args).await,
        Target::HyperpodApi(args) => hyperpod_api::run(args).await,
        Target::IamPolicy(args) => iam_policy::run(args).await,
        Target::Gres(args) => gres::run(args).await,
        Target::Billing(args) => billing::run(args).await,
    }
}
