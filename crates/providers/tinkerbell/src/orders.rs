//! The objects that tell Tinkerbell and a BMC what to do with a claimed server.

use remuda_model::names;
use remuda_provider::json::{name, namespace, text};
use serde_json::{Value, json};

use crate::claim::ServerClaim;
use crate::hardware::{bmc, dhcp, mac};
use crate::{JOB, Kind, TEMPLATE, WORKFLOW};

/// One claim's objects. They are in its Hardware's namespace.
pub(crate) struct ClaimObjects<'a> {
    pub hardware: &'a Value,
    pub claim: &'a ServerClaim,
}

impl ClaimObjects<'_> {
    fn object(&self, kind: Kind, name: String, spec: Value) -> Value {
        let labels = json!({names::FLEET: self.claim.fleet, names::POOL: self.claim.pool});
        json!({
            "apiVersion": format!("{}/v1alpha1", kind.group), "kind": kind.name,
            "metadata": {"name": name, "namespace": namespace(self.hardware), "labels": labels},
            "spec": spec,
        })
    }

    pub(crate) fn template(&self, data: &str) -> Value {
        self.object(TEMPLATE, self.claim.id.clone(), json!({"data": data}))
    }

    /// With an ISO, Tinkerbell boots the server itself, as it also has to eject that afterwards.
    pub(crate) fn workflow(&self, iso: Option<&str>) -> Value {
        let spec = &self.hardware["spec"];
        let known_as = [text(&spec["agentID"]), mac(self.hardware)]
            .into_iter()
            .find(|id| !id.is_empty());
        let mut spec = json!({"templateRef": self.claim.id, "hardwareRef": name(self.hardware), "hardwareMap": {"device_1": known_as}});
        // So that the server boots from its disk even if no run is there to see to it.
        spec["bootOptions"]["toggleAllowNetboot"] = true.into();
        if let Some(url) = iso.filter(|_| bmc(self.hardware).is_some()) {
            spec["bootOptions"]["bootMode"] = "iso".into();
            spec["bootOptions"]["isoURL"] = url
                .replace(":macAddress", &mac(self.hardware).replace(':', "-"))
                .into();
        }
        self.object(WORKFLOW, self.claim.id.clone(), spec)
    }

    /// Early versions of Tinkerbell make no such Job by themselves. `None` with no BMC.
    pub(crate) fn netboot(&self) -> Option<Value> {
        let once = json!({"device": ["pxe"], "efiBoot": dhcp(self.hardware)["uefi"] == true});
        self.job("netboot", json!([{"powerAction": "off"}, {"oneTimeBootDeviceAction": once}, {"powerAction": "on"}]))
    }

    /// `None` with no BMC.
    pub(crate) fn power_off(&self) -> Option<Value> {
        self.job("poweroff", json!([{"powerAction": "off"}]))
    }

    fn job(&self, purpose: &str, tasks: Value) -> Option<Value> {
        let machine = json!({"name": bmc(self.hardware)?, "namespace": namespace(self.hardware)});
        Some(self.object(
            JOB,
            format!("{}-{purpose}", self.claim.id),
            json!({"machineRef": machine, "tasks": tasks}),
        ))
    }
}
