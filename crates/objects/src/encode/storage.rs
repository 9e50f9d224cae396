//! Volumes, claims, storage classes and attachments.

use remuda_model::api::{
    AttachLimits, Attachment, Claim, Kind, NodeTerm, Requirement, StorageClass, Volume,
};
use remuda_model::time::Time;
use serde_json::{Value, json};

use super::{item, labels, list, object, placement, time, unless_empty};

pub(crate) fn volume(volume: &Volume) -> Value {
    let spec = object! {
        "csi": unless_empty(object! { "driver": volume.driver.as_deref(), "volumeHandle": volume.handle.as_deref() }),
        "local": volume.is_on_host.then(|| object! {}),
        "claimRef": volume.claim.as_ref().map(|(namespace, name)| object! { "namespace": &**namespace, "name": &**name }),
        "nodeAffinity": volume.node_affinity.as_deref().map(|terms| object! { "required": placement::node_selector(terms) }),
    };
    let metadata = object! { "name": &*volume.name, "labels": labels(&volume.labels) };
    item(Kind::Volume, object! { "metadata": metadata, "spec": spec })
}

/// The model knows only that a claim is being deleted, so `now` stands for when that began.
pub(crate) fn claim(claim: &Claim, now: Time) -> Value {
    let metadata = object! {
        "name": &*claim.name,
        "namespace": &*claim.namespace,
        "deletionTimestamp": claim.deleting.then(|| time(now)),
        "ownerReferences": claim.is_ephemeral.then(|| json!([{ "apiVersion": "v1", "kind": "Pod", "controller": true }])),
    };
    let spec = object! {
        "volumeName": claim.volume.as_deref(),
        "storageClassName": claim.storage_class.as_deref(),
        "accessModes": &*claim.access_modes,
    };
    item(Kind::Claim, object! { "metadata": metadata, "spec": spec })
}

pub(crate) fn storage_class(class: &StorageClass) -> Value {
    let requirement = |term: &Requirement| object! { "key": &*term.key, "values": &*term.values };
    let topology =
        |term: &NodeTerm| object! { "matchLabelExpressions": list(&term.expressions, requirement) };
    let fields = object! {
        "metadata": object! { "name": &*class.name },
        "provisioner": &*class.provisioner,
        "volumeBindingMode": if class.waits_for_pod { "WaitForFirstConsumer" } else { "Immediate" },
        "allowedTopologies": list(&class.allowed_topologies, topology),
    };
    item(Kind::StorageClass, fields)
}

pub(crate) fn attach_limits(limits: &AttachLimits) -> Value {
    let drivers = limits.drivers.iter().map(|(name, count)| {
        object! { "name": &**name, "allocatable": count.map(|count| object! { "count": count }) }
    });
    let spec = object! { "drivers": Value::from_iter(drivers) };
    item(
        Kind::AttachLimits,
        object! { "metadata": object! { "name": &*limits.node }, "spec": spec },
    )
}

pub(crate) fn attachment(attachment: &Attachment) -> Value {
    let spec = object! {
        "attacher": &*attachment.driver,
        "nodeName": &*attachment.node,
        "source": object! { "persistentVolumeName": attachment.volume.as_deref() },
    };
    item(
        Kind::Attachment,
        object! { "metadata": object! { "name": &*attachment.name }, "spec": spec },
    )
}
