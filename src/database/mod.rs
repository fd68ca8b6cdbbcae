//! Where the accounting database is, the verified connection to it, and copying history.

pub mod address;
pub mod authorities;
pub mod copy;
mod grants;
pub mod history;
pub mod login;
pub mod marker;
pub mod probe;
mod rows;
mod tables;

const NO_SUCH_TABLE: u16 = 1146;

/// A failed statement. The driver's own errors repeat their causes, so this keeps the innermost.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct SqlError {
    pub code: Option<u16>,
    message: String,
}

impl From<mysql_async::Error> for SqlError {
    fn from(error: mysql_async::Error) -> Self {
        let code = if let mysql_async::Error::Server(server) = &error { Some(server.code) } else { None };
        Self { code, message: innermost(&error).to_string() }
    }
}

pub(crate) fn innermost<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a (dyn std::error::Error + 'static) {
    error.source().map_or(error, innermost)
}

pub(crate) fn quoted(identifier: &str) -> String {
    format!("`{}`", identifier.replace('`', "``"))
}
