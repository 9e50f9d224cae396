//! Where objects live in the API, and how one is told from another.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use remuda_engine::Fault;
use remuda_model::api::{Kind, Object};
use remuda_model::{names, record};
use remuda_objects::{Decoder, api};
use serde::Deserialize;
use serde_json::Value;

use crate::failure::one_line;

/// The path of a kind's collection, in one namespace or with "" in all.
pub(crate) fn collection(kind: Kind, namespace: &str) -> String {
    let api = api(kind);
    collection_at(
        &kube::core::GroupVersion::gv(api.group, api.version).api_version(),
        namespace,
        api.plural,
    )
}

/// The same for any resource.
pub(crate) fn collection_at(api_version: &str, namespace: &str, plural: &str) -> String {
    let scope = if namespace.is_empty() {
        String::new()
    } else {
        format!("/namespaces/{}", escape(namespace))
    };
    format!("{}{scope}/{}", api_root(api_version), escape(plural))
}

pub(crate) fn api_root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}

/// The collection and the label selector for all that remuda reads of a kind.
pub(crate) fn selection(kind: Kind) -> (String, Option<String>) {
    match kind {
        Kind::Record => (
            collection(kind, record::NAMESPACE),
            Some(names::FLEET.to_owned()),
        ),
        _ => (collection(kind, ""), None),
    }
}

/// Percent-encodes a path segment.
pub(crate) fn escape(segment: &str) -> PercentEncode<'_> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~');
    utf8_percent_encode(segment, RESERVED)
}

/// An object's place. The namespace is empty for a kind that has none.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub(crate) fn new(kind: Kind, namespace: &str, name: &str) -> Key {
        Key {
            kind,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    pub(crate) fn path(&self) -> String {
        format!(
            "{}/{}",
            collection(self.kind, &self.namespace),
            escape(&self.name)
        )
    }
}

/// A `resourceVersion`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
pub(crate) struct ResourceVersion(pub String);

impl ResourceVersion {
    /// Versions of one kind are ordered as numbers. Where they are not numbers, none is older.
    pub(crate) fn is_older_than(&self, other: &ResourceVersion) -> bool {
        matches!((self.0.parse::<u128>(), other.0.parse::<u128>()), (Ok(ours), Ok(theirs)) if ours < theirs)
    }
}

/// The metadata of an object or of a list.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: ResourceVersion,
    pub r#continue: String,
}

#[derive(Deserialize)]
struct Envelope {
    metadata: Metadata,
}

impl Metadata {
    pub(crate) fn of(json: &str) -> Option<Metadata> {
        serde_json::from_str::<Envelope>(json)
            .ok()
            .map(|envelope| envelope.metadata)
    }
}

/// One version of one object.
#[derive(Debug, Clone)]
pub(crate) struct Stored {
    pub key: Key,
    pub uid: String,
    pub version: ResourceVersion,
    /// `None` if it is of no interest.
    pub object: Option<Object>,
    /// A node's taints as the server has them, with the `timeAdded` that the model lacks.
    pub taints: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tainted {
    spec: TaintedSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TaintedSpec {
    taints: Vec<Value>,
}

impl Stored {
    pub(crate) fn decode(decoder: &mut Decoder, kind: Kind, json: &str) -> Result<Stored, Fault> {
        let Some(Metadata {
            namespace,
            name,
            uid,
            resource_version,
            ..
        }) = Metadata::of(json)
        else {
            return Err(Fault::Transient(format!(
                "the server sent a {} with no metadata",
                api(kind).kind
            )));
        };
        let object = decode(decoder, kind, json)?;
        let taints = match kind {
            Kind::Node => {
                serde_json::from_str::<Tainted>(json)
                    .unwrap_or_default()
                    .spec
                    .taints
            }
            _ => Vec::new(),
        };
        Ok(Stored {
            key: Key {
                kind,
                namespace,
                name,
            },
            uid,
            version: resource_version,
            object,
            taints,
        })
    }

    /// Decodes a single reply.
    pub(crate) fn of(kind: Kind, json: &str) -> Result<Stored, Fault> {
        Stored::decode(&mut Decoder::default(), kind, json)
    }
}

/// An object that cannot be decoded is never skipped: what is left would be a partial read.
pub(crate) fn decode(
    decoder: &mut Decoder,
    kind: Kind,
    json: &str,
) -> Result<Option<Object>, Fault> {
    let object = decoder
        .decode(kind, json)
        .map_err(|error| Fault::Fatal(one_line(&error.to_string())))?;
    // No listing shows a record that has lost its label, so a reply must not either.
    let is_labelled = |object: Value| object["metadata"]["labels"].get(names::FLEET).is_some();
    Ok(
        object
            .filter(|_| kind != Kind::Record || serde_json::from_str(json).is_ok_and(is_labelled)),
    )
}
