//! Controllers above Cluster API, which put back what anyone else changes.

use remuda_engine::{Fault, Objects};
use remuda_model::prerequisite::{Prerequisite, obstacle};
use serde_json::Value;

use crate::cluster::name_in;
use crate::json::{annotation, items, label, name, namespace, text, title};
use crate::kinds::{ANYWHERE_CLUSTER, KEOS_CLUSTER};

/// The KeosCluster that makes a Cluster's objects.
pub(crate) fn keos_cluster(
    objects: &dyn Objects,
    namespace: &str,
    cluster: &str,
) -> Result<Option<Value>, Fault> {
    objects.get(KEOS_CLUSTER, namespace, cluster)
}

/// A KeosCluster's workers.
pub(crate) fn workers(keos: &Value) -> &[Value] {
    items(&keos["spec"]["worker_nodes"])
}

/// Whether Keos would give this name to one of a worker's groups, such as `web-md-0` for `web`.
pub(crate) fn is_of_worker(group: &Value, worker: &str) -> bool {
    let is_it = |name: &str| {
        let Some(rest) = name.strip_prefix(worker) else {
            return false;
        };
        let index = ["-md-", "-mp-"]
            .iter()
            .find_map(|infix| rest.strip_prefix(infix));
        rest.is_empty() || index.is_some_and(|index| index.parse::<u8>().is_ok())
    };
    is_it(name(group))
        || name(group)
            .strip_prefix(&format!("{}-", name_in(group)))
            .is_some_and(is_it)
}

/// Says who would revert a change to a MachineDeployment, a MachinePool or a control plane.
pub(crate) fn reverter(
    objects: &dyn Objects,
    object: &Value,
) -> Result<Option<Prerequisite>, Fault> {
    let found = match by_marks(object) {
        Some(found) => Some(found),
        None => by_installer(objects, object)?,
    };
    Ok(found.map(|(owner, fix)| {
        obstacle(
            format!("owner of {}", title(object)),
            format!(
                "{owner} owns {}, and would revert the change.",
                title(object)
            ),
            format!("# {fix}"),
        )
    }))
}

pub(crate) fn by_marks(object: &Value) -> Option<(String, &'static str)> {
    const IN_GIT: &str = "change it in git, where `remuda rotate --print` names the templates";
    let references = items(&object["metadata"]["ownerReferences"]).iter();
    let mut others = references
        .filter(|reference| reference["controller"] == true && reference["kind"] != "Cluster");
    let is_reconciled =
        annotation(object, "kustomize.toolkit.fluxcd.io/reconcile") != Some("disabled");
    if label(object, "topology.cluster.x-k8s.io/owned").is_some() {
        Some((
            "The Cluster's topology".to_owned(),
            "change the Cluster's spec.topology or its ClusterClass instead",
        ))
    } else if let Some(owner) = others.next() {
        Some((
            format!("{} {}", text(&owner["kind"]), text(&owner["name"])),
            "change that object instead",
        ))
    } else if let Some(source) =
        label(object, "kustomize.toolkit.fluxcd.io/name").filter(|_| is_reconciled)
    {
        Some((format!("Flux's Kustomization {source}"), IN_GIT))
    } else {
        let tracked = annotation(object, "argocd.argoproj.io/tracking-id")
            .or(label(object, "argocd.argoproj.io/instance"))?;
        Some((
            format!(
                "Argo CD's application {}",
                tracked.split(':').next().unwrap_or(tracked)
            ),
            IN_GIT,
        ))
    }
}

fn by_installer(
    objects: &dyn Objects,
    object: &Value,
) -> Result<Option<(String, &'static str)>, Fault> {
    // A control plane has no clusterName, and these installers name it after its cluster.
    let cluster = Some(name_in(object))
        .filter(|cluster| !cluster.is_empty())
        .unwrap_or(name(object));
    if let Some(keos) = keos_cluster(objects, namespace(object), cluster)? {
        let is_worker = workers(&keos)
            .iter()
            .any(|worker| is_of_worker(object, text(&worker["name"])));
        if is_worker || text(&object["kind"]).ends_with("ControlPlane") {
            return Ok(Some((
                title(&keos),
                "change the KeosCluster instead, or use `remuda migrate`",
            )));
        }
    }
    let is_active = |object: &Value| {
        name(object) == cluster
            && annotation(object, "anywhere.eks.amazonaws.com/paused") != Some("true")
    };
    let anywhere = objects
        .list(ANYWHERE_CLUSTER, "")?
        .into_iter()
        .find(is_active);
    Ok(anywhere.map(|anywhere| {
        (
            format!("EKS Anywhere's {}", title(&anywhere)),
            "change its machine or template config instead",
        )
    }))
}
