//! What a foreign group sets that a pool would lose by taking its nodes over.

use aws_sdk_ec2::types::ResponseLaunchTemplateData;
use remuda_core::cloud::ForeignSetting;
use remuda_core::model::Labels;
use remuda_engine::Fault;

use super::group::Group;
use crate::account::Account;
use crate::fault::Called;
use crate::template::Template;
use crate::{profile, tags};

/// Tags that AWS, EKS, Kubernetes' controllers or remuda set for their own use.
const SYSTEM_TAGS: &[&str] = &["aws:", "eks:", "kubernetes.io/", "k8s.io/", "KubernetesCluster", "remuda.dev/"];
const USUAL_ROOT_DEVICES: &[&str] = &["/dev/xvda", "/dev/sda1"];

#[derive(Default)]
struct Settings(Vec<ForeignSetting>);

/// Reads a group's settings. `root_device` is that of one of its machines.
pub async fn settings(aws: &Account, group: &Group, root_device: Option<&str>) -> Result<Vec<ForeignSetting>, Fault> {
    let (scaling, name) = (&aws.scaling, &group.name);
    let mut settings = Settings::default();
    settings.add_group(group);

    let hooks = scaling.describe_lifecycle_hooks().auto_scaling_group_name(name).send().await;
    let hooks = hooks.called("autoscaling:DescribeLifecycleHooks")?;
    settings.add("lifecycle hook", hooks.lifecycle_hooks().iter().filter_map(|hook| hook.lifecycle_hook_name()));

    let pages = scaling.describe_policies().auto_scaling_group_name(name).into_paginator();
    let policies = pages.items().send().try_collect().await.called("autoscaling:DescribePolicies")?;
    settings.add("scaling policy", policies.iter().filter_map(|policy| policy.policy_name()));

    let pages = scaling.describe_scheduled_actions().auto_scaling_group_name(name).into_paginator();
    let actions = pages.items().send().try_collect().await.called("autoscaling:DescribeScheduledActions")?;
    settings.add("scheduled action", actions.iter().filter_map(|action| action.scheduled_action_name()));

    if let Some(template) = &group.setup.template
        && let Some(data) = template_data(aws, template).await?
    {
        settings.add_template(&data, root_device);
    }
    let Settings(mut all) = settings;
    all.sort_by(|a, b| (&a.field, &a.value).cmp(&(&b.field, &b.value)));
    all.dedup();
    Ok(all)
}

/// `None` if the template has been deleted, which a group outlives.
async fn template_data(aws: &Account, template: &Template) -> Result<Option<ResponseLaunchTemplateData>, Fault> {
    let call = aws.ec2.describe_launch_template_versions().launch_template_id(&template.id).versions(&template.version);
    let reply = call.send().await.called_unless("ec2:DescribeLaunchTemplateVersions", &["InvalidLaunchTemplate"])?;
    Ok(reply.and_then(|reply| reply.launch_template_versions?.pop()?.launch_template_data))
}

impl Settings {
    fn add(&mut self, field: &str, values: impl IntoIterator<Item = impl ToString>) {
        let setting = |value: String| ForeignSetting { field: field.to_owned(), value };
        self.0.extend(values.into_iter().map(|value| setting(value.to_string())));
    }

    fn add_tags(&mut self, tags: &Labels) {
        for (key, value) in tags.iter().filter(|(key, _)| !SYSTEM_TAGS.iter().any(|prefix| key.starts_with(prefix))) {
            self.add(&format!("tags.{key}"), [value]);
        }
    }

    fn add_group(&mut self, Group { setup, extras, .. }: &Group) {
        self.add_tags(&setup.tags);
        self.add("targetGroups", &setup.target_groups);
        self.add("classic load balancer", &extras.load_balancers);
        self.add("launch configuration", &extras.launch_configuration);
        self.add("placement group", &extras.placement_group);
        self.add("max instance lifetime", extras.max_lifetime_seconds.map(|seconds| format!("{seconds}s")));
        self.add("warm pool", extras.warm_pool_min.map(|min| format!("at least {min}")));
        if let Some(mix) = setup.mix.as_ref().and_then(|mix| mix.instances_distribution())
            && let Some(percent) = mix.on_demand_percentage_above_base_capacity().filter(|percent| *percent < 100)
        {
            let base = mix.on_demand_base_capacity().unwrap_or(0);
            self.add("spot", [format!("{{onDemandBase: {base}, onDemandPercent: {percent}}}")]);
        }
    }

    fn add_template(&mut self, data: &ResponseLaunchTemplateData, root_device: Option<&str>) {
        for specification in data.tag_specifications() {
            if specification.resource_type().is_some_and(|it| matches!(it.as_str(), "instance" | "volume")) {
                self.add_tags(&tags::from_ec2(specification.tags()));
            }
        }
        self.add("keyPair", data.key_name().filter(|name| !name.is_empty()));
        let on_interfaces = data.network_interfaces().iter().flat_map(|interface| interface.groups());
        self.add("securityGroups", data.security_group_ids().iter().chain(data.security_groups()).chain(on_interfaces));
        let profile = data.iam_instance_profile().and_then(|profile| profile.name().or(profile.arn()));
        self.add("instanceProfile", profile.map(profile::name_in));
        let devices = data.block_device_mappings().iter().filter(|it| it.ebs().is_some());
        let devices = devices.filter_map(|mapping| mapping.device_name());
        self.add("volumes", devices.filter(|it| Some(*it) != root_device && !USUAL_ROOT_DEVICES.contains(it)));
        let market = data.instance_market_options().and_then(|options| options.market_type());
        self.add("spot", market.filter(|market| market.as_str() == "spot").map(|_| "{onDemandPercent: 0}"));
        // Its content often holds secrets.
        self.add("user data", data.user_data().filter(|data| !data.is_empty()).map(|_| "present"));
    }
}
