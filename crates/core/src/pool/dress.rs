//! The labels and taints that a pool's nodes should wear.

use crate::cloud::Launch;
use crate::fleet::Settings;
use crate::model::{Effect, Labels, Node, NodeEdit, Taint, lasting};

/// A pool's labels and taints, and those that it had when it last settled.
#[derive(Debug, Clone)]
pub(crate) struct Outfit<'a> {
    pub labels: Labels,
    pub taints: Vec<Taint>,
    earlier: Option<&'a Settings>,
}

impl<'a> Outfit<'a> {
    pub fn new(launch: &Launch, earlier: Option<&'a Settings>) -> Self {
        Outfit { labels: launch.node_labels(), taints: lasting(&launch.settings.taints), earlier }
    }

    /// The edit that sets them.
    pub fn edit(&self) -> NodeEdit {
        NodeEdit::Dress { labels: self.labels.clone(), taints: self.taints.clone() }
    }

    /// The edits that bring a node in line, or `None` if it is.
    pub fn edits_for(&self, node: &Node) -> Option<Vec<NodeEdit>> {
        let mut edits = Vec::new();
        if let (None, Some(earlier)) = (&node.managed, self.earlier) {
            // It got the pool's earlier labels and taints at boot, with no note of which they were.
            let mut labels = earlier.labels.clone();
            labels.retain(|key, value| node.labels.get(key) == Some(value));
            let taints = earlier.taints.iter().filter(|taint| node.taints.contains(taint)).cloned().collect::<Vec<_>>();
            edits.push(NodeEdit::Dress { labels, taints: lasting(&taints) });
        }
        edits.push(self.edit());
        let mut dressed = node.clone();
        edits.iter().for_each(|edit| dressed.apply(edit));
        (dressed.labels != node.labels || dressed.taints != node.taints).then_some(edits)
    }

    /// The `NoExecute` taints that a node has yet to get.
    pub fn evicting_taints(&self, node: &Node) -> Vec<Taint> {
        let is_new = |taint: &&Taint| taint.effect == Effect::NoExecute && !node.taints.contains(taint);
        self.taints.iter().filter(is_new).cloned().collect()
    }
}
