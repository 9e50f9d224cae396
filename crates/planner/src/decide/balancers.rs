//! Whether a node may leave its load balancers.

use rustc_hash::FxHashSet;

use remuda_model::api::{Node, Service, ServiceKind, has_all};
use remuda_model::state::{ClusterState, NodeId, PodEntry};

/// What leaving would do to the cluster's Services.
pub(super) enum Exit<'a> {
    Free,
    /// Other nodes have already taken enough of this Service's pods out. They go first.
    AfterOthers(&'a Service),
    /// No other node would take this Service's traffic.
    LastTarget(&'a Service),
}

/// The cluster's load balancers, and the nodes that leave them in this decision.
pub(super) struct Balancers<'a> {
    state: &'a ClusterState,
    services: Vec<&'a Service>,
    leaving: FxHashSet<NodeId>,
}

impl<'a> Balancers<'a> {
    pub(super) fn new(state: &'a ClusterState) -> Self {
        let all = state
            .services
            .values()
            .flat_map(|services| services.values());
        let services = all
            .filter(|service| service.kind == ServiceKind::LoadBalancer)
            .collect();
        Balancers {
            state,
            services,
            leaving: FxHashSet::default(),
        }
    }

    pub(crate) fn exist(&self) -> bool {
        !self.services.is_empty()
    }

    /// Returns whether the node had yet to leave in this decision.
    pub(super) fn leave(&mut self, node: NodeId) -> bool {
        self.leaving.insert(node)
    }

    pub(crate) fn exit_for(&self, id: NodeId, node: &Node) -> Exit<'a> {
        if !node.is_ready() || !self.exist() {
            return Exit::Free;
        }
        let is_last_node = !self
            .state
            .nodes()
            .any(|(other, _)| other != id && self.takes_traffic(other));
        let mut exit = Exit::Free;
        for service in &self.services {
            if !service.local {
                if is_last_node && !self.endpoints(service).is_empty() {
                    exit = Exit::LastTarget(service);
                }
            } else if self.state.pods_on(id).any(|entry| serves(service, entry)) {
                let endpoints = self.endpoints(service);
                let moves = |entry: &&&PodEntry| !self.state.class(entry.class).stays_with_node;
                let out = endpoints
                    .iter()
                    .filter(moves)
                    .filter(|entry| entry.node.is_some_and(|node| self.is_out(node)))
                    .count();
                if out >= (endpoints.len() / 4).max(1) {
                    return Exit::AfterOthers(service);
                }
                if !endpoints
                    .iter()
                    .filter_map(|entry| entry.node)
                    .any(|other| other != id && self.takes_traffic(other))
                {
                    exit = Exit::LastTarget(service);
                }
            }
        }
        exit
    }

    /// Drops from a node's `pods` one for each Service that would otherwise be left with no target.
    /// A single replica is not kept, as no other pod would ever come.
    pub(crate) fn keep_last_endpoints(&self, id: NodeId, pods: &mut Vec<&'a PodEntry>) {
        for service in self.services.iter().filter(|service| service.local) {
            let Some(last) = pods.iter().rposition(|entry| serves(service, entry)) else {
                continue;
            };
            let goes = |entry: &PodEntry| pods.iter().any(|other| other.id == entry.id);
            let stays = |entry: &&PodEntry| {
                entry.node.is_some_and(|node| {
                    if node == id {
                        !goes(entry)
                    } else {
                        self.takes_traffic(node)
                    }
                })
            };
            let has_siblings = self
                .state
                .workload_of(pods[last].class)
                .is_some_and(|workload| workload.scale() > 1);
            if has_siblings && !self.endpoints(service).iter().any(stays) {
                pods.remove(last);
            }
        }
    }

    fn endpoints(&self, service: &Service) -> Vec<&'a PodEntry> {
        let state = self.state;
        let selector = service.pod_selector();
        let pods = state
            .classes_matching(&service.namespace, &selector)
            .flat_map(|class| state.pods_of(class));
        pods.filter(|entry| serves(service, entry)).collect()
    }

    fn takes_traffic(&self, id: NodeId) -> bool {
        !self.leaving.contains(&id)
            && self
                .state
                .node(id)
                .is_some_and(|node| node.is_ready() && !node.is_out_of_load_balancers())
    }

    /// Whether remuda took the node out. One that a person keeps out never comes back, so nothing waits for it.
    fn is_out(&self, id: NodeId) -> bool {
        let marks = self.state.node(id).and_then(|node| node.marks.as_ref());
        self.leaving.contains(&id) || marks.is_some_and(|marks| marks.left_load_balancers.is_some())
    }
}

/// Whether the pod is one of the Service's ready endpoints.
pub(super) fn serves(service: &Service, entry: &PodEntry) -> bool {
    let template = &entry.pod.template;
    entry.pod.is_healthy()
        && template.namespace == service.namespace
        && !service.selector.is_empty()
        && has_all(&template.labels, &service.selector)
}
