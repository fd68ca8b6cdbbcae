//! Proposes billing weights, since Slurm counts a slice as a whole GPU.

use std::collections::BTreeMap;

use super::NodeGres;
use crate::slurm::config::{Config, items};
use crate::slurm::tres;

/// Slurm cuts a job's billing down to a whole number, so a seventh of a GPU must be well above 1.
const USUAL_WEIGHT: f64 = 100.0;

/// Advice in the form of slurm.conf; `None` for a node without slices.
pub fn proposal(wanted: &NodeGres, slurm: Option<&Config>) -> Option<String> {
    if !wanted.has_slices() {
        return None;
    }
    let mut weights: BTreeMap<&str, f64> = BTreeMap::new();
    let mut is_sites_own = false;
    for entry in &wanted.entries {
        let present = slurm.and_then(|slurm| {
            weight(slurm, &tres::of_gpu_type(&entry.gpu.gpu_type)).or_else(|| weight(slurm, tres::GPU))
        });
        is_sites_own |= present.is_some();
        let proposed = present.unwrap_or(USUAL_WEIGHT) * entry.slice.map_or(1.0, |slice| slice.share);
        let known = weights.entry(&entry.gpu_type).or_default();
        *known = known.max((proposed * 100.0).round() / 100.0);
    }
    let list: Vec<String> =
        weights.iter().map(|(name, weight)| format!("{}={weight}", tres::of_gpu_type(name))).collect();
    let basis = if is_sites_own { "what your partitions give it now".into() } else { USUAL_WEIGHT.to_string() };
    let rounding = if weights.values().any(|&weight| weight < 1.0) {
        "# Slurm rounds a job's billing down, so a weight under 1 can make a slice free: scale all weights up.\n"
    } else {
        ""
    };
    Some(format!(
        "# A slice counts as a whole gres/gpu. To bill each by its share, with a whole GPU at {basis},\n\
         # put these among the partition's weights, and give its other GPU types theirs. Remove any weight\n\
         # on plain gres/gpu, which would be added on top.\n\
         {rounding}TRESBillingWeights=\"{}\"\n",
        list.join(",")
    ))
}

fn weight(slurm: &Config, resource: &str) -> Option<f64> {
    let lists = slurm.definitions("PartitionName").filter_map(|at| at.line.attribute("TRESBillingWeights"));
    let mut weights = lists.flat_map(items).filter_map(|item| item.split_once('='));
    weights.find(|(name, _)| name.eq_ignore_ascii_case(resource))?.1.parse().ok()
}
