//! What a plan asks of its backends, and what it needs of the cluster itself.

use std::sync::Arc;

use super::{groups, kubelets, takeover};
use crate::pool::{ObservedPool, Turn, expected_node};
use remuda_model::api::{Effect, Taint};
use remuda_model::cloud::Launch;
use remuda_model::names;
use remuda_model::phrase::counted;
use remuda_model::prerequisite::{Demand, Prerequisite, Remedy};
use remuda_model::schedule::runs_on;
use remuda_model::state::ClusterState;
use remuda_model::version::{Skew, skew};
use remuda_provider::Registry;

const LOOKS_AHEAD: &str =
    "This plan looks ahead: apply refuses it until the control plane has been upgraded.";
const ONLY_A_GUESS: &str =
    "A snapshot does not show the control plane's version; check it before you apply.";

/// CoreDNS has two replicas, which should not share a node.
const LINUX_NODES_ADVISED: usize = 2;

/// A demand for each pool that has a target, in the order in which they act.
pub fn demands(pools: &[ObservedPool<'_>]) -> Vec<Demand> {
    let mut pools: Vec<&ObservedPool<'_>> = pools.iter().collect();
    pools.sort_by_key(|pool| pool.turn().unwrap_or(Turn::Grow));
    pools.into_iter().filter_map(demand).collect()
}

fn demand(pool: &ObservedPool<'_>) -> Option<Demand> {
    let launch = Arc::clone(pool.launch()?);
    let launches = pool.deficit();
    let lasting_extra = pool.size.saturating_sub(pool.alive()).min(launches);
    if pool.is_delegated() {
        let widest = launch
            .spans
            .iter()
            .map(|span| span.zones().count())
            .max()
            .unwrap_or(0);
        let peak_extra = launch.abilities.delegated_surge_per_zone * widest as u32;
        return Some(Demand {
            launch,
            new_groups: 0,
            launches,
            peak_extra,
            lasting_extra,
        });
    }
    let new_groups = groups::new_spans(pool).count();
    let peak_extra = pool
        .most_machines()
        .saturating_sub(pool.alive())
        .min(launches);
    Some(Demand {
        launch,
        new_groups: new_groups as u32,
        launches,
        peak_extra,
        lasting_extra,
    })
}

/// What the cluster itself lacks for the machines that will be launched.
pub fn of_cluster(
    providers: &Registry,
    pools: &[ObservedPool<'_>],
    state: &ClusterState,
    control_plane: Option<&str>,
    looks_ahead: bool,
) -> Vec<Prerequisite> {
    let launching = pools.iter().filter(|pool| pool.deficit() > 0);
    let mut found = Vec::from_iter(
        pools
            .iter()
            .filter_map(|pool| kubelets::obstacle(pool, state)),
    );
    found.extend(
        pools
            .iter()
            .flat_map(|pool| takeover::obstacles(providers, pool)),
    );
    for launch in launching.filter_map(ObservedPool::launch) {
        let spec = &launch.generation.spec;
        let pool = Some(launch.pool.clone());
        if let Some((kubelet, control_plane)) =
            spec.kubernetes_version.as_deref().zip(control_plane)
        {
            let gap = match skew(kubelet, control_plane) {
                Skew::Allowed => None,
                Skew::Ahead => Some("ahead of".to_owned()),
                Skew::Behind(most) => Some(format!("more than {most} minor versions behind")),
            };
            let is_foreseen =
                state.live && looks_ahead && kubelets::is_next(kubelet, control_plane);
            // The version of a user's own image is only what the file says, and a snapshot's only a guess.
            let blocks = launch.traits.follows_version() && state.live && !is_foreseen;
            let (which, fix) = match (state.live, is_foreseen) {
                (true, true) => (
                    format!("the control plane, which runs {control_plane}. {LOOKS_AHEAD}"),
                    format!("# upgrade the control plane to {kubelet} first"),
                ),
                (true, false) => (
                    format!("the control plane, which runs {control_plane}."),
                    format!("# set kubernetesVersion: \"{control_plane}\""),
                ),
                (false, _) => (
                    format!("the newest kubelet, {control_plane}. {ONLY_A_GUESS}"),
                    "kubectl version  # shows the control plane's".to_owned(),
                ),
            };
            found.extend(gap.map(|gap| Prerequisite {
                remedy: if blocks {
                    Remedy::Blocks
                } else {
                    Remedy::Warns
                },
                pool: pool.clone(),
                subject: format!("version of pool {}", launch.pool),
                message: format!("Kubernetes {kubelet} is {gap} {which}"),
                fix: Some(fix),
            }));
        }
        found.extend(providers.of(spec).obstacles(launch));
        if launch.traits.is_windows {
            found.extend(linux_pods_may_land(launch, state));
            found.extend(
                linux_for_dns(pools, state).map(|prerequisite| Prerequisite {
                    pool,
                    ..prerequisite
                }),
            );
        }
    }
    found
}

/// The scheduler knows nothing of a pod's OS, so only a taint or a selector keeps Linux pods off Windows.
fn linux_pods_may_land(launch: &Launch, state: &ClusterState) -> Option<Prerequisite> {
    let node = expected_node(state, launch, "next", launch.settings.zones.first()?);
    let on_linux = state
        .nodes()
        .filter(|(_, node)| node.label(names::OS) == Some("linux"));
    let pods = on_linux
        .flat_map(|(id, _)| state.pods_on(id))
        .map(|entry| &entry.pod);
    let strays = Vec::from_iter(pods.filter(|pod| {
        pod.is_active() && !pod.template.stays_with_node() && runs_on(&pod.template, &node)
    }));
    Some(Prerequisite {
        remedy: Remedy::Warns,
        pool: Some(launch.pool.clone()),
        subject: format!("Linux pods on pool {}", launch.pool),
        message: format!(
            "Nothing keeps {} that now run on Linux, such as {}, off these Windows nodes, where they cannot start.",
            counted(strays.len(), "pod"),
            strays.iter().map(|pod| pod.full_name()).min()?
        ),
        fix: Some(r#"# give the pool taints: ["os=windows:NoSchedule"]"#.to_owned()),
    })
}

/// CoreDNS does not run on Windows.
fn linux_for_dns(pools: &[ObservedPool<'_>], state: &ClusterState) -> Option<Prerequisite> {
    let admits_dns = |taints: &[Taint]| {
        let is_tolerated =
            |key: &str| key == "CriticalAddonsOnly" || key.starts_with("node-role.kubernetes.io/");
        taints
            .iter()
            .all(|taint| taint.effect == Effect::PreferNoSchedule || is_tolerated(&taint.key))
    };
    let changing: Vec<&ObservedPool<'_>> = pools
        .iter()
        .filter(|pool| pool.launch().is_some() || pool.turn().is_some())
        .collect();
    let mut in_pools = vec![false; state.node_slots()];
    for (id, _) in changing
        .iter()
        .flat_map(|pool| &pool.members)
        .filter_map(|member| member.node)
    {
        in_pools[id.index()] = true;
    }
    let outside = state.nodes().filter(|(id, node)| {
        let is_usable = node.untouchable_as() == Some("Fargate") || admits_dns(&node.taints);
        !in_pools[id.index()]
            && node.is_ready()
            && node.label(names::OS) != Some("windows")
            && is_usable
    });
    let planned = changing.iter().filter(|pool| {
        pool.launch()
            .is_some_and(|launch| !launch.traits.is_windows && admits_dns(&launch.settings.taints))
    });
    let count = outside.count() + planned.map(|pool| pool.size as usize).sum::<usize>();
    (count < LINUX_NODES_ADVISED).then(|| Prerequisite {
        remedy: if count == 0 { Remedy::Blocks } else { Remedy::Warns },
        pool: None,
        subject: "Linux capacity for CoreDNS".to_owned(),
        message: format!(
            "CoreDNS does not run on Windows, and the cluster will have {} that can take it. It should have two.",
            counted(count, "Linux node")
        ),
        fix: Some("# add a Linux pool with size: 2 and no taints".to_owned()),
    })
}
