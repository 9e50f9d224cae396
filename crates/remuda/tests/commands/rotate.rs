use serde_json::{Value, json};

use crate::desk::Desk;
use crate::render::{each, objects};

const MANIFESTS: &str = "# Kept as written.
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata: {name: workers}
spec:
  template:
    spec:
      infrastructureRef: {kind: AcmeMachineTemplate, name: \"<no value>\"}
      bootstrap:
        configRef: {kind: TalosConfigTemplate, name: workers}  # so is this
---
apiVersion: infrastructure.acme.example/v1
kind: AcmeMachineTemplate
metadata:
  name: <no value>
spec: {template: {spec: {image: one, mode: 0644}}}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1alpha3
kind: TalosConfigTemplate
metadata: {name: workers}
spec: {template: {spec: {generateType: join}}}
";

/// Prints some manifests, and asserts that printing the result again changes nothing.
fn printed(desk: &Desk, text: &str) -> String {
    desk.write("in.yaml", text);
    let once = desk
        .run("rotate -f in.yaml --print")
        .exits(0)
        .complains("rolls the machines")
        .out;
    desk.write("out.yaml", &once);
    let twice = desk.run("rotate -f out.yaml --print").exits(0);
    assert_eq!((&twice.out, twice.err.as_str()), (&once, ""));
    once
}

#[test]
fn any_providers_templates_are_named_by_content_and_all_else_stays() {
    let desk = Desk::new();
    let out = printed(&desk, MANIFESTS);
    let all = objects(&desk, "rotate -f out.yaml --print");
    let [_, machine, bootstrap] = &each(&all, "/metadata/name")
        .iter()
        .map(|object| object.as_str().unwrap().to_owned())
        .collect::<Vec<_>>()[..]
    else {
        panic!()
    };
    assert!(machine.starts_with("workers-") && machine != bootstrap);
    assert_eq!(
        out.replace(machine, "<no value>")
            .replace(bootstrap, "workers"),
        MANIFESTS
    );

    let changed = printed(&desk, &out.replace("image: one", "image: two"));
    assert_eq!(
        (
            changed.matches(machine).count(),
            changed.matches(bootstrap).count(),
            changed.len()
        ),
        (0, 2, out.len())
    );
    assert_eq!(
        printed(
            &desk,
            &format!("\u{feff}{}", MANIFESTS.replace('\n', "\r\n"))
        ),
        out
    );
}

#[test]
fn an_anchor_that_also_names_the_owner_is_not_renamed_with_the_template() {
    let desk = Desk::new();
    printed(
        &desk,
        &MANIFESTS
            .replacen("{name: workers}", "{name: &own workers}", 1)
            .replace("name: workers}  #", "name: *own}  #"),
    );
    let all = objects(&desk, "rotate -f out.yaml --print");
    assert_eq!(all[0]["metadata"]["name"], "workers");
    assert_eq!(
        all[0]["spec"]["template"]["spec"]["bootstrap"]["configRef"]["name"],
        all[2]["metadata"]["name"]
    );
    assert_eq!(all[1]["spec"]["template"]["spec"]["mode"], 0o644);
}

#[test]
fn a_template_alone_moves_only_its_own_users_and_a_stale_version_is_refused() {
    let desk = Desk::new();
    let template = |name: &str, size: &str| {
        let metadata = json!({"name": name, "namespace": "default"});
        json!({"apiVersion": "acme.example/v1", "kind": "AcmeMachineTemplate", "metadata": metadata, "spec": {"size": size}})
    };
    let owner = |name: &str, template: &str, version: &str| {
        let reference = json!({"apiVersion": "acme.example/v1", "kind": "AcmeMachineTemplate", "name": template});
        json!({
            "apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "MachineDeployment",
            "metadata": {"name": name, "namespace": "default"},
            "spec": {"template": {"spec": {"infrastructureRef": reference, "version": version}}},
        })
    };
    let write = |file: &str, items: &[Value]| {
        desk.write(file, &json!({"kind": "List", "items": items}).to_string())
    };
    let web = "shop-1700000000";
    let gpu = "shop-1700009999";
    write(
        "hub.json",
        &[
            template(web, "s"),
            template(gpu, "l"),
            owner("web", web, "v1.34.1"),
            owner("gpu", gpu, "v1.34.1"),
        ],
    );
    let rotate = || {
        desk.run("rotate -f in.json --dry-run -o json --snapshot cluster.json --snapshot hub.json")
    };
    write("in.json", &[template(web, "s")]);
    assert_eq!(rotate().exits(0).events(), ["finished"]);
    write("in.json", &[template(web, "m")]);
    let planned = rotate().exits(0).out;
    assert!(
        planned.contains("default/web: ~ spec.size: s -> m") && !planned.contains("gpu"),
        "{planned}"
    );
    write(
        "in.json",
        &[template(web, "m"), owner("web", web, "v1.31.0")],
    );
    rotate().exits(3).complains("earlier minor");
    write(
        "in.json",
        &[template(web, "s"), owner("web", web, "v1.35.0")],
    );
    rotate().exits(0).complains("another version");
}

#[test]
fn what_a_rotation_would_lose_blocks_it_until_it_is_accepted() {
    let desk = Desk::new();
    let metadata = |name: &str| json!({"name": name, "namespace": "default"});
    let template = |size: &str| json!({"apiVersion": "acme.example/v1", "kind": "AcmeMachineTemplate", "metadata": metadata("web"), "spec": {"size": size}});
    let of_core = |kind: &str, spec: Value| {
        let mut object = json!({"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": kind, "metadata": metadata("web"), "spec": spec});
        object["metadata"]["labels"] = json!({"cluster.x-k8s.io/deployment-name": "web"});
        object
    };
    let reference =
        json!({"apiVersion": "acme.example/v1", "kind": "AcmeMachineTemplate", "name": "web"});
    let owner = of_core(
        "MachineDeployment",
        json!({"template": {"spec": {"infrastructureRef": reference}}}),
    );
    desk.write("in.json", &template("m").to_string());
    let node = desk.all("Node").remove(0);
    let name = &node["metadata"]["name"];
    let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [name]}]});
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": {
        "local": {"path": "/mnt"}, "claimRef": metadata("data"), "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }});
    let mut step = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata("step"), "status": {"phase": "Running"}});
    step["spec"] =
        json!({"nodeName": name, "restartPolicy": "Never", "containers": [{"name": "main"}]});
    step["metadata"]["ownerReferences"] = json!([{"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "name": "flow", "uid": "1", "controller": true}]);

    let here = &node["spec"]["providerID"];
    for (provider_id, more, accepted, words) in [
        (here, Some(volume), "local-data=disk", "destroys its data"),
        (
            here,
            Some(step),
            "running-job=default/flow",
            "would lose its work. Cluster API would not wait for it",
        ),
        (
            &json!("acme:///elsewhere"),
            None,
            "incomplete-input=default/web",
            "were not checked",
        ),
    ] {
        let machine = of_core("Machine", json!({"providerID": provider_id}));
        let items = Vec::from_iter(
            [template("s"), owner.clone(), machine]
                .into_iter()
                .chain(more),
        );
        desk.write(
            "hub.json",
            &json!({"kind": "List", "items": items}).to_string(),
        );
        let rotate = |flags: &str| {
            desk.run(&format!(
                "rotate -f in.json --dry-run -o json --snapshot cluster.json --snapshot hub.json {flags}"
            ))
        };
        rotate("")
            .exits(3)
            .complains(words)
            .complains(&format!("--accept {accepted}"));
        rotate(&format!("--accept {accepted}")).exits(0);
        if provider_id == here {
            rotate("--allow-blocked").exits(3);
        }
    }
}

#[test]
fn bad_manifests_are_refused() {
    let desk = Desk::new();
    let twice = format!(
        "{MANIFESTS}---\n{}",
        MANIFESTS.replace("image: one", "image: two")
    );
    for (text, words) in [
        ("", "no objects"),
        ("- a", "in.yaml:1:"),
        ("a: [", "in.yaml:"),
        (&twice, "defined twice"),
    ] {
        desk.write("in.yaml", text);
        assert_eq!(
            desk.run("rotate -f in.yaml --print")
                .exits(2)
                .complains(words)
                .out,
            ""
        );
    }
}

#[test]
fn eks_anywheres_manifests_change_only_in_their_names() {
    let Some(folder) = remuda_skip::shared("public/eksa/rendered") else {
        return;
    };
    let files = std::fs::read_dir(folder).unwrap();
    let desk = Desk::new();
    for path in files.map(|file| file.unwrap().path()).filter(|path| {
        path.extension()
            .is_some_and(|extension| extension == "yaml")
    }) {
        let text = std::fs::read_to_string(path).unwrap();
        let out = printed(&desk, &text);
        assert!(out.lines().count() == text.lines().count() && !out.contains("name: <no value>"));
        assert!(
            out.lines()
                .zip(text.lines())
                .all(|(new, old)| new == old || new.trim().starts_with("name: "))
        );
    }
}
