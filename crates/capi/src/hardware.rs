//! Spare bare metal servers.

use remuda_core::explain::counted;
use remuda_core::prerequisite::Prerequisite;
use remuda_engine::{Fault, Objects};
use serde_json::Value;

use crate::cluster::obstacle;
use crate::json::{is_deleting, items, kind_of, label, text};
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
    let terms = items(&template["spec"]["template"]["spec"]["hardwareAffinity"]["required"]);
    let is_spare = |server: &&Value| {
        let matches = terms.is_empty() || terms.iter().any(|term| selects(&term["labelSelector"], server));
        matches && label(server, OWNER).is_none() && !is_deleting(server)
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

fn selects(selector: &Value, object: &Value) -> bool {
    let holds = |expression: &Value| {
        let value = label(object, text(&expression["key"]));
        let is_listed = value.is_some_and(|value| items(&expression["values"]).iter().any(|it| it == value));
        match text(&expression["operator"]) {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            _ => value.is_none(),
        }
    };
    let mut labels = selector["matchLabels"].as_object().into_iter().flatten();
    labels.all(|(key, value)| label(object, key) == value.as_str())
        && items(&selector["matchExpressions"]).iter().all(holds)
}
