//! A cluster's objects with a rehearsal's writes laid over them. No write reaches the cluster.

use std::cell::RefCell;

use remuda_engine::{Fault, ObjectKind, Objects};
use serde_json::Value;

use crate::Listed;
use crate::json::{kind_of, name, namespace};

pub(super) struct EditedObjects<'a> {
    base: &'a dyn Objects,
    /// The newest first.
    written: RefCell<Listed>,
}

impl EditedObjects<'_> {
    pub(super) fn on(base: &dyn Objects) -> EditedObjects<'_> {
        EditedObjects {
            base,
            written: RefCell::default(),
        }
    }
}

impl Objects for EditedObjects<'_> {
    fn version(&self, kind: ObjectKind<'_>) -> Result<Option<String>, Fault> {
        self.base.version(kind)
    }

    fn list(&self, _: ObjectKind<'_>, _: &str) -> Result<Vec<Value>, Fault> {
        Err(Fault::Fatal("a rehearsal lists nothing".to_owned()))
    }

    fn get(
        &self,
        kind: ObjectKind<'_>,
        within: &str,
        wanted: &str,
    ) -> Result<Option<Value>, Fault> {
        let written = self.written.borrow().get(kind, within, wanted)?;
        written.map_or_else(
            || self.base.get(kind, within, wanted),
            |object| Ok(Some(object)),
        )
    }

    fn stored(&self, like: &Value) -> Result<Option<Value>, Fault> {
        self.get(kind_of(like), namespace(like), name(like))
    }

    fn apply(&self, object: &Value) -> Result<Value, Fault> {
        self.written.borrow_mut().0.insert(0, object.clone());
        Ok(object.clone())
    }

    fn try_apply(&self, object: &Value) -> Result<Value, Fault> {
        self.base.try_apply(object)
    }

    fn patch(&self, object: &Value, patch: Value) -> Result<Value, Fault> {
        let mut patched = object.clone();
        json_patch::merge(&mut patched, &patch);
        self.apply(&patched)
    }

    fn delete(&self, _: &Value) -> Result<(), Fault> {
        Err(Fault::Fatal("a rehearsal deletes nothing".to_owned()))
    }
}
