//! The LimitRanger admission plugin: it fills in defaults, and then checks each container and the whole pod.

use std::borrow::Cow;

use super::Denial;
use remuda_model::api::{Bound, Container, Kind, Limit, LimitRange, PodTemplate, format_quantity};
use remuda_model::state::ClusterState;

fn ranges<'a>(
    state: &'a ClusterState,
    namespace: &str,
) -> impl Iterator<Item = &'a LimitRange> + use<'a> {
    state
        .limit_ranges
        .get(namespace)
        .into_iter()
        .flat_map(|limit_ranges| limit_ranges.values())
}

/// A pod's replacement: without the defaults that the pod got in its day, and with those of today.
pub(super) fn with_defaults<'a>(
    state: &ClusterState,
    template: &'a PodTemplate,
) -> Cow<'a, PodTemplate> {
    let had_defaults = template
        .containers
        .iter()
        .any(|container| !container.defaulted.is_empty());
    if ranges(state, &template.namespace).next().is_none()
        && !(had_defaults && state.listed.contains(&Kind::LimitRange))
    {
        return Cow::Borrowed(template);
    }
    let mut replacement = template.clone();
    for container in &mut replacement.containers {
        for (bound, resource) in std::mem::take(&mut container.defaulted) {
            container.set_amount(bound, &resource, None);
        }
        for limit in ranges(state, &template.namespace)
            .flat_map(|range| &range.limits)
            .filter(|limit| !limit.is_for_pod)
        {
            fill_in(container, limit);
        }
    }
    Cow::Owned(replacement)
}

/// The API server completes a LimitRange in this order too, but a manifest may lack that.
fn fill_in(container: &mut Container, limit: &Limit) {
    let limits = || limit.default_limits.iter().chain(&limit.max);
    let requests = limit
        .default_requests
        .iter()
        .chain(limits())
        .chain(&limit.min);
    let defaults = limits()
        .map(|limit| (Bound::Limit, limit))
        .chain(requests.map(|request| (Bound::Request, request)));
    for (bound, (resource, amount)) in defaults {
        if container.amount(bound, resource).is_none() {
            container.set_amount(bound, resource, Some(*amount));
        }
    }
}

pub(super) fn denial(state: &ClusterState, replacement: &PodTemplate) -> Option<Denial> {
    ranges(state, &replacement.namespace).find_map(|range| {
        let why = range
            .limits
            .iter()
            .find_map(|limit| breach(limit, replacement))?;
        let remedy = "change the resources of the workload";
        Some(Denial::by(
            "LimitRange",
            &range.namespace,
            &range.name,
            range.owner.as_ref(),
            &why,
            remedy,
        ))
    })
}

fn breach(limit: &Limit, pod: &PodTemplate) -> Option<String> {
    if limit.is_for_pod {
        return out_of_range(limit, "the pod", |bound, resource| {
            total(pod, bound, resource)
        });
    }
    pod.containers.iter().find_map(|container| {
        let whose = format!("container {}", container.name);
        out_of_range(limit, &whose, |bound, resource| {
            container.amount(bound, resource)
        })
        .or_else(|| above_default_limit(limit, container))
    })
}

fn total(pod: &PodTemplate, bound: Bound, resource: &str) -> Option<i64> {
    let (own, of_containers) = match bound {
        Bound::Request => (&pod.pod_requests, pod.peak(|container| &container.requests)),
        Bound::Limit => (&pod.pod_limits, pod.peak(|container| &container.limits)),
    };
    let is_stated = pod
        .containers
        .iter()
        .any(|container| container.amount(bound, resource).is_some());
    Some(own.get(resource))
        .filter(|amount| *amount != 0)
        .or(is_stated.then(|| of_containers.get(resource)))
}

fn out_of_range(
    limit: &Limit,
    whose: &str,
    amount: impl Fn(Bound, &str) -> Option<i64>,
) -> Option<String> {
    let has = |bound: Bound, resource: &str| match amount(bound, resource) {
        Some(amount) => format!(
            "{whose} has a {} of {}",
            bound.noun(),
            format_quantity(resource, amount)
        ),
        None => format!("{whose} has no {}", bound.noun()),
    };
    let rules = [
        ("at least", &limit.min, Bound::Request),
        ("at most", &limit.max, Bound::Limit),
    ];
    for (words, edges, needed) in rules {
        for (resource, edge) in edges {
            let is_beyond = |amount: i64| {
                if needed == Bound::Request {
                    amount < *edge
                } else {
                    amount > *edge
                }
            };
            let breaks =
                |bound: &Bound| amount(*bound, resource).map_or(*bound == needed, is_beyond);
            if let Some(bound) = [Bound::Request, Bound::Limit].into_iter().find(breaks) {
                let edge = format_quantity(resource, *edge);
                return Some(format!(
                    "allows {words} {edge} of {resource}, and {}",
                    has(bound, resource)
                ));
            }
        }
    }
    limit.max_ratio.iter().find_map(|(resource, thousandths)| {
        let [request, most] =
            [Bound::Request, Bound::Limit].map(|bound| i128::from(amount(bound, resource).unwrap_or(0)));
        (request == 0 || most == 0 || most * 1000 > request * i128::from(*thousandths)).then(|| {
            let request = has(Bound::Request, resource);
            let most = has(Bound::Limit, resource);
            let ratio = *thousandths as f64 / 1000.0;
            format!("allows a {resource} limit of at most {ratio} times the request, but {request} and {most}")
        })
    })
}

/// A default limit below the container's own request makes the pod invalid.
fn above_default_limit(limit: &Limit, container: &Container) -> Option<String> {
    limit.default_limits.iter().find_map(|(resource, default)| {
        let request = container.amount(Bound::Request, resource)?;
        (container.amount(Bound::Limit, resource) == Some(*default) && request > *default).then(|| {
            let [default, request] = [*default, request].map(|amount| format_quantity(resource, amount));
            format!(
                "gives container {} a {resource} limit of {default}, below its request of {request}",
                container.name
            )
        })
    })
}
