//! The `asg` backend: one Auto Scaling group for each pool, generation and zone.

mod configure;
mod foreign;
mod group;
mod list;
mod recent;
mod remove;
mod setup;
mod size;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use remuda_core::cloud::{CloudStep, ForeignSetting};
use remuda_engine::Fault;

use crate::session::Session;
use group::Group;
use recent::Recent;

/// The backend's name in a Fleet.
pub const NAME: &str = "asg";

/// The backend, and the little that it remembers. A new process needs none of it.
pub struct Asg {
    session: Arc<Session>,
    recent: Recent,
    /// The foreign machines that a listing asked for. No other foreign machine is ever touched.
    named: BTreeSet<String>,
    /// The groups of those machines, with their settings.
    foreign: BTreeMap<String, Vec<ForeignSetting>>,
}

impl Asg {
    pub fn new(session: Arc<Session>) -> Asg {
        Asg { session, recent: Recent::default(), named: BTreeSet::new(), foreign: BTreeMap::new() }
    }

    /// Takes one step.
    pub async fn perform(&mut self, step: &CloudStep) -> Result<(), Fault> {
        match step {
            CloudStep::Grow { launch, zone, from, to } => Box::pin(self.grow(launch, zone, *from, *to)).await,
            CloudStep::Configure { launch, group } => Box::pin(self.configure(launch, group)).await,
            CloudStep::Bound { group, min, max } => Box::pin(self.bound(group, *min, *max)).await,
            CloudStep::CancelLaunches { group, from, to } => Box::pin(self.cancel_launches(group, *from, *to)).await,
            CloudStep::Remove { machine, group } => Box::pin(self.remove(machine, group.as_deref())).await,
            CloudStep::DeleteGroup { group } => Box::pin(self.delete_group(group)).await,
            CloudStep::Tidy { pool, .. } => Box::pin(self.tidy(pool)).await,
            CloudStep::Adopt { group, .. } | CloudStep::Delegate { group, .. } => {
                Err(Fault::Fatal(format!("backend asg cannot do that to group {group}")))
            }
        }
    }

    /// One group as it is now, with this process's own writes.
    async fn read(&mut self, name: &str) -> Result<Option<Group>, Fault> {
        let reported = group::by_name(&self.session.aws, &[name]).await?.pop();
        Ok(self.recent.correct(name, reported, Instant::now()))
    }

    /// All of the Fleet's groups, with this process's own writes.
    pub async fn read_own(&mut self) -> Result<Vec<Group>, Fault> {
        let reported = group::with_tags_of(&self.session).await?;
        for group in &reported {
            self.session.owner.check_context(&group.name, &group.setup.tags)?;
        }
        let mut groups = self.recent.correct_all(reported, Instant::now());
        groups.retain(|group| self.owns(group));
        Ok(groups)
    }

    fn owns(&self, group: &Group) -> bool {
        self.session.owner.owns(&group.setup.tags)
    }

    fn check_owned(&self, group: &Group) -> Result<(), Fault> {
        if self.owns(group) {
            return Ok(());
        }
        Err(Fault::Fatal(format!("group {} does not have this Fleet's tags, so it is left alone", group.name)))
    }
}

fn gone(group: &str) -> Fault {
    Fault::Conflict(format!("group {group} no longer exists"))
}
