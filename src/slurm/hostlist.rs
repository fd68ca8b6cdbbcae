//! Slurm's lists with ranges, such as `gpu[01-04,7],login`. Device files are listed the same way.

/// Far more than any cluster has, and little enough to refuse `n[0-99999999999]` quickly.
const MAX_NAMES: usize = 1 << 20;

/// Every name, in order. `None` if the list is malformed or has over a million.
pub fn expand(list: &str) -> Option<Vec<String>> {
    let mut names = Vec::new();
    for pattern in split(list) {
        names.extend(expand_one(pattern, MAX_NAMES - names.len())?);
    }
    Some(names)
}

pub fn contains(list: &str, name: &str) -> bool {
    expand(list).is_some_and(|names| names.iter().any(|listed| listed == name))
}

/// Splits at the commas and spaces that are outside brackets.
fn split(list: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let separates = move |character: char| {
        inside = (inside || character == '[') && character != ']';
        !inside && matches!(character, ',' | ' ')
    };
    list.split(separates).filter(|pattern| !pattern.is_empty())
}

fn expand_one(mut pattern: &str, room: usize) -> Option<Vec<String>> {
    let mut names = vec![String::new()];
    while let Some((literal, rest)) = pattern.split_once('[') {
        let (ranges, rest) = rest.split_once(']')?;
        let mut longer = Vec::new();
        for start in &names {
            for range in ranges.split(',') {
                let (low, high) = range.split_once('-').unwrap_or((range, range));
                let (width, low, high): (_, usize, usize) = (low.len(), low.parse().ok()?, high.parse().ok()?);
                if high.checked_sub(low)? >= room - longer.len() {
                    return None;
                }
                longer.extend((low..=high).map(|number| format!("{start}{literal}{number:0width$}")));
            }
        }
        (names, pattern) = (longer, rest);
    }
    (room > 0).then(|| names.into_iter().map(|start| start + pattern).collect())
}

/// A list that expands to these names, in this order.
pub fn compress(names: &[String]) -> String {
    fn parts(name: &str) -> (&str, &str) {
        name.split_at(name.trim_end_matches(|character: char| character.is_ascii_digit()).len())
    }
    let number = |name: &str| parts(name).1.parse::<u32>().ok();
    let follows = |first: &String, second: &String| {
        let width = parts(first).1.len();
        number(first).is_some_and(|number| format!("{:0width$}", u64::from(number) + 1) == parts(second).1)
    };
    let range = |run: &[String]| match run {
        [first, .., last] => format!("{}-{}", parts(first).1, parts(last).1),
        _ => parts(&run[0]).1.to_owned(),
    };
    let groups = names.chunk_by(|a, b| number(a).and(number(b)).is_some() && parts(a).0 == parts(b).0);
    let patterns = groups.map(|group| match group {
        [only] => only.clone(),
        _ => format!("{}[{}]", parts(&group[0]).0, group.chunk_by(follows).map(range).collect::<Vec<_>>().join(",")),
    });
    patterns.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::slurm::seeded;

    #[test]
    fn expands_as_slurm_does() {
        for (list, expected) in [
            ("n1", Some("n1")),
            ("n[08-10,3],login", Some("n08 n09 n10 n3 login")),
            ("r[1-2]n[1-2]-ib", Some("r1n1-ib r1n2-ib r2n1-ib r2n2-ib")),
            ("/dev/nvidia[0-1]", Some("/dev/nvidia0 /dev/nvidia1")),
            ("n[2-1]", None),
            ("n[1-", None),
            ("n[0-99999999999]", None),
        ] {
            assert_eq!(expand(list).map(|names| names.join(" ")).as_deref(), expected, "{list}");
        }
        assert_eq!(compress(&expand("n1,n2,n3,n5,ip-10-0-0-9,ip-10-0-0-10").unwrap()), "n[1-3,5],ip-10-0-0-[9-10]");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn compressed_names_expand_to_themselves(names in prop::collection::vec("[ab](0?[0189]|1[01])?", 0..12)) {
            prop_assert_eq!(expand(&compress(&names)), Some(names));
        }
    }
}
