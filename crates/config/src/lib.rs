//! The Fleet file: its common fields and rules, joined with those of the providers.

pub mod fleet;
mod reading;
mod rules;
mod selector;

use remuda_document::{kubernetes, shape};
use remuda_provider::Registry;

pub use fleet::default_rollout;
pub use reading::{Loaded, PartialFleet};
pub use selector::parse_selector;

/// Reads a Fleet, offline. `name` is what rendered problems call it.
pub fn load(providers: &'static Registry, name: &str, bytes: &[u8]) -> Loaded {
    let mut reading = PartialFleet::parse(bytes, remuda_document::yaml::parse);
    reading.read_fleet(providers);
    reading.into_loaded(name)
}

/// A JSON Schema of the Fleet file, for editors.
pub fn schema(providers: &'static Registry) -> serde_json::Value {
    let about = "The node pools of one Kubernetes cluster, as remuda manages them.";
    shape::json_schema("Fleet", about, fleet::fleet_shape(providers))
}

/// The schema of a Fleet's `spec`, for its CustomResourceDefinition.
pub fn resource_schema(providers: &'static Registry) -> serde_json::Value {
    shape::structural_schema(fleet::fleet_shape(providers))["properties"]["spec"].take()
}

/// Checks the name of a namespace.
pub fn parse_namespace(text: &str) -> Result<String, String> {
    kubernetes::namespace(text)
        .map(|()| text.to_owned())
        .map_err(|fault| format!("{}; {}", fault.message, fault.fix))
}
