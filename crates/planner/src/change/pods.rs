//! The pods that a change's controllers would make, placed on a copy of the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use remuda_model::api::{
    Budget, Claim, NodeTerm, Object, Operator, OwnerKind, Phase, Pod, PodAutoscaler, PodTemplate,
    Requirement, Volume, Workload, WorkloadKey, has_all,
};
use remuda_model::finding::Blocker;
use remuda_model::manifest::{Controller, Manifest, ManifestContent};
use remuda_model::names;
use remuda_model::schedule::{Jitter, Placer, runs_on};
use remuda_model::state::{ClusterState, NodeId, PodId};

use crate::pool::vacant_like;

/// No more pods than this are added to one workload. More would not change what is found.
const MOST_NEW_PODS: usize = 1000;
const SYSTEM_PRIORITIES: [(&str, i32); 2] = [
    ("system-cluster-critical", 2_000_000_000),
    ("system-node-critical", 2_000_001_000),
];
/// What the provisioners of node-local volumes have in their names.
const LOCAL_PROVISIONERS: [&str; 5] = ["no-provisioner", "local", "hostpath", "topolvm", "lvm"];

pub(super) struct Rollout<'a> {
    pub state: &'a mut ClusterState,
    /// By the name of their class.
    priorities: BTreeMap<String, i32>,
    /// The pods that no node would take, however many were added.
    pub unplaced: Vec<Blocker>,
    pub added_nodes: Vec<String>,
    pub notes: Vec<String>,
}

impl<'a> Rollout<'a> {
    pub(super) fn new(state: &'a mut ClusterState, manifests: &[Manifest]) -> Self {
        let mut priorities =
            BTreeMap::from(SYSTEM_PRIORITIES.map(|(name, value)| (name.to_owned(), value)));
        let templates = state.classes().map(|(_, class)| &class.template);
        priorities
            .extend(templates.filter_map(|template| {
                Some((template.priority_class.clone()?, template.priority))
            }));
        for manifest in manifests {
            if let ManifestContent::PriorityClass { name, value } = &manifest.content {
                priorities.insert(name.clone(), *value);
            }
        }
        Rollout {
            state,
            priorities,
            unplaced: Vec::new(),
            added_nodes: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// A workload's active pods, those that a smaller count keeps first.
    fn pods_of(&self, key: &WorkloadKey) -> Vec<Pod> {
        let entries = self
            .state
            .workload_id(key)
            .into_iter()
            .flat_map(|id| self.state.pods_of_workload(id));
        let mut pods = Vec::from_iter(
            entries
                .map(|entry| entry.pod.clone())
                .filter(Pod::is_active),
        );
        let is_ordered = key.kind == OwnerKind::StatefulSet;
        pods.sort_by_key(|pod| (!is_ordered && !pod.ready, pod.name.len(), pod.name.clone()));
        pods
    }

    /// Brings a workload's pods to its manifest. Returns whether any changed.
    pub(super) fn follow(&mut self, controller: &Controller) -> bool {
        let key = &controller.workload.key;
        let old = self
            .state
            .workload_id(key)
            .and_then(|id| self.state.workload(id).object.clone());
        let running = self.pods_of(key);
        let mut written = (*controller.pod.template).clone();
        let priority = written
            .priority_class
            .as_ref()
            .and_then(|name| self.priorities.get(name));
        written.priority = priority.copied().unwrap_or(written.priority);
        let mut workload = Workload {
            owner: old.as_ref().and_then(|old| old.owner.clone()),
            ..controller.workload.clone()
        };
        if let Some(template) = workload.template.clone() {
            let has_changed = old.is_none_or(|old| {
                old.template
                    .as_ref()
                    .is_none_or(|own| as_admitted(&template, own) != **own)
            });
            self.state.put_workload(workload);
            return has_changed && self.cover_nodes(&template, &running);
        }
        let present = old
            .as_ref()
            .and_then(|old| old.replicas)
            .or((!running.is_empty()).then_some(running.len() as u32));
        let mut count = present
            .filter(|_| !controller.states_replicas)
            .or(workload.replicas)
            .unwrap_or(1);
        if let Some(autoscaler) = self.state.autoscaler_of(key).filter(|_| count > 0) {
            count = present
                .unwrap_or(count)
                .min(autoscaler.max_replicas)
                .max(autoscaler.min_replicas);
        }
        workload.replicas = Some(count);
        self.state.put_workload(workload);
        let mut has_changed = present != Some(count);
        for pod in running.iter().take(count as usize) {
            let template = as_admitted(&written, &pod.template);
            if template != *pod.template
                || controller.pod.node.is_some() && controller.pod.node != pod.node
            {
                has_changed = true;
                let claims = self.claims_of(controller, &pod.name);
                self.place(
                    Pod {
                        template: Arc::new(template),
                        claims,
                        ..pod.clone()
                    },
                    controller.claim_templates.as_slice(),
                );
            }
        }
        let template = running
            .first()
            .map_or(written.clone(), |pod| as_admitted(&written, &pod.template));
        if present != Some(count) {
            let example = Pod {
                template: Arc::new(template),
                ..controller.pod.clone()
            };
            self.resize(key, count, &example, Some(controller));
        }
        has_changed
    }

    /// Judges a new or lower minimum at that minimum, which the autoscaler may go to at any time.
    pub(super) fn autoscale(&mut self, autoscaler: &PodAutoscaler) -> bool {
        let key = &autoscaler.target;
        let old = self.state.autoscaler_of(key).map(|old| old.min_replicas);
        self.state
            .put(Object::Autoscaler(Box::new(autoscaler.clone())));
        self.scale_to(
            key,
            autoscaler.min_replicas,
            old.is_none_or(|old| autoscaler.min_replicas < old),
        )
    }

    /// Judges a new or changed PDB at the minimum of each autoscaled workload that it covers.
    pub(super) fn strain(&mut self, budget: &Budget) {
        let state = &*self.state;
        let entries = state.budgets().filter(|(_, entry)| {
            (&entry.budget.namespace, &entry.budget.name) == (&budget.namespace, &budget.name)
        });
        let autoscalers = entries
            .flat_map(|(_, entry)| entry.workloads())
            .filter_map(|id| state.autoscaler_of(&state.workload(id).key));
        for autoscaler in Vec::from_iter(autoscalers.cloned()) {
            self.scale_to(&autoscaler.target, autoscaler.min_replicas, true);
        }
    }

    /// Gives a workload at least so many pods, and no more if `exactly`. Returns whether that changed its count.
    fn scale_to(&mut self, key: &WorkloadKey, least: u32, exactly: bool) -> bool {
        let workload = self
            .state
            .workload_id(key)
            .and_then(|id| self.state.workload(id).object.clone());
        let (Some(workload), Some(example)) = (workload, self.pods_of(key).into_iter().next())
        else {
            return false;
        };
        let present = workload.replicas.unwrap_or(1);
        let count = if exactly { least } else { present.max(least) };
        self.state.put_workload(Workload {
            replicas: Some(count),
            ..workload
        });
        self.resize(
            key,
            count,
            &Pod {
                claims: Vec::new(),
                ..example
            },
            None,
        );
        count != present
    }

    /// Adds a pod that has no controller, unless it runs already.
    pub(super) fn add_bare(&mut self, pod: &Pod) -> bool {
        let is_new = self.state.pods().all(|entry| {
            entry.pod.name != pod.name || entry.pod.template.namespace != pod.template.namespace
        });
        is_new && self.place(pod.clone(), &[])
    }

    fn resize(
        &mut self,
        key: &WorkloadKey,
        count: u32,
        example: &Pod,
        controller: Option<&Controller>,
    ) {
        let running = self.pods_of(key);
        running
            .iter()
            .skip(count as usize)
            .for_each(|pod| self.remove(pod));
        let marker = if key.kind == OwnerKind::StatefulSet {
            ""
        } else {
            "new-"
        };
        for ordinal in (running.len()..count as usize).take(MOST_NEW_PODS) {
            let name = format!("{}-{marker}{ordinal}", key.name);
            let claims =
                controller.map_or(Vec::new(), |controller| self.claims_of(controller, &name));
            let pod = Pod {
                uid: format!("{key}/{name}"),
                name,
                claims,
                template: Arc::clone(&example.template),
                ..Pod::default()
            };
            if !self.place(
                pod,
                controller.map_or(&[], |controller| &controller.claim_templates),
            ) {
                return;
            }
        }
    }

    fn claims_of(&self, controller: &Controller, pod: &str) -> Vec<String> {
        let own = controller
            .claim_templates
            .iter()
            .map(|(name, _)| format!("{name}-{pod}"));
        own.chain(controller.pod.claims.iter().cloned()).collect()
    }

    fn remove(&mut self, pod: &Pod) {
        self.state
            .pod_id(&pod.uid)
            .and_then(|id| self.state.remove_pod(id));
    }

    fn cover_nodes(&mut self, template: &Arc<PodTemplate>, running: &[Pod]) -> bool {
        running.iter().for_each(|pod| self.remove(pod));
        let name = template.owner.as_ref().map_or("", |owner| &owner.name);
        let hosts = self
            .state
            .nodes()
            .filter(|(_, node)| runs_on(template, node));
        for node in Vec::from_iter(hosts.map(|(_, node)| node.name.clone())) {
            let name = format!("{name}-{node}");
            let uid = format!("{}/{name}", template.namespace);
            self.state.put_pod(Pod {
                name,
                uid,
                template: Arc::clone(template),
                node: Some(node),
                phase: Phase::Running,
                ready: true,
                ..Pod::default()
            });
        }
        true
    }

    /// Runs a pod where it was if it still fits there, or else where the scheduler would. Returns whether it runs.
    fn place(&mut self, pod: Pod, claim_templates: &[(String, Option<String>)]) -> bool {
        let earlier = self
            .state
            .pod_id(&pod.uid)
            .and_then(|id| self.state.remove_pod(id));
        let namespace = pod.template.namespace.clone();
        let is_new = |claim: &String| {
            earlier
                .as_ref()
                .is_none_or(|old| !old.pod.claims.contains(claim))
                && self.state.volume_of(&namespace, claim).is_none()
        };
        let (unbound, claims): (Vec<_>, Vec<_>) = pod.claims.iter().cloned().partition(is_new);
        let id = self.state.put_pod(Pod {
            node: None,
            claims,
            ..pod
        });
        let Some(node) = self.node_for(id, earlier.and_then(|old| old.node)) else {
            return false;
        };
        for claim in &unbound {
            let of_template = claim_templates
                .iter()
                .find(|(name, _)| claim.starts_with(&format!("{name}-")));
            self.provision(
                &namespace,
                claim,
                of_template.and_then(|(_, class)| class.clone()),
                node,
            );
        }
        let name = self.state.node(node).map(|node| node.name.clone());
        self.state.update_pod(id, |pod| {
            pod.claims.extend(unbound);
            (pod.node, pod.phase, pod.ready) = (name, Phase::Running, true);
        });
        true
    }

    fn node_for(&mut self, id: PodId, earlier: Option<NodeId>) -> Option<NodeId> {
        let state = &*self.state;
        let (entry, mut placer) = (state.pod(id)?, Placer::new(state));
        let pinned = state
            .workload_of(entry.class)
            .and_then(|workload| workload.object.as_ref()?.pinned_to.as_deref());
        if let Some((node, _)) = pinned.and_then(|name| state.node_named(name)) {
            return Some(node);
        }
        let stays =
            earlier.and_then(|own| placer.search(entry, &|node| node != own, Jitter::default()));
        if let Some(node) = stays.or_else(|| placer.best(entry)) {
            return Some(node);
        }
        // A pod that waited here would escape every other finding.
        let name = format!("(new node {})", self.added_nodes.len() + 1);
        let fresh = state.nodes().find_map(|(id, _)| {
            vacant_like(state, id, &name).filter(|node| placer.fits_new(entry, node))
        });
        let Some(node) = fresh else {
            self.unplaced.push(placer.why_not(entry));
            return None;
        };
        if self.added_nodes.is_empty() {
            self.notes.push(format!(
                "No node has room for {}, so an autoscaler is assumed to add some.",
                entry.pod.full_name()
            ));
        }
        self.added_nodes.push(name);
        Some(self.state.put_node(node))
    }

    /// Binds a claim to a volume where its first pod runs: on that node, in its zone, or anywhere if it is shared.
    fn provision(&mut self, namespace: &str, name: &str, class: Option<String>, host: NodeId) {
        let state = &*self.state;
        let fresh = || Claim {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            storage_class: class,
            ..Claim::default()
        };
        let claim = state.claim(namespace, name).cloned().unwrap_or_else(fresh);
        let class = claim
            .storage_class
            .as_ref()
            .and_then(|name| state.storage_classes.get(name));
        let is_local = class.is_some_and(|class| {
            LOCAL_PROVISIONERS
                .iter()
                .any(|part| class.provisioner.contains(part))
        });
        let key = if is_local {
            names::HOSTNAME
        } else {
            names::ZONE
        };
        let is_shared = claim.access_modes.iter().any(|mode| mode.ends_with("Many"));
        let value = state
            .node(host)
            .and_then(|node| node.label(key))
            .filter(|_| !is_shared);
        let term = value.map(|value| NodeTerm {
            expressions: vec![Requirement {
                key: key.to_owned(),
                operator: Operator::In,
                values: vec![value.to_owned()],
            }],
            fields: Vec::new(),
        });
        let volume = Volume {
            name: format!("new.{namespace}.{name}"),
            node_affinity: term.map(|term| vec![term]),
            ..Volume::default()
        };
        self.state.put(Object::Claim(Box::new(Claim {
            volume: Some(volume.name.clone()),
            ..claim
        })));
        self.state.put(Object::Volume(Box::new(volume)));
    }
}

/// A template as written, with what controllers and admission have added to a pod of the same workload.
fn as_admitted(written: &PodTemplate, running: &PodTemplate) -> PodTemplate {
    let mut template = written.clone();
    template.owner.clone_from(&running.owner);
    template.overhead.clone_from(&running.overhead);
    if written.priority_class.is_none() || written.priority_class == running.priority_class {
        (template.priority, template.never_preempts) = (running.priority, running.never_preempts);
        template.priority_class.clone_from(&running.priority_class);
    }
    // A label that the manifest drops cannot be told from one that something else has added.
    let keeps_all = has_all(&running.labels, &written.labels);
    let added = running
        .labels
        .iter()
        .filter(|(key, _)| keeps_all || key.ends_with("-hash"));
    template
        .labels
        .extend(added.map(|(key, value)| (key.clone(), value.clone())));
    template.containers = running.containers.clone();
    for container in &written.containers {
        match template
            .containers
            .iter_mut()
            .find(|own| own.name == container.name)
        {
            Some(own) if !own.defaulted.is_empty() && container.requests == Default::default() => {}
            Some(own) => own.clone_from(container),
            None => template.containers.push(container.clone()),
        }
    }
    if written
        .empty_dirs
        .iter()
        .all(|name| running.empty_dirs.contains(name))
    {
        template.empty_dirs.clone_from(&running.empty_dirs);
    }
    let built_in = running.tolerations.iter().filter(|each| {
        each.key.starts_with("node.kubernetes.io/") && !written.tolerations.contains(each)
    });
    template.tolerations.extend(built_in.cloned());
    template.grace_seconds = written
        .grace_seconds
        .or(running.grace_seconds.filter(|seconds| *seconds == 30));
    template
}
