use super::*;
use crate::fixture::*;
use remuda_model::api::*;
use remuda_model::finding::BlockReason::*;
use remuda_model::finding::WarnReason;
use remuda_model::names::{HOSTNAME, ZONE};
use remuda_model::time::Time;

fn verdict(state: &ClusterState, policy: &DrainPolicy) -> NodeVerdict {
    check(state, &[state.id("a1")], false, policy)
        .nodes
        .remove(0)
}

fn reasons(state: &ClusterState) -> Vec<BlockReason> {
    let verdict = verdict(state, &DrainPolicy::default());
    assert_eq!(verdict.drainable, verdict.blockers.is_empty());
    verdict
        .blockers
        .iter()
        .map(|blocker| blocker.reason)
        .collect()
}

fn add(state: &mut ClusterState, name: &str, nodes: &[&str], millis: i64, priority: i32) {
    state.deploy(name, nodes, |template| {
        (template.containers[0].requests, template.priority) = (cpu(millis), priority)
    });
}

#[test]
fn a_budget_refills_only_when_the_replacement_is_placed() {
    let mut state = cluster(&["a1", "a2"]);
    state.fill("web", &["a1", "a1", "a1"], 1000);
    state.protect("web", max_unavailable("1"), |_| ());
    assert_eq!(reasons(&state), []);
    state.fill("load", &["a2"], 2500);
    let mut found = reasons(&state);
    found.sort();
    assert_eq!(found, [BudgetExhausted, Unschedulable]);
}

#[test]
fn a_pod_that_was_not_ready_cannot_be_counted_on_to_refill_its_budget() {
    let mut state = cluster(&["a1", "a2"]);
    state.deploy("web", &["a1", "a1"], |_| ());
    state.edit_pod("web-0", |pod| pod.ready = false);
    state.protect("web", min_available("1"), |_| ());
    let blockers = verdict(&state, &DrainPolicy::default()).blockers;
    assert!(
        matches!(&blockers[..], [only] if only.pod.as_deref() == Some("shop/web-1")),
        "{blockers:?}"
    );
    assert_eq!(
        blockers[0].reason, Unknown,
        "its sibling is ready, so its replacement may be too"
    );

    state.deploy("bad", &["a1"], |template| {
        template.labels = app("web").labels
    });
    state.edit_pod("bad-0", |pod| pod.ready = false);
    state.remove_pod(state.named("web-0").id);
    assert_eq!(reasons(&state), [BudgetExhausted]);
}

#[test]
fn nodes_that_can_go_alone_may_not_go_together() {
    let mut state = cluster(&["a1", "a2", "a3"]);
    state.fill("web", &["a1", "a2"], 3000);
    let nodes = ["a1", "a2", "a1"].map(|name| state.id(name));
    let drainable = |together| {
        check(&state, &nodes, together, &DrainPolicy::default())
            .nodes
            .iter()
            .map(|verdict| verdict.drainable)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (drainable(false), drainable(true)),
        (vec![true, true], vec![false, false])
    );
}

#[test]
fn a_result_that_depends_on_the_order_is_unknown() {
    let mut state = cluster(&["a1", "a2", "a3"]);
    state.fill("load", &["a2", "a3", "a3", "a3"], 1000);
    state.fill("large", &["a1"], 3000);
    state.fill("small", &["a1"], 1000);
    assert_eq!(reasons(&state), [Unknown]);
}

#[test]
fn a_pending_pod_competes_for_room_and_a_terminating_one_frees_it() {
    let mut state = cluster(&["a1", "a2"]);
    state.fill("web", &["a1"], 3000);
    state.fill("old", &["a2"], 3000);
    state.edit_pod("old-0", |pod| pod.deleted_by = Some(Time(1)));
    state.fill("hopeless", &[""], 5000);
    assert_eq!(reasons(&state), []);
    state.fill("rival", &[""], 2000);
    assert_eq!(reasons(&state), [Unknown]);
}

#[test]
fn it_does_not_matter_which_of_two_twins_waits() {
    let mut state = cluster(&["a1", "a2"]);
    state.deploy("web", &["a1", ""], |template| {
        template.anti_affinity.push(pod_term("web", ZONE))
    });
    assert_eq!(reasons(&state), []);
}

#[test]
fn a_replacement_waits_for_the_pod_that_it_shuns_or_follows() {
    let mut state = cluster(&["a1", "a2"]);
    state.deploy("db", &["a1"], |template| {
        template.anti_affinity.push(pod_term("db", ZONE))
    });
    state.deploy("app", &["a1"], |template| {
        template.affinity.push(pod_term("db", HOSTNAME))
    });
    assert_eq!(reasons(&state), []);
}

#[test]
fn jobs_are_replaced_and_finished_pods_are_not() {
    let mut state = cluster(&["a1"]);
    state.run(OwnerKind::Job, "report", &["a1"], |_| ());
    assert_eq!(reasons(&state), [RunningJob]);
    let key = state
        .workload_of(state.named("report-0").class)
        .unwrap()
        .key
        .clone();
    state.deploy("shape", &[], |_| ());
    let (_, shape) = state.workloads().last().unwrap();
    state.put_workload(Workload {
        key,
        replicas: None,
        retries_left: Some(1),
        ..shape.object.clone().unwrap()
    });
    assert_eq!(reasons(&state), [Unschedulable]);
    state.edit_pod("report-0", |pod| pod.phase = Phase::Succeeded);
    assert_eq!(reasons(&state), []);
}

#[test]
fn an_ordered_stateful_set_waits_for_an_earlier_pod() {
    let mut state = cluster(&["a1", "a2"]);
    state.run(OwnerKind::StatefulSet, "db", &["a2", "a1", "a1"], |_| ());
    assert_eq!(reasons(&state), []);
    state.edit_pod("db-0", |pod| pod.ready = false);
    assert_eq!(reasons(&state), [NotReady, NotReady]);
    state.edit_workload("db-0", |workload| workload.parallel = true);
    assert_eq!(reasons(&state), []);
}

#[test]
fn on_an_unreachable_node_a_stateful_pod_is_stuck_and_a_budget_still_holds() {
    let mut state = cluster(&["a1", "a2"]);
    state.edit_node("a1", |node| node.readiness = Readiness::Unreachable);
    state.deploy("web", &["a1"], |_| ());
    state.edit_pod("web-0", |pod| pod.ready = false);
    let found = verdict(&state, &DrainPolicy::default());
    assert!(found.drainable && found.warnings[0].reason == WarnReason::NodeUnreachable);
    state.protect("web", min_available("1"), |_| ());
    state.run(OwnerKind::StatefulSet, "db", &["a1"], |_| ());
    assert_eq!(reasons(&state), [StuckTerminating, BudgetExhausted]);
}

#[test]
fn a_pod_that_does_not_finish_terminating_blocks() {
    let mut state = cluster(&["a1", "a2"]);
    state.deploy("web", &["a1", "a2"], |_| ());
    state.edit_pod("web-0", |pod| pod.deleted_by = Some(Time(0)));
    assert_eq!(reasons(&state), []);
    state.edit_pod("web-0", |pod| {
        pod.finalizers.push("example.com/hold".to_owned())
    });
    assert_eq!(reasons(&state), [Unknown]);
    state.edit_pod("web-1", |pod| pod.created = Some(Time(3_600_000)));
    assert_eq!(reasons(&state), [StuckTerminating]);
    let impatient = DrainPolicy {
        skip_wait_for_delete: Some(Default::default()),
        ..DrainPolicy::default()
    };
    assert!(verdict(&state, &impatient).drainable);
}

#[test]
fn preemption_is_a_warning_only_if_the_victim_runs_again() {
    let mut state = cluster(&["a1", "a2", "a3"]);
    add(&mut state, "high", &["a1"], 3000, 10);
    add(&mut state, "low", &["a2"], 2000, 0);
    add(&mut state, "load", &["a3"], 2000, 10);
    let found = verdict(&state, &DrainPolicy::default());
    assert!(
        found.drainable
            && found
                .warnings
                .iter()
                .any(|warning| warning.reason == WarnReason::Preempts),
        "{found:?}"
    );
    add(&mut state, "more", &["a3"], 1, 10);
    let blocker = verdict(&state, &DrainPolicy::default()).blockers.remove(0);
    assert!(
        blocker
            .message
            .starts_with("shop/high-0 would preempt shop/low-0."),
        "{blocker:?}"
    );
    assert_eq!(
        (blocker.reason, blocker.node.as_deref()),
        (Unschedulable, Some("a1"))
    );
}

#[test]
fn a_pod_that_fits_only_its_cordoned_node_returns() {
    let mut state = cluster(&["a1", "a2"]);
    state.deploy("bold", &["a1"], |template| {
        template.tolerations = tolerate_all()
    });
    assert_eq!(reasons(&state), []);
    state.fill("load", &["a2"], 4000);
    assert_eq!(reasons(&state), [PodReturns]);
}

#[test]
fn a_surge_needs_room_for_the_second_pod() {
    let mut state = cluster(&["a1", "a2"]);
    let surging = DrainPolicy {
        surge_lone_replicas: true,
        ..DrainPolicy::default()
    };
    state.deploy("web", &["a1"], |_| ());
    state.protect("web", min_available("1"), |_| ());
    assert!(verdict(&state, &surging).drainable);
    state.fill("load", &["a2"], 4000);
    assert!(!verdict(&state, &surging).drainable);
}

#[test]
fn pods_that_share_an_attached_volume_must_stay_together() {
    let mut state = cluster(&["a1", "a2", "a3"]);
    state.deploy("web", &["a1", "a1"], |template| {
        template.spread.push(Spread {
            honours_taints: true,
            ..spread("web", HOSTNAME)
        })
    });
    for pod in ["web-0", "web-1"] {
        state.mount(pod, "data", "ReadWriteOnce", |volume| {
            volume.handle = Some("vol-1".to_owned())
        });
    }
    assert_eq!(reasons(&state), []);
    state.edit_node("a1", |node| {
        node.volumes_attached
            .push("kubernetes.io/csi/disk^vol-1".to_owned())
    });
    assert_eq!(reasons(&state), [VolumeAttached, VolumeAttached]);
}

#[test]
fn another_schedulers_pod_is_unknown_whether_or_not_it_fits() {
    for nodes in [&["a1"][..], &["a1", "a2"]] {
        let mut state = cluster(nodes);
        state.deploy("web", &["a1"], |template| {
            template.scheduler = Some("volcano".to_owned())
        });
        assert_eq!(reasons(&state), [Unknown]);
    }
}

#[test]
fn a_pod_whose_template_names_its_node_returns() {
    let mut state = cluster(&["a1", "a2"]);
    state.deploy("web", &["a1"], |_| ());
    state.edit_workload("web-0", |workload| {
        workload.pinned_to = Some("a1".to_owned())
    });
    assert_eq!(reasons(&state), [PodReturns]);
    state.fill("load", &["a2"], 4000);
    assert_eq!(reasons(&state), [PodReturns]);
}

#[test]
fn a_newer_template_that_asks_for_more_is_unknown() {
    let with_update = |revision: &str, change: fn(&mut PodTemplate)| {
        let mut state = cluster(&["a1", "a2"]);
        state.run(OwnerKind::StatefulSet, "db", &["a1"], |template| {
            template.labels = labels(&[("controller-revision-hash", "1")])
        });
        let mut template = (*state.named("db-0").pod.template).clone();
        change(&mut template);
        let update = PendingUpdate {
            revision: revision.to_owned(),
            template: template.into(),
        };
        state.edit_workload("db-0", |workload| workload.update = Some(update));
        reasons(&state)
    };
    assert_eq!(
        with_update("2", |template| template.containers[0].requests = cpu(101)),
        [Unknown]
    );
    assert_eq!(
        with_update("2", |template| template.node_selector =
            labels(&[(ZONE, "b")])),
        [Unknown]
    );
    assert_eq!(
        with_update("2", |template| template.containers[0].requests = cpu(99)),
        []
    );
    assert_eq!(
        with_update("1", |template| template.containers[0].requests = cpu(101)),
        []
    );
}

#[test]
fn a_volume_that_was_not_listed_is_unknown() {
    let mut state = cluster(&["a1", "a2"]);
    state.deploy("db", &["a1"], |_| ());
    state.edit_pod("db-0", |pod| pod.claims.push("data".to_owned()));
    assert_eq!(reasons(&state), [Unknown]);
    state.mount("db-0", "data", "ReadWriteOnce", |_| ());
    assert_eq!(reasons(&state), []);
}

#[test]
fn without_controllers_a_budgets_status_gives_the_scale() {
    let mut state = cluster(&["a1", "a2"]);
    // A rolling update of three replicas, whose surge pod is not ready yet.
    state.run(
        OwnerKind::ReplicaSet,
        "web",
        &["a1", "a2", "a2", "a2"],
        |_| (),
    );
    state.edit_pod("web-3", |pod| pod.ready = false);
    let with_status = |expected_pods, current_healthy| {
        let mut state = state.clone();
        let status = BudgetStatus {
            expected_pods,
            current_healthy,
            ..Default::default()
        };
        state.protect("web", max_unavailable("1"), |pdb| pdb.status = Some(status));
        (
            reasons(&state),
            assumptions(&state)
                .iter()
                .any(|assumption| assumption.contains("counts more pods")),
        )
    };
    assert_eq!(with_status(3, 3), (vec![], false));
    assert_eq!(with_status(4, 3), (vec![BudgetExhausted], false));
    assert_eq!(with_status(9, 9), (vec![BudgetExhausted], true));
}

#[test]
fn a_waiting_pod_that_tolerates_the_cordon_takes_the_freed_room() {
    let with_waiting = |tolerations| {
        let mut state = cluster(&["a1", "b1"]);
        state.fill("web", &["a1"], 3000);
        state.deploy("bold", &[""], |template| {
            template.containers[0].requests = cpu(2000);
            template.node_selector = labels(&[(ZONE, "a")]);
            template.tolerations = tolerations;
        });
        reasons(&state)
    };
    assert_eq!(with_waiting(Vec::new()), []);
    assert_eq!(with_waiting(tolerate_all()), [PodReturns]);
}

#[test]
fn pods_are_drawn_to_their_followers_and_can_crowd_them_out() {
    let with_slots = |slots| {
        let mut state = cluster(&["a1", "b1", "c1", "d1"]);
        ["b1", "c1", "d1"]
            .iter()
            .for_each(|node| state.edit_node(node, |node| node.allocatable.pods = slots));
        state.deploy("db", &["a1"; 3], |_| ());
        state.deploy("app", &["a1"; 2], |template| {
            template.affinity.push(pod_term("db", HOSTNAME))
        });
        reasons(&state)
    };
    assert_eq!((with_slots(5), with_slots(4)), (vec![], vec![Unknown]));
}

#[test]
fn a_victim_that_is_pinned_to_its_node_does_not_move_aside() {
    let mut state = cluster(&["a1", "a2", "a3"]);
    add(&mut state, "high", &["a1"], 3000, 10);
    add(&mut state, "low", &["a2"], 2000, 0);
    add(&mut state, "load", &["a3"], 2000, 10);
    state.edit_workload("low-0", |workload| {
        workload.pinned_to = Some("a2".to_owned())
    });
    assert_eq!(reasons(&state), [Unschedulable]);
}

#[test]
fn a_pod_for_one_os_is_in_doubt_while_it_may_land_on_another() {
    let mut state = cluster(&["a1", "a2"]);
    let mut node = state.node_named("a2").unwrap().1.clone();
    node.labels
        .insert(remuda_model::names::OS.to_owned(), "windows".to_owned());
    state.put_node(node);
    state.deploy("any", &["a1"], |_| ());
    assert_eq!(reasons(&state), []);
    state.deploy("web", &["a1"], |template| {
        template.os = Some("linux".to_owned())
    });
    assert_eq!(reasons(&state), [Unknown]);
}
