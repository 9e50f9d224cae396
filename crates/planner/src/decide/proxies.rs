//! Keeping evictions behind the proxies that route a Service's traffic.
//!
//! kube-proxy applies changes at most once a second. A pod that goes just after another change stays in its rules for
//! the rest of that second, and the requests that it gets meanwhile fail.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Decision, Observed, Wait};
use remuda_model::api::{Selector, Service, has_all};
use remuda_model::state::{ClassId, ClusterState, PodEntry};
use remuda_model::step::ClusterStep;
use remuda_model::time::Time;

/// A change may wait a second for its sync, and the next sync comes a second after that.
pub const PROXY_SYNC: Duration = Duration::from_secs(2);
/// Up to this many pods take turns. More would take too long, and go together as one change.
const MOST_IN_TURN: usize = 4;
/// How long a pod waits for its turn in a cluster whose pods never rest.
const LONGEST_TURN: Duration = Duration::from_secs(3);

/// The Services that select a class's pods.
pub fn services_of(state: &ClusterState, class: ClassId) -> impl Iterator<Item = &Service> {
    let template = &state.class(class).template;
    let all = state.services.get(&template.namespace).into_iter().flat_map(|it| it.values());
    all.filter(|service| !service.selector.is_empty() && has_all(&template.labels, &service.selector))
}

/// Remembers, for one decision, when each class's Services will have settled.
#[derive(Default)]
pub(super) struct Proxies(FxHashMap<ClassId, Option<Time>>);

impl Proxies {
    /// When the proxies will have taken in the last change of the pod's Services. `None` if it is behind none.
    pub fn settled_at(&mut self, observed: Observed<'_>, entry: &PodEntry) -> Option<Time> {
        let state = observed.state;
        *self.0.entry(entry.class).or_insert_with(|| {
            let last_change = |service: &Service| {
                let selector = Selector { labels: service.selector.clone(), expressions: Vec::new() };
                state.classes_matching(&service.namespace, &selector).map(|it| state.class(it).health_changed).max()
            };
            let change = services_of(state, entry.class).filter_map(last_change).max()?;
            Some(observed.memory.history.seen_at(change) + PROXY_SYNC)
        })
    }
}

/// Lets the few pods that stop with no `preStop` hook go one at a time, each while no other pod changes.
///
/// The limit of one sync a second is shared by all Services, so of two such pods that go together, one loses requests.
pub(super) fn take_turns(observed: Observed<'_>, out: &mut Decision) {
    let Observed { state, memory, now, .. } = observed;
    let abrupt = std::mem::take(&mut out.abrupt);
    if abrupt.is_empty() || abrupt.len() > MOST_IN_TURN {
        return;
    }
    let waiting_since = memory.turn_awaited_since.unwrap_or(now);
    let next_turn = (memory.history.last_change() + PROXY_SYNC).min(waiting_since + LONGEST_TURN);
    let mut turns = usize::from(next_turn <= now);
    let mut waits = Vec::new();
    out.cluster.retain(|(step, _)| {
        let ClusterStep::Evict(eviction) = step else { return true };
        let Some(pod) = state.pod_id(&eviction.uid).filter(|id| abrupt.contains(id)) else { return true };
        let goes = std::mem::take(&mut turns) > 0;
        waits.extend((!goes).then_some(Wait::Proxies { pod }));
        goes
    });
    if next_turn > now {
        out.turn_awaited_since = Some(waiting_since);
        out.wake_at(next_turn);
    }
    out.waits.extend(waits);
}
