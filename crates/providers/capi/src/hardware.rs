//! Spare bare metal servers.

use remuda_engine::{Fault, Objects};
use remuda_model::api::Labels;
use remuda_model::fleet::HardwareAffinity;
use remuda_model::phrase::counted;
use remuda_model::prerequisite::{Prerequisite, obstacle};
use remuda_model::supply::Server;
use serde::Deserialize;
use serde_json::Value;

use crate::json::{is_deleting, kind_of, label, namespace, text};
use crate::kinds::{HARDWARE, METAL_TEMPLATE, RefRole};

const OWNER: &str = "v1alpha1.tinkerbell.org/ownerName";
const OWNER_NAMESPACE: &str = "v1alpha1.tinkerbell.org/ownerNamespace";

/// Whether the provider takes a server with these labels for free. It looks at nothing else.
pub(crate) fn seems_free(labels: &Labels) -> bool {
    !labels.contains_key(OWNER)
}

/// Whether the provider has claimed the server with these labels for a Machine.
pub(crate) fn is_claimed_for(labels: &Labels, machine: &Value) -> bool {
    let has = |key: &str, value: &str| labels.get(key).is_some_and(|label| label == value);
    has(OWNER, text(&RefRole::Infrastructure.of(machine)["name"]))
        && has(OWNER_NAMESPACE, namespace(machine))
}

/// Says so if the provider would erase a server that is in use, or that cannot be installed.
pub(crate) fn wrongly_in_reach(server: &Server) -> Option<Prerequisite> {
    let held = server
        .held_by
        .as_ref()
        .map(|holder| format!("is held by {holder}"));
    let why = held.or_else(|| {
        Some(format!(
            "is set aside: {}",
            server.set_aside.as_ref()?.cause
        ))
    })?;
    let message = format!(
        "Cluster API's provider may take and erase server {}, though that {why}.",
        server.id
    );
    let fix = "# fix its Hardware, or change its labels so that they no longer match".to_owned();
    seems_free(&server.labels).then(|| obstacle(format!("server {}", server.id), message, fix))
}

/// Says so if a template is for bare metal, and fewer than `needed` free servers match it.
pub(crate) fn shortage(
    objects: &dyn Objects,
    template: &Value,
    needed: u32,
    needer: &str,
) -> Result<Option<Prerequisite>, Fault> {
    if kind_of(template) != METAL_TEMPLATE || needed == 0 {
        return Ok(None);
    }
    let affinity =
        HardwareAffinity::deserialize(&template["spec"]["template"]["spec"]["hardwareAffinity"])
            .unwrap_or_default();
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
