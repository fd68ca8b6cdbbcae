//! The systemd service that sends: its command line, written into the unit and read back from it.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::endpoint::Destination;
use crate::host::files::{self, FileError};
use crate::host::services;
use crate::slurm::config::Config;

pub const NAME: &str = "slurmacct-billing";
pub const UNIT_PATH: &str = "/etc/systemd/system/slurmacct-billing.service";
const PLUGIN: &str = "jobcomp/report";
/// Stands for the starting time until slurmctld, and the plugin with it, has stopped.
pub const SWITCH: &str = "WHEN-SLURMCTLD-HAS-STOPPED";

pub fn is_plugin(job_comp_type: &str) -> bool {
    job_comp_type == PLUGIN || PLUGIN.strip_prefix("jobcomp/") == Some(job_comp_type)
}

pub fn has_plugin(slurm: &Config) -> bool {
    slurm.get("JobCompType").is_some_and(is_plugin)
}

/// The error with which the service last ended.
pub async fn complaint() -> Option<String> {
    services::log(NAME).await.lines().rev().find_map(|line| line.strip_prefix("error: ")).map(str::to_owned)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    pub program: PathBuf,
    pub slurm_conf: PathBuf,
    pub state_dir: PathBuf,
    /// Epoch seconds; `None` for the moment at which the plugin stops.
    pub since: Option<i64>,
    /// The plugin has billed what ended before `since`, whatever the outbox was told earlier.
    pub skips_earlier: bool,
    pub source: String,
    pub destination: Destination,
}

impl Service {
    /// `None` if there is no unit, or it does not run a command of the form that we write.
    pub fn installed() -> Result<Option<Self>, FileError> {
        let unit = files::current(Path::new(UNIT_PATH))?;
        Ok(unit.and_then(|unit| Self::parse(&String::from_utf8_lossy(&unit.bytes))))
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let Destination { ca, token_file, .. } = &self.destination;
        [&self.program, &self.slurm_conf, &self.state_dir].into_iter().chain(ca).chain(token_file)
    }

    /// The value of ExecStart.
    pub fn command(&self) -> String {
        let Destination { endpoint, layout, ca, token_file, concurrency, timeout_seconds } = &self.destination;
        let path = |path: &PathBuf| path.display().to_string();
        let options = [
            ("--endpoint", Some(endpoint.clone().into())),
            ("--since", Some(self.since.map_or(SWITCH.to_owned(), super::shown))),
            ("--state-dir", Some(path(&self.state_dir))),
            ("--slurm-conf", Some(path(&self.slurm_conf))),
            ("--source", Some(self.source.clone())),
            ("--layout", Some(layout.to_string())),
            ("--concurrency", Some(concurrency.to_string())),
            ("--timeout", Some(timeout_seconds.to_string())),
            ("--ca", ca.as_ref().map(path)),
            ("--token-file", token_file.as_ref().map(path)),
        ];
        let options = options.into_iter().filter_map(|(name, value)| Some(format!(" {name} {}", quote(&value?))));
        let skip = if self.skips_earlier { " --skip-earlier" } else { "" };
        format!("{} billing send --follow{}{skip}", quote(&path(&self.program)), options.collect::<String>())
    }

    fn parse(unit: &str) -> Option<Self> {
        let unit = unit.replace("\r\n", "\n").replace("\\\n", " ");
        let line = unit.lines().rev().find_map(|line| line.trim_start().strip_prefix("ExecStart="))?;
        let words = shlex::split(&line.replace("%%", "%").replace("$$", "$"))?;
        let option = |name: &str| {
            let apart = words.iter().skip_while(|word| *word != name).nth(1).map(String::as_str);
            apart.or_else(|| words.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('=')))
        };
        Some(Self {
            program: words.first()?.into(),
            slurm_conf: option("--slurm-conf")?.into(),
            state_dir: option("--state-dir")?.into(),
            since: option("--since")?.parse().ok().map(Timestamp::as_second),
            skips_earlier: words.iter().any(|word| word == "--skip-earlier"),
            source: option("--source")?.to_owned(),
            destination: Destination {
                endpoint: option("--endpoint")?.parse().ok()?,
                layout: option("--layout")?.parse().ok()?,
                ca: option("--ca").map(PathBuf::from),
                token_file: option("--token-file").map(PathBuf::from),
                concurrency: option("--concurrency")?.parse().ok()?,
                timeout_seconds: option("--timeout")?.parse().ok()?,
            },
        })
    }
}

/// One word of a systemd command line. It must hold no control character.
pub fn quote(word: &str) -> String {
    if word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+:".contains(c)) {
        return word.to_owned();
    }
    format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%").replace('$', "$$"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::billing::record::Layout;

    proptest! {
        #![proptest_config(crate::slurm::seeded())]

        #[test]
        fn the_command_reads_back_as_it_was_written(
            path in "/[ -~é]{1,12}",
            query in "[ -~]{0,12}",
            since in proptest::option::of(0..4_000_000_000_i64),
            flag: bool,
        ) {
            let destination = Destination {
                endpoint: format!("https://example.com/jobs?{query}").parse().unwrap(),
                layout: if flag { Layout::V1 } else { Layout::V2 },
                ca: flag.then(|| path.clone().into()),
                token_file: (!flag).then(|| path.clone().into()),
                concurrency: 3,
                timeout_seconds: 9,
            };
            let [program, slurm_conf, state_dir] = ["a", "b", "c"].map(|name| Path::new(&path).join(name));
            let source = "auto".into();
            let service = Service { program, slurm_conf, state_dir, since, skips_earlier: flag, source, destination };
            prop_assert_eq!(Service::parse(&format!("[Service]\nExecStart={}\n", service.command())), Some(service));
        }
    }
}
