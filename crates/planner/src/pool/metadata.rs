//! The labels and taints that a pool's nodes should have.
//!
//! A node is given each taint once, at boot or by remuda. Nothing tells an agent's start-up taint from any other, and
//! putting one back would close or empty a healthy node. So a taint that has been lifted stays off.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Member, ObservedPool, Origin};
use crate::explain::lost_in_place;
use remuda_model::accept::Acceptances;
use remuda_model::api::{Effect, Labels, Node, NodeEdit, Taint};
use remuda_model::finding::Blocker;
use remuda_model::fleet::{Settings, Strategy};
use remuda_model::phrase::{counted, quote};
use remuda_model::state::ClusterState;
use remuda_model::time::Time;

/// How far a cloud's launch times, which are cut to the second, may be behind the cluster's clock.
const CLOCK_SLACK_MS: i64 = 5000;

/// A pool's labels and taints, and what its nodes booted with.
#[derive(Debug, Clone)]
pub(crate) struct DesiredMetadata<'a> {
    labels: Labels,
    taints: &'a [Taint],
    /// The keys of those that the file declares as start-up taints.
    declared: &'a [String],
    /// The pool's settings when it last settled.
    earlier: Option<&'a Settings>,
    tainted_since: Option<&'a BTreeMap<String, Time>>,
    /// Of the nodes that have no note, by name.
    boots: FxHashMap<&'a str, Boot>,
}

#[derive(Debug, Clone, Copy)]
struct Boot {
    launched: Time,
    /// Its group was there before the change under way, and has yet to get the new settings.
    is_from_stale_group: bool,
}

impl<'a> DesiredMetadata<'a> {
    /// `None` if the pool has no target.
    pub(crate) fn of(pool: &ObservedPool<'a>) -> Option<Self> {
        let launch = pool.launch()?;
        let settled = pool.entry.and_then(|entry| entry.settled.as_ref());
        let tainted_since = pool
            .entry
            .map(|entry| &entry.tainted_since)
            .filter(|times| !times.is_empty());
        let mut boots = FxHashMap::default();
        if tainted_since.is_some() {
            let stamp = launch.stamp();
            boots.extend(pool.members.iter().filter_map(|member| {
                let (_, node) = member.node.filter(|(_, node)| node.managed.is_none())?;
                let Origin::Own(group) = member.origin else {
                    return None;
                };
                // A backend's own update keeps the group and its taints. Only the user data for a pool's own image
                // brings new ones, and remuda's own launches are in new groups.
                let was_updated = pool.goal.pool.rollout.strategy == Strategy::Delegate
                    && launch.traits.follows_version()
                    && !member.is_new;
                let was_there = settled
                    .is_some_and(|settled| was_updated || settled.generation == group.generation);
                let is_from_stale_group = was_there && group.stamp != stamp;
                Some((
                    node.name.as_str(),
                    Boot {
                        launched: member.machine?.launched,
                        is_from_stale_group,
                    },
                ))
            }));
        }
        let taints = &launch.settings.taints;
        let earlier = settled.map(|settled| &settled.settings);
        Some(DesiredMetadata {
            labels: launch.node_labels(),
            taints,
            declared: &pool.goal.pool.start_up_keys,
            earlier,
            tainted_since,
            boots,
        })
    }

    /// The edits that leave a node with a note of what it has from the pool, if it has none.
    pub(crate) fn notes(&self, node: &Node) -> Vec<NodeEdit> {
        if node.managed.is_some() {
            Vec::new()
        } else {
            self.edits(node)
        }
    }

    /// The edits that bring a node in line, or `None` if it is.
    pub(crate) fn edits_for(&self, node: &Node) -> Option<Vec<NodeEdit>> {
        let edits = self.edits(node);
        let synced = after(node, &edits);
        (synced.labels != node.labels || synced.taints != node.taints).then_some(edits)
    }

    /// The `NoExecute` taints that a node has yet to get.
    pub(crate) fn evicting_taints(&self, node: &Node) -> Vec<Taint> {
        let is_new =
            |taint: &Taint| taint.effect == Effect::NoExecute && !node.taints.contains(taint);
        if !self.taints.iter().any(is_new) {
            return Vec::new();
        }
        after(node, &self.edits(node))
            .taints
            .into_iter()
            .filter(is_new)
            .collect()
    }

    fn edits(&self, node: &Node) -> Vec<NodeEdit> {
        let given = self.given(node);
        // No agent expects a start-up taint on a node that is running already.
        let taints = self
            .taints
            .iter()
            .filter(|taint| !self.is_start_up(taint) || has_key(&given, taint))
            .cloned()
            .collect();
        let sync = NodeEdit::SyncMetadata {
            labels: self.labels.clone(),
            taints,
        };
        if node.managed.is_some() {
            return vec![sync];
        }
        let present = self
            .earlier
            .iter()
            .flat_map(|settings| &settings.labels)
            .filter(|(key, value)| node.labels.get(*key) == Some(value));
        vec![
            NodeEdit::Note {
                labels: present.map(|(key, _)| key.clone()).collect(),
                taints: given,
            },
            sync,
        ]
    }

    fn is_start_up(&self, taint: &Taint) -> bool {
        taint.is_start_up() || self.declared.contains(&taint.key)
    }

    /// The taints that a node has had from the pool.
    fn given(&self, node: &Node) -> Vec<Taint> {
        if let Some(managed) = &node.managed {
            return managed.taints.clone();
        }
        let earlier = self.earlier.map_or(&[][..], |node| &node.taints);
        let boot = self.boots.get(node.name.as_str());
        let booted_with = |taint: &&Taint| match self
            .tainted_since
            .and_then(|times| times.get(&taint.key))
            .zip(boot)
        {
            Some((since, boot)) => {
                boot.launched > *since && (!boot.is_from_stale_group || has_key(earlier, taint))
            }
            None => has_key(earlier, taint),
        };
        let all = earlier
            .iter()
            .chain(self.taints.iter().filter(|taint| !has_key(earlier, taint)));
        all.filter(|taint| !self.is_start_up(taint))
            .filter(booted_with)
            .cloned()
            .collect()
    }
}

impl ObservedPool<'_> {
    /// The pool's taints that have been lifted from some of its nodes, each with those nodes' names.
    pub fn lifted_taints(&self) -> Vec<(&Taint, Vec<&str>)> {
        let Some(desired) = self.desired_metadata() else {
            return Vec::new();
        };
        let lifted_from = |taint: &Taint| {
            let nodes = self.staying().filter_map(|member| Some(member.node?.1));
            let lifted = nodes.filter(|node| {
                !has_key(&node.taints, taint) && has_key(&desired.given(node), taint)
            });
            Vec::from_iter(lifted.map(|node| node.name.as_str()))
        };
        desired
            .taints
            .iter()
            .map(|taint| (taint, lifted_from(taint)))
            .filter(|(_, nodes)| !nodes.is_empty())
            .collect()
    }

    /// A sentence for each lifted taint that no known agent lifts, in case a person did.
    pub fn notes_on_lifted_taints(&self) -> Vec<String> {
        let note = |(taint, nodes): (&Taint, Vec<&str>)| {
            let first = nodes.iter().min()?;
            Some(format!(
                "Taint {taint} has been lifted from {}, and stays off, as it may be an agent's start-up taint. \
                 To put it back: kubectl taint node {} {}",
                counted(nodes.len(), "node"),
                quote(first),
                quote(&taint.to_string())
            ))
        };
        self.lifted_taints()
            .into_iter()
            .filter(|(taint, _)| {
                !taint.is_start_up() && !self.goal.pool.start_up_keys.contains(&taint.key)
            })
            .filter_map(note)
            .collect()
    }

    /// The pool's [`tainted_since`](remuda_model::record::PoolRecord::tainted_since), for a change that is stored now.
    pub fn tainted_since(&self, now: Time) -> Option<BTreeMap<String, Time>> {
        let launch = self.launch()?;
        let entry = self.entry?;
        let groups = Vec::from_iter(
            self.groups
                .iter()
                .filter(|own| own.owned.generation == launch.generation.name),
        );
        // So it is if the record was lost, or written by a release that noted no times.
        let groups_have_all =
            !groups.is_empty() && groups.iter().all(|own| own.owned.stamp == launch.stamp());
        let adopted = self
            .goal
            .adoption
            .as_ref()
            .map_or(&[][..], |adoption| &adoption.candidate.settings.taints);
        let since = |taint: &Taint| match entry.tainted_since.get(&taint.key) {
            Some(since) => Some(*since),
            None if entry
                .settled
                .as_ref()
                .is_some_and(|settled| has_key(&settled.settings.taints, taint)) =>
            {
                None
            }
            None if groups_have_all || has_key(adopted, taint) => Some(Time(0)),
            None if groups.is_empty() => Some(Time(now.0 - CLOCK_SLACK_MS)),
            None => Some(now),
        };
        Some(
            launch
                .settings
                .taints
                .iter()
                .filter_map(|taint| Some((taint.key.clone(), since(taint)?)))
                .collect(),
        )
    }
}

fn has_key(taints: &[Taint], taint: &Taint) -> bool {
    taints.iter().any(|other| other.key == taint.key)
}

impl Member<'_> {
    /// The DaemonSets that these edits would take off its node. A new one was never meant to be without them.
    pub(crate) fn lost_by(
        &self,
        edits: &[NodeEdit],
        state: &ClusterState,
        accept: &Acceptances,
    ) -> Vec<Blocker> {
        let node = self.node.filter(|_| !self.is_new);
        node.map(|(id, node)| lost_in_place(state, id, after(node, edits), accept))
            .unwrap_or_default()
    }
}

fn after(node: &Node, edits: &[NodeEdit]) -> Node {
    let mut synced = node.clone();
    edits.iter().for_each(|edit| synced.apply(edit));
    synced
}
