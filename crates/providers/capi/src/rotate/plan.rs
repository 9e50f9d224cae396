//! Compares manifests with a cluster. It writes nothing.

use std::collections::BTreeSet;

use remuda_engine::{Fault, Objects};
use remuda_model::accept::Acceptances;
use remuda_model::amount::Amount;
use remuda_model::finding::{BlockReason, Blocker};
use remuda_model::prerequisite::{Prerequisite, Remedy, obstacle};
use remuda_model::state::ClusterState;
use remuda_model::version::minor_of;
use remuda_planner::check::check;
use remuda_planner::explain::standing_blockers;
use serde_json::{Value, json};

use super::diff::{self, FieldChange};
use super::rename::{Renamed, is_owner};
use crate::cluster::{self, pause_of};
use crate::delegated::{self, Delegation};
use crate::json::{
    annotation, count, is_deleting, items, kind_of, machine_id, name, namespace, replicas, text,
    title,
};
use crate::keys::WRITTEN_AS;
use crate::kinds::{CLUSTER, KUBEADM_CONTROL_PLANE, MACHINE_DEPLOYMENT, MACHINE_POOL, RefRole};
use crate::{hardware, owners, quorum};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// What `rotate` would do.
#[derive(Debug, Default)]
pub struct Rotation {
    /// Each owner of one of the templates, changed or not. Control planes come first.
    pub switches: Vec<Switch>,
    /// The templates, under their new names.
    pub templates: Vec<Value>,
    pub obstacles: Vec<Prerequisite>,
    pub notes: Vec<String>,
}

/// One owner's part.
#[derive(Debug)]
pub struct Switch {
    /// As it is stored.
    pub owner: Value,
    pub moves: Vec<RefChange>,
    /// A new image and its version must arrive in one write, or the machines would roll twice.
    pub version: Option<FieldChange>,
    /// The ids of its machines.
    pub machines: Vec<String>,
    /// How many machines it adds before it removes one.
    pub surge: u32,
}

/// One reference that changes.
#[derive(Debug, PartialEq)]
pub struct RefChange {
    pub(crate) role: RefRole,
    /// The name that it has now.
    pub from: String,
    pub template: Value,
    pub changes: Vec<FieldChange>,
}

impl Rotation {
    /// Whether any machine would roll.
    pub fn has_changes(&self) -> bool {
        self.switches.iter().any(|switch| !switch.moves.is_empty())
    }

    /// What would hang the owners' drains, or be lost in them. `state` is the workload cluster.
    pub fn drain_blockers(&self, mut state: ClusterState, accept: &Acceptances) -> Vec<Blocker> {
        state.live = false;
        let changed = self
            .switches
            .iter()
            .filter(|switch| !switch.moves.is_empty());
        changed
            .flat_map(|switch| drain_blockers(switch, &state, accept))
            .collect()
    }

    /// The Leases of the Clusters that it writes to, in the order in which every run takes them.
    pub fn leases(&self) -> BTreeSet<String> {
        self.switches
            .iter()
            .map(|switch| {
                cluster::lease_name(namespace(&switch.owner), cluster::name_in(&switch.owner))
            })
            .collect()
    }

    /// Whether it makes no switch but those of `agreed`, from the same templates, and meets no other obstacle.
    pub fn stays_within(&self, agreed: &Rotation) -> bool {
        let is_agreed = |switch: &Switch| {
            let mut same = agreed
                .switches
                .iter()
                .filter(|known| title(&known.owner) == title(&switch.owner));
            same.any(|known| {
                switch.moves.is_empty()
                    || (&known.moves, &known.version) == (&switch.moves, &switch.version)
            })
        };
        let is_known = |obstacle: &Prerequisite| {
            agreed
                .obstacles
                .iter()
                .any(|known| known.subject == obstacle.subject)
        };
        self.switches.iter().all(is_agreed) && self.obstacles.iter().all(is_known)
    }
}

/// With a surge, room is no concern: a new node is there first.
fn drain_blockers(switch: &Switch, state: &ClusterState, accept: &Acceptances) -> Vec<Blocker> {
    let nodes = Vec::from_iter(
        switch
            .machines
            .iter()
            .filter_map(|id| Some(state.node_of_machine(id)?.0)),
    );
    let policy = delegated::policy(accept);
    let mut found: Vec<Blocker> = match switch.surge {
        0 => check(state, &nodes, false, &policy)
            .nodes
            .into_iter()
            .flat_map(|node| node.blockers)
            .collect(),
        _ => standing_blockers(state, &nodes, &policy),
    };
    found.retain(|blocker| blocker.reason != BlockReason::PodReturns && !blocker.is_waited_for());
    found.extend(delegated::losses(state, &nodes, accept));
    found.extend(delegated::unseen(
        &title(&switch.owner),
        &switch.machines,
        state,
        accept,
    ));
    found
}

/// Where an owner has its machines' version.
pub(super) fn version_pointer(owner: &Value) -> &'static str {
    if owner["spec"]["template"].is_object() {
        "/spec/template/spec/version"
    } else {
        "/spec/version"
    }
}

/// Only what a user writes, in `default_namespace` unless it names another.
fn as_written(object: &Value, default_namespace: &str) -> Value {
    let metadata = &object["metadata"];
    let mut annotations = metadata["annotations"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    annotations.retain(|key, _| key != LAST_APPLIED && key != crate::keys::SUPERSEDED_BY);
    let within = Some(namespace(object))
        .filter(|within| !within.is_empty())
        .unwrap_or(default_namespace);
    let metadata = json!({"name": name(object), "namespace": within, "labels": metadata["labels"], "annotations": annotations});
    let metadata = crate::json::compact(metadata);
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "spec": object["spec"]})
}

/// Finds what differs, and what stands in the way.
pub fn plan(
    objects: &dyn Objects,
    renamed: &Renamed,
    default_namespace: &str,
) -> Result<Rotation, Fault> {
    cluster::core_version(objects)?;
    let written = Vec::from_iter(
        renamed
            .objects
            .iter()
            .map(|object| as_written(object, default_namespace)),
    );
    let noted = |(at, as_written): &(usize, String)| {
        let mut template = written[*at].clone();
        template["metadata"]["annotations"][WRITTEN_AS] = as_written.as_str().into();
        template
    };
    let mut rotation = Rotation {
        templates: renamed.templates.iter().map(noted).collect(),
        ..Rotation::default()
    };
    for template in &rotation.templates {
        let users = users_of(objects, template, &written)?;
        if users.is_empty() {
            rotation.notes.push(format!(
                "Nothing refers to {}, so it is left out.",
                title(template)
            ));
        }
        for (owner, role) in users {
            let change = compare(objects, &owner, role, template)?;
            let known = rotation
                .switches
                .iter()
                .position(|known| title(&known.owner) == title(&owner));
            let at = known.unwrap_or(rotation.switches.len());
            if known.is_none() {
                rotation.switches.push(Switch {
                    surge: surge_of(&owner),
                    owner,
                    moves: Vec::new(),
                    version: None,
                    machines: Vec::new(),
                });
            }
            rotation.switches[at].moves.extend(change);
        }
    }
    rotation
        .switches
        .sort_by_key(|switch| !text(&switch.owner["kind"]).ends_with("ControlPlane"));
    for switch in &mut rotation.switches {
        let owner = title(&switch.owner);
        let stated = written.iter().find(|object| title(object) == owner);
        let pointer = version_pointer(&switch.owner);
        let [from, to] = [Some(&switch.owner), stated]
            .map(|owner| Some(owner?.pointer(pointer)?.as_str()?.to_owned()));
        let differs = to.is_some() && from != to;
        if switch.moves.is_empty() {
            rotation.notes.extend(differs.then(|| {
                format!(
                    "The file has another version for {owner}. With no changed template, that is left for you to apply."
                )
            }));
            continue;
        }
        let [now, next] = [&from, &to].map(|version| version.as_deref().and_then(minor_of));
        if next.is_some() && next < now {
            let message = format!("The file would take {owner} back to an earlier minor version.");
            rotation.obstacles.push(obstacle(
                format!("version of {owner}"),
                message,
                "# bring the file up to date".to_owned(),
            ));
        }
        switch.version = differs.then(|| FieldChange {
            field: "version".to_owned(),
            from,
            to,
        });
        let machines = cluster::machines_of(objects, &switch.owner)?;
        // A MachinePool may have no Machines.
        let ids = machines
            .iter()
            .map(|machine| &machine["spec"]["providerID"])
            .chain(items(&switch.owner["spec"]["providerIDList"]));
        switch.machines = Vec::from_iter(BTreeSet::from_iter(
            ids.filter_map(machine_id).map(str::to_owned),
        ));
        rotation
            .obstacles
            .extend(obstacles(objects, switch, &machines)?);
    }
    rotation.obstacles.dedup();
    let rehearsed = Delegation::of_rotation(objects, &rotation, None).rehearse()?;
    rotation.obstacles.extend(rehearsed);
    Ok(rotation)
}

/// The stored owners that the manifests point at a template. If they hold none: those that use it, by any earlier name.
fn users_of(
    objects: &dyn Objects,
    template: &Value,
    written: &[Value],
) -> Result<Vec<(Value, RefRole)>, Fault> {
    let role_in = |owner: &Value, is_it: &dyn Fn(&str) -> bool| {
        let uses = |role: &RefRole| {
            role.of(owner)["kind"] == template["kind"] && is_it(text(&role.of(owner)["name"]))
        };
        RefRole::ALL
            .into_iter()
            .find(uses)
            .filter(|_| namespace(owner) == namespace(template))
    };
    let mut users = Vec::new();
    for owner in written.iter().filter(|object| is_owner(object)) {
        let Some(role) = role_in(owner, &|used| used == name(template)) else {
            continue;
        };
        let missing = || {
            Fault::Fatal(format!(
                "there is no {}; to create it, apply what `rotate --print` prints",
                title(owner)
            ))
        };
        users.push((
            objects
                .get(kind_of(owner), namespace(owner), name(owner))?
                .ok_or_else(missing)?,
            role,
        ));
    }
    if users.is_empty() {
        let as_written = annotation(template, WRITTEN_AS);
        let stored = objects.list(kind_of(template), namespace(template))?;
        let is_earlier = |used: &str| {
            let was_rotated = |earlier: &Value| {
                name(earlier) == used && annotation(earlier, WRITTEN_AS) == as_written
            };
            used == name(template) || Some(used) == as_written || stored.iter().any(was_rotated)
        };
        for kind in [KUBEADM_CONTROL_PLANE, MACHINE_DEPLOYMENT, MACHINE_POOL] {
            users.extend(
                objects
                    .list(kind, namespace(template))?
                    .into_iter()
                    .filter_map(|owner| role_in(&owner, &is_earlier).map(|role| (owner, role))),
            );
        }
    }
    Ok(users)
}

/// The server fills in defaults, so a template is compared as it would be stored, and in its own version.
fn compare(
    objects: &dyn Objects,
    owner: &Value,
    role: RefRole,
    template: &Value,
) -> Result<Option<RefChange>, Fault> {
    let reference = role.of(owner);
    let mut like = template.clone();
    like["metadata"]["name"] = reference["name"].clone();
    let current = if reference["kind"] == template["kind"] {
        objects.stored(&like)?
    } else {
        None
    };
    let differences = |wanted: &Value| {
        diff::between(
            "spec",
            current
                .as_ref()
                .map_or(&Value::Null, |current| &current["spec"]),
            &wanted["spec"],
        )
    };
    let changes = if differences(template).is_empty() {
        Vec::new()
    } else {
        differences(&objects.try_apply(template)?)
    };
    let is_same = changes.is_empty() && current.is_some();
    Ok((!is_same).then(|| RefChange {
        role,
        from: text(&reference["name"]).to_owned(),
        template: template.clone(),
        changes,
    }))
}

fn surge_of(owner: &Value) -> u32 {
    let spec = &owner["spec"];
    let strategies = [
        &spec["strategy"],
        &spec["rolloutStrategy"],
        &spec["rollout"]["strategy"],
    ];
    if strategies
        .iter()
        .any(|strategy| strategy["type"] == "InPlace" || strategy["type"] == "OnDelete")
        || replicas(owner) == 0
    {
        return 0;
    }
    let stated = strategies
        .iter()
        .map(|strategy| &strategy["rollingUpdate"]["maxSurge"])
        .find(|surge| !surge.is_null());
    let surge = stated.and_then(|surge| {
        count(surge).or_else(|| Some(Amount::parse(surge.as_str()?)?.rounded_up(replicas(owner))))
    });
    surge.unwrap_or(1).min(replicas(owner))
}

fn obstacles(
    objects: &dyn Objects,
    switch: &Switch,
    machines: &[Value],
) -> Result<Vec<Prerequisite>, Fault> {
    let owner = &switch.owner;
    let mut found = Vec::new();
    found.extend(owners::reverter(objects, owner)?);
    let is_its_cluster = |cluster: &Value| {
        name(cluster) == cluster::name_in(owner)
            || cluster["spec"]["controlPlaneRef"]["name"] == name(owner)
                && cluster["spec"]["controlPlaneRef"]["kind"] == owner["kind"]
    };
    let cluster = objects
        .list(CLUSTER, namespace(owner))?
        .into_iter()
        .find(is_its_cluster);
    found.extend(cluster.iter().chain([owner]).filter_map(pause_of));
    let moved = switch
        .moves
        .iter()
        .find(|moved| moved.role == RefRole::Infrastructure)
        .map(|moved| moved.template.clone());
    let template = moved.map_or_else(
        || crate::json::follow(objects, owner, RefRole::Infrastructure.of(owner)),
        |template| Ok(Some(template)),
    )?;
    // One spare is enough: the others wait for the servers that it frees.
    found.extend(hardware::shortage(
        objects,
        &template.unwrap_or_default(),
        switch.surge.min(1),
        &title(owner),
    )?);
    if kind_of(owner) == KUBEADM_CONTROL_PLANE && !machines.is_empty() {
        found.extend(quorum::obstacles(owner, machines, switch.surge, None));
    } else if let Some(unready) = machines
        .iter()
        .find(|machine| is_deleting(machine) || !machine["status"]["nodeRef"].is_object())
    {
        let message = format!(
            "{} has no node, so {} is not whole to begin with.",
            title(unready),
            title(owner)
        );
        let remedy = if text(&owner["kind"]).ends_with("ControlPlane") {
            Remedy::Blocks
        } else {
            Remedy::Warns
        };
        found.push(Prerequisite {
            remedy,
            ..obstacle(
                title(unready),
                message,
                cluster::kubectl("describe", unready),
            )
        });
    }
    Ok(found)
}
