//! Each kind of file, in each way that people save one.

use serde_json::Value;

use crate::desk::{Desk, Output, repository};

struct Sample {
    /// It reads the file `in`, and prints all that it understood.
    command: &'static str,
    /// Each has the line `LABELS`, at some depth, and a bare `1.30`.
    text: &'static str,
    /// A key that matters, and a slip of it. Manifests have no schema to tell one by.
    typo: Option<(&'static str, &'static str)>,
}

const LABELS: &str = "labels: {fast: true, rank: 7, v: 1.30}";
const WARNINGS: &str =
    "Warning: v1 Endpoints is deprecated: use EndpointSlice\nW0131 09:30:00.000001 7 a.go:1] old\n";

const FLEET: Sample = Sample {
    command: "import -f in -o json",
    text: "apiVersion: remuda.dev/v1
kind: Fleet
metadata: {name: shop}
spec:
  kubernetesVersion: 1.30
  aws: {region: eu-west-1, eksCluster: shop}
  pools:
  - name: general
    size: 3
    labels: {fast: true, rank: 7, v: 1.30}
    instanceTypes: [m6i.large]
    nodeRole: nodes
",
    typo: Some(("labels", "lables")),
};

const EKSCTL: Sample = Sample {
    command: "import -f in -o json",
    text: "apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: shop, region: eu-west-1, version: 1.30}
managedNodeGroups:
- name: general
  volumeSize: 50
  labels: {fast: true, rank: 7, v: 1.30}
",
    typo: Some(("volumeSize", "volumeSzie")),
};

const KEOS: Sample = Sample {
    command: "import -f in -o json",
    text: "apiVersion: installer.stratio.com/v1beta1
kind: KeosCluster
metadata: {name: shop}
spec:
  infra_provider: aws
  k8s_version: v1.30.4
  region: eu-west-1
  control_plane: {managed: true, aws: {mp_role_name: nodes}}
  worker_nodes:
  - name: general
    quantity: 3
    labels: {fast: true, rank: 7, v: 1.30}
    size: m6i.large
",
    typo: Some(("labels", "label")),
};

const ANYWHERE: Sample = Sample {
    command: "import -f in -o json",
    text: "apiVersion: anywhere.eks.amazonaws.com/v1alpha1
kind: Cluster
metadata: {name: shop}
spec:
  kubernetesVersion: 1.30
  datacenterRef: {kind: TinkerbellDatacenterConfig, name: hall}
  workerNodeGroupConfigurations:
  - count: 4
    labels: {fast: true, rank: 7, v: 1.30}
    machineGroupRef: {name: plain}
---
apiVersion: anywhere.eks.amazonaws.com/v1alpha1
kind: TinkerbellDatacenterConfig
metadata: {name: hall}
spec: {tinkerbellIP: 10.0.0.2}
---
apiVersion: anywhere.eks.amazonaws.com/v1alpha1
kind: TinkerbellMachineConfig
metadata: {name: plain}
spec: {hardwareSelector: {type: worker}, osImageURL: 'http://images/plain-1.30.gz'}
",
    typo: Some(("count", "cuont")),
};

const MANIFESTS: Sample = Sample {
    command: "rotate -f in --print -o json",
    text: "apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata: {name: workers}
spec:
  template:
    metadata:
      labels: {fast: true, rank: 7, v: 1.30}
    spec: {version: 1.30}
",
    typo: None,
};

const SNAPSHOT: Sample = Sample {
    command: "snapshot --snapshot in",
    text: "apiVersion: v1
kind: Node
metadata:
  name: a
  labels: {fast: true, rank: 7, v: 1.30}
spec: {unschedulable: true}
",
    typo: Some(("unschedulable", "unschedulabel")),
};

const SAMPLES: [Sample; 6] = [FLEET, EKSCTL, KEOS, ANYWHERE, MANIFESTS, SNAPSHOT];

fn run(desk: &Desk, command: &str, bytes: impl AsRef<[u8]>) -> Output {
    std::fs::write(desk.path("in"), bytes).unwrap();
    desk.run(command)
}

fn as_json(yaml: &str) -> Value {
    remuda_document::manifests::Manifests::read("", yaml.as_bytes())
        .unwrap()
        .objects
        .remove(0)
}

#[test]
fn each_form_gives_the_clean_files_result() {
    let desk = Desk::new();
    for Sample { command, text, .. } in SAMPLES {
        let quoted = text
            .replace(LABELS, "labels: {fast: 'true', rank: '7', v: '1.30'}")
            .replace(": 1.30", ": '1.30'");
        let clean = run(&desk, command, quoted).exits(0).json();
        assert!(
            clean
                .to_string()
                .contains(r#""fast":"true","rank":"7","v":"1.30"}"#),
            "{clean}"
        );
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let json = String::from_iter(
            text.split("---\n")
                .map(|part| format!("{:#}\n", as_json(part))),
        );
        let forms = [
            text.into(),
            windows.clone().into_bytes(),
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            format!("---\n# nothing\n---\n{text}...\n---\n").into(),
            format!("{WARNINGS}{text}{WARNINGS}").into(),
            format!("{}{text}", "# a comment\n".repeat(2000)).into(),
            text.replace(
                LABELS,
                "labels: {<<: [&a {fast: true, rank: 0}, *a, {v: 1.30}], rank: 7}",
            )
            .into(),
            format!("{WARNINGS}{json}").replace("  ", "\t").into(),
            format!("\u{feff}{}", json.replace('\n', "\r\n"))
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect(),
        ];
        for form in forms {
            assert_eq!(
                run(&desk, command, &form).exits(0).json(),
                clean,
                "{}",
                String::from_utf8_lossy(&form)
            );
        }
    }
}

#[test]
fn each_mistake_is_an_error_with_its_line() {
    let desk = Desk::new();
    for Sample {
        command,
        text,
        typo,
    } in SAMPLES
    {
        let line_of = |words: &str| text.lines().position(|line| line.contains(words)).unwrap() + 1;
        let line = line_of(LABELS);
        let whole = text.lines().nth(line_of(LABELS) - 1).unwrap();
        let mut mistakes = vec![
            (text.replace(whole, &format!("\t{LABELS}")), line, "tab"),
            (
                text.replace(whole, &format!("{whole}\n{whole}")),
                line + 1,
                "key",
            ),
            (text.replace("rank: 7", "fast: 7"), line, "key"),
            (
                text[..text.find("rank").unwrap()].to_owned(),
                line,
                "cut short",
            ),
        ];
        mistakes.extend(
            typo.map(|(key, typo)| (text.replace(key, typo), line_of(key), "did you mean")),
        );
        for (mistaken, line, words) in mistakes {
            let output = run(
                &desk,
                &command.replace("import -f in -o json", "validate -f in"),
                mistaken,
            )
            .exits(2);
            let said = output.out + &output.err;
            assert!(
                said.contains(&format!("in:{line}:")) && said.contains(words),
                "no {line} or {words} in {said}"
            );
        }
    }
}

#[test]
fn a_slip_outside_the_groups_of_another_tools_file_is_an_error_too() {
    let desk = Desk::new();
    for (sample, key, typo, line) in [
        (EKSCTL, "version", "versoin", 3),
        (KEOS, "mp_role_name", "mp_role_nmae", 8),
        (ANYWHERE, "kubernetesVersion", "kubernetesVerison", 5),
    ] {
        let report = run(
            &desk,
            "validate -f in -o json",
            sample.text.replace(key, typo),
        )
        .exits(2)
        .json();
        let is_it = |object: &Value| {
            object["line"] == line
                && object
                    .to_string()
                    .contains(&format!("did you mean `{key}`"))
        };
        assert!(
            report["problems"].as_array().unwrap().iter().any(is_it),
            "{report:#}"
        );
    }
}

#[test]
fn a_list_of_servers_is_read_in_each_encoding_and_not_when_cut_or_misspelt() {
    let desk = Desk::new();
    let command = "render hardware -f in";
    let text = std::fs::read_to_string(repository().join("examples/hardware.csv")).unwrap();
    let clean = run(&desk, command, &text).exits(0).out;
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for form in [windows.as_bytes(), &wide, text.trim_end().as_bytes()] {
        assert_eq!(run(&desk, command, form).exits(0).out, clean);
    }
    let cut = &text[..text.rfind(",198.51").unwrap()];
    run(&desk, command, cut)
        .exits(2)
        .complains("row 5, column 8: the file ends in the middle");
    let misspelt = text.replacen('\n', ",vlan_di\n", 1);
    run(&desk, command, misspelt)
        .exits(2)
        .complains("row 1, column 12")
        .complains("did you mean `vlan_id`");
}

#[test]
fn a_fleet_may_come_from_kubectl_in_a_list() {
    let desk = Desk::new();
    let fleet = as_json(FLEET.text);
    let list = |items: &[&Value]| {
        serde_json::json!({"apiVersion": "v1", "items": items, "kind": "List"}).to_string()
    };
    assert_eq!(
        run(&desk, FLEET.command, list(&[&fleet])).exits(0).out,
        run(&desk, FLEET.command, FLEET.text).out
    );
    assert!(
        run(&desk, "validate -f in", list(&[&fleet, &fleet]))
            .exits(2)
            .out
            .contains("a second Fleet")
    );
}

#[test]
fn joined_manifests_are_read_or_the_cause_is_named() {
    let (desk, Sample { command, text, .. }) = (Desk::new(), MANIFESTS);
    let other = text.replace("workers", "others");
    let clean = run(&desk, command, format!("{text}---\n{other}"))
        .exits(0)
        .out;
    assert_eq!(
        run(
            &desk,
            command,
            format!("{:#}\n{:#}\n", as_json(text), as_json(&other))
        )
        .exits(0)
        .out,
        clean
    );
    run(&desk, command, format!("{text}{other}"))
        .exits(2)
        .complains("in:9:1: duplicate key")
        .complains("put `---`");
    run(
        &desk,
        command,
        format!("Error from server (NotFound): no\n{text}"),
    )
    .exits(2)
    .complains("in:1:1: this line is");
}

#[test]
fn rotate_takes_the_dumps_that_other_commands_do() {
    let desk = Desk::new();
    let reference = "{apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: AWSMachineTemplate, name: workers}";
    let owner = format!(
        "apiVersion: cluster.x-k8s.io/v1beta1\nkind: MachineDeployment\nmetadata: {{name: web, namespace: default}}\n\
         spec: {{template: {{spec: {{infrastructureRef: {reference}}}}}}}"
    );
    let template = as_json(
        &MANIFESTS
            .text
            .replace("{name: workers}", "{name: workers, namespace: default}"),
    );
    let padding = " ".repeat(5 << 20);
    desk.write(
        "all.json",
        &format!(
            "{WARNINGS}{}{padding}{template}{}",
            desk.read("cluster.json"),
            as_json(&owner)
        ),
    );
    let changed = MANIFESTS.text.replace("version: 1.30", "version: 1.31.0");
    let planned = run(&desk, "rotate -f in --dry-run --snapshot all.json", changed)
        .exits(0)
        .out;
    assert!(planned.contains("version: 1.30 -> 1.31.0"), "{planned}");
}
