//! Usage as text with bars, as CSV and as JSON.

use std::cmp::Reverse;

use jiff::tz::TimeZone;
use rust_decimal::{Decimal, RoundingStrategy};

use crate::analysis::usage::{Key, Totals, Usage};
use crate::cli::jobs::Format;
use crate::slurm::name::Name;
use crate::ui::cells::{Cell, Csv, json_object, printable};
use crate::ui::table::{self, bar};
use crate::window::{self, Window};

const KEYS: [&str; 6] = ["jobs", "cpu_hours", "gpu_hours", "billing_hours", "cost", "amount"];
const TITLES: [&str; 6] = ["Jobs", "CPU hours", "GPU hours", "Billing hours", "Cost", "Amount"];
/// Enough to tell the seconds.
const EXACT_DECIMALS: u8 = 6;
const BAR_WIDTH: u64 = 24;

#[derive(Clone, Copy)]
pub struct Price(pub Decimal);

pub struct Report {
    pub window: Window,
    pub zone: TimeZone,
    pub clusters: Vec<Name>,
    pub price: Option<Price>,
    pub warnings: Vec<String>,
}

pub fn hours(seconds: u64) -> f64 {
    seconds as f64 / 3600.0
}

/// What bars stand for: billing hours, which weigh all resources, unless the site records none.
pub fn weight(total: &Totals) -> (&'static str, fn(&Totals) -> u64) {
    if total.billing_seconds > 0 {
        ("billing hours", |it| it.billing_seconds)
    } else {
        ("CPU hours", |it| it.cpu_seconds)
    }
}

impl Report {
    pub fn amount(&self, cost: u64) -> Option<String> {
        let amount = self.price?.0.saturating_mul(cost.into());
        Some(format!("{:.2}", amount.round_dp_with_strategy(2, RoundingStrategy::MidpointAwayFromZero)))
    }

    pub fn subject(&self) -> String {
        let names: Vec<_> = self.clusters.iter().filter(|name| !name.is_empty()).map(|name| printable(name)).collect();
        if names.is_empty() { "this cluster".into() } else { names.join(", ") }
    }

    pub fn period(&self) -> String {
        let shown = |time| window::local(time, &self.zone).strftime("%Y-%m-%d %H:%M").to_string().replace(" 00:00", "");
        format!("from {} until {}", shown(self.window.start), shown(self.window.end))
    }

    pub fn table(&self, format: Format, keys: &[Key], usage: &Usage) -> Vec<u8> {
        let names = || keys.iter().map(|key| key.name());
        let measures = &KEYS[..KEYS.len() - usize::from(self.price.is_none())];
        let (mut csv, mut json) = (Csv::default(), Vec::new());
        match format {
            Format::Text => return self.text(keys, usage).into_bytes(),
            Format::Csv => csv.row(names().chain(measures.iter().copied()).map(Cell::Text)),
            Format::Json => {
                let head = serde_json::json!({
                    "since": self.window.start, "until": self.window.end, "warnings": self.warnings,
                });
                json.extend(head.to_string().trim_end_matches('}').bytes().chain(*b",\"rows\":["));
            }
        }
        for (values, totals) in usage.rows() {
            let amount = self.amount(totals.cost);
            let cells = values.iter().map(|value| Cell::name(value)).chain(cells(&totals, &amount, EXACT_DECIMALS));
            if format == Format::Csv {
                csv.row(cells);
            } else {
                json.push(b'\n');
                json_object(names().chain(KEYS).zip(cells), &mut json);
                json.push(b',');
            }
        }
        if format == Format::Csv {
            return csv.into_bytes();
        }
        json.pop_if(|last| *last == b',');
        json.extend(b"\n],\"total\":");
        let total = usage.total();
        json_object(KEYS.into_iter().zip(cells(&total, &self.amount(total.cost), EXACT_DECIMALS)), &mut json);
        json.extend(b"}\n");
        json
    }

    /// By date if there are dates, and then the largest first.
    fn text(&self, keys: &[Key], usage: &Usage) -> String {
        let (total, mut rows) = (usage.total(), usage.rows());
        let (unit, weigh) = weight(&total);
        let date = [Key::Day, Key::Month].iter().find_map(|date| keys.iter().position(|key| key == date));
        rows.sort_by_key(|(values, totals)| (date.map(|place| values[place]), Reverse(weigh(totals))));
        let most = rows.iter().map(|(_, totals)| weigh(totals)).max().unwrap_or(0);
        let extras: Vec<_> =
            rows.iter().map(|(_, totals)| (self.amount(totals.cost), bar(weigh(totals), most, BAR_WIDTH))).collect();
        let titles = TITLES.into_iter().take(TITLES.len() - usize::from(self.price.is_none()));
        let header = keys.iter().map(|key| title(*key)).chain(titles).chain([""]).map(Cell::Text).collect();
        let body = rows.iter().zip(&extras).map(|((values, totals), (amount, bar))| {
            values
                .iter()
                .map(|value| Cell::name(value))
                .chain(cells(totals, amount, 2))
                .chain([Cell::Text(bar)])
                .collect()
        });
        let amount = self.amount(total.cost);
        let label = ["Total"].into_iter().chain(std::iter::repeat("")).take(keys.len()).map(Cell::Text);
        let footer = label.chain(cells(&total, &amount, 2)).chain([Cell::Text("")]).collect();
        let table = table::fitted(&[header].into_iter().chain(body).chain([footer]).collect::<Vec<_>>());
        format!("Usage of {} {}. Bars show {unit}.\n\n{table}", self.subject(), self.period())
    }
}

fn title(key: Key) -> &'static str {
    ["Account", "User", "Partition", "QOS", "GPU type", "State", "Cluster", "Day", "Month"][key as usize]
}

fn cells<'a>(totals: &Totals, amount: &'a Option<String>, decimals: u8) -> impl Iterator<Item = Cell<'a>> + use<'a> {
    let [cpu, gpu, billing] = [totals.cpu_seconds, totals.gpu_seconds, totals.billing_seconds]
        .map(|seconds| Cell::Fixed(hours(seconds), decimals));
    [Cell::Count(totals.jobs), cpu, gpu, billing, Cell::Count(totals.cost)]
        .into_iter()
        .chain(amount.as_deref().map(Cell::Number))
}
