//! The few of AWS's own policies that nodes need. moto would take seconds to load them all.

use std::collections::BTreeSet;

use super::super::faults::error;
use super::{Call, Proxy};
use crate::aws::client::{AwsError, Reply, Request};
use crate::object::{items, text};

const KNOWN: &[&str] = &[
    "AmazonEC2ContainerRegistryReadOnly",
    "AmazonEKSVPCResourceController",
    "AmazonEKSWorkerNodePolicy",
    "AmazonEKS_CNI_Policy",
    "AmazonSSMManagedInstanceCore",
    "service-role/AmazonEBSCSIDriverPolicy",
];

/// Roles' names, each with a policy's ARN.
pub(super) type Attachments = BTreeSet<(String, String)>;

impl Proxy {
    pub(super) fn serve_iam(&self, call: &Call, request: &Request) -> Result<Reply, AwsError> {
        let [role, policy] =
            ["RoleName", "PolicyArn"].map(|name| call.param(name).unwrap_or_default().to_owned());
        let is_known = policy
            .strip_prefix("arn:aws:iam::aws:policy/")
            .is_some_and(|name| KNOWN.contains(&name));
        let attached = self
            .account(|account| account.managed_policies.clone())
            .into_iter()
            .filter(|(of, _)| *of == role);
        let attached: Vec<_> = attached.map(|(_, arn)| arn).collect();
        let result = match call.action.as_str() {
            "GetPolicy" if is_known => format!("<Policy><Arn>{policy}</Arn></Policy>"),
            "AttachRolePolicy" if is_known && self.role_arn(&role).is_some() => {
                self.account(|account| account.managed_policies.insert((role, policy)));
                String::new()
            }
            "DetachRolePolicy" if attached.contains(&policy) => {
                self.account(|account| account.managed_policies.remove(&(role, policy)));
                String::new()
            }
            "ListAttachedRolePolicies" if !attached.is_empty() => {
                let others = self
                    .moto
                    .try_query("iam", &call.action, &[("RoleName", &role)])?;
                let others = items(&others["AttachedPolicies"])
                    .iter()
                    .map(|policy| text(&policy["PolicyArn"]).to_owned());
                let members = attached
                    .into_iter()
                    .chain(others)
                    .map(|arn| format!("<member><PolicyArn>{arn}</PolicyArn></member>"));
                format!(
                    "<AttachedPolicies>{}</AttachedPolicies>",
                    String::from_iter(members)
                )
            }
            "DeleteRole" if !attached.is_empty() => {
                return Ok(error(
                    "iam",
                    409,
                    "DeleteConflict",
                    "Its policies must be detached first.",
                ));
            }
            _ => return self.perform(call, request),
        };
        Ok(Reply::query(&call.action, &result))
    }

    /// The ARN of a role that exists.
    pub(super) fn role_arn(&self, name: &str) -> Option<String> {
        Some(
            text(
                &self
                    .moto
                    .try_query("iam", "GetRole", &[("RoleName", name)])
                    .ok()?["Role"]["Arn"],
            )
            .to_owned(),
        )
    }
}
