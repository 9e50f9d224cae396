//! What a run could know, where its reads lag.
//!
//! A run cannot act on what its watches have yet to show. So the rules that rest on what others do elsewhere in the cluster
//! are broken only if they fail both on the world as it is and on the world as the run saw it, with all of its own
//! writes. Budgets, and what is on a machine when it goes, are judged on the world as it is alone.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use remuda_model::cloud::Inventory;
use remuda_model::state::ClusterState;
use remuda_model::time::Time;
use remuda_sim::View;

use super::machines::PoolFacts;
use super::{Allowance, Checker};
use crate::harness::weather::LONGEST_LAG;

/// What the run under way last read. Each is `None` where it sees the world as it is.
#[derive(Default)]
pub(crate) struct Shown {
    pub state: Option<Rc<ClusterState>>,
    pub inventory: Option<Arc<Inventory>>,
}

impl Checker {
    /// The run has been given a listing of the cloud.
    pub(crate) fn listed(&mut self, listing: &Arc<Inventory>, is_current: bool, now: Time) {
        self.shown.inventory = Some(Arc::clone(listing));
        // The next listing may be older than this one.
        let is_old_news = |facts: &&mut PoolFacts| {
            is_current && now - facts.last_growth > Duration::from_secs(LONGEST_LAG)
        };
        self.facts
            .values_mut()
            .filter(is_old_news)
            .for_each(|facts| facts.unseen = 0);
    }

    /// The world as the run last read it, unless it sees the world as it is.
    pub(super) fn as_shown<'a>(&'a self, view: View<'a>) -> Option<View<'a>> {
        let inventory = self.shown.inventory.as_deref().unwrap_or(view.inventory);
        Some(View {
            state: self.shown.state.as_ref()?,
            inventory,
            now: view.now,
        })
    }

    /// Requires that remuda only changes what it may, as far as it could know of a pause.
    pub(super) fn require_permission(
        &mut self,
        view: View<'_>,
        may: impl Fn(&Self, View<'_>) -> bool,
        what: &str,
    ) {
        self.require_as_shown(view, Allowance::StalePause, may, || what.to_owned());
    }
}
