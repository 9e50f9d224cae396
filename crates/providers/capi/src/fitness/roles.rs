//! The IAM roles that a pool names.
//!
//! With `EKSEnableIAM` on, the provider creates a managed group's missing role, and tags it as its own. It deletes such
//! a role with any group that names it, and detaches each policy that any of them does not list.

use remuda_aws::iam::names::name_in;
use remuda_aws::spec::OnAws;
use remuda_engine::Fault;
use remuda_model::api::Labels;
use remuda_model::fleet::MachineSpec;
use remuda_model::phrase::quote;
use remuda_model::prerequisite::{Prerequisite, Remedy, obstacle};

const RIGHTS: &str =
    "remuda render iam --for remuda -f FILE  # shows what the credentials must allow";

/// A role's tags, or `None` if there is no such role.
pub(crate) type RoleTags = Result<Option<Labels>, Fault>;

/// The role that all of a managed pool's groups would share.
pub(crate) fn shared_by(spec: &MachineSpec) -> Option<&str> {
    spec.aws()
        .node_role
        .as_deref()
        .filter(|_| spec.backend == "eks")
        .map(name_in)
}

/// Says so if the provider would delete a role under nodes that use it. With `must_know`, so does not knowing.
pub(crate) fn check_shared(
    role: &str,
    eks_name: &str,
    reading: &RoleTags,
    must_know: bool,
) -> Option<Prerequisite> {
    let subject = format!("role {role}");
    let tag = format!("kubernetes.io/cluster/{eks_name}");
    let harm = "with the first group that names it, while other nodes still use it";
    match reading {
        Ok(Some(tags)) if tags.get(&tag).is_none_or(|tag| tag != "owned") => None,
        Ok(Some(_)) => Some(obstacle(
            subject,
            format!("The provider owns role {role}, and would delete it {harm}."),
            format!(
                "aws iam untag-role --role-name {} --tag-keys {}",
                quote(role),
                quote(&tag)
            ),
        )),
        Ok(None) => Some(obstacle(
            subject,
            format!(
                "Role {role} does not exist. The provider would create it, and then delete it {harm}."
            ),
            "# create the role first, or name none, so that each group gets its own".to_owned(),
        )),
        Err(fault) => {
            let message = format!(
                "If the provider creates or owns role {role}, it deletes it {harm}. The role could not be read: {fault}."
            );
            Some(unknown(subject, message, must_know))
        }
    }
}

/// A profile that may not be named like its role.
pub(crate) fn unverified_profile(spec: &MachineSpec) -> Option<&str> {
    spec.aws()
        .instance_profile
        .as_deref()
        .map(name_in)
        .filter(|profile| spec.aws().node_role.as_deref().map(name_in) != Some(profile))
}

/// The provider lets nodes join by the role of their profile's name. If there is none, it maps no role at all.
pub(crate) fn check_profile(
    profile: &str,
    spec: &MachineSpec,
    reading: &RoleTags,
) -> Option<Prerequisite> {
    let subject = format!("instance profile {profile}");
    let rule = format!(
        "The provider takes {profile}, the instance profile's name, for the name of its role"
    );
    match reading {
        Ok(Some(_)) => None,
        Ok(None) => Some(obstacle(
            subject,
            format!("{rule}. There is no such role, so it would stop updating aws-auth."),
            "# put the role in an instance profile of the role's own name, and name that"
                .to_owned(),
        )),
        Err(fault) => {
            let message = format!(
                "{rule}, and stops updating aws-auth if there is none. It could not be read: {fault}."
            );
            Some(unknown(subject, message, spec.aws().node_role.is_some()))
        }
    }
}

fn unknown(subject: String, message: String, blocks: bool) -> Prerequisite {
    let remedy = if blocks {
        Remedy::Blocks
    } else {
        Remedy::Warns
    };
    Prerequisite {
        remedy,
        ..obstacle(subject, message, RIGHTS.to_owned())
    }
}
