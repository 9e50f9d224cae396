//! Fields that only one provider can read.

use std::any::Any;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::format::{is_blank, loses_fields};

/// A provider's own type for its fields. It must serialize as a map.
pub trait TypedConfig:
    Clone + Default + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

impl<T: Clone + Default + Serialize + DeserializeOwned + Send + Sync + 'static> TypedConfig for T {}

/// A provider's fields. To all other code they are a JSON map, which is stored and compared as it is.
#[derive(Clone, Default)]
pub struct ProviderConfig(Arc<Forms>);

#[derive(Default)]
struct Forms {
    json: Map<String, Value>,
    typed: OnceLock<Box<Typed>>,
}

/// The fields in each type that they were read as. One from a file also has the text that the JSON has as a digest.
struct Typed {
    value: Box<dyn Any + Send + Sync>,
    next: OnceLock<Box<Typed>>,
}

impl Typed {
    fn new(value: impl TypedConfig) -> Box<Typed> {
        Box::new(Typed {
            value: Box::new(value),
            next: OnceLock::new(),
        })
    }
}

impl ProviderConfig {
    pub fn new(typed: impl TypedConfig) -> ProviderConfig {
        ProviderConfig::of(json_of(&typed), typed)
    }

    fn of(json: Map<String, Value>, typed: impl TypedConfig) -> ProviderConfig {
        ProviderConfig(Arc::new(Forms {
            json,
            typed: Typed::new(typed).into(),
        }))
    }

    pub fn json(&self) -> &Map<String, Value> {
        &self.0.json
    }

    /// The fields in their provider's type, unless they do not fit it.
    pub fn get<T: TypedConfig>(&self) -> Option<&T> {
        let mut slot = &self.0.typed;
        loop {
            if slot.get().is_none() {
                _ = slot.set(Typed::new(T::deserialize(&self.0.json).ok()?));
            }
            let typed = slot.get()?;
            match typed.value.downcast_ref() {
                Some(value) => return Some(value),
                None => slot = &typed.next,
            }
        }
    }

    /// Changes the fields through their provider's type. Those that the type lacks are kept.
    pub fn edit<T: TypedConfig>(&mut self) -> Edit<'_, T> {
        let typed = self.get::<T>().cloned().unwrap_or_default();
        let known = json_of(&typed);
        let mut unknown = self.0.json.clone();
        unknown.retain(|key, _| !known.contains_key(key));
        Edit {
            config: self,
            typed,
            unknown,
        }
    }

    /// Whether the type holds all that is stored, but for the fields in `ignored`.
    pub fn fits<T: TypedConfig>(&self, ignored: &[&str]) -> bool {
        let Ok(typed) = T::deserialize(&self.0.json) else {
            return false;
        };
        let understood = Value::Object(json_of(&typed));
        let mut stored = self
            .0
            .json
            .iter()
            .filter(|(key, _)| !ignored.contains(&key.as_str()));
        !stored.any(|(key, value)| loses_fields(value, &understood[key]))
    }
}

fn json_of(typed: &impl Serialize) -> Map<String, Value> {
    match serde_json::to_value(typed) {
        Ok(Value::Object(fields)) => fields,
        _ => Map::new(),
    }
}

/// A provider's fields while they are changed. They are written back when it is dropped.
pub struct Edit<'a, T: TypedConfig> {
    config: &'a mut ProviderConfig,
    typed: T,
    unknown: Map<String, Value>,
}

impl<T: TypedConfig> Deref for Edit<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.typed
    }
}

impl<T: TypedConfig> DerefMut for Edit<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.typed
    }
}

impl<T: TypedConfig> Drop for Edit<'_, T> {
    fn drop(&mut self) {
        let mut json = std::mem::take(&mut self.unknown);
        json.extend(json_of(&self.typed));
        *self.config = ProviderConfig::of(json, std::mem::take(&mut self.typed));
    }
}

/// A field that is null or empty equals one that is absent.
impl PartialEq for ProviderConfig {
    fn eq(&self, other: &ProviderConfig) -> bool {
        let is_within = |one: &Map<String, Value>, other: &Map<String, Value>| {
            one.iter().all(|(key, value)| {
                other
                    .get(key)
                    .map_or_else(|| is_blank(value), |theirs| theirs == value)
            })
        };
        Arc::ptr_eq(&self.0, &other.0)
            || is_within(self.json(), other.json()) && is_within(other.json(), self.json())
    }
}

impl fmt::Debug for ProviderConfig {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.json.fmt(out)
    }
}

impl From<Map<String, Value>> for ProviderConfig {
    fn from(json: Map<String, Value>) -> ProviderConfig {
        ProviderConfig(Arc::new(Forms {
            json,
            typed: OnceLock::new(),
        }))
    }
}

impl Serialize for ProviderConfig {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ProviderConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<ProviderConfig, D::Error> {
        Map::deserialize(deserializer).map(ProviderConfig::from)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    struct Disk {
        size: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        key: Option<String>,
    }

    fn stored(json: Value) -> ProviderConfig {
        serde_json::from_value(json).unwrap()
    }

    #[test]
    fn an_edit_keeps_the_fields_that_the_type_lacks() {
        let mut config = stored(json!({"size": 1, "key": "a", "tier": "gold"}));
        *config.edit() = Disk { size: 2, key: None };
        assert_eq!(json!(config), json!({"size": 2, "tier": "gold"}));
        assert_eq!(config.get(), Some(&Disk { size: 2, key: None }));
    }

    #[test]
    fn reading_as_one_type_does_not_hide_another() {
        let config = stored(json!({"size": 1}));
        assert_eq!(config.get::<Map<String, Value>>().map(Map::len), Some(1));
        assert_eq!(config.get(), Some(&Disk { size: 1, key: None }));
    }

    #[test]
    fn a_field_that_is_unknown_or_of_another_type_does_not_fit() {
        let fits = |json| stored(json).fits::<Disk>(&["old"]);
        assert_eq!(
            [
                json!({"size": 1, "new": null}),
                json!({"size": 1, "old": 1})
            ]
            .map(fits),
            [true; 2]
        );
        assert_eq!(
            [json!({"size": 1, "new": 1}), json!({"size": "big"})].map(fits),
            [false; 2]
        );
    }

    #[test]
    fn only_fields_that_say_something_are_compared() {
        assert_eq!(stored(json!({"policies": []})), ProviderConfig::default());
        assert_ne!(
            stored(json!({"policies": ["a"]})),
            ProviderConfig::default()
        );
        assert_ne!(
            ProviderConfig::default(),
            stored(json!({"encrypted": false}))
        );
    }
}
