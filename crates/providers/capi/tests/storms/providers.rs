//! Cluster API's controllers, its AWS provider, and the scaling groups behind that.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use remuda_aws::scaling_groups::{CloudGroup, GroupName, ScalingGroups};
use remuda_capi::json::{annotation, count, is_deleting, label, machine_id, name, replicas, text};
use remuda_conformance::{Controllers, Shelf, Store, Truth};
use remuda_engine::Fault;
use remuda_model::api::Labels;
use remuda_model::cloud::Machine;
use serde_json::{Value, json};

const DEPLOYMENT_NAME: &str = "cluster.x-k8s.io/deployment-name";

/// The controllers, and the cloud.
#[derive(Default)]
pub(crate) struct Providers {
    pub groups: BTreeMap<String, CloudGroup>,
    pub truth: Truth,
    /// The provider looks at no MachinePool, as while it is down.
    pub is_absent: bool,
    /// Nor does Cluster API look at any MachineDeployment or Machine.
    pub is_core_absent: bool,
    /// The tags of each IAM role.
    pub roles: BTreeMap<String, Labels>,
    machines_made: usize,
}

pub(crate) fn provider_id(id: &str) -> String {
    format!("aws:///eu-west-1a/{id}")
}

fn launch(truth: &mut Truth) -> String {
    truth.launched += 1;
    let id = format!("i-{}", truth.launched);
    truth.running.insert(id.clone().into());
    id
}

fn infrastructure(shelf: &Shelf, owner: &Value) -> Value {
    let reference = &owner["spec"]["template"]["spec"]["infrastructureRef"];
    shelf
        .named(text(&reference["kind"]), text(&reference["name"]))
        .expect("a group's infrastructure exists")
}

/// Which Machine a shrinking MachineSet deletes first. Early releases rank an unhealthy one with a marked one.
fn rank(machine: &Value) -> u8 {
    let is_marked = annotation(machine, "cluster.x-k8s.io/delete-machine").is_some();
    let is_unhealthy = machine["status"]["conditions"][0]["status"] == "False";
    [is_deleting(machine), is_unhealthy, is_marked, true]
        .iter()
        .position(|flag| *flag)
        .unwrap() as u8
}

impl Providers {
    fn scale_deployment(&mut self, shelf: &mut Shelf, owner: &Value) {
        infrastructure(shelf, owner);
        let mut machines = shelf.all("Machine");
        machines.retain(|machine| label(machine, DEPLOYMENT_NAME) == Some(name(owner)));
        // Of those that rank alike, the newest goes: the tests drain the oldest.
        machines.reverse();
        machines.sort_by_key(rank);
        for machine in &machines[..machines.len().saturating_sub(replicas(owner) as usize)] {
            shelf.merge(
                machine,
                &json!({"metadata": {"deletionTimestamp": "2027-01-15T08:00:00Z"}}),
            );
        }
        if machines.len() < replicas(owner) as usize {
            self.machines_made += 1;
            let (name, labels) = (
                format!("m-{}", self.machines_made),
                json!({DEPLOYMENT_NAME: name(owner)}),
            );
            shelf.put(&json!({
                "apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "Machine", "spec": {"clusterName": "shop"},
                "metadata": {"name": name, "namespace": "hub", "labels": labels, "finalizers": ["machine"]},
            }));
        }
    }

    fn run_machine(&mut self, shelf: &mut Shelf, machine: &Value) {
        let id = machine_id(&machine["spec"]["providerID"]);
        if is_deleting(machine) {
            self.truth.running.remove(id.unwrap_or_default());
            shelf.remove(machine);
        } else if id.is_none() {
            let id = launch(&mut self.truth);
            shelf.merge(
                machine,
                &json!({"spec": {"providerID": provider_id(&id)}, "status": {"nodeRef": {"name": id}}}),
            );
        }
    }

    fn sync_pool(&mut self, shelf: &mut Shelf, owner: &Value) {
        let infrastructure = infrastructure(shelf, owner);
        let spec = &infrastructure["spec"];
        let range = if spec["scaling"].is_object() {
            &spec["scaling"]
        } else {
            spec
        };
        let new = || CloudGroup {
            desired: replicas(owner),
            ..CloudGroup::default()
        };
        let group = self
            .groups
            .entry(name(&infrastructure).to_owned())
            .or_insert_with(new);
        if group.is_impaired {
            return;
        }
        let is_managed = infrastructure["kind"] == "AWSManagedMachinePool";
        let follows = annotation(owner, "cluster.x-k8s.io/replicas-managed-by").is_some();
        let size = if follows {
            group.desired_on_file.unwrap_or(group.desired)
        } else {
            replicas(owner)
        };
        shelf.merge(owner, &json!({"spec": {"replicas": size}}));
        let min = count(&range["minSize"]).unwrap();
        let max = count(&range["maxSize"]).unwrap();
        let on_file = (Some(size), Some((min, max)));
        if !is_managed {
            group.min = min;
            group.desired = size.clamp(min, max);
            group.max = max;
        } else if on_file != (group.desired_on_file, group.range_on_file)
            && (min..=max).contains(&size)
        {
            // Any change sends all three sizes to EKS.
            group.min = min;
            group.desired = size;
            group.max = max;
            (group.desired_on_file, group.range_on_file) = on_file;
        }
        let ids = Value::from_iter(
            group
                .machines
                .iter()
                .map(|machine| provider_id(&machine.id)),
        );
        shelf.merge(owner, &json!({"spec": {"providerIDList": ids}}));
        shelf.merge(&infrastructure, &json!({"status": {"ready": true}}));
    }

    fn run_groups(&mut self, wanted: &BTreeSet<String>) {
        for (name, group) in &mut self.groups {
            let size = if wanted.contains(name) {
                group.desired as usize
            } else {
                0
            };
            let surplus = group
                .machines
                .iter()
                .filter(|machine| !machine.terminating)
                .skip(size)
                .map(|machine| machine.id.clone());
            let surplus = Vec::from_iter(surplus);
            for ended in group.machines.extract_if(.., |machine| {
                machine.terminating || surplus.contains(&machine.id)
            }) {
                self.truth.running.remove(&ended.id);
            }
            if group.machines.len() < size {
                group.machines.push(Machine {
                    id: launch(&mut self.truth).into(),
                    ..Machine::default()
                });
            }
        }
        self.groups.retain(|name, _| wanted.contains(name));
    }
}

impl Controllers for Providers {
    fn turn(&mut self, shelf: &mut Shelf, rng: &mut Rng) {
        if self.is_core_absent {
            return;
        }
        for owner in shelf.all("MachineDeployment").iter().filter(|_| rng.bool()) {
            self.scale_deployment(shelf, owner);
        }
        for machine in shelf.all("Machine").iter().filter(|_| rng.bool()) {
            self.run_machine(shelf, machine);
        }
        let pools = shelf.all("MachinePool");
        if !self.is_absent {
            pools
                .iter()
                .filter(|_| rng.u8(..3) == 0)
                .for_each(|owner| self.sync_pool(shelf, owner));
        }
        // EKS copies a scaling group's size only now and then.
        for group in self
            .groups
            .values_mut()
            .filter(|group| !group.is_impaired && rng.u8(..6) == 0)
        {
            group.desired_on_file = group.desired_on_file.and(Some(group.desired));
        }
        if rng.bool() {
            self.run_groups(
                &pools
                    .iter()
                    .map(|pool| name(&infrastructure(shelf, pool)).to_owned())
                    .collect(),
            );
        }
    }
}

/// The way to the scaling groups.
pub(crate) struct Cloud(pub Store<Providers>);

impl Cloud {
    fn call<T>(
        &self,
        (verb, is_write): (&str, bool),
        (GroupName::Own(name) | GroupName::Managed(name)): &GroupName,
        effect: impl FnOnce(Option<&mut CloudGroup>) -> Result<T, Fault> + 'static,
    ) -> Result<T, Fault> {
        let name = name.clone();
        self.0
            .call((&format!("{verb} {name}"), is_write), move |_, cloud| {
                effect(cloud.groups.get_mut(&name))
            })
    }
}

impl ScalingGroups for Cloud {
    fn read(&mut self, name: &GroupName) -> Result<Option<CloudGroup>, Fault> {
        self.call(("read", false), name, |group| Ok(group.cloned()))
    }

    fn role_tags(&mut self, role: &str) -> Result<Option<Labels>, Fault> {
        let role = role.to_owned();
        self.0.call(("read a role", false), move |_, cloud| {
            Ok(cloud.roles.get(&role).cloned())
        })
    }

    fn resize(&mut self, name: &GroupName, from: u32, to: u32) -> Result<(), Fault> {
        self.call(("resize", true), name, move |group| {
            let group = group
                .filter(|group| group.desired == from)
                .ok_or(Fault::Conflict("the size has changed".into()))?;
            assert!(
                (group.min..=group.max).contains(&to),
                "{to} is outside the range of {group:?}"
            );
            group.desired = to;
            Ok(())
        })
    }

    fn terminate(&mut self, name: &GroupName, machine: &str) -> Result<(), Fault> {
        let id = machine.to_owned();
        let is_absent = self.0.with(|_, providers| providers.is_absent);
        self.call(("terminate in", true), name, move |group| {
            let group = group.ok_or(Fault::Conflict("the group is gone".into()))?;
            if let Some(machine) = group
                .machines
                .iter_mut()
                .find(|machine| machine.id == id && !machine.terminating)
            {
                assert!(
                    group.desired > group.min || group.is_impaired || is_absent,
                    "the provider would restore the minimum"
                );
                group.min = group.min.min(group.desired - 1);
                machine.terminating = true;
                group.desired -= 1;
            }
            Ok(())
        })
    }
}
