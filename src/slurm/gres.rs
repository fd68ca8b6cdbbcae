//! What slurm.conf and gres.conf say about one node's GPUs.

use std::collections::BTreeSet;

use super::conf::Line;
use super::config::{Config, Placed, items};
use super::hostlist;

/// What Slurm counts as one GPU: a whole one, or a MIG slice.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Device {
    pub files: Vec<String>,
    pub gpu_type: Option<String>,
}

/// A node's line in slurm.conf.
pub struct Node<'a> {
    pub name: String,
    pub placed: Placed<'a>,
    pub hostname: String,
    /// Its own `Gres=`, or the one that it has from `NodeName=DEFAULT`.
    pub gres: &'a str,
}

pub fn nodes(slurm: &Config) -> Vec<Node<'_>> {
    let (mut nodes, mut default) = (Vec::new(), "");
    for placed in slurm.definitions("NodeName") {
        let gres = placed.line.attribute("Gres").unwrap_or(default);
        if placed.value().eq_ignore_ascii_case("DEFAULT") {
            default = gres;
            continue;
        }
        let mut hostnames =
            placed.line.attribute("NodeHostname").and_then(hostlist::expand).unwrap_or_default().into_iter();
        for name in hostlist::expand(placed.value()).unwrap_or_default() {
            nodes.push(Node { hostname: hostnames.next().unwrap_or(name.clone()), name, placed, gres });
        }
    }
    nodes
}

pub fn node<'a>(slurm: &'a Config, name: &str) -> Option<Node<'a>> {
    nodes(slurm).into_iter().find(|node| node.name == name)
}

/// Whether this item of a `Gres=` list, such as `gpu:a100:4`, is of that resource.
pub fn is_item_of(resource: &str, item: &str) -> bool {
    item.split(':').next().is_some_and(|name| name.eq_ignore_ascii_case(resource))
}

pub fn gpu_items(list: &str) -> BTreeSet<&str> {
    items(list).filter(|item| is_item_of("gpu", item)).collect()
}

/// Of every type together, from a list as sinfo shows it, such as `gpu:a100:4(S:0,1),gpu`.
pub fn gpu_count(list: &str) -> u32 {
    let count = |item: &str| item.split('(').next()?.rsplit(':').next()?.parse().ok();
    items(list).filter(|item| is_item_of("gpu", item)).map(|item| count(item).unwrap_or(1)).sum()
}

pub fn is_about(line: &Line, resource: &str) -> bool {
    line.attribute("Name").is_some_and(|name| name.eq_ignore_ascii_case(resource))
}

/// The lines of gres.conf that a node reads: those that name it, and those that name none.
pub fn lines_of<'a>(gres: &'a Config, node: &str) -> impl Iterator<Item = Placed<'a>> {
    gres.lines().filter(move |at| at.line.attribute("NodeName").is_none_or(|list| hostlist::contains(list, node)))
}

pub fn devices_in(line: &Line) -> Vec<Device> {
    let device = |files| Device { files, gpu_type: line.attribute("Type").map(str::to_owned) };
    let listed = |key| line.attribute(key).and_then(hostlist::expand);
    let singles = listed("File").or_else(|| listed("Files")).unwrap_or_default();
    singles.into_iter().map(|file| vec![file]).chain(listed("MultipleFiles")).map(device).collect()
}

pub fn devices(gres: &Config, node: &str) -> BTreeSet<Device> {
    lines_of(gres, node).filter(|at| is_about(at.line, "gpu")).flat_map(|at| devices_in(at.line)).collect()
}

/// The node's AutoDetect in lower case, and whether a line of its own sets it.
pub fn auto_detect(gres: &Config, node: &str) -> Option<(String, bool)> {
    let settings = lines_of(gres, node)
        .filter_map(|at| Some((at.line.attribute("AutoDetect")?.to_lowercase(), at.line.sets("NodeName"))));
    settings.max_by_key(|(_, is_own)| *is_own)
}

/// What remains to be done before cgroups keep a job from the devices of others.
pub fn fencing_lacks(slurm: &Config, cgroup: &Config) -> Vec<&'static str> {
    let lacks = [
        (has_cgroup_task_plugin(slurm), "add task/cgroup to TaskPlugin"),
        (constrains_devices(cgroup), "set ConstrainDevices=yes in cgroup.conf"),
    ];
    lacks.into_iter().filter(|(done, _)| !done).map(|(_, step)| step).collect()
}

pub fn has_cgroup_task_plugin(slurm: &Config) -> bool {
    slurm.get("TaskPlugin").is_some_and(|plugins| plugins.contains("cgroup"))
}

pub fn constrains_devices(cgroup: &Config) -> bool {
    is_on(cgroup, "ConstrainDevices")
}

pub fn is_on(config: &Config, key: &str) -> bool {
    ["yes", "true", "1"].iter().any(|yes| config.lists(key, yes))
}
