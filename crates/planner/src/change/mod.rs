//! Judges manifests as if they were applied. Only what they bring counts, not what the cluster has anyway.

mod pods;

use std::collections::{BTreeMap, BTreeSet};

use remuda_model::api::{Budget, Object, OwnerKind};
use remuda_model::finding::{BlockReason, Blocker, Location, WarnReason, Warning};
use remuda_model::manifest::{Manifest, ManifestContent};
use remuda_model::phrase::subject;
use remuda_model::report::{Check, NodeVerdict};
use remuda_model::state::ClusterState;

use self::pods::Rollout;

/// What `judge` finds with the manifests and not without, each finding with the manifest that brings it.
pub fn new_findings(
    mut state: ClusterState,
    manifests: &[Manifest],
    judge: impl Fn(&mut ClusterState) -> Check,
) -> Check {
    let before = Findings::of(&mut state.clone(), &judge);
    let mut rollout = Rollout::new(&mut state, manifests);
    let changed =
        Vec::from_iter(in_order(manifests).filter(|manifest| apply(&mut rollout, manifest)));
    for manifest in &changed {
        match &manifest.content {
            ManifestContent::Other(Object::Budget(budget)) => rollout.strain(budget),
            // The quota controller has counted the old pods.
            ManifestContent::Controller(controller) => {
                let quotas = rollout
                    .state
                    .quotas
                    .get_mut(&controller.workload.key.namespace);
                quotas
                    .into_iter()
                    .flat_map(|all| all.values_mut())
                    .for_each(|quota| quota.used.clear());
            }
            _ => {}
        }
    }
    let Rollout {
        unplaced,
        added_nodes,
        notes,
        ..
    } = rollout;
    let Findings { mut check, owners } = Findings::of(&mut state, &judge);

    let old_blockers = BTreeSet::from_iter(
        before
            .blockers()
            .map(|found| blocker_key(found, &before.owners)),
    );
    let old_warnings = before.check.nodes.iter().flat_map(|node| &node.warnings);
    let old_warnings =
        BTreeSet::from_iter(old_warnings.map(|found| warning_key(found, &before.owners)));
    // On a node that is short of room as it is, a change only shuffles which pod finds none.
    let full = before
        .check
        .nodes
        .iter()
        .filter(|node| node.blockers.iter().any(is_for_room));
    let full = BTreeSet::from_iter(full.map(|node| &node.name).chain(&added_nodes));
    let locate = |cause: &str, pod: &Option<String>| {
        blame(
            &changed,
            manifests,
            cause,
            pod.as_ref().and_then(|pod| owners.get(pod)),
        )
    };
    check
        .nodes
        .extend((!unplaced.is_empty()).then(|| NodeVerdict {
            name: NO_NODE.to_owned(),
            blockers: unplaced,
            ..NodeVerdict::default()
        }));
    for node in &mut check.nodes {
        let was_full = full.contains(&node.name);
        node.blockers.retain(|found| {
            !(old_blockers.contains(&blocker_key(found, &owners)) || was_full && is_for_room(found))
        });
        node.warnings
            .retain(|found| !old_warnings.contains(&warning_key(found, &owners)));
        node.blockers
            .iter_mut()
            .filter(|found| found.reason != BlockReason::IncompleteInput)
            .for_each(|found| found.context.location = locate(&found.cause, &found.pod));
        node.warnings
            .iter_mut()
            .for_each(|found| found.location = locate(&found.cause, &found.pod));
        node.drainable = node.blockers.is_empty();
    }
    let unjudged = Vec::from_iter(manifests.iter().filter_map(not_judged));
    check
        .nodes
        .extend((!unjudged.is_empty()).then(|| NodeVerdict {
            name: NO_NODE.to_owned(),
            drainable: true,
            warnings: unjudged,
            ..NodeVerdict::default()
        }));
    let old = before
        .blockers()
        .filter(|found| found.reason != BlockReason::IncompleteInput);
    check.old_blockers = Some(BTreeSet::from_iter(old.map(|found| &found.cause)).len());
    check.assumptions.extend(notes);
    check
}

/// Stands in a report for the node of what has none.
const NO_NODE: &str = "(no node)";

fn not_judged(manifest: &Manifest) -> Option<Warning> {
    matches!(manifest.content, ManifestContent::CustomWorkload).then(|| Warning {
        reason: WarnReason::NotJudged,
        pod: None,
        node: None,
        cause: manifest.title.clone(),
        message: format!(
            "{} was not judged, as remuda does not know what pods its controller makes.",
            manifest.title
        ),
        fix: None,
        location: Some(Box::new(manifest.location.clone())),
    })
}

/// A check, and the workload of each pod that it may name.
struct Findings {
    check: Check,
    owners: BTreeMap<String, String>,
}

impl Findings {
    fn of(state: &mut ClusterState, judge: &impl Fn(&mut ClusterState) -> Check) -> Findings {
        let check = judge(state);
        let owners = state
            .pods()
            .map(|entry| (entry.pod.full_name(), subject(state, entry)))
            .collect();
        Findings { check, owners }
    }

    /// Without the gaps in the input, which leave a change as unjudged as they do the cluster.
    fn blockers(&self) -> impl Iterator<Item = &Blocker> {
        let all = self.check.nodes.iter().flat_map(|node| &node.blockers);
        all.filter(|found| found.reason != BlockReason::IncompleteInput)
    }
}

fn is_for_room(found: &Blocker) -> bool {
    found.context.needs_node || found.context.is_consequence
}

/// What makes two blockers the same, although pods have other names and nodes.
fn blocker_key(
    found: &Blocker,
    owners: &BTreeMap<String, String>,
) -> (BlockReason, Option<String>, Option<String>) {
    let owner = found.pod.as_ref().and_then(|pod| owners.get(pod)).cloned();
    // Which constraint a pod fails by depends on where the others are.
    let is_placement = found.context.needs_node || found.reason == BlockReason::Unschedulable;
    (
        found.reason,
        owner,
        (!is_placement).then(|| found.cause.clone()),
    )
}

fn warning_key(
    found: &Warning,
    owners: &BTreeMap<String, String>,
) -> (WarnReason, Option<String>, String) {
    (
        found.reason,
        found.pod.as_ref().and_then(|pod| owners.get(pod)).cloned(),
        found.cause.clone(),
    )
}

/// DaemonSets take their room before other pods, and autoscalers have the last word on a count.
fn in_order(manifests: &[Manifest]) -> impl Iterator<Item = &Manifest> {
    let mut all = Vec::from_iter(manifests);
    all.sort_by_key(|manifest| match &manifest.content {
        ManifestContent::Controller(controller)
            if controller.workload.key.kind == OwnerKind::DaemonSet =>
        {
            1
        }
        ManifestContent::Controller(_) | ManifestContent::Other(Object::Pod(_)) => 2,
        ManifestContent::Other(Object::Autoscaler(_)) => 3,
        _ => 0,
    });
    all.into_iter()
}

/// Returns whether it may have changed anything.
fn apply(rollout: &mut Rollout<'_>, manifest: &Manifest) -> bool {
    let object = match &manifest.content {
        ManifestContent::Controller(controller) => return rollout.follow(controller),
        ManifestContent::PriorityClass { .. } | ManifestContent::CustomWorkload => return false,
        ManifestContent::Other(object) => object,
    };
    let state = &mut *rollout.state;
    match object {
        Object::Pod(pod) => return rollout.add_bare(pod),
        Object::Autoscaler(autoscaler) => return rollout.autoscale(autoscaler),
        Object::Budget(budget) => {
            let as_written = |old: &Budget| Budget {
                status: None,
                owner: None,
                ..old.clone()
            };
            if state.budgets().any(|(_, old)| {
                old.budget.name == budget.name && as_written(&old.budget) == **budget
            }) {
                return false;
            }
            state.put_budget((**budget).clone());
        }
        // A manifest lacks what the cluster has filled in.
        Object::Quota(quota) => {
            let mut quota = quota.clone();
            if let Some(old) = state
                .quotas
                .get(&quota.namespace)
                .and_then(|all| all.get(&quota.name))
            {
                quota.used.clone_from(&old.used);
            }
            state.put(Object::Quota(quota));
        }
        Object::Claim(claim) if state.claim(&claim.namespace, &claim.name).is_some() => {
            return false;
        }
        Object::Volume(volume) if state.volumes.contains_key(&volume.name) => return false,
        Object::Node(_) | Object::Record(_) | Object::UnreadableRecord(_) => return false,
        other => state.put(other.clone()),
    }
    true
}

/// The manifest that brings a finding: its cause or its pod's workload, or else one that has taken room.
fn blame(
    changed: &[&Manifest],
    all: &[Manifest],
    cause: &str,
    owner: Option<&String>,
) -> Option<Box<Location>> {
    let is_cause = |manifest: &Manifest| {
        // Overlapping PDBs share one cause.
        let (kind, name) = manifest.title.split_once(' ').unwrap_or_default();
        cause.starts_with(kind) && cause.split(' ').any(|word| word == name)
    };
    let is_owner = |manifest: &Manifest| match &manifest.content {
        ManifestContent::Other(Object::Autoscaler(autoscaler)) => {
            owner == Some(&autoscaler.target.to_string())
        }
        _ => owner == Some(&manifest.title),
    };
    let is_controller =
        |manifest: &Manifest| matches!(manifest.content, ManifestContent::Controller(_));
    let tests: [&dyn Fn(&Manifest) -> bool; 3] = [&is_cause, &is_owner, &is_controller];
    let found = tests
        .iter()
        .find_map(|test| changed.iter().copied().find(|manifest| test(manifest)));
    found
        .or(changed.first().copied())
        .or(all.first())
        .map(|manifest| Box::new(manifest.location.clone()))
}
