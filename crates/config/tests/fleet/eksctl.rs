//! eksctl's files, as they are.

use remuda_aws::spec::OnAws;
use remuda_aws::spec::{Disk, DiskKind, Os, Spot, SpotStrategy};
use remuda_conformance::PROVIDERS;
use remuda_document::problem::Severity;
use remuda_import::import;
use remuda_model::amount::Amount;
use remuda_model::fleet::{Pool, Size};
use serde_json::{Value, json};

use crate::importing::{imported, survives_import};
use crate::{error, read, valid, warning};

const HEAD: &str = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: Shop_1, region: eu-west-1}\n";

/// A file with one group on line 5. `fields` is the inside of a flow map.
fn file(list: &str, fields: &str) -> String {
    format!("{HEAD}{list}:\n  - {{name: ng, {fields}}}\n")
}

/// The pool of a group, whatever the warnings.
#[track_caller]
fn pool(list: &str, fields: &str) -> Pool {
    let text = file(list, fields);
    survives_import(&text).pools.remove(0)
}

fn warned_at(text: &str) -> Vec<String> {
    read(text)
        .problems
        .into_iter()
        .map(|problem| problem.path)
        .collect()
}

#[test]
fn a_bare_group_gets_eksctls_defaults() {
    for (list, backend, label) in [
        ("nodeGroups", "asg", "alpha.eksctl.io/nodegroup-name"),
        ("managedNodeGroups", "eks", "eks.amazonaws.com/nodegroup"),
    ] {
        let pool = json!({
            "name": "ng", "backend": backend, "size": 2, "instanceTypes": ["m5.large"],
            "amiType": "AL2023_x86_64_STANDARD", "createRole": {"policies": ["AmazonSSMManagedInstanceCore"]},
            "disk": {"sizeGiB": 80, "type": "gp3", "encrypted": false},
            "labels": {"alpha.eksctl.io/cluster-name": "Shop_1", "alpha.eksctl.io/nodegroup-name": "ng"},
            "adopts": "ng", "replaces": {label: "ng"},
        });
        let text = file(list, "");
        assert_eq!(valid(&text).name, "shop-1");
        assert_eq!(
            imported(&text)["spec"],
            json!({"aws": {"region": "eu-west-1", "eksCluster": "Shop_1"}, "pools": [pool]})
        );
    }
}

#[test]
fn sizes_are_filled_in_as_eksctl_does() {
    for (fields, size) in [
        ("desiredCapacity: 0", Size::Fixed(0)),
        ("minSize: 3", Size::Fixed(3)),
        ("maxSize: 5", Size::Range { min: 2, max: 5 }),
        (
            "minSize: 1, desiredCapacity: 3",
            Size::Range { min: 1, max: 3 },
        ),
        (
            "desiredCapacity: '3', maxSize: 9",
            Size::Range { min: 3, max: 9 },
        ),
        ("minSize: 4, desiredCapacity: 4, maxSize: 4", Size::Fixed(4)),
    ] {
        assert_eq!(pool("nodeGroups", fields).settings.size, size, "{fields}");
    }
    let between = file("nodeGroups", "minSize: 1, desiredCapacity: 2, maxSize: 3");
    warning(
        &between,
        "nodeGroups[0].desiredCapacity",
        "an autoscaler owns the count",
    );
    error(
        &between.replace("Capacity: 2", "Capacity: 4"),
        "nodeGroups[0].desiredCapacity",
        "not from 1 to 3",
    );
}

#[test]
fn the_image_follows_the_family_and_the_instance_type() {
    for (fields, ami_type) in [
        (
            "ami: auto, instanceType: m7g.large",
            "AL2023_ARM_64_STANDARD",
        ),
        (
            "instanceTypes: [m5.xlarge, g5.xlarge]",
            "AL2023_x86_64_NVIDIA",
        ),
        ("instanceType: inf2.xlarge", "AL2023_x86_64_NEURON"),
        (
            "amiFamily: amazonlinux2, instanceType: inf1.xlarge",
            "AL2_x86_64_GPU",
        ),
        (
            "amiFamily: AmazonLinux2, instanceType: g5g.xlarge",
            "AL2_ARM_64",
        ),
        (
            "amiFamily: Bottlerocket, instanceType: inf2.xlarge",
            "BOTTLEROCKET_x86_64",
        ),
        (
            "amiFamily: BottlerocketFips, instanceType: g5g.xlarge",
            "BOTTLEROCKET_ARM_64_NVIDIA_FIPS",
        ),
        (
            "amiFamily: WindowsServer2022FullContainer, instanceType: g5.xlarge",
            "WINDOWS_FULL_2022_x86_64",
        ),
        (
            "launchTemplate: {id: lt-0a}, amiFamily: AmazonLinux2023",
            "AL2023_x86_64_STANDARD",
        ),
    ] {
        assert_eq!(
            pool("managedNodeGroups", fields)
                .machine
                .aws()
                .ami_type
                .as_deref(),
            Some(ami_type),
            "{fields}"
        );
    }
    let own = pool("managedNodeGroups", "amiFamily: Ubuntu2204, ami: ami-0a").machine;
    assert_eq!(
        (
            own.backend.as_str(),
            own.aws().image.as_deref(),
            own.aws().os
        ),
        ("eks", Some("ami-0a"), Os::Al2)
    );
    error(
        &file("nodeGroups", "amiFamily: Ubuntu2204"),
        "nodeGroups[0].amiFamily",
        "add `ami`",
    );
    error(
        &file("nodeGroups", "amiFamily: Plan9"),
        "nodeGroups[0].amiFamily",
        "unknown amiFamily",
    );
}

#[test]
fn a_full_group_is_carried_over_without_a_word() {
    let fields = "instancesDistribution: {instanceTypes: [m5.large, m6i.large], maxPrice: 0.10, \
        onDemandPercentageAboveBaseCapacity: 25}, volumeSize: 100, volumeType: io1, volumeEncrypted: true, \
        additionalVolumes: [{volumeName: /dev/sdf}], securityGroups: {attachIDs: [sg-0a]}, disablePodIMDS: true, \
        ssh: {publicKeyName: ops}, iam: {instanceRoleARN: 'arn:aws:iam::111122223333:role/a'}, maxPodsPerNode: 50, \
        clusterDNS: 169.254.20.10, kubeletExtraConfig: {kubeReserved: {cpu: 300m}}, labels: {v: 1.30}, \
        taints: {a: 'b:NoSchedule', c: NoExecute}, instancePrefix: p, tags: {t: 1}, \
        preBootstrapCommands: [echo $HOME, 'test -e a || exit 1'], updateConfig: {maxUnavailablePercentage: 10}";
    let Pool {
        machine,
        settings,
        rollout,
        ..
    } = valid(&file("nodeGroups", fields)).pools.remove(0);
    let strategy = SpotStrategy::LowestPrice;
    let max_price = Some("0.1".to_owned());
    assert_eq!(
        machine.aws().spot,
        Some(Spot {
            on_demand_base: 0,
            on_demand_percent: 25,
            allocation_strategy: strategy,
            max_price
        })
    );
    assert_eq!(
        machine.aws().disk,
        Disk {
            size_gib: Some(100),
            kind: DiskKind::Io1,
            iops: Some(100),
            ..Disk::default()
        }
    );
    assert_eq!(
        machine.aws().volumes[0].disk,
        Disk {
            size_gib: Some(80),
            encrypted: false,
            ..Disk::default()
        }
    );
    assert_eq!(machine.aws().security_groups, ["cluster", "sg-0a"]);
    assert_eq!(
        (
            machine.aws().instance_metadata.hop_limit,
            machine.aws().max_pods,
            machine.aws().create_role
        ),
        (1, Some(50), false)
    );
    assert_eq!(
        json!(machine.aws().kubelet.config),
        json!({"clusterDNS": ["169.254.20.10"], "kubeReserved": {"cpu": "300m"}})
    );
    assert_eq!(
        machine.aws().bootstrap.before.clone().unwrap().text(),
        Some("echo $HOME\n(\ntest -e a || exit 1\n)")
    );
    assert_eq!(
        Vec::from_iter(settings.taints.iter().map(ToString::to_string)),
        ["a=b:NoSchedule", "c:NoExecute"]
    );
    assert_eq!(
        json!([settings.labels["v"], settings.tags]),
        json!(["1.30", {"Name": "p-Shop_1-ng-Node", "t": "1"}])
    );
    assert_eq!(
        (rollout.max_unavailable, machine.aws().key_pair.as_deref()),
        (Amount::Percent(10), Some("ops"))
    );
    assert_eq!(
        pool(
            "nodeGroups",
            "instancesDistribution: {instanceTypes: [m5.large]}"
        )
        .machine
        .aws()
        .spot,
        None
    );
}

#[test]
fn bottlerocket_settings_become_toml() {
    let fields = "amiFamily: Bottlerocket, ssh: {publicKeyName: ops}, bottlerocket: {settings: {kernel: {sysctl: {a.b: '1'}}}}";
    assert_eq!(
        pool("nodeGroups", fields)
            .machine
            .aws()
            .bootstrap
            .settings
            .clone()
            .unwrap()
            .text(),
        Some(
            "[settings.host-containers.admin]\nenabled = true\n\n[settings.kernel.sysctl]\n\"a.b\" = \"1\""
        )
    );
}

#[test]
fn a_selector_chooses_types_offline() {
    let types = |selector: &str| {
        pool(
            "managedNodeGroups",
            &format!("instanceSelector: {{{selector}}}"),
        )
        .machine
        .aws()
        .instance_types
        .clone()
    };
    // These are part of a generation's hash.
    assert_eq!(types("vCPUs: 2, memory: 2GiB"), ["t3.small", "t3a.small"]);
    assert_eq!(
        types("vCPUs: 2, memory: '4', cpuArchitecture: arm64"),
        ["c6g.large", "t4g.medium"]
    );
    assert_eq!(types("vCPUs: 4, gpus: 1"), ["g4dn.xlarge", "g5.xlarge"]);
    error(
        &file("nodeGroups", "instanceSelector: {vCPUs: 3}"),
        "nodeGroups[0].instanceSelector",
        "no common instance type",
    );
}

#[test]
fn subnets_are_found_by_name_and_by_kind() {
    let vpc = "vpc:\n  subnets:\n    private: {eu-west-1a: {id: subnet-0a}, eu-west-1b: {id: subnet-0b}}\n    \
               public: {eu-west-1a: {id: subnet-1a}, front: {id: subnet-1b, az: eu-west-1b}}\n";
    let text = |fields| file("nodeGroups", fields) + vpc;
    for (fields, subnets) in [
        ("", &["subnet-1a", "subnet-1b"][..]),
        (
            "privateNetworking: true, availabilityZones: [eu-west-1b]",
            &["subnet-0b"],
        ),
        (
            "subnets: [front, eu-west-1a, subnet-9]",
            &["subnet-1b", "subnet-1a", "subnet-9"],
        ),
    ] {
        assert_eq!(
            survives_import(&text(fields)).pools[0]
                .machine
                .aws()
                .subnets,
            subnets,
            "{fields}"
        );
    }
    let dangling = import(&PROVIDERS, "a.yaml", text("subnets: [fornt]").as_bytes());
    assert!(
        dangling.document.is_none()
            && dangling
                .loaded
                .render(false)
                .contains("did you mean `front`?")
    );
}

#[test]
fn each_field_that_is_not_carried_over_is_reported() {
    let fields = "iam: {withAddonPolicies: {ebs: true, xRay: true}}, placement: {spreadLevel: a}, volumeType: gp2, \
                  volumeIOPS: 9, additionalVolumes: [{volumeName: /dev/sdf, colour: red}], \
                  labels: {kubernetes.io/os: linux}, taints: [{key: a, effect: NoSchedule, colour: red}], \
                  overrideBootstrapCommand: hunter2, enclaveEnabled: false";
    let paths = [
        "iam.withAddonPolicies.xRay",
        "placement.spreadLevel",
        "volumeIOPS",
        "additionalVolumes[0].colour",
        "labels[\"kubernetes.io/os\"]",
        "taints[0].colour",
        "overrideBootstrapCommand",
        "enclaveEnabled",
    ];
    let text = file("nodeGroups", fields);
    assert_eq!(
        warned_at(&text),
        paths.map(|path| format!("nodeGroups[0].{path}"))
    );
    assert!(!read(&text).render(false).contains("hunter2"));
    error(
        &file("nodeGroups", "instanceTyp: m5.large"),
        "nodeGroups[0].instanceTyp",
        "did you mean `instanceType`?",
    );
    warning(
        &file("nodeGroups", "instnceTyp: m5.large"),
        "nodeGroups[0].instnceTyp",
        "did you mean `instanceType`?",
    );
    warning(
        &(file("nodeGroups", "") + "addons: []\niam: {withOIDC: true}"),
        "addons",
        "`addons`, `iam`",
    );
}

#[test]
fn a_fleets_rules_point_at_the_eksctl_files_own_lines() {
    let text = format!("{HEAD}managedNodeGroups:\n  - name: ng\n    volumeSize: 70000\n");
    assert_eq!(
        error(&text, "managedNodeGroups[0].volumeSize", "65536"),
        (6, 17)
    );
    let old = file("nodeGroups", "amiFamily: AmazonLinux2")
        .replace("metadata: {", "metadata: {version: 1.33, ");
    assert_eq!(
        error(&old, "nodeGroups[0].amiFamily", "last is for 1.32").0,
        5
    );
}

#[test]
fn every_group_gets_a_valid_name_of_its_own() {
    let text = format!(
        "{HEAD}managedNodeGroups: [{{name: Web_1}}, {{name: web-1}}, {{}}]\nnodeGroups: [{{name: web-1}}]"
    );
    let pools = survives_import(&text).pools;
    let names = Vec::from_iter(
        pools
            .iter()
            .map(|pool| (pool.name.len(), pool.adopts.as_deref())),
    );
    assert_eq!(
        names,
        [
            (10, Some("Web_1")),
            (5, Some("web-1")),
            (7, None),
            (10, Some("web-1"))
        ]
    );
}

#[test]
fn a_misplaced_list_is_an_error_and_is_imported_all_the_same() {
    for (list, path) in [
        ("managedNodeGroup", "managedNodeGroup"),
        ("vpc:\n  managed_node_groups", "vpc.managed_node_groups"),
    ] {
        let text = file(list, "");
        let errors = read(&text)
            .problems
            .into_iter()
            .filter(|problem| problem.severity == Severity::Error);
        assert_eq!(Vec::from_iter(errors.map(|problem| problem.path)), [path]);
        assert_eq!(imported(&text)["spec"]["pools"][0]["backend"], "eks");
    }
}

#[test]
fn anchors_and_old_versions_are_read() {
    let text = "apiVersion: eksctl.io/v1alpha3\nkind: ClusterConfig\nmetadata: {name: a, region: eu-west-1, version: 1.30}\n\
                nodeGroups:\n- &base {name: a, ami: static, sshPublicKeyName: ops, securityGroups: [sg-0a]}\n\
                - {<<: *base, name: b}";
    let machine = survives_import(text).pools.remove(1).machine;
    assert_eq!(
        json!([machine.kubernetes_version, machine.aws().key_pair]),
        json!(["1.30", "ops"])
    );
    assert_eq!(machine.aws().security_groups, ["cluster", "sg-0a"]);
    assert_eq!(warned_at(text), ["apiVersion"]);
}

#[test]
fn a_template_imports_with_its_placeholders_named_and_does_not_apply() {
    let text = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata:\n  name: {{ .Values.name }}\n\
                managedNodeGroups:\n{{- if .Values.año }}\n- name: a\n  desiredCapacity: $COUNT\n  \
                subnets: [${A}, <subnet>]\n{% endif %}\n- name: b\n  volumeSize: !Ref Size\n  volumeSize: 9\n";
    let loaded = read(text);
    assert!(loaded.fleet.is_none());
    let errors = loaded
        .problems
        .iter()
        .filter(|problem| problem.severity == Severity::Error);
    assert_eq!(
        Vec::from_iter(errors.map(|problem| problem.line)),
        [4, 4, 6, 8, 9, 9, 10, 12, 13],
        "{}",
        loaded.render(false)
    );
    assert!(
        loaded
            .render(false)
            .contains("`{{ .Values.name }}` is a placeholder")
    );
    let spec = &imported(text)["spec"];
    assert_eq!(
        spec["aws"],
        json!({"region": "<region>", "eksCluster": "{{ .Values.name }}"})
    );
    let pools = &spec["pools"];
    assert_eq!(
        json!([pools[0]["size"], pools[0]["subnets"], pools[1]["name"]]),
        json!(["$COUNT", ["${A}", "<subnet>"], "b"])
    );
}

#[test]
fn every_public_file_imports_with_all_its_groups() {
    let Some(folder) = remuda_skip::shared("public/eksctl") else {
        return;
    };
    let entries = folder.read_dir().unwrap();
    let mut groups = 0;
    for path in entries.map(|entry| entry.unwrap().path()).filter(|path| {
        path.extension()
            .is_some_and(|extension| extension == "yaml")
    }) {
        let text = std::fs::read_to_string(&path).unwrap();
        let config: Value = serde_saphyr::from_str(&text).unwrap();
        let mut expected = Vec::new();
        for (list, backend) in [("nodeGroups", "asg"), ("managedNodeGroups", "eks")] {
            let listed = config[list].as_array().into_iter().flatten();
            expected.extend(listed.map(|group| {
                (
                    group["name"].as_str().unwrap().to_owned(),
                    backend.to_owned(),
                )
            }));
        }
        let pools = survives_import(&text)
            .pools
            .into_iter()
            .map(|pool| (pool.adopts.unwrap(), pool.machine.backend));
        let mut found = Vec::from_iter(pools);
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "{}", path.display());
        groups += found.len();
    }
    assert!(groups > 0);
}
