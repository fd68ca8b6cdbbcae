//! Writes records as CSV or JSON, and keeps names harmless in a spreadsheet and at a terminal.

use std::borrow::Cow;

const IN_MEMORY: &str = "rows of one length can be written to memory";

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Unknown,
    Text(&'a str),
    Count(u64),
    /// Shown with this many decimals.
    Fixed(f64, u8),
    /// A number that has been formatted already.
    Number(&'a str),
}

impl<'a> Cell<'a> {
    /// An empty name is unknown.
    pub fn name(name: &'a str) -> Self {
        if name.is_empty() { Self::Unknown } else { Self::Text(name) }
    }

    pub(super) fn write_number(self, out: &mut Vec<u8>) {
        match self {
            Self::Count(count) => out.extend(itoa::Buffer::new().format(count).as_bytes()),
            Self::Fixed(number, decimals) => {
                // Formatting a float takes longer than all else that a row needs.
                let unit = 10u64.pow(decimals.into());
                let scaled = (number * unit as f64).round_ties_even() as u64;
                Self::Count(scaled / unit).write_number(out);
                let point = out.len();
                Self::Count(unit + scaled % unit).write_number(out);
                out[point] = b'.';
            }
            Self::Number(digits) => out.extend(digits.as_bytes()),
            Self::Unknown | Self::Text(_) => {}
        }
    }
}

/// With control characters, and those that reorder a line, spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub struct Csv {
    writer: csv::Writer<Vec<u8>>,
    field: Vec<u8>,
}

impl Default for Csv {
    fn default() -> Self {
        Self { writer: csv::Writer::from_writer(Vec::new()), field: Vec::new() }
    }
}

impl Csv {
    pub fn row<'a>(&mut self, cells: impl IntoIterator<Item = Cell<'a>>) {
        for cell in cells {
            self.field.clear();
            cell.write_number(&mut self.field);
            if let Cell::Text(text) = cell {
                // A spreadsheet would run it as a formula.
                self.field.extend(text.trim_start().starts_with(['=', '+', '-', '@']).then_some(b'\''));
                self.field.extend(printable(text).as_bytes());
            }
            self.writer.write_field(&self.field).expect(IN_MEMORY);
        }
        self.writer.write_record(None::<&[u8]>).expect(IN_MEMORY);
    }

    /// What has been written so far.
    pub fn bytes(&mut self) -> &[u8] {
        self.writer.flush().expect(IN_MEMORY);
        self.writer.get_ref()
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.writer.into_inner().expect(IN_MEMORY)
    }
}

/// One object, with no line break. The keys need no escaping.
pub fn json_object<'a>(members: impl IntoIterator<Item = (&'static str, Cell<'a>)>, out: &mut Vec<u8>) {
    out.push(b'{');
    for (key, cell) in members {
        out.push(b'"');
        out.extend(key.as_bytes());
        out.extend(b"\":");
        match cell {
            Cell::Unknown => out.extend(b"null"),
            Cell::Text(text) => serde_json::to_writer(&mut *out, text).expect(IN_MEMORY),
            number => number.write_number(out),
        }
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(b'}');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text() {
        let cells = [Cell::Text("=1+1"), Cell::Text("a,\"b\"\x1b[2J\n"), Cell::Unknown, Cell::Fixed(2.049, 2)];
        let (mut csv, mut json) = (Csv::default(), Vec::new());
        csv.row(cells);
        json_object(["a", "b", "c", "d"].into_iter().zip(cells), &mut json);
        assert_eq!(String::from_utf8(csv.into_bytes()).unwrap(), "'=1+1,\"a,\"\"b\"\"\\u{1b}[2J\\n\",,2.05\n");
        assert_eq!(String::from_utf8(json).unwrap(), r#"{"a":"=1+1","b":"a,\"b\"\u001b[2J\n","c":null,"d":2.05}"#);
    }
}
