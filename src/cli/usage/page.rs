//! Usage as one HTML page that needs no script and no other file.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::output::{Report, hours, weight};
use crate::analysis::advice::Advice;
use crate::analysis::efficiency::Efficiency;
use crate::analysis::usage::{Grouping, Key, Totals, Usage};
use crate::slurm::job::Job;
use crate::slurm::name::Name;
use crate::source::Fields;
use crate::templates::{TemplateError, Templates, embed};
use crate::ui::cells::printable;
use crate::window::Window;

const TOP: usize = 10;
const MOST_DAYS: i64 = 100;
pub const FIELDS: Fields = Fields::ID.union(Fields::PART).union(Fields::NAME).union(Fields::STATE).union(Fields::USED);

/// The page's groupings, in the order in which [`render`] takes them.
pub fn keys(window: &Window) -> [Key; 4] {
    let time = if window.end - window.start > MOST_DAYS * 86400 { Key::Month } else { Key::Day };
    [time, Key::Account, Key::User, Key::GpuType]
}

/// The runs that wasted most, the worst first.
#[derive(Default)]
pub struct Wasteful(Vec<(f64, Job)>);

impl Wasteful {
    /// Among those that ended in the window.
    pub fn among(jobs: &[Job], window: &Window) -> Self {
        let ended = jobs.iter().filter(|job| job.end.is_some_and(|end| window.contains(&end)));
        let ranked =
            ended.filter_map(|job| Some((Efficiency::of(job, window.end).waste().filter(|it| *it > 0.0)?, job)));
        Self(worst(ranked.collect()).into_iter().map(|(waste, job)| (waste, job.clone())).collect())
    }

    pub fn merge(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
        self.0 = worst(std::mem::take(&mut self.0));
    }
}

fn worst<T>(mut ranked: Vec<(f64, T)>) -> Vec<(f64, T)> {
    ranked.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    ranked.truncate(TOP);
    ranked
}

pub fn render(
    report: &Report,
    groupings: &[Grouping],
    usages: &[Usage],
    wasteful: &Wasteful,
) -> Result<String, TemplateError> {
    let total = usages[0].total();
    let (unit, weigh) = weight(&total);
    let gpu_seconds: fn(&Totals) -> u64 = |totals| totals.gpu_seconds;
    let charts = [("CPU hours", (|totals| totals.cpu_seconds) as fn(&Totals) -> u64), ("GPU hours", gpu_seconds)];
    let charts = charts.into_iter().filter(|(_, measure)| measure(&total) > 0);
    let rankings = [("Top accounts", unit, weigh), ("Top users", unit, weigh), ("GPU types", "GPU hours", gpu_seconds)];
    let values = json!({
        "subject": report.subject(),
        "period": report.period(),
        "warnings": report.warnings,
        "totals": figures(report, &total),
        "stride": groupings[0].keys[0].name(),
        "charts": charts.map(|(unit, measure)| chart(unit, measure, &groupings[0], &usages[0])).collect::<Vec<_>>(),
        "rankings": rankings.into_iter().zip(&usages[1..]).map(|((title, unit, measure), usage)| {
            json!({"title": title, "unit": unit, "rows": ranking(report, usage, measure)})
        }).collect::<Vec<_>>(),
        "wasteful": wasteful.0.iter().map(|(_, job)| waste(job, report.window.end)).collect::<Vec<_>>(),
    });
    Templates::default().render(embed!("usage.html.tera"), &values)
}

/// With commas between the thousands.
fn grouped(number: &str) -> String {
    let point = number.find('.').unwrap_or(number.len());
    let comma = |place: usize| (place > 0 && place < point && (point - place).is_multiple_of(3)).then_some(',');
    number.char_indices().flat_map(|(place, digit)| comma(place).into_iter().chain([digit])).collect()
}

fn rounded(hours: f64) -> String {
    grouped(&format!("{hours:.*}", if hours >= 100.0 { 0 } else { 2 }))
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.2}", part as f64 / whole.max(1) as f64 * 100.0)
}

fn figures(report: &Report, totals: &Totals) -> Value {
    json!({
        "jobs": grouped(&totals.jobs.to_string()),
        "cpu_hours": rounded(hours(totals.cpu_seconds)),
        "gpu_hours": rounded(hours(totals.gpu_seconds)),
        "cost": grouped(&totals.cost.to_string()),
        "amount": report.amount(totals.cost).as_deref().map(grouped),
    })
}

fn chart(unit: &str, measure: fn(&Totals) -> u64, grouping: &Grouping, usage: &Usage) -> Value {
    let rows = usage.rows();
    let most = rows.iter().map(|(_, totals)| measure(totals)).max().unwrap_or(0);
    let bars = grouping.stretches.iter().map(|stretch| {
        let date = if grouping.keys[0] == Key::Day { stretch.day } else { stretch.month };
        let seconds = rows.iter().find(|(values, _)| values[0] == date).map_or(0, |(_, totals)| measure(totals));
        json!({"date": date.as_str(), "hours": rounded(hours(seconds)), "height": percent(seconds, most)})
    });
    json!({"unit": unit, "most": rounded(hours(most)), "bars": bars.collect::<Vec<_>>()})
}

fn ranking(report: &Report, usage: &Usage, measure: fn(&Totals) -> u64) -> Vec<Value> {
    let mut rows = usage.rows();
    rows.retain(|(_, totals)| measure(totals) > 0);
    rows.sort_by_key(|(_, totals)| Reverse(measure(totals)));
    let row = |(values, totals): &(&[Name], Totals)| {
        json!({
            "name": printable(&values[0]),
            "hours": rounded(hours(measure(totals))),
            "width": percent(measure(totals), measure(&rows[0].1)),
            "totals": figures(report, totals),
        })
    };
    rows.iter().take(TOP).map(row).collect()
}

fn waste(job: &Job, now: i64) -> Value {
    let used = Efficiency::of(job, now);
    json!({
        "id": job.label().to_string(),
        "name": printable(&job.name),
        "user": printable(&job.user),
        "cpu_hours": used.idle_cpu_hours().map(rounded),
        "gpu_hours": used.idle_gpu_hours().map(rounded),
        "advice": Advice::of(job, &used).map(|advice| advice.to_string()),
    })
}
