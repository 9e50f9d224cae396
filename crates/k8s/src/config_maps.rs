//! Any one ConfigMap, read whole and written by compare-and-swap.

use std::collections::BTreeMap;

use remuda_engine::{ConfigMap, ConfigMaps, Fault};
use remuda_model::api::Kind;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Connection;
use crate::failure::RequestError;
use crate::resource::{Key, Metadata, collection};
use crate::rights::Right;

#[derive(Deserialize)]
struct Reply {
    metadata: Metadata,
    #[serde(default)]
    data: BTreeMap<String, String>,
}

impl ConfigMaps for Connection {
    fn get(&self, namespace: &str, name: &str) -> Result<ConfigMap, Fault> {
        let answer = self.block_on(
            self.client
                .get(&Key::new(Kind::Record, namespace, name).path()),
        );
        match answer
            .and_then(|text| serde_json::from_str(&text).map_err(|_| RequestError::Malformed))
        {
            Ok(Reply { metadata, data }) => Ok(ConfigMap {
                data,
                version: Some(metadata.resource_version.0),
            }),
            Err(failure) if failure.is_gone("configmaps") => Ok(ConfigMap::default()),
            Err(failure) => Err(failure.fault(need("get", name))),
        }
    }

    fn put(&self, namespace: &str, name: &str, map: &ConfigMap) -> Result<(), Fault> {
        let mut body = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": map.data});
        // A patch drops only the keys that it names.
        if map.version.is_some() {
            for key in self
                .get(namespace, name)?
                .data
                .keys()
                .filter(|key| !map.data.contains_key(*key))
            {
                body["data"][key] = Value::Null;
            }
        }
        let collection = collection(Kind::Record, namespace);
        let (verb, answer) =
            self.block_on(
                self.client
                    .put(&collection, name, map.version.as_deref(), body),
            );
        match answer {
            Ok(_) => Ok(()),
            Err(failure)
                if failure.code() == Some(409)
                    || map.version.is_some() && failure.is_gone("configmaps") =>
            {
                Err(Fault::Conflict(format!(
                    "ConfigMap {namespace}/{name} was changed by someone else"
                )))
            }
            Err(failure) => Err(failure.fault(need(verb, name))),
        }
    }
}

fn need(verb: &'static str, name: &str) -> Right {
    Right {
        name: Some(name.to_owned()),
        ..Right::on(verb, Kind::Record)
    }
}
