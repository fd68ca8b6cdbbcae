//! Job ids as people type them, and the tasks of an array that have not started.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobId {
    /// A job, a whole array, or all components of a heterogeneous job.
    Whole(u32),
    Task {
        array: u32,
        index: u32,
    },
    Component {
        leader: u32,
        offset: u32,
    },
}

impl JobId {
    /// The job, array or heterogeneous job that it lies in.
    pub fn family(self) -> u32 {
        match self {
            Self::Whole(id) | Self::Task { array: id, .. } | Self::Component { leader: id, .. } => id,
        }
    }
}

impl FromStr for JobId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_digits = |text: &&str| text.bytes().all(|byte| byte.is_ascii_digit());
        let number = |text: &str| Some(text).filter(is_digits)?.parse::<u32>().ok().filter(|it| *it < 0xffff_fff0);
        let job = |text: &str| number(text).filter(|id| *id > 0);
        let read = |text: &str| match (text.split_once('_'), text.split_once('+')) {
            // As squeue shows the tasks that are waiting.
            (Some((array, tasks)), _) if tasks.starts_with('[') => job(array).map(Self::Whole),
            (Some((array, index)), _) => Some(Self::Task { array: job(array)?, index: number(index)? }),
            (_, Some((leader, offset))) => Some(Self::Component { leader: job(leader)?, offset: number(offset)? }),
            _ => job(text).map(Self::Whole),
        };
        read(text.trim()).ok_or("a job id looks like 123, 123_4 for an array's task, or 123+1 for a component")
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(id) => write!(out, "{id}"),
            Self::Task { array, index } => write!(out, "{array}_{index}"),
            Self::Component { leader, offset } => write!(out, "{leader}+{offset}"),
        }
    }
}

/// Task indexes, in ascending ranges that do not touch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tasks(Vec<RangeInclusive<u32>>);

/// Slurm's limit on MaxArraySize.
const LAST_INDEX: u32 = 4_000_000;

impl Tasks {
    /// Reads the tables' bit mask (`0x2A8`), or sacct's list (`1-49:2,60%4`).
    pub fn parse(text: &str) -> Option<Self> {
        let mut tasks = Self::default();
        if let Some(mask) = text.strip_prefix("0x") {
            for (place, digit) in (0..).zip(mask.chars().rev()) {
                let bits = digit.to_digit(16)?;
                (0..4).filter(|bit| bits >> bit & 1 == 1).for_each(|bit| tasks.push(place * 4 + bit));
            }
            return Some(tasks);
        }
        for item in text.split('%').next()?.split(',').filter(|item| !item.is_empty()) {
            let (range, stride) = item.split_once(':').unwrap_or((item, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let last = last.parse().ok().filter(|last| *last <= LAST_INDEX)?;
            let stride = stride.parse().ok().filter(|stride| *stride > 0)?;
            (first.parse().ok()?..=last).step_by(stride).for_each(|index| tasks.push(index));
        }
        Some(tasks)
    }

    fn push(&mut self, index: u32) {
        match self.0.last_mut() {
            Some(last) if last.end() + 1 == index => *last = *last.start()..=index,
            _ => self.0.push(index..=index),
        }
    }

    pub fn contains(&self, index: u32) -> bool {
        self.0.iter().any(|range| range.contains(&index))
    }

    pub fn indexes(&self) -> impl Iterator<Item = u32> {
        self.0.iter().cloned().flatten()
    }
}

impl fmt::Display for Tasks {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [first, second, _, _, .., last] = &self.0[..] {
            let stride = second.start().saturating_sub(*first.start()).max(1);
            if self.indexes().eq((*first.start()..=*last.end()).step_by(stride as usize)) {
                return write!(out, "{}-{}:{stride}", first.start(), last.end());
            }
        }
        for (place, range) in self.0.iter().enumerate() {
            write!(out, "{}{}", if place > 0 { "," } else { "" }, range.start())?;
            if range.end() > range.start() {
                write!(out, "-{}", range.end())?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_ids() {
        assert_eq!(" 12_0".parse(), Ok(JobId::Task { array: 12, index: 0 }));
        assert_eq!("12+1".parse(), Ok(JobId::Component { leader: 12, offset: 1 }));
        assert_eq!("12_[3-9%1]".parse(), Ok(JobId::Whole(12)));
        for bad in ["", "0", "+1", "1_+2", "1.batch", "1 OR 1", "4294967294"] {
            assert!(bad.parse::<JobId>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_mask_and_a_list_agree() {
        assert_eq!(Tasks::parse("0x2AAAAAAAAAAAA"), Tasks::parse("1-49:2%4"));
        assert_eq!(Tasks::parse("0x2AAAAAAAAAAAA").unwrap().to_string(), "1-49:2");
        assert_eq!(Tasks::parse("0x401FFFFFFFFFE").unwrap().to_string(), "1-40,50");
    }

    proptest! {
        #![proptest_config(crate::slurm::seeded())]

        #[test]
        fn tasks_are_read_back_as_they_are_shown(mask: u64) {
            let tasks = Tasks::parse(&format!("{mask:#X}")).unwrap();
            prop_assert_eq!(tasks.indexes().count(), mask.count_ones() as usize);
            prop_assert_eq!(Tasks::parse(&tasks.to_string()), Some(tasks));
        }

        #[test]
        fn nothing_panics(text in "(0x)?[-0-9:,%_+\\[é]{0,6}") {
            let _ = (Tasks::parse(&text).map(|tasks| tasks.to_string()), text.parse::<JobId>());
        }
    }
}
