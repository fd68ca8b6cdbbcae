//! The flags that say where records go.

use std::path::PathBuf;

use anyhow::{Error, Result};

use crate::billing::endpoint::{Address, Destination, Endpoint, EndpointError};
use crate::billing::record::Layout;
use crate::cli::exit::Stop;

const CONCURRENCY: u16 = 32;
const TIMEOUT_SECONDS: u16 = 30;

#[derive(clap::Args)]
#[command(next_help_heading = "Endpoint")]
pub struct DestinationArgs {
    /// Where to post the records [default: as last time, with the other flags of this group]
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// The record's keys: v1, or v2 with account and priority [default: v1]
    #[arg(long, value_name = "v1|v2")]
    layout: Option<Layout>,
    /// A file that holds a bearer token
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The certificate authorities to trust [default: the system's]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// The most requests at a time [default: 32]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=512))]
    concurrency: Option<u16>,
    /// How long one request may take [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u16).range(1..=3600))]
    timeout: Option<u16>,
}

impl DestinationArgs {
    pub fn names_endpoint(&self) -> bool {
        self.endpoint.is_some()
    }

    /// What the flags leave open is as in `earlier`, unless they name an endpoint: a token is never sent to another.
    pub fn resolve(&self, earlier: Option<Destination>) -> Result<Destination> {
        let base = match (&self.endpoint, earlier) {
            (Some(url), _) => plain("--endpoint", url)?,
            (None, Some(earlier)) => earlier,
            (None, None) => {
                return Err(Stop::Usage("pass --endpoint URL, to which the records are posted".into()).into());
            }
        };
        let absolute = |path: &Option<PathBuf>| path.as_ref().map(std::path::absolute).transpose();
        Ok(Destination {
            endpoint: base.endpoint,
            layout: self.layout.unwrap_or(base.layout),
            ca: absolute(&self.ca)?.or(base.ca),
            token_file: absolute(&self.token_file)?.or(base.token_file),
            concurrency: self.concurrency.unwrap_or(base.concurrency),
            timeout_seconds: self.timeout.unwrap_or(base.timeout_seconds),
        })
    }
}

/// With the defaults. An error does not repeat the URL, which may hold a password.
pub fn plain(origin: &str, url: &str) -> Result<Destination, Stop> {
    let endpoint: Address = url.parse().map_err(|why| Stop::Usage(format!("{origin} cannot be used: {why}")))?;
    let (concurrency, timeout_seconds) = (CONCURRENCY, TIMEOUT_SECONDS);
    Ok(Destination { endpoint, layout: Layout::default(), ca: None, token_file: None, concurrency, timeout_seconds })
}

pub fn endpoint(destination: &Destination) -> Result<Endpoint> {
    Endpoint::new(destination).map_err(|error| match error {
        EndpointError::ExposedToken(_) => Stop::Refused(error.to_string()).into(),
        EndpointError::UnusedAuthorities(_) => Stop::Usage(error.to_string()).into(),
        other => Error::new(other),
    })
}
