//! Rehearses the upgrade that a platform would run by itself: each pool in turn, and each node replaced by its like.
//!
//! A real one stops at the first node that it cannot empty. This one notes why, and goes on, to find all that would.

mod changes;
mod findings;
mod platforms;
mod roll;

use std::collections::BTreeMap;

use remuda_model::amount::Amount;
use remuda_model::fleet::DrainPolicy;
use remuda_model::phrase::counted;
use remuda_model::report::{Check, PoolUpgrade, UpgradeOutcome};
use remuda_model::schedule::assume_missing;
use remuda_model::state::{ClusterState, NodeId};
use remuda_model::time::Time;
use remuda_planner::check::Odds;

pub use self::changes::roll_groups;
use self::findings::Findings;
use self::platforms::{PLATFORMS, Surge};
use self::roll::PoolRoll;
use self::roll::Roll;
use crate::timing::Timing;
use crate::world::World;

/// An upgrade is a race, so it is played in several orders. Together they cost about this many placements.
const PLACEMENTS: usize = 30_000;
const MOST_ORDERS: usize = 96;
const DEFAULTS: &str = "Each pool is assumed to have its platform's default surge and deadline. --surge sets another surge.";

/// Upgrades those of these nodes that are in a pool. `surge` overrides each platform's own.
pub fn upgrade(
    state: ClusterState,
    now: Time,
    nodes: &[NodeId],
    surge: Option<Amount>,
    policy: &DrainPolicy,
) -> Check {
    let mut pools = BTreeMap::<_, Vec<NodeId>>::new();
    let mut others = Vec::new();
    for (id, node) in nodes.iter().filter_map(|id| Some((*id, state.node(*id)?))) {
        let mut claims = PLATFORMS.iter().enumerate();
        match claims.find_map(|(at, platform)| Some(((platform.pool_of)(node)?.to_owned(), at))) {
            Some(pool) => pools.entry(pool).or_default().push(id),
            None => others.push(node.name.clone()),
        }
    }
    let mut assumptions = Vec::new();
    assumptions.extend(others.first().map(|first| {
        format!(
            "No platform's pool has {}, such as {first}, so those stay as they are.",
            counted(others.len(), "node")
        )
    }));
    if surge.is_none() {
        assumptions.push(DEFAULTS.to_owned());
    }
    let roll = |((name, at), nodes): ((String, usize), _)| PoolRoll {
        surge,
        ..PoolRoll::new(name, PLATFORMS[at].clone(), nodes)
    };
    let mut check = rehearse(
        state,
        now,
        &Vec::from_iter(pools.into_iter().map(roll)),
        policy,
    );
    check.assumptions.extend(assumptions);
    check
}

fn rehearse(mut state: ClusterState, now: Time, pools: &[PoolRoll], policy: &DrainPolicy) -> Check {
    state.live = false;
    let members = pools
        .iter()
        .map(|pool| (&pool.platform, pool.nodes.as_slice()));
    let foreseen = Findings::foresee(&state, members, policy, now);
    let mut assumptions = assume_missing(&mut state);
    let timing = Timing::measure(&state);
    assumptions.extend(timing.assumptions(&state, true));
    // What is foreseen holds in every order.
    let orders = if foreseen.is_blocked() {
        1
    } else {
        (PLACEMENTS / state.pods().count().max(1)).clamp(1, MOST_ORDERS)
    };
    let play_in = |order: usize, state| {
        let mut world = World::new(state, now, Default::default(), timing.clone());
        world.order = order as u64;
        play(&mut world, foreseen.clone(), pools, policy)
    };
    let others = Vec::from_iter((1..orders).map(|order| play_in(order, state.clone())));
    Check {
        assumptions,
        ..weigh(play_in(0, state), others)
    }
}

/// The usual order's result if it stands for all, or else the first that failed, as far as that can be counted on.
fn weigh(usual: Check, others: Vec<Check>) -> Check {
    let passes = |check: &Check| check.pools.iter().all(|pool| pool.completes);
    let odds = match passes(&usual) {
        true => Odds::Open,
        false => Odds::of(
            others.iter().filter(|check| passes(check)).count(),
            others.len() + 1,
        ),
    };
    let failed = others
        .into_iter()
        .find(|check| !passes(check))
        .filter(|_| passes(&usual));
    let mut check = failed.unwrap_or(usual);
    for node in &mut check.nodes {
        node.blockers = node
            .blockers
            .drain(..)
            .map(|found| odds.tell(found))
            .collect();
    }
    for pool in check
        .pools
        .iter_mut()
        .filter(|pool| !pool.completes && odds == Odds::Open)
    {
        pool.outcome = UpgradeOutcome::Unknown;
    }
    check
}

/// Upgrades each pool in turn.
fn play(
    world: &mut World,
    mut findings: Findings,
    pools: &[PoolRoll],
    policy: &DrainPolicy,
) -> Check {
    world.resume();
    world.settle();
    let mut rolled = Vec::new();
    for pool in pools {
        let PoolRoll {
            name,
            platform,
            nodes,
            ..
        } = pool;
        let roll = Roll::new(world, &mut findings, pool, policy);
        let surge = if platform.surge == Surge::InPlace {
            0
        } else {
            roll.surge as u32
        };
        let (stop, duration) = roll.run();
        let outcome = stop.unwrap_or_else(|| findings.outcome_of(nodes));
        rolled.push(PoolUpgrade {
            name: name.clone(),
            platform: platform.name,
            nodes: nodes.len() as u32,
            surge,
            completes: outcome == UpgradeOutcome::Completes,
            outcome,
            seconds: duration.as_secs(),
        });
    }
    Check {
        nodes: findings.into_verdicts(),
        pools: rolled,
        ..Check::default()
    }
}
