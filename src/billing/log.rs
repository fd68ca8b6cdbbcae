//! Errors that a sender lives through: told to the person, and kept for `billing status`.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::outbox::Outbox;

/// An outage of hours must not fill the journal.
const REPEAT_AFTER: Duration = Duration::from_secs(300);
/// The endpoint, the source and the disk can all fail at once, each in its own words.
const RECENT_ERRORS: usize = 8;

pub struct Log<'a> {
    outbox: &'a Outbox,
    tell: &'a dyn Fn(&str),
    recent: RefCell<VecDeque<(Instant, String)>>,
}

impl<'a> Log<'a> {
    pub fn new(outbox: &'a Outbox, tell: &'a dyn Fn(&str)) -> Self {
        Self { outbox, tell, recent: RefCell::default() }
    }

    pub fn error(&self, text: &str) {
        // The error may be that the outbox cannot be written.
        let _ = self.outbox.note_error(text);
        let mut recent = self.recent.borrow_mut();
        if !recent.iter().any(|(when, told)| told == text && when.elapsed() < REPEAT_AFTER) {
            (self.tell)(text);
            recent.push_front((Instant::now(), text.to_owned()));
            recent.truncate(RECENT_ERRORS);
        }
    }
}
