//! The fields of a node that providers may share: the kubelet's settings, and additions to user data.
//!
//! These types are stored in clusters and are part of generations' hashes. Never change a name or a default.

use std::collections::BTreeMap;

use remuda_document::formats::SCRIPT;
use remuda_document::shape::Shape::{Count, Document, List, Record, Text};
use remuda_document::shape::{Field, Item, TextFormat, Value};
use remuda_document::writer::Writer;
use remuda_model::fleet::Confidential;
use serde::{Deserialize, Serialize};

use crate::kubelet;

pub const MAX_PODS: Field = Field::new(
    "maxPods",
    Count(1, 10_000),
    "The kubelet's limit on pods. Default: what the instance type allows.",
)
.known_as(&["maxPodsPerNode"]);
pub const KUBELET: Field = Field::new(
    "kubelet",
    Record(&[KUBELET_FIELDS]),
    "The kubelet's settings.",
);
pub const BOOTSTRAP: Field = Field::new(
    "bootstrap",
    Record(&[BOOTSTRAP_FIELDS]),
    "Your additions to the machines' user data.",
)
.known_as(&["userData"]);

const KUBELET_FLAG: TextFormat = TextFormat::new("--v=2", kubelet::flag).pattern("^--");

const KUBELET_FIELDS: &[Field] = &[
    Field::new(
        "config",
        Document,
        "Fields of a KubeletConfiguration, merged over the image's.",
    )
    .known_as(&["kubeletExtraConfig"]),
    Field::new(
        "flags",
        List(&Text(&KUBELET_FLAG)),
        "Flags such as `--v=2`, in order, with no spaces, quotes, `$` or backticks.",
    )
    .known_as(&["args", "extraArgs"]),
];

const BOOTSTRAP_FIELDS: &[Field] = &[
    Field::new(
        "before",
        Text(&SCRIPT),
        "Commands to run before the kubelet starts: shell, or PowerShell on Windows.",
    )
    .known_as(&["preBootstrapCommands"]),
    Field::new(
        "after",
        Text(&SCRIPT),
        "Commands to run after the bootstrap script of AL2 or Windows.",
    )
    .known_as(&["postBootstrapCommands"]),
    Field::new(
        "settings",
        Text(&SCRIPT),
        "Text that is merged over remuda's own: a whole NodeConfig on AL2023, TOML on Bottlerocket.",
    ),
];

/// The kubelet takes only strings in these, and does not start on `cpu: 1`.
const KUBELET_TEXTS: &[&str] = &[
    "kubeReserved",
    "systemReserved",
    "qosReserved",
    "reservedSystemCPUs",
    "evictionHard",
    "evictionSoft",
    "evictionSoftGracePeriod",
    "evictionMinimumReclaim",
    "cpuManagerPolicyOptions",
    "topologyManagerPolicyOptions",
    "containerLogMaxSize",
];

/// The kubelet's settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Kubelet {
    /// Fields of a KubeletConfiguration.
    pub config: BTreeMap<String, serde_json::Value>,
    /// Such as `--v=2`.
    pub flags: Vec<String>,
}

/// The user's additions to a machine's user data.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bootstrap {
    /// Commands to run before the kubelet starts: shell, or PowerShell on Windows.
    pub before: Option<Confidential>,
    /// Commands to run after the image's bootstrap script, where there is one.
    pub after: Option<Confidential>,
    /// Merged over remuda's own: TOML on Bottlerocket, a NodeConfig on AL2023.
    pub settings: Option<Confidential>,
}

impl Kubelet {
    /// A pool's `kubelet`.
    pub fn read(pool: &Item) -> Kubelet {
        let setting = |(key, item): (&str, &Item)| {
            Some((key.to_owned(), json(item, KUBELET_TEXTS.contains(&key))?))
        };
        Kubelet {
            config: pool.entries("kubelet.config").filter_map(setting).collect(),
            flags: pool.strings("kubelet.flags"),
        }
    }

    pub fn write(&self, pool: &mut Writer) {
        pool.put("kubelet.config", &self.config);
        pool.put("kubelet.flags", &self.flags);
    }
}

impl Bootstrap {
    /// A pool's `bootstrap`.
    pub fn read(pool: &Item) -> Bootstrap {
        Bootstrap {
            before: confidential(pool, "bootstrap.before"),
            after: confidential(pool, "bootstrap.after"),
            settings: confidential(pool, "bootstrap.settings"),
        }
    }

    pub fn write(&self, pool: &mut Writer) {
        for (name, script) in [
            ("before", &self.before),
            ("after", &self.after),
            ("settings", &self.settings),
        ] {
            let text = script.as_ref().and_then(Confidential::text);
            pool.put(
                &format!("bootstrap.{name}"),
                text.map(|text| format!("{text}\n")),
            );
        }
    }

    /// Whether the text of every addition is at hand. That of an earlier generation is not.
    pub fn is_legible(&self) -> bool {
        [&self.before, &self.after, &self.settings]
            .into_iter()
            .flatten()
            .all(|confidential| confidential.text().is_some())
    }
}

/// The text at a path, which may hold a secret.
pub fn confidential(fields: &Item, path: &str) -> Option<Confidential> {
    fields
        .text(path)
        .filter(|text| !text.trim().is_empty())
        .map(Confidential::new)
}

/// `None` for a null, and for a map of nothing else.
fn json(item: &Item, as_text: bool) -> Option<serde_json::Value> {
    match &item.value {
        Value::Map(entries) => {
            let inner = entries
                .iter()
                .filter_map(|(key, item)| Some((key.clone(), json(item, as_text)?)));
            Some(serde_json::Map::from_iter(inner))
                .filter(|inner| !inner.is_empty())
                .map(Into::into)
        }
        Value::Unread(node) => match node.as_text() {
            Some(text) if as_text => Some(text.into()),
            _ => Some(node.to_json()).filter(|value| !value.is_null()),
        },
        _ => None,
    }
}
