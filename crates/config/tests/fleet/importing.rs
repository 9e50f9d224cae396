//! What `import` prints, for a Fleet and for a cluster's groups.

use remuda_aws::spec::AwsCluster;
use remuda_conformance::Hashed;
use remuda_conformance::PROVIDERS;
use remuda_document::problem::Severity;
use remuda_import::{import, import_groups};
use remuda_model::adoption::Candidate;
use remuda_model::fleet::{Fleet, Pool};
use serde_json::{Value, json};

use crate::{FULL, HEAD, file, pool, read, valid};

/// The printed Fleet. Importing that, as YAML or as JSON, prints the same again.
#[track_caller]
pub(crate) fn imported(text: &str) -> Value {
    let first = import(&PROVIDERS, "in.yaml", text.as_bytes());
    let document = first
        .document
        .unwrap_or_else(|| panic!("{}", first.loaded.render(false)));
    assert_eq!(first.loaded.count(Severity::Error), 0);
    for printed in [
        document.to_yaml(),
        serde_json::to_string(&document).unwrap(),
    ] {
        assert_eq!(
            import(&PROVIDERS, "out.yaml", printed.as_bytes())
                .document
                .unwrap()
                .to_yaml(),
            document.to_yaml()
        );
    }
    json!(document)
}

/// The Fleet of a valid file, which its import describes too.
#[track_caller]
pub(crate) fn survives_import(text: &str) -> Fleet {
    let fleet_of = |text: &str| {
        read(text)
            .fleet
            .unwrap_or_else(|| panic!("{}", read(text).render(false)))
    };
    imported(text);
    let before = fleet_of(text);
    let after = fleet_of(
        &import(&PROVIDERS, "", text.as_bytes())
            .document
            .unwrap()
            .to_yaml(),
    );
    let effective = |fleet: &Fleet| {
        let rest = |pool: &Pool| Pool {
            machine: Default::default(),
            is_translated: false,
            ..pool.clone()
        };
        let split = |pool: &Pool| {
            (
                PROVIDERS.of(&pool.machine).fields(&pool.machine),
                rest(pool),
            )
        };
        (
            Fleet {
                pools: Vec::new(),
                ..fleet.clone()
            },
            Vec::from_iter(fleet.pools.iter().map(split)),
        )
    };
    assert_eq!(effective(&before), effective(&after));
    before
}

#[test]
fn every_field_survives() {
    survives_import(FULL);
    assert_eq!(
        imported(FULL)["metadata"],
        json!({"name": "shop", "namespace": "platform", "annotations": {"note": "año"}})
    );
    survives_import(&file(
        "createRole: {ebsCsi: true, policies: [a]}, labels: {a: '1.30', b: 'no', c: '010', d: '', '1e3': 'null'}",
        &[
            "launchTemplate: {name: nodes, version: 2}, os: windows, nodeRole: w, rollout: {strategy: eksUpdate}",
            "name: b, spot: true, adopts: b, replaces: {a: b}, rollout: {soak: 1h0m1s}, tags: {a: ' b: ', c: '12:30'}",
            "name: c, image: ami-0a, os: al2, kubelet: {flags: [--v=2], config: {a: [{b: 1.50}, 'on', off], c: {d.e: -1}}}",
            r#"name: d, backend: asg, bootstrap: {before: "  if a; then\n\tb: 'c' \n\n# año\u0007\nfi"}"#,
        ],
    ));
}

#[test]
fn two_spellings_have_one_normal_form() {
    let short = file(
        "disk: {type: gp3}",
        &["taints: [{key: a, effect: NoSchedule}], rollout: {canary: true}"],
    );
    let long = file(
        "",
        &[
            "backend: eks, amiType: BOTTLEROCKET_x86_64, disk: {sizeGiB: 20}, taints: ['a=:NoSchedule']",
        ],
    );
    assert_eq!(imported(&short), imported(&long));
}

#[test]
fn only_unreadable_input_gives_nothing() {
    for text in ["", "a: [", "kind: Deployment", "just text"] {
        assert!(
            import(&PROVIDERS, "", text.as_bytes()).document.is_none(),
            "{text}"
        );
    }
    let unfinished =
        format!("{HEAD}  kubernetesVersion: 1.30\n  pools: [{{name: a, image: ami-...}}]");
    assert!(
        import(&PROVIDERS, "", unfinished.as_bytes())
            .document
            .unwrap()
            .needs_edits
    );
    let spec = &imported(&unfinished)["spec"];
    assert_eq!(
        json!([spec["kubernetesVersion"], spec["pools"][0]["backend"]]),
        json!(["1.30", "ec2"])
    );
}

#[test]
fn groups_become_pools_that_adopt_them() {
    let candidate = |name: &str, fields: &str| {
        let Pool {
            machine, settings, ..
        } = pool("", fields);
        let node_labels = [("group".to_owned(), name.to_owned())].into();
        Candidate {
            name: name.into(),
            spec: machine,
            settings,
            node_labels,
            adoptable: true,
            ..Candidate::default()
        }
    };
    let mut groups = [
        candidate("Web_1", "kubernetesVersion: 1.33, labels: {a: b}"),
        candidate("batch", "kubernetesVersion: 1.34, backend: asg"),
        candidate("plain", "backend: asg, image: ami-0a"),
    ];
    groups[0]
        .settings
        .tags
        .insert("aws:cloudformation:stack-name".into(), "a".into());
    groups[0].unknown = vec!["maxPods".into()];
    groups[1].adoptable = false;
    groups[1].gaps = vec!["it has a warm pool".into()];
    groups[2].node_labels.clear();

    let (document, warnings) = import_groups(
        &PROVIDERS,
        &AwsCluster {
            region: "eu-west-1".into(),
            eks_cluster: "Shop".into(),
        },
        &groups,
    );
    let pools = valid(&document.to_yaml()).pools;
    let outline = Vec::from_iter(pools.iter().map(|pool| {
        (
            pool.name.as_str(),
            pool.adopts.as_deref(),
            pool.replaces.is_some(),
        )
    }));
    assert_eq!(
        outline,
        [
            ("web-1", Some("Web_1"), true),
            ("batch", None, true),
            ("plain", Some("plain"), false)
        ]
    );
    assert_eq!(
        Vec::from_iter(pools.iter().map(|pool| pool.paused)),
        [false, true, false]
    );
    assert_eq!(
        Vec::from_iter(pools.iter().map(|pool| pool.machine.hash())),
        groups.each_ref().map(|candidate| candidate.spec.hash())
    );
    let words = [
        "aws:cloudformation",
        "`maxPods`",
        "warm pool",
        "the pool is paused",
    ];
    assert!(
        warnings.len() == words.len()
            && warnings
                .iter()
                .zip(words)
                .all(|(text, words)| text.contains(words)),
        "{warnings:?}"
    );
}
