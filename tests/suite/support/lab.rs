//! A real Slurm controller under systemd: see tests/lab/lab.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::run::{BINARY, Ran, Run, SAFE_AWS, cached, in_repository};

pub const PASSWORD: &str = "Lab0nlyPassw0rd";
pub const LOCAL_PASSWORD: &str = "L0cal!pa;ss";
const EMULATOR: &str = "http://127.0.0.1:4566";

pub struct Lab {
    folder: TempDir,
    emulator: Option<Child>,
}

impl Lab {
    /// `accounting` is none, local, remote or unstarted.
    pub fn up(slurm: &str, accounting: &str) -> Self {
        Self::with(slurm, accounting, "mysql-8.0", "utf8mb4")
    }

    pub fn with(slurm: &str, accounting: &str, server: &str, charset: &str) -> Self {
        Self::start(slurm, server, &[("ACCOUNTING", accounting), ("CHARSET", charset)])
    }

    /// With accounting, and with the cgroups that fence devices.
    pub fn fenced(slurm: &str) -> Self {
        Self::start(slurm, "mysql-8.0", &[("ACCOUNTING", "remote"), ("FENCING", "yes")])
    }

    fn start(slurm: &str, server: &str, settings: &[(&str, &str)]) -> Self {
        let lab =
            Self { folder: tempfile::Builder::new().prefix("lab").tempdir_in("/var/tmp").unwrap(), emulator: None };
        lab.script("up").args([slurm, server]).envs(settings.iter().copied()).run().ok();
        std::fs::copy(BINARY, lab.path("slurmacct")).unwrap();
        std::fs::copy(in_repository("tests/lab/prelude.sh"), lab.path("prelude.sh")).unwrap();
        lab
    }

    pub fn script(&self, verb: &str) -> Command {
        let mut command = Command::new(in_repository("tests/lab/lab"));
        command.arg(verb).arg(self.folder.path().join("lab")).stdin(Stdio::null());
        command
    }

    /// A file in the controller's /lab.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("lab/work").join(name)
    }

    pub fn command(&self, script: &str) -> Command {
        let mut command = self.script("exec");
        let variables =
            SAFE_AWS.iter().chain(&[("AWS_ENDPOINT_URL", EMULATOR)]).map(|(name, value)| format!("{name}={value}"));
        command.arg("env").args(variables).args(["bash", "-c", &format!(". /lab/prelude.sh\n{script}")]);
        command
    }

    /// Runs a script on the controller, after tests/lab/prelude.sh.
    pub fn sh(&self, script: &str) -> Ran {
        self.command(script).run()
    }

    /// The output of a script that must succeed.
    #[track_caller]
    pub fn out(&self, script: &str) -> String {
        self.sh(script).ok().stdout.trim().to_owned()
    }

    /// SQL on the server that stands in for Aurora.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.script("sql").arg(sql).run().ok().stdout.trim().to_owned()
    }

    #[track_caller]
    pub fn storage_host(&self) -> String {
        self.out("sed -n 's/^StorageHost=//p' $ETC/slurmdbd.conf")
    }

    #[track_caller]
    pub fn is_healthy(&self) {
        self.sh("slurmacct doctor").ok();
    }

    /// Deploys a stack in an emulator inside the lab's network, and has the lab's database answer for it.
    /// Returns the password.
    pub fn deploy(&mut self) -> String {
        let emulator = |verb: &str| {
            let mut command = self.script("net");
            command
                .arg(in_repository("examples/emulator.sh"))
                .arg(verb)
                .arg(cached("emulator"))
                .arg("4566")
                .envs(SAFE_AWS);
            command
        };
        let process = emulator("serve").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let network = emulator("seed").run().ok().stdout;
        self.emulator = Some(process);
        let (vpc, subnets) = network.trim().split_once(' ').unwrap();
        self.out(&format!("slurmacct deploy --vpc {vpc} --subnets {subnets}"));
        let status = self.sh("slurmacct status --format json").ok().json();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let secret = ["secretsmanager", "get-secret-value", "--secret-id", &text(&status["secret_arn"])];
        let password = text(&self.aws_cli(&secret).json()["SecretString"]);
        self.script("serve").args([&text(&status["host"]), &text(&status["user"]), &password]).run().ok();
        password
    }

    pub fn aws_cli(&self, arguments: &[&str]) -> Ran {
        let mut aws = self.script("net");
        aws.arg(cached("awscli/bin/aws")).args([
            "--endpoint-url",
            EMULATOR,
            "--region",
            "us-east-1",
            "--output",
            "json",
        ]);
        aws.args(arguments).envs(SAFE_AWS).run().ok()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.sh("journalctl -n 60 -o cat -u slurmdbd -u slurmctld | grep -iE 'error|fatal' | grep -v state | tail -n 12").all());
        }
        // This ends the emulator too, since it runs among the lab's processes.
        let _ = self.script("down").output();
        if let Some(mut emulator) = self.emulator.take() {
            let _ = emulator.wait();
        }
    }
}
