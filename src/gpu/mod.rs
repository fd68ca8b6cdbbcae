//! From what NVIDIA's driver says to the node's whole GPUs and MIG slices. Only `capture` does input or output.

pub mod capture;
mod inventory;
mod profile;
mod reports;

pub use inventory::{Gpu, Inventory, Slice};

/// What the driver said on one node.
#[derive(Default)]
pub struct Capture {
    /// Of `nvidia-smi -q -x`.
    pub xml: String,
    /// Of `nvidia-smi -L`.
    pub listing: Option<String>,
    /// /proc/driver/nvidia-caps/mig-minors.
    pub minors: Option<String>,
}

#[derive(Debug, thiserror::Error, PartialEq)]
pub enum GpuError {
    #[error("there is no NVIDIA driver here: nvidia-smi was not found. Run this on the GPU node, or pass --from DIR")]
    NotInstalled,
    #[error("the NVIDIA driver is not installed or not loaded: {0}")]
    NoDriver(String),
    #[error("the NVIDIA driver finds no GPU")]
    NoGpu,
    #[error("the output of `{0}` is cut off; capture it again")]
    CutOff(&'static str),
    #[error("{source_name} cannot be understood: {cause}")]
    Malformed { source_name: &'static str, cause: String },
    #[error(
        "GPU {0} has MIG enabled and no instances, so nothing can run on it. Create some with \
         `nvidia-smi mig -i {0} -cgi PROFILE -C`, or disable MIG with `nvidia-smi -i {0} -mig 0`"
    )]
    NoInstances(usize),
    #[error(
        "GPU {gpu} has a pending MIG mode change, from {current} to {pending}. Finish it with \
         `nvidia-smi -i {gpu} --gpu-reset` or a reboot"
    )]
    PendingMode { gpu: usize, current: String, pending: String },
    #[error("nvidia-smi gives no {element} for GPU {gpu}, so its device files are not known")]
    NoNumber { gpu: usize, element: &'static str },
    #[error("GPU {0} has MIG instances, and mig-minors, which numbers their devices, is missing")]
    NoMinors(usize),
    #[error("mig-minors has no minor for {0}; it is cut off, or from another node")]
    MissingMinor(String),
    #[error(
        "`nvidia-smi -L` and `nvidia-smi -q -x` disagree about {0}: one is cut off, or they were taken at different \
         times. Capture them again"
    )]
    Disagreement(String),
    #[error(
        "nvidia-smi gives no size for MIG device {slice} of GPU {gpu}, so its type needs the output of `nvidia-smi -L`"
    )]
    NoSize { gpu: usize, slice: u32 },
}
