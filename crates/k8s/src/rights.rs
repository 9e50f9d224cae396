//! The rights that commands need, so that they can refuse before changing anything.

use std::fmt;

use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use remuda_core::model::Kind;
use remuda_core::record;
use remuda_engine::Fault;
use serde_json::{Value, json};

use crate::Connection;
use crate::client::Client;
use crate::failure::Failure;
use crate::resource::REQUIRED;

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const AT_ONCE: usize = 8;

/// One verb on one resource.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Need {
    pub verb: &'static str,
    pub group: &'static str,
    /// As RBAC writes it: `pods`, `pods/eviction`.
    pub resource: &'static str,
    /// `None` for the whole cluster.
    pub namespace: Option<&'static str>,
    /// One object, where a role may be narrowed to it.
    pub name: Option<String>,
}

impl Need {
    pub(crate) const EVICT: Need =
        Need { verb: "create", group: "", resource: "pods/eviction", namespace: None, name: None };

    /// A verb on a kind that remuda reads.
    pub fn on(verb: &'static str, kind: Kind) -> Need {
        let api = remuda_objects::api(kind);
        let namespace = (kind == Kind::Record).then_some(record::NAMESPACE);
        Need { verb, group: api.group, resource: api.plural, namespace, name: None }
    }

    pub(crate) fn on_leases(verb: &'static str) -> Need {
        Need { verb, group: "coordination.k8s.io", resource: "leases", namespace: Some(record::NAMESPACE), name: None }
    }
}

/// As `kubectl auth can-i` takes it: `patch deployments.apps`, `get configmaps in kube-system`.
impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(f, "{} {}{dot}{}", self.verb, self.resource, self.group)?;
        self.name.as_ref().map_or(Ok(()), |name| write!(f, "/{name}"))?;
        self.namespace.map_or(Ok(()), |namespace| write!(f, " in {namespace}"))
    }
}

fn each(verbs: &'static [&'static str], kind: Kind) -> impl Iterator<Item = Need> {
    verbs.iter().map(move |verb| Need::on(verb, kind))
}

/// What `drain` cannot do without.
pub fn drain() -> Vec<Need> {
    let reads = REQUIRED.into_iter().flat_map(|kind| each(&["list", "watch"], kind));
    let lease = ["get", "create", "patch"].map(Need::on_leases);
    reads.chain(each(&["get", "patch"], Kind::Node)).chain([Need::EVICT]).chain(lease).collect()
}

/// What `apply` of this Fleet cannot do without.
pub fn apply(fleet: &str) -> Vec<Need> {
    let mut needs = drain();
    needs.extend(each(&["delete"], Kind::Node));
    needs.extend(each(&["list", "watch"], Kind::Namespace));
    needs.extend(each(&["list", "watch", "create"], Kind::Record));
    let own = |need| Need { name: Some(record::config_map_name(fleet)), ..need };
    needs.extend(each(&["get", "patch"], Kind::Record).map(own));
    needs
}

/// What giving a lone replica a second pod adds.
pub fn surge() -> Vec<Need> {
    let reads = [Kind::Deployment, Kind::ReplicaSet, Kind::Autoscaler];
    let reads = reads.into_iter().flat_map(|kind| each(&["list", "watch"], kind));
    reads.chain(each(&["get", "patch"], Kind::Deployment)).collect()
}

/// What deleting pods instead of evicting them adds.
pub fn bypass_budgets() -> Vec<Need> {
    each(&["delete"], Kind::Pod).collect()
}

impl Connection {
    /// Those of `needs` that the user lacks, in order, such as `create pods/eviction`.
    pub fn missing_rights(&self, needs: &[Need]) -> Result<Vec<String>, Fault> {
        let reviews = stream::iter(needs).map(|need| is_allowed(&self.client, need)).buffered(AT_ONCE);
        let allowed: Vec<bool> = self.runtime().block_on(reviews.try_collect()).map_err(|failure| {
            let (group, resource) = ("authorization.k8s.io", "selfsubjectaccessreviews");
            failure.fault(Need { verb: "create", group, resource, namespace: None, name: None })
        })?;
        Ok(needs.iter().zip(allowed).filter(|(_, allowed)| !allowed).map(|(need, _)| need.to_string()).collect())
    }
}

async fn is_allowed(client: &Client, need: &Need) -> Result<bool, Failure> {
    let (resource, subresource) = need.resource.split_once('/').unwrap_or((need.resource, ""));
    let review = json!({"spec": {"resourceAttributes": {
        "verb": need.verb,
        "group": need.group,
        "resource": resource,
        "subresource": subresource,
        "namespace": need.namespace,
        "name": need.name,
    }}});
    let reply = client.send(Method::POST, REVIEWS, &review).await?;
    let reply: Value = serde_json::from_str(&reply).map_err(|_| Failure::Garbled)?;
    reply["status"]["allowed"].as_bool().ok_or(Failure::Garbled)
}
