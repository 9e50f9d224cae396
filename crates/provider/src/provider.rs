//! All that remuda knows of one provider.

use remuda_model::adoption::Candidate;
use remuda_model::cloud::LookUp;
use remuda_model::fleet::{Fleet, MachineSpec};
use remuda_model::state::ClusterState;
use remuda_objects::rights::Right;

use crate::{Backend, ConfigMaps, Evidence, Fault, Generations, Objects, PoolFormat};

pub trait Provider: PoolFormat + Generations + Sync {
    /// Completes "a pool on ...".
    fn title(&self) -> &'static str;

    /// The names that a pool's `backend` may have. No two providers share one.
    fn backends(&self) -> &'static [&'static str];

    /// What [`Backend::look_up`] would most likely find, above all the shape of a node, with no call made.
    fn estimate(&self, spec: &MachineSpec, zones: &[String], evidence: &Evidence) -> LookUp;

    /// The groups that no Fleet owns, as far as their nodes tell.
    fn candidates_in(&self, _state: &ClusterState) -> Vec<Candidate> {
        Vec::new()
    }

    /// What its backend needs in Kubernetes, for the Fleet of this name.
    fn rights(&self, _fleet: &str) -> Rights {
        Rights::default()
    }

    /// Opens its backend for one Fleet. `state` is that of `cluster`.
    fn connect(
        &self,
        cluster: &dyn WorkloadCluster,
        fleet: &Fleet,
        state: &ClusterState,
    ) -> Result<Connected, ConnectError>;
}

#[derive(Debug, Clone, Default)]
pub struct Rights {
    /// A run that launches its machines does not start without these.
    pub in_cluster: Vec<Right>,
    /// The same, in the management cluster.
    pub in_management: Vec<Right>,
    /// Used if they are granted, as they are to the operator.
    pub optional: Vec<Right>,
}

/// The cluster that machines are to join.
pub trait WorkloadCluster {
    /// Its API server's URL.
    fn server(&self) -> &str;
    fn objects(&self) -> Box<dyn Objects>;
    fn config_maps(&self) -> Box<dyn ConfigMaps>;
    /// The objects of its management cluster, and that one's description if it is another cluster.
    fn management(&self) -> Result<(Box<dyn Objects>, Option<String>), ConnectError>;
}

/// A Fleet's real backend.
pub struct Connected {
    pub backend: Box<dyn Backend>,
    /// Such as its account and region.
    pub description: String,
    /// The control plane's minor version, if the provider goes by one that it has on file.
    pub version: Option<String>,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum ConnectError {
    /// The command line, or this build, cannot work.
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Fault(#[from] Fault),
}
