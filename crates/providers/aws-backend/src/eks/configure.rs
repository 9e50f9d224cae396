//! Brings a node group to a launch's settings, and makes a foreign one the Fleet's.

use std::collections::BTreeSet;
use std::time::Instant;

use remuda_aws::spec::OnAws;
use remuda_model::adoption::BeforeAdoption;
use remuda_model::api::Labels;
use remuda_model::cloud::Launch;
use remuda_model::ids::ZoneSet;
use remuda_provider::Fault;

use super::update::ConfigChange;
use super::{Eks, ManagedGroup};
use crate::bootstrap::UserDataForm;
use crate::facts::{self, LaunchPlace, gone, mark, marks};
use crate::fault::Called;
use crate::kind::nodegroup_name;
use crate::nodegroup::metadata::NodeMetadata;
use crate::nodegroup::outcome::UpdateOutcome;
use crate::nodegroup::{Nodegroup, NodegroupState, repair};
use crate::session::Session;
use crate::{asg, candidate, scaling_group, tags};

/// A node group's tags once it is configured. It is an error if AWS would not take so many, here or underneath.
pub(crate) fn group_tags(
    session: &Session,
    launch: &Launch,
    place: &LaunchPlace,
    metadata: &NodeMetadata,
) -> Result<Labels, Fault> {
    asg::group_tags(session, launch, place)?;
    let mut all = launch.settings.tags.clone();
    let mut set: BTreeSet<_> = all
        .keys()
        .map(|key| mark(key))
        .chain(metadata.marks())
        .collect();
    set.extend(launch.settings.aws().node_repair.as_ref().map(repair::mark));
    all.extend(facts::claim(&session.owner, launch, place));
    all.insert(tags::STAMP.to_owned(), launch.stamp());
    tags::set_list(&mut all, tags::MANAGED, set);
    facts::check_count(&all, launch, "tags")?;
    Ok(all)
}

/// Records the taints that go into a group's user data, where no change in place can reach them.
pub(crate) fn note_boot_taints(all: &mut Labels, launch: &Launch, form: UserDataForm) {
    let taints = launch
        .settings
        .taints
        .iter()
        .filter(|_| form == UserDataForm::Whole);
    tags::set_list(all, tags::BOOT_TAINTS, taints.map(ToString::to_string));
}

/// A group's stamp, or nothing if it or the group under it has lost something since.
pub(crate) fn stamp<'a>(
    group: &'a Nodegroup,
    scaling: Option<&scaling_group::ScalingGroup>,
) -> &'a str {
    let stamp = tags::value(&group.tags, tags::STAMP);
    let mut present: BTreeSet<_> = group
        .tags
        .keys()
        .map(|key| mark(key))
        .chain(NodeMetadata::on(group).marks())
        .collect();
    present.insert(repair::mark(&group.repair));
    let is_whole = marks(&group.tags).is_subset(&present)
        && scaling.is_none_or(|group| asg::stamp(group) == stamp);
    if is_whole && group.backend_update.is_none() {
        stamp
    } else {
        ""
    }
}

impl Eks<'_> {
    pub(super) async fn configure(&mut self, launch: &Launch, id: &str) -> Result<(), Fault> {
        let mut managed = self.read_idle(id).await?;
        facts::check_holds(id, &managed.group.owned(), launch)?;
        if !self.discard_if_failed(&managed).await? {
            Box::pin(self.converge(&mut managed, launch)).await?;
        }
        Ok(())
    }

    /// Returns whether it is done. If EKS has to change labels, taints or repair first, a later call does the rest.
    pub(super) async fn converge(
        &mut self,
        managed: &mut ManagedGroup,
        launch: &Launch,
    ) -> Result<bool, Fault> {
        let mut metadata = NodeMetadata::of(launch)?;
        if !managed.is_empty() {
            metadata.keep_start_up_taints(
                &managed.group,
                &[&launch.lifted[..], &launch.start_up_keys].concat(),
            );
        }
        let ManagedGroup { group, scaling } = managed;
        let place = LaunchPlace::read(&group.tags);
        let wanted = group_tags(self.session, launch, &place, &metadata)?;
        let (added, removed) = metadata.changes_to(group);

        // Whatever is cut short leaves no stamp, and a record of all that the pool has set.
        let mut all = group.tags.clone();
        let set_before = marks(&group.tags);
        all.remove(tags::STAMP);
        all.extend(facts::claim(&self.session.owner, launch, &place));
        tags::set_list(&mut all, tags::MANAGED, set_before.union(&marks(&wanted)));
        self.write_tags(group, all.clone()).await?;
        if !added.is_empty() || !removed.is_empty() {
            return self
                .update(group, ConfigChange::NodeMetadata { added, removed })
                .await
                .map(|()| false);
        }
        if let Some(wanted) = group.repair_due(launch) {
            return self
                .update(group, ConfigChange::Repair(wanted))
                .await
                .map(|()| false);
        }
        if let Some(scaling) = scaling {
            Box::pin(self.asg.apply_settings(scaling, launch, &place)).await?;
        }

        if group.backend_update.take().is_some_and(|update| {
            update.outcome == UpdateOutcome::Succeeded && update.renews_user_data
        }) {
            note_boot_taints(
                &mut all,
                launch,
                if group.ami_type.is_some() {
                    UserDataForm::Additions
                } else {
                    UserDataForm::Whole
                },
            );
        }
        all.retain(|key, _| key != tags::HANDOVER && !set_before.contains(&mark(key)));
        tags::set_list(&mut all, tags::MANAGED, marks(&wanted));
        all.extend(wanted);
        self.write_tags(group, all).await.map(|()| true)
    }

    pub(super) async fn adopt(
        &mut self,
        launch: &Launch,
        id: &str,
        span: &ZoneSet,
    ) -> Result<(), Fault> {
        let mut group = self
            .read(nodegroup_name(id))
            .await?
            .ok_or_else(|| gone(id))?;
        if self.owns(&group) {
            return facts::check_holds(id, &group.owned(), launch);
        }
        if group.tags.contains_key(tags::FLEET)
            || !matches!(
                group.status,
                NodegroupState::Ready | NodegroupState::Updating
            )
        {
            return Err(candidate::not_free(id));
        }
        let mut all = group.tags.clone();
        all.extend(facts::claim(
            &self.session.owner,
            launch,
            &LaunchPlace::of(launch, span)?,
        ));
        facts::check_count(&all, launch, "tags")?;
        self.write_tags(&mut group, all).await
    }

    /// Takes remuda's labels and tags off a pool's node groups.
    pub(crate) async fn release(
        &mut self,
        pool: &str,
        before: Option<&BeforeAdoption>,
    ) -> Result<(), Fault> {
        for mut group in self
            .read_own()
            .await?
            .into_iter()
            .filter(|group| tags::value(&group.tags, tags::POOL) == pool)
        {
            let before = before.filter(|before| nodegroup_name(&before.group) == group.name);
            let mut removed = NodeMetadata {
                labels: group.labels.clone(),
                taints: Vec::new(),
            };
            removed
                .labels
                .retain(|key, _| key.starts_with("remuda.dev/"));
            if !removed.is_empty() {
                self.update(
                    &group,
                    ConfigChange::NodeMetadata {
                        added: NodeMetadata::default(),
                        removed,
                    },
                )
                .await?;
            }
            let mut all = crate::release::released_tags(&group.tags, before);
            // What an autoscaler reads was noted of the Auto Scaling group below it.
            all.retain(|key, _| !key.starts_with(tags::AUTOSCALER) || group.tags.contains_key(key));
            self.write_tags(&mut group, all).await?;
        }
        Ok(())
    }

    /// Makes a node group's tags these. Deletions come first, to leave room.
    pub(super) async fn write_tags(
        &mut self,
        group: &mut Nodegroup,
        all: Labels,
    ) -> Result<(), Fault> {
        let eks = &self.session.aws.eks;
        let dropped: Vec<_> = group
            .tags
            .keys()
            .filter(|key| !all.contains_key(*key))
            .cloned()
            .collect();
        if !dropped.is_empty() {
            let call = eks
                .untag_resource()
                .resource_arn(&group.arn)
                .set_tag_keys(Some(dropped));
            call.send().await.called("eks:UntagResource")?;
        }
        let changed: Vec<_> = all
            .clone()
            .into_iter()
            .filter(|(key, value)| group.tags.get(key) != Some(value))
            .collect();
        if !changed.is_empty() {
            let call = eks
                .tag_resource()
                .resource_arn(&group.arn)
                .set_tags(Some(changed.into_iter().collect()));
            call.send().await.called("eks:TagResource")?;
        }
        if group.tags != all {
            group.tags = all;
            self.recent.tagged(group, Instant::now());
        }
        Ok(())
    }
}
