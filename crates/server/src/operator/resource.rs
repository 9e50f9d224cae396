//! One Fleet resource.

use remuda_core::fleet::Fleet;
use serde_json::{Value, json};

use crate::keeper::fleet_or_problem;

/// Keeps a Fleet with `operator.deleteMachines` until its machines are gone. It is stored in users' clusters.
const FINALIZER: &str = "remuda.dev/delete-machines";

pub(super) struct Resource {
    pub value: Value,
}

impl Resource {
    pub fn new(value: Value) -> Resource {
        Resource { value: if value.is_object() { value } else { json!({}) } }
    }

    pub fn name(&self) -> &str {
        self.value["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// Changes exactly when [`Resource::fleet`] may.
    pub fn edition(&self) -> (&Value, &Value, bool) {
        (&self.value["metadata"]["uid"], &self.value["metadata"]["generation"], self.is_deleted())
    }

    /// Whether it is being deleted and its machines are to stay. Another's finalizer may keep it for a while.
    pub fn is_let_go(&self) -> bool {
        self.is_deleted() && self.finalizers().all(|it| it != FINALIZER)
    }

    /// The Fleet to keep true, or what is wrong with it. One that is being deleted with its machines has no pools.
    pub fn fleet(&self) -> Result<Fleet, String> {
        let file = json!({
            "apiVersion": "remuda.dev/v1",
            "kind": "Fleet",
            "metadata": {"name": self.name()},
            "spec": self.value["spec"],
        });
        let mut fleet = fleet_or_problem(remuda_config::load(self.name(), format!("{file:#}").as_bytes()))?;
        if self.is_deleted() && fleet.operator.delete_machines {
            (fleet.pools, fleet.operator.prune) = (Vec::new(), true);
        }
        Ok(fleet)
    }

    /// Its finalizers as they should be, if they are not. `is_emptied` says that no pool is left.
    pub fn finalizers_to_set(&self, is_emptied: bool) -> Option<Vec<&str>> {
        let has = self.finalizers().any(|it| it == FINALIZER);
        let needs = self.wants_machines_deleted() && (!self.is_deleted() || has && !is_emptied);
        let others = self.finalizers().filter(|it| *it != FINALIZER);
        (has != needs).then(|| others.chain(needs.then_some(FINALIZER)).collect())
    }

    fn wants_machines_deleted(&self) -> bool {
        self.value["spec"]["operator"]["deleteMachines"] == true
    }

    fn is_deleted(&self) -> bool {
        !self.value["metadata"]["deletionTimestamp"].is_null()
    }

    fn finalizers(&self) -> impl Iterator<Item = &str> {
        self.value["metadata"]["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }
}
