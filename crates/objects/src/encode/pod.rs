//! Pods and their templates.

use remuda_core::model::{Container, ContainerKind, HostPort, InlineDisk, Kind, Pod, PodTemplate, Resources};
use serde_json::Value;

use super::{
    condition, item, labels, list, object, owner_references, placement, quantities, time, unless_empty, without_blanks,
};
use crate::disks::{PLUGINS, Sharing};
use crate::kinds::MIRROR_ANNOTATION;

pub(crate) fn pod(pod: &Pod) -> Value {
    let template = &*pod.template;
    let metadata = object! {
        "name": &*pod.name,
        "namespace": &*template.namespace,
        "uid": &*pod.uid,
        "creationTimestamp": pod.created.map(time),
        "deletionTimestamp": pod.deleted_by.map(time),
        "finalizers": &*pod.finalizers,
        "labels": labels(&template.labels),
        "annotations": annotations(template),
        "ownerReferences": owner_references(&template.owner),
    };
    let truth = |holds| if holds { "True" } else { "False" };
    let conditions = [
        condition("Ready", truth(pod.ready), pod.ready_at),
        condition("PodScheduled", truth(pod.node.is_some() || pod.scheduled_at.is_some()), pod.scheduled_at),
    ];
    let status = object! { "phase": format!("{:?}", pod.phase), "conditions": conditions };
    item(Kind::Pod, object! { "metadata": metadata, "spec": spec(template, Some(pod)), "status": status })
}

/// A controller's `spec.template`.
pub(super) fn template(template: &PodTemplate) -> Value {
    let metadata = object! { "labels": labels(&template.labels), "annotations": annotations(template) };
    object! { "metadata": metadata, "spec": spec(template, None) }
}

fn annotations(template: &PodTemplate) -> Value {
    let mut annotations = labels(&template.annotations);
    if template.mirror {
        annotations[MIRROR_ANNOTATION] = "true".into();
    }
    annotations
}

fn spec(template: &PodTemplate, pod: Option<&Pod>) -> Value {
    let containers = |apps: bool| -> Value {
        template.containers.iter().filter(|it| (it.kind == ContainerKind::App) == apps).map(container).collect()
    };
    let named = |name: &String| object! { "name": &**name };
    object! {
        "nodeName": pod.and_then(|pod| pod.node.as_deref()),
        "containers": containers(true),
        "initContainers": containers(false),
        "overhead": quantities(&template.overhead),
        "resources": unless_empty(requests(&template.pod_requests)),
        "nodeSelector": labels(&template.node_selector),
        "affinity": placement::affinity(template, pod.and_then(|pod| pod.made_for.as_deref())),
        "topologySpreadConstraints": list(&template.spread, placement::spread),
        "tolerations": list(&template.tolerations, placement::toleration),
        "priority": template.priority,
        "preemptionPolicy": template.never_preempts.then_some("Never"),
        "os": template.os.as_ref().map(named),
        "schedulerName": template.scheduler.as_deref(),
        "schedulingGates": list(&template.scheduling_gates, named),
        "resourceClaims": list(&template.resource_claims, named),
        "volumes": volumes(template, pod.map_or(&[], |pod| &pod.claims)),
        "terminationGracePeriodSeconds": template.grace_seconds,
    }
}

fn requests(requests: &Resources) -> Value {
    object! { "requests": quantities(requests) }
}

fn container(it: &Container) -> Value {
    let port = |it: &HostPort| {
        object! {
            "containerPort": it.port,
            "hostPort": it.port,
            "protocol": &*it.protocol,
            "hostIP": it.address.as_deref(),
        }
    };
    object! {
        "name": &*it.name,
        "restartPolicy": (it.kind == ContainerKind::Sidecar).then_some("Always"),
        "resources": requests(&it.requests),
        "ports": list(&it.host_ports, port),
    }
}

fn volumes(template: &PodTemplate, claims: &[String]) -> Value {
    let claims = claims
        .iter()
        .map(|name| object! { "name": &**name, "persistentVolumeClaim": object! { "claimName": &**name } });
    let empty_dirs = template.empty_dirs.iter().map(|name| object! { "name": &**name, "emptyDir": object! {} });
    let ephemeral = template.ephemeral_volumes.iter().map(|it| {
        let claim = object! { "spec": object! { "storageClassName": it.storage_class.as_deref() } };
        object! { "name": &*it.name, "ephemeral": object! { "volumeClaimTemplate": claim } }
    });
    claims.chain(empty_dirs).chain(ephemeral).chain(template.inline_disks.iter().filter_map(inline_disk)).collect()
}

fn inline_disk(it: &InlineDisk) -> Option<Value> {
    let plugin = PLUGINS.iter().find(|plugin| plugin.field == it.plugin)?;
    let mut source = object! { "readOnly": (plugin.sharing == Sharing::IfReadOnly).then_some(!it.exclusive) };
    source[plugin.id_field] = it.id.as_str().into();
    Some(without_blanks([("name", it.name.as_str().into()), (plugin.field, source)]))
}
