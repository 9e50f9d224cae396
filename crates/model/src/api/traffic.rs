//! What sends requests to pods.

use super::{Labels, Selector};

/// A Service.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Service {
    pub namespace: String,
    pub name: String,
    /// Empty selects no pod.
    pub selector: Labels,
    pub kind: ServiceKind,
    /// `externalTrafficPolicy: Local`: only nodes with a ready pod take traffic.
    pub local: bool,
}

impl Service {
    /// Its selector, in the form that workloads have.
    pub fn pod_selector(&self) -> super::Selector {
        super::Selector {
            labels: self.selector.clone(),
            expressions: Vec::new(),
        }
    }
}

/// How a Service is reached.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ServiceKind {
    /// `ClusterIP` or `ExternalName`.
    #[default]
    Internal,
    NodePort,
    LoadBalancer,
}

/// A validating or mutating webhook configuration.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Webhooks {
    pub name: String,
    pub mutating: bool,
    /// Only the hooks that call a Service, or that see evictions.
    pub hooks: Vec<Webhook>,
}

/// One admission webhook.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Webhook {
    pub name: String,
    pub service_namespace: String,
    /// Empty if it is called at a URL.
    pub service_name: String,
    /// `failurePolicy: Fail`.
    pub fails_closed: bool,
    /// Whether its rules cover the creation of pods.
    pub admits_pods: bool,
    pub evictions: EvictionWatch,
    /// Empty matches every namespace.
    pub namespace_selector: Selector,
    /// Empty matches every object.
    pub object_selector: Selector,
    /// Whether it has `matchConditions`, which remuda cannot evaluate.
    pub has_conditions: bool,
}

/// Whether a webhook's rules cover `pods/eviction`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum EvictionWatch {
    #[default]
    No,
    /// Along with much else, as a policy engine's do.
    Incidental,
    /// They single it out, as an operator's do.
    Dedicated,
}

impl Webhooks {
    /// Its kind and name.
    pub fn title(&self) -> String {
        let kind = if self.mutating {
            "Mutating"
        } else {
            "Validating"
        };
        format!("{kind}WebhookConfiguration {}", self.name)
    }
}

impl Webhook {
    pub fn sees_evictions(&self) -> bool {
        self.evictions != EvictionWatch::No
    }
}
