//! The `eks` backend: one managed node group for each pool, generation and span of zones.
//!
//! EKS picks its own victims when a group shrinks, and overrides their PDBs. So EKS is never given a desired size:
//! that is read from the Auto Scaling group underneath and written there, as Cluster Autoscaler does.

mod backend_update;
mod candidates;
mod configure;
mod create;
mod list;
mod look_up;
mod recent;
mod size;
mod update;

use std::collections::BTreeSet;
use std::time::Instant;

use remuda_model::cloud::CloudStep;
use remuda_provider::Fault;

use crate::asg::Asg;
use crate::facts::{gone, not_ours};
use crate::kind::{BackendKind, nodegroup_name};
use crate::nodegroup::{self, Nodegroup, NodegroupState};
use crate::scaling_group;
use crate::session::Session;
pub(crate) use look_up::{look_up, obstacles};
pub(crate) use recent::RecentEksWrites;

/// The backend's name in a Fleet.
pub(crate) const NAME: &str = BackendKind::Eks.name();

/// The backend, for the length of one call.
pub(crate) struct Eks<'a> {
    pub session: &'a Session,
    pub recent: &'a mut RecentEksWrites,
    pub asg: &'a mut Asg,
}

/// A node group, and the Auto Scaling group under it. There is none while it is created, or if someone has deleted it.
struct ManagedGroup {
    group: Nodegroup,
    scaling: Option<scaling_group::ScalingGroup>,
}

impl ManagedGroup {
    fn size(&self) -> scaling_group::GroupSize {
        self.group.size_given(self.scaling.as_ref())
    }

    fn is_empty(&self) -> bool {
        self.size().desired == 0
            && self
                .scaling
                .as_ref()
                .is_none_or(|scaling| scaling.live() == 0)
    }
}

impl Eks<'_> {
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
            CloudStep::Adopt {
                launch,
                group,
                zone,
            } => Box::pin(self.adopt(launch, group, zone)).await,
            CloudStep::Delegate {
                launch,
                group,
                max_unavailable,
                surges,
            } => {
                Box::pin(self.delegate(
                    launch,
                    group,
                    nodegroup::Pace::new(*max_unavailable, *surges),
                ))
                .await
            }
            CloudStep::Targets(_) => self.asg.perform(step).await,
            // Templates are shared between the backends, so the dispatcher garbage-collects them.
            CloudStep::GarbageCollect { .. } | CloudStep::ReconcileServers => Ok(()),
        }
    }

    /// The ids of the templates that the Fleet's groups were given. EKS needs each for as long as its group exists.
    pub(crate) async fn templates(&mut self) -> Result<BTreeSet<String>, Fault> {
        Ok(self
            .read_own()
            .await?
            .into_iter()
            .filter_map(|group| Some(group.template?.id))
            .collect())
    }

    /// One node group as it is now, with this process's own writes.
    async fn read(&mut self, name: &str) -> Result<Option<Nodegroup>, Fault> {
        // The update first, so that a group is never seen as idle and as it was before the update.
        let is_updating = self.follow_update(name).await?;
        let reported = nodegroup::describe(self.session, name).await?;
        let Some(mut group) = self.recent.correct(name, reported, Instant::now()) else {
            return Ok(None);
        };
        if is_updating && group.status == NodegroupState::Ready {
            group.status = NodegroupState::Updating;
        }
        if self.owns(&group) {
            crate::nodegroup::backend_update::follow(self.session, &mut group).await?;
            group
                .scaling_group
                .iter()
                .for_each(|name| self.asg.treat_as_owned(name));
        }
        Ok(Some(group))
    }

    /// All of the Fleet's node groups. EKS cannot search by tags, so any other is read once and then passed over.
    pub(crate) async fn read_own(&mut self) -> Result<Vec<Nodegroup>, Fault> {
        let mut names = nodegroup::names(self.session).await?;
        self.recent.foreign.retain(|name| names.contains(name));
        names.extend(self.recent.newly_created());
        let mut own = Vec::new();
        for name in &names - &self.recent.foreign {
            let Some(group) = self.read(&name).await? else {
                continue;
            };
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
    async fn read_idle(&mut self, id: &str) -> Result<ManagedGroup, Fault> {
        let group = self
            .read(nodegroup_name(id))
            .await?
            .ok_or_else(|| gone(id))?;
        self.check_owned(&group)?;
        group.check_idle()?;
        self.with_scaling(group).await
    }

    async fn with_scaling(&mut self, group: Nodegroup) -> Result<ManagedGroup, Fault> {
        let scaling = match &group.scaling_group {
            Some(name) => self
                .asg
                .read(name)
                .await?
                .filter(|scaling| !scaling.is_deleting),
            None => None,
        };
        Ok(ManagedGroup { group, scaling })
    }

    fn owns(&self, group: &Nodegroup) -> bool {
        self.session.owner.owns(&group.tags)
    }

    fn check_owned(&self, group: &Nodegroup) -> Result<(), Fault> {
        if self.owns(group) {
            Ok(())
        } else {
            Err(not_ours(&group.id()))
        }
    }
}
