//! Where Auto Scaling differs from moto: it keeps what an update leaves out, and checks a template that one names.

use serde_json::{Value, json};

use super::nodegroups::flatten;
use super::{Call, Front, Proxy, faults};
use crate::aws::client::{AwsError, Reply, Request};
use crate::form;
use crate::object::text;

impl Front {
    /// Makes DescribeInstanceRefreshes show a running one in these groups alone.
    pub fn refresh_instances_of(&self, groups: &[&str]) {
        self.state.lock().unwrap().refreshing =
            groups.iter().map(|name| (*name).to_owned()).collect();
    }

    /// Makes DescribeImages leave an image out, and Auto Scaling refuse a launch template that has it.
    pub fn withdraw_image(&self, id: &str) {
        self.state.lock().unwrap().withdrawn.push(id.to_owned());
    }
}

impl Proxy {
    /// Answers a call that moto would get wrong, if it is one.
    pub(super) fn serve_groups(&self, call: &Call) -> Result<Option<Reply>, AwsError> {
        let withdrawn = self.state.lock().unwrap().withdrawn.clone();
        let is_withdrawn = |image: &str| withdrawn.iter().any(|withdrawn| withdrawn == image);
        let template = call
            .params
            .iter()
            .find(|(key, _)| key.ends_with(".LaunchTemplateId"));
        Ok(match (call.action.as_str(), template) {
            ("DescribeImages", _) if call.param("ImageId.1").is_some_and(is_withdrawn) => {
                Some(Reply::ec2(&call.action, "<imagesSet/>"))
            }
            ("CreateAutoScalingGroup" | "UpdateAutoScalingGroup", Some((_, id)))
                if !withdrawn.is_empty() =>
            {
                let found = self.moto.try_query(
                    "ec2",
                    "DescribeLaunchTemplateVersions",
                    &[("LaunchTemplateId", id)],
                )?;
                let refusal = "You must use a valid fully-formed launch template. The image id does not exist";
                is_withdrawn(text(
                    &found["launchTemplateVersionSet"][0]["launchTemplateData"]["imageId"],
                ))
                .then(|| faults::error("autoscaling", 400, "ValidationError", refusal))
            }
            ("DescribeInstanceRefreshes", _) => {
                let group = call
                    .param("AutoScalingGroupName")
                    .unwrap_or_default()
                    .to_owned();
                let is_running = self.state.lock().unwrap().refreshing.contains(&group);
                let status = if is_running {
                    "InProgress"
                } else {
                    "Successful"
                };
                let refresh = format!("<member><Status>{status}</Status></member>");
                Some(Reply::query(
                    &call.action,
                    &format!("<InstanceRefreshes>{refresh}</InstanceRefreshes>"),
                ))
            }
            ("DescribeNotificationConfigurations", _) => {
                Some(Reply::query(&call.action, "<NotificationConfigurations/>"))
            }
            _ => None,
        })
    }

    /// The request with the mixed instances policy that moto would otherwise forget.
    pub(super) fn restate(&self, call: &Call, request: &Request) -> Result<Request, AwsError> {
        let mut request = request.clone();
        if call.action == "CreateLaunchTemplateVersion" {
            // moto cannot launch from a later version that has user data, be that empty.
            let fields = request
                .body
                .split('&')
                .filter(|field| *field != "LaunchTemplateData.UserData=");
            request.body = Vec::from_iter(fields).join("&");
        }
        if call.action != "UpdateAutoScalingGroup"
            || call.params.keys().any(|key| key.contains("LaunchTemplate"))
        {
            return Ok(request);
        }
        let mut mix = self.group_in(call)?["MixedInstancesPolicy"].clone();
        let mut more = Vec::new();
        if let Some(launch) = mix.get_mut("LaunchTemplate") {
            launch["LaunchTemplateSpecification"]["LaunchTemplateName"].take();
            launch["Overrides"] = json!({"member": launch["Overrides"].take()});
            flatten("MixedInstancesPolicy", &mix, &mut more);
        }
        for (key, value) in &more {
            request.body += &format!("&{}", form::encode([(key.as_str(), value.as_str())]));
        }
        Ok(request)
    }

    fn group_in(&self, call: &Call) -> Result<Value, AwsError> {
        let name = [(
            "AutoScalingGroupNames.member.1",
            call.param("AutoScalingGroupName").unwrap_or_default(),
        )];
        let found = self
            .moto
            .try_query("autoscaling", "DescribeAutoScalingGroups", &name)?;
        Ok(found["AutoScalingGroups"][0].clone())
    }
}
