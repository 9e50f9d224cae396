//! Reads all that one of a pool's earlier groups has.

use aws_sdk_eks::types::Nodegroup;
use remuda_aws::bootstrap::Inherited;
use remuda_aws::spec::{LifecycleHook, NodeRepair};
use remuda_model::adoption::Predecessor;
use remuda_model::api::Labels;
use remuda_model::cloud::ForeignSetting;
use remuda_model::fleet::Settings;
use remuda_provider::Fault;

use crate::convert::non_empty;
use crate::facts::{mark, marks};
use crate::kind::{self, BackendKind};
use crate::scaling_group::{self, foreign};
use crate::session::Session;
use crate::settings::group::{self, GroupSetting, HEALTH_CHECK, setting};
use crate::settings::stated::REPAIR_LIMITS;
use crate::settings::{Inheritance, Original, fields, machine};
use crate::template::{TemplateVersion, store};
use crate::{nodegroup, registration, tags};

/// See [`fields::unknown`].
const KNOWN_OF_NODEGROUP: &[&str] = &[
    // What it is and how it stands.
    "nodegroup_name nodegroup_arn cluster_name created_at modified_at status health resources",
    // What a pool says. The pace of EKS's own update follows from its `rollout`.
    "version release_version capacity_type scaling_config instance_types subnets remote_access.ec2_ssh_key ami_type
     node_role labels taints disk_size launch_template tags update_config",
    "node_repair_config warm_pool_config",
];

/// How a group came to a pool.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Ancestry {
    #[default]
    Own,
    Adopted,
    Foreign,
}

/// A group that a generation may follow.
#[derive(Default)]
pub(crate) struct SourceGroup {
    /// What the user may call it, the usual name first.
    pub names: Vec<String>,
    pub origin: Ancestry,
    /// What a later generation can be given.
    pub inheritance: Inheritance,
    /// What none can.
    pub lost: Vec<ForeignSetting>,
    /// Those of them that are in its template, and so stay with a pool that keeps that.
    pub lost_with_template: Vec<ForeignSetting>,
    /// What only a pool's fields can keep, apart from what the pool itself has set.
    pub stated: Vec<ForeignSetting>,
    /// The actions that AWS denied, so that there may be more.
    pub denied: Vec<&'static str>,
    /// The id of the template that its user gave it.
    pub template: Option<String>,
    /// Its users' lifecycle hooks and its node repair, as a pool would state them.
    pub hooks: Vec<LifecycleHook>,
    pub node_repair: Option<NodeRepair>,
    /// EKS adds its own bootstrap to the user data.
    is_merged: bool,
}

impl SourceGroup {
    /// `None` if the group is gone.
    pub(crate) async fn read(
        session: &Session,
        pool: &str,
        of: &Predecessor,
    ) -> Result<Option<SourceGroup>, Fault> {
        let origin = if of.generation.is_some() {
            Ancestry::Own
        } else {
            Ancestry::Foreign
        };
        let mut source = SourceGroup {
            names: vec![of.group.to_string()],
            origin,
            ..SourceGroup::default()
        };
        let exists = match BackendKind::of_group(&of.group) {
            BackendKind::Asg => Box::pin(source.add_self_managed(session, &of.group)).await?,
            BackendKind::Eks => {
                Box::pin(source.add_managed(session, kind::nodegroup_name(&of.group))).await?
            }
            BackendKind::Ec2 => true,
        };
        if let Some(generation) = of
            .generation
            .as_deref()
            .filter(|_| source.origin == Ancestry::Own)
            && let Some(kept) = store::load(session, pool, Some(generation)).await?
        {
            // The group itself has the last word on what hangs on it.
            source.inheritance = Inheritance {
                group: source.inheritance.group,
                original: None,
                ..kept
            };
        }
        source.names.dedup();
        if source.inheritance.from.is_empty() {
            source.inheritance.from = source.names[0].clone();
        }
        Ok(exists.then_some(source))
    }

    /// Stands for a group that is gone, and whose inheritance is stored.
    pub(crate) fn of(inheritance: Inheritance) -> SourceGroup {
        SourceGroup {
            names: vec![inheritance.from.clone()],
            inheritance,
            ..SourceGroup::default()
        }
    }

    /// All that it takes to make the group again, and what even that would lack.
    pub(crate) fn as_original(&self) -> Inheritance {
        let original = Original {
            is_merged: self.is_merged,
            lost: self.lost.clone(),
            stated: self.stated.clone(),
        };
        Inheritance {
            original: Some(original),
            ..self.inheritance.clone()
        }
    }

    async fn add_self_managed(&mut self, session: &Session, name: &str) -> Result<bool, Fault> {
        let Some(group) = scaling_group::by_name(&session.aws, &[name]).await?.pop() else {
            return Ok(false);
        };
        self.names
            .extend(group.setup.tags.get(tags::EKSCTL_NAME).cloned());
        // One that is about to be adopted has no tag of remuda's yet.
        let is_adopted =
            group.setup.tags.contains_key(tags::ADOPTED) || !session.owner.owns(&group.setup.tags);
        if self.origin == Ancestry::Own && is_adopted {
            self.origin = Ancestry::Adopted;
        }
        self.add_scaling(session, &group).await?;
        if self.origin != Ancestry::Own {
            self.add_template(group.version(&session.aws).await?);
        }
        Ok(true)
    }

    async fn add_managed(&mut self, session: &Session, name: &str) -> Result<bool, Fault> {
        let Some(full) = nodegroup::describe_in_full(session, name).await? else {
            return Ok(false);
        };
        let group = nodegroup::Nodegroup::read(&full)?;
        self.names.insert(0, name.to_owned());
        self.is_merged = group.ami_type.is_some();
        if self.origin == Ancestry::Own
            && (!nodegroup::is_own_name(name) || !session.owner.owns(&group.tags))
        {
            self.origin = Ancestry::Adopted;
        }
        if let Some(scaling) = scaling_group::by_name(
            &session.aws,
            &Vec::from_iter(group.scaling_group.as_deref()),
        )
        .await?
        .pop()
        {
            self.add_scaling(session, &scaling).await?;
        }
        self.add_nodegroup(&group, &full);
        if self.origin == Ancestry::Own {
            return Ok(true);
        }
        let theirs = group.tags.iter().filter(|(key, _)| !tags::is_system(key));
        self.add_stated(
            theirs.map(|(key, value)| setting(&format!("tags.{key}"), value)),
            &group.tags,
        );
        self.add_registration(Settings {
            labels: group.labels,
            taints: group.taints,
            ..Settings::default()
        });
        // A template that the pool names is in the file, and so is the choice to leave it.
        if let Some(template) = group
            .template
            .filter(|_| !group.tags.contains_key(tags::TEMPLATE_VERSION))
        {
            self.add_template(
                TemplateVersion::get(&session.aws, &template.id, &template.version).await?,
            );
        }
        Ok(true)
    }

    fn add_nodegroup(&mut self, group: &nodegroup::Nodegroup, full: &Nodegroup) {
        if group.repair.enabled && !group.has_pools_repair() {
            self.inheritance.group.push(GroupSetting::NodeRepair);
            let has_limits = group.repair
                != NodeRepair {
                    enabled: true,
                    ..NodeRepair::default()
                };
            self.lost
                .extend(has_limits.then(|| setting(REPAIR_LIMITS, "set")));
            self.node_repair = Some(group.repair.clone());
        }
        let has_warm_pool = full
            .warm_pool_config()
            .is_some_and(|config| config.enabled() == Some(true));
        if has_warm_pool
            && self
                .lost
                .iter()
                .all(|setting| setting.field != group::WARM_POOL)
        {
            self.lost.push(setting(group::WARM_POOL, "on"));
        }
        self.lost.extend(fields::unknown(full, KNOWN_OF_NODEGROUP));
    }

    async fn add_scaling(
        &mut self,
        session: &Session,
        scaling: &scaling_group::ScalingGroup,
    ) -> Result<(), Fault> {
        let reading = Box::pin(group::read(&session.aws, &scaling.name)).await?;
        self.inheritance.group = reading.carried;
        self.lost = reading.lost;
        self.denied = reading.denied;
        self.hooks = reading.hooks;
        if session.suspensions.is_ours(&scaling.name) {
            self.inheritance
                .group
                .retain(|setting| *setting != GroupSetting::Suspended(HEALTH_CHECK.to_owned()));
        }
        let stated = match self.origin {
            Ancestry::Own => Vec::from_iter(
                scaling
                    .setup
                    .target_groups
                    .iter()
                    .map(|arn| setting("targetGroups", arn)),
            ),
            _ => Box::pin(foreign::stated(&session.aws, scaling, None)).await?,
        };
        self.add_stated(stated, &scaling.setup.tags);
        Ok(())
    }

    /// What the pool has set, as these tags tell, it may also drop.
    fn add_stated(&mut self, stated: impl IntoIterator<Item = ForeignSetting>, all: &Labels) {
        let set_by_pool = marks(all);
        let name = |setting: &ForeignSetting| {
            mark(
                setting
                    .field
                    .strip_prefix("tags.")
                    .unwrap_or(&setting.value),
            )
        };
        self.stated.extend(
            stated
                .into_iter()
                .filter(|setting| !set_by_pool.contains(&name(setting))),
        );
    }

    fn add_template(&mut self, version: Option<TemplateVersion>) {
        let Some(version) = version else {
            return self.lost.push(setting(
                "launch template",
                "deleted, so what it held is not known",
            ));
        };
        let (carried, lost) = machine::read(&version.data);
        self.inheritance.machine = carried;
        self.inheritance.user_data = version.user_data_bytes();
        self.lost.extend(lost.iter().cloned());
        self.lost_with_template = lost;
        self.template = Some(version.template.id.clone());
        for disk in version
            .data
            .block_device_mappings()
            .iter()
            .filter(|mapping| machine::is_main_disk(mapping.device_name()))
        {
            self.stated.extend(
                disk.ebs()
                    .and_then(|device| Some(setting("disk.sizeGiB", device.volume_size()?))),
            );
            self.stated.extend(
                disk.ebs()
                    .and_then(|device| Some(setting("disk.iops", device.iops()?))),
            );
            self.stated.extend(
                disk.ebs()
                    .and_then(|device| Some(setting("disk.throughput", device.throughput()?))),
            );
            self.stated.extend(
                disk.ebs().and_then(|device| {
                    Some(setting("disk.kmsKey", non_empty(device.kms_key_id())?))
                }),
            );
        }
        let mut registered = Settings::default();
        registration::add_from_user_data(
            &mut registered,
            &Inherited::read(&self.inheritance.user_data),
        );
        self.add_registration(registered);
    }

    fn add_registration(&mut self, Settings { labels, taints, .. }: Settings) {
        self.stated.extend(
            labels
                .keys()
                .filter(|key| !registration::is_system_label(key))
                .map(|key| setting("labels", key)),
        );
        self.stated
            .extend(taints.iter().map(|taint| setting("taints", &taint.key)));
    }
}
