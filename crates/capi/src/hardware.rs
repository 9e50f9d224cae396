//! Spare bare metal servers.

use remuda_core::explain::counted;
use remuda_core::fleet::HardwareAffinity;
use remuda_core::prerequisite::Prerequisite;
use remuda_engine::{Fault, Objects};
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::obstacle;
use crate::json::{is_deleting, kind_of, label};
use crate::kinds::{HARDWARE, METAL_TEMPLATE};

const OWNER: &str = "v1alpha1.tinkerbell.org/ownerName";

/// Says so if a template is for bare metal, and fewer than `needed` free servers match it.
pub fn shortage(
    objects: &dyn Objects,
    template: &Value,
    needed: u32,
    needer: &str,
) -> Result<Option<Prerequisite>, Fault> {
    if kind_of(template) != METAL_TEMPLATE || needed == 0 {
        return Ok(None);
    }
    let affinity =
        HardwareAffinity::deserialize(&template["spec"]["template"]["spec"]["hardwareAffinity"]).unwrap_or_default();
    let is_spare = |server: &&Value| {
        let labels = Deserialize::deserialize(&server["metadata"]["labels"]).unwrap_or_default();
        affinity.admits(&labels) && label(server, OWNER).is_none() && !is_deleting(server)
    };
    let spare = objects.list(HARDWARE, "")?.iter().filter(is_spare).count();
    Ok((spare < needed as usize).then(|| {
        let message = format!(
            "{needer} needs {} of spare Hardware that matches its template, and has {spare}.",
            counted(needed as usize, "server")
        );
        let fix = format!(
            "kubectl get hardware.tinkerbell.org -A -l '!{OWNER}' --show-labels  # add a server, or set maxSurge to 0"
        );
        obstacle(format!("spare hardware for {needer}"), message, fix)
    }))
}
