//! From the database flags to a login.

use anyhow::Result;

use super::database::{DatabaseArgs, Located};
use crate::database::address::{Address, DEFAULT_PORT};
use crate::database::authorities::Authorities;
use crate::database::login::{Login, Tls};
use crate::host::machine;
use crate::site::Site;

/// The address for slurmdbd.conf.
pub fn address(args: &DatabaseArgs, located: &Located, site: &Site) -> Address {
    let mut address = located.address.clone();
    // To the client library, `localhost` means a socket, and no port or TLS.
    if address.host == "localhost" && (address.port != DEFAULT_PORT || args.db_ca.is_some()) {
        address.host = "127.0.0.1".into();
    }
    // Leaving out --db-name on a later run must not move the cluster to another schema.
    let on_this_server =
        site.storage_address().filter(|present| present.host == address.host && present.port == address.port);
    let kept = on_this_server
        .filter(|_| args.db_name.is_none())
        .map(|present| Address { schema: present.schema, ..address.clone() });
    kept.and_then(|kept| kept.checked().ok()).unwrap_or(address)
}

/// Where the authorities come from; `None` if the server is on this machine and goes without TLS.
pub fn authorities_source(args: &DatabaseArgs, located: &Located, site: &Site) -> Result<Option<String>> {
    let host = &located.address.host;
    let is_here = machine::is_loopback(host) || site.machine.is_named(host);
    Ok((args.db_ca.is_some() || !is_here).then(|| args.authorities(located)).transpose()?)
}

pub async fn login(args: &DatabaseArgs, site: &Site) -> Result<Login> {
    let located = args.locate().await?;
    let password = located.password().await?;
    let tls = match authorities_source(args, &located, site)? {
        Some(source) => Tls::Verified(Authorities::fetch(&source).await?),
        None => Tls::Off,
    };
    Ok(Login { address: address(args, &located, site), password, tls, identity: site.client_identity() })
}
