//! The operator's and the autoscaler's manifests, and the chart, before a real API server.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use remuda_testbed::object::{self, items, text};
use remuda_testbed::{ControlPlane, Kind};
use serde_json::{Value, json};

use super::{install, kubectl, succeed};
use crate::run::remuda;

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Each right that the manifests grant, and each of their other objects, as the API server would store them.
fn meaning(plane: &ControlPlane, manifests: &str) -> BTreeSet<String> {
    fs::write(plane.dir().join("objects.yaml"), manifests).unwrap();
    let printed = kubectl(
        plane,
        "create --dry-run=server --validate=strict -o json -f objects.yaml",
    );
    let mut facts = BTreeSet::new();
    for mut object in serde_json::Deserializer::from_str(&printed)
        .into_iter::<Value>()
        .map(Result::unwrap)
    {
        for rule in items(&object["rules"].take()) {
            let names = rule.get("resourceNames").map_or(&[Value::Null][..], items);
            for resource in items(&rule["resources"]) {
                let each = items(&rule["verbs"])
                    .iter()
                    .flat_map(|verb| names.iter().map(move |name| (verb, name)));
                let place = object::key(&object);
                facts.extend(each.map(|(verb, name)| {
                    format!("{place}: {verb} {} {resource} {name}", rule["apiGroups"])
                }));
            }
        }
        for stamped in ["uid", "creationTimestamp"] {
            object["metadata"][stamped].take();
        }
        object["status"].take();
        facts.insert(object.to_string());
    }
    facts
}

#[test]
fn the_chart_is_what_render_operator_prints() {
    let plane = ControlPlane::start();
    let chart = repository().join("deploy/chart");
    let definition = succeed(&mut remuda(&plane, "render operator --crd-only"));
    let is_current = fs::read_to_string(chart.join("crds/fleets.yaml")).unwrap() == definition;
    assert!(
        is_current,
        "run: cargo run -- render operator --crd-only > deploy/chart/crds/fleets.yaml"
    );
    succeed(plane.helm().args(["lint", "--strict"]).arg(&chart));

    plane.api().namespace("cluster-shop");
    let direct = include_str!("pools.yaml").replace("name: shop", "name: other");
    let direct = direct.replace(
        "defaults: {",
        "defaults: {rollout: {surgeLoneReplicas: true}, ",
    );
    fs::write(plane.dir().join("direct.yaml"), direct).unwrap();
    fs::write(
        plane.dir().join("capi.yaml"),
        include_str!("../../commands/every-row.yaml"),
    )
    .unwrap();
    for (flags, values) in [
        ("", "replicas=2"),
        (
            "-f direct.yaml -f capi.yaml --image registry.example/remuda:1 --role-arn arn:aws:iam::111122223333:role/x",
            "rbac.fleets={other,shop},rbac.surge=true,rbac.clusterApiNamespaces={cluster-shop},\
             image.repository=registry.example/remuda,image.tag=1,roleArn=arn:aws:iam::111122223333:role/x",
        ),
    ] {
        let template = [
            "template",
            "remuda",
            "--include-crds",
            "-n",
            "kube-system",
            "--set",
            values,
        ];
        let of_chart = meaning(&plane, &succeed(plane.helm().args(template).arg(&chart)));
        let rendered = meaning(
            &plane,
            &succeed(&mut remuda(&plane, &format!("render operator {flags}"))),
        );
        let differences = Vec::from_iter(of_chart.symmetric_difference(&rendered));
        assert!(
            differences.is_empty() && rendered.len() > 50,
            "{differences:#?}"
        );
    }
    succeed(
        plane
            .helm()
            .args(["install", "remuda", "-n", "kube-system"])
            .arg(&chart),
    );
}

#[test]
fn the_pods_are_restricted_and_a_fleet_file_is_a_resource_as_it_is() {
    let plane = ControlPlane::start();
    let restricted =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}});
    plane
        .api()
        .patch(Kind::NAMESPACE, "kube-system", &restricted);
    install(&plane, "operator");
    let example = fs::read_to_string(repository().join("examples/storefront.yaml")).unwrap();
    for file in [
        include_str!("../../commands/every-row.yaml"),
        &example,
        include_str!("pools.yaml"),
    ] {
        fs::write(plane.dir().join("fleet.yaml"), file).unwrap();
        let stored = kubectl(
            &plane,
            "create --dry-run=server --validate=strict -o yaml -f fleet.yaml",
        );
        fs::write(plane.dir().join("stored.yaml"), stored).unwrap();
        let [written, stored] = ["fleet", "stored"]
            .map(|text| succeed(&mut remuda(&plane, &format!("import -f {text}.yaml"))));
        assert_eq!(stored, written);
    }

    install(&plane, "autoscaler -f fleet.yaml");
    let account = "--as system:serviceaccount:kube-system:cluster-autoscaler-remuda";
    kubectl(
        &plane,
        &format!("auth can-i watch volumeattachments {account}"),
    );
    kubectl(
        &plane,
        &format!("auth can-i -n kube-system update leases/cluster-autoscaler-remuda {account}"),
    );
    let data = |name: &str| {
        plane
            .api()
            .get(Kind::CONFIG_MAP, &format!("kube-system/{name}"))
            .unwrap()["data"]
            .take()
    };
    let priorities = data("cluster-autoscaler-priority-expander");
    assert_eq!(
        priorities["priorities"],
        "50: [\"^shop/general(/|$)\"]\n1: [\".*\"]\n"
    );
    let service = plane
        .api()
        .get(Kind::SERVICE, "kube-system/remuda")
        .unwrap();
    let address = format!(
        "address: \"remuda.kube-system.svc:{}\"\n",
        service["spec"]["ports"][1]["port"]
    );
    assert!(text(&data("cluster-autoscaler-remuda")["cloud-config"]).starts_with(&address));
}
