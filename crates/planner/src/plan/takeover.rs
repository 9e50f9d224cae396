//! What a pool would lose by taking over foreign nodes.

use std::collections::BTreeSet;

use crate::pool::{ObservedPool, Origin};
use remuda_model::adoption::Predecessor;
use remuda_model::api::has_all;
use remuda_model::cloud::{ForeignSetting, Launch};
use remuda_model::names::{self, is_system_key};
use remuda_model::phrase::counted;
use remuda_model::prerequisite::{Prerequisite, Remedy};
use remuda_model::state::ClusterState;
use remuda_provider::Registry;

pub(super) fn notes(
    providers: &Registry,
    pool: &ObservedPool<'_>,
    launch: &Launch,
    state: &ClusterState,
) -> Vec<String> {
    let Some(replaces) = &pool.goal.pool.replaces else {
        return Vec::new();
    };
    let foreign: Vec<_> = pool
        .leaving()
        .filter(|member| member.origin == Origin::Foreign)
        .collect();
    let mut notes = Vec::new();

    let named = Vec::from_iter(
        state
            .nodes()
            .map(|(_, node)| node)
            .filter(|node| has_all(&node.labels, replaces)),
    );
    if named.is_empty() && pool.goal.adoption.is_none() {
        notes.push(format!(
            "`replaces` matches no node, so the pool takes none over. Unless it has done so already, \
             check the labels: {}.",
            Vec::from_iter(replaces.iter().map(|(key, value)| format!("{key}={value}"))).join(", ")
        ));
    }
    let others = named
        .iter()
        .filter(|node| node.label(names::FLEET) != Some(&launch.fleet));
    let spared: Vec<_> = others.filter_map(|node| node.untouchable_as()).collect();
    for kind in BTreeSet::from_iter(&spared) {
        let count = spared.iter().filter(|other| *other == kind).count();
        notes.push(format!(
            "`replaces` also matches {}, which remuda never touches.",
            counted(count, &format!("{kind} node"))
        ));
    }

    // The backend tells what becomes of the others.
    for Predecessor {
        group, settings, ..
    } in &launch.succession.predecessors
    {
        let lost = settings.iter().filter(|setting| {
            is_of_machine(providers, setting, launch)
                && !providers.of(&launch.generation.spec).keeps(launch, setting)
        });
        notes.extend(lost.map(|setting| {
            format!(
                "Group {group} has {}: {}, which the pool does not.",
                setting.field, setting.value
            )
        }));
    }

    let mut labels = BTreeSet::new();
    let mut taints = BTreeSet::new();
    for (_, node) in foreign.iter().filter_map(|member| member.node) {
        labels.extend(
            node.labels
                .keys()
                .filter(|key| !launch.settings.labels.contains_key(*key) && !is_system_key(key)),
        );
        taints.extend(
            node.taints.iter().filter(|taint| {
                !launch.settings.taints.contains(taint) && !is_system_key(&taint.key)
            }),
        );
    }
    for (what, lost) in [
        (
            "labels",
            labels
                .into_iter()
                .filter(|key| !replaces.contains_key(*key))
                .cloned()
                .collect::<Vec<_>>(),
        ),
        (
            "taints",
            taints.into_iter().map(ToString::to_string).collect(),
        ),
    ] {
        if !lost.is_empty() {
            notes.push(format!(
                "The old nodes have {what} that the pool does not: {}.",
                lost.join(", ")
            ));
        }
    }
    notes
}

/// What stops a take-over, whatever the backend finds.
pub(super) fn obstacles(providers: &Registry, pool: &ObservedPool<'_>) -> Vec<Prerequisite> {
    let Some(launch) = pool.launch() else {
        return Vec::new();
    };
    let stranded = pool
        .goal
        .pool
        .adopts
        .iter()
        .filter(|_| pool.goal.strands_group)
        .map(|name| Prerequisite {
            remedy: Remedy::Refuses,
            pool: Some(launch.pool.clone()),
            subject: format!("group {name}"),
            message: format!(
                "Pool {} cannot adopt group {name}, and would launch its machines beside it.",
                launch.pool
            ),
            fix: Some(
                "# apply the pool as `remuda import` prints it, and change it afterwards"
                    .to_owned(),
            ),
        });
    // No backend of servers can carry anything over from a cloud's group.
    let left = launch
        .succession
        .predecessors
        .iter()
        .filter(|_| launch.traits.takes_servers());
    let lost = left.filter_map(
        |Predecessor {
             group, settings, ..
         }| {
            let lost = settings
                .iter()
                .filter(|setting| !is_of_machine(providers, setting, launch));
            let lost =
                Vec::from_iter(lost.map(|setting| format!("{}: {}", setting.field, setting.value)));
            let message = format!(
                "Group {group} has what servers cannot: {}.",
                lost.join("; ")
            );
            (!lost.is_empty())
                .then(|| launch.loss(&[group.rsplit('/').next().unwrap_or(group), group], message))
        },
    );
    stranded.chain(lost).collect()
}

/// Whether a setting describes the machine itself, which is what the pool's file is there to choose anew.
fn is_of_machine(providers: &Registry, setting: &ForeignSetting, launch: &Launch) -> bool {
    match setting.field.as_str() {
        "user data" => launch.traits.takes_servers(),
        _ => providers
            .all()
            .any(|provider| provider.describes_machine(setting)),
    }
}
