//! Evictions, and each answer that the API server gives.

use std::time::Duration;

use remuda_engine::{Cluster, Fault};
use remuda_model::step::{ClusterStep, Eviction};
use remuda_testbed::object::{is_deleting, key};
use remuda_testbed::{Kind, PATIENCE, annotation, build, wait_until};
use serde_json::{Value, json};

use crate::support::{Bed, bed, eviction, pod, see, take};

/// Ready pods with the label `app=NAME`, in a namespace and on a node of that name. They never finish terminating.
fn pods(bed: &Bed, name: &str, count: usize) -> Vec<Value> {
    bed.api().namespace(name);
    bed.api().create(&build::node(name).build());
    for index in 0..count {
        let pod = build::pod(&format!("p{index}"))
            .namespace(name)
            .label("app", name)
            .on_node(name);
        bed.api()
            .create(&pod.annotation(annotation::NEVER_TERMINATE, "").build());
    }
    bed.api().wait_for_ready_pods(&format!("app={name}"), count)
}

fn budget(bed: &Bed, name: &str, app: &str, min_available: u32) {
    let budget = build::budget(name)
        .namespace(app)
        .selecting("app", app)
        .min_available(min_available);
    let key = key(&bed.api().create(&budget.build()));
    let is_counted = || bed.api().get(Kind::BUDGET, &key).unwrap()["status"]["currentHealthy"] != 0;
    wait_until("the budget has a status", PATIENCE, is_counted);
}

fn current(bed: &Bed, pod: &Value) -> Value {
    bed.api().get(Kind::POD, &key(pod)).unwrap()
}

fn evict(pod: &Value) -> ClusterStep {
    ClusterStep::Evict(eviction(pod))
}

#[track_caller]
fn assert_refused(result: Result<(), Fault>, reason: &str) {
    assert!(
        matches!(&result, Err(Fault::Refused(text)) if text.contains(reason)),
        "{result:?}"
    );
}

#[test]
fn a_budget_admits_one_and_refuses_the_next() {
    let bed = bed();
    let pods = pods(&bed, "paced", 2);
    budget(&bed, "paced", "paced", 1);
    let mut live = bed.connect().watch().unwrap();
    let first = Eviction {
        grace_period: Some(Duration::from_millis(6500)),
        ..eviction(&pods[0])
    };
    take(&mut live, ClusterStep::Evict(first)).unwrap();
    assert!(pod(live.state(), &pods[0]).unwrap().deleted_by.is_some());
    assert_eq!(
        current(&bed, &pods[0])["metadata"]["deletionGracePeriodSeconds"],
        7
    );

    assert_refused(
        take(&mut live, evict(&pods[1])),
        "budget paced needs 1 healthy pods",
    );
    assert!(
        pod(live.state(), &pods[1]).unwrap().is_healthy() && !is_deleting(&current(&bed, &pods[1]))
    );

    let forced = Eviction {
        bypass_budgets: true,
        grace_period: Some(Duration::from_secs(9)),
        ..eviction(&pods[1])
    };
    take(&mut live, ClusterStep::Evict(forced)).unwrap();
    assert_eq!(
        current(&bed, &pods[1])["metadata"]["deletionGracePeriodSeconds"],
        9
    );
    see(&mut live, "both are leaving", |state| {
        pods.iter()
            .all(|each| !pod(state, each).unwrap().is_active())
    });
}

#[test]
fn a_pod_that_is_gone_or_replaced_has_left() {
    let bed = bed();
    let pods = pods(&bed, "gone", 2);
    let mut live = bed.connect().watch().unwrap();
    for each in &pods {
        bed.api()
            .send(
                "DELETE",
                &Kind::POD.path(&key(each)),
                &json!({"gracePeriodSeconds": 0}),
            )
            .unwrap();
    }
    bed.api().create(
        &build::pod("p1")
            .namespace("gone")
            .label("app", "gone")
            .on_node("gone")
            .build(),
    );
    let successor = bed.api().wait_for_ready_pods("app=gone", 1).remove(0);

    let forced = |pod| {
        ClusterStep::Evict(Eviction {
            bypass_budgets: true,
            ..eviction(pod)
        })
    };
    let homeless = ClusterStep::Evict(Eviction {
        namespace: "never-was".into(),
        ..eviction(&pods[0])
    });
    let steps = [
        evict(&pods[0]),
        evict(&pods[1]),
        forced(&pods[0]),
        forced(&pods[1]),
        homeless,
    ];
    assert_eq!(live.perform(&steps), vec![Ok(()); 5]);
    assert!(pods.iter().all(|each| pod(live.state(), each).is_none()));
    assert!(!is_deleting(&current(&bed, &successor)));
    see(&mut live, "the successor shows", |state| {
        pod(state, &successor).is_some_and(|pod| pod.is_healthy())
    });
}

#[test]
fn many_steps_are_answered_in_order() {
    let bed = bed();
    let free = pods(&bed, "many", 40);
    let held = pods(&bed, "overlap", 1);
    budget(&bed, "one", "overlap", 0);
    budget(&bed, "two", "overlap", 0);
    let mut steps: Vec<_> = free.iter().map(evict).collect();
    steps.insert(7, evict(&held[0]));
    let mut answers = bed.connect().watch().unwrap().perform(&steps);
    assert_refused(answers.remove(7), "more than one PodDisruptionBudget");
    assert_eq!(answers, vec![Ok(()); 40]);
    assert!(free.iter().all(|each| is_deleting(&current(&bed, each))));
}

#[test]
fn a_terminating_namespace_refuses() {
    let bed = bed();
    let pods = pods(&bed, "ending", 1);
    let mut live = bed.connect().watch().unwrap();
    bed.api().delete(Kind::NAMESPACE, "ending");
    wait_until("admission knows", PATIENCE, || {
        bed.api().evict(&key(&pods[0])).is_err()
    });
    assert_refused(take(&mut live, evict(&pods[0])), "is being terminated");
}

#[test]
fn an_admission_denial_refuses() {
    let bed = bed();
    let pods = pods(&bed, "denied", 1);
    let create = |plural: &str, spec: Value| {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{plural}");
        bed.api()
            .send(
                "POST",
                &path,
                &json!({"metadata": {"name": "denied"}, "spec": spec}),
            )
            .unwrap();
    };
    let rule = json!({"apiGroups": [""], "apiVersions": ["*"], "operations": ["*"], "resources": ["pods/eviction"]});
    let validation =
        json!({"expression": "request.namespace != 'denied'", "message": "not on a Friday"});
    let policy =
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
    create("validatingadmissionpolicies", policy);
    create(
        "validatingadmissionpolicybindings",
        json!({"policyName": "denied", "validationActions": ["Deny"]}),
    );
    wait_until("the policy holds", PATIENCE, || {
        bed.api().evict(&key(&pods[0])).is_err()
    });
    assert_refused(
        take(&mut bed.connect().watch().unwrap(), evict(&pods[0])),
        "not on a Friday",
    );
}
