//! Which edits to a file replace nodes.

use crate::{pool, valid};
use remuda_conformance::Hashed;

fn hash(defaults: &str, fields: &str) -> String {
    pool(defaults, fields).machine.hash()
}

/// If this fails, a new release would replace every user's nodes. Fix the code, not the hashes.
#[test]
fn a_file_keeps_its_hash_for_ever() {
    let hashes = [
        valid(crate::FULL).pools[0].machine.hash(),
        hash("", ""),
        hash("", "backend: asg, kubernetesVersion: 1.30, spot: true"),
        hash("", "backend: asg, instanceTypes: [m6g.large]"),
        hash("", "image: ami-0a, os: windows"),
    ];
    assert_eq!(
        hashes,
        [
            "e10211af3a",
            "e36cef2d5b",
            "ff84008d3c",
            "7db39ee16a",
            "1b3a19e0bd"
        ]
    );
}

#[test]
fn spelling_changes_nothing() {
    for (one, other) in [
        (
            "",
            "backend: eks, amiType: BOTTLEROCKET_x86_64, os: bottlerocket, spot: false",
        ),
        (
            "",
            "labels: {}, taints: [], volumes: [], subnets: null, disk: {}, instanceMetadata: null",
        ),
        (
            "",
            "disk: {sizeGiB: 20, type: gp3, iops: 3000, throughput: 125, encrypted: true}",
        ),
        ("", "instanceMetadata: {hopLimit: 2, requireTokens: true}"),
        (
            "image: ami-0a",
            "os: al2023, backend: ec2, image: ami-0a, kubernetesVersion: 1.34",
        ),
        ("kubernetesVersion: 1.30", "kubernetesVersion: '1.30'"),
        (
            "spot: true",
            "spot: {onDemandBase: 0, allocationStrategy: price-capacity-optimized}",
        ),
        (
            "backend: asg, spot: {maxPrice: 0.1}",
            "backend: asg, spot: {maxPrice: '0.100'}",
        ),
        (
            "",
            "createRole: false, kubelet: {config: {a: null, b: {}}, flags: []}, bootstrap: {before: ' '}",
        ),
        (
            "createRole: true",
            "createRole: {ebsCsi: true}, rollout: {strategy: eksUpdate}",
        ),
        ("launchTemplate: lt-0a", "launchTemplate: {id: lt-0a}"),
        (
            "kubelet: {config: {kubeReserved: {cpu: 1}}}",
            "kubelet: {config: {kubeReserved: {cpu: '1'}}}",
        ),
        (
            "instanceTypes: [m5.large, m6i.large]",
            "instanceTypes: [m6i.large, m5.large]",
        ),
    ] {
        assert_eq!(hash("", one), hash("", other), "{other}");
    }
    assert_eq!(
        hash("disk: {sizeGiB: 80}", "disk: {type: gp2}"),
        hash("", "disk: {type: gp2, sizeGiB: 80}")
    );
}

#[test]
fn what_changes_in_place_is_not_in_the_hash() {
    let edits = "name: b, size: 9, zones: [eu-west-1a], labels: {a: b}, taints: ['a:NoSchedule'], tags: {a: b}, \
                 capacity: {cpu: 1}, replaces: {c: d}, paused: true, rollout: {maxSurge: 1}";
    assert_eq!(hash("", ""), hash("", edits));
}

#[test]
fn the_formats_of_the_built_in_providers_conform() {
    let on_servers = "  pools:\n  - {name: a, size: 1, backend: tinkerbell, hardwareSelector: {a: b}, image: http://a/b.gz}";
    for text in [
        crate::FULL.to_owned(),
        format!("{}{on_servers}", crate::HEAD),
    ] {
        let other = text
            .replace("m5.xlarge", "m5.large")
            .replace("b.gz", "c.gz");
        remuda_conformance::check_format(&remuda_conformance::PROVIDERS, [&text, &other]);
    }
}

#[test]
fn a_pool_that_moves_to_another_provider_keeps_its_script_for_a_rollback() {
    let script = "bootstrap: {before: echo hello}";
    let on_aws = crate::pool("", &format!("backend: asg, {script}")).machine;
    let pool = format!(
        "name: a, size: 1, backend: tinkerbell, hardwareSelector: {{a: b}}, image: http://a/b.gz, {script}"
    );
    let on_servers = crate::valid(&format!("{}  pools: [{{{pool}}}]", crate::HEAD))
        .pools
        .remove(0)
        .machine;
    for (earlier, written) in [(&on_aws, &on_servers), (&on_servers, &on_aws)] {
        let providers = &remuda_conformance::PROVIDERS;
        let provider = providers.of(earlier);
        let mut stored = serde_json::from_value(serde_json::json!(earlier)).unwrap();
        assert!(!provider.bootstrap(&stored).unwrap().is_legible());
        provider.refresh(
            &mut stored,
            written,
            providers.of(written).bootstrap(written),
        );
        assert!(provider.bootstrap(&stored).unwrap().is_legible());
    }
}
