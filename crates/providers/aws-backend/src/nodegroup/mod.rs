//! A managed node group as plain data, and how to read one.

pub(crate) mod backend_update;
pub(crate) mod explain;
pub(crate) mod metadata;
pub(crate) mod outcome;
pub(crate) mod repair;

use std::collections::BTreeSet;

use aws_sdk_eks::types::{self as sdk, NodegroupStatus, NodegroupUpdateStrategies};
use remuda_aws::spec::NodeRepair;
use remuda_model::api::{Labels, Taint};
use remuda_model::cloud::Owned;
use remuda_model::ids::GroupId;
use remuda_provider::Fault;

use crate::convert::unsigned;
use crate::fault::Called;
use crate::scaling_group::{self, GroupSize};
use crate::session::Session;
use crate::template::Template;
use crate::{facts, kind};
use backend_update::RequestedUpdate;
use explain::Issue;

/// The `amiType` of a group whose template names its image.
const CUSTOM: &str = "CUSTOM";
const MOST_UNAVAILABLE: u32 = 100;

/// A managed node group.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Nodegroup {
    pub name: String,
    /// A later group of the same name has another.
    pub arn: String,
    /// In milliseconds.
    pub modified: i64,
    pub status: NodegroupState,
    /// As EKS has stored it, which lags behind the Auto Scaling group.
    pub stored: GroupSize,
    pub scaling_group: Option<String>,
    pub tags: Labels,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub issues: Vec<Issue>,
    /// `None` if its template names the image.
    pub ami_type: Option<String>,
    pub version: Option<String>,
    pub release: Option<String>,
    /// The template that it was given, not EKS's copy of it.
    pub template: Option<Template>,
    pub pace: Option<Pace>,
    pub repair: NodeRepair,
    /// Set by [`backend_update::follow`].
    pub backend_update: Option<RequestedUpdate>,
}

/// A group's status, as far as it matters here.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum NodegroupState {
    Creating,
    /// Active or degraded.
    #[default]
    Ready,
    Updating,
    Deleting,
    CreateFailed,
    DeleteFailed,
}

/// How fast EKS's own update goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub(crate) struct Pace {
    pub max_unavailable: u32,
    pub surges: bool,
}

impl Pace {
    /// Within what EKS takes.
    pub(crate) fn new(max_unavailable: u32, surges: bool) -> Pace {
        Pace {
            max_unavailable: max_unavailable.clamp(1, MOST_UNAVAILABLE),
            surges,
        }
    }
}

impl Nodegroup {
    /// Its id in a listing.
    pub(crate) fn id(&self) -> GroupId {
        kind::nodegroup_id(&self.name).into()
    }

    /// Its sizes, which only the Auto Scaling group under it knows for sure.
    pub(crate) fn size_given(&self, scaling: Option<&scaling_group::ScalingGroup>) -> GroupSize {
        match scaling {
            Some(scaling) => scaling.size,
            None if self.status == NodegroupState::Deleting => GroupSize::default(),
            None => self.stored,
        }
    }

    /// What it is doing that rules out other changes.
    pub(crate) fn busy(&self) -> Option<&'static str> {
        match self.status {
            NodegroupState::Creating => Some("being created"),
            NodegroupState::Updating => Some("being updated"),
            NodegroupState::Deleting => Some("being deleted"),
            NodegroupState::Ready | NodegroupState::CreateFailed | NodegroupState::DeleteFailed => {
                None
            }
        }
    }

    pub(crate) fn check_idle(&self) -> Result<(), Fault> {
        self.busy().map_or(Ok(()), |doing| {
            Err(Fault::Conflict(format!("group {} is {doing}", self.id())))
        })
    }

    /// What its tags say, with no stamp, and with the generation that a finished update has brought it to.
    pub(crate) fn owned(&self) -> Owned {
        let mut owned = facts::owned(&self.tags, "");
        self.backend_update
            .iter()
            .for_each(|backend_update| backend_update.amend(&mut owned));
        owned
    }

    pub(crate) fn read(group: &sdk::Nodegroup) -> Result<Nodegroup, Fault> {
        let partial = || Fault::Transient("EKS described a node group only in part".to_owned());
        let owned = |text: Option<&str>| text.map(str::to_owned);
        let size = |sizes: &sdk::NodegroupScalingConfig| {
            let min = sizes.min_size();
            let desired = sizes.desired_size();
            let max = sizes.max_size();
            Some(GroupSize {
                min: unsigned(min)?,
                desired: unsigned(desired)?,
                max: unsigned(max)?,
            })
        };
        Ok(Nodegroup {
            name: owned(group.nodegroup_name()).ok_or_else(partial)?,
            arn: owned(group.nodegroup_arn()).ok_or_else(partial)?,
            modified: group
                .modified_at()
                .and_then(|time| time.to_millis().ok())
                .unwrap_or_default(),
            status: match group.status().ok_or_else(partial)? {
                NodegroupStatus::Active | NodegroupStatus::Degraded => NodegroupState::Ready,
                NodegroupStatus::Creating => NodegroupState::Creating,
                NodegroupStatus::Deleting => NodegroupState::Deleting,
                NodegroupStatus::CreateFailed => NodegroupState::CreateFailed,
                NodegroupStatus::DeleteFailed => NodegroupState::DeleteFailed,
                // So is any status that is newer than this release.
                _ => NodegroupState::Updating,
            },
            stored: group.scaling_config().and_then(size).ok_or_else(partial)?,
            scaling_group: owned(
                group
                    .resources()
                    .and_then(|resources| resources.auto_scaling_groups().first()?.name()),
            ),
            tags: group
                .tags()
                .into_iter()
                .flatten()
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
            labels: group
                .labels()
                .into_iter()
                .flatten()
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
            taints: group
                .taints()
                .iter()
                .filter_map(metadata::from_sdk)
                .collect(),
            issues: group
                .health()
                .map(|health| health.issues())
                .unwrap_or_default()
                .iter()
                .map(Issue::of_health)
                .collect(),
            ami_type: owned(
                group
                    .ami_type()
                    .map(|name| name.as_str())
                    .filter(|name| *name != CUSTOM),
            ),
            version: owned(group.version()),
            release: owned(group.release_version()),
            template: group.launch_template().and_then(|specification| {
                Some(Template {
                    id: owned(specification.id().or(specification.name()))?,
                    version: specification.version().unwrap_or("$Default").into(),
                })
            }),
            pace: group.update_config().and_then(|config| {
                let surges = config.update_strategy() != Some(&NodegroupUpdateStrategies::Minimal);
                Some(Pace {
                    max_unavailable: unsigned(config.max_unavailable())?,
                    surges,
                })
            }),
            repair: repair::read(group.node_repair_config()),
            backend_update: None,
        })
    }
}

/// The names of the cluster's node groups.
pub(crate) async fn names(session: &Session) -> Result<BTreeSet<String>, Fault> {
    let pages = session
        .aws
        .eks
        .list_nodegroups()
        .cluster_name(&session.cluster.name)
        .max_results(100)
        .into_paginator();
    Ok(pages
        .items()
        .send()
        .try_collect()
        .await
        .called("eks:ListNodegroups")?
        .into_iter()
        .collect())
}

/// A node group, if it exists.
pub(crate) async fn describe(session: &Session, name: &str) -> Result<Option<Nodegroup>, Fault> {
    describe_in_full(session, name)
        .await?
        .as_ref()
        .map(Nodegroup::read)
        .transpose()
}

/// A node group as EKS describes it, if it exists.
pub(crate) async fn describe_in_full(
    session: &Session,
    name: &str,
) -> Result<Option<sdk::Nodegroup>, Fault> {
    let call = session
        .aws
        .eks
        .describe_nodegroup()
        .cluster_name(&session.cluster.name)
        .nodegroup_name(name);
    Ok(call
        .send()
        .await
        .called_unless("eks:DescribeNodegroup", &["ResourceNotFound"])?
        .and_then(|output| output.nodegroup))
}

/// Whether a group's name is of the form that remuda gives, so that it was not adopted.
pub(crate) fn is_own_name(name: &str) -> bool {
    let digest = name.rsplit('-').next().unwrap_or_default();
    name.starts_with("remuda-")
        && digest.len() == 8
        && digest.chars().all(|c| c.is_ascii_hexdigit())
}
