//! Rollouts through proxies that misbehave, and beside a second writer.

use std::collections::BTreeSet;
use std::sync::mpsc;

use remuda_testbed::object::{self, is_cordoned};
use remuda_testbed::{Fault, Gateway, JoinerOptions, Kind, Observer, Trouble, Visit, build};
use serde_json::{Value, json};

use crate::run::{Run, signal};
use crate::site::{APPLY, Site, deploy, pool, unhurried_pods};

/// A pool of three, with pods on it.
struct Shop {
    site: Site,
    pool: Value,
}

impl Shop {
    fn open() -> Shop {
        let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
        let pool = pool(&seeded, "asg", 3);
        site.write(&[&pool]);
        site.run(APPLY).exits(0);
        deploy(site.api(), "web", 6);
        Shop { site, pool }
    }

    /// Edits the file so that every machine must be replaced, and starts to observe.
    fn outdate(&mut self, disk: u32) -> Observer {
        self.pool["disk"] = json!({"sizeGiB": disk});
        self.site.write(&[&self.pool]);
        self.site.observe()
    }

    fn apply_through(&self, gateway: &Gateway) -> Run {
        Run::start(self.site.command(APPLY).env("KUBECONFIG", gateway.kubeconfig()))
    }

    /// Nothing was lost, doubled or left behind.
    #[track_caller]
    fn assert_replaced_once(&self, observer: Observer) {
        let report = observer.finish();
        report.assert_safe();
        assert_eq!((report.launched.len(), report.peak_live_instances, report.lowest_ready_nodes), (3, 4, 3));
        self.site.assert_settled(3);
        self.site.api().wait_for_ready_pods("app=web", 6);
    }

    fn cordoned(&self) -> Vec<String> {
        self.site.api().list(Kind::NODE).iter().filter(|it| is_cordoned(it)).map(object::key).collect()
    }
}

/// Every kind of request meets each of its troubles in turn.
fn unreliable() -> impl FnMut(&Visit) -> Option<Trouble> {
    let (mut writes, mut watches, mut reads) = (0, 0, 0);
    move |visit| {
        let turn = |count: &mut usize, every: usize, troubles: &[Trouble]| {
            *count += 1;
            count.is_multiple_of(every).then(|| troubles[*count / every % troubles.len()].clone())
        };
        if visit.is_write() {
            turn(&mut writes, 3, &[Trouble::Throttle, Trouble::LoseAnswer, Trouble::Status(500)])
        } else if visit.is_watch() {
            turn(&mut watches, 4, &[Trouble::Expire, Trouble::Status(503), Trouble::Expire])
        } else {
            turn(&mut reads, 11, &[Trouble::Status(502), Trouble::Throttle]).or(Some(Trouble::ShortPages))
        }
    }
}

#[test]
fn a_rollout_outlasts_failing_servers_and_expiring_credentials() {
    let mut shop = Shop::open();
    let mut server = shop.site.plane.spare_server();
    let (gateway, observer) = (Gateway::start(server.api(), shop.site.plane.dir()), shop.outdate(80));
    let (api, front) = (shop.site.api(), shop.site.front.as_ref().unwrap());
    let theirs = object::key(&api.list(Kind::NODE)[2]);
    api.cordon(&theirs, true);

    // AWS's credentials cannot be renewed from inside, so that run ends. It lifts its own cordons, and no other.
    let mut run = shop.apply_through(&gateway);
    run.expect("cordoned");
    let expired = Fault::Error { status: 403, code: "ExpiredToken".into(), message: "It has expired".into() };
    front.inject("*", expired);
    let stopped = run.finish().exits(1);
    assert!(stopped.stdout.contains("credentials have expired"), "{}", stopped.stdout);
    assert_eq!(shop.cordoned(), [theirs]);

    front.clear_faults();
    front.inject("*", Fault::SparsePages(2));
    let mut run = shop.apply_through(&gateway);
    run.expect("cordoned");
    gateway.inject(unreliable());
    for action in ["SetDesiredCapacity", "TerminateInstanceInAutoScalingGroup", "DeleteAutoScalingGroup"] {
        front.inject_times(action, Fault::Throttle, 1);
        front.inject_times(action, Fault::FailAfterEffect, 1);
    }
    run.expect("node-deleted");
    gateway.expire_token();
    run.expect("launching");
    server.restart();
    let mut ended = run.finish();
    // On a busy machine the server can take longer to start than a Lease may go unrenewed.
    if ended.stdout.contains("the Lease has not been renewed") && ended.code != Some(0) {
        ended = shop.site.run(APPLY);
    }
    ended.exits(0);

    let met: BTreeSet<_> =
        gateway.visits().iter().filter_map(|it| Some(format!("{:?}", it.trouble.as_ref()?))).collect();
    assert!(
        ["Expire", "LoseAnswer", "ShortPages", "Status(500)", "Throttle"].iter().all(|it| met.contains(*it)),
        "{met:?}"
    );
    front.clear_faults();
    shop.site.shorten_lease();
    shop.assert_replaced_once(observer);
}

#[test]
fn of_two_writers_one_acts_and_no_stale_view_is_acted_on() {
    let mut shop = Shop::open();
    two_applies_start_together(&mut shop);
    a_stopped_run_wakes_after_another_has_finished(&mut shop);
    a_pod_lands_that_no_watch_shows(&shop);
}

fn two_applies_start_together(shop: &mut Shop) {
    let observer = shop.outdate(80);
    let runs = [(); 2].map(|()| shop.site.spawn(APPLY)).map(Run::finish);
    let [idle, busy] = if runs[0].events("launching").is_empty() { [0, 1] } else { [1, 0] }.map(|it| &runs[it]);
    assert_eq!((busy.code, idle.events("evicted").len(), idle.events("launching").len()), (Some(0), 0, 0));
    assert!(idle.code == Some(0) || idle.stderr.contains("another run"), "{}", idle.stderr);
    shop.assert_replaced_once(observer);
}

/// It is stopped in the middle of a step, with the size of a new group still to be written.
fn a_stopped_run_wakes_after_another_has_finished(shop: &mut Shop) {
    let (gateway, observer) = (Gateway::start(shop.site.api(), shop.site.plane.dir()), shop.outdate(90));
    let (front, (stopped, has_stopped)) = (shop.site.front.as_ref().unwrap(), mpsc::channel());
    let sleeper = shop.apply_through(&gateway);
    let mut id = Some(sleeper.id());
    front.before_answers(move |call| {
        if let Some(id) = id.take_if(|_| call.action == "SuspendProcesses") {
            signal(id, "STOP");
            stopped.send(()).unwrap();
        }
    });
    has_stopped.recv_timeout(remuda_testbed::PATIENCE).unwrap();
    shop.site.run(APPLY).exits(0).says("holds the Lease");

    // A write to the Lease is conditional, and may have been on its way.
    let is_change = |it: &&Visit| it.is_write() && !it.path.contains("/leases");
    let writes = || (front.writes().len(), gateway.visits().iter().filter(is_change).count());
    let before = writes();
    signal(sleeper.id(), "CONT");
    assert!(sleeper.finish().exits(1).stdout.contains("Lease"));
    assert_eq!(writes(), before);
    shop.assert_replaced_once(observer);
}

fn a_pod_lands_that_no_watch_shows(shop: &Shop) {
    let (api, gateway) = (shop.site.api(), Gateway::start(shop.site.api(), shop.site.plane.dir()));
    api.create(&build::node("empty").build());
    // The pod is bound just before the cordon, and after the listing.
    let (server, mut late) = (api.clone(), Some(build::pod("late").on_node("empty").build()));
    gateway.inject(move |visit| {
        late.take_if(|_| visit.is_write() && visit.path.contains("/nodes/")).map(|pod| server.create(&pod));
        (visit.is_watch() && visit.path.contains("/pods")).then_some(Trouble::Silence)
    });
    let mut command = shop.site.command("drain empty --yes --timeout 3s -o json");
    let ended = Run::start(command.env("KUBECONFIG", gateway.kubeconfig())).finish().exits(3);
    assert!(ended.stdout.contains("default/late") && ended.events("drained").is_empty(), "{}", ended.stdout);
}
