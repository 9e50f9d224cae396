//! What a server will offer as a node. No catalogue says, but a node on one like it does.

use super::Server;
use crate::api::{Node, Resources};
use crate::cloud::LookUp;
use crate::fleet::{MachineTraits, Pool};
use crate::names;
use crate::state::ClusterState;

const GIB: i64 = 1 << 30;

/// Gives a look-up the shape of the smallest node on a matching server, or else of the cluster's smallest, with a note.
pub fn guess_shape(
    found: &mut LookUp,
    pool: &Pool,
    traits: &MachineTraits,
    servers: &[Server],
    state: &ClusterState,
) {
    let size = |node: &&Node| {
        (
            node.allocatable.cpu,
            node.allocatable.memory,
            node.name.clone(),
        )
    };
    let is_sized = |node: &&Node| node.allocatable.cpu > 0 && node.allocatable.memory > 0;
    let matching = servers
        .iter()
        .filter(|server| traits.servers.admits(&server.labels))
        .filter_map(|server| state.node_of_machine(&server.id));
    let all = || state.nodes().map(|(_, node)| node).filter(is_sized);
    let alike = matching
        .map(|(_, node)| node)
        .filter(is_sized)
        .min_by_key(size);
    let alike = alike.or_else(|| {
        all()
            .filter(|node| node.label(names::POOL) == Some(&pool.name))
            .min_by_key(size)
    });
    let model =
        alike.or_else(|| all().min_by_key(|node| (node.untouchable_as().is_some(), size(node))));

    let modest = Resources {
        cpu: 4000,
        memory: 16 * GIB,
        ephemeral_storage: 100 * GIB,
        pods: 110,
        ..Default::default()
    };
    found.shape.allocatable = model.map_or(modest, |node| node.allocatable.clone());
    found.shape.allocatable.pods = traits
        .max_pods
        .map_or(found.shape.allocatable.pods, i64::from);
    let arch = model
        .and_then(|node| node.label(names::ARCH))
        .unwrap_or("amd64");
    found.shape.labels = [(names::OS, "linux"), (names::ARCH, arch)]
        .map(|(key, text)| (key.into(), text.into()))
        .into();
    if alike.is_none() && (pool.capacity.cpu == 0 || pool.capacity.memory == 0) {
        let like = model.map_or("have 4 CPUs and 16 GiB".to_owned(), |node| {
            format!("be like node {}", node.name)
        });
        found.notes.push(format!(
            "Its servers are assumed to {like}. State `capacity` if they differ."
        ));
    }
}
