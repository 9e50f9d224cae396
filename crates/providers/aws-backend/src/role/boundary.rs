//! The permissions boundary of a role that remuda creates. One that someone else has set is never removed.

use remuda_aws::iam::names::name_in;
use remuda_provider::Fault;

use super::judge::Policies;
use super::{MISSING, Role};
use crate::account::Account;
use crate::facts;
use crate::fault::Called;
use crate::finding::{About, Finding};

/// Stands for a boundary among what remuda answers for on a role.
pub(crate) fn mark(arn: &str) -> String {
    facts::mark(&format!("boundary {arn}"))
}

impl Role {
    /// Its boundary, if remuda set that.
    pub(super) fn own_boundary(&self) -> Option<&String> {
        self.boundary
            .as_ref()
            .filter(|arn| self.marks.contains(&mark(arn)))
    }
}

/// The boundary that a role is to have, and what stands in the way of its pools' request. The role then keeps its own.
pub(super) fn choose(
    about: &About,
    role: Option<&Role>,
    policies: &Policies,
) -> (Option<String>, Option<Finding>) {
    let asked = policies.boundaries.iter().flatten().next().cloned();
    let obstacle = match &asked {
        Some(_) if policies.boundaries.len() > 1 => {
            "Its pools differ in createRole.permissionsBoundary, and a role has one. \
             Give them the same, or each a nodeRole of its own."
                .to_owned()
        }
        Some(arn) if policies.unknown.contains(arn) => {
            format!("IAM has no policy {arn}. Check createRole.permissionsBoundary.")
        }
        Some(arn) if role.is_some_and(|role| !role.is_ours && role.boundary != asked) => {
            let message = format!(
                "remuda did not create it, so it is not bounded by {}.",
                name_in(arn)
            );
            return (None, Some(about.warns(message)));
        }
        _ => return (asked, None),
    };
    (
        role.map_or(asked, |role| role.own_boundary().cloned()),
        Some(about.blocks(obstacle)),
    )
}

pub(crate) async fn put(aws: &Account, role: &str, arn: &str) -> Result<(), Fault> {
    let call = aws
        .iam
        .put_role_permissions_boundary()
        .role_name(role)
        .permissions_boundary(arn);
    call.send().await.called("iam:PutRolePermissionsBoundary")?;
    Ok(())
}

pub(crate) async fn remove(aws: &Account, role: &str) -> Result<(), Fault> {
    let reply = aws
        .iam
        .delete_role_permissions_boundary()
        .role_name(role)
        .send()
        .await;
    reply.called_unless("iam:DeleteRolePermissionsBoundary", MISSING)?;
    Ok(())
}
