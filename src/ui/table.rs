//! Columns of text, and bars.

use unicode_width::UnicodeWidthStr;

use super::cells::{Cell, printable};

#[derive(Clone, Copy)]
pub enum Column {
    Left(usize),
    Right(usize),
}

/// One line. A cell that is too wide pushes the others on, and the next ones catch up where they can.
pub fn line<'a>(cells: impl IntoIterator<Item = (Column, Cell<'a>)>, out: &mut Vec<u8>) {
    let (mut owed, mut number) = (0isize, Vec::new());
    for (place, (column, cell)) in cells.into_iter().enumerate() {
        let text = shown(cell, &mut number);
        let (before, after) = match column {
            Column::Left(width) => (0, width as isize - text.width() as isize),
            Column::Right(width) => (width as isize - text.width() as isize, 0),
        };
        let gap = if place == 0 { before.max(0) } else { (owed + before + 2).max(1) };
        owed += before + if place == 0 { 0 } else { 2 } - gap + after;
        out.resize(out.len() + gap as usize, b' ');
        out.extend(text.as_bytes());
    }
    while out.pop_if(|last| *last == b' ').is_some() {}
    out.push(b'\n');
}

fn shown<'a>(cell: Cell<'a>, number: &'a mut Vec<u8>) -> std::borrow::Cow<'a, str> {
    match cell {
        Cell::Unknown => "-".into(),
        Cell::Text(text) => printable(text),
        _ => {
            number.clear();
            cell.write_number(number);
            String::from_utf8_lossy(number)
        }
    }
}

/// Rows of equal length, in columns as wide as their widest cell. Columns that hold a number are set to the right.
pub fn fitted(rows: &[Vec<Cell<'_>>]) -> String {
    let (mut out, mut number) = (Vec::new(), Vec::new());
    let mut column = |place: usize| {
        let width = rows.iter().map(|row| shown(row[place], &mut number).width()).max().unwrap_or(0);
        let is_text = rows.iter().all(|row| matches!(row[place], Cell::Text(_) | Cell::Unknown));
        if is_text { Column::Left(width) } else { Column::Right(width) }
    };
    let columns: Vec<Column> = (0..rows.first().map_or(0, Vec::len)).map(&mut column).collect();
    rows.iter().for_each(|row| line(columns.iter().copied().zip(row.iter().copied()), &mut out));
    String::from_utf8_lossy(&out).into_owned()
}

/// `width` characters for `most`, and at least a sliver for anything above 0.
pub fn bar(value: u64, most: u64, width: u64) -> String {
    let eighths = (u128::from(value) * u128::from(width) * 8).div_ceil(u128::from(most.max(1))) as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_by_width_on_screen() {
        let rows = [vec![Cell::Text("日本"), Cell::Count(5)], vec![Cell::Text("\x1b"), Cell::Fixed(10.0, 1)]];
        assert_eq!(fitted(&rows), "日本       5\n\\u{1b}  10.0\n");
        let mut out = Vec::new();
        line([(Column::Left(2), Cell::Text("long")), (Column::Right(5), Cell::Count(1))], &mut out);
        assert_eq!(out, b"long    1\n");
    }
}
