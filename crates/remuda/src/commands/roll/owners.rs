//! The tools that own groups, and which of them has which nodes.

use remuda_capi::MachineDeployments;
use remuda_karpenter::Karpenter;
use remuda_model::api::Node;
use remuda_model::roll::ForeignGroup;
use remuda_provider::Owner;

use crate::args::ClusterArgs;
use crate::exit::Result;
use crate::source::{self, Live};

/// In the order in which they are asked. Karpenter's and Cluster API's machines may well be on AWS.
pub(crate) fn owners(
    cluster: &ClusterArgs,
    live: Option<&dyn Live>,
) -> Result<Vec<Box<dyn Owner>>> {
    let (management, _) = source::management(cluster, live)?;
    let own = match live {
        Some(live) => live.objects(),
        None => source::management(cluster, None)?.0,
    };
    let all: [Box<dyn Owner>; 2] = [
        Box::new(Karpenter::new(own)),
        Box::new(MachineDeployments::new(management)),
    ];
    Ok(all
        .into_iter()
        .chain(live.and(crate::providers::scaling_groups()))
        .collect())
}

/// The groups of these nodes, and the nodes that are in none.
pub(crate) fn find_groups<'n>(
    owners: &mut [Box<dyn Owner>],
    mut nodes: Vec<&'n Node>,
) -> Result<(Vec<ForeignGroup>, Vec<&'n Node>)> {
    let mut found = Vec::new();
    for owner in owners {
        let groups = if nodes.is_empty() {
            Vec::new()
        } else {
            owner.find(&nodes)?
        };
        nodes.retain(|node| {
            node.machine_id()
                .is_none_or(|id| groups.iter().all(|group| !group.group.had(id)))
        });
        found.extend(groups);
    }
    Ok((found, nodes))
}
