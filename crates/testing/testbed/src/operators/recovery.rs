//! Operators that close their budgets from when a pod is down until some time after it is ready again.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Health, StandIn, apart, are_all_ready, custom_owner, ensure, pods_of, try_patch};
use crate::object::{self, is_ready};
use crate::{Api, Kind, build};

const RECOVERY: Duration = Duration::from_secs(2);
const ZONE: &str = "topology-location-zone";
const ZONES: [&str; 2] = ["a", "b"];
const OSDS_IN_A_ZONE: usize = 2;

/// Tells whether the data is whole. A stuck cluster's never is again.
struct Data {
    health: Health,
    last_down: Option<Instant>,
}

impl Data {
    fn is_whole(&mut self, pods: &[Value], count: usize) -> bool {
        if !are_all_ready(pods, count) {
            self.last_down = Some(Instant::now());
        }
        self.last_down
            .is_none_or(|at| self.health == Health::Sound && at.elapsed() > RECOVERY)
    }
}

/// Two OSDs in each of two failure domains, on volumes that can move.
pub fn rook(api: &Api, health: Health) -> StandIn {
    let owner = custom_owner(
        api,
        "ceph.example.com/v1",
        "CephCluster",
        "cephclusters",
        "ceph",
    );
    let count = ZONES.len() * OSDS_IN_A_ZONE;
    for (id, zone) in ZONES.iter().cycle().take(count).enumerate() {
        let osd =
            build::deployment(&format!("rook-ceph-osd-{id}"), 1).label("app", "rook-ceph-osd");
        let osd = osd.label("osd", &id.to_string()).label(ZONE, zone);
        api.create(
            &osd.spec("selector", json!({"matchLabels": {"osd": id.to_string()}}))
                .build(),
        );
    }
    api.wait_for_ready_pods("app=rook-ceph-osd", count);
    let usual = build::budget("rook-ceph-osd").max_unavailable(1).build();
    ensure(api, usual.clone(), &owner);
    api.wait_for_budgets();
    let (mut data, mut draining) = (
        Data {
            health,
            last_down: None,
        },
        None,
    );
    StandIn::start(api, "rook-ceph-operator", move |api, log| {
        let pods = pods_of(api, "rook-ceph-osd");
        let guard = |zone: &str| format!("rook-ceph-osd-zone-{zone}");
        if data.is_whole(&pods, count) {
            if draining.take().is_some() {
                ensure(api, usual.clone(), &owner);
                ZONES
                    .iter()
                    .for_each(|zone| api.delete(Kind::BUDGET, &guard(zone)));
            }
            return;
        }
        let is_down = |zone: &&str| {
            pods.iter()
                .any(|pod| object::label(pod, ZONE) == Some(zone) && !is_ready(pod))
        };
        for zone in ZONES.into_iter().filter(is_down) {
            if *draining.get_or_insert(zone) != zone {
                log.note("harm: two failure domains were down");
            }
            log.note(format!("drained domain {zone}"));
            for other in ZONES.into_iter().filter(|other| *other != zone) {
                ensure(
                    api,
                    build::budget(&guard(other))
                        .selecting(ZONE, other)
                        .max_unavailable(0)
                        .build(),
                    &owner,
                );
            }
            api.delete(Kind::BUDGET, "rook-ceph-osd");
        }
    })
}

/// An Elasticsearch cluster of two nodes, whose budget allows one disruption while it is green.
pub fn eck(api: &Api, health: Health) -> StandIn {
    let set = apart(build::stateful_set("logs", 2), "logs");
    api.create(
        &set.label("elasticsearch.k8s.elastic.co/cluster-name", "logs")
            .build(),
    );
    api.create(&build::budget("logs").min_available(1).build());
    api.wait_for_ready_pods("app=logs", 2);
    api.wait_for_budgets();
    let (mut data, mut was_green, mut down) = (
        Data {
            health,
            last_down: None,
        },
        true,
        None,
    );
    StandIn::start(api, "elastic-operator", move |api, log| {
        let pods = pods_of(api, "logs");
        let is_green = data.is_whole(&pods, 2);
        for name in pods.iter().filter(|pod| !is_ready(pod)).map(object::name) {
            if down.get_or_insert_with(|| name.to_owned()) != name {
                log.note("harm: a node went while shards were recovering");
            }
        }
        if is_green != was_green {
            log.note(if is_green { "green" } else { "yellow" });
            try_patch(
                api,
                Kind::BUDGET,
                "logs",
                &json!({"spec": {"minAvailable": if is_green { 1 } else { 2 }}}),
            );
        }
        down.take_if(|_| is_green);
        was_green = is_green;
    })
}
