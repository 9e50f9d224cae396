//! What a migration cannot read back from the cluster. This is a stored format: add fields with defaults, rename none.

use remuda_engine::{Fault, Objects};
use remuda_model::fleet::ClusterApi;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::GateChange;
use crate::json::title;
use crate::kinds::CONFIG_MAP;
use crate::naming;

const VERSION: u32 = 1;
const KEY: &str = "migration.json";

/// How far a migration has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MigrationStage {
    #[default]
    Preparing,
    Creating,
    Draining,
    /// From here on there is no way back.
    Removing,
    Done,
    RollingBack,
    RolledBack,
}

/// One migration's memory, in a ConfigMap beside its Cluster. It holds no secrets.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Journal {
    pub version: u32,
    pub from: String,
    pub to: String,
    pub stage: MigrationStage,
    /// A controller's arguments from before a change that has yet to prove itself.
    pub unproven: Option<GateChange>,
    /// What the migration creates, and a rollback removes. Empty if the pool was there before.
    pub objects: Vec<Value>,
    /// The same where a KeosCluster makes the objects.
    pub worker: Option<Value>,
    /// How many nodes the new pool starts with.
    pub size: u32,
    /// The source's nodes that someone else had cordoned.
    pub cordoned: Vec<String>,
}

fn name_of(api: &ClusterApi, from: &str) -> String {
    naming::hashed(
        &format!("remuda-migration-{from}"),
        &json!([api.cluster, from]),
    )
}

impl Journal {
    /// The journal of a migration that has yet to begin.
    pub fn new(from: &str, to: &str) -> Journal {
        Journal {
            version: VERSION,
            from: from.to_owned(),
            to: to.to_owned(),
            ..Journal::default()
        }
    }

    /// Whether the new pool is the migration's own.
    pub fn creates(&self) -> bool {
        self.worker.is_some() || !self.objects.is_empty()
    }

    pub(super) fn read(
        objects: &dyn Objects,
        api: &ClusterApi,
        from: &str,
    ) -> Result<Option<Journal>, Fault> {
        let Some(map) = objects.get(CONFIG_MAP, &api.namespace, &name_of(api, from))? else {
            return Ok(None);
        };
        let journal = map["data"][KEY]
            .as_str()
            .and_then(|text| serde_json::from_str::<Journal>(text).ok());
        let unreadable = || {
            Fault::Fatal(format!(
                "{} is damaged, or from a newer release; upgrade remuda",
                title(&map)
            ))
        };
        journal
            .filter(|journal| journal.version == VERSION)
            .map(Some)
            .ok_or_else(unreadable)
    }

    /// Stores it.
    pub fn write(&self, objects: &dyn Objects, api: &ClusterApi) -> Result<(), Fault> {
        let metadata = json!({"name": name_of(api, &self.from), "namespace": api.namespace});
        let mut map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {KEY: json!(self).to_string()}});
        // A write that timed out must not land after a later one.
        if let Some(stored) = objects.stored(&map)? {
            map["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].clone();
        }
        objects.apply(&map).map(drop)
    }
}
