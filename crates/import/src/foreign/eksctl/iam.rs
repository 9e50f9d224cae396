//! A node group's role.

use super::group::EksctlGroup;
use remuda_document::yaml::Node;

/// The add-ons that are one of AWS's own policies. eksctl writes the others inline.
const ADD_ONS: [(&str, &str); 2] = [
    ("imageBuilder", "AmazonEC2ContainerRegistryPowerUser"),
    ("cloudWatch", "CloudWatchAgentServerPolicy"),
];
/// eksctl attaches it unless the group lists its own.
const USUAL_POLICY: &str = "AmazonSSMManagedInstanceCore";

impl EksctlGroup<'_> {
    /// Names the group's role or profile, or else has remuda create a role as eksctl would.
    pub(super) fn role(&self, pool: &mut Node) {
        let fields = &self.fields;
        let role = fields
            .take_text("iam.instanceRoleARN")
            .or_else(|| fields.take_text("iam.instanceRoleName"));
        let profile = if self.managed {
            None
        } else {
            fields.take_text("iam.instanceProfileARN")
        };
        if role.is_some() || profile.is_some() {
            pool.set("nodeRole", role);
            pool.set("instanceProfile", profile);
            for (key, rest) in fields.peek("iam").iter().flat_map(|iam| iam.entries()) {
                if key.starts_with("attachPolicy") && !rest.node.is_empty_collection() {
                    rest.lose(
                        &format!("iam.{key}"),
                        "remuda uses the role as it is, and attaches nothing",
                    );
                }
            }
            return;
        }
        let mut policies = fields.take_texts("iam.attachPolicyARNs");
        if policies.is_empty() {
            policies.push(self.text(USUAL_POLICY));
        }
        let wants = |add_on: &str| {
            fields.take_flag(&format!("iam.withAddonPolicies.{add_on}")) == Some(true)
        };
        policies.extend(
            ADD_ONS
                .iter()
                .filter(|(add_on, _)| wants(add_on))
                .map(|(_, policy)| self.text(policy)),
        );
        pool.set("createRole.ebsCsi", wants("ebs").then(|| self.plain(true)));
        pool.set("createRole.policies", self.list(policies));
        pool.set(
            "createRole.permissionsBoundary",
            fields.take_text("iam.instanceRolePermissionsBoundary"),
        );
        if let Some(inline) = fields.peek("iam.attachPolicy") {
            inline.lose(
                "iam.attachPolicy",
                "make it a managed policy, and list that in `iam.attachPolicyARNs`",
            );
        }
    }
}
