//! The AWS provider's infrastructure objects.

use remuda_aws::iam::names::{name_in, partition, policy_arn};
use remuda_aws::spec::OnAws;
use remuda_aws::spec::{CLUSTER_GROUPS, Disk, Os};
use remuda_model::api::{Effect, Labels};
use serde_json::{Value, json};

use super::{GroupToRender, siting};
use crate::kinds::{AWS_TEMPLATE, MANAGED_POOL, SCALING_POOL};

/// The only version that the provider serves.
pub(super) const VERSION: &str = "v1beta2";
/// The profile that `clusterawsadm` makes for nodes.
const USUAL_PROFILE: &str = "nodes.cluster-api-provider-aws.sigs.k8s.io";

fn unless_empty(map: Labels) -> Value {
    if map.is_empty() {
        Value::Null
    } else {
        json!(map)
    }
}

fn volume(disk: &Disk, size: Option<u32>, device: Option<&str>) -> Value {
    json!({
        "deviceName": device, "size": size, "type": disk.kind, "iops": disk.iops, "throughput": disk.throughput,
        "encrypted": disk.encrypted, "encryptionKey": disk.kms_key,
    })
}

/// A price as EC2 writes them. The provider makes a new template version whenever the two texts differ.
fn padded(price: &str) -> String {
    let (whole, fraction) = price.split_once('.').unwrap_or((price, ""));
    format!("{whole}.{fraction:0<6}")
}

impl GroupToRender<'_> {
    /// What a launch template and a single machine have in common.
    fn machine(&self) -> Value {
        let spec = self.spec();
        let has_gpu = spec
            .aws()
            .ami_type
            .as_deref()
            .and_then(remuda_aws::catalog::ami_type)
            .is_some_and(|ami_type| ami_type.drives_nvidia());
        let lookup = format!(
            "AmazonLinux{}{}",
            if spec.aws().os == Os::Al2 { "" } else { "2023" },
            if has_gpu { "GPU" } else { "" }
        );
        let mut groups = Vec::from_iter(
            spec.aws()
                .security_groups
                .iter()
                .filter(|id| *id != CLUSTER_GROUPS),
        );
        let mut volumes = Vec::from_iter(&spec.aws().volumes);
        groups.sort();
        volumes.sort_by_key(|volume| &volume.device);
        json!({
            "instanceType": spec.aws().instance_types.first(),
            "ami": spec.aws().image.as_ref().map_or(json!({"eksLookupType": lookup}), |id| json!({"id": id})),
            "sshKeyName": spec.aws().key_pair,
            "rootVolume": volume(&spec.aws().disk, Some(spec.aws().root_gib()), None),
            "nonRootVolumes": Value::from_iter(volumes.iter().map(|extra_volume| volume(&extra_volume.disk, extra_volume.disk.size_gib, Some(&extra_volume.device)))),
            "additionalSecurityGroups": Value::from_iter(groups.iter().map(|id| json!({"id": id}))),
            "instanceMetadataOptions": {
                "httpTokens": if spec.aws().instance_metadata.require_tokens { "required" } else { "optional" },
                "httpPutResponseHopLimit": spec.aws().instance_metadata.hop_limit,
            },
        })
    }

    /// A profile is assumed to be named like its role, as the console and `clusterawsadm` do.
    fn machine_with_profile(&self) -> Value {
        let mut machine = self.machine();
        let spec = self.spec();
        machine["iamInstanceProfile"] = spec
            .aws()
            .instance_profile
            .as_deref()
            .or(spec.aws().node_role.as_deref())
            .map_or(USUAL_PROFILE, name_in)
            .into();
        siting::reserve(&mut machine, spec);
        machine
    }

    /// Picks those of the pool's subnets that are in the group's zones, which a file does not say.
    fn subnet_filter(&self) -> Option<Value> {
        let mut subnets = self.spec().aws().subnets.clone();
        subnets.sort();
        let in_zones = Some(self.zones())
            .filter(|zones| !zones.is_empty())
            .map(|zones| json!({"name": "availability-zone", "values": zones}));
        let filters =
            std::iter::once(json!({"name": "subnet-id", "values": subnets})).chain(in_zones);
        (!subnets.is_empty()).then(|| json!({"filters": Value::from_iter(filters)}))
    }

    /// Given zones alone, the provider takes their public subnets and those for pods too.
    fn subnet_type(&self) -> Option<&'static str> {
        (self.spec().aws().subnets.is_empty() && !self.zones().is_empty()).then_some("private")
    }

    pub(crate) fn machine_template(&self) -> Value {
        let mut machine = self.machine_with_profile();
        machine["additionalTags"] = unless_empty(self.launch.settings.tags.clone());
        // Left out, it is the control plane's key, or else one named `default`.
        machine["sshKeyName"] = self
            .spec()
            .aws()
            .key_pair
            .as_deref()
            .unwrap_or_default()
            .into();
        machine["subnet"] = json!(self.subnet_filter());
        machine["spotMarketOptions"] = json!(
            self.spec()
                .aws()
                .spot
                .as_ref()
                .map(|spot| json!({"maxPrice": spot.max_price}))
        );
        // nodeadm reads its configuration from the user data itself, not from Secrets Manager.
        machine["cloudInit"] = json!({"insecureSkipSecretsManager": true});
        siting::place(&mut machine, self.spec());
        self.template(AWS_TEMPLATE, VERSION, machine)
    }

    pub(crate) fn scaling_pool(&self) -> Value {
        let spec = self.spec();
        let mut template = self.machine_with_profile();
        let is_mixed = spec.aws().instance_types.len() > 1
            || spec
                .aws()
                .spot
                .as_ref()
                .is_some_and(|spot| spot.max_price.is_none());
        let mix = json!({
            "overrides": Value::from_iter(spec.aws().instance_types.iter().map(|instance_type| json!({"instanceType": instance_type}))),
            "instancesDistribution": {
                "onDemandBaseCapacity": spec.aws().spot.as_ref().map_or(0, |spot| spot.on_demand_base),
                "onDemandPercentageAboveBaseCapacity": spec.aws().spot.as_ref().map_or(100, |spot| spot.on_demand_percent),
                "spotAllocationStrategy": spec.aws().spot.as_ref().map(|spot| spot.allocation_strategy),
            },
        });
        template["spotMarketOptions"] = json!(
            spec.aws()
                .spot
                .as_ref()
                .filter(|_| !is_mixed)
                .map(|spot| json!({"maxPrice": spot.max_price.as_deref().map(padded)}))
        );
        let mut pool = json!({
            "awsLaunchTemplate": template,
            "minSize": self.sizes.min,
            "maxSize": self.sizes.max.max(1),
            "availabilityZones": self.zones(),
            "availabilityZoneSubnetType": self.subnet_type(),
            "subnets": Vec::from_iter(self.subnet_filter()),
            "mixedInstancesPolicy": is_mixed.then_some(mix),
            "additionalTags": unless_empty(self.group_tags()),
            // Both would terminate machines undrained.
            "refreshPreferences": {"disable": true},
            "suspendProcesses": {"processes": {"azRebalance": true}},
        });
        siting::hook(&mut pool, &self.launch.settings);
        self.object(SCALING_POOL, VERSION, &self.name(), pool)
    }

    pub(crate) fn managed_pool(&self) -> Value {
        let spec = self.spec();
        let settings = &self.launch.settings;
        let mut taints = settings.taints.clone();
        taints.sort();
        let taints = taints.iter().map(|taint| {
            let effect = match taint.effect {
                Effect::NoSchedule => "no-schedule",
                Effect::PreferNoSchedule => "prefer-no-schedule",
                Effect::NoExecute => "no-execute",
            };
            json!({"key": taint.key, "value": taint.value, "effect": effect})
        });
        let region = self
            .launch
            .shape
            .labels
            .get(remuda_model::names::REGION)
            .map_or("", String::as_str);
        let policies = settings
            .aws()
            .role_policies
            .iter()
            .map(|role_policy| policy_arn(partition(region), role_policy));
        let mut pool = json!({
            "eksNodegroupName": self.name(),
            "amiType": spec.aws().ami_type.as_deref().unwrap_or("CUSTOM"),
            "capacityType": if spec.aws().spot.is_some() { "spot" } else { "onDemand" },
            "availabilityZones": self.zones(),
            "availabilityZoneSubnetType": self.subnet_type(),
            "subnetIDs": self.subnet_ids(),
            "roleName": spec.aws().node_role.as_deref().map(name_in),
            "roleAdditionalPolicies": Value::from_iter(policies),
            "scaling": {"minSize": self.sizes.min, "maxSize": self.sizes.max.max(1)},
            "labels": self.registered_labels(),
            "taints": Value::from_iter(taints),
            "additionalTags": unless_empty(self.group_tags()),
        });
        if spec.aws().image.is_some() {
            pool["awsLaunchTemplate"] = self.machine();
        } else {
            pool["instanceType"] = json!(spec.aws().instance_types.first());
            pool["diskSize"] = spec.aws().root_gib().into();
            pool["remoteAccess"] = json!(
                spec.aws()
                    .key_pair
                    .as_ref()
                    .map(|key| json!({"sshKeyName": key}))
            );
        }
        siting::manage(&mut pool, settings, partition(region));
        self.object(MANAGED_POOL, VERSION, &self.name(), pool)
    }

    /// Those in the group's zones, where a look-up has found out which they are.
    fn subnet_ids(&self) -> Vec<String> {
        let pinned = self
            .zones()
            .into_iter()
            .filter_map(|zone| self.launch.generation.pins.subnets.get(zone));
        let mut ids = Some(Vec::from_iter(pinned.flatten().cloned()))
            .filter(|items| !items.is_empty())
            .unwrap_or(self.spec().aws().subnets.clone());
        ids.sort();
        ids
    }
}
