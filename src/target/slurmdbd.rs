//! slurmdbd.conf, and the unit that runs slurmdbd.

use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::editor::{Editor, RenderError, accepted, encode};
use crate::database::address::{Address, DEFAULT_PORT};
use crate::host::machine;
use crate::site::Site;
use crate::slurm::DEFAULT_DBD_PORT;
use crate::slurm::conf::Document;
use crate::slurm::config::{Config, items};
use crate::slurm::keys::SLURMDBD_CONF;
use crate::templates::{Template, Templates, embed};

const CONF: Template = embed!("slurmdbd.conf.tera");
const UNIT: Template = embed!("slurmdbd.service.tera");

pub struct Storage<'a> {
    pub address: &'a Address,
    pub password: &'a SecretString,
    /// Where the controller keeps the authorities; `None` for no TLS.
    pub authorities: Option<&'a Path>,
}

pub fn port(site: &Site) -> u16 {
    // A common slip is to give slurm.conf the database's port.
    let called = Some(site.accounting_port()).filter(|port| *port != DEFAULT_PORT);
    site.dbd.number("DbdPort").or(called).unwrap_or(DEFAULT_DBD_PORT)
}

/// The settings that slurmdbd.conf must have. Those that the site is free to choose keep its values.
pub fn settings(
    site: &Site,
    storage: &Storage,
    controller: Option<&str>,
    templates: &Templates,
) -> Result<Document, RenderError> {
    let inherited = |key| site.dbd.get(key).or(site.slurm.get(key));
    let parameters = parameters(site, storage.authorities)?;
    let values = json!({
        "auth_type": encode("AuthType", inherited("AuthType").unwrap_or("auth/munge"))?,
        "auth_info": inherited("AuthInfo").map(|info| encode("AuthInfo", info)).transpose()?,
        "dbd_host": encode("DbdHost", dbd_host(site, controller))?,
        "dbd_port": port(site),
        "slurm_user": encode("SlurmUser", site.dbd_user())?,
        "log_file": encode("LogFile", &site.log_file.usable.to_string_lossy())?,
        "pid_file": encode("PidFile", &site.pid_file.usable.to_string_lossy())?,
        "storage_host": storage.address.host,
        "storage_port": storage.address.port,
        "storage_schema": storage.address.schema,
        "storage_user": storage.address.user,
        "storage_password": encode("StoragePass", storage.password.expose_secret())?,
        "storage_parameters": (!parameters.is_empty()).then(|| encode("StorageParameters", &parameters)).transpose()?,
        "slurm_version": site.version.to_string(),
    });
    accepted(&templates.render(CONF, &values)?, CONF.name, &SLURMDBD_CONF, site.version)
}

/// slurmdbd starts only under its machine's own name, or `localhost`.
fn dbd_host<'a>(site: &'a Site, controller: Option<&'a str>) -> &'a str {
    let primary = site.controllers().first().map(|primary| primary.name);
    // systemd is asked about only on the machine that the files are for.
    let elsewhere = controller.or(primary).filter(|host| site.units.is_none() && !site.machine.is(host));
    let configured = site.dbd.get("DbdHost").filter(|host| site.machine.is_named(host));
    match elsewhere {
        Some(_) if site.dbd.get("DbdHost") == Some("localhost") => "localhost",
        Some(host) if host.parse::<std::net::IpAddr>().is_ok() => "localhost",
        Some(host) => machine::short_name(host),
        None => configured.unwrap_or(site.machine.short_name()),
    }
}

fn parameters(site: &Site, authorities: Option<&Path>) -> Result<String, RenderError> {
    let ours = |path: &Path| match path.to_str() {
        Some(text) if !text.contains(',') => Ok(format!("SSL_CA={text}")),
        _ => Err(RenderError::Path(path.to_owned())),
    };
    let is_kept = |item: &&str| !item.to_uppercase().starts_with(if authorities.is_some() { "SSL_CA" } else { "SSL_" });
    let kept = items(site.dbd.get("StorageParameters").unwrap_or_default()).filter(is_kept).map(str::to_owned);
    Ok(authorities.map(ours).transpose()?.into_iter().chain(kept).collect::<Vec<_>>().join(","))
}

/// Puts each setting where the files already have it, or else at the end of slurmdbd.conf.
pub fn merge(present: &Config, settings: &Document, same_server: bool) -> Vec<(PathBuf, Vec<u8>)> {
    if !present.exists() {
        return vec![(present.path.clone(), settings.bytes())];
    }
    let mut editor = Editor::new(present);
    let mut missing = Vec::new();
    for (line, pair) in settings.lines.iter().filter_map(|line| Some((line, line.setting()?))) {
        // A line that is broken is replaced too.
        let mut definitions = present.lines().rev().filter(|placed| placed.line.starts_with_key(&pair.key));
        match definitions.next() {
            Some(last) if last.line.pairs().len() == 1 && last.value() == pair.value => {}
            // What looks like a comment after a broken password may be the rest of it.
            Some(last) if last.line.pairs().len() != 1 => editor.replace(last, line.raw().to_vec()),
            Some(last) => editor.replace(last, last.line.rewritten(line.text().trim_end_matches('\n'))),
            None => missing.extend(line.raw()),
        }
        for earlier in definitions {
            if pair.is("StoragePass") { editor.remove(earlier) } else { editor.comment_out(earlier) }
        }
    }
    // Each of these would lead slurmdbd to another login or another server than the one that we checked.
    let overriding =
        ["StoragePassScript", "StorageParameters"].into_iter().chain((!same_server).then_some("StorageBackupHost"));
    for key in overriding.filter(|key| !settings.settings().any(|pair| pair.is(key))) {
        present.definitions(key).for_each(|placed| editor.comment_out(placed));
    }
    editor.finish(&present.path, &missing)
}

pub fn unit(site: &Site, program: &Path, slurm_conf: &Path, templates: &Templates) -> Result<String, RenderError> {
    // systemd gives meaning to quotes, %, $ and more.
    let plain = |path: &Path| {
        let text = path.to_str().filter(|text| text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+".contains(c)));
        text.map(str::to_owned).ok_or_else(|| RenderError::Path(path.to_owned()))
    };
    let values = json!({
        "slurm_user": encode("SlurmUser", site.dbd_user())?,
        "environment": format!("SLURM_CONF={}", plain(slurm_conf)?),
        "program": plain(program)?,
    });
    Ok(templates.render(UNIT, &values)?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::slurm::config::from_texts;
    use crate::slurm::seeded;

    #[test]
    fn edits_settings_where_they_stand() {
        let present = from_texts(&[
            ("dbd", "# ours\r\nStoragePass=older\nPurgeJobAfter=9 # keep\nInclude more\nStoragePassScript=/x"),
            ("more", "storagehost = a  # why\nStoragePass=cut short #here\nDbdPort = 1\n"),
        ]);
        let settings = Document::parse(b"# new\nStorageHost=b\nStoragePass=n\\#w\nDbdPort=1\nStorageLoc=c\n");
        let texts: Vec<_> =
            merge(&present, &settings, false).into_iter().map(|(_, bytes)| String::from_utf8(bytes).unwrap()).collect();
        assert_eq!(
            texts,
            [
                "StorageHost=b # why\nStoragePass=n\\#w\nDbdPort = 1\n",
                "# ours\r\nPurgeJobAfter=9 # keep\nInclude more\n#StoragePassScript=/x\nStorageLoc=c\n"
            ]
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_file_gets_each_setting_once_and_then_settles(
            text in r#"((StorageHost|storagepass|StoragePass\.|KillWait|# é|) ?=?[ab "\\#]{0,4}\r?\n?){0,8}"#,
        ) {
            let settings = Document::parse(b"StorageHost=b\nStoragePass=n\\#w\n");
            let apply = |text: &str| String::from_utf8(merge(&from_texts(&[("dbd", text)]), &settings, false).remove(0).1);
            let once = apply(&text).unwrap();
            let (before, after) = (from_texts(&[("dbd", &text)]), from_texts(&[("dbd", &once)]));
            let values = |config: &Config, key| config.definitions(key).map(|at| at.value().to_owned()).collect::<Vec<_>>();
            prop_assert_eq!([values(&after, "StorageHost"), values(&after, "StoragePass")], [["b"], ["n#w"]]);
            for key in ["KillWait", "StoragePass."] {
                prop_assert_eq!(values(&after, key), values(&before, key));
            }
            prop_assert_eq!(apply(&once).unwrap(), once);
        }
    }
}
