//! What people and other controllers do to a cluster, between runs or during one.

use std::cell::RefCell;
use std::time::Duration;

use remuda_engine::{Backend, Cluster};
use remuda_model::api::{Effect, Node, Object, Phase, Pod, Quota, Readiness, Taint};
use remuda_model::cloud::CloudStep;
use remuda_model::ids::{PoolName, ZoneSet};
use remuda_model::names;
use remuda_model::record::Record;
use remuda_model::step::ClusterStep;
use remuda_planner::steer::{RollbackError, roll_back};
use remuda_sim::{SimBackend, SimCluster, View};

use super::app::provision;
use super::{App, FLEET, zone};
use crate::checker::Checker;

/// A hand on the simulation.
pub(crate) struct Outside<'a> {
    pub cluster: &'a mut SimCluster,
    pub backend: &'a mut SimBackend,
    pub checker: &'a RefCell<Checker>,
    /// A run has decided on a write, and is about to make it.
    pub is_racing: bool,
}

impl Outside<'_> {
    /// Does something that the checker does not hold against remuda.
    pub(super) fn act<T>(&mut self, act: impl FnOnce(&mut Outside<'_>) -> T) -> T {
        let suspended = self.tell(|checker, view| checker.suspend(view));
        let result = act(self);
        self.cluster.refresh().unwrap();
        self.tell(|checker, view| checker.resume(suspended, view));
        result
    }

    /// Shows the checker the world as it is.
    pub(crate) fn tell<T>(&mut self, tell: impl FnOnce(&mut Checker, View<'_>) -> T) -> T {
        let inventory = self.backend.list(&[]).unwrap();
        tell(
            &mut self.checker.borrow_mut(),
            View {
                state: self.cluster.state(),
                inventory: &inventory,
                now: self.cluster.now(),
            },
        )
    }

    pub(crate) fn pass(&mut self, seconds: u64) {
        let until = self.cluster.now() + Duration::from_secs(seconds);
        while self.cluster.now() < until {
            self.cluster.wait(until);
        }
    }

    pub(crate) fn node_names(&self) -> Vec<String> {
        self.cluster
            .state()
            .nodes()
            .map(|(_, node)| node.name.clone())
            .collect()
    }

    pub(crate) fn deploy(&mut self, app: &App) {
        let now = self.cluster.now();
        self.cluster.mutate(|state, _| app.install(state, now));
        app.key()
            .iter()
            .for_each(|key| self.cluster.set_behaviour(key, app.behaviour));
    }

    /// Sets how many pods a namespace's ResourceQuota `pods` allows.
    pub(crate) fn set_quota(&mut self, namespace: &str, pods: i64) {
        let namespace = namespace.to_owned();
        let name = "pods".to_owned();
        let hard = [("pods".into(), pods)].into();
        let quota = Quota {
            namespace,
            name,
            hard,
            ..Quota::default()
        };
        self.cluster
            .mutate(|state, _| state.put(Object::Quota(Box::new(quota))));
    }

    /// Binds a claim that no pod mounts to a local volume `data-NAME` on a node.
    pub(crate) fn add_local_volume(&mut self, name: &str, node: &str) {
        self.cluster
            .mutate(|state, _| provision(state, name, names::HOSTNAME, node));
    }

    pub(crate) fn edit_node(&mut self, name: &str, change: impl FnOnce(&mut Node)) {
        self.cluster
            .mutate(|state, _| state.update_node(state.node_named(name).unwrap().0, change));
    }

    pub(crate) fn edit_pod(&mut self, uid: &str, change: impl FnOnce(&mut Pod)) {
        self.cluster
            .mutate(|state, _| state.update_pod(state.pod_id(uid).unwrap(), change));
    }

    /// A node's kubelet stops reporting, though its machine runs on.
    pub(crate) fn cut_off(&mut self, name: &str) {
        self.edit_node(name, |node| node.readiness = Readiness::Unreachable);
        let pods = self
            .cluster
            .state()
            .pods()
            .map(|entry| &entry.pod)
            .filter(|pod| pod.node.as_deref() == Some(name));
        for uid in pods.map(|pod| pod.uid.clone()).collect::<Vec<_>>() {
            self.edit_pod(&uid, |pod| pod.ready = false);
        }
    }

    /// Every pod that runs or is stuck on a Ready node becomes ready.
    pub(crate) fn heal_pods(&mut self) {
        let state = self.cluster.state();
        let is_reachable = |node| {
            state
                .node(node)
                .is_some_and(|node| node.readiness == Readiness::Ready)
        };
        let has_tried = |pod: &Pod| pod.phase == Phase::Running || pod.unready_container.is_some();
        let failing = state
            .pods()
            .filter(|entry| has_tried(&entry.pod) && entry.node.is_some_and(is_reachable));
        for uid in failing
            .filter(|entry| !entry.pod.ready)
            .map(|entry| entry.pod.uid.clone())
            .collect::<Vec<_>>()
        {
            self.edit_pod(&uid, |pod| {
                (pod.phase, pod.ready, pod.unready_container) = (Phase::Running, true, None)
            });
            self.tell(|checker, view| {
                let healed = view.state.pod_id(&uid).and_then(|id| view.state.pod(id));
                checker.makes_good(view, &healed.unwrap().pod);
            });
        }
    }

    /// `kubectl cordon`, or `kubectl uncordon`.
    pub(crate) fn cordon(&mut self, name: &str, cordoned: bool) {
        self.edit_node(name, |node| node.unschedulable = cordoned);
        self.checker.borrow_mut().person_cordoned(name, cordoned);
    }

    pub(crate) fn reclaim(&mut self, node: &str) {
        let machine = self
            .cluster
            .state()
            .node_named(node)
            .unwrap()
            .1
            .machine_id()
            .unwrap()
            .to_owned();
        self.tell(|checker, view| checker.loses(view, &machine));
        self.cluster.reclaim(&machine.as_str().into());
    }

    /// The cloud's controller deletes the Nodes whose machines are gone. Returns whether there were any.
    pub(crate) fn delete_dead_nodes(&mut self) -> bool {
        let inventory = self.backend.list(&[]).unwrap();
        let nodes = self.cluster.state().nodes().map(|(_, node)| node);
        let dead = nodes.filter(|node| {
            inventory
                .machines
                .iter()
                .all(|machine| Some(&*machine.id) != node.machine_id())
        });
        let steps = Vec::from_iter(dead.map(|node| ClusterStep::DeleteNode {
            name: node.name.clone(),
            uid: node.uid.clone(),
        }));
        !self.cluster.perform(&steps).is_empty()
    }

    /// An autoscaler removes an empty node's machine through its group.
    pub(crate) fn scale_down(&mut self, name: &str) {
        let machine = self
            .cluster
            .state()
            .node_named(name)
            .unwrap()
            .1
            .machine_id()
            .unwrap()
            .to_owned();
        self.tell(|checker, view| checker.loses(view, &machine));
        self.edit_node(name, |node| {
            node.taints.push(Taint::bare(
                "ToBeDeletedByClusterAutoscaler",
                Effect::NoSchedule,
            ))
        });
        self.backend
            .perform(&CloudStep::Remove {
                machine: machine.into(),
                group: None,
            })
            .unwrap();
    }

    /// An autoscaler grows a pool's oldest or newest group in a zone, if that has room. Returns whether it had.
    pub(crate) fn scale_up(&mut self, pool: &str, letter: char, newest: bool, more: u32) -> bool {
        let inventory = self.backend.list(&[]).unwrap();
        let is_there = |span: &ZoneSet| span.has(&zone(letter));
        let free = inventory.groups.iter().filter(|group| group.busy.is_none());
        let mut groups = free.filter(|group| {
            group
                .owned
                .as_ref()
                .is_some_and(|owned| owned.pool == pool && is_there(&owned.zone))
        });
        let group = if newest {
            groups.next_back()
        } else {
            groups.next()
        };
        let Some(group) = group.filter(|group| group.desired + more <= group.max) else {
            return false;
        };
        let progress = self
            .cluster
            .state()
            .records
            .get(FLEET)
            .and_then(|record| record.pools.get(pool)?.rollout.as_ref());
        let asked = progress
            .zip(group.owned.as_ref())
            .and_then(|(progress, owned)| progress.asked.get(&owned.zone));
        let overlaps = asked.is_some_and(|asked| *asked > group.desired);
        self.cluster
            .mutate(|_, cloud| cloud.resize(&group.id, group.desired + more));
        if overlaps || self.backend.list(&[]).unwrap().machines.len() == inventory.machines.len() {
            self.checker.borrow_mut().doubts_count(pool, more);
        }
        self.checker
            .borrow_mut()
            .autoscaled(pool, more, self.cluster.now());
        true
    }

    pub(crate) fn set_paused(&mut self, paused: bool) {
        self.steer(|record| record.paused = paused);
    }

    pub(crate) fn roll_back(&mut self) -> Result<Vec<PoolName>, RollbackError> {
        let now = self.cluster.now();
        self.steer(|record| roll_back(record, &[], now))
    }

    fn steer<T>(&mut self, change: impl FnOnce(&mut Record) -> T) -> T {
        self.cluster
            .mutate(|state, _| change(state.records.get_mut(FLEET).unwrap()))
    }
}
