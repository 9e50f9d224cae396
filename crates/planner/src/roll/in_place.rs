//! Plans a roll that runs a command for each node.

use std::time::Duration;

use remuda_model::api::{Actor, Stage};
use remuda_model::finding::{Blocker, WarnReason, Warning};
use remuda_model::phrase::{counted, subject};
use remuda_model::record::Record;
use remuda_model::report::{Action, PoolPlan};
use remuda_model::roll::{CommandState, DoneBy, EXEC, InPlaceNode, ROLL, RollRecord};
use remuda_model::schedule::Placer;
use remuda_model::state::{ClusterState, NodeId};
use remuda_model::time::Time;

use super::{Choice, new_record, unfinished};
use crate::decide::{InPlaceRequest, cut_short};
use crate::explain::{is_dispensable, is_remade, leavers};
use remuda_model::fleet::DrainPolicy;

/// For so long after a command, running that very command again passes the node over. Next month's patches do not.
const CURRENT_FOR: Duration = Duration::from_secs(24 * 3600);

/// What becomes of a command that was running when its run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unfinished {
    Block,
    Retry,
    AssumeDone,
}

/// The record to run from, what to tell of it, and what rules it out. An unfinished roll goes on.
pub fn plan_in_place(
    state: &ClusterState,
    choice: &Choice<'_>,
    request: &InPlaceRequest,
    cut: Unfinished,
    now: Time,
) -> (Record, PoolPlan, Vec<Blocker>) {
    let mut notes = Vec::new();
    let mut record = unfinished(state)
        .cloned()
        .unwrap_or_else(|| begin(state, choice, request, now));
    let mut blockers = Vec::new();
    let roll = record.roll.get_or_insert_default();
    // A command that has failed may have been put right since.
    let command = Some(request.command.digest().to_owned());
    if std::mem::replace(&mut roll.command, command) != roll.command {
        notes.push(
            "The command has changed. The nodes that are done do not get it in this roll."
                .to_owned(),
        );
        let done = roll
            .nodes
            .iter_mut()
            .filter(|node| matches!(node.state, CommandState::Done { .. }));
        done.for_each(|node| node.done_by = DoneBy::OtherCommand);
    }
    // Beside a command that was cut short, another node may merely have been on its way back.
    let has_cut_short = roll.nodes.iter().any(|node| node.state.is_cut_short());
    for InPlaceNode { name, state, .. } in &mut roll.nodes {
        match (&*state, cut) {
            (
                CommandState::Running { before } | CommandState::Failed { before, .. },
                Unfinished::AssumeDone,
            ) => {
                *state = CommandState::Ran {
                    before: before.clone(),
                    at: now,
                };
            }
            (_, Unfinished::Block) if state.is_cut_short() => blockers.push(cut_short(name)),
            (CommandState::Failed { why, .. }, _) => {
                notes.push(format!(
                    "The command failed for {name} ({why}), and is run again."
                ));
                *state = CommandState::DueAgain;
            }
            (CommandState::Running { .. }, _) => *state = CommandState::DueAgain,
            (CommandState::Ran { .. }, Unfinished::Retry) if !has_cut_short => {
                *state = CommandState::DueAgain
            }
            _ => {}
        }
    }
    let (done, left): (Vec<_>, Vec<_>) = roll
        .nodes
        .iter()
        .partition(|node| matches!(node.state, CommandState::Done { .. }));
    if !done.is_empty() {
        let again = if unfinished(state).is_some() {
            ""
        } else {
            " in the last day; --all runs it again"
        };
        notes.push(format!(
            "The command has run for {}{again}.",
            counted(done.len(), "node")
        ));
    }
    let plan = PoolPlan {
        name: EXEC.into(),
        backend: EXEC.to_owned(),
        action: if left.is_empty() {
            Action::None
        } else {
            Action::Update
        },
        removes: left.iter().map(|node| node.name.clone()).collect(),
        notes,
        ..PoolPlan::default()
    };
    (record, plan, blockers)
}

/// Nodes that are down come first, as they serve nothing, then the control plane. Only the first worker's pods must
/// move twice, so the workers go from the emptiest to the fullest.
fn begin(state: &ClusterState, choice: &Choice<'_>, request: &InPlaceRequest, now: Time) -> Record {
    let command = Some(request.command.digest().to_owned());
    let last = state
        .records
        .get(ROLL)
        .and_then(|record| record.roll.as_ref())
        .filter(|last| last.command == command);
    let is_current = |node: &&InPlaceNode| {
        node.done_by != DoneBy::OtherCommand
            && matches!(node.state, CommandState::Done { at } if at + CURRENT_FOR > now)
    };
    let is_chosen = |name: &str| choice.nodes.iter().any(|node| node.name == name);
    let current = last.iter().flat_map(|last| &last.nodes).filter(is_current);
    let mut nodes = Vec::from_iter(
        current
            .filter(|node| !(choice.all && is_chosen(&node.name)))
            .map(|node| InPlaceNode {
                done_by: DoneBy::EarlierRoll,
                ..node.clone()
            }),
    );
    let mut due = choice.nodes.clone();
    due.retain(|node| nodes.iter().all(|current| current.name != node.name));
    due.sort_by_cached_key(|node| {
        let pods = state
            .node_named(&node.name)
            .map(|(id, _)| leavers(state, id, &request.policy).len());
        (node.is_ready(), !node.is_control_plane(), pods, &node.name)
    });
    nodes.extend(due.iter().map(|node| InPlaceNode {
        name: node.name.clone(),
        // A roll that was given up has left it in mid-command.
        state: if node.stage_for(&Actor::Fleet(ROLL.into())) == Some(Stage::Removing) {
            CommandState::DueAgain
        } else {
            CommandState::Due
        },
        done_by: DoneBy::ThisRoll,
    }));
    new_record(
        state,
        RollRecord {
            choice: choice.words.clone(),
            is_finished: false,
            command,
            nodes,
        },
    )
}

/// The pods on these nodes that fit no other, even with none of the others gone.
pub fn waiting_pods(state: &ClusterState, nodes: &[NodeId], policy: &DrainPolicy) -> Vec<Warning> {
    let mut copy = state.clone();
    let mut warnings = Vec::new();
    for id in nodes {
        let was_cordoned = state.node(*id).is_some_and(|node| node.unschedulable);
        copy.update_node(*id, |node| node.unschedulable = true);
        let mut placer = Placer::new(&copy);
        let moving = leavers(&copy, *id, policy)
            .into_iter()
            .filter(|entry| is_remade(&copy, entry) && !is_dispensable(&copy, entry));
        for entry in moving.filter(|entry| placer.try_move(entry).is_none()) {
            warnings.push(Warning {
                reason: WarnReason::WaitsForNode,
                pod: Some(entry.pod.full_name()),
                node: entry.pod.node.clone(),
                cause: subject(&copy, entry),
                message: format!(
                    "{} fits no other node, so it is down until its own is back.",
                    entry.pod.full_name()
                ),
                fix: None,
                location: None,
            });
        }
        copy.update_node(*id, |node| node.unschedulable = was_cordoned);
    }
    warnings
}

/// The record of a roll that is given up, and the nodes whose command has begun and that are not back.
pub fn without_remaining(record: &Record) -> (Record, Vec<String>) {
    let nodes = record.roll.iter().flat_map(|roll| &roll.nodes);
    let doubtful = nodes.filter(|node| node.state.is_under_way());
    (
        super::finished(record),
        doubtful.map(|node| node.name.clone()).collect(),
    )
}
