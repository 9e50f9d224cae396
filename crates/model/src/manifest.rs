//! An object of a change that has yet to be applied.

use crate::api::{Object, Pod, Workload};
use crate::finding::Location;

/// One document of a change.
#[derive(Debug, Clone)]
pub struct Manifest {
    /// Such as `Deployment shop/web`, as findings name their causes.
    pub title: String,
    pub location: Location,
    pub content: ManifestContent,
}

#[derive(Debug, Clone)]
#[expect(clippy::large_enum_variant, reason = "a change has few objects")]
pub enum ManifestContent {
    Controller(Box<Controller>),
    PriorityClass {
        name: String,
        value: i32,
    },
    /// A resource that has a pod template, and a controller that remuda does not know.
    CustomWorkload,
    Other(Object),
}

/// A controller, with the pods that it is to make.
#[derive(Debug, Clone)]
pub struct Controller {
    pub workload: Workload,
    /// Without that, applying it leaves the count as it is.
    pub states_replicas: bool,
    /// One of its pods as written, before admission adds anything.
    pub pod: Pod,
    /// The name and the StorageClass of each `volumeClaimTemplate`.
    pub claim_templates: Vec<(String, Option<String>)>,
}
