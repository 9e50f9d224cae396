//! UpdateNodegroupConfig and UpdateNodegroupVersion.

use serde_json::{Value, json};

use super::create::{choose_image, template_data};
use super::rules::{self, Refusal, has, require};
use super::{Nodegroup, Nodegroups, now, uuid};
use crate::aws::client::{AwsClient, AwsError};
use crate::object::{items, text};

/// An update, under way or finished.
pub(super) struct Update {
    /// As DescribeUpdate shows it.
    pub shown: Value,
    /// The group's fields once it has succeeded.
    result: Value,
    work: Work,
}

enum Work {
    /// The sizes that were given reach the Auto Scaling group, with the stored desired size.
    Configure { sizes: Value },
    /// The template's new data, until the Auto Scaling group has it.
    Start { data: Value },
    /// The instances that are yet to go, and whether the next one's successor has launched.
    Replace { old: Vec<String>, has_surged: bool },
}

impl Nodegroups {
    pub(super) fn update_config(
        &mut self,
        key: &(String, String),
        body: &Value,
    ) -> Result<Value, Refusal> {
        rules::only(
            body,
            &[
                "labels",
                "taints",
                "scalingConfig",
                "updateConfig",
                "nodeRepairConfig",
            ],
        )?;
        let moto = self.moto.clone();
        let group = self.idle_group(key)?;
        let labels = &body["labels"];
        let taints = &body["taints"];
        let sizes = &body["scalingConfig"];
        let mut result = group.shown.clone();

        rules::labels(&labels["addOrUpdateLabels"])?;
        let mut all = result["labels"].as_object().cloned().unwrap_or_default();
        all.retain(|key, _| {
            items(&labels["removeLabels"])
                .iter()
                .all(|removed| removed != key)
        });
        all.extend(
            labels["addOrUpdateLabels"]
                .as_object()
                .cloned()
                .unwrap_or_default(),
        );
        result["labels"] = all.into();

        let added = items(&taints["addOrUpdateTaints"]);
        let removed = items(&taints["removeTaints"]);
        let is_named = |object: &Value| {
            added
                .iter()
                .chain(removed)
                .any(|by| by["key"] == object["key"] && by["effect"] == object["effect"])
        };
        result["taints"] = items(&result["taints"])
            .iter()
            .filter(|taint| !is_named(taint))
            .chain(added)
            .cloned()
            .collect();
        rules::taints(&result["taints"])?;

        for (size, value) in sizes.as_object().into_iter().flatten() {
            result["scalingConfig"][size] = value.clone();
        }
        rules::sizes(&result["scalingConfig"])?;
        if let Some(config) = body.get("updateConfig") {
            let is_paced = config["maxUnavailable"]
                .as_u64()
                .is_some_and(|count| (1..=100).contains(&count));
            require(
                is_paced != has(&config["maxUnavailablePercentage"]),
                "Give one limit, from 1 to 100",
            )?;
            result["updateConfig"] = config.clone();
        }
        if let Some(config) = body.get("nodeRepairConfig") {
            rules::repair(config)?;
            result["nodeRepairConfig"] = config.clone();
        }
        require(
            result != group.shown || has(sizes),
            "No changes needed to the nodegroup configuration",
        )?;

        require(
            !has(sizes) || group.status() != "DEGRADED",
            "Nodegroup health has issues",
        )?;

        let mut sizes = sizes.clone();
        if has(&sizes) {
            sizes["desiredSize"] = result["scalingConfig"]["desiredSize"].clone();
        }
        let least = sizes["desiredSize"].as_u64().map(|size| size as u32);
        let forced = group
            .scaling
            .shrinkage(&moto, "UpdateNodegroupConfig", least)?;
        let answer = group.start("ConfigUpdate", result, Work::Configure { sizes });
        self.forced_removals.extend(forced);
        Ok(answer)
    }

    pub(super) fn update_version(
        &mut self,
        key: &(String, String),
        body: &Value,
        newer: bool,
    ) -> Result<Value, Refusal> {
        rules::only(
            body,
            &["version", "releaseVersion", "launchTemplate", "force"],
        )?;
        let moto = self.moto.clone();
        let cluster_version = self.cluster_version(&key.0)?;
        let group = self.idle_group(key)?;
        let before = &group.shown;
        let mut result = group.shown.clone();
        rules::health(before)?;
        if let Some(asked) = body.get("launchTemplate") {
            let is_same =
                |field| has(&asked[field]) && asked[field] == before["launchTemplate"][field];
            require(
                is_same("id") || is_same("name"),
                "The launch template must be the one that the group was made with",
            )?;
            result["launchTemplate"] = asked.clone();
        }
        let mut data = template_data(&moto, &mut result, body)?;
        let is_custom = before["amiType"] == "CUSTOM";
        require(
            has(&data["imageId"]) == is_custom,
            "The launch template cannot gain or lose its image id",
        )?;
        let names_types = !items(&before["instanceTypes"]).is_empty();
        require(
            !names_types || !has(&data["instanceType"]),
            "The launch template cannot gain an instance type",
        )?;
        if !is_custom {
            // With no version, EKS goes to the cluster's.
            let version = body["version"].as_str().unwrap_or(&cluster_version);
            require(
                version == cluster_version || before["version"] == version,
                "The version must be the cluster's",
            )?;
            result["version"] = version.into();
        }
        choose_image(&mut result, &mut data, &body["releaseVersion"], newer)?;
        let is_older = text(&result["releaseVersion"]) < text(&before["releaseVersion"]);
        require(
            is_custom || result["version"] != before["version"] || !is_older,
            "A release cannot be rolled back",
        )?;

        let answer = group.start("VersionUpdate", result, Work::Start { data });
        self.group(key)?.failure = self.failures.remove("UpdateNodegroupVersion");
        if body["force"] == true {
            self.forced_removals.push(format!(
                "UpdateNodegroupVersion forces the pods out of {}",
                key.1
            ));
        }
        Ok(answer)
    }

    fn idle_group(&mut self, key: &(String, String)) -> Result<&mut Nodegroup, Refusal> {
        let group = self.group(key)?;
        match group.status() {
            "ACTIVE" | "DEGRADED" => Ok(group),
            status => Err(Refusal::in_use(format!(
                "Nodegroup cannot be updated as it is {status}"
            ))),
        }
    }
}

impl Nodegroup {
    fn start(&mut self, kind: &str, result: Value, work: Work) -> Value {
        let shown = json!({"id": uuid(), "status": "InProgress", "type": kind, "createdAt": now(), "errors": []});
        self.updates.push(Update {
            shown: shown.clone(),
            result,
            work,
        });
        self.enter("UPDATING");
        json!({"update": shown})
    }

    /// Takes the next step. Old instances are replaced one by one, and nothing drains them.
    pub(super) fn continue_update(&mut self, moto: &AwsClient) -> Result<(), AwsError> {
        let Some(Update {
            shown,
            result,
            work,
        }) = self.updates.last_mut()
        else {
            return Ok(());
        };
        if let Some(code) = self.failure.take() {
            shown["errors"] =
                json!([{"errorCode": code, "errorMessage": "The test asked for this"}]);
            shown["status"] = "Failed".into();
            self.enter("ACTIVE");
            return Ok(());
        }
        match work {
            Work::Configure { sizes } => {
                let has_its_metadata = ["labels", "taints"]
                    .iter()
                    .all(|field| result[field] == self.shown[field]);
                if !has_its_metadata {
                    self.scaling.use_new_template(moto, result)?;
                }
                self.scaling.resize(moto, sizes)?;
            }
            Work::Start { data } => {
                self.scaling.data = data.take();
                self.scaling.use_new_template(moto, result)?;
                *work = Work::Replace {
                    old: self.scaling.instances(moto)?,
                    has_surged: false,
                };
            }
            Work::Replace { old, has_surged } => {
                match old.last().filter(|_| *has_surged) {
                    Some(instance) => self.scaling.terminate(moto, instance)?,
                    None if old.is_empty() => {}
                    None => self.scaling.surge(moto)?,
                }
                old.truncate(old.len().saturating_sub(usize::from(*has_surged)));
                *has_surged = !*has_surged;
            }
        }
        if matches!(work, Work::Replace { old, .. } if !old.is_empty()) {
            self.enter("UPDATING");
            return Ok(());
        }
        shown["status"] = "Successful".into();
        // Tags can change while an update runs.
        result["tags"] = self.shown["tags"].take();
        self.shown = result.take();
        self.enter("ACTIVE");
        Ok(())
    }
}
