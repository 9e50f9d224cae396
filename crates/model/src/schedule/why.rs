//! Says why a pod fits no node, and what would help.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::Placer;
use super::filter::{ClaimProblem, Misfit, Needs};
use crate::api::{AffinityTerm, Node, PodTemplate, Resources, format_quantity};
use crate::finding::{BlockReason, Blocker};
use crate::phrase::{blocker, comment, kubectl, owner_name, quote, subject};
use crate::state::{ClusterState, PodEntry};

/// The nodes that one constraint refused.
struct Refused<'n> {
    misfit: Misfit<'n>,
    example: &'n Node,
    nodes: usize,
}

impl<'a> Placer<'a> {
    /// Why the pod fits no node. The cause is the constraint that stops it where it comes closest to fitting.
    pub fn why_not(&mut self, pod: &PodEntry) -> Blocker {
        let before = self.checkpoint();
        self.vacate(pod);
        self.refresh_trees(true);
        let (state, refusals) = (self.state, self.refusals(pod));
        self.roll_back(before);
        let counts: Vec<String> = refusals.values().rev().map(|it| it.count(state)).collect();
        let closest = refusals.iter().min_by_key(|((stage, _), it)| Reverse((*stage, it.nodes))).map(|it| it.1);
        let (cause, fix) = closest.map_or_else(no_other_node, |it| (it.cause(state, pod), it.fix(state, pod)));
        let detail = if counts.is_empty() { "there is no other node".to_owned() } else { counts.join(", ") };
        let message = format!("No node fits {}: {detail}.", pod.pod.full_name());
        blocker(BlockReason::Unschedulable, &pod.pod, cause, message, fix)
    }

    /// Counts the nodes by the first filter that refuses each, taking whole cohorts and subtrees where it can.
    fn refusals<'n>(&self, pod: &'n PodEntry) -> BTreeMap<(u8, &'n str), Refused<'n>>
    where
        'a: 'n,
    {
        let (state, needs) = (self.state, Needs::new(self, pod, None));
        let mut refusals = BTreeMap::new();
        let mut count = |misfit: Misfit<'n>, example, nodes: usize| {
            refusals.entry(misfit.key()).or_insert(Refused { misfit, example, nodes: 0 }).nodes += nodes;
        };
        // The trees know nothing of the room on these nodes, so they are counted apart.
        let (cordoned, none) = (&self.overlay.cordoned, BTreeSet::new());
        let mut sites = cordoned.iter().filter_map(|id| self.site(*id));
        if needs.class.tolerates_cordon {
            sites.for_each(|site| self.filter(&needs, site).unwrap_or_else(|misfit| count(misfit, site.node, 1)));
        } else if let Some(site) = sites.next() {
            count(Misfit::Cordoned, site.node, cordoned.len());
        }
        for (index, cohort) in state.layout.cohorts().iter().enumerate() {
            let closed = self.overlay.closed.get(&index).unwrap_or(&none);
            if closed.len() == cohort.tree.members().len() {
                continue;
            }
            let mut slot = 0;
            while let Some(site) = cohort.tree.members().get(slot).and_then(|id| self.site(*id)) {
                let misfit = self.filter(&needs, site).err().filter(|_| !closed.contains(&slot));
                let left = cohort.tree.members().len() - slot;
                let run = match misfit {
                    Some(Misfit::Resource(name)) if needs.is_decided_by_cohort(state) => {
                        self.run_lacking(index, slot, name, &needs.class.requests).min(left)
                    }
                    Some(it) if it.precedes_room() && it.holds_for_cohort(state, &needs, site.node) => left,
                    _ => 1,
                };
                if let Some(misfit) = misfit {
                    count(misfit, site.node, run - closed.range(slot..slot + run).count());
                }
                slot += run;
            }
        }
        refusals
    }

    /// The size of the largest subtree that starts at a slot and has no node with enough of a resource.
    fn run_lacking(&self, cohort: usize, slot: usize, name: &str, requests: &Resources) -> usize {
        let tree = &self.state.layout.cohorts()[cohort].tree;
        let (mut at, mut width) = (tree.leaf(slot), 1);
        while at % 2 == 0 && self.room_in_tree(cohort, at / 2).lacks(name, requests) {
            (at, width) = (at / 2, 2 * width);
        }
        width
    }
}

fn no_other_node() -> (String, String) {
    ("no other schedulable node".to_owned(), "kubectl get nodes  # uncordon a node, or add one".to_owned())
}

impl<'n> Misfit<'n> {
    fn precedes_room(self) -> bool {
        self.key() < Misfit::Resource("").key()
    }

    /// How far the node got through the filters, and what tells this refusal from others at that stage.
    fn key(self) -> (u8, &'n str) {
        match self {
            Misfit::Cordoned => (0, ""),
            Misfit::NotReady => (1, ""),
            Misfit::Taint(taint) => (2, &taint.key),
            Misfit::Selector => (3, ""),
            Misfit::Claim { claim, .. } => (4, claim),
            Misfit::Volume { claim, .. } => (5, claim),
            Misfit::DiskInUse(disk) => (6, disk),
            Misfit::HostPort(_) => (6, ""),
            Misfit::Resource(name) => (7, name),
            Misfit::AttachLimit(driver) => (8, driver),
            Misfit::NoTopologyLabel(key) => (9, key),
            Misfit::Spread(spread) => (10, &spread.topology_key),
            Misfit::Affinity(term) => (11, &term.topology_key),
            Misfit::AntiAffinity(term) => (12, &term.topology_key),
            Misfit::Repelled { key, .. } => (13, key),
        }
    }
}

impl Refused<'_> {
    /// Such as `3 nodes have too little cpu`.
    fn count(&self, state: &ClusterState) -> String {
        let (noun, is, has) = if self.nodes == 1 { ("node", "is", "has") } else { ("nodes", "are", "have") };
        let what = match self.misfit {
            Misfit::Cordoned => format!("{is} cordoned"),
            Misfit::NotReady => format!("{is} not Ready"),
            Misfit::Taint(taint) => format!("{has} the taint {taint}"),
            Misfit::Selector => format!("{is} outside its node selector or affinity"),
            Misfit::Claim { claim, problem } => {
                let problem = match problem {
                    ClaimProblem::Deleting => "is being deleted",
                    ClaimProblem::Unbound => "is not bound",
                    ClaimProblem::Taken => "is ReadWriteOncePod and in use",
                };
                format!("cannot mount claim {claim}, which {problem}")
            }
            Misfit::Volume { claim, .. } => format!("cannot reach the volume of claim {claim}"),
            Misfit::DiskInUse(disk) => format!("{has} disk {disk} in use"),
            Misfit::HostPort(port) => format!("{has} host port {}/{} in use", port.port, port.protocol),
            Misfit::Resource("pods") => format!("{has} no pod slot left"),
            Misfit::Resource(name) => format!("{has} too little free {name}"),
            Misfit::AttachLimit(driver) => format!("cannot attach another {driver} volume"),
            Misfit::NoTopologyLabel(key) => format!("{has} no {key} label"),
            Misfit::Spread(it) => {
                format!("would skew its spread over {} by more than {}", it.topology_key, it.max_skew)
            }
            Misfit::Affinity(term) => format!("{has} no pod with {}", neighbour(term)),
            Misfit::AntiAffinity(term) => format!("already {has} a pod with {}", neighbour(term)),
            Misfit::Repelled { by, .. } => format!("{is} barred by the anti-affinity of {}", owner_name(state, by)),
        };
        format!("{} {noun} {what}", self.nodes)
    }

    fn cause(&self, state: &ClusterState, pod: &PodEntry) -> String {
        let (namespace, owner) = (&pod.pod.template.namespace, subject(state, pod));
        match self.misfit {
            Misfit::Cordoned | Misfit::NotReady => no_other_node().0,
            Misfit::Taint(taint) => format!("taint {taint}"),
            Misfit::Selector => format!("node selector of {owner}"),
            Misfit::Claim { claim, .. } | Misfit::Volume { claim, .. } => {
                format!("PersistentVolumeClaim {namespace}/{claim}")
            }
            Misfit::DiskInUse(disk) => format!("disk {disk}"),
            Misfit::HostPort(port) => format!("host port {}/{}", port.port, port.protocol),
            Misfit::Resource("pods") => "too few pod slots".to_owned(),
            Misfit::Resource(name) => format!("too little free {name}"),
            Misfit::AttachLimit(driver) => format!("attach limit of {driver}"),
            Misfit::NoTopologyLabel(key) => format!("missing node label {key}"),
            Misfit::Spread(_) => format!("topology spread of {owner}"),
            Misfit::Affinity(_) => format!("pod affinity of {owner}"),
            Misfit::AntiAffinity(_) => format!("pod anti-affinity of {owner}"),
            Misfit::Repelled { by, .. } => format!("pod anti-affinity of {}", owner_name(state, by)),
        }
    }

    fn fix(&self, state: &ClusterState, pod: &PodEntry) -> String {
        let (template, node) = (&*pod.pod.template, quote(&self.example.name));
        let add_node = |which: &str| format!("kubectl describe node {node}{}", comment(&format!("add a node {which}")));
        // Taints, spreads and anti-affinity are there to protect something, so no fix lifts one.
        match self.misfit {
            Misfit::Cordoned | Misfit::NotReady => no_other_node().1,
            Misfit::Taint(taint) => add_node(&format!("without the taint {taint}")),
            Misfit::Selector => format!(
                "kubectl get nodes --show-labels{}",
                comment(&format!("add a node with {}", wanted_labels(template)))
            ),
            Misfit::Claim { claim, .. } => kubectl(&template.namespace, "describe", "pvc", claim),
            Misfit::Volume { claim, .. } => {
                let place =
                    state.volume_of(&template.namespace, claim).and_then(|it| it.node_affinity.as_ref()?.first());
                let terms = place.map(|term| term.expressions.iter().map(ToString::to_string).collect::<Vec<_>>());
                let place =
                    terms.map_or_else(|| "in the zone of its volume".to_owned(), |it| format!("with {}", it.join(",")));
                kubectl(&template.namespace, "describe", "pvc", claim) + &comment(&format!("add a node {place}"))
            }
            Misfit::DiskInUse(disk) => add_node(&format!("on which no other pod has disk {disk}")),
            Misfit::HostPort(port) => add_node(&format!("on which port {} is free", port.port)),
            Misfit::Resource("pods") => add_node("or raise maxPods"),
            Misfit::Resource(name) => {
                let amount = format_quantity(name, state.class(pod.class).requests.get(name));
                add_node(&format!("with {amount} {name} free, or lower the request"))
            }
            Misfit::AttachLimit(_) => add_node("that can attach the volume"),
            Misfit::NoTopologyLabel(key) => add_node(&format!("with the label {key}")),
            Misfit::Spread(spread) => add_node(&format!("in the {} with the fewest such pods", spread.topology_key)),
            Misfit::Affinity(term) => add_node(&format!("beside a pod with {}", neighbour(term))),
            Misfit::AntiAffinity(term) => add_node(&format!("in another {}", term.topology_key)),
            Misfit::Repelled { key, .. } => add_node(&format!("in another {key}")),
        }
    }
}

/// Such as `app=web in the same kubernetes.io/hostname`.
fn neighbour(term: &AffinityTerm) -> String {
    let labels =
        term.selector.as_ref().filter(|it| !it.is_empty()).map_or("any labels".to_owned(), ToString::to_string);
    format!("{labels} in the same {}", term.topology_key)
}

fn wanted_labels(template: &PodTemplate) -> String {
    let pairs = template.node_selector.iter().map(|(key, value)| format!("{key}={value}"));
    let term = template.node_affinity.iter().flatten().take(1);
    let requirements = term.flat_map(|term| term.expressions.iter().chain(&term.fields)).map(ToString::to_string);
    pairs.chain(requirements).collect::<Vec<_>>().join(",")
}
