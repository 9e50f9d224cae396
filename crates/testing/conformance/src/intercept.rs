//! Lets a test stand between a backend and its patches.

use remuda_provider::{Fault, ObjectKind, Objects};
use serde_json::Value;

/// Objects whose every patch first goes to the function, with the objects themselves. Its fault is the patch's.
pub struct BeforePatch<O, F>(pub O, pub F);

impl<O: Objects, F: Fn(&O, &Value, &Value) -> Result<(), Fault>> Objects for BeforePatch<O, F> {
    fn patch(&self, object: &Value, patch: Value) -> Result<Value, Fault> {
        self.1(&self.0, object, &patch)?;
        self.0.patch(object, patch)
    }

    fn version(&self, kind: ObjectKind<'_>) -> Result<Option<String>, Fault> {
        self.0.version(kind)
    }

    fn list(&self, kind: ObjectKind<'_>, namespace: &str) -> Result<Vec<Value>, Fault> {
        self.0.list(kind, namespace)
    }

    fn get(
        &self,
        kind: ObjectKind<'_>,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, Fault> {
        self.0.get(kind, namespace, name)
    }

    fn stored(&self, like: &Value) -> Result<Option<Value>, Fault> {
        self.0.stored(like)
    }

    fn apply(&self, object: &Value) -> Result<Value, Fault> {
        self.0.apply(object)
    }

    fn try_apply(&self, object: &Value) -> Result<Value, Fault> {
        self.0.try_apply(object)
    }

    fn delete(&self, object: &Value) -> Result<(), Fault> {
        self.0.delete(object)
    }
}
