//! One look at Slurm on this machine: its files, programs and services. Targets and checks are pure functions of it.

mod installation;
pub mod live;
mod paths;
pub mod storage;
mod tools;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

pub use installation::{Installation, Plugins, find_slurm_conf};
pub use paths::OutputPath;
pub use tools::{ToolError, Tools};

use crate::host::files::{self, Access, Content};
use crate::host::machine::{Account, Machine};
use crate::host::services::{self, Unit};
use crate::slurm::DEFAULT_DBD_PORT;
use crate::slurm::config::Config;
use crate::slurm::gres;
use crate::slurm::reports::SavedIdentity;
use crate::slurm::secrets::Secrets;
use crate::slurm::version::Version;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Daemon {
    Slurmdbd,
    Slurmctld,
}

impl Daemon {
    pub fn name(self) -> &'static str {
        match self {
            Self::Slurmdbd => "slurmdbd",
            Self::Slurmctld => "slurmctld",
        }
    }
}

impl std::fmt::Display for Daemon {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.name())
    }
}

#[derive(Clone, Default)]
pub struct Units {
    pub munge: Unit,
    pub slurmdbd: Unit,
    pub slurmctld: Unit,
}

impl Units {
    pub fn of(&self, daemon: Daemon) -> &Unit {
        match daemon {
            Daemon::Slurmdbd => &self.slurmdbd,
            Daemon::Slurmctld => &self.slurmctld,
        }
    }
}

/// Files as they would be after a change; `None` for one that would be gone.
pub type Overlay = BTreeMap<PathBuf, Option<Content>>;

#[derive(Clone)]
pub struct Site {
    pub version: Version,
    pub machine: Machine,
    pub installation: Installation,
    pub slurm: Config,
    pub dbd: Config,
    pub gres: Config,
    pub cgroup: Config,
    /// Of the files of those four, and of `identity_path`.
    pub access: BTreeMap<PathBuf, Access>,
    pub identity: Option<SavedIdentity>,
    /// The account that slurmdbd runs as, if it exists here.
    pub dbd_account: Option<Account>,
    /// `None` where systemd does not run.
    pub units: Option<Units>,
    /// Whether AccountingStorageHost is this machine.
    pub hosts_slurmdbd: bool,
    pub log_file: OutputPath,
    pub pid_file: OutputPath,
    pub secrets: Secrets,
}

/// A SlurmctldHost line.
pub struct Controller<'a> {
    pub name: &'a str,
    pub address: &'a str,
}

impl Site {
    pub async fn gather(installation: Installation, version: Version) -> Self {
        let units = tokio::try_join!(services::unit("munge"), services::unit("slurmdbd"), services::unit("slurmctld"));
        let units = units.ok().map(|(munge, slurmdbd, slurmctld)| Units { munge, slurmdbd, slurmctld });
        let mut site = Self::read(installation, version, Machine::current(), units, &Overlay::new());
        if let Some(host) = site.slurm.get("AccountingStorageHost") {
            site.hosts_slurmdbd = site.machine.answers_to(host).await;
        }
        site
    }

    pub async fn refreshed(&self) -> Self {
        Self::gather(self.installation.clone(), self.version).await
    }

    /// For rendering files that are meant for another machine: only what `installation` names is read.
    pub fn elsewhere(installation: Installation, version: Version) -> Self {
        Self::read(installation, version, Machine::current(), None, &Overlay::new())
    }

    /// For reports, which ask neither systemd nor Slurm's version, and also run where there is no slurm.conf.
    pub fn for_reading(installation: Option<Installation>) -> Self {
        let configless = || Installation { slurm_conf: "/run/slurm/conf/slurm.conf".into() };
        Self::elsewhere(installation.unwrap_or_else(configless), Version::OLDEST)
    }

    /// With the files as they are now. Unlike `refreshed`, it does not ask systemd or a name server again.
    pub fn reread(&self) -> Self {
        self.with(&Overlay::new())
    }

    /// This site as it would be with other files.
    pub fn with(&self, overlay: &Overlay) -> Self {
        let mut site =
            Self::read(self.installation.clone(), self.version, self.machine.clone(), self.units.clone(), overlay);
        let host = |site: &Self| site.slurm.get("AccountingStorageHost").map(str::to_owned);
        site.hosts_slurmdbd |= self.hosts_slurmdbd && host(self) == host(&site);
        site.secrets.add(&self.slurm);
        site.secrets.add(&self.dbd);
        site
    }

    fn read(
        installation: Installation,
        version: Version,
        machine: Machine,
        units: Option<Units>,
        overlay: &Overlay,
    ) -> Self {
        let read = |path: &Path| match overlay.get(path) {
            Some(content) => {
                content.as_ref().map(|content| content.bytes.clone()).ok_or(io::ErrorKind::NotFound.into())
            }
            None => files::read(path).map_err(|error| error.source),
        };
        let slurm = Config::load(&installation.slurm_conf, &read);
        let [dbd, gres, cgroup] =
            ["slurmdbd.conf", "gres.conf", "cgroup.conf"].map(|name| Config::load(&slurm.folder().join(name), &read));
        let identity_path = identity_path(&slurm);
        let paths = [&slurm, &dbd, &gres, &cgroup]
            .into_iter()
            .flat_map(|config| &config.files)
            .map(|(path, _)| path)
            .chain([&dbd.path, &identity_path]);
        let access_of = |path: &PathBuf| match overlay.get(path) {
            Some(content) => content.as_ref().map(|content| content.access),
            None => Access::of(path).ok(),
        };
        let dbd_account = Account::named(dbd_user(&slurm, &dbd));
        let (log_file, pid_file) =
            paths::for_slurmdbd(&slurm, &dbd, units.as_ref().map(|units| &units.slurmdbd), dbd_account.as_ref());
        let mut secrets = Secrets::default();
        secrets.add(&slurm);
        secrets.add(&dbd);
        Self {
            access: paths.filter_map(|path| Some((path.clone(), access_of(path)?))).collect(),
            identity: read(&identity_path).ok().map(|bytes| SavedIdentity::parse(&String::from_utf8_lossy(&bytes))),
            hosts_slurmdbd: slurm.get("AccountingStorageHost").is_none_or(|host| machine.is(host)),
            version,
            machine,
            installation,
            slurm,
            dbd,
            gres,
            cgroup,
            dbd_account,
            units,
            log_file,
            pid_file,
            secrets,
        }
    }

    pub fn tools(&self) -> Tools<'_> {
        Tools { installation: &self.installation, secrets: &self.secrets }
    }

    pub fn unit(&self, daemon: Daemon) -> Option<&Unit> {
        Some(self.units.as_ref()?.of(daemon)).filter(|unit| unit.exists)
    }

    /// As Slurm uses it: in lower case.
    pub fn cluster(&self) -> String {
        self.slurm.get("ClusterName").unwrap_or_default().to_lowercase()
    }

    pub fn uses_slurmdbd(&self) -> bool {
        self.slurm.get("AccountingStorageType").is_some_and(|plugin| plugin.ends_with("slurmdbd"))
    }

    pub fn dbd_user(&self) -> &str {
        dbd_user(&self.slurm, &self.dbd)
    }

    /// The port that slurmctld and the clients call.
    pub fn accounting_port(&self) -> u16 {
        self.slurm.number("AccountingStoragePort").unwrap_or(DEFAULT_DBD_PORT)
    }

    pub fn identity_path(&self) -> PathBuf {
        identity_path(&self.slurm)
    }

    /// The primary first.
    pub fn controllers(&self) -> Vec<Controller<'_>> {
        let listed = self.slurm.definitions("SlurmctldHost").map(|placed| {
            let (name, address) = placed.value().split_once('(').unwrap_or((placed.value(), placed.value()));
            Controller { name, address: address.trim_end_matches(')') }
        });
        let older = [("ControlMachine", "ControlAddr"), ("BackupController", "BackupAddr")].into_iter().filter_map(
            |(name, address)| {
                self.slurm.get(name).map(|name| Controller { name, address: self.slurm.get(address).unwrap_or(name) })
            },
        );
        listed.chain(older).collect()
    }

    /// The names of the nodes that run on this machine.
    pub fn own_nodes(&self) -> Vec<String> {
        let is_ours = |node: &gres::Node| self.machine.is_named(&node.hostname) || self.machine.is_named(&node.name);
        gres::nodes(&self.slurm).into_iter().filter(is_ours).map(|node| node.name).collect()
    }

    /// This machine's place among the controllers; 0 is the primary.
    pub fn controller_rank(&self) -> Option<usize> {
        let is_ours = |hosts: &str| hosts.split(',').any(|host| self.machine.is(host));
        self.controllers().iter().position(|controller| is_ours(controller.name) || is_ours(controller.address))
    }
}

fn dbd_user<'a>(slurm: &'a Config, dbd: &'a Config) -> &'a str {
    dbd.get("SlurmUser").or(slurm.get("SlurmUser")).unwrap_or(if slurm.exists() { "root" } else { "slurm" })
}

fn state_folder(slurm: &Config) -> &Path {
    Path::new(slurm.get("StateSaveLocation").unwrap_or("/var/spool"))
}

fn identity_path(slurm: &Config) -> PathBuf {
    state_folder(slurm).join("clustername")
}
