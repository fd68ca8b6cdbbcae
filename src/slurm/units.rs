//! Durations and sizes in Slurm's notation.

use std::fmt::{self, Display};

/// `[D-]HH:MM:SS`.
pub fn duration(seconds: i64) -> impl Display {
    fmt::from_fn(move |out| {
        if seconds >= 86400 {
            write!(out, "{}-", seconds / 86400)?;
        }
        write!(out, "{:02}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60)
    })
}

/// In milliseconds, from `MM:SS.mmm`, `HH:MM:SS` or `D-HH:MM:SS`.
pub fn parse_duration(text: &str) -> Option<u64> {
    let number = |text: &str| text.parse::<u32>().ok().map(u64::from);
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let (clock, millis) = clock.split_once('.').unwrap_or((clock, "0"));
    let seconds = clock.splitn(3, ':').try_fold(0, |sum, part| Some(sum * 60 + number(part)?))?;
    Some((number(days)? * 86400 + seconds) * 1000 + number(millis)?)
}

/// With two decimals, in KiB, MiB and so on.
pub fn size(bytes: u64) -> impl Display {
    let power = if bytes == 0 { 2 } else { (bytes.ilog2() / 10).max(1) };
    let unit = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize - 1];
    fmt::from_fn(move |out| write!(out, "{:.2} {unit}", bytes as f64 / (1u64 << (10 * power)) as f64))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn shows_sizes_and_reads_durations() {
        let sizes = [0, 512, 1 << 20, 874 << 20, 3 << 29, u64::MAX].map(|bytes| size(bytes).to_string());
        assert_eq!(sizes, ["0.00 MiB", "0.50 KiB", "1.00 MiB", "874.00 MiB", "1.50 GiB", "16.00 EiB"]);
        assert_eq!(["01:02.003", "INVALID", ""].map(parse_duration), [Some(62_003), None, None]);
    }

    proptest! {
        #![proptest_config(crate::slurm::seeded())]

        #[test]
        fn a_duration_is_read_back(seconds: u32) {
            prop_assert_eq!(parse_duration(&duration(seconds.into()).to_string()), Some(u64::from(seconds) * 1000));
        }
    }
}
