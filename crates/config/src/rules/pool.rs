//! Rules for a pool with its defaults merged in.

use remuda_document::problem::{Diagnostic, Place, Problems, path_to};
use remuda_document::rule::blame;
use remuda_document::shape::Item;
use remuda_model::amount::Amount;
use remuda_model::api::has_all;
use remuda_model::fleet::Rollout;
use remuda_provider::{Provider, Registry, StatedFleet, StatedPool};

pub(super) fn check(
    providers: &Registry,
    pool: &StatedPool,
    fleet: &StatedFleet<'_>,
    problems: &mut Problems,
) {
    let fields = &pool.fields;
    if fields.get("size").is_none() && !fleet.misplaced.contains("size") {
        let fix = "add `size: 3`, or `size: {min: 3, max: 20}` for an autoscaler";
        let place = Place::new(&path_to(&fields.place.path, "size"), fields.key_span);
        problems.error(&place, Diagnostic::new("`size` is missing", fix));
    }
    room_to_roll(fields, problems);
    replaces_itself(fields, problems);
    match pool
        .backend
        .as_deref()
        .and_then(|backend| providers.named(backend))
    {
        Some(provider) => {
            others_fields(providers, provider, fields, problems);
            if fleet.is_under_cluster_api && !provider.runs_under_cluster_api() {
                let message = format!(
                    "remuda runs no pool on {} through Cluster API",
                    provider.title()
                );
                let place = &fields.get("backend").unwrap_or(fields).place;
                problems.error(
                    place,
                    Diagnostic::new(message, "manage the pool in a Fleet without `clusterApi`"),
                );
            }
            provider.check_pool(pool, fleet, problems);
        }
        // Each says what is wrong whatever the backend was meant to be.
        None => providers
            .all()
            .for_each(|provider| provider.check_pool(pool, fleet, problems)),
    }
}

/// Refuses the fields that only other providers have.
fn others_fields(providers: &Registry, own: &dyn Provider, pool: &Item, problems: &mut Problems) {
    for other in providers.all() {
        for field in other
            .tables()
            .fields()
            .filter(|field| own.tables().field(field.name).is_none())
        {
            if let Some(item) = pool.get(field.name).filter(|item| item.is_valid()) {
                let message = format!("a pool on {} takes no `{}`", own.title(), field.name);
                let fix = format!("remove it; it is for {}", other.title());
                problems.error(&item.key_place(), Diagnostic::new(message, fix));
            }
        }
    }
}

fn room_to_roll(fields: &Item, problems: &mut Problems) {
    let is_zero = |amount| matches!(amount, Some(Amount::Count(0) | Amount::Percent(0)));
    let amount = |item: &Item| item.as_text().and_then(Amount::parse);
    let unavailable = fields.get("rollout.maxUnavailable");
    if let Some(surge) = fields.get("rollout.maxSurge")
        && is_zero(amount(surge))
        && is_zero(unavailable.map_or(Some(Rollout::default().max_unavailable), amount))
    {
        let message =
            "`maxSurge` and `maxUnavailable` are both 0, so no node could ever be replaced";
        problems.error(
            blame(surge, unavailable),
            Diagnostic::new(message, "set one of them to 1 or more"),
        );
    }
}

/// Valid, since workloads may select on a label that old and new nodes share, but easy to write by mistake.
fn replaces_itself(fields: &Item, problems: &mut Problems) {
    let selector = fields.pairs("replaces");
    if let Some(replaces) = fields.get("replaces")
        && !selector.is_empty()
        && fields.get("adopts").is_none()
        && selector.len() == fields.entries("replaces").count()
        && has_all(&fields.pairs("labels"), &selector)
    {
        let message = "`replaces` also matches this pool's own labels: it takes every such node that the Fleet did not launch";
        problems.warning(
            &replaces.key_place(),
            Diagnostic::new(message, "add a label that only the old nodes have"),
        );
    }
}
