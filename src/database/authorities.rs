//! The certificate authorities that vouch for a database server.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use x509_parser::pem::Pem;

use super::innermost;
use crate::host::files::{self, FileError};
use crate::host::machine;

const DOWNLOAD_LIMIT: Duration = Duration::from_secs(30);
/// The RDS bundle for all regions is under 200 KiB.
const SIZE_LIMIT: usize = 4 << 20;

#[derive(Clone)]
pub struct Authorities {
    pub pem: String,
    /// Each certificate's subject and end.
    certificates: Vec<(String, Timestamp)>,
}

#[derive(Debug, thiserror::Error)]
pub enum AuthoritiesError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0} is not a set of certificates in PEM form, with nothing else")]
    NotCertificates(String),
    #[error("{0} is not an https address, so anyone on the way could replace the certificates")]
    Insecure(String),
    #[error("failed to download {url}: {reason}. Fetch it elsewhere, and pass it with --db-ca FILE")]
    Download { url: String, reason: String },
}

pub fn is_url(source: &str) -> bool {
    source.contains("://")
}

impl Authorities {
    fn parse(text: &str, source: &str) -> Result<Self, AuthoritiesError> {
        let pem = text.replace("\r\n", "\n").replace('\r', "\n");
        // A private key in the file would end up readable by everyone.
        let describe = |block: Result<Pem, _>| {
            let block = block.ok().filter(|block| block.label == "CERTIFICATE")?;
            let certificate = block.parse_x509().ok()?;
            let end = Timestamp::from_second(certificate.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX);
            Some((certificate.subject().to_string(), end))
        };
        let certificates: Option<Vec<_>> = Pem::iter_from_buffer(pem.as_bytes()).map(describe).collect();
        match certificates {
            Some(certificates) if !certificates.is_empty() => Ok(Self { pem, certificates }),
            _ => Err(AuthoritiesError::NotCertificates(source.to_owned())),
        }
    }

    pub fn read(path: &Path) -> Result<Self, AuthoritiesError> {
        Self::parse(&files::read_text(path)?, &path.display().to_string())
    }

    pub fn read_folder(folder: &Path) -> Result<Self, AuthoritiesError> {
        let found = files::list(folder)?.into_iter().filter_map(|path| Self::read(&path).ok());
        Self::parse(&found.map(|one| one.pem + "\n").collect::<String>(), &folder.display().to_string())
    }

    pub async fn fetch(file_or_url: &str) -> Result<Self, AuthoritiesError> {
        if !is_url(file_or_url) {
            return Self::read(Path::new(file_or_url));
        }
        let failed = |reason: String| AuthoritiesError::Download { url: file_or_url.to_owned(), reason };
        let url = reqwest::Url::parse(file_or_url).map_err(|error| failed(error.to_string()))?;
        let is_local = url.host_str().is_some_and(machine::is_loopback);
        if url.scheme() != "https" && !is_local {
            return Err(AuthoritiesError::Insecure(file_or_url.to_owned()));
        }
        let download = async {
            let client = reqwest::Client::builder().https_only(!is_local).timeout(DOWNLOAD_LIMIT);
            // A plain request needs none of the system's certificates, and a bare machine has none.
            let client = if url.scheme() == "http" { client.tls_certs_only([]) } else { client };
            let mut response = client.build()?.get(url).send().await?.error_for_status()?;
            let mut body = Vec::new();
            while let Some(chunk) = response.chunk().await?.filter(|_| body.len() <= SIZE_LIMIT) {
                body.extend(chunk);
            }
            Ok(body)
        };
        let body = download.await.map_err(|error: reqwest::Error| failed(innermost(&error).to_string()))?;
        if body.len() > SIZE_LIMIT {
            return Err(failed(format!("it is larger than {} MiB", SIZE_LIMIT >> 20)));
        }
        Self::parse(&String::from_utf8_lossy(&body), file_or_url)
    }

    /// When the last certificate that could vouch for `host` ends. RDS names the region in both.
    pub fn expiry(&self, host: &str) -> Timestamp {
        let region = host.split('.').take_while(|label| *label != "rds").last().unwrap_or(host);
        let names_region = |subject: &str| subject.split(' ').any(|word| word == region);
        let latest = self.certificates.iter().max_by_key(|(subject, end)| (names_region(subject), *end));
        latest.map_or(Timestamp::MIN, |(_, end)| *end)
    }
}
