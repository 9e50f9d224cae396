//! A simulated cluster that tests run remuda on, always under the checker.

mod app;
mod lag;
mod outside;
mod run;
mod script;
mod tap;
pub(crate) mod weather;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use remuda_conformance::PROVIDERS;
use remuda_engine::{Backend, Cluster, Prepared, prepare};
use remuda_model::accept::Acceptances;
use remuda_model::amount::Amount;
use remuda_model::api::{Kind, Labels, Node, Object, Pod, Readiness, Resources};
use remuda_model::cloud::Inventory;
use remuda_model::fleet::{DrainPolicy, Fleet};
use remuda_model::ids::{GenerationName, NO_ZONE};
use remuda_model::names;
use remuda_model::report::{Plan, PoolState};
use remuda_model::state::ClusterState;
use remuda_model::time::Time;
use remuda_planner::decide::{DrainRequest, Task};
use remuda_planner::intent::Options;
use remuda_sim::{Cloud, Defects, PartialDefect, Simulation, Symptom, Victims};

pub(crate) use app::{App, NAMESPACE};
pub(crate) use outside::Outside;
pub(crate) use run::Run;
pub(crate) use script::{Script, When};

use crate::checker::{Checker, RunSpec};
use script::{Listener, Tape};
use tap::{CloudTap, ClusterTap, WithImage};

pub(crate) const FLEET: &str = "shop";
const START: Time = Time(1_800_000_000_000);
const IN_THE_CLOUD: &str = "backend: asg, nodeRole: nodes, instanceTypes: [m6i.xlarge], zones: [eu-west-1a, eu-west-1b, eu-west-1c]";
const ON_SERVERS: &str = "backend: tinkerbell";

pub(crate) fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs
        .iter()
        .map(|(key, value)| ((*key).to_owned(), (*value).to_owned()))
        .collect()
}

/// A time as a replay prints it.
pub(crate) fn second_of(time: Time) -> u64 {
    (time - START).as_secs()
}

pub(crate) fn zone(letter: char) -> String {
    format!("eu-west-1{letter}")
}

/// A Fleet from the inside of its `pools` list, or from the fields of its only pool, which is then named `main`.
pub(crate) fn fleet(pools: &str) -> Fleet {
    let pools = if pools.is_empty() || pools.starts_with('{') {
        pools.to_owned()
    } else {
        format!("{{name: main, {pools}}}")
    };
    let defaults = if pools.contains("hardwareSelector") {
        ON_SERVERS
    } else {
        IN_THE_CLOUD
    };
    let text = format!(
        "apiVersion: remuda.dev/v1
kind: Fleet
metadata: {{name: {FLEET}}}
spec:
  kubernetesVersion: '1.34'
  aws: {{region: eu-west-1, eksCluster: shop}}
  defaults: {{capacity: {{cpu: 4}}, {defaults}}}
  pools: [{pools}]
"
    );
    let loaded = remuda_config::load(&PROVIDERS, "fleet.yaml", text.as_bytes());
    loaded
        .fleet
        .clone()
        .unwrap_or_else(|| panic!("{}", loaded.render(false)))
}

/// A node that remuda did not make, with 4 cores and the label `group: legacy`. Its name starts with its zone's letter.
pub(crate) fn foreign(name: &str) -> Node {
    let zone = zone(name.chars().next().unwrap());
    Node {
        name: name.to_owned(),
        uid: name.to_owned(),
        labels: labels(&[
            (names::HOSTNAME, name),
            (names::ZONE, &zone),
            ("group", "legacy"),
        ]),
        provider_id: Some(format!("aws:///{zone}/i-{name}")),
        allocatable: Resources {
            cpu: 4000,
            memory: 16 << 30,
            pods: 58,
            ..Resources::default()
        },
        readiness: Readiness::Ready,
        ..Node::default()
    }
}

/// A cluster, its cloud, and the flags and the fate of the next run.
pub(crate) struct Site {
    pub sim: Simulation,
    pub checker: Rc<RefCell<Checker>>,
    pub options: Options,
    pub script: Script,
    pub parallel_pools: u32,
    accepted: Acceptances,
    /// What a look-up of an `amiType` finds.
    pub newest_image: String,
}

impl Site {
    pub(crate) fn of(nodes: impl IntoIterator<Item = Node>) -> Site {
        use Kind::*;
        let listed = [
            Node,
            Pod,
            Budget,
            Deployment,
            StatefulSet,
            DaemonSet,
            Volume,
            Claim,
            Attachment,
            Service,
            Autoscaler,
        ];
        let nodes = nodes
            .into_iter()
            .map(|node| Object::Node(Box::new(node)))
            .collect();
        let mut state = ClusterState::from_objects(nodes, BTreeSet::from(listed));
        let fleet = fleet("");
        let cloud = Cloud::of_snapshot(&PROVIDERS, Some(&fleet), &mut state, None).unwrap();
        let mut sim = Simulation::new(&PROVIDERS, state, cloud, START, Some(&fleet));
        let checker = Rc::<RefCell<Checker>>::default();
        sim.cluster.enforce_quotas();
        // Long enough for a test to act while a pod stops.
        sim.cluster.timing().stop = std::time::Duration::from_secs(5);
        sim.cluster.add_auditor(checker.clone());
        sim.cluster.refresh().unwrap();
        let (options, script, accepted) = Default::default();
        Site {
            sim,
            checker,
            options,
            script,
            accepted,
            parallel_pools: 1,
            newest_image: "ami-1".to_owned(),
        }
    }

    /// A cluster of [`foreign`] nodes.
    pub(crate) fn legacy(names: &[&str]) -> Site {
        Site::of(names.iter().map(|name| foreign(name)))
    }

    /// A cluster on which these pools have been applied.
    pub(crate) fn with(pools: &str) -> Site {
        let mut site = Site::of([]);
        site.apply(pools).done();
        site.outside(|outside| outside.pass(600));
        site
    }

    /// Adds a workload, and gives its pods time to start.
    pub(crate) fn running(mut self, app: App) -> Site {
        self.outside(|outside| {
            outside.deploy(&app);
            outside.pass(300);
        });
        self
    }

    pub(crate) fn hand(&mut self) -> Outside<'_> {
        Outside {
            cluster: &mut self.sim.cluster,
            backend: &mut self.sim.backend,
            checker: &self.checker,
            is_racing: false,
        }
    }

    pub(crate) fn outside<T>(&mut self, act: impl FnOnce(&mut Outside<'_>) -> T) -> T {
        self.hand().act(act)
    }

    /// Has someone act during the next run, after those added before.
    pub(crate) fn during(&mut self, when: When, act: impl FnOnce(&mut Outside<'_>) + 'static) {
        self.script.acts.push_back((when, Box::new(act)));
    }

    /// Has someone act at this time, among the others who act at set times.
    pub(crate) fn at(&mut self, time: Time, act: impl FnOnce(&mut Outside<'_>) + 'static) {
        let place = self
            .script
            .acts
            .partition_point(|(when, _)| matches!(when, When::At(other) if *other <= time));
        self.script
            .acts
            .insert(place, (When::At(time), Box::new(act)));
    }

    /// Lets time pass between two runs, while those who are due act.
    pub(crate) fn idle_until(&mut self, end: Time) {
        loop {
            let next = self
                .script
                .acts
                .pop_front_if(|(when, _)| matches!(when, When::At(time) if *time <= end));
            let until = if let Some((When::At(time), _)) = next {
                time
            } else {
                end
            };
            let seconds = (until - self.sim.cluster.now()).as_secs();
            self.hand().pass(seconds);
            let Some((_, act)) = next else { return };
            self.outside(act);
        }
    }

    /// Gives the generation that these pools' first would get a defect, and returns its name.
    pub(crate) fn spoil(
        &mut self,
        pools: &str,
        defect: fn(&mut Defects) -> &mut BTreeSet<GenerationName>,
    ) -> GenerationName {
        let name = self.prepare(pools).1.pools[0].generation.clone().unwrap();
        let mut defects = Defects::default();
        defect(&mut defects).insert(name.clone());
        self.sim.cluster.set_defects(defects);
        self.checker.borrow_mut().bad_generations = BTreeSet::from([name.clone()]);
        name
    }

    /// The same, with a defect that only some pods feel. A canary need not find it.
    pub(crate) fn spoil_for(&mut self, pools: &str, victims: Victims, symptom: Symptom) -> String {
        let generation = self.prepare(pools).1.pools[0].generation.clone().unwrap();
        let partly_broken = vec![PartialDefect {
            generation: generation.clone(),
            victims,
            symptom,
        }];
        self.sim.cluster.set_defects(Defects {
            partly_broken,
            ..Defects::default()
        });
        generation.to_string()
    }

    /// Passes `--accept` with each of these to every later run.
    pub(crate) fn accept(&mut self, all: &[&str]) {
        self.accepted = Acceptances(all.iter().map(|text| text.parse().unwrap()).collect());
    }

    /// Ends every defect.
    pub(crate) fn fix(&mut self) {
        self.outside(|outside| outside.cluster.set_defects(Defects::default()));
        self.checker.borrow_mut().bad_generations.clear();
    }

    pub(crate) fn prepare(&mut self, pools: &str) -> (Fleet, Prepared) {
        let mut fleet = Fleet {
            max_parallel_pools: self.parallel_pools,
            ..fleet(pools)
        };
        fleet
            .pools
            .iter_mut()
            .for_each(|pool| pool.rollout.drain.accept.0.extend(self.accepted.0.clone()));
        let Simulation {
            cluster, backend, ..
        } = &mut self.sim;
        let mut backend = WithImage(backend, &self.newest_image);
        let prepared = prepare(
            &PROVIDERS,
            &fleet,
            self.options.clone(),
            (cluster.state(), Some("1.34")),
            &mut backend,
            cluster.now(),
        );
        (fleet, prepared.unwrap())
    }

    /// Plans as for a real cluster: on a copy that knows only what can be read.
    pub(crate) fn plan(&mut self, pools: &str) -> Plan {
        let (fleet, prepared) = self.prepare(pools);
        let cloud = Cloud::copy_of(FLEET, &prepared.inventory);
        let mut copy = Simulation::new(
            &PROVIDERS,
            self.state().clone(),
            cloud,
            self.sim.cluster.now(),
            Some(&fleet),
        );
        remuda_sim::plan(&mut copy, &prepared)
    }

    /// Stores the record and tells the checker, as before a run.
    pub(crate) fn begin(&mut self, pools: &str) -> Prepared {
        let ((mut fleet, prepared), prune) = (self.prepare(pools), self.options.prune);
        // A pool of servers is held to the surge that its plan announces.
        for allotment in &prepared.allotments {
            let pool = fleet
                .pools
                .iter_mut()
                .find(|pool| pool.name == allotment.pool)
                .unwrap();
            pool.settings.zones = vec![NO_ZONE.to_owned()];
            pool.rollout.max_surge = allotment
                .surge
                .map_or(pool.rollout.max_surge, Amount::Count);
        }
        self.sim.begin(&prepared.intent, &prepared.record);
        self.hand()
            .tell(|checker, view| checker.begin(RunSpec::Apply { fleet, prune }, view));
        prepared
    }

    #[track_caller]
    pub(crate) fn apply(&mut self, pools: &str) -> Run {
        let prepared = self.begin(pools);
        Run {
            pools: prepared.pools,
            ..self.run(&Task::Apply(prepared.intent))
        }
    }

    #[track_caller]
    pub(crate) fn drain(&mut self, nodes: &[&str]) -> Run {
        self.drain_with(nodes, |_| ())
    }

    #[track_caller]
    pub(crate) fn drain_with(
        &mut self,
        nodes: &[&str],
        change: impl FnOnce(&mut DrainRequest),
    ) -> Run {
        let nodes = nodes.iter().map(|name| (*name).to_owned()).collect();
        let policy = DrainPolicy {
            accept: self.accepted.clone(),
            ..DrainPolicy::default()
        };
        let mut request = DrainRequest {
            nodes,
            policy,
            timeout: None,
            awaits_replacements: true,
        };
        change(&mut request);
        self.hand()
            .tell(|checker, view| checker.begin(RunSpec::Drain(request.clone()), view));
        self.run(&Task::Drain(request))
    }

    #[track_caller]
    fn run(&mut self, task: &Task) -> Run {
        let script = std::mem::take(&mut self.script);
        let now = self.sim.cluster.now();
        let tape = RefCell::new(Tape::new(script, &self.checker, now));
        let Simulation {
            cluster, backend, ..
        } = &mut self.sim;
        let mut cluster = ClusterTap::new(cluster, backend.clone(), &tape);
        let mut backend = CloudTap {
            backend,
            tape: &tape,
            replica: Default::default(),
        };
        let (outcome, _) =
            remuda_engine::run(task, &mut cluster, Some(&mut backend), &mut Listener(&tape));
        drop(cluster);

        let failed_on_a_fault = tape.borrow().explains(&outcome);
        let Tape {
            script,
            events,
            points,
            saves,
            killed,
            unschedulable,
            ..
        } = tape.into_inner();
        self.script = script.rest();
        self.sim.cluster.refresh().unwrap();
        self.hand().tell(|checker, view| {
            if killed {
                checker.killed(view)
            } else {
                checker.end(view, &outcome)
            }
        });
        let run = Run {
            outcome,
            killed,
            events,
            pools: Vec::new(),
            points,
            saves,
            failed_on_a_fault,
            unschedulable,
        };
        let violations = &self.checker.borrow().violations;
        assert!(
            violations.is_empty(),
            "{:?}\n{}",
            &violations[..violations.len().min(5)],
            run.story()
        );
        run
    }

    pub(crate) fn state(&self) -> &ClusterState {
        self.sim.cluster.state()
    }

    /// Where the first pool stands.
    pub(crate) fn status(&self) -> PoolState {
        remuda_planner::status::status(FLEET, None, self.state(), None).pools[0].state
    }

    pub(crate) fn inventory(&self) -> Arc<Inventory> {
        self.sim.backend.clone().list(&[]).unwrap()
    }

    pub(crate) fn nodes(&self) -> Vec<&Node> {
        self.state().nodes().map(|(_, node)| node).collect()
    }

    pub(crate) fn node(&self, name: &str) -> &Node {
        self.state().node_named(name).unwrap().1
    }

    pub(crate) fn node_names(&self) -> Vec<String> {
        self.nodes().iter().map(|node| node.name.clone()).collect()
    }

    /// How many nodes there are in zones a, b and c.
    pub(crate) fn zone_counts(&self) -> [usize; 3] {
        ['a', 'b', 'c'].map(|letter| {
            self.nodes()
                .iter()
                .filter(|node| node.zone() == Some(&zone(letter)))
                .count()
        })
    }

    pub(crate) fn pods(&self, app: &str) -> Vec<&Pod> {
        self.state()
            .pods()
            .map(|entry| &entry.pod)
            .filter(|pod| pod.template.labels["app"] == app)
            .collect()
    }

    pub(crate) fn ready(&self, app: &str) -> usize {
        self.pods(app).iter().filter(|pod| pod.is_healthy()).count()
    }
}
