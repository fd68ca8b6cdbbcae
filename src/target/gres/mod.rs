//! One node's GPUs and MIG slices as Slurm's generic resources.

mod lines;
pub mod merge;
#[cfg(test)]
mod tests;
pub mod weights;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::editor::RenderError;
use super::yaml_document;
use crate::gpu::{Gpu, Inventory, Slice};
use crate::slurm::gres::Device;
use crate::slurm::tres;
use crate::templates::{Template, TemplateError, Templates, embed};

const CONF: Template = embed!("gres.conf.tera");
const YAML: Template = embed!("gres.yml.tera");
const SETTINGS: Template = embed!("gres-settings.txt.tera");

#[derive(Debug, thiserror::Error)]
pub enum GresError {
    #[error("{0:?} cannot be a GPU type: use letters, digits and _ . + -, and not a number alone")]
    BadType(String),
    #[error("--type renames {old:?}, but this node's types are {types}")]
    NoSuchType { old: String, types: String },
    /// The site's files are such that they must be edited by hand.
    #[error("{0}")]
    Unsupported(String),
    #[error(transparent)]
    Template(#[from] TemplateError),
    #[error(transparent)]
    Render(#[from] RenderError),
}

/// One line of gres.conf.
pub struct Entry<'a> {
    pub gpu: &'a Gpu,
    pub slice: Option<&'a Slice>,
    pub gpu_type: String,
    pub files: Vec<String>,
}

impl Entry<'_> {
    pub fn device(&self) -> Device {
        Device { files: self.files.clone(), gpu_type: Some(self.gpu_type.clone()) }
    }

    /// `kept` is what the line takes over from the site's, such as ` Cores=0-7`.
    fn values(&self, gpu_type: &str, kept: &str) -> Value {
        let Gpu { index, minor, .. } = self.gpu;
        let comment = self.slice.map(|Slice { index: slice, instance, .. }| {
            format!("GPU {index} MIG {slice} /proc/driver/nvidia/capabilities/gpu{minor}/mig/gi{instance}/access")
        });
        let files_key = if self.files.len() > 1 { "MultipleFiles" } else { "File" };
        json!({"comment": comment, "type": gpu_type, "files_key": files_key, "files": self.files.join(","), "kept": kept})
    }
}

pub struct NodeGres<'a> {
    /// A host name, which needs no escaping in Slurm's files.
    pub node: &'a str,
    pub entries: Vec<Entry<'a>>,
}

impl<'a> NodeGres<'a> {
    pub fn new(
        node: &'a str,
        inventory: &'a Inventory,
        renames: &[(String, String)],
        single_file: bool,
    ) -> Result<Self, GresError> {
        let mut entries = Vec::new();
        for gpu in &inventory.gpus {
            if gpu.slices.is_empty() {
                entries.push(Entry { gpu, slice: None, gpu_type: gpu.gpu_type.clone(), files: vec![gpu.file()] });
            }
            for slice in &gpu.slices {
                let files = if single_file { vec![gpu.single_file_of(slice)] } else { gpu.files_of(slice) };
                entries.push(Entry { gpu, slice: Some(slice), gpu_type: slice.profile.clone(), files });
            }
        }
        let mut gres = Self { node, entries };
        gres.rename(renames)?;
        match gres.entries.iter().find(|entry| !tres::is_type_name(&entry.gpu_type)) {
            Some(entry) => Err(GresError::BadType(entry.gpu_type.clone())),
            None => Ok(gres),
        }
    }

    fn rename(&mut self, renames: &[(String, String)]) -> Result<(), GresError> {
        let types: Vec<&str> = self.counts().into_keys().collect();
        if let Some((old, _)) = renames.iter().find(|(old, _)| !types.iter().any(|name| name.eq_ignore_ascii_case(old)))
        {
            return Err(GresError::NoSuchType { old: old.clone(), types: types.join(", ") });
        }
        for entry in &mut self.entries {
            if let Some((_, new)) = renames.iter().rfind(|(old, _)| old.eq_ignore_ascii_case(&entry.gpu_type)) {
                entry.gpu_type = new.clone();
            }
        }
        Ok(())
    }

    pub fn counts(&self) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        for entry in &self.entries {
            *counts.entry(entry.gpu_type.as_str()).or_default() += 1;
        }
        counts
    }

    pub fn has_slices(&self) -> bool {
        self.entries.iter().any(|entry| entry.slice.is_some())
    }

    pub fn devices(&self) -> BTreeSet<Device> {
        self.entries.iter().map(Entry::device).collect()
    }

    /// The value of the node's `Gres=`.
    pub fn gres(&self) -> String {
        self.counts().iter().map(|(name, count)| format!("gpu:{name}:{count}")).collect::<Vec<_>>().join(",")
    }

    /// What AccountingStorageTRES needs.
    pub fn tres(&self) -> Vec<String> {
        [tres::GPU.to_owned()].into_iter().chain(self.counts().into_keys().map(tres::of_gpu_type)).collect()
    }

    pub fn conf(&self, templates: &Templates) -> Result<String, TemplateError> {
        self.conf_with(None, |_| String::new(), templates)
    }

    fn conf_with(
        &self,
        auto_detect: Option<&str>,
        kept: impl Fn(&Entry) -> String,
        templates: &Templates,
    ) -> Result<String, TemplateError> {
        let devices: Vec<Value> =
            self.entries.iter().map(|entry| entry.values(&entry.gpu_type, &kept(entry))).collect();
        let text =
            templates.render(CONF, &json!({"node": self.node, "auto_detect": auto_detect, "devices": devices}))?;
        Ok(format!("{}\n", text.trim_end()))
    }

    /// For the `slurm_gres_config` of Ansible's Slurm role.
    pub fn yaml(&self, templates: &Templates) -> Result<String, TemplateError> {
        let devices: Vec<Value> = self.entries.iter().map(|entry| entry.values(&scalar(&entry.gpu_type), "")).collect();
        templates.render(YAML, &json!({"node": scalar(self.node), "devices": devices}))
    }

    /// What slurm.conf and cgroup.conf need, for merging by hand.
    pub fn settings(&self, templates: &Templates) -> Result<String, TemplateError> {
        templates.render(SETTINGS, &json!({"node": self.node, "gres": self.gres(), "tres": self.tres().join(",")}))
    }
}

/// Of the words that begin with a digit, a profile's name is known to be no number or date in any YAML.
fn scalar(word: &str) -> String {
    if word.contains("gb") { word.to_owned() } else { yaml_document::flow(&word.into()) }
}
