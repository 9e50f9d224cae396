//! Rollouts through proxies that misbehave, and beside a second writer.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use remuda_testbed::object::{self, is_cordoned};
use remuda_testbed::{
    Fault, Gateway, JoinerOptions, Kind, Observer, PATIENCE, Trouble, Visit, annotation, build,
    wait_until,
};
use serde_json::{Value, json};

use crate::run::{Ended, Run, signal};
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
        self.start_through(gateway, APPLY)
    }

    fn start_through(&self, gateway: &Gateway, arguments: &str) -> Run {
        Run::start(
            self.site
                .command(arguments)
                .env("KUBECONFIG", gateway.kubeconfig()),
        )
    }

    fn gateway(&self) -> Gateway {
        Gateway::start(self.site.api(), self.site.plane.dir())
    }

    /// Nothing was lost, doubled or left behind.
    #[track_caller]
    fn assert_replaced_once(&self, observer: Observer) {
        let report = observer.finish();
        report.assert_safe();
        assert_eq!(
            (
                report.launched.len(),
                report.peak_live_instances,
                report.lowest_ready_nodes
            ),
            (3, 4, 3)
        );
        self.site.assert_settled(3);
        self.site.api().wait_for_ready_pods("app=web", 6);
    }

    fn cordoned(&self) -> Vec<String> {
        self.site
            .api()
            .list(Kind::NODE)
            .iter()
            .filter(|node| is_cordoned(node))
            .map(object::key)
            .collect()
    }
}

/// What a request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Errand {
    Read,
    Watch,
    Lease,
    Record,
    Node,
    Eviction,
}

impl Errand {
    const ALL: [Errand; 6] = [
        Self::Read,
        Self::Watch,
        Self::Lease,
        Self::Record,
        Self::Node,
        Self::Eviction,
    ];

    fn of(visit: &Visit) -> Errand {
        match &visit.path {
            _ if visit.is_watch() => Errand::Watch,
            _ if !visit.is_write() => Errand::Read,
            path if path.contains("/leases") => Errand::Lease,
            path if path.contains("/configmaps") => Errand::Record,
            path if path.ends_with("/eviction") => Errand::Eviction,
            _ => Errand::Node,
        }
    }

    /// One request in so many meets a trouble, and these take turns.
    fn troubles(self) -> (usize, [Trouble; 3]) {
        match self {
            Errand::Read => (11, [Trouble::Echo, Trouble::Throttle, Trouble::LoseAnswer]),
            Errand::Watch => (
                5,
                [Trouble::Expire, Trouble::Status(503), Trouble::Throttle],
            ),
            Errand::Record => (
                1,
                [Trouble::LoseAnswer, Trouble::Throttle, Trouble::Status(500)],
            ),
            _ => (
                2,
                [Trouble::LoseAnswer, Trouble::Throttle, Trouble::Status(500)],
            ),
        }
    }
}

/// Each errand meets its troubles from its first request on, in three rounds. Lists come in short and empty pages.
fn unreliable() -> impl FnMut(&Visit) -> Option<Trouble> {
    let mut counts = BTreeMap::new();
    let mut has_expired = false;
    move |visit| {
        if visit.is_later_page() && !std::mem::replace(&mut has_expired, true) {
            return Some(Trouble::Expire);
        }
        let errand = Errand::of(visit);
        let ((every, troubles), count) =
            (errand.troubles(), counts.entry(errand).or_insert(0_usize));
        let turn = *count / every;
        let is_due = count.is_multiple_of(every);
        *count += 1;
        Some(if is_due && turn < 9 {
            troubles[turn % 3].clone()
        } else {
            Trouble::ShortPages
        })
    }
}

#[track_caller]
fn assert_no_secret(ended: &Ended) {
    assert!(!ended.stdout.contains(Gateway::SECRET) && !ended.stderr.contains(Gateway::SECRET));
}

#[test]
fn a_rollout_outlasts_failing_servers_and_expiring_credentials() {
    let mut shop = Shop::open();
    let mut server = shop.site.plane.spare_server();
    let gateway = Gateway::start(server.api(), shop.site.plane.dir());
    let observer = shop.outdate(80);
    let api = shop.site.api();
    let front = shop.site.front.as_ref().unwrap();
    let theirs = object::key(&api.list(Kind::NODE)[2]);
    api.cordon(&theirs, true);
    gateway.inject(unreliable());

    // AWS's credentials cannot be renewed from inside, so that run ends. It lifts its own cordons, and no other.
    let mut run = shop.apply_through(&gateway);
    run.expect("cordoned");
    let expired = Fault::Error {
        status: 403,
        code: "ExpiredToken".into(),
        message: "It has expired".into(),
    };
    front.inject("*", expired);
    let stopped = run.finish().exits(1);
    assert!(
        stopped.stdout.contains("credentials have expired"),
        "{}",
        stopped.stdout
    );
    assert_eq!(shop.cordoned(), [theirs]);
    assert_no_secret(&stopped);

    front.clear_faults();
    front.inject("*", Fault::SparsePages(2));
    let actions = [
        "SetDesiredCapacity",
        "TerminateInstanceInAutoScalingGroup",
        "DeleteAutoScalingGroup",
    ];
    for action in actions {
        front.inject_times(action, Fault::Throttle, 1);
        front.inject_times(action, Fault::FailAfterEffect, 1);
    }
    shop.site.shorten_lease();
    let mut run = shop.apply_through(&gateway);
    run.expect("node-deleted");
    gateway.expire_token();
    run.expect("launching");
    server.restart();
    let mut ended = run.finish();
    assert_no_secret(&ended);
    // On a busy machine the server can take longer to start than a Lease may go unrenewed.
    if ended.stdout.contains("the Lease has not been renewed") && ended.code != Some(0) {
        ended = shop.apply_through(&gateway).finish();
    }
    ended.exits(0);

    let visits = gateway.visits();
    let paging = [Trouble::ShortPages, Trouble::Expire].map(|trouble| (Errand::Read, trouble));
    for (errand, trouble) in Errand::ALL
        .into_iter()
        .flat_map(|errand| errand.troubles().1.map(|its| (errand, its)))
        .chain(paging)
    {
        let struck = visits
            .iter()
            .any(|visit| Errand::of(visit) == errand && visit.trouble.as_ref() == Some(&trouble));
        assert!(struck, "no {errand:?} met {trouble:?}");
    }
    assert!(gateway.rejections() > 0 && gateway.outages() > 0);
    for action in actions {
        assert_eq!(
            Vec::from_iter(
                front
                    .calls_of(action)
                    .iter()
                    .map(|call| call.status)
                    .filter(|status| *status != 200 && *status != 403)
                    .take(2)
            ),
            [400, 500]
        );
    }
    // The page after an empty one, and the page after a short one.
    for token in ["from-0", "from-2"] {
        assert!(
            front
                .calls()
                .iter()
                .any(|call| call.param("NextToken") == Some(token)),
            "{token}"
        );
    }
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
    ctrl_c_comes_while_a_watch_is_broken(&shop);
    no_output_shows_a_credential(&shop);
}

/// Both find the Lease free, and only then does either write it.
fn two_applies_start_together(shop: &mut Shop) {
    let observer = shop.outdate(80);
    let arrivals = Arc::new([0, 0, 0].map(AtomicUsize::new));
    let gateways = [(); 2].map(|()| {
        let gateway = shop.gateway();
        let arrivals = Arc::clone(&arrivals);
        // A write to the Lease has a short deadline, so they first meet just before it, at the reviews that follow the plan.
        let mut meetings = ["dryRun", "accessreviews", "/leases"]
            .into_iter()
            .enumerate()
            .peekable();
        gateway.inject(move |visit| {
            let (index, _) =
                meetings.next_if(|(_, path)| visit.method != "GET" && visit.path.contains(path))?;
            arrivals[index].fetch_add(1, SeqCst);
            wait_until("the other run is as far", PATIENCE, || {
                arrivals[index].load(SeqCst) == 2
            });
            None
        });
        gateway
    });
    let runs = gateways
        .each_ref()
        .map(|gateway| shop.apply_through(gateway))
        .map(Run::finish);
    let idle = usize::from(runs[0].code == Some(0));
    assert_eq!((runs[1 - idle].code, runs[idle].code), (Some(0), Some(1)));
    assert!(
        runs[idle].stderr.contains("another run"),
        "{}",
        runs[idle].stderr
    );
    let writes = Vec::from_iter(
        gateways[idle]
            .visits()
            .iter()
            .filter(|visit| visit.is_write())
            .map(Errand::of),
    );
    assert_eq!(writes, [Errand::Lease]);
    shop.assert_replaced_once(observer);
}

/// It is stopped in the middle of a step, with the size of a new group still to be written.
fn a_stopped_run_wakes_after_another_has_finished(shop: &mut Shop) {
    let gateway = shop.gateway();
    let observer = shop.outdate(90);
    let (front, (stopped, has_stopped)) = (shop.site.front.as_ref().unwrap(), mpsc::channel());
    let sleeper = shop.apply_through(&gateway);
    let mut id = Some(sleeper.id());
    front.before_answers(move |call| {
        if let Some(id) = id.take_if(|_| call.action == "SuspendProcesses") {
            signal(id, "STOP");
            stopped.send(()).unwrap();
        }
    });
    has_stopped.recv_timeout(PATIENCE).unwrap();
    shop.site.run(APPLY).exits(0).says("holds the Lease");
    let theirs = object::key(&shop.site.api().list(Kind::NODE)[0]);
    shop.site.api().cordon(&theirs, true);

    // A write to the Lease is conditional, and may have been on its way.
    let is_change = |visit: &&Visit| visit.is_write() && Errand::of(visit) != Errand::Lease;
    let writes = || {
        (
            front.writes().len(),
            gateway.visits().iter().filter(is_change).count(),
        )
    };
    let before = writes();
    signal(sleeper.id(), "CONT");
    assert!(sleeper.finish().exits(1).stdout.contains("Lease"));
    assert_eq!((writes(), shop.cordoned()), (before, vec![theirs.clone()]));
    shop.site.api().cordon(&theirs, false);
    shop.assert_replaced_once(observer);
}

fn a_pod_lands_that_no_watch_shows(shop: &Shop) {
    let api = shop.site.api();
    let gateway = shop.gateway();
    api.create(&build::node("empty").build());
    // The pod is bound just before the cordon, and after the listing.
    let server = api.clone();
    let mut late = Some(build::pod("late").on_node("empty").build());
    gateway.inject(move |visit| {
        late.take_if(|_| visit.is_write() && visit.path.contains("/nodes/"))
            .map(|pod| server.create(&pod));
        (visit.is_watch() && visit.path.contains("/pods")).then_some(Trouble::Silence)
    });
    let ended = shop
        .start_through(&gateway, "drain empty --yes --timeout 3s -o json")
        .finish()
        .exits(3);
    assert!(
        ended.stdout.contains("default/late") && ended.events("drained").is_empty(),
        "{}",
        ended.stdout
    );
}

fn ctrl_c_comes_while_a_watch_is_broken(shop: &Shop) {
    let api = shop.site.api();
    let gateway = shop.gateway();
    api.create(&build::node("held").build());
    api.create(
        &build::deployment("held", 1)
            .on_node("held")
            .annotation(annotation::NEVER_TERMINATE, "")
            .build(),
    );
    api.wait_for_ready_pods("app=held", 1);
    let mut run = shop.start_through(&gateway, "drain held --yes --allow-blocked -o json");
    run.expect("evicted");
    gateway.inject(|visit| {
        visit
            .path
            .starts_with("/api/v1/pods?")
            .then_some(Trouble::Status(503))
    });
    run.expect("retrying");
    assert_eq!(shop.cordoned(), ["held"]);

    run.interrupt();
    let failures = || {
        gateway
            .visits()
            .iter()
            .filter(|visit| visit.trouble.is_some())
            .count()
    };
    let before = failures();
    wait_until("it has tried for a while", PATIENCE, || {
        failures() >= before + 4 || run.has_ended()
    });
    gateway.calm();
    assert_eq!(
        (
            run.finish().exits(1).events("interrupted").len(),
            shop.cordoned()
        ),
        (1, vec![])
    );
}

/// The marker is in the token, and in the arguments and the environment of the plugin that gives it.
fn no_output_shows_a_credential(shop: &Shop) {
    let gateway = shop.gateway();
    for arguments in ["snapshot", "status -o json", "plan -f fleet.json"] {
        assert_no_secret(&shop.start_through(&gateway, arguments).finish().exits(0));
    }
    let mut server = shop.start_through(&gateway, "serve -f fleet.json -o json");
    server.expect("phase");
    gateway.inject(|_| Some(Trouble::Echo));
    let command = shop.start_through(&gateway, "status");
    while !object::text(&server.expect("phase")["message"]).contains("502") {}
    assert_no_secret(&server.kill());
    assert_no_secret(&command.finish().exits(1).says("502"));
}
