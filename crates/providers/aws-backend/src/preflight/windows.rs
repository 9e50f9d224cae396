//! What a cluster needs before Windows pods get addresses. There is no I/O here.

use std::collections::BTreeSet;

use remuda_aws::iam::names::name_in;
use remuda_aws::iam::nodes::RESOURCE_CONTROLLER;
use remuda_aws::spec::OnAws;
use remuda_model::phrase::quote;
use remuda_provider::ConfigMap;

use crate::finding::{About, Finding, Fix, Known};
use crate::needs::GenerationUse;

pub(crate) const CNI_MAP: &str = "amazon-vpc-cni";
pub(crate) const IPAM_KEY: &str = "enable-windows-ipam";

/// AWS listed these as unsupported until 2023, and has said nothing of them since.
const UNSUPPORTED_FAMILIES: &[&str] = &["c3", "c4", "d2", "i2", "m4", "m6a", "r3"];

/// The cluster's own role.
pub(crate) struct ClusterRole {
    pub name: String,
    /// The ARNs of its policies.
    pub attached: BTreeSet<String>,
    /// The ARN of the policy that it needs, unless IAM has none.
    pub controller: Option<String>,
}

/// Judges one Windows pool.
pub(crate) fn pool(each: &GenerationUse, is_ipv6: bool) -> Vec<Finding> {
    let about = |subject| About {
        matters_now: each.launches,
        ..About::pool(&each.pool, subject)
    };
    let mut findings = Vec::new();
    if is_ipv6 {
        findings
            .push(about("IPv6").blocks(
                "The cluster uses IPv6, and EKS runs Windows nodes only with IPv4.".into(),
            ));
    }
    let is_doubtful = |name: &&str| {
        *name != "m4.16xlarge"
            && name
                .split_once('.')
                .is_some_and(|(family, _)| UNSUPPORTED_FAMILIES.contains(&family))
    };
    let unsupported: Vec<_> = each
        .spec
        .aws()
        .instance_types
        .iter()
        .map(String::as_str)
        .filter(is_doubtful)
        .collect();
    if each.launches && !unsupported.is_empty() {
        let message = format!(
            "EKS once listed {} as unsupported for Windows. Try one node first.",
            unsupported.join(", ")
        );
        findings.push(about("instance types").warns(message));
    }
    findings
}

/// Judges the VPC CNI's settings.
pub(crate) fn ipam(pool: &str, map: &Known<ConfigMap>) -> Option<Finding> {
    let about = About::pool(pool, "Windows IPAM");
    let map = match map {
        Ok(map) if map.data.get(IPAM_KEY).is_some_and(|value| is_true(value)) => return None,
        Ok(map) => map,
        Err(fault) => return Some(about.unverified("whether it is on", fault)),
    };
    let fix = match map.version {
        Some(_) => format!(
            r#"patch configmap {CNI_MAP} --type merge -p '{{"data":{{"{IPAM_KEY}":"true"}}}}'"#
        ),
        None => format!("create configmap {CNI_MAP} --from-literal {IPAM_KEY}=true"),
    };
    let message = format!(
        "It is off, so Windows pods get no address. `apply` sets {IPAM_KEY} in ConfigMap {CNI_MAP}."
    );
    Some(
        about
            .fixable(message, [Fix::EnableWindowsIpam])
            .with_command(format!("kubectl -n kube-system {fix}")),
    )
}

/// As Go's `ParseBool` reads it.
fn is_true(value: &str) -> bool {
    ["1", "t", "T", "true", "True", "TRUE"].contains(&value)
}

/// Judges the cluster's own role.
pub(crate) fn cluster_role(pool: &str, role: &Known<ClusterRole>) -> Option<Finding> {
    let about = About::pool(pool, "the cluster's role");
    let ClusterRole {
        name, controller, ..
    } = match role {
        Ok(role)
            if role
                .attached
                .iter()
                .any(|arn| name_in(arn) == RESOURCE_CONTROLLER) =>
        {
            return None;
        }
        Ok(role) => role,
        Err(fault) => {
            return Some(about.unverified(&format!("whether it has {RESOURCE_CONTROLLER}"), fault));
        }
    };
    let problem =
        format!("Role {name} lacks {RESOURCE_CONTROLLER}, so Windows pods may get no address.");
    let Some(policy) = controller else {
        return Some(about.warns(format!("{problem} IAM has no such policy.")));
    };
    let attach = Fix::Attach {
        role: name.clone(),
        policy: policy.clone(),
    };
    let fix = format!(
        "aws iam attach-role-policy --role-name {} --policy-arn {}",
        quote(name),
        quote(policy)
    );
    Some(
        about
            .fixable(format!("{problem} `apply` attaches it."), [attach])
            .with_command(fix),
    )
}

#[cfg(test)]
mod tests {
    use remuda_model::fleet::MachineSpec;
    use remuda_model::prerequisite::Remedy;

    use super::*;

    #[test]
    fn ipv6_blocks_and_an_old_family_only_warns() {
        let remedies = |types: &[&str], is_ipv6| {
            let instance_types = types.iter().map(|name| (*name).to_owned()).collect();
            let spec = MachineSpec {
                backend: "asg".into(),
                ..MachineSpec::default()
            }
            .with_aws(|aws| aws.instance_types = instance_types);
            let findings = pool(
                &GenerationUse {
                    spec,
                    launches: true,
                    ..GenerationUse::default()
                },
                is_ipv6,
            );
            Vec::from_iter(
                findings
                    .into_iter()
                    .map(|finding| finding.prerequisite.remedy),
            )
        };
        assert_eq!(
            remedies(&["m4.16xlarge", "m6i.large", "c4a.large"], false),
            []
        );
        assert_eq!(
            remedies(&["m6a.large"], true),
            [Remedy::Blocks, Remedy::Warns]
        );
    }

    #[test]
    fn ipam_is_on_only_if_it_says_so() {
        let is_offered = |value: &str| {
            let map = ConfigMap {
                data: [(IPAM_KEY.to_owned(), value.to_owned())].into(),
                version: Some("1".into()),
            };
            ipam("win", &Ok(map)).is_some()
        };
        assert_eq!(
            ["true", "True", "false", "yes", ""].map(is_offered),
            [false, false, true, true, true]
        );
    }
}
