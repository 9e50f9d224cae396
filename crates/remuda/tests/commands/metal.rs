//! Bare metal, offline: hardware.csv as an inventory, and upstream's files.

use serde_json::{Value, json};

use crate::desk::{Desk, repository};
use crate::render::objects;

const PLAN: &str = "plan -f fleet.yaml --snapshot cluster.json --hardware hardware.csv -o json";

/// The example pool on the first three of its four servers, and a file with a new image.
fn desk() -> Desk {
    let desk = Desk::new();
    let examples = repository().join("examples");
    desk.copy(&examples.join("racks.yaml"), "fleet.yaml");
    desk.copy(&examples.join("hardware.csv"), "hardware.csv");
    desk.apply("--hardware hardware.csv").exits(0);
    desk.edit("ubuntu-1.gz", "ubuntu-2.gz");
    desk
}

fn servers(desk: &Desk) -> Vec<String> {
    desk.node_names()
        .into_iter()
        .filter(|node_name| node_name.starts_with("rack-"))
        .collect()
}

fn notes(plan: &Value) -> String {
    plan["pools"][0]["notes"].to_string()
}

#[test]
fn a_new_image_takes_the_spare_and_then_each_released_server() {
    let desk = desk();
    assert_eq!(servers(&desk), ["rack-1", "rack-2", "rack-3"]);
    let plan = desk.run(PLAN).exits(0).json();
    assert_eq!(
        plan["pools"][0]["erases"],
        json!(["rack-1", "rack-2", "rack-3", "rack-4"])
    );
    assert_eq!(plan["rehearsal"]["peakExtraNodes"], 1);
    for format in ["text", "markdown", "html"] {
        let shown = desk
            .run(&PLAN.replace("-o json", &format!("-o {format}")))
            .exits(0)
            .out;
        assert!(
            shown.contains("rases the disks of") && !shown.contains("change-me"),
            "{shown}"
        );
    }
    desk.apply("").exits(0);
    assert!(servers(&desk).len() == 3 && servers(&desk).contains(&"rack-4".to_owned()));
    assert!(!desk.read("cluster.json").contains("change-me"));
    let status = desk.run("status --snapshot cluster.json").exits(0).out;
    assert_eq!(
        (
            status.matches("in use").count(),
            status.matches("free").count()
        ),
        (3, 1),
        "{status}"
    );
}

#[test]
fn the_surge_is_what_there_are_spares_for() {
    let desk = desk();
    desk.edit("size: 3", "size: 3\n      rollout: {maxSurge: 3}");
    let plan = desk.run(PLAN).exits(0).json();
    assert!(
        notes(&plan).contains("The surge is 1 instead of 3"),
        "{plan}"
    );
    assert_eq!(plan["rehearsal"]["peakExtraNodes"], 1);

    let file = desk.read("hardware.csv");
    desk.write("hardware.csv", file.split("rack-4").next().unwrap());
    let plan = desk.run(PLAN).exits(0).json();
    assert!(notes(&plan).contains("reimaged in place"), "{plan}");
    assert_eq!(plan["rehearsal"]["peakExtraNodes"], 0);
}

#[test]
fn pools_that_share_servers_are_counted_together() {
    let desk = desk();
    let pool = |name| {
        format!(
            "    - {{name: {name}, backend: tinkerbell, size: 1, image: 'http://a/b', hardwareSelector: {{type: worker}}}}\n"
        )
    };
    let one = desk.read("fleet.yaml") + &pool("second");
    desk.write("fleet.yaml", &one);
    assert!(notes(&desk.run(PLAN).exits(0).json()).contains("reimaged in place"));
    desk.write("fleet.yaml", &(one + &pool("third")));
    assert_eq!(
        desk.run(PLAN).exits(3).json()["rehearsal"]["blockers"][0]["cause"],
        "servers for pool third"
    );
}

#[test]
fn passwords_are_only_in_secrets() {
    let desk = desk();
    let rendered = objects(&desk, "render hardware -f hardware.csv");
    let has_it = Vec::from_iter(
        rendered
            .iter()
            .filter(|object| object.to_string().contains("change-me"))
            .map(|object| &object["kind"]),
    );
    assert_eq!((rendered.len(), has_it), (12, vec![&json!("Secret"); 4]));

    // A slipped row puts the password in another column.
    desk.write(
        "hardware.csv",
        &desk
            .read("hardware.csv")
            .replace("/dev/sda,198.51.100.12,admin,", ""),
    );
    let commands = [
        "validate",
        "validate -o json",
        "render hardware",
        "import",
        "plan --snapshot cluster.json",
        "rotate --print",
    ];
    for command in commands
        .map(|command| format!("{command} -f hardware.csv"))
        .iter()
        .map(String::as_str)
        .chain([PLAN])
    {
        let output = desk.run(command).exits(2);
        assert!(
            ![&output.out, &output.err]
                .iter()
                .any(|text| text.contains("change-me")),
            "{command}: {}",
            output.err
        );
    }
}

#[test]
fn upstreams_specs_import_and_its_hardware_files_read() {
    let Some(folder) = remuda_skip::shared("public/eksa") else {
        return;
    };
    let desk = Desk::new();
    let specs = std::fs::read_dir(folder.join("specs")).unwrap();
    for path in specs.map(|spec| spec.unwrap().path()) {
        desk.copy(&path, "spec.yaml");
        let imported = desk.run("import -f spec.yaml");
        match path.file_stem().unwrap().to_str().unwrap() {
            "not_parseable_cluster_tinkerbell" => _ = imported.exits(2).complains("idont"),
            "cluster_tinkerbell_mismatched_machine_config" => {
                _ = imported.exits(2).complains("is not in the file")
            }
            name => {
                desk.write("fleet.yaml", &imported.exits(0).out);
                let [direct, again] = ["spec", "fleet"]
                    .map(|text| desk.run(&format!("import -f {text}.yaml -o json")).json());
                assert_eq!(direct, again, "{name}");
            }
        }
    }
    for path in std::fs::read_dir(folder.join("csv"))
        .unwrap()
        .map(|result| result.unwrap().path())
    {
        desk.copy(&path, "hardware.csv");
        let output = desk.run("render hardware -f hardware.csv");
        if path.to_string_lossy().contains("invalid") {
            output
                .exits(2)
                .complains("(`bmc_password`): the header lacks this column");
        } else {
            let rows = desk.read("hardware.csv").lines().count() - 1;
            assert_eq!(
                output.exits(0).out.matches("kind: Hardware").count(),
                rows,
                "{}",
                path.display()
            );
        }
    }
}

#[test]
fn a_new_image_is_found_against_the_objects_that_eks_anywhere_itself_renders() {
    let Some(folder) = remuda_skip::shared("public/eksa") else {
        return;
    };
    let desk = Desk::new();
    desk.copy(
        &folder.join("rendered/main_md_iso_boot.yaml"),
        "workers.yaml",
    );
    ["stored.yaml", "fleet.yaml"]
        .iter()
        .for_each(|text| desk.copy(&folder.join("specs/cluster_hook_iso_boot.yaml"), text));
    let plan = "plan -f fleet.yaml --snapshot cluster.json --snapshot stored.yaml --snapshot workers.yaml -o json";
    let workers = || desk.run(plan).json()["pools"][1].take();
    assert_eq!([&workers()["name"], &workers()["action"]], ["md-0", "none"]);

    desk.edit("ubuntu-1-21.gz", "rebuilt-1-21.gz");
    let from = "https://ubuntu-1-21.gz";
    let to = "https://rebuilt-1-21.gz";
    assert_eq!(
        workers()["changes"],
        json!([{"field": "image", "from": from, "to": to, "replacesNodes": true}])
    );
    desk.run(&plan.replace("plan", "apply --yes"))
        .exits(2)
        .complains("another controller owns these machines");
}
