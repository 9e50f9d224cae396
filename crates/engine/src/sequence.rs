//! The one way in which a Fleet is applied, by a person or by the operator: prepare, take the Lease, prepare
//! again, save the record, run. Each caller rehearses the proposal in between, as the simulator builds on this crate.

use remuda_model::finding::Blocker;
use remuda_model::fleet::Fleet;
use remuda_model::prerequisite::Prerequisite;
use remuda_model::record::{Accepted, Record};
use remuda_model::state::ClusterState;
use remuda_model::time::Time;
use remuda_planner::decide::Task;
use remuda_planner::intent::{Intent, Options};
use remuda_provider::Registry;

use crate::{Backend, Cluster, EventSink, Fault, Outcome, Prepared, prepare, run, store};

/// A Fleet's cluster and backend, real or simulated.
pub trait Site {
    /// Takes the Fleet's Lease. The cluster's state is from after that.
    fn take_lease(
        &mut self,
        intent: &Intent,
    ) -> Result<(&mut dyn Cluster, &mut dyn Backend), Fault>;

    /// Releases it, if it is held.
    fn release_lease(&mut self) {}
}

/// A Fleet that has been compared with its cluster, to be rehearsed and then agreed to.
#[derive(Clone)]
pub struct Proposal {
    pub fleet: Fleet,
    pub prepared: Prepared,
    /// The record that it was prepared from.
    pub stored: Option<Record>,
    /// It only fills an autoscaler's orders or keeps up counts, and follows its look at once. Such work is not
    /// delayed by a second look, unless the record has changed.
    pub is_routine: bool,
    providers: &'static Registry,
    options: Options,
    /// The control plane's.
    version: Option<String>,
}

impl Proposal {
    /// Writes nothing.
    pub fn new(
        providers: &'static Registry,
        fleet: Fleet,
        options: Options,
        (state, version): (&ClusterState, Option<String>),
        backend: &mut dyn Backend,
        now: Time,
    ) -> Result<Proposal, Fault> {
        let prepared = prepare(
            providers,
            &fleet,
            options.clone(),
            (state, version.as_deref()),
            backend,
            now,
        )?;
        let stored = state.records.get(&fleet.name).cloned();
        Ok(Proposal {
            fleet,
            prepared,
            stored,
            is_routine: false,
            providers,
            options,
            version,
        })
    }

    /// The blockers that a run would not meet again, so that it cannot be told to start anyway.
    pub fn firm_blockers(&self) -> Vec<Blocker> {
        self.prepared
            .prerequisites
            .iter()
            .filter_map(Prerequisite::firm_blocker)
            .collect()
    }

    /// The plan to note as accepted, if it has the expected digest. A run that resumes an accepted plan keeps its
    /// digest, though less is left to do.
    pub fn accept(&self, expected: Option<&str>) -> Option<Accepted> {
        let Prepared {
            digest,
            destination,
            record,
            ..
        } = &self.prepared;
        let this = Accepted {
            digest: digest.clone(),
            destination: destination.clone(),
        };
        let resumed = record
            .accepted
            .clone()
            .filter(|accepted| accepted.destination == *destination);
        resumed
            .into_iter()
            .chain([this])
            .find(|accepted| expected.is_none_or(|digest| accepted.digest == digest))
    }

    /// Notes a person's plan in the record, and tells the operator not to undo it.
    pub fn note_as_applied(&mut self, accepted: Option<Accepted>) {
        let Prepared {
            destination,
            record,
            ..
        } = &mut self.prepared;
        record.accepted = accepted;
        if let Some(served) = &mut record.served {
            served.overridden = served.destination != *destination;
        }
    }

    /// Carries out a proposal that has been agreed to. `None` if it no longer stands, and nothing was done.
    ///
    /// `confirm` gets it as it is under the Lease. It may add to the record, and returns who is to follow the run.
    pub fn apply<S: EventSink, E: From<Fault>>(
        &self,
        site: &mut dyn Site,
        confirm: impl FnOnce(&mut Proposal) -> Result<Option<S>, E>,
    ) -> Result<Option<Outcome>, E> {
        let leased = site.take_lease(&self.prepared.intent).map_err(E::from);
        let outcome =
            leased.and_then(|(cluster, backend)| self.apply_with_lease(cluster, backend, confirm));
        site.release_lease();
        outcome
    }

    fn apply_with_lease<S: EventSink, E: From<Fault>>(
        &self,
        cluster: &mut dyn Cluster,
        backend: &mut dyn Backend,
        confirm: impl FnOnce(&mut Proposal) -> Result<Option<S>, E>,
    ) -> Result<Option<Outcome>, E> {
        // Time has passed, at the question and at the Lease. What is done must still be what was agreed to.
        let stored = cluster.state().records.get(&self.fleet.name);
        let mut fresh = if self.is_routine && stored == self.stored.as_ref() {
            self.clone()
        } else {
            let seen = (cluster.state(), self.version.clone());
            Proposal::new(
                self.providers,
                self.fleet.clone(),
                self.options.clone(),
                seen,
                backend,
                cluster.now(),
            )?
        };
        if !fresh.prepared.stays_within(&self.prepared) {
            return Ok(None);
        }
        let Some(mut sink) = confirm(&mut fresh)? else {
            return Ok(None);
        };
        if stored != Some(&fresh.prepared.record) {
            match store(cluster, &fresh.prepared.record, &|| sink.wants_stop()) {
                Err(Fault::Conflict(_)) => return Ok(None),
                saved => saved?,
            }
        }
        Ok(Some(
            run(
                &Task::Apply(fresh.prepared.intent),
                cluster,
                Some(backend),
                &mut sink,
            )
            .0,
        ))
    }
}
