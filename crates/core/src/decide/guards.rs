//! What keeps a pod in place although its budget would let it go.

use rustc_hash::{FxHashMap, FxHashSet};

use super::needs::needs_of;
use super::proxies::Proxies;
use super::{Decision, Observed, Wait};
use crate::admission;
use crate::explain::{hold, job_of, needs_admitting};
use crate::fleet::DrainPolicy;
use crate::model::Actor;
use crate::names;
use crate::record::{Canary, Need};
use crate::schedule::Placer;
use crate::state::{PodEntry, PodId, WorkloadId};

/// The guards' tallies for one decision.
pub(super) struct Guards<'a> {
    observed: Observed<'a>,
    proxies: Proxies,
    /// The retries that this decision's evictions use up, by Job.
    retries: FxHashMap<WorkloadId, u32>,
    /// The generations that have passed their canary, each with the needs that it could not try.
    untried: Vec<(&'a str, &'a [Need])>,
    /// The untried needs that this decision moves a pod with.
    trying: Vec<Need>,
    /// The pods that this decision evicts, where there are webhooks that they might serve.
    chosen: FxHashSet<PodId>,
}

impl<'a> Guards<'a> {
    pub fn new(observed: Observed<'a>, actor: &Actor) -> Guards<'a> {
        let pools = observed.state.records.get(actor.label()).into_iter().flat_map(|record| record.pools.values());
        let untried = pools.filter_map(|entry| {
            let progress = entry.rollout.as_ref().filter(|it| it.canary == Canary::Passed && !it.untried.is_empty())?;
            Some((entry.current.as_ref()?.name.as_str(), &progress.untried[..]))
        });
        Guards {
            observed,
            proxies: Proxies::default(),
            retries: FxHashMap::default(),
            untried: untried.collect(),
            trying: Vec::new(),
            chosen: FxHashSet::default(),
        }
    }

    /// Waits for a pod whose work would be lost, or that asks to stay.
    pub fn check_hold(&self, entry: &PodEntry, policy: &DrainPolicy) -> Result<(), Wait> {
        let Observed { state, memory, .. } = self.observed;
        let spent = job_of(state, entry).map_or(0, |job| {
            memory.uncounted_retries(state, job, &entry.pod.uid) + self.retries.get(&job).unwrap_or(&0)
        });
        hold(state, entry, policy, spent).map_or(Ok(()), |hold| Err(Wait::Held { pod: entry.id, hold }))
    }

    /// Waits until the API server would create the pod's replacement.
    pub fn check_admission(&self, entry: &PodEntry, policy: &DrainPolicy) -> Result<(), Wait> {
        let state = self.observed.state;
        let refusal = admission::refusal(state, entry, &|other| self.chosen.contains(&other.id));
        refusal
            .filter(|_| needs_admitting(state, entry, policy))
            .map_or(Ok(()), |it| Err(Wait::Unaccepted(Box::new(it))))
    }

    /// Waits until the proxies have taken in the last change of the pod's Services.
    pub fn check_proxies(&mut self, entry: &PodEntry, out: &mut Decision) -> Result<(), Wait> {
        match entry.pod.ready.then(|| self.proxies.settled_at(self.observed, entry)).flatten() {
            Some(time) if time > self.observed.now => {
                out.wake_at(time);
                Err(Wait::Proxies { pod: entry.id })
            }
            _ => Ok(()),
        }
    }

    /// Whether the pod takes a Service's requests, and may stop before the proxies know.
    pub fn is_abrupt(&mut self, entry: &PodEntry) -> bool {
        entry.pod.ready && !entry.pod.template.has_pre_stop && self.proxies.settled_at(self.observed, entry).is_some()
    }

    pub fn has_untried_needs(&self) -> bool {
        !self.untried.is_empty()
    }

    /// Lets one pod at a time try a need that its new node has yet to prove. Returns the needs that this one tries.
    pub fn check_needs(&self, entry: &PodEntry, placer: &mut Placer<'a>) -> Result<Vec<Need>, Wait> {
        let Observed { state, memory, .. } = self.observed;
        let mut needs = needs_of(state, entry);
        needs.retain(|need| self.untried.iter().any(|(_, untried)| untried.contains(need)));
        if needs.is_empty() {
            return Ok(needs);
        }
        let generation = placer.best(entry).and_then(|id| state.node(id)?.label(names::GENERATION));
        needs.retain(|need| {
            self.untried.iter().any(|(name, untried)| Some(*name) == generation && untried.contains(need))
        });
        let shares_one = |others: &[Need]| needs.iter().any(|need| others.contains(need));
        let is_trying =
            |id: &WorkloadId| state.pods_of_workload(*id).next().is_none_or(|it| shares_one(&needs_of(state, it)));
        if !needs.is_empty() && (shares_one(&self.trying) || memory.moves.short().iter().any(is_trying)) {
            return Err(Wait::Untried { pod: entry.id });
        }
        Ok(needs)
    }

    /// Notes that the pod is cleared to go.
    pub fn spend(&mut self, entry: &PodEntry, tries: Vec<Need>) {
        self.trying.extend(tries);
        self.chosen.extend((!self.observed.state.webhooks.is_empty()).then_some(entry.id));
        if let Some(job) = job_of(self.observed.state, entry).filter(|_| entry.pod.is_active()) {
            *self.retries.entry(job).or_default() += 1;
        }
    }
}
