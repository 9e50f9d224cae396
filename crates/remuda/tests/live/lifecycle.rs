//! A pool's whole life, with kills along the way. Every backend must pass it.

use remuda_testbed::object::{self, items};
use remuda_testbed::tinkerbell::Rack;
use remuda_testbed::{ForeignGroup, Instance, JoinerOptions, Kind, Report, Seeded, build};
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
fn tinkerbell() {
    lifecycle("tinkerbell");
}

#[test]
fn a_pool_moves_from_the_cloud_to_servers_and_back() {
    let mut life = Life::start("ec2");
    life.add_rack();
    life.edit(json!({}), "create");
    life.apply("", &[], 3);
    deploy(life.site.api(), "web", 5);
    for (backend, instances) in [("tinkerbell", 0), ("ec2", 3)] {
        life.general = life.pool(backend, 3);
        life.edit(json!({}), "replace");
        let report = life.apply("", &["terminating"], 3);
        assert_eq!(
            (
                report.launched.len(),
                report.lowest_ready_nodes,
                life.site.aws.live_instances().len()
            ),
            (3, 3, instances)
        );
    }
}

#[test]
fn a_pool_moves_through_every_backend() {
    let mut life = Life::start("eks");
    life.edit(json!({}), "create");
    life.apply("", &[], 3);
    deploy(life.site.api(), "web", 5);
    for (backend, groups, nodegroups) in [("asg", 3, 0), ("ec2", 0, 0), ("eks", 1, 1)] {
        life.edit(json!({"backend": backend}), "replace");
        let report = life.apply("", &["evicted", "terminating"], 3);
        assert_eq!(
            (
                report.launched.len(),
                report.peak_live_instances,
                report.lowest_ready_nodes
            ),
            (3, 4, 3)
        );
        assert_eq!(report.moves["default/web"].total, 5);
        let left = (
            life.site.aws.groups().len(),
            life.site.front.as_ref().unwrap().nodegroups().len(),
        );
        assert_eq!(left, (groups, nodegroups), "on {backend}");
    }
}

fn lifecycle(backend: &str) {
    let mut life = Life::start(backend);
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
    fn start(backend: &str) -> Life {
        let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
        let mut life = Life {
            general: Value::Null,
            site,
            seeded,
        };
        life.general = life.pool(backend, 3);
        if !life.is_in_the_cloud() {
            life.add_rack();
        }
        life
    }

    fn add_rack(&mut self) {
        self.site
            .rack
            .insert(Rack::start(&self.site.plane))
            .add(&["a", "b", "c", "d", "e"], "worker");
    }

    fn pool(&self, backend: &str, size: u32) -> Value {
        let mut pool = if backend == "tinkerbell" {
            crate::metal::pool(size)
        } else {
            pool(&self.seeded, backend, size)
        };
        pool["name"] = "general".into();
        pool
    }

    /// Servers have no zones, tags or instance types.
    fn is_in_the_cloud(&self) -> bool {
        self.general["backend"] != "tinkerbell"
    }

    fn tags(&self, tags: Value) -> Value {
        if self.is_in_the_cloud() {
            tags
        } else {
            Value::Null
        }
    }

    #[track_caller]
    fn assert_spread(&self) {
        assert_eq!(
            self.site.spread(),
            if self.is_in_the_cloud() {
                &[1, 1, 1][..]
            } else {
                &[]
            }
        );
    }

    /// Applies the file through kills at these events, and asserts that it was safe and left this many machines.
    #[track_caller]
    fn apply(&self, flags: &str, kills: &[&str], machines: usize) -> Report {
        let observer = self.site.observe();
        self.site
            .run_through_kills(&format!("{APPLY} {flags}"), kills);
        let mut report = observer.finish();
        self.site
            .rack
            .iter()
            .for_each(|rack| rack.add_to(&mut report));
        report.assert_safe();
        self.site.assert_settled(machines);
        report
    }

    /// Sets fields of the pool, and asserts what is planned for it.
    #[track_caller]
    fn edit(&mut self, fields: Value, action: &str) {
        let stated = fields
            .as_object()
            .unwrap()
            .clone()
            .into_iter()
            .filter(|(_, object)| !object.is_null());
        self.general.as_object_mut().unwrap().extend(stated);
        self.site.write(&[&self.general]);
        assert_eq!(self.site.actions(""), [action]);
    }

    fn create(&mut self) {
        self.edit(
            json!({"labels": {"tier": "web", "old": "x"}, "tags": self.tags(json!({"team": "a", "old": "x"}))}),
            "create",
        );
        assert_eq!(self.apply("", &["launching"], 3).launched.len(), 3);
        self.assert_spread();
        self.site
            .api()
            .wait_for_ready_nodes("remuda.dev/pool=general,remuda.dev/generation,tier=web", 3);
    }

    fn grow_and_shrink(&mut self) {
        self.edit(json!({"size": 5}), "update");
        let grown = self.apply("", &["launching"], 5);
        assert_eq!((grown.launched.len(), grown.peak_live_instances), (2, 5));

        deploy(self.site.api(), "web", 5);
        self.edit(json!({"size": 3}), "update");
        let shrunk = self.apply("", &["drained"], 3);
        assert_eq!((shrunk.launched.len(), shrunk.lowest_ready_nodes), (0, 3));
        self.assert_spread();
    }

    fn change_in_place(&mut self) {
        let fields = json!({"labels": {"tier": "api"}, "tags": self.tags(json!({"team": "b"})), "taints": ["slow:PreferNoSchedule"]});
        self.edit(fields, "update");
        let report = self.apply("", &["node-updated"], 3);
        assert!(
            report.launched.is_empty() && report.moves.is_empty(),
            "{report:?}"
        );
        self.assert_has_metadata();
    }

    #[track_caller]
    fn assert_has_metadata(&self) {
        for node in self.site.api().list(Kind::NODE) {
            assert_eq!(
                (object::label(&node, "tier"), object::label(&node, "old")),
                (Some("api"), None)
            );
            assert!(
                items(&node["spec"]["taints"])
                    .iter()
                    .any(|taint| taint["key"] == "slow"),
                "{node}"
            );
        }
        for instance in self.site.aws.live_instances() {
            assert_eq!(
                (
                    instance.tags.get("team").map(String::as_str),
                    instance.tags.get("old")
                ),
                (Some("b"), None)
            );
        }
    }

    fn replace_and_roll_back(&mut self) {
        let first = self.general.clone();
        let new = "http://images.example.com/new.gz";
        let (change, before, after) = match self.is_in_the_cloud() {
            true => (
                json!({"instanceTypes": ["m6i.2xlarge"]}),
                "m6i.xlarge",
                "m6i.2xlarge",
            ),
            false => (json!({"image": new}), object::text(&first["image"]), new),
        };
        self.edit(change, "replace");
        self.assert_replaced(&self.apply("", &["canary-passed", "terminating"], 3), after);

        self.site.run("rollback").exits(0);
        self.assert_replaced(&self.apply("", &["evicted"], 3), before);
        self.edit(first.clone(), "none");
    }

    /// `kind` is the new machines' instance type, or the servers' image.
    #[track_caller]
    fn assert_replaced(&self, report: &Report, kind: &str) {
        let kind_of = |instance: &Instance| {
            if self.is_in_the_cloud() {
                instance.instance_type.clone()
            } else {
                instance.image.clone()
            }
        };
        let launched: Vec<_> = report
            .launched
            .iter()
            .map(|instance| (kind_of(instance), instance.is_live()))
            .collect();
        assert_eq!(launched, vec![(kind.to_owned(), true); 3]);
        assert_eq!(
            (report.peak_live_instances, report.lowest_ready_nodes),
            (4, 3)
        );
        assert_eq!(report.moves["default/web"].total, 5);
        self.assert_has_metadata();
    }

    fn take_over_and_prune(&mut self) {
        let site = &self.site;
        let api = self.site.api();
        let subnets = &self.seeded.network.private_subnets;
        let general = site.machines();
        match &site.rack {
            Some(rack) => {
                rack.add(&["x", "y"], "worker");
                ["x", "y"]
                    .iter()
                    .for_each(|text| rack.run_node(text, &[("from", "legacy"), ("job", "batch")]));
            }
            None => {
                let legacy = ForeignGroup {
                    name: "legacy",
                    size: 2,
                    subnets,
                    labels: "from=legacy,job=batch",
                };
                site.aws.seed_group(&self.seeded, &legacy);
            }
        }
        api.wait_for_ready_nodes("from=legacy", 2);
        launch(
            api,
            &build::deployment("batch", 4)
                .node_selector("job", "batch")
                .build(),
            4,
        );

        let mut batch = self.pool(object::text(&self.general["backend"]), 2);
        (batch["name"], batch["labels"]) = ("batch".into(), json!({"job": "batch"}));
        batch["replaces"] = json!({"from": "legacy"});
        site.write(&[&self.general, &batch]);
        let taken = self.apply("", &["launching", "terminating"], 5);
        assert_eq!(
            (
                taken.launched.len(),
                taken.moves["default/batch"].total,
                taken.moves.len()
            ),
            (2, 4, 1)
        );
        let legacy = site
            .aws
            .groups()
            .into_iter()
            .find(|group| group.name == "legacy");
        assert_eq!(
            legacy.map(|group| (group.desired, group.instances.len())),
            self.is_in_the_cloud().then_some((0, 0))
        );

        api.delete(Kind::DEPLOYMENT, "batch");
        api.wait_for_ready_pods("app=batch", 0);
        deploy(api, "anywhere", 4);
        site.write(&[&self.general]);
        self.apply("", &[], 5);
        assert_eq!(site.actions("--prune"), ["none", "delete"]);
        assert_eq!(self.apply("--prune", &["terminating"], 3).launched.len(), 0);
        assert_eq!(
            (site.machines(), site.actions("--prune")),
            (general, vec!["none".to_owned()])
        );
        assert!(site.aws.groups().iter().all(|group| {
            group
                .tags
                .get("remuda.dev/pool")
                .is_none_or(|pool| pool != "batch")
        }));
    }
}
