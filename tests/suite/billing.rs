//! The billing commands, as far as they need no Slurm.

use std::process::Command;

use tempfile::TempDir;

use crate::support::run::{Run, slurmacct};

fn in_folder(folder: &TempDir, words: &str) -> Command {
    let mut command = slurmacct();
    command.current_dir(folder).args(words.split(' ')).args(["--slurm-conf", "slurm.conf", "--state-dir", "state"]);
    command
}

#[test]
fn bad_flags_are_refused_before_any_state_is_made() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("token"), "hunter2\n").unwrap();
    std::fs::write(folder.path().join("two"), "hunter2\nand more\n").unwrap();
    for (flags, code, cause) in [
        ("--since 1d", 2, "--endpoint"),
        ("--endpoint billing.test/jobs", 2, "not a URL"),
        ("--endpoint https://me:hunter2@127.0.0.1:1/", 2, "--token-file"),
        ("--endpoint http://billing.test/ --token-file token", 4, "plain text"),
        ("--endpoint http://127.0.0.1:1/ --token-file two", 1, "one line"),
        ("--endpoint http://127.0.0.1:1/ --token-file missing", 1, "missing"),
        ("--endpoint http://127.0.0.1:1/ --ca token", 2, "not an https address"),
        ("--endpoint https://127.0.0.1:1/ --ca token", 1, "PEM"),
        ("--endpoint http://127.0.0.1:1/ --concurrency 0", 2, "--concurrency"),
        ("--endpoint http://127.0.0.1:1/ --since 2026-07 --until 2026-06", 2, "before --until"),
    ] {
        in_folder(&folder, &format!("billing send {flags}")).run().exits(code).says(cause).never_says("hunter2");
    }
    assert_eq!(in_folder(&folder, "billing status --format json").run().ok().json()["sent"], 0);
    assert!(!folder.path().join("state").exists());
}

#[test]
fn out_writes_the_unit_and_slurm_conf_without_the_plugin() {
    let folder = tempfile::tempdir().unwrap();
    let conf = "ClusterName=a\r\njobcomptype = jobcomp/report # ours\r\nJobCompLoc=\"https://billing.test/a%20b\"\r\n";
    std::fs::write(folder.path().join("slurm.conf"), conf).unwrap();
    in_folder(&folder, "render billing --out out --since 2026-06-01T00:00:00Z").run().ok();
    let read = |name: &str| std::fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!(read("out/slurm.conf"), conf.replace("\njob", "\n#job").replace("\nJob", "\n#Job"));
    let command = "billing send --follow --endpoint \"https://billing.test/a%%20b\" --since 2026-06-01T00:00:00Z ";
    assert!(read("out/slurmacct-billing.service").contains(command));
    assert_eq!(read("slurm.conf"), conf);

    std::fs::write(folder.path().join("slurm.conf"), format!("\u{feff}{conf}")).unwrap();
    in_folder(&folder, "render billing --out out").run().exits(4).says("byte order mark");
}
