use std::path::Path;

use proptest::prelude::*;

use super::merge::{Configs, merge};
use super::*;
use crate::gpu::Capture;
use crate::slurm::config::from_texts;
use crate::slurm::{gres, seeded};

const NAMES: [&str; 3] = ["slurm.conf", "gres.conf", "cgroup.conf"];

fn inventory(fixture: &str) -> Inventory {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/gpus").join(fixture);
    Inventory::read(&Capture::load(&folder).unwrap().0).unwrap()
}

/// The three files afterwards.
fn apply(fixture: &str, texts: [&str; 3]) -> Result<[String; 3], GresError> {
    let [slurm, gres, cgroup] = [0, 1, 2].map(|index| from_texts(&[(NAMES[index], texts[index])]));
    let inventory = inventory(fixture);
    let wanted = NodeGres::new("n2", &inventory, &[], false)?;
    let configs = Configs { slurm: &slurm, gres: &gres, cgroup: &cgroup };
    let files = merge(&configs, &wanted, true, true, &Templates::default())?.files;
    Ok([0, 1, 2].map(|index| match files.iter().find(|(path, _)| path.ends_with(NAMES[index])) {
        Some((_, bytes)) => String::from_utf8(bytes.clone()).unwrap(),
        None => texts[index].to_owned(),
    }))
}

#[test]
fn takes_the_node_out_of_shared_lines() {
    let slurm = "TaskPlugin=task/affinity # site\nNodeName=DEFAULT Gres=gpu:4,efa:2\n\
                 NodeName=n[1-4] NodeAddr=10.0.0.[5-8] Port=7001-7004 CPUs=8 # rack 1\n";
    let gres =
        "AutoDetect=nvidia\nNodeName=n[1-4] Name=gpu File=/dev/nvidia[0-1] Cores=0-3\nName=gpu File=/dev/nvidia[2-3]\n";
    let [slurm, gres, cgroup] = apply("a30", [slurm, gres, "ConstrainDevices=no\n"]).unwrap();
    assert_eq!(
        slurm,
        "TaskPlugin=task/cgroup,task/affinity # site\nNodeName=DEFAULT Gres=gpu:4,efa:2\n\
         NodeName=n1 NodeAddr=10.0.0.5 Port=7001 CPUs=8\n\
         NodeName=n2 NodeAddr=10.0.0.6 Port=7002 CPUs=8 Gres=gpu:1g.6gb:3,gpu:4g.24gb:1,efa:2\n\
         NodeName=n[3-4] NodeAddr=10.0.0.[7-8] Port=[7003-7004] CPUs=8 # rack 1\n\
         GresTypes=gpu\nAccountingStorageTRES=gres/gpu,gres/gpu:1g.6gb,gres/gpu:4g.24gb\nProctrackType=proctrack/cgroup\n"
    );
    let start =
        "AutoDetect=nvidia\nNodeName=n[1,3-4] Name=gpu File=/dev/nvidia[0-1] Cores=0-3\nNodeName=n2 AutoDetect=off\n";
    assert!(gres.starts_with(start), "{gres}");
    assert!(gres.ends_with("cap139 Cores=0-3\nNodeName=n[1,3-4] Name=gpu File=/dev/nvidia[2-3]\n"), "{gres}");
    assert_eq!(cgroup, "ConstrainDevices=yes\n");
}

#[test]
fn leaves_lines_that_say_the_same_and_detection_that_agrees() {
    let same = "NodeName=n[1-2] Name=gpu Type=h100 File=/dev/nvidia[0-3] Links=-1,0,0,0\n";
    assert_eq!(apply("h100", ["NodeName=n2", same, ""]).unwrap()[1], same);
    let gres = &apply("mixed", ["NodeName=n2", "NodeName=n2 AutoDetect=nvml\n", ""]).unwrap()[1];
    assert!(gres.starts_with("NodeName=n2 AutoDetect=nvml\nNodeName=n2 Name=gpu") && !gres.contains("off"), "{gres}");
}

#[test]
fn refuses_what_must_be_edited_by_hand() {
    for (texts, cause) in [
        (["NodeName=n1", "", ""], "no NodeName line for n2"),
        (["NodeName=n[1-3] NodeAddr=a,b", "", ""], "no NodeAddr for each node"),
        (["MaxNodeCount=9\nNodeName=n2", "Name=gpu File=/dev/nvidia0", ""], "dynamic nodes"),
        (["NodeName=n2", "Name=shard Count=4 File=/dev/nvidia0", ""], "shares a GPU"),
        (["NodeName=n2", "", "CgroupPlugin=disabled"], "disables cgroups"),
    ] {
        let error = apply("a30", texts).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn weights_follow_the_sites_own() {
    let inventory = inventory("mixed");
    let wanted = NodeGres::new("n2", &inventory, &[], false).unwrap();
    let slurm =
        from_texts(&[("slurm.conf", "PartitionName=p TRESBillingWeights=\"CPU=1,GRES/gpu=2,gres/gpu:h100=4\"")]);
    let proposal = weights::proposal(&wanted, Some(&slurm)).unwrap();
    assert!(
        proposal.contains("1g.10gb=0.57,gres/gpu:1g.20gb=1,gres/gpu:3g.40gb=2,gres/gpu:h100=4,gres/gpu:t4=2"),
        "{proposal}"
    );
    assert!(proposal.contains("can make a slice free"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn other_nodes_keep_their_gpus_and_a_second_run_changes_nothing(
        nodes in prop::sample::select(vec![
            "NodeName=n[1-3] Gres=gpu:2",
            "NodeName=DEFAULT Gres=gpu:a:2\nnodename=n1,n2 \\\n CPUs=4\nNodeName=n3 Gres=efa:1,gpu:1 # last",
        ]),
        lines in prop::collection::vec(prop::sample::select(vec![
            "# note", "AutoDetect=nvidia", "Name=gpu File=/dev/nvidia7", "Name=efa Count=1", "NodeName=n[2-3] AutoDetect=nvml",
            "NodeName=n[1-3] Name=gpu Type=a File=/dev/nvidia[0-1] # shared", "NodeName=n2 Name=gpu File=/dev/nvidia4",
        ]), 0..6),
        ending in prop::sample::select(vec!["\n", "\r\n"]),
        fixtures in prop::sample::subsequence(vec!["a100", "a30", "h100", "mixed"], 2),
    ) {
        let before = [nodes.replace('\n', ending), lines.join(ending), String::new()];
        let first = apply(fixtures[0], before.each_ref().map(String::as_str)).unwrap();
        let after = apply(fixtures[1], first.each_ref().map(String::as_str)).unwrap();
        let view = |texts: &[String; 3], node| {
            let (slurm, config) = (from_texts(&[("s", &texts[0])]), from_texts(&[("g", &texts[1])]));
            (gres::devices(&config, node), gres::auto_detect(&config, node), gres::node(&slurm, node).unwrap().gres.to_owned())
        };
        for other in ["n1", "n3"] {
            prop_assert_eq!(view(&after, other), view(&before, other));
        }
        let inventory = inventory(fixtures[1]);
        let wanted = NodeGres::new("n2", &inventory, &[], false).unwrap();
        prop_assert_eq!((view(&after, "n2").0, view(&after, "n2").2), (wanted.devices(), wanted.gres()));
        prop_assert_eq!(after[1].matches("# GPU").count(), wanted.entries.iter().filter(|entry| entry.slice.is_some()).count());
        prop_assert_eq!(after[1].matches("# note").count(), before[1].matches("# note").count());
        prop_assert_eq!(&apply(fixtures[1], after.each_ref().map(String::as_str)).unwrap(), &after);
    }

    #[test]
    fn a_capture_cut_anywhere_is_refused_or_gives_the_same(text in 0..3usize, kept in 0.0..1.0) {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/gpus/mixed");
        let mut capture = Capture::load(&folder).unwrap().0;
        let texts = [&mut capture.xml, capture.listing.as_mut().unwrap(), capture.minors.as_mut().unwrap()];
        let length = texts[text].len() as f64 * kept;
        texts[text].truncate(length as usize);
        prop_assert!(Inventory::read(&capture).ok().is_none_or(|cut| cut == inventory("mixed")));
    }
}
