//! Starts and follows EKS's updates of a node group. A group has one at a time.

use aws_sdk_eks::operation::update_nodegroup_config::builders::UpdateNodegroupConfigFluentBuilder;
use aws_sdk_eks::types::{
    NodegroupScalingConfig, NodegroupUpdateConfig, NodegroupUpdateStrategies, UpdateLabelsPayload,
    UpdateTaintsPayload,
};
use remuda_aws::spec::NodeRepair;
use remuda_model::generation::digest;
use remuda_provider::Fault;
use serde_json::{Value, json};

use super::Eks;
use crate::convert::signed;
use crate::fault::{CallError, Called};
use crate::nodegroup::metadata::NodeMetadata;
use crate::nodegroup::outcome::UpdateOutcome;
use crate::nodegroup::{Nodegroup, Pace, repair};

/// How EKS refuses a second update, or a name that is taken.
pub(crate) const IN_USE: &[&str] = &["ResourceInUse"];
const MOST_REPLAYS: u32 = 50;

/// A change that replaces no node.
#[derive(Debug, serde::Serialize)]
pub(crate) enum ConfigChange {
    NodeMetadata {
        added: NodeMetadata,
        removed: NodeMetadata,
    },
    /// Only those that are given.
    Sizes {
        min: Option<u32>,
        desired: Option<u32>,
        max: Option<u32>,
    },
    Pace(Pace),
    Repair(NodeRepair),
}

/// The client request tokens for a request, in order. A run that was killed repeats its first, and EKS replays its
/// answer. The next is for when that answer is about an earlier request that was the same in every way.
pub(crate) fn tokens(request: Value) -> impl Iterator<Item = String> {
    (0..MOST_REPLAYS).map(move |attempt| digest(format!("{request}\n{attempt}").as_bytes(), 64))
}

/// A fault for when [`tokens`] run out.
pub(crate) fn tokens_exhausted(group: &str) -> Fault {
    Fault::Fatal(format!(
        "EKS answers every request for group {group} as it did an earlier one; try again later"
    ))
}

/// A fault for an update that was refused because another is under way.
pub(crate) fn in_use(group: &Nodegroup) -> Fault {
    Fault::Conflict(format!("group {} is being updated", group.id()))
}

/// Whether EKS has refused a request for the sake of something that these words name.
pub(crate) fn is_rejected_for(failure: &CallError, words: &str) -> bool {
    failure.code().starts_with("InvalidParameter")
        && failure.detail().to_lowercase().contains(words)
}

impl Eks<'_> {
    /// Starts a change. Is a conflict while another update is under way.
    pub(super) async fn update(
        &mut self,
        group: &Nodegroup,
        change: ConfigChange,
    ) -> Result<(), Fault> {
        if let Some(failure) = self.recent.failures.get(&group.name) {
            return Err(Fault::Fatal(format!(
                "EKS failed to update group {}. {failure}",
                group.id()
            )));
        }
        let call = self
            .session
            .aws
            .eks
            .update_nodegroup_config()
            .cluster_name(&self.session.cluster.name);
        let call = change.add_to(call.nodegroup_name(&group.name));
        for token in tokens(json!([group.arn, group.modified, change])) {
            let reply = call.clone().client_request_token(token).send().await;
            let reply = reply
                .called_unless("eks:UpdateNodegroupConfig", IN_USE)?
                .ok_or_else(|| in_use(group))?;
            match reply
                .update
                .map(|update| (UpdateOutcome::of(&update), update.id))
            {
                Some((UpdateOutcome::Failed(_), _)) => continue,
                Some((UpdateOutcome::Running, Some(id))) => {
                    _ = self.recent.updates.insert(group.name.clone(), id)
                }
                _ => {}
            }
            return Ok(());
        }
        Err(tokens_exhausted(&group.id()))
    }

    /// Whether a change that this process started is still under way.
    pub(super) async fn follow_update(&mut self, name: &str) -> Result<bool, Fault> {
        let Some(id) = self.recent.updates.get(name) else {
            return Ok(false);
        };
        match UpdateOutcome::read(self.session, name, id).await? {
            Some(UpdateOutcome::Running) => return Ok(true),
            Some(UpdateOutcome::Failed(why)) => {
                _ = self.recent.failures.insert(name.to_owned(), why)
            }
            Some(UpdateOutcome::Succeeded) | None => {}
        }
        self.recent.updates.remove(name);
        Ok(false)
    }
}

impl ConfigChange {
    fn add_to(
        &self,
        call: UpdateNodegroupConfigFluentBuilder,
    ) -> UpdateNodegroupConfigFluentBuilder {
        match self {
            // EKS refuses a payload, or a part of one, that is empty.
            ConfigChange::NodeMetadata { added, removed } => {
                let add =
                    (!added.labels.is_empty()).then(|| added.labels.clone().into_iter().collect());
                let remove =
                    (!removed.labels.is_empty()).then(|| removed.labels.keys().cloned().collect());
                let labels = (add.is_some() || remove.is_some()).then(|| {
                    UpdateLabelsPayload::builder()
                        .set_add_or_update_labels(add)
                        .set_remove_labels(remove)
                });
                let add = added.sdk_taints();
                let remove = removed.sdk_taints();
                let taints = (add.is_some() || remove.is_some()).then(|| {
                    UpdateTaintsPayload::builder()
                        .set_add_or_update_taints(add)
                        .set_remove_taints(remove)
                });
                call.set_labels(labels.map(|builder| builder.build()))
                    .set_taints(taints.map(|builder| builder.build()))
            }
            ConfigChange::Sizes { min, desired, max } => {
                let sizes = NodegroupScalingConfig::builder()
                    .set_min_size(min.map(signed))
                    .set_max_size(max.map(signed));
                call.scaling_config(sizes.set_desired_size(desired.map(signed)).build())
            }
            ConfigChange::Repair(wanted) => call.node_repair_config(repair::config(wanted)),
            ConfigChange::Pace(Pace {
                max_unavailable,
                surges,
            }) => {
                let strategy = if *surges {
                    NodegroupUpdateStrategies::Default
                } else {
                    NodegroupUpdateStrategies::Minimal
                };
                let config =
                    NodegroupUpdateConfig::builder().max_unavailable(signed(*max_unavailable));
                call.update_config(config.update_strategy(strategy).build())
            }
        }
    }
}
