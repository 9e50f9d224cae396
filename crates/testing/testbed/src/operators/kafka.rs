//! Operators that restart a pod by themselves, once their webhook has seen an attempt to evict it.

use serde_json::json;

use super::{Health, StandIn, apart, are_all_ready, custom_owner, ensure, pods_of, try_patch};
use crate::k8s::webhook::EvictionWebhook;
use crate::object::{self, is_ready};
use crate::{Api, Kind, build};

const BROKERS: usize = 3;
const MARK: &str = "strimzi.io/manual-rolling-update";

/// How the webhook answers, once it has marked the pod.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cleaner {
    /// With status 500.
    Denies,
    /// It allows, and a budget that permits nothing refuses.
    Legacy,
    /// The same, with none of Strimzi's names.
    Unknown,
}

/// Three brokers. A stuck operator restarts none, for the sake of a partition.
pub fn strimzi(api: &Api, cleaner: Cleaner, health: Health) -> StandIn {
    let (operator, webhook, domain) = match cleaner {
        Cleaner::Unknown => (
            "queue-keeper",
            "evictions.queues.example.com",
            "queues.example.com",
        ),
        _ => (
            "strimzi-cluster-operator",
            "strimzi-drain-cleaner.strimzi.io",
            "strimzi.io",
        ),
    };
    let owner = custom_owner(api, "brokers.example.com/v1", "PodSet", "podsets", "bus");
    let least = BROKERS - usize::from(cleaner == Cleaner::Denies);
    ensure(
        api,
        build::budget("bus").min_available(least).build(),
        &owner,
    );
    let mut stand_in = StandIn::start(api, operator, move |api, log| {
        for number in 0..BROKERS {
            let pod = apart(build::pod(&format!("bus-{number}")), "bus")
                .label(&format!("{domain}/kind"), "Kafka");
            ensure(
                api,
                pod.label(&format!("{domain}/name"), "bus-kafka").build(),
                &owner,
            );
        }
        let pods = pods_of(api, "bus");
        if pods
            .iter()
            .any(|pod| object::is_deleting(pod) && object::annotation(pod, MARK).is_none())
        {
            log.note("harm: a broker went unasked");
        }
        let marked = pods
            .iter()
            .find(|pod| is_ready(pod) && object::annotation(pod, MARK).is_some());
        if let Some(pod) =
            marked.filter(|_| health == Health::Sound && are_all_ready(&pods, BROKERS))
        {
            log.note(format!("restarted {}", object::name(pod)));
            api.delete(Kind::POD, object::name(pod));
        }
    });
    stand_in.webhook = Some(EvictionWebhook::start(api, webhook, move |api, attempt| {
        object::label(&attempt.pod, "app").filter(|app| *app == "bus")?;
        if !attempt.is_dry_run {
            try_patch(
                api,
                Kind::POD,
                object::name(&attempt.pod),
                &json!({"metadata": {"annotations": {MARK: "true"}}}),
            );
        }
        (cleaner == Cleaner::Denies).then_some(500)
    }));
    api.wait_for_ready_pods("app=bus", BROKERS);
    api.wait_for_budgets();
    stand_in
}
