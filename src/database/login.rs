//! Logs in to a database server, and says exactly why when it cannot.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, DriverError, Error, IoError, OptsBuilder, SslOpts};
use secrecy::{ExposeSecret, SecretString};

use super::address::Address;
use super::authorities::Authorities;
use super::{SqlError, quoted};
use crate::host::machine;

/// A paused Aurora cluster takes about 15 s to wake.
const PATIENCE: Duration = Duration::from_secs(25);
/// Where the client libraries look when the host is `localhost`.
const SOCKETS: [&str; 2] = ["/run/mysqld/mysqld.sock", "/var/lib/mysql/mysql.sock"];

#[derive(Clone)]
pub enum Tls {
    Off,
    /// Unverified if the server offers it, else off.
    IfOffered,
    Unverified,
    /// The chain and the host name.
    Verified(Authorities),
}

#[derive(Clone)]
pub struct Login {
    pub address: Address,
    pub password: SecretString,
    pub tls: Tls,
    /// A client certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Unresolved(String),
    Refused,
    TimedOut,
    Unreachable(String),
    TlsRequired,
    TlsUnavailable,
    WrongAuthority,
    WrongName,
    BadCertificate(String),
    Denied,
    Other(String),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", self.describe())]
pub struct LoginError {
    pub address: Address,
    pub cause: Cause,
}

impl LoginError {
    fn describe(&self) -> String {
        let Address { host, port, user, .. } = &self.address;
        match &self.cause {
            Cause::Unresolved(why) => format!("the name {host} does not resolve ({why})"),
            Cause::Refused => format!("connection refused by {host}:{port}: no database listens there"),
            Cause::TimedOut => format!("the connection to {host}:{port} timed out, as when a security group drops it"),
            Cause::Unreachable(why) => format!("{host}:{port} cannot be reached: {why}"),
            Cause::TlsRequired => format!("{host} requires TLS, and none is configured (error 3159)"),
            Cause::TlsUnavailable => format!("{host} does not offer TLS"),
            Cause::WrongAuthority => format!("the TLS certificate of {host} is not signed by the configured CA"),
            Cause::WrongName => format!("the server's TLS certificate is not valid for the host name {host}"),
            Cause::BadCertificate(why) => format!("the TLS certificate of {host} is not acceptable: {why}"),
            Cause::Denied => format!("{host} denied access to {user}: wrong password or user (error 1045)"),
            Cause::Other(why) => format!("failed to log in to {host}:{port} as {user}: {why}"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum DatabaseError {
    #[error(transparent)]
    Login(#[from] LoginError),
    #[error("failed to {action} {address}")]
    Sql { action: &'static str, address: String, source: SqlError },
}

impl Login {
    pub async fn connect(&self) -> Result<Conn, LoginError> {
        self.connect_within(PATIENCE).await
    }

    pub async fn connect_within(&self, limit: Duration) -> Result<Conn, LoginError> {
        self.attempt(limit).await.map_err(|cause| LoginError { address: self.address.clone(), cause })
    }

    /// Connects, selects the schema, and does one piece of work. `action` completes "failed to ... ADDRESS".
    pub async fn run<T>(
        &self,
        action: &'static str,
        work: impl AsyncFnOnce(&mut Conn) -> Result<T, SqlError>,
    ) -> Result<T, DatabaseError> {
        let mut conn = self.open().await?;
        let result = work(&mut conn).await.map_err(self.failed(action));
        // An unannounced end would be logged by the server as an aborted connection.
        let _ = conn.disconnect().await;
        result
    }

    /// A connection with the schema selected.
    pub async fn open(&self) -> Result<Conn, DatabaseError> {
        let mut conn = self.connect().await?;
        conn.query_drop(format!("USE {}", quoted(&self.address.schema))).await.map_err(self.failed("open"))?;
        Ok(conn)
    }

    pub(crate) fn failed<E: Into<SqlError>>(&self, action: &'static str) -> impl FnOnce(E) -> DatabaseError {
        move |error| DatabaseError::Sql { action, address: self.address.to_string(), source: error.into() }
    }

    async fn attempt(&self, limit: Duration) -> Result<Conn, Cause> {
        let Address { host, port, user, .. } = &self.address;
        let options = OptsBuilder::default()
            .user(Some(user))
            .pass(Some(self.password.expose_secret()))
            .prefer_socket(false)
            .tcp_keepalive(Some(Duration::from_secs(30)));
        let usual_socket = || SOCKETS.into_iter().find(|path| host == "localhost" && Path::new(path).exists());
        let (options, tls) = match host.strip_prefix("unix:").or_else(usual_socket) {
            Some(socket) => (options.socket(Some(socket)), None),
            None => {
                let found = machine::resolve(host).await.map_err(|error| Cause::Unresolved(error.to_string()))?;
                (options.ip_or_hostname(host).tcp_port(*port).resolved_ips(Some(found)), self.tls_options())
            }
        };
        let connect = async {
            match Conn::new(options.clone().ssl_opts(tls)).await.map_err(diagnose) {
                Err(Cause::TlsUnavailable) if matches!(self.tls, Tls::IfOffered) => {
                    Conn::new(options).await.map_err(diagnose)
                }
                other => other,
            }
        };
        tokio::time::timeout(limit, connect).await.map_err(|_| Cause::TimedOut)?
    }

    fn tls_options(&self) -> Option<SslOpts> {
        let identity =
            self.identity.clone().map(|(certificate, key)| ClientIdentity::new(certificate.into(), key.into()));
        let options = SslOpts::default().with_client_identity(identity);
        match &self.tls {
            Tls::Off => None,
            Tls::IfOffered | Tls::Unverified => Some(options.with_danger_accept_invalid_certs(true)),
            Tls::Verified(authorities) => Some(
                options
                    .with_disable_built_in_roots(true)
                    .with_root_certs(vec![authorities.pem.clone().into_bytes().into()]),
            ),
        }
    }
}

fn diagnose(error: Error) -> Cause {
    match error {
        Error::Server(server) if server.code == 3159 || server.message.contains("insecure transport") => {
            Cause::TlsRequired
        }
        Error::Server(server) if server.code == 1045 => Cause::Denied,
        Error::Driver(DriverError::NoClientSslFlagFromServer) => Cause::TlsUnavailable,
        Error::Io(IoError::Io(io)) => match (io.kind(), io.get_ref().and_then(|inner| inner.downcast_ref())) {
            (_, Some(rustls::Error::InvalidCertificate(fault))) => diagnose_certificate(fault),
            (ErrorKind::ConnectionRefused | ErrorKind::NotFound, _) => Cause::Refused,
            (ErrorKind::TimedOut, _) => Cause::TimedOut,
            (ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable, _) => Cause::Unreachable(io.to_string()),
            _ => Cause::Other(io.to_string()),
        },
        other => Cause::Other(SqlError::from(other).to_string()),
    }
}

fn diagnose_certificate(fault: &rustls::CertificateError) -> Cause {
    use rustls::CertificateError as Fault;
    match fault {
        Fault::UnknownIssuer | Fault::BadSignature | Fault::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            Cause::WrongAuthority
        }
        Fault::NotValidForName | Fault::NotValidForNameContext { .. } => Cause::WrongName,
        other => Cause::BadCertificate(other.to_string()),
    }
}
