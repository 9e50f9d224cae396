//! Roles, launch templates, kubelet settings, adoption and the limits of managed node groups.

use remuda_aws::spec::OnAws;
use remuda_aws::spec::{LaunchTemplate, Os};
use remuda_model::fleet::Strategy;
use serde_json::json;

use crate::rules::refuses;
use crate::{HEAD, error, file, pool, valid, warning};

#[test]
fn a_role_is_created_on_request() {
    let made = pool(
        "createRole: {ebsCsi: true}",
        "createRole: {policies: ['arn:aws:iam::111122223333:policy/a/b']}",
    );
    assert!(made.machine.aws().create_role);
    assert_eq!(
        made.settings.aws().role_policies,
        [
            "arn:aws:iam::111122223333:policy/a/b",
            "service-role/AmazonEBSCSIDriverPolicy"
        ]
    );
    let kept = pool("createRole: {ebsCsi: true}", "createRole: false");
    assert!(!kept.machine.aws().create_role && kept.settings.aws().role_policies.is_empty());
    valid(&file("", &["createRole: true"]).replace(", nodeRole: nodes", ""));
    refuses(&[
        (
            "createRole: true, instanceProfile: p",
            "instanceProfile",
            "exclude each other",
        ),
        (
            "createRole: true, nodeRole: 'arn:aws:iam::111122223333:role/a'",
            "nodeRole",
            "cannot be an ARN",
        ),
        (
            "createRole: {policies: ['arn:aws:iam::111122223333:role/a']}",
            "createRole.policies[0]",
            "IAM policy",
        ),
    ]);
}

#[test]
fn a_launch_template_may_hold_the_image_and_the_type() {
    let text = format!(
        "{HEAD}  defaults: {{disk: {{sizeGiB: 80}}, image: ami-0a}}\n  pools:\n  \
         - {{name: a, size: 1, nodeRole: r, os: windows, launchTemplate: {{id: lt-0a, version: '3'}}}}"
    );
    let spec = valid(&text).pools.remove(0).machine;
    assert_eq!(
        spec.aws().launch_template,
        Some(LaunchTemplate {
            name: "lt-0a".into(),
            version: Some(3)
        })
    );
    assert_eq!(
        (
            spec.backend.as_str(),
            spec.aws().os,
            spec.aws().disk.size_gib
        ),
        ("eks", Os::Windows, None)
    );
    assert_eq!(
        (spec.aws().image.clone(), spec.aws().ami_type.clone()),
        (None, None)
    );
    assert!(
        pool("", "launchTemplate: nodes, amiType: AL2023_x86_64_STANDARD")
            .machine
            .aws()
            .ami_type
            .is_some()
    );
    refuses(&[
        (
            "launchTemplate: nodes, backend: asg",
            "launchTemplate",
            "`backend: eks`",
        ),
        (
            "launchTemplate: nodes, image: ami-0a",
            "image",
            "exclude each other",
        ),
        (
            "launchTemplate: nodes, disk: {sizeGiB: 9}",
            "disk",
            "exclude each other",
        ),
        (
            "launchTemplate: {version: 1}",
            "launchTemplate",
            "one of `name` and `id`",
        ),
        (
            "launchTemplate: {name: nodes, id: lt-0a}",
            "launchTemplate",
            "one of `name` and `id`",
        ),
        (
            "launchTemplate: {name: nodes, version: $Latest}",
            "launchTemplate.version",
            "its number",
        ),
    ]);
}

#[test]
fn kubelet_settings_merge_and_keep_their_types() {
    let made = pool(
        "kubelet: {flags: [--v=2], config: {kubeReserved: {cpu: 1, memory: 1Gi}, featureGates: {A: yes}}}",
        "backend: asg, kubelet: {config: {kubeReserved: {memory: 2Gi}, podPidsLimit: -1, clusterDNS: ['1', 10.0.0.1]}}",
    );
    let config = json!({
        "kubeReserved": {"cpu": "1", "memory": "2Gi"},
        "featureGates": {"A": true},
        "podPidsLimit": -1,
        "clusterDNS": ["1", "10.0.0.1"],
    });
    assert_eq!(
        json!(made.machine.aws().kubelet),
        json!({"config": config, "flags": ["--v=2"]})
    );
    refuses(&[
        (
            "backend: asg, kubelet: {flags: ['--v 2']}",
            "kubelet.flags[0]",
            "like `--v=2`",
        ),
        (
            "backend: asg, kubelet: {flags: ['--v=2 --a=b']}",
            "kubelet.flags[0]",
            "without spaces",
        ),
        (
            "backend: asg, kubelet: {flags: [--node-labels=a=b]}",
            "kubelet.flags[0]",
            "`labels`",
        ),
        (
            "backend: asg, kubelet: {config: {maxPods: 9}}",
            "kubelet.config.maxPods",
            "the pool's `maxPods`",
        ),
        (
            "backend: asg, kubelet: {config: {kube-reserved: a}}",
            "kubelet.config.kube-reserved",
            "camel case",
        ),
    ]);
}

#[test]
fn a_group_is_adopted_once_and_with_its_nodes_named() {
    assert_eq!(pool("", "adopts: unlabelled").replaces, None);
    assert_eq!(
        pool("", "adopts: Old_1, replaces: {a: b}, labels: {a: b}")
            .adopts
            .as_deref(),
        Some("Old_1")
    );
    refuses(&[(
        "adopts: old, replaces: {a: b}, backend: ec2",
        "adopts",
        "no groups",
    )]);
    let twice = [
        "adopts: old, replaces: {a: b}",
        "name: b, adopts: old, replaces: {a: c}",
    ];
    error(&file("", &twice), "spec.pools[1].adopts", "an earlier pool");
    error(
        &file("adopts: old", &[""]),
        "spec.defaults.adopts",
        "no default",
    );
}

#[test]
fn managed_groups_have_their_limits() {
    assert_eq!(
        pool("", "rollout: {strategy: eksUpdate}").rollout.strategy,
        Strategy::Delegate
    );
    let taints: Vec<_> = (0..51)
        .map(|index| format!("'t{index}:NoSchedule'"))
        .collect();
    let x86 = remuda_aws::catalog::instance_types()
        .iter()
        .filter(|instance_type| instance_type.arch == remuda_aws::catalog::Arch::Amd64);
    let types: Vec<_> = x86
        .take(21)
        .map(|instance_type| instance_type.name.as_str())
        .collect();
    refuses(&[
        (
            "backend: asg, rollout: {strategy: eksUpdate}",
            "rollout.strategy",
            "`backend: eks`",
        ),
        ("spot: {maxPrice: 1}", "spot.maxPrice", "`backend: asg`"),
        (
            &format!("taints: [{}]", taints.join(", ")),
            "taints",
            "takes 50",
        ),
        (
            &format!("instanceTypes: [{}]", types.join(", ")),
            "instanceTypes",
            "takes 20",
        ),
    ]);
    warning(
        &file("", &["size: {min: 1, max: 451}"]),
        "spec.pools[0].size.max",
        "quota",
    );
    valid(&file(
        "",
        &["size: 450", "name: b, size: 451, backend: asg"],
    ));
}

#[test]
fn a_pool_may_trail_the_fleet_and_not_lead_it() {
    let at = |version: &str| {
        file("", &[&format!("kubernetesVersion: {version}")]) + "  kubernetesVersion: 1.33"
    };
    valid(&at("1.30"));
    error(
        &at("1.34"),
        "spec.pools[0].kubernetesVersion",
        "ahead of the Fleet's 1.33",
    );
}

#[test]
fn user_data_is_checked_offline() {
    let long = "x".repeat(15_000);
    refuses(&[
        (
            "bootstrap: {before: echo}",
            "bootstrap.before",
            "Bottlerocket has no shell",
        ),
        (
            "bootstrap: {settings: \"[settings]\\nmotd = \"}",
            "bootstrap.settings",
            "not valid TOML, at its line 2",
        ),
        (
            "kubelet: {config: {featureGates: {A: true}}}",
            "kubelet.config.featureGates",
            "no Bottlerocket setting",
        ),
        (
            "kubelet: {config: {maxPods: 9}}",
            "kubelet.config.maxPods",
            "the pool's `maxPods`",
        ),
        (
            "backend: asg, bootstrap: {settings: 'kind: Other'}",
            "bootstrap.settings",
            "not a NodeConfig",
        ),
        (
            "amiType: AL2_x86_64, bootstrap: {after: echo}",
            "bootstrap.after",
            "EKS runs its own bootstrap last",
        ),
        (
            &format!("backend: asg, bootstrap: {{before: {long}}}"),
            "bootstrap",
            "room for 16384",
        ),
    ]);
    pool(
        "",
        &format!("backend: asg, bootstrap: {{before: {}}}", &long[..13_000]),
    );
}
