//! `roll`: which nodes it takes, and the record and the intent that make it an ordinary run.

mod in_place;
mod replace;

pub use in_place::{Unfinished, plan_in_place, waiting_pods, without_remaining};
pub use replace::{Limits, Replacement, held_nodes, intent_of, plan_replacement};

use remuda_model::api::Node;
use remuda_model::record::Record;
use remuda_model::roll::{ROLL, RollRecord};
use remuda_model::state::ClusterState;
use remuda_model::time::Time;

/// The nodes that a user has named.
#[derive(Debug, Clone)]
pub struct Choice<'a> {
    pub nodes: Vec<&'a Node>,
    /// Also those that are current.
    pub all: bool,
    /// See [`RollRecord::choice`].
    pub words: String,
}

/// The record of the roll that is still to be finished.
pub fn unfinished(state: &ClusterState) -> Option<&Record> {
    state
        .records
        .get(ROLL)
        .filter(|record| record.open_roll().is_some())
}

fn new_record(state: &ClusterState, roll: RollRecord) -> Record {
    let stored = state.records.get(ROLL);
    Record {
        revision: stored.map_or(0, |record| record.revision) + 1,
        moved: stored
            .map(|record| record.moved.clone())
            .unwrap_or_default(),
        roll: Some(roll),
        ..Record::new(ROLL)
    }
}

/// The record of a roll that is over. It keeps which nodes have had a command.
pub fn finished(record: &Record) -> Record {
    let roll = record.roll.clone().map(|roll| RollRecord {
        is_finished: true,
        ..roll
    });
    Record {
        roll,
        paused: false,
        pools: Default::default(),
        ..record.clone()
    }
}

/// Whether a failed canary or a person has turned the roll back.
pub fn has_turned_back(record: &Record) -> bool {
    record.pools.values().any(|entry| entry.current.is_none())
}

/// The record that leads back to each group's own size, with the machines that it has now.
pub fn give_up(record: &Record, now: Time) -> Record {
    let mut record = record.clone();
    // It fails only where every pool is finished, or has been turned back already.
    _ = crate::steer::roll_back(&mut record, &[], now);
    record
}
