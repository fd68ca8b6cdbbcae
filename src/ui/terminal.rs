//! Data goes to standard output; progress, notes and questions go to standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const FAINT: Style = Style::new().dimmed();

/// Writes text, with its colours only at a terminal.
pub fn print(text: impl Display) -> io::Result<()> {
    deliver(anstream::stdout().lock(), text.to_string().as_bytes()).map(drop)
}

/// Writes a file's bytes as they are.
pub fn print_file(bytes: &[u8]) -> io::Result<()> {
    print_part(bytes).map(drop)
}

/// Writes a piece of a long output, and tells whether anybody still reads it.
pub fn print_part(bytes: &[u8]) -> io::Result<bool> {
    deliver(io::stdout().lock(), bytes)
}

/// A reader that has gone away is no error.
fn deliver(mut out: impl Write, bytes: &[u8]) -> io::Result<bool> {
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true),
    }
}

/// Never fails: losing the terminal must not stop a change halfway.
pub fn note(line: impl Display) {
    let _ = writeln!(anstream::stderr(), "{line}");
}

pub fn warn(line: impl Display) {
    note(format_args!("{WARNING}warning:{WARNING:#} {line}"));
}

pub fn colour_diff(diff: &str) -> String {
    let coloured = |line: &str| match line.chars().next() {
        Some('+') => format!("{GOOD}{line}{GOOD:#}\n"),
        Some('-') => format!("{BAD}{line}{BAD:#}\n"),
        _ => format!("{line}\n"),
    };
    diff.lines().map(coloured).collect()
}

/// Whether someone is there to see a question and answer it.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub fn ask(question: &str) -> io::Result<String> {
    write!(anstream::stderr(), "{question} ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().to_owned())
}

pub fn confirm(question: &str) -> io::Result<bool> {
    Ok(matches!(ask(&format!("{question} [y/N]"))?.to_lowercase().as_str(), "y" | "yes"))
}
