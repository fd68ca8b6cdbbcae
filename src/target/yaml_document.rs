//! Changes values in a YAML file, and leaves its comments, order and quoting as they are.
//!
//! yaml-edit only tells us where each node is. The text is spliced here, and then read back as a check.

use std::ops::Range;

use serde_yaml::Value;
use yaml_edit::{Mapping, Sequence, YamlFile, YamlNode};

/// The parser's time grows with the square of the depth of brackets.
const DEEPEST: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum YamlError {
    #[error("it is not valid YAML: {0}")]
    Syntax(#[from] serde_yaml::Error),
    #[error("its brackets nest more than {DEEPEST} deep")]
    TooDeep,
    #[error(
        "its layout cannot be edited safely, as when an anchor shares a section that must change; run this without \
         --config, and merge the sections by hand"
    )]
    Layout,
}

/// The tree, with anchors and merge keys resolved.
pub fn read(text: &str) -> Result<Value, YamlError> {
    let mut depths = text.chars().scan(0usize, |depth, c| {
        *depth = (*depth + usize::from("[{".contains(c))).saturating_sub(usize::from("]}".contains(c)));
        Some(*depth)
    });
    if depths.any(|depth| depth > DEEPEST) {
        return Err(YamlError::TooDeep);
    }
    let mut tree: Value = serde_yaml::from_str(text)?;
    tree.apply_merge()?;
    Ok(tree)
}

pub fn write(tree: &Value) -> String {
    block(tree, 2).join("\n") + "\n"
}

/// `wanted` is the file's own tree with values changed, keys added, or items added at the ends of lists.
pub fn edit(text: &str, wanted: &Value) -> Result<String, YamlError> {
    let before = read(text)?;
    if before == *wanted {
        return Ok(text.to_owned());
    }
    let mut edited = if text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") };
    let file: YamlFile = edited.parse().map_err(|_| YamlError::Layout)?;
    let root = file.document().and_then(|document| document.as_mapping()).ok_or(YamlError::Layout)?;
    let indents = edited.lines().filter(|line| line.trim_start().starts_with(char::is_alphabetic));
    let step = indents.map(|line| line.len() - line.trim_start().len()).find(|indent| *indent > 0).unwrap_or(2);
    let mut editor = Editor { text: &edited, step, splices: Vec::new() };
    editor.mapping(&root, &before, wanted).ok_or(YamlError::Layout)?;
    // Inner additions were found first, and stay ahead of outer ones at the same place.
    let mut splices = editor.splices;
    splices.sort_by_key(|(range, _)| range.start);
    for (range, new) in splices.into_iter().rev() {
        edited.replace_range(range, &new);
    }
    if read(&edited).is_ok_and(|tree| tree == *wanted) { Ok(edited) } else { Err(YamlError::Layout) }
}

struct Editor<'a> {
    text: &'a str,
    /// How far this file indents a level.
    step: usize,
    splices: Vec<(Range<usize>, String)>,
}

impl Editor<'_> {
    fn mapping(&mut self, node: &Mapping, before: &Value, wanted: &Value) -> Option<()> {
        let mut added = serde_yaml::Mapping::new();
        for (key, value) in wanted.as_mapping()?.iter().filter(|(key, value)| before[key] != **value) {
            let Some(entry) = node.find_entry_by_key(key.as_str()?) else {
                added.insert(key.clone(), value.clone());
                continue;
            };
            match entry.value_node().filter(|_| !before[key].is_null()) {
                Some(child) => self.node(&child, &before[key], value)?,
                None => self.fill(span(&entry.key_node()?), value, node.is_flow_style())?,
            }
        }
        let first_key = node.keys().next().map(|key| span(&key).start);
        self.append(&YamlNode::Mapping(node.clone()), node.is_flow_style(), first_key, &added.into())
    }

    fn sequence(&mut self, node: &Sequence, before: &[Value], wanted: &[Value]) -> Option<()> {
        for ((child, old), new) in node.values().zip(before).zip(wanted).filter(|((_, old), new)| old != new) {
            self.node(&child, old, new)?;
        }
        let first_dash = node.first().and_then(|item| self.text[..span(&item).start].rfind('-'));
        let added = wanted.get(before.len()..)?.to_vec();
        self.append(&YamlNode::Sequence(node.clone()), node.is_flow_style(), first_dash, &added.into())
    }

    fn node(&mut self, node: &YamlNode, before: &Value, wanted: &Value) -> Option<()> {
        match node {
            YamlNode::Mapping(mapping) => self.mapping(mapping, before, wanted),
            YamlNode::Sequence(sequence) => self.sequence(sequence, before.as_sequence()?, wanted.as_sequence()?),
            // An alias becomes a copy, so that whatever else uses its anchor stays as it is.
            _ => {
                self.splices.push((span(node).start..self.end(node), flow(wanted)));
                Some(())
            }
        }
    }

    /// Gives a value to a key that has none, or an explicit null.
    fn fill(&mut self, key: Range<usize>, value: &Value, is_flow: bool) -> Option<()> {
        let start = key.end + self.text[key.end..].find(':')? + 1;
        let rest = &self.text[start..];
        let null =
            ["null", "Null", "NULL", "~"].iter().find_map(|word| rest.trim_start_matches(' ').strip_prefix(word));
        let old = start..self.text.len() - null.unwrap_or(rest).len();
        if is_flow || is_scalar(value) {
            self.splices.push((old, format!(" {}", flow(value))));
        } else {
            self.splices.push((old, String::new()));
            self.insert_lines(start, self.column(key.start) + self.step, value);
        }
        Some(())
    }

    /// Adds entries or items after a collection's last. `first` is where its first begins.
    fn append(&mut self, node: &YamlNode, is_flow: bool, first: Option<usize>, added: &Value) -> Option<()> {
        let bracketed = flow(added);
        let inner = &bracketed[1..bracketed.len() - 1];
        if !inner.is_empty() && is_flow {
            let (at, comma) = last_child(node).map_or((span(node).start + 1, ""), |last| (self.end(&last), ", "));
            self.splices.push((at..at, format!("{comma}{inner}")));
        } else if !inner.is_empty() {
            self.insert_lines(self.end(node), self.column(first?), added);
        }
        Some(())
    }

    /// Adds lines below the one that holds `position`.
    fn insert_lines(&mut self, position: usize, indent: usize, value: &Value) {
        let at = self.text[position..].find('\n').map_or(self.text.len(), |offset| position + offset + 1);
        let lines = block(value, self.step).into_iter().map(|line| format!("{:indent$}{line}\n", ""));
        self.splices.push((at..at, lines.collect()));
    }

    /// Where a node's own text ends. A block's span also covers comments that belong to what follows.
    fn end(&self, node: &YamlNode) -> usize {
        let is_bracketed = self.text[span(node).start..].starts_with(['[', '{']);
        match last_child(node) {
            Some(last) if !is_bracketed => self.end(&last),
            _ => self.text[..span(node).end].trim_end().len(),
        }
    }

    fn column(&self, position: usize) -> usize {
        self.text[..position].chars().rev().take_while(|c| *c != '\n').count()
    }
}

fn span(node: &YamlNode) -> Range<usize> {
    let range = node.byte_range();
    range.start as usize..range.end as usize
}

fn last_child(node: &YamlNode) -> Option<YamlNode> {
    match node {
        YamlNode::Mapping(mapping) => {
            let entry = mapping.entries().last()?;
            entry.value_node().filter(|value| !span(value).is_empty()).or(entry.key_node())
        }
        YamlNode::Sequence(sequence) => sequence.last(),
        _ => None,
    }
}

fn is_scalar(value: &Value) -> bool {
    !value.is_mapping() && !value.is_sequence()
}

/// ParallelCluster reads YAML 1.1, where `no`, `on` and `1_0` are not text, so only plain words go unquoted.
fn is_plain(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c))
        && !text.ends_with(':')
        && !["y", "n", "yes", "no", "on", "off", "true", "false", "null"].contains(&text.to_lowercase().as_str())
}

pub fn flow(value: &Value) -> String {
    match value {
        Value::String(text) if is_plain(text) => text.clone(),
        Value::Sequence(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Mapping(entries) => {
            let entries: Vec<_> =
                entries.iter().map(|(key, value)| format!("{}: {}", flow(key), flow(value))).collect();
            format!("{{{}}}", entries.join(", "))
        }
        scalar => serde_json::to_string(scalar).unwrap_or_default(),
    }
}

fn block(value: &Value, step: usize) -> Vec<String> {
    let item = |item| {
        let lines = block(item, step).into_iter().enumerate();
        lines.map(|(index, line)| format!("{} {line}", if index == 0 { '-' } else { ' ' }))
    };
    let entry = |(key, value)| {
        if is_scalar(value) {
            return vec![format!("{}: {}", flow(key), flow(value))];
        }
        let lines = block(value, step).into_iter().map(|line| format!("{:step$}{line}", ""));
        std::iter::once(format!("{}:", flow(key))).chain(lines).collect()
    };
    match value {
        Value::Sequence(items) if !items.is_empty() => items.iter().flat_map(item).collect(),
        Value::Mapping(entries) if !entries.is_empty() => entries.iter().flat_map(entry).collect(),
        other => vec![flow(other)],
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The ways that people write the value of `B`, as lines that follow `B:`.
    const LAYOUTS: [&[&str]; 16] = [
        &[""],
        &[" ~"],
        &[" null  # comment"],
        &[" {}"],
        &[" { L: [] }"],
        &[" {K: 'v', L: [a,],}  # comment"],
        &[" {", ">K: v,  # comment", ">L: }"],
        &["  # comment", ">K: v", "", "# comment"],
        &["", ">L:", ">- a  # comment", ">K: \"v\""],
        &["", ">L:", ">>-   a", ">>  # comment", ">>-   b: [c]"],
        &["", ">L:  # comment", ">Z:"],
        &["", ">\"L\": [", ">>a,", ">>é  # comment", ">>]"],
        &["", ">Z: |", ">>text", "", ">># comment", ""],
        &["", ">Z: two", ">>lines"],
        &["", ">L: *list", "><<: *defaults"],
        &[" &own", ">K: &scalar v"],
    ];

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1024, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn any_layout_takes_any_text_and_keeps_its_comments(
            layout in prop::sample::select(&LAYOUTS[..]),
            step in 2..5usize,
            start in prop::sample::select(&["", "# comment\n---\n"][..]),
            end in prop::sample::select(&["\n", "\n...\n", "\nC: 1", "\n\n# comment\nC: 1\n"][..]),
            value in "[ -~é]{0,12}|no|1_0",
        ) {
            let indent = " ".repeat(step);
            let lines = layout.join("\n>").replace('>', &indent);
            let text = format!("{start}X: &list [x]\nY: &defaults {{K: k}}\nA:\n{indent}B:{lines}{end}");
            let mut wanted = read(&text).unwrap();
            prop_assert_eq!(&edit(&text, &wanted).unwrap(), &text);
            let mut items = wanted["A"]["B"]["L"].as_sequence().cloned().unwrap_or_default();
            items.push(value.as_str().into());
            wanted["A"]["B"]["L"] = items.into();
            wanted["A"]["B"]["K"] = value.as_str().into();
            wanted["A"]["N"]["M"] = value.as_str().into();

            let edited = edit(&text, &wanted).map_err(|error| TestCaseError::fail(format!("{error}\n{text}")))?;
            prop_assert_eq!(read(&edited).unwrap(), wanted);
            prop_assert_eq!(edited.matches("# comment").count(), text.matches("# comment").count());
        }
    }
}
