//! Looks up a run's URLs before it begins.

use std::env;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use remuda_engine::{Fault, ObjectKind, Objects};
use remuda_model::checks::{UrlSource, is_url};

#[derive(Clone, Default)]
pub struct Urls(Vec<(UrlSource, String)>);

/// One value of a Secret, if both exist.
pub fn read_secret(
    objects: &dyn Objects,
    namespace: &str,
    name: &str,
    key: &str,
) -> Result<Option<String>, Fault> {
    let secret = objects.get(ObjectKind::new("", "Secret"), namespace, name)?;
    Ok(secret.and_then(|secret| {
        String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok()
    }))
}

impl Urls {
    /// `secret` reads one by its namespace, name and key.
    pub fn add(
        &mut self,
        source: &UrlSource,
        secret: impl FnOnce(&str, &str, &str) -> Result<Option<String>, Fault>,
    ) -> Result<(), Fault> {
        if self.0.iter().any(|(known, _)| known == source) {
            return Ok(());
        }
        let text = match source {
            UrlSource::Stated(url) => url.text().map(str::to_owned),
            UrlSource::Variable(name) => env::var(name).ok(),
            UrlSource::Secret {
                namespace,
                name,
                key,
            } => secret(namespace, name, key)?,
        };
        match text.as_deref().map(str::trim) {
            Some(url) if is_url(url) => self.0.push((source.clone(), url.to_owned())),
            None | Some("") => {
                return Err(Fault::Fatal(format!(
                    "{source} is not there; set it, or name another"
                )));
            }
            Some(_) => {
                return Err(Fault::Fatal(format!(
                    "{source} is not an http:// or https:// URL; correct it"
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn of(&self, source: &UrlSource) -> Result<&str, String> {
        let found = self.0.iter().find(|(known, _)| known == source);
        found
            .map(|(_, url)| url.as_str())
            .ok_or_else(|| format!("{source} is not there"))
    }
}
