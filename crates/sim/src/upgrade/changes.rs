//! Rehearses what another tool's plan would do to groups of nodes.

use std::collections::BTreeMap;

use remuda_model::amount::Amount;
use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::fleet::DrainPolicy;
use remuda_model::group_change::{GroupChange, Order, RollMethod};
use remuda_model::phrase::{blocker, comment, counted, subject};
use remuda_model::report::{Check, UpgradeOutcome};
use remuda_model::state::{ClusterState, NodeId};
use remuda_model::time::Time;
use remuda_planner::explain::{is_dispensable, leavers};

use super::platforms::{
    FORCED_UPDATE, MANAGED_DELETION, MANAGED_UPDATE, has_termination_handler, scaling_group,
};
use super::rehearse;
use super::roll::PoolRoll;

const ALL: Option<Amount> = Some(Amount::Percent(100));
const NONE: Option<Amount> = Some(Amount::Count(0));

fn roll_of(state: &ClusterState, change: &GroupChange, nodes: &[NodeId]) -> Option<PoolRoll> {
    let mut successor = change.successor.clone();
    let mut nodes = nodes.to_vec();
    let (platform, surge, at_once) = match change.method {
        RollMethod::NotRolled => return None,
        RollMethod::Shrink { to } => {
            // Any may be picked, so the fullest are.
            nodes.sort_by_key(|id| state.pods_on(*id).count());
            nodes.drain(..to.min(nodes.len()));
            successor.count = Some(0);
            (scaling_group(state, "Auto Scaling"), NONE, ALL)
        }
        RollMethod::ManagedUpdate {
            at_once,
            surges,
            forces,
        } => {
            let platform = if forces {
                FORCED_UPDATE
            } else {
                MANAGED_UPDATE
            };
            (platform, NONE.filter(|_| !surges), Some(at_once))
        }
        RollMethod::Refresh { at_once, surges } => (
            scaling_group(state, "instance refresh"),
            if surges { Some(at_once) } else { NONE },
            Some(at_once),
        ),
        RollMethod::Deletion {
            is_drained,
            successor: order,
        } => {
            successor.count = if order == Order::Never {
                Some(0)
            } else {
                successor.count
            };
            let platform = if is_drained {
                MANAGED_DELETION
            } else {
                scaling_group(state, "Auto Scaling")
            };
            (
                platform,
                if order == Order::Before { ALL } else { NONE },
                ALL,
            )
        }
    };
    (!nodes.is_empty()).then(|| PoolRoll {
        surge,
        at_once,
        successor,
        ..PoolRoll::new(change.address.clone(), platform, nodes)
    })
}

/// What a change does, as a sentence.
fn told(change: &GroupChange, nodes: usize, is_handled: bool) -> String {
    let (address, nodes) = (&change.address, counted(nodes, "node"));
    let cause = if change.causes.is_empty() {
        String::new()
    } else {
        format!(", for a change of {}", change.causes.join(", "))
    };
    match change.method {
        RollMethod::NotRolled => format!(
            "{address} is updated{cause}, and starts no instance refresh. Its machines stay until `remuda roll` replaces them."
        ),
        RollMethod::Shrink { to } => {
            format!("{address} shrinks from its {nodes} to {to}, and picks those that go itself.")
        }
        RollMethod::ManagedUpdate { .. } => {
            format!(
                "{address} is an update in place, but {} then rolls its {nodes}{cause}.",
                MANAGED_UPDATE.name
            )
        }
        RollMethod::Refresh { .. } => {
            let abrupt = if is_handled {
                ""
            } else {
                " No termination handler runs, so nothing drains a node first."
            };
            format!(
                "{address} is an update in place, but an instance refresh then rolls its {nodes}{cause}.{abrupt}"
            )
        }
        RollMethod::Deletion {
            successor: Order::Never,
            ..
        } => format!("{address} is deleted, and its {nodes} all at once."),
        RollMethod::Deletion {
            successor: Order::Before,
            ..
        } => format!(
            "{address} is replaced{cause}: the new group comes first, then its {nodes} all go at once."
        ),
        RollMethod::Deletion { .. } => format!(
            "{address} is replaced{cause}: its {nodes} all go at once, before the new group exists."
        ),
    }
}

/// The workloads with several pods and no PDB that have them all on nodes which go together.
fn outages(state: &ClusterState, nodes: &[NodeId], policy: &DrainPolicy) -> Vec<Blocker> {
    let mut by_workload = BTreeMap::<_, Vec<_>>::new();
    for entry in nodes.iter().flat_map(|id| leavers(state, *id, policy)) {
        let class = state.class(entry.class);
        let is_exposed =
            entry.pod.is_healthy() && class.budgets.is_empty() && !is_dispensable(state, entry);
        class
            .workload
            .filter(|_| is_exposed)
            .into_iter()
            .for_each(|id| by_workload.entry(id).or_default().push(entry));
    }
    by_workload
        .retain(|id, pods| pods.len() > 1 && pods.len() == state.workload(*id).healthy as usize);
    let outage = |pods: Vec<&remuda_model::state::PodEntry>| {
        let owner = subject(state, pods[0]);
        let message = format!(
            "All {} of {owner} go down together, as it has no PDB.",
            counted(pods.len(), "pod")
        );
        let fix = "remuda drain --help".to_owned()
            + &comment("add the new group beside the old, drain that, and then delete it");
        blocker(BlockReason::NotReady, &pods[0].pod, owner, message, fix)
    };
    by_workload.into_values().map(outage).collect()
}

/// Plays each change on its nodes. Every blocker is one that a change brings, and is told at that one's place.
pub fn roll_groups(
    state: ClusterState,
    now: Time,
    changes: &[(GroupChange, Vec<NodeId>)],
    policy: &DrainPolicy,
) -> Check {
    let rolls = changes.iter().filter(|(_, nodes)| !nodes.is_empty());
    let rolls = Vec::from_iter(rolls.filter_map(|(change, nodes)| roll_of(&state, change, nodes)));
    let is_handled = has_termination_handler(&state);
    let mut places = BTreeMap::new();
    let mut sudden = Vec::new();
    for (change, nodes) in changes {
        places.extend(
            nodes
                .iter()
                .filter_map(|id| Some((state.node(*id)?.name.clone(), change))),
        );
        if matches!(change.method, RollMethod::Deletion { .. }) {
            sudden.extend(outages(&state, nodes, policy));
        }
    }
    let mut check = if rolls.is_empty() {
        Check::default()
    } else {
        rehearse(state, now, &rolls, policy)
    };
    for node in &mut check.nodes {
        let Some(change) = places.get(&node.name) else {
            continue;
        };
        node.blockers
            .extend(sudden.extract_if(.., |found| found.node.as_ref() == Some(&node.name)));
        node.drainable = node.blockers.is_empty();
        node.blockers
            .iter_mut()
            .for_each(|found| found.context.location = Some(Box::new(change.location.clone())));
        node.warnings
            .iter_mut()
            .for_each(|found| found.location = Some(Box::new(change.location.clone())));
        for pool in check
            .pools
            .iter_mut()
            .filter(|pool| pool.name == change.address && pool.completes && !node.drainable)
        {
            (pool.completes, pool.outcome) = (false, UpgradeOutcome::Harms);
        }
    }
    check.changes = Some(
        changes
            .iter()
            .map(|(change, nodes)| told(change, nodes.len(), is_handled))
            .collect(),
    );
    check
}
