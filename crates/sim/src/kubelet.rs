//! What machines and their kubelets do: join, start and stop pods, and vanish.

use std::time::Duration;

use remuda_model::api::{AttachLimits, Attachment, Kind, Node, Object, Phase, Readiness};
use remuda_model::cloud::Machine;
use remuda_model::ids::GroupId;
use remuda_model::names;
use remuda_model::state::{NodeId, PodEntry, PodId};
use remuda_planner::decide::stray_volumes;
use remuda_planner::explain::is_starting_up;
use remuda_planner::pool::expected_node;

use crate::auditor::Sight;
use crate::world::{Due, World};

/// A pod that is still there this long after its grace period is stuck.
const OVERDUE: Duration = Duration::from_secs(5 * 60);
/// A pod or node younger than this that is not ready is still starting.
const YOUNG: Duration = Duration::from_secs(2 * 60);

impl World {
    /// Carries on what was under way when the cluster was read.
    pub(crate) fn resume(&mut self) {
        let (machines, groups): (Vec<Machine>, Vec<GroupId>) = {
            let inventory = &self.cloud.borrow().inventory;
            let is_in_service = |machine: &Machine| {
                self.state
                    .node_of_machine(&machine.id)
                    .is_some_and(|(_, node)| node.is_ready())
            };
            let busy = inventory
                .machines
                .iter()
                .filter(|machine| machine.terminating || !is_in_service(machine));
            (
                busy.cloned().collect(),
                inventory
                    .groups
                    .iter()
                    .map(|group| group.id.clone())
                    .collect(),
            )
        };
        for machine in machines {
            let node = self
                .state
                .node_of_machine(&machine.id)
                .map(|(_, node)| node);
            if machine.terminating {
                self.after(
                    self.timing.terminate,
                    Due::Vanish {
                        machine: machine.id,
                    },
                );
            } else if node.is_none_or(|node| {
                node.readiness == Readiness::NotReady
                    && node.created.is_some_and(|at| at + YOUNG > self.now)
            }) {
                self.boot(&machine);
            }
        }
        groups
            .iter()
            .for_each(|group| self.cloud.borrow_mut().carry_on(group));

        let unsteady = self.state.pods().filter(|entry| {
            entry.node.is_some() && !entry.pod.is_healthy() && !entry.pod.is_finished()
        });
        for entry in unsteady.cloned().collect::<Vec<_>>() {
            let pod = entry.id;
            let uid = entry.pod.uid.clone();
            match entry.pod.deleted_by {
                Some(end) if end + OVERDUE > self.now => self.after(
                    self.timing
                        .stop_of(&self.state, &entry, None)
                        .min(end - self.now),
                    Due::Stop { pod, uid },
                ),
                Some(_) => {}
                None if self.is_starting(&entry) => self.after(
                    self.timing.start_of(&self.state, entry.class),
                    Due::Ready { pod, uid },
                ),
                // A failed canary is to blame for its pods, whose replacements will do better.
                None if entry
                    .node
                    .and_then(|id| self.state.node(id))
                    .is_some_and(|node| node.is_ready() && !self.state.has_failed_canary(node)) =>
                {
                    _ = self.failing.insert(uid)
                }
                None => {}
            }
        }
        let attached = self
            .state
            .nodes()
            .filter(|(id, node)| stray_volumes(&self.state, *id, node) != (Vec::new(), Vec::new()));
        for node in attached.map(|(id, _)| id).collect::<Vec<_>>() {
            self.after(self.timing.detach, Due::Detach { node });
        }
        self.unsettled = true;
    }

    /// Whether a pod that is not ready is on its way there, rather than failing.
    fn is_starting(&self, entry: &PodEntry) -> bool {
        let young_for = YOUNG.max(2 * self.timing.start_of(&self.state, entry.class));
        let is_young = entry
            .pod
            .scheduled_at
            .or(entry.pod.created)
            .is_some_and(|at| at + young_for > self.now);
        let on_new_node = entry
            .node
            .and_then(|id| self.state.node(id)?.marks.as_ref())
            .is_some();
        is_young && (entry.pod.phase == Phase::Pending || on_new_node)
            || is_starting_up(&self.state, entry, self.now)
    }

    pub(crate) fn boot(&mut self, machine: &Machine) {
        let Some(launch) = self.cloud.borrow().launch_of(machine).cloned() else {
            return;
        };
        if !self.defects.never_join.contains(&launch.generation.name) {
            let joins = machine.launched + self.timing.boot_of(&launch);
            let left = Duration::from_secs((joins - self.now).as_secs().max(1));
            self.after(
                left,
                Due::Join {
                    machine: machine.id.clone(),
                },
            );
        }
    }

    pub(crate) fn join(&mut self, id: &str) {
        let found = {
            let cloud = self.cloud.borrow();
            cloud
                .machine(id)
                .filter(|machine| !machine.terminating)
                .and_then(|machine| Some((machine.zone.clone(), cloud.launch_of(machine)?.clone())))
        };
        let Some((zone, launch)) = found else { return };
        let node = match self.state.node_of_machine(id) {
            Some((_, registered)) => Node {
                readiness: Readiness::Ready,
                ..registered.clone()
            },
            None => {
                let is_server = self.cloud.borrow().inventory.server(id).is_some();
                let name = if is_server {
                    id.to_owned()
                } else {
                    format!("{}-{}", launch.pool, id.trim_start_matches("i-"))
                };
                let mut node = expected_node(&self.state, &launch, &name, &zone);
                node.uid = format!("node-{id}");
                node.provider_id = Some(launch.rehearsed_provider_id(&zone, id));
                if is_server {
                    node.uid = format!("node-{id}-{}", self.now.0);
                }
                node.created = Some(self.now);
                node.readiness_since = Some(self.now);
                self.equip(&mut node);
                node
            }
        };
        self.register(node);
    }

    /// Gives a new node what the cluster runs on every node, besides DaemonSets.
    pub(crate) fn equip(&mut self, node: &mut Node) {
        // The cluster's CSI drivers are assumed to run here too, with the same limits.
        let limits = self
            .state
            .attach_limits
            .values()
            .max_by_key(|limits| limits.drivers.len());
        if let Some(drivers) = limits.map(|limits| limits.drivers.clone()) {
            self.state.put(Object::AttachLimits(AttachLimits {
                node: node.name.clone(),
                drivers,
            }));
        }
        node.allocatable.subtract(&self.taken_by_operators(node));
    }

    pub(crate) fn register(&mut self, node: Node) {
        let node = self.state.put_node(node);
        self.state
            .node(node)
            .into_iter()
            .for_each(|node| self.show(Sight::Joined(node)));
        self.follow_daemon_sets(node);
        self.unsettled = true;
    }

    /// A machine is gone, and its kubelet stops reporting.
    pub(crate) fn vanish(&mut self, id: &str) {
        let Some(machine) = self.cloud.borrow_mut().take(id) else {
            return;
        };
        if let Some((node, _)) = self.state.node_of_machine(id) {
            self.lose_contact(node);
        }
        self.show(Sight::Gone(&machine));
        // The next machine on a server has the same id, so the Node goes first.
        if self.cloud.borrow().inventory.server(id).is_some() {
            self.state
                .node_of_machine(id)
                .map(|(node, _)| node)
                .into_iter()
                .for_each(|node| self.delete_node(node));
            self.cloud.borrow_mut().release(id);
        }
    }

    pub(crate) fn delete_node(&mut self, id: NodeId) {
        let Some(name) = self.state.node(id).map(|node| node.name.clone()) else {
            return;
        };
        self.state
            .node(id)
            .into_iter()
            .for_each(|node| self.show(Sight::DeletingNode(node)));
        let meant_for_it = self
            .state
            .pending_pods()
            .filter(|entry| entry.pod.made_for.as_ref() == Some(&name));
        let pods: Vec<_> = self
            .state
            .pods_on(id)
            .chain(meant_for_it)
            .map(|entry| entry.id)
            .collect();
        self.state.remove_node(&name);
        pods.into_iter().for_each(|pod| self.remove(pod));
        self.state.attachments.remove(&name);
        self.state.attach_limits.remove(&name);
        self.unsettled = true;
    }

    fn lose_contact(&mut self, node: NodeId) {
        let now = self.now;
        self.state.update_node(node, |node| {
            (node.readiness, node.readiness_since) = (Readiness::Unreachable, Some(now))
        });
        for pod in self.state.node_entry(node).pods.clone() {
            self.state
                .update_pod(pod, |pod| (pod.ready, pod.ready_at) = (false, None));
        }
    }

    pub(crate) fn bind(&mut self, id: PodId, node: NodeId) {
        let name = self.state.node(node).map(|node| node.name.clone());
        let now = self.now;
        self.state
            .update_pod(id, |pod| (pod.node, pod.scheduled_at) = (name, Some(now)));
        let Some(entry) = self.state.pod(id) else {
            return;
        };
        self.show(Sight::Bound(entry));
        let start = self.timing.start_of(&self.state, entry.class);
        let uid = entry.pod.uid.clone();
        let volumes = entry
            .pod
            .claims
            .iter()
            .filter_map(|claim| self.state.volume_of(&entry.pod.template.namespace, claim));
        let attach = |volume: &remuda_model::api::Volume| {
            let node = entry
                .pod
                .node
                .clone()
                .filter(|_| self.state.listed.contains(&Kind::Attachment))?;
            Some(Attachment {
                name: format!("{}-{node}", volume.name),
                node,
                driver: volume.driver.clone()?,
                volume: Some(volume.name.clone()),
            })
        };
        let attachments: Vec<_> = volumes.filter_map(attach).collect();
        attachments
            .into_iter()
            .for_each(|attachment| self.state.put(Object::Attachment(attachment)));
        self.after(start, Due::Ready { pod: id, uid });
    }

    pub(crate) fn become_ready(&mut self, id: PodId) {
        let Some(entry) = self.state.pod(id).filter(|entry| entry.pod.is_active()) else {
            return;
        };
        let Some(node) = entry
            .node
            .and_then(|id| self.state.node(id))
            .filter(|node| node.readiness != Readiness::Unreachable)
        else {
            return;
        };
        if let Some(symptom) = node
            .label(names::GENERATION)
            .and_then(|generation| self.defects.symptom_of(&entry.pod, generation))
        {
            return self.state.update_pod(id, |pod| symptom.show_in(pod));
        }
        if self.failing.contains(&entry.pod.uid) {
            return self.state.update_pod(id, |pod| pod.phase = Phase::Running);
        }
        let now = self.now;
        self.state.update_pod(id, |pod| {
            pod.phase = Phase::Running;
            pod.ready = true;
            pod.ready_at = Some(now);
            pod.unready_container = None;
        });
        self.state
            .pod(id)
            .into_iter()
            .for_each(|entry| self.show(Sight::Ready(entry)));
        self.start_work(id);
        self.recover(id);
    }

    /// Has a pod finish in its time, if its work has an end.
    pub(crate) fn start_work(&mut self, id: PodId) {
        let Some(entry) = self.state.pod(id) else {
            return;
        };
        if let Some(span) = self.behaviour_of(entry).runs_for {
            self.after(
                span,
                Due::Finish {
                    pod: id,
                    uid: entry.pod.uid.clone(),
                },
            );
        }
    }

    /// A running pod's work is done.
    pub(crate) fn finish(&mut self, id: PodId) {
        let Some(entry) = self.state.pod(id).filter(|entry| entry.pod.is_healthy()) else {
            return;
        };
        self.let_go_of_volumes(&entry.clone());
        self.state.update_pod(id, |pod| {
            (pod.phase, pod.ready, pod.ready_at) = (Phase::Succeeded, false, None)
        });
        self.unsettled = true;
    }

    /// Starts to delete a pod.
    pub(crate) fn delete(&mut self, id: PodId, grace: Option<Duration>) {
        let Some(entry) = self
            .state
            .pod(id)
            .filter(|entry| entry.pod.deleted_by.is_none())
        else {
            return;
        };
        let grace = grace.unwrap_or_else(|| entry.pod.template.grace());
        if entry.node.is_none() || entry.pod.is_finished() || grace.is_zero() {
            return self.remove(id);
        }
        let stop = self.timing.stop_of(&self.state, entry, Some(grace));
        let uid = entry.pod.uid.clone();
        let end = self.now + grace;
        self.state.update_pod(id, |pod| pod.deleted_by = Some(end));
        self.after(stop, Due::Stop { pod: id, uid });
        let Some(entry) = self.state.pod(id) else {
            return;
        };
        let reaction = self.reaction_to(entry, false);
        self.react(reaction);
    }

    /// The kubelet confirms that a pod has stopped, if it can.
    pub(crate) fn stop(&mut self, id: PodId) {
        let node = self
            .state
            .pod(id)
            .and_then(|entry| self.state.node(entry.node?));
        if node.is_none_or(|node| node.readiness != Readiness::Unreachable) {
            self.remove(id);
        }
    }

    pub(crate) fn remove(&mut self, id: PodId) {
        let Some(entry) = self.state.remove_pod(id) else {
            return;
        };
        self.show(Sight::Removed(&entry));
        self.let_go_of_volumes(&entry);
        let reaction = self.reaction_to(&entry, true);
        self.react(reaction);
        self.unsettled = true;
    }

    pub(crate) fn let_go_of_volumes(&mut self, entry: &PodEntry) {
        if let (Some(node), false) = (
            entry.node,
            entry.pod.claims.is_empty() && entry.pod.template.ephemeral_volumes.is_empty(),
        ) {
            self.after(self.timing.detach, Due::Detach { node });
            self.detached_at.insert(node, self.now + self.timing.detach);
        }
    }

    pub(crate) fn detach(&mut self, id: NodeId) {
        let Some(node) = self.state.node(id) else {
            return;
        };
        let (attachments, listed) = stray_volumes(&self.state, id, node);
        let (attachments, listed): (Vec<_>, Vec<_>) = (
            attachments.into_iter().cloned().collect(),
            listed.into_iter().cloned().collect(),
        );
        attachments
            .into_iter()
            .for_each(|attachment| self.state.remove(&Object::Attachment(attachment)));
        if !listed.is_empty() {
            self.state.update_node(id, |node| {
                node.volumes_attached.retain(|name| !listed.contains(name))
            });
        }
    }
}
