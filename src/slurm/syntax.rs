//! Why Slurm cannot read a line. No reason quotes the line, since it may hold a password.

use super::conf::{Line, Meaning};
use super::config::Config;

pub struct Fault {
    pub why: &'static str,
    pub fix: &'static str,
}

/// What is wrong with a line in any of Slurm's files, whichever keys that file takes.
pub fn fault(line: &Line) -> Option<Fault> {
    let raw = line.raw();
    let is_invalid = matches!(line.meaning, Meaning::Invalid);
    let (why, fix) = if is_invalid && raw.starts_with("\u{feff}".as_bytes()) {
        ("a byte order mark", "save the file as UTF-8 without one")
    } else if line.number == 1 && raw.contains(&0) {
        ("UTF-16, or not text", "save the file as UTF-8")
    } else if line.number == 1 && raw.windows(2).any(|pair| pair[0] == b'\r' && pair[1].is_ascii_graphic()) {
        ("carriage returns alone, which Slurm does not take as line ends", "save the file with Unix line ends")
    } else if line.sets("NodeName") && line.pairs()[1..].iter().any(|pair| pair.is("NodeName")) {
        ("NodeName twice, as when two lines have run together", "give each NodeName a line of its own")
    } else if !is_invalid {
        return None;
    } else if line.starts_with_key("Include") {
        ("not an Include that Slurm reads", "start it in the first column, with a space and one path without spaces")
    } else if !line.code().is_ascii() {
        ("not Key=Value, and not all ASCII", "look for a no-break space or a curly quote, and retype it")
    } else {
        ("not Key=Value", "write Key=Value, with double quotes round a value that has spaces")
    };
    Some(Fault { why, fix })
}

/// Slurm takes the path to end at a space or a line break. With neither it reads on, into what is left of earlier lines.
pub fn is_open_include(line: &Line) -> bool {
    matches!(line.meaning, Meaning::Include(_)) && !line.code().last().is_some_and(u8::is_ascii_whitespace)
}

/// The first fault in a file or its includes, as a message.
pub fn first_fault(config: &Config) -> Option<String> {
    config.lines().find_map(|at| fault(at.line).map(|Fault { why, fix }| format!("syntax error at {at}: {why}; {fix}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slurm::conf::Document;

    #[test]
    fn each_way_of_saving_a_file_is_read_or_named() {
        let utf16: Vec<u8> = "\u{feff}A=1\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for (bytes, named) in [
            ("a = 1 # é\r\n\r\nB=é".as_bytes(), None),
            (b"# \xe9\nA=1\n\0\0", None),
            ("\u{feff}# notes\nA=1\n".as_bytes(), Some("byte order mark")),
            (&utf16, Some("UTF-16")),
            (b"# notes\rA=1\r", Some("carriage returns")),
            (b"A=1\n  include b.conf\n", Some("Include")),
            ("A\u{a0}= 1\n".as_bytes(), Some("ASCII")),
            (b"NodeName=n[1-2] CPUs=2 nodename=n3\n", Some("twice")),
            ("A 1 # é\n".as_bytes(), Some("not Key=Value")),
        ] {
            let why = Document::parse(bytes).lines.iter().find_map(fault).map(|fault| fault.why);
            assert_eq!(why.is_some(), named.is_some(), "{bytes:?}");
            assert!(why.unwrap_or_default().contains(named.unwrap_or_default()), "{why:?}");
        }
    }

    #[test]
    fn an_include_needs_something_after_its_path() {
        let lines = Document::parse(b"Include a\nInclude a # why\nInclude a#why\nInclude a").lines;
        assert_eq!(lines.iter().map(is_open_include).collect::<Vec<_>>(), [false, false, true, true]);
    }
}
