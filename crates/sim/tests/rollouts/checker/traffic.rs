//! When a node may leave its load balancers, and what must wait for that.

use remuda_model::api::{Node, Pod, Readiness, Service, ServiceKind, Stage};
use remuda_sim::View;

use super::machines::is_draining;
use super::pods::{has_ended, is_up, scale_of};
use super::{Allowance, Checker, Rule, all_nodes, all_pods, as_in, includes};

impl Checker {
    pub(super) fn leaves_balancers(&mut self, view: View<'_>, node: &Node) {
        let name = &node.name;
        self.left_balancers.insert(name.clone(), view.now);
        self.require(is_draining(node), Rule::Traffic, || {
            format!("{name} left its load balancers before its turn")
        });
        let was_spare = |_: &Checker, view: View<'_>| !is_last_target(view, as_in(view, node));
        self.require_as_shown(view, Allowance::StaleTraffic, was_spare, || {
            format!("{name} left its load balancers as their last target")
        });
    }

    /// A node that cannot leave its load balancers loses its pods while in them. So does one that is to stay.
    pub(super) fn loses_pod(&mut self, view: View<'_>, node: &Node, pod: &Pod) {
        let stays = node
            .marks
            .as_ref()
            .is_some_and(|marks| marks.stage == Stage::Clearing);
        let has_siblings = scale_of(view, pod).is_some_and(|(_, scale)| scale > 1);
        for service in balancers(view)
            .filter(|service| service.local && has_siblings && !stays && is_endpoint(service, pod))
        {
            let is_spare = |_: &Checker, view: View<'_>| {
                let endpoints: Vec<_> = all_pods(view)
                    .filter(|pod| is_endpoint(service, pod))
                    .collect();
                is_excluded(node)
                    || endpoints.len() != 1
                    || endpoints[0].uid != pod.uid
                    || scale_of(view, pod).is_some_and(|pair| pair.1 < 2)
            };
            self.require_as_shown(view, Allowance::StaleTraffic, is_spare, || {
                format!("{} was its Service's last endpoint", pod.name)
            });
        }
        let holds = |checker: &Checker, view: View<'_>| {
            let node = as_in(view, node);
            // A stuck pod takes no traffic, and is sent back from a node whose drain has not begun.
            let is_ready = all_pods(view)
                .find(|other| other.uid == pod.uid)
                .unwrap_or(pod)
                .ready;
            let is_sent_back = !is_ready && !is_draining(node);
            let is_exempt = stays
                || is_sent_back
                || has_ended(pod)
                || !is_excluded(node) && is_last_target(view, node);
            is_exempt || checker.takes_no_traffic(view, node)
        };
        self.require_as_shown(view, Allowance::StaleTraffic, holds, || {
            format!("{} left {}, which still takes traffic", pod.name, node.name)
        });
    }

    pub(super) fn takes_no_traffic(&self, view: View<'_>, node: &Node) -> bool {
        let wait = self.policy_for(node).load_balancer_wait;
        let has_waited = self
            .left_balancers
            .get(&node.name)
            .is_none_or(|left| view.now - *left >= wait);
        balancers(view).next().is_none()
            || node.readiness != Readiness::Ready
            || is_excluded(node) && has_waited
    }
}

pub(super) fn is_excluded(node: &Node) -> bool {
    node.labels
        .contains_key("node.kubernetes.io/exclude-from-external-load-balancers")
}

fn balancers<'a>(view: View<'a>) -> impl Iterator<Item = &'a Service> {
    view.state
        .services
        .values()
        .flat_map(|services| services.values())
        .filter(|service| service.kind == ServiceKind::LoadBalancer)
}

fn is_endpoint(service: &Service, pod: &Pod) -> bool {
    is_up(pod)
        && pod.template.namespace == service.namespace
        && includes(&pod.template.labels, &service.selector)
}

/// Whether some Service can be reached through this node, were it in its load balancers, and through no other.
fn is_last_target(view: View<'_>, node: &Node) -> bool {
    balancers(view).any(|service| {
        let hosts: Vec<_> = all_pods(view)
            .filter(|pod| is_endpoint(service, pod))
            .filter_map(|pod| pod.node.as_ref())
            .collect();
        let reaches = |node: &Node| {
            node.readiness == Readiness::Ready
                && if service.local {
                    hosts.contains(&&node.name)
                } else {
                    !hosts.is_empty()
                }
        };
        reaches(node)
            && !all_nodes(view)
                .any(|other| other.name != node.name && reaches(other) && !is_excluded(other))
    })
}
