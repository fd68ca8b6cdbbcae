//! This machine's names, addresses and users.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use nix::unistd::{Group, User};

use super::files::{self, Access};

const LOOKUP_LIMIT: Duration = Duration::from_secs(4);

#[derive(Clone, Debug)]
pub struct Machine {
    pub hostname: String,
    pub addresses: Vec<IpAddr>,
    pub is_root: bool,
}

impl Machine {
    pub fn current() -> Self {
        let interfaces = nix::ifaddrs::getifaddrs().into_iter().flatten();
        let addresses = interfaces.filter_map(|interface| {
            let address = interface.address?;
            let v4 = address.as_sockaddr_in().map(|v4| IpAddr::V4(v4.ip()));
            v4.or_else(|| address.as_sockaddr_in6().map(|v6| IpAddr::V6(v6.ip())))
        });
        Self {
            hostname: nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned(),
            addresses: addresses.collect(),
            is_root: nix::unistd::geteuid().is_root(),
        }
    }

    pub fn short_name(&self) -> &str {
        short_name(&self.hostname)
    }

    /// The test that Slurm's daemons make of DbdHost and SlurmctldHost.
    pub fn is_named(&self, name: &str) -> bool {
        name == "localhost" || name == self.hostname || name == self.short_name()
    }

    /// Whether this name or address is ours, as far as can be told without a lookup.
    pub fn is(&self, host: &str) -> bool {
        self.is_named(host) || host.parse().is_ok_and(|address| self.has(address))
    }

    pub async fn answers_to(&self, host: &str) -> bool {
        self.is(host) || resolve(host).await.is_ok_and(|found| found.into_iter().any(|address| self.has(address)))
    }

    fn has(&self, address: IpAddr) -> bool {
        address.is_loopback() || self.addresses.contains(&address)
    }
}

pub fn short_name(host: &str) -> &str {
    host.split('.').next().unwrap_or(host)
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

pub async fn resolve(host: &str) -> std::io::Result<Vec<IpAddr>> {
    let found = tokio::time::timeout(LOOKUP_LIMIT, tokio::net::lookup_host((host, 0)))
        .await
        .map_err(|_| std::io::Error::other("the name server did not answer"))??;
    Ok(found.map(|address| address.ip()).collect())
}

/// The number itself if this machine does not know it.
pub fn user_name(uid: u32) -> String {
    User::from_uid(uid.into()).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}

pub fn group_name(gid: u32) -> String {
    Group::from_gid(gid.into()).ok().flatten().map_or_else(|| gid.to_string(), |group| group.name)
}

#[derive(Clone, Debug)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
}

impl Account {
    pub fn named(name: &str) -> Option<Self> {
        let user = match name.parse::<u32>() {
            Ok(uid) => User::from_uid(uid.into()),
            Err(_) => User::from_name(name),
        };
        user.ok().flatten().map(|user| Self { name: user.name, uid: user.uid.as_raw(), gid: user.gid.as_raw() })
    }

    /// By the permission bits alone; access control lists are not read.
    fn may(&self, path: &Path, wanted: u32) -> bool {
        let Ok(Access { uid, gid, mode }) = Access::of(path) else { return false };
        let is_member =
            || Group::from_gid(gid.into()).ok().flatten().is_some_and(|group| group.mem.contains(&self.name));
        let shift = match () {
            () if uid == self.uid => 6,
            () if gid == self.gid || is_member() => 3,
            () => 0,
        };
        self.uid == 0 || (mode >> shift) & wanted == wanted
    }

    fn can_reach(&self, path: &Path) -> bool {
        path.ancestors().skip(1).all(|folder| self.may(folder, 0o1))
    }

    pub fn can_read(&self, path: &Path) -> bool {
        self.can_reach(path) && self.may(path, 0o4)
    }

    /// Whether it can write this file, or create it.
    pub fn can_write(&self, path: &Path) -> bool {
        self.can_reach(path) && !path.is_dir() && self.may(if path.exists() { path } else { files::parent(path) }, 0o2)
    }
}
