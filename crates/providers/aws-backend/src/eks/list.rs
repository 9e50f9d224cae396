//! Adds the Fleet's node groups to a listing of Auto Scaling groups.

use remuda_model::cloud::{self, Inventory, Owned};
use remuda_provider::Fault;

use super::Eks;
use super::configure::stamp;
use crate::kind::NODEGROUP_PREFIX;
use crate::nodegroup::explain::{self, Issue};
use crate::nodegroup::{Nodegroup, NodegroupState};
use crate::scaling_group::{self, GroupSize};
use crate::tags;

impl Eks<'_> {
    /// Adds the groups under these node groups that a search by the Fleet's tags did not find.
    pub(crate) async fn add_untagged(
        &mut self,
        own: &[Nodegroup],
        found: &mut Vec<scaling_group::ScalingGroup>,
    ) -> Result<(), Fault> {
        for name in own.iter().filter_map(|group| group.scaling_group.as_ref()) {
            if found.iter().all(|group| group.name != *name) {
                found.extend(self.asg.read(name).await?);
            }
        }
        Ok(())
    }

    /// Puts each of the Fleet's node groups in the place of the Auto Scaling group under it.
    pub(crate) fn amend(
        &self,
        inventory: &mut Inventory,
        own: &[Nodegroup],
        scaling: &[scaling_group::ScalingGroup],
    ) -> Result<(), Fault> {
        let is_managed = |group: &mut cloud::Group| {
            group.owned.is_some() && group.id.starts_with(NODEGROUP_PREFIX)
        };
        let mut underneath: Vec<_> = inventory.groups.extract_if(.., is_managed).collect();
        for group in own {
            let scaling = scaling.iter().find(|scaling_group| {
                Some(&scaling_group.name) == group.scaling_group.as_ref()
                    && !scaling_group.is_deleting
            });
            let activity = underneath
                .extract_if(.., |other| other.id == group.id())
                .last()
                .and_then(|group| group.launch_error);
            let mut listed = listed(group, scaling, activity);
            listed
                .health
                .extend(self.recent.failures.get(&group.name).cloned());
            inventory.groups.push(listed);
        }
        match underneath.iter().find(|group| group.desired > 0) {
            None => Ok(()),
            Some(group) => Err(Fault::Transient(format!(
                "group {} lacks this Fleet's tags, which the Auto Scaling group under it has; \
                 put them back, or remove them there too",
                group.id
            ))),
        }
    }
}

/// `activity` is why Auto Scaling's latest launch failed.
fn listed(
    group: &Nodegroup,
    scaling: Option<&scaling_group::ScalingGroup>,
    activity: Option<String>,
) -> cloud::Group {
    let GroupSize { min, desired, max } = group.size_given(scaling);
    let is_short = scaling.map_or(0, scaling_group::ScalingGroup::live) < desired;
    let launch_error = match group.status {
        NodegroupState::CreateFailed => Some(explain::all(&group.issues)),
        _ => activity.or_else(|| {
            group
                .issues
                .iter()
                .find(|issue| is_short && issue.stops_launches())
                .map(Issue::sentences)
        }),
    };
    cloud::Group {
        keeps_template: false,
        id: group.id(),
        owned: Some(Owned {
            stamp: stamp(group, scaling).to_owned(),
            ..group.owned()
        }),
        desired,
        min,
        max,
        launch_error,
        settings: Vec::new(),
        busy: group.busy().map(str::to_owned),
        health: health(group),
        backend_update: group
            .backend_update
            .as_ref()
            .and_then(|backend_update| backend_update.listed()),
    }
}

pub(super) fn health(group: &Nodegroup) -> Vec<String> {
    let failed = match group.status {
        NodegroupState::CreateFailed => Some("EKS failed to create it.".to_owned()),
        NodegroupState::DeleteFailed => Some("EKS failed to delete it.".to_owned()),
        _ => None,
    };
    let mut dropped = tags::list(&group.tags, tags::BOOT_TAINTS);
    dropped.retain(|taint| group.taints.iter().all(|other| other.to_string() != *taint));
    let dropped = dropped.into_iter().map(|taint| {
        format!("New machines still get the taint {taint} from their user data, until the pool's nodes are replaced.")
    });
    failed
        .into_iter()
        .chain(group.issues.iter().map(Issue::sentences))
        .chain(dropped)
        .collect()
}
