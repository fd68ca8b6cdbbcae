//! A file together with everything that it includes, in Slurm's reading order.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use super::conf::{Document, Line, Meaning};

/// Slurm has no limits, and recurses until it crashes on a file that includes itself. Ours count a file each time
/// that it is included.
const MAX_DEPTH: usize = 16;
const MAX_INCLUDES: usize = 1000;
const MAX_LINES: usize = 1_000_000;
const MAX_MIB: usize = 64;

#[derive(Clone)]
pub struct Config {
    pub path: PathBuf,
    /// Each file once, the main one first. Empty if that could not be read.
    pub files: Vec<(PathBuf, Document)>,
    pub unread: Vec<Unread>,
    order: Vec<(usize, usize)>,
}

/// A file that should have been read.
#[derive(Clone)]
pub struct Unread {
    pub path: PathBuf,
    /// The Include line, as `file:line`; `None` for the main file.
    pub named_at: Option<String>,
    pub kind: io::ErrorKind,
    pub reason: String,
}

/// A line and its file. Displays as `file:line`.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub path: &'a Path,
    pub line: &'a Line,
}

impl<'a> Placed<'a> {
    pub fn value(self) -> &'a str {
        self.line.setting().map_or("", |pair| &pair.value)
    }
}

impl fmt::Display for Placed<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.path.display(), self.line.number)
    }
}

type Reader<'a> = &'a dyn Fn(&Path) -> io::Result<Vec<u8>>;

struct Loader<'a> {
    config: Config,
    read: Reader<'a>,
    /// The files that we are in the middle of, the main one first.
    open: Vec<PathBuf>,
    /// For `%c`.
    cluster: Option<String>,
    includes: usize,
    lines: usize,
    bytes: usize,
    /// Set at a loop or a limit, after which nothing more is read.
    has_stopped: bool,
}

impl Loader<'_> {
    fn stop<T>(&mut self, reason: String) -> io::Result<T> {
        self.has_stopped = true;
        Err(io::Error::other(reason))
    }

    fn document(&mut self, path: &Path) -> io::Result<Document> {
        if self.open.iter().any(|open| open == path) {
            return self.stop("it includes itself, in a loop".into());
        } else if self.open.len() > MAX_DEPTH {
            return self.stop(format!("includes form a loop, or nest over {MAX_DEPTH} deep"));
        } else if self.includes > MAX_INCLUDES {
            return self.stop(format!("there are over {MAX_INCLUDES} includes"));
        } else if !self.open.is_empty() && path.to_string_lossy().contains('*') {
            return Err(io::Error::other("Slurm does not expand * in an Include"));
        }
        let bytes = (self.read)(path)?;
        self.bytes += bytes.len();
        self.lines += memchr::memchr_iter(b'\n', &bytes).count();
        if self.bytes > MAX_MIB << 20 || self.lines > MAX_LINES {
            return self.stop(format!("the configuration has over {MAX_LINES} lines or {MAX_MIB} MiB in all"));
        }
        Ok(Document::parse(&bytes))
    }

    fn visit(&mut self, path: &Path, named_at: Option<String>) {
        let document = match self.document(path) {
            Ok(document) => document,
            Err(error) => {
                let (kind, reason) = (error.kind(), error.to_string());
                return self.config.unread.push(Unread { path: path.to_owned(), named_at, kind, reason });
            }
        };
        let files = &mut self.config.files;
        let file = files.iter().position(|(known, _)| known == path).unwrap_or_else(|| {
            files.push((path.to_owned(), document));
            files.len() - 1
        });
        self.open.push(path.to_owned());
        for index in 0..self.config.files[file].1.lines.len() {
            self.config.order.push((file, index));
            let line = &self.config.files[file].1.lines[index];
            if line.sets("ClusterName") {
                self.cluster = Some(Placed { path, line }.value().to_lowercase());
            } else if let (Meaning::Include(name), false) = (&line.meaning, self.has_stopped) {
                let included = self.config.folder().join(name.replace("%c", self.cluster.as_deref().unwrap_or("%c")));
                self.includes += 1;
                self.visit(&included, Some(Placed { path, line }.to_string()));
            }
        }
        self.open.pop();
    }
}

impl Config {
    pub fn load(path: &Path, read: Reader<'_>) -> Self {
        let config = Self { path: path.to_owned(), files: Vec::new(), unread: Vec::new(), order: Vec::new() };
        let mut loader = Loader {
            config,
            read,
            open: Vec::new(),
            cluster: None,
            includes: 0,
            lines: 0,
            bytes: 0,
            has_stopped: false,
        };
        loader.visit(path, None);
        loader.config
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("/"))
    }

    pub fn exists(&self) -> bool {
        !self.files.is_empty()
    }

    /// Whether it was not read whole for want of permission.
    pub fn is_denied(&self) -> bool {
        self.unread.iter().any(|unread| unread.kind == io::ErrorKind::PermissionDenied)
    }

    pub fn lines(&self) -> impl DoubleEndedIterator<Item = Placed<'_>> {
        self.order.iter().map(|&(file, line)| {
            let (path, document) = &self.files[file];
            Placed { path, line: &document.lines[line] }
        })
    }

    pub fn definitions<'a>(&'a self, key: &str) -> impl DoubleEndedIterator<Item = Placed<'a>> {
        self.lines().filter(move |placed| placed.line.sets(key))
    }

    /// The definition that counts: the last one read.
    pub fn winner(&self, key: &str) -> Option<Placed<'_>> {
        self.definitions(key).next_back()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.winner(key).map(Placed::value)
    }

    pub fn number<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.get(key)?.parse().ok()
    }

    /// Whether a comma-separated value has this item, in any case.
    pub fn lists(&self, key: &str, item: &str) -> bool {
        self.get(key).is_some_and(|list| items(list).any(|listed| listed.eq_ignore_ascii_case(item)))
    }
}

pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

#[cfg(test)]
pub(crate) fn from_texts(files: &[(&str, &str)]) -> Config {
    let read = |path: &Path| {
        let found = files.iter().find(|(name, _)| Path::new("/etc").join(name) == path);
        found.map(|(_, text)| text.as_bytes().to_vec()).ok_or(io::ErrorKind::NotFound.into())
    };
    Config::load(&Path::new("/etc").join(files[0].0), &read)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_definition_in_reading_order_wins() {
        let config = from_texts(&[("a", "ClusterName=ML\nX=1\nInclude %c.conf\nY=1\n"), ("ml.conf", "x=2\ny=2\n")]);
        assert_eq!((config.get("X"), config.get("Y")), (Some("2"), Some("1")));
        assert_eq!(config.winner("X").unwrap().to_string(), "/etc/ml.conf:1");
    }

    fn only_complaint(config: &Config) -> &str {
        assert_eq!(config.unread.len(), 1);
        &config.unread[0].reason
    }

    #[test]
    fn a_loop_is_reported_once_and_a_file_may_be_included_twice() {
        let config = from_texts(&[("a", "Include b\nInclude b\n"), ("b", "X=1\nInclude ./a\n")]);
        assert!(only_complaint(&config).contains("loop"));
        assert_eq!(config.unread[0].named_at.as_deref(), Some("/etc/b:2"));
        let twice = from_texts(&[("a", "Include b\nInclude b\n"), ("b", "X=1\n")]);
        assert_eq!((twice.unread.len(), twice.files.len(), twice.definitions("X").count()), (0, 2, 2));
    }

    #[test]
    fn each_limit_is_named() {
        let ever_deeper = |path: &Path| Ok(format!("Include {}x\n", path.display()).into_bytes());
        assert!(only_complaint(&Config::load(Path::new("/a"), &ever_deeper)).contains("16 deep"));
        let many = "Include b\n".repeat(2000);
        assert!(only_complaint(&from_texts(&[("a", &many), ("b", "")])).contains("1000 includes"));
        assert!(only_complaint(&from_texts(&[("a", &"\n".repeat(MAX_LINES + 1))])).contains("1000000 lines"));
        assert!(only_complaint(&from_texts(&[("a", &" ".repeat((MAX_MIB << 20) + 1))])).contains("64 MiB"));
    }
}
