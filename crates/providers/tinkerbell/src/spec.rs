//! A bare metal pool's fields, as types. They are stored, and hashed: never change a name or a default.

use std::sync::LazyLock;

use remuda_model::fleet::{Confidential, MachineSpec, ServerSelector};
use remuda_provider::node::{Bootstrap, Kubelet};
use serde::{Deserialize, Serialize};

use crate::BARE_METAL;

/// Everything that takes a new installation to change.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MetalMachine {
    pub image: Option<String>,
    pub os: MetalOs,
    pub max_pods: Option<u32>,
    pub kubelet: Kubelet,
    pub bootstrap: Bootstrap,
    #[serde(flatten)]
    pub servers: ServerSelector,
    #[serde(skip_serializing_if = "Install::is_empty")]
    pub install: Install,
}

/// How an image takes its user data.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MetalOs {
    /// Format 1 stores it under this name.
    #[default]
    #[serde(rename = "al2023")]
    CloudInit,
    Bottlerocket,
}

/// How the image gets onto a server.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Install {
    /// The user's own actions, as text or as JSON. `None` streams `image` to the first disk.
    pub template: Option<Confidential>,
    /// Where the image is to fetch its user data, if it does not know by itself.
    pub metadata_url: Option<String>,
    /// The partition that this is written to. `None` is the first.
    pub root_partition: Option<u32>,
    /// The installer's ISO, for servers that boot from virtual media instead of the network.
    pub iso_url: Option<String>,
    pub users: Vec<User>,
}

/// An account with sudo.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct User {
    pub name: String,
    pub ssh_authorized_keys: Vec<String>,
}

impl Install {
    /// Whether it says nothing.
    pub fn is_empty(&self) -> bool {
        *self == Install::default()
    }
}

/// Tinkerbell's fields within a spec. Those of another provider's pool are all at their defaults.
pub trait OnMetal {
    fn metal(&self) -> &MetalMachine;
}

impl OnMetal for MachineSpec {
    fn metal(&self) -> &MetalMachine {
        static UNSTATED: LazyLock<MetalMachine> = LazyLock::new(MetalMachine::default);
        (self.backend == BARE_METAL)
            .then(|| self.config.get())
            .flatten()
            .unwrap_or(&UNSTATED)
    }
}
