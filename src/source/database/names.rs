//! What the numbers in slurmdbd's tables stand for.

use foldhash::HashMap;
use mysql_async::Conn;
use mysql_async::prelude::Queryable;

use crate::database::SqlError;
use crate::slurm::name::Name;
use crate::slurm::resources::Tres;

#[derive(Default)]
pub struct Names {
    /// Indexed by id. Generic resources start at 1001, and their ids differ between sites.
    tres: Vec<Option<Tres>>,
    qos: HashMap<u64, Name>,
}

impl Names {
    /// Deleted rows count too: old jobs still point to them.
    pub async fn read(conn: &mut Conn) -> Result<Self, SqlError> {
        let mut names = Self::default();
        let listing = "SELECT TRUE, id, CONCAT(type, IF(name = '', '', '/'), name) FROM tres_table \
                       UNION ALL SELECT FALSE, id, name FROM qos_table";
        for (is_tres, id, name) in conn.query::<(bool, u32, String), _>(listing).await? {
            if !is_tres {
                names.qos.insert(id.into(), name.into());
            } else if let Some(tres) = Tres::named(&name) {
                names.tres.resize(names.tres.len().max(id as usize + 1), None);
                names.tres[id as usize] = Some(tres);
            }
        }
        Ok(names)
    }

    pub fn qos(&self, id: u64) -> Option<Name> {
        self.qos.get(&id).copied()
    }

    pub fn id_of(&self, tres: Tres) -> Option<usize> {
        self.tres.iter().position(|known| *known == Some(tres))
    }

    /// The counts in a string such as `1=4,2=4096,1001=2`.
    pub fn counts(&self, mut text: &[u8]) -> impl Iterator<Item = (Tres, u64)> {
        std::iter::from_fn(move || {
            while !text.is_empty() {
                let id = take_number(&mut text);
                match id.and_then(|id| *self.tres.get(id as usize)?) {
                    Some(tres) => {
                        if let Some(count) = take_number(&mut text) {
                            return Some((tres, count));
                        }
                    }
                    None if id.is_some() => text = &text[memchr::memchr(b',', text)? + 1..],
                    None => {}
                }
            }
            None
        })
    }
}

/// Takes the digits at the front, and the mark after them.
fn take_number(text: &mut &[u8]) -> Option<u64> {
    let (mut number, mut length) = (0u64, 0);
    while let Some(digit @ b'0'..=b'9') = text.get(length) {
        number = number.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        length += 1;
    }
    *text = text.get(length + 1..).unwrap_or_default();
    (length > 0).then_some(number)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::slurm::resources::Resources;

    fn names() -> Names {
        let mut tres = vec![None; 1006];
        for (id, name) in [(1, "cpu"), (5, "billing"), (1001, "gres/gpu"), (1005, "gres/gpu:a100")] {
            tres[id] = Tres::named(name);
        }
        Names { tres, qos: HashMap::default() }
    }

    #[test]
    fn ids_match_whole_and_typed_gpus_are_not_added() {
        let read = |text: &str| Resources::from_counts(names().counts(text.as_bytes()));
        let given = read(",1=4,3=18446744073709551614,5=21,1001=2,1005=2,7001=9");
        assert_eq!((given.cpus, given.billing, given.gpus, given.typed_gpus()), (4, 21, 2, 2));
        assert_eq!((read("1005=3").gpus, read("1005=3").billing, read("5=18446744073709551614").billing), (3, 0, 0));
    }

    proptest! {
        #![proptest_config(crate::slurm::seeded())]

        #[test]
        fn nothing_panics(text in "[0159=,x]{0,40}") {
            Resources::from_counts(names().counts(text.as_bytes()));
        }
    }
}
