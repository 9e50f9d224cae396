//! Which of the cluster's machines run as a role.

use remuda_aws::iam::names::name_in;
use remuda_provider::Fault;

use super::MISSING;
use crate::account::Account;
use crate::fault::Called;
use crate::instances::{self, Life, filter};
use crate::session::Session;
use crate::tags;

/// The instances and managed node groups that use a role, by name.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Users {
    pub linux: Vec<String>,
    pub windows: Vec<String>,
}

/// The names of the instance profiles that hold a role. No machine can use it without one.
pub(crate) async fn profiles(aws: &Account, role: &str) -> Result<Vec<String>, Fault> {
    let pages = aws
        .iam
        .list_instance_profiles_for_role()
        .role_name(role)
        .into_paginator();
    let found = pages
        .items()
        .send()
        .try_collect()
        .await
        .called_unless("iam:ListInstanceProfilesForRole", MISSING)?;
    Ok(found
        .into_iter()
        .flatten()
        .map(|profile| profile.instance_profile_name)
        .collect())
}

/// The cluster's instances that run as a role, whoever launched them.
pub(crate) async fn instances(session: &Session, role: &str) -> Result<Users, Fault> {
    let profiles = profiles(&session.aws, role).await?;
    let mut users = Users::default();
    if profiles.is_empty() {
        return Ok(users);
    }
    let of_cluster = filter("tag-key", [tags::of_cluster(&session.cluster.name)]);
    for instance in instances::describe(&session.aws, vec![of_cluster]).await? {
        if instance.life == Life::Live && profiles.contains(&instance.profile) {
            (if instance.is_windows {
                &mut users.windows
            } else {
                &mut users.linux
            })
            .push(instance.id);
        }
    }
    Ok(users)
}

/// The managed node groups that launch Linux nodes as a role. They count even while they are empty.
pub(crate) async fn linux_groups(session: &Session, role: &str) -> Result<Vec<String>, Fault> {
    let eks = &session.aws.eks;
    let cluster = &session.cluster.name;
    let mut found = Vec::new();
    for name in managed_groups(session).await? {
        let reply = eks
            .describe_nodegroup()
            .cluster_name(cluster)
            .nodegroup_name(&name)
            .send()
            .await;
        let group = reply
            .called_unless("eks:DescribeNodegroup", &["ResourceNotFound"])?
            .and_then(|output| output.nodegroup);
        let Some(group) =
            group.filter(|nodegroup| nodegroup.node_role().map(name_in) == Some(role))
        else {
            continue;
        };
        if group.ami_type().is_some_and(|types| {
            ["AL2", "BOTTLEROCKET"]
                .iter()
                .any(|os| types.as_str().starts_with(os))
        }) {
            found.push(format!("node group {name}"));
        }
    }
    Ok(found)
}

/// The names of the cluster's managed node groups.
pub(crate) async fn managed_groups(session: &Session) -> Result<Vec<String>, Fault> {
    let pages = session
        .aws
        .eks
        .list_nodegroups()
        .cluster_name(&session.cluster.name)
        .into_paginator();
    Ok(pages
        .items()
        .send()
        .try_collect()
        .await
        .called("eks:ListNodegroups")?)
}
