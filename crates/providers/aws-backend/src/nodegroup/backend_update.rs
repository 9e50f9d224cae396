//! Works out from reads alone how EKS's own update of a group stands.

use remuda_model::api::Labels;
use remuda_model::cloud::{self, Owned};
use remuda_model::ids::GenerationName;
use remuda_model::time::Time;
use remuda_provider::Fault;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::outcome::UpdateOutcome;
use super::{Nodegroup, NodegroupState};
use crate::session::Session;
use crate::tags;

/// An update that remuda asked for. It is stored in [`tags::HANDOVER`] before it starts, as `NAME=VALUE` words.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RequestedUpdate {
    pub generation: GenerationName,
    pub image: String,
    pub release: String,
    /// The Kubernetes version, unless the template names the image.
    pub version: String,
    /// The version of the launch template, if it changes.
    pub template: String,
    /// In milliseconds.
    pub started: String,
    /// EKS's id for it, once that is known.
    pub update: String,
    #[serde(skip)]
    pub outcome: UpdateOutcome,
    #[serde(skip)]
    pub renews_user_data: bool,
}

impl RequestedUpdate {
    fn read(all: &Labels) -> Option<RequestedUpdate> {
        let words = tags::list(all, tags::HANDOVER);
        let fields: Value = words
            .iter()
            .filter_map(|word| word.split_once('='))
            .collect();
        serde_json::from_value(fields)
            .ok()
            .filter(|backend_update: &RequestedUpdate| !backend_update.generation.is_empty())
    }

    pub(crate) fn write(&self, all: &mut Labels) {
        let Ok(Value::Object(fields)) = serde_json::to_value(self) else {
            return;
        };
        let words = fields.iter().filter_map(|(name, value)| {
            Some((name, value.as_str().filter(|value| !value.is_empty())?))
        });
        tags::set_list(
            all,
            tags::HANDOVER,
            words.map(|(name, value)| format!("{name}={value}")),
        );
    }

    /// Whether a group now launches what this asked for.
    fn has_reached(&self, group: &Nodegroup) -> bool {
        let template = group.template.as_ref().map(|template| &template.version);
        let release = group
            .release
            .as_ref()
            .filter(|_| group.ami_type.is_some())
            .unwrap_or(&self.release);
        [
            (&self.version, group.version.as_ref()),
            (&self.release, Some(release)),
            (&self.template, template),
        ]
        .iter()
        .all(|(wanted, actual)| wanted.is_empty() || Some(*wanted) == *actual)
    }

    /// Gives a group the generation and pins that a finished update has brought it to.
    pub(crate) fn amend(&self, owned: &mut Owned) {
        if self.outcome == UpdateOutcome::Succeeded {
            owned.generation = self.generation.clone();
            owned.pins.image = self.image.clone();
            owned.pins.release = Some(self.release.clone()).filter(|release| !release.is_empty());
            owned.pins.template_version = owned
                .pins
                .template_version
                .map(|old| self.template.parse().unwrap_or(old));
        }
    }

    /// As a listing shows it, unless it has succeeded.
    pub(crate) fn listed(&self) -> Option<cloud::BackendUpdate> {
        let failure = match &self.outcome {
            UpdateOutcome::Succeeded => return None,
            UpdateOutcome::Running => None,
            UpdateOutcome::Failed(why) => Some(why.clone()),
        };
        let started = Time(self.started.parse().unwrap_or_default());
        Some(cloud::BackendUpdate {
            generation: self.generation.clone(),
            started,
            failure,
        })
    }
}

/// Sets a group's `handover`, if its tags tell of one that has started.
pub(crate) async fn follow(session: &Session, group: &mut Nodegroup) -> Result<(), Fault> {
    let Some(mut backend_update) = RequestedUpdate::read(&group.tags) else {
        return Ok(());
    };
    let known = match backend_update.update.as_str() {
        "" => None,
        id => UpdateOutcome::read(session, &group.name, id).await?,
    };
    backend_update.outcome = match known {
        Some(outcome) => outcome,
        // A run was killed before it could store the update's id.
        None if group.status == NodegroupState::Updating => UpdateOutcome::Running,
        None if backend_update.has_reached(group) => UpdateOutcome::Succeeded,
        None => return Ok(()),
    };
    if backend_update.outcome == UpdateOutcome::Running && group.status == NodegroupState::Ready {
        group.status = NodegroupState::Updating;
    }
    backend_update.renews_user_data =
        !backend_update.template.is_empty() && !group.tags.contains_key(tags::TEMPLATE_VERSION);
    group.backend_update = Some(backend_update);
    Ok(())
}
