//! What a rollout's extra machines cost.

use remuda_model::ids::PoolName;
use remuda_model::report::Rehearsal;
use remuda_planner::intent::Intent;

/// `None` unless some pool has a price, and so has each that gets extra machines.
pub(crate) fn extra_cost(intent: &Intent, rehearsal: &Rehearsal) -> Option<f64> {
    let pools = intent.goals.iter().map(|goal| &goal.pool);
    pools.clone().find_map(|pool| pool.hourly_price)?;
    let costs = pools.map(|pool| match extra_seconds(&pool.name, rehearsal) {
        0 => Some(0.0),
        seconds => pool
            .hourly_price
            .map(|price| price * seconds as f64 / 3600.0),
    });
    costs
        .sum::<Option<f64>>()
        .map(|cost| (cost * 1e4).round() / 1e4)
}

/// The time that a pool's machines run beyond the larger of its first and last count.
fn extra_seconds(pool: &PoolName, rehearsal: &Rehearsal) -> u64 {
    let nodes = rehearsal
        .timeline
        .iter()
        .filter(|node| node.pool.as_deref() == Some(pool));
    let changes = nodes.flat_map(|node| {
        [
            node.launched.map(|at| (at, 1)),
            node.gone.map(|at| (at, -1)),
        ]
    });
    let mut changes: Vec<(u64, i64)> = changes.flatten().collect();
    changes.sort_unstable();
    let mut extra = -changes.iter().map(|(_, change)| change).sum::<i64>().max(0);
    let ends = changes.iter().skip(1).map(|(at, _)| *at);
    let spans = changes.iter().zip(ends).map(|((from, change), to)| {
        extra += change;
        extra.max(0).unsigned_abs() * (to - from)
    });
    spans.sum()
}
