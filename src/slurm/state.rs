//! The state of a job or a step.

use std::fmt;
use std::str::FromStr;

/// An index into [`STATES`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct State(u8);

/// Slurm's name, its abbreviation, and for a flag its bit. First the base states by their number, then the flags in
/// the order in which Slurm lets them hide the base state.
const STATES: [(&str, &str, u32); 26] = [
    ("PENDING", "PD", 0),
    ("RUNNING", "R", 0),
    ("SUSPENDED", "S", 0),
    ("COMPLETED", "CD", 0),
    ("CANCELLED", "CA", 0),
    ("FAILED", "F", 0),
    ("TIMEOUT", "TO", 0),
    ("NODE_FAIL", "NF", 0),
    ("PREEMPTED", "PR", 0),
    ("BOOT_FAIL", "BF", 0),
    ("DEADLINE", "DL", 0),
    ("OUT_OF_MEMORY", "OOM", 0),
    ("UNKNOWN", "?", 0),
    ("COMPLETING", "CG", 1 << 15),
    ("STAGE_OUT", "SO", 1 << 23),
    ("CONFIGURING", "CF", 1 << 14),
    ("EXPEDITING", "EXP", 1 << 24),
    ("RESIZING", "RS", 1 << 13),
    ("REQUEUED", "RQ", 1 << 10),
    ("REQUEUE_FED", "RF", 1 << 20),
    ("REQUEUE_HOLD", "RH", 1 << 11),
    ("SPECIAL_EXIT", "SE", 1 << 12),
    ("STOPPED", "ST", 1 << 16),
    ("REVOKED", "RV", 1 << 19),
    ("RESV_DEL_HOLD", "RD", 1 << 21),
    ("SIGNALING", "SI", 1 << 22),
];

impl State {
    pub const SUSPENDED: Self = Self(2);
    pub const COMPLETED: Self = Self(3);
    pub const TIMEOUT: Self = Self(6);
    pub const OUT_OF_MEMORY: Self = Self(11);
    pub const UNKNOWN: Self = Self(12);
    pub const REQUEUED: Self = Self(18);
    pub const REVOKED: Self = Self(23);

    /// From the number in slurmdbd's tables.
    pub fn from_code(code: u32) -> Self {
        let flag = (code > 0xff).then(|| STATES.iter().position(|(_, _, bit)| code & bit != 0)).flatten();
        flag.map_or(Self(code as u8).min(Self::UNKNOWN), |index| Self(index as u8))
    }

    pub fn name(self) -> &'static str {
        STATES[usize::from(self.0)].0
    }
}

impl FromStr for State {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let text = if text.eq_ignore_ascii_case("canceled") { "CANCELLED" } else { text };
        let found =
            STATES.iter().position(|(name, short, _)| [name, short].iter().any(|it| it.eq_ignore_ascii_case(text)));
        let usual = "the usual ones are COMPLETED, FAILED, CANCELLED, TIMEOUT, OUT_OF_MEMORY, RUNNING and PENDING";
        found.map(|index| Self(index as u8)).ok_or_else(|| format!("Slurm has no such state; {usual}"))
    }
}

impl fmt::Display for State {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_hides_the_base_state() {
        for (code, name) in [(0, "PENDING"), (11, "OUT_OF_MEMORY"), (99, "UNKNOWN"), (1024, "REQUEUED")] {
            assert_eq!(State::from_code(code).name(), name);
        }
        assert_eq!(State::from_code(8192 | 1).name(), "RESIZING");
        assert_eq!(State::from_code(1 << 19 | 4), State::REVOKED);
        assert_eq!(State::from_code(1 << 9 | 3), State::COMPLETED);
        assert_eq!("oom".parse(), Ok(State::OUT_OF_MEMORY));
        assert_eq!("Timeout".parse(), Ok(State::TIMEOUT));
    }
}
