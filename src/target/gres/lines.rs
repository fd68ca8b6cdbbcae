//! Rewrites lines that speak for several nodes at once.

use super::GresError;
use crate::slurm::conf::{self, Line};
use crate::slurm::config::Placed;
use crate::slurm::hostlist;
use crate::target::editor::encode;

/// Keys whose values run in step with the names of their line.
const PER_NODE: [&str; 5] = ["NodeName", "NodeHostname", "NodeAddr", "BcastAddr", "Port"];

/// The line's pairs as text, with some values changed. A key that it lacks is added, NodeName at the start.
pub fn with_values(line: &Line, changed: &[(&str, String)]) -> Result<String, GresError> {
    let mut pairs: Vec<(&str, &str)> = line.pairs().iter().map(|pair| (&pair.key[..], &pair.value[..])).collect();
    for (key, value) in changed {
        match pairs.iter().rposition(|(present, _)| present.eq_ignore_ascii_case(key)) {
            Some(index) => pairs[index].1 = value,
            None => pairs.insert(if *key == "NodeName" { 0 } else { pairs.len() }, (key, value)),
        }
    }
    let word = |(key, value): (&str, &str)| {
        Ok(format!("{key}={}", if value.is_empty() { "\"\"".into() } else { encode("a node's line", value)? }))
    };
    Ok(pairs.into_iter().map(word).collect::<Result<Vec<_>, GresError>>()?.join(" "))
}

/// A line of slurm.conf with another `Gres=` for one node. The others get lines before and after, in their order.
pub fn with_gres(placed: Placed, node: &str, gres: String) -> Result<Vec<u8>, GresError> {
    let line = placed.line;
    let names = hostlist::expand(placed.value()).unwrap_or_default();
    let at = names.iter().position(|name| name == node).unwrap_or_default();
    let mut lists = Vec::new();
    for (key, list) in PER_NODE.into_iter().filter_map(|key| Some((key, line.attribute(key)?))) {
        let is_range_of_ports = key == "Port" && list.contains(['-', ',']) && !list.contains('[');
        match hostlist::expand(&if is_range_of_ports { format!("[{list}]") } else { list.to_owned() }) {
            Some(values) if values.len() == 1 => {}
            Some(values) if values.len() == names.len() => lists.push((key, values)),
            _ => {
                return Err(GresError::Unsupported(format!(
                    "{placed} has no {key} for each node; give {node} a line of its own"
                )));
            }
        }
    }
    let mut parts = Vec::new();
    for range in [0..at, at..at + 1, at + 1..names.len()].into_iter().filter(|range| !range.is_empty()) {
        let own = (range.start == at).then(|| ("Gres", gres.clone()));
        let part = lists.iter().map(|(key, values)| (*key, hostlist::compress(&values[range.clone()])));
        parts.push(with_values(line, &part.chain(own).collect::<Vec<_>>())?);
    }
    Ok(line.rewritten(&parts.join(if line.raw().ends_with(b"\r\n") { "\r\n" } else { "\n" })))
}

/// A line of gres.conf for these nodes only; nothing if there are none.
pub fn for_nodes(line: &Line, nodes: &[String]) -> Result<Vec<u8>, GresError> {
    if nodes.is_empty() {
        return Ok(Vec::new());
    }
    let mut bytes = line.rewritten(&with_values(line, &[("NodeName", hostlist::compress(nodes))])?);
    conf::append(&mut bytes, b"");
    Ok(bytes)
}
