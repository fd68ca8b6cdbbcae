//! examples/tour.sh.

use std::process::Command;

use crate::support::run::{BINARY, Run, cached, in_repository};

#[test]
#[ignore = "needs ministack; run tests/run.sh"]
fn the_tour_renders_everything_and_keeps_the_password_in_slurmdbd_conf() {
    let out = tempfile::tempdir().unwrap();
    let mut tour = Command::new(in_repository("examples/tour.sh"));
    let ran = tour.arg(out.path()).env("SLURMACCT", BINARY).env("SLURMACCT_EMULATOR", cached("emulator")).run().ok();

    let help = Command::new(BINARY).args(["render", "--help"]).run().ok().stdout;
    let listed = help
        .lines()
        .take_while(|line| *line != "Options:")
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let targets: Vec<_> = listed.filter(|word| word.starts_with(char::is_alphabetic) && *word != "help").collect();
    assert!(targets.len() >= 8, "{targets:?}");
    let conf = std::fs::read_to_string(out.path().join("slurmdbd/slurmdbd.conf")).unwrap();
    let password = conf.lines().find_map(|line| line.strip_prefix("StoragePass=")).unwrap().trim_matches('"');
    for target in targets {
        for file in std::fs::read_dir(out.path().join(target)).unwrap_or_else(|_| panic!("the tour skips {target}")) {
            let path = file.unwrap().path();
            let has_password = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains(password);
            assert_eq!(has_password, path.ends_with("slurmdbd.conf"), "{}", path.display());
        }
    }
    ran.says("Final snapshot:").never_says(password);
}
