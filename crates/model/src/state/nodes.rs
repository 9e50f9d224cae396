//! The nodes of a cluster, and what is used on each.

use compact_str::CompactString;
use rustc_hash::FxHashMap;

use super::{ClusterState, PodId};
use crate::api::{Node, Resources};
use crate::names;

/// Stands for a node name for as long as the state lives, even after the node is gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u32);

impl NodeId {
    /// A dense index, below [`ClusterState::node_slots`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A node name, and the pods bound to it.
#[derive(Debug, Clone, Default)]
pub struct NodeEntry {
    /// `None` if pods name a node that does not exist.
    pub node: Option<Node>,
    pub pods: Vec<PodId>,
    /// The requests of its pods that have not finished.
    pub used: Resources,
    /// How many claims and ephemeral volumes those pods mount.
    pub mounts: usize,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Nodes {
    pub(super) entries: Vec<NodeEntry>,
    by_name: FxHashMap<CompactString, NodeId>,
    by_machine: FxHashMap<CompactString, NodeId>,
}

impl Nodes {
    pub(super) fn intern(&mut self, name: &str) -> NodeId {
        if let Some(id) = self.by_name.get(name) {
            return *id;
        }
        let id = NodeId(self.entries.len() as u32);
        self.entries.push(NodeEntry::default());
        self.by_name.insert(name.into(), id);
        id
    }
}

impl ClusterState {
    /// Whether a node is of a generation that failed its canary.
    pub fn has_failed_canary(&self, node: &Node) -> bool {
        let entry = || {
            self.records
                .get(node.label(names::FLEET)?)?
                .pools
                .get(node.label(names::POOL)?)
        };
        let failure = entry()
            .zip(node.label(names::GENERATION))
            .and_then(|(entry, name)| entry.failure_of(name));
        failure.is_some_and(|failure| failure.cause.is_some())
    }

    /// Every node, in the order first seen.
    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        (0..)
            .map(NodeId)
            .zip(&self.nodes.entries)
            .filter_map(|(id, entry)| Some((id, entry.node.as_ref()?)))
    }

    /// How many node ids there are.
    pub fn node_slots(&self) -> usize {
        self.nodes.entries.len()
    }

    /// A node, if it exists.
    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.node_entry(id).node.as_ref()
    }

    /// A node's pods and what they use.
    pub fn node_entry(&self, id: NodeId) -> &NodeEntry {
        &self.nodes.entries[id.index()]
    }

    /// The existing node with this name.
    pub fn node_named(&self, name: &str) -> Option<(NodeId, &Node)> {
        let id = *self.nodes.by_name.get(name)?;
        Some((id, self.node(id)?))
    }

    /// The node whose providerID ends in this machine id.
    pub fn node_of_machine(&self, machine: &str) -> Option<(NodeId, &Node)> {
        let id = *self.nodes.by_machine.get(machine)?;
        Some((id, self.node(id)?))
    }

    /// Adds or replaces a node.
    pub fn put_node(&mut self, node: Node) -> NodeId {
        let id = self.nodes.intern(&node.name);
        self.take_node(id);
        if let Some(machine) = node.machine_id() {
            self.nodes.by_machine.insert(machine.into(), id);
        }
        // A custom controller is known only by its pods, and a note may outlast the last of them.
        for note in node.moved.iter().filter(|note| note.api_version.is_some()) {
            self.intern_workload(note.key());
        }
        self.nodes.entries[id.index()].node = Some(node);
        self.lay_out(id);
        id
    }

    /// Changes a node, if it exists.
    pub fn update_node(&mut self, id: NodeId, change: impl FnOnce(&mut Node)) {
        if let Some(mut node) = self.take_node(id) {
            change(&mut node);
            if self.put_node(node) != id {
                self.lay_out(id);
            }
        }
    }

    /// Removes a node. Its pods stay until they are removed themselves.
    pub fn remove_node(&mut self, name: &str) {
        if let Some((id, _)) = self.node_named(name) {
            self.take_node(id);
            self.lay_out(id);
        }
    }

    fn take_node(&mut self, id: NodeId) -> Option<Node> {
        let node = self.nodes.entries[id.index()].node.take()?;
        if let Some(machine) = node
            .machine_id()
            .filter(|machine| self.nodes.by_machine.get(*machine) == Some(&id))
        {
            self.nodes.by_machine.remove(machine);
        }
        Some(node)
    }
}
