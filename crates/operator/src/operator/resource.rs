//! One Fleet resource.

use remuda_document::shape::UNKNOWN_FIELD;
use remuda_model::fleet::Fleet;
use remuda_provider::Registry;
use serde_json::{Value, json};

use crate::reconciler::fleet_or_problem;

/// Keeps a Fleet with `operator.deleteMachines` until its machines are gone. It is stored in users' clusters.
const FINALIZER: &str = "remuda.dev/delete-machines";

pub(super) struct Resource {
    pub value: Value,
}

impl Resource {
    pub(super) fn new(value: Value) -> Resource {
        Resource {
            value: if value.is_object() { value } else { json!({}) },
        }
    }

    pub(super) fn name(&self) -> &str {
        self.value["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// Changes exactly when [`Resource::fleet`] may.
    pub(super) fn edition(&self) -> (&Value, &Value, bool) {
        (
            &self.value["metadata"]["uid"],
            &self.value["metadata"]["generation"],
            self.is_deleted(),
        )
    }

    /// Whether it is being deleted and its machines are to stay. Another's finalizer may keep it for a while.
    pub(crate) fn is_let_go(&self) -> bool {
        self.is_deleted() && self.finalizers().all(|name| name != FINALIZER)
    }

    /// The Fleet to keep true, or what is wrong with it. One that is being deleted with its machines has no pools.
    pub(super) fn fleet(&self, providers: &'static Registry) -> Result<Fleet, String> {
        let file = json!({
            "apiVersion": "remuda.dev/v1",
            "kind": "Fleet",
            "metadata": {"name": self.name()},
            "spec": self.value["spec"],
        });
        let mut fleet = fleet_or_problem(remuda_config::load(
            providers,
            self.name(),
            format!("{file:#}").as_bytes(),
        ))?;
        if let Some(path) = self.dropped_field() {
            return Err(format!(
                "{path}: {UNKNOWN_FIELD}, which the API server no longer shows; correct it, or edit the spec"
            ));
        }
        if self.is_deleted() && fleet.operator.delete_machines {
            fleet.pools = Vec::new();
            fleet.operator.prune = true;
        }
        Ok(fleet)
    }

    /// Its finalizers as they should be, if they are not. `is_emptied` says that no pool is left.
    pub(crate) fn finalizers_to_set(&self, is_emptied: bool) -> Option<Vec<&str>> {
        let has = self.finalizers().any(|name| name == FINALIZER);
        let needs = self.wants_machines_deleted() && (!self.is_deleted() || has && !is_emptied);
        let others = self.finalizers().filter(|name| *name != FINALIZER);
        (has != needs).then(|| others.chain(needs.then_some(FINALIZER)).collect())
    }

    /// The path of a field that made this very spec invalid, and that a stricter definition has since pruned from it.
    /// To go on without the field could replace nodes.
    fn dropped_field(&self) -> Option<&str> {
        let status = &self.value["status"];
        let is_current = status["observedGeneration"] == self.value["metadata"]["generation"];
        let message = status["conditions"][0]["message"]
            .as_str()
            .filter(|_| is_current && status["phase"] == "Invalid")?;
        let after_path = format!(": {UNKNOWN_FIELD}");
        let mut paths = message
            .match_indices(&after_path)
            .filter_map(|(at, _)| message[..at].rsplit(' ').next());
        paths.find(|path| {
            self.value
                .pointer(&format!(
                    "/{}",
                    path.replace(['.', '['], "/").replace(']', "")
                ))
                .is_none()
        })
    }

    fn wants_machines_deleted(&self) -> bool {
        self.value["spec"]["operator"]["deleteMachines"] == true
    }

    fn is_deleted(&self) -> bool {
        !self.value["metadata"]["deletionTimestamp"].is_null()
    }

    fn finalizers(&self) -> impl Iterator<Item = &str> {
        self.value["metadata"]["finalizers"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
    }
}

#[cfg(test)]
mod tests {
    use remuda_conformance::PROVIDERS;

    use super::*;

    #[test]
    fn a_spec_stays_invalid_once_its_misspelt_field_is_pruned_until_it_is_edited() {
        let pool =
            json!({"name": "a", "size": 1, "instanceTypes": ["m6i.large"], "disk": {"size": 80}});
        let spec = json!({"aws": {"region": "eu-west-1", "eksCluster": "shop"}, "pools": [pool]});
        let mut resource =
            Resource::new(json!({"metadata": {"name": "shop", "generation": 4}, "spec": spec}));
        for _ in 0..3 {
            let conditions = json!([{"message": resource.fleet(&PROVIDERS).unwrap_err()}]);
            resource.value["status"] =
                json!({"observedGeneration": 4, "phase": "Invalid", "conditions": conditions});
            resource.value["spec"]["pools"][0]["disk"] = json!({});
        }
        resource.value["metadata"]["generation"] = 5.into();
        assert!(resource.fleet(&PROVIDERS).is_ok());

        // An earlier release did not know this one.
        resource.value["spec"]["pools"][0]["efa"] = false.into();
        let conditions = json!([{"message": "spec.pools[0].efa: unknown field `efa` (remove it)"}]);
        resource.value["status"] =
            json!({"observedGeneration": 5, "phase": "Invalid", "conditions": conditions});
        assert!(resource.fleet(&PROVIDERS).is_ok());
    }
}
