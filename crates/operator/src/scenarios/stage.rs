//! The example shop under a reconciler, with someone who acts every ten seconds.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use remuda_conformance::PROVIDERS;
use remuda_engine::{Backend, Cluster, Fault, Site};
use remuda_model::api::{Node, Readiness};
use remuda_model::cloud::Inventory;
use remuda_model::fleet::Fleet;
use remuda_model::names;
use remuda_model::record::Record;
use remuda_model::state::ClusterState;
use remuda_model::step::ClusterStep;
use remuda_model::time::Time;
use remuda_objects::{DumpFile, read_snapshot};
use remuda_planner::intent::Intent;
use remuda_sim::{Auditor, Cloud, Sight, SimBackend, SimCluster, Simulation, View};

use crate::SharedState;
use crate::autoscaler::group::{InstanceView, State};
use crate::autoscaler::requests::ScaleRequest;
use crate::autoscaler::{Records, Refusal};
use crate::reconciler::{FleetSite, Inbox, reconcile};

pub(crate) const GROUP: &str = "shop/main";
pub(crate) const HOUR: u64 = 3600;
const LOOP: Duration = Duration::from_secs(10);
/// Friday 2027-01-15, 08:00 UTC.
const START: Time = Time(1_800_000_000_000);

/// A Fleet whose only pool has these fields.
pub(crate) fn fleet(pool: &str) -> Fleet {
    let text = format!(
        "apiVersion: remuda.dev/v1
kind: Fleet
metadata: {{name: shop}}
spec:
  kubernetesVersion: '1.34'
  aws: {{region: eu-west-1, eksCluster: shop}}
  defaults:
    backend: asg
    nodeRole: nodes
    instanceTypes: [m7i.xlarge]
    zones: [eu-west-1a, eu-west-1b, eu-west-1c]
    labels: {{workload: general}}
  pools: [{{name: main, replaces: {{eks.amazonaws.com/nodegroup: legacy}}, {pool}}}]
"
    );
    let loaded = remuda_config::load(&PROVIDERS, "fleet.yaml", text.as_bytes());
    loaded
        .fleet
        .clone()
        .unwrap_or_else(|| panic!("{}", loaded.render(false)))
}

/// What has happened since the shop was taken over.
#[derive(Debug, Default)]
pub(crate) struct History {
    pub launches: Vec<Time>,
    pub evictions: Vec<Time>,
    pub terminated: BTreeSet<String>,
    /// How often the record or the cluster was written.
    pub writes: usize,
}

impl Auditor for History {
    fn saw(&mut self, view: View<'_>, sight: Sight<'_>) {
        match sight {
            Sight::Launched(_) => self.launches.push(view.now),
            Sight::Evicting(..) => self.evictions.push(view.now),
            Sight::Terminating(machine) => {
                let ready = view
                    .state
                    .node_of_machine(&machine.id)
                    .filter(|(_, node)| node.is_ready());
                let pods = ready.into_iter().flat_map(|(id, _)| view.state.pods_on(id));
                let left = pods
                    .filter(|entry| {
                        !entry.pod.template.stays_with_node() && !entry.pod.is_finished()
                    })
                    .count();
                assert_eq!(left, 0, "{} was terminated with pods on it", machine.id);
                self.terminated.insert(machine.id.to_string());
            }
            _ => {}
        }
    }
}

pub(crate) struct Stage {
    pub sim: Simulation,
    pub history: Rc<RefCell<History>>,
    pub fleet: Fleet,
    /// Someone else's edit of the record, between a plan and its Lease. It happens once.
    pub at_lease: Option<fn(&mut Record)>,
    /// The latest server's.
    pub shared: Arc<SharedState>,
}

impl Stage {
    /// The shop, once this pool has taken it over.
    pub(crate) fn with(pool: &str) -> Stage {
        let bytes = include_bytes!("../../../../examples/storefront-cluster.json").to_vec();
        let mut state = read_snapshot(vec![DumpFile {
            name: String::new(),
            bytes,
            is_in_tree: false,
        }])
        .unwrap()
        .state;
        let fleet = fleet(pool);
        let cloud = Cloud::of_snapshot(&PROVIDERS, Some(&fleet), &mut state, None).unwrap();
        let mut sim = Simulation::new(
            &PROVIDERS,
            state,
            cloud,
            Time(START.0 - HOUR as i64 * 1000),
            Some(&fleet),
        );
        let history = Rc::<RefCell<History>>::default();
        sim.cluster.add_auditor(history.clone());
        let mut stage = Stage {
            sim,
            history,
            fleet,
            at_lease: None,
            shared: Arc::new(SharedState::new(&PROVIDERS)),
        };
        let windows = std::mem::take(&mut stage.fleet.pools[0].upkeep.windows);
        assert_eq!(stage.pass(HOUR), "Settled");
        stage.fleet.pools[0].upkeep.windows = windows;
        stage.history.take();
        stage
    }

    /// Runs a new server for this long, and ends it without cleaning up. Returns its last phase.
    pub(crate) fn serve(
        &mut self,
        seconds: u64,
        mut act: impl FnMut(&mut Hand<'_>),
    ) -> &'static str {
        let now = self.sim.cluster.now();
        let inbox = Inbox::new(0, self.fleet.clone(), true);
        self.shared = Arc::new(SharedState::new(&PROVIDERS));
        let _log =
            tracing::subscriber::set_default(tracing_subscriber::fmt().with_test_writer().finish());
        self.shared.set_leading(true);
        let backend = self.sim.backend.clone();
        let shared = &*self.shared;
        let history = &*self.history;
        let scene = Scene {
            sim: &mut self.sim,
            shared,
            inbox: &inbox,
            history,
            began: now,
            seconds,
            next: now,
            act: &mut act,
        };
        reconcile(
            "shop",
            &mut Scripted {
                scene,
                backend,
                at_lease: &mut self.at_lease,
            },
            &inbox,
            shared,
        );
        self.fleet = inbox.desired().unwrap().fleet.clone();
        shared.report("shop").unwrap().phase.reason()
    }

    pub(crate) fn pass(&mut self, seconds: u64) -> &'static str {
        self.serve(seconds, |_| {})
    }

    pub(crate) fn nodes(&self) -> Vec<&Node> {
        self.sim
            .cluster
            .state()
            .nodes()
            .map(|(_, node)| node)
            .collect()
    }

    /// How many nodes there are in zones a, b and c.
    pub(crate) fn spread(&self) -> [usize; 3] {
        ['a', 'b', 'c'].map(|zone| {
            self.nodes()
                .iter()
                .filter(|node| node.zone().unwrap().ends_with(zone))
                .count()
        })
    }

    /// Asserts that there are this many machines, each a ready node of one generation with no mark of remuda's.
    #[track_caller]
    pub(crate) fn assert_has(&self, count: usize) {
        let nodes = self.nodes();
        let machines = self.sim.backend.clone().list(&[]).unwrap().machines.len();
        assert_eq!((nodes.len(), machines), (count, count));
        assert!(
            nodes
                .iter()
                .all(|node| node.is_ready() && !node.unschedulable && !node.scale_down_disabled),
            "{nodes:#?}"
        );
        assert!(
            nodes
                .iter()
                .all(|node| node.label(names::GENERATION) == nodes[0].label(names::GENERATION))
        );
    }
}

/// An autoscaler, a person or an accident.
pub(crate) struct Hand<'a> {
    /// Since this server started.
    pub second: u64,
    pub cluster: &'a mut SimCluster,
    shared: &'a SharedState,
    inbox: &'a Inbox,
}

struct Stored(Mutex<Option<Record>>, Time);

impl Records for Stored {
    fn now(&self) -> Time {
        self.1
    }

    fn edit(
        &self,
        _: &str,
        change: &mut dyn FnMut(Option<Record>) -> Result<Record, Refusal>,
    ) -> Result<(), Refusal> {
        let mut stored = self.0.lock().unwrap();
        *stored = Some(change(stored.clone())?);
        Ok(())
    }
}

impl Hand<'_> {
    pub(crate) fn order(&mut self, group: &str, request: ScaleRequest) -> Result<(), Refusal> {
        let stored = Stored(
            Mutex::new(self.cluster.state().records.get("shop").cloned()),
            self.cluster.now(),
        );
        self.shared.groups.order(group, &request, &stored)?;
        println!("{group}: {request:?}");
        Ok(self
            .cluster
            .save(&stored.0.into_inner().unwrap().unwrap())?)
    }

    pub(crate) fn delete(&mut self, group: &str, node: &str) -> Result<(), Refusal> {
        self.order(group, ScaleRequest::Delete(vec![node.to_owned()]))
    }

    pub(crate) fn target(&self, group: &str) -> u32 {
        self.shared
            .groups
            .group(group, |group| group.target())
            .unwrap()
    }

    pub(crate) fn bounds(&self, group: &str) -> (u32, u32) {
        self.shared
            .groups
            .group(group, |group| group.bounds())
            .unwrap()
    }

    pub(crate) fn instances(&self, group: &str) -> Vec<InstanceView> {
        self.shared
            .groups
            .group(group, |group| group.instances())
            .unwrap()
    }

    /// The providerIDs of the machines that run.
    pub(crate) fn running(&self, group: &str) -> Vec<String> {
        self.instances(group)
            .into_iter()
            .filter(|instance| instance.state == State::Running)
            .map(|instance| instance.id)
            .collect()
    }

    pub(crate) fn phase(&self) -> &'static str {
        self.shared.report("shop").unwrap().phase.reason()
    }

    pub(crate) fn edit(&self, edit: Result<Fleet, String>) {
        self.inbox.post(self.inbox.revision().unwrap() + 1, edit);
    }

    /// The first `count` nodes stop reporting, though their machines run on.
    pub(crate) fn cut_off(&mut self, count: usize) {
        let now = self.cluster.now();
        self.cluster.mutate(|state, _| {
            for id in Vec::from_iter(state.nodes().map(|(id, _)| id).take(count)) {
                state.update_node(id, |node| {
                    (node.readiness, node.readiness_since) = (Readiness::Unreachable, Some(now))
                });
                for pod in Vec::from_iter(state.pods_on(id).map(|entry| entry.id)) {
                    state.update_pod(pod, |pod| pod.ready = false);
                }
            }
        });
    }
}

struct Scene<'a> {
    sim: &'a mut Simulation,
    shared: &'a SharedState,
    inbox: &'a Inbox,
    history: &'a RefCell<History>,
    began: Time,
    seconds: u64,
    next: Time,
    act: &'a mut dyn FnMut(&mut Hand<'_>),
}

struct Scripted<'a> {
    scene: Scene<'a>,
    backend: SimBackend,
    at_lease: &'a mut Option<fn(&mut Record)>,
}

impl Cluster for Scene<'_> {
    fn now(&self) -> Time {
        self.sim.cluster.now()
    }

    fn refresh(&mut self) -> Result<(), Fault> {
        self.sim.cluster.refresh()
    }

    fn state(&self) -> &ClusterState {
        self.sim.cluster.state()
    }

    fn perform(&mut self, steps: &[ClusterStep]) -> Vec<Result<(), Fault>> {
        self.history.borrow_mut().writes += steps.len();
        self.sim.cluster.perform(steps)
    }

    fn save(&mut self, record: &Record) -> Result<(), Fault> {
        self.history.borrow_mut().writes += 1;
        self.sim.cluster.save(record)
    }

    fn wait(&mut self, until: Time) {
        self.sim.cluster.wait(until.min(self.next));
        if self.now() < self.next {
            return;
        }
        let second = (self.next - self.began).as_secs();
        self.next = self.next + LOOP;
        (self.act)(&mut Hand {
            second,
            cluster: &mut self.sim.cluster,
            shared: self.shared,
            inbox: self.inbox,
        });
        if second >= self.seconds {
            self.shared.stop();
        }
    }
}

impl FleetSite for Scripted<'_> {
    fn cluster(&mut self) -> &mut dyn Cluster {
        &mut self.scene
    }

    fn open(&mut self, _: &Fleet) -> Result<Option<String>, Fault> {
        Ok(Some("1.34".to_owned()))
    }

    fn parts(&mut self) -> Result<(&mut dyn Cluster, &mut dyn Backend), Fault> {
        Ok((&mut self.scene, &mut self.backend))
    }

    fn simulation(&mut self, fleet: &Fleet, inventory: &Inventory) -> Simulation {
        Simulation::new(
            &PROVIDERS,
            self.scene.state().clone(),
            Cloud::copy_of("shop", inventory),
            self.scene.now(),
            Some(fleet),
        )
    }

    fn writer(&mut self, _: &str) -> Option<String> {
        None
    }
}

impl Site for Scripted<'_> {
    fn take_lease(
        &mut self,
        intent: &Intent,
    ) -> Result<(&mut dyn Cluster, &mut dyn Backend), Fault> {
        self.scene.history.borrow_mut().writes += 1;
        self.scene.sim.learn(intent);
        if let Some(edit) = self.at_lease.take() {
            let mut record = self.scene.state().records["shop"].clone();
            edit(&mut record);
            self.scene.sim.cluster.save(&record)?;
        }
        self.scene.refresh()?;
        self.parts()
    }
}
