//! Undoing a generation's harm: its nodes take no more pods, and those that are stuck there go back to good nodes.

use rustc_hash::{FxHashMap, FxHashSet};

use super::context::PoolContext;
use super::{Observed, Wait};
use crate::pool::Member;
use remuda_model::api::{Node, NodeEdit, Stage};
use remuda_model::event::Event;
use remuda_model::names;
use remuda_model::state::{ClusterState, NodeId};

/// The nodes of failed generations that stay cordoned between runs.
///
/// Where a generation fails late, its nodes may be most of their pool. Those stay open, or no new pod could start.
pub(super) fn nodes(state: &ClusterState) -> FxHashSet<NodeId> {
    if state
        .records
        .values()
        .flat_map(|record| record.pools.values())
        .all(|entry| entry.failed.is_empty())
    {
        return FxHashSet::default();
    }
    fn pool_of(node: &Node) -> Option<(&str, &str)> {
        node.label(names::FLEET).zip(node.label(names::POOL))
    }
    let mut failed = FxHashMap::<_, Vec<NodeId>>::default();
    let mut good = FxHashMap::<_, usize>::default();
    for (id, node) in state.nodes() {
        if state.has_failed_canary(node) {
            failed.entry(pool_of(node)).or_default().push(id);
        } else if node.is_ready() {
            *good.entry(pool_of(node)).or_default() += 1;
        }
    }
    // The nodes that a pool takes over carry no pool's name.
    let good_for = |pool| good.get(&pool).unwrap_or(&0) + good.get(&None).unwrap_or(&0);
    failed
        .into_iter()
        .filter(|(pool, nodes)| nodes.len() <= good_for(*pool).max(1))
        .flat_map(|(_, nodes)| nodes)
        .collect()
}

/// Cordons the nodes of the pool's failed generations, and evicts the pods that are not ready there.
/// Returns the nodes that keep their cordon for now.
pub(super) fn contain(
    ctx: &mut PoolContext<'_, '_>,
    quarantined: &FxHashSet<NodeId>,
) -> FxHashSet<NodeId> {
    let pool = ctx.pool;
    let Observed { state, now, .. } = ctx.observed;
    let nodes = pool
        .members
        .iter()
        .filter(|member| member.is_alive())
        .filter_map(|member| member.node);
    let failed = Vec::from_iter(nodes.filter(|(_, node)| state.has_failed_canary(node)));
    if failed.is_empty() {
        return FxHashSet::default();
    }
    let moves = &ctx.observed.memory.moves;
    let has_just_failed = ctx.observed.memory.failed.contains(&pool.goal.pool.name);
    let is_undoing = has_just_failed && !moves.short().is_empty();
    let cordoned = Vec::from_iter(
        failed
            .into_iter()
            .filter(|(id, _)| is_undoing || quarantined.contains(id)),
    );

    let open = Vec::from_iter(cordoned.iter().filter(|(_, node)| !is_waiting(node)));
    for (_, node) in &open {
        let cordon = NodeEdit::Enter {
            actor: ctx.actor.clone(),
            stage: Stage::Waiting,
            at: now,
        };
        let event = Event::Cordoned {
            node: node.name.clone(),
        };
        ctx.out.edit(
            node,
            vec![NodeEdit::Release { keep_cordon: false }, cordon],
            Some(event),
        );
    }
    // No pod moves while it could land on one of them.
    if open.is_empty() {
        for (id, _) in &cordoned {
            ctx.evictor
                .send_back(*id, &pool.goal.pool.rollout.drain, |_| true, ctx.out);
        }
    }
    ctx.out.waits.extend(
        moves
            .sent_back()
            .map(|workload| Wait::Replacement { workload }),
    );
    cordoned.into_iter().map(|(id, _)| id).collect()
}

fn is_waiting(node: &Node) -> bool {
    node.unschedulable
        && node
            .marks
            .as_ref()
            .is_some_and(|marks| marks.stage == Stage::Waiting)
}

/// Whether a node that is to go is cordoned before it has a successor: it has failed, or an overdue pod is stuck on it.
pub(super) fn is_suspect(observed: Observed<'_>, member: &Member<'_>) -> bool {
    let Observed {
        state, memory, now, ..
    } = observed;
    member.node.is_some_and(|(id, node)| {
        state.has_failed_canary(node) || memory.moves.is_stuck_on(state, id, now)
    })
}
