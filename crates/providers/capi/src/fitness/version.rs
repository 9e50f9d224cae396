//! A MachineSet's preflight checks, which withhold every Machine whose version does not suit the control plane.

use remuda_model::prerequisite::{Prerequisite, Remedy, obstacle};
use remuda_model::version::minor_of;
use serde_json::Value;

use crate::cluster::kubectl;
use crate::json::{text, title};
use crate::kinds::{KUBEADM_CONFIG_TEMPLATE, RefRole};

/// Under a ClusterClass it wants the control plane's very version, and waits for the topology to hand that on. No
/// topology owns a Fleet's MachineDeployments. Releases before v1.10 refuse this name.
pub(crate) const TOPOLOGY_CHECK: &str = "ControlPlaneVersionSkew";
const MOST_BEHIND: u32 = 3;

/// Says so if this MachineDeployment would get no Machine.
pub(crate) fn check(pool: &str, deployment: &Value, control_plane: &Value) -> Option<Prerequisite> {
    let own = text(&deployment["spec"]["template"]["spec"]["version"]);
    let theirs = control_plane["spec"]["version"].as_str()?;
    let subject = format!("version of pool {pool}");
    let joins_by_kubeadm =
        RefRole::Bootstrap.of(deployment)["kind"] == KUBEADM_CONFIG_TEMPLATE.name;
    let newest = minor_of(theirs)?;
    let allowed = newest.saturating_sub(if joins_by_kubeadm { 0 } else { MOST_BEHIND })..=newest;
    if minor_of(own).is_some_and(|minor| !allowed.contains(&minor)) {
        let message = format!(
            "Cluster API creates no Machine at {own} for pool {pool}, as {} is at {theirs}.",
            title(control_plane)
        );
        return Some(obstacle(
            subject,
            message,
            format!("# set kubernetesVersion: \"1.{newest}\", with an image of that version"),
        ));
    }
    control_plane["status"]["version"].is_null().then(|| {
        let message = format!(
            "{} shows no version in its status. From v1.9, Cluster API creates no Machine until it does.",
            title(control_plane)
        );
        let fix = kubectl("describe", control_plane) + "  # the AWS provider shows it from v2.8.1";
        Prerequisite { remedy: Remedy::Warns, ..obstacle(format!("status of {}", title(control_plane)), message, fix) }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn kubeadm_needs_the_control_planes_minor_and_others_may_trail_by_three() {
        let plane = json!({"spec": {"version": "v1.34.2"}, "status": {"version": "v1.34.2"}});
        let verdict = |kind: &str, version: &str, plane: &Value| {
            let machine = json!({"version": version, "bootstrap": {"configRef": {"kind": kind}}});
            check(
                "web",
                &json!({"spec": {"template": {"spec": machine}}}),
                plane,
            )
            .map(|prerequisite| prerequisite.remedy)
        };
        let versions = ["v1.35.0", "v1.34.0", "v1.33.0", "v1.31.0", "v1.30.0", ""];
        let no = Some(Remedy::Blocks);
        assert_eq!(
            versions.map(|version| verdict("KubeadmConfigTemplate", version, &plane)),
            [no, None, no, no, no, None]
        );
        assert_eq!(
            versions.map(|version| verdict("NodeadmConfigTemplate", version, &plane)),
            [no, None, None, None, no, None]
        );
        assert_eq!(
            verdict(
                "NodeadmConfigTemplate",
                "v1.34.0",
                &json!({"spec": plane["spec"]})
            ),
            Some(Remedy::Warns)
        );
        assert_eq!(
            verdict("NodeadmConfigTemplate", "v1.20.0", &Value::Null),
            None
        );
    }
}
