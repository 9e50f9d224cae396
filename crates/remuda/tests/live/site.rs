//! A cluster, its AWS account and a Fleet file.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::time::Duration;

use remuda_testbed::object::{self, is_cordoned};
use remuda_testbed::tinkerbell::{self, Rack};
use remuda_testbed::{
    Api, Aws, AwsClient, ControlPlane, Front, Joiner, JoinerOptions, Kind, Kubelet, KubeletOptions,
    Observer, Seeded, build,
};
use serde_json::{Value, json};

use crate::run::{Ended, Run, remuda, run, shorten_lease};

/// The name of the Fleet, and of its EKS cluster.
pub(crate) const FLEET: &str = "shop";
pub(crate) const APPLY: &str = "apply -f fleet.json --yes -o json";
pub(crate) const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// Pods that take long enough to start and stop for a step taken too early to show.
pub(crate) fn unhurried_pods() -> KubeletOptions {
    KubeletOptions::default()
        .start_delay(Duration::from_millis(300))
        .stop_delay(Duration::from_millis(300))
}

pub(crate) struct Site {
    _joiner: Joiner,
    _kubelet: Kubelet,
    /// Servers beside the cloud, if there are any.
    pub rack: Option<Rack>,
    /// remuda's calls go through it, if there is one.
    pub front: Option<Front>,
    pub aws: Aws,
    pub plane: ControlPlane,
}

impl Site {
    /// A seeded account behind a front.
    pub(crate) fn start(pods: KubeletOptions, nodes: JoinerOptions) -> (Site, Seeded) {
        let mut site = Site::on(Aws::start(), pods, nodes);
        site.front = Some(site.aws.front());
        let seeded = site.aws.seed(FLEET, "1.34");
        (site, seeded)
    }

    /// An account as it is, with no front.
    pub(crate) fn on(aws: Aws, pods: KubeletOptions, nodes: JoinerOptions) -> Site {
        let plane = ControlPlane::start();
        Site {
            _joiner: aws.joiner(plane.api(), nodes),
            _kubelet: plane.kubelet(pods),
            rack: None,
            front: None,
            aws,
            plane,
        }
    }

    pub(crate) fn api(&self) -> &Api {
        self.plane.api()
    }

    pub(crate) fn observe(&self) -> Observer {
        Observer::start(self.api(), Some(&self.aws))
    }

    /// Writes `fleet.json`.
    pub(crate) fn write(&self, pools: &[&Value]) {
        let spec =
            json!({"aws": {"region": self.aws.region(), "eksCluster": FLEET}, "pools": pools});
        let fleet = json!({"apiVersion": "remuda.dev/v1", "kind": "Fleet", "metadata": {"name": FLEET}, "spec": spec});
        std::fs::write(self.plane.dir().join("fleet.json"), format!("{fleet:#}")).unwrap();
    }

    pub(crate) fn command(&self, arguments: &str) -> Command {
        let endpoint: &AwsClient = self.front.as_deref().unwrap_or(&self.aws);
        let mut command = remuda(&self.plane, arguments);
        endpoint.configure(&mut command);
        command
    }

    pub(crate) fn spawn(&self, arguments: &str) -> Run {
        Run::start(&mut self.command(arguments))
    }

    #[track_caller]
    pub(crate) fn run(&self, arguments: &str) -> Ended {
        run(&mut self.command(arguments))
    }

    /// Kills a run at each of these events in turn, and lets one more run finish.
    #[track_caller]
    pub(crate) fn run_through_kills(&self, arguments: &str, events: &[&str]) {
        for event in events {
            let mut run = self.spawn(arguments);
            if run.reach(event).is_none() {
                // An earlier kill came late, when this moment had passed.
                assert_ne!(*event, events[0], "it ended before any event {event:?}");
                run.finish().exits(0);
                break;
            }
            run.kill();
            self.shorten_lease();
        }
        self.run(arguments).exits(0);
    }

    pub(crate) fn shorten_lease(&self) {
        shorten_lease(&self.plane, &format!("remuda-{FLEET}"));
    }

    /// Each pool's planned action.
    #[track_caller]
    pub(crate) fn actions(&self, flags: &str) -> Vec<String> {
        let plan = self
            .run(&format!("plan -f fleet.json -o json {flags}"))
            .exits(0)
            .json();
        object::items(&plan["pools"])
            .iter()
            .map(|pool| object::text(&pool["action"]).to_owned())
            .collect()
    }

    /// Asserts that nothing is left to do or to undo, and that this many machines are left, each with its Node.
    #[track_caller]
    pub(crate) fn assert_settled(&self, machines: usize) {
        self.run("plan -f fleet.json --exit-code").exits(0);
        let nodes = self.api().list(Kind::NODE);
        let joined: BTreeSet<_> = nodes
            .iter()
            .map(|node| object::text(&node["spec"]["providerID"]).into())
            .collect();
        let mut live: BTreeSet<String> = self
            .aws
            .live_instances()
            .iter()
            .map(|instance| instance.provider_id())
            .collect();
        live.extend(
            self.servers()
                .map(|name| format!("tinkerbell://{}/{name}", tinkerbell::NAMESPACE)),
        );
        assert_eq!(
            self.rack.as_ref().map(Rack::leftovers).unwrap_or_default(),
            [""; 0]
        );
        assert_eq!((&joined, live.len()), (&live, machines));
        assert_eq!(marked_nodes(self.api()), [""; 0]);
        // With the observer's word that each machine was empty when it went, no group shrank over an undrained node.
        assert_eq!(
            self.front
                .as_ref()
                .map(Front::forced_removals)
                .unwrap_or_default(),
            [""; 0]
        );
    }

    fn servers(&self) -> impl Iterator<Item = String> {
        self.rack.iter().flat_map(|rack| rack.running().into_keys())
    }

    /// The ids of the live instances and servers.
    pub(crate) fn machines(&self) -> BTreeSet<String> {
        self.aws
            .live_instances()
            .into_iter()
            .map(|instance| instance.id)
            .chain(self.servers())
            .collect()
    }

    /// How many live instances each zone has.
    pub(crate) fn spread(&self) -> Vec<usize> {
        let mut zones = BTreeMap::<_, usize>::new();
        self.aws
            .live_instances()
            .into_iter()
            .for_each(|instance| *zones.entry(instance.zone).or_default() += 1);
        zones.into_values().collect()
    }
}

/// A pool named `general`, in every zone of a seeded account.
pub(crate) fn pool(seeded: &Seeded, backend: &str, size: u32) -> Value {
    json!({
        "name": "general", "backend": backend, "size": size,
        "instanceTypes": ["m6i.xlarge"], "image": seeded.image, "nodeRole": seeded.node_role,
    })
}

/// Runs a Deployment of which one pod may be down, and waits until it is up.
pub(crate) fn deploy(api: &Api, name: &str, replicas: u32) {
    launch(api, &build::deployment(name, replicas).build(), replicas);
}

/// Runs a workload under a budget that lets one pod be down, and waits until it is up.
pub(crate) fn launch(api: &Api, workload: &Value, replicas: u32) {
    let name = object::name(workload);
    api.create(workload);
    api.create(&build::budget(name).max_unavailable(1).build());
    api.wait_for_ready_pods(&format!("app={name}"), replicas as usize);
    api.wait_for_budgets();
}

/// The nodes that carry any of remuda's temporary changes.
pub(crate) fn marked_nodes(api: &Api) -> Vec<String> {
    let annotations = [
        "remuda.dev/state",
        "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    ];
    let is_marked = |node: &&Value| {
        is_cordoned(node)
            || object::label(node, EXCLUDED).is_some()
            || annotations
                .iter()
                .any(|key| object::annotation(node, key).is_some())
    };
    api.list(Kind::NODE)
        .iter()
        .filter(is_marked)
        .map(object::key)
        .collect()
}

/// Each object that remuda could write, with the API server's own note of what remuda last wrote in it.
pub(crate) fn footprints(api: &Api) -> BTreeMap<String, Value> {
    let footprint = |object: &Value| {
        let writes = object::items(&object["metadata"]["managedFields"]).iter();
        let writes: Vec<_> = writes
            .filter(|write| write["manager"] == "remuda")
            .collect();
        json!([writes, object::is_deleting(object), object["data"]])
    };
    let kinds = [
        Kind::NODE,
        Kind::POD,
        Kind::DEPLOYMENT,
        Kind::CONFIG_MAP,
        Kind::LEASE,
    ];
    let objects = kinds.into_iter().flat_map(|kind| api.list(kind));
    let is_the_servers = |object: &Value| {
        object::namespace(object) == Some("kube-system")
            && !object::name(object).starts_with("remuda")
    };
    objects
        .filter(|object| !is_the_servers(object))
        .map(|object| {
            (
                format!("{} {}", object["kind"], object::key(&object)),
                footprint(&object),
            )
        })
        .collect()
}
