//! What an operator will do about a pod that has to leave. `check`, the rehearsal and the run all ask here.
//!
//! A PDB at zero does not prove that such a pod is stuck: the operator may promote a replica, delete the PDB, or move
//! the pod itself. Each operator is only data, a [`Protocol`].

mod wording;

use std::sync::LazyLock;

use remuda_model::api::{EvictionWatch, Labels, Volume, Webhook, Webhooks};
use remuda_model::finding::BlockReason;
use remuda_model::fleet::DrainPolicy;
use remuda_model::protocol::{OperatorAction, Protocol, Trigger};
use remuda_model::state::{ClassId, ClusterState, NodeId, PodEntry};

use crate::admission::{eviction_hooks, is_down};
use crate::explain::{has_closed_budget, names_of};
pub(crate) use wording::{bystanders, objection, owns_budget, remedy, takes_part, why_held};
pub use wording::{holding, undecided};

/// What is assumed of an operator that is known only by its webhook.
static STRANGER: LazyLock<Protocol> = LazyLock::new(|| Protocol {
    name: "an operator".to_owned(),
    pods: Labels::new(),
    group_by: None,
    runs_as: Vec::new(),
    webhooks: Vec::new(),
    trigger: Trigger::Eviction,
    action: OperatorAction::Restart,
    roles: None,
    failure_domain: Vec::new(),
    serves_node: false,
    seconds: 60,
    rebuild_seconds: 0,
    driver: None,
    remedy: String::new(),
});

/// Why an operator will not do its part.
#[derive(Debug, Clone, Copy)]
pub enum Obstacle<'a> {
    /// No workload has its name.
    Unseen,
    Down,
    NoWebhook,
    WebhookDown,
    NoReplica,
    /// It waits for this other pod.
    Unready(&'a PodEntry),
    /// A claim that two nodes cannot share rules out a migration.
    Unshared(&'a str),
    /// This pod stays on the node, and keeps one of the operator's volumes attached.
    Attached(&'a PodEntry),
    /// No other node is open, so none can hold a replica that counts.
    NoTwin,
}

/// The protocol that applies to a pod. One that an eviction triggers does not, without its webhook.
pub fn in_force<'a>(state: &'a ClusterState, pod: &PodEntry) -> Option<&'a Protocol> {
    let protocol = state.protocol_of(pod.class)?;
    let is_heard = protocol.trigger != Trigger::Eviction
        || own_hooks(state, pod, protocol).any(|hook| !is_down(state, hook));
    is_heard.then_some(protocol)
}

/// Whether the pod's operator does this.
pub fn does(state: &ClusterState, pod: &PodEntry, action: OperatorAction) -> bool {
    in_force(state, pod).is_some_and(|protocol| protocol.action == action)
}

/// Whether the user has accepted that a pod which cannot migrate is stopped. Accepting Jobs in general does not say so.
pub(crate) fn may_stop(state: &ClusterState, pod: &PodEntry, policy: &DrainPolicy) -> bool {
    policy
        .accept
        .name_any(BlockReason::RunningJob, &names_of(state, pod))
}

/// Whether any webhook sees an attempt to evict the pod.
pub fn is_watched(state: &ClusterState, pod: &PodEntry) -> bool {
    eviction_hooks(state, &pod.pod.template).next().is_some()
}

/// The operator that gets the pod past its PDB, with nothing in its way. The replicas on `is_drained` nodes count as
/// being on open ones, where they are about to be.
pub fn mover<'a>(
    state: &'a ClusterState,
    pod: &'a PodEntry,
    is_drained: &dyn Fn(NodeId) -> bool,
) -> Option<&'a Protocol> {
    match in_force(state, pod) {
        Some(protocol) => Some(protocol).filter(|protocol| {
            (passes_budget(protocol, pod) || frees_its_domain(state, pod, is_drained))
                && obstacle(state, pod, is_drained).is_none()
        }),
        None => strangers_hook(state, pod).map(|_| &*STRANGER),
    }
}

/// Whether the pod serves data on its node's own disks. It is down until that node is back, and cannot be replaced.
pub fn is_tied_to_disks(state: &ClusterState, pod: &PodEntry) -> bool {
    state.class(pod.class).is_pinned
        && state
            .protocol_of(pod.class)
            .is_some_and(|protocol| protocol.action == OperatorAction::Recover)
}

/// Whether the operator opens its PDBs for all that a drain takes, once the first has gone: they are of one domain.
fn frees_its_domain(
    state: &ClusterState,
    pod: &PodEntry,
    is_drained: &dyn Fn(NodeId) -> bool,
) -> bool {
    let is_taken = |other: &PodEntry| other.node.is_some_and(is_drained);
    is_tied_to_disks(state, pod)
        && is_taken(pod)
        && !has_closed_budget(state, pod)
        && members(state, pod)
            .all(|other| share_domain(state, pod.class, other.class) || !is_taken(other))
}

fn passes_budget(protocol: &Protocol, pod: &PodEntry) -> bool {
    match protocol.action {
        OperatorAction::SwitchOver => protocol.is_primary(&pod.pod.template.labels),
        OperatorAction::LiftBudget | OperatorAction::Restart | OperatorAction::Migrate => true,
        OperatorAction::Admit | OperatorAction::Recover => false,
    }
}

/// What keeps the pod's operator from doing its part.
pub fn obstacle<'a>(
    state: &'a ClusterState,
    pod: &'a PodEntry,
    is_drained: &dyn Fn(NodeId) -> bool,
) -> Option<Obstacle<'a>> {
    let protocol = state.protocol_of(pod.class)?;
    if in_force(state, pod).is_none() {
        return Some(match own_hooks(state, pod, protocol).next() {
            Some(_) => Obstacle::WebhookDown,
            None => Obstacle::NoWebhook,
        });
    }
    if passes_budget(protocol, pod) && !protocol.runs_as.is_empty() {
        match state
            .operators_of(pod.class)
            .map(|id| state.workload(id).healthy)
            .max()
        {
            Some(0) => return Some(Obstacle::Down),
            // A webhook that answers is evidence enough.
            None if protocol.trigger != Trigger::Eviction => return Some(Obstacle::Unseen),
            _ => {}
        }
    }
    let others = || members(state, pod).filter(|other| other.id != pod.id);
    let unready = || others().filter(|other| other.pod.is_active() && !other.pod.ready);
    match protocol.action {
        OperatorAction::SwitchOver if passes_budget(protocol, pod) => {
            let needs_all = protocol
                .roles
                .as_ref()
                .is_some_and(|roles| roles.needs_all_ready);
            let is_avoided = |other: &PodEntry| {
                let mut taints = other
                    .node
                    .and_then(|id| state.node(id))
                    .into_iter()
                    .flat_map(|node| &node.taints);
                taints.any(|taint| {
                    protocol
                        .roles
                        .iter()
                        .any(|roles| roles.avoids_taints.contains(&taint.key))
                })
            };
            let can_take_over = |other: &PodEntry| {
                other.pod.is_healthy()
                    && !is_avoided(other)
                    && (protocol.recreates()
                        || is_on_open_node(state, other)
                        || other.node.is_some_and(is_drained))
            };
            match unready().next() {
                Some(other) if needs_all || !others().any(can_take_over) => {
                    Some(Obstacle::Unready(other))
                }
                _ => (!protocol.recreates() && !others().any(can_take_over))
                    .then_some(Obstacle::NoReplica),
            }
        }
        OperatorAction::LiftBudget => {
            let driver = protocol.driver.as_ref()?;
            let is_its = |volume: &Volume| volume.driver.as_ref() == Some(driver);
            let keeps_one = |other: &&PodEntry| {
                let volume = |claim: &String| state.volume_of(&other.pod.template.namespace, claim);
                other.pod.is_active()
                    && state.class(other.class).stays_with_node
                    && other.pod.claims.iter().filter_map(volume).any(is_its)
            };
            let is_alone = state
                .nodes()
                .all(|(id, node)| node.unschedulable || Some(id) == pod.node);
            let lacks_twin = is_alone && state.volumes.values().any(is_its);
            state
                .pods_on(pod.node?)
                .find(keeps_one)
                .map(Obstacle::Attached)
                .or(lacks_twin.then_some(Obstacle::NoTwin))
        }
        OperatorAction::Restart if pod.pod.ready => unready().next().map(Obstacle::Unready),
        OperatorAction::Migrate => {
            let is_unshared = |name: &&String| {
                let modes = state
                    .claim(&pod.pod.template.namespace, name)
                    .map(|claim| &claim.access_modes);
                modes.is_some_and(|modes| {
                    !modes.is_empty() && modes.iter().all(|mode| mode.starts_with("ReadWriteOnce"))
                })
            };
            pod.pod
                .claims
                .iter()
                .find(is_unshared)
                .map(|name| Obstacle::Unshared(name))
        }
        // Where there is a PDB, the operator says through that whether a pod that is down matters.
        _ if has_domains(protocol)
            && pod.pod.ready
            && state.class(pod.class).budgets.is_empty() =>
        {
            unready()
                .find(|other| !share_domain(state, pod.class, other.class))
                .map(Obstacle::Unready)
        }
        _ => None,
    }
}

/// Whether a pod's node is not cordoned.
pub fn is_on_open_node(state: &ClusterState, pod: &PodEntry) -> bool {
    pod.node
        .and_then(|id| state.node(id))
        .is_some_and(|node| !node.unschedulable)
}

/// Whether two classes belong to one installation of one operator.
pub fn share_installation(state: &ClusterState, a: ClassId, b: ClassId) -> bool {
    let (one, other) = (state.class(a), state.class(b));
    one.protocol == other.protocol
        && one.template.namespace == other.template.namespace
        && state.protocol_of(a).is_some_and(|protocol| {
            protocol.installation(&one.template.labels)
                == protocol.installation(&other.template.labels)
        })
}

/// The classes of a class's installation.
pub(crate) fn installation(state: &ClusterState, class: ClassId) -> impl Iterator<Item = ClassId> {
    let neighbours = state
        .classes_in(&state.class(class).template.namespace)
        .iter()
        .copied();
    neighbours.filter(move |other| share_installation(state, class, *other))
}

/// The pods of a pod's installation that have not ended, with itself.
pub fn members<'a>(
    state: &'a ClusterState,
    pod: &PodEntry,
) -> impl Iterator<Item = &'a PodEntry> + use<'a> {
    installation(state, pod.class)
        .flat_map(|class| state.pods_of(class))
        .filter(|entry| !entry.pod.is_finished())
}

/// Whether its pods may be down in only one failure domain at a time.
pub(crate) fn has_domains(protocol: &Protocol) -> bool {
    protocol.action == OperatorAction::Recover || !protocol.failure_domain.is_empty()
}

fn domain(state: &ClusterState, class: ClassId) -> impl Iterator<Item = &String> {
    let keys = state
        .protocol_of(class)
        .into_iter()
        .flat_map(|protocol| &protocol.failure_domain);
    keys.filter_map(move |key| state.class(class).template.labels.get(key))
}

/// Whether two classes lie in one failure domain. Where labels name none, each pod is its own.
pub fn share_domain(state: &ClusterState, a: ClassId, b: ClassId) -> bool {
    domain(state, a).next().is_some() && domain(state, a).eq(domain(state, b))
}

/// How many levels of their failure domains two classes share, from the widest down.
pub(crate) fn closeness(state: &ClusterState, a: ClassId, b: ClassId) -> usize {
    domain(state, a)
        .zip(domain(state, b))
        .take_while(|(one, other)| one == other)
        .count()
}

fn belongs_to(protocol: &Protocol, (all, hook): (&Webhooks, &Webhook)) -> bool {
    let names = [&all.name, &hook.name, &hook.service_name];
    protocol
        .webhooks
        .iter()
        .any(|part| names.iter().any(|name| name.contains(part)))
}

fn own_hooks<'a>(
    state: &'a ClusterState,
    pod: &'a PodEntry,
    protocol: &'a Protocol,
) -> impl Iterator<Item = &'a Webhook> {
    eviction_hooks(state, &pod.pod.template)
        .filter(|found| belongs_to(protocol, *found))
        .map(|(_, hook)| hook)
}

/// The webhook of no known operator that may be why the pod's PDB is closed for good.
fn strangers_hook<'a>(state: &'a ClusterState, pod: &'a PodEntry) -> Option<&'a Webhook> {
    let mut hooks = eviction_hooks(state, &pod.pod.template).filter(|found| {
        found.1.evictions == EvictionWatch::Dedicated
            && state
                .protocols()
                .all(|(_, protocol)| !belongs_to(protocol, *found))
    });
    let (_, hook) = hooks.find(|(_, hook)| !is_down(state, hook))?;
    (in_force(state, pod).is_none() && has_closed_budget(state, pod)).then_some(hook)
}
