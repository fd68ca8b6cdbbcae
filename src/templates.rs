//! Renders the embedded Tera templates, or a site's own versions of them.

use std::path::Path;

use serde::Serialize;

use crate::host::files::{self, FileError};

/// A file from `templates/`. Make one with [`embed!`].
#[derive(Clone, Copy)]
pub struct Template {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! embed {
    ($name:literal) => {
        $crate::templates::Template {
            name: $name,
            text: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/templates/", $name)),
        }
    };
}
pub(crate) use embed;

#[derive(Debug, thiserror::Error)]
#[error("failed to render the template {name}")]
pub struct TemplateError {
    name: &'static str,
    source: tera::Error,
}

/// The embedded templates, less those that a folder overrides by file name.
#[derive(Default)]
pub struct Templates {
    overrides: Vec<(String, String)>,
}

impl Templates {
    pub fn overridden_by(folder: &Path) -> Result<Self, FileError> {
        let mut overrides = Vec::new();
        for path in files::list(folder)? {
            if path.extension().is_some_and(|extension| extension == "tera") {
                let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                overrides.push((name, files::read_text(&path)?.replace("\r\n", "\n")));
            }
        }
        Ok(Self { overrides })
    }

    pub fn is_empty(&self) -> bool {
        self.overrides.is_empty()
    }

    /// Only HTML is escaped here. For other formats, callers pass values already encoded for the file's format.
    pub fn render(&self, template: Template, values: &impl Serialize) -> Result<String, TemplateError> {
        let own = self.overrides.iter().find(|(name, _)| name == template.name);
        let text = own.map_or(template.text, |(_, text)| text);
        tera::Context::from_serialize(values)
            .and_then(|context| tera::Tera::one_off(text, &context, template.name.ends_with(".html.tera")))
            .map_err(|source| TemplateError { name: template.name, source })
    }
}
