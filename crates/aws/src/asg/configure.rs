//! Creates a group, and brings one to a launch's settings.

use std::collections::BTreeSet;
use std::time::Instant;

use aws_sdk_autoscaling::types::Tag;
use aws_sdk_autoscaling::types::builders::TagBuilder;
use remuda_core::cloud::Launch;
use remuda_core::model::Labels;
use remuda_engine::Fault;

use super::group::{Group, REBALANCE, Setup, Size};
use super::setup::{group_tags, mark, marks, mix};
use super::{Asg, gone};
use crate::account::Account;
use crate::fault::Called;
use crate::template::{self, machine_tags, signed};
use crate::{instances, tags};

const TARGET_GROUPS_PER_CALL: usize = 10;
const PROTECTIONS_PER_CALL: usize = 50;

impl Asg {
    /// Creates a group at size zero, so that nothing launches before it is guarded.
    pub(super) async fn create(&mut self, name: &str, launch: &Launch, zone: &str, max: u32) -> Result<Group, Fault> {
        let Some(subnets) = launch.generation.pins.subnets.get(zone).filter(|subnets| !subnets.is_empty()) else {
            return Err(Fault::Fatal(format!("pool {} has no subnet in {zone}; change zones or subnets", launch.pool)));
        };
        let wanted = self.wanted(launch, zone, subnets).await?;
        // AWS refuses a maximum below the on-demand base.
        let max = max.max(launch.generation.spec.spot.as_ref().map_or(0, |spot| spot.on_demand_base));
        let mut setup = Setup { rebalances: true, target_groups: BTreeSet::new(), ..wanted.clone() };
        setup.tags.remove(tags::STAMP);
        let call = (self.session.aws.scaling_once.create_auto_scaling_group())
            .auto_scaling_group_name(name)
            .set_launch_template(setup.plain_request())
            .set_mixed_instances_policy(setup.mix_request())
            .vpc_zone_identifier(subnets.join(","))
            .min_size(0)
            .desired_capacity(0)
            .max_size(signed(max))
            .new_instances_protected_from_scale_in(true)
            .set_tags(Some(tag_requests(name, &setup.tags)));
        call.send().await.called("autoscaling:CreateAutoScalingGroup")?;

        let mut group =
            Group { name: name.to_owned(), size: Size { max, ..Size::default() }, setup, ..Group::default() };
        self.recent.created(&group, Instant::now());
        self.converge(&mut group, launch, wanted).await?;
        Ok(group)
    }

    pub(super) async fn configure(&mut self, launch: &Launch, name: &str) -> Result<(), Fault> {
        let mut group = self.read(name).await?.filter(|group| !group.is_deleting).ok_or_else(|| gone(name))?;
        self.check_owned(&group)?;
        self.mend(&mut group, launch).await
    }

    /// Configures a group that has just been read.
    pub(super) async fn mend(&mut self, group: &mut Group, launch: &Launch) -> Result<(), Fault> {
        if (group.tag(tags::POOL), group.tag(tags::GENERATION)) != (&launch.pool, &launch.generation.name) {
            return Err(Fault::Fatal(format!(
                "group {} does not hold generation {} of pool {}, so it is left alone",
                group.name, launch.generation.name, launch.pool
            )));
        }
        let subnets = tags::list(&group.setup.tags, tags::SUBNETS);
        let wanted = self.wanted(launch, group.tag(tags::ZONE), &subnets).await?;
        self.converge(group, launch, wanted).await
    }

    async fn wanted(&self, launch: &Launch, zone: &str, subnets: &[String]) -> Result<Setup, Fault> {
        let tags = group_tags(&self.session, launch, zone, subnets)?;
        let template = Box::pin(template::ensure(&self.session, launch)).await?;
        Ok(Setup {
            tags,
            target_groups: launch.settings.target_groups.iter().cloned().collect(),
            mix: mix(&launch.generation.spec, &template),
            template: Some(template),
            protects_new_members: true,
            rebalances: false,
        })
    }

    /// Writes the differences. Whatever is cut short leaves no stamp, and a record of all that the pool has set.
    async fn converge(&mut self, group: &mut Group, launch: &Launch, wanted: Setup) -> Result<(), Fault> {
        let aws = &self.session.aws;
        let set_before = marks(&group.setup.tags);
        let is_dropped = |name: &&String| set_before.contains(&mark(name));
        let dropped_targets = group.setup.target_groups.difference(&wanted.target_groups);
        let dropped_targets: Vec<_> = dropped_targets.filter(is_dropped).cloned().collect();

        let mut tags = group.setup.tags.clone();
        tags.remove(tags::STAMP);
        tags::set_list(&mut tags, tags::MANAGED, set_before.union(&marks(&wanted.tags)));
        write_tags(aws, group, tags.clone()).await?;

        guard(aws, group).await?;
        if group.setup.template != wanted.template || !group.setup.protects_new_members {
            let call = (aws.scaling.update_auto_scaling_group().auto_scaling_group_name(&group.name))
                .set_launch_template(wanted.plain_request())
                .set_mixed_instances_policy(wanted.mix_request())
                .new_instances_protected_from_scale_in(true);
            call.send().await.called("autoscaling:UpdateAutoScalingGroup")?;
        }
        write_target_groups(aws, group, &wanted.target_groups, &dropped_targets).await?;
        // Read after the template has changed, so that no machine launches with the old tags unseen.
        let machines = instances::of_group(aws, &group.name).await?;
        // A change that was cut short may have tagged machines and not the group.
        let keys: BTreeSet<_> = machines.iter().flat_map(|it| it.tags.keys()).chain(group.setup.tags.keys()).collect();
        let unwanted = keys.into_iter().filter(|key| !wanted.tags.contains_key(*key));
        let dropped_keys: Vec<_> = unwanted.filter(is_dropped).cloned().collect();
        instances::retag(aws, &machines, &machine_tags(&self.session, launch), &dropped_keys).await?;

        tags.retain(|key, _| !dropped_keys.contains(key));
        tags::set_list(&mut tags, tags::MANAGED, marks(&wanted.tags));
        tags.extend(wanted.tags);
        write_tags(aws, group, tags.clone()).await?;

        group.setup = Setup { tags, target_groups: group.setup.target_groups.clone(), ..wanted };
        self.recent.configured(group, Instant::now());
        Ok(())
    }
}

/// Stops AWS from choosing machines to terminate.
async fn guard(aws: &Account, group: &mut Group) -> Result<(), Fault> {
    suspend_rebalancing(aws, group).await?;
    let exposed: Vec<_> = group.members.iter().filter(|it| it.lacks_protection()).map(|it| it.id.clone()).collect();
    for batch in exposed.chunks(PROTECTIONS_PER_CALL) {
        let call = aws.scaling.set_instance_protection().auto_scaling_group_name(&group.name);
        let call = call.set_instance_ids(Some(batch.to_vec())).protected_from_scale_in(true);
        call.send().await.called("autoscaling:SetInstanceProtection")?;
    }
    Ok(())
}

/// Suspends AZRebalance, unless it is suspended.
pub(super) async fn suspend_rebalancing(aws: &Account, group: &mut Group) -> Result<(), Fault> {
    if group.setup.rebalances {
        let call = aws.scaling.suspend_processes().auto_scaling_group_name(&group.name).scaling_processes(REBALANCE);
        call.send().await.called("autoscaling:SuspendProcesses")?;
        group.setup.rebalances = false;
    }
    Ok(())
}

async fn write_target_groups(
    aws: &Account,
    group: &mut Group,
    wanted: &BTreeSet<String>,
    dropped: &[String],
) -> Result<(), Fault> {
    let added: Vec<_> = wanted.difference(&group.setup.target_groups).cloned().collect();
    for batch in added.chunks(TARGET_GROUPS_PER_CALL) {
        let call = aws.scaling.attach_load_balancer_target_groups().auto_scaling_group_name(&group.name);
        let call = call.set_target_group_arns(Some(batch.to_vec()));
        call.send().await.called("autoscaling:AttachLoadBalancerTargetGroups")?;
    }
    for batch in dropped.chunks(TARGET_GROUPS_PER_CALL) {
        let call = aws.scaling.detach_load_balancer_target_groups().auto_scaling_group_name(&group.name);
        let call = call.set_target_group_arns(Some(batch.to_vec()));
        call.send().await.called("autoscaling:DetachLoadBalancerTargetGroups")?;
    }
    group.setup.target_groups.extend(added);
    group.setup.target_groups.retain(|arn| !dropped.contains(arn));
    Ok(())
}

/// Makes a group's tags these. Deletions come first, to leave room.
async fn write_tags(aws: &Account, group: &mut Group, tags: Labels) -> Result<(), Fault> {
    let (name, before) = (&group.name, &group.setup.tags);
    let dropped: Vec<_> =
        before.keys().filter(|key| !tags.contains_key(*key)).map(|it| tag(name, it).build()).collect();
    if !dropped.is_empty() {
        aws.scaling.delete_tags().set_tags(Some(dropped)).send().await.called("autoscaling:DeleteTags")?;
    }
    let mut changed = tags.clone();
    changed.retain(|key, value| before.get(key) != Some(value));
    if !changed.is_empty() {
        let call = aws.scaling.create_or_update_tags().set_tags(Some(tag_requests(name, &changed)));
        call.send().await.called("autoscaling:CreateOrUpdateTags")?;
    }
    group.setup.tags = tags;
    Ok(())
}

/// None is propagated: machines get theirs from the template, which reaches volumes too.
fn tag_requests(group: &str, tags: &Labels) -> Vec<Tag> {
    tags.iter().map(|(key, value)| tag(group, key).value(value).propagate_at_launch(false).build()).collect()
}

fn tag(group: &str, key: &str) -> TagBuilder {
    Tag::builder().resource_type("auto-scaling-group").resource_id(group).key(key)
}
