//! Volumes, claims, storage classes and attachments.

use remuda_model::api::{AttachLimits, Attachment, Claim, Kind, NodeTerm, Requirement, StorageClass, Volume};
use remuda_model::time::Time;
use serde_json::{Value, json};

use super::{item, labels, list, object, placement, time, unless_empty};

pub(crate) fn volume(it: &Volume) -> Value {
    let spec = object! {
        "csi": unless_empty(object! { "driver": it.driver.as_deref(), "volumeHandle": it.handle.as_deref() }),
        "local": it.is_on_host.then(|| object! {}),
        "claimRef": it.claim.as_ref().map(|(namespace, name)| object! { "namespace": &**namespace, "name": &**name }),
        "nodeAffinity": it.node_affinity.as_deref().map(|terms| object! { "required": placement::node_selector(terms) }),
    };
    let metadata = object! { "name": &*it.name, "labels": labels(&it.labels) };
    item(Kind::Volume, object! { "metadata": metadata, "spec": spec })
}

/// The model knows only that a claim is being deleted, so `now` stands for when that began.
pub(crate) fn claim(it: &Claim, now: Time) -> Value {
    let metadata = object! {
        "name": &*it.name,
        "namespace": &*it.namespace,
        "deletionTimestamp": it.deleting.then(|| time(now)),
        "ownerReferences": it.is_ephemeral.then(|| json!([{ "apiVersion": "v1", "kind": "Pod", "controller": true }])),
    };
    let spec = object! {
        "volumeName": it.volume.as_deref(),
        "storageClassName": it.storage_class.as_deref(),
        "accessModes": &*it.access_modes,
    };
    item(Kind::Claim, object! { "metadata": metadata, "spec": spec })
}

pub(crate) fn storage_class(it: &StorageClass) -> Value {
    let requirement = |it: &Requirement| object! { "key": &*it.key, "values": &*it.values };
    let topology = |term: &NodeTerm| object! { "matchLabelExpressions": list(&term.expressions, requirement) };
    let fields = object! {
        "metadata": object! { "name": &*it.name },
        "provisioner": &*it.provisioner,
        "volumeBindingMode": if it.waits_for_pod { "WaitForFirstConsumer" } else { "Immediate" },
        "allowedTopologies": list(&it.allowed_topologies, topology),
    };
    item(Kind::StorageClass, fields)
}

pub(crate) fn attach_limits(it: &AttachLimits) -> Value {
    let drivers = it.drivers.iter().map(|(name, count)| {
        object! { "name": &**name, "allocatable": count.map(|count| object! { "count": count }) }
    });
    let spec = object! { "drivers": Value::from_iter(drivers) };
    item(Kind::AttachLimits, object! { "metadata": object! { "name": &*it.node }, "spec": spec })
}

pub(crate) fn attachment(it: &Attachment) -> Value {
    let spec = object! {
        "attacher": &*it.driver,
        "nodeName": &*it.node,
        "source": object! { "persistentVolumeName": it.volume.as_deref() },
    };
    item(Kind::Attachment, object! { "metadata": object! { "name": &*it.name }, "spec": spec })
}
