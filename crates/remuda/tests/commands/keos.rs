use serde_json::json;

use crate::desk::{Desk, repository, unwrapped};
use crate::render::{each, objects};

const DESCRIPTOR: &str = "apiVersion: installer.stratio.com/v1beta1
kind: KeosCluster
metadata: {name: shop}
spec:
  infra_provider: aws
  credentials: {aws: {secret_key: hunter2}}
  k8s_version: v1.33.4
  region: eu-west-1
  security: {aws: {create_iam: true}}
  control_plane: {managed: true, aws: {mp_role_name: nodes}}
  worker_nodes:
    - name: pooled
      quantity: 6
      min_size: 3
      max_size: 9
      size: m6i.xlarge
      labels: {fast: true}
    - name: imaged
      quantity: 2
      az: eu-west-1b
      size: m6i.large
      node_image: ami-0aaa
      spot: true
      taints: [team=ml:NoSchedule]
      root_volume: {size: 50, type: gp2}
      extra_volumes: [{name: data, device_name: /dev/sdf, size: 100, label: data, mount_path: /data}]
";

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("fleet.yaml", DESCRIPTOR);
    desk
}

#[test]
fn both_kinds_of_worker_are_carried_over() {
    let desk = desk();
    let imported = desk
        .run("import -f fleet.yaml -o json")
        .exits(0)
        .complains("os: al2023");
    assert!(!imported.out.contains("hunter2") && !imported.err.contains("hunter2"));
    let pooled = json!({
        "name": "pooled", "backend": "eks", "size": {"min": 3, "max": 9}, "instanceTypes": ["m6i.xlarge"],
        "amiType": "BOTTLEROCKET_x86_64", "nodeRole": "nodes", "createRole": {"ebsCsi": true},
        "disk": {"sizeGiB": 30, "type": "gp3", "encrypted": true}, "labels": {"fast": "true"},
    });
    let imaged = json!({
        "name": "imaged", "backend": "ec2", "size": 2, "zones": ["eu-west-1b"], "instanceTypes": ["m6i.large"],
        "image": "ami-0aaa", "os": "al2", "spot": true, "disk": {"sizeGiB": 50, "type": "gp2", "encrypted": true},
        "volumes": [{"device": "/dev/sdf", "sizeGiB": 100, "type": "gp3", "encrypted": true}], "taints": ["team=ml:NoSchedule"],
    });
    let spec = &imported.json()["spec"];
    assert_eq!(
        (&spec["pools"], &spec["clusterApi"]),
        (
            &json!([pooled, imaged]),
            &json!({"cluster": "shop", "namespace": "cluster-shop", "version": "v1.33.4"})
        )
    );

    desk.write("imported.json", &imported.out);
    let direct = objects(&desk, "render capi -f fleet.yaml");
    assert_eq!(objects(&desk, "render capi -f imported.json"), direct);
    assert_eq!(
        each(&direct, "/kind"),
        [
            "AWSManagedMachinePool",
            "MachinePool",
            "EKSConfigTemplate",
            "AWSMachineTemplate",
            "MachineDeployment"
        ]
    );
    assert_eq!(each(&direct, "/spec/template/spec/version"), ["v1.33.4"; 2]);
    desk.edit("v1.33.4", "v1.33.0");
    let names = |objects: &[serde_json::Value]| each(objects, "/metadata/name");
    assert_eq!(
        names(&objects(&desk, "render capi -f fleet.yaml")),
        names(&direct)
    );
    desk.edit("      spot: true", "      os: al2023");
    assert_eq!(
        objects(&desk, "render capi -f fleet.yaml")[2]["kind"],
        "NodeadmConfigTemplate"
    );
    assert_eq!(desk.plan()["pools"][1]["action"], "create");
}

#[test]
fn every_broken_rule_is_reported_at_once_at_its_line() {
    let desk = desk();
    let mistakes = [
        ("v1.33.4", "v1.33.x", 7, "not a full Kubernetes version"),
        (
            "region: eu-west-1",
            "region: ${REGION}",
            8,
            "`${REGION}` is a placeholder",
        ),
        ("name: pooled", "name: po", 12, "3 to 25"),
        ("quantity: 6", "quantity: 4", 13, "balanced over 3"),
        ("max_size: 9", "max_size: 3", 13, "above `max_size`"),
        (
            "size: m6i.large",
            "zone_distribution: balanced",
            21,
            "exclude each other",
        ),
        (
            "spot: true",
            "ami_type: BOTTLEROCKET_x86_64",
            23,
            "`ami_type` and `node_image`",
        ),
        (
            "team=ml:NoSchedule",
            "=ml:NoSchedule",
            24,
            "not a valid key",
        ),
        ("label: data, ", "", 26, "`label` is missing"),
    ];
    mistakes
        .iter()
        .for_each(|(from, to, ..)| desk.edit(from, to));
    let problems = desk.run("validate -f fleet.yaml -o json").exits(2).json()["problems"].take();
    for (.., line, words) in mistakes {
        let is_it = |object: &serde_json::Value| {
            object["severity"] == "error"
                && object["line"] == line
                && object["message"].as_str().unwrap().contains(words)
        };
        assert!(
            problems.as_array().unwrap().iter().any(is_it),
            "no {words:?} at line {line} in {problems:#}"
        );
    }
}

#[test]
fn each_public_descriptor_imports_or_names_the_cause() {
    let Some(folder) = remuda_skip::shared("public/keos") else {
        return;
    };
    let files = std::fs::read_dir(&folder).unwrap();
    let desk = Desk::new();
    for name in files
        .map(|file| file.unwrap().file_name().into_string().unwrap())
        .filter(|text| text.ends_with(".yaml"))
    {
        desk.copy(&folder.join(&name), "fleet.yaml");
        let output = desk.run("import -f fleet.yaml");
        match name.split(['-', '.']).next().unwrap() {
            "aks" | "azure" | "schema" => output.exits(2).complains("no other cloud"),
            "unexpanded" => output.complains("`${region}` is a placeholder"),
            "workers" => output.exits(2).complains("an excerpt"),
            "aws" => output.exits(0).complains("not managed by EKS"),
            _ if name == "eks-current.yaml" => output.exits(0).complains("`v1.32.x`"),
            _ => output.exits(0),
        };
    }
}

#[test]
fn a_migration_needs_an_operator_with_pools_and_counts_the_whole_new_pool_and_its_boot() {
    const MIGRATE: &str = "migrate --from workers --to general --dry-run --snapshot storefront-cluster.json --snapshot keos-management.yaml";
    let desk = Desk::empty();
    for name in ["storefront-cluster.json", "keos-management.yaml"] {
        desk.copy(&repository().join("examples").join(name), name);
    }
    let shown = unwrapped(&desk.run(MIGRATE).exits(0).out);
    assert!(
        shown.contains("finishes in 4m13s") && shown.contains("Peak extra nodes: 6"),
        "{shown}"
    );
    let objects = desk.read("keos-management.yaml");
    for (version, code) in [("0.6.2", 3), ("0.7.0-m.1", 0), ("0.7.0-rc.1", 0)] {
        desk.write(
            "keos-management.yaml",
            &objects.replace("operator:0.7.0", &format!("operator:{version}")),
        );
        assert_eq!(
            desk.run(MIGRATE)
                .exits(code)
                .out
                .contains("--cluster-operator-version 0.7.0"),
            code == 3
        );
    }
}
