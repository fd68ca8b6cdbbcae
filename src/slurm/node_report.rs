//! What `scontrol --details show node` prints.

use super::config::items;
use super::gres::is_item_of;

#[derive(Clone, Debug)]
pub struct NodeReport(String);

impl NodeReport {
    pub fn new(text: String) -> Self {
        Self(text)
    }

    /// A value that has no spaces.
    pub fn get(&self, key: &str) -> Option<&str> {
        let value = self.0.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
        value.filter(|value| !matches!(*value, "" | "None" | "(null)"))
    }

    /// The base state, or one of its flags.
    pub fn is(&self, state: &str) -> bool {
        self.get("State").is_some_and(|states| states.split('+').any(|listed| listed == state))
    }

    /// Why it is out of service, without who said so and when. One that has just returned still shows its old reason.
    pub fn reason(&self) -> Option<&str> {
        ["DRAIN", "DOWN", "FAIL", "INVALID_REG"].into_iter().find(|state| self.is(state))?;
        let reason = self.0.lines().find_map(|line| line.trim_start().strip_prefix("Reason="))?;
        Some(reason.rsplit_once(" [").map_or(reason, |(reason, _)| reason))
    }

    /// Whether a job has one of its GPUs, or a share of one.
    pub fn has_gpus_in_use(&self) -> bool {
        let is_used = |item: &str| item.split('(').next().and_then(|item| item.rsplit(':').next()) != Some("0");
        items(&self.get("GresUsed").unwrap_or_default().replace(":(null)", ""))
            .any(|item| ["gpu", "shard", "mps"].iter().any(|resource| is_item_of(resource, item)) && is_used(item))
    }
}

/// Whether slurmctld gave this reason because the GPUs that a node reported are not those of slurm.conf.
pub fn blames_gpus(reason: &str) -> bool {
    reason.starts_with("gres/gpu")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_whether_gpus_are_in_use() {
        for (used, expected) in [
            ("gpu:h100:0(IDX:N/A),gpu:1g.10gb:0(IDX:N/A),efa:2", false),
            ("gpu:0", false),
            ("gpu:h100:0(IDX:N/A),gpu:1g.10gb:2(IDX:2,4)", true),
            ("gpu:(null):1(IDX:0)", true),
            ("gpu:(null):0(IDX:N/A)", false),
            ("gpu:a100:0(IDX:N/A),shard:a100:3(3/8,0/8)", true),
        ] {
            assert_eq!(
                NodeReport::new(format!("NodeName=n1\n   GresUsed={used}\n")).has_gpus_in_use(),
                expected,
                "{used}"
            );
        }
    }
}
