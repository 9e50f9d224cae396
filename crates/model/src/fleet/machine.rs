//! What a pool's machines are, in terms that hold for every provider.

use serde::{Deserialize, Serialize};

use super::{ProviderConfig, ServerSelector};

/// Everything that takes a new machine to change. It is stored in clusters: rename nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSpec {
    /// The name of one of a provider's backends.
    pub backend: String,
    /// Such as `1.34`. It shapes a machine only with [`ImageSource::ByVersion`].
    pub kubernetes_version: Option<String>,
    #[serde(flatten)]
    pub config: ProviderConfig,
}

/// What a provider says of a [`MachineSpec`]. It is all that the planner knows of one.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MachineTraits {
    pub is_windows: bool,
    pub image: ImageSource,
    /// The release of the image, if the spec chooses one.
    pub release: Option<String>,
    /// What its nodes may have as `node.kubernetes.io/instance-type`.
    pub instance_types: Vec<String>,
    pub max_pods: Option<u32>,
    /// Empty unless its machines come from a finite supply.
    pub servers: ServerSelector,
    /// Its groups say whether they are healthy.
    pub reports_health: bool,
    /// The provider's own settings that are part of a group's stamp, each with the JSON that stands for its absence.
    pub stamped: &'static [(&'static str, &'static str)],
    /// The scheme of a rehearsed node's providerID, where something may read that.
    pub scheme: Option<&'static str>,
}

/// Where a machine's image, and with it the kubelet, comes from.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum ImageSource {
    /// The provider looks it up by Kubernetes version.
    ByVersion,
    /// The pool's `image`.
    Named(String),
    /// This field of the pool refers to something that names it.
    Behind(&'static str),
    #[default]
    Unstated,
}

impl MachineTraits {
    /// Whether its machines are servers, chosen by their labels.
    pub fn takes_servers(&self) -> bool {
        !self.servers.is_empty()
    }

    /// Whether `kubernetesVersion` chooses its image.
    pub fn follows_version(&self) -> bool {
        self.image == ImageSource::ByVersion
    }

    /// The image that the pool itself names.
    pub fn named_image(&self) -> Option<&str> {
        if let ImageSource::Named(image) = &self.image {
            Some(image)
        } else {
            None
        }
    }
}
