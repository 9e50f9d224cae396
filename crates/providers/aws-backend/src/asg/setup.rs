//! What one of the Fleet's groups should carry, and what its tags say. There is no I/O here.

use std::collections::BTreeSet;

use aws_sdk_autoscaling::types::{
    InstancesDistribution, LaunchTemplate, LaunchTemplateOverrides, LaunchTemplateSpecification,
    MixedInstancesPolicy,
};
use remuda_aws::spec::{OnAws, SpotStrategy};
use remuda_model::api::{Labels, format_quantity};
use remuda_model::cloud::{Launch, Owned};
use remuda_model::fleet::MachineSpec;
use remuda_model::names;
use remuda_provider::Fault;

use crate::convert::signed;
use crate::facts::{self, LaunchPlace, mark, marks};
use crate::hooks;
use crate::scaling_group::{GroupCreator, GroupMember, ScalingGroup, Setup};
use crate::session::Session;
use crate::tags::{self, AUTOSCALER, discovery_tags};
use crate::template::{Template, machine_tags};

/// A group's tags once it is configured. It is an error if AWS would not take so many.
pub(crate) fn group_tags(
    session: &Session,
    launch: &Launch,
    place: &LaunchPlace,
) -> Result<Labels, Fault> {
    let mut all = if launch.is_autoscaled() {
        autoscaler_tags(&session.cluster.name, launch)
    } else {
        Labels::new()
    };
    all.extend(machine_tags(session, launch));
    let keys = all.keys().filter(|key| !key.starts_with("remuda.dev/"));
    let marks: BTreeSet<_> = keys
        .chain(&launch.settings.target_groups)
        .map(|name| mark(name))
        .collect();

    all.extend(facts::claim(&session.owner, launch, place));
    all.insert(tags::STAMP.to_owned(), launch.stamp());
    tags::set_list(&mut all, tags::MANAGED, marks);
    hooks::claim(&mut all, launch);
    facts::check_count(
        &all,
        launch,
        if launch.is_autoscaled() {
            "tags, labels or taints"
        } else {
            "tags"
        },
    )?;
    Ok(all)
}

/// How Cluster Autoscaler finds a group, and pictures a node while the group has none.
fn autoscaler_tags(cluster: &str, launch: &Launch) -> Labels {
    let mut labels = launch.node_labels();
    // It works out the others, such as zone and instance type, from the group itself.
    let is_known = |key: &str| {
        [
            names::INSTANCE_TYPE,
            names::REGION,
            remuda_aws::catalog::CAPACITY_TYPE,
        ]
        .contains(&key)
    };
    let told = launch.shape.labels.iter().filter(|(key, _)| !is_known(key));
    labels.extend(told.map(|(key, value)| (key.clone(), value.clone())));
    let labels = labels
        .into_iter()
        .map(|(key, value)| (format!("label/{key}"), value));
    let taints = launch.settings.taints.iter();
    let taints = taints.map(|taint| {
        (
            format!("taint/{}", taint.key),
            format!("{}:{}", taint.value, taint.effect),
        )
    });
    let resources = launch
        .shape
        .allocatable
        .iter()
        .filter(|(name, _)| !matches!(*name, "cpu" | "memory"));
    let resources = resources
        .map(|(name, amount)| (format!("resources/{name}"), format_quantity(name, amount)));

    let template = labels
        .chain(taints)
        .chain(resources)
        .map(|(key, value)| (format!("node-template/{key}"), value));
    template
        .map(|(key, value)| (format!("{AUTOSCALER}/{key}"), value))
        .chain(discovery_tags(cluster))
        .filter(|(key, _)| key.len() <= tags::LONGEST_KEY)
        .collect()
}

/// What a group's tags say.
pub(crate) fn owned(group: &ScalingGroup) -> Owned {
    facts::owned(&group.setup.tags, stamp(group))
}

/// A group's stamp, or nothing if it has lost a guard, a tag or a target group since.
pub(crate) fn stamp(group: &ScalingGroup) -> &str {
    let Setup {
        tags,
        target_groups,
        protects_new_members,
        rebalances,
        ..
    } = &group.setup;
    let is_protected =
        *protects_new_members && !group.members.iter().any(GroupMember::lacks_protection);
    let is_guarded = !rebalances && (is_protected || group.origin() == GroupCreator::Managed);
    let present: BTreeSet<_> = tags
        .keys()
        .chain(target_groups)
        .map(|name| mark(name))
        .collect();
    if is_guarded && marks(tags).is_subset(&present) {
        group.tag(tags::STAMP)
    } else {
        ""
    }
}

/// The policy for several instance types or for spot. One type on demand needs none.
pub(crate) fn mix(spec: &MachineSpec, template: &Template) -> Option<MixedInstancesPolicy> {
    let mut seen = BTreeSet::new();
    let types: Vec<_> = spec
        .aws()
        .instance_types
        .iter()
        .filter(|name| seen.insert(*name))
        .collect();
    let distribution =
        InstancesDistribution::builder().on_demand_allocation_strategy("prioritized");
    let distribution = match &spec.aws().spot {
        None if types.len() <= 1 => return None,
        None => distribution
            .on_demand_base_capacity(0)
            .on_demand_percentage_above_base_capacity(100),
        Some(spot) => distribution
            .on_demand_base_capacity(signed(spot.on_demand_base))
            .on_demand_percentage_above_base_capacity(signed(spot.on_demand_percent))
            .set_spot_max_price(spot.max_price.clone())
            .spot_allocation_strategy(match spot.allocation_strategy {
                SpotStrategy::PriceCapacityOptimized => "price-capacity-optimized",
                SpotStrategy::CapacityOptimized => "capacity-optimized",
                SpotStrategy::CapacityOptimizedPrioritized => "capacity-optimized-prioritized",
                SpotStrategy::LowestPrice => "lowest-price",
            }),
    };
    let overrides = types.into_iter().map(|name| {
        LaunchTemplateOverrides::builder()
            .instance_type(name)
            .build()
    });
    let launch = LaunchTemplate::builder()
        .launch_template_specification(specification(template))
        .set_overrides(Some(overrides.collect()));
    let policy = MixedInstancesPolicy::builder().launch_template(launch.build());
    Some(policy.instances_distribution(distribution.build()).build())
}

fn specification(template: &Template) -> LaunchTemplateSpecification {
    LaunchTemplateSpecification::builder()
        .launch_template_id(&template.id)
        .version(&template.version)
        .build()
}

impl Setup {
    /// The template as a request names it, unless a mix does.
    pub(crate) fn plain_request(&self) -> Option<LaunchTemplateSpecification> {
        self.template
            .as_ref()
            .filter(|_| self.mix.is_none())
            .map(specification)
    }

    /// The mix as a request takes it. A reply names the template twice, which a request may not.
    pub(crate) fn mix_request(&self) -> Option<MixedInstancesPolicy> {
        let mut mix = self.mix.clone()?;
        mix.launch_template.as_mut()?.launch_template_specification =
            self.template.as_ref().map(specification);
        Some(mix)
    }
}
