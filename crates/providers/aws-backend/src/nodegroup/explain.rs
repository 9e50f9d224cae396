//! EKS's health issues and update errors, each with what it means and what to do.

use aws_sdk_eks::types as sdk;

use crate::fault::one_line;

const MOST_RESOURCES: usize = 5;

/// Something that EKS says is wrong.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Issue {
    code: String,
    message: String,
    resources: Vec<String>,
}

impl Issue {
    pub(crate) fn of_health(issue: &sdk::Issue) -> Issue {
        Issue::new(
            issue.code().map(|code| code.as_str()),
            issue.message(),
            issue.resource_ids(),
        )
    }

    pub(crate) fn of_update(error: &sdk::ErrorDetail) -> Issue {
        Issue::new(
            error.error_code().map(|code| code.as_str()),
            error.error_message(),
            error.resource_ids(),
        )
    }

    fn new(code: Option<&str>, message: Option<&str>, resources: &[String]) -> Issue {
        Issue {
            code: one_line(code.unwrap_or("Unknown")),
            message: one_line(message.unwrap_or("EKS gives no reason"))
                .trim_end_matches('.')
                .to_owned(),
            resources: resources
                .iter()
                .take(MOST_RESOURCES)
                .map(|id| one_line(id))
                .collect(),
        }
    }

    /// Whether it keeps machines from launching.
    pub(crate) fn stops_launches(&self) -> bool {
        let codes = [
            "AsgInstanceLaunchFailures",
            "InstanceLimitExceeded",
            "InsufficientFreeAddresses",
            "AmiIdNotFound",
        ];
        codes.contains(&self.code.as_str())
    }

    /// Whether EKS refuses its own update of a group that has it.
    pub(crate) fn stops_updates(&self) -> bool {
        let tolerated = [
            "AsgInstanceLaunchFailures",
            "ClusterUnreachable",
            "Ec2LaunchTemplateVersionMismatch",
            "InstanceLimitExceeded",
            "InsufficientFreeAddresses",
        ];
        !tolerated.contains(&self.code.as_str())
    }

    /// EKS's words, and then the fix.
    pub(crate) fn sentences(&self) -> String {
        let on = if self.resources.is_empty() {
            String::new()
        } else {
            format!(" ({})", self.resources.join(", "))
        };
        format!("{}: {}{on}. {}", self.code, self.message, fix(&self.code))
    }
}

/// All of these issues, as sentences.
pub(crate) fn all(issues: &[Issue]) -> String {
    if issues.is_empty() {
        return "EKS gives no reason.".to_owned();
    }
    Vec::from_iter(issues.iter().map(Issue::sentences)).join(" ")
}

const ASK_AWS: &str = "Try again, and ask AWS Support if it lasts.";

fn fix(code: &str) -> &'static str {
    match code {
        "PodEvictionFailure" => {
            "A node's pods did not leave within EKS's 15 minutes. `remuda check` names the PDB or pod in the way; \
             `rollout.strategy: replace` has no such limit."
        }
        "NodeCreationFailure" => {
            "New machines did not become Ready nodes in time. Check the node role's access, the bootstrap data, \
             the route to the API server and the vCPU quota."
        }
        "InsufficientFreeAddresses" | "IpNotAvailable" => {
            "A subnet has too few free addresses. Free some, or give the pool other subnets."
        }
        "EniLimitReached" => {
            "The account is at its limit of network interfaces. Delete some, or raise the quota."
        }
        "InstanceLimitExceeded" | "LimitExceeded" => {
            "The account is at a quota. Raise it in Service Quotas."
        }
        "AsgInstanceLaunchFailures" => {
            "EC2 cannot launch the machines. If it lacks capacity, add instanceTypes or zones; with disk.kmsKey, \
             let the key admit Auto Scaling."
        }
        "AccessDenied" | "OperationNotPermitted" => {
            "EKS or the nodes may not act in the cluster. Restore the `eks:node-manager` role and its binding, \
             the node role's access, and EKS's service-linked role."
        }
        "ClusterUnreachable" => {
            "EKS cannot reach the API server. Check its health and any admission webhook on nodes."
        }
        "AdmissionRequestDenied" => {
            "An admission webhook refused EKS. Let it admit the user `eks:node-manager`."
        }
        "InsufficientNumberOfReplicas" => {
            "Too few pods are running. Make room for them, or fix why they fail."
        }
        "ConfigurationConflict" | "UnsupportedAddonModification" | "K8sResourceNotFound" => {
            "An object that EKS keeps in the cluster was changed or deleted. Restore it."
        }
        "SubnetNotFound" | "Ec2SubnetNotFound" | "VpcIdNotFound" | "Ec2SubnetListTooLong" => {
            "Give the pool a short list of subnets that exist; that makes a new group."
        }
        "Ec2SubnetInvalidConfiguration" | "Ec2SubnetMissingIpv6Assignment" => {
            "Make the subnet assign the addresses that nodes need, or give the pool other subnets."
        }
        "SecurityGroupNotFound" | "Ec2SecurityGroupNotFound" => {
            "Give the pool securityGroups that exist; that makes a new group."
        }
        "Ec2SecurityGroupDeletionFailure" | "Ec2LaunchTemplateDeletionFailure" => {
            "Something else still uses it. Remove that use, and apply again."
        }
        "Ec2LaunchTemplateVersionMismatch" | "AutoScalingGroupInvalidConfiguration" => {
            "The Auto Scaling group was edited by hand. Undo that, or replace the pool's nodes."
        }
        "AutoScalingGroupNotFound"
        | "Ec2LaunchTemplateNotFound"
        | "SourceEc2LaunchTemplateNotFound"
        | "IamInstanceProfileNotFound" => {
            "Part of the group was deleted. Change the pool, so that it gets a new group."
        }
        "IamNodeRoleNotFound" => "Give the pool a nodeRole that exists; that makes a new group.",
        "AmiIdNotFound" => {
            "The image is gone. Apply with --update-images, or change the pool's image."
        }
        "Ec2InstanceTypeDoesNotExist" => "Give the pool instanceTypes that its zones have.",
        "Ec2LaunchTemplateInvalidConfiguration" => {
            "Correct the launch template, or the pool's fields that go into it."
        }
        "KubernetesLabelInvalid" => "Correct the pool's labels.",
        "Ec2LaunchTemplateMaxLimitExceeded" | "Ec2LaunchTemplateVersionMaxLimitExceeded" => {
            "Delete launch templates or versions that nothing uses."
        }
        "IamLimitExceeded" => "Delete instance profiles that nothing uses, or raise IAM's quota.",
        "AutoScalingGroupOptInRequired" => "Enable Auto Scaling for the account in this region.",
        "AutoScalingGroupInstanceRefreshActive" => {
            "Cancel the instance refresh on the Auto Scaling group."
        }
        "NodeTerminationFailure" => "Turn off termination and scale-in protection on the machine.",
        "AutoScalingGroupRateLimitExceeded" | "IamThrottling" => {
            "AWS throttled EKS. Try again later."
        }
        _ => ASK_AWS,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_in_the_sdk_has_a_fix_of_its_own() {
        let codes = sdk::ErrorCode::values()
            .iter()
            .chain(sdk::NodegroupIssueCode::values());
        let unexplained: Vec<_> = codes.copied().filter(|code| fix(code) == ASK_AWS).collect();
        assert_eq!(unexplained, ["Unknown", "InternalFailure", "Unknown"]);
    }
}
