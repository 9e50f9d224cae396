//! Nodes as the scheduler tells them apart: by topology domain, and in cohorts of like ones.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{ClusterState, NodeId, RoomIndex, RoomTree};
use crate::api::{Node, NodeTerm, PodTemplate, Taint};
use crate::names;

/// A label with more values than this would split cohorts until searching them costs more than it saves.
const MOST_SHARED_VALUES: usize = 24;

/// One value of a topology key.
pub type Domain = u32;

/// A topology key, and each node's domain under it.
#[derive(Debug, Clone, Default)]
pub struct Topology {
    pub key: String,
    of_node: Vec<Option<Domain>>,
    domains: FxHashMap<String, Domain>,
}

impl Topology {
    pub fn domain(&self, node: NodeId) -> Option<Domain> {
        self.of_node.get(node.index()).copied().flatten()
    }

    /// The domain of a node that is not in the cluster.
    pub(crate) fn domain_of_new(&self, node: &Node) -> Option<Domain> {
        if self.key == names::HOSTNAME {
            return Some(Domain::MAX);
        }
        node.label(&self.key)
            .map(|value| self.domains.get(value).copied().unwrap_or(Domain::MAX))
    }

    fn set(&mut self, id: NodeId, node: Option<&Node>) {
        if self.of_node.len() <= id.index() {
            self.of_node.resize(id.index() + 1, None);
        }
        let next = self.domains.len() as Domain;
        let value = node.and_then(|node| node.label(&self.key));
        self.of_node[id.index()] =
            value.map(|value| *self.domains.entry(value.to_owned()).or_insert(next));
    }
}

/// What the nodes of a cohort have in common.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Likeness {
    pub ready: bool,
    pub cordoned: bool,
    taints: Vec<Taint>,
    shared_labels: Vec<(String, String)>,
    extended_resources: Vec<String>,
}

/// Nodes that differ in nothing that pods commonly select by, so that one refusal can stand for all.
#[derive(Debug, Clone)]
pub(crate) struct Cohort {
    pub likeness: Likeness,
    pub tree: RoomTree,
}

/// Where a node stands among the cohorts.
#[derive(Debug, Clone, Copy)]
pub struct Place {
    pub cohort: usize,
    pub slot: usize,
}

#[derive(Debug, Clone)]
pub struct Layout {
    /// The first is by zone.
    topologies: Vec<Topology>,
    /// Each label that something selects by, and whether the nodes of a cohort share its value.
    labels: FxHashMap<String, bool>,
    cohorts: Vec<Cohort>,
    by_likeness: FxHashMap<Likeness, usize>,
    places: Vec<Option<Place>>,
}

impl Default for Layout {
    fn default() -> Layout {
        let shared = [
            names::ZONE,
            names::LEGACY_ZONE,
            names::REGION,
            names::LEGACY_REGION,
        ];
        let labels = shared
            .map(|key| (key, true))
            .into_iter()
            .chain([(names::HOSTNAME, false)]);
        Layout {
            topologies: vec![Topology {
                key: names::ZONE.to_owned(),
                ..Topology::default()
            }],
            labels: labels
                .map(|(key, shared)| (key.to_owned(), shared))
                .collect(),
            cohorts: Vec::new(),
            by_likeness: FxHashMap::default(),
            places: Vec::new(),
        }
    }
}

impl Layout {
    pub(crate) fn cohorts(&self) -> &[Cohort] {
        &self.cohorts
    }

    pub fn place(&self, node: NodeId) -> Option<Place> {
        self.places.get(node.index()).copied().flatten()
    }

    pub fn zones(&self) -> &Topology {
        &self.topologies[0]
    }

    /// The topology of a key that some class uses.
    pub fn topology(&self, key: &str) -> Option<&Topology> {
        self.topologies.iter().find(|each| each.key == key)
    }

    /// Whether the nodes of any one cohort agree on this label.
    pub fn is_shared(&self, key: &str) -> bool {
        self.labels.get(key) == Some(&true)
    }

    /// Whether these terms match all of a cohort's nodes or none.
    pub fn decides(&self, terms: &[NodeTerm]) -> bool {
        terms.iter().all(|term| {
            term.fields.is_empty()
                && term
                    .expressions
                    .iter()
                    .all(|requirement| self.is_shared(&requirement.key))
        })
    }

    fn likeness(&self, node: &Node) -> Likeness {
        let shared = node.labels.iter().filter(|(key, _)| self.is_shared(key));
        Likeness {
            ready: node.is_ready(),
            cordoned: node.unschedulable,
            taints: node
                .taints
                .iter()
                .filter(|taint| taint.key != names::UNSCHEDULABLE_TAINT)
                .cloned()
                .collect(),
            shared_labels: shared
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
            extended_resources: node
                .allocatable
                .other
                .iter()
                .filter(|resource| *resource.1 > 0)
                .map(|resource| resource.0.clone())
                .collect(),
        }
    }

    fn join(&mut self, id: NodeId, likeness: Likeness, room: RoomIndex) {
        let cohort = *self
            .by_likeness
            .entry(likeness)
            .or_insert_with_key(|likeness| {
                self.cohorts.push(Cohort {
                    likeness: likeness.clone(),
                    tree: RoomTree::default(),
                });
                self.cohorts.len() - 1
            });
        if self.places.len() <= id.index() {
            self.places.resize(id.index() + 1, None);
        }
        self.places[id.index()] = Some(Place {
            cohort,
            slot: self.cohorts[cohort].tree.push(id, room),
        });
    }

    fn leave(&mut self, id: NodeId) {
        let Some(place) = self.places.get_mut(id.index()).and_then(Option::take) else {
            return;
        };
        if let Some(moved) = self.cohorts[place.cohort].tree.swap_remove(place.slot) {
            self.places[moved.index()] = Some(place);
        }
    }
}

impl ClusterState {
    /// Brings the layout up to date with a node that came, changed or went.
    pub(super) fn lay_out(&mut self, id: NodeId) {
        let entry = &self.nodes.entries[id.index()];
        let layout = &mut self.layout;
        for topology in &mut layout.topologies {
            topology.set(id, entry.node.as_ref());
        }
        let Some(node) = &entry.node else {
            return layout.leave(id);
        };
        let likeness = layout.likeness(node);
        let room = RoomIndex::of(&node.allocatable, &entry.used);
        match layout
            .place(id)
            .filter(|place| layout.cohorts[place.cohort].likeness == likeness)
        {
            Some(place) => layout.cohorts[place.cohort].tree.set(place.slot, room),
            None => {
                layout.leave(id);
                layout.join(id, likeness, room);
            }
        }
    }

    /// Brings the layout up to date with what a node's pods use.
    pub(super) fn measure_room(&mut self, id: NodeId) {
        let entry = &self.nodes.entries[id.index()];
        if let (Some(node), Some(place)) = (&entry.node, self.layout.place(id)) {
            self.layout.cohorts[place.cohort]
                .tree
                .set(place.slot, RoomIndex::of(&node.allocatable, &entry.used));
        }
    }

    /// Starts to track the labels that a template selects or spreads by.
    pub(super) fn track_template(&mut self, template: &PodTemplate) {
        if !template.stays_with_node() {
            template
                .node_selector
                .keys()
                .for_each(|key| self.track_label(key));
            template.os.iter().for_each(|_| self.track_label(names::OS));
            self.track_terms(template.node_affinity.iter().flatten());
            self.track_terms(template.preferred_nodes.iter().map(|(_, term)| term));
        }
        let preferred = template.preferred_pods.iter().map(|(_, term)| term);
        let terms = template
            .affinity
            .iter()
            .chain(&template.anti_affinity)
            .chain(preferred);
        for key in terms
            .map(|term| &term.topology_key)
            .chain(template.spread.iter().map(|spread| &spread.topology_key))
        {
            if self.layout.topology(key).is_none() {
                let mut topology = Topology {
                    key: key.clone(),
                    ..Topology::default()
                };
                self.nodes()
                    .for_each(|(id, node)| topology.set(id, Some(node)));
                self.layout.topologies.push(topology);
                self.track_label(key);
            }
        }
    }

    pub(super) fn track_terms<'t>(&mut self, terms: impl Iterator<Item = &'t NodeTerm>) {
        terms
            .flat_map(|term| &term.expressions)
            .for_each(|requirement| self.track_label(&requirement.key));
    }

    fn track_label(&mut self, key: &str) {
        if self.layout.labels.contains_key(key) {
            return;
        }
        let values = self
            .nodes()
            .filter_map(|(_, node)| node.label(key))
            .collect::<FxHashSet<_>>()
            .len();
        self.layout
            .labels
            .insert(key.to_owned(), values <= MOST_SHARED_VALUES);
        if (1..=MOST_SHARED_VALUES).contains(&values) {
            self.layout.cohorts.clear();
            self.layout.by_likeness.clear();
            self.layout.places.clear();
            (0..self.node_slots() as u32).for_each(|id| self.lay_out(NodeId(id)));
        }
    }
}
