//! Every test that runs the real binary. Those that need the lab or Python tools are ignored; tests/run.sh runs them.

mod billing;
mod database_flags;
mod deploy;
mod deploy_failures;
mod destroy;
mod emulator;
mod gres;
mod hyperpod_api;
mod iam_policy;
mod lab;
mod live;
mod offline;
mod parallelcluster;
mod status;
mod support;
mod tour;
