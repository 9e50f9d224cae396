//! The Auto Scaling group and the launch template that EKS keeps under a node group.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::rules::{effect, has, pairs};
use super::uuid;
use crate::aws::client::{AwsClient, AwsError};
use crate::object::{items, text};

type Params = Vec<(String, String)>;

/// A node group's Auto Scaling group, which exists once the node group has been created.
pub(super) struct Scaling {
    pub name: String,
    /// The data of the group's own template, with the image that EKS chose.
    pub data: Value,
    /// What machines get if the template names no security group.
    cluster_group: Value,
    subnets: Vec<String>,
    /// The id of EKS's copy of the template. moto cannot launch from a later version, so each change is a new one.
    template: Option<String>,
}

impl Scaling {
    pub(super) fn new(name: String, data: Value, cluster_group: Value) -> Scaling {
        Scaling {
            name,
            data,
            cluster_group,
            subnets: Vec::new(),
            template: None,
        }
    }

    pub(super) fn create(&mut self, moto: &AwsClient, group: &Value) -> Result<(), AwsError> {
        self.subnets = items(&group["subnets"])
            .iter()
            .map(|subnet| text(subnet).to_owned())
            .collect();
        self.template = Some(self.create_template(moto, group)?);
        let cluster = text(&group["clusterName"]);
        let tags = [
            ("eks:cluster-name".to_owned(), cluster),
            (
                "eks:nodegroup-name".to_owned(),
                text(&group["nodegroupName"]),
            ),
            (format!("kubernetes.io/cluster/{cluster}"), "owned"),
            ("k8s.io/cluster-autoscaler/enabled".to_owned(), "true"),
            (format!("k8s.io/cluster-autoscaler/{cluster}"), "owned"),
        ];
        let tags = tags
            .map(|(key, value)| json!({"key": key, "value": value, "propagateAtLaunch": "true"}));
        let request = json!({
            "launchTemplate": {"launchTemplateId": self.template, "version": "1"}, "minSize": 0, "maxSize": 0,
            "VPCZoneIdentifier": self.subnets.join(","), "tags": {"member": tags},
        });
        self.call(moto, "CreateAutoScalingGroup", request)?;
        self.resize(moto, &group["scalingConfig"])
    }

    /// Points the group at a template for the node group as it is to be.
    pub(crate) fn use_new_template(
        &mut self,
        moto: &AwsClient,
        group: &Value,
    ) -> Result<(), AwsError> {
        let id = self.create_template(moto, group)?;
        self.call(
            moto,
            "UpdateAutoScalingGroup",
            json!({"launchTemplate": {"launchTemplateId": id, "version": "1"}}),
        )?;
        delete_template(moto, self.template.replace(id))
    }

    /// Writes those of a `scalingConfig`'s sizes that are given.
    pub(super) fn resize(&self, moto: &AwsClient, sizes: &Value) -> Result<(), AwsError> {
        if sizes.is_null() {
            return Ok(());
        }
        self.spread(moto, sizes["desiredSize"].as_u64().unwrap_or(0) as u32)?;
        let request = json!({"minSize": sizes["minSize"], "maxSize": sizes["maxSize"], "desiredCapacity": sizes["desiredSize"]});
        self.call(moto, "UpdateAutoScalingGroup", request)
    }

    /// Grows the group to this size over its zones, as moto would launch in the first subnet alone.
    pub(super) fn spread(&self, moto: &AwsClient, desired: u32) -> Result<(), AwsError> {
        let members = self.instances(moto)?;
        if self.subnets.len() < 2 || members.len() >= desired as usize {
            return Ok(());
        }
        let mut used: Vec<_> = moto
            .try_instances()?
            .into_iter()
            .filter(|instance| members.contains(&instance.id))
            .map(|instance| instance.subnet)
            .collect();
        while used.len() < desired as usize {
            let mut subnets = self.subnets.clone();
            subnets.sort_by_key(|subnet| used.iter().filter(|text| *text == subnet).count());
            used.push(subnets[0].clone());
            let request =
                json!({"VPCZoneIdentifier": subnets.join(","), "desiredCapacity": used.len()});
            self.call(moto, "UpdateAutoScalingGroup", request)?;
        }
        Ok(())
    }

    /// Launches one more instance.
    pub(super) fn surge(&self, moto: &AwsClient) -> Result<(), AwsError> {
        self.resize(
            moto,
            &json!({"desiredSize": self.instances(moto)?.len() + 1}),
        )
    }

    pub(super) fn terminate(&self, moto: &AwsClient, instance: &str) -> Result<(), AwsError> {
        let params = [
            ("InstanceId", instance),
            ("ShouldDecrementDesiredCapacity", "true"),
        ];
        moto.try_query(
            "autoscaling",
            "TerminateInstanceInAutoScalingGroup",
            &params,
        )
        .map(drop)
    }

    pub(super) fn delete(&mut self, moto: &AwsClient) -> Result<(), AwsError> {
        if self.template.is_some() {
            self.call(
                moto,
                "UpdateAutoScalingGroup",
                json!({"minSize": 0, "desiredCapacity": 0}),
            )?;
            self.call(moto, "DeleteAutoScalingGroup", json!({}))?;
        }
        delete_template(moto, self.template.take())
    }

    pub(super) fn instances(&self, moto: &AwsClient) -> Result<Vec<String>, AwsError> {
        Ok(moto
            .try_group(&self.name)?
            .map(|group| group.instances)
            .unwrap_or_default())
    }

    /// Describes an action that leaves room for fewer instances than the group has, so that AWS picks which go.
    pub(crate) fn shrinkage(
        &self,
        moto: &AwsClient,
        action: &str,
        room: Option<u32>,
    ) -> Result<Option<String>, AwsError> {
        let Some(room) = room else { return Ok(None) };
        let count = self.instances(moto)?.len();
        Ok((count > room as usize).then(|| {
            format!(
                "{action} takes {} from {count} instances to {room}",
                self.name
            )
        }))
    }

    fn create_template(&self, moto: &AwsClient, group: &Value) -> Result<String, AwsError> {
        let mut data = self.data.clone();
        let mut default = |field: &str, value: Value| {
            if !has(&data[field]) {
                data[field] = value;
            }
        };
        let disk = group["diskSize"].as_u64().unwrap_or(20);
        let ami_type = text(&group["amiType"]);
        let device = if ami_type.starts_with("BOTTLEROCKET") {
            "/dev/xvdb"
        } else {
            "/dev/xvda"
        };
        default(
            "instanceType",
            items(&group["instanceTypes"])
                .first()
                .cloned()
                .unwrap_or("t3.medium".into()),
        );
        default("securityGroupIdSet", json!([self.cluster_group]));
        default(
            "metadataOptions",
            json!({"httpTokens": "required", "httpPutResponseHopLimit": 2}),
        );
        default(
            "blockDeviceMappingSet",
            json!([{"deviceName": device, "ebs": {"volumeSize": disk, "volumeType": "gp3"}}]),
        );
        data["userData"] = with_registration(text(&self.data["userData"]), group).into();
        let request =
            json!({"launchTemplateName": format!("eks-{}", uuid()), "launchTemplateData": data});
        let reply = query(moto, "ec2", "CreateLaunchTemplate", &request)?;
        Ok(text(&reply["launchTemplate"]["launchTemplateId"]).to_owned())
    }

    fn call(&self, moto: &AwsClient, action: &str, mut request: Value) -> Result<(), AwsError> {
        request["autoScalingGroupName"] = self.name.as_str().into();
        query(moto, "autoscaling", action, &request).map(drop)
    }
}

fn delete_template(moto: &AwsClient, id: Option<String>) -> Result<(), AwsError> {
    id.map_or(Ok(()), |id| {
        query(
            moto,
            "ec2",
            "DeleteLaunchTemplate",
            &json!({"launchTemplateId": id}),
        )
        .map(drop)
    })
}

/// Adds the group's labels and taints to user data, where the joiner reads them. Both are in base64.
fn with_registration(user_data: &str, group: &Value) -> String {
    let own = String::from_utf8_lossy(&BASE64_STANDARD.decode(user_data).unwrap_or_default())
        .into_owned();
    let labels = pairs(&group["labels"]).chain([
        ("eks.amazonaws.com/nodegroup", text(&group["nodegroupName"])),
        (
            "eks.amazonaws.com/capacityType",
            text(&group["capacityType"]),
        ),
    ]);
    let labels: Vec<_> = labels
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let taints = items(&group["taints"])
        .iter()
        .map(|taint| match text(&taint["value"]) {
            "" => format!(
                "{}:{}",
                text(&taint["key"]),
                effect(taint).unwrap_or_default()
            ),
            value => format!(
                "{}={value}:{}",
                text(&taint["key"]),
                effect(taint).unwrap_or_default()
            ),
        });
    let taints: Vec<_> = taints.filter(|taint| !own.contains(taint)).collect();
    BASE64_STANDARD.encode(format!(
        "{own}\n# --node-labels={} --register-with-taints={}\n",
        labels.join(","),
        taints.join(",")
    ))
}

/// Sends a request that is written with the names of EC2's replies.
fn query(
    moto: &AwsClient,
    service: &str,
    action: &str,
    request: &Value,
) -> Result<Value, AwsError> {
    let mut params = Params::new();
    flatten("", request, &mut params);
    moto.try_query(
        service,
        action,
        &Vec::from_iter(
            params
                .iter()
                .map(|(key, value)| (key.as_str(), value.as_str())),
        ),
    )
}

pub(crate) fn flatten(name: &str, value: &Value, into: &mut Params) {
    let mut nest =
        |key: &str, value| flatten(format!("{name}.{key}").trim_start_matches('.'), value, into);
    match value {
        Value::Object(fields) => {
            fields
                .iter()
                .for_each(|(key, value)| match key.trim_end_matches("Set") {
                    "member" => nest("member", value),
                    key => nest(&(key[..1].to_uppercase() + &key[1..]), value),
                })
        }
        Value::Array(items) => (1..)
            .zip(items)
            .for_each(|(n, item)| nest(&n.to_string(), item)),
        value if !has(value) => {}
        Value::String(text) => into.push((name.to_owned(), text.clone())),
        other => into.push((name.to_owned(), other.to_string())),
    }
}
