//! MachinePools, as groups in moto.

use serde_json::{Value, json};

use super::{CLUSTER, Outcome, State, node_labels};
use crate::object::{annotation, items, name, text};
use crate::{AwsClient, ForeignGroup, Group, Kind, Seeded};

fn is_managed(pool: &Value) -> bool {
    pool["kind"] == "AWSManagedMachinePool"
}

fn nodegroup_path(pool: &Value) -> String {
    format!(
        "/clusters/{CLUSTER}/node-groups/{}",
        text(&pool["spec"]["eksNodegroupName"])
    )
}

/// A pool's scaling group once it has been made, and its node group or null.
fn group_of(aws: &AwsClient, pool: &Value) -> Outcome<Option<(Group, Value)>> {
    if !is_managed(pool) {
        return Ok(aws.try_group(name(pool))?.map(|group| (group, Value::Null)));
    }
    let nodegroup = aws.eks("GET", &nodegroup_path(pool), &Value::Null)?["nodegroup"].take();
    let scaling = nodegroup["resources"]["autoScalingGroups"][0]["name"].as_str();
    Ok(scaling
        .map(|name| aws.try_group(name))
        .transpose()?
        .flatten()
        .map(|group| (group, nodegroup)))
}

fn resize(aws: &AwsClient, group: &Group, sizes: [Option<u64>; 3]) -> Outcome {
    let stated = ["MinSize", "DesiredCapacity", "MaxSize"]
        .into_iter()
        .zip(sizes)
        .filter_map(|(key, value)| Some((key, value?.to_string())));
    let stated = Vec::from_iter(stated.chain([("AutoScalingGroupName", group.name.clone())]));
    aws.try_query(
        "autoscaling",
        "UpdateAutoScalingGroup",
        &Vec::from_iter(stated.iter().map(|(key, text)| (*key, text.as_str()))),
    )?;
    Ok(())
}

impl State {
    pub(super) fn reconcile_pools(&mut self, aws: &AwsClient, seeded: &Seeded) -> Outcome {
        let owners = self.management.list("MachinePool");
        let is_used = |pool: &Value| {
            owners.iter().any(|owner| {
                owner["spec"]["template"]["spec"]["infrastructureRef"]["name"] == name(pool)
            })
        };
        if let Some(at) = self.groups.iter().position(|pool| !is_used(pool)) {
            let pool = self.groups.remove(at);
            self.delete_pool(aws, &pool)?;
        }
        for owner in &owners {
            let machine = &owner["spec"]["template"]["spec"];
            let Some(pool) = self.management.follow(&machine["infrastructureRef"]) else {
                continue;
            };
            if self.groups.iter().all(|group| name(group) != name(&pool)) {
                let config = self
                    .management
                    .follow(&machine["bootstrap"]["configRef"])
                    .unwrap_or_default();
                create(aws, seeded, &pool, &config)?;
                self.groups.push(pool.clone());
            }
            // The provider waits out an update, and gives up on a degraded group.
            let group = group_of(aws, &pool)?
                .filter(|(_, object)| object.is_null() || object["status"] == "ACTIVE");
            group.map_or(Ok(()), |group| {
                self.follow_pool(aws, name(owner), &pool, &group)
            })?;
        }
        Ok(())
    }

    fn follow_pool(
        &self,
        aws: &AwsClient,
        owner: &str,
        pool: &Value,
        (group, nodegroup): &(Group, Value),
    ) -> Outcome {
        // Read after the group, so that a change of size is never seen without the annotation that allows it.
        let Some(owner) = self.management.get("MachinePool", owner) else {
            return Ok(());
        };
        let follows = annotation(&owner, "cluster.x-k8s.io/replicas-managed-by").is_some();
        // Of a managed group it knows only the sizes that EKS has on file.
        let real =
            json!({"minSize": group.min, "desiredSize": group.desired, "maxSize": group.max});
        let (known, range) = if is_managed(pool) {
            (&nodegroup["scalingConfig"], &pool["spec"]["scaling"])
        } else {
            (&real, &pool["spec"])
        };
        let desired = if follows {
            &known["desiredSize"]
        } else {
            &owner["spec"]["replicas"]
        };
        let wanted = json!({"minSize": range["minSize"], "desiredSize": desired, "maxSize": range["maxSize"]});
        if wanted != *known {
            let sends_size = !follows || is_managed(pool);
            let sizes = [
                wanted["minSize"].as_u64(),
                desired.as_u64().filter(|_| sends_size),
                wanted["maxSize"].as_u64(),
            ];
            let shrinks = sizes[1..]
                .iter()
                .flatten()
                .any(|number| *number < group.instances.len() as u64);
            self.forced
                .lock()
                .unwrap()
                .extend(shrinks.then(|| format!("{} shrank over its machines", group.name)));
            if !is_managed(pool) {
                return resize(aws, group, sizes);
            }
            aws.eks(
                "POST",
                &format!("{}/update-config", nodegroup_path(pool)),
                &json!({"scalingConfig": wanted}),
            )?;
            return Ok(());
        }
        let instances = aws
            .try_instances()?
            .into_iter()
            .filter(|instance| group.instances.contains(&instance.id));
        self.management.update(pool, "/status/ready", true.into())?;
        self.management.update(
            &owner,
            "/spec/providerIDList",
            instances.map(|instance| instance.provider_id()).collect(),
        )?;
        if follows {
            self.management
                .update(&owner, "/spec/replicas", desired.clone())
        } else {
            Ok(())
        }
    }

    fn delete_pool(&self, aws: &AwsClient, pool: &Value) -> Outcome {
        if let Some((group, _)) =
            group_of(aws, pool)?.filter(|(group, _)| !group.instances.is_empty())
        {
            resize(aws, &group, [Some(0), Some(0), None])?;
            let is_its = |node: &&Value| {
                group
                    .instances
                    .iter()
                    .any(|id| text(&node["spec"]["providerID"]).ends_with(id))
            };
            self.workload
                .list(Kind::NODE)
                .iter()
                .filter(is_its)
                .for_each(|node| self.workload.delete(Kind::NODE, name(node)));
        }
        match is_managed(pool) {
            true => aws.eks("DELETE", &nodegroup_path(pool), &Value::Null)?,
            false => aws.try_query(
                "autoscaling",
                "DeleteAutoScalingGroup",
                &[("AutoScalingGroupName", name(pool))],
            )?,
        };
        if let Some(role) = pool["spec"]["roleName"].as_str() {
            delete_if_owned(aws, role)?;
        }
        self.management.delete(text(&pool["kind"]), name(pool));
        Ok(())
    }
}

fn create(aws: &AwsClient, seeded: &Seeded, pool: &Value, config: &Value) -> Outcome {
    let (spec, zones) = (&pool["spec"], items(&pool["spec"]["availabilityZones"]));
    let subnets = Vec::from_iter(
        seeded
            .network
            .private_subnets
            .iter()
            .filter(|subnet| zones.is_empty() || zones.contains(&json!(subnet.zone)))
            .cloned(),
    );
    if !is_managed(pool) {
        aws.seed_group(
            seeded,
            &ForeignGroup {
                name: name(pool),
                size: 0,
                subnets: &subnets,
                labels: &node_labels(config),
            },
        );
        return Ok(());
    }
    let group = json!({
        "nodegroupName": spec["eksNodegroupName"], "amiType": spec["amiType"], "instanceTypes": [spec["instanceType"]],
        "labels": spec["labels"], "subnets": Value::from_iter(subnets.into_iter().map(|subnet| subnet.id)),
        "nodeRole": format!("arn:aws:iam::123456789012:role/{}", seeded.node_role),
        "scalingConfig": {"minSize": 0, "desiredSize": 0, "maxSize": 1},
    });
    aws.eks("POST", &format!("/clusters/{CLUSTER}/node-groups"), &group)?;
    Ok(())
}

/// The provider deletes a role of its own with any group that names it.
fn delete_if_owned(aws: &AwsClient, role: &str) -> Outcome {
    let named = [("RoleName", role)];
    let tags = aws
        .try_query("iam", "ListRoleTags", &named)
        .unwrap_or_default();
    if tags
        .to_string()
        .contains(&format!("kubernetes.io/cluster/{CLUSTER}"))
    {
        aws.try_query("iam", "DeleteRole", &named)?;
    }
    Ok(())
}
