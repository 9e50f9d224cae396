//! The `eks` backend: one managed node group for each pool, generation and span of zones.
//!
//! EKS picks its own victims when a group shrinks, and overrides their budgets. So EKS is never given a desired size:
//! that is read from the Auto Scaling group underneath and written there, as Cluster Autoscaler does.

mod candidates;
mod configure;
mod create;
mod explain;
mod group;
mod handover;
mod list;
mod look_up;
mod recent;
mod repair;
mod size;
mod update;
mod wear;

use std::collections::BTreeSet;
use std::time::Instant;

use remuda_model::cloud::CloudStep;
use remuda_provider::Fault;

use crate::asg::{self, Asg};
use crate::facts::{gone, not_ours};
use crate::session::Session;
pub use create::is_own_name;
use group::Status;
pub use group::{Nodegroup, describe_in_full};
pub use look_up::{form, look_up, obstacles, users_template};
pub use recent::Recent;

/// The backend's name in a Fleet.
pub const NAME: &str = "eks";
/// How the id of a managed node group starts in a listing.
pub const ID_PREFIX: &str = "nodegroup/";

/// The id of the managed node group of this name.
pub fn id_of(name: &str) -> String {
    format!("{ID_PREFIX}{name}")
}

/// The name in such an id.
pub fn name_in(id: &str) -> &str {
    id.strip_prefix(ID_PREFIX).unwrap_or(id)
}

/// The backend, for the length of one call.
pub struct Eks<'a> {
    pub session: &'a Session,
    pub recent: &'a mut Recent,
    pub asg: &'a mut Asg,
}

/// A node group, and the Auto Scaling group under it. There is none while it is created, or if someone has deleted it.
struct Managed {
    group: Nodegroup,
    scaling: Option<asg::Group>,
}

impl Managed {
    fn size(&self) -> asg::Size {
        self.group.size_given(self.scaling.as_ref())
    }

    fn is_empty(&self) -> bool {
        self.size().desired == 0 && self.scaling.as_ref().is_none_or(|scaling| scaling.live() == 0)
    }
}

impl Eks<'_> {
    /// Takes one step.
    pub async fn perform(&mut self, step: &CloudStep) -> Result<(), Fault> {
        match step {
            CloudStep::Grow { launch, zone, from, to } => Box::pin(self.grow(launch, zone, *from, *to)).await,
            CloudStep::Configure { launch, group } => Box::pin(self.configure(launch, group)).await,
            CloudStep::Bound { group, min, max } => Box::pin(self.bound(group, *min, *max)).await,
            CloudStep::CancelLaunches { group, from, to } => Box::pin(self.cancel_launches(group, *from, *to)).await,
            CloudStep::Remove { machine, group } => Box::pin(self.remove(machine, group.as_deref())).await,
            CloudStep::DeleteGroup { group } => Box::pin(self.delete_group(group)).await,
            CloudStep::Adopt { launch, group, zone } => Box::pin(self.adopt(launch, group, zone)).await,
            CloudStep::Delegate { launch, group, max_unavailable, surges } => {
                Box::pin(self.delegate(launch, group, group::Pace::new(*max_unavailable, *surges))).await
            }
            CloudStep::Targets(_) => self.asg.perform(step).await,
            // Templates are shared between the backends, so the dispatcher tidies them.
            CloudStep::Tidy { .. } | CloudStep::Tend => Ok(()),
        }
    }

    /// The ids of the templates that the Fleet's groups were given. EKS needs each for as long as its group exists.
    pub async fn templates(&mut self) -> Result<BTreeSet<String>, Fault> {
        Ok(self.read_own().await?.into_iter().filter_map(|group| Some(group.template?.id)).collect())
    }

    /// One node group as it is now, with this process's own writes.
    async fn read(&mut self, name: &str) -> Result<Option<Nodegroup>, Fault> {
        // The update first, so that a group is never seen as idle and as it was before the update.
        let is_updating = self.follow_update(name).await?;
        let reported = group::describe(self.session, name).await?;
        let Some(mut group) = self.recent.correct(name, reported, Instant::now()) else { return Ok(None) };
        if is_updating && group.status == Status::Ready {
            group.status = Status::Updating;
        }
        if self.owns(&group) {
            handover::follow(self.session, &mut group).await?;
            group.scaling_group.iter().for_each(|name| self.asg.vouch_for(name));
        }
        Ok(Some(group))
    }

    /// All of the Fleet's node groups. EKS cannot search by tags, so any other is read once and then passed over.
    pub async fn read_own(&mut self) -> Result<Vec<Nodegroup>, Fault> {
        let mut names = group::names(self.session).await?;
        self.recent.foreign.retain(|name| names.contains(name));
        names.extend(self.recent.newly_created());
        let mut own = Vec::new();
        for name in &names - &self.recent.foreign {
            let Some(group) = self.read(&name).await? else { continue };
            self.session.owner.check_context(&name, &group.tags)?;
            if self.owns(&group) {
                own.push(group);
            } else {
                self.recent.foreign.insert(name);
            }
        }
        Ok(own)
    }

    /// One of the Fleet's groups, at a time when it can be changed.
    async fn read_idle(&mut self, id: &str) -> Result<Managed, Fault> {
        let group = self.read(name_in(id)).await?.ok_or_else(|| gone(id))?;
        self.check_owned(&group)?;
        group.check_idle()?;
        self.with_scaling(group).await
    }

    async fn with_scaling(&mut self, group: Nodegroup) -> Result<Managed, Fault> {
        let scaling = match &group.scaling_group {
            Some(name) => self.asg.read(name).await?.filter(|scaling| !scaling.is_deleting),
            None => None,
        };
        Ok(Managed { group, scaling })
    }

    fn owns(&self, group: &Nodegroup) -> bool {
        self.session.owner.owns(&group.tags)
    }

    fn check_owned(&self, group: &Nodegroup) -> Result<(), Fault> {
        if self.owns(group) { Ok(()) } else { Err(not_ours(&group.id())) }
    }
}
