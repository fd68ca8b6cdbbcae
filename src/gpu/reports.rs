//! Reads the driver's three texts, each by itself.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::GpuError;

const QUERY: &str = "nvidia-smi -q -x";
const LIST: &str = "nvidia-smi -L";

#[derive(Deserialize)]
struct Log {
    #[serde(default)]
    gpu: Vec<XmlGpu>,
}

/// Any value can be `N/A`, and old drivers leave elements out.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct XmlGpu {
    pub product_name: Text,
    pub uuid: Text,
    pub minor_number: Text,
    pub fb_memory_usage: Memory,
    pub mig_mode: MigMode,
    pub mig_devices: MigDevices,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MigMode {
    pub current_mig: Text,
    pub pending_mig: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MigDevices {
    pub mig_device: Vec<XmlSlice>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct XmlSlice {
    pub index: Text,
    pub gpu_instance_id: Text,
    pub compute_instance_id: Text,
    pub fb_memory_usage: Memory,
    device_attributes: Attributes,
}

impl XmlSlice {
    pub fn multiprocessors(&self) -> Option<u32> {
        self.device_attributes.shared.multiprocessor_count.number()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Attributes {
    shared: Shared,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Shared {
    multiprocessor_count: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Memory {
    total: Text,
}

impl Memory {
    pub fn mebibytes(&self) -> Option<u32> {
        self.total.known()?.strip_suffix("MiB")?.trim().parse().ok().filter(|&size| size > 0)
    }
}

#[derive(Default, Deserialize)]
pub struct Text(String);

impl Text {
    pub fn known(&self) -> Option<&str> {
        Some(self.0.trim()).filter(|text| !matches!(*text, "" | "N/A"))
    }

    pub fn number(&self) -> Option<u32> {
        self.known()?.parse().ok()
    }
}

/// What nvidia-smi meant by printing this in place of a report.
pub fn complaint(said: &str) -> GpuError {
    let first_line = said.trim().lines().next().unwrap_or_default();
    let quoted = format!("{:?}", first_line.chars().take(200).collect::<String>());
    if said.contains("No devices were found") || said.contains("No devices found") {
        GpuError::NoGpu
    } else if ["NVIDIA driver", "Failed to initialize NVML", "libnvidia-ml", "not found"]
        .iter()
        .any(|sign| said.contains(sign))
    {
        GpuError::NoDriver(format!("nvidia-smi said {quoted}"))
    } else {
        GpuError::Malformed { source_name: "nvidia-smi's output", cause: format!("it begins {quoted}") }
    }
}

pub fn gpus(xml: &str) -> Result<Vec<XmlGpu>, GpuError> {
    const END: &str = "</nvidia_smi_log>";
    // Warnings can come before and after it.
    let log = match (xml.find("<nvidia_smi_log"), xml.rfind(END)) {
        (Some(start), Some(end)) if start < end => &xml[start..end + END.len()],
        (None, _) if !xml.trim().is_empty() && !xml.trim_start().starts_with('<') => return Err(complaint(xml)),
        _ => return Err(GpuError::CutOff(QUERY)),
    };
    let log: Log = quick_xml::de::from_str(log)
        .map_err(|error| GpuError::Malformed { source_name: "the XML of nvidia-smi", cause: error.to_string() })?;
    if log.gpu.is_empty() { Err(GpuError::NoGpu) } else { Ok(log.gpu) }
}

pub struct ListedGpu {
    pub index: usize,
    pub uuid: String,
    /// By MIG device index.
    pub profiles: BTreeMap<u32, String>,
}

pub fn listing(text: &str) -> Result<Vec<ListedGpu>, GpuError> {
    let mut gpus: Vec<ListedGpu> = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let malformed = || GpuError::Malformed {
            source_name: "the output of `nvidia-smi -L`",
            cause: format!("see line {number}"),
        };
        let words: Vec<&str> = line.split_whitespace().collect();
        match words[..] {
            ["GPU" | "MIG", ..] if !line.trim_end().ends_with(')') => return Err(GpuError::CutOff(LIST)),
            ["GPU", index, .., uuid] => gpus.push(ListedGpu {
                index: index.trim_end_matches(':').parse().map_err(|_| malformed())?,
                uuid: uuid.trim_end_matches(')').to_owned(),
                profiles: BTreeMap::new(),
            }),
            ["MIG", profile, "Device", index, ..] => {
                let index = index.trim_end_matches(':').parse().map_err(|_| malformed())?;
                gpus.last_mut().ok_or_else(malformed)?.profiles.insert(index, profile.to_owned());
            }
            ["GPU" | "MIG", ..] => return Err(malformed()),
            _ => {}
        }
    }
    Ok(gpus)
}

/// By names such as `gpu0/gi3/access`.
pub fn minors(text: &str) -> Result<BTreeMap<&str, u32>, GpuError> {
    let (mut minors, mut previous) = (BTreeMap::new(), 0);
    for (line, number) in text.split_inclusive('\n').zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let entry =
            line.trim().split_once([' ', '\t']).and_then(|(name, minor)| Some((name, minor.trim().parse().ok()?)));
        // Minors rise, so a last one that does not has lost digits.
        let Some((name, minor)) = entry.filter(|&(_, minor)| line.ends_with('\n') || minor > previous) else {
            let cause = format!("line {number} is cut off, or is not a name and a minor");
            return Err(GpuError::Malformed { source_name: "mig-minors", cause });
        };
        minors.insert(name, minor);
        previous = minor;
    }
    Ok(minors)
}
