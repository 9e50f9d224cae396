//! Target groups. Auto Scaling registers a member once, and knows nothing of Nodes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Call, Front, Proxy, faults};
use crate::aws::client::{AwsError, Reply};
use crate::object::{items, text};

const PORT: &str = "80";

type Verdict = Box<dyn Fn(&str) -> bool + Send>;

#[derive(Default)]
pub(super) struct Targets {
    /// By target group.
    deregistered: BTreeMap<String, BTreeSet<String>>,
    is_healthy: Option<Verdict>,
    replaced: Vec<String>,
}

impl Front {
    /// Asks this whether a registered instance passes its health checks. Until then, all do.
    pub fn check_targets_with(&self, is_healthy: impl Fn(&str) -> bool + Send + 'static) {
        self.state.lock().unwrap().targets.is_healthy = Some(Box::new(is_healthy));
    }

    /// The instances that are registered in a target group.
    pub fn targets_of(&self, arn: &str) -> BTreeSet<String> {
        let reply = self.query(
            "elasticloadbalancing",
            "DescribeTargetHealth",
            &[("TargetGroupArn", arn)],
        );
        let registered = items(&reply["TargetHealthDescriptions"]).iter();
        let registered = registered.filter(|object| object["TargetHealth"]["State"] != "draining");
        registered
            .map(|object| text(&object["Target"]["Id"]).to_owned())
            .collect()
    }

    /// The instances that their groups replaced, because they left a target group while its health counted.
    pub fn replaced_targets(&self) -> Vec<String> {
        self.state.lock().unwrap().targets.replaced.clone()
    }
}

impl Proxy {
    /// Answers a call about targets, if it is one.
    pub(super) fn serve_targets(&self, call: &Call) -> Result<Option<Reply>, AwsError> {
        let action = call.action.as_str();
        if ![
            "DescribeTargetHealth",
            "DeregisterTargets",
            "RegisterTargets",
        ]
        .contains(&action)
        {
            return Ok(None);
        }
        let arn = call.param("TargetGroupArn").unwrap_or_default();
        if self
            .moto
            .try_query(
                "elasticloadbalancing",
                "DescribeTargetGroups",
                &[("TargetGroupArns.member.1", arn)],
            )
            .is_err()
        {
            return Ok(Some(faults::error(
                &call.service,
                400,
                "TargetGroupNotFound",
                "No such target group",
            )));
        }
        let groups = self
            .moto
            .try_query("autoscaling", "DescribeAutoScalingGroups", &[])?;
        let attached = items(&groups["AutoScalingGroups"]).iter();
        let attached = attached.filter(|group| {
            items(&group["TargetGroupARNs"])
                .iter()
                .any(|object| object == arn)
        });
        let members = attached.flat_map(|group| {
            items(&group["Instances"])
                .iter()
                .map(move |instance| (text(&instance["InstanceId"]), group))
        });
        let members: BTreeMap<&str, &Value> = members.collect();

        let targets = &mut self.state.lock().unwrap().targets;
        let deregistered = targets.deregistered.entry(arn.to_owned()).or_default();
        for (_, id) in call
            .params
            .iter()
            .filter(|(key, _)| key.starts_with("Targets.") && key.ends_with(".Id"))
        {
            let Some(group) = members.get(id.as_str()) else {
                return Ok(Some(faults::error(
                    &call.service,
                    400,
                    "InvalidTarget",
                    "No such target",
                )));
            };
            if action == "RegisterTargets" {
                deregistered.remove(id);
            } else if action == "DeregisterTargets"
                && deregistered.insert(id.clone())
                && checks_targets(group)
            {
                let params = [
                    ("InstanceId", id.as_str()),
                    ("ShouldDecrementDesiredCapacity", "false"),
                ];
                self.moto.try_query(
                    "autoscaling",
                    "TerminateInstanceInAutoScalingGroup",
                    &params,
                )?;
                targets.replaced.push(id.clone());
            }
        }
        let describe = |id: &&str| {
            let health = match targets.is_healthy.as_ref().is_none_or(|check| check(id)) {
                _ if deregistered.contains(*id) => "<State>draining</State>",
                true => "<State>healthy</State>",
                false => "<State>unhealthy</State><Description>Health checks failed</Description>",
            };
            format!(
                "<member><Target><Id>{id}</Id><Port>{PORT}</Port></Target><TargetHealth>{health}</TargetHealth></member>"
            )
        };
        let described: String = members.keys().map(describe).collect();
        let result = format!("<TargetHealthDescriptions>{described}</TargetHealthDescriptions>");
        Ok(Some(Reply::query(action, &result)))
    }
}

fn checks_targets(group: &Value) -> bool {
    let is_suspended = items(&group["SuspendedProcesses"])
        .iter()
        .any(|process| process["ProcessName"] == "HealthCheck");
    text(&group["HealthCheckType"]).contains("ELB") && !is_suspended
}
