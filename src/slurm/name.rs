//! The names that many jobs share: of users, accounts, partitions and the like.

use std::cell::RefCell;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::{LazyLock, Mutex, PoisonError};

use foldhash::HashMap;

/// Each text is stored once, for as long as the process runs, so a name is copied and compared as a pointer.
#[derive(Clone, Copy, Debug, Eq, PartialOrd, Ord)]
pub struct Name(&'static String);

type Names = HashMap<&'static str, Name>;

static EMPTY: String = String::new();
static ALL: LazyLock<Mutex<Names>> = LazyLock::new(|| Mutex::new(Names::from_iter([("", Name::default())])));
thread_local! {
    /// Spares the threads that read rows the lock.
    static SEEN: RefCell<Names> = RefCell::default();
}

fn find_or_add(names: &mut Names, text: &str, make: impl FnOnce() -> Name) -> Name {
    names.get(text).copied().unwrap_or_else(|| {
        let name = make();
        names.insert(name.as_str(), name);
        name
    })
}

impl Name {
    pub fn as_str(&self) -> &'static str {
        self.0
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        let stored = || Self(Box::leak(Box::new(text.to_owned())));
        let shared = || find_or_add(&mut ALL.lock().unwrap_or_else(PoisonError::into_inner), text, stored);
        SEEN.with_borrow_mut(|seen| find_or_add(seen, text, shared))
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl Default for Name {
    fn default() -> Self {
        Self(&EMPTY)
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_texts_are_one_name_on_every_thread() {
        let elsewhere = std::thread::spawn(|| ["", "ada"].map(Name::from)).join().unwrap();
        assert_eq!(elsewhere, [Name::default(), "ada".into()]);
        assert!(Name::from("ada") < Name::from("bob") && Name::from("ada") != Name::from("Ada"));
    }
}
