//! Workflows, one action in each round. An image whose URL holds `broken` fails on every server.

use serde_json::{Value, json};

use super::server::Phase;
use super::{NAMESPACE, Outcome, Quirk, State, TEMPLATE, WORKFLOW};
use crate::Instance;
use crate::object::{items, name, text};

impl State {
    pub(super) fn run_workflow(&mut self, workflow: &Value, hardware: &Value) -> Outcome {
        let id = name(hardware);
        let spec = &workflow["spec"];
        let is_old = self.server(id).quirks.contains(&Quirk::OldStates);
        let (field, prefix) = if is_old {
            ("status", "STATE_")
        } else {
            ("state", "")
        };
        let state = |name: &str| json!(format!("{prefix}{name}"));
        let mut status = workflow["status"].clone();
        if status.is_null() && !is_old {
            // The controller's cache may lack the Template at first.
            return self.set_status(WORKFLOW, workflow, json!({"templateRendering": "failed"}));
        }
        if status["state"].is_null() {
            let template = self
                .api
                .get(
                    TEMPLATE,
                    &format!("{NAMESPACE}/{}", text(&spec["templateRef"])),
                )
                .ok_or("no Template")?;
            let data: Value = serde_saphyr::from_str(text(&template["spec"]["data"]))?;
            let action = |object: &Value| json!({"id": object["name"], "name": object["name"], "environment": object["environment"], field: state("PENDING")});
            let actions = Value::from_iter(items(&data["tasks"][0]["actions"]).iter().map(action));
            let worker = &spec["hardwareMap"]["device_1"];
            let task = json!({"id": "0", "name": data["tasks"][0]["name"], "worker": worker, "agentID": worker, "actions": actions});
            status = json!({"state": state("PENDING"), "tasks": [task]});
            if !is_old {
                status["templateRendering"] = "successful".into();
            }
            if self.server(id).quirks.remove(&Quirk::LosesARace) {
                let why = "error setting allowPXE to true: the object has been modified";
                status["state"] = state("FAILED");
                status["conditions"] = json!([{"message": why}]);
            } else if spec["bootOptions"]["isoURL"].is_string() {
                self.netboot(hardware);
            }
            return self.set_status(WORKFLOW, workflow, status);
        }
        let is_for_it =
            spec["hardwareMap"]["device_1"] == hardware["spec"]["interfaces"][0]["dhcp"]["mac"];
        let actions = items(&workflow["status"]["tasks"][0]["actions"]);
        let server = self.server(id);
        let is_open =
            is_for_it && server.phase == Phase::Installer && status["state"] != state("FAILED");
        let Some(at) = actions
            .iter()
            .position(|action| action[field] != state("SUCCESS"))
            .filter(|_| is_open)
        else {
            return Ok(());
        };
        if server.job_began.is_some() && at == 0 && actions[at][field] == state("PENDING") {
            self.violations.insert(format!(
                "{id} ran an action while its BMC was about to switch it off"
            ));
        }
        let server = self.server(id);
        let image = actions[at]["environment"]["IMG_URL"].as_str();
        let is_last = at + 1 == actions.len();
        let (of_action, of_workflow) = match image {
            _ if actions[at][field] == state("PENDING") => ("RUNNING", "RUNNING"),
            Some(image) if image.contains("broken") || server.quirks.contains(&Quirk::BadDisk) => {
                ("FAILED", "FAILED")
            }
            _ if is_last && server.quirks.contains(&Quirk::Kexec) => ("RUNNING", "RUNNING"),
            _ => ("SUCCESS", if is_last { "SUCCESS" } else { "RUNNING" }),
        };
        status["tasks"][0]["actions"][at][field] = state(of_action);
        status["state"] = state(of_workflow);
        self.set_status(WORKFLOW, workflow, status)?;
        if let Some(image) = image.filter(|_| of_action == "SUCCESS") {
            self.server(id).image = image.to_owned();
            self.installs.push(Instance {
                id: id.to_owned(),
                image: image.to_owned(),
                ..Instance::default()
            });
        }
        if is_last && actions[at][field] == state("RUNNING") && of_action != "FAILED" {
            self.server(id).phase = Phase::Joining;
        }
        Ok(())
    }
}
