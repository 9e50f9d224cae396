//! Creates a group, and brings one to a launch's settings.

use std::collections::BTreeSet;
use std::time::Instant;

use aws_sdk_autoscaling::types::Tag;
use aws_sdk_autoscaling::types::builders::TagBuilder;
use remuda_aws::spec::OnAws;
use remuda_model::api::Labels;
use remuda_model::cloud::Launch;
use remuda_model::ids::ZoneSet;
use remuda_provider::Fault;

use super::Asg;
use super::setup::{group_tags, mix, owned};
use crate::account::Account;
use crate::convert::signed;
use crate::facts::{self, LaunchPlace, gone, mark, marks};
use crate::fault::Called;
use crate::scaling_group::{GroupCreator, GroupSize, ScalingGroup, Setup};
use crate::session::Session;
use crate::settings::group::{self, GroupSetting, REBALANCE};
use crate::tags::{self, discovery_tags};
use crate::template::{self, machine_tags, store};
use crate::{hooks, inherit, instances};

const TARGET_GROUPS_PER_CALL: usize = 10;
const PROTECTIONS_PER_CALL: usize = 50;
/// The API states no limit, but eksctl keeps to this one.
const TAGS_PER_CALL: usize = 25;

impl Asg {
    /// Creates a group at size zero, so that nothing launches before it is guarded.
    pub(super) async fn create(
        &mut self,
        name: &str,
        launch: &Launch,
        zone: &ZoneSet,
        max: u32,
    ) -> Result<ScalingGroup, Fault> {
        let place = LaunchPlace::of(launch, zone)?;
        let inheritance = Box::pin(inherit::ensure(&self.session, launch)).await?;
        let wanted = self.wanted(launch, &place, None).await?;
        // AWS refuses a maximum below the on-demand base.
        let max = max.max(
            launch
                .generation
                .spec
                .aws()
                .spot
                .as_ref()
                .map_or(0, |spot| spot.on_demand_base),
        );
        let mut setup = Setup {
            rebalances: true,
            target_groups: BTreeSet::new(),
            ..wanted.clone()
        };
        setup.tags.remove(tags::STAMP);
        let call = (self.session.aws.scaling_once.create_auto_scaling_group())
            .auto_scaling_group_name(name)
            .set_launch_template(setup.plain_request())
            .set_mixed_instances_policy(setup.mix_request())
            .vpc_zone_identifier(place.subnet_ids().join(","))
            .min_size(0)
            .desired_capacity(0)
            .max_size(signed(max))
            .new_instances_protected_from_scale_in(true)
            .set_tags(Some(tag_requests(name, &setup.tags, &Labels::new())));
        let call = inheritance
            .group
            .iter()
            .fold(call, |call, setting| setting.add_to(call));
        call.send()
            .await
            .called("autoscaling:CreateAutoScalingGroup")?;

        let mut group = ScalingGroup {
            name: name.to_owned(),
            size: GroupSize {
                max,
                ..GroupSize::default()
            },
            setup,
            ..ScalingGroup::default()
        };
        self.recent.created(&group, Instant::now());
        self.converge(&mut group, launch, wanted).await?;
        Ok(group)
    }

    pub(super) async fn configure(&mut self, launch: &Launch, name: &str) -> Result<(), Fault> {
        let mut group = self
            .read(name)
            .await?
            .filter(|group| !group.is_deleting)
            .ok_or_else(|| gone(name))?;
        self.check_owned(&group)?;
        self.reconfigure(&mut group, launch).await
    }

    /// Configures a group that has just been read.
    pub(super) async fn reconfigure(
        &mut self,
        group: &mut ScalingGroup,
        launch: &Launch,
    ) -> Result<(), Fault> {
        facts::check_holds(&group.name, &owned(group), launch)?;
        let place = LaunchPlace::read(&group.setup.tags);
        self.apply_settings(group, launch, &place).await
    }

    /// Configures a group that is known to hold the launch's generation.
    pub(crate) async fn apply_settings(
        &mut self,
        group: &mut ScalingGroup,
        launch: &Launch,
        place: &LaunchPlace,
    ) -> Result<(), Fault> {
        let is_own =
            group.origin() == GroupCreator::Own && launch.generation.spec.backend == super::NAME;
        let wanted = self
            .wanted(launch, place, Some(&group.setup).filter(|_| !is_own))
            .await?;
        self.converge(group, launch, wanted).await
    }

    /// `kept` is the setup of a group that keeps its own template.
    async fn wanted(
        &self,
        launch: &Launch,
        place: &LaunchPlace,
        kept: Option<&Setup>,
    ) -> Result<Setup, Fault> {
        let tags = group_tags(&self.session, launch, place)?;
        let (template, mix) = match kept {
            Some(setup) => (setup.template.clone(), setup.mix.clone()),
            None => {
                let template = Box::pin(template::ensure(&self.session, launch)).await?;
                (
                    Some(template.clone()),
                    mix(&launch.generation.spec, &template),
                )
            }
        };
        let is_managed = GroupCreator::of(&tags) == GroupCreator::Managed;
        Ok(Setup {
            tags,
            target_groups: launch.settings.target_groups.iter().cloned().collect(),
            mix,
            template,
            protects_new_members: !is_managed
                || kept.is_some_and(|setup| setup.protects_new_members),
            rebalances: false,
        })
    }

    /// Writes the differences. Whatever is cut short leaves no stamp, and a record of all that the pool has set.
    async fn converge(
        &mut self,
        group: &mut ScalingGroup,
        launch: &Launch,
        wanted: Setup,
    ) -> Result<(), Fault> {
        let aws = &self.session.aws;
        let set_before = marks(&group.setup.tags);
        // EKS and eksctl offer their groups to an autoscaler, which must not move a pool of a fixed size.
        let offered = discovery_tags(&self.session.cluster.name).map(|(key, _)| key);
        let is_offer = |key: &String| group.origin() != GroupCreator::Own && offered.contains(key);
        let offers: Vec<String> = group
            .setup
            .tags
            .keys()
            .filter(|key| is_offer(key))
            .cloned()
            .collect();
        let is_dropped = |name: &&String| set_before.contains(&mark(name)) || offers.contains(name);
        let dropped_targets = group.setup.target_groups.difference(&wanted.target_groups);
        let dropped_targets: Vec<_> = dropped_targets.filter(is_dropped).cloned().collect();

        let mut tags = group.setup.tags.clone();
        tags.remove(tags::STAMP);
        // The group under a new managed node group is claimed by its first write.
        tags.extend(self.session.owner.tags(&launch.pool));
        tags.insert(
            tags::BACKEND.to_owned(),
            launch.generation.spec.backend.clone(),
        );
        tags::set_list(
            &mut tags,
            tags::MANAGED,
            set_before.union(&marks(&wanted.tags)),
        );
        hooks::claim(&mut tags, launch);
        // Once a group has machines, what hangs on it is the user's to change.
        let is_new = group.size.desired == 0
            && group.members.is_empty()
            && group.origin() != GroupCreator::Adopted;
        let inherited = if is_new {
            Box::pin(store::of_launch(&self.session, launch))
                .await?
                .group
        } else {
            Vec::new()
        };
        for (key, value) in inherited.iter().filter_map(GroupSetting::tag) {
            tags.entry(key.clone()).or_insert_with(|| value.clone());
        }
        write_tags(&self.session, group, launch, tags.clone()).await?;

        suspend_rebalancing(aws, group).await?;
        Box::pin(group::attach(aws, &group.name, &inherited)).await?;
        Box::pin(hooks::converge(aws, &group.name, launch, &mut tags)).await?;
        if group.origin() != GroupCreator::Managed {
            protect(aws, &group.name, &group.exposed(), true).await?;
        }
        let is_new_template = group.setup.template != wanted.template;
        if is_new_template || group.setup.protects_new_members != wanted.protects_new_members {
            let call = (aws
                .scaling
                .update_auto_scaling_group()
                .auto_scaling_group_name(&group.name))
            .set_launch_template(wanted.plain_request().filter(|_| is_new_template))
            .set_mixed_instances_policy(wanted.mix_request().filter(|_| is_new_template))
            .new_instances_protected_from_scale_in(true);
            call.send()
                .await
                .called("autoscaling:UpdateAutoScalingGroup")?;
        }
        write_target_groups(aws, group, &wanted.target_groups, &dropped_targets).await?;
        // Read after the template has changed, so that no machine launches with the old tags unseen.
        let machines = instances::of_group(aws, &group.name).await?;
        // A change that was cut short may have tagged machines and not the group.
        let keys: BTreeSet<_> = machines
            .iter()
            .flat_map(|instance| instance.tags.keys())
            .chain(group.setup.tags.keys())
            .collect();
        let unwanted = keys
            .into_iter()
            .filter(|key| !wanted.tags.contains_key(*key));
        let dropped_keys: Vec<_> = unwanted.filter(is_dropped).cloned().collect();
        instances::retag(
            aws,
            &machines,
            &machine_tags(&self.session, launch),
            &dropped_keys,
        )
        .await?;

        tags.retain(|key, _| !dropped_keys.contains(key));
        tags::set_list(&mut tags, tags::MANAGED, marks(&wanted.tags));
        tags.extend(wanted.tags);
        write_tags(&self.session, group, launch, tags.clone()).await?;

        group.setup = Setup {
            tags,
            target_groups: group.setup.target_groups.clone(),
            ..wanted
        };
        self.recent.configured(group, Instant::now());
        Ok(())
    }
}

/// Turns scale-in protection on or off for these members.
pub(super) async fn protect(
    aws: &Account,
    group: &str,
    members: &[String],
    protected: bool,
) -> Result<(), Fault> {
    for batch in members.chunks(PROTECTIONS_PER_CALL) {
        let call = aws
            .scaling
            .set_instance_protection()
            .auto_scaling_group_name(group);
        let call = call
            .set_instance_ids(Some(batch.to_vec()))
            .protected_from_scale_in(protected);
        call.send()
            .await
            .called("autoscaling:SetInstanceProtection")?;
    }
    Ok(())
}

/// Suspends AZRebalance, unless it is suspended.
pub(super) async fn suspend_rebalancing(
    aws: &Account,
    group: &mut ScalingGroup,
) -> Result<(), Fault> {
    if group.setup.rebalances {
        let call = aws
            .scaling
            .suspend_processes()
            .auto_scaling_group_name(&group.name)
            .scaling_processes(REBALANCE);
        call.send().await.called("autoscaling:SuspendProcesses")?;
        group.setup.rebalances = false;
    }
    Ok(())
}

/// Resumes a process, if it is suspended.
pub(super) async fn resume(
    aws: &Account,
    group: &ScalingGroup,
    process: &str,
) -> Result<(), Fault> {
    let is_suspended = group.extras.suspended.iter().any(|own| own == process)
        || process == REBALANCE && !group.setup.rebalances;
    if is_suspended {
        let call = aws
            .scaling
            .resume_processes()
            .auto_scaling_group_name(&group.name);
        call.scaling_processes(process)
            .send()
            .await
            .called("autoscaling:ResumeProcesses")?;
    }
    Ok(())
}

async fn write_target_groups(
    aws: &Account,
    group: &mut ScalingGroup,
    wanted: &BTreeSet<String>,
    dropped: &[String],
) -> Result<(), Fault> {
    let added: Vec<_> = wanted
        .difference(&group.setup.target_groups)
        .cloned()
        .collect();
    for batch in added.chunks(TARGET_GROUPS_PER_CALL) {
        let call = aws
            .scaling
            .attach_load_balancer_target_groups()
            .auto_scaling_group_name(&group.name);
        let call = call.set_target_group_arns(Some(batch.to_vec()));
        call.send()
            .await
            .called("autoscaling:AttachLoadBalancerTargetGroups")?;
    }
    for batch in dropped.chunks(TARGET_GROUPS_PER_CALL) {
        let call = aws
            .scaling
            .detach_load_balancer_target_groups()
            .auto_scaling_group_name(&group.name);
        let call = call.set_target_group_arns(Some(batch.to_vec()));
        call.send()
            .await
            .called("autoscaling:DetachLoadBalancerTargetGroups")?;
    }
    group.setup.target_groups.extend(added);
    group
        .setup
        .target_groups
        .retain(|arn| !dropped.contains(arn));
    Ok(())
}

/// Makes a group's tags these. Deletions come first, to leave room.
pub(super) async fn write_tags(
    session: &Session,
    group: &mut ScalingGroup,
    launch: &Launch,
    tags: Labels,
) -> Result<(), Fault> {
    // In remuda's own groups machines get their tags from the template, which reaches volumes too.
    let propagated = if GroupCreator::of(&tags) == GroupCreator::Own {
        Labels::new()
    } else {
        machine_tags(session, launch)
    };
    set_tags(&session.aws, group, tags, &propagated).await
}

/// The same, where the `propagated` ones are to reach new machines.
pub(super) async fn set_tags(
    aws: &Account,
    group: &mut ScalingGroup,
    tags: Labels,
    propagated: &Labels,
) -> Result<(), Fault> {
    let name = &group.name;
    let before = &group.setup.tags;
    let dropped: Vec<_> = before
        .keys()
        .filter(|key| !tags.contains_key(*key))
        .map(|key| tag(name, key).build())
        .collect();
    for batch in dropped.chunks(TAGS_PER_CALL) {
        aws.scaling
            .delete_tags()
            .set_tags(Some(batch.to_vec()))
            .send()
            .await
            .called("autoscaling:DeleteTags")?;
    }
    let mut changed = tags.clone();
    changed.retain(|key, value| before.get(key) != Some(value));
    let mut requests = tag_requests(name, &changed, propagated);
    // The owner's tags go together and first. The stamp vouches for the rest, and so goes last.
    requests.sort_by_key(|tag| {
        tag.key()
            .map(|key| (key == tags::STAMP, !key.starts_with("remuda.dev/")))
    });
    for batch in requests.chunks(TAGS_PER_CALL) {
        let call = aws
            .scaling
            .create_or_update_tags()
            .set_tags(Some(batch.to_vec()));
        call.send().await.called("autoscaling:CreateOrUpdateTags")?;
    }
    group.setup.tags = tags;
    Ok(())
}

fn tag_requests(group: &str, tags: &Labels, propagated: &Labels) -> Vec<Tag> {
    let request = |key, value| {
        tag(group, key)
            .value(value)
            .propagate_at_launch(propagated.contains_key(key))
    };
    tags.iter()
        .map(|(key, value)| request(key.as_str(), value).build())
        .collect()
}

fn tag(group: &str, key: &str) -> TagBuilder {
    Tag::builder()
        .resource_type("auto-scaling-group")
        .resource_id(group)
        .key(key)
}
