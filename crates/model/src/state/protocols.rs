//! Which operator runs a class's pods, and which workload that operator is.

use super::{ClassId, ClusterState, WorkloadId};
use crate::protocol::{Described, Protocol, built_in};

/// The labels by which charts name a program, whatever its release is called.
const NAME_LABELS: [&str; 3] = ["app.kubernetes.io/name", "app", "name"];

/// A protocol's place: the user's come first, so that they override those that are built in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProtocolId(usize);

#[derive(Debug, Clone, Default)]
pub(super) struct Protocols {
    described: Option<Described>,
    operated: Vec<ClassId>,
    operators: Vec<(ProtocolId, WorkloadId)>,
}

impl ClusterState {
    /// Every protocol.
    pub fn protocols(&self) -> impl Iterator<Item = (ProtocolId, &Protocol)> {
        let own = self.protocols.described.iter().flatten().flatten();
        (0..).map(ProtocolId).zip(own.chain(built_in()))
    }

    /// The protocol that recognises a class's pods.
    pub fn protocol_of(&self, class: ClassId) -> Option<&Protocol> {
        Some(self.protocols().nth(self.class(class).protocol?.0)?.1)
    }

    /// The classes that some protocol recognises.
    pub fn operated_classes(&self) -> &[ClassId] {
        &self.protocols.operated
    }

    /// The workloads that run the operator of a class.
    pub fn operators_of(&self, class: ClassId) -> impl Iterator<Item = WorkloadId> {
        let own = self.class(class).protocol;
        let all = self.protocols.operators.iter();
        let named = all
            .filter(move |(protocol, _)| Some(*protocol) == own)
            .map(|(_, id)| *id);
        // `postgres-operator-ui` is not the operator, where there is a `postgres-operator`.
        named.clone().filter(move |id| {
            let key = &self.workload(*id).key;
            !named
                .clone()
                .map(|other| &self.workload(other).key)
                .any(|other| {
                    other.namespace == key.namespace
                        && other.kind == key.kind
                        && key.name.starts_with(&format!("{}-", other.name))
                })
        })
    }

    /// What the user has described, if anything.
    pub fn described_protocols(&self) -> Option<&Described> {
        self.protocols.described.as_ref()
    }

    pub(super) fn describe_protocols(&mut self, described: Option<Described>) {
        self.protocols = Protocols {
            described,
            ..Protocols::default()
        };
        for id in Vec::from_iter(self.workloads().map(|(id, _)| id)) {
            self.recognise_workload(id);
        }
        for id in Vec::from_iter(self.classes().map(|(id, _)| id)) {
            self.recognise_class(id);
        }
    }

    pub(super) fn recognise_workload(&mut self, id: WorkloadId) {
        let found = self.named_by(&[&self.workload(id).key.name]);
        self.protocols
            .operators
            .extend(found.into_iter().map(|protocol| (protocol, id)));
    }

    pub(super) fn recognise_class(&mut self, id: ClassId) {
        let class = self.class(id);
        let labels = &class.template.labels;
        let protocol = self
            .protocols()
            .find(|(_, protocol)| protocol.runs(labels))
            .map(|(id, _)| id);
        let names = Vec::from_iter(NAME_LABELS.iter().filter_map(|key| labels.get(*key)));
        if let Some(workload) = class.workload {
            for found in self.named_by(&names) {
                if !self.protocols.operators.contains(&(found, workload)) {
                    self.protocols.operators.push((found, workload));
                }
            }
        }
        self.pods.classes[id.index()].protocol = protocol;
        self.protocols.operated.extend(protocol.map(|_| id));
    }

    fn named_by(&self, names: &[&String]) -> Vec<ProtocolId> {
        let is_named = |part: &String| names.iter().any(|name| name.contains(part));
        let named = self
            .protocols()
            .filter(|(_, protocol)| protocol.runs_as.iter().any(is_named));
        named.map(|(id, _)| id).collect()
    }
}
