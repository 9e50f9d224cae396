//! Operators that promote a replica once their primary's node is cordoned.

use serde_json::{Value, json};

use super::{
    Health, Log, StandIn, apart, are_all_ready, custom_owner, ensure, is_on_cordoned_node, pods_of,
    try_patch,
};
use crate::object::{self, is_ready};
use crate::{Api, Kind, PATIENCE, build, wait_until};

/// An operator that works as CloudNativePG does, by these names.
#[derive(Clone, Copy)]
pub struct Database {
    pub operator: &'static str,
    pub cluster_label: &'static str,
    pub role_label: &'static str,
    pub instances: usize,
}

impl Database {
    /// CloudNativePG's own names.
    pub fn of(instances: usize) -> Database {
        Database {
            operator: "cnpg-controller-manager",
            cluster_label: "cnpg.io/cluster",
            role_label: "cnpg.io/instanceRole",
            instances,
        }
    }
}

/// Labels each pod with its role, the primary first. Returns the primary, which must never be down.
fn assign_roles<'p>(
    api: &Api,
    log: &Log,
    pods: &'p [Value],
    (label, leader): (&str, &str),
    primary: &str,
) -> Option<&'p Value> {
    let (primaries, replicas): (Vec<_>, Vec<_>) =
        pods.iter().partition(|pod| object::name(pod) == primary);
    let roles = primaries
        .iter()
        .map(|pod| (pod, leader))
        .chain(replicas.iter().map(|pod| (pod, "replica")));
    for (pod, role) in roles.filter(|(pod, role)| object::label(pod, label) != Some(role)) {
        try_patch(
            api,
            Kind::POD,
            object::name(pod),
            &json!({"metadata": {"labels": {label: role}}}),
        );
    }
    let found = primaries
        .first()
        .copied()
        .filter(|pod| !object::is_deleting(pod));
    if found.is_none() {
        log.note("harm: the primary went down");
    }
    found
}

fn wait_for_primary(api: &Api, label: &str, leader: &str) {
    wait_until("there is a primary", PATIENCE, || {
        api.select(Kind::POD, &format!("{label}={leader}")).len() == 1
    });
    api.wait_for_budgets();
}

/// The Cluster `db`. With all instances ready, it promotes one whose node is open.
pub fn cloud_native_pg(api: &Api, database: Database) -> StandIn {
    let Database {
        operator,
        cluster_label,
        role_label,
        instances,
    } = database;
    let owner = custom_owner(
        api,
        "postgresql.example.com/v1",
        "Cluster",
        "clusters",
        "db",
    );
    let budget = |name, role, least: usize| {
        build::budget(name)
            .selecting(role_label, role)
            .min_available(least)
            .build()
    };
    ensure(api, budget("db-primary", "primary", 1), &owner);
    if instances >= 3 {
        ensure(api, budget("db", "replica", instances - 2), &owner);
    }
    let mut primary = "db-1".to_owned();
    let stand_in = StandIn::start(api, operator, move |api, log| {
        for number in 1..=instances {
            let pod = apart(build::pod(&format!("db-{number}")), "db").label(cluster_label, "db");
            ensure(api, pod.label(role_label, "replica").build(), &owner);
        }
        let pods = pods_of(api, "db");
        let current = assign_roles(api, log, &pods, (role_label, "primary"), &primary);
        if current.is_some_and(|pod| is_on_cordoned_node(api, pod))
            && are_all_ready(&pods, instances)
            && let Some(next) = pods.iter().find(|pod| !is_on_cordoned_node(api, pod))
        {
            log.note(format!("switched over from {primary}"));
            primary = object::name(next).to_owned();
        }
    });
    api.wait_for_ready_pods("app=db", instances);
    wait_for_primary(api, role_label, "primary");
    stand_in
}

/// The cluster `pg`, of two. It makes one attempt, as its master's node is cordoned, and deletes a replica that is on a
/// cordoned node too. A stuck one is outside its maintenance window.
pub fn zalando(api: &Api, health: Health) -> StandIn {
    let set = apart(build::stateful_set("pg", 2), "pg")
        .label("application", "spilo")
        .label("cluster-name", "pg");
    api.create(&set.label("spilo-role", "replica").build());
    api.create(
        &build::budget("postgres-pg-pdb")
            .selecting("spilo-role", "master")
            .min_available(1)
            .build(),
    );
    api.wait_for_ready_pods("app=pg", 2);
    let (mut master, mut was_cordoned) = ("pg-0".to_owned(), false);
    let stand_in = StandIn::start(api, "postgres-operator", move |api, log| {
        let pods = pods_of(api, "pg");
        let current = assign_roles(api, log, &pods, ("spilo-role", "master"), &master);
        let is_cordoned = current.is_some_and(|pod| is_on_cordoned_node(api, pod));
        let is_attempt = is_cordoned && !was_cordoned && health == Health::Sound;
        was_cordoned = is_cordoned;
        let replica = pods
            .iter()
            .find(|pod| object::name(pod) != master && is_ready(pod));
        match replica.filter(|_| is_attempt) {
            Some(replica) if is_on_cordoned_node(api, replica) => {
                log.note("harm: it deleted the replica, with no eviction");
                api.delete(Kind::POD, object::name(replica));
            }
            Some(replica) => {
                log.note(format!("switched over from {master}"));
                (master, was_cordoned) = (object::name(replica).to_owned(), false);
            }
            None => {}
        }
    });
    wait_for_primary(api, "spilo-role", "master");
    stand_in
}
