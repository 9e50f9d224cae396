//! The machines behind the cluster's Ready nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use remuda_model::cloud::WorkingNode;
use remuda_provider::Fault;

use crate::instances::{self, Life};
use crate::session::Session;

/// Security groups by id.
pub type GroupSet = BTreeSet<String>;

/// The network of a node that works.
#[derive(Debug, Clone, Default)]
pub struct Working {
    pub subnet: String,
    pub groups: GroupSet,
    pub has_public_address: bool,
    pub serves_dns: bool,
}

/// The nodes that were named, and what EC2 has said of them since.
#[derive(Default)]
pub struct Model(Mutex<Known>);

#[derive(Default)]
struct Known {
    nodes: Vec<WorkingNode>,
    read: Option<Arc<[Working]>>,
}

impl Model {
    pub fn set(&self, nodes: &[WorkingNode]) {
        *self.known() = Known { nodes: nodes.to_vec(), read: None };
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Those that run in the cluster's VPC.
pub async fn read(session: &Session) -> Result<Arc<[Working]>, Fault> {
    let nodes = match &*session.model.known() {
        Known { read: Some(read), .. } => return Ok(Arc::clone(read)),
        Known { nodes, .. } => nodes.clone(),
    };
    let ids = Vec::from_iter(nodes.iter().map(|node| node.machine.as_str()));
    let mut found = instances::by_id(&session.aws, &ids).await?;
    let is_at_home = |vpc: &String| session.cluster.vpc.as_ref().is_none_or(|ours| ours == vpc);
    found.retain(|it| it.life == Life::Live && !it.is_stopped && is_at_home(&it.vpc));
    let read = Arc::from_iter(found.into_iter().map(|instance| Working {
        serves_dns: nodes.iter().any(|node| node.serves_dns && node.machine == instance.id),
        subnet: instance.subnet,
        groups: instance.security_groups,
        has_public_address: instance.has_public_address,
    }));
    session.model.known().read = Some(Arc::clone(&read));
    Ok(read)
}

/// The security groups for a node like these: what all have, if that alone is seen to work, and otherwise the most
/// common set. So what one pool has for itself, such as access to a database, does not spread.
pub fn usual_groups(nodes: &[Working]) -> Option<&GroupSet> {
    let mut counts: BTreeMap<&GroupSet, usize> = BTreeMap::new();
    nodes.iter().filter(|it| !it.groups.is_empty()).for_each(|it| *counts.entry(&it.groups).or_default() += 1);
    let least = counts.keys().find(|set| counts.keys().all(|other| set.is_subset(other)));
    let serves_dns = |set: &GroupSet| nodes.iter().any(|it| it.serves_dns && it.groups == *set);
    let rank = |(set, count): &(&&GroupSet, &usize)| (std::cmp::Reverse((**count, serves_dns(set))), set.len());
    least.or_else(|| Some(counts.iter().min_by_key(rank)?.0)).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usual(sets: &[&str]) -> String {
        let node = |set: &&str| Working { groups: set.chars().map(String::from).collect(), ..Working::default() };
        usual_groups(&Vec::from_iter(sets.iter().map(node))).into_iter().flatten().cloned().collect()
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
