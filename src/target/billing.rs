//! The billing service's unit, and slurm.conf without the plugin that the service replaces.

use serde_json::json;

use super::editor::{Editor, RenderError};
use crate::billing::outbox;
use crate::billing::service::{self, Service, quote};
use crate::change::plan::Wanted;
use crate::host::files::{Access, Content};
use crate::site::{Daemon, Site};
use crate::templates::{Template, Templates, embed};

const UNIT: Template = embed!("slurmacct-billing.service.tera");

pub fn files(site: &Site, service: &Service, templates: &Templates) -> Result<Vec<Wanted>, RenderError> {
    let public = Access::own(0o644);
    let wanted = |service: &str, path, bytes, access| Wanted {
        path,
        content: Some(Content { bytes, access }),
        service: service.to_owned(),
        volatile: false,
    };
    let mut files =
        vec![wanted(service::NAME, service::UNIT_PATH.into(), unit(site, service, templates)?.into(), public)];
    if service::has_plugin(&site.slurm) {
        let mut editor = Editor::new(&site.slurm);
        // Every definition, or an earlier one would come into force.
        for placed in site.slurm.definitions("JobCompType").chain(site.slurm.definitions("JobCompLoc")) {
            editor.comment_out(placed);
        }
        for (path, bytes) in editor.finish(&site.slurm.path, b"") {
            let access = site.access.get(&path).copied().unwrap_or(public);
            files.push(wanted(Daemon::Slurmctld.name(), path, bytes, access));
        }
    }
    Ok(files)
}

fn unit(site: &Site, service: &Service, templates: &Templates) -> Result<String, RenderError> {
    // systemd's settings do not agree on how these are escaped.
    let is_plain = |text: &str| !text.chars().any(|c| c.is_control() || "$\\\"'".contains(c));
    if let Some(path) = service.paths().find(|path| !path.to_str().is_some_and(is_plain)) {
        return Err(RenderError::Path(path.clone()));
    }
    let outbox = outbox::folder(&service.state_dir).display().to_string();
    let values = json!({
        "command": service.command(),
        "outbox": quote(&outbox),
        "optional_outbox": quote(&format!("-{outbox}")),
        "uses_tmp": service.paths().any(|path| path.starts_with("/tmp") || path.starts_with("/var/tmp")),
        "runs_password_script": site.dbd.get("StoragePassScript").is_some(),
    });
    Ok(templates.render(UNIT, &values)?)
}
