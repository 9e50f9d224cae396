//! `check -f`, as a pull request runs it.

use remuda_testbed::build;
use remuda_testbed::object::text;
use serde_json::{Value, json};

use crate::desk::Desk;
use crate::dump::{Dump, findings};

const CHART: &str = "\
---
# Source: search/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
spec:
  replicas: 1
  selector: {matchLabels: {app: search}}
  template:
    metadata: {labels: {app: search}}
    spec: {containers: [{name: main, image: search}]}
---
# Source: search/templates/empty.yaml
---
apiVersion: v1
kind: Secret
metadata: {name: search}
stringData: {password: hunter2}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: search
spec:
  minAvailable: 1
  selector: {matchLabels: {app: search}}
";

/// A cluster in which `old` blocks already, and `web` does not.
fn desk() -> Desk {
    let dump = Dump::plain(3)
        .running(build::deployment("old", 0), &[0])
        .running(build::deployment("web", 0), &[1, 2]);
    dump.with(build::budget("old").min_available(1).build())
        .with(build::budget("web").min_available(1).build())
        .desk()
}

/// Where each blocker of a change is, and why.
#[track_caller]
fn blockers(desk: &Desk, manifests: &str) -> Vec<String> {
    desk.write("change.yaml", manifests);
    let output = desk.run("check -f change.yaml --snapshot cluster.json -o json");
    assert!(!output.out.contains("hunter2"));
    let place = |found: &Value| {
        format!(
            "{}:{} {}",
            text(&found["file"]),
            found["line"],
            text(&found["reason"])
        )
    };
    let mut found = Vec::from_iter(findings(&output.json(), "blockers").into_iter().map(place));
    found.dedup();
    output.exits(if found.is_empty() { 0 } else { 3 });
    found
}

#[test]
fn only_what_the_change_brings_fails_it_at_its_file_and_line() {
    let desk = desk();
    assert_eq!(blockers(&desk, CHART), ["change.yaml:21 budget-exhausted"]);
    assert_eq!(
        blockers(&desk, &format!("\u{feff}{}", CHART.replace('\n', "\r\n"))),
        ["change.yaml:21 budget-exhausted"]
    );
    assert_eq!(
        blockers(&desk, &CHART.replace("replicas: 1", "replicas: 2")),
        [""; 0]
    );
    assert_eq!(
        blockers(&desk, &CHART.replace("search", "old")),
        [""; 0],
        "it blocked before"
    );
}

#[test]
fn a_change_is_judged_with_what_the_cluster_has() {
    let desk = desk();
    let judge = |object: Value| blockers(&desk, &object.to_string());
    assert_eq!(
        judge(build::deployment("web", 1).build()),
        ["change.yaml:1 budget-exhausted"]
    );
    assert_eq!(
        judge(
            build::budget("second")
                .selecting("app", "web")
                .max_unavailable(1)
                .build()
        ),
        ["change.yaml:1 budget-overlap"]
    );
    assert_eq!(
        judge(
            build::deployment("web", 2)
                .node_selector("gpu", "yes")
                .build()
        ),
        ["change.yaml:1 unschedulable"]
    );
    let mut unscaled = build::deployment("web", 1).build();
    unscaled["spec"].as_object_mut().unwrap().remove("replicas");
    assert_eq!(judge(unscaled), [""; 0], "applying it keeps both replicas");
}

#[test]
fn manifests_come_from_a_pipe_or_a_folder_and_into_a_namespace() {
    let desk = desk();
    std::fs::create_dir(desk.path("out")).unwrap();
    desk.write("out/all.yaml", CHART);
    let piped = desk
        .shell("cat out/all.yaml | remuda check -f - -n shop --snapshot cluster.json -o json")
        .exits(3)
        .json();
    assert_eq!(
        findings(&piped, "blockers")[0]["cause"],
        "PodDisruptionBudget shop/search"
    );

    let sarif = desk
        .run("check -f out --snapshot cluster.json -o sarif")
        .exits(3)
        .json();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!(
        (
            text(&sarif["version"]),
            text(&result["level"]),
            text(&result["ruleId"])
        ),
        ("2.1.0", "error", "budget-exhausted")
    );
    let place = json!({"artifactLocation": {"uri": "out/all.yaml"}, "region": {"startLine": 21}});
    assert_eq!(result["locations"][0]["physicalLocation"], place);
}

#[test]
fn a_file_that_is_no_manifest_is_an_error_and_never_a_pass() {
    let desk = desk();
    for (text, complaint) in [
        ("kind: [", "bad.yaml"),
        ("replicas: {{ .Values.replicas }}", "bad.yaml"),
        ("", "bad.yaml"),
    ] {
        desk.write("bad.yaml", text);
        desk.run("check -f bad.yaml --snapshot cluster.json")
            .exits(2)
            .complains(complaint);
    }
}

fn autoscaler(least: u32) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": least, "maxReplicas": 9});
    json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web", "namespace": "default"}, "spec": spec})
}

#[test]
fn an_autoscaled_workload_is_judged_at_its_minimum() {
    let guard = build::budget("web").min_available(1).build().to_string();
    let under = |least| {
        Dump::plain(3)
            .running(build::deployment("web", 0), &[0, 1, 2])
            .with(autoscaler(least))
            .desk()
    };
    assert_eq!(
        blockers(&under(1), &guard),
        ["change.yaml:1 budget-exhausted"]
    );
    assert_eq!(blockers(&under(2), &guard), [""; 0]);

    let keda = "---\n{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: s}, spec: {scaleTargetRef: {name: search}, minReplicaCount: 3}}";
    assert_eq!(
        blockers(&desk(), &(CHART.replace("  replicas: 1\n", "") + keda)),
        [""; 0]
    );
}

#[test]
fn a_node_name_and_larger_requests_under_a_quota_are_judged() {
    assert_eq!(
        blockers(
            &desk(),
            &build::deployment("new", 1)
                .on_node("n1")
                .build()
                .to_string()
        ),
        ["change.yaml:1 pod-returns"]
    );

    let quota = json!({
        "apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "cpu", "namespace": "default"},
        "spec": {"hard": {"requests.cpu": "1"}}, "status": {"hard": {"requests.cpu": "1"}, "used": {"requests.cpu": "200m"}},
    });
    let desk = Dump::plain(3)
        .running(build::deployment("web", 0), &[0, 1])
        .with(quota)
        .desk();
    let asking = |cpu| {
        blockers(
            &desk,
            &build::deployment("web", 2)
                .request("cpu", cpu)
                .build()
                .to_string(),
        )
    };
    assert_eq!(
        (asking("500m"), asking("900m")),
        (vec![], vec!["change.yaml:1 not-admitted".to_owned()])
    );
}

#[test]
fn no_object_that_stays_is_left_out_in_silence() {
    let desk = desk();
    let closed = build::budget("web").max_unavailable(0).build();
    let mut hook = closed.clone();
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "post-install"});
    let untyped = json!({"metadata": closed["metadata"], "spec": closed["spec"]});
    let forms = [
        hook.to_string(),
        json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudgetList", "items": [untyped]})
            .to_string(),
        json!({"kind": "List", "items": [{"kind": "List", "items": [closed]}]}).to_string(),
        format!("Pulled: registry.example.com/web:1\nDigest: sha256:0\n---\n{closed}"),
    ];
    forms
        .iter()
        .for_each(|form| assert_eq!(blockers(&desk, form).len(), 1, "{form}"));

    let mut test = build::pod("smoke").build();
    test["metadata"]["annotations"] = json!({"argocd.argoproj.io/hook": "PostSync"});
    assert_eq!(blockers(&desk, &test.to_string()), [""; 0]);

    let mut rollout = build::deployment("canary", 1).build();
    (rollout["apiVersion"], rollout["kind"]) = ("argoproj.io/v1alpha1".into(), "Rollout".into());
    desk.write("change.yaml", &rollout.to_string());
    let sarif = desk
        .run("check -f change.yaml --snapshot cluster.json -o sarif")
        .exits(0)
        .json();
    assert_eq!(sarif["runs"][0]["results"][0]["ruleId"], "not-judged");

    std::fs::create_dir(desk.path("overlay")).unwrap();
    for text in [
        "# nothing",
        "resources: [../base]",
        "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization",
    ] {
        desk.write("overlay/kustomization.yaml", text);
        desk.run("check -f overlay --snapshot cluster.json")
            .exits(2)
            .complains("kustomize build");
    }
}
