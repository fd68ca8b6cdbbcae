//! `render gres` away from a controller. The captures are written for these tests, and are from no real machine.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::support::run::{Ran, Run, in_repository, slurmacct};

const FILES: [&str; 3] = ["nvidia-smi.xml", "nvidia-smi-L.txt", "mig-minors"];

struct Node(TempDir);

impl Node {
    fn like(fixture: &str) -> Self {
        let node = Self(tempfile::tempdir().unwrap());
        for name in FILES {
            fs::copy(in_repository(&format!("tests/fixtures/gpus/{fixture}/{name}")), node.path(name)).unwrap();
        }
        node
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn edit(self, name: &str, change: impl Fn(&str) -> String) -> Self {
        fs::write(self.path(name), change(&self.read(name))).unwrap();
        self
    }

    fn without(self, name: &str) -> Self {
        fs::remove_file(self.path(name)).unwrap();
        self
    }

    /// With this folder as all of PATH.
    fn run(&self, arguments: &[&str]) -> Ran {
        slurmacct().env("PATH", self.0.path()).current_dir(&self.0).args(["render", "gres"]).args(arguments).run()
    }

    fn render(&self, more: &[&str]) -> Ran {
        self.run(&[&["--from", ".", "--out", "out", "--node", "gpu34"], more].concat())
    }

    fn lines(&self) -> Vec<String> {
        let conf = self.read("out/gres.conf").replace("/dev/nvidia-caps/nvidia-", "");
        conf.lines().filter_map(|line| Some(line.strip_prefix("NodeName=gpu34 Name=gpu Type=")?.to_owned())).collect()
    }

    fn with_nvidia_smi(self, body: &str) -> Self {
        fs::write(self.path("nvidia-smi"), format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(self.path("nvidia-smi"), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }
}

#[test]
fn writes_slices_for_slurm_and_for_ansible() {
    let node = Node::like("a30");
    node.render(&[])
        .ok()
        .says("Gres=gpu:1g.6gb:3,gpu:4g.24gb:1\n")
        .says("AccountingStorageTRES=gres/gpu,gres/gpu:1g.6gb,gres/gpu:4g.24gb\n")
        .says("ProctrackType=proctrack/cgroup\nTaskPlugin=task/cgroup\n")
        .says("ConstrainDevices=yes")
        .says("TRESBillingWeights=\"gres/gpu:1g.6gb=25,gres/gpu:4g.24gb=100\"")
        .says("slices are not fenced");
    assert_eq!(node.lines()[3], "4g.24gb MultipleFiles=/dev/nvidia1,cap138,cap139");
    let entry = "# GPU 0 MIG 1 /proc/driver/nvidia/capabilities/gpu0/mig/gi4/access\n\
                 - MultipleFiles: /dev/nvidia0,/dev/nvidia-caps/nvidia-cap39,/dev/nvidia-caps/nvidia-cap40\n  \
                 Name: gpu\n  NodeName: gpu34\n  Type: 1g.6gb\n";
    assert!(node.read("out/gres.yml").contains(entry), "{}", node.read("out/gres.yml"));
    assert_eq!(serde_yaml::from_str::<Vec<serde_json::Value>>(&node.read("out/gres.yml")).unwrap().len(), 4);
    assert!(!node.path("out/cgroup.conf").exists());

    node.render(&["--single-file", "--isolate", "--type", "1g.6gb=no"]).ok().says("auto-resume").says("gpu:no:3");
    let entry = "- File: /dev/nvidia-caps/nvidia-cap30\n  Name: gpu\n  NodeName: gpu34\n  Type: \"no\"\n";
    assert!(node.read("out/gres.yml").contains(entry), "{}", node.read("out/gres.yml"));
    assert_eq!(node.read("out/cgroup.conf"), "ConstrainDevices=yes\n");
}

#[test]
fn devices_go_by_minor_and_types_can_be_derived() {
    let mixed = [
        "h100 File=/dev/nvidia0",
        "3g.40gb MultipleFiles=/dev/nvidia1,cap156,cap157",
        "1g.20gb MultipleFiles=/dev/nvidia1,cap165,cap166",
        "1g.10gb MultipleFiles=/dev/nvidia1,cap219,cap220",
        "t4 File=/dev/nvidia2",
        "h100 File=/dev/nvidia3",
    ];
    let node = Node::like("mixed");
    node.render(&[]).ok().never_says("derived").says("gres/gpu:1g.10gb=14.29,gres/gpu:1g.20gb=25,gres/gpu:3g.40gb=50");
    assert_eq!(node.lines(), mixed);
    let node = node.without("nvidia-smi-L.txt");
    node.render(&[]).ok().says("derived from the slices' sizes");
    assert_eq!(node.lines(), mixed);

    let node = Node::like("a100");
    node.render(&["--single-file"]).ok().says("Gres=gpu:1c.2g.10gb:2,gpu:1g.5gb+me:1,gpu:3g.20gb:1");
    assert_eq!(node.lines()[..3], ["3g.20gb File=cap291", "1c.2g.10gb File=cap301", "1c.2g.10gb File=cap302"]);
    assert!(
        node.read("out/gres.yml").starts_with("# GPU 0 MIG 0 /proc/driver/nvidia/capabilities/gpu2/mig/gi2/access")
    );

    let whole = Node::like("h100").without("mig-minors").without("nvidia-smi-L.txt");
    whole.render(&[]).ok().says("Gres=gpu:h100:4\n").never_says("derived").never_says("TRESBillingWeights");
}

#[test]
fn a_capture_saved_on_windows_reads_the_same() {
    let (plain, mut saved) = (Node::like("mixed"), Node::like("mixed"));
    for name in FILES {
        saved = saved.edit(name, |text| format!("\u{feff}{}\r\n", text.replace('\n', " \r\n")));
    }
    assert_eq!(saved.render(&[]).ok().stdout, plain.render(&[]).ok().stdout);
    assert_eq!(saved.read("out/gres.conf"), plain.read("out/gres.conf"));
}

#[test]
fn names_each_fault_and_writes_nothing() {
    let [xml, listing, minors] = FILES;
    let replaced =
        |fixture, name, from: &str, to: &str| Node::like(fixture).edit(name, |text| text.replacen(from, to, 1));
    let cut = |name, at: &str| Node::like("a30").edit(name, |text| text[..text.rfind(at).unwrap()].into());
    let no_driver = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.\n";
    for (node, cause) in [
        (Node::like("a30").edit(xml, |_| no_driver.into()), "driver is not installed or not loaded"),
        (Node::like("a30").edit(xml, |_| "No devices were found\n".into()), "finds no GPU"),
        (
            Node::like("h100").edit(xml, |text| text.replace("Disabled", "Enabled")),
            "GPU 0 has MIG enabled and no instances",
        ),
        (
            replaced("h100", xml, "<pending_mig>Disabled", "<pending_mig>Enabled"),
            "pending MIG mode change, from Disabled",
        ),
        (
            replaced("a30", xml, "<pending_mig>Enabled", "<pending_mig>Disabled"),
            "pending MIG mode change, from Enabled",
        ),
        (replaced("h100", xml, "<minor_number>3", "<minor_number>N/A"), "no minor_number for GPU 2"),
        (replaced("h100", xml, "<minor_number>3", "<minor_number>2"), "/dev/nvidia2 twice"),
        (replaced("a30", minors, "gpu0/gi4/ci0/access 40\n", ""), "no minor for gpu0/gi4/ci0/access"),
        (Node::like("a30").without(minors), "mig-minors, which numbers their devices, is missing"),
        (Node::like("a30").without(xml), "nvidia-smi.xml"),
        (Node::like("a30").edit(xml, |_| String::new()), "cut off"),
        (cut(xml, "<gpu id"), "`nvidia-smi -q -x` is cut off"),
        (cut(listing, "(UUID"), "`nvidia-smi -L` is cut off"),
        (cut(listing, "  MIG"), "disagree about the MIG devices of GPU 1"),
        (cut(listing, "GPU 1"), "disagree about the number of GPUs"),
        (cut(minors, "9\ngpu1/gi0/ci1"), "line 13 is cut off"),
        (replaced("a30", listing, "1g.6gb", "1g.6gb.#x"), "cannot be a GPU type"),
    ] {
        node.render(&[]).exits(1).says(cause);
        assert!(!node.path("out").exists(), "{cause}");
    }
    let node = Node::like("a30");
    node.render(&["--type", "2g.12gb=half"]).exits(2).says("types are 1g.6gb, 4g.24gb");
    for bad in ["1g.6gb=a b", "1g.6gb=a:b", "1g.6gb=4", "1g.6gb=", "1g.6gb"] {
        node.render(&["--type", bad]).exits(2);
    }
    node.run(&["--from", ".", "--node", "gpu[1-2]"]).exits(2).says("one node");
    node.run(&["--out", "out"]).exits(1).says("nvidia-smi was not found");
    node.with_nvidia_smi("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18")
        .run(&["--out", "out"])
        .exits(1)
        .says("version mismatch");
}

#[test]
fn on_a_gpu_node_it_prints_the_two_commands_and_they_work() {
    let node = Node::like("h100")
        .with_nvidia_smi("case $1 in -L) exec /bin/cat nvidia-smi-L.txt ;; *) exec /bin/cat nvidia-smi.xml ;; esac");
    let count = |folder: &Path| fs::read_dir(folder).unwrap().count();
    let before = count(node.0.path());
    node.run(&["--node", "gpu34", "--isolate", "--type", "h100=hopper"])
        .ok()
        .says("\n  slurmacct render gres --capture gres-gpu34 --node gpu34\n")
        .says("\n  sudo slurmacct render gres --from gres-gpu34 --node gpu34 --type h100=hopper --isolate\n");
    assert_eq!(count(node.0.path()), before);

    node.run(&["--capture", "gres-gpu34", "--node", "gpu34"]).ok();
    assert_eq!(node.read("gres-gpu34/nvidia-smi.xml"), node.read("nvidia-smi.xml"));
    node.run(&["--from", "gres-gpu34", "--out", "out"]).ok();
    assert_eq!(node.lines(), [0, 1, 2, 3].map(|minor| format!("h100 File=/dev/nvidia{minor}")));
}
