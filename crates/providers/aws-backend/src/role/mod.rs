//! The IAM role of a pool's machines: its name, and the life of one that remuda creates.

pub(crate) mod boundary;
pub(crate) mod judge;
pub(crate) mod users;

use std::collections::BTreeSet;

use aws_sdk_iam::types::Tag;
use remuda_aws::iam::names::name_in;
use remuda_aws::iam::nodes;
use remuda_aws::spec::{OnAws, Os};
use remuda_model::api::Labels;
use remuda_model::fleet::MachineSpec;
use remuda_model::time::Time;
use remuda_provider::Fault;

use crate::account::Account;
use crate::fault::Called;
use crate::session::Session;
use crate::{facts, tags};

pub(crate) const MISSING: &[&str] = &["NoSuchEntity"];

/// A role that exists.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Role {
    pub arn: String,
    pub created: Time,
    /// Whether remuda created it for this Fleet.
    pub is_ours: bool,
    /// The marks of the policies that remuda attached.
    pub marks: BTreeSet<String>,
    /// The ARN of its permissions boundary.
    pub boundary: Option<String>,
}

/// The name of the role that a spec names, or that remuda creates for it. `None` if it names only a profile.
pub(crate) fn name(session: &Session, spec: &MachineSpec) -> Option<String> {
    match &spec.aws().node_role {
        Some(role) => Some(name_in(role).to_owned()),
        None => spec
            .aws()
            .create_role
            .then(|| session.owner.role_name(spec.aws().os == Os::Windows)),
    }
}

/// The ARN of a role with no path.
pub(crate) fn plain_arn(session: &Session, name: &str) -> String {
    format!(
        "arn:{}:iam::{}:role/{name}",
        session.partition(),
        session.account_id
    )
}

/// Reads a role, if there is one of this name.
pub(crate) async fn get(session: &Session, name: &str) -> Result<Option<Role>, Fault> {
    let reply = session
        .aws
        .iam
        .get_role()
        .role_name(name)
        .send()
        .await
        .called_unless("iam:GetRole", MISSING)?;
    Ok(reply.and_then(|reply| reply.role).map(|role| {
        let all = tags::collect(
            role.tags()
                .iter()
                .map(|tag| (Some(tag.key()), Some(tag.value()))),
        );
        let created = Time(role.create_date().to_millis().unwrap_or_default());
        let boundary = role
            .permissions_boundary
            .and_then(|boundary| boundary.permissions_boundary_arn);
        Role {
            boundary,
            created,
            is_ours: session.owner.owns(&all),
            marks: facts::marks(&all),
            arn: role.arn,
        }
    }))
}

/// The ARNs of a role's managed policies, or `None` if there is no such role.
pub(crate) async fn policies(aws: &Account, name: &str) -> Result<Option<BTreeSet<String>>, Fault> {
    let pages = aws
        .iam
        .list_attached_role_policies()
        .role_name(name)
        .into_paginator();
    let found = pages
        .items()
        .send()
        .try_collect()
        .await
        .called_unless("iam:ListAttachedRolePolicies", MISSING)?;
    Ok(found.map(|found| {
        found
            .into_iter()
            .filter_map(|policy| policy.policy_arn)
            .collect()
    }))
}

/// Whether IAM says that there is no such policy. One that cannot be read may well exist.
pub(crate) async fn lacks_policy(aws: &Account, arn: &str) -> bool {
    let reply = aws.iam.get_policy().policy_arn(arn).send().await;
    matches!(reply.called_unless("iam:GetPolicy", MISSING), Ok(None))
}

/// Creates a role for nodes, with no policy yet. Pools can share it, so no tag names one.
pub(crate) async fn create(
    session: &Session,
    name: &str,
    boundary: Option<&str>,
) -> Result<(), Fault> {
    let all = session.owner.fleet_tags();
    let call = (session.aws.iam.create_role().role_name(name))
        .assume_role_policy_document(nodes::trust(session.partition()))
        .description(format!(
            "Nodes of EKS cluster {}, kept by remuda",
            session.cluster.name
        ))
        .set_permissions_boundary(boundary.map(str::to_owned))
        .set_tags(Some(to_iam(all)));
    call.send()
        .await
        .called_unless("iam:CreateRole", &["EntityAlreadyExists"])?;
    Ok(())
}

/// Notes on a role which policies remuda answers for. IAM's 25 at most fit in one tag.
pub(crate) async fn write_marks(
    aws: &Account,
    name: &str,
    marks: &BTreeSet<String>,
) -> Result<(), Fault> {
    let mut all = Labels::new();
    tags::set_list(&mut all, tags::MANAGED, marks);
    aws.iam
        .tag_role()
        .role_name(name)
        .set_tags(Some(to_iam(all)))
        .send()
        .await
        .called("iam:TagRole")?;
    Ok(())
}

pub(crate) async fn attach(aws: &Account, name: &str, policy: &str) -> Result<(), Fault> {
    aws.iam
        .attach_role_policy()
        .role_name(name)
        .policy_arn(policy)
        .send()
        .await
        .called("iam:AttachRolePolicy")?;
    Ok(())
}

pub(crate) async fn detach(aws: &Account, name: &str, policy: &str) -> Result<(), Fault> {
    let call = aws
        .iam
        .detach_role_policy()
        .role_name(name)
        .policy_arn(policy);
    call.send()
        .await
        .called_unless("iam:DetachRolePolicy", MISSING)?;
    Ok(())
}

/// Deletes a role. One that someone has given an inline policy stays, as IAM refuses.
pub(crate) async fn delete(aws: &Account, name: &str) -> Result<(), Fault> {
    for policy in policies(aws, name).await?.unwrap_or_default() {
        detach(aws, name, &policy).await?;
    }
    let reply = aws.iam.delete_role().role_name(name).send().await;
    reply.called_unless("iam:DeleteRole", &["NoSuchEntity", "DeleteConflict"])?;
    Ok(())
}

pub(crate) fn to_iam(tags: Labels) -> Vec<Tag> {
    tags.into_iter()
        .filter_map(|(key, value)| Tag::builder().key(key).value(value).build().ok())
        .collect()
}

/// A role's tags, if there is one of this name.
pub(crate) async fn read_tags(session: &Session, name: &str) -> Result<Option<Labels>, Fault> {
    let reply = session.aws.iam.get_role().role_name(name).send().await;
    let role = reply
        .called_unless("iam:GetRole", MISSING)?
        .and_then(|output| output.role);
    Ok(role.map(|role| {
        tags::collect(
            role.tags()
                .iter()
                .map(|tag| (Some(tag.key()), Some(tag.value()))),
        )
    }))
}
