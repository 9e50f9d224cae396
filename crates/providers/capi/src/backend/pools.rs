//! A MachinePool's size.
//!
//! No object says which machine of an AWS MachinePool is to go: lowering `replicas` lets AWS pick, past all budgets.
//! So remuda holds the size, by the annotation that makes the provider follow the scaling group, terminates drained
//! machines there, and hands the size back when the pool settles. A run that is killed meanwhile leaves it held, which
//! is safe. An autoscaled pool's size is always the scaling group's.
//!
//! The provider gives up on a managed group that is degraded, which is a usual reason to replace one, and on any pool
//! whose launch template it cannot reconcile. The range is then changed in the cloud, where it cannot undo that either.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use remuda_aws::scaling_groups::{CloudGroup, GroupName};
use remuda_engine::Fault;
use remuda_model::names;
use serde_json::{Value, json};

use super::{CapiBackend, check_size, check_unpaused, id_of, is_pool, now};
use crate::cluster::{self, members};
use crate::failure;
use crate::json::{
    annotation, count, follow, is_deleting, items, kind_of, label, machine_id, name, replicas,
    text, title,
};
use crate::keys::{GROWN, MANAGED_BY, MAX_SIZE, MIN_SIZE};
use crate::kinds::{MACHINE_POOL, MANAGED_POOL, RefRole, SCALING_POOL};

/// The provider looks at a pool only every few minutes, unless its object changes.
const NUDGE_PAUSE: Duration = Duration::from_secs(20);
/// A provider whose reconcile fails must not keep a drained node for good.
const RANGE_PATIENCE: Duration = Duration::from_secs(90);

fn group_name(infrastructure: &Value) -> Result<GroupName, Fault> {
    match kind_of(infrastructure) {
        MANAGED_POOL => Ok(GroupName::Managed(
            text(&infrastructure["spec"]["eksNodegroupName"]).to_owned(),
        )),
        SCALING_POOL => Ok(GroupName::Own(name(infrastructure).to_owned())),
        _ => Err(Fault::Fatal(format!(
            "remuda cannot remove a chosen machine from {}",
            title(infrastructure)
        ))),
    }
}

/// The least and the most that an infrastructure pool allows.
pub(super) fn range(infrastructure: &Value) -> (u32, u32) {
    let spec = &infrastructure["spec"];
    let sizes = if kind_of(infrastructure) == MANAGED_POOL {
        &spec["scaling"]
    } else {
        spec
    };
    (
        count(&sizes["minSize"]).unwrap_or(0),
        count(&sizes["maxSize"]).unwrap_or(0),
    )
}

impl CapiBackend {
    /// What `replicas-managed-by` says while this Fleet holds a size.
    pub(super) fn holder(&self) -> String {
        format!("remuda/{}", self.fleet)
    }

    /// Whether a pool's size and machines are read from the cloud.
    fn follows_cloud(&self, owner: &Value) -> bool {
        is_followed(owner) || self.ahead.contains(name(owner))
    }

    pub(super) fn infrastructure(&self, owner: &Value) -> Result<Value, Fault> {
        let missing = || Fault::Conflict(format!("the infrastructure of {} is gone", title(owner)));
        let infrastructure = follow(
            self.objects.as_ref(),
            owner,
            RefRole::Infrastructure.of(owner),
        )?
        .ok_or_else(missing)?;
        check_unpaused(&infrastructure).map(|()| infrastructure)
    }

    fn read_cloud(&mut self, infrastructure: &Value) -> Result<CloudGroup, Fault> {
        let unknown = || {
            Fault::Fatal(format!(
                "AWS has no group for {}; check the account and `spec.aws`",
                title(infrastructure)
            ))
        };
        self.cloud()?
            .read(&group_name(infrastructure)?)?
            .ok_or_else(unknown)
    }

    /// The cloud's group, if the pool's size is the cloud's. Unless `must_exist`, it may be yet to be made.
    /// A provider that is behind does not show whether it is.
    pub(super) fn followed_group(
        &mut self,
        owner: &Value,
        infrastructure: &Value,
        must_exist: bool,
    ) -> Result<Option<CloudGroup>, Fault> {
        match group_name(infrastructure) {
            _ if !self.follows_cloud(owner) => Ok(None),
            _ if must_exist => self.read_cloud(infrastructure).map(Some),
            Ok(name) => self.cloud()?.read(&name),
            Err(_) => Ok(None),
        }
    }

    /// Makes the provider follow the scaling group, and returns the pool as it is then.
    fn hold(&mut self, owner: &Value) -> Result<Value, Fault> {
        self.cloud()?;
        self.ahead.insert(name(owner).to_owned());
        match is_followed(owner) {
            true => Ok(owner.clone()),
            false => self.objects.patch(
                owner,
                json!({"metadata": {"annotations": {MANAGED_BY: self.holder()}}}),
            ),
        }
    }

    fn nudge(&mut self, infrastructure: &Value) {
        if self.nudged.elapsed() >= NUDGE_PAUSE {
            self.nudged = Instant::now();
            cluster::nudge(self.objects.as_ref(), infrastructure);
        }
    }

    pub(super) fn nudge_unfilled_pools(&mut self) -> Result<(), Fault> {
        let is_unfilled = |object: &&Value| {
            is_pool(object)
                && label(object, names::FLEET) == Some(&self.fleet)
                && items(&object["spec"]["providerIDList"]).len() < replicas(object) as usize
        };
        let due = Vec::from_iter(
            self.seen
                .1
                .iter()
                .filter(|_| self.nudged.elapsed() >= NUDGE_PAUSE)
                .filter(is_unfilled)
                .cloned(),
        );
        let last = self.nudged;
        for owner in due {
            self.nudged = last;
            self.nudge(&self.infrastructure(&owner)?);
        }
        Ok(())
    }

    /// Writes a pool's range. The provider sends a size to EKS along with it: `replicas`, or EKS's own copy of the
    /// scaling group's. Both must have caught up, or AWS would pick machines to end.
    fn write_range(&mut self, owner: &Value, (min, max): (u32, u32)) -> Result<(), Fault> {
        let infrastructure = self.infrastructure(owner)?;
        let max = max.max(1);
        let sizes = json!({"minSize": min, "maxSize": max});
        let is_managed = kind_of(&infrastructure) == MANAGED_POOL;
        if range(&infrastructure) == (min, max) {
            return Ok(());
        }
        if is_managed && is_followed(owner) {
            let real = self.read_cloud(&infrastructure)?;
            if real
                .desired_on_file
                .is_some_and(|file| file != real.desired)
            {
                return Err(Fault::Conflict(format!(
                    "EKS has yet to copy the size of the group of {}",
                    title(owner)
                )));
            }
            if real.desired != replicas(owner) && !real.is_impaired {
                self.nudge(&infrastructure);
                return Err(Fault::Conflict(format!(
                    "{} does not show its group's size yet",
                    title(owner)
                )));
            }
        }
        self.objects
            .patch(
                &infrastructure,
                json!({"spec": if is_managed { json!({"scaling": sizes}) } else { sizes }}),
            )
            .map(drop)
    }

    /// Widens a held pool's range to take in a size, through its object: the provider would undo any other change.
    fn make_room(&mut self, owner: &Value, size: u32) -> Result<GroupName, Fault> {
        let infrastructure = self.infrastructure(owner)?;
        let (real, (min, max)) = (self.read_cloud(&infrastructure)?, range(&infrastructure));
        let fits =
            (real.min..=real.max).contains(&size) && min <= size && (size <= max || max == 0);
        // A range that the provider has yet to send would bring along a size from before our change.
        let is_sent = max == 0 || real.range_on_file.is_none_or(|pair| pair == (min, max));
        if fits && is_sent {
            self.awaited.remove(name(owner));
            return group_name(&infrastructure);
        }
        let wider = (
            if size < min.max(real.min) { 0 } else { min },
            max.max(size).max(real.desired),
        );
        let now = self.objects.now();
        let is_overdue =
            now >= *self.awaited.entry(name(owner).to_owned()).or_insert(now) + RANGE_PATIENCE;
        match if fits {
            Ok(())
        } else {
            self.write_range(owner, wider)
        } {
            Ok(()) | Err(Fault::Conflict(_)) if real.is_impaired => group_name(&infrastructure),
            // At worst, a provider that comes back launches the machine again.
            Ok(()) if is_overdue && size < real.desired => group_name(&infrastructure),
            Ok(()) => {
                let why = failure::of(&infrastructure)
                    .map(|reason| format!(" (it says: {reason})"))
                    .unwrap_or_default();
                Err(Fault::Conflict(format!(
                    "the provider has yet to set the range of {}{why}",
                    title(owner)
                )))
            }
            Err(fault) => Err(fault),
        }
    }

    pub(super) fn grow_pool(&mut self, owner: &Value, from: u32, to: u32) -> Result<(), Fault> {
        if is_followed(owner) {
            let name = self.make_room(owner, to)?;
            return self.cloud()?.resize(&name, from, to.max(from));
        }
        check_size(owner, replicas(owner), from)?;
        let (min, max) = range(&self.infrastructure(owner)?);
        self.write_range(owner, (min, max.max(to)))?;
        let patch = json!({"metadata": {"annotations": {GROWN: now().to_string()}}, "spec": {"replicas": to.max(from)}});
        self.ahead.remove(name(owner));
        self.objects.patch(owner, patch).map(drop)
    }

    pub(super) fn remove_from_pool(&mut self, owner: &Value, machine: &str) -> Result<(), Fault> {
        let owner = self.hold(owner)?;
        let real = self.read_cloud(&self.infrastructure(&owner)?)?;
        if real
            .machines
            .iter()
            .all(|other| other.id != machine || other.terminating)
        {
            return Ok(());
        }
        let name = self.make_room(&owner, real.desired.saturating_sub(1))?;
        self.cloud()?.terminate(&name, machine)
    }

    pub(super) fn cancel_in_pool(
        &mut self,
        owner: &Value,
        from: u32,
        to: u32,
    ) -> Result<(), Fault> {
        let infrastructure = self.infrastructure(owner)?;
        if self.cloud()?.read(&group_name(&infrastructure)?)?.is_none()
            && items(&owner["spec"]["providerIDList"]).is_empty()
        {
            check_size(owner, replicas(owner), from)?;
            return self
                .objects
                .patch(owner, json!({"spec": {"replicas": to}}))
                .map(drop);
        }
        let owner = self.hold(owner)?;
        let name = self.make_room(&owner, to)?;
        self.cloud()?.resize(&name, from, to)
    }

    pub(super) fn is_pool_empty(&mut self, owner: &Value) -> Result<bool, Fault> {
        let infrastructure = follow(
            self.objects.as_ref(),
            owner,
            RefRole::Infrastructure.of(owner),
        )?
        .unwrap_or_default();
        let is_ready = infrastructure["status"]["ready"] == true;
        if let Some(real) = self.followed_group(owner, &infrastructure, is_ready)? {
            return Ok(real.desired == 0 && real.machines.is_empty());
        }
        Ok(replicas(owner) == 0 && items(&owner["spec"]["providerIDList"]).is_empty())
    }

    /// Sets the range that an autoscaler may move a group of either kind in.
    pub(super) fn bound(&mut self, owner: &Value, min: u32, max: u32) -> Result<(), Fault> {
        let size = self
            .seen
            .0
            .groups
            .iter()
            .find(|group| group.id == id_of(owner))
            .map_or(replicas(owner), |group| group.desired);
        let min = min.min(size);
        let max = max.max(size);
        if is_pool(owner) {
            self.write_range(owner, (min, max))?;
        }
        self.objects
            .patch(owner, json!({"metadata": {"annotations": {MIN_SIZE: min.to_string(), MAX_SIZE: max.to_string()}}}))
            .map(drop)
    }

    /// A held pool's size, once its object lists the group's machines. Later runs will go by that list.
    /// `None` while the provider cannot take the size back.
    fn shown_size(&mut self, owner: &Value) -> Result<Option<u32>, Fault> {
        let infrastructure = self.infrastructure(owner)?;
        let real = self.read_cloud(&infrastructure)?;
        if real.is_impaired {
            return Ok(None);
        }
        let shown = BTreeSet::from_iter(
            items(&owner["spec"]["providerIDList"])
                .iter()
                .filter_map(machine_id),
        );
        if shown
            != real
                .machines
                .iter()
                .map(|machine| machine.id.as_str())
                .collect()
        {
            self.nudge(&infrastructure);
            return Err(Fault::Conflict(format!(
                "{} does not show its group's machines yet",
                title(owner)
            )));
        }
        Ok(Some(real.desired))
    }

    /// Hands back the sizes that the Fleet holds, and closes the range of this pool's groups of fixed size: EKS tags
    /// every group for any autoscaler to find.
    pub(super) fn settle_pools(&mut self, pool: &str) -> Result<(), Fault> {
        for mut owner in members(self.objects.as_ref(), &self.api, MACHINE_POOL)?
            .into_iter()
            .filter(|pool| !is_deleting(pool))
        {
            let is_ours = self.owns(&owner)?;
            if is_ours && label(&owner, names::POOL) != Some(pool) {
                continue;
            }
            if annotation(&owner, MANAGED_BY) == Some(&self.holder())
                && let Some(size) = self.shown_size(&owner)?
            {
                self.ahead.insert(name(&owner).to_owned());
                owner = self.objects.patch(
                    &owner,
                    json!({"metadata": {"annotations": {MANAGED_BY: null}}, "spec": {"replicas": size}}),
                )?;
            }
            if is_ours && !is_followed(&owner) {
                self.write_range(&owner, (replicas(&owner), replicas(&owner)))?;
            }
        }
        Ok(())
    }
}

fn is_followed(owner: &Value) -> bool {
    annotation(owner, MANAGED_BY).is_some_and(|value| value != "false")
}
