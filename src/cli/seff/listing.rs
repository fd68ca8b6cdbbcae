//! Prints rows as they come, or holds them until they can be sorted.

use std::collections::BTreeMap;
use std::io;

use super::rows::{ADVISED, Layout, Rank, Rows};
use crate::cli::jobs::Format;
use crate::slurm::state::State;
use crate::ui::terminal;

pub struct Listing {
    pub layout: Layout,
    limit: usize,
    /// `None` until the header has been printed.
    printed: Option<usize>,
    held: Vec<(Rank, Box<[u8]>)>,
    /// The states and the advice so far.
    seen: Rows,
}

impl Listing {
    pub fn new(layout: Layout, limit: Option<usize>) -> Self {
        Self { layout, limit: limit.unwrap_or(usize::MAX), printed: None, held: Vec::new(), seen: Rows::default() }
    }

    /// Tells whether more rows are wanted.
    pub fn add(&mut self, rows: Rows) -> io::Result<bool> {
        rows.states.iter().for_each(|(state, count)| *self.seen.states.entry(*state).or_default() += count);
        self.seen.advice.extend(rows.advice);
        self.seen.advice.sort_by(|one, other| other.0.total_cmp(&one.0));
        self.seen.advice.truncate(ADVISED.min(self.limit));
        if self.layout.sort.is_none() {
            let count = rows.ends.len().min(self.limit - self.printed.unwrap_or(0));
            return self.print(&rows.bytes[..count.checked_sub(1).map_or(0, |last| rows.ends[last].0)], count);
        }
        let mut start = 0;
        for (end, rank) in rows.ends {
            self.held.push((rank, rows.bytes[std::mem::replace(&mut start, end)..end].into()));
        }
        if self.held.len() / 2 > self.limit {
            self.sort();
        }
        Ok(true)
    }

    /// Rows of equal rank stay in the order of their ends.
    fn sort(&mut self) {
        let reverse = self.layout.reverse;
        self.held.sort_by(|((one, one_name), _), ((other, other_name), _)| match one.zip(*other) {
            Some((one, other)) if reverse => other.total_cmp(&one).then(other_name.cmp(one_name)),
            Some((one, other)) => one.total_cmp(&other).then(one_name.cmp(other_name)),
            None => other.is_some().cmp(&one.is_some()),
        });
        self.held.truncate(self.limit);
    }

    fn print(&mut self, rows: &[u8], count: usize) -> io::Result<bool> {
        if self.printed.is_none() {
            terminal::print_file(&self.layout.header())?;
        }
        let before = self.printed.unwrap_or(0);
        self.printed = Some(before + count);
        terminal::print_part(if before == 0 && self.layout.format == Format::Json {
            rows.get(1..).unwrap_or_default()
        } else {
            rows
        })
    }

    /// `states` replaces the count of rows by state.
    pub fn finish(mut self, states: Option<BTreeMap<State, u64>>) -> io::Result<()> {
        self.sort();
        self.print(&[], 0)?;
        for rows in std::mem::take(&mut self.held).chunks(1000) {
            self.print(&rows.iter().map(|(_, row)| &**row).collect::<Vec<_>>().concat(), rows.len())?;
        }
        let states = states.unwrap_or(self.seen.states);
        match self.layout.format {
            Format::Csv => Ok(()),
            Format::Json => {
                let states: serde_json::Map<_, _> =
                    states.iter().map(|(state, count)| (state.to_string(), (*count).into())).collect();
                terminal::print(format_args!("\n],\"summary\":{}}}\n", serde_json::json!({"states": states})))
            }
            Format::Text => {
                let counts: Vec<_> = states.iter().map(|(state, count)| format!("{count} {state}")).collect();
                let counts = if counts.is_empty() { "No jobs".into() } else { counts.join(", ") };
                let advice = self.seen.advice.iter().map(|(_, id, advice)| format!("Advice for {id}: try {advice}\n"));
                terminal::print(format_args!("\n{counts}\n{}", advice.collect::<String>()))
            }
        }
    }
}
