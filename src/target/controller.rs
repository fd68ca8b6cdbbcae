//! Every file that a controller needs in order to use a database.

use std::path::{Path, PathBuf};

use secrecy::SecretString;

use super::editor::RenderError;
use super::slurmdbd::Storage;
use super::{accounting, slurmdbd};
use crate::change::plan::Wanted;
use crate::database::address::Address;
use crate::host::files::{Access, Content};
use crate::site::{Daemon, Site};
use crate::slurm::tres::Gpus;
use crate::templates::Templates;

pub const AUTHORITIES_FILE: &str = "slurmdbd-ca.pem";
const UNIT_PATH: &str = "/etc/systemd/system/slurmdbd.service";

pub struct Settings<'a> {
    pub address: &'a Address,
    pub password: &'a SecretString,
    pub uses_tls: bool,
    /// The authorities to install, if we have them.
    pub authorities: Option<&'a str>,
    pub gpus: &'a Gpus,
    /// The controller's name, if slurm.conf is not to decide it.
    pub controller: Option<&'a str>,
    /// The folder of slurm.conf on the controller.
    pub folder: &'a Path,
    pub templates: &'a Templates,
}

fn wanted(daemon: Daemon, path: PathBuf, bytes: Vec<u8>, access: Access) -> Wanted {
    Wanted { path, content: Some(Content { bytes, access }), service: daemon.name().to_owned(), volatile: false }
}

/// slurmdbd.conf comes after what it refers to, and last in its list.
pub fn slurmdbd_files(site: &Site, settings: &Settings) -> Result<Vec<Wanted>, RenderError> {
    let Settings { address, password, controller, templates, .. } = *settings;
    let authorities_path = settings.folder.join(AUTHORITIES_FILE);
    let storage = Storage { address, password, authorities: settings.uses_tls.then_some(&authorities_path) };
    let same_server = site.storage_address().is_some_and(|present| present.host == address.host);
    let conf = slurmdbd::merge(&site.dbd, &slurmdbd::settings(site, &storage, controller, templates)?, same_server);
    let private = site.dbd_account.as_ref().map_or(Access::own(0o600), |user| Access {
        uid: user.uid,
        gid: user.gid,
        mode: 0o600,
    });
    let authorities =
        settings.authorities.map(|pem| wanted(Daemon::Slurmdbd, authorities_path, pem.into(), Access::own(0o644)));
    Ok(authorities
        .into_iter()
        .chain(conf.into_iter().map(|(path, bytes)| wanted(Daemon::Slurmdbd, path, bytes, private)))
        .collect())
}

pub fn files(site: &Site, settings: &Settings) -> Result<Vec<Wanted>, RenderError> {
    let public = Access::own(0o644);
    let mut files = slurmdbd_files(site, settings)?;
    if site.unit(Daemon::Slurmdbd).is_none() {
        let usual =
            if settings.folder.starts_with("/opt/slurm") { "/opt/slurm/sbin/slurmdbd" } else { "/usr/sbin/slurmdbd" };
        let program = site.units.as_ref().and_then(|_| site.installation.program("slurmdbd")).unwrap_or(usual.into());
        let unit = slurmdbd::unit(site, &program, &settings.folder.join("slurm.conf"), settings.templates)?;
        files.push(wanted(Daemon::Slurmdbd, UNIT_PATH.into(), unit.into(), public));
    }
    let block =
        accounting::block(site, accounting::Placement::Merged, settings.gpus, settings.controller, settings.templates)?;
    files.extend(
        accounting::merge(&site.slurm, &block)?.into_iter().map(|(path, bytes)| read_by_slurmctld(site, path, bytes)),
    );
    Ok(files)
}

/// It keeps its owner and mode.
pub fn read_by_slurmctld(site: &Site, path: PathBuf, bytes: Vec<u8>) -> Wanted {
    let access = site.access.get(&path).copied().unwrap_or(Access::own(0o644));
    wanted(Daemon::Slurmctld, path, bytes, access)
}

/// slurmctld's saved identity without its id, so that it takes the database's. The check of the name stays on.
pub fn identity_without_id(site: &Site) -> Option<Wanted> {
    let (path, name) = (site.identity_path(), site.identity.as_ref()?.name.clone());
    let access = *site.access.get(&path)?;
    Some(Wanted { volatile: true, ..wanted(Daemon::Slurmctld, path, name.into(), access) })
}
