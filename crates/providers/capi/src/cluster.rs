//! The Cluster object, and what is said of every object in it.

use std::collections::BTreeMap;

use remuda_engine::{Fault, ObjectKind, Objects};
use remuda_model::fleet::ClusterApi;
use remuda_model::phrase::quote;
use remuda_model::prerequisite::{Prerequisite, obstacle};
use serde_json::{Value, json};

use crate::json::{annotation, edit, follow, items, kind_of, label, name, namespace, text, title};
use crate::keys;
use crate::kinds::{CLUSTER, CoreVersion, MACHINE};

const LONGEST_NAME: usize = 253;
const ELSEWHERE: &str =
    "if the management cluster is another, pass --management-context or --management-kubeconfig";

/// The version of Cluster API that a cluster prefers.
pub(crate) fn core_version(objects: &dyn Objects) -> Result<CoreVersion, Fault> {
    let missing = || {
        Fault::Fatal(format!(
            "the CRD clusters.cluster.x-k8s.io is missing; {ELSEWHERE}"
        ))
    };
    let version = objects.version(CLUSTER)?.ok_or_else(missing)?;
    CoreVersion::named(&version).ok_or_else(|| {
        Fault::Fatal(format!(
            "Cluster API {version} is unknown to this release; upgrade remuda"
        ))
    })
}

/// The Cluster, which must exist.
pub(crate) fn read(objects: &dyn Objects, api: &ClusterApi) -> Result<Value, Fault> {
    let missing = || {
        Fault::Fatal(format!(
            "there is no Cluster {}/{}; {ELSEWHERE}",
            api.namespace, api.cluster
        ))
    };
    objects
        .get(CLUSTER, &api.namespace, &api.cluster)?
        .ok_or_else(missing)
}

/// The name of the Cluster that an object is in.
pub(crate) fn name_in(object: &Value) -> &str {
    object["spec"]["clusterName"]
        .as_str()
        .or(label(object, keys::CLUSTER_NAME))
        .unwrap_or_default()
}

/// The Lease in the management cluster that admits one writer of a Cluster's templates. No Fleet's has a dot there.
pub(crate) fn lease_name(namespace: &str, cluster: &str) -> String {
    let name = format!("remuda.cluster.{namespace}.{cluster}");
    name.chars()
        .take(LONGEST_NAME)
        .collect::<String>()
        .trim_end_matches(['.', '-'])
        .to_owned()
}

/// A cluster's objects of one kind.
pub(crate) fn members(
    objects: &dyn Objects,
    api: &ClusterApi,
    kind: ObjectKind<'_>,
) -> Result<Vec<Value>, Fault> {
    Ok(objects
        .list(kind, &api.namespace)?
        .into_iter()
        .filter(|object| name_in(object) == api.cluster)
        .collect())
}

/// Whether a Machine belongs to a MachineDeployment, a MachinePool or a control plane.
pub(crate) fn is_machine_of(owner: &Value, machine: &Value) -> bool {
    let key = match text(&owner["kind"]) {
        "MachineDeployment" => keys::DEPLOYMENT_NAME,
        "MachinePool" => "cluster.x-k8s.io/pool-name",
        _ => "cluster.x-k8s.io/control-plane-name",
    };
    let is_owner =
        |object: &Value| object["kind"] == owner["kind"] && object["name"] == name(owner);
    label(machine, key) == Some(name(owner))
        || items(&machine["metadata"]["ownerReferences"])
            .iter()
            .any(is_owner)
}

/// An owner's Machines.
pub(crate) fn machines_of(objects: &dyn Objects, owner: &Value) -> Result<Vec<Value>, Fault> {
    Ok(objects
        .list(MACHINE, namespace(owner))?
        .into_iter()
        .filter(|machine| is_machine_of(owner, machine))
        .collect())
}

/// A command that starts like `kubectl -n shop VERB machinedeployment.cluster.x-k8s.io workers`.
pub(crate) fn kubectl(verb: &str, object: &Value) -> String {
    let kind = kind_of(object);
    let resource = format!("{}.{}", kind.name.to_lowercase(), kind.group);
    format!(
        "kubectl -n {} {verb} {} {}",
        quote(namespace(object)),
        quote(resource.trim_end_matches('.')),
        quote(name(object))
    )
}

/// Says so if an object is paused.
pub(crate) fn pause_of(object: &Value) -> Option<Prerequisite> {
    let fix = match annotation(object, keys::PAUSED) {
        Some(_) => format!("{} {}-", kubectl("annotate", object), keys::PAUSED),
        None if object["spec"]["paused"] == true => {
            format!(
                r#"{} --type=merge -p '{{"spec":{{"paused":false}}}}'"#,
                kubectl("patch", object)
            )
        }
        None => return None,
    };
    Some(obstacle(
        title(object),
        format!("{} is paused.", title(object)),
        fix + "  # once whoever paused it is done",
    ))
}

/// Says so if a kind is not served.
pub(crate) fn missing_crd(
    objects: &dyn Objects,
    kind: ObjectKind<'_>,
) -> Result<Option<Prerequisite>, Fault> {
    let crd = format!("{}s.{}", kind.name.to_lowercase(), kind.group);
    Ok(objects.version(kind)?.is_none().then(|| {
        let message = format!("The management cluster lacks the CRD {crd}, for {}.", kind.name);
        let fix = match kind.name.starts_with("Nodeadm") {
            true => "# upgrade the AWS provider to v2.11.0 or later, or use `backend: eks` with an `amiType`",
            false => "# install or upgrade its provider, as with clusterctl",
        };
        obstacle(format!("CRD {crd}"), message, fix.to_owned())
    }))
}

/// Makes a controller look at an object again. It only saves time, so it may fail.
pub(crate) fn nudge(objects: &dyn Objects, object: &Value) {
    let now = jiff::Timestamp::now().to_string();
    _ = edit(objects, object, |_| {
        Some(json!({"metadata": {"annotations": {keys::NUDGED: now}}}))
    });
}

/// The provider lets a new group's role join only when it next looks at the control plane, up to ten minutes later.
pub(crate) fn hasten_role_mapping(objects: &dyn Objects, cluster: &Value) {
    let reference = &cluster["spec"]["controlPlaneRef"];
    if reference["kind"] == "AWSManagedControlPlane" {
        follow(objects, cluster, reference)
            .ok()
            .flatten()
            .inspect(|plane| nudge(objects, plane));
    }
}

/// A cluster's name in EKS, which the provider's tags hold. By default it is not the Cluster's.
pub(crate) fn eks_name(objects: &dyn Objects, cluster: &Value) -> Result<String, Fault> {
    let plane = follow(objects, cluster, &cluster["spec"]["controlPlaneRef"])?.unwrap_or_default();
    Ok(plane["spec"]["eksClusterName"]
        .as_str()
        .unwrap_or(name(cluster))
        .to_owned())
}

/// The zones that a cluster can launch in, each with the ids of its subnets there.
pub(crate) fn zones(
    objects: &dyn Objects,
    cluster: &Value,
) -> Result<BTreeMap<String, Vec<String>>, Fault> {
    let domains = &cluster["status"]["failureDomains"];
    let listed = items(domains)
        .iter()
        .map(|object| text(&object["name"]).to_owned());
    let keyed = domains
        .as_object()
        .into_iter()
        .flat_map(|domains| domains.keys().cloned());
    let mut zones: BTreeMap<_, Vec<String>> =
        listed.chain(keyed).map(|zone| (zone, Vec::new())).collect();
    let reference = &cluster["spec"]["controlPlaneRef"];
    if reference["kind"] == "AWSManagedControlPlane" {
        let plane = follow(objects, cluster, reference)?.unwrap_or_default();
        for subnet in items(&plane["spec"]["network"]["subnets"])
            .iter()
            .filter(|subnet| subnet["availabilityZone"].is_string())
        {
            let id = subnet["resourceID"].as_str().unwrap_or(text(&subnet["id"]));
            zones
                .entry(text(&subnet["availabilityZone"]).to_owned())
                .or_default()
                .push(id.to_owned());
        }
        let is_private = |zone: &String| {
            let here = Vec::from_iter(
                items(&plane["spec"]["network"]["subnets"])
                    .iter()
                    .filter(|subnet| subnet["availabilityZone"] == *zone),
            );
            here.is_empty() || here.iter().any(|object| object["isPublic"] != true)
        };
        zones.retain(|zone, _| is_private(zone));
    }
    Ok(zones)
}
