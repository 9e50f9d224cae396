//! Changes that replace no machine: groups' settings and sizes, and nodes' labels and taints.

use std::sync::Arc;
use std::time::Duration;

use super::Wait;
use super::evict::{Rules, Scope};
use super::fleet::PoolTick;
use crate::pool::{Member, Origin, OwnGroup, Survey, ZoneTally, level};
use remuda_model::api::{NodeEdit, Stage};
use remuda_model::cloud::CloudStep;
use remuda_model::event::Event;
use remuda_model::fleet::Size;
use remuda_model::record::Canary;
use remuda_model::step::ClusterStep;

/// How long a group may stay busy. One that is being created waits for its first node to join.
const LONGEST_GROUP_CHANGE: Duration = Duration::from_secs(60 * 60);

/// Makes the group that the pool adopts its own. Returns whether that had yet to be done.
pub(super) fn adopt(tick: &mut PoolTick<'_, '_>) -> bool {
    let pool = tick.pool;
    let Some((adoption, launch)) = pool.goal.adoption.as_ref().zip(pool.launch()) else { return false };
    let (group, zone) = (adoption.candidate.group.id.clone(), adoption.candidate.span());
    let is_due =
        launch.generation.name == adoption.generation.name && pool.groups.iter().all(|it| it.group.id != group);
    if is_due {
        let event = Event::GroupAdopted { group: group.clone(), pool: tick.name() };
        tick.out.cloud.push((CloudStep::Adopt { launch: Arc::clone(launch), group, zone }, Some(event)));
    }
    is_due
}

/// Waits for a group if it is busy, and returns whether it is.
pub(super) fn awaits(tick: &mut PoolTick<'_, '_>, own: &OwnGroup<'_>) -> bool {
    let Some(doing) = own.group.busy.clone() else { return false };
    let deadline = tick.observed.memory.last_group_change() + LONGEST_GROUP_CHANGE;
    tick.out.waits.push(Wait::Group { group: own.group.id.clone(), doing, deadline });
    true
}

/// Keeps the target's groups configured, and stops any group from launching what is not wanted.
pub(super) fn groups(tick: &mut PoolTick<'_, '_>) {
    let pool = tick.pool;
    let stamp = pool.launch().map(|launch| (launch, launch.stamp()));
    for own in &pool.groups {
        if awaits(tick, own) {
            continue;
        }
        let (group, zone) =
            (own.group, pool.zones.iter().find(|it| it.group.is_some_and(|it| it.group.id == own.group.id)));
        if cancel_unwanted(tick, own, zone) {
            continue;
        }
        if let Some((launch, _)) =
            stamp.as_ref().filter(|(_, stamp)| zone.is_some() && own.owned.stamp != *stamp && !would_evict(pool, own))
        {
            let event = Event::GroupUpdated { group: group.id.clone() };
            tick.out
                .cloud
                .push((CloudStep::Configure { launch: Arc::clone(launch), group: group.id.clone() }, Some(event)));
        }
    }
    if pool.progress().is_some() {
        // The autoscaler needs room to grow the new groups before the rollout is over.
        for (own, _, max) in
            bounds(tick).into_iter().filter(|(own, _, max)| own.group.max < *max && own.group.busy.is_none())
        {
            tick.out.cloud.push((CloudStep::Bound { group: own.group.id.clone(), min: own.group.min, max }, None));
        }
    }
}

/// Gives up a group's launches beyond its zone's share. `zone` is `None` for an old group. Returns whether it did.
pub(super) fn cancel_unwanted(tick: &mut PoolTick<'_, '_>, own: &OwnGroup<'_>, zone: Option<&ZoneTally<'_>>) -> bool {
    let (pool, group) = (tick.pool, own.group);
    let unwanted = zone.map_or(u32::MAX, |zone| zone.kept.saturating_sub(zone.want)).min(own.unfilled());
    // Another autoscaler's launches are never ours to cancel, except down to the pool's maximum,
    // or in an old group that is failing or is all that is left to remove.
    let is_ours = !pool.launch().is_some_and(|it| it.is_autoscaled())
        || pool.is_ordered()
        || match zone {
            Some(_) => pool.progress().is_none(),
            None => group.launch_error.is_some() || pool.leaving().next().is_none(),
        };
    if unwanted > 0 && is_ours {
        let (from, to) = (group.desired, group.desired - unwanted);
        tick.out.cloud.push((CloudStep::CancelLaunches { group: group.id.clone(), from, to }, None));
    }
    unwanted > 0 && is_ours
}

/// Whether configuring a group now would put a `NoExecute` taint on a node that has not been cleared for it.
fn would_evict(pool: &Survey<'_>, own: &OwnGroup<'_>) -> bool {
    let outfit = pool.outfit().filter(|_| pool.launch().is_some_and(|launch| launch.abilities.taints_nodes));
    let members = pool.members.iter().filter(|member| member.is_alive() && member.origin == Origin::Own(own.owned));
    outfit.is_some_and(|outfit| {
        members.filter_map(|it| it.node).any(|(_, node)| !outfit.evicting_taints(node).is_empty())
    })
}

/// Deletes emptied groups, and gives an autoscaler a group in each zone with the pool's range shared between them.
/// Returns whether that was all done already.
pub(super) fn settle_groups(tick: &mut PoolTick<'_, '_>) -> bool {
    let (pool, before) = (tick.pool, tick.out.cloud.len());
    for own in pool.groups.iter().filter(|own| !pool.is_target(own) && own.alive + own.terminating == 0) {
        let event = Event::GroupDeleted { group: own.group.id.clone() };
        tick.out.cloud.push((CloudStep::DeleteGroup { group: own.group.id.clone() }, Some(event)));
    }
    if let Some(launch) = pool.launch().filter(|_| pool.has_ranges()) {
        for zone in pool.zones.iter().filter(|zone| zone.listed && zone.group.is_none()) {
            tick.out.cloud.push((
                CloudStep::Grow { launch: Arc::clone(launch), zone: zone.name.to_owned(), from: 0, to: 0 },
                None,
            ));
        }
    }
    if tick.out.cloud.len() == before && !pool.has_its_range() {
        for (own, min, max) in
            bounds(tick).into_iter().filter(|(own, min, max)| (own.group.min, own.group.max) != (*min, *max))
        {
            let event = Event::GroupUpdated { group: own.group.id.clone() };
            tick.out.cloud.push((CloudStep::Bound { group: own.group.id.clone(), min, max }, Some(event)));
        }
    }
    tick.out.cloud.len() == before
}

/// Each target group's share of an autoscaled pool's range, around its share of the live target.
fn bounds<'a>(tick: &PoolTick<'a, '_>) -> Vec<(OwnGroup<'a>, u32, u32)> {
    let (true, Size::Range { min, max }) = (tick.pool.has_ranges(), tick.pool.goal.pool.settings.size) else {
        return Vec::new();
    };
    let zones: Vec<_> = tick.pool.zones.iter().filter(|zone| zone.listed).collect();
    let [mins, maxes] = [min, max].map(|total| {
        let mut shares: Vec<u32> = zones.iter().map(|zone| zone.want).collect();
        level(&mut shares, total, |_| 0);
        shares
    });
    zones.iter().enumerate().filter_map(|(index, zone)| Some((zone.group?, mins[index], maxes[index]))).collect()
}

/// Puts the pool's labels and taints on the nodes that stay, and shields the new ones from scale-down.
pub(super) fn nodes(tick: &mut PoolTick<'_, '_>) {
    let (pool, now) = (tick.pool, tick.observed.now);
    let (outfit, edits_before) = (pool.outfit(), tick.out.cluster.len());
    let mut clearing = Vec::new();
    for member in pool.members.iter().filter(|member| !member.leaving && member.is_alive()) {
        let Some((id, node)) = member.node else { continue };
        if matches!(member.stage, Some(Stage::Waiting | Stage::Reopened | Stage::Draining)) {
            // What it booted with can be told only until its group gets the new settings, which is about to happen.
            let mut note = outfit.as_ref().filter(|_| member.in_target).map(|it| it.notes(node)).unwrap_or_default();
            note.retain(|edit| matches!(edit, NodeEdit::Note { .. }));
            tick.out.release(node, false);
            if let Some((ClusterStep::EditNode { edits, .. }, _)) = tick.out.cluster.last_mut() {
                edits.extend(note);
            }
            continue;
        }
        let Some(outfit) = outfit.as_ref().filter(|_| member.in_target) else { continue };
        // A new node was dressed on its way to these stages, unless the file has changed since the last run.
        let is_dressed = matches!(member.stage, Some(Stage::Joining | Stage::Serving))
            && node.marks.as_ref().is_some_and(|it| it.since > tick.observed.memory.started);
        if is_dressed && (member.stage == Some(Stage::Serving) || !member.serving) {
            continue;
        }
        let (edits, accept) = (outfit.edits_for(node), &pool.goal.pool.rollout.drain.accept);
        if edits.as_ref().is_some_and(|edits| tick.awaits(member.lost_by(edits, tick.observed.state, accept))) {
            continue;
        }
        let taints = outfit.evicting_taints(node);
        match (edits, member.stage) {
            // If someone lifts the cordon, evicted pods come straight back.
            (Some(edits), Some(Stage::Clearing)) if node.unschedulable => clearing.push((id, node, taints, edits)),
            // Which nodes stay is settled only in the pool's turn.
            (Some(_), _) if !taints.is_empty() && pool.progress().is_none() && has_open_leavers(pool) => {}
            (Some(_), _) if !taints.is_empty() => tick.out.enter(node, tick.actor, Stage::Clearing, now),
            (Some(edits), _) => {
                tick.out.edit(node, edits, member.serving.then(|| Event::NodeUpdated { node: node.name.clone() }))
            }
            (None, Some(Stage::Clearing)) => tick.out.release(node, false),
            (None, stage) if pool.progress().is_some() && (member.is_new || pool.leaving().next().is_some()) => {
                let next = if member.serving { Stage::Serving } else { Stage::Joining };
                if stage != Some(next) && stage != Some(Stage::Serving) {
                    let mut edits = vec![NodeEdit::Enter { actor: tick.actor.clone(), stage: next, at: now }];
                    edits.extend(outfit.notes(node));
                    edits.extend((!member.serving && is_kept_empty(pool)).then_some(NodeEdit::Cordon));
                    let event = (member.serving && member.is_new).then(|| Event::NodeReady { node: node.name.clone() });
                    tick.out.edit(node, edits, event);
                }
            }
            (None, _) => {}
        }
    }
    tick.out.progress.nodes_left += clearing.len() as u32;
    // No pod moves until every node that is to get the taint, or to go, is cordoned.
    if clearing.is_empty() || tick.out.cluster.len() > edits_before || has_open_leavers(pool) {
        return;
    }
    let rules = Rules { in_target_groups: false, ..Rules::of(&pool.goal.pool) };
    for (id, node, taints, mut edits) in clearing {
        if tick.evictor.empty(id, node, Scope::Intolerant(&taints), rules, tick.out).empty {
            edits.push(NodeEdit::Release { keep_cordon: false });
            tick.out.edit(node, edits, Some(Event::NodeUpdated { node: node.name.clone() }));
        }
    }
}

/// Whether a pod could still land on a node that is to go, and that its pool's turn will cordon.
fn has_open_leavers(pool: &Survey<'_>) -> bool {
    let is_open = |member: &Member<'_>| {
        member.is_alive()
            && member.stage != Some(Stage::Reopened)
            && member.node.is_some_and(|(_, it)| !it.unschedulable)
    };
    pool.leaving().any(is_open) && pool.staying().any(|member| member.serving)
}

/// Whether a new node takes no pods until its DaemonSets run. The first of a generation may never get there.
///
/// With no old node in service, its DaemonSets may depend on a pod, such as the cluster's DNS, that has nowhere else.
fn is_kept_empty(pool: &Survey<'_>) -> bool {
    pool.progress().is_some_and(|progress| progress.canary == Canary::Starting)
        && pool.entry.is_some_and(|entry| !entry.is_proven())
        && pool.leaving().any(|member| member.serving)
}
