use std::sync::Arc;

use remuda_aws::Aws;
use remuda_model::cloud::LookUp;
use remuda_model::fleet::{MachineSpec, Settings};
use remuda_model::generation::Pins;
use remuda_model::prerequisite::Remedy::{self, *};
use remuda_provider::Generations;

use super::*;

/// A pool in one zone with one subnet. The counts are launches, peak and lasting machines.
fn demand(pool: &str, types: &[&str], [launches, peak_extra, lasting_extra]: [u32; 3]) -> Demand {
    let spec = MachineSpec {
        backend: "asg".into(),
        ..MachineSpec::default()
    }
    .with_aws(|aws| aws.instance_types = types.iter().map(|name| (*name).to_owned()).collect());
    let pins = Pins {
        subnets: [("a".to_owned(), vec!["subnet-1".to_owned()])].into(),
        ..Pins::default()
    };
    let settings = Settings {
        zones: vec!["a".to_owned()],
        ..Settings::default()
    };
    let launch = Aws::OFFLINE.launch(
        "shop",
        &pool.into(),
        Aws::OFFLINE.generation(spec, pins),
        settings,
        &LookUp::default(),
    );
    Demand {
        launch: Arc::new(launch),
        new_groups: launches,
        launches,
        peak_extra,
        lasting_extra,
    }
}

fn old(kind: &str, count: usize) -> Vec<Instance> {
    let tags = [(tags::POOL.to_owned(), "web".to_owned())].into();
    vec![
        Instance {
            kind: kind.to_owned(),
            tags,
            ..Instance::default()
        };
        count
    ]
}

/// The least quota of standard vCPUs with no finding, and the finding just below it.
fn least_quota(demands: &[Demand], running: &[Instance]) -> (u64, Remedy) {
    let judged = |limit| {
        vcpus(
            VcpuQuota::of("m5.large", false).unwrap(),
            demands,
            Ok((limit, running, running)),
        )
    };
    let least = (0..999).find(|limit| judged(*limit).is_none()).unwrap();
    (least, judged(least - 1).unwrap().prerequisite.remedy)
}

#[test]
fn types_count_against_their_own_quota() {
    let families = |kind| VcpuQuota::of(kind, false).map(|quota| quota.families);
    let kinds = [
        "im4gn.large",
        "inf2.xlarge",
        "d3.xlarge",
        "dl1.24xlarge",
        "gr6.4xlarge",
        "u-6tb1.metal",
        "mac2.metal",
    ];
    let expected = [
        Some("standard"),
        Some("Inf"),
        Some("standard"),
        Some("DL"),
        Some("G and VT"),
        Some("high memory"),
        None,
    ];
    assert_eq!(kinds.map(families), expected);
}

#[test]
fn old_machines_give_back_only_their_own_size() {
    let roll = |kind| [demand("web", &[kind], [4, 1, 0])];
    assert_eq!(
        least_quota(&roll("m5.xlarge"), &old("m5.xlarge", 4)),
        (20, Blocks)
    );
    assert_eq!(
        least_quota(&roll("m5.2xlarge"), &old("m5.xlarge", 4)),
        (36, Blocks)
    );
    assert_eq!(
        least_quota(&roll("m5.large"), &old("m5.xlarge", 4)),
        (18, Blocks)
    );
    assert_eq!(
        least_quota(&roll("m5.xlarge"), &old("g5.xlarge", 4)),
        (16, Blocks)
    );
}

#[test]
fn a_surge_is_given_back_before_the_next_pool_and_growth_is_not() {
    let pools = |lasting| {
        [
            demand("a", &["m5.xlarge"], [2, 2, lasting]),
            demand("b", &["m5.xlarge"], [2, 2, 0]),
        ]
    };
    assert_eq!(
        [0, 2].map(|lasting| least_quota(&pools(lasting), &[]).0),
        [8, 16]
    );
}

#[test]
fn a_pool_with_a_way_out_only_warns() {
    assert_eq!(
        least_quota(
            &[demand("a", &["m5.xlarge", "x2iedn.xlarge"], [1, 1, 1])],
            &[]
        ),
        (4, Warns)
    );
}

#[test]
fn groups_block_only_if_one_pool_alone_does_not_fit() {
    let a = demand("a", &[], [3, 0, 0]);
    let b = demand("b", &[], [2, 0, 0]);
    let judged = |used| {
        groups("groups", ("eks", "L-1"), &[&a, &b], Ok((30, used)))
            .map(|finding| finding.prerequisite.remedy)
    };
    assert_eq!(
        [25, 26, 27, 28, 99].map(judged),
        [None, Some(Warns), Some(Warns), Some(Blocks), Some(Blocks)]
    );
}

#[test]
fn a_subnet_blocks_without_an_address_for_each_machine_and_warns_without_any_for_pods() {
    let demands = [
        demand("a", &["m5.large"], [1, 1, 1]),
        demand("b", &["m5.large"], [6, 2, 0]),
    ];
    let judged = |free| {
        addresses(&demands, false, |_| free)
            .pop()
            .map(|finding| finding.prerequisite.remedy)
    };
    assert_eq!(
        [Some(2), Some(3), Some(59), Some(60), None].map(judged),
        [Some(Blocks), Some(Warns), Some(Warns), None, None]
    );
}
