//! What a pool's present nodes show that a new one will get after it has joined, and what it will lose.

use std::collections::BTreeMap;
use std::sync::Arc;

use remuda_model::api::{Labels, Node, has_all};
use remuda_model::cloud::{Additions, Launch};
use remuda_model::fleet::Pool;
use remuda_model::names::{self, domain_of};
use remuda_model::state::ClusterState;

use crate::intent::Goal;

/// Into how many slices NVIDIA's device plugin cuts each GPU.
const GPU_REPLICAS: &str = "nvidia.com/gpu.replicas";

/// Tells a goal's launches what agents add to their nodes, and which taints they lift.
pub fn learn_from_nodes(goal: &mut Goal, state: &ClusterState) {
    let pool = &goal.pool;
    let Some(fleet) = goal.launches.first().map(|launch| launch.fleet.clone()) else {
        return;
    };
    let is_own = |node: &Node| {
        node.label(names::FLEET) == Some(&fleet) && node.label(names::POOL) == Some(&pool.name)
    };
    let is_taken = |node: &Node| {
        pool.replaces
            .as_ref()
            .is_some_and(|labels| has_all(&node.labels, labels))
    };
    let ready = state
        .nodes()
        .map(|(_, node)| node)
        .filter(|node| node.is_ready());
    let present = Vec::from_iter(ready.filter(|node| is_own(node) || is_taken(node)));
    for launch in goal
        .launches
        .iter_mut()
        .chain(&mut goal.steady)
        .map(Arc::make_mut)
    {
        launch.additions = additions(launch, pool, &present);
        // A person may lift a taint from one node. Only an agent lifts it from each.
        let is_on_none = |key: &&String| {
            present
                .iter()
                .flat_map(|node| &node.taints)
                .all(|taint| taint.key != **key)
        };
        let lifted = launch.lifted.iter().filter(is_on_none);
        launch.start_up_keys = pool.start_up_keys.iter().chain(lifted).cloned().collect();
    }
}

/// What a node gets, whichever of the launch's machine types it has.
fn additions(launch: &Launch, pool: &Pool, present: &[&Node]) -> Additions {
    let os = launch.shape.labels.get(names::OS).map(String::as_str);
    let peers = Vec::from_iter(
        present
            .iter()
            .copied()
            .filter(|node| node.label(names::OS).is_none_or(|own| Some(own) == os)),
    );
    let types = &launch.traits.instance_types;
    let of_each = types.iter().map(|name| for_type(launch, name, &peers));
    let mut found = of_each
        .reduce(|a, b| in_both(launch, a, &b))
        .unwrap_or_default();
    // A label such as `nvidia.com/device-plugin.config` tells an agent what to do, so the pool must carry it over.
    let is_dropped = |(key, value): &(&String, &String)| {
        is_setting(key) && launch.settings.labels.get(*key) != Some(value)
    };
    let unset = Vec::from_iter(
        peers
            .iter()
            .flat_map(|node| &node.labels)
            .filter(is_dropped)
            .map(|(key, _)| domain_of(key)),
    );
    let is_kept = |key: &String| {
        launch
            .shape
            .ruled_out
            .iter()
            .chain(&unset)
            .all(|out| out != key && *out != domain_of(key))
    };
    found.labels.retain(|key, _| is_kept(key));
    // Huge pages come from a machine's own configuration, and what the user states goes first.
    found
        .resources
        .retain(|name, _| is_kept(name) && name.contains('/') && pool.capacity.get(name) == 0);
    found
}

fn is_setting(key: &str) -> bool {
    names::is_discovered(key) && key.ends_with(".config")
}

fn family(instance_type: &str) -> Option<&str> {
    instance_type.split('.').next()
}

fn for_type(launch: &Launch, name: &str, peers: &[&Node]) -> Additions {
    let of = |is_alike: &dyn Fn(&str) -> bool| {
        Vec::from_iter(
            peers
                .iter()
                .copied()
                .filter(|node| node.label(names::INSTANCE_TYPE).is_some_and(is_alike)),
        )
    };
    let twins = of(&|other| other == name);
    let relatives = of(&|other| family(other) == family(name));
    let mut resources = BTreeMap::new();
    let is_in_use = |resource: &str| peers.iter().any(|node| node.allocatable.get(resource) > 0);
    let optional = launch
        .shape
        .optional
        .iter()
        .filter(|(resource, _)| is_in_use(resource));
    resources.extend(optional.map(|(resource, amount)| (resource.clone(), *amount)));
    if twins.is_empty() {
        let slices = common_labels(peers)
            .get(GPU_REPLICAS)
            .and_then(|count| count.parse::<i64>().ok());
        let gpus = launch.shape.allocatable.get(names::NVIDIA_GPU);
        resources.extend(slices.map(|slices| {
            (
                names::NVIDIA_GPU.to_owned(),
                gpus.saturating_mul(slices.max(1)),
            )
        }));
        // Another size of a family has the same hardware, in other amounts.
        let mut labels = common_labels(&relatives);
        labels.retain(|key, _| !key.ends_with(".count") && !key.ends_with(".machine"));
        return Additions {
            labels,
            resources,
            taints: Vec::new(),
        };
    }
    // An agent that has yet to start on one node, or has failed there, says nothing of the next.
    let mut offered = BTreeMap::<String, i64>::new();
    for (resource, amount) in twins.iter().flat_map(|node| &node.allocatable.other) {
        offered
            .entry(resource.clone())
            .and_modify(|least| *least = (*least).min(*amount))
            .or_insert(*amount);
    }
    // What few of them have, such as a dongle, does not come with the type.
    offered.retain(|resource, _| {
        2 * twins
            .iter()
            .filter(|node| node.allocatable.other.contains_key(resource))
            .count()
            > twins.len()
    });
    let is_recut = |whole: &&String| {
        !offered.contains_key(*whole)
            && offered.keys().any(|other| {
                other.starts_with("nvidia.com/") && domain_of(other) == domain_of(whole)
            })
    };
    resources.extend(
        launch
            .shape
            .allocatable
            .other
            .keys()
            .filter(is_recut)
            .map(|whole| (whole.clone(), 0)),
    );
    resources.extend(offered);
    Additions {
        labels: common_labels(&twins),
        resources,
        taints: Vec::new(),
    }
}

/// The labels that agents have set on these nodes, but for those on which they disagree.
fn common_labels(nodes: &[&Node]) -> Labels {
    let mut seen = BTreeMap::new();
    let discovered = nodes
        .iter()
        .flat_map(|node| &node.labels)
        .filter(|(key, _)| names::is_discovered(key) && !is_setting(key));
    for (key, value) in discovered {
        let agreed = seen.entry(key).or_insert(Some(value));
        *agreed = agreed.filter(|first| *first == value);
    }
    seen.into_iter()
        .filter_map(|(key, value)| Some((key.clone(), value?.clone())))
        .collect()
}

fn in_both(launch: &Launch, mut one: Additions, other: &Additions) -> Additions {
    one.labels
        .retain(|key, value| other.labels.get(key) == Some(value));
    let amount = |of: &Additions, name: &String| {
        of.resources
            .get(name)
            .copied()
            .unwrap_or(launch.shape.allocatable.get(name))
    };
    let names = one.resources.keys().chain(other.resources.keys());
    let resources = names
        .map(|name| (name.clone(), amount(&one, name).min(amount(other, name))))
        .collect();
    Additions { resources, ..one }
}
