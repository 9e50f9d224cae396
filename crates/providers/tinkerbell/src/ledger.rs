//! A Fleet's groups, in one ConfigMap. It is a stored format: add fields with defaults, and rename none.

use std::collections::BTreeMap;

use remuda_model::cloud::Launch;
use remuda_model::fleet::Settings;
use remuda_model::generation::Generation;
use remuda_model::ids::PoolName;
use remuda_model::record::ledger_name;
use remuda_provider::json::text;
use remuda_provider::{Fault, Objects};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::spec::MetalMachine;
use crate::{CONFIG_MAP, SYSTEM};

const KEY: &str = "groups.json";

/// One generation of one pool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ServerGroup {
    pub pool: PoolName,
    pub generation: Generation,
    pub settings: Settings,
    pub desired: u32,
    pub min: u32,
    pub max: u32,
    /// The claims that are to be released. One is added in the same write that lowers `desired`.
    #[serde(default)]
    pub leaving: Vec<String>,
}

impl ServerGroup {
    pub(crate) fn new(launch: &Launch) -> ServerGroup {
        let pool = launch.pool.clone();
        let generation = launch.generation.clone();
        let settings = launch.settings.clone();
        ServerGroup {
            pool,
            generation,
            settings,
            desired: 0,
            min: 0,
            max: 0,
            leaving: Vec::new(),
        }
    }
}

/// The id of a pool's group for a generation.
pub(crate) fn group_id(pool: &str, generation: &str) -> String {
    format!("{pool}-{generation}")
}

/// The groups as they were read, by id.
#[derive(Debug, Clone, Default)]
pub(crate) struct GroupLedger {
    pub groups: BTreeMap<String, ServerGroup>,
    stored: Option<Value>,
}

impl GroupLedger {
    pub(crate) fn read(cluster: &dyn Objects, fleet: &str) -> Result<GroupLedger, Fault> {
        let stored = cluster.get(CONFIG_MAP, SYSTEM, &ledger_name(fleet))?;
        let groups = match stored.as_ref().map_or("", |map| text(&map["data"][KEY])) {
            "" => Some(BTreeMap::<String, ServerGroup>::new()),
            data => serde_json::from_str(data).ok(),
        };
        let is_legible =
            |entry: &ServerGroup| entry.generation.spec.config.get::<MetalMachine>().is_some();
        let groups = groups
            .filter(|groups| groups.values().all(is_legible))
            .ok_or_else(|| {
                let name = ledger_name(fleet);
                Fault::Fatal(format!(
                    "ConfigMap {SYSTEM}/{name} is damaged; delete it, and apply makes it again"
                ))
            })?;
        Ok(GroupLedger { groups, stored })
    }

    /// Is a conflict if another has written since this was read.
    pub(crate) fn write(&mut self, cluster: &dyn Objects, fleet: &str) -> Result<(), Fault> {
        let stored = match self.stored.take() {
            Some(stored) => stored,
            None => {
                let metadata = json!({"name": ledger_name(fleet), "namespace": SYSTEM});
                let made = cluster.apply(
                    &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}),
                )?;
                Some(made)
                    .filter(|object| object["data"].is_null())
                    .ok_or(Fault::Conflict("the groups have changed".into()))?
            }
        };
        self.stored = Some(cluster.patch(
            &stored,
            json!({"data": {KEY: json!(self.groups).to_string()}}),
        )?);
        Ok(())
    }
}
