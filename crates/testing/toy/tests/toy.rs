//! A provider that nothing knows of works after one line of registration.

use std::collections::BTreeSet;
use std::rc::Rc;

use remuda_aws::Aws;
use remuda_conformance::{
    Mishap, Site, Truth, Weather, at_each_write, check_format, for_seeds, live, workload,
};
use remuda_engine::prepare;
use remuda_model::api::{Kind, Node, Object, Readiness};
use remuda_model::cloud::CloudStep;
use remuda_model::fleet::{Fleet, MachineSpec};
use remuda_model::names;
use remuda_model::state::ClusterState;
use remuda_model::time::Time;
use remuda_planner::intent::Options;
use remuda_provider::{
    Backend, ConfigMaps, ConnectError, Fault, Objects, Registry, WorkloadCluster,
};
use remuda_sim::{Cloud, Simulation};
use remuda_tinkerbell::Tinkerbell;
use remuda_toy::{Subscription, Toy};

static PROVIDERS: Registry = Registry::new(&[&Aws::OFFLINE, &Tinkerbell, &Toy]);

fn file(fields: &str) -> String {
    format!(
        "apiVersion: remuda.dev/v1\nkind: Fleet\nmetadata: {{name: shop}}\nspec:\n  toy: {{resourceGroup: shop}}\n  \
         pools:\n  - {{name: web, backend: vmss, size: 2, zones: [1, 2], {fields}}}\n"
    )
}

fn fleet(fields: &str) -> Fleet {
    let loaded = remuda_config::load(&PROVIDERS, "fleet.yaml", file(fields).as_bytes());
    loaded
        .fleet
        .clone()
        .unwrap_or_else(|| panic!("{}", loaded.render(false)))
}

/// The toy needs nothing of its cluster.
struct NoCluster;

impl WorkloadCluster for NoCluster {
    fn server(&self) -> &str {
        unreachable!()
    }

    fn objects(&self) -> Box<dyn Objects> {
        unreachable!()
    }

    fn config_maps(&self) -> Box<dyn ConfigMaps> {
        unreachable!()
    }

    fn management(&self) -> Result<(Box<dyn Objects>, Option<String>), ConnectError> {
        unreachable!()
    }
}

struct ToyCloud(Subscription);

impl ToyCloud {
    fn new(weather: &Weather) -> ToyCloud {
        let weather = weather.clone();
        let timeout = || Err(Fault::Transient("timed out".to_owned()));
        ToyCloud(Subscription::log_in(Rc::new(
            move |call, write| match weather.meet(call, true) {
                None | Some(Mishap::Stale) => write(),
                Some(Mishap::CrashBefore | Mishap::Throttled) => timeout(),
                Some(Mishap::CrashAfter | Mishap::LostReply | Mishap::Late) => {
                    write().and(timeout())
                }
            },
        )))
    }
}

impl Site for ToyCloud {
    fn providers(&self) -> &'static Registry {
        &PROVIDERS
    }

    fn start(&mut self) -> Result<Box<dyn Backend>, Fault> {
        Ok(PROVIDERS
            .connect(&NoCluster, &fleet(""), &workload())
            .unwrap()
            .backend)
    }

    fn specs(&self) -> [MachineSpec; 2] {
        ["vmSize: Standard_D2", "vmSize: Standard_D4"]
            .map(|fields| fleet(fields).pools.remove(0).machine)
    }

    fn span(&self) -> &str {
        "1"
    }

    fn pass_time(&mut self) {}

    fn truth(&self) -> Truth {
        let running = self
            .0
            .machines()
            .into_iter()
            .map(|machine| machine.id)
            .collect();
        Truth {
            launched: *self.0.launched.borrow(),
            running,
        }
    }

    fn leftovers(&self) -> Vec<String> {
        self.0
            .scale_sets
            .borrow()
            .keys()
            .map(String::from)
            .collect()
    }
}

#[test]
fn its_backend_conforms() {
    at_each_write(ToyCloud::new);
    for_seeds(0..20, |seed| {
        let weather = Weather::random(seed);
        live(&mut ToyCloud::new(&weather), &weather);
    });
}

#[test]
fn its_format_conforms() {
    check_format(
        &PROVIDERS,
        [
            &file("image: 'ubuntu:24.04'"),
            &file("image: 'ubuntu:24.04', vmSize: Standard_D4"),
        ],
    );
}

#[test]
fn its_pools_get_its_rules_and_not_those_of_aws() {
    let problems = |fields| {
        let loaded = remuda_config::load(&PROVIDERS, "fleet.yaml", file(fields).as_bytes());
        Vec::from_iter(loaded.problems.into_iter().map(|problem| problem.path))
    };
    assert_eq!(problems("image: 'ubuntu:24.04'"), [""; 0]);
    assert_eq!(problems("vmSize: m6i.large"), ["spec.pools[0].vmSize"]);
    assert_eq!(
        problems("image: ami-0123456789abcdef0"),
        ["spec.pools[0].image"]
    );
    assert_eq!(
        problems("instanceTypes: [m6i.large]"),
        ["spec.pools[0].instanceTypes"]
    );
}

#[test]
fn without_aws_no_backend_is_implied() {
    static ALONE: Registry = Registry::new(&[&Toy]);
    let loaded = remuda_config::load(
        &ALONE,
        "fleet.yaml",
        file("").replace("backend: vmss, ", "").as_bytes(),
    );
    assert_eq!(
        Vec::from_iter(loaded.problems.iter().map(|problem| &problem.path)),
        ["spec.pools[0].backend"]
    );
}

#[test]
fn two_scale_sets_that_each_have_a_vm_0_are_rolled() {
    let mut cloud = ToyCloud::new(&Weather::calm());
    let mut backend = cloud.start().unwrap();
    let mut state = ClusterState::from_objects(
        Vec::new(),
        BTreeSet::from([Kind::Node, Kind::Pod, Kind::Budget]),
    );
    let now = Time(1_800_000_000_000);
    let first = prepare(
        &PROVIDERS,
        &fleet(""),
        Options::default(),
        (&state, None),
        &mut *backend,
        now,
    )
    .unwrap();
    let launch = &first.intent.goals[0].launches[0];
    for zone in ["1", "2"].map(str::to_owned) {
        backend
            .perform(&CloudStep::Grow {
                launch: launch.clone(),
                zone: zone.into(),
                from: 0,
                to: 1,
            })
            .unwrap();
    }
    for machine in cloud.0.machines() {
        assert!(machine.id.ends_with("/virtualMachines/0"));
        let name = format!("web-{}", machine.zone);
        let mut labels = launch.node_labels();
        labels.insert(names::ZONE.to_owned(), machine.zone);
        let node = Node {
            uid: name.clone(),
            name,
            labels,
            provider_id: machine.provider_id,
            ..Node::default()
        };
        state.put_node(Node {
            readiness: Readiness::Ready,
            ..node
        });
    }
    state.put(Object::Record(Box::new(first.record)));

    let larger = fleet("vmSize: Standard_D4");
    let prepared = prepare(
        &PROVIDERS,
        &larger,
        Options::default(),
        (&state, None),
        &mut *backend,
        now,
    )
    .unwrap();
    let copy = Cloud::copy_of("shop", &prepared.inventory);
    let plan = remuda_sim::plan(
        &mut Simulation::new(&PROVIDERS, state, copy, now, Some(&larger)),
        &prepared,
    );
    let changes = Vec::from_iter(
        plan.pools[0]
            .changes
            .iter()
            .filter(|change| change.replaces_nodes)
            .map(|change| &change.field),
    );
    assert_eq!(changes, ["vmSize"]);
    assert_eq!(plan.pools[0].removes, ["web-1", "web-2"]);
    assert_eq!(plan.pools[0].launches, 2);
    assert!(plan.rehearsal.completes, "{:?}", plan.rehearsal.blockers);
}
