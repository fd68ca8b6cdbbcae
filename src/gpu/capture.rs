//! Asks the driver on this machine, and saves and loads its answers.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use super::{Capture, GpuError, reports};
use crate::host::files::{self, Access, FileError};
use crate::host::process::{self, Command, ProcessError};

const XML: &str = "nvidia-smi.xml";
const LISTING: &str = "nvidia-smi-L.txt";
const MINORS: &str = "mig-minors";
const NODE: &str = "node";
const DRIVERS_MINORS: &str = "/proc/driver/nvidia-caps/mig-minors";

#[derive(Debug, thiserror::Error)]
pub enum CaptureError {
    #[error(transparent)]
    Gpu(#[from] GpuError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Process(ProcessError),
}

impl Capture {
    /// `limit` is for each call of nvidia-smi, which first wakes every GPU unless persistence mode is on.
    pub async fn take(limit: Duration) -> Result<Self, CaptureError> {
        let (xml, listing) = (nvidia_smi(&["-q", "-x"], limit).await?, nvidia_smi(&["-L"], limit).await?);
        Ok(Self { xml, listing: Some(listing), minors: optional(Path::new(DRIVERS_MINORS))? })
    }

    /// With the name of the node that it was taken on, if that was saved.
    pub fn load(folder: &Path) -> Result<(Self, Option<String>), FileError> {
        let xml = files::read_text(&folder.join(XML))?;
        let capture = Self { xml, listing: optional(&folder.join(LISTING))?, minors: optional(&folder.join(MINORS))? };
        Ok((capture, optional(&folder.join(NODE))?.map(|name| name.trim().to_owned())))
    }

    pub fn save(&self, folder: &Path, node: &str) -> Result<(), FileError> {
        let node = format!("{node}\n");
        let texts = [
            (XML, Some(&self.xml)),
            (LISTING, self.listing.as_ref()),
            (MINORS, self.minors.as_ref()),
            (NODE, Some(&node)),
        ];
        texts.into_iter().try_for_each(|(name, text)| match text {
            Some(text) => files::replace(&folder.join(name), text.as_bytes(), Access::own(0o644)),
            // An earlier capture's file must not pass for part of this one.
            None => files::remove(&folder.join(name)),
        })
    }
}

fn optional(path: &Path) -> Result<Option<String>, FileError> {
    match files::read_text(path) {
        Err(error) if error.source.kind() == ErrorKind::NotFound => Ok(None),
        read => Ok(Some(read?).filter(|text| !text.trim().is_empty())),
    }
}

async fn nvidia_smi(arguments: &[&str], limit: Duration) -> Result<String, CaptureError> {
    process::run(Command::new("nvidia-smi").args(arguments), "", limit).await.map_err(|error| match error {
        ProcessError::NotStarted { cause, .. } if cause.kind() == ErrorKind::NotFound => GpuError::NotInstalled.into(),
        // It explains itself on standard output.
        ProcessError::Failed { stdout, stderr, .. } => reports::complaint(&format!("{stdout}\n{stderr}")).into(),
        other => CaptureError::Process(other),
    })
}
