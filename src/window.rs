//! Dates as people type them, and the days and months of a stretch of time.

use std::ops::Range;

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ToSpan, ZonedDateTime};

/// Seconds since the epoch, without the end.
pub type Window = Range<i64>;

pub const FORMS: &str = "write it like 2026-06, 2026-06-01, \"2026-06-01 14:30\", 7d, 12h, today or yesterday";
/// In 2100. It bounds the number of days in a window.
const LATEST: i64 = 4_102_444_800;

/// A time without an offset is in `now`'s zone. A span, such as `7d`, goes back from now.
pub fn moment(text: &str, now: &ZonedDateTime) -> Option<i64> {
    let text = text.trim().to_ascii_lowercase();
    let zoned = match text.as_str() {
        "now" => now.clone(),
        "today" => now.start_of_day().ok()?,
        "yesterday" => now.yesterday().ok()?.start_of_day().ok()?,
        _ => absolute(&text, now.time_zone()).or_else(|| {
            let span: Span = text.trim_start_matches("now-").trim_start_matches('-').parse().ok()?;
            now.checked_sub(span.abs()).ok().filter(|_| !text.starts_with('+'))
        })?,
    };
    Some(zoned.timestamp().as_second()).filter(|second| (-86400..=LATEST).contains(second))
}

fn absolute(text: &str, zone: &TimeZone) -> Option<ZonedDateTime> {
    if let Some(seconds) = text.strip_prefix('@') {
        return Some(Timestamp::from_second(seconds.parse().ok()?).ok()?.to_zoned_datetime(zone.clone()));
    }
    if let Ok(exact) = text.parse::<Timestamp>() {
        return Some(exact.to_zoned_datetime(zone.clone()));
    }
    let (date, time) = text.split_once(['t', ' ']).unwrap_or((text, "0:0"));
    // The year comes first, since 01/02/2026 means different days to different people.
    date.split(['-', '/', '.']).next().filter(|year| year.len() == 4)?;
    let numbers = |text: &str, marks: &[char], rest: u16| {
        let mut numbers = [rest; 3];
        for (place, part) in text.split(marks).enumerate() {
            *numbers.get_mut(place)? = part.parse().ok().filter(|_| !part.starts_with('+'))?;
        }
        Some(numbers)
    };
    let [year, month, day] = numbers(date, &['-', '/', '.'], 1)?;
    let [hour, minute, second] = numbers(Some(time.trim()).filter(|time| time.contains(':'))?, &[':'], 0)?;
    let small = |number: u16| i8::try_from(number).ok();
    let civil = DateTime::new(year as i16, small(month)?, small(day)?, small(hour)?, small(minute)?, small(second)?, 0);
    civil.ok()?.to_zoned_datetime(zone.clone()).ok()
}

pub fn local(second: i64, zone: &TimeZone) -> DateTime {
    zone.to_datetime(Timestamp::from_second(second).unwrap_or(Timestamp::MAX))
}

pub fn start_of(date: Date, zone: &TimeZone) -> i64 {
    date.to_zoned_datetime(zone.clone()).map_or(i64::MAX, |midnight| midnight.timestamp().as_second())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Period {
    Day,
    Month,
}

/// The calendar's days or months, each with its first date, cut to the window.
pub fn periods(window: &Window, period: Period, zone: &TimeZone) -> Vec<(Date, Window)> {
    let first = local(window.start, zone).date();
    let (first, stride) = match period {
        Period::Day => (first, 1.day()),
        Period::Month => (first.first_of_month(), 1.month()),
    };
    let cut = |date: Date| {
        let (start, end) = (start_of(date, zone), start_of(date.saturating_add(stride), zone));
        (date, start.max(window.start)..end.min(window.end))
    };
    first.series(stride).map(cut).take_while(|(_, part)| part.start < window.end).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn now() -> ZonedDateTime {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        jiff::civil::date(2026, 6, 10).at(8, 0, 0, 0).to_zoned_datetime(berlin).unwrap()
    }

    #[test]
    fn reads_dates_as_people_type_them() {
        let read = |text| moment(text, &now()).map(|second| local(second, now().time_zone()).to_string());
        for (typed, meant) in [
            ("2026", "2026-01-01T00:00:00"),
            ("2026-06", "2026-06-01T00:00:00"),
            (" 2026/6/2 ", "2026-06-02T00:00:00"),
            ("2026-06-01 9:30", "2026-06-01T09:30:00"),
            ("2026-06-01T14:30:15", "2026-06-01T14:30:15"),
            ("2026-06-01T14:30:15Z", "2026-06-01T16:30:15"),
            ("@1780272000", "2026-06-01T02:00:00"),
            ("7d", "2026-06-03T08:00:00"),
            ("now-2weeks", "2026-05-27T08:00:00"),
            ("3 days ago", "2026-06-07T08:00:00"),
            ("Yesterday", "2026-06-09T00:00:00"),
        ] {
            assert_eq!(read(typed).as_deref(), Some(meant), "{typed}");
        }
        for bad in ["", "01/02/2026", "2026-02-30", "2026-06-01 25:00", "7", "+7d", "1899", "9999", "June"] {
            assert_eq!(read(bad), None, "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::slurm::seeded())]

        #[test]
        fn periods_tile_the_window(start in 1_700_000_000i64..1_800_000_000, length in 1i64..9_000_000) {
            for period in [Period::Day, Period::Month] {
                let parts = periods(&(start..start + length), period, now().time_zone());
                let end = parts.iter().try_fold(start, |at, (_, part)| (part.start == at).then_some(part.end));
                prop_assert_eq!(end, Some(start + length));
            }
        }

        #[test]
        fn nothing_panics(text in "[-0-9:/ Tdw@+é]{0,20}") {
            moment(&text, &now());
        }
    }
}
