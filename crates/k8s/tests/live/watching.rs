//! Watches: what they show, and what happens when they break.

use remuda_engine::{Cluster, Fault};
use remuda_k8s::LiveCluster;
use remuda_model::record::Record;
use remuda_objects::record_config_map;
use remuda_testbed::{Kind, PATIENCE, build, wait_for};

use crate::proxy::Proxy;
use crate::support::{bed, node, pod, see};

fn wait_until_broken(live: &mut LiveCluster) -> String {
    match wait_for("a refresh fails", PATIENCE, || live.refresh().err()) {
        Fault::Transient(why) => why,
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_state_follows_the_cluster() {
    let bed = bed();
    let api = bed.api();
    let mut live = bed.connect().watch().unwrap();
    assert!(live.state().live && live.notes().is_empty());
    api.create(&build::node("follow").build());
    api.create(&build::deployment("follow", 2).on_node("follow").build());
    api.create(&build::budget("follow").max_unavailable(1).build());
    api.create(&record_config_map(&Record::new("follow")));
    see(&mut live, "the budget has room", |state| {
        let Some((id, entry)) = state
            .budgets()
            .find(|(_, entry)| entry.budget.name == "follow")
        else {
            return false;
        };
        let by_status = entry
            .budget
            .status
            .as_ref()
            .map(|status| status.disruptions_allowed);
        state.allowance(id).disruptions == 1
            && by_status == Some(1)
            && state.records.contains_key("follow")
    });

    let pods = api.select(Kind::POD, "app=follow");
    api.delete(Kind::DEPLOYMENT, "follow");
    api.delete(Kind::CONFIG_MAP, "kube-system/remuda-follow");
    see(&mut live, "they are gone", |state| {
        pods.iter().all(|each| pod(state, each).is_none()) && !state.records.contains_key("follow")
    });
}

#[test]
fn a_broken_watch_is_transient_and_is_caught_up_whole() {
    let bed = bed();
    let api = bed.api();
    let proxy = Proxy::to(bed.plane.url());
    api.create(&build::node("cut-old").build());
    let mut live = bed.connect_at(&proxy.url()).watch().unwrap();
    proxy.cut();
    wait_until_broken(&mut live);
    api.delete(Kind::NODE, "cut-old");
    api.create(&build::node("cut-new").build());
    assert!(live.refresh().is_err() && node(live.state(), "cut-old").is_some());

    proxy.restore();
    see(&mut live, "the watches are back", |_| true);
    assert!(node(live.state(), "cut-old").is_none() && node(live.state(), "cut-new").is_some());
    api.cordon("cut-new", true);
    see(&mut live, "events come again", |state| {
        node(state, "cut-new").is_some_and(|node| node.unschedulable)
    });
}

#[test]
fn a_dead_connection_is_noticed_and_a_live_one_is_renewed() {
    let bed = bed();
    let proxy = Proxy::to(bed.plane.url());
    let mut quiet = bed.connect().watch().unwrap();
    let mut dead = bed.connect_at(&proxy.url()).watch().unwrap();
    proxy.silence();
    bed.api().create(&build::node("unheard").build());
    let why = wait_until_broken(&mut dead);
    assert!(
        why.starts_with("cannot ") && node(dead.state(), "unheard").is_none(),
        "{why}"
    );
    proxy.restore();
    see(&mut dead, "the news gets through", |state| {
        node(state, "unheard").is_some()
    });

    bed.api().cordon("unheard", true);
    see(&mut quiet, "a renewed watch works", |state| {
        node(state, "unheard").is_some_and(|node| node.unschedulable)
    });
}
