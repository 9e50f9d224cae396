//! An operator whose webhook lets pods go in one zone at a time, by a budget that is no PDB.

use std::sync::Mutex;

use serde_json::json;

use super::{Health, StandIn, are_all_ready};
use crate::k8s::webhook::EvictionWebhook;
use crate::object::{self, is_ready};
use crate::{Api, Kind, build};

const ZONES: [&str; 2] = ["ingester-zone-a", "ingester-zone-b"];
const PODS: usize = 4;
const GROUP: &str = "rollout-group=ingester";

/// Runs the rollout group `ingester`: a StatefulSet of two pods for each of two zones.
pub fn ingesters(api: &Api) {
    for zone in ZONES {
        let set = build::stateful_set(zone, 2)
            .label("name", zone)
            .label("rollout-group", "ingester");
        let mut set = set
            .spec("updateStrategy", json!({"type": "OnDelete"}))
            .build();
        set["metadata"]["labels"] = json!({"rollout-group": "ingester"});
        api.create(&set);
    }
    api.wait_for_ready_pods(GROUP, PODS);
}

/// Those, under a zone-aware budget that allows one pod. A stuck one allows none.
pub fn rollout_operator(api: &Api, health: Health) -> StandIn {
    ingesters(api);
    let mut stand_in = StandIn::start(api, "rollout-operator", |api, log| {
        if api
            .select(Kind::POD, GROUP)
            .iter()
            .filter(|pod| is_ready(pod))
            .count()
            < PODS - 1
        {
            log.note("harm: two pods were down");
        }
    });
    let (log, last_allowed) = (stand_in.log.clone(), Mutex::new(String::new()));
    stand_in.webhook = Some(EvictionWebhook::start(
        api,
        "pod-eviction-default.grafana.com",
        move |api, attempt| {
            object::label(&attempt.pod, "rollout-group")?;
            if health == Health::Stuck {
                return Some(403);
            }
            let (mut last, mut pods) = (last_allowed.lock().ok()?, api.select(Kind::POD, GROUP));
            // The pod that it allowed last may not show as down yet.
            pods.retain(|pod| object::uid(pod) != *last);
            if !are_all_ready(&pods, PODS) {
                return Some(429);
            }
            if !attempt.is_dry_run {
                *last = object::uid(&attempt.pod).to_owned();
                log.note(format!("allowed {}", object::name(&attempt.pod)));
            }
            None
        },
    ));
    stand_in
}
