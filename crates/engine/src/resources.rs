//! What an operator needs of the Fleet resources in a cluster.

use std::time::Duration;

use serde_json::Value;

use crate::Fault;

/// The cluster's Fleet resources, as JSON.
pub trait FleetResources {
    /// All of them, if they may have changed since the last call. It waits this long for that.
    fn changed(&mut self, patience: Duration) -> Option<Result<Vec<Value>, Fault>>;

    /// Merges `status` into that of a resource. One that is gone needs none.
    fn set_status(&self, resource: &Value, status: &Value) -> Result<(), Fault>;

    /// Is a conflict if the resource has changed since it was read.
    fn set_finalizers(&self, resource: &Value, finalizers: &[&str]) -> Result<(), Fault>;

    /// Creates an Event in the `default` namespace, where those of cluster-wide objects live.
    fn post(&self, event: &Value) -> Result<(), Fault>;
}

/// The operator's Lease, while this replica holds it. Dropping it gives the Lease up.
pub trait LeaderLease {
    fn holder(&self) -> &str;
    fn check(&self) -> Result<(), Fault>;
}
