//! Trackable resources, and the GPUs that nodes declare.

use std::collections::BTreeSet;

use super::config::{Config, Placed, items};

pub const KEY: &str = "AccountingStorageTRES";
pub const GPU: &str = "gres/gpu";
/// Tracked whether listed or not.
const BUILT_IN: [&str; 8] = ["cpu", "mem", "energy", "node", "billing", "fs/disk", "vmem", "pages"];
/// Tracked with gres/gpu.
const GPU_USAGE: [&str; 2] = ["gres/gpumem", "gres/gpuutil"];

/// Whether Slurm tracks this without being told to.
pub fn is_implied(name: &str) -> bool {
    BUILT_IN.iter().chain(&GPU_USAGE).any(|known| known.eq_ignore_ascii_case(name))
}

/// Whether slurmctld can start with this in AccountingStorageTRES.
pub fn is_valid(name: &str) -> bool {
    let kinds = ["bb", "fs", "gres", "ic", "license"];
    let named = |(kind, name): (&str, &str)| !name.is_empty() && kinds.contains(&kind.to_lowercase().as_str());
    is_implied(name) || name.split_once('/').is_some_and(named)
}

pub fn is_tracked(slurm: &Config, name: &str) -> bool {
    slurm.lists(KEY, name) || (is_implied(name) && (!name.contains("gpu") || slurm.lists(KEY, GPU)))
}

pub fn of_gpu_type(gpu_type: &str) -> String {
    format!("{GPU}:{gpu_type}")
}

/// Whether this can stand as a GPU's type in every file and option, and not be taken for a count.
pub fn is_type_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.+-".contains(c))
        && !is_count(name)
        && name != "no_consume"
}

/// Every resource that a billing or priority weight names, with the line that names it.
pub fn weighted(slurm: &Config) -> Vec<(&str, Placed<'_>)> {
    let billing =
        slurm.definitions("PartitionName").filter_map(|at| Some((at.line.attribute("TRESBillingWeights")?, at)));
    let priority = slurm.winner("PriorityWeightTRES").map(|at| (at.value(), at));
    billing
        .chain(priority)
        .flat_map(|(list, at)| items(list).filter_map(move |weight| Some((weight.split_once('=')?.0.trim(), at))))
        .collect()
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gpus {
    pub any: bool,
    pub types: BTreeSet<String>,
}

impl Gpus {
    pub fn declared(slurm: &Config, gres: &Config) -> Self {
        let mut gpus = Self::default();
        for list in slurm.definitions("NodeName").filter_map(|node| node.line.attribute("Gres")) {
            gpus.add_gres_list(list);
        }
        let devices = gres.lines().filter(|at| at.line.attribute("Name").is_some_and(is_gpu));
        for gpu_type in devices.filter_map(|at| at.line.attribute("Type")) {
            gpus.add_type(gpu_type);
        }
        gpus
    }

    /// Takes a node's list, such as `gpu:a100:4(S:0,1),gpu:2,efa:1`.
    pub fn add_gres_list(&mut self, list: &str) {
        for item in items(list) {
            let mut fields =
                item.split('(').next().unwrap_or_default().split(':').filter(|field| *field != "no_consume");
            if fields.next().is_some_and(is_gpu) {
                self.any = true;
                match (fields.next(), fields.next()) {
                    (Some(gpu_type), count) if count.is_some() || !is_count(gpu_type) => self.add_type(gpu_type),
                    _ => {}
                }
            }
        }
    }

    fn add_type(&mut self, gpu_type: &str) {
        if !self.types.iter().any(|known| known.eq_ignore_ascii_case(gpu_type)) {
            self.types.insert(gpu_type.to_owned());
        }
    }

    pub fn mig_types(&self) -> impl Iterator<Item = &str> {
        self.types.iter().map(String::as_str).filter(|name| is_mig(name))
    }
}

/// MIG profiles are named like `1g.10gb`.
pub fn is_mig(gpu_type: &str) -> bool {
    gpu_type.contains("g.") && gpu_type.contains("gb")
}

fn is_gpu(name: &str) -> bool {
    name.eq_ignore_ascii_case("gpu")
}

fn is_count(field: &str) -> bool {
    field.trim_end_matches(['k', 'K', 'm', 'M', 'g', 'G']).parse::<u64>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_types_in_every_spelling() {
        for (list, any, types) in [
            ("gpu:8", true, vec![]),
            ("gpu", true, vec![]),
            ("gpu:a100", true, vec!["a100"]),
            ("gpu:4090:2", true, vec!["4090"]),
            ("efa:1,gpu:1g.10gb:7(S:0,1),GPU:h100:no_consume:1", true, vec!["1g.10gb", "h100"]),
            ("shard:a100:8,(null)", false, vec![]),
        ] {
            let mut gpus = Gpus::default();
            gpus.add_gres_list(list);
            assert_eq!((gpus.any, gpus.types.iter().map(String::as_str).collect()), (any, types), "{list}");
        }
    }
}
