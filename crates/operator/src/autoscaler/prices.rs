//! What nodes and pods cost, for the `price` expander.

use prost::Message;
use remuda_model::api::Resources;
use remuda_model::names;
use tonic::Status;

use super::view::PoolView;
use super::wire::{Moment, NodeHire, Pod, PodHire};

/// The hourly price of the node's pool, for the time asked about. A template node is known by its labels.
pub(super) fn of_node(pools: &[&PoolView], hire: &NodeHire) -> Result<f64, Status> {
    require_prices(pools)?;
    let hours = hours(
        hire.start_timestamp.or(hire.start_time),
        hire.end_timestamp.or(hire.end_time),
    )?;
    let node = hire
        .node
        .as_ref()
        .ok_or_else(|| Status::invalid_argument("the request names no node"))?;
    let is_its_pool = |pool: &&&PoolView| {
        let labels = (node.labels.get(names::FLEET), node.labels.get(names::POOL));
        pool.span_of(&node.provider_id).is_some()
            || labels == (Some(&pool.fleet), Some(&pool.name.to_string()))
    };
    let price = pools
        .iter()
        .find(is_its_pool)
        .and_then(|pool| pool.hourly_price);
    price
        .map(|hourly| hourly * hours)
        .ok_or_else(|| Status::not_found("the node is in no pool with an `hourlyPrice`"))
}

/// The pod's share of a machine, in the pool where that is cheapest.
pub(super) fn of_pod(pools: &[&PoolView], hire: &PodHire) -> Result<f64, Status> {
    require_prices(pools)?;
    let hours = hours(
        hire.start_timestamp.or(hire.start_time),
        hire.end_timestamp.or(hire.end_time),
    )?;
    let pod = match &hire.pod {
        Some(pod) if hire.pod_bytes.is_empty() => pod.clone(),
        _ => Pod::decode(hire.pod_bytes.as_slice())
            .map_err(|_| Status::invalid_argument("pod_bytes holds no Pod"))?,
    };
    let requests = requests(&pod)?;
    let in_pool = |pool: &&PoolView| {
        let offered = &pool.spans.first()?.template.allocatable;
        let shares = requests
            .iter()
            .map(|(name, amount)| amount as f64 / offered.get(name) as f64);
        Some(pool.hourly_price? * shares.fold(0.0, f64::max)).filter(|price| price.is_finite())
    };
    let price = pools.iter().filter_map(in_pool).min_by(f64::total_cmp);
    price
        .map(|hourly| hourly * hours)
        .ok_or_else(|| Status::not_found("no pool with an `hourlyPrice` offers what the pod needs"))
}

fn require_prices(pools: &[&PoolView]) -> Result<(), Status> {
    let any = pools.iter().any(|pool| pool.hourly_price.is_some());
    if any {
        Ok(())
    } else {
        Err(Status::unimplemented("no pool has an `hourlyPrice`"))
    }
}

fn hours(start: Option<Moment>, end: Option<Moment>) -> Result<f64, Status> {
    let seconds = start
        .zip(end)
        .and_then(|(start, end)| end.seconds.checked_sub(start.seconds))
        .filter(|seconds| *seconds >= 0);
    seconds
        .map(|seconds| seconds as f64 / 3600.0)
        .ok_or_else(|| Status::invalid_argument("a price needs a start, then an end"))
}

fn requests(pod: &Pod) -> Result<Resources, Status> {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let mut total = Resources::default();
    for (name, quantity) in containers
        .filter_map(|container| container.resources.as_ref())
        .flat_map(|resources| &resources.requests)
    {
        let mut one = Resources::default();
        one.set(name, &quantity.string)
            .ok_or_else(|| Status::invalid_argument("a request is not a quantity"))?;
        total.add(&one);
    }
    Ok(total)
}
