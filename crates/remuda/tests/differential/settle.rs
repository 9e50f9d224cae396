//! Tells when the control plane has nothing left to do, from its objects rather than from a long wait.

use std::time::Duration;

use crate::moment::{QUOTA, counted, lingers};
use remuda_testbed::object::{self, condition, is_deleting, is_ready, items, node_of};
use remuda_testbed::{Kind, PATIENCE, wait_until};
use serde_json::{Value, json};

use crate::cluster::Cluster;

const SILENCE: Duration = Duration::from_millis(120);

pub(crate) fn is_active(pod: &Value) -> bool {
    !is_deleting(pod) && pod["status"]["phase"] != "Succeeded" && pod["status"]["phase"] != "Failed"
}

/// Whether its controller counts the pod as one of its replicas.
pub(crate) fn holds_a_place(pod: &Value) -> bool {
    is_active(pod) || lingers(pod) && is_owned_by(pod, "StatefulSet")
}

pub(crate) fn is_owned_by(pod: &Value, kind: &str) -> bool {
    object::controller(pod).is_some_and(|owner| owner["kind"] == kind)
}

impl Cluster<'_> {
    pub(crate) fn await_silence(&self) {
        wait_until("the cluster falls silent", PATIENCE, || {
            (0..1000).any(|_| self.watch.next(SILENCE).is_none())
        });
    }

    /// Waits until every controller has its pods, each pod has started or been refused, and the budgets are current.
    pub(crate) fn settle(&self) {
        wait_until("the cluster settles", PATIENCE, || {
            self.await_silence();
            let pods = self.api.list(Kind::POD);
            let Some(is_full) = self.is_quota_full(&pods) else {
                return false;
            };
            let is_refused =
                |controller: &Value| is_full && object::namespace(controller) == Some("default");
            pods.iter().all(is_at_rest)
                && self.controllers.iter().all(|controller| {
                    is_refused(controller) || self.has_its_pods(controller, &pods)
                })
                && self
                    .api
                    .list(Kind::BUDGET)
                    .iter()
                    .all(|budget| self.is_current(budget, &pods))
                && self.watch.next(Duration::ZERO).is_none()
        });
    }

    /// Has each waiting pod made anew, because the scheduler can leave one for minutes after room has appeared.
    /// Returns whether more pods run afterwards.
    pub(crate) fn retry_pending(&self) -> bool {
        let bound = |pods: &[Value]| pods.iter().filter_map(node_of).count();
        let pods = self.api.list(Kind::POD);
        // These two controllers back off after a pod is lost.
        let is_remade = |pod: &&Value| {
            object::controller(pod).is_some()
                && !is_owned_by(pod, "Job")
                && !is_owned_by(pod, "DaemonSet")
        };
        let waiting: Vec<_> = pods
            .iter()
            .filter(|pod| node_of(pod).is_none())
            .filter(is_remade)
            .collect();
        waiting
            .iter()
            .for_each(|pod| self.api.delete(Kind::POD, &object::key(pod)));
        !waiting.is_empty() && {
            self.settle();
            bound(&self.api.list(Kind::POD)) > bound(&pods)
        }
    }

    /// `None` while the quota's status lags.
    fn is_quota_full(&self, pods: &[Value]) -> Option<bool> {
        let Some(quota) = self.api.get(Kind::QUOTA, QUOTA) else {
            return Some(false);
        };
        let [used, hard] = ["used", "hard"].map(|field| {
            object::text(&quota["status"][field]["pods"])
                .parse::<usize>()
                .ok()
        });
        if used != Some(counted(pods)) {
            // The controller corrects a request that was charged and then failed only minutes later.
            let status = json!({"used": {"pods": counted(pods).to_string()}});
            used.inspect(|_| drop(self.api.patch_status(Kind::QUOTA, QUOTA, &status)));
            return None;
        }
        Some(used >= hard)
    }

    fn has_its_pods(&self, controller: &Value, pods: &[Value]) -> bool {
        let name = object::name(controller);
        let spec = &controller["spec"];
        let own: Vec<_> = pods
            .iter()
            .filter(|pod| object::label(pod, "app") == Some(name) && holds_a_place(pod))
            .collect();
        let replicas = spec["replicas"].as_u64().unwrap_or(1);
        if controller["kind"] == "DaemonSet" {
            let set = self
                .api
                .get(Kind::DAEMON_SET, &object::key(controller))
                .unwrap_or_default();
            set["status"]["observedGeneration"] == 1
                && set["status"]["desiredNumberScheduled"].as_u64() <= Some(own.len() as u64)
        } else if spec["podManagementPolicy"] == "OrderedReady" {
            let member = |ordinal| {
                own.iter()
                    .find(|pod| object::name(pod) == format!("{name}-{ordinal}"))
            };
            (0..replicas)
                .map(member)
                .find(|pod| !pod.is_some_and(|pod| is_ready(pod)))
                .is_none_or(|pod| pod.is_some())
        } else {
            own.len() as u64 == replicas
        }
    }

    fn is_current(&self, budget: &Value, pods: &[Value]) -> bool {
        let status = &budget["status"];
        if items(&status["conditions"])
            .iter()
            .any(|condition| condition["reason"] == "SyncFailed")
        {
            return true;
        }
        if !status["disruptedPods"].is_null() {
            // A StatefulSet's pod came back under its name before the controller saw it go. That lapses in two minutes.
            self.api.patch_status(
                Kind::BUDGET,
                &object::key(budget),
                &json!({"disruptedPods": null}),
            );
        }
        let healthy = pods
            .iter()
            .filter(|pod| object::covers(budget, pod) && is_ready(pod))
            .count();
        let is_current = status["observedGeneration"] == budget["metadata"]["generation"]
            && status["currentHealthy"] == healthy;
        if !is_current {
            // When a pod changes, the controller looks again at only one of the budgets that select it.
            let nudge = json!({"metadata": {"annotations": {"nudged": budget["metadata"]["resourceVersion"]}}});
            self.api.patch(Kind::BUDGET, &object::key(budget), &nudge);
        }
        is_current
    }
}

fn is_at_rest(pod: &Value) -> bool {
    let status = &pod["status"];
    lingers(pod)
        || !is_deleting(pod)
            && match node_of(pod) {
                Some(_) => status["phase"] != "Pending",
                None => {
                    condition(pod, "PodScheduled") == Some("False")
                        && status["nominatedNodeName"].is_null()
                }
            }
}
