//! Joins the driver's three texts into one list of GPUs, or says why they make none.

use std::collections::{BTreeMap, BTreeSet};

use super::profile::{self, Chip};
use super::reports::{self, ListedGpu, XmlGpu, XmlSlice};
use super::{Capture, GpuError};
use crate::slurm::gres::Device;

#[derive(Debug, PartialEq)]
pub struct Inventory {
    /// In the order of their device files, as Slurm wants them.
    pub gpus: Vec<Gpu>,
    /// Whether a profile's name had to be worked out from its size.
    pub has_derived_names: bool,
}

#[derive(Debug, PartialEq)]
pub struct Gpu {
    /// What `nvidia-smi -i` takes.
    pub index: usize,
    pub minor: u32,
    pub gpu_type: String,
    /// As AutoDetect=nvml names it.
    pub full_type: String,
    /// Empty for a whole GPU.
    pub slices: Vec<Slice>,
}

#[derive(Debug, PartialEq)]
pub struct Slice {
    pub index: u32,
    pub instance: u32,
    pub profile: String,
    /// Of its GPU, up to 1.
    pub share: f64,
    instance_minor: u32,
    compute_minor: u32,
}

impl Gpu {
    pub fn file(&self) -> String {
        format!("/dev/nvidia{}", self.minor)
    }

    /// All that a job must open to use the slice.
    pub fn files_of(&self, slice: &Slice) -> Vec<String> {
        vec![self.file(), capability(slice.instance_minor), capability(slice.compute_minor)]
    }

    fn is_whole(&self, device: &Device) -> bool {
        self.slices.is_empty() && device.files.contains(&self.file())
    }

    fn is_slice(&self, slice: &Slice, device: &Device) -> bool {
        let has_files = self.files_of(slice).iter().all(|file| device.files.contains(file));
        // Repartitioning can give the same instance number to another profile.
        let profile = device.gpu_type.as_deref().and_then(profile::slices_in);
        (has_files || device.files == [self.single_file_of(slice)])
            && profile.is_none_or(|slices| Some(slices) == profile::slices_in(&slice.profile))
    }

    /// The GPU instance's device. Slurm refuses a file that is listed twice, so slices that share one give their own.
    pub fn single_file_of(&self, slice: &Slice) -> String {
        let is_shared = self.slices.iter().filter(|other| other.instance == slice.instance).count() > 1;
        capability(if is_shared { slice.compute_minor } else { slice.instance_minor })
    }
}

fn capability(minor: u32) -> String {
    format!("/dev/nvidia-caps/nvidia-cap{minor}")
}

impl Inventory {
    pub fn read(capture: &Capture) -> Result<Self, GpuError> {
        let reported = reports::gpus(&capture.xml)?;
        let listing = capture.listing.as_deref().map(reports::listing).transpose()?;
        let minors = capture.minors.as_deref().map(reports::minors).transpose()?;
        if listing.as_ref().is_some_and(|listing| listing.len() != reported.len()) {
            return Err(GpuError::Disagreement("the number of GPUs".into()));
        }
        let mut gpus = Vec::new();
        for (position, xml) in reported.iter().enumerate() {
            let listed = listing.as_deref().map(|listing| find(listing, xml, position)).transpose()?;
            gpus.push(gpu(xml, listed.map_or(position, |listed| listed.index), listed, minors.as_ref())?);
        }
        gpus.sort_by_key(|gpu| gpu.minor);
        tell_models_apart(&mut gpus);
        let inventory =
            Self { has_derived_names: listing.is_none() && gpus.iter().any(|gpu| !gpu.slices.is_empty()), gpus };
        inventory.check_distinct()?;
        Ok(inventory)
    }

    /// Whether a device of gres.conf is here. A type that is no profile's name is the site's own, and says nothing.
    pub fn has(&self, device: &Device) -> bool {
        self.gpus.iter().any(|gpu| gpu.is_whole(device) || gpu.slices.iter().any(|slice| gpu.is_slice(slice, device)))
    }

    /// The whole GPUs and slices that are not among these devices, for people.
    pub fn not_among(&self, devices: &BTreeSet<Device>) -> Vec<String> {
        let mut names = Vec::new();
        for gpu in &self.gpus {
            if gpu.slices.is_empty() && !devices.iter().any(|device| gpu.is_whole(device)) {
                names.push(format!("GPU {}", gpu.index));
            }
            let unlisted = gpu.slices.iter().filter(|slice| !devices.iter().any(|device| gpu.is_slice(slice, device)));
            names.extend(unlisted.map(|slice| format!("GPU {} MIG {} ({})", gpu.index, slice.index, slice.profile)));
        }
        names
    }

    fn check_distinct(&self) -> Result<(), GpuError> {
        let own_files = |gpu: &Gpu| {
            gpu.slices.iter().map(|slice| capability(slice.compute_minor)).chain([gpu.file()]).collect::<Vec<_>>()
        };
        let mut seen = BTreeSet::new();
        match self.gpus.iter().flat_map(own_files).find(|file| !seen.insert(file.clone())) {
            Some(file) => {
                Err(GpuError::Malformed { source_name: "the XML of nvidia-smi", cause: format!("it has {file} twice") })
            }
            None => Ok(()),
        }
    }
}

fn find<'a>(listing: &'a [ListedGpu], xml: &XmlGpu, position: usize) -> Result<&'a ListedGpu, GpuError> {
    let found = match xml.uuid.known() {
        Some(uuid) => listing.iter().find(|listed| listed.uuid == uuid),
        None => listing.get(position),
    };
    found.ok_or_else(|| GpuError::Disagreement(format!("the UUID of GPU {position}")))
}

/// A 40 GB and an 80 GB A100 in one node must not be one type.
fn tell_models_apart(gpus: &mut [Gpu]) {
    let whole = || gpus.iter().filter(|gpu| gpu.slices.is_empty());
    let clashes = |gpu: &&Gpu| whole().any(|other| other.gpu_type == gpu.gpu_type && other.full_type != gpu.full_type);
    let shared: BTreeSet<String> = whole().filter(clashes).map(|gpu| gpu.gpu_type.clone()).collect();
    for gpu in gpus.iter_mut().filter(|gpu| shared.contains(&gpu.gpu_type)) {
        gpu.gpu_type = gpu.full_type.clone();
    }
}

fn gpu(
    xml: &XmlGpu,
    index: usize,
    listed: Option<&ListedGpu>,
    minors: Option<&BTreeMap<&str, u32>>,
) -> Result<Gpu, GpuError> {
    let (mode, devices) = (xml.mig_mode.current_mig.known(), &xml.mig_devices.mig_device);
    if let Some((current, pending)) = mode.zip(xml.mig_mode.pending_mig.known()).filter(|(now, next)| now != next) {
        let [current, pending] = [current, pending].map(|mode| mode.escape_debug().to_string());
        return Err(GpuError::PendingMode { gpu: index, current, pending });
    }
    if mode == Some("Enabled") && devices.is_empty() {
        return Err(GpuError::NoInstances(index));
    }
    if listed.is_some_and(|listed| listed.profiles.len() != devices.len()) {
        return Err(GpuError::Disagreement(format!("the MIG devices of GPU {index}")));
    }
    let lacking = |element| GpuError::NoNumber { gpu: index, element };
    let minor = xml.minor_number.number().ok_or(lacking("minor_number"))?;
    let product = xml.product_name.known().unwrap_or("unknown");
    let chip = Chip::of(product, xml.fb_memory_usage.mebibytes());
    let capability_minor = |name: String| {
        minors.ok_or(GpuError::NoMinors(index))?.get(name.as_str()).copied().ok_or(GpuError::MissingMinor(name))
    };
    let mut slices = Vec::new();
    for (device, position) in devices.iter().zip(0..) {
        let slice = device.index.number().unwrap_or(position);
        let instance = device.gpu_instance_id.number().ok_or(lacking("gpu_instance_id"))?;
        let compute = device.compute_instance_id.number().ok_or(lacking("compute_instance_id"))?;
        let profile = match listed {
            Some(listed) => listed
                .profiles
                .get(&slice)
                .cloned()
                .ok_or_else(|| GpuError::Disagreement(format!("MIG device {slice} of GPU {index}")))?,
            None => derived_name(chip, device, devices).ok_or(GpuError::NoSize { gpu: index, slice })?,
        };
        let share = chip.share(&profile).ok_or_else(|| GpuError::Malformed {
            source_name: "the output of `nvidia-smi -L`",
            cause: format!("{profile:?} is not a MIG profile"),
        })?;
        slices.push(Slice {
            index: slice,
            instance,
            profile,
            share,
            instance_minor: capability_minor(format!("gpu{minor}/gi{instance}/access"))?,
            compute_minor: capability_minor(format!("gpu{minor}/gi{instance}/ci{compute}/access"))?,
        });
    }
    slices.sort_by_key(|slice| slice.compute_minor);
    Ok(Gpu { index, minor, gpu_type: profile::short_type(product), full_type: profile::full_type(product), slices })
}

fn derived_name(chip: Chip, device: &XmlSlice, all: &[XmlSlice]) -> Option<String> {
    let mut siblings = all.iter().filter(|other| other.gpu_instance_id.number() == device.gpu_instance_id.number());
    let together = siblings.try_fold(0, |sum: u32, sibling| sum.checked_add(sibling.multiprocessors()?));
    chip.derive_name(device.fb_memory_usage.mebibytes()?, device.multiprocessors(), together)
}
