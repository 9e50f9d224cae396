//! EKS Anywhere files.

use remuda_document::problem::Severity;
use remuda_model::amount::Amount;
use remuda_model::fleet::Size;
use remuda_tinkerbell::spec::OnMetal;

use crate::{read, valid};

const FILE: &str = include_str!("samples/anywhere.yaml");

#[test]
fn worker_groups_become_pools() {
    let [plain, custom] = &valid(FILE).pools[..] else {
        panic!()
    };
    assert_eq!([&plain.name, &custom.name], ["md-0", "md-1"]);
    assert_eq!(
        [plain.settings.size, custom.settings.size],
        [Size::Fixed(4), Size::Range { min: 1, max: 5 }]
    );
    assert_eq!(
        [plain, custom].map(|pool| (
            pool.machine.metal().image.as_deref().unwrap(),
            pool.rollout.max_surge,
            pool.rollout.max_unavailable
        )),
        [
            (
                "http://images/plain-1.30.gz",
                Amount::Count(1),
                Amount::Count(0)
            ),
            ("http://images/own.gz", Amount::Count(0), Amount::Count(2))
        ]
    );
    assert_eq!(plain.machine.kubernetes_version.as_deref(), Some("1.30"));
    assert_eq!(
        plain.machine.metal().install.metadata_url.as_deref(),
        Some("http://10.0.0.2:7172")
    );
    assert_eq!(
        (plain.settings.labels.len(), plain.settings.taints.len()),
        (1, 1)
    );
    assert!(
        custom
            .machine
            .metal()
            .servers
            .admits(&[("gpu".into(), "a".into())].into())
            && !custom.machine.metal().servers.admits(&[].into())
    );
}

#[test]
fn problems_are_at_the_files_own_lines() {
    let unreached = "templateRef: {name: own}\n  osImageURL: http://images/new-1.30.gz";
    for (from, to, severity, line, words) in [
        (
            "templateRef: {name: own}",
            unreached,
            Severity::Warning,
            33,
            "will not reach the workflow",
        ),
        (
            "plain-1.30",
            "plain",
            Severity::Warning,
            25,
            "does not hold the Kubernetes version",
        ),
        (
            "{name: custom}\n      auto",
            "{name: costum}\n      auto",
            Severity::Error,
            13,
            "not in the file",
        ),
        (
            "templateRef: {name: own}",
            "templateRef: {name: won}",
            Severity::Error,
            32,
            "not in the file",
        ),
        (
            "- machineGroupRef: {name: custom}",
            "- name: b",
            Severity::Error,
            13,
            "`machineGroupRef` is missing",
        ),
        (
            "{name: shop}",
            "{name: Shop}",
            Severity::Error,
            4,
            "name `Shop` is not valid",
        ),
        ("osFamily", "osFamiyl", Severity::Error, 25, "unknown field"),
        ("timeout", "timeuot", Severity::Error, 42, "unknown field"),
        (
            "type: RollingUpdate",
            "type: Rolling",
            Severity::Error,
            15,
            "not a rollout strategy",
        ),
        (
            "maxUnavailable: 2",
            "maxUnavailable: 0",
            Severity::Error,
            15,
            "both",
        ),
        (
            "{kind: TinkerbellDatacenter",
            "{kind: VSphereDatacenter",
            Severity::Error,
            6,
            "only Tinkerbell",
        ),
    ] {
        let loaded = read(&FILE.replace(from, to));
        let shown = loaded.render(false);
        let [problem] = &loaded.problems[..] else {
            panic!("{to}: {shown}")
        };
        assert_eq!(
            (problem.severity, problem.line),
            (severity, line),
            "{shown}"
        );
        assert!(
            problem.message.contains(words) && !shown.contains("hunter2"),
            "{shown}"
        );
    }
}
