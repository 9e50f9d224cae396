//! The fields of a pool that differ from what is there.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::pool::{ObservedPool, Origin};
use remuda_model::cloud::Launch;
use remuda_model::fleet::{Settings, Size};
use remuda_model::generation::{Fields, Generation, flatten};
use remuda_model::ids::NO_ZONE;
use remuda_model::names;
use remuda_model::phrase::counted;
use remuda_model::record::PoolRecord;
use remuda_model::report::Change;
use remuda_provider::Registry;

/// `stored` is the pool's record before this plan.
pub(super) fn of_pool(
    providers: &Registry,
    pool: &ObservedPool<'_>,
    launch: &Launch,
    stored: Option<&PoolRecord>,
) -> Vec<Change> {
    let mut changes = Vec::new();
    let provider = providers.of(&launch.generation.spec);
    let in_place_fields = |settings: &Settings| in_place_fields(providers, settings);
    let target = &launch.generation;
    let settled = stored.and_then(|entry| entry.settled.as_ref());
    let old_generations: BTreeSet<&str> = pool
        .leaving()
        .filter_map(|member| {
            if let Origin::Own(owned) = member.origin {
                Some(owned.generation.as_str())
            } else {
                None
            }
        })
        .filter(|name| target.name != *name)
        .collect();
    let recorded = || {
        stored
            .into_iter()
            .flat_map(|entry| [&entry.current, &entry.previous])
            .flatten()
            .filter(|generation| generation.name != target.name)
    };
    let settled_on = |generation: &&Generation| {
        settled.is_some_and(|settled| settled.generation == generation.name)
    };
    let baseline = recorded().find(settled_on).or_else(|| {
        recorded().find(|generation| old_generations.contains(generation.name.as_str()))
    });
    let is_first = is_first(pool, stored);
    let foreign: Vec<_> = pool
        .leaving()
        .filter(|member| member.origin == Origin::Foreign)
        .filter_map(|member| member.node)
        .collect();

    if let Some(baseline) = baseline {
        let mut from = providers.of(&baseline.spec).fields(&baseline.spec);
        let mut to = provider.fields(&target.spec);
        let defaults = [
            providers.of(&baseline.spec).default_fields(),
            provider.default_fields(),
        ];
        // What only one of two providers has is no change while it is at its default.
        for (fields, own, others) in [
            (&mut from, &defaults[0], &defaults[1]),
            (&mut to, &defaults[1], &defaults[0]),
        ] {
            fields.retain(|path, value| others.contains_key(path) || own.get(path) != Some(value));
        }
        if from == to {
            from.insert("image".to_owned(), json!(baseline.pins.image));
            to.insert("image".to_owned(), json!(target.pins.image));
        }
        changes.extend(differences(&from, &to, |_| true));
    } else if !old_generations.is_empty() {
        changes.push(change(
            "generation",
            json!(old_generations),
            json!(target.name),
            true,
        ));
    }
    if let Some(adoption) = &pool.goal.adoption {
        changes.push(change(
            "adopts",
            Value::Null,
            json!(adoption.candidate.name),
            false,
        ));
    }
    if !foreign.is_empty() {
        changes.push(change(
            "replaces",
            Value::Null,
            json!(pool.goal.pool.replaces),
            true,
        ));
        let types: BTreeSet<_> = foreign
            .iter()
            .filter_map(|(_, node)| node.label(names::INSTANCE_TYPE))
            .collect();
        let wanted: BTreeSet<_> = launch
            .traits
            .instance_types
            .iter()
            .map(String::as_str)
            .collect();
        if !types.is_empty() && types != wanted && baseline.is_none() {
            changes.push(change("instanceTypes", json!(types), json!(wanted), true));
        }
        let versions: BTreeSet<_> = foreign
            .iter()
            .filter_map(|(_, node)| node.minor_version())
            .collect();
        let version = target
            .spec
            .kubernetes_version
            .as_ref()
            .filter(|_| launch.traits.follows_version() && baseline.is_none());
        if let Some(version) =
            version.filter(|wanted| versions.iter().any(|version| version != *wanted))
        {
            changes.push(change(
                "kubernetesVersion",
                json!(Vec::from_iter(versions).join(", ")),
                json!(version),
                true,
            ));
        }
    } else if is_first && old_generations.is_empty() {
        let defaults = provider.default_fields();
        let stated = provider
            .fields(&target.spec)
            .into_iter()
            .filter(|(field, value)| defaults.get(field) != Some(value));
        changes.extend(differences(&Fields::new(), &stated.collect(), |_| false));
    }

    let wanted = in_place_fields(&launch.settings);
    let moves_nodes = pool.deficit() > 0 && pool.leaving().any(|member| member.in_target)
        || pool.zones.iter().any(|zone| !zone.listed && zone.alive > 0);
    match settled {
        Some(settled) => changes.extend(differences(
            &in_place_fields(&settled.settings),
            &wanted,
            |field| field == "zones" && moves_nodes,
        )),
        None if is_first && foreign.is_empty() => {
            changes.extend(differences(&Fields::new(), &wanted, |_| false))
        }
        None => {
            // What the group has and the pool does not is left as it is.
            let had = pool
                .goal
                .adoption
                .iter()
                .map(|adoption| in_place_fields(&adoption.candidate.settings));
            changes.extend(
                had.flat_map(|had| differences(&had, &wanted, |_| false))
                    .filter(|change| !change.to.is_null()),
            );
        }
    }

    // The count can be off although the file's size is not: someone resized a group, or the range has moved past it.
    let unfilled: u32 = pool.groups.iter().map(|group| group.unfilled()).sum();
    let count = pool
        .progress()
        .map_or(pool.alive() + unfilled, |rollout| rollout.start_count);
    let field = if matches!(launch.settings.size, Size::Fixed(_)) {
        "size"
    } else {
        "size.desired"
    };
    let by_autoscaler = launch.is_autoscaled() && pool.progress().is_some()
        || pool.is_delegated()
        || pool.is_ordered();
    if count != pool.size && !by_autoscaler && changes.iter().all(|change| change.field != field) {
        changes.push(change(field, json!(count), json!(pool.size), false));
    }
    changes
}

/// Whether the pool has yet to be created.
pub(super) fn is_first(pool: &ObservedPool<'_>, stored: Option<&PoolRecord>) -> bool {
    let has_settled = stored.is_some_and(|entry| entry.settled.is_some());
    !has_settled && pool.goal.adoption.is_none() && (stored.is_some() || pool.groups.is_empty())
}

/// Where the machines and nodes differ from the settings, as sentences.
pub(super) fn drift(pool: &ObservedPool<'_>, launch: &Launch) -> Vec<String> {
    let desired_metadata = pool.desired_metadata();
    let stamp = launch.stamp();
    let nodes = pool.staying().filter_map(|member| member.node);
    let out_of_sync = nodes
        .filter(|(_, node)| {
            desired_metadata
                .as_ref()
                .is_some_and(|metadata| metadata.edits_for(node).is_some())
        })
        .count();
    let unstamped = pool
        .zones
        .iter()
        .filter_map(|zone| zone.group)
        .filter(|own| own.owned.stamp != stamp)
        .count();
    let unused = pool
        .groups
        .iter()
        .filter(|group| !pool.is_target(group))
        .count();
    let overfull = pool.zones.iter().any(|zone| zone.kept > zone.want) && !pool.is_ordered();
    let facts = [
        (
            pool.progress().is_some(),
            "An earlier run did not finish. This one goes on from there.".to_owned(),
        ),
        (
            out_of_sync > 0,
            format!(
                "The pool's labels and taints will be put back on {}.",
                counted(out_of_sync, "node")
            ),
        ),
        (
            unstamped > 0,
            format!(
                "The pool's settings will be put back on {}.",
                counted(unstamped, "group")
            ),
        ),
        (
            unused > 0,
            format!(
                "{} of an earlier generation or zone will be deleted.",
                counted(unused, "group")
            ),
        ),
        (
            overfull,
            "Launches beyond the pool's size will be cancelled.".to_owned(),
        ),
        (
            !pool.has_its_range(),
            "The groups' minimum and maximum will be set to the pool's range.".to_owned(),
        ),
    ];
    facts
        .into_iter()
        .filter(|(holds, _)| *holds)
        .map(|(_, sentence)| sentence)
        .collect()
}

/// What the pool's upkeep has come across, as sentences.
pub(super) fn upkeep(pool: &ObservedPool<'_>) -> Vec<String> {
    let broken = pool.broken.len();
    let aged = pool.leaving().filter(|member| member.is_aged).count();
    let facts = [
        (
            broken > 0,
            format!(
                "`upkeep.repair` replaces {} that stayed unready.",
                counted(broken, "node")
            ),
        ),
        (
            pool.repairs_stopped,
            "Repairs have stopped, as more nodes are unready than `maxUnready` allows.".to_owned(),
        ),
        (
            aged > 0,
            format!("`upkeep.maxNodeAge` replaces {}.", counted(aged, "node")),
        ),
    ];
    facts
        .into_iter()
        .filter(|(holds, _)| *holds)
        .map(|(_, sentence)| sentence)
        .collect()
}

fn in_place_fields(providers: &Registry, settings: &Settings) -> Fields {
    // Stored settings may be from before the pool moved to another provider.
    let reader = providers
        .all()
        .find(|provider| provider.understands_settings(settings));
    let mut fields = reader
        .map(|provider| provider.setting_fields(settings))
        .unwrap_or_default();
    let mut settings = Settings {
        config: Default::default(),
        ..settings.clone()
    };
    settings.zones.retain(|zone| zone != NO_ZONE);
    let mut taints: Vec<String> = settings
        .taints
        .drain(..)
        .map(|taint| taint.to_string())
        .collect();
    for list in [
        &mut settings.zones,
        &mut settings.target_groups,
        &mut taints,
    ] {
        list.sort();
    }
    fields.extend(flatten("", &settings));
    fields.extend(flatten("taints", &taints));
    fields
}

fn differences(from: &Fields, to: &Fields, replaces_nodes: impl Fn(&str) -> bool) -> Vec<Change> {
    let value = |fields: &Fields, field: &str| fields.get(field).cloned().unwrap_or_default();
    let changed: BTreeSet<&String> = from
        .keys()
        .chain(to.keys())
        .filter(|key| from.get(*key) != to.get(*key))
        .collect();
    changed
        .into_iter()
        .map(|field| {
            change(
                field,
                value(from, field),
                value(to, field),
                replaces_nodes(field),
            )
        })
        .collect()
}

fn change(field: &str, from: Value, to: Value, replaces_nodes: bool) -> Change {
    Change {
        field: field.to_owned(),
        from,
        to,
        replaces_nodes,
    }
}
