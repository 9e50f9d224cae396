//! The names of generations and the stamps of groups are stored in users' clusters and clouds.
//!
//! If a pinned value here changes, an upgrade of remuda replaces or rewrites every node. Fix the code, not the value.

use remuda_aws::Aws;
use remuda_provider::Generations;
use std::collections::BTreeSet;

use remuda_aws::spec::OnAws;
use remuda_conformance::Hashed;
use remuda_model::cloud::LookUp;
use remuda_model::fleet::{MachineSpec, Settings};
use remuda_model::generation::{Generation, Pins, digest, hash_in};
use serde_json::{Value, json};

fn with(mut base: Value, edits: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(edits.as_object().unwrap().clone());
    base
}

/// A plain pool's machines, with some fields replaced. This is also the form in which a spec is stored.
fn spec(edits: Value) -> MachineSpec {
    let plain = json!({
        "backend": "asg", "kubernetesVersion": "1.34", "instanceTypes": ["m6i.xlarge"],
        "amiType": "AL2023_x86_64_STANDARD", "nodeRole": "nodes",
    });
    serde_json::from_value(with(plain, edits)).unwrap()
}

/// Each field of a spec, changed alone.
fn single_changes() -> Vec<Value> {
    let disks = [
        json!({"sizeGiB": 21}),
        json!({"type": "gp2"}),
        json!({"type": "io1"}),
        json!({"type": "io2"}),
        json!({"type": "st1"}),
        json!({"type": "sc1"}),
        json!({"type": "standard"}),
        json!({"iops": 3001}),
        json!({"type": "io1", "iops": 3000}),
        json!({"throughput": 126}),
        json!({"encrypted": false}),
        json!({"kmsKey": "alias/a"}),
    ];
    let volume =
        |edits| json!({"volumes": [with(json!({"device": "/dev/xvdf", "sizeGiB": 20}), edits)]});
    let mut changes = vec![
        json!({"backend": "ec2"}),
        json!({"kubernetesVersion": "1.35"}),
        json!({"instanceTypes": ["m6i.xlarge", "m5.xlarge"]}),
        json!({"amiType": "AL2023_x86_64_NVIDIA"}),
        json!({"image": "ami-0a"}),
        json!({"os": "al2"}),
        json!({"os": "bottlerocket"}),
        json!({"os": "windows"}),
        json!({"os": "windows", "disk": {"sizeGiB": 20}}),
        json!({"nodeRole": "other"}),
        json!({"instanceProfile": "nodes"}),
        json!({"spot": {}}),
        json!({"spot": {"onDemandBase": 1}}),
        json!({"spot": {"onDemandPercent": 1}}),
        json!({"spot": {"allocationStrategy": "lowest-price"}}),
        json!({"spot": {"allocationStrategy": "capacity-optimized"}}),
        json!({"spot": {"allocationStrategy": "capacity-optimized-prioritized"}}),
        json!({"spot": {"maxPrice": "0.1"}}),
        json!({"subnets": ["subnet-0a"]}),
        json!({"securityGroups": ["sg-0a"]}),
        json!({"keyPair": "ops"}),
        json!({"instanceMetadata": {"requireTokens": false}}),
        json!({"instanceMetadata": {"hopLimit": 1}}),
        json!({"maxPods": 110}),
        volume(json!({})),
        volume(json!({"device": "/dev/xvdg"})),
    ];
    changes.extend(
        disks
            .into_iter()
            .flat_map(|disk| [json!({"disk": disk}), volume(disk)]),
    );
    changes
}

/// The paths of a value's leaves, through lists.
/// The same for the fields that join a node to its cluster. They are pinned apart, so that no pin ever changes.
fn joining_changes() -> Vec<Value> {
    vec![
        json!({"createRole": true}),
        json!({"launchTemplate": {"name": "nodes"}}),
        json!({"launchTemplate": {"name": "nodes", "version": 2}}),
        json!({"kubelet": {"flags": ["--v=2"]}}),
        json!({"bootstrap": {"before": "sha256:0a"}}),
        json!({"bootstrap": {"after": "sha256:0a"}}),
        json!({"bootstrap": {"settings": "sha256:0a"}}),
    ]
}

fn leaves(path: &str, value: &Value) -> BTreeSet<String> {
    match value {
        Value::Object(entries) => entries
            .iter()
            .flat_map(|(key, value)| leaves(&format!("{path}.{key}"), value))
            .collect(),
        Value::Array(items) if items.first().is_some_and(Value::is_object) => {
            leaves(path, &items[0])
        }
        _ => [path.to_owned()].into(),
    }
}

#[test]
fn the_hash_is_of_the_sorted_fields_that_differ_from_their_defaults() {
    let text = "amiType=\"AL2023_x86_64_STANDARD\"\nbackend=\"asg\"\ndisk.sizeGiB=80\ninstanceTypes=[\"m6i.xlarge\"]\n\
                kubernetesVersion=\"1.34\"\nnodeRole=\"nodes\"\n";
    assert_eq!(
        spec(json!({"disk": {"sizeGiB": 80}})).hash(),
        digest(text.as_bytes(), 10)
    );
    assert_eq!(digest(b"abc", 10), "ba7816bf8f");
}

#[test]
fn hashes_are_pinned() {
    let hashes = [
        json!({}),
        json!({"backend": "eks", "amiType": "BOTTLEROCKET_ARM_64", "os": "bottlerocket", "instanceTypes": ["m7g.large", "c7g.large"]}),
        json!({"backend": "ec2", "amiType": null, "image": "ami-0123456789abcdef0", "os": "windows"}),
        json!({"spot": {}, "volumes": [{"device": "/dev/xvdf", "sizeGiB": 100}]}),
        json!({"disk": {"sizeGiB": 200, "type": "io2", "iops": 3000, "kmsKey": "alias/nodes"}, "keyPair": "a \"b\""}),
    ]
    .map(|edits| spec(edits).hash());
    assert_eq!(
        hashes,
        [
            "4be822f0b1",
            "ee69b1c89e",
            "025b0120e3",
            "2c1b367540",
            "c6f1310950"
        ]
    );
}

#[test]
fn the_spelling_of_every_field_and_choice_is_pinned() {
    let hashes: String = single_changes()
        .into_iter()
        .map(|edits| spec(edits).hash())
        .collect();
    assert_eq!(digest(hashes.as_bytes(), 10), "2bb3c6fb9a");
}

#[test]
fn every_field_changes_the_hash() {
    let changes = [single_changes(), joining_changes()].concat();
    let mut seen = BTreeSet::from([spec(json!({})).hash()]);
    for edits in &changes {
        assert!(seen.insert(spec(edits.clone()).hash()), "{edits}");
    }
    assert!(seen.insert(spec(json!({"kubelet": {"config": {"podPidsLimit": 9}}})).hash()));
    let whole =
        spec(json!({"spot": {}, "launchTemplate": {}, "volumes": [{"device": "/dev/xvdf"}]}));
    let whole = serde_json::to_value(whole.with_aws(|_| {})).unwrap();
    let changed: BTreeSet<String> = changes.iter().flat_map(|edits| leaves("", edits)).collect();
    assert_eq!(
        leaves("", &whole),
        changed,
        "a new field needs a change of its own"
    );
}

#[test]
fn order_empty_lists_and_spelled_out_defaults_change_nothing() {
    let f = json!({"device": "/dev/xvdf", "sizeGiB": 9});
    let g = json!({"device": "/dev/xvdg", "sizeGiB": 8});
    let baseline = json!({"type": "gp3", "iops": 3000, "throughput": 125, "encrypted": true});
    let own_image = json!({"amiType": null, "image": "ami-0a"});
    for (one, other) in [
        (
            json!({"instanceTypes": ["a.b", "c.d"]}),
            json!({"instanceTypes": ["c.d", "a.b", "c.d"]}),
        ),
        (
            json!({"subnets": ["a", "b"], "securityGroups": ["a", "b"]}),
            json!({"subnets": ["b", "a"], "securityGroups": ["b", "a"]}),
        ),
        (
            json!({"volumes": [f, g]}),
            json!({"volumes": [g, with(f.clone(), baseline.clone())]}),
        ),
        (
            json!({}),
            json!({"subnets": [], "securityGroups": [], "volumes": [], "spot": null, "os": "al2023"}),
        ),
        (
            json!({}),
            json!({"disk": with(baseline, json!({"sizeGiB": 20}))}),
        ),
        (
            json!({}),
            json!({"instanceMetadata": {"requireTokens": true, "hopLimit": 2}}),
        ),
        (
            json!({"os": "windows"}),
            json!({"os": "windows", "disk": {"sizeGiB": 50}}),
        ),
        (
            json!({"spot": {}}),
            json!({"spot": {"onDemandBase": 0, "allocationStrategy": "price-capacity-optimized"}}),
        ),
        (
            own_image.clone(),
            with(own_image, json!({"kubernetesVersion": "1.35"})),
        ),
    ] {
        assert_eq!(spec(one).hash(), spec(other.clone()).hash(), "{other}");
    }
}

#[test]
fn a_stored_spec_keeps_its_hash() {
    for edits in single_changes() {
        let spec = spec(edits);
        let stored: MachineSpec =
            serde_json::from_str(&serde_json::to_string(&spec).unwrap()).unwrap();
        assert_eq!(stored.hash(), spec.hash());
    }
}

fn generation(image: &str) -> Generation {
    Aws::OFFLINE.generation(
        spec(json!({})),
        Pins {
            image: image.to_owned(),
            ..Pins::default()
        },
    )
}

#[test]
fn names_are_pinned_and_a_new_image_is_a_new_revision() {
    let names =
        ["ami-0123456789abcdef0", "ami-0fedcba9876543210"].map(|image| generation(image).name);
    assert_eq!(names, ["4be822f0b1-b1fa6a", "4be822f0b1-da5b6e"]);
    assert_eq!(hash_in(&names[1]), spec(json!({})).hash());
}

fn stamp(settings: Value) -> String {
    let settings: Settings = serde_json::from_value(settings).unwrap();
    let generation = generation("ami-0a");
    Aws::OFFLINE
        .launch(
            "shop",
            &"general".into(),
            generation,
            settings,
            &LookUp::default(),
        )
        .stamp()
}

#[test]
fn stamps_are_pinned() {
    let stamps = [
        json!({}),
        json!({"size": {"min": 1, "max": 2}}),
        json!({"labels": {"a": "b"}}),
        json!({"tags": {"a": "b", "équipe": "R&D"}}),
        json!({"taints": [{"key": "a", "value": "b", "effect": "NoSchedule"}, {"key": "c", "effect": "NoExecute"}]}),
        json!({"targetGroups": ["arn:a"]}),
    ]
    .map(stamp);
    assert_eq!(
        stamps,
        [
            "ab9ce5f804",
            "78b1e61bdb",
            "cd6d4969cf",
            "ec0d96b45d",
            "39b2d0dec5",
            "5b59c0c5bb"
        ]
    );
}

#[test]
fn a_stamp_ignores_order_counts_and_zones() {
    let a = json!({"key": "a", "effect": "NoSchedule"});
    let b = json!({"key": "b", "effect": "NoSchedule"});
    assert_eq!(
        stamp(json!({"size": 1, "taints": [a, b], "targetGroups": ["a", "b"]})),
        stamp(
            json!({"size": 9, "taints": [b, a], "targetGroups": ["b", "a"], "zones": ["eu-west-1a"]})
        ),
    );
}
