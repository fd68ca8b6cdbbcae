//! What slurm.conf and slurmdbd.conf have in common. No line is ever quoted, since it may hold a password.

use std::collections::BTreeMap;

use super::{Outcome, judge};
use crate::finding::Verdict;
use crate::slurm::config::{Config, Placed};
use crate::slurm::keys::{self, Keys, Status};
use crate::slurm::syntax::{self, Fault};
use crate::slurm::version::Version;

/// Enough to act on, when a wrong file has thousands of bad lines.
const SHOWN: usize = 5;

pub fn syntax(config: &Config) -> Outcome {
    let unread = config.unread.iter().map(|unread| {
        let place = unread.named_at.as_ref().map(|at| format!(", included at {at},")).unwrap_or_default();
        Verdict::fail(
            format!("{}{place} cannot be read: {}", unread.path.display(), unread.reason),
            "restore that file, or correct the line that names it",
        )
    });
    let malformed = config.lines().filter_map(|placed| {
        let (why, fix) = match (syntax::fault(placed.line), placed.line.pairs()) {
            (Some(Fault { why, fix }), _) => (why, fix),
            (_, [first, _, ..]) if !keys::takes_attributes(&first.key) => {
                ("more than one setting", "give each setting a line of its own")
            }
            (_, [only]) if is_bad_port(&only.key, &only.value) => ("not a port", "give a number up to 65535"),
            _ => return None,
        };
        Some(Verdict::fail(format!("syntax error at {placed} (line {}): {why}", placed.line.number), fix))
    });
    let open = config.lines().filter(|placed| syntax::is_open_include(placed.line)).map(|placed| {
        Verdict::warn(
            format!("nothing follows the path of the Include at {placed}, so Slurm reads past it, and may fail"),
            "end that line with a line break, and put a space before a comment",
        )
    });
    judge(unread.chain(malformed).chain(open).take(SHOWN), format!("{} and its includes parse", config.path.display()))
}

fn is_bad_port(key: &str, value: &str) -> bool {
    let is_port = ["AccountingStoragePort", "DbdPort", "StoragePort"].iter().any(|port| port.eq_ignore_ascii_case(key));
    is_port && value.parse::<u16>().is_err()
}

pub fn known_keys(config: &Config, known: &Keys, version: Version) -> Outcome {
    let mut suspects: Vec<_> = (config.lines())
        .filter_map(|placed| placed.line.setting().map(|pair| (placed, &pair.key, known.status(&pair.key, version))))
        .filter(|(.., status)| *status != Status::Accepted)
        .collect();
    suspects.sort_by_key(|(.., status)| *status != Status::Rejected);
    let problems = suspects.into_iter().take(SHOWN).map(|(placed, key, status)| {
        let fix = match known.nearest(key) {
            Some(nearest) => format!("remove that line, or write {nearest}"),
            None => format!("remove the {key} line"),
        };
        match status {
            Status::Defunct => Verdict::warn(format!("{key} at {placed} is defunct in Slurm {version}"), fix),
            _ if version.is_known() => Verdict::fail(format!("{key} at {placed} is unknown to Slurm {version}"), fix),
            _ => Verdict::warn(
                format!("{key} at {placed} is unknown to slurmacct, which does not know Slurm {version}"),
                "check it against this release's manual",
            ),
        }
    });
    judge(problems, format!("Slurm {version} accepts every key"))
}

pub fn duplicates(config: &Config, version: Version) -> Outcome {
    let mut definitions = BTreeMap::<String, Vec<Placed>>::new();
    for placed in config.lines() {
        if let Some(pair) = placed.line.setting().filter(|pair| !keys::repeats(&pair.key, version)) {
            definitions.entry(pair.key.to_lowercase()).or_default().push(placed);
        }
    }
    let problems = definitions.values().filter_map(|places| {
        let key = &places[0].line.setting()?.key;
        let (winner, losers) = places.split_last().filter(|(_, losers)| !losers.is_empty())?;
        let losers = losers.iter().take(SHOWN).map(Placed::to_string).collect::<Vec<_>>().join(", ");
        Some(Verdict::warn(
            format!("{key} is defined more than once: {winner} wins over {losers}"),
            format!("keep one {key} line"),
        ))
    });
    judge(problems.take(SHOWN * 2), "no key is defined twice")
}
