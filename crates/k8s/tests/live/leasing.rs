//! The Lease: one writer, a dead holder, a live one, and losing it.

use remuda_engine::{Cluster, Fault};
use remuda_k8s::{Connection, Lease};
use remuda_model::record::Record;
use remuda_testbed::object::is_cordoned;
use remuda_testbed::{Kind, PATIENCE, build, wait_for, wait_until};
use serde_json::json;

use crate::proxy::Proxy;
use crate::support::{bed, draining, edit, see, take};

fn take_free(connection: &Connection, name: &str) -> Lease {
    connection
        .lease(name, |holder, _| panic!("waited for {holder}"))
        .unwrap()
}

#[test]
fn a_live_holder_keeps_the_lease_until_it_ends() {
    let bed = bed();
    let first = bed.connect();
    let second = bed.connect();
    assert_eq!(second.lease_holder("alive"), Ok(None));
    let lease = take_free(&first, "alive");
    assert!(
        lease
            .holder()
            .ends_with(&format!("(pid {})", std::process::id()))
    );
    assert_eq!(
        second.lease_holder("alive").unwrap().as_deref(),
        Some(lease.holder())
    );

    assert!(matches!(
        second.lease("alive", |_, _| false),
        Err(Fault::Conflict(_))
    ));
    let refused = second.lease("alive", |holder, _| holder == lease.holder());
    assert!(
        matches!(&refused, Err(Fault::Fatal(text)) if text.contains(lease.holder())),
        "{refused:?}"
    );

    drop(lease);
    assert_eq!(second.lease_holder("alive"), Ok(None));
    take_free(&second, "alive").check().unwrap();
}

#[test]
fn a_dead_holder_is_waited_out_whatever_its_clock_said() {
    let bed = bed();
    let connection = bed.connect();
    for (name, year, shown) in [("behind", 2001, None), ("ahead", 2999, Some("ghost"))] {
        let renewed = format!("{year}-01-01T00:00:00.000000Z");
        let spec =
            json!({"holderIdentity": "ghost", "leaseDurationSeconds": 2, "renewTime": renewed});
        bed.api()
            .create(&json!({"kind": "Lease", "metadata": {"namespace": "kube-system", "name": name}, "spec": spec}));
        assert_eq!(connection.lease_holder(name).unwrap().as_deref(), shown);
        let mut waits = Vec::new();
        let on_wait = |holder: &str, left| {
            waits.push(left);
            holder == "ghost"
        };
        let lease = connection.lease(name, on_wait).unwrap();
        assert!(!waits.is_empty() && waits.is_sorted_by(|earlier, later| earlier > later));
        let spec = &bed
            .api()
            .get(Kind::LEASE, &format!("kube-system/{name}"))
            .unwrap()["spec"];
        assert_eq!(
            (&spec["holderIdentity"], &spec["leaseDurationSeconds"]),
            (&json!(lease.holder()), &json!(15))
        );
    }
}

#[test]
fn of_many_who_race_one_wins() {
    let bed = bed();
    let connection = bed.connect();
    let results: Vec<_> = std::thread::scope(|scope| {
        let racers: Vec<_> = (0..8)
            .map(|_| scope.spawn(|| connection.lease("race", |_, _| false)))
            .collect();
        racers
            .into_iter()
            .map(|racer| racer.join().unwrap())
            .collect()
    });
    assert_eq!(
        results.iter().filter(|result| result.is_ok()).count(),
        1,
        "{results:?}"
    );
}

#[test]
fn a_holder_that_was_replaced_writes_nothing_more() {
    let bed = bed();
    let connection = bed.connect();
    let node = bed.api().create(&build::node("usurped").build());
    let mut live = connection.watch().unwrap();
    live.guard(take_free(&connection, "usurped"));
    bed.api().patch(
        Kind::LEASE,
        "kube-system/usurped",
        &json!({"spec": {"holderIdentity": "rival"}}),
    );
    let lost = Fault::LeaseLost("the Lease kube-system/usurped was taken by rival".to_owned());
    wait_until("the loss is noticed", PATIENCE, || {
        live.refresh().as_ref() == Err(&lost)
    });
    assert_eq!(
        take(&mut live, edit(&node, &[draining()])),
        Err(lost.clone())
    );
    assert_eq!(live.save(&Record::new("usurped")), Err(lost));
    drop(live);
    assert!(!is_cordoned(&bed.api().get(Kind::NODE, "usurped").unwrap()));
    assert_eq!(
        bed.api().get(Kind::LEASE, "kube-system/usurped").unwrap()["spec"]["holderIdentity"],
        "rival"
    );
}

#[test]
fn an_outage_that_ends_with_the_lease_still_ours_is_transient() {
    let bed = bed();
    let proxy = Proxy::to(bed.plane.url());
    let node = bed.api().create(&build::node("outage").build());
    let connection = bed.connect_at(&proxy.url());
    let mut live = connection.watch().unwrap();
    live.guard(take_free(&connection, "outage"));
    proxy.cut();
    wait_for("writes are held back", PATIENCE, || {
        match take(&mut live, edit(&node, &[draining()])) {
            Err(Fault::Transient(why)) => why.contains("has not been renewed").then_some(()),
            other => panic!("{other:?}"),
        }
    });
    proxy.restore();
    see(&mut live, "all is well again", |_| true);
    take(&mut live, edit(&node, &[draining()])).unwrap();
}
