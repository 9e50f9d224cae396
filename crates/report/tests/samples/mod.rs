//! Reports to present.

// Each test binary uses its own part of these.
#![allow(dead_code)]

use remuda_model::finding::{BlockReason, Blocker, WarnReason, Warning};
use remuda_model::report::*;
use serde_json::{Value, json};

const ZONES: [&str; 3] = ["eu-west-1a", "eu-west-1b", "eu-west-1c"];

/// Text that means something to a terminal, to Markdown and to a browser.
pub(crate) const HOSTILE: &str = "a|b\\|c `x` ``` @octocat #12 <script>document.title='run'</script> \
    \"><img src=x onerror=\"document.title='run'\"></details> [link](x) **bold**\n# head\r\x1b[2J\u{9b}\u{202e}\0";

pub(crate) fn node_name(index: usize) -> String {
    format!(
        "ip-10-0-{}-{}.eu-west-1.compute.internal",
        index / 200,
        index % 200 + 10
    )
}

pub(crate) fn change(field: &str, from: Value, to: Value, replaces_nodes: bool) -> Change {
    Change {
        field: field.into(),
        from,
        to,
        replaces_nodes,
    }
}

pub(crate) fn budget_blocker(name: &str, index: usize) -> Blocker {
    Blocker {
        reason: BlockReason::BudgetExhausted,
        pod: Some(format!("shop/{name}-{index}")),
        node: Some(node_name(index)),
        cause: format!("PodDisruptionBudget shop/{name}"),
        message: format!(
            "PodDisruptionBudget shop/{name} has maxUnavailable: 0, so none of its pods can ever be evicted."
        ),
        fix: format!(
            r#"kubectl -n shop patch pdb {name} --type merge -p '{{"spec":{{"maxUnavailable":1}}}}'"#
        ),
        context: Default::default(),
    }
}

pub(crate) fn bare_pod_blocker(index: usize) -> Blocker {
    Blocker {
        reason: BlockReason::NoController,
        pod: Some(format!("tools/debug-{index}")),
        node: Some(node_name(index)),
        cause: "pods in namespace tools".into(),
        message: format!("Pod tools/debug-{index} has no controller, so nothing would replace it."),
        fix: format!("kubectl -n tools delete pod debug-{index} # or pass --force"),
        context: Default::default(),
    }
}

pub(crate) fn lone_replica(name: &str, index: usize) -> Warning {
    Warning {
        reason: WarnReason::LoneReplica,
        pod: Some(format!("shop/{name}-7d9c5-x2x4q")),
        node: Some(node_name(index)),
        cause: format!("Deployment shop/{name}"),
        message: format!("Deployment shop/{name} has one replica, and is down while it moves."),
        fix: Some(format!(
            "kubectl -n shop scale deployment {name} --replicas 2"
        )),
        location: None,
    }
}

/// A pool of `size` nodes replaced in waves, after a canary.
pub(crate) fn plan(size: usize) -> Plan {
    let surge = (size / 10).max(3);
    let mut timeline = Vec::new();
    let mut free_at = vec![250; surge];
    free_at[0] = 0;
    for index in 0..size {
        let (slot, launched) = free_at
            .iter()
            .copied()
            .enumerate()
            .min_by_key(|(_, at)| *at)
            .unwrap();
        let ready = launched + 90 + (index as u64 * 7) % 25;
        let drained = ready + 70 + (index as u64 * 37) % 110;
        free_at[slot] = drained + 40;
        let place = NodeTimeline {
            pool: Some("general".into()),
            zone: Some(ZONES[index % 3].into()),
            ..NodeTimeline::default()
        };
        timeline.push(NodeTimeline {
            node: node_name(index),
            cordoned: Some(90),
            draining: Some(ready),
            drained: Some(drained),
            gone: Some(drained + 40),
            ..place.clone()
        });
        timeline.push(NodeTimeline {
            node: format!("general-new-{index}"),
            launched: Some(launched),
            ready: Some(ready),
            ..place
        });
    }
    let seconds = free_at.into_iter().max().unwrap();
    let chain = |name: &str, pods: usize, at_once: usize, seconds| Chain {
        name: name.into(),
        pods: pods as u32,
        at_once: at_once as u32,
        seconds,
    };
    Plan {
        fleet: "shop".into(),
        digest: "3f9a1c07be52".into(),
        pools: vec![
            PoolPlan {
                name: "general".into(),
                backend: "asg".into(),
                action: Action::Replace,
                changes: vec![
                    change(
                        "instanceTypes",
                        json!(["m6i.xlarge"]),
                        json!(["m7i.xlarge", "m7a.xlarge"]),
                        true,
                    ),
                    change("disk.sizeGiB", json!(80), json!(120), true),
                    change("labels.tier", Value::Null, json!("general"), false),
                    change("tags.team", json!("web"), Value::Null, false),
                ],
                generation: Some("8c1f42d7-1".into()),
                launches: size as u32,
                fixes: Vec::new(),
                generation_description: "image ami-0a, Kubernetes 1.34".to_owned(),
                removes: (0..size).map(node_name).collect(),
                groups: vec![
                    GroupPlan {
                        changes: vec![
                            "suspends its process AZRebalance".into(),
                            "sets the tags Name".into(),
                        ],
                        ..group(GroupAction::Adopt, Some("workers"), "eu-west-1b")
                    },
                    group(GroupAction::Create, None, "eu-west-1a"),
                    group(GroupAction::Delete, Some("legacy"), "eu-west-1a"),
                ],
                erases: Vec::new(),
                notes: vec!["A newer AMI is available. Pass --update-images to use it.".into()],
            },
            PoolPlan {
                name: "system".into(),
                backend: "eks".into(),
                ..PoolPlan::default()
            },
        ],
        rehearsal: Rehearsal {
            completes: true,
            seconds,
            lower_bound_seconds: seconds * 9 / 10,
            evictions: size as u32 * 5,
            peak_extra_nodes: surge as u32,
            extra_node_hours: (surge as u64 * seconds) as f64 / 4000.0,
            pace: vec![
                chain("PodDisruptionBudget shop/api", 12, 1, seconds * 6 / 10),
                chain("PodDisruptionBudget shop/postgres", 3, 1, seconds / 4),
                chain("Deployment shop/web", size * 2, size / 2, seconds / 9),
            ],
            advice: Some(Advice {
                rehearsed: true,
                setting: "rollout.maxSurge of pool general".into(),
                from: surge.to_string(),
                to: (surge * 2).to_string(),
                saves_seconds: seconds / 4,
            }),
            capacity: capacity(&timeline),
            timeline,
            ..Rehearsal::default()
        },
        warnings: vec![lone_replica("admin", 2)],
        assumptions: vec![
            "The snapshot does not say how long a machine takes to boot, so 90s is assumed.".into(),
        ],
        source: None,
        checks: Default::default(),
    }
}

fn capacity(timeline: &[NodeTimeline]) -> Vec<CapacityPoint> {
    let mut seconds: Vec<u64> = timeline
        .iter()
        .flat_map(|node| [node.launched, node.ready, node.draining, node.gone])
        .flatten()
        .collect();
    seconds.sort_unstable();
    seconds.dedup();
    let point = |second| {
        let past = |at: Option<u64>| at.is_some_and(|at| at <= second);
        let old = |node: &NodeTimeline| node.launched.is_none();
        let machines = timeline
            .iter()
            .filter(|node| (old(node) || past(node.launched)) && !past(node.gone))
            .count();
        let ready = timeline
            .iter()
            .filter(|node| (old(node) || past(node.ready)) && !past(node.draining))
            .count();
        CapacityPoint {
            second,
            machines: machines as u32,
            ready: ready as u32,
        }
    };
    seconds.into_iter().map(point).collect()
}

/// The same rollout, stopped halfway by a budget.
pub(crate) fn blocked_plan(size: usize) -> Plan {
    let mut plan = plan(size);
    let rehearsal = &mut plan.rehearsal;
    let stop = rehearsal.seconds * 6 / 10;
    rehearsal
        .timeline
        .retain(|node| node.launched.is_none_or(|at| at <= stop));
    for node in &mut rehearsal.timeline {
        for at in [
            &mut node.ready,
            &mut node.draining,
            &mut node.drained,
            &mut node.gone,
        ] {
            *at = at.filter(|at| *at <= stop);
        }
    }
    rehearsal.capacity = capacity(&rehearsal.timeline);
    rehearsal.completes = false;
    rehearsal.seconds = stop;
    rehearsal.advice = None;
    rehearsal.blockers = vec![budget_blocker("ledger", 4), budget_blocker("ledger", 5)];
    plan
}

pub(crate) fn unchanged_plan() -> Plan {
    let pool = PoolPlan {
        name: "general".into(),
        backend: "asg".into(),
        ..PoolPlan::default()
    };
    let rehearsal = Rehearsal {
        completes: true,
        ..Rehearsal::default()
    };
    Plan {
        fleet: "shop".into(),
        digest: "e3b0c44298fc".into(),
        pools: vec![pool],
        rehearsal,
        ..Plan::default()
    }
}

/// One budget blocks every third node, a bare pod every ninth, and every fourth has a lone replica.
pub(crate) fn check(size: usize) -> Check {
    let node = |index: usize| {
        let mut blockers = Vec::new();
        blockers.extend(
            index
                .is_multiple_of(3)
                .then(|| budget_blocker("ledger", index)),
        );
        blockers.extend((index % 9 == 1).then(|| bare_pod_blocker(index)));
        let warnings = (index % 4 == 2)
            .then(|| lone_replica(&format!("app{index}"), index))
            .into_iter()
            .collect();
        let pods = 4 + index as u32 % 5;
        NodeVerdict {
            name: node_name(index),
            drainable: blockers.is_empty(),
            pods,
            blockers,
            warnings,
        }
    };
    let assumptions = vec![
        "The snapshot has no PersistentVolumes, so volumes are assumed to follow their pods."
            .into(),
    ];
    Check {
        together: false,
        nodes: (0..size).map(node).collect(),
        assumptions,
        hidden: None,
        old_blockers: None,
        pools: Vec::new(),
        source: None,
        changes: None,
    }
}

fn group(action: GroupAction, name: Option<&str>, zone: &str) -> GroupPlan {
    let name = name.map(Into::into);
    let generation = Some("8c1f42d7-1".into());
    GroupPlan {
        action,
        name,
        generation,
        zones: vec![zone.into()],
        changes: Vec::new(),
    }
}

/// A plan with `text` in every string, and `copies` of everything that comes in lists.
pub(crate) fn plan_of(text: &str, copies: usize) -> Plan {
    let texts = || (0..copies).map(|index| format!("{index}{text}"));
    let pool = |name| PoolPlan {
        name,
        backend: text.into(),
        action: Action::Replace,
        changes: texts()
            .map(|field| change(&field, json!(text), json!({ text: [text] }), true))
            .collect(),
        generation: Some(text.into()),
        launches: 1,
        fixes: texts().collect(),
        generation_description: "image ami-0a, Kubernetes 1.34".to_owned(),
        removes: texts().collect(),
        groups: texts()
            .map(|name| GroupPlan {
                changes: vec![text.into()],
                ..group(GroupAction::Adopt, Some(&name), text)
            })
            .collect(),
        erases: texts().map(Into::into).collect(),
        notes: texts().collect(),
    };
    let node = |node| NodeTimeline {
        node,
        pool: Some(text.into()),
        zone: Some(text.into()),
        ..NodeTimeline::default()
    };
    let findings = check_of(text, copies).nodes.remove(0);
    Plan {
        fleet: text.into(),
        digest: text.into(),
        pools: texts().map(Into::into).map(pool).collect(),
        rehearsal: Rehearsal {
            completes: true,
            seconds: 60,
            blockers: findings.blockers,
            pace: texts()
                .map(|name| Chain {
                    name,
                    pods: 1,
                    at_once: 1,
                    seconds: 30,
                })
                .collect(),
            advice: Some(Advice {
                setting: text.into(),
                from: text.into(),
                to: text.into(),
                saves_seconds: 1,
                rehearsed: false,
            }),
            timeline: texts().map(node).collect(),
            ..Rehearsal::default()
        },
        warnings: findings.warnings,
        assumptions: texts().collect(),
        source: None,
        checks: Default::default(),
    }
}

/// A check with `text` in every string, and `copies` of everything that comes in lists.
pub(crate) fn check_of(text: &str, copies: usize) -> Check {
    let texts = || (0..copies).map(|index| format!("{index}{text}"));
    let some = || Some(text.to_owned());
    let blocker = |cause| Blocker {
        reason: BlockReason::Unschedulable,
        pod: some(),
        node: some(),
        cause,
        message: text.into(),
        fix: text.into(),
        context: Default::default(),
    };
    let warning = |cause| Warning {
        reason: WarnReason::Webhook,
        pod: some(),
        node: some(),
        cause,
        message: text.into(),
        fix: some(),
        location: None,
    };
    let node = |name| NodeVerdict {
        name,
        drainable: false,
        pods: 1,
        blockers: texts().map(blocker).collect(),
        warnings: texts().map(warning).collect(),
    };
    Check {
        together: true,
        nodes: texts().map(node).collect(),
        assumptions: texts().collect(),
        hidden: None,
        old_blockers: None,
        pools: Vec::new(),
        source: None,
        changes: None,
    }
}
