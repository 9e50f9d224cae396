//! An operator's part in a drain, in words.

use remuda_model::accept;
use remuda_model::api::Webhook;
use remuda_model::eviction::verdict;
use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::fleet::DrainPolicy;
use remuda_model::phrase::{blocker, comment, kubectl, quote};
use remuda_model::protocol::{OperatorAction, Protocol, Trigger};
use remuda_model::state::{ClusterState, NodeId, PodEntry};

use super::{Obstacle, in_force, mover, obstacle, strangers_hook};
use crate::admission::{eviction_hooks, is_down};
use crate::explain::{leavers, must_leave, names_of, operator_of, to_owner};

/// Such as `CloudNativePG db/orders`.
fn title(protocol: &Protocol, pod: &PodEntry) -> String {
    let template = &pod.pod.template;
    let Protocol { name, action, .. } = protocol;
    // A VM goes by a UID there.
    match protocol
        .installation(&template.labels)
        .filter(|_| *action != OperatorAction::Migrate)
    {
        Some(installation) => format!("{name} {}/{installation}", template.namespace),
        None => format!("{name} in {}", template.namespace),
    }
}

/// The cause and the message of the warning that an operator takes part in moving this pod, if one does.
pub(crate) fn takes_part(state: &ClusterState, pod: &PodEntry) -> Option<(String, String)> {
    let protocol = in_force(state, pod).filter(|_| obstacle(state, pod, &|_| true).is_none())?;
    let (operator, name) = (&protocol.name, pod.pod.full_name());
    let is_alone = || super::members(state, pod).nth(1).is_none();
    let message = match protocol.action {
        OperatorAction::SwitchOver if !protocol.is_primary(&pod.pod.template.labels) => {
            return None;
        }
        OperatorAction::SwitchOver if is_alone() => format!(
            "{operator} deletes {name} and makes it again, as it has no replica. It is down meanwhile."
        ),
        OperatorAction::SwitchOver => format!(
            "{name} is a primary. {operator} promotes a replica before it can go, which interrupts writes for a moment."
        ),
        OperatorAction::LiftBudget => format!(
            "{operator} deletes the PDB of {name} once the node can be spared, which only it can tell. If it does not: {}.",
            protocol.remedy
        ),
        OperatorAction::Restart => format!(
            "{operator} answers the eviction of {name} by restarting that pod itself, when it deems that safe."
        ),
        OperatorAction::Migrate => format!(
            "{operator} is assumed to migrate {name}. remuda asks first, and evicts none that would be stopped, unless you accept that by its name. Other tools do."
        ),
        OperatorAction::Admit => {
            format!("{operator} decides when {name} may go, by rules that no PDB shows.")
        }
        OperatorAction::Recover if super::is_tied_to_disks(state, pod) => format!(
            "{name} cannot move, so it is down until its node is uncordoned. {operator} holds the other failure domains meanwhile."
        ),
        OperatorAction::Recover => format!(
            "After {name} has moved, {operator} holds the next failure domain until the data has recovered. That can take long."
        ),
    };
    Some((title(protocol, pod), message))
}

/// A sentence on why the pod's operator does not let it go. Empty if it has none.
pub(crate) fn why_held(state: &ClusterState, pod: &PodEntry) -> String {
    let Some(protocol) = state.protocol_of(pod.class) else {
        let asked =
            |hook: &Webhook| format!(" The operator of webhook {} has not moved it.", hook.name);
        return strangers_hook(state, pod).map(asked).unwrap_or_default();
    };
    let operator = &protocol.name;
    let found = obstacle(state, pod, &|_| true).or_else(|| obstacle(state, pod, &|_| false));
    match (found, protocol.action) {
        (Some(Obstacle::Unseen), _) => {
            format!(" {operator} would see to that, but it was not found in the cluster.")
        }
        (Some(Obstacle::Down), _) => {
            format!(" {operator} would see to that, but it has no ready pod.")
        }
        (Some(Obstacle::NoWebhook), _) => {
            format!(" {operator} acts through a webhook on pods/eviction, and none was found.")
        }
        (Some(Obstacle::WebhookDown), _) => {
            format!(" {operator} acts through a webhook on pods/eviction, which has no ready pod.")
        }
        (Some(Obstacle::NoReplica), _) => {
            format!(" {operator} has no replica on an open node to promote.")
        }
        (Some(Obstacle::Unready(other)), _) => format!(
            " {operator} waits for {}, which is not ready.",
            other.pod.name
        ),
        (Some(Obstacle::Unshared(claim)), _) => {
            format!(" {operator} cannot migrate it, as two nodes cannot share its claim {claim}.")
        }
        (Some(Obstacle::Attached(other)), _) => {
            format!(
                " {operator} keeps it while {}, which stays on the node, has a volume attached.",
                other.pod.full_name()
            )
        }
        (Some(Obstacle::NoTwin), _) => format!(
            " {operator} needs a replica on another node that is not cordoned, and all are."
        ),
        (None, OperatorAction::Recover) => {
            format!(" {operator} keeps its PDBs closed until the data has recovered.")
        }
        (None, _) => format!(" {operator} has not let it go."),
    }
}

/// The fix for a pod that its operator holds. It never loosens a PDB, which guards data and would be put back.
pub(crate) fn remedy(state: &ClusterState, pod: &PodEntry) -> Option<String> {
    let protocol = state.protocol_of(pod.class)?;
    let namespace = &pod.pod.template.namespace;
    let advice = match obstacle(state, pod, &|_| true) {
        Some(Obstacle::Down) => "get the operator running first",
        _ if protocol.remedy.is_empty() => "read the log of its operator",
        _ => &protocol.remedy,
    };
    let mut budgets = state.class(pod.class).budgets.iter();
    let owner = budgets
        .find_map(|id| state.budget(*id).budget.owner.clone())
        .or_else(|| operator_of(state, pod.class));
    Some(match owner {
        Some(owner) => to_owner(namespace, &owner, advice),
        None => kubectl(namespace, "describe", "pod", &pod.pod.name) + &comment(advice),
    })
}

/// Whether a PDB over the pod may be its operator's. One that decides in a webhook keeps none.
pub(crate) fn owns_budget(state: &ClusterState, pod: &PodEntry) -> bool {
    state
        .protocol_of(pod.class)
        .is_none_or(|protocol| protocol.action != OperatorAction::Admit)
}

/// The pods that are to stay on these nodes, but whose operators act on a cordon, and would take them down.
pub(crate) fn bystanders(
    state: &ClusterState,
    nodes: &[NodeId],
    policy: &DrainPolicy,
) -> Vec<Blocker> {
    let of_pod = |pod: &PodEntry| {
        let protocol =
            mover(state, pod, &|_| true).filter(|protocol| protocol.trigger == Trigger::Cordon)?;
        let is_spared = |other: &PodEntry| {
            other.pod.is_healthy() && other.node.is_some_and(|id| !nodes.contains(&id))
        };
        let deletes = protocol.action == OperatorAction::Restart
            || protocol.recreates() && !super::members(state, pod).any(is_spared);
        let message = format!(
            "--pod-selector leaves out {}, but {} deletes a pod once that node is cordoned.",
            pod.pod.full_name(),
            protocol.name
        );
        let fix = kubectl(
            &pod.pod.template.namespace,
            "describe",
            "pod",
            &pod.pod.name,
        ) + &comment("select it too, so that its move is checked");
        deletes.then(|| {
            blocker(
                BlockReason::Prerequisite,
                &pod.pod,
                title(protocol, pod),
                message,
                fix,
            )
        })
    };
    let pods = nodes
        .iter()
        .filter(|_| policy.pod_selector.is_some())
        .flat_map(|id| state.pods_on(*id));
    pods.filter(|pod| pod.pod.is_active() && !must_leave(state, pod, policy))
        .filter_map(of_pod)
        .collect()
}

/// The blocker of a primary whose operator has had its one try, as someone else has cordoned its node.
fn missed_chance(state: &ClusterState, pod: &PodEntry, protocol: &Protocol) -> Option<Blocker> {
    let node = state
        .node(pod.node?)
        .filter(|node| node.unschedulable && node.marks.is_none())?;
    protocol
        .roles
        .as_ref()
        .filter(|roles| roles.tries_once && protocol.is_primary(&pod.pod.template.labels))?;
    let message = format!(
        "{} is still the primary on cordoned {}, and {} tries only at the moment of a cordon.",
        pod.pod.full_name(),
        node.name,
        protocol.name
    );
    let fix = format!("kubectl uncordon {}", quote(&node.name)) + &comment("then drain it again");
    Some(blocker(
        BlockReason::EvictionRefused,
        &pod.pod,
        title(protocol, pod),
        message,
        fix,
    ))
}

/// The blocker of a pod that its operator holds, and no PDB does.
pub fn holding(state: &ClusterState, pod: &PodEntry) -> Option<Blocker> {
    let message = format!(
        "{} cannot be evicted.{}",
        pod.pod.full_name(),
        why_held(state, pod)
    );
    let cause = title(state.protocol_of(pod.class)?, pod);
    Some(blocker(
        BlockReason::EvictionRefused,
        &pod.pod,
        cause,
        message,
        remedy(state, pod)?,
    ))
}

/// What would refuse the pod's eviction for good, whatever its PDB allows.
pub(crate) fn objection(
    state: &ClusterState,
    pod: &PodEntry,
    policy: &DrainPolicy,
) -> Option<Blocker> {
    if policy.disable_eviction || !pod.pod.is_active() {
        return None;
    }
    let mut hooks = eviction_hooks(state, &pod.pod.template);
    if let Some((all, hook)) = hooks.find(|(_, hook)| hook.fails_closed && is_down(state, hook)) {
        let message = format!(
            "{} cannot be evicted: webhook {} sees every eviction, fails closed, and has no ready pod.",
            pod.pod.full_name(),
            hook.name
        );
        let fix = format!(
            "kubectl -n {} get pods,services -o wide",
            quote(&hook.service_namespace)
        ) + &comment("get a pod of that webhook ready first");
        let reason = if hook.has_conditions {
            BlockReason::Unknown
        } else {
            BlockReason::EvictionRefused
        };
        return Some(blocker(reason, &pod.pod, all.title(), message, fix));
    }
    let protocol = in_force(state, pod)?;
    if let Some(found) = missed_chance(state, pod, protocol) {
        return Some(found);
    }
    let may_stop =
        protocol.action == OperatorAction::Migrate && super::may_stop(state, pod, policy);
    let holds_by_budget = matches!(
        protocol.action,
        OperatorAction::SwitchOver | OperatorAction::LiftBudget
    ) || !verdict(state, pod, |_| 0).allows();
    obstacle(state, pod, &|_| true).filter(|_| !may_stop && !holds_by_budget)?;
    holding(state, pod)
}

/// The pods on these nodes that only an unknown operator can move. A run asks it, and waits.
pub fn undecided(state: &ClusterState, nodes: &[NodeId], policy: &DrainPolicy) -> Vec<Blocker> {
    let mut hooks = state.webhooks.values().flat_map(|all| &all.hooks);
    if policy.disable_eviction || !hooks.any(|hook| hook.sees_evictions()) {
        return Vec::new();
    }
    let of_pod = |pod: &PodEntry| {
        let hook = strangers_hook(state, pod)?;
        let budget = state
            .budget(*state.class(pod.class).budgets.first()?)
            .budget
            .full_name();
        let reason = BlockReason::OperatorDecides;
        if policy.accept.cover(reason, || {
            names_of(state, pod).into_iter().chain([budget.clone()])
        }) {
            return None;
        }
        let message = format!(
            "The PDB of {} allows no disruption, but webhook {} sees evictions, and its operator may move the pod when asked. A run asks, and waits until its deadline.",
            pod.pod.full_name(),
            hook.name
        );
        let fix = accept::fix(
            reason,
            &budget,
            "if it does, or describe it as remuda render operators shows",
        );
        Some(blocker(
            reason,
            &pod.pod,
            format!("PodDisruptionBudget {budget}"),
            message,
            fix,
        ))
    };
    nodes
        .iter()
        .flat_map(|node| leavers(state, *node, policy))
        .filter_map(of_pod)
        .collect()
}
