//! Puts one node's GPUs into the controller's gres.conf, slurm.conf and cgroup.conf, and keeps the other nodes' lines.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{Entry, GresError, NodeGres, lines};
use crate::slurm::conf::{self, Line};
use crate::slurm::config::{Config, Placed, items};
use crate::slurm::gres::{self, is_about};
use crate::slurm::{hostlist, tres};
use crate::target::editor::{Editor, encode};
use crate::templates::Templates;

pub struct Configs<'a> {
    pub slurm: &'a Config,
    pub gres: &'a Config,
    pub cgroup: &'a Config,
}

#[derive(Default)]
pub struct Merged {
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// What the administrator should know of it.
    pub notes: Vec<String>,
}

/// `tracks` is whether there is a slurmdbd, without which slurmctld does not start with GPUs in its TRES list.
pub fn merge(
    configs: &Configs,
    wanted: &NodeGres,
    tracks: bool,
    isolate: bool,
    templates: &Templates,
) -> Result<Merged, GresError> {
    let (slurm, name) = (configs.slurm, wanted.node);
    let node = gres::node(slurm, name).ok_or_else(|| {
        GresError::Unsupported(format!("{} has no NodeName line for {name}; pass --node NAME", slurm.path.display()))
    })?;
    let mut merged = Merged::default();
    merge_devices(configs, wanted, templates, &mut merged)?;

    let mut settings = Settings::new(slurm);
    let own = wanted.gres();
    if gres::gpu_items(node.gres) != gres::gpu_items(&own) {
        let others = items(node.gres).filter(|item| !gres::is_item_of("gpu", item));
        let list = [own.as_str()].into_iter().chain(others).collect::<Vec<_>>().join(",");
        settings.editor.replace(node.placed, lines::with_gres(node.placed, name, list)?);
    }
    settings.extend("GresTypes", &["gpu".into()])?;
    if tracks {
        settings.extend(tres::KEY, &wanted.tres())?;
    }
    if isolate {
        settings.set("ProctrackType", "proctrack/cgroup")?;
        if !gres::has_cgroup_task_plugin(slurm) {
            let others = items(slurm.get("TaskPlugin").unwrap_or_default()).filter(|plugin| !plugin.ends_with("none"));
            settings.set("TaskPlugin", &["task/cgroup"].into_iter().chain(others).collect::<Vec<_>>().join(","))?;
        }
        merged.files.extend(constrained(configs.cgroup)?);
    }
    merged.files.extend(settings.finish());
    Ok(merged)
}

/// cgroup.conf with ConstrainDevices on.
pub fn constrained(cgroup: &Config) -> Result<Vec<(PathBuf, Vec<u8>)>, GresError> {
    if let Some(placed) = cgroup.winner("CgroupPlugin").filter(|placed| placed.value().eq_ignore_ascii_case("disabled"))
    {
        return Err(GresError::Unsupported(format!(
            "{placed} disables cgroups, which --isolate needs; remove that line first"
        )));
    }
    let mut settings = Settings::new(cgroup);
    if !gres::constrains_devices(cgroup) {
        settings.set("ConstrainDevices", "yes")?;
    }
    Ok(settings.finish())
}

/// Sets keys where they stand, or else at the end of the main file.
struct Settings<'a> {
    config: &'a Config,
    editor: Editor<'a>,
    addition: String,
}

impl<'a> Settings<'a> {
    fn new(config: &'a Config) -> Self {
        Self { config, editor: Editor::new(config), addition: String::new() }
    }

    fn set(&mut self, key: &'static str, value: &str) -> Result<(), GresError> {
        let content = format!("{key}={}", encode(key, value)?);
        match self.config.winner(key) {
            Some(placed) if placed.value() == value => {}
            Some(placed) => self.editor.replace(placed, placed.line.rewritten(&content)),
            None => self.addition += &(content + "\n"),
        }
        Ok(())
    }

    /// Nothing leaves the list: a weight or a limit may name it, and other nodes may have it.
    fn extend(&mut self, key: &'static str, wanted: &[String]) -> Result<(), GresError> {
        let lacking: Vec<&str> =
            wanted.iter().map(String::as_str).filter(|item| !self.config.lists(key, item)).collect();
        if lacking.is_empty() {
            return Ok(());
        }
        self.set(key, &items(self.config.get(key).unwrap_or_default()).chain(lacking).collect::<Vec<_>>().join(","))
    }

    fn finish(self) -> Vec<(PathBuf, Vec<u8>)> {
        self.editor.finish(&self.config.path, self.addition.as_bytes())
    }
}

fn merge_devices(
    configs: &Configs,
    wanted: &NodeGres,
    templates: &Templates,
    merged: &mut Merged,
) -> Result<(), GresError> {
    let (config, node) = (configs.gres, wanted.node);
    let (detected_by, is_own) = gres::auto_detect(config, node).unwrap_or(("off".into(), false));
    let must_stop_detecting = !agrees_with(&detected_by, wanted);
    if !must_stop_detecting && gres::devices(config, node) == wanted.devices() {
        return Ok(());
    }
    check_other_resources(config, wanted, must_stop_detecting)?;
    let is_replaced = |line: &Line| {
        is_about(line, "gpu")
            || (line.sets("NodeName") && line.attribute("AutoDetect").is_some() && line.attribute("Name").is_none())
    };
    let old: Vec<Placed> = gres::lines_of(config, node).filter(|at| is_replaced(at.line)).collect();
    if must_stop_detecting {
        merged.notes.push(format!(
            "AutoDetect={detected_by} would not find these devices under these names, so it is turned off for {node}. \
             Slurm then gathers no GPU utilization there."
        ));
    }
    if old.iter().any(|at| at.line.attribute("Links").is_some()) {
        merged.notes.push(format!("The Links= of {node} are dropped, since they count devices that have changed."));
    }
    let auto_detect = if must_stop_detecting { Some("off") } else { is_own.then_some(detected_by.as_str()) };
    let mut block = wanted.conf_with(auto_detect, |entry| kept_attributes(&old, entry), templates)?.into_bytes();

    let mut editor = Editor::new(config);
    for &placed in &old {
        let others = other_nodes(configs.slurm, placed, node)?;
        if !placed.line.sets("NodeName") && !others.is_empty() {
            merged
                .notes
                .push(format!("{placed} was for every node, and now names the others. New nodes must be added to it."));
        }
        if others.is_empty()
            && let Some(comment) = slice_comment_above(config, placed)
        {
            editor.remove(comment);
        }
        let mut bytes = lines::for_nodes(placed.line, &others)?;
        conf::append(&mut bytes, &std::mem::take(&mut block));
        editor.replace(placed, bytes);
    }
    merged.files.extend(editor.finish(&config.path, &block));
    Ok(())
}

/// slurmd drops a configured GPU that its own detection does not find with that type and those files.
fn agrees_with(auto_detect: &str, wanted: &NodeGres) -> bool {
    let is_found = |entry: &Entry| {
        let gpu_type = entry.gpu_type.to_lowercase();
        match entry.slice {
            None => entry.gpu.full_type.contains(&gpu_type),
            Some(slice) => auto_detect == "nvml" && entry.files.len() > 1 && slice.profile.contains(&gpu_type),
        }
    };
    auto_detect == "off" || (["nvml", "nvidia"].contains(&auto_detect) && wanted.entries.iter().all(is_found))
}

fn check_other_resources(config: &Config, wanted: &NodeGres, stops_detecting: bool) -> Result<(), GresError> {
    let files: BTreeSet<Vec<String>> = wanted.entries.iter().map(|entry| entry.files.clone()).collect();
    for placed in gres::lines_of(config, wanted.node) {
        let line = placed.line;
        let shares_a_lost_gpu = (is_about(line, "shard") || is_about(line, "mps"))
            && gres::devices_in(line).iter().any(|device| !files.contains(&device.files));
        let keeps_detecting = stops_detecting
            && line.attribute("AutoDetect").is_some()
            && line.attribute("Name").is_some()
            && !is_about(line, "gpu");
        if shares_a_lost_gpu {
            return Err(GresError::Unsupported(format!(
                "{placed} shares a GPU that {} would no longer have; change that line first",
                wanted.node
            )));
        } else if keeps_detecting {
            return Err(GresError::Unsupported(format!(
                "{placed} sets AutoDetect, which must be off for {}; remove it there first",
                wanted.node
            )));
        }
    }
    Ok(())
}

/// A slice is as near to the cores as its GPU was. Slurm wants one set of flags for all of a node's GPUs.
fn kept_attributes(old: &[Placed], entry: &Entry) -> String {
    let has_its_gpu =
        |at: &&Placed| gres::devices_in(at.line).iter().any(|device| device.files.contains(&entry.gpu.file()));
    let cores = old.iter().find(has_its_gpu).and_then(|at| at.line.attribute("Cores").or(at.line.attribute("CPUs")));
    let flags = old.iter().find_map(|at| at.line.attribute("Flags"));
    let kept = [("Cores", cores), ("Flags", flags)].into_iter();
    kept.filter_map(|(key, value)| Some(format!(" {key}={}", conf::encode(value?).ok()?))).collect()
}

/// The other nodes that a line of gres.conf is for.
fn other_nodes(slurm: &Config, placed: Placed, node: &str) -> Result<Vec<String>, GresError> {
    let mut names = match placed.line.attribute("NodeName") {
        Some(list) => hostlist::expand(list).unwrap_or_default(),
        None if slurm.get("MaxNodeCount").is_some() => {
            return Err(GresError::Unsupported(format!(
                "{placed} is for every node, and dynamic nodes would lose it; give it a NodeName= first"
            )));
        }
        None => {
            let with_gpus = gres::nodes(slurm).into_iter().filter(|node| !gres::gpu_items(node.gres).is_empty());
            with_gpus.map(|node| node.name).collect()
        }
    };
    names.retain(|name| name != node);
    Ok(names)
}

fn slice_comment_above<'a>(config: &'a Config, placed: Placed) -> Option<Placed<'a>> {
    let above = config.lines().find(|at| at.path == placed.path && at.line.number + 1 == placed.line.number)?;
    Some(above).filter(|at| at.line.raw().starts_with(b"# GPU ") && at.line.text().contains("/proc/driver/nvidia/"))
}
