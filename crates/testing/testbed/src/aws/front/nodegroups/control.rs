//! What a test can do to the front's node groups, and ask about them.

use std::time::Duration;

use serde_json::{Value, json};

use super::Nodegroups;
use crate::aws::client::must;
use crate::aws::front::Front;
use crate::aws::seed::Seeded;

/// More than a version update of any test's group takes.
const MOST_STEPS: usize = 200;

/// A managed node group that someone else made, of `m6i.xlarge` instances in the private subnets.
#[derive(Clone, Debug)]
pub struct ForeignNodegroup<'a> {
    pub name: &'a str,
    /// Its minimum, desired and maximum size.
    pub size: u32,
    /// Fields of CreateNodegroup to add or replace, or with `null` to leave out. Any `version` is taken.
    pub fields: Value,
}

impl Front {
    /// The node groups as DescribeNodegroup shows them.
    pub fn nodegroups(&self) -> Vec<Value> {
        self.nodegroups
            .lock()
            .unwrap()
            .groups
            .values()
            .map(|group| group.shown.clone())
            .collect()
    }

    /// Each call that left AWS to choose which instances of a node group end: a size below its count of instances,
    /// a deletion while it had any, or a forced update.
    pub fn forced_removals(&self) -> Vec<String> {
        self.nodegroups.lock().unwrap().forced_removals.clone()
    }

    /// Makes an active node group, and returns it as DescribeNodegroup shows it.
    #[track_caller]
    pub fn seed_nodegroup(&self, seeded: &Seeded, group: &ForeignNodegroup) -> Value {
        let mut body = json!({
            "nodegroupName": group.name,
            "nodeRole": format!("arn:aws:iam::123456789012:role/{}", seeded.node_role),
            "subnets": Vec::from_iter(seeded.network.private_subnets.iter().map(|subnet| &subnet.id)),
            "instanceTypes": ["m6i.xlarge"],
            "scalingConfig": {"minSize": group.size, "desiredSize": group.size, "maxSize": group.size.max(1)},
        });
        let fields = body.as_object_mut().expect("it is an object");
        fields.extend(group.fields.as_object().cloned().unwrap_or_default());
        fields.retain(|_, value| !value.is_null());
        let mut eks = self.nodegroups.lock().unwrap();
        let of_cluster = eks
            .cluster_version(&seeded.cluster)
            .expect("the cluster exists");
        let created = eks.create(
            &seeded.cluster,
            body["version"].as_str().unwrap_or(&of_cluster),
            &body,
            false,
        );
        created.unwrap_or_else(|refusal| panic!("CreateNodegroup failed: {}", refusal.message));
        eks.settle();
        eks.groups[&(seeded.cluster.clone(), group.name.to_owned())]
            .shown
            .clone()
    }

    /// Copies the sizes of each node group's Auto Scaling group, as EKS does now and then.
    pub fn copy_sizes(&self) {
        let mut eks = self.nodegroups.lock().unwrap();
        for scaling in eks.moto.groups() {
            for group in eks
                .groups
                .values_mut()
                .filter(|group| group.scaling.name == scaling.name)
            {
                group.shown["scalingConfig"] = json!({"minSize": scaling.min, "desiredSize": scaling.desired, "maxSize": scaling.max.max(1)});
            }
        }
    }

    /// Keeps every node group in the status that it has, or lets them move on again.
    pub fn hold_nodegroups(&self, is_held: bool) {
        self.nodegroups.lock().unwrap().is_held = is_held;
    }

    /// Finishes all that node groups are doing, at once, even if they are held.
    #[track_caller]
    pub fn settle_nodegroups(&self) {
        self.nodegroups.lock().unwrap().settle();
    }

    /// Makes the next `CreateNodegroup`, `UpdateNodegroupVersion` or `DeleteNodegroup` start, and then fail with a code.
    pub fn fail_next(&self, action: &str, code: &str) {
        self.nodegroups
            .lock()
            .unwrap()
            .failures
            .insert(action.to_owned(), code.to_owned());
    }

    /// Gives every active node group a health issue.
    pub fn degrade_nodegroups(&self, code: &str) {
        let mut eks = self.nodegroups.lock().unwrap();
        eks.groups
            .values_mut()
            .filter(|group| group.status() == "ACTIVE")
            .for_each(|group| group.fail("DEGRADED", code));
    }

    /// Changes the version that EKS gives for a cluster. The API server's own stays.
    pub fn upgrade_cluster(&self, cluster: &str, version: &str) {
        self.nodegroups
            .lock()
            .unwrap()
            .versions
            .insert(cluster.to_owned(), version.to_owned());
    }
}

impl Nodegroups {
    #[track_caller]
    fn settle(&mut self) {
        let was_held = std::mem::replace(&mut self.is_held, false);
        for _ in 0..MOST_STEPS {
            must(self.advance(Duration::ZERO), "a node group's next step");
        }
        self.is_held = was_held;
    }
}
