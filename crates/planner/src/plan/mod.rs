//! What `apply` would change, pool by pool, and the digest that pins it.

mod changes;
mod demands;
mod groups;
mod kubelets;
mod platform;
pub mod renaming;
mod takeover;

pub use demands::{demands, of_cluster as cluster_prerequisites};
pub use kubelets::{lagging_kubelet, refuse_newer_kubelets, wrong_kubelet};
pub use platform::platform_changes;
use serde_json::json;

use crate::intent::{Inclusion, Intent};
use crate::pool::{Aim, ObservedPool, Origin, observe_pools};
use remuda_model::cloud::Inventory;
use remuda_model::fleet::Size;
use remuda_model::generation::{Generation, digest};
use remuda_model::prerequisite::{Prerequisite, Remedy};
use remuda_model::record::Record;
use remuda_model::report::{Action, PoolPlan};
use remuda_model::state::ClusterState;
use remuda_model::time::Time;
use remuda_provider::Registry;

/// Describes each pool's changes. `record` is the one that [`adopt`](crate::intent::adopt) returned.
pub fn describe(
    providers: &Registry,
    intent: &Intent,
    record: &Record,
    state: &ClusterState,
    inventory: &Inventory,
    now: Time,
) -> Vec<PoolPlan> {
    let (pools, _) = observe_pools(intent, record, (state, inventory), (now, now));
    pools
        .iter()
        .map(|pool| describe_pool(providers, pool, intent, state))
        .collect()
}

/// Notes what `apply` will fix with the pools that need it. That is a change, even where there is no other.
/// What only informs becomes a note.
pub fn add_fixes(pools: &mut [PoolPlan], prerequisites: &[Prerequisite]) {
    for pool in pools.iter_mut() {
        let notes = prerequisites
            .iter()
            .filter(|prerequisite| prerequisite.remedy == Remedy::Informs);
        pool.notes.extend(
            notes
                .filter(|prerequisite| prerequisite.pool.as_ref() == Some(&pool.name))
                .map(|prerequisite| prerequisite.message.clone()),
        );
    }
    for prerequisite_fix in prerequisites
        .iter()
        .filter(|prerequisite| prerequisite.remedy == Remedy::Fixes)
    {
        let rank = |pool: &&mut PoolPlan| {
            (
                Some(&pool.name) != prerequisite_fix.pool.as_ref(),
                pool.action == Action::None,
            )
        };
        if let Some(pool) = pools.iter_mut().min_by_key(rank) {
            pool.fixes.push(format!(
                "{}. {}",
                prerequisite_fix.subject, prerequisite_fix.message
            ));
            pool.action = if pool.action == Action::None {
                Action::Update
            } else {
                pool.action
            };
        }
    }
}

fn describe_pool(
    providers: &Registry,
    pool: &ObservedPool<'_>,
    intent: &Intent,
    state: &ClusterState,
) -> PoolPlan {
    let goal = pool.goal;
    let stored = state
        .records
        .get(&intent.fleet)
        .and_then(|record| record.pools.get(&goal.pool.name));
    let target = pool.entry.and_then(|entry| entry.current.as_ref());
    let backend = target
        .map(|generation| &generation.spec.backend)
        .or(pool.groups.first().map(|own| &own.owned.backend));
    let mut plan = PoolPlan {
        name: goal.pool.name.clone(),
        backend: backend.unwrap_or(&goal.pool.machine.backend).clone(),
        generation: target
            .filter(|_| goal.listing != Inclusion::Pruned)
            .map(|generation| generation.name.clone()),
        generation_description: target.map(Generation::description).unwrap_or_default(),
        launches: pool.deficit(),
        removes: pool
            .leaving()
            .map(|member| member.name().to_owned())
            .collect(),
        groups: groups::of_pool(providers, pool),
        notes: goal.notes.clone(),
        ..PoolPlan::default()
    };
    let broken = pool.members.iter().filter(|member| {
        member
            .machine_id()
            .is_some_and(|id| pool.broken.contains(&id))
    });
    plan.removes
        .extend(broken.map(|member| member.name().to_owned()));
    plan.launches += pool.broken.len() as u32;
    plan.removes.sort();
    plan.notes.extend(changes::upkeep(pool));
    plan.action = match pool.aim {
        Aim::Hold => Action::None,
        Aim::Delete => Action::Delete,
        // Nothing will be done, but the pool is not what the file says.
        Aim::Failed(_) => Action::Replace,
        Aim::Retreat if plan.removes.is_empty() && pool.progress().is_none() => Action::None,
        Aim::Retreat => Action::Update,
        Aim::Launch(launch) => {
            plan.changes = changes::of_pool(providers, pool, launch, stored);
            plan.notes
                .extend(takeover::notes(providers, pool, launch, state));
            let drift = changes::drift(pool, launch);
            let is_first = changes::is_first(pool, stored);
            let drifted = !drift.is_empty();
            if plan.changes.is_empty() {
                plan.notes.extend(drift);
            }
            let replaces = |member: &crate::pool::Member<'_>| {
                !member.in_target && member.origin != Origin::Orphan
            };
            let swaps = pool.leaving().any(replaces)
                || plan.launches > 0 && pool.leaving().any(|member| member.is_alive());
            if swaps
                || !pool.broken.is_empty()
                || plan.changes.iter().any(|change| change.replaces_nodes)
            {
                Action::Replace
            } else if is_first {
                Action::Create
            } else if drifted || !plan.changes.is_empty() || pool.turn().is_some() {
                Action::Update
            } else {
                Action::None
            }
        }
    };
    plan
}

/// A digest of the changes, of the generations that they lead to, and of the nodes that go.
pub fn digest_of(fleet: &str, pools: &[PoolPlan]) -> String {
    let changing = pools.iter().filter(|pool| pool.action != Action::None);
    let parts: Vec<_> = changing
        .map(|pool| {
            let changes: Vec<_> = pool
                .changes
                .iter()
                .map(|change| json!([change.field, change.from, change.to]))
                .collect();
            json!([
                pool.name,
                pool.action,
                pool.generation,
                changes,
                pool.launches,
                pool.removes,
                pool.fixes
            ])
        })
        .collect();
    let erased = pools
        .iter()
        .flat_map(|pool| &pool.erases)
        .map(|server| format!(" {server}"));
    digest(
        (json!([fleet, parts]).to_string() + &String::from_iter(erased)).as_bytes(),
        16,
    )
}

/// A digest of where a run leads. Unlike a plan's, it stays the same from the first step to the last.
pub fn destination_of(intent: &Intent, record: &Record) -> String {
    let listed = intent
        .goals
        .iter()
        .filter(|goal| goal.listing == Inclusion::Listed);
    let parts: Vec<_> = listed
        .map(|goal| {
            let pool = &goal.pool;
            let settings = &goal.pool.settings;
            let target = record
                .pools
                .get(&pool.name)
                .and_then(|entry| entry.current.as_ref())
                .map(|generation| &generation.name);
            json!([
                pool.name,
                target,
                settings.stamp(&pool.traits),
                size_in_digest(settings.size),
                settings.zones,
                pool.replaces,
                pool.paused
            ])
        })
        .collect();
    let spared: Vec<_> = intent
        .goals
        .iter()
        .filter(|goal| goal.listing == Inclusion::Unlisted)
        .map(|goal| &goal.pool.name)
        .collect();
    digest(json!([parts, spared]).to_string().as_bytes(), 16)
}

/// Records hold digests of exactly this text.
fn size_in_digest(size: Size) -> String {
    match size {
        Size::Fixed(count) => format!("Fixed({count})"),
        Size::Range { min, max } => format!("Range {{ min: {min}, max: {max} }}"),
    }
}
