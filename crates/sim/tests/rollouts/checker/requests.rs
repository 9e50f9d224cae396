//! No request is lost to remuda's pace: proxies get time to take in a change, and new pods time to warm up.

use std::time::Duration;

use remuda_model::api::{Pod, Service};
use remuda_model::time::Time;
use remuda_sim::View;

use super::pods::is_up;
use super::{Allowance, Checker, Rule, all_pods, includes};

/// A change may wait a second for kube-proxy's sync, and the next sync comes a second after that.
const PROXY_SYNC: Duration = Duration::from_secs(2);

impl Checker {
    pub(super) fn waits_for_proxies(&mut self, view: View<'_>, pod: &Pod) {
        if !is_up(pod) {
            // Someone else has deleted it at this very instant, which is the change that the eviction would have been.
            if pod.ready && deletion_began(pod) == Some(view.now) {
                self.evictions.push((pod.clone(), view.now));
            }
            return;
        }
        let is_recent = |at: Time| view.now - at < PROXY_SYNC;
        self.evictions.retain(|(_, at)| is_recent(*at));
        for service in view
            .state
            .services
            .values()
            .flat_map(|services| services.values())
            .filter(|service| selects(service, pod))
        {
            // Evictions at one instant are one change.
            let is_too_soon = self
                .evictions
                .iter()
                .any(|(other, at)| selects(service, other) && *at < view.now);
            self.require(!is_too_soon, Rule::Requests, || {
                format!("{} followed another eviction too soon", pod.name)
            });

            let has_settled = |checker: &Checker, view: View<'_>| {
                let is_others =
                    |pod: &&Pod| checker.evictions.iter().all(|(own, _)| own.uid != pod.uid);
                let endpoints = all_pods(view)
                    .filter(|pod| pod.ready && selects(service, pod))
                    .filter(is_others);
                !endpoints
                    .flat_map(|pod| [pod.ready_at, deletion_began(pod)])
                    .flatten()
                    .any(|at| at <= view.now && is_recent(at))
            };
            self.require_as_shown(view, Allowance::StaleEndpoints, has_settled, || {
                format!(
                    "{} left before the proxies knew of Service {}'s last change",
                    pod.name, service.name
                )
            });
        }
        self.evictions.push((pod.clone(), view.now));
    }
}

/// Whether it has been ready for its controller's `minReadySeconds`.
pub(super) fn is_available(view: View<'_>, pod: &Pod) -> bool {
    let mut objects = view
        .state
        .workloads()
        .filter_map(|(_, workload)| workload.object.as_ref());
    let object = objects.find(|workload| {
        pod.template
            .owner
            .as_ref()
            .is_some_and(|owner| owner.uid == workload.uid)
    });
    let warm_up =
        Duration::from_secs(object.map_or(0, |workload| workload.min_ready_seconds.into()));
    is_up(pod) && pod.ready_at.is_none_or(|at| view.now - at >= warm_up)
}

pub(super) fn selects(service: &Service, pod: &Pod) -> bool {
    let template = &pod.template;
    !service.selector.is_empty()
        && template.namespace == service.namespace
        && includes(&template.labels, &service.selector)
}

fn deletion_began(pod: &Pod) -> Option<Time> {
    Some(Time(
        pod.deleted_by?.0 - i64::from(pod.template.grace_seconds.unwrap_or(30)) * 1000,
    ))
}
