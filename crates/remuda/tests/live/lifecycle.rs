//! A pool's whole life, with kills along the way. Every AWS backend must pass it.

use remuda_testbed::object::{self, items};
use remuda_testbed::{ForeignGroup, JoinerOptions, Kind, Report, Seeded, build};
use serde_json::{Value, json};

use crate::site::{APPLY, Site, deploy, launch, pool, unhurried_pods};

#[test]
fn asg() {
    lifecycle("asg");
}

#[test]
fn eks() {
    lifecycle("eks");
}

#[test]
fn ec2() {
    lifecycle("ec2");
}

#[test]
fn a_pool_moves_through_every_backend() {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    let mut life = Life { general: pool(&seeded, "eks", 3), site, seeded };
    life.edit(json!({}), "create");
    life.apply("", &[], 3);
    deploy(life.site.api(), "web", 5);
    for (backend, groups, nodegroups) in [("asg", 3, 0), ("ec2", 0, 0), ("eks", 1, 1)] {
        life.edit(json!({"backend": backend}), "replace");
        let report = life.apply("", &["evicted", "terminating"], 3);
        assert_eq!((report.launched.len(), report.peak_live_instances, report.lowest_ready_nodes), (3, 4, 3));
        assert_eq!(report.moves["default/web"].total, 5);
        let left = (life.site.aws.groups().len(), life.site.front.as_ref().unwrap().nodegroups().len());
        assert_eq!(left, (groups, nodegroups), "on {backend}");
    }
}

fn lifecycle(backend: &str) {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    let mut life = Life { general: pool(&seeded, backend, 3), site, seeded };
    life.create();
    life.grow_and_shrink();
    life.change_in_place();
    life.replace_and_roll_back();
    life.take_over_and_prune();
}

struct Life {
    site: Site,
    seeded: Seeded,
    general: Value,
}

impl Life {
    /// Applies the file through kills at these events, and asserts that it was safe and left this many machines.
    #[track_caller]
    fn apply(&self, flags: &str, kills: &[&str], machines: usize) -> Report {
        let observer = self.site.observe();
        self.site.run_through_kills(&format!("{APPLY} {flags}"), kills);
        let report = observer.finish();
        report.assert_safe();
        self.site.assert_settled(machines);
        report
    }

    /// Sets fields of the pool, and asserts what is planned for it.
    #[track_caller]
    fn edit(&mut self, fields: Value, action: &str) {
        self.general.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.site.write(&[&self.general]);
        assert_eq!(self.site.actions(""), [action]);
    }

    fn create(&mut self) {
        self.edit(json!({"labels": {"tier": "web", "old": "x"}, "tags": {"team": "a", "old": "x"}}), "create");
        assert_eq!(self.apply("", &["launching"], 3).launched.len(), 3);
        assert_eq!(self.site.spread(), [1, 1, 1]);
        self.site.api().wait_for_ready_nodes("remuda.dev/pool=general,remuda.dev/generation,tier=web", 3);
    }

    fn grow_and_shrink(&mut self) {
        self.edit(json!({"size": 5}), "update");
        let grown = self.apply("", &["launching"], 5);
        assert_eq!((grown.launched.len(), grown.peak_live_instances), (2, 5));

        deploy(self.site.api(), "web", 5);
        self.edit(json!({"size": 3}), "update");
        let shrunk = self.apply("", &["drained"], 3);
        assert_eq!((shrunk.launched.len(), shrunk.lowest_ready_nodes), (0, 3));
        assert_eq!(self.site.spread(), [1, 1, 1]);
    }

    fn change_in_place(&mut self) {
        let fields = json!({"labels": {"tier": "api"}, "tags": {"team": "b"}, "taints": ["slow:PreferNoSchedule"]});
        self.edit(fields, "update");
        let report = self.apply("", &["node-updated"], 3);
        assert!(report.launched.is_empty() && report.moves.is_empty(), "{report:?}");
        self.assert_dressed();
    }

    #[track_caller]
    fn assert_dressed(&self) {
        for node in self.site.api().list(Kind::NODE) {
            assert_eq!((object::label(&node, "tier"), object::label(&node, "old")), (Some("api"), None));
            assert!(items(&node["spec"]["taints"]).iter().any(|taint| taint["key"] == "slow"), "{node}");
        }
        for instance in self.site.aws.live_instances() {
            assert_eq!((instance.tags.get("team").map(String::as_str), instance.tags.get("old")), (Some("b"), None));
        }
    }

    fn replace_and_roll_back(&mut self) {
        self.edit(json!({"instanceTypes": ["m6i.2xlarge"]}), "replace");
        self.assert_replaced(&self.apply("", &["canary-passed", "terminating"], 3), "m6i.2xlarge");

        self.site.run("rollback").exits(0);
        self.assert_replaced(&self.apply("", &["evicted"], 3), "m6i.xlarge");
        self.edit(json!({"instanceTypes": ["m6i.xlarge"]}), "none");
    }

    #[track_caller]
    fn assert_replaced(&self, report: &Report, instance_type: &str) {
        let launched: Vec<_> = report.launched.iter().map(|it| (it.instance_type.as_str(), it.is_live())).collect();
        assert_eq!(launched, [(instance_type, true); 3]);
        assert_eq!((report.peak_live_instances, report.lowest_ready_nodes), (4, 3));
        assert_eq!(report.moves["default/web"].total, 5);
        self.assert_dressed();
    }

    fn take_over_and_prune(&mut self) {
        let (site, api, subnets) = (&self.site, self.site.api(), &self.seeded.network.private_subnets);
        let general = site.machines();
        site.aws.seed_group(
            &self.seeded,
            &ForeignGroup { name: "legacy", size: 2, subnets, labels: "from=legacy,job=batch" },
        );
        api.wait_for_ready_nodes("from=legacy", 2);
        launch(api, &build::deployment("batch", 4).node_selector("job", "batch").build(), 4);

        let mut batch = pool(&self.seeded, object::text(&self.general["backend"]), 2);
        (batch["name"], batch["labels"]) = ("batch".into(), json!({"job": "batch"}));
        batch["replaces"] = json!({"from": "legacy"});
        site.write(&[&self.general, &batch]);
        let taken = self.apply("", &["launching", "terminating"], 5);
        assert_eq!((taken.launched.len(), taken.moves["default/batch"].total, taken.moves.len()), (2, 4, 1));
        let legacy = site.aws.groups().into_iter().find(|group| group.name == "legacy").unwrap();
        assert_eq!((legacy.desired, legacy.instances.len()), (0, 0));

        api.delete(Kind::DEPLOYMENT, "batch");
        api.wait_for_ready_pods("app=batch", 0);
        deploy(api, "anywhere", 4);
        site.write(&[&self.general]);
        self.apply("", &[], 5);
        assert_eq!(site.actions("--prune"), ["none", "delete"]);
        assert_eq!(self.apply("--prune", &["terminating"], 3).launched.len(), 0);
        assert_eq!((site.machines(), site.actions("--prune")), (general, vec!["none".to_owned()]));
        assert!(site.aws.groups().iter().all(|it| it.tags.get("remuda.dev/pool").is_none_or(|pool| pool != "batch")));
    }
}
