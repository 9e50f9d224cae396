//! What AWS asks of IAM for a call, after its Service Authorization Reference.
//!
//! Volumes are judged only as they are launched, because moto does not tag those of a group's instances.

use std::collections::BTreeMap;

use serde_json::Value;

use super::entries::{arn_in, name_in};
use super::policy::Need;
use super::{Call, Proxy};
use crate::aws::client::Request;
use crate::object::{items, text};

const ACCOUNT: &str = "123456789012";

type Tags = BTreeMap<String, String>;

impl Need {
    fn new(action: &str, resource: String) -> Need {
        Need {
            action: action.to_owned(),
            resource,
            ..Need::default()
        }
    }

    /// `kind` is `Request` or `Resource`.
    fn tagged(mut self, kind: &str, tags: &Tags) -> Need {
        self.context.extend(
            tags.iter()
                .map(|(key, value)| (format!("aws:{kind}Tag/{key}"), value.clone())),
        );
        self
    }

    fn with(mut self, key: &str, value: Option<&str>) -> Need {
        self.context
            .extend(value.map(|value| (key.to_owned(), value.to_owned())));
        self
    }
}

impl Proxy {
    pub(super) fn needs(&self, call: &Call, request: &Request) -> Vec<Need> {
        let action = format!("{}:{}", call.service, call.action);
        let param = |name| call.param(name).unwrap_or_default();
        let resource = match call.service.as_str() {
            "sts" => return Vec::new(),
            "iam" => return self.iam_needs(call, &action),
            "eks" => return self.eks_needs(call, request, &action),
            "ec2" if call.is_write() => return self.ec2_needs(call, &action),
            "autoscaling" if call.is_write() => return self.scaling_needs(call, &action),
            "elasticloadbalancing" if call.is_write() => param("TargetGroupArn").to_owned(),
            "ssm" => format!(
                "arn:aws:ssm:{}::parameter{}",
                self.moto.region(),
                param("Name")
            ),
            "servicequotas" if call.action == "GetServiceQuota" => self.arn(
                "servicequotas",
                &format!("{}/{}", param("ServiceCode"), param("QuotaCode")),
            ),
            _ => "*".to_owned(),
        };
        vec![Need::new(&action, resource)]
    }

    fn iam_needs(&self, call: &Call, action: &str) -> Vec<Need> {
        let path = call.param("Path").unwrap_or("/");
        let named = |kind, name| format!("arn:aws:iam::{ACCOUNT}:{kind}{path}{name}");
        let role = call
            .param("RoleName")
            .map(|name| self.role_arn(name).unwrap_or_else(|| named("role", name)));
        let profile = call.param("InstanceProfileName").map(|name| {
            self.profile(name)["Arn"]
                .as_str()
                .map_or_else(|| named("instance-profile", name), str::to_owned)
        });
        let resource = profile
            .or(role.clone())
            .or(call.param("PolicyArn").map(str::to_owned))
            .unwrap_or("*".into());
        let own =
            Need::new(action, resource.clone()).with("iam:PolicyARN", call.param("PolicyArn"));
        let own = own.with("iam:PermissionsBoundary", call.param("PermissionsBoundary"));
        let implied = match call.action.as_str() {
            "CreateRole" => Some(Need::new("iam:TagRole", resource)),
            "CreateInstanceProfile" => Some(Need::new("iam:TagInstanceProfile", resource)),
            "AddRoleToInstanceProfile" => role.map(|role| Need::new("iam:PassRole", role)),
            _ => None,
        };
        [own].into_iter().chain(implied).collect()
    }

    fn eks_needs(&self, call: &Call, request: &Request, action: &str) -> Vec<Need> {
        let param = |name| call.param(name).unwrap_or_default();
        let segments: Vec<_> = request.path.split(['/', '?']).skip(1).collect();
        let name = segments.get(1).copied().unwrap_or_default();
        let tags = tags_under(call, "tags.");
        let cluster =
            Need::new(action, self.arn("eks", &format!("cluster/{name}"))).tagged("Request", &tags);
        let entry = |role: &str| {
            self.arn(
                "eks",
                &format!("access-entry/{name}/role/{ACCOUNT}/{}/0", name_in(role)),
            )
        };
        let tagging = |resource| Need::new("eks:TagResource", resource).tagged("Request", &tags);
        match (call.action.as_str(), &segments[..]) {
            ("CreateAccessEntry", _) => {
                let own = cluster.with("eks:accessEntryType", call.param("type"));
                let role = param("principalArn");
                vec![
                    own,
                    tagging(entry(role)),
                    Need::new("iam:PassRole", role.to_owned()),
                ]
            }
            ("DescribeAccessEntry" | "DeleteAccessEntry", _) => {
                vec![Need::new(action, entry(&arn_in(request)))]
            }
            ("CreateNodegroup", _) => {
                let group = self.arn(
                    "eks",
                    &format!("nodegroup/{name}/{}/0", param("nodegroupName")),
                );
                let on_role = [
                    "iam:PassRole",
                    "iam:GetRole",
                    "iam:ListAttachedRolePolicies",
                ];
                let on_role = on_role.map(|action| Need::new(action, param("nodeRole").to_owned()));
                let launch = call
                    .param("launchTemplate.id")
                    .map(|id| self.launch_needs(id, &Tags::new()));
                [cluster, tagging(group)]
                    .into_iter()
                    .chain(on_role)
                    .chain(launch.into_iter().flatten())
                    .collect()
            }
            (_, ["tags", ..]) => {
                let arn = arn_in(request);
                let [cluster, group] = [1, 2].map(|at| arn.split('/').nth(at).unwrap_or_default());
                vec![
                    self.on_nodegroup(action, request, cluster, group)
                        .tagged("Request", &tags),
                ]
            }
            (_, [_, _, "node-groups", group, ..]) if call.action != "ListNodegroups" => {
                vec![self.on_nodegroup(action, request, name, group)]
            }
            _ => vec![cluster],
        }
    }

    fn on_nodegroup(&self, action: &str, like: &Request, cluster: &str, group: &str) -> Need {
        let need = Need::new(
            action,
            self.arn("eks", &format!("nodegroup/{cluster}/{group}/0")),
        );
        if action.contains(":Describe") {
            return need;
        }
        let path = format!("/clusters/{cluster}/node-groups/{group}");
        let request = Request {
            method: "GET".into(),
            path,
            body: String::new(),
            headers: like.headers.clone(),
        };
        let reply = self.perform(&Call::read(&request), &request).ok();
        let found: Value = reply
            .and_then(|reply| serde_json::from_str(&reply.body).ok())
            .unwrap_or_default();
        let tags = found["nodegroup"]["tags"].as_object().into_iter().flatten();
        need.tagged(
            "Resource",
            &tags
                .map(|(key, value)| (key.clone(), text(value).to_owned()))
                .collect(),
        )
    }

    fn ec2_needs(&self, call: &Call, action: &str) -> Vec<Need> {
        let tags = pairs_under(call, "TagSpecification.1.");
        let tagging = |resource| {
            Need::new("ec2:CreateTags", resource).with("ec2:CreateAction", Some(&call.action))
        };
        match call.action.as_str() {
            "RunInstances" => {
                let mut needs = self.launch_needs(
                    call.param("LaunchTemplate.LaunchTemplateId")
                        .unwrap_or_default(),
                    &tags,
                );
                needs.push(tagging(self.arn("ec2", "instance/*")));
                needs
            }
            "CreateLaunchTemplate" => {
                let template = self.arn("ec2", "launch-template/*");
                vec![
                    Need::new(action, template.clone()).tagged("Request", &tags),
                    tagging(template),
                ]
            }
            _ => {
                let is_id = |key: &str| {
                    ["InstanceId.", "ResourceId.", "LaunchTemplateId"]
                        .iter()
                        .any(|text| key.starts_with(text))
                };
                let ids = call
                    .params
                    .iter()
                    .filter(|(key, id)| is_id(key) && !id.starts_with("vol-"));
                ids.map(|(_, id)| {
                    self.on_ec2(action, id)
                        .tagged("Request", &pairs_under(call, "Tag."))
                })
                .collect()
            }
        }
    }

    fn on_ec2(&self, action: &str, id: &str) -> Need {
        let filter = [("Filter.1.Name", "resource-id"), ("Filter.1.Value.1", id)];
        let found = self
            .moto
            .try_query("ec2", "DescribeTags", &filter)
            .unwrap_or_default();
        let kind = if id.starts_with("lt-") {
            "launch-template"
        } else {
            "instance"
        };
        Need::new(action, self.arn("ec2", &format!("{kind}/{id}")))
            .tagged("Resource", &ec2_tags(&found["tagSet"]))
    }

    /// What launching from a template takes. Auto Scaling and EKS check that their caller could.
    fn launch_needs(&self, template: &str, tags: &Tags) -> Vec<Need> {
        const ACTION: &str = "ec2:RunInstances";
        let found = self.moto.try_query(
            "ec2",
            "DescribeLaunchTemplateVersions",
            &[("LaunchTemplateId", template)],
        );
        let data =
            found.unwrap_or_default()["launchTemplateVersionSet"][0]["launchTemplateData"].clone();
        let instance = Need::new(ACTION, self.arn("ec2", "instance/*"));
        let instance = instance
            .tagged(
                "Request",
                &ec2_tags(&data["tagSpecificationSet"][0]["tagSet"]),
            )
            .tagged("Request", tags);
        let parts = ["network-interface", "security-group", "subnet", "volume"]
            .map(|text| self.arn("ec2", &format!("{text}/*")));
        let image = format!(
            "arn:aws:ec2:{}::image/{}",
            self.moto.region(),
            text(&data["imageId"])
        );
        let mut needs = vec![instance, self.on_ec2(ACTION, template)];
        needs.extend(
            parts
                .into_iter()
                .chain([image])
                .map(|part| Need::new(ACTION, part)),
        );
        let reserved = &data["capacityReservationSpecification"]["capacityReservationTarget"]["capacityReservationId"];
        let disks = items(&data["blockDeviceMappingSet"])
            .iter()
            .map(|disk| ("snapshot", &disk["ebs"]["snapshotId"]));
        let named = disks.chain([
            ("placement-group", &data["placement"]["groupName"]),
            ("capacity-reservation", reserved),
        ]);
        let named = named.filter(|(_, name)| !text(name).is_empty());
        needs.extend(named.map(|(kind, name)| {
            Need::new(ACTION, self.arn("ec2", &format!("{kind}/{}", text(name))))
        }));
        let profile = data["iamInstanceProfile"]["name"]
            .as_str()
            .map(|name| self.profile(name))
            .unwrap_or_default();
        needs.extend(
            profile["Roles"][0]["Arn"]
                .as_str()
                .map(|role| Need::new("iam:PassRole", role.to_owned())),
        );
        needs
    }

    fn scaling_needs(&self, call: &Call, action: &str) -> Vec<Need> {
        let name = call
            .param("AutoScalingGroupName")
            .or(call.param("Tags.member.1.ResourceId"));
        let holds = |ids: &[String]| {
            ids.iter()
                .any(|id| Some(id.as_str()) == call.param("InstanceId"))
        };
        let group = self
            .moto
            .groups()
            .into_iter()
            .find(|group| Some(group.name.as_str()) == name || holds(&group.instances));
        let name = group
            .as_ref()
            .map(|group| group.name.as_str())
            .or(name)
            .unwrap_or_default();
        let on_group = |action| {
            let need = Need::new(
                action,
                self.arn(
                    "autoscaling",
                    &format!("autoScalingGroup:0:autoScalingGroupName/{name}"),
                ),
            );
            let present = group
                .as_ref()
                .map(|group| group.tags.clone())
                .unwrap_or_default();
            need.tagged("Request", &pairs_under(call, "Tags."))
                .tagged("Resource", &present)
        };
        let mut needs = vec![on_group(action)];
        needs.extend(
            (call.action == "CreateAutoScalingGroup")
                .then(|| on_group("autoscaling:CreateOrUpdateTags")),
        );
        let passing = |role: &str| Need::new("iam:PassRole", role.to_owned());
        needs.extend(call.param("RoleARN").map(|text| {
            passing(text).with("iam:PassedToService", Some("autoscaling.amazonaws.com"))
        }));
        let template = call
            .params
            .iter()
            .find(|(key, _)| key.ends_with("LaunchTemplateId"));
        needs.extend(
            template
                .into_iter()
                .flat_map(|(_, id)| self.launch_needs(id, &Tags::new())),
        );
        needs
    }

    fn profile(&self, name: &str) -> Value {
        let found = self.moto.try_query(
            "iam",
            "GetInstanceProfile",
            &[("InstanceProfileName", name)],
        );
        found.unwrap_or_default()["InstanceProfile"].clone()
    }

    fn arn(&self, service: &str, resource: &str) -> String {
        format!(
            "arn:aws:{service}:{}:{ACCOUNT}:{resource}",
            self.moto.region()
        )
    }
}

/// Tags that a call gives as a map.
fn tags_under(call: &Call, prefix: &str) -> Tags {
    call.params
        .iter()
        .filter_map(|(key, value)| Some((key.strip_prefix(prefix)?.to_owned(), value.clone())))
        .collect()
}

/// Tags that a call gives as a list of keys and values.
fn pairs_under(call: &Call, prefix: &str) -> Tags {
    let all = tags_under(call, prefix);
    let pair = |(name, key): (&String, &String)| {
        Some((
            key.clone(),
            all.get(&format!("{}Value", name.strip_suffix("Key")?))?
                .clone(),
        ))
    };
    all.iter().filter_map(pair).collect()
}

fn ec2_tags(list: &Value) -> Tags {
    items(list)
        .iter()
        .map(|tag| (text(&tag["key"]).to_owned(), text(&tag["value"]).to_owned()))
        .collect()
}
