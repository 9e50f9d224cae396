//! `apply`, where each of moto's instances is a real node.

use std::collections::BTreeSet;

use remuda_testbed::kubelets::{self, App, Cluster, Instances};
use remuda_testbed::object::{self, is_cordoned, items, node_of, text};
use remuda_testbed::{Aws, Front, Kind, Observer, Seeded};
use serde_json::{Value, json};

use crate::run::{Ended, remuda, run};
use crate::{PRE_STOP, losing_no_request};

const APPLY: &str = "apply -f fleet.json --yes -o json";
const FIRST: &str = "m6i.xlarge";
const SECOND: &str = "m5.xlarge";
const NO_VOLUME_DRIVER: &str = "c5.xlarge";

/// A Fleet with one pool of two nodes.
struct Site<'a> {
    _instances: Instances,
    front: Front,
    aws: Aws,
    seeded: Seeded,
    cluster: &'a Cluster,
}

impl<'a> Site<'a> {
    fn start(cluster: &'a Cluster) -> Self {
        let aws = Aws::start();
        let front = aws.front();
        let seeded = aws.seed("shop", "1.34");
        let _instances =
            cluster.boot_instances(&aws, |instance| instance.instance_type != NO_VOLUME_DRIVER);
        let site = Site {
            _instances,
            front,
            aws,
            seeded,
            cluster,
        };
        site.write(FIRST, json!({}));
        site.run(APPLY).exits(0);
        site
    }

    fn write(&self, instance_type: &str, rollout: Value) {
        let pool = json!({
            "name": "general", "backend": "asg", "size": 2, "labels": {"team": "shop"}, "rollout": rollout,
            "instanceTypes": [instance_type], "image": self.seeded.image, "nodeRole": self.seeded.node_role,
        });
        let spec =
            json!({"aws": {"region": self.aws.region(), "eksCluster": "shop"}, "pools": [pool]});
        let fleet = json!({"apiVersion": "remuda.dev/v1", "kind": "Fleet", "metadata": {"name": "shop"}, "spec": spec});
        std::fs::write(
            self.cluster.plane.dir().join("fleet.json"),
            format!("{fleet:#}"),
        )
        .unwrap();
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> Ended {
        run(self
            .front
            .configure(&mut remuda(&self.cluster.plane, arguments)))
    }

    /// The ids of the live instances of a type, which are their nodes' names.
    fn machines(&self, instance_type: &str) -> BTreeSet<String> {
        self.aws
            .live_instances()
            .into_iter()
            .filter(|instance| instance.instance_type == instance_type)
            .map(|instance| instance.id)
            .collect()
    }
}

#[test]
fn a_rollout_loses_no_request() {
    kubelets::test(|cluster| {
        let api = cluster.api();
        let site = Site::start(cluster);
        let apps = [App::deployment("web", 3), App::stateful_set("db", 2)]
            .map(|app| app.pre_stop(PRE_STOP));
        App::launch_all(&apps, api);

        site.write(SECOND, json!({"maxSurge": 2}));
        let observer = Observer::start(api, Some(&site.aws));
        let ended = losing_no_request(api, &apps, || site.run(APPLY).exits(0));
        let report = observer.finish();
        report.assert_safe();
        assert_eq!(
            (report.launched.len(), ended.events("canary-passed").len()),
            (2, 1)
        );

        let new = site.machines(SECOND);
        assert_eq!((site.machines(FIRST).len(), new.len()), (0, 2));
        assert_eq!(
            BTreeSet::from_iter(api.select(Kind::NODE, "team=shop").iter().map(object::key)),
            new
        );
        let pods = api.list(Kind::POD);
        let moved = pods
            .iter()
            .filter(|pod| object::is_ready(pod) && new.contains(node_of(pod).unwrap()));
        assert_eq!((moved.count(), pods.len()), (5, 5));
        site.run("plan -f fleet.json --exit-code").exits(0);
    });
}

#[test]
fn a_generation_that_mounts_no_volume_takes_down_one_database_and_gives_it_back() {
    kubelets::test(|cluster| {
        let api = cluster.api();
        let site = Site::start(cluster);
        let web = [App::deployment("web", 2).pre_stop(PRE_STOP)];
        let databases =
            ["db-a", "db-b", "db-c", "db-d"].map(|name| App::stateful_set(name, 1).with_volume());
        App::launch_all(&[&web[..], &databases].concat(), api);
        let old = site.machines(FIRST);

        // A rehearsal expects a real machine's times, which this deadline is too short for.
        let apply = format!("{APPLY} --allow-blocked");
        site.write(
            NO_VOLUME_DRIVER,
            json!({"maxSurge": 2, "drainTimeout": "30s"}),
        );
        let observer = Observer::start(api, Some(&site.aws));
        let ended = losing_no_request(api, &web, || site.run(&apply).exits(3));

        let report = observer.finish();
        let moved: Vec<_> = report
            .moves
            .keys()
            .filter(|workload| workload.contains("/db-"))
            .collect();
        assert_eq!(moved.len(), 1, "{:?}", report.moves);
        assert_eq!(
            (report.breaches, site.machines(FIRST)),
            (vec![], old.clone())
        );

        assert_eq!(ended.reasons(), ["canary-failed"]);
        let blocked = ended.events("blocked").remove(0);
        let messages: Vec<_> = items(&blocked["blockers"])
            .iter()
            .map(|blocker| text(&blocker["message"]))
            .collect();
        let pod = format!("{}-0", moved[0]);
        // Only the kubelet's event says this.
        let names_the_cause =
            |message: &&str| message.contains(&pod) && message.contains("no volume plugin matched");
        assert!(messages.iter().any(names_the_cause), "{messages:?}");

        for database in &databases {
            assert!(old.contains(node_of(&database.wait_until_ready(api)[0]).unwrap()));
        }
        let failed = site.machines(NO_VOLUME_DRIVER);
        let cordoned = || {
            BTreeSet::from_iter(
                api.list(Kind::NODE)
                    .iter()
                    .filter(|node| is_cordoned(node))
                    .map(object::key),
            )
        };
        assert_eq!((failed.len(), cordoned()), (1, failed.clone()));

        // The failure is stored, so another run hurts no other database.
        let observer = Observer::start(api, Some(&site.aws));
        assert_eq!(site.run(&apply).exits(3).reasons(), ["canary-failed"]);
        let report = observer.finish();
        assert_eq!(
            (report.moves.len(), report.launched.len(), cordoned()),
            (0, 0, failed)
        );
        assert_eq!(
            site.run("status -o json").json()["pools"][0]["state"],
            "failed"
        );
    });
}
