//! Instances and Auto Scaling groups as plain data.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::client::{AwsClient, AwsError, must};
use crate::object::{items, text};

/// An EC2 instance.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Instance {
    pub id: String,
    /// EC2's name for it, such as `running` or `terminated`.
    pub state: String,
    pub zone: String,
    pub subnet: String,
    pub instance_type: String,
    pub image: String,
    pub windows: bool,
    pub private_dns_name: String,
    pub launch_time: String,
    pub tags: BTreeMap<String, String>,
}

impl Instance {
    /// Whether it is not terminated, nor on its way there.
    pub fn is_live(&self) -> bool {
        !matches!(self.state.as_str(), "shutting-down" | "terminated")
    }

    /// The Auto Scaling group that launched it.
    pub fn group(&self) -> Option<&str> {
        self.tags
            .get("aws:autoscaling:groupName")
            .map(String::as_str)
    }

    /// The `spec.providerID` of its Node.
    pub fn provider_id(&self) -> String {
        format!("aws:///{}/{}", self.zone, self.id)
    }

    fn read(xml: &Value) -> Self {
        Self {
            id: string(&xml["instanceId"]),
            state: string(&xml["instanceState"]["name"]),
            zone: string(&xml["placement"]["availabilityZone"]),
            subnet: string(&xml["subnetId"]),
            instance_type: string(&xml["instanceType"]),
            image: string(&xml["imageId"]),
            windows: xml["platform"] == "windows",
            private_dns_name: string(&xml["privateDnsName"]),
            launch_time: string(&xml["launchTime"]),
            tags: tags(&xml["tagSet"], "key", "value"),
        }
    }
}

/// An Auto Scaling group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub name: String,
    pub min: u32,
    pub max: u32,
    pub desired: u32,
    pub zones: Vec<String>,
    pub subnets: Vec<String>,
    /// The ids of its instances.
    pub instances: Vec<String>,
    /// The ids of those that are protected from scale-in.
    pub protected: Vec<String>,
    pub suspended_processes: Vec<String>,
    pub launch_template_id: String,
    pub launch_template_version: String,
    pub tags: BTreeMap<String, String>,
}

impl Group {
    fn read(xml: &Value) -> Self {
        let number = |field: &str| text(&xml[field]).parse().unwrap_or_default();
        let members = || items(&xml["Instances"]).iter();
        let id = |member: &Value| string(&member["InstanceId"]);
        let mixed = xml.pointer("/MixedInstancesPolicy/LaunchTemplate/LaunchTemplateSpecification");
        let template = mixed.unwrap_or(&xml["LaunchTemplate"]);
        Self {
            name: string(&xml["AutoScalingGroupName"]),
            min: number("MinSize"),
            max: number("MaxSize"),
            desired: number("DesiredCapacity"),
            zones: items(&xml["AvailabilityZones"])
                .iter()
                .map(string)
                .collect(),
            subnets: text(&xml["VPCZoneIdentifier"])
                .split_terminator(',')
                .map(str::to_owned)
                .collect(),
            instances: members().map(id).collect(),
            protected: members()
                .filter(|member| member["ProtectedFromScaleIn"] == "true")
                .map(id)
                .collect(),
            suspended_processes: items(&xml["SuspendedProcesses"])
                .iter()
                .map(|process| string(&process["ProcessName"]))
                .collect(),
            launch_template_id: string(&template["LaunchTemplateId"]),
            launch_template_version: string(&template["Version"]),
            tags: tags(&xml["Tags"], "Key", "Value"),
        }
    }
}

impl AwsClient {
    /// All instances ever launched, the terminated ones too.
    #[track_caller]
    pub fn instances(&self) -> Vec<Instance> {
        must(self.try_instances(), "DescribeInstances")
    }

    /// The instances that are not terminated.
    #[track_caller]
    pub fn live_instances(&self) -> Vec<Instance> {
        self.instances()
            .into_iter()
            .filter(Instance::is_live)
            .collect()
    }

    pub(crate) fn try_instances(&self) -> Result<Vec<Instance>, AwsError> {
        let reservations = self.all_pages("ec2", "DescribeInstances", "reservationSet")?;
        let instances = reservations
            .iter()
            .flat_map(|reservation| items(&reservation["instancesSet"]));
        Ok(instances.map(Instance::read).collect())
    }

    /// All Auto Scaling groups.
    #[track_caller]
    pub fn groups(&self) -> Vec<Group> {
        let action = "DescribeAutoScalingGroups";
        let groups = must(
            self.all_pages("autoscaling", action, "AutoScalingGroups"),
            action,
        );
        groups.iter().map(Group::read).collect()
    }

    /// The user data that an instance was launched with, decoded.
    #[track_caller]
    pub fn user_data(&self, instance: &str) -> String {
        must(self.try_user_data(instance), "DescribeInstanceAttribute")
    }

    pub(crate) fn try_user_data(&self, instance: &str) -> Result<String, AwsError> {
        let params = [("InstanceId", instance), ("Attribute", "userData")];
        let reply = self.try_query("ec2", "DescribeInstanceAttribute", &params)?;
        let bytes = BASE64_STANDARD.decode(text(&reply["userData"]["value"]));
        Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
    }

    /// Terminates an instance from outside, as a spot reclaim does. Its group replaces it.
    #[track_caller]
    pub fn terminate(&self, instance: &str) {
        self.query("ec2", "TerminateInstances", &[("InstanceId.1", instance)]);
    }

    pub(crate) fn try_group(&self, name: &str) -> Result<Option<Group>, AwsError> {
        let params = [("AutoScalingGroupNames.member.1", name)];
        let read = || self.try_query("autoscaling", "DescribeAutoScalingGroups", &params);
        Ok(items(&read().or_else(|_| read())?["AutoScalingGroups"])
            .first()
            .map(Group::read))
    }

    fn all_pages(&self, service: &str, action: &str, list: &str) -> Result<Vec<Value>, AwsError> {
        let mut all = Vec::new();
        let mut token = String::new();
        loop {
            let params = [("NextToken", token.as_str())];
            let params = if token.is_empty() { &[][..] } else { &params };
            let read = || self.try_query(service, action, params);
            // moto takes no locks, so a read can trip over a write.
            let page = read().or_else(|_| read()).or_else(|_| read())?;
            all.extend_from_slice(items(&page[list]));
            token = string(page.get("nextToken").unwrap_or(&page["NextToken"]));
            if token.is_empty() {
                return Ok(all);
            }
        }
    }
}

pub(super) fn string(value: &Value) -> String {
    text(value).to_owned()
}

fn tags(list: &Value, key: &str, value: &str) -> BTreeMap<String, String> {
    items(list)
        .iter()
        .map(|tag| (string(&tag[key]), string(&tag[value])))
        .collect()
}
