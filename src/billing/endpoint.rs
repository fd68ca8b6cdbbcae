//! Posts one record, and says what the answer means.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, LOCATION, RETRY_AFTER};
use reqwest::{Certificate, Client, Response, StatusCode, Url, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::record::Layout;
use crate::database::authorities::{Authorities, AuthoritiesError};
use crate::database::innermost;
use crate::host::files::{self, FileError};
use crate::host::machine;
use crate::slurm::secrets::MASK;

/// A longer Retry-After is more likely a mistake than a plan.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// Of an answer's body: how much is read, and how many characters of that are kept.
const READ_LIMIT: usize = 64 << 10;
const EXCERPT_LENGTH: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum EndpointError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Authorities(#[from] AuthoritiesError),
    #[error("{} must hold the token alone, as one word on one line", .0.display())]
    Token(PathBuf),
    #[error("the token would cross the network to {0} in plain text; use an https endpoint")]
    ExposedToken(Address),
    #[error("--ca is given, but {0} is not an https address, so nothing would be verified")]
    UnusedAuthorities(Address),
    #[error("failed to set up TLS: {0}. Install the system's CA certificates, or pass --ca FILE")]
    Tls(String),
}

/// An http or https URL. It is shown without its query, where some receivers take a key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Address(Url);

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        match url {
            None => Err("it is not a URL such as https://billing.example.com/jobs"),
            Some(url) if !url.username().is_empty() || url.password().is_some() => {
                Err("a login in the URL would show in the list of processes; use --token-file")
            }
            Some(url) => Ok(Self(url)),
        }
    }
}

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.0.into()
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}{}", self.0.origin().ascii_serialization(), self.0.path())
    }
}

impl Address {
    fn is_plain(&self) -> bool {
        self.0.scheme() == "http"
    }

    fn is_loopback(&self) -> bool {
        self.0.host_str().is_some_and(|host| machine::is_loopback(host.trim_matches(['[', ']'])))
    }
}

/// Where records go, and in which form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Destination {
    pub endpoint: Address,
    pub layout: Layout,
    pub ca: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
    /// The most requests that are under way at once.
    pub concurrency: u16,
    pub timeout_seconds: u16,
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Accepted,
    /// The fault is this record's.
    Rejected(String),
    /// It may work later, and the endpoint may have said when.
    Deferred(String, Option<Duration>),
    /// No record can arrive until someone acts.
    Halted(String),
}

#[derive(Clone)]
pub struct Endpoint {
    address: Address,
    client: Client,
    token: Option<SecretString>,
}

impl Endpoint {
    /// Reads the token and the authorities. It does not connect.
    pub fn new(destination: &Destination) -> Result<Self, EndpointError> {
        let address = destination.endpoint.clone();
        if destination.token_file.is_some() && address.is_plain() && !address.is_loopback() {
            return Err(EndpointError::ExposedToken(address));
        }
        let no_tls = |error: reqwest::Error| EndpointError::Tls(innermost(&error).to_string());
        let client = Client::builder()
            .user_agent(concat!("slurmacct/", env!("CARGO_PKG_VERSION")))
            .http1_title_case_headers()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT)
            .timeout(Duration::from_secs(destination.timeout_seconds.into()));
        let client = match (&destination.ca, address.is_plain()) {
            (Some(_), true) => return Err(EndpointError::UnusedAuthorities(address)),
            (Some(path), false) => {
                let pem = Authorities::read(path)?.pem;
                client.tls_certs_only(Certificate::from_pem_bundle(pem.as_bytes()).map_err(no_tls)?)
            }
            // A plain request needs none of the system's certificates, and a bare machine has none.
            (None, true) => client.tls_certs_only([]),
            (None, false) => client,
        };
        // A proxy from the environment would carry the token off this machine.
        let client = if address.is_loopback() { client.no_proxy() } else { client };
        let token = destination.token_file.as_deref().map(read_token).transpose()?;
        Ok(Self { address, client: client.build().map_err(no_tls)?, token })
    }

    pub async fn post(&self, key: &str, body: String) -> Outcome {
        let mut request = self
            .client
            .post(self.address.0.clone())
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json")
            .header("idempotency-key", key);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose_secret());
        }
        match request.body(body).send().await {
            Ok(response) => self.interpret(response).await,
            Err(error) => self.diagnose(&error.without_url()),
        }
    }

    async fn interpret(&self, mut response: Response) -> Outcome {
        // Even an acceptance is read to its end, so that the connection can be used again.
        let mut body = Vec::new();
        while body.len() < READ_LIMIT
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend(chunk);
        }
        let (status, headers) = (response.status(), response.headers());
        if status.is_success() {
            return Outcome::Accepted;
        }
        let location = headers.get(LOCATION).filter(|_| status.is_redirection());
        let said = self.excerpt(location.map_or(&body, |location| location.as_bytes()));
        let answer = format!("{} answered {status}{}{said}", self.address, if said.is_empty() { "" } else { ": " });
        match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Outcome::Halted(answer + " (check --token-file)"),
            StatusCode::NOT_FOUND => Outcome::Halted(answer + " (check --endpoint)"),
            _ if status.is_redirection() => Outcome::Halted(answer + " (redirects are not followed; check --endpoint)"),
            _ if status.is_client_error() && ![408, 429].contains(&status.as_u16()) => Outcome::Rejected(answer),
            _ => Outcome::Deferred(answer, retry_after(headers, Timestamp::now())),
        }
    }

    /// Fit for a log and a terminal. A receiver may well quote the request's headers.
    fn excerpt(&self, bytes: &[u8]) -> String {
        let mut text = String::from_utf8_lossy(bytes).into_owned();
        if let Some(token) = self.token.as_ref().map(ExposeSecret::expose_secret) {
            // Quoting changes punctuation, so each longer run of letters and digits is hidden on its own too.
            let parts = token.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| part.len() > 3);
            text = std::iter::once(token).chain(parts).fold(text, |text, secret| text.replace(secret, MASK));
        }
        let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        words.collect::<Vec<_>>().join(" ").chars().take(EXCERPT_LENGTH).collect()
    }

    fn diagnose(&self, error: &reqwest::Error) -> Outcome {
        let address = &self.address;
        match certificate_fault(error) {
            Some(fault) => Outcome::Halted(format!(
                "the TLS certificate of {address} is not acceptable: {fault} (for a private CA, pass --ca FILE)"
            )),
            None if error.is_timeout() => Outcome::Deferred(format!("{address} timed out"), None),
            None => Outcome::Deferred(format!("failed to reach {address}: {}", innermost(error)), None),
        }
    }
}

fn read_token(path: &Path) -> Result<SecretString, EndpointError> {
    let text = files::read_text(path)?;
    // People paste the header's whole value.
    let token = text.trim().trim_start_matches("Bearer ").trim_start();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(EndpointError::Token(path.to_owned()));
    }
    Ok(token.into())
}

fn certificate_fault<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::CertificateError> {
    match (error.downcast_ref(), error.downcast_ref::<std::io::Error>()) {
        (Some(rustls::Error::InvalidCertificate(fault)), _) => Some(fault),
        // Its `source` would skip the error that it wraps.
        (_, Some(io)) => certificate_fault(io.get_ref()?),
        _ => certificate_fault(error.source()?),
    }
}

/// The header holds seconds, or a date.
fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let pause = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => jiff::fmt::rfc2822::parse(text).ok()?.timestamp().duration_since(now).try_into().ok()?,
    };
    Some(pause.min(LONGEST_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_an_hour() {
        let pause = |value: &str| {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, value.parse().unwrap())]);
            retry_after(&headers, "2026-06-01T12:00:00Z".parse().unwrap()).map(|pause| pause.as_secs())
        };
        assert_eq!(["7", "Mon, 01 Jun 2026 12:01:30 GMT", "999999"].map(pause), [Some(7), Some(90), Some(3600)]);
        assert_eq!(["-1", "soon", "NaN", "Mon, 01 Jun 2026 11:00:00 GMT"].map(pause), [None; 4]);
    }

    #[test]
    fn only_this_machine_counts_as_loopback() {
        let is_loopback = |url: &str| url.parse::<Address>().unwrap().is_loopback();
        assert_eq!(["http://localhost:1", "http://127.0.0.2/x", "http://[::1]:8/"].map(is_loopback), [true; 3]);
        assert_eq!(["http://localhost.example.com", "http://127.0.0.1.example.com"].map(is_loopback), [false; 2]);
    }

    #[test]
    fn an_address_is_shown_without_its_query() {
        let address: Address = "https://example.com:8443/jobs?key=hidden".parse().unwrap();
        assert_eq!(address.to_string(), "https://example.com:8443/jobs");
        assert!(String::from(address).ends_with("?key=hidden"));
    }
}
