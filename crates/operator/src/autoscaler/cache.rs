//! The node groups of all Fleets, in memory.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use remuda_model::cloud::Inventory;
use remuda_model::record::Record;
use remuda_model::state::ClusterState;
use remuda_model::time::Time;
use remuda_planner::intent::Intent;

use super::group::GroupView;
use super::requests::{Refusal, ScaleRequest, grant};
use super::view::{PoolView, ScaleTargets, views};
use crate::lock;

/// For this long after an order, a view from before it comes from a watch that lags. Later, the record was restored.
const LONGEST_LAG: Duration = Duration::from_secs(60);

/// Where orders are made durable.
pub trait Records: Send + Sync {
    /// The time in the cluster.
    fn now(&self) -> Time;

    /// Reads a Fleet's record, changes it and stores it. After a conflict, `change` is called again.
    fn edit(
        &self,
        fleet: &str,
        change: &mut dyn FnMut(Option<Record>) -> Result<Record, Refusal>,
    ) -> Result<(), Refusal>;
}

#[derive(Debug, Clone)]
struct CachedPool {
    view: Arc<PoolView>,
    ledger: Arc<ScaleTargets>,
    ordered_at: Option<Instant>,
}

impl CachedPool {
    fn has_name_of(&self, view: &PoolView) -> bool {
        self.view.name == view.name
    }
}

/// What an autoscaler's calls are answered from.
#[derive(Debug, Default)]
pub struct GroupCache {
    fleets: Mutex<BTreeMap<String, Vec<CachedPool>>>,
    /// Orders take turns, rather than spend their attempts on conflicts with each other.
    ordering: Mutex<()>,
}

impl GroupCache {
    /// Replaces a Fleet's groups with what one look shows. The inventory must be no older than the record.
    pub fn publish(&self, intent: &Intent, seen: (&ClusterState, &Inventory), now: Time) {
        let views = views(intent, seen, now);
        let mut fleets = lock(&self.fleets);
        let earlier = fleets.remove(&intent.fleet).unwrap_or_default();
        let cache = |(view, mut ledger): (PoolView, ScaleTargets)| {
            let recent = |pool: &&CachedPool| {
                pool.has_name_of(&view)
                    && pool.ordered_at.is_some_and(|at| at.elapsed() < LONGEST_LAG)
            };
            let ordered = earlier.iter().find(recent);
            if let Some(newer) =
                ordered.filter(|pool| pool.ledger.orders.serial > ledger.orders.serial)
            {
                ledger.catch_up(&view, &newer.ledger.orders);
            }
            CachedPool {
                view: Arc::new(view),
                ledger: Arc::new(ledger),
                ordered_at: ordered.and_then(|pool| pool.ordered_at),
            }
        };
        fleets.insert(intent.fleet.clone(), views.into_iter().map(cache).collect());
    }

    pub(crate) fn withdraw(&self, fleet: &str) {
        lock(&self.fleets).remove(fleet);
    }

    /// Looks at all pools.
    pub(super) fn read<T>(
        &self,
        look: impl FnOnce(&mut dyn Iterator<Item = (&PoolView, &ScaleTargets)>) -> T,
    ) -> T {
        look(
            &mut lock(&self.fleets)
                .values()
                .flatten()
                .map(|pool| (&*pool.view, &*pool.ledger)),
        )
    }

    /// Looks at one group.
    pub(crate) fn group<T>(
        &self,
        id: &str,
        look: impl FnOnce(GroupView<'_>) -> T,
    ) -> Result<T, Refusal> {
        let CachedPool { view, ledger, .. } = self.pool_of(id)?;
        find(&view, &ledger, id).map(look)
    }

    /// Stores an order, and then shows it. Returns the Fleet and the group's new target, unless it was a repeat.
    pub(crate) fn order(
        &self,
        id: &str,
        request: &ScaleRequest,
        records: &dyn Records,
    ) -> Result<Option<(String, u32)>, Refusal> {
        let _turn = lock(&self.ordering);
        let CachedPool {
            view,
            ledger: known,
            ..
        } = self.pool_of(id)?;
        find(&view, &known, id)?;
        let mut granted = ScaleTargets::default();
        let mut is_repeat = false;
        records.edit(&view.fleet, &mut |record| {
            let gone = || {
                Refusal::Unavailable(format!(
                    "pool {} is no longer in its Fleet's record",
                    view.name
                ))
            };
            let mut record = record.ok_or_else(gone)?;
            let stored = &mut record.pools.get_mut(&view.name).ok_or_else(gone)?.orders;
            let mut ledger = ScaleTargets::clone(&known);
            ledger.catch_up(&view, stored);
            granted = grant(find(&view, &ledger, id)?, request, records.now())?;
            is_repeat = granted == ledger;
            stored.clone_from(&granted.orders);
            Ok(record)
        })?;

        let mut fleets = lock(&self.fleets);
        let cached = fleets
            .get_mut(&view.fleet)
            .into_iter()
            .flatten()
            .find(|pool| pool.has_name_of(&view));
        if let Some(cached) =
            cached.filter(|pool| pool.ledger.orders.serial < granted.orders.serial)
        {
            Arc::make_mut(&mut cached.ledger).catch_up(&cached.view, &granted.orders);
            cached.ordered_at = Some(Instant::now());
        }
        let target = find(&view, &granted, id)?.target();
        Ok((!is_repeat).then(|| (view.fleet.clone(), target)))
    }

    fn pool_of(&self, id: &str) -> Result<CachedPool, Refusal> {
        let fleets = lock(&self.fleets);
        let mut parts = id.split('/');
        let pools = parts.next().and_then(|fleet| fleets.get(fleet));
        let pool = pools
            .zip(parts.next())
            .and_then(|(pools, name)| pools.iter().find(|pool| pool.view.name == name));
        pool.cloned().ok_or_else(|| unknown(id))
    }
}

fn find<'a>(
    view: &'a PoolView,
    ledger: &'a ScaleTargets,
    id: &str,
) -> Result<GroupView<'a>, Refusal> {
    view.groups(ledger)
        .find(|group| group.id() == id)
        .ok_or_else(|| unknown(id))
}

fn unknown(id: &str) -> Refusal {
    Refusal::UnknownGroup(clipped(id))
}

/// A caller's text, short enough for the header that a status travels in.
pub(super) fn clipped(text: &str) -> String {
    text.chars().take(200).collect()
}
