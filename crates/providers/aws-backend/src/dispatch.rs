//! Routes each step to its backend, and merges the backends' listings, so that a pool can move between them.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::release;
use remuda_model::adoption::BeforeAdoption;
use remuda_model::adoption::Candidate;
use remuda_model::cloud::{CloudStep, Inventory, LookUp};
use remuda_model::fleet::MachineSpec;
use remuda_model::ids::{GenerationName, MachineId};
use remuda_provider::Fault;

use crate::asg::Asg;
use crate::ec2::Ec2;
use crate::eks::{self, Eks};
use crate::instances::{self, Instance, Life};
use crate::kind::BackendKind;
use crate::look_up::look_up;
use crate::session::Session;
use crate::{pinned, tags, template};

/// All the backends.
pub(crate) struct Backends {
    session: Arc<Session>,
    /// Those that the Fleet is known to use. No other's service is called, so none needs its IAM actions.
    pub used: BTreeSet<BackendKind>,
    pub asg: Asg,
    pub ec2: Ec2,
    nodegroups: eks::RecentEksWrites,
}

impl Backends {
    pub(crate) fn new(session: Arc<Session>) -> Backends {
        Backends {
            asg: Asg::new(session.clone()),
            ec2: Ec2::new(session.clone()),
            nodegroups: eks::RecentEksWrites::default(),
            session,
            used: BackendKind::ALL.into(),
        }
    }

    fn eks(&mut self) -> Eks<'_> {
        Eks {
            session: &self.session,
            recent: &mut self.nodegroups,
            asg: &mut self.asg,
        }
    }

    fn has_groups(&self) -> bool {
        self.used.contains(&BackendKind::Asg) || self.used.contains(&BackendKind::Eks)
    }

    /// The cluster's managed and self-managed groups that no Fleet owns: all, or those of this name.
    pub(crate) async fn candidates(&mut self, name: Option<&str>) -> Result<Vec<Candidate>, Fault> {
        let mut found = Box::pin(self.eks().candidates(name)).await?;
        found.extend(Box::pin(self.asg.candidates(name)).await?);
        Ok(found)
    }

    pub(crate) async fn look_up(
        &mut self,
        spec: &MachineSpec,
        zones: &[String],
    ) -> Result<LookUp, Fault> {
        match BackendKind::of_spec(spec)? {
            BackendKind::Asg | BackendKind::Ec2 => look_up(&self.session, spec, zones).await,
            BackendKind::Eks => Box::pin(eks::look_up(&self.session, spec, zones)).await,
        }
    }

    /// Every backend's groups and machines, and the `foreign` machines with their groups.
    pub(crate) async fn list(&mut self, foreign: &[MachineId]) -> Result<Inventory, Fault> {
        loop {
            // Groups first: a machine that launches in between is then seen, by its tags.
            let managed = if self.used.contains(&BackendKind::Eks) {
                self.eks().read_own().await?
            } else {
                Vec::new()
            };
            let mut groups = if self.has_groups() {
                self.asg.read_own().await?
            } else {
                Vec::new()
            };
            self.eks().add_untagged(&managed, &mut groups).await?;
            let owned = instances::owned(&self.session).await?;

            // With its record lost, a Fleet may have machines of a backend that its file no longer names.
            let known = self.used.len();
            self.used.extend(
                groups
                    .iter()
                    .filter_map(|group| BackendKind::named(group.tag(tags::BACKEND))),
            );
            self.used.extend(
                owned
                    .iter()
                    .filter(|instance| instance.life != Life::Gone)
                    .filter_map(backend_of),
            );
            if self.used.len() == known {
                let mut inventory = Box::pin(self.asg.list(&groups, &owned, foreign)).await?;
                self.eks().amend(&mut inventory, &managed, &groups)?;
                self.ec2.amend(&mut inventory, &owned);
                Box::pin(pinned::amend(&self.session, &mut inventory)).await;
                return Ok(inventory);
            }
        }
    }

    /// Takes one step.
    pub(crate) async fn perform(&mut self, step: &CloudStep) -> Result<(), Fault> {
        let kind = match step {
            CloudStep::Grow { launch, .. }
            | CloudStep::Configure { launch, .. }
            | CloudStep::Adopt { launch, .. }
            | CloudStep::Delegate { launch, .. } => {
                let kind = BackendKind::of_spec(&launch.generation.spec)?;
                self.used.insert(kind);
                kind
            }
            CloudStep::Bound { group, .. }
            | CloudStep::CancelLaunches { group, .. }
            | CloudStep::DeleteGroup { group }
            | CloudStep::Remove {
                group: Some(group), ..
            } => BackendKind::of_group(group),
            // It also takes over machines that stand alone.
            CloudStep::Remove { group: None, .. } | CloudStep::Targets(_) => BackendKind::Asg,
            CloudStep::ReconcileServers => return Ok(()),
            CloudStep::GarbageCollect { pool, spare } => {
                return Box::pin(self.garbage_collect(pool, spare)).await;
            }
        };
        match kind {
            BackendKind::Asg => self.asg.perform(step).await,
            BackendKind::Eks => self.eks().perform(step).await,
            BackendKind::Ec2 => self.ec2.perform(step).await,
        }
    }

    /// Hands a pool's groups back. What finds a resource loses its tags after what is found through it.
    pub(crate) async fn release(
        &mut self,
        pool: &str,
        before: Option<&BeforeAdoption>,
    ) -> Result<Vec<String>, Fault> {
        let mut left = Vec::new();
        if self.has_groups() {
            left.extend(Box::pin(self.asg.release(pool, before)).await?);
        }
        if self.used.contains(&BackendKind::Eks) {
            Box::pin(self.eks().release(pool, before)).await?;
        }
        Box::pin(release::untag_machines(&self.session, pool, before)).await?;
        Ok(left)
    }

    /// Deletes the pool's launch templates that no backend uses.
    async fn garbage_collect(&mut self, pool: &str, spare: &[GenerationName]) -> Result<(), Fault> {
        let mut used = if self.used.contains(&BackendKind::Eks) {
            self.eks().templates().await?
        } else {
            BTreeSet::new()
        };
        if self.has_groups() {
            let Some(templates) = self.asg.templates(pool).await? else {
                return Ok(());
            };
            used.extend(templates);
        }
        let machines = instances::owned(&self.session)
            .await?
            .into_iter()
            .filter(|instance| instance.life != Life::Gone);
        used.extend(machines.filter_map(|mut instance| instance.tags.remove(tags::TEMPLATE_ID)));
        template::delete_unused(&self.session, pool, &used, spare).await
    }
}

/// The backend that launched one of the Fleet's instances.
fn backend_of(instance: &Instance) -> Option<BackendKind> {
    let in_group = |_| {
        if instance.tags.contains_key(tags::NODEGROUP) {
            BackendKind::Eks
        } else {
            BackendKind::Asg
        }
    };
    instance
        .group()
        .map(in_group)
        .or_else(|| BackendKind::named(tags::value(&instance.tags, tags::BACKEND)))
}
