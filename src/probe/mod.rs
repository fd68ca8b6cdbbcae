//! One short job that finds out whether two steps can share its GPUs. Only `job` does input or output.

pub mod job;
pub mod report;

use std::path::Path;

use serde::Serialize;
use serde_json::json;

use crate::shell::quote;
use crate::slurm::gres;
use crate::templates::{Template, TemplateError, Templates, embed};

const SCRIPT: Template = embed!("steps-probe.sh.tera");
/// On the job's first node, followed by its id.
const FOLDER: &str = "/tmp/slurmacct-probe-";
/// Cyclic and block placement differ only across nodes.
const USUAL_NODES: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    Even,
    Uneven,
    Cyclic,
    Block,
}

impl Layout {
    pub const ALL: [Self; 4] = [Self::Even, Self::Uneven, Self::Cyclic, Self::Block];

    pub fn name(self) -> &'static str {
        match self {
            Self::Even => "even",
            Self::Uneven => "uneven",
            Self::Cyclic => "cyclic",
            Self::Block => "block",
        }
    }

    pub fn is_placed_by_slurm(self) -> bool {
        matches!(self, Self::Even | Self::Uneven)
    }

    /// The tasks of its two steps, which together take every GPU.
    pub fn split(self, gpus: u32) -> [u32; 2] {
        let first = (gpus / if self == Self::Even { 2 } else { 4 }).max(1);
        [first, gpus - first]
    }
}

/// What the user chose; the rest comes from the cluster.
#[derive(Default)]
pub struct Request {
    pub partition: Option<String>,
    pub nodes: Option<u32>,
    pub gpus_per_node: Option<u32>,
}

#[derive(Debug, PartialEq)]
pub struct Shape {
    pub partition: String,
    pub nodes: u32,
    pub gpus_per_node: u32,
}

#[derive(Debug, thiserror::Error, PartialEq)]
pub enum ShapeError {
    #[error("no partition has a node with GPUs")]
    NoGpus,
    #[error("there is no partition {0}")]
    NoPartition(String),
    #[error("the partition {partition} has {found} node(s) with at least {gpus} GPU(s), and the probe needs {nodes}")]
    TooFew { partition: String, found: usize, gpus: u32, nodes: u32 },
    #[error("two steps need two GPUs at least; pass --nodes or --gpus-per-node")]
    OneGpu,
}

impl Request {
    /// `listing` has a line `PARTITION|GRES` for each node of each partition, with a `*` after the default one.
    pub fn shape(&self, listing: &str) -> Result<Shape, ShapeError> {
        let rows = || {
            listing.lines().filter_map(|line| line.split_once('|')).map(|(name, list)| (name, gres::gpu_count(list)))
        };
        let with_gpus = || rows().filter(|&(_, gpus)| gpus > 0).map(|(name, _)| name);
        let usual = with_gpus().find(|name| name.ends_with('*')).or_else(|| with_gpus().next());
        let partition = self.partition.as_deref().or(usual).ok_or(ShapeError::NoGpus)?.trim_end_matches('*').to_owned();
        let mut counts: Vec<u32> =
            rows().filter(|(name, _)| name.trim_end_matches('*') == partition).map(|row| row.1).collect();
        if counts.is_empty() {
            return Err(ShapeError::NoPartition(partition));
        }
        let gpus = self.gpus_per_node.unwrap_or(1);
        counts.retain(|&count| count >= gpus);
        counts.sort_unstable_by(|a, b| b.cmp(a));
        let nodes = self.nodes.unwrap_or((counts.len() as u32).clamp(1, USUAL_NODES));
        let Some(&most) = counts.get(nodes as usize - 1) else {
            return Err(ShapeError::TooFew { partition, found: counts.len(), gpus, nodes });
        };
        Shape::new(partition, nodes, self.gpus_per_node.unwrap_or(most))
    }
}

impl Shape {
    pub fn new(partition: String, nodes: u32, gpus_per_node: u32) -> Result<Self, ShapeError> {
        Some(Self { partition, nodes, gpus_per_node }).filter(|shape| shape.gpus() >= 2).ok_or(ShapeError::OneGpu)
    }

    pub fn gpus(&self) -> u32 {
        self.nodes.saturating_mul(self.gpus_per_node)
    }

    /// `programs` is where Slurm's are, which sudo leaves off the PATH. The names must be plain words.
    pub fn script(&self, account: Option<&str>, qos: Option<&str>, programs: &Path) -> Result<String, TemplateError> {
        let split = |layout: Layout| layout.split(self.gpus()).map(|tasks| tasks.to_string()).join(" ");
        let values = json!({
            "partition": self.partition, "account": account, "qos": qos, "nodes": self.nodes,
            "gpus_per_node": self.gpus_per_node, "even": split(Layout::Even), "uneven": split(Layout::Uneven),
            "folder": FOLDER, "programs": quote(programs.display()),
        });
        Templates::default().render(SCRIPT, &values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fills_in_what_was_not_chosen() {
        let listing = "cpu*|(null)\ngpu|gpu:a100:8(S:0,1),efa:4\ngpu|gpu:h100:2,gpu:1g.10gb:2\ngpu|gpu:1\nsmall|gpu\n";
        let shape = |partition: Option<&str>, nodes, gpus_per_node| {
            let shape = Request { partition: partition.map(str::to_owned), nodes, gpus_per_node }.shape(listing);
            shape.map_or_else(
                |error| error.to_string(),
                |it| format!("{} {}x{}", it.partition, it.nodes, it.gpus_per_node),
            )
        };
        assert_eq!(shape(None, None, None), "gpu 2x4");
        assert_eq!(shape(None, Some(1), None), "gpu 1x8");
        assert_eq!(shape(None, None, Some(6)), "gpu 1x6");
        assert!(shape(None, Some(2), Some(6)).contains("has 1 node(s) with at least 6"));
        assert!(shape(Some("cpu"), None, None).contains("has 0 node(s)"));
        assert!(shape(Some("small"), None, None).contains("two GPUs"));
        assert!(shape(Some("other"), None, None).contains("no partition other"));
        assert_eq!(
            [8, 2].map(|gpus| Layout::ALL.map(|layout| layout.split(gpus))),
            [[[4, 4], [2, 6], [2, 6], [2, 6]], [[1, 1]; 4]]
        );
    }
}
