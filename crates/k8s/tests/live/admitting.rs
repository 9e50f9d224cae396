//! Dry runs of replacements, and the events that say why a pod does not come up.

use remuda_engine::Cluster;
use remuda_k8s::Connection;
use remuda_testbed::{Kind, PATIENCE, build, object, wait_until};
use serde_json::{Value, json};

use crate::support::{Bed, bed};

/// A Deployment and a StatefulSet with a claim, in a namespace of this name. Their pods fit no node.
fn workloads(bed: &Bed, name: &str) -> Vec<Value> {
    bed.api().namespace(name);
    let env = json!([{"name": "PASSWORD", "value": "hunter2"}]);
    let container = |mounts: Value| json!([{"name": "main", "image": "app", "env": env, "volumeMounts": mounts}]);
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let set = build::stateful_set("db", 1).spec(
        "volumeClaimTemplates",
        json!([{"metadata": {"name": "data"}, "spec": claim}]),
    );
    let set = set.pod_spec(
        "containers",
        container(json!([{"name": "data", "mountPath": "/data"}])),
    );
    for workload in [
        build::deployment("web", 1).pod_spec("containers", container(json!([]))),
        set,
    ] {
        bed.api().create(
            &workload
                .namespace(name)
                .label("team", name)
                .node_selector("nowhere", "true")
                .build(),
        );
    }
    let pods = || bed.api().select(Kind::POD, &format!("team={name}"));
    wait_until("the pods exist", PATIENCE, || pods().len() == 2);
    pods()
}

fn refusals(connection: &Connection, namespace: &str) -> Vec<String> {
    let state = connection.read().unwrap().state;
    let pods = Vec::from_iter(
        state
            .pods()
            .filter(|entry| entry.pod.template.namespace == namespace),
    );
    connection
        .dry_run(&pods)
        .into_iter()
        .map(|(_, message)| message)
        .collect()
}

fn post(bed: &Bed, path: &str, name: &str, spec: Value) {
    bed.api()
        .send(
            "POST",
            path,
            &json!({"metadata": {"name": name}, "spec": spec}),
        )
        .unwrap();
}

#[test]
fn a_dry_run_finds_a_policy_that_came_after_the_pods_and_stores_nothing() {
    let bed = bed();
    let name = "policed";
    workloads(&bed, name);
    let connection = bed.connect();
    assert_eq!(refusals(&connection, name), [""; 0]);
    assert_eq!(
        bed.api().select(Kind::POD, &format!("team={name}")).len(),
        2
    );

    let root = "/apis/admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let scope = json!({"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}});
    let check = json!({"expression": "false", "messageExpression": "'plain text: ' + object.spec.containers[0].env[0].value"});
    post(
        &bed,
        &format!("{root}/validatingadmissionpolicies"),
        name,
        json!({"matchConstraints": scope, "validations": [check]}),
    );
    post(
        &bed,
        &format!("{root}/validatingadmissionpolicybindings"),
        name,
        json!({"policyName": name, "validationActions": ["Deny"]}),
    );
    wait_until("admission knows", PATIENCE, || {
        refusals(&connection, name).len() == 2
    });
    assert!(
        refusals(&connection, name)
            .iter()
            .all(|refusal| refusal.ends_with("plain text: ***"))
    );

    bed.grant(
        "onlooker",
        &["list"],
        &["pods", "nodes", "poddisruptionbudgets"],
    );
    assert_eq!(refusals(&bed.connect_as("onlooker"), name), [""; 0]);
}

#[test]
fn a_quota_that_the_old_pod_fills_is_no_refusal() {
    let bed = bed();
    let name = "rationed";
    let pods = workloads(&bed, name);
    let connection = bed.connect();
    let quotas = format!("/api/v1/namespaces/{name}/resourcequotas");
    post(&bed, &quotas, name, json!({"hard": {"pods": "2"}}));
    let limit = |hard: &str| {
        bed.api().patch(
            Kind::QUOTA,
            &format!("{name}/{name}"),
            &json!({"spec": {"hard": {"pods": hard}}}),
        );
        let probe = json!({"metadata": {"name": "probe"}, "spec": pods[1]["spec"]});
        let answer = || {
            bed.api().send(
                "POST",
                &format!("/api/v1/namespaces/{name}/pods?dryRun=All"),
                &probe,
            )
        };
        wait_until("admission knows", PATIENCE, || {
            answer().is_err_and(|error| {
                error
                    .to_string()
                    .contains(&format!("used: pods=2, limited: pods={hard}"))
            })
        });
    };
    limit("2");
    assert_eq!(refusals(&connection, name), [""; 0]);
    limit("1");
    assert_eq!(
        refusals(&connection, name)
            .iter()
            .filter(|refusal| refusal.contains("exceeded quota"))
            .count(),
        2
    );
    assert_eq!(
        connection.read().unwrap().state.quotas[name][name].used["pods"],
        2
    );
}

#[test]
fn warnings_are_read_for_a_pod_and_for_a_deployments_replica_sets() {
    let bed = bed();
    let name = "eventful";
    let pods = workloads(&bed, name);
    let mut live = bed.connect().watch().unwrap();
    let mut warns = |kind, object, start: &str| {
        live.warning_events(name, kind, object)
            .iter()
            .any(|warning_event| warning_event.starts_with(start))
    };
    wait_until("the scheduler has spoken", PATIENCE, || {
        warns("Pod", object::name(&pods[1]), "FailedScheduling: ")
    });

    let lacking = build::deployment("web-2", 1)
        .namespace(name)
        .pod_spec("priorityClassName", json!("absent"));
    bed.api().create(&lacking.build());
    wait_until("the controller has spoken", PATIENCE, || {
        warns("Deployment", "web-2", "FailedCreate: Error creating")
    });
    assert!(!warns("Deployment", "web", ""));
}
