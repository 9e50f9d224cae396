//! A node group: a whole pool, or one of its spans.

use std::collections::HashSet;
use std::ops::Range;

use remuda_model::ids::MachineId;
use remuda_model::time::Time;
use remuda_planner::pool::level;

use super::requests::is_starved;
use super::view::{MachineView, PoolView, ScaleTargets, SpanView};

/// Starts the id of an instance that has been ordered and has no machine yet.
const PLACEHOLDER: &str = "remuda:///";

#[derive(Debug, Clone, Copy)]
pub(crate) struct GroupView<'a> {
    pub pool: &'a PoolView,
    pub ledger: &'a ScaleTargets,
    /// `None` for the whole pool.
    span: Option<usize>,
}

/// One of a group's machines, or one that it has yet to get.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct InstanceView {
    pub id: String,
    pub state: State,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum State {
    Running,
    Creating,
    LaunchFailed(String),
    Deleting,
}

impl PoolView {
    pub(crate) fn groups<'a>(
        &'a self,
        ledger: &'a ScaleTargets,
    ) -> impl Iterator<Item = GroupView<'a>> {
        (0..if self.is_split { self.spans.len() } else { 1 })
            .map(move |span| self.group_at(ledger, span))
    }

    /// The group that holds a span.
    pub(crate) fn group_at<'a>(&'a self, ledger: &'a ScaleTargets, span: usize) -> GroupView<'a> {
        GroupView {
            pool: self,
            ledger,
            span: self.is_split.then_some(span),
        }
    }

    /// The span of a machine or a placeholder, if it is this pool's.
    pub(crate) fn span_of(&self, provider_id: &str) -> Option<usize> {
        let Some(path) = provider_id.strip_prefix(PLACEHOLDER) else {
            return self.machines.get(provider_id).map(|machine| machine.span);
        };
        let [fleet, pool, span, _] = *path.split('/').collect::<Vec<_>>() else {
            return None;
        };
        self.spans
            .iter()
            .position(|known| known.name == span)
            .filter(|_| fleet == self.fleet && pool == self.name)
    }
}

impl<'a> GroupView<'a> {
    /// All of a pool, also if it is served zone by zone.
    pub(crate) fn whole(pool: &'a PoolView, ledger: &'a ScaleTargets) -> GroupView<'a> {
        GroupView {
            pool,
            ledger,
            span: None,
        }
    }

    /// `FLEET/POOL`, or `FLEET/POOL/ZONE`.
    pub(crate) fn id(&self) -> String {
        let PoolView {
            fleet, name, spans, ..
        } = self.pool;
        self.span.map_or_else(
            || format!("{fleet}/{name}"),
            |span| format!("{fleet}/{name}/{}", spans[span].name),
        )
    }

    pub(crate) fn spans(&self) -> Range<usize> {
        self.span
            .map_or(0..self.pool.spans.len(), |span| span..span + 1)
    }

    pub(crate) fn target(&self) -> u32 {
        self.ledger.counts[self.spans()].iter().sum()
    }

    /// The least and the most that it may have.
    ///
    /// A zone may grow by all that the pool may, as a pod with a volume can use no other. It keeps its share of the
    /// pool's minimum, so that zones which shrink at once cannot go below that together.
    pub(crate) fn bounds(&self) -> (u32, u32) {
        let PoolView { min, max, .. } = *self.pool;
        let Some(span) = self.span else {
            return (min, max);
        };
        let elsewhere = self.ledger.counts.iter().sum::<u32>() - self.target();
        let mut shares = self.ledger.counts.clone();
        level(&mut shares, min, |_| 0);
        (
            shares[span].min(self.target()),
            max.saturating_sub(elsewhere).max(self.target()),
        )
    }

    /// The span that its next machine would go to: the emptiest of those where launches work.
    pub(crate) fn next_span(&self, counts: &[u32], now: Time) -> usize {
        let rank = |span: &usize| {
            let SpanView {
                name, launch_error, ..
            } = &self.pool.spans[*span];
            let per_zone = f64::from(counts[*span]) / name.zones().count() as f64;
            (
                launch_error.is_some() || is_starved(&self.ledger.orders, name, now),
                per_zone.to_bits(),
            )
        };
        self.spans().min_by_key(rank).unwrap_or_default()
    }

    /// Its machines that are neither terminating nor ordered out.
    pub(crate) fn staying(&self) -> impl Iterator<Item = &'a MachineView> + use<'a> {
        let spans = self.spans();
        let removing = self.removing();
        let stays = move |machine: &&MachineView| {
            machine.is_alive && spans.contains(&machine.span) && !removing.contains(&*machine.id)
        };
        self.pool.machines.values().filter(stays)
    }

    /// The launches that each span is still owed, by the ids that stand for them.
    /// An id is not used again once it has been deleted, so a repeated deletion cannot hit another.
    pub(crate) fn placeholders(&self) -> Vec<(usize, String)> {
        let mut owed = self.ledger.counts.clone();
        self.staying()
            .for_each(|machine| owed[machine.span] = owed[machine.span].saturating_sub(1));
        let PoolView {
            fleet, name, spans, ..
        } = self.pool;
        let of_span = |span: usize| {
            let ids = (1..).map(move |number: u32| {
                format!("{PLACEHOLDER}{fleet}/{name}/{}/{number}", spans[span].name)
            });
            ids.filter(|id| {
                self.ledger
                    .orders
                    .removed
                    .iter()
                    .all(|removed| removed != id)
            })
            .take(owed[span] as usize)
            .map(move |id| (span, id))
        };
        self.spans().flat_map(of_span).collect()
    }

    pub(crate) fn instances(&self) -> Vec<InstanceView> {
        let removing = self.removing();
        let machines = self
            .pool
            .machines
            .iter()
            .filter(|(_, machine)| self.spans().contains(&machine.span))
            .map(|(id, machine)| {
                let state = match machine {
                    _ if !machine.is_alive || removing.contains(&*machine.id) => State::Deleting,
                    MachineView { has_node: true, .. } => State::Running,
                    _ => State::Creating,
                };
                InstanceView {
                    id: id.clone(),
                    state,
                }
            });
        let owed = self
            .placeholders()
            .into_iter()
            .map(|(span, id)| InstanceView {
                id,
                state: self.pool.spans[span]
                    .launch_error
                    .clone()
                    .map_or(State::Creating, State::LaunchFailed),
            });
        let mut instances: Vec<InstanceView> = machines.chain(owed).collect();
        instances.sort_unstable_by(|one, other| one.id.cmp(&other.id));
        instances
    }

    /// The machines that are ordered out, with those that have gone since the view was taken.
    pub(crate) fn removing(&self) -> HashSet<&'a str> {
        let orders = &self.ledger.orders;
        let gone = orders
            .removed
            .iter()
            .filter(|id| !self.pool.returned.contains(id));
        orders
            .removing
            .iter()
            .chain(gone)
            .map(MachineId::as_str)
            .collect()
    }
}
