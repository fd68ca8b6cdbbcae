//! One record for each finished run, and its way to the billing endpoint.

mod courier;
pub mod endpoint;
mod intake;
mod log;
pub mod origin;
pub mod outbox;
mod pace;
pub mod record;
pub mod sender;
pub mod service;

/// Epoch seconds, as messages and the service's command line show them.
pub fn shown(time: i64) -> String {
    jiff::Timestamp::from_second(time).map_or(time.to_string(), |time| time.to_string())
}
