//! The top-level fields of an object or a list, found before its kind is known.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Parsed, Scalar};
use crate::error::{Fault, Problem};

/// The JSON of one field, of any shape. Empty if the field is absent.
#[derive(Clone, Copy, Default)]
pub(crate) struct Raw<'a>(&'a str);

impl<'a> Raw<'a> {
    pub fn parse<T: Deserialize<'a> + Default>(self) -> Parsed<T> {
        if matches!(self.0, "" | "null") {
            return Ok(T::default());
        }
        serde_json::from_str(self.0).map_err(|error| Fault::from_json(self.0, &error))
    }

    /// The text of a string, and nothing for any other value.
    pub fn text(self) -> Cow<'a, str> {
        if self.0.starts_with('"') { Scalar(self.0).text() } else { Cow::Borrowed("") }
    }
}

/// An object or a list of any kind. kubectl prints a list's `kind` last, so nothing here depends on key order.
#[derive(Default)]
pub(crate) struct Envelope<'a> {
    /// Stands for the object's position. Absent if it has no keys.
    first_key: Scalar<'a>,
    /// It is a string, number or boolean, where an object belongs.
    pub is_scalar: bool,
    pub api_version: Raw<'a>,
    pub kind: Raw<'a>,
    pub metadata: Raw<'a>,
    pub spec: Raw<'a>,
    pub status: Raw<'a>,
    /// Its `items`, or its elements if it is a bare array.
    pub items: Option<Vec<Envelope<'a>>>,
    /// Those of [`OTHER_FIELDS`] that it has.
    others: Vec<(&'static str, Raw<'a>)>,
}

/// The fields of ConfigMaps, webhook configurations and StorageClasses, which have no `spec`.
const OTHER_FIELDS: [&str; 5] = ["data", "webhooks", "provisioner", "volumeBindingMode", "allowedTopologies"];

impl<'a> Envelope<'a> {
    /// One of [`OTHER_FIELDS`].
    pub fn field(&self, name: &str) -> Raw<'a> {
        self.others.iter().rfind(|(each, _)| *each == name).map(|(_, raw)| *raw).unwrap_or_default()
    }

    pub fn has_keys(&self) -> bool {
        !self.first_key.is_absent()
    }

    pub fn fault(&self, problem: Problem) -> Fault {
        self.first_key.fault(problem)
    }
}

impl<'de> Deserialize<'de> for Envelope<'de> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(AnyValue)
    }
}

/// Accepts every shape, because the `items` of an unknown kind may hold anything.
struct AnyValue;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, _: $type) -> Result<Self::Value, E> {
            Ok(Envelope { is_scalar: true, ..Envelope::default() })
        }
    )*};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Envelope<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Envelope::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Self::Value, A::Error> {
        let items = std::iter::from_fn(|| input.next_element().transpose()).collect::<Result<_, _>>()?;
        Ok(Envelope { items: Some(items), ..Envelope::default() })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Self::Value, A::Error> {
        let mut envelope = Envelope::default();
        while let Some(key) = input.next_key::<Scalar>()? {
            if !envelope.has_keys() {
                envelope.first_key = key;
            }
            let slot = match &*key.text() {
                "apiVersion" => &mut envelope.api_version,
                "kind" => &mut envelope.kind,
                "metadata" => &mut envelope.metadata,
                "spec" => &mut envelope.spec,
                "status" => &mut envelope.status,
                "items" if envelope.items.is_some() => return Err(A::Error::duplicate_field("items")),
                "items" => {
                    let mut value: Envelope = input.next_value()?;
                    let is_null = !value.is_scalar && !value.has_keys();
                    envelope.items = value.items.take().or(is_null.then(Vec::new));
                    continue;
                }
                other => {
                    match OTHER_FIELDS.into_iter().find(|name| *name == other) {
                        Some(name) => envelope.others.push((name, Raw(input.next_value::<&RawValue>()?.get()))),
                        None => _ = input.next_value::<IgnoredAny>()?,
                    }
                    continue;
                }
            };
            if !slot.0.is_empty() {
                return Err(A::Error::duplicate_field("of an object"));
            }
            *slot = Raw(input.next_value::<&RawValue>()?.get());
        }
        Ok(envelope)
    }
}
