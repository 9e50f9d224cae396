//! What would be lost with a machine: the data on its disks, and a DaemonSet that its successors would not run.

use std::fmt;

use rustc_hash::FxHashMap;

use super::coverage::{Coverage, Successor};
use super::{is_node_helper, names_of};
use remuda_model::accept::{self, Acceptances};
use remuda_model::api::{Node, NodeTerm, Operator, OwnerKind, RestartPolicy, Volume};
use remuda_model::cloud::Launch;
use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::gaps;
use remuda_model::names;
use remuda_model::phrase::{blocker, subject};
use remuda_model::state::{ClusterState, NodeId, PodEntry};

/// Where a node keeps what its kernel and its daemons make anew, so that no pod's data lies there.
const RUNTIME_PATHS: [&str; 7] = [
    "/var/lib/kubelet",
    "/proc",
    "/sys",
    "/run",
    "/var/run",
    "/lib/modules",
    "/etc/localtime",
];

/// Kinds of other API groups whose pods are as alike as a Deployment's.
const STATELESS_KINDS: [&str; 3] = ["DaemonSet", "Rollout", "CloneSet"];

/// What removing these nodes' machines would lose, unless it is accepted. `successor` launches their replacements.
pub fn losses(
    state: &ClusterState,
    nodes: &[NodeId],
    successor: Option<&Launch>,
    accept: &Acceptances,
) -> Vec<Blocker> {
    let mut finder = Losses::new(state);
    without_repeats(
        nodes
            .iter()
            .flat_map(|node| finder.of(*node, successor.map(Successor::Generation), accept))
            .collect(),
    )
}

/// A gap in the input is the same for every node.
pub(crate) fn without_repeats(mut losses: Vec<Blocker>) -> Vec<Blocker> {
    let mut has_gap = false;
    losses.retain(|blocker| {
        blocker.reason != BlockReason::IncompleteInput || !std::mem::replace(&mut has_gap, true)
    });
    losses
}

/// Finds the losses of one node after another.
pub(crate) struct Losses<'a> {
    state: &'a ClusterState,
    /// Bound volumes, by the name or hostname of the one node that they are on.
    pinned: FxHashMap<&'a str, Vec<&'a Volume>>,
    /// Bound `local` and `hostPath` volumes that name no single node.
    unpinned: Vec<&'a Volume>,
    coverage: Coverage<'a>,
}

impl<'a> Losses<'a> {
    pub(crate) fn new(state: &'a ClusterState) -> Losses<'a> {
        let mut losses = Losses {
            state,
            pinned: FxHashMap::default(),
            unpinned: Vec::new(),
            coverage: Coverage::new(state),
        };
        let mut pins = VolumePins::default();
        let outlives_its_pod = |volume: &&Volume| {
            volume.claim.as_ref().is_some_and(|(space, name)| {
                state
                    .claim(space, name)
                    .is_none_or(|claim| !claim.is_ephemeral)
            })
        };
        for volume in state.node_volumes().filter(outlives_its_pod) {
            match pins.only_node(state, volume) {
                Some(node) => losses.pinned.entry(node).or_default().push(volume),
                None if volume.is_on_host => losses.unpinned.push(volume),
                None => {}
            }
        }
        losses
    }

    pub(crate) fn of(
        &mut self,
        id: NodeId,
        successor: Option<Successor<'_>>,
        accept: &Acceptances,
    ) -> Vec<Blocker> {
        let state = self.state;
        let Some(node) = state.node(id) else {
            return Vec::new();
        };
        let mut found = Vec::from_iter(
            self.volumes_on(node)
                .filter_map(|volume| lost_volume(volume, node, accept)),
        );
        found.extend(gaps::for_removing(state, &[id], accept));
        for pod in state.pods_on(id).filter(|entry| !entry.pod.is_finished()) {
            found.extend(lost_disks(state, pod, accept));
            // One that is not yet being deleted is held in place, and reported so.
            if !pod.pod.is_active()
                && keeps_host_data(state, pod, accept)
                && !is_node_helper(state, pod)
            {
                found.push(host_data_blocker(state, pod));
            }
        }
        found.extend(
            successor
                .into_iter()
                .flat_map(|successor| self.coverage.lost_with(id, successor, accept)),
        );
        found
    }

    fn volumes_on(&self, node: &'a Node) -> impl Iterator<Item = &'a Volume> {
        let hostname = node
            .label(names::HOSTNAME)
            .filter(|hostname| *hostname != node.name);
        let pinned = hostname
            .into_iter()
            .chain([node.name.as_str()])
            .filter_map(|name| self.pinned.get(name))
            .flatten();
        pinned
            .chain(
                self.unpinned
                    .iter()
                    .filter(move |volume| may_lie_on(self.state, volume, node)),
            )
            .copied()
    }
}

/// Finds the node that a volume's affinity ties it to. CSI drivers of local disks name it under keys of their own.
#[derive(Default)]
struct VolumePins<'a>(FxHashMap<&'a str, FxHashMap<&'a str, Option<&'a str>>>);

impl<'a> VolumePins<'a> {
    fn only_node(&mut self, state: &'a ClusterState, volume: &'a Volume) -> Option<&'a str> {
        let [term] = volume.node_affinity.as_deref()? else {
            return None;
        };
        term.expressions
            .iter()
            .chain(&term.fields)
            .filter(|requirement| requirement.operator == Operator::In)
            .find_map(|requirement| {
                let ([value], key) = (&requirement.values[..], requirement.key.as_str()) else {
                    return None;
                };
                let is_zone = key.ends_with("/zone") || key.ends_with("/region");
                if key == names::HOSTNAME || !is_zone && state.node_named(value).is_some() {
                    return Some(value.as_str());
                }
                is_node_id(key)
                    .then(|| {
                        self.by_label(state, key)
                            .get(value.as_str())
                            .copied()
                            .flatten()
                    })
                    .flatten()
            })
    }

    /// For each value of a label, the node that has it, unless several do.
    fn by_label(
        &mut self,
        state: &'a ClusterState,
        key: &'a str,
    ) -> &FxHashMap<&'a str, Option<&'a str>> {
        self.0.entry(key).or_insert_with(|| {
            let mut nodes = FxHashMap::default();
            for (value, node) in state
                .nodes()
                .filter_map(|(_, node)| Some((node.label(key)?, node)))
            {
                nodes
                    .entry(value)
                    .and_modify(|value| *value = None)
                    .or_insert(Some(node.name.as_str()));
            }
            nodes
        })
    }
}

/// Whether a label's key says that it identifies a node, as `openebs.io/nodeid` does.
fn is_node_id(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key).to_lowercase();
    ["node", "host"].iter().any(|word| name.contains(word))
        && ["group", "pool"].iter().all(|word| !name.contains(word))
}

/// A `hostPath` volume with no affinity has its data wherever its pods run. With no pod, that may be any node.
fn may_lie_on(state: &ClusterState, volume: &Volume, node: &Node) -> bool {
    let admits = |term: &NodeTerm| term.matches(&node.name, &node.labels);
    if let Some(terms) = &volume.node_affinity {
        return terms.iter().any(admits);
    }
    let Some((namespace, claim)) = &volume.claim else {
        return false;
    };
    let pods = state
        .classes_in(namespace)
        .iter()
        .flat_map(|class| state.pods_of(*class));
    let mut hosts = pods
        .filter(|entry| entry.pod.claims.contains(claim))
        .filter_map(|entry| entry.pod.node.as_ref())
        .peekable();
    hosts.peek().is_none() || hosts.any(|host| *host == node.name)
}

fn lost_volume(volume: &Volume, node: &Node, accept: &Acceptances) -> Option<Blocker> {
    let claim = volume
        .claim
        .as_ref()
        .map(|(namespace, name)| format!("{namespace}/{name}"))?;
    if accept.cover(BlockReason::LocalData, || {
        [&volume.name, &claim, &node.name]
    }) {
        return None;
    }
    let lies = if volume.node_affinity.is_some() {
        "is"
    } else {
        "names no node, and may be"
    };
    Some(Blocker {
        reason: BlockReason::LocalData,
        pod: None,
        node: Some(node.name.clone()),
        cause: format!("PersistentVolume {}", volume.name),
        message: format!(
            "PersistentVolume {} (claim {claim}) {lies} on the disks of {}, so removing that machine destroys its data.",
            volume.name, node.name
        ),
        fix: accept::fix(
            BlockReason::LocalData,
            &volume.name,
            "loses it, so move or back up the data first",
        ),
        context: Default::default(),
    })
}

/// The loss of the disks that an operator's pod serves.
fn lost_disks(state: &ClusterState, pod: &PodEntry, accept: &Acceptances) -> Option<Blocker> {
    let operator = &state
        .protocol_of(pod.class)
        .filter(|_| crate::operators::is_tied_to_disks(state, pod))?
        .name;
    let ([name, workload], node) = (names_of(state, pod), pod.pod.node.as_ref()?);
    let message = format!(
        "{name} serves the disks of {node}, so removing that machine leaves {operator} to rebuild their data."
    );
    let fix = accept::fix(
        BlockReason::LocalData,
        &workload,
        "loses them, so have the data moved off first",
    );
    let is_accepted = accept.cover(BlockReason::LocalData, || [&name, &workload, node]);
    (!is_accepted).then(|| {
        blocker(
            BlockReason::LocalData,
            &pod.pod,
            subject(state, pod),
            message,
            fix,
        )
    })
}

/// Data that a pod keeps on its node, and that nothing makes it follow or stay with.
pub(super) enum HostData<'a> {
    Path(&'a str),
    /// A `hostPath` volume with no affinity, and its claim.
    Volume(&'a Volume, &'a str),
}

impl fmt::Display for HostData<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            HostData::Path(path) => write!(f, "hostPath {path}"),
            HostData::Volume(volume, _) => {
                write!(f, "the hostPath of PersistentVolume {}", volume.name)
            }
        }
    }
}

pub(super) fn host_data<'a>(state: &'a ClusterState, pod: &'a PodEntry) -> Option<HostData<'a>> {
    let namespace = &pod.pod.template.namespace;
    let mut volumes = pod
        .pod
        .claims
        .iter()
        .filter_map(|claim| Some((state.volume_of(namespace, claim)?, claim)));
    if let Some((volume, claim)) =
        volumes.find(|(volume, _)| volume.is_on_host && volume.node_affinity.is_none())
    {
        return Some(HostData::Volume(volume, claim));
    }
    let template = &pod.pod.template;
    if template.writable_host_paths.is_empty() || template.restart_policy != RestartPolicy::Always {
        return None;
    }
    let workload = state.workload_of(pod.class)?;
    let (is_stateful_set, may_be_stateful) = match &workload.key.kind {
        OwnerKind::StatefulSet => (true, true),
        OwnerKind::Other { kind, .. } => (
            kind == "StatefulSet",
            !STATELESS_KINDS.contains(&kind.as_str()),
        ),
        // One pod that must stop before the next starts is how a Deployment runs a database.
        _ => (
            false,
            workload.scale() == 1
                && workload
                    .object
                    .as_ref()
                    .is_some_and(|workload| workload.recreates),
        ),
    };
    let path = if is_stateful_set {
        written_paths(pod).next()
    } else {
        data_path(pod)
    };
    path.filter(|_| may_be_stateful).map(HostData::Path)
}

/// The first host path that a pod writes to, other than those that agents mount.
pub(super) fn data_path(pod: &PodEntry) -> Option<&str> {
    written_paths(pod).find(|path| !is_nodes_own(path))
}

/// The host paths that a pod may leave files or a disk's contents in.
fn written_paths(pod: &PodEntry) -> impl Iterator<Item = &str> {
    let paths = pod
        .pod
        .template
        .writable_host_paths
        .iter()
        .map(String::as_str);
    paths.filter(|path| !RUNTIME_PATHS.iter().any(|root| is_under(path, root)))
}

/// Agents mount these to work on the node, not to keep anything.
fn is_nodes_own(path: &str) -> bool {
    path == "/"
        || ["/var/log", "/tmp", "/etc"]
            .iter()
            .any(|root| is_under(path, root))
}

fn is_under(path: &str, root: &str) -> bool {
    path.strip_prefix(root)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether the pod has such data, and losing it is not accepted.
pub(super) fn keeps_host_data(state: &ClusterState, pod: &PodEntry, accept: &Acceptances) -> bool {
    let Some(data) = host_data(state, pod) else {
        return false;
    };
    !accept.cover(BlockReason::LocalData, || {
        let mut names =
            Vec::from_iter(names_of(state, pod).into_iter().chain(pod.pod.node.clone()));
        if let HostData::Volume(volume, claim) = data {
            names.extend([
                volume.name.clone(),
                format!("{}/{claim}", pod.pod.template.namespace),
            ]);
        }
        names
    })
}

pub(super) fn host_data_blocker(state: &ClusterState, pod: &PodEntry) -> Blocker {
    let ([name, workload], data) = (names_of(state, pod), host_data(state, pod));
    let message = format!(
        "{name} keeps data in {} on {}. It would start elsewhere without that, and removing the machine destroys it.",
        data.as_ref().map(ToString::to_string).unwrap_or_default(),
        pod.pod.node.as_deref().unwrap_or_default()
    );
    let object = if let Some(HostData::Volume(volume, _)) = data {
        &volume.name
    } else {
        &workload
    };
    let fix = accept::fix(
        BlockReason::LocalData,
        object,
        "loses it, so move or back up the data first",
    );
    blocker(
        BlockReason::LocalData,
        &pod.pod,
        subject(state, pod),
        message,
        fix,
    )
}
