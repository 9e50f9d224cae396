//! Keeps what a generation inherits, in two launch templates that launch nothing.
//!
//! It must outlast the group that it came from, and may hold secrets. A template is where the account had those
//! already, and no plan, record or snapshot carries it.

use aws_sdk_ec2::types::RequestLaunchTemplateData;
use base64::prelude::{BASE64_STANDARD, Engine};
use remuda_model::cloud::Launch;
use remuda_model::generation::digest;
use remuda_provider::Fault;
use serde::{Deserialize, Serialize};

use super::TemplateVersion;
use crate::session::Session;
use crate::settings::Inheritance;
use crate::{tags, template};

/// The values of [`tags::INHERITED`].
pub(crate) const SETTINGS: &str = "settings";
const USER_DATA: &str = "user-data";

/// The user data of the template with the settings. The inherited user data may fill a template by itself.
#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(rename = "heritage")]
    inheritance: Inheritance,
    /// The id of the template with the user data.
    user_data: Option<String>,
}

/// What is stored for a generation, or with none named for the latest that has anything.
pub(crate) async fn load(
    session: &Session,
    pool: &str,
    generation: Option<&str>,
) -> Result<Option<Inheritance>, Fault> {
    let key = generation.map(|generation| (pool.to_owned(), generation.to_owned()));
    if let Some(known) = key
        .as_ref()
        .and_then(|key| session.inherited.lock().get(key).cloned())
    {
        return Ok(Some(known));
    }
    let mut all = template::own(session).await?;
    all.retain(|own| {
        let value = |key| tags::value(&own.tags, key);
        (value(tags::INHERITED), value(tags::POOL)) == (SETTINGS, pool)
            && generation.is_none_or(|generation| value(tags::GENERATION) == generation)
    });
    let Some(newest) = all.last() else {
        return Ok(None);
    };
    let stored = serde_json::from_slice(&content(session, &newest.id).await?);
    let Stored {
        mut inheritance,
        user_data,
    } = stored.map_err(|_| unusable(&newest.id))?;
    if let Some(id) = user_data {
        inheritance.user_data = content(session, &id).await?;
    }
    session
        .inherited
        .lock()
        .extend(key.map(|key| (key, inheritance.clone())));
    Ok(Some(inheritance))
}

/// Stores it. The settings come last, so that they never name user data that is not there.
pub(crate) async fn save(
    session: &Session,
    pool: &str,
    generation: &str,
    inheritance: &Inheritance,
) -> Result<(), Fault> {
    let put = async |kind: &str, bytes: &[u8]| {
        let name = format!(
            "{}-{generation}-kept-{}",
            session.owner.prefix(pool),
            digest(bytes, 12)
        );
        let mut all = session.owner.tags(pool);
        all.extend(
            [(tags::GENERATION, generation), (tags::INHERITED, kind)]
                .map(|(key, text)| (key.into(), text.into())),
        );
        let data = RequestLaunchTemplateData::builder()
            .user_data(BASE64_STANDARD.encode(bytes))
            .build();
        template::find_or_create_named(session, &name, &all, &format!("inherited {kind}"), data)
            .await
    };
    let user_data = match inheritance.user_data.is_empty() {
        true => None,
        false => Some(put(USER_DATA, &inheritance.user_data).await?.id),
    };
    put(
        SETTINGS,
        &serde_json::to_vec(&Stored {
            inheritance: inheritance.clone(),
            user_data,
        })
        .unwrap_or_default(),
    )
    .await?;
    session.inherited.lock().insert(
        (pool.to_owned(), generation.to_owned()),
        inheritance.clone(),
    );
    Ok(())
}

async fn content(session: &Session, id: &str) -> Result<Vec<u8>, Fault> {
    let version = TemplateVersion::get(&session.aws, id, template::VERSION).await?;
    version
        .map(|version| version.user_data_bytes())
        .ok_or_else(|| unusable(id))
}

fn unusable(id: &str) -> Fault {
    Fault::Fatal(format!(
        "launch template {id} held what a pool inherits, and is gone, damaged or of a newer release; upgrade remuda, \
         or delete the pool's templates that are tagged {} to go on without that",
        tags::INHERITED
    ))
}

/// What a launch's generation has inherited.
pub(crate) async fn of_launch(session: &Session, launch: &Launch) -> Result<Inheritance, Fault> {
    Ok(load(session, &launch.pool, Some(&launch.generation.name))
        .await?
        .unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_never_changes() {
        let released = r#"{"heritage":{"from":"old","group":[],"machine":[],"original":null},"user_data":"lt-1"}"#;
        let stored: Stored = serde_json::from_str(released).unwrap();
        assert_eq!(serde_json::to_string(&stored).unwrap(), released);
    }
}
