//! The `asg` backend: one Auto Scaling group for each pool, generation and span of zones.

mod adopt;
mod borrow;
mod configure;
mod external;
mod list;
mod recent;
mod release;
mod remove;
mod setup;
mod size;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use remuda_model::cloud::{CloudStep, ForeignSetting};
use remuda_model::ids::MachineId;
use remuda_provider::Fault;

use crate::facts::not_ours;
use crate::kind::BackendKind;
use crate::scaling_group::{self, ScalingGroup};
use crate::session::Session;
use crate::targets::Targets;
pub(crate) use borrow::Original;
use recent::RecentAsgWrites;
pub(crate) use remove::check_empty;
pub(crate) use setup::{group_tags, stamp};
pub(crate) use size::check_desired;

/// The backend's name in a Fleet.
pub(crate) const NAME: &str = BackendKind::Asg.name();

/// The backend, and the little that it remembers. A new process needs none of it.
pub(crate) struct Asg {
    session: Arc<Session>,
    recent: RecentAsgWrites,
    targets: Targets,
    /// The foreign machines that a listing asked for. No other foreign machine is ever touched.
    named: BTreeSet<MachineId>,
    /// The groups of those machines, with their settings.
    foreign: BTreeMap<String, Vec<ForeignSetting>>,
    /// The groups under the Fleet's managed node groups, which get its tags only when they are configured.
    managed: BTreeSet<String>,
}

impl Asg {
    pub(crate) fn new(session: Arc<Session>) -> Asg {
        let named = BTreeSet::new();
        let managed = BTreeSet::new();
        Asg {
            targets: Targets::new(session.clone()),
            session,
            recent: RecentAsgWrites::default(),
            named,
            foreign: BTreeMap::new(),
            managed,
        }
    }

    /// Takes one step.
    pub(crate) async fn perform(&mut self, step: &CloudStep) -> Result<(), Fault> {
        match step {
            CloudStep::Grow {
                launch,
                zone,
                from,
                to,
            } => Box::pin(self.grow(launch, zone, *from, *to)).await,
            CloudStep::Configure { launch, group } => Box::pin(self.configure(launch, group)).await,
            CloudStep::Bound { group, min, max } => Box::pin(self.bound(group, *min, *max)).await,
            CloudStep::CancelLaunches { group, from, to } => {
                Box::pin(self.cancel_launches(group, *from, *to)).await
            }
            CloudStep::Remove { machine, group } => {
                Box::pin(self.remove(machine, group.as_deref())).await
            }
            CloudStep::DeleteGroup { group } => Box::pin(self.delete_group(group)).await,
            CloudStep::Targets(step) => Box::pin(self.targets.perform(step)).await,
            // Templates are shared between the backends, so the dispatcher garbage-collects them.
            CloudStep::GarbageCollect { .. } | CloudStep::ReconcileServers => Ok(()),
            CloudStep::Adopt {
                launch,
                group,
                zone,
            } => Box::pin(self.adopt(launch, group, zone)).await,
            CloudStep::Delegate { group, .. } => Err(Fault::Fatal(format!(
                "group {group} has no update of its own"
            ))),
        }
    }

    /// One group as it is now, with this process's own writes.
    pub(crate) async fn read(&mut self, name: &str) -> Result<Option<ScalingGroup>, Fault> {
        let reported = scaling_group::by_name(&self.session.aws, &[name])
            .await?
            .pop();
        Ok(self.recent.correct(name, reported, Instant::now()))
    }

    /// Treats the group under one of the Fleet's managed node groups as the Fleet's.
    pub(crate) fn treat_as_owned(&mut self, name: &str) {
        self.managed.insert(name.to_owned());
    }

    /// Whether a listing asked for this foreign machine.
    pub(crate) fn was_asked_for(&self, machine: &str) -> bool {
        self.named.contains(machine)
    }

    /// All of the Fleet's groups, with this process's own writes.
    pub(crate) async fn read_own(&mut self) -> Result<Vec<ScalingGroup>, Fault> {
        let reported = scaling_group::with_tags_of(&self.session).await?;
        for group in &reported {
            self.session
                .owner
                .check_context(&group.name, &group.setup.tags)?;
        }
        let mut groups = self.recent.correct_all(reported, Instant::now());
        groups.retain(|group| self.owns(group));
        Ok(groups)
    }

    fn owns(&self, group: &ScalingGroup) -> bool {
        self.session.owner.owns(&group.setup.tags) || self.managed.contains(&group.name)
    }

    fn check_owned(&self, group: &ScalingGroup) -> Result<(), Fault> {
        if self.owns(group) {
            Ok(())
        } else {
            Err(not_ours(&group.name))
        }
    }
}
