//! A server that throttles, loses answers, lags, and tells another time.

use std::time::{Duration, Instant};

use remuda_core::step::ClusterStep;
use remuda_core::time::Time;
use remuda_engine::{Cluster, Fault, ObjectKind, Objects, Reread};
use remuda_k8s::Connection;
use remuda_testbed::{Gateway, Kind, Trouble, build};

use crate::support::{Bed, bed, draining, edit, eviction, node, pod, take};

fn through_gateway(bed: &Bed) -> (Gateway, Connection) {
    let gateway = Gateway::start(bed.api(), bed.plane.dir());
    let connection = Connection::open(Some(&gateway.kubeconfig()), None).unwrap();
    (gateway, connection)
}

#[test]
fn a_write_with_no_answer_shows_although_the_watches_are_silent() {
    let bed = bed();
    let (api, (gateway, connection)) = (bed.api(), through_gateway(&bed));
    let target = api.create(&build::node("unanswered").build());
    let evicted = api.create(&build::pod("unanswered").on_node("unanswered").build());
    gateway
        .inject(|it| if it.is_watch() { Some(Trouble::Silence) } else { it.is_write().then_some(Trouble::LoseAnswer) });
    let mut live = connection.watch().unwrap();
    for step in [edit(&target, &[draining()]), ClusterStep::Evict(eviction(&evicted))] {
        assert!(matches!(take(&mut live, step), Err(Fault::Transient(_))));
    }
    live.refresh().unwrap();
    assert!(node(live.state(), "unanswered").unwrap().unschedulable);
    assert!(pod(live.state(), &evicted).is_none_or(|it| it.deleted_by.is_some()));
}

#[test]
fn a_reread_finds_what_silent_watches_keep_back() {
    let bed = bed();
    let (api, (gateway, connection)) = (bed.api(), through_gateway(&bed));
    gateway.inject(|it| it.is_watch().then_some(Trouble::Silence));
    let mut live = connection.watch().unwrap();
    api.create(&build::node("reread").build());
    let late = api.create(&build::pod("reread").on_node("reread").build());
    _ = live.refresh();
    assert!(node(live.state(), "reread").is_none());
    live.reread(Reread::NewNodes).unwrap();
    assert!(node(live.state(), "reread").is_some() && pod(live.state(), &late).is_none());
    api.cordon("reread", true);
    live.reread(Reread::Nodes(&["reread".to_owned()])).unwrap();
    assert!(node(live.state(), "reread").unwrap().unschedulable && pod(live.state(), &late).is_some());
}

#[test]
fn a_read_waits_as_long_as_it_is_told_and_a_write_is_not_repeated() {
    let bed = bed();
    let (gateway, connection) = through_gateway(&bed);
    let target = bed.api().create(&build::node("throttled").build());
    let mut troubles = vec![Trouble::Status(503), Trouble::Throttle];
    gateway.inject(move |it| if it.path.starts_with("/api/v1/nodes?") { troubles.pop() } else { None });
    let began = Instant::now();
    let mut live = connection.watch().unwrap();
    assert!(began.elapsed() >= Duration::from_secs(1) && node(live.state(), "throttled").is_some());

    gateway.inject(|it| it.is_write().then_some(Trouble::Status(503)));
    assert!(matches!(take(&mut live, edit(&target, &[draining()])), Err(Fault::Transient(_))));
    assert_eq!(gateway.visits().iter().filter(|it| it.is_write()).count(), 1);
}

#[test]
fn rejected_credentials_are_fetched_again() {
    let bed = bed();
    let (gateway, connection) = through_gateway(&bed);
    gateway.expire_token();
    assert!(connection.read().unwrap().notes.is_empty());
    gateway.inject(|_| Some(Trouble::Status(401)));
    assert!(matches!(connection.read(), Err(Fault::Fatal(why)) if why.contains("log in again")));
}

#[test]
fn a_run_takes_its_time_from_the_server_once() {
    let bed = bed();
    let (gateway, connection) = through_gateway(&bed);
    gateway.set_date("Sun, 09 Sep 2001 01:46:40 GMT");
    let mut live = connection.watch().unwrap();
    gateway.set_date("Mon, 10 Sep 2001 01:46:40 GMT");
    live.reread(Reread::NewNodes).unwrap();
    let then = Time(1_000_000_000_000);
    assert!((then..then + Duration::from_secs(3600)).contains(&live.now()), "{:?}", live.now());
}

#[test]
fn a_stray_404_makes_no_kind_empty_and_no_object_gone() {
    let bed = bed();
    let (gateway, connection) = through_gateway(&bed);
    let (objects, kind) = (connection.objects(), ObjectKind { group: "apps", name: "Deployment" });
    let deployment = bed.api().create(&build::deployment("stray", 0).build());
    gateway.inject(|it| it.path.starts_with("/apis/apps").then_some(Trouble::Status(404)));
    assert!(matches!(objects.list(kind, "default"), Err(Fault::Transient(_))));
    gateway.inject(|it| it.is_write().then_some(Trouble::Status(404)));
    assert!(objects.list(kind, "default").unwrap().iter().any(|it| it["metadata"]["name"] == "stray"));
    assert!(objects.delete(&deployment).is_err() && bed.api().get(Kind::DEPLOYMENT, "stray").is_some());
    assert_eq!(objects.list(ObjectKind { group: "absent.example.com", name: "Thing" }, ""), Ok(Vec::new()));
}
