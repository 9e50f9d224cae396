//! What the Tinkerbell provider needs: a template with which it switches servers on, and only free servers in reach.

use std::sync::Arc;

use remuda_catalog::BARE_METAL;
use remuda_core::cloud::{Inventory, Launch, NO_ZONE};
use remuda_core::prerequisite::{Demand, Prerequisite, Remedy};
use remuda_core::supply::Server;
use remuda_engine::{Admission, Fault};
use serde_json::Value;

use super::{CapiBackend, id_of};
use crate::cluster::{is_machine_of, members};
use crate::hardware::{is_claimed_for, wrongly_in_reach};
use crate::json::{follow, is_deleting, kind_of, name, remove, title};
use crate::kinds::{MACHINE, METAL_TEMPLATE, Role};
use crate::naming;
use crate::render::Sizes;

const BOOT_OPTIONS: &str = "bootOptions";

impl CapiBackend {
    /// An object as this provider takes it. Before v0.6 it has no boot options, and switches servers on unasked.
    pub(super) fn fit_for_provider(&self, mut object: Value) -> Result<Value, Fault> {
        if kind_of(&object) == METAL_TEMPLATE
            && matches!(self.objects.admission(&object, None)?, Admission::Refused(why) if why.contains(BOOT_OPTIONS))
        {
            object["spec"]["template"]["spec"].as_object_mut().map(|it| it.remove(BOOT_OPTIONS));
        }
        Ok(object)
    }

    /// The template that a launch's group should have, if the one that it has is missing or boots no server.
    fn template_due(&self, launch: &Launch) -> Result<Option<Value>, Fault> {
        let is_its = |it: &&Value| {
            self.group_of(it).is_some_and(|it| it.pool == launch.pool && it.generation == launch.generation.name)
        };
        let Some(owner) = self.seen.1.iter().find(is_its).filter(|_| launch.generation.spec.backend == BARE_METAL)
        else {
            return Ok(None);
        };
        let boots = |template: &Value| template["spec"]["template"]["spec"][BOOT_OPTIONS]["bootMode"].is_string();
        let stored = follow(self.objects.as_ref(), owner, Role::Infrastructure.of(owner))?;
        if stored.as_ref().is_some_and(boots) {
            return Ok(None);
        }
        let mut wanted = self.parts(launch, NO_ZONE, Sizes { replicas: None, min: 0, max: 1 }).infrastructure;
        wanted["metadata"]["name"] = Role::Infrastructure.of(owner)["name"].clone();
        let wanted = self.fit_for_provider(wanted)?;
        Ok((stored.is_none() || boots(&wanted)).then_some(wanted))
    }

    /// A template is immutable, and a group that is pointed at another rolls. One of the same name rolls nothing.
    pub(super) fn mend_template(&self, launch: &Launch) -> Result<Option<String>, Fault> {
        let Some(wanted) = self.template_due(launch)? else { return Ok(None) };
        // What could not be made again is not deleted.
        let mut probe = wanted.clone();
        probe["metadata"]["name"] = naming::hashed(name(&wanted), &wanted).into();
        self.objects.try_apply(&probe)?;
        remove(self.objects.as_ref(), &wanted)?;
        self.objects.apply(&wanted)?;
        Ok(Some(format!("gave {} a boot mode", title(&wanted))))
    }

    pub(super) fn mend_templates(&self, launches: &[Arc<Launch>]) -> Result<Vec<String>, Fault> {
        launches.iter().filter_map(|it| self.mend_template(it).transpose()).collect()
    }

    /// A Machine gets its providerID only once its server is installed, and until then its launch is still owed. So
    /// that server counts as its pool's next one, and not as another's.
    pub(super) fn credit_installs(&self, inventory: &mut Inventory, owners: &[Value]) -> Result<(), Fault> {
        let Some(servers) = &mut inventory.servers else { return Ok(()) };
        let machines = members(self.objects.as_ref(), &self.api, MACHINE)?;
        for machine in machines.iter().filter(|it| !is_deleting(it)) {
            let owner = owners.iter().find(|it| is_machine_of(it, machine)).map(id_of);
            let group = inventory.groups.iter_mut().find(|it| Some(&it.id) == owner.as_ref());
            let is_its = |it: &&mut Server| {
                is_claimed_for(&it.labels, machine) && inventory.machines.iter().all(|own| own.id != it.id)
            };
            let Some((server, group)) = servers.iter_mut().find(is_its).zip(group) else { continue };
            let Some(owned) = &group.owned else { continue };
            (server.held_by, server.pool) = (None, Some(owned.pool.clone()));
            if let Some(step) = server.step.as_ref().filter(|_| server.needs_hand) {
                group.launch_error = Some(format!("server {}: {step}", server.id));
            }
        }
        Ok(())
    }

    pub(super) fn check_servers(&self, demand: &Demand) -> Result<Vec<Prerequisite>, Fault> {
        let (inventory, spec) = (&self.seen.0, &demand.launch.generation.spec);
        let mut found = Vec::from_iter(self.template_due(&demand.launch)?.map(|template| Prerequisite {
            remedy: Remedy::Mends,
            pool: None,
            subject: title(&template),
            message: "No server would be switched on with it. It is made again, and no machine is replaced.".to_owned(),
            fix: None,
        }));
        // The provider gives a server back a moment before its Machine and its Node go.
        let others =
            inventory.servers.iter().flatten().filter(|it| inventory.machines.iter().all(|own| own.id != it.id));
        found.extend(others.filter(|it| demand.launches > 0 && spec.admits(&it.labels)).filter_map(wrongly_in_reach));
        Ok(found)
    }
}
