//! What a role that remuda creates for nodes is given.

use std::collections::BTreeSet;

use serde_json::json;

use crate::iam::names::{name_in, policy_arn};

const WORKER: &str = "AmazonEKSWorkerNodePolicy";
const REGISTRY: &str = "AmazonEC2ContainerRegistryReadOnly";
const CNI: &str = "AmazonEKS_CNI_Policy";
const EBS_CSI: &str = "AmazonEBSCSIDriverPolicy";

/// What the cluster's own role needs to give Windows pods their addresses.
pub const RESOURCE_CONTROLLER: &str = "AmazonEKSVPCResourceController";

/// The ARNs of a role's policies. Windows nodes run no CNI daemon, so they do without its rights.
pub fn policies(partition: &str, is_windows: bool, more: &[String]) -> BTreeSet<String> {
    let own = [WORKER, REGISTRY]
        .into_iter()
        .chain((!is_windows).then_some(CNI));
    own.chain(more.iter().map(String::as_str))
        .map(|policy| policy_arn(partition, policy))
        .collect()
}

/// Whether remuda chose a policy's name, so that its absence is not the user's typo.
pub fn is_built_in(arn: &str) -> bool {
    arn.contains(":iam::aws:policy/")
        && [WORKER, REGISTRY, CNI, EBS_CSI, RESOURCE_CONTROLLER].contains(&name_in(arn))
}

/// EC2's service principal.
fn ec2_principal(partition: &str) -> &'static str {
    if partition == "aws-cn" {
        "ec2.amazonaws.com.cn"
    } else {
        "ec2.amazonaws.com"
    }
}

/// The trust policy that lets instances assume a role.
pub fn trust(partition: &str) -> String {
    let principal = json!({"Service": ec2_principal(partition)});
    let statement = json!({"Effect": "Allow", "Principal": principal, "Action": "sts:AssumeRole"});
    json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
}
