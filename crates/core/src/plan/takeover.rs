//! What a pool would lose by taking over foreign nodes.

use std::collections::BTreeSet;

use crate::cloud::{ForeignSetting, Inventory, Launch};
use crate::explain::counted;
use crate::model::has_all;
use crate::names;
use crate::pool::{Origin, Survey};
use crate::state::ClusterState;

/// Domains whose labels and taints the kubelet, the cloud or another tool sets for itself.
const SYSTEM_DOMAINS: [&str; 7] =
    ["kubernetes.io", "k8s.io", "amazonaws.com", "aws.com", "k8s.aws", "eksctl.io", "remuda.dev"];

pub(super) fn notes(
    pool: &Survey<'_>,
    launch: &Launch,
    fleet: &str,
    state: &ClusterState,
    inventory: &Inventory,
) -> Vec<String> {
    let Some(replaces) = &pool.goal.pool.replaces else { return Vec::new() };
    let foreign: Vec<_> = pool.leaving().filter(|member| member.origin == Origin::Foreign).collect();
    let mut notes = Vec::new();

    let named = state
        .nodes()
        .map(|(_, node)| node)
        .filter(|it| has_all(&it.labels, replaces) && it.label(names::FLEET) != Some(fleet));
    let spared: Vec<_> = named.filter_map(|node| node.untouchable_as()).collect();
    for kind in BTreeSet::from_iter(&spared) {
        let count = spared.iter().filter(|it| *it == kind).count();
        notes.push(format!(
            "`replaces` also matches {}, which remuda never touches.",
            counted(count, &format!("{kind} node"))
        ));
    }

    let group_ids: BTreeSet<_> = foreign.iter().filter_map(|member| member.machine?.group.as_ref()).collect();
    for group in inventory.groups.iter().filter(|group| group_ids.contains(&group.id)) {
        let lost = group.settings.iter().filter(|setting| !is_kept(setting, launch));
        notes.extend(
            lost.map(|it| format!("Group {} has {}: {}, which the pool would lose.", group.id, it.field, it.value)),
        );
    }

    let (mut labels, mut taints) = (BTreeSet::new(), BTreeSet::new());
    for (_, node) in foreign.iter().filter_map(|member| member.node) {
        labels
            .extend(node.labels.keys().filter(|key| !launch.settings.labels.contains_key(*key) && !is_system_key(key)));
        taints.extend(node.taints.iter().filter(|it| !launch.settings.taints.contains(it) && !is_system_key(&it.key)));
    }
    for (what, lost) in [
        ("labels", labels.into_iter().filter(|key| !replaces.contains_key(*key)).cloned().collect::<Vec<_>>()),
        ("taints", taints.into_iter().map(ToString::to_string).collect()),
    ] {
        if !lost.is_empty() {
            notes.push(format!("The old nodes have {what} that the pool does not: {}.", lost.join(", ")));
        }
    }
    notes
}

/// Whether a label or a taint is one that the kubelet, the cloud or another tool sets for itself.
pub fn is_system_key(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    domain != "node-role.kubernetes.io" && SYSTEM_DOMAINS.iter().any(|system| domain.ends_with(system))
}

fn is_kept(ForeignSetting { field, value }: &ForeignSetting, launch: &Launch) -> bool {
    let (spec, settings) = (&launch.generation.spec, &launch.settings);
    match field.as_str() {
        "targetGroups" => settings.target_groups.contains(value),
        "securityGroups" => launch.generation.pins.security_groups.contains(value),
        "keyPair" => spec.key_pair.as_ref() == Some(value),
        "instanceProfile" => {
            spec.instance_profile.as_ref().is_some_and(|own| own.rsplit('/').next() == value.rsplit('/').next())
        }
        "spot" => spec.spot.is_some(),
        "volumes" => spec.volumes.iter().any(|volume| value.contains(&volume.device)),
        other => other.strip_prefix("tags.").is_some_and(|key| settings.tags.get(key) == Some(value)),
    }
}
