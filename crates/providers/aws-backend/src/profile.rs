//! The instance profile of a pool's machines: the one named, one that holds the role, or one made for it.

use aws_sdk_iam::types::InstanceProfile;
use remuda_aws::iam::names::{PROFILE_PATH as PATH, name_in};
use remuda_aws::spec::OnAws;
use remuda_model::fleet::MachineSpec;
use remuda_model::generation::digest;
use remuda_provider::Fault;

use crate::account::Account;
use crate::fault::Called;
use crate::role::{self, MISSING};
use crate::session::Session;

/// The instance profile to launch with.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Profile {
    /// The user's.
    Existing(String),
    /// One of the pool's own, which may not exist yet.
    Made { role: String },
}

impl Profile {
    /// Chooses, and changes nothing. It is an error if what the spec names does not exist.
    pub(crate) async fn choose(session: &Session, spec: &MachineSpec) -> Result<Profile, Fault> {
        let aws = &session.aws;
        if let Some(name) = spec.aws().instance_profile.as_deref().map(name_in) {
            return match get(aws, name).await? {
                Some(_) => Ok(Profile::Existing(name.to_owned())),
                None => Err(Fault::Fatal(format!(
                    "instance profile {name} does not exist; check instanceProfile"
                ))),
            };
        }
        let Some(role) = &role::name(session, spec) else {
            return Err(Fault::Fatal(
                "machines need an IAM role to join; set nodeRole or createRole".to_owned(),
            ));
        };
        let pages = aws
            .iam
            .list_instance_profiles_for_role()
            .role_name(role)
            .into_paginator();
        let holders = pages.items().send().try_collect().await;
        let holders = holders
            .called_unless("iam:ListInstanceProfilesForRole", MISSING)?
            .unwrap_or_default();
        let lasting = holders
            .iter()
            .filter(|profile| is_lasting(profile.path(), profile.instance_profile_name()));
        if let Some(name) = lasting
            .map(|profile| profile.instance_profile_name())
            .min_by_key(|name| (*name != role, *name))
        {
            return Ok(Profile::Existing(name.to_owned()));
        }
        match aws
            .iam
            .get_role()
            .role_name(role)
            .send()
            .await
            .called_unless("iam:GetRole", MISSING)?
        {
            Some(_) => Ok(Profile::Made {
                role: role.to_owned(),
            }),
            None if spec.aws().create_role => Ok(Profile::Made {
                role: role.to_owned(),
            }),
            None => Err(Fault::Fatal(format!(
                "IAM role {role} does not exist; check nodeRole"
            ))),
        }
    }

    /// Its name.
    pub(crate) fn name(&self, session: &Session, pool: &str) -> String {
        match self {
            Profile::Existing(name) => name.clone(),
            Profile::Made { role } => format!(
                "{}-{}",
                session.owner.prefix(pool),
                digest(role.as_bytes(), 6)
            ),
        }
    }

    /// Makes it, or finishes making it, if it is the pool's own.
    pub(crate) async fn ensure(&self, session: &Session, pool: &str) -> Result<(), Fault> {
        let Profile::Made { role } = self else {
            return Ok(());
        };
        let iam = &session.aws.iam;
        let name = self.name(session, pool);
        match get(&session.aws, &name).await? {
            Some(profile) if !profile.roles().is_empty() => return Ok(()),
            Some(_) => {}
            None => {
                let tags = role::to_iam(session.owner.tags(pool));
                let call = iam
                    .create_instance_profile()
                    .instance_profile_name(&name)
                    .path(PATH)
                    .set_tags(Some(tags));
                call.send()
                    .await
                    .called_unless("iam:CreateInstanceProfile", &["EntityAlreadyExists"])?;
            }
        }
        // A profile holds one role, so reaching the limit means that an earlier attempt worked.
        let call = iam
            .add_role_to_instance_profile()
            .instance_profile_name(&name)
            .role_name(role);
        call.send()
            .await
            .called_unless("iam:AddRoleToInstanceProfile", &["LimitExceeded"])?;
        Ok(())
    }
}

/// Deletes a profile if remuda made it for this pool. Its role stays.
pub(crate) async fn delete(session: &Session, pool: &str, name: &str) -> Result<(), Fault> {
    let is_ours = |profile: &InstanceProfile| {
        profile.path() == PATH && name.starts_with(&session.owner.prefix(pool))
    };
    let Some(profile) = get(&session.aws, name).await?.filter(is_ours) else {
        return Ok(());
    };
    let iam = &session.aws.iam;
    for role in profile.roles() {
        let call = iam
            .remove_role_from_instance_profile()
            .instance_profile_name(name)
            .role_name(role.role_name());
        call.send()
            .await
            .called_unless("iam:RemoveRoleFromInstanceProfile", MISSING)?;
    }
    let call = iam.delete_instance_profile().instance_profile_name(name);
    call.send()
        .await
        .called_unless("iam:DeleteInstanceProfile", MISSING)?;
    Ok(())
}

/// The role that a profile holds.
pub(crate) async fn role_in(aws: &Account, name: &str) -> Result<Option<String>, Fault> {
    Ok(get(aws, name)
        .await?
        .and_then(|profile| Some(profile.roles().first()?.role_name().to_owned())))
}

/// Reads a profile, if there is one of this name.
pub(crate) async fn get(aws: &Account, name: &str) -> Result<Option<InstanceProfile>, Fault> {
    let reply = aws
        .iam
        .get_instance_profile()
        .instance_profile_name(name)
        .send()
        .await;
    Ok(reply
        .called_unless("iam:GetInstanceProfile", MISSING)?
        .and_then(|reply| reply.instance_profile))
}

/// EKS deletes a node group's profile with the group, which may be the very one being taken over.
/// Karpenter and other pools delete theirs too.
fn is_lasting(path: &str, name: &str) -> bool {
    let ends_in_uuid = name.rsplit('-').map(str::len).take(4).eq([12, 4, 4, 4]);
    let is_a_node_groups = name.starts_with("eks-") && ends_in_uuid;
    // Karpenter's older ones are at the root, and named after their cluster and a hash.
    let is_hash = |text: &str| text.len() >= 10 && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_karpenters = path.starts_with("/karpenter/")
        || name.rsplit_once('_').is_some_and(|(_, end)| is_hash(end));
    !is_a_node_groups && path != PATH && !is_karpenters
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn profiles_that_a_controller_deletes_are_not_borrowed() {
        assert!(is_lasting("/", "shop-nodes") && is_lasting("/", "eks-nodes"));
        assert!(!is_lasting(
            "/",
            "eks-legacy-52c6e2a1-7b3c-4f1d-9a0e-0123456789ab"
        ));
        assert!(!is_lasting("/", "shop_15263850527011415321") && is_lasting("/", "nodes_2024"));
        assert!(!is_lasting(PATH, "any") && !is_lasting("/karpenter/eu-west-1/shop/", "any"));
    }
}
