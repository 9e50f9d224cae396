//! Operators whose pods are not simply replaced: Longhorn's serve one node, and KubeVirt's hold a running machine.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::{Health, StandIn, custom_owner, ensure, pods_of};
use crate::k8s::webhook::EvictionWebhook;
use crate::object::{self, is_cordoned, is_deleting, is_ready, node_of};
use crate::{Api, Kind, PATIENCE, build, wait_until};

/// An instance manager on each untainted node, and one volume with a replica on two of them. It is attached wherever a
/// pod of `app=user` runs. A stuck one is also attached by hand.
pub fn longhorn(api: &Api, replicas: [&str; 2], health: Health) -> StandIn {
    let owner = custom_owner(
        api,
        "longhorn.example.com/v1",
        "InstanceManager",
        "instancemanagers",
        "managers",
    );
    let by_hand = (health == Health::Stuck).then(|| replicas[0].to_owned());
    let mut replicas = BTreeSet::from(replicas.map(str::to_owned));
    let stand_in = StandIn::start(api, "longhorn-manager", move |api, log| {
        let mut nodes = api.list(Kind::NODE);
        nodes.retain(|node| object::name(node) != "system");
        let (cordoned, open): (Vec<_>, Vec<_>) = nodes.iter().partition(|node| is_cordoned(node));
        let open = Vec::from_iter(open.into_iter().map(object::name));
        let manager = |node: &str| format!("instance-manager-{node}");
        for node in &open {
            let pod = build::pod(&manager(node)).label("longhorn.io/component", "instance-manager");
            ensure(
                api,
                pod.label("longhorn.io/node", node).on_node(node).build(),
                &owner,
            );
            ensure(
                api,
                build::budget(&manager(node)).min_available(1).build(),
                &Value::Null,
            );
        }
        let users = pods_of(api, "user");
        for node in cordoned.into_iter().map(object::name) {
            let is_attached = by_hand.as_deref() == Some(node)
                || users.iter().any(|pod| node_of(pod) == Some(node));
            let has_twin =
                !replicas.contains(node) || open.iter().any(|other| replicas.contains(*other));
            if !is_attached && has_twin {
                api.delete(Kind::BUDGET, &manager(node));
            }
            let is_gone = api
                .get(Kind::POD, &manager(node))
                .is_none_or(|pod| is_deleting(&pod));
            if is_gone && replicas.remove(node) {
                log.note(if is_attached || replicas.is_empty() {
                    "harm: a volume lost its node".to_owned()
                } else {
                    format!("rebuilt the replica of {node}")
                });
                let spare = open.iter().find(|other| !replicas.contains(**other));
                replicas.extend(spare.map(|name| (*name).to_owned()));
            }
        }
    });
    api.wait_for_ready_pods("longhorn.io/component", api.list(Kind::NODE).len() - 1);
    wait_until("each has its budget", PATIENCE, || {
        api.list(Kind::BUDGET).len() == api.list(Kind::NODE).len() - 1
    });
    api.wait_for_budgets();
    stand_in
}

/// A virtual machine's `evictionStrategy`, and whether it can follow it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Vm {
    Migrates,
    CannotMigrate,
    /// The strategy is `None`: an eviction stops it.
    Stops,
}

/// One virtual machine.
pub fn kubevirt(api: &Api, vm: Vm) -> StandIn {
    let owner = custom_owner(
        api,
        "kubevirt.io/v1",
        "VirtualMachineInstance",
        "virtualmachineinstances",
        "vm",
    );
    let name = |number: u32| format!("virt-launcher-vm-{number}");
    let launcher = move |number| {
        let pod = build::pod(&name(number))
            .label("app", "vm")
            .label("kubevirt.io", "virt-launcher");
        pod.label("kubevirt.io/created-by", "vm")
            .pod_spec("restartPolicy", "Never".into())
            .build()
    };
    ensure(api, launcher(0), &owner);
    api.wait_for_ready_pods("app=vm", 1);
    let is_evacuating = Arc::new(AtomicBool::new(false));
    let (asked, mut source) = (is_evacuating.clone(), 0);
    let mut stand_in = StandIn::start(api, "virt-controller", move |api, log| {
        if api
            .get(Kind::POD, &name(source))
            .is_none_or(|pod| is_deleting(&pod))
        {
            return log.note("harm: the machine was stopped");
        }
        if is_evacuating.load(Ordering::SeqCst) {
            ensure(api, launcher(source + 1), &owner);
            if api
                .get(Kind::POD, &name(source + 1))
                .is_some_and(|pod| is_ready(&pod))
            {
                log.note(format!("migrated from {}", name(source)));
                api.patch_status(Kind::POD, &name(source), &json!({"phase": "Succeeded"}));
                is_evacuating.store(false, Ordering::SeqCst);
                source += 1;
            }
        }
    });
    let webhook = "virt-launcher-eviction-interceptor.kubevirt.io";
    stand_in.webhook = Some(EvictionWebhook::start(api, webhook, move |_, attempt| {
        let is_running = object::label(&attempt.pod, "app") == Some("vm")
            && attempt.pod["status"]["phase"] != "Succeeded";
        asked.fetch_or(
            is_running && vm == Vm::Migrates && !attempt.is_dry_run,
            Ordering::SeqCst,
        );
        (is_running && vm != Vm::Stops).then_some(429)
    }));
    stand_in
}
