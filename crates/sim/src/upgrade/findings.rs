//! What an upgrade would lose or be stopped by, told of the nodes and pods that exist.

use std::collections::BTreeMap;

use remuda_model::api::Node;
use remuda_model::eviction::verdict;
use remuda_model::finding::{BlockReason, Blocker, Harm, WarnReason, Warning};
use remuda_model::fleet::DrainPolicy;
use remuda_model::gaps;
use remuda_model::names::DO_NOT_DISRUPT;
use remuda_model::phrase::{blocker, comment, kubectl, quote, subject};
use remuda_model::report::{NodeVerdict, UpgradeOutcome};
use remuda_model::schedule::{Placer, unlisted_volume};
use remuda_model::state::{ClusterState, NodeId, PodEntry, PodId, WorkloadId};
use remuda_model::time::Time;
use remuda_model::time::parse_duration;
use remuda_planner::check::behind_unready;
use remuda_planner::explain::{
    Hold, Warner, has_closed_budget, held_pods, is_dispensable, leavers, losses, refusal,
    standing_blockers, without_offer_to_wait,
};
use remuda_planner::operators::{holding, mover, undecided};
use rustc_hash::{FxHashMap, FxHashSet};

use super::platforms::{Platform, Surge};

#[derive(Clone, Default)]
pub(super) struct Findings {
    /// By UID, the loss of each pod on another node that nothing would replace, were it preempted.
    irreplaceable: Vec<(String, Blocker)>,
    verdicts: BTreeMap<NodeId, NodeVerdict>,
    skipped: FxHashSet<NodeId>,
    /// The UIDs of the pods that were there at the start.
    real: FxHashSet<String>,
    /// By workload index, how many pods had a node at the start.
    placed: Vec<usize>,
    /// The node of each real pod that was asked to leave, by its name.
    left: FxHashMap<String, NodeId>,
    /// The node and the name of each workload's real pod that was last asked to leave.
    asked: FxHashMap<WorkloadId, (NodeId, String)>,
    /// When each node's drain began.
    drained_since: FxHashMap<String, Time>,
}

impl Findings {
    /// What is known before any node is touched.
    pub(super) fn foresee<'p>(
        state: &ClusterState,
        pools: impl Iterator<Item = (&'p Platform, &'p [NodeId])>,
        policy: &DrainPolicy,
        now: Time,
    ) -> Findings {
        let mut findings = Findings {
            real: state.pods().map(|entry| entry.pod.uid.clone()).collect(),
            placed: state.workloads().map(|(id, _)| placed(state, id)).collect(),
            ..Findings::default()
        };
        let warner = Warner::new(state, policy);
        for (platform, nodes) in pools {
            for (id, node) in nodes.iter().filter_map(|id| Some((*id, state.node(*id)?))) {
                let pods = leavers(state, id, policy);
                let mut blockers = gaps::for_draining(state, &[id], &policy.accept);
                blockers.extend(
                    pods.iter()
                        .filter_map(|entry| unlisted_volume(state, entry)),
                );
                blockers.extend(pods.iter().filter_map(|entry| behind_unready(state, entry)));
                let (name, warnings) = (node.name.clone(), warner.about(&[id]));
                findings.verdicts.insert(
                    id,
                    NodeVerdict {
                        name,
                        pods: pods.len() as u32,
                        blockers,
                        warnings,
                        ..NodeVerdict::default()
                    },
                );
                if platform.when_stuck == UpgradeOutcome::Skips {
                    pods.iter()
                        .for_each(|entry| findings.note_if_skipped(state, platform, id, entry));
                    let marked = pods
                        .iter()
                        .filter_map(|entry| marked_pod(state, entry, now));
                    for found in marked_node(node).into_iter().chain(marked) {
                        findings.skipped.insert(id);
                        findings.add(id, ending(found, platform));
                    }
                }
            }
            findings.note_holds(state, platform, nodes, policy);
            let mut standing = standing_blockers(state, nodes, policy);
            standing.extend(undecided(state, nodes, policy));
            if platform.surge != Surge::InPlace {
                standing.extend(losses(state, nodes, None, &policy.accept));
            }
            for found in standing {
                let node = found
                    .node
                    .as_deref()
                    .and_then(|name| state.node_named(name));
                findings.add(node.map_or(nodes[0], |(id, _)| id), found);
            }
        }
        let stays = |entry: &&PodEntry| {
            entry
                .node
                .is_some_and(|id| !findings.verdicts.contains_key(&id))
        };
        findings.irreplaceable = state
            .pods()
            .filter(stays)
            .filter_map(|entry| Some((entry.pod.uid.clone(), lost_to_preemption(state, entry)?)))
            .collect();
        findings
    }

    /// Notes the pods that replacements have preempted for good, on the first of `nodes`.
    pub(super) fn note_preempted(&mut self, state: &ClusterState, nodes: &[NodeId]) {
        let Some(node) = nodes.first() else { return };
        let lost = Vec::from_iter(
            self.irreplaceable
                .extract_if(.., |(uid, _)| state.pod_id(uid).is_none()),
        );
        lost.into_iter()
            .for_each(|(_, found)| self.add(*node, found));
    }

    /// Whether it has found a blocker.
    pub(super) fn is_blocked(&self) -> bool {
        self.verdicts
            .values()
            .any(|verdict| !verdict.blockers.is_empty())
    }

    /// Karpenter asks for no eviction that a PDB would refuse, so it sets off no operator.
    fn note_if_skipped(
        &mut self,
        state: &ClusterState,
        platform: &Platform,
        id: NodeId,
        entry: &PodEntry,
    ) {
        let is_closed =
            has_closed_budget(state, entry) || state.class(entry.class).budgets.len() > 1;
        let Some(mut found) =
            refusal(state, entry, verdict(state, entry, |_| 0)).filter(|_| is_closed)
        else {
            return;
        };
        if let Some(protocol) = mover(state, entry, &|_| true) {
            found.message = format!(
                "The PDB of {} allows nothing until {} is set to work by a drain.",
                entry.pod.full_name(),
                protocol.name
            );
            let node = entry.pod.node.as_deref().unwrap_or_default();
            found.fix =
                format!("remuda drain {}", quote(node)) + &comment("then delete its NodeClaim");
        }
        self.skipped.insert(id);
        self.add(id, ending(found, platform));
    }

    fn note_holds(
        &mut self,
        state: &ClusterState,
        platform: &Platform,
        nodes: &[NodeId],
        policy: &DrainPolicy,
    ) {
        for (entry, hold) in held_pods(state, nodes, policy) {
            let Some(id) = entry.node else { continue };
            let unheeded = format!("{} does not wait for it.", platform.name);
            match hold {
                Hold::Marked if self.is_skipped(id) => {}
                Hold::Marked => {
                    let warning = Warning {
                        reason: WarnReason::DoNotEvict,
                        ..hold.blocker_ending(state, entry, &unheeded).accepted()
                    };
                    self.verdicts.entry(id).or_default().warnings.push(warning);
                }
                _ => self.add(id, hold.blocker_ending(state, entry, &unheeded)),
            }
        }
    }

    /// Adds a blocker, unless the node has it.
    fn add(&mut self, node: NodeId, found: Blocker) {
        let verdict = self.verdicts.entry(node).or_default();
        let is_same = |other: &Blocker| {
            (other.reason, &other.pod, &other.cause) == (found.reason, &found.pod, &found.cause)
        };
        if !verdict.blockers.iter().any(is_same) {
            verdict.blockers.push(Blocker {
                node: Some(verdict.name.clone()),
                fix: without_offer_to_wait(&found.fix).to_owned(),
                ..found
            });
        }
    }

    pub(super) fn is_skipped(&self, node: NodeId) -> bool {
        self.skipped.contains(&node)
    }

    /// Notes that a pod is asked to leave.
    pub(super) fn note_asked(&mut self, state: &ClusterState, entry: &PodEntry, now: Time) {
        self.drained_since
            .entry(entry.pod.node.clone().unwrap_or_default())
            .or_insert(now);
        if let Some((workload, node)) = state.class(entry.class).workload.zip(entry.node)
            && self.real.contains(&entry.pod.uid)
        {
            self.asked.insert(workload, (node, entry.pod.full_name()));
            self.left.insert(entry.pod.full_name(), node);
        }
    }

    /// Whether a pod has landed on its node since that one's drain began.
    pub(super) fn has_come_back(&self, entry: &PodEntry) -> bool {
        let since = entry
            .pod
            .node
            .as_ref()
            .and_then(|name| self.drained_since.get(name));
        since.is_some_and(|since| {
            !self.real.contains(&entry.pod.uid) && entry.pod.scheduled_at >= Some(*since)
        })
    }

    /// A finding about a replacement, told of the pod that it replaces.
    fn of_real_pod(
        &self,
        state: &ClusterState,
        entry: &PodEntry,
        found: Blocker,
    ) -> (Option<NodeId>, Blocker) {
        // A StatefulSet's replacement has its pod's name.
        if let Some(node) = self.left.get(&entry.pod.full_name()) {
            return (Some(*node), found);
        }
        let asked = state
            .class(entry.class)
            .workload
            .and_then(|id| self.asked.get(&id));
        match asked.filter(|_| !self.real.contains(&entry.pod.uid)) {
            Some((node, name)) => {
                let message = found.message.replace(&entry.pod.full_name(), name);
                let fix = found
                    .fix
                    .replace(&entry.pod.name, name.rsplit('/').next().unwrap_or(name));
                (
                    Some(*node),
                    Blocker {
                        pod: Some(name.clone()),
                        message,
                        fix,
                        ..found
                    },
                )
            }
            None => (entry.node, found),
        }
    }

    /// Notes the `wanted` replacements that have no node, on one of `nodes` if they have never had one.
    pub(super) fn note_unplaced(
        &mut self,
        state: &ClusterState,
        nodes: &[NodeId],
        wanted: impl Fn(&PodEntry) -> bool,
    ) {
        let mut placer = Placer::new(state);
        for entry in state.pending_pods().filter(|entry| wanted(entry)) {
            let class = state.class(entry.class);
            let is_worse_off = class
                .workload
                .is_some_and(|id| self.placed.get(id.index()) > Some(&placed(state, id)));
            if is_worse_off
                && !class.stays_with_node
                && !is_dispensable(state, entry)
                && !self.real.contains(&entry.pod.uid)
            {
                let (node, found) = self.of_real_pod(state, entry, placer.why_not(entry));
                let is_known = self
                    .verdicts
                    .values()
                    .flat_map(|verdict| &verdict.blockers)
                    .any(|other| other.pod == found.pod && other.reason == found.reason);
                node.or(nodes.first().copied())
                    .filter(|_| !is_known)
                    .into_iter()
                    .for_each(|node| self.add(node, found.clone()));
            }
        }
    }

    /// Notes why these pods are still on a node at its deadline. `is_only_slow` says that things are still moving.
    pub(super) fn note_stuck(
        &mut self,
        state: &ClusterState,
        platform: &Platform,
        node: NodeId,
        pods: &[PodId],
        is_only_slow: bool,
    ) {
        for entry in pods.iter().filter_map(|id| state.pod(*id)) {
            let budgets = &state.class(entry.class).budgets;
            let is_sibling = |other: &PodEntry| {
                state
                    .class(other.class)
                    .budgets
                    .iter()
                    .any(|id| budgets.contains(id))
            };
            self.note_unplaced(state, &[node], is_sibling);
            let lacks_sibling = state
                .pending_pods()
                .any(|other| is_sibling(other) && !self.real.contains(&other.pod.uid));
            let is_closed =
                has_closed_budget(state, entry) && mover(state, entry, &|_| false).is_none();
            let refused = refusal(state, entry, verdict(state, entry, |_| 0))
                .or_else(|| holding(state, entry));
            let mut found = refused
                .filter(|_| entry.pod.is_active() && (is_closed || lacks_sibling || !is_only_slow))
                .unwrap_or_else(|| too_slow(state, entry));
            found.context.is_consequence = lacks_sibling;
            let (own, found) = self.of_real_pod(state, entry, ending(found, platform));
            let own = own.unwrap_or(node);
            // What was foreseen is now told with what the platform does about it.
            let foreseen = &mut self.verdicts.entry(own).or_default().blockers;
            foreseen.retain(|other| (other.reason, &other.pod) != (found.reason, &found.pod));
            self.add(own, found);
        }
    }

    /// What the blockers of a pool's nodes make of an upgrade that nothing has stopped.
    pub(super) fn outcome_of(&self, nodes: &[NodeId]) -> UpgradeOutcome {
        let blockers = nodes
            .iter()
            .filter_map(|id| self.verdicts.get(id))
            .flat_map(|verdict| &verdict.blockers);
        match blockers.map(Blocker::harm).min() {
            None => UpgradeOutcome::Completes,
            Some(Harm::Blindness | Harm::Doubt) => UpgradeOutcome::Unknown,
            Some(_) => UpgradeOutcome::Harms,
        }
    }

    pub(super) fn into_verdicts(self) -> Vec<NodeVerdict> {
        let verdicts = self.verdicts.into_values();
        verdicts
            .map(|verdict| NodeVerdict {
                drainable: verdict.blockers.is_empty(),
                ..verdict
            })
            .collect()
    }
}

fn lost_to_preemption(state: &ClusterState, entry: &PodEntry) -> Option<Blocker> {
    let pod = &entry.pod;
    (pod.is_active()
        && pod.template.owner.is_none()
        && !pod.template.mirror
        && !is_dispensable(state, entry))
    .then(|| {
        let message = format!(
            "A moved pod fits only by preempting {}, which nothing would replace.",
            pod.full_name()
        );
        let fix = "kubectl get nodes".to_owned() + &comment("add a node with room for it");
        blocker(
            BlockReason::Unschedulable,
            pod,
            "preemption".to_owned(),
            message,
            fix,
        )
    })
}

fn marked_node(node: &Node) -> Option<Blocker> {
    node.do_not_disrupt.then(|| Blocker {
        reason: BlockReason::DoNotEvict,
        pod: None,
        node: Some(node.name.clone()),
        cause: format!("nodes annotated {DO_NOT_DISRUPT}"),
        message: format!("{} is annotated {DO_NOT_DISRUPT}.", node.name),
        fix: format!("kubectl describe node {}", quote(&node.name))
            + &comment("remove the annotation once it may go"),
        context: Default::default(),
    })
}

/// Karpenter heeds its annotation whatever remuda is told to accept. A duration runs from the pod's start.
fn marked_pod(state: &ClusterState, entry: &PodEntry, now: Time) -> Option<Blocker> {
    let pod = &entry.pod;
    let (key, value) = pod
        .template
        .annotations
        .iter()
        .find(|(key, _)| key.starts_with("karpenter.sh/do-not-"))?;
    let holds = parse_duration(value).map_or(value == "true", |span| {
        pod.created.is_none_or(|at| at + span > now)
    });
    let message = format!(
        "{} asks not to be evicted ({key}: {value}).",
        pod.full_name()
    );
    let fix = kubectl(&pod.template.namespace, "describe", "pod", &pod.name)
        + &comment("remove the annotation once it may go");
    (holds && pod.is_active()).then(|| {
        blocker(
            BlockReason::DoNotEvict,
            pod,
            subject(state, entry),
            message,
            fix,
        )
    })
}

fn placed(state: &ClusterState, id: WorkloadId) -> usize {
    state
        .pods_of_workload(id)
        .filter(|entry| entry.node.is_some() && entry.pod.is_active())
        .count()
}

fn ending(found: Blocker, platform: &Platform) -> Blocker {
    Blocker {
        message: format!("{} {}", found.message, platform.consequence),
        ..found
    }
}

fn too_slow(state: &ClusterState, entry: &PodEntry) -> Blocker {
    let (pod, name) = (&entry.pod, entry.pod.full_name());
    let (reason, message, advice) = match pod.deleted_by {
        Some(_) => (
            BlockReason::StuckTerminating,
            format!("{name} has not stopped by the deadline."),
            "shorten its preStop hook and grace period, or drain the node beforehand",
        ),
        None => (
            BlockReason::Timeout,
            format!(
                "{name} has not had its turn by the deadline, as the pods before it take so long to move."
            ),
            "drain the node beforehand, with remuda drain",
        ),
    };
    let fix = kubectl(&pod.template.namespace, "describe", "pod", &pod.name) + &comment(advice);
    blocker(reason, pod, subject(state, entry), message, fix)
}
