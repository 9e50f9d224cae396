//! `render autoscaler` and `render operator`, and what `serve` refuses before it starts.

use serde_json::{Value, json};

use crate::desk::Desk;
use crate::render::{each, objects};

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("fleet.yaml", include_str!("../live/serve/pools.yaml"));
    desk
}

fn container(desk: &Desk, flags: &str) -> Value {
    let all = objects(desk, &format!("render autoscaler -f fleet.yaml {flags}"));
    each(&all, "/spec/template/spec/containers/0")
        .pop()
        .unwrap()
}

#[test]
fn the_image_and_the_rights_follow_the_version() {
    let desk = desk();
    for (version, tag, rights) in [
        ("1.25", "v1.25.3", [false, false]),
        ("1.32", "v1.32.5", [true, false]),
        ("1.36", "v1.36.1", [true, true]),
    ] {
        let flags = format!("--kubernetes-version {version}");
        assert_eq!(
            container(&desk, &flags)["image"],
            format!("registry.k8s.io/autoscaling/cluster-autoscaler:{tag}")
        );
        let printed = desk
            .run(&format!("render autoscaler -f fleet.yaml {flags}"))
            .out;
        assert_eq!(
            ["volumeattachments", "resourceslices"].map(|text| printed.contains(text)),
            rights
        );
    }
    desk.edit(
        "  autoscaler:\n",
        "  autoscaler:\n    expanders: [least-nodes]\n",
    );
    desk.run("render autoscaler -f fleet.yaml --kubernetes-version 1.30")
        .exits(2)
        .complains("least-nodes");
}

#[test]
fn the_users_options_win_and_stay_text() {
    let desk = desk();
    desk.edit("v: 4", "v: $(HOME)");
    let expected = json!([
        "--cloud-provider=externalgrpc",
        "--cloud-config=/etc/remuda/config/cloud-config",
        "--leader-elect-resource-name=cluster-autoscaler-remuda",
        "--status-config-map-name=cluster-autoscaler-remuda-status",
        "--namespace=kube-system",
        "--expander=priority,least-waste",
        "--balance-similar-node-groups=false",
        "--scale-down-unneeded-time=5m",
        "--v=$$(HOME)",
    ]);
    assert_eq!(container(&desk, "")["args"], expected);
}

#[test]
fn whoever_makes_the_certificates_the_output_is_stable_and_holds_no_key() {
    let desk = desk();
    for (who, makers) in [
        ("job", &["Job"][..]),
        ("cert-manager", &["Certificate"; 3]),
        ("existing", &[]),
    ] {
        let command = format!("render autoscaler -f fleet.yaml --certificates {who}");
        let all = objects(&desk, &command);
        let kinds = each(&all, "/kind").into_iter().filter(|object| {
            ["Job", "Certificate", "Secret"]
                .iter()
                .any(|kind| object == kind)
        });
        assert_eq!(
            (Vec::from_iter(kinds), &all),
            (
                Vec::from_iter(makers.iter().map(|maker| json!(maker))),
                &objects(&desk, &command)
            )
        );
    }
    desk.run("render autoscaler -f fleet.yaml --address https://remuda:1")
        .exits(2)
        .complains("no scheme");
    desk.run("render autoscaler -f fleet.yaml --provider clusterapi")
        .exits(2)
        .complains("no `spec.clusterApi`");
}

#[test]
fn the_operator_gets_no_right_that_its_fleet_does_not_need() {
    let desk = desk();
    let rules = each(&objects(&desk, "render operator -f fleet.yaml"), "/rules");
    let writes = |rule: &&Value| {
        rule["verbs"]
            .as_array()
            .unwrap()
            .iter()
            .any(|verb| verb == "patch" || verb == "delete")
    };
    let rules = rules
        .iter()
        .flat_map(|rule| rule.as_array().unwrap())
        .filter(writes);
    let written = rules.map(|rule| {
        format!("{} {}", rule["resources"][0], rule["resourceNames"][0]).replace('"', "")
    });
    let expected = [
        "nodes null",
        "fleets null",
        "fleets/status null",
        "configmaps amazon-vpc-cni",
        "configmaps aws-auth",
        "configmaps remuda-shop",
        "configmaps remuda.timings",
        "leases remuda-shop",
        "leases remuda.operator",
    ];
    assert_eq!(Vec::from_iter(written), expected);
}

#[test]
fn serve_refuses_what_is_unsafe_or_half_given() {
    let desk = desk();
    desk.write("empty.pem", "");
    for (flags, words) in [
        ("-f fleet.yaml --autoscaler-listen :0", "--allow-plaintext"),
        (
            "-f fleet.yaml --autoscaler-listen 8086",
            "an address and a port",
        ),
        (
            "-f fleet.yaml --autoscaler-listen 127.0.0.1:0 --tls-cert empty.pem",
            "--tls-client-ca",
        ),
        (
            "-f fleet.yaml --autoscaler-listen 127.0.0.1:0 --tls-cert empty.pem --tls-key empty.pem --tls-client-ca empty.pem",
            "empty.pem holds no certificate",
        ),
        ("", "pass -f"),
    ] {
        desk.run(&format!("serve --snapshot cluster.json {flags}"))
            .exits(2)
            .complains(words);
    }
}

#[test]
fn a_plan_prices_its_extra_machines() {
    let desk = Desk::new();
    assert_eq!(desk.plan()["rehearsal"].get("extraCost"), None);
    let cost = |price: &str| {
        let desk = Desk::new();
        desk.edit("size: 6", &format!("size: 6\n      hourlyPrice: {price}"));
        desk.plan()["rehearsal"]["extraCost"].as_f64().unwrap()
    };
    let hours = desk.plan()["rehearsal"]["seconds"].as_f64().unwrap() / 3600.0;
    assert!(
        cost("100") > 0.0
            && cost("100") <= 100.0 * 3.0 * hours
            && (cost("200") - 2.0 * cost("100")).abs() < 0.02
    );
}
