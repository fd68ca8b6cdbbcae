//! How hard to press the endpoint. It starts with one request, and adds one for each answer.

use std::time::{Duration, Instant};

const FIRST_WAIT: Duration = Duration::from_millis(250);
/// For one record. A record that always fails must not be tried often.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Between the single requests that an endpoint gets while it is down. Short, since new records wait that long too.
const LONGEST_GAP: Duration = Duration::from_secs(5);
/// Failures in a row that may be the fault of single records.
const TOLERATED: u32 = 2;

/// The wait before another try, after this many failures.
pub fn backoff(failures: u32) -> Duration {
    FIRST_WAIT.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST_WAIT)
}

pub struct Pace {
    limit: usize,
    width: usize,
    /// Failures in a row. Requests that were under way together count once.
    streak: u32,
    /// The end of a pause that the endpoint asked for, and of one that we chose.
    asked: Instant,
    chosen: Instant,
}

/// The streak at the time of a request.
#[derive(Clone, Copy)]
pub struct Round(u32);

impl Pace {
    pub fn new(limit: usize, resume: Instant) -> Self {
        Self { limit, width: 1, streak: 0, asked: resume, chosen: resume }
    }

    /// How many requests may be under way.
    pub fn width(&self) -> usize {
        self.width
    }

    pub fn resumes(&self) -> Instant {
        self.asked.max(self.chosen)
    }

    pub fn is_failing(&self) -> bool {
        self.streak > 0
    }

    pub fn round(&self) -> Round {
        Round(self.streak)
    }

    pub fn answered(&mut self, now: Instant) {
        (self.width, self.streak, self.chosen) = (self.limit.min(self.width + 1), 0, now);
    }

    pub fn failed(&mut self, round: Round, retry_after: Option<Duration>, now: Instant) {
        self.asked = self.asked.max(now + retry_after.unwrap_or_default());
        self.width = (self.width / 2).max(1);
        if round.0 >= self.streak {
            self.streak += 1;
            if self.streak > TOLERATED {
                (self.width, self.chosen) = (1, now + backoff(self.streak - TOLERATED).min(LONGEST_GAP));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_records_wait_doubles_up_to_a_minute() {
        assert_eq!(
            [1, 2, 3, 9, u32::MAX].map(|failures| backoff(failures).as_millis()),
            [250, 500, 1000, 60000, 60000]
        );
    }

    #[test]
    fn an_endpoint_that_is_down_for_hours_gets_one_request_every_five_seconds() {
        let start = Instant::now();
        let (mut pace, mut requests) = (Pace::new(32, start), 0);
        while pace.resumes() < start + Duration::from_secs(6 * 3600) {
            requests += pace.width();
            pace.failed(pace.round(), None, pace.resumes());
        }
        assert!((4320..4330).contains(&requests), "{requests}");
        (0..100).for_each(|_| pace.answered(start));
        assert_eq!((pace.width(), pace.resumes() <= start + Duration::from_secs(6 * 3600)), (32, true));
    }

    #[test]
    fn requests_that_fail_together_count_once_and_an_answer_does_not_lift_retry_after() {
        let now = Instant::now();
        let mut pace = Pace::new(32, now);
        let round = pace.round();
        (0..32).for_each(|_| pace.failed(round, None, now));
        assert_eq!(pace.resumes(), now);
        pace.failed(round, Some(Duration::from_secs(9)), now);
        pace.answered(now);
        assert_eq!(pace.resumes(), now + Duration::from_secs(9));
    }
}
