//! The GPU section, and why its figures may be missing.

use super::single::heading;
use crate::analysis::efficiency::{self, Efficiency};
use crate::site::Site;
use crate::slurm::job::Job;
use crate::slurm::tres::{self, Gpus};
use crate::slurm::version::Version;
use crate::ui::cells::printable;

const PAGE: &str = "See \"Missing GPU figures\" in slurmacct's docs/seff.md.";

/// What this machine's Slurm says about measuring GPUs. It is today's set-up, and may not be the job's.
pub struct Setup {
    /// Only looked up if it is needed.
    version: Option<Version>,
    lacks_tres: bool,
    has_gpus: bool,
}

impl Setup {
    pub async fn gather(site: &Site, mut runs: impl Iterator<Item = &Job>, now: i64) -> Self {
        let is_unexplained =
            |run: &Job| run.resources.gpus > 0 && run.end.is_some() && Efficiency::of(run, now).gpu.is_none();
        let lacks_tres = site.slurm.exists() && !site.slurm.lists(tres::KEY, tres::GPU);
        Self {
            version: if runs.any(is_unexplained) { site.installation.version().await } else { None },
            lacks_tres,
            has_gpus: lacks_tres && Gpus::declared(&site.slurm, &site.gres).any,
        }
    }

    /// `figures` are the lines on utilisation and memory. `unmeasured` is a run that lacks them.
    pub fn section(&self, run: &Job, figures: &str, unmeasured: Option<&Job>) -> String {
        let given = &run.resources;
        if given.gpus == 0 {
            let note = format!("NOTE: GPUs are not recorded, since {} lacks {}. {PAGE}\n", tres::KEY, tres::GPU);
            return if self.has_gpus { note } else { String::new() };
        }
        let gpu_type = match efficiency::gpu_type(given) {
            name if !name.is_empty() => printable(&name).into_owned(),
            _ if run.start.is_none() => "any".into(),
            _ => format!("unknown ({} lacks {})", tres::KEY, tres::of_gpu_type("TYPE")),
        };
        let note = match unmeasured {
            _ if figures.is_empty() => String::new(),
            Some(run) => format!("NOTE: {}.\n      {PAGE}\n", self.reason(run)),
            None => {
                "NOTE: These are peaks, not averages. Utilization is per GPU, and memory is for all of them.\n".into()
            }
        };
        format!("{}Number of GPUs: {}\nGPU Type: {gpu_type}\n{figures}{note}", heading("GPU Metrics"), given.gpus)
    }

    fn reason(&self, run: &Job) -> String {
        match self.version {
            _ if efficiency::has_mig(&run.resources) => "NVIDIA's driver does not measure the use of MIG slices".into(),
            _ if run.used.gpu_utilization.is_some() => {
                format!("The driver gave zeros, as it does for MIG slices, and {} lacks this GPU's type", tres::KEY)
            }
            _ if run.end.is_none() => "Slurm records GPU use when a step ends".into(),
            Some(version) if !version.gathers_gpu_usage() => {
                format!("Slurm measures GPU use from 23.02 on, and this is {version}")
            }
            _ if self.lacks_tres => format!("Slurm measures GPU use only if {} lists {}", tres::KEY, tres::GPU),
            _ => {
                "Slurm measures GPU use only through NVML or RSMI (AutoDetect=nvml in gres.conf), from 23.02 on".into()
            }
        }
    }
}
