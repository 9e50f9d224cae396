//! `decide`: from what is wanted and what is observed to the next steps, and the reasons for waiting.
//!
//! It keeps nothing between calls. A step that depends on another is decided only once that one is observed,
//! so a run can be killed anywhere and resumed by deciding again.

mod aftermath;
mod balancers;
mod canary;
mod cause;
mod deaths;
mod decision;
mod delegate;
mod drain;
mod evict;
mod failed;
mod fleet;
mod forecast;
mod gate;
mod grow;
mod guards;
mod history;
mod in_place;
mod interim;
mod memory;
mod moves;
mod needs;
mod notes;
mod order;
mod outgrown;
mod probes;
mod proxies;
mod registration;
mod release;
mod reopen;
mod retire;
mod room;
mod tend;
mod victims;
mod wait;
mod wording;

pub use aftermath::stray_volumes;
pub use cause::{EventSubject, Events};
pub use decision::{Decision, End};
pub use drain::{DrainRequest, assume_replacements_start};
pub use evict::pace_of;
pub use memory::Memory;
pub use notes::{awaits_moved_pods, overdue_pods};
pub use proxies::{PROXY_SYNC, services_of};
pub use registration::restore_targets;
pub use release::{give_up, release, uncordon};
pub use wait::Wait;
pub use wording::turned_back;

use crate::intent::Intent;
use remuda_model::api::Actor;
use remuda_model::cloud::Inventory;
use remuda_model::state::ClusterState;
use remuda_model::time::Time;

/// What a run is for.
#[derive(Debug, Clone, PartialEq)]
pub enum Task {
    Apply(Intent),
    Drain(DrainRequest),
}

impl Task {
    /// The name that the run marks nodes with.
    pub fn actor(&self) -> Actor {
        match self {
            Task::Apply(intent) => intent.actor(),
            Task::Drain(_) => Actor::Drain,
        }
    }
}

/// All that a decision rests on.
#[derive(Debug, Clone, Copy)]
pub struct Observed<'a> {
    pub state: &'a ClusterState,
    pub inventory: &'a Inventory,
    pub memory: &'a Memory,
    pub now: Time,
}

/// What to do next.
pub fn decide(task: &Task, observed: Observed<'_>) -> Decision {
    let mut out = match task {
        Task::Apply(intent) => match observed.memory.mandate_for(intent, observed.state, observed.now) {
            Some(mandate) => interim::decide(intent, mandate, observed),
            None => fleet::decide(intent, observed),
        },
        Task::Drain(request) => drain::decide(request, observed),
    };
    notes::attach(observed, &mut out);
    proxies::take_turns(observed, &mut out);
    notes::amend(observed, &mut out);
    observed.memory.moves.next_available.into_iter().for_each(|time| out.wake_at(time));
    out
}
