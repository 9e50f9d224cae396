//! Each mistake gives exactly one problem, at the right field.

use crate::{HEAD, error, file, pool, read, valid, warning};

/// Each case is a pool's fields, the path of the error within the pool, and words from its message or fix.
#[track_caller]
pub(crate) fn refuses(cases: &[(&str, &str, &str)]) {
    for (fields, path, words) in cases {
        error(
            &file("", &[fields]),
            &format!("spec.pools[0].{path}"),
            words,
        );
    }
}

#[test]
fn unknown_fields_suggest_the_near_name() {
    refuses(&[
        ("lables: {}", "lables", "`labels`"),
        ("AmiType: x", "AmiType", "`amiType`"),
        ("security_groups: []", "security_groups", "`securityGroups`"),
        ("desiredCapacity: 3", "desiredCapacity", "`size`"),
        ("minSize: 3", "minSize", "`size.min`"),
        ("disk: {size: 80}", "disk.size", "`sizeGiB`"),
        ("maxSurge: 1", "maxSurge", "`rollout.maxSurge`"),
        ("region: eu-west-1", "region", "`spec.aws.region`"),
        (
            "rollout: {paused: true}",
            "rollout.paused",
            "`spec.pools[].paused`",
        ),
        ("colour: red", "colour", "use one of: name,"),
    ]);
    error(
        &file("", &["maxPods:3"]),
        r#"spec.pools[0]["maxPods:3"]"#,
        "put a space",
    );
}

#[test]
fn one_mistake_does_not_cascade() {
    refuses(&[
        ("disk: {type: io1}, iops: 500", "iops", "`disk.iops`"),
        ("disk: {type: io1, ipos: 500}", "disk.ipos", "`iops`"),
        ("disk: {type: oi1, iops: 500}", "disk.type", "use one of"),
        (
            "disk: {sizeGiB: 0, iops: 9000}",
            "disk.sizeGiB",
            "from 1 to 65536",
        ),
        ("disk: {iops: 1, throughput: 900}", "disk.iops", "from 3000"),
        (
            "rollout: {maxSurge: 0}, maxUnavailable: 1",
            "maxUnavailable",
            "`rollout.maxUnavailable`",
        ),
        (
            "backend: asgg, instanceTypes: [m6g.large]",
            "backend",
            "use one of",
        ),
        (
            "amiType: AL2023_ARM_64, instanceTypes: [m6g.large]",
            "amiType",
            "`AL2023_ARM_64_STANDARD`",
        ),
        (
            "replaces: {a b: c}",
            r#"replaces["a b"]"#,
            "not a valid key",
        ),
        ("volumes: [big]", "volumes[0]", "expected a map"),
    ]);
    error(
        &format!("{HEAD}  pools: [{{name: a, size: 1, instanceType: m5.large, nodeRole: r}}]"),
        "spec.pools[0].instanceType",
        "`instanceTypes`",
    );
    error(
        &format!("{HEAD}  default: {{size: 1}}\n  pools: [{{name: a}}]"),
        "spec.default",
        "`defaults`",
    );
    error(&format!("{HEAD}pools: []"), "pools", "`spec.pools`");
    error(
        &format!("{HEAD}  pools: [general]"),
        "spec.pools[0]",
        "expected a map",
    );
    error(
        &file("", &["zones: [eu-west-1a]"]).replace("region: eu-west-1", "region: euwest1"),
        "spec.aws.region",
        "region",
    );
}

#[test]
fn values_have_their_types() {
    refuses(&[
        ("size: -1", "size", "from 0 to"),
        ("size: 2.5", "size", "whole number"),
        ("size: '3'", "size", "remove the quotes"),
        ("size: 010", "size", "octal"),
        ("size: 99999999999999999999", "size", "out of range"),
        ("size: [3]", "size", "a whole number or a map"),
        ("size: {min: 5, max: 2}", "size.min", "above max"),
        ("disk: {sizeGiB: 80Gi}", "disk.sizeGiB", "no unit"),
        ("paused: maybe", "paused", "`true` or `false`"),
        ("zones: eu-west-1a", "zones", "`[eu-west-1a]`"),
        ("image: null", "image", "no value"),
        ("spot: null", "spot", "no value"),
        ("instanceTypes: []", "instanceTypes", "empty"),
        (
            "kubernetesVersion: v1.34.1",
            "kubernetesVersion",
            "\"1.34\"",
        ),
        ("kubernetesVersion: 1.3", "kubernetesVersion", "\"1.30\""),
        ("capacity: {memory: 16GB}", "capacity.memory", "quantity"),
        ("capacity: {cpus: 4}", "capacity.cpus", "`cpu`"),
        (
            "instanceMetadata: {hopLimit: 65}",
            "instanceMetadata.hopLimit",
            "1 to 64",
        ),
    ]);
}

#[test]
fn a_rollout_needs_room_and_deadlines() {
    refuses(&[
        ("rollout: {maxSurge: 0}", "rollout.maxSurge", "both 0"),
        (
            "rollout: {maxSurge: 0%, maxUnavailable: 0%}",
            "rollout.maxSurge",
            "both 0",
        ),
        (
            "rollout: {maxSurge: 0.25}",
            "rollout.maxSurge",
            "percentage",
        ),
        (
            "rollout: {maxUnavailable: 101%}",
            "rollout.maxUnavailable",
            "100%",
        ),
        ("rollout: {soak: 30}", "rollout.soak", "`30s`"),
        (
            "rollout: {drainTimeout: 0s}",
            "rollout.drainTimeout",
            "zero",
        ),
    ]);
    pool("rollout: {maxSurge: 0}", "rollout: {maxUnavailable: 1}");
}

#[test]
fn names_labels_and_taints_follow_kubernetes() {
    let long = "x".repeat(64);
    refuses(&[
        ("name: General", "name", "lower-case"),
        (&format!("name: {long}"), "name", "64 characters"),
        (
            &format!("labels: {{a: {long}}}"),
            "labels.a",
            "64 characters",
        ),
        ("labels: {a: -b}", "labels.a", "each end"),
        (
            "labels: {Example.com/a: b}",
            r#"labels["Example.com/a"]"#,
            "DNS name",
        ),
        ("labels: {a/b/c: d}", r#"labels["a/b/c"]"#, "one `/`"),
        (
            "labels: {x.remuda.dev/a: b}",
            r#"labels["x.remuda.dev/a"]"#,
            "reserved",
        ),
        (
            "labels: {kubernetes.io/arch: amd64}",
            r#"labels["kubernetes.io/arch"]"#,
            "kubelet",
        ),
        (
            "labels: {karpenter.sh/nodepool: a}",
            r#"labels["karpenter.sh/nodepool"]"#,
            "Karpenter",
        ),
        (
            "labels: {node-role.kubernetes.io/master: ''}",
            r#"labels["node-role.kubernetes.io/master"]"#,
            "control plane",
        ),
        ("taints: [a=b]", "taints[0]", "no effect"),
        ("taints: ['a=b:NO_SCHEDULE']", "taints[0]", "`NoSchedule`"),
        (
            "taints: ['a=b=c:NoSchedule']",
            "taints[0]",
            "not a valid value",
        ),
        ("taints: [{key: a}]", "taints[0].effect", "missing"),
        (
            "taints: ['remuda.dev/a:NoSchedule']",
            "taints[0]",
            "reserved",
        ),
        (
            "taints: ['node.kubernetes.io/not-ready:NoExecute']",
            "taints[0]",
            "Kubernetes itself",
        ),
        (
            "taints: ['a=b:NoSchedule', {key: a, effect: NoSchedule}]",
            "taints[1]",
            "duplicate",
        ),
    ]);
    pool(
        "",
        "labels: {node-role.kubernetes.io/worker: '', node.kubernetes.io/lifecycle: spot, notremuda.dev/a: b}",
    );
    pool(
        "",
        &format!(
            "name: {}, taints: ['a:NoSchedule', 'a=:NoExecute']",
            &long[1..]
        ),
    );
    error(&file("", &["", ""]), "spec.pools[1].name", "duplicate pool");
    error(
        &file("", &[]).replace("name: shop", "name: my_shop"),
        "metadata.name",
        "lower-case",
    );
}

#[test]
fn disks_follow_ebs() {
    refuses(&[
        ("disk: {iops: 80001}", "disk.iops", "3000 to 80000"),
        ("disk: {iops: 10001}", "disk.iops", "too many for 20 GiB"),
        (
            "disk: {throughput: 751}",
            "disk.throughput",
            "raise `iops` to 3004",
        ),
        ("disk: {throughput: 124}", "disk.throughput", "125 to 2000"),
        (
            "disk: {type: gp2, iops: 3000}",
            "disk.iops",
            "cannot be set",
        ),
        (
            "disk: {type: gp2, sizeGiB: 16385}",
            "disk.sizeGiB",
            "1 to 16384",
        ),
        ("disk: {type: io1}", "disk.type", "needs `iops`"),
        (
            "disk: {type: io1, iops: 1001}",
            "disk.iops",
            "50 for each GiB",
        ),
        (
            "disk: {type: io2, sizeGiB: 4, iops: 4001}",
            "disk.iops",
            "1000 for each GiB",
        ),
        (
            "disk: {type: io2, iops: 500, throughput: 125}",
            "disk.throughput",
            "cannot be set",
        ),
        (
            "disk: {type: standard, sizeGiB: 1025}",
            "disk.sizeGiB",
            "1 to 1024",
        ),
        ("disk: {type: st1}", "disk.type", "cannot boot"),
        (
            "disk: {encrypted: false, kmsKey: alias/a}",
            "disk.kmsKey",
            "not encrypted",
        ),
        (
            "volumes: [{device: /dev/sdf, type: sc1, sizeGiB: 124}]",
            "volumes[0].sizeGiB",
            "125 to 16384",
        ),
        (
            "volumes: [{device: /dev/sdf}]",
            "volumes[0].sizeGiB",
            "missing",
        ),
        (
            "volumes: [{device: /dev/nvme1n1, sizeGiB: 9}]",
            "volumes[0].device",
            "/dev/xvdf",
        ),
        (
            "volumes: [{device: /dev/sda1, sizeGiB: 9}]",
            "volumes[0].device",
            "root disk",
        ),
        (
            "volumes: [{device: /dev/xvdb, sizeGiB: 9}]",
            "volumes[0].device",
            "Bottlerocket",
        ),
        (
            "volumes: [{device: /dev/sdf, sizeGiB: 9}, {device: /dev/xvdf, sizeGiB: 9}]",
            "volumes[1].device",
            "duplicate",
        ),
    ]);
    for disk in [
        "sizeGiB: 1, iops: 3000, throughput: 750",
        "sizeGiB: 160, iops: 80000, throughput: 2000",
        "type: io1, iops: 1000",
        "type: io2, sizeGiB: 65536, iops: 256000",
        "kmsKey: 1234abcd-12ab-34cd-56ef-1234567890ab",
        "kmsKey: 'arn:aws:kms:eu-west-1:111122223333:key/mrk-1234abcd12ab34cd56ef1234567890ab'",
    ] {
        pool(
            "",
            &format!(
                "backend: asg, disk: {{{disk}}}, volumes: [{{device: /dev/xvdb, sizeGiB: 9}}]"
            ),
        );
    }
}

#[test]
fn names_and_tags_follow_aws() {
    let many: Vec<String> = (0..51).map(|index| format!("t{index}: v")).collect();
    refuses(&[
        ("zones: [us-east-1a]", "zones[0]", "not in region"),
        ("zones: [eu-west-1]", "zones[0]", "name of a zone"),
        ("zones: [eu-west-10a]", "zones[0]", "not in region"),
        ("zones: [eu-west-1a, eu-west-1a]", "zones[1]", "duplicate"),
        (
            "instanceTypes: [M6i.Large]",
            "instanceTypes[0]",
            "`m6i.large`",
        ),
        ("image: ami-...", "image", "id of an image"),
        ("subnets: [sg-0a]", "subnets[0]", "subnet-"),
        (
            "nodeRole: 'arn:aws:iam::111122223333:instance-profile/a'",
            "nodeRole",
            "IAM role",
        ),
        ("targetGroups: [web]", "targetGroups[0]", "ARN"),
        ("spot: {maxPrice: $1}", "spot.maxPrice", "dollars"),
        (
            "spot: {onDemandBase: 1}",
            "spot.onDemandBase",
            "`backend: asg`",
        ),
        ("tags: {'AWS:a': b}", r#"tags["AWS:a"]"#, "reserved"),
        (
            "tags: {remuda.dev/pool: b}",
            r#"tags["remuda.dev/pool"]"#,
            "reserved",
        ),
        ("tags: {a: R&D}", "tags.a", "EKS refuses"),
        (
            &format!("tags: {{a: {}}}", "é".repeat(257)),
            "tags.a",
            "257 characters",
        ),
        (
            &format!("tags: {{{}}}", many.join(", ")),
            "tags",
            "too many",
        ),
    ]);
    warning(
        &file(
            "",
            &[&format!(
                "backend: asg, tags: {{{}}}",
                many[..36].join(", ")
            )],
        ),
        "spec.pools[0].tags",
        "35",
    );
    pool(
        "",
        "backend: asg, zones: [eu-west-1-dub-1a], tags: {Cost Centre: R&D, équipe: 日本}",
    );
}

#[test]
fn the_image_suits_the_pool() {
    refuses(&[
        (
            "image: ami-0a, amiType: AL2023_x86_64_STANDARD",
            "amiType",
            "exclude each other",
        ),
        ("amiType: CUSTOM", "amiType", "`image`"),
        (
            "amiType: AL2023_x86_64_STANDARD, os: windows",
            "os",
            "contradicts",
        ),
        (
            "backend: asg, os: bottlerocket",
            "os",
            "`amiType: BOTTLEROCKET_x86_64`",
        ),
        (
            "amiType: AL2023_ARM_64_STANDARD",
            "instanceTypes[0]",
            "`amiType: AL2023_x86_64_STANDARD`",
        ),
        (
            "instanceTypes: [m6g.large]",
            "instanceTypes[0]",
            "`amiType: BOTTLEROCKET_ARM_64`",
        ),
        (
            "instanceTypes: [m6g.large], image: ami-0a, os: windows",
            "instanceTypes[0]",
            "Windows",
        ),
        (
            "instanceTypes: [m6g.large, m6i.large, m5.large]",
            "instanceTypes[1]",
            "mixed",
        ),
        (
            "amiType: AL2_x86_64, kubernetesVersion: 1.33",
            "amiType",
            "last is for 1.32",
        ),
    ]);
    pool("", "amiType: AL2_x86_64, os: al2, kubernetesVersion: 1.32");
}

#[test]
fn replaces_names_nodes_that_can_be_taken_over() {
    refuses(&[
        ("replaces: {}", "replaces", "every node"),
        ("replaces: null", "replaces", "every node"),
        (
            "replaces: {remuda.dev/pool: a}",
            r#"replaces["remuda.dev/pool"]"#,
            "own nodes",
        ),
        (
            "replaces: {karpenter.sh/nodepool: a}",
            r#"replaces["karpenter.sh/nodepool"]"#,
            "Karpenter",
        ),
        (
            "replaces: {eks.amazonaws.com/compute-type: fargate}",
            r#"replaces["eks.amazonaws.com/compute-type"]"#,
            "Fargate",
        ),
        (
            "replaces: {node-role.kubernetes.io/master: ''}",
            r#"replaces["node-role.kubernetes.io/master"]"#,
            "control plane",
        ),
    ]);
    error(
        &file("", &["replaces: {a: b}", "name: b, replaces: {a: b}"]),
        "spec.pools[1].replaces",
        "same `replaces`",
    );
    valid(&file(
        "",
        &["replaces: {a: b}", "name: b, replaces: {a: c}"],
    ));
}

#[test]
fn windows_and_linux_need_separate_roles() {
    let windows = "name: w, amiType: WINDOWS_CORE_2022_x86_64";
    let by_arn = format!("{windows}, nodeRole: 'arn:aws:iam::111122223333:role/nodes'");
    error(
        &file("", &["", &by_arn]),
        "spec.pools[1].nodeRole",
        "eks:kube-proxy-windows",
    );
    valid(&file(
        "",
        &["", "name: b", &format!("{windows}, nodeRole: windows")],
    ));
}

#[test]
fn required_fields_are_named() {
    error(HEAD, "spec.pools", "missing");
    error(
        &file("", &[""]).replace("aws: {region: eu-west-1, eksCluster: shop}", ""),
        "spec.aws",
        "missing",
    );
    let problems = read(&format!("{HEAD}  pools: [{{}}]")).problems;
    let paths: Vec<_> = problems
        .iter()
        .map(|problem| problem.path.trim_start_matches("spec.pools[0]."))
        .collect();
    assert_eq!(paths, ["name", "size", "instanceTypes", "nodeRole"]);
}

#[test]
fn doubts_are_warnings() {
    for (fields, path, words) in [
        (
            "instanceTypes: [m6i.xlarg]",
            "instanceTypes[0]",
            "did you mean `m6i.xlarge`?",
        ),
        (
            "instanceTypes: [zz99.enormous]",
            "instanceTypes[0]",
            "`capacity: ",
        ),
        ("capacity: {memory: 16}", "capacity.memory", "16 bytes"),
        (
            "image: ami-0a, os: al2, kubernetesVersion: 1.33",
            "os",
            "Amazon Linux 2",
        ),
        ("labels: {a: b}, replaces: {a: b}", "replaces", "own labels"),
    ] {
        warning(
            &file("", &[fields]),
            &format!("spec.pools[0].{path}"),
            words,
        );
    }
    warning(
        &file("", &[""]).replace(", nodeRole: nodes", ""),
        "spec.pools[0].nodeRole",
        "real cluster",
    );
    warning(&format!("{HEAD}  pools:\n"), "spec.pools", "cut short");
}
