//! What a group's tags record: whose it is, what its generation pinned, and what the pool has set on it.

use std::collections::{BTreeMap, BTreeSet};

use remuda_model::api::Labels;
use remuda_model::cloud::{Launch, Owned};
use remuda_model::generation::{Pins, digest};
use remuda_model::ids::ZoneSet;
use remuda_provider::Fault;

use crate::owner::FleetOwner;
use crate::tags;

/// Where a group launches.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct LaunchPlace {
    pub span: ZoneSet,
    /// By zone.
    pub subnets: BTreeMap<String, Vec<String>>,
}

impl LaunchPlace {
    /// The generation's subnets in a span. It is an error if a zone has none.
    pub(crate) fn of(launch: &Launch, span: &ZoneSet) -> Result<LaunchPlace, Fault> {
        let in_zone = |zone: &str| match launch.generation.pins.subnets.get(zone) {
            Some(subnets) if !subnets.is_empty() => Ok((zone.to_owned(), subnets.clone())),
            _ => Err(Fault::Fatal(format!(
                "pool {} has no subnet in {zone}; change zones or subnets",
                launch.pool
            ))),
        };
        Ok(LaunchPlace {
            span: span.to_owned(),
            subnets: span.zones().map(in_zone).collect::<Result<_, _>>()?,
        })
    }

    /// As a group's tags record it.
    pub(crate) fn read(all: &Labels) -> LaunchPlace {
        let mut place = LaunchPlace {
            span: tags::value(all, tags::ZONE).into(),
            subnets: BTreeMap::new(),
        };
        for word in tags::list(all, tags::SUBNETS) {
            let (zone, subnet) = word.split_once(':').unwrap_or((place.span.as_str(), &word));
            place
                .subnets
                .entry(zone.to_owned())
                .or_default()
                .push(subnet.to_owned());
        }
        place
    }

    pub(crate) fn subnet_ids(&self) -> Vec<String> {
        self.subnets.values().flatten().cloned().collect()
    }

    /// A subnet is written `ZONE:ID`, unless the span is that one zone.
    fn words(&self) -> impl Iterator<Item = String> {
        let word = |zone: &String, id: &String| {
            if self.span == *zone {
                id.clone()
            } else {
                format!("{zone}:{id}")
            }
        };
        self.subnets
            .iter()
            .flat_map(move |(zone, ids)| ids.iter().map(move |id| word(zone, id)))
    }
}

/// The tags that make a group a launch's own, with no stamp.
pub(crate) fn claim(owner: &FleetOwner, launch: &Launch, place: &LaunchPlace) -> Labels {
    let generation = &launch.generation;
    let mut all = owner.tags(&launch.pool);
    let facts = [
        (tags::GENERATION, Some(generation.name.to_string())),
        (tags::BACKEND, Some(generation.spec.backend.clone())),
        (tags::ZONE, Some(place.span.to_string())),
        (tags::IMAGE, Some(generation.pins.image.clone())),
        (tags::RELEASE, generation.pins.release.clone()),
        (
            tags::TEMPLATE_VERSION,
            generation
                .pins
                .template_version
                .map(|version| version.to_string()),
        ),
    ];
    all.extend(
        facts
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value?))),
    );
    tags::set_list(&mut all, tags::SUBNETS, place.words());
    tags::set_list(
        &mut all,
        tags::SECURITY_GROUPS,
        &generation.pins.security_groups,
    );
    all
}

/// Reads what [`claim`] wrote.
pub(crate) fn owned(all: &Labels, stamp: &str) -> Owned {
    let value = |key| tags::value(all, key).to_owned();
    let place = LaunchPlace::read(all);
    Owned {
        pool: value(tags::POOL).into(),
        backend: value(tags::BACKEND),
        generation: value(tags::GENERATION).into(),
        zone: place.span,
        pins: Pins {
            image: value(tags::IMAGE),
            subnets: place.subnets,
            security_groups: tags::list(all, tags::SECURITY_GROUPS),
            template_version: value(tags::TEMPLATE_VERSION).parse().ok(),
            release: all.get(tags::RELEASE).cloned(),
            is_inherited: false,
        },
        stamp: stamp.to_owned(),
    }
}

/// Whether a group holds the launch's generation.
pub(crate) fn holds(owned: &Owned, launch: &Launch) -> bool {
    owned.pool == launch.pool && owned.generation == launch.generation.name
}

/// Refuses a group of another pool or generation.
pub(crate) fn check_holds(group: &str, owned: &Owned, launch: &Launch) -> Result<(), Fault> {
    if holds(owned, launch) {
        return Ok(());
    }
    Err(Fault::Fatal(format!(
        "group {group} does not hold generation {} of pool {}, so it is left alone",
        launch.generation.name, launch.pool
    )))
}

/// Refuses more tags than AWS takes on one group. `fewer` is what the user could drop.
pub(crate) fn check_count(all: &Labels, launch: &Launch, fewer: &str) -> Result<(), Fault> {
    if all.len() <= tags::MOST_TAGS {
        return Ok(());
    }
    Err(Fault::Fatal(format!(
        "pool {} needs {} tags on each group, and AWS allows {}; use fewer {fewer}",
        launch.pool,
        all.len(),
        tags::MOST_TAGS
    )))
}

/// Stands for something that the pool set in [`tags::MANAGED`], where the names themselves would not fit.
pub(crate) fn mark(name: &str) -> String {
    digest(name.as_bytes(), 8)
}

/// The marks of what the pool has set on a group.
pub(crate) fn marks(all: &Labels) -> BTreeSet<String> {
    tags::list(all, tags::MANAGED).into_iter().collect()
}

/// A fault for a step whose group has gone.
pub(crate) fn gone(group: &str) -> Fault {
    Fault::Conflict(format!("group {group} no longer exists"))
}

/// A fault for a step whose group is not the Fleet's.
pub(crate) fn not_ours(group: &str) -> Fault {
    Fault::Fatal(format!(
        "group {group} does not have this Fleet's tags, so it is left alone"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_survives_its_tags() {
        let subnets = |zones: &[&str]| {
            zones
                .iter()
                .map(|zone| ((*zone).to_owned(), vec![format!("s-{zone}")]))
                .collect()
        };
        for (span, zones, written) in [
            ("a", &["a"][..], "s-a"),
            ("a+b", &["a", "b"], "a:s-a b:s-b"),
        ] {
            let place = LaunchPlace {
                span: span.into(),
                subnets: subnets(zones),
            };
            let mut all = Labels::from([(tags::ZONE.to_owned(), span.to_owned())]);
            tags::set_list(&mut all, tags::SUBNETS, place.words());
            assert_eq!(
                (tags::value(&all, tags::SUBNETS), LaunchPlace::read(&all)),
                (written, place)
            );
        }
    }
}
