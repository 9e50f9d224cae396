//! What is said of an EKS Anywhere file beyond its worker groups.

use super::group::WorkerGroup;
use super::{DATACENTER, MACHINE, TEMPLATE, follow, specs};
use crate::foreign::cursor::Cursor;
use remuda_document::problem::quoted;
use remuda_objects::spelling::suggest;

const OF_A_DATACENTER: &[&str] = &[
    "tinkerbellIP",
    "osImageURL",
    "hookImagesURLPath",
    "skipLoadBalancerDeployment",
    "loadBalancerInterface",
    "isoBoot",
    "hookIsoURL",
];
const OF_A_MACHINE: &[&str] = &[
    "hardwareSelector",
    "hardwareAffinity",
    "templateRef",
    "osFamily",
    "osImageURL",
    "users",
    "hostOSConfiguration",
];
const OF_A_TEMPLATE: &[&str] = &["version", "name", "id", "global_timeout", "tasks"];
const OF_A_TASK: &[&str] = &["name", "worker", "actions", "volumes", "environment"];
const OF_AN_ACTION: &[&str] = &[
    "name",
    "image",
    "timeout",
    "command",
    "on-timeout",
    "on-failure",
    "volumes",
    "environment",
    "pid",
    "namespaces",
];
const ONLY_THEIRS: &str =
    "it holds only where EKS Anywhere launches the machines; elsewhere use `bootstrap.before`";

pub(super) fn check<'a>(root: &Cursor<'a>, cluster: &Cursor<'a>, datacenter: Option<&Cursor<'a>>) {
    specs(root, DATACENTER)
        .iter()
        .for_each(|(_, spec)| known_fields(spec, DATACENTER, OF_A_DATACENTER));
    for (_, spec) in specs(root, MACHINE) {
        known_fields(&spec, MACHINE, OF_A_MACHINE);
        spec.peek("hostOSConfiguration")
            .iter()
            .for_each(|cursor| cursor.lose("hostOSConfiguration", ONLY_THEIRS));
    }
    for template in specs(root, TEMPLATE)
        .iter()
        .filter_map(|(_, spec)| spec.peek("template"))
    {
        known_fields(&template, "template", OF_A_TEMPLATE);
        for task in template.items("tasks") {
            known_fields(&task, "task", OF_A_TASK);
            task.items("actions")
                .iter()
                .for_each(|action| known_fields(action, "template's action", OF_AN_ACTION));
        }
    }
    for name in ["proxyConfiguration", "registryMirrorConfiguration"] {
        cluster
            .peek(name)
            .iter()
            .for_each(|cursor| cursor.lose(name, ONLY_THEIRS));
    }
    if let Some(etcd) = cluster.peek("externalEtcdConfiguration") {
        follow(root, &etcd, "machineGroupRef", MACHINE);
    }
    if let Some(plane) = cluster.peek("controlPlaneConfiguration") {
        if cluster.items("workerNodeGroupConfigurations").is_empty() {
            let fix = "nothing to do: a control plane is no pool, and changes only through its KubeadmControlPlane";
            plane.warn(
                "the cluster has no worker groups, so the Fleet has no pools",
                fix,
            );
        }
        let group = WorkerGroup::new(root, cluster, datacenter, plane);
        group.check_image();
    }
}

/// EKS Anywhere reads its files strictly, and a misspelt image must not pass for an unchanged one.
fn known_fields(spec: &Cursor, what: &str, known: &[&str]) {
    for (key, field) in spec
        .entries()
        .into_iter()
        .filter(|(key, _)| !known.contains(key))
    {
        let fix = suggest(key, known.iter().copied(), "remove it".to_owned());
        field.refuse(format!("unknown field {} in a {what}", quoted(key)), fix);
    }
}
