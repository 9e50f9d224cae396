//! A server that throttles, loses answers, lags, and tells another time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use remuda_engine::{Cluster, Fault, Fence, ObjectKind, Objects, Reread, catch_up, store};
use remuda_k8s::Connection;
use remuda_model::record::Record;
use remuda_model::step::ClusterStep;
use remuda_model::time::Time;
use remuda_testbed::{Gateway, Kind, PATIENCE, Trouble, Visit, build, object, wait_until};
use serde_json::json;

use crate::support::{Bed, bed, draining, edit, eviction, node, pod, see, take};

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
    gateway.inject(|visit| {
        if visit.is_watch() {
            Some(Trouble::Silence)
        } else {
            visit.is_write().then_some(Trouble::LoseAnswer)
        }
    });
    let mut live = connection.watch().unwrap();
    for step in [
        edit(&target, &[draining()]),
        ClusterStep::Evict(eviction(&evicted)),
    ] {
        assert!(matches!(take(&mut live, step), Err(Fault::Transient(_))));
    }
    live.refresh().unwrap();
    assert!(node(live.state(), "unanswered").unwrap().unschedulable);
    assert!(pod(live.state(), &evicted).is_none_or(|pod| pod.deleted_by.is_some()));
}

#[test]
fn a_reread_finds_what_silent_watches_keep_back() {
    let bed = bed();
    let (api, (gateway, connection)) = (bed.api(), through_gateway(&bed));
    gateway.inject(|visit| visit.is_watch().then_some(Trouble::Silence));
    let mut live = connection.watch().unwrap();
    api.create(&build::node("reread").build());
    let late = api.create(&build::pod("reread").on_node("reread").build());
    _ = live.refresh();
    assert!(node(live.state(), "reread").is_none());
    live.reread(Reread::NewNodes).unwrap();
    assert!(node(live.state(), "reread").is_some() && pod(live.state(), &late).is_none());
    api.cordon("reread", true);
    live.reread(Reread::Nodes(&["reread".to_owned()])).unwrap();
    assert!(
        node(live.state(), "reread").unwrap().unschedulable && pod(live.state(), &late).is_some()
    );
}

/// Gives the requests that `is_meant` picks these troubles in turn, and then none.
fn in_turn(gateway: &Gateway, is_meant: fn(&Visit) -> bool, troubles: &[Trouble]) {
    let mut troubles = VecDeque::from(troubles.to_vec());
    gateway.inject(move |visit| {
        if is_meant(visit) {
            troubles.pop_front()
        } else {
            None
        }
    });
}

fn met(gateway: &Gateway, is_meant: fn(&Visit) -> bool) -> Vec<Option<Trouble>> {
    gateway
        .visits()
        .into_iter()
        .filter(is_meant)
        .map(|visit| visit.trouble)
        .collect()
}

#[test]
fn a_list_and_a_watch_outlast_throttling_errors_and_broken_connections() {
    let bed = bed();
    let troubles = [Trouble::Throttle, Trouble::Status(503), Trouble::LoseAnswer];
    let of_nodes: [fn(&Visit) -> bool; 2] = [
        |visit| visit.path.starts_with("/api/v1/nodes?&limit"),
        |visit| visit.path.starts_with("/api/v1/nodes?&watch"),
    ];
    for is_meant in of_nodes {
        let (gateway, connection) = through_gateway(&bed);
        in_turn(&gateway, is_meant, &troubles);
        let began = Instant::now();
        connection.watch().unwrap();
        assert!(
            began.elapsed() >= Duration::from_secs(1),
            "it did not wait as long as it was told"
        );
        assert_eq!(met(&gateway, is_meant)[..3], troubles.clone().map(Some));
    }
}

#[test]
fn a_throttled_write_is_repeated_and_one_that_may_have_landed_is_not() {
    let bed = bed();
    let (gateway, connection) = through_gateway(&bed);
    let target = bed.api().create(&build::node("throttled").build());
    let mut live = connection.watch().unwrap();
    in_turn(
        &gateway,
        Visit::is_write,
        &[Trouble::Throttle, Trouble::Status(503)],
    );
    assert!(matches!(
        take(&mut live, edit(&target, &[draining()])),
        Err(Fault::Transient(_))
    ));
    assert_eq!(
        met(&gateway, Visit::is_write),
        [Some(Trouble::Throttle), Some(Trouble::Status(503))]
    );
}

#[test]
fn a_throttled_write_is_not_repeated_past_a_fence_that_has_closed() {
    let bed = bed();
    let (gateway, connection) = through_gateway(&bed);
    let objects = connection.objects();
    let is_lost = Arc::new(AtomicBool::new(false));
    let deployment = bed.api().create(&build::deployment("fenced", 0).build());
    let seen = Arc::clone(&is_lost);
    objects.guard(Fence::new(move || {
        if seen.load(SeqCst) {
            Err(Fault::LeaseLost("taken".into()))
        } else {
            Ok(())
        }
    }));
    gateway.inject(move |visit| {
        (visit.is_write() && !is_lost.swap(true, SeqCst)).then_some(Trouble::Throttle)
    });
    assert!(matches!(
        objects.delete(&deployment),
        Err(Fault::LeaseLost(_))
    ));
    assert_eq!(met(&gateway, Visit::is_write), [Some(Trouble::Throttle)]);
}

#[test]
fn a_lease_and_a_record_whose_answers_are_lost_count_as_written_once() {
    let bed = bed();
    let (gateway, connection) = through_gateway(&bed);
    in_turn(
        &gateway,
        Visit::is_write,
        &[Trouble::Status(500), Trouble::LoseAnswer],
    );
    drop(
        connection
            .lease("unanswered", |holder, _| panic!("waited for {holder}"))
            .unwrap(),
    );

    in_turn(
        &gateway,
        Visit::is_write,
        &[Trouble::LoseAnswer, Trouble::Status(500)],
    );
    let raise = || {
        connection.edit_record::<Fault>("unanswered", |found| {
            let record = found.unwrap_or(Record::new("unanswered"));
            Ok(Record {
                revision: record.revision + 1,
                ..record
            })
        })
    };
    assert_eq!(raise().unwrap().revision, 1);
    assert!(matches!(raise(), Err(Fault::Transient(_))));
    assert_eq!(raise().unwrap().revision, 2);
}

#[test]
fn objects_of_any_kind_are_listed_whole_through_short_empty_and_expired_pages() {
    let bed = bed();
    let (gateway, connection) = through_gateway(&bed);
    bed.api()
        .create(&json!({"kind": "Namespace", "metadata": {"name": "paged"}}));
    for name in ["a", "b", "c"] {
        bed.api().create(
            &json!({"kind": "ConfigMap", "metadata": {"namespace": "paged", "name": name}}),
        );
    }
    let mut pages = 0;
    gateway.inject(move |visit| {
        pages += usize::from(visit.is_later_page());
        Some(if pages == 3 && visit.is_later_page() {
            Trouble::Expire
        } else {
            Trouble::ShortPages
        })
    });
    let all = connection
        .objects()
        .list(
            ObjectKind {
                group: "",
                name: "ConfigMap",
            },
            "paged",
        )
        .unwrap();
    assert_eq!(
        Vec::from_iter(all.iter().map(object::name)),
        ["a", "b", "c"]
    );
    assert!(met(&gateway, Visit::is_later_page).contains(&Some(Trouble::Expire)));
}

#[test]
fn an_expired_watch_is_listed_again() {
    let bed = bed();
    let (gateway, connection) = through_gateway(&bed);
    // The node comes after the listing, and the watch that would have told of it never does.
    let api = bed.api().clone();
    let mut late = Some(build::node("expired").build());
    gateway.inject(move |visit| {
        let node = late.take_if(|_| visit.path.starts_with("/api/v1/nodes?&watch"))?;
        api.create(&node);
        Some(Trouble::Expire)
    });
    let mut live = connection.watch().unwrap();
    assert!(node(live.state(), "expired").is_none());
    see(&mut live, "the node shows", |state| {
        node(state, "expired").is_some()
    });
    assert!(
        met(&gateway, |visit| visit
            .path
            .starts_with("/api/v1/nodes?&limit"))
        .len()
            >= 2
    );
}

#[test]
fn a_plugin_and_a_token_file_are_asked_again_whenever_their_token_is_rejected() {
    let bed = bed();
    let gateway = Gateway::start(bed.api(), bed.plane.dir());
    let file = gateway.token_file();
    for user in [
        None,
        Some(json!({"tokenFile": file})),
        Some(json!({"tokenFile": file, "token": "outdated"})),
    ] {
        let kubeconfig =
            user.map_or_else(|| gateway.kubeconfig(), |user| gateway.kubeconfig_of(user));
        let mut connection = Connection::open(Some(&kubeconfig), None).unwrap();
        for _ in 0..2 {
            let before = gateway.rejections();
            gateway.expire_token();
            connection.refresh_version().unwrap();
            assert_eq!(gateway.rejections(), before + 1);
        }
    }
}

#[test]
fn a_passing_rejection_is_sat_out_and_a_lasting_one_is_fatal() {
    let bed = bed();
    let gateway = Gateway::start(bed.api(), bed.plane.dir());
    let token = std::fs::read_to_string(gateway.token_file()).unwrap();
    let mut connection =
        Connection::open(Some(&gateway.kubeconfig_of(json!({"token": token}))), None).unwrap();
    in_turn(&gateway, |_| true, &[Trouble::Status(401)]);
    connection.refresh_version().unwrap();
    gateway.expire_token();
    assert!(
        matches!(connection.refresh_version(), Err(Fault::Fatal(why)) if why.contains("log in again"))
    );
}

#[test]
fn a_lease_is_dated_and_judged_by_the_servers_clock() {
    let bed = bed();
    let (gateway, connection) = through_gateway(&bed);
    gateway.set_date("Sun, 09 Sep 2001 01:46:40 GMT");
    let lease = connection.lease("dated", |_, _| false).unwrap();
    assert_eq!(
        connection.lease_holder("dated").unwrap().as_deref(),
        Some(lease.holder())
    );
    let stored = bed.api().get(Kind::LEASE, "kube-system/dated").unwrap();
    assert!(
        object::text(&stored["spec"]["renewTime"]).starts_with("2001-"),
        "{stored}"
    );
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
    assert!(
        (then..then + Duration::from_secs(3600)).contains(&live.now()),
        "{:?}",
        live.now()
    );
}

#[test]
fn a_stray_404_makes_no_kind_empty_and_no_object_gone() {
    let bed = bed();
    let (gateway, connection) = through_gateway(&bed);
    let objects = connection.objects();
    let kind = ObjectKind {
        group: "apps",
        name: "Deployment",
    };
    let deployment = bed.api().create(&build::deployment("stray", 0).build());
    gateway.inject(|visit| {
        visit
            .path
            .starts_with("/apis/apps")
            .then_some(Trouble::Status(404))
    });
    assert!(matches!(
        objects.list(kind, "default"),
        Err(Fault::Transient(_))
    ));
    gateway.inject(|visit| visit.is_write().then_some(Trouble::Status(404)));
    assert!(
        objects
            .list(kind, "default")
            .unwrap()
            .iter()
            .any(|object| object["metadata"]["name"] == "stray")
    );
    assert!(
        objects.delete(&deployment).is_err() && bed.api().get(Kind::DEPLOYMENT, "stray").is_some()
    );
    assert_eq!(
        objects.list(
            ObjectKind {
                group: "absent.example.com",
                name: "Thing"
            },
            ""
        ),
        Ok(Vec::new())
    );
}

#[test]
fn a_watch_that_fails_as_it_starts_calls_for_a_new_list() {
    let bed = bed();
    let of_records: fn(&Visit) -> bool =
        |visit| visit.is_watch() && visit.path.contains("/configmaps");
    // In the stream, as the answer's status, and for longer than one request is repeated.
    for troubles in [
        vec![Trouble::Expire; 3],
        vec![Trouble::Status(410)],
        vec![Trouble::Status(503); 7],
    ] {
        let (gateway, connection) = through_gateway(&bed);
        in_turn(&gateway, of_records, &troubles);
        let mut live = connection.watch().unwrap();
        if troubles[0] == Trouble::Expire {
            wait_until("the expiry is seen", PATIENCE, || live.refresh().is_err());
        }
        catch_up(&mut live).unwrap();
        let lists = gateway
            .visits()
            .into_iter()
            .filter(|visit| visit.path.contains("/configmaps") && !visit.is_watch());
        assert!(lists.count() > 1, "{troubles:?}");
    }
}

#[test]
fn a_first_reading_outlasts_passing_faults() {
    let bed = bed();
    for troubles in [vec![Trouble::Status(408)], vec![Trouble::Status(500); 7]] {
        let (gateway, connection) = through_gateway(&bed);
        in_turn(
            &gateway,
            |visit| visit.path.starts_with("/api/v1/nodes?&limit"),
            &troubles,
        );
        connection.read().unwrap();
    }
}

#[test]
fn the_first_write_of_a_record_outlasts_passing_faults() {
    let bed = bed();
    let (gateway, connection) = through_gateway(&bed);
    let mut live = connection.watch().unwrap();
    let record = Record::new("first-write");
    in_turn(
        &gateway,
        Visit::is_write,
        &[Trouble::Status(500), Trouble::Status(503)],
    );
    store(&mut live, &record, &|| false).unwrap();
    assert_eq!(live.state().records["first-write"], record);
}

#[test]
fn objects_are_not_written_once_their_lease_is_lost() {
    let bed = bed();
    let objects = bed.connect().objects();
    let node = bed.api().create(&build::node("leased").build());
    let fence = objects
        .lease("remuda.cluster.test.lost", &mut |_, _| {})
        .unwrap();
    objects.guard(fence.clone());
    bed.api()
        .delete(Kind::LEASE, "kube-system/remuda.cluster.test.lost");
    wait_until("the loss is seen", PATIENCE, || fence.check().is_err());
    assert!(matches!(objects.delete(&node), Err(Fault::LeaseLost(_))));
    assert!(bed.api().get(Kind::NODE, "leased").is_some());
}

#[test]
fn the_fleet_watch_brings_changes_and_pauses_between_watches_that_end_at_once() {
    let bed = bed();
    let kind = Kind {
        api_version: "remuda.dev/v1",
        name: "Fleet",
        plural: "fleets",
        namespaced: true,
    };
    bed.api().define(&[kind]);
    let (gateway, connection) = through_gateway(&bed);
    let watches = || {
        gateway
            .visits()
            .iter()
            .filter(|visit| visit.is_watch())
            .count()
    };
    let mut fleets = connection.fleets();
    wait_until("it watches", PATIENCE, || watches() == 1);
    let fleet =
        json!({"apiVersion": kind.api_version, "kind": "Fleet", "metadata": {"name": "seen"}});
    bed.api()
        .send("POST", &kind.collection(Some("default")), &fleet)
        .unwrap();
    wait_until("the Fleet shows", PATIENCE, || {
        let listed = remuda_engine::FleetResources::changed(&mut fleets, Duration::ZERO);
        listed.is_some_and(|listed| {
            listed
                .unwrap()
                .iter()
                .any(|fleet| object::name(fleet) == "seen")
        })
    });
    drop(fleets);

    gateway.inject(|_| Some(Trouble::EndWatch));
    let before = watches();
    let start = Instant::now();
    let _fleets = connection.fleets();
    wait_until("it has tried again", PATIENCE, || watches() >= before + 6);
    assert!(start.elapsed() >= Duration::from_secs(1));
}
