//! `check -f` of a Terraform plan.

use remuda_aws::terraform::read_plan;
use remuda_model::api::has_all;
use remuda_model::fleet::DrainPolicy;
use remuda_model::group_change::{GroupChange, RollMethod};
use remuda_model::report::Check;
use remuda_model::roll::ForeignGroup;
use remuda_model::state::{ClusterState, NodeId};
use remuda_objects::DumpFile;

use super::roll::find_groups;
use crate::args::CheckArgs;
use crate::exit::{CommandError, Result};
use crate::source::{Live, Reading};
use crate::{console, providers};

/// What a file would do to node groups, if it is a plan.
pub(super) fn changes_in(file: &DumpFile) -> Result<Option<Vec<GroupChange>>> {
    if file.bytes.starts_with(b"PK\x03\x04") {
        return Err(CommandError::invalid(format!(
            "{} is an archive; if it is a saved plan, give this what `terraform show -json` prints of it",
            file.name
        )));
    }
    let Ok(text) = remuda_objects::text::decode(&file.bytes) else {
        return Ok(None);
    };
    match read_plan(&file.name, &text) {
        // Read as manifests, its mistake might be quoted.
        None if text.trim_start().starts_with('{') && text.contains("\"terraform_version\"") => {
            Err(CommandError::invalid(format!(
                "{} is Terraform's, but is not one whole plan; run `terraform plan -out plan`, then `terraform show -json plan`",
                file.name
            )))
        }
        changes => Ok(changes),
    }
}

/// The Auto Scaling groups of the cluster's nodes, if AWS can be asked.
fn scaling_groups(state: &ClusterState, live: Option<&dyn Live>) -> Option<Vec<ForeignGroup>> {
    let owner = live.and(providers::scaling_groups())?;
    let found = find_groups(&mut [owner], state.nodes().map(|(_, node)| node).collect());
    found
        .inspect_err(|failure| {
            console::note(format!(
                "cannot ask AWS for the groups' nodes: {}",
                failure.message
            ))
        })
        .ok()
        .map(|(groups, _)| groups)
}

pub(super) fn check(
    args: &CheckArgs,
    changes: Vec<GroupChange>,
    reading: Reading,
    live: Option<&dyn Live>,
    policy: &DrainPolicy,
) -> Result<Check> {
    let state = &reading.state;
    let is_managed = |change: &GroupChange| {
        matches!(
            change.method,
            RollMethod::ManagedUpdate { .. }
                | RollMethod::Deletion {
                    is_drained: true,
                    ..
                }
        )
    };
    let is_open =
        |change: &&GroupChange| !is_managed(change) && change.method != RollMethod::NotRolled;
    let open = changes.iter().filter(is_open).count();
    let selector = args.nodes.selector.as_ref();
    if selector.is_some() && open > 1 {
        return Err(CommandError::invalid(
            "the plan rolls several Auto Scaling groups, and -l can stand for one only; leave it out",
        ));
    }
    let groups = (open > 0 && selector.is_none())
        .then(|| scaling_groups(state, live))
        .flatten();
    let mut matched = Vec::new();
    for change in changes {
        let labelled = state.nodes().filter(|(_, node)| {
            !change.node_labels.is_empty() && has_all(&node.labels, &change.node_labels)
        });
        let mut nodes: Vec<NodeId> = labelled.map(|(id, _)| id).collect();
        if is_open(&&change) {
            let own = groups
                .iter()
                .flatten()
                .find(|group| group.group.details["name"] == change.name.as_str());
            if selector.is_some() {
                nodes = args.nodes.choose(state)?;
            } else if let Some(own) = own {
                nodes = own
                    .group
                    .others
                    .iter()
                    .filter_map(|id| Some(state.node_of_machine(id)?.0))
                    .collect();
            } else if nodes.is_empty() && groups.as_ref().is_none_or(Vec::is_empty) {
                return Err(CommandError::invalid(format!(
                    "{} would be rolled, and nothing says which nodes are its own; select them with -l",
                    change.address
                )));
            }
        }
        if nodes.is_empty() && change.method != RollMethod::NotRolled {
            console::warn(format!(
                "no node of this cluster is in {}; if it has any, check the context",
                change.address
            ));
        }
        matched.push((change, nodes));
    }
    Ok(console::busy("Rehearsing", || {
        remuda_sim::roll_groups(reading.state, reading.now, &matched, policy)
    }))
}
