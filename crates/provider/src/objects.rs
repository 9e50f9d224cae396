//! A cluster's objects, for a provider that acts through them.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use remuda_model::time::Time;
use serde_json::Value;

use crate::{Fault, Fence};

/// A kind of Kubernetes object, in whichever version the server prefers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ObjectKind<'a> {
    /// Empty for the core group.
    pub group: &'a str,
    pub name: &'a str,
}

impl ObjectKind<'static> {
    pub const fn new(group: &'static str, name: &'static str) -> Self {
        ObjectKind { group, name }
    }
}

/// What a server would make of a write.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Admission {
    Admitted,
    /// By its schema, a webhook or a policy, in these words.
    Refused(String),
    /// There is no server, or the user may not write.
    Unknown,
}

/// Objects of any kind, as JSON with `apiVersion` and `kind`.
pub trait Objects {
    /// The version that a kind is served in, such as `v1beta2`. `None` if it is not served.
    fn version(&self, kind: ObjectKind<'_>) -> Result<Option<String>, Fault>;
    /// All of a kind in a namespace, or with "" in all. A kind that is not served has none.
    fn list(&self, kind: ObjectKind<'_>, namespace: &str) -> Result<Vec<Value>, Fault>;
    /// One object, if it exists.
    fn get(
        &self,
        kind: ObjectKind<'_>,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, Fault>;
    /// The stored object that has the same kind and name as this one, in this one's version.
    fn stored(&self, like: &Value) -> Result<Option<Value>, Fault>;
    /// A server-side apply. Is a conflict if the object states a `resourceVersion` that is no longer the stored one.
    fn apply(&self, object: &Value) -> Result<Value, Fault>;
    /// What [`Objects::apply`] would store, after defaults and admission. It writes nothing.
    fn try_apply(&self, object: &Value) -> Result<Value, Fault>;
    /// A dry run of this merge patch, or with none of the object's apply.
    fn admission(&self, _object: &Value, _patch: Option<&Value>) -> Result<Admission, Fault> {
        Ok(Admission::Unknown)
    }
    /// A JSON merge patch. Is a conflict if the object has changed since it was read.
    fn patch(&self, object: &Value, patch: Value) -> Result<Value, Fault>;
    /// Is a conflict if the object has changed since it was read. It may be gone already.
    fn delete(&self, object: &Value) -> Result<(), Fault>;
    /// From now on, it sends no write once this fence has closed.
    fn guard(&self, _fence: Fence) {}
    /// Takes the Lease of this name in their cluster, until the last copy of its fence is dropped. While another holds
    /// it, `on_wait` gets the holder and the time left. Objects that cannot be written need none.
    fn lease(&self, _name: &str, _on_wait: &mut dyn FnMut(&str, Duration)) -> Result<Fence, Fault> {
        Ok(Fence::default())
    }
    /// The time by their server's clock, which is the one that a run's deadlines go by.
    fn now(&self) -> Time {
        Time(0)
            + SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default()
    }
}

/// A ConfigMap's data, and the version that it was read at.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ConfigMap {
    pub data: BTreeMap<String, String>,
    /// `None` if it does not exist.
    pub version: Option<String>,
}

/// The cluster's ConfigMaps, for a backend whose machines depend on one.
pub trait ConfigMaps {
    /// One that does not exist reads as empty.
    fn get(&self, namespace: &str, name: &str) -> Result<ConfigMap, Fault>;

    /// Creates it, or replaces its data alone. Is a conflict if it is no longer at `map.version`.
    fn put(&self, namespace: &str, name: &str, map: &ConfigMap) -> Result<(), Fault>;
}
