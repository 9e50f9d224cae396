//! Each filter but those on volumes.

use super::{NOWHERE, fitting};
use crate::api::*;
use crate::fixture::*;
use crate::names::{HOSTNAME, ZONE};
use crate::schedule::{runs_on, unmodelled};
use crate::time::Time;

#[test]
fn init_containers_sidecars_and_overhead_all_take_room() {
    let mut state = cluster(&["a1", "a2"]);
    state.fill("one", &["a1"], 1000);
    state.fill("other", &["a2"], 1001);
    state.deploy("web", &[""], |template| {
        let container = |kind, millis| Container {
            kind,
            requests: cpu(millis),
            ..Container::default()
        };
        template.containers.extend([
            container(ContainerKind::Sidecar, 500),
            container(ContainerKind::Init, 2250),
        ]);
        template.overhead = cpu(250);
    });
    assert_eq!(fitting(&state, "web-0"), ["a1"]);
}

#[test]
fn a_terminating_pod_holds_its_room_and_a_finished_one_does_not() {
    let mut state = cluster(&["a1", "a2"]);
    state.fill("big", &["a1", "a2"], 4000);
    state.edit_pod("big-0", |pod| pod.deleted_by = Some(Time(1)));
    state.edit_pod("big-1", |pod| pod.phase = Phase::Succeeded);
    state.deploy("web", &[""], |_| ());
    assert_eq!(fitting(&state, "web-0"), ["a2"]);
}

#[test]
fn a_pod_that_asks_for_nothing_needs_only_a_slot() {
    let mut state = cluster(&["a1", "a2"]);
    state.fill("big", &["a1", "a2"], 5000);
    state.edit_node("a2", |node| node.allocatable.pods = 1);
    state.fill("web", &[""], 0);
    assert_eq!(fitting(&state, "web-0"), ["a1"]);
}

#[test]
fn extended_resources_are_counted() {
    let mut state = cluster(&["a1", "a2", "a3"]);
    for node in ["a2", "a3"] {
        state.edit_node(node, |node| node.allocatable.set("gpu", "1").unwrap());
    }
    state.deploy("ml", &["", "a2"], |template| {
        template.containers[0].requests.set("gpu", "1").unwrap()
    });
    assert_eq!(fitting(&state, "ml-0"), ["a3"]);
}

#[test]
fn host_ports_clash_by_protocol_and_address() {
    let mut state = cluster(&["a1", "a2", "a3", "a4"]);
    let holders = [
        ("any", "a1", "TCP", None),
        ("udp", "a2", "UDP", None),
        ("near", "a3", "TCP", Some("10.0.0.2")),
    ];
    for (name, node, protocol, address) in
        holders
            .into_iter()
            .chain([("web", "", "TCP", Some("10.0.0.1"))])
    {
        let port = HostPort {
            port: 80,
            protocol: protocol.to_owned(),
            address: address.map(str::to_owned),
        };
        state.deploy(name, &[node], |template| {
            template.containers[0].host_ports.push(port)
        });
    }
    assert_eq!(fitting(&state, "web-0"), ["a2", "a3", "a4"]);
    assert_eq!(fitting(&state, "any-0"), ["a1", "a2", "a4"]);
}

#[test]
fn the_selector_and_one_affinity_term_must_match() {
    let mut state = cluster(&["a1", "a2", "b1", "c1"]);
    for node in ["a1", "b1", "c1"] {
        state.edit_node(node, |node| node.labels.extend(labels(&[("disk", "ssd")])));
    }
    state.deploy("web", &[""], |template| {
        template.node_selector = labels(&[("disk", "ssd")]);
        template.node_affinity = Some(vec![
            node_term(ZONE, "a"),
            node_term(HOSTNAME, "c1"),
            NodeTerm::default(),
        ]);
    });
    assert_eq!(fitting(&state, "web-0"), ["a1", "c1"]);
}

#[test]
fn taints_cordons_and_unready_nodes() {
    let mut state = cluster(&["a1", "a2", "a3", "a4", "a5"]);
    state.edit_node("a1", |node| {
        node.taints.push(Taint::bare("team", Effect::NoExecute))
    });
    state.edit_node("a2", |node| {
        node.taints
            .push(Taint::bare("spot", Effect::PreferNoSchedule))
    });
    state.edit_node("a3", |node| node.unschedulable = true);
    state.edit_node("a4", |node| node.taints.push(Taint::cordon()));
    state.edit_node("a5", |node| node.readiness = Readiness::NotReady);
    state.deploy("web", &[""], |_| ());
    state.deploy("bold", &[""], |template| {
        template.tolerations = tolerate_all()
    });
    assert_eq!(fitting(&state, "web-0"), ["a2", "a4"]);
    assert_eq!(fitting(&state, "bold-0"), ["a1", "a2", "a3", "a4"]);
    let template = &state.named("web-0").pod.template;
    assert_eq!(
        state
            .nodes()
            .map(|(_, node)| runs_on(template, node))
            .collect::<Vec<_>>(),
        [false, true, true, true, true]
    );
}

#[test]
fn a_daemon_pod_goes_only_to_its_own_node() {
    let mut state = cluster(&["a1", "a2"]);
    state.run(OwnerKind::DaemonSet, "agent", &["a2"], |_| ());
    assert_eq!(fitting(&state, "agent-0"), ["a2"]);
}

#[test]
fn anti_affinity_holds_both_ways_and_counts_terminating_pods() {
    let mut state = cluster(&["a1", "a2", "b1"]);
    state.deploy("web", &["a1", ""], |_| ());
    state.deploy("db", &["b1", ""], |template| {
        template.anti_affinity.push(pod_term("web", ZONE))
    });
    state.edit_pod("web-0", |pod| pod.deleted_by = Some(Time(1)));
    assert_eq!(fitting(&state, "db-1"), ["b1"]);
    assert_eq!(fitting(&state, "web-1"), ["a1", "a2"]);
}

#[test]
fn a_term_looks_in_its_own_namespace_unless_told_otherwise() {
    let by_label = Some(Selector {
        labels: labels(&[("team", "b")]),
        expressions: Vec::new(),
    });
    let scopes = [
        (vec![], None, 2),
        (vec!["other".to_owned()], None, 1),
        (vec![], Some(Selector::default()), 1),
    ];
    for (namespaces, namespace_selector, nodes) in scopes.into_iter().chain([(vec![], by_label, 1)])
    {
        let mut state = cluster(&["a1", "a2"]);
        state.put(Object::Namespace(Namespace {
            name: "other".into(),
            labels: labels(&[("team", "b")]),
            uid: "u".into(),
        }));
        state.deploy("web", &["a1", ""], |template| {
            template.namespace = "other".to_owned()
        });
        let term = AffinityTerm {
            namespaces,
            namespace_selector,
            ..pod_term("web", HOSTNAME)
        };
        state.deploy("db", &["a2", ""], |template| {
            template.anti_affinity.push(term)
        });
        assert_eq!(
            (
                fitting(&state, "db-1").len(),
                fitting(&state, "web-1").len()
            ),
            (nodes, nodes)
        );
    }
}

#[test]
fn affinity_needs_one_pod_that_matches_every_term() {
    let mut state = cluster(&["a1", "a2", "b1"]);
    state.deploy("db", &["a1"], |_| ());
    state.deploy("cache", &["a1"], |_| ());
    state.deploy("web", &[""], |template| {
        template.affinity.push(pod_term("db", ZONE))
    });
    state.deploy("both", &[""], |template| {
        template.affinity = vec![pod_term("db", ZONE), pod_term("cache", ZONE)]
    });
    assert_eq!(fitting(&state, "web-0"), ["a1", "a2"]);
    assert_eq!(fitting(&state, "both-0"), NOWHERE);
}

#[test]
fn the_first_pod_of_a_group_goes_anywhere_that_has_the_label() {
    let mut state = cluster(&["a1", "b1", "c1"]);
    state.edit_node("c1", |node| _ = node.labels.remove(ZONE));
    state.deploy("web", &["a1", ""], |template| {
        template.affinity.push(pod_term("web", ZONE))
    });
    assert_eq!(fitting(&state, "web-0"), ["a1", "b1"]);
    assert_eq!(fitting(&state, "web-1"), ["a1"]);
}

/// Where a third pod fits, with one each in zones a and b, and zone c empty.
fn with_spread(node: impl FnOnce(&mut Node), shape: impl FnOnce(&mut PodTemplate)) -> Vec<String> {
    let mut state = cluster(&["a1", "b1", "c1"]);
    state.edit_node("c1", node);
    state.deploy("web", &["", "a1", "b1"], |template| {
        template.spread.push(spread("web", ZONE));
        shape(template);
    });
    fitting(&state, "web-0")
        .into_iter()
        .map(str::to_owned)
        .collect()
}

#[test]
fn spread_counts_a_cordoned_zone_unless_it_honours_taints() {
    let cordon = |node: &mut Node| node.unschedulable = true;
    assert_eq!(with_spread(|_| (), |_| ()), ["c1"]);
    assert_eq!(with_spread(cordon, |_| ()), NOWHERE);
    assert_eq!(
        with_spread(cordon, |template| template.spread[0].honours_taints = true),
        ["a1", "b1"]
    );
    assert_eq!(
        with_spread(cordon, |template| template.spread[0].max_skew = 2),
        ["a1", "b1"]
    );
    assert_eq!(
        with_spread(cordon, |template| template.spread[0].required = false),
        ["a1", "b1"]
    );
}

#[test]
fn spread_leaves_out_nodes_that_the_pod_does_not_select() {
    let narrow = |template: &mut PodTemplate, ignores| {
        template.node_affinity = Some(vec![node_term(HOSTNAME, "a1"), node_term(ZONE, "b")]);
        template.spread[0].ignores_node_affinity = ignores;
    };
    assert_eq!(
        with_spread(|_| (), |template| narrow(template, false)),
        ["a1", "b1"]
    );
    assert_eq!(
        with_spread(|_| (), |template| narrow(template, true)),
        NOWHERE
    );
}

#[test]
fn too_few_domains_make_the_minimum_zero() {
    let unlabel = |node: &mut Node| _ = node.labels.remove(ZONE);
    assert_eq!(
        with_spread(unlabel, |template| template.spread[0].min_domains = Some(2)),
        ["a1", "b1"]
    );
    assert_eq!(
        with_spread(unlabel, |template| template.spread[0].min_domains = Some(3)),
        NOWHERE
    );
}

#[test]
fn an_empty_spread_selector_counts_nothing() {
    assert_eq!(
        with_spread(
            |_| (),
            |template| template.spread[0].selector = Some(Selector::default())
        )
        .len(),
        3
    );
}

#[test]
fn spread_skips_terminating_pods_and_other_revisions() {
    let mut state = cluster(&["a1", "b1"]);
    state.deploy("old", &["a1"], |template| {
        template.labels = labels(&[("app", "web"), ("hash", "1")])
    });
    state.deploy("web", &["", "b1"], |template| {
        template.labels.extend(labels(&[("hash", "2")]));
        template.spread.push(Spread {
            match_label_keys: vec!["hash".to_owned()],
            ..spread("web", HOSTNAME)
        });
    });
    assert_eq!(fitting(&state, "web-0"), ["a1"]);
    state.edit_pod("web-1", |pod| pod.deleted_by = Some(Time(1)));
    assert_eq!(fitting(&state, "web-0"), ["a1", "b1"]);
}

#[test]
fn what_cannot_be_followed_is_named() {
    let cause = |shape: fn(&mut PodTemplate)| {
        let mut state = cluster(&["a1"]);
        state.deploy("web", &["a1"], shape);
        unmodelled(&state, state.named("web-0")).map(|blocker| blocker.cause)
    };
    assert_eq!(cause(|_| ()), None);
    assert_eq!(
        cause(|template| template.scheduler = Some("volcano".into())).unwrap(),
        "scheduler volcano"
    );
    assert_eq!(
        cause(|template| template.resource_claims.push("gpu".into())).unwrap(),
        "dynamic resource allocation"
    );
    assert_eq!(
        cause(|template| template.scheduling_gates.push("quota".into())).unwrap(),
        "scheduling gate quota"
    );
    let roaming = |template: &mut PodTemplate| {
        template.affinity.push(AffinityTerm {
            namespace_selector: Some(app("x")),
            ..pod_term("db", ZONE)
        });
    };
    assert_eq!(cause(roaming).unwrap(), "unlisted Namespaces");
}
