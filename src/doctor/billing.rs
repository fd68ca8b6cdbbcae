//! Gathers what the billing checks need.

use std::io::ErrorKind;
use std::path::Path;

use crate::billing::outbox::{Outbox, OutboxError, Status};
use crate::billing::service;
use crate::host::services::{self, Unit};

pub struct BillingFacts {
    /// `None` where records are sent by hand, or by cron.
    pub unit: Option<Unit>,
    pub complaint: Option<String>,
    pub outbox: OutboxFacts,
}

pub enum OutboxFacts {
    Read(Box<Status>),
    Missing,
    Denied,
    Broken(String),
}

impl BillingFacts {
    /// `None` if this machine has neither the service nor an outbox.
    pub async fn gather(state_folder: &Path) -> Option<Self> {
        let unit = services::unit(service::NAME).await.ok().filter(|unit| unit.exists);
        let outbox = match Outbox::status_in(state_folder) {
            Ok(Some(status)) => OutboxFacts::Read(status.into()),
            Ok(None) => OutboxFacts::Missing,
            Err(OutboxError::File(error)) if error.source.kind() == ErrorKind::PermissionDenied => OutboxFacts::Denied,
            Err(error) => OutboxFacts::Broken(error.to_string()),
        };
        let complaint = match &unit {
            None if matches!(outbox, OutboxFacts::Missing | OutboxFacts::Denied) => return None,
            Some(unit) if !unit.is_active() => service::complaint().await,
            _ => None,
        };
        Some(Self { unit, complaint, outbox })
    }
}
