//! What a foreign group sets that a pool would lose by taking its nodes over.

use remuda_core::cloud::ForeignSetting;
use remuda_core::model::Labels;
use remuda_engine::Fault;

use super::group::{Group, Origin};
use crate::account::Account;
use crate::fault::Called;
use crate::template::Version;
use crate::{profile, tags};

/// EKS puts these on the group under every managed node group.
const EKS_HOOKS: &[&str] = &["Launch-LC-Hook", "Terminate-LC-Hook"];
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
    let hooks = hooks.lifecycle_hooks().iter().filter_map(|hook| hook.lifecycle_hook_name());
    settings.add("lifecycle hook", hooks.filter(|name| !EKS_HOOKS.contains(name)));

    let pages = scaling.describe_policies().auto_scaling_group_name(name).into_paginator();
    let policies = pages.items().send().try_collect().await.called("autoscaling:DescribePolicies")?;
    settings.add("scaling policy", policies.iter().filter_map(|policy| policy.policy_name()));

    let pages = scaling.describe_scheduled_actions().auto_scaling_group_name(name).into_paginator();
    let actions = pages.items().send().try_collect().await.called("autoscaling:DescribeScheduledActions")?;
    settings.add("scheduled action", actions.iter().filter_map(|action| action.scheduled_action_name()));

    if let Some(template) = &group.setup.template
        && let Some(version) = Version::get(aws, &template.id, &template.version).await?
    {
        settings.add_template(&version, root_device, group.origin() == Origin::Managed);
    }
    let Settings(mut all) = settings;
    all.sort_by(|a, b| (&a.field, &a.value).cmp(&(&b.field, &b.value)));
    all.dedup();
    Ok(all)
}

impl Settings {
    fn add(&mut self, field: &str, values: impl IntoIterator<Item = impl ToString>) {
        let setting = |value: String| ForeignSetting { field: field.to_owned(), value };
        self.0.extend(values.into_iter().map(|value| setting(value.to_string())));
    }

    fn add_tags(&mut self, tags: &Labels) {
        for (key, value) in tags.iter().filter(|(key, _)| !tags::is_system(key)) {
            self.add(&format!("tags.{key}"), [value]);
        }
    }

    fn add_group(&mut self, Group { setup, extras, .. }: &Group) {
        self.add_tags(&setup.tags);
        self.add("targetGroups", &setup.target_groups);
        self.add("classic load balancer", &extras.load_balancers);
        self.add("VPC Lattice target group", &extras.lattice_targets);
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

    /// A managed node group's template is EKS's copy, with a profile and user data of EKS's own.
    fn add_template(&mut self, version: &Version, root_device: Option<&str>, is_managed: bool) {
        self.add_tags(&version.machine_tags());
        self.add("keyPair", version.key_pair());
        self.add("securityGroups", version.security_groups());
        self.add("instanceProfile", version.profile().filter(|_| !is_managed).map(profile::name_in));
        let devices = version.data.block_device_mappings().iter().filter(|it| it.ebs().is_some());
        let devices = devices.filter_map(|mapping| mapping.device_name());
        self.add("volumes", devices.filter(|it| Some(*it) != root_device && !USUAL_ROOT_DEVICES.contains(it)));
        self.add("spot", version.asks_for_spot().then_some("{onDemandPercent: 0}"));
        let user_data = if is_managed { "EKS's, and any in its launch template" } else { "present" };
        self.add("user data", version.has_user_data().then_some(user_data));
    }
}
