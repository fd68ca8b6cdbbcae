//! Whether GPUs are present, counted, measured and fenced.

use std::collections::BTreeSet;

use super::{Check, Facts, Outcome, Skip, check, judge, skip};
use crate::doctor::devices::DeviceFacts;
use crate::finding::Verdict;
use crate::slurm::gres;
use crate::slurm::tres::{self, Gpus};

pub const CHECKS: &[Check] = &[
    check("gpu.gres-types", &["conf.syntax"], gres_types),
    check("gpu.devices", &["conf.syntax"], devices),
    check("gpu.tracked", &["conf.accounting"], tracked),
    check("gpu.types", &["gpu.tracked"], types),
    check("gpu.utilization", &["gpu.tracked"], utilization),
    check("gpu.fencing", &["conf.syntax"], fencing),
];

fn gpus(facts: &Facts) -> Result<Gpus, Skip> {
    Some(facts.site.gpus(facts.live.as_ref())).filter(|gpus| gpus.any).map_or(skip("no node declares a GPU"), Ok)
}

fn gres_types(facts: &Facts) -> Outcome {
    gpus(facts)?;
    let problem = (!facts.site.slurm.lists("GresTypes", "gpu")).then(|| {
        Verdict::fail(
            "GresTypes lacks gpu, so jobs cannot ask for GPUs",
            "add gpu to GresTypes, and restart slurmctld and slurmd",
        )
    });
    judge(problem, "GresTypes has gpu")
}

fn devices(facts: &Facts) -> Outcome {
    gpus(facts)?;
    let Some(found) = &facts.devices else { return skip("the devices were not looked at") };
    let refused = found.refused.iter().map(|(nodes, reason)| {
        Verdict::fail(
            format!("slurmctld does not accept the GPUs of {nodes}: {reason}"),
            "run `slurmacct render gres --capture DIR` on the node, and `sudo slurmacct render gres --from DIR` on the controller",
        )
    });
    let healthy = match &found.driver {
        Some(_) => "this machine's GPUs are those of gres.conf, and no node is drained over its GPUs",
        None => "no node is drained over its GPUs; run this on a GPU node to compare with its driver",
    };
    judge(own_devices(found).into_iter().chain(refused), healthy)
}

fn own_devices(found: &DeviceFacts) -> Vec<Verdict> {
    let (nodes, fix) = (found.nodes.join(", "), "run `slurmacct render gres` here");
    let mut lost: BTreeSet<String> = found.missing_files.iter().cloned().collect();
    let mut problems = Vec::new();
    match &found.driver {
        None => {}
        Some(Err(error)) => problems.push(Verdict::fail(
            format!("the GPUs of {nodes} cannot be listed: {error}"),
            "mend that, and run `slurmacct render gres` here",
        )),
        Some(Ok(inventory)) => {
            let absent = found.configured.iter().filter(|device| !inventory.has(device));
            lost.extend(absent.filter_map(|device| device.files.last().cloned()));
            if let unlisted @ [_, ..] = &inventory.not_among(&found.configured)[..] {
                problems.push(Verdict::warn(format!("gres.conf lacks {} of {nodes}", unlisted.join(", ")), fix));
            }
        }
    }
    let lost = lost.into_iter().collect::<Vec<_>>().join(", ");
    let gone = (!lost.is_empty())
        .then(|| Verdict::fail(format!("gres.conf gives {nodes} devices that are gone or have changed: {lost}"), fix));
    gone.into_iter().chain(problems).collect()
}

fn tracked(facts: &Facts) -> Outcome {
    gpus(facts)?;
    let problem = (!tres::is_tracked(&facts.site.slurm, tres::GPU)).then(|| {
        Verdict::fail(
            "AccountingStorageTRES lacks gres/gpu, so jobs are recorded without their GPUs",
            "add gres/gpu to AccountingStorageTRES, and restart slurmctld",
        )
    });
    judge(problem, "gres/gpu is tracked")
}

fn types(facts: &Facts) -> Outcome {
    let names = gpus(facts)?.types.into_iter().map(|name| tres::of_gpu_type(&name));
    let lacking = names.filter(|name| !tres::is_tracked(&facts.site.slurm, name)).collect::<Vec<_>>().join(",");
    let problem = (!lacking.is_empty()).then(|| {
        Verdict::warn(
            format!("AccountingStorageTRES lacks {lacking}, so those GPUs are recorded without their type"),
            format!("add {lacking} to AccountingStorageTRES, and restart slurmctld"),
        )
    });
    judge(problem, "every GPU type is tracked")
}

fn utilization(facts: &Facts) -> Outcome {
    let (gpus, site) = (gpus(facts)?, facts.site);
    let detects = |library: &str| {
        site.gres
            .lines()
            .any(|at| at.line.attribute("AutoDetect").is_some_and(|value| value.to_lowercase().contains(library)))
    };
    let (nvml, rsmi) = (detects("nvml"), detects("rsmi"));
    let mig = gpus.mig_types().collect::<Vec<_>>().join(", ");
    let reasons = [
        (!site.version.gathers_gpu_usage(), format!("Slurm {} is older than 23.02", site.version), "upgrade Slurm"),
        (
            site.slurm.get("JobAcctGatherType").is_none_or(|plugin| plugin.ends_with("none")),
            "JobAcctGatherType is none".into(),
            "set JobAcctGatherType=jobacct_gather/cgroup",
        ),
        (
            site.slurm.lists("JobAcctGatherParams", "DisableGPUAcct"),
            "JobAcctGatherParams has DisableGPUAcct".into(),
            "remove DisableGPUAcct",
        ),
        (!nvml && !rsmi, "gres.conf has neither AutoDetect=nvml nor rsmi".into(), "set AutoDetect=nvml in gres.conf"),
        (
            facts.plugins.is_some_and(|built| (nvml && !built.nvml) || (rsmi && !built.rsmi)),
            "this machine's Slurm lacks the plugin that AutoDetect names".into(),
            "on the GPU nodes, install a Slurm that is built with NVML or RSMI",
        ),
        (!mig.is_empty(), format!("MIG slices ({mig}) report none"), "measure MIG slices with DCGM"),
    ];
    let problem =
        Verdict::combined(reasons.into_iter().filter(|reason| reason.0).map(|(_, why, fix)| Verdict::warn(why, fix)));
    let explained = problem.map(|problem| Verdict {
        detail: format!("GPU utilization cannot be gathered: {}", problem.detail),
        ..problem
    });
    judge(explained, "GPU utilization and memory are gathered")
}

fn fencing(facts: &Facts) -> Outcome {
    gpus(facts)?;
    let steps = gres::fencing_lacks(&facts.site.slurm, &facts.site.cgroup);
    let problem = (!steps.is_empty()).then(|| {
        Verdict::warn(
            "GPU devices are not fenced by cgroups, so a job can use GPUs that it is not charged for",
            format!("{}, and restart slurmd", steps.join(", ")),
        )
    });
    judge(problem, "cgroups fence the devices")
}
