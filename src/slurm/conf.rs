//! One of Slurm's `Key=Value` files, read as Slurm reads it and kept byte for byte.

/// No `Debug` here or below: a line may hold a password.
#[derive(Clone, Default)]
pub struct Document {
    pub lines: Vec<Line>,
}

/// One logical line: several physical ones where a backslash joins them.
#[derive(Clone)]
pub struct Line {
    raw: Vec<u8>,
    /// Where the comment starts in `raw`.
    comment: Option<usize>,
    pub number: usize,
    pub meaning: Meaning,
}

#[derive(Clone)]
pub enum Meaning {
    Nothing,
    Include(String),
    /// Most keys stand alone. NodeName and its like are followed by more pairs.
    Pairs(Vec<Pair>),
    Invalid,
}

#[derive(Clone)]
pub struct Pair {
    pub key: String,
    pub value: String,
}

impl Pair {
    pub fn is(&self, key: &str) -> bool {
        self.key.eq_ignore_ascii_case(key)
    }
}

impl Line {
    /// The line's first pair, which says what it sets.
    pub fn setting(&self) -> Option<&Pair> {
        self.pairs().first()
    }

    pub fn pairs(&self) -> &[Pair] {
        match &self.meaning {
            Meaning::Pairs(pairs) => pairs,
            _ => &[],
        }
    }

    pub fn sets(&self, key: &str) -> bool {
        self.setting().is_some_and(|pair| pair.is(key))
    }

    /// Like `sets`, and also true of a line that Slurm cannot parse.
    pub fn starts_with_key(&self, key: &str) -> bool {
        let first_word = self.raw.trim_ascii_start().split(|byte| !byte.is_ascii_alphanumeric()).next();
        match self.meaning {
            Meaning::Invalid => first_word.is_some_and(|word| word.eq_ignore_ascii_case(key.as_bytes())),
            _ => self.sets(key),
        }
    }

    pub fn attribute(&self, key: &str) -> Option<&str> {
        self.pairs().iter().rev().find(|pair| pair.is(key)).map(|pair| pair.value.as_str())
    }

    pub fn raw(&self) -> &[u8] {
        &self.raw
    }

    /// The line up to its comment.
    pub fn code(&self) -> &[u8] {
        &self.raw[..self.comment.unwrap_or(self.raw.len())]
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.raw).into_owned()
    }

    /// Whether a `#` follows the value with no space between, as one inside a password does.
    pub fn comment_touches_value(&self) -> bool {
        self.comment.is_some_and(|at| at > 0 && !is_space(self.raw[at - 1]))
    }

    /// This line with other content, keeping its comment and its line ending.
    pub fn rewritten(&self, content: &str) -> Vec<u8> {
        let end = self.raw.len() - self.raw.iter().rev().take_while(|byte| b"\r\n".contains(byte)).count();
        match self.comment {
            Some(at) if !self.comment_touches_value() => [content.as_bytes(), b" ", &self.raw[at..]].concat(),
            _ => [content.as_bytes(), &self.raw[end..]].concat(),
        }
    }

    pub fn commented_out(&self) -> Vec<u8> {
        self.raw.split_inclusive(|&byte| byte == b'\n').flat_map(|physical| [b"#", physical].concat()).collect()
    }
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Self {
        let mut lines = Vec::new();
        let mut physical = bytes.split_inclusive(|&byte| byte == b'\n').zip(1..).peekable();
        while let Some(&(_, number)) = physical.peek() {
            let (mut raw, mut content, mut comment) = (Vec::new(), Vec::new(), None);
            for (part, _) in physical.by_ref() {
                let cut = comment_start(part);
                comment = cut.map(|at| raw.len() + at);
                raw.extend(part);
                let code = &part[..cut.unwrap_or(part.len())];
                match continued(code) {
                    Some(start) => content.extend(start),
                    None => {
                        content.extend(code);
                        break;
                    }
                }
            }
            lines.push(Line {
                meaning: interpret(&String::from_utf8_lossy(&unescape(&content))),
                raw,
                comment,
                number,
            });
        }
        Self { lines }
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.lines.iter().flat_map(Line::raw).copied().collect()
    }

    pub fn settings(&self) -> impl Iterator<Item = &Pair> {
        self.lines.iter().filter_map(Line::setting)
    }
}

/// Adds lines to a file's bytes so that they cannot run into its last line.
pub fn append(file: &mut Vec<u8>, lines: &[u8]) {
    if file.last().is_some_and(|&byte| byte != b'\n') {
        file.push(b'\n');
    }
    let last = file.split_inclusive(|&byte| byte == b'\n').next_back().unwrap_or_default();
    if continued(&last[..comment_start(last).unwrap_or(last.len())]).is_some() {
        file.push(b'\n');
    }
    file.extend(lines);
}

#[derive(Debug, thiserror::Error, PartialEq)]
pub enum Unwritable {
    #[error("it is empty")]
    Empty,
    #[error("it holds a line break or a NUL")]
    LineBreak,
    #[error("Slurm's parser cannot read a value that is wrapped in double quotes, or has both a quote and a space")]
    Quotes,
}

/// The text after `Key=` that Slurm reads back as `value`.
pub fn encode(value: &str) -> Result<String, Unwritable> {
    let has_space = value.bytes().any(is_space);
    let escaped = value.replace('\\', "\\\\").replace('#', "\\#");
    if value.is_empty() {
        Err(Unwritable::Empty)
    } else if value.contains(['\n', '\r', '\0']) {
        Err(Unwritable::LineBreak)
    } else if value.contains('"') && (has_space || quoted(value).is_some()) {
        Err(Unwritable::Quotes)
    } else if has_space {
        Ok(format!("\"{escaped}\""))
    } else {
        Ok(escaped)
    }
}

/// C's `isspace`, which has the vertical tab that Rust's lacks.
fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}

fn is_space_char(character: char) -> bool {
    u8::try_from(character).is_ok_and(is_space)
}

fn trailing_backslashes(bytes: &[u8]) -> usize {
    bytes.iter().rev().take_while(|&&byte| byte == b'\\').count()
}

/// Quotes do not protect a `#`; only a backslash does. Slurm sees nothing after a NUL either.
fn comment_start(line: &[u8]) -> Option<usize> {
    memchr::memchr2_iter(b'#', 0, line).find(|&at| line[at] == 0 || trailing_backslashes(&line[..at]).is_multiple_of(2))
}

/// The line less its final backslash, if that joins it to the next.
fn continued(code: &[u8]) -> Option<&[u8]> {
    let code = &code[..=code.iter().rposition(|&byte| !is_space(byte))?];
    (!trailing_backslashes(code).is_multiple_of(2)).then(|| &code[..code.len() - 1])
}

fn unescape(content: &[u8]) -> Vec<u8> {
    let mut bytes = content.iter().copied();
    std::iter::from_fn(|| bytes.next().and_then(|byte| if byte == b'\\' { bytes.next() } else { Some(byte) })).collect()
}

fn interpret(content: &str) -> Meaning {
    let (word, path) = content.split_once(is_space_char).unwrap_or_default();
    if word.eq_ignore_ascii_case("include") {
        return match path.split(is_space_char).filter(|part| !part.is_empty()).collect::<Vec<_>>()[..] {
            [path] => Meaning::Include(path.to_owned()),
            _ => Meaning::Invalid,
        };
    }
    let mut pairs = Vec::new();
    let mut rest = content.trim_start_matches(is_space_char);
    while !rest.is_empty() {
        let Some((pair, after)) = next_pair(rest) else { return Meaning::Invalid };
        pairs.push(pair);
        rest = after.trim_start_matches(is_space_char);
    }
    if pairs.is_empty() { Meaning::Nothing } else { Meaning::Pairs(pairs) }
}

fn next_pair(text: &str) -> Option<(Pair, &str)> {
    let key_end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c)).filter(|&end| end > 0)?;
    let rest = text[key_end..].trim_start_matches(is_space_char);
    // Slurm accepts `+=` and its like, and takes them as `=`.
    let rest = rest.strip_prefix(['+', '-', '*', '/']).unwrap_or(rest);
    let rest = rest.strip_prefix('=')?.trim_start_matches(is_space_char);
    let (value, rest) = quoted(rest)
        .or_else(|| (!rest.is_empty()).then(|| rest.split_at(rest.find(is_space_char).unwrap_or(rest.len()))))?;
    Some((Pair { key: text[..key_end].to_owned(), value: value.to_owned() }, rest))
}

fn quoted(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix('"')?.split_once('"').filter(|(_, rest)| rest.is_empty() || rest.starts_with(is_space_char))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::slurm::seeded;

    fn value(text: &str) -> Option<String> {
        Document::parse(text.as_bytes()).settings().next().map(|pair| pair.value.clone())
    }

    #[test]
    fn reads_values_as_slurm_does() {
        for (text, expected) in [
            ("A=b", Some("b")),
            ("  a = b \r\n", Some("b")),
            ("A=b#c", Some("b")),
            ("A=\"b#c\"", Some("\"b")),
            ("A=b\\#c", Some("b#c")),
            ("A=b\\c", Some("bc")),
            ("A=b\\\\#c", Some("b\\")),
            ("A=b,\\\nc\n", Some("b,c")),
            ("A=\" b c \"", Some(" b c ")),
            ("A=a\"b", Some("a\"b")),
            ("A+=b", Some("b")),
            ("A=b,\\ \x0b\nc\n", Some("b,c")),
            ("A=b\0 c", Some("b")),
            ("A=b c", None),
            ("A=", None),
            ("# A=b", None),
        ] {
            assert_eq!(value(text).as_deref(), expected, "{text:?}");
        }
    }

    #[test]
    fn an_include_starts_in_the_first_column() {
        let document = Document::parse(b"INCLUDE a.conf # why\n Include b.conf\n");
        assert!(matches!(&document.lines[0].meaning, Meaning::Include(path) if path == "a.conf"));
        assert!(matches!(document.lines[1].meaning, Meaning::Invalid));
    }

    #[test]
    fn a_longer_key_is_another_key() {
        let lines = Document::parse(b" a oops\nA.=1\nA\\b=1\n").lines;
        assert_eq!(lines.iter().map(|line| line.starts_with_key("A")).collect::<Vec<_>>(), [true, false, false]);
    }

    #[test]
    fn refuses_what_slurm_cannot_read() {
        assert_eq!(encode(""), Err(Unwritable::Empty));
        assert_eq!(encode("a\nb"), Err(Unwritable::LineBreak));
        assert_eq!(encode("\"ab\""), Err(Unwritable::Quotes));
        assert_eq!(encode("a\" b"), Err(Unwritable::Quotes));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_bytes_come_back_unchanged(bytes in prop::collection::vec(prop::sample::select(b"a= \"#\\\r\n\xff".to_vec()), 0..60)) {
            prop_assert_eq!(Document::parse(&bytes).bytes(), bytes);
        }

        #[test]
        fn an_encoded_value_reads_back_and_leaves_the_next_line_alone(secret in "[a \t\"#\\\\$'=é]{1,10}") {
            if let Ok(encoded) = encode(&secret) {
                let document = Document::parse(format!("A={encoded}\nB=next\n").as_bytes());
                let values: Vec<_> = document.settings().map(|pair| pair.value.as_str()).collect();
                prop_assert_eq!(values, [secret.as_str(), "next"]);
            } else {
                prop_assert!(secret.contains('"'));
            }
        }

        #[test]
        fn an_appended_line_stands_alone(start in "[a= #\\\\\n]{0,12}") {
            let mut file = start.into_bytes();
            append(&mut file, b"Last=1\n");
            prop_assert!(Document::parse(&file).lines.last().unwrap().sets("Last"));
        }
    }
}
