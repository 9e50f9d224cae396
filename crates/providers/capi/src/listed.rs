//! Objects from files, for commands that run on a snapshot.

use remuda_engine::{Fault, ObjectKind, Objects};
use serde_json::Value;

use crate::json::{kind_of, name, namespace, text};
use crate::kinds::{BOOTSTRAP, CORE, INFRASTRUCTURE};

/// Objects that can only be read.
#[derive(Debug, Default)]
pub struct Listed(pub Vec<Value>);

fn read_only<T>() -> Result<T, Fault> {
    Err(Fault::Fatal(
        "a snapshot has no controllers to carry this out; pass --dry-run".to_owned(),
    ))
}

impl Objects for Listed {
    /// A file does not say which kinds are served, so all of Cluster API's are assumed to be.
    fn version(&self, kind: ObjectKind<'_>) -> Result<Option<String>, Fault> {
        let example = self
            .0
            .iter()
            .find(|object| kind_of(object).group == kind.group);
        let seen = example.and_then(|example| text(&example["apiVersion"]).rsplit('/').next());
        Ok(seen
            .or([CORE, INFRASTRUCTURE, BOOTSTRAP]
                .contains(&kind.group)
                .then_some("v1beta2"))
            .map(str::to_owned))
    }

    fn list(&self, kind: ObjectKind<'_>, within: &str) -> Result<Vec<Value>, Fault> {
        Ok(self
            .0
            .iter()
            .filter(|object| {
                kind_of(object) == kind && (within.is_empty() || namespace(object) == within)
            })
            .cloned()
            .collect())
    }

    fn get(
        &self,
        kind: ObjectKind<'_>,
        within: &str,
        wanted: &str,
    ) -> Result<Option<Value>, Fault> {
        Ok(self
            .list(kind, within)?
            .into_iter()
            .find(|object| name(object) == wanted))
    }

    fn stored(&self, like: &Value) -> Result<Option<Value>, Fault> {
        self.get(kind_of(like), namespace(like), name(like))
    }

    fn apply(&self, _: &Value) -> Result<Value, Fault> {
        read_only()
    }

    fn try_apply(&self, object: &Value) -> Result<Value, Fault> {
        Ok(object.clone())
    }

    fn patch(&self, _: &Value, _: Value) -> Result<Value, Fault> {
        read_only()
    }

    fn delete(&self, _: &Value) -> Result<(), Fault> {
        read_only()
    }
}
