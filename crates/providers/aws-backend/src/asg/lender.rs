//! What decides how the controller that lends a group will act: EKS's own account of it, and its nodes' role.

use aws_sdk_eks::types::{Nodegroup, NodegroupStatus};
use remuda_aws::scaling_groups::CloudGroup;
use remuda_model::api::Labels;
use remuda_provider::Fault;

use crate::fault::Called;
use crate::session::Session;
use crate::tags;

/// Adds what EKS has on file of the node group above a scaling group.
pub fn with_file(group: CloudGroup, nodegroup: &Nodegroup) -> CloudGroup {
    let sizes = nodegroup.scaling_config();
    let size = |size: Option<i32>| u32::try_from(size?).ok();
    CloudGroup {
        desired_on_file: sizes.and_then(|it| size(it.desired_size)),
        range_on_file: sizes.and_then(|it| size(it.min_size).zip(size(it.max_size))),
        is_impaired: nodegroup.status == Some(NodegroupStatus::Degraded)
            || nodegroup.taints().iter().any(|it| it.value.is_none()),
        ..group
    }
}

/// A role's tags, if there is one of this name.
pub async fn role_tags(session: &Session, name: &str) -> Result<Option<Labels>, Fault> {
    let reply = session.aws.iam.get_role().role_name(name).send().await;
    let role = reply.called_unless("iam:GetRole", &["NoSuchEntity"])?.and_then(|it| it.role);
    Ok(role.map(|it| tags::collect(it.tags().iter().map(|tag| (Some(tag.key()), Some(tag.value()))))))
}
