//! CreateNodegroup.

use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::rules::{self, Refusal, has, require};
use super::scaling::Scaling;
use super::{Nodegroup, Nodegroups, now, uuid};
use crate::aws::client::{AwsClient, AwsError};
use crate::aws::images::Family;
use crate::object::{items, text};

const MOST_GROUPS: usize = 30;

impl Nodegroups {
    /// `version` is the only one that the request may name.
    pub(super) fn create(
        &mut self,
        cluster: &str,
        version: &str,
        body: &Value,
        newer: bool,
    ) -> Result<Value, Refusal> {
        let key = (cluster.to_owned(), text(&body["nodegroupName"]).to_owned());
        if self.groups.contains_key(&key) {
            return Err(Refusal::in_use(format!(
                "NodeGroup already exists with name {}",
                key.1
            )));
        }
        if self.groups.keys().filter(|(of, _)| of == cluster).count() >= MOST_GROUPS {
            return Err(Refusal {
                code: "ResourceLimitExceededException",
                ..Refusal::invalid("Too many node groups")
            });
        }
        let id = uuid();
        let region = self.moto.region();
        let mut shown = json!({
            "nodegroupArn": format!("arn:aws:eks:{region}:123456789012:nodegroup/{cluster}/{}/{id}", key.1),
            "clusterName": cluster, "version": version, "status": "CREATING", "createdAt": now(), "modifiedAt": now(),
            "amiType": "AL2023_x86_64_STANDARD", "capacityType": "ON_DEMAND", "health": {"issues": []},
            "scalingConfig": {"minSize": 1, "desiredSize": 2, "maxSize": 2}, "updateConfig": {"maxUnavailable": 1},
            "labels": {}, "taints": [], "tags": {},
        });
        for (field, value) in body
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(field, _)| *field != "clientRequestToken")
        {
            shown[field] = value.clone();
        }
        check(&shown, version)?;
        self.moto
            .try_query(
                "iam",
                "GetRole",
                &[(
                    "RoleName",
                    text(&body["nodeRole"]).rsplit('/').next().unwrap_or(""),
                )],
            )
            .map_err(|_| Refusal::invalid("The node role does not exist"))?;

        let mut data = template_data(&self.moto, &mut shown, body)?;
        choose_image(&mut shown, &mut data, &body["releaseVersion"], newer)?;
        let security_group =
            self.cluster(cluster)?["resourcesVpcConfig"]["clusterSecurityGroupId"].take();
        let scaling = Scaling::new(format!("eks-{}-{id}", key.1), data, security_group);
        let answer = json!({"nodegroup": shown});
        let failure = self.failures.remove("CreateNodegroup");
        self.groups.insert(
            key,
            Nodegroup {
                shown,
                scaling,
                since: Instant::now(),
                failure,
                updates: Vec::new(),
            },
        );
        Ok(answer)
    }
}

impl Nodegroup {
    pub(super) fn finish_creating(&mut self, moto: &AwsClient) -> Result<(), AwsError> {
        self.scaling.create(moto, &self.shown)?;
        self.shown["resources"] = json!({"autoScalingGroups": [{"name": self.scaling.name}]});
        self.enter("ACTIVE");
        Ok(())
    }
}

fn check(group: &Value, version: &str) -> Result<(), Refusal> {
    rules::name(text(&group["nodegroupName"]))?;
    require(
        group["version"] == version,
        "The Kubernetes version must be the cluster's",
    )?;
    require(
        !items(&group["subnets"]).is_empty(),
        "A node group needs a subnet",
    )?;
    require(
        text(&group["nodeRole"]).starts_with("arn:"),
        "The node role must be an ARN",
    )?;
    require(
        items(&group["instanceTypes"]).len() <= 20,
        "A node group takes 20 instance types",
    )?;
    rules::sizes(&group["scalingConfig"])?;
    rules::repair(&group["nodeRepairConfig"])?;
    rules::labels(&group["labels"])?;
    rules::taints(&group["taints"])?;
    rules::tags(&group["tags"])
}

/// Reads and checks the template that a group is `shown` with, and fills in its id, name and version there.
pub(super) fn template_data(
    moto: &AwsClient,
    shown: &mut Value,
    request: &Value,
) -> Result<Value, Refusal> {
    let Some(template) = shown.get_mut("launchTemplate") else {
        return Ok(json!({}));
    };
    let asked = &request["launchTemplate"];
    require(
        asked.is_null() || has(&asked["id"]) != has(&asked["name"]),
        "Give the launch template's id or its name",
    )?;
    let (by, named) = if has(&template["id"]) {
        ("LaunchTemplateId", "id")
    } else {
        ("LaunchTemplateName", "name")
    };
    let params = [
        (by, text(&template[named])),
        (
            "LaunchTemplateVersion.1",
            template["version"].as_str().unwrap_or("$Default"),
        ),
    ];
    let reply = moto
        .try_query("ec2", "DescribeLaunchTemplateVersions", &params)
        .unwrap_or_default();
    let found = items(&reply["launchTemplateVersionSet"]).first();
    let found = found
        .ok_or_else(|| Refusal::invalid("The launch template or its version does not exist"))?;
    *template = json!({"id": found["launchTemplateId"], "name": found["launchTemplateName"], "version": found["versionNumber"]});
    let data = Some(&found["launchTemplateData"])
        .filter(|data| data.is_object())
        .cloned()
        .unwrap_or(json!({}));
    rules::template(&data, request).map(|()| data)
}

/// Puts the image into a template's data, and its type and release into the group as it is `shown`.
pub(super) fn choose_image(
    shown: &mut Value,
    data: &mut Value,
    release: &Value,
    newer: bool,
) -> Result<(), Refusal> {
    if has(&data["imageId"]) {
        shown["amiType"] = "CUSTOM".into();
        shown["releaseVersion"] = data["imageId"].clone();
        return Ok(());
    }
    let image = rules::image(
        text(&shown["amiType"]),
        text(&shown["version"]),
        release,
        newer,
    )?;
    let user_data = BASE64_STANDARD
        .decode(text(&data["userData"]))
        .unwrap_or_default();
    let is_multipart =
        user_data.is_empty() || String::from_utf8_lossy(&user_data).contains("multipart/mixed");
    require(
        is_multipart || !matches!(image.family, Family::Al2023 | Family::Al2),
        "User data is not MIME multipart",
    )?;
    shown["releaseVersion"] = image.release(text(&shown["version"])).into();
    data["imageId"] = image.id().into();
    Ok(())
}
