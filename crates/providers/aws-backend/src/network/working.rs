//! The machines behind the cluster's Ready nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use remuda_provider::Fault;

use crate::cache::{GroupSet, NodeNetwork, WorkingNodes};
use crate::instances::{self, Life};
use crate::session::Session;

/// Those that run in the cluster's VPC.
pub(crate) async fn read(session: &Session) -> Result<Arc<[NodeNetwork]>, Fault> {
    let nodes = match &*session.working_nodes.lock() {
        WorkingNodes {
            read: Some(read), ..
        } => return Ok(Arc::clone(read)),
        WorkingNodes { nodes, .. } => nodes.clone(),
    };
    let ids = Vec::from_iter(nodes.iter().map(|node| node.machine.as_str()));
    let mut found = instances::by_id(&session.aws, &ids).await?;
    let is_in_cluster_vpc =
        |vpc: &String| session.cluster.vpc.as_ref().is_none_or(|ours| ours == vpc);
    found.retain(|instance| {
        instance.life == Life::Live && !instance.is_stopped && is_in_cluster_vpc(&instance.vpc)
    });
    let read = Arc::from_iter(found.into_iter().map(|instance| {
        NodeNetwork {
            serves_dns: nodes
                .iter()
                .any(|node| node.serves_dns && node.machine == instance.id),
            subnet: instance.subnet,
            groups: instance.security_groups,
            has_public_address: instance.has_public_address,
        }
    }));
    session.working_nodes.lock().read = Some(Arc::clone(&read));
    Ok(read)
}

/// The security groups for a node like these: what all have, if that alone is seen to work, and otherwise the most
/// common set. So what one pool has for itself, such as access to a database, does not spread.
pub(crate) fn usual_groups(nodes: &[NodeNetwork]) -> Option<&GroupSet> {
    let mut counts: BTreeMap<&GroupSet, usize> = BTreeMap::new();
    nodes
        .iter()
        .filter(|network| !network.groups.is_empty())
        .for_each(|network| *counts.entry(&network.groups).or_default() += 1);
    let least = counts
        .keys()
        .find(|set| counts.keys().all(|other| set.is_subset(other)));
    let serves_dns = |set: &GroupSet| {
        nodes
            .iter()
            .any(|network| network.serves_dns && network.groups == *set)
    };
    let rank = |(set, count): &(&&GroupSet, &usize)| {
        (std::cmp::Reverse((**count, serves_dns(set))), set.len())
    };
    least
        .or_else(|| Some(counts.iter().min_by_key(rank)?.0))
        .copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usual(sets: &[&str]) -> String {
        let node = |set: &&str| NodeNetwork {
            groups: set.chars().map(String::from).collect(),
            ..NodeNetwork::default()
        };
        usual_groups(&Vec::from_iter(sets.iter().map(node)))
            .into_iter()
            .flatten()
            .cloned()
            .collect()
    }

    #[test]
    fn the_least_set_that_works_wins_and_then_the_most_common() {
        assert_eq!(usual(&["nd", "nd", "n"]), "n");
        assert_eq!(usual(&["as", "bs", "bs"]), "bs");
        assert_eq!(usual(&["abs", "cs"]), "cs");
        assert_eq!(usual(&["", "", "n"]), "n");
        assert_eq!(usual(&[]), "");
    }
}
