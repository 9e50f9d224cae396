//! `rotate` and the EKS Anywhere handover, against stand-ins for the controllers that roll the machines.

use std::cell::Cell;
use std::time::Duration;

use fastrand::Rng;
use remuda_capi::delegated::Delegation;
use remuda_capi::json::{annotation, label, name, replicas, text};
use remuda_capi::{anywhere, rotate};
use remuda_conformance::BeforePatch;
use remuda_conformance::{Controllers, Shelf, Store, Weather, workload};
use remuda_engine::{Clock, Fault, Fence, Objects, Outcome, drive};
use remuda_model::api::Node;
use remuda_model::event::Event;
use remuda_model::finding::BlockReason;
use remuda_model::prerequisite::Prerequisite;
use remuda_model::time::Time;
use serde_json::{Value, json};

use crate::fixture;
use crate::operation::{Events, run_until_done, storm};

const NAMESPACE: &str = "eksa-system";
const TEMPLATE: &str = "TinkerbellMachineTemplate";
const CLONED_FROM: &str = "cluster.x-k8s.io/cloned-from-name";
const OLD: &str = "http://images/old-1.34.gz";
const NEW: &str = "http://images/new-1.34.gz";
const TIMEOUT: Duration = Duration::from_secs(60);
const MACHINES: u32 = 3;

struct Owner {
    kind: &'static str,
    name: &'static str,
    replicas: u32,
    /// The label that names it on its Machines.
    label: &'static str,
    /// Where its spec has the reference to its template.
    holder: &'static str,
}

const OWNERS: [Owner; 2] = [
    Owner {
        kind: "KubeadmControlPlane",
        name: "shop",
        replicas: 1,
        label: "cluster.x-k8s.io/control-plane-name",
        holder: "/spec/machineTemplate",
    },
    Owner {
        kind: "MachineDeployment",
        name: "shop-md-0",
        replicas: 2,
        label: "cluster.x-k8s.io/deployment-name",
        holder: "/spec/template/spec",
    },
];

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let group = match kind {
        "KubeadmControlPlane" => "controlplane.cluster.x-k8s.io",
        TEMPLATE | "TinkerbellMachine" => "infrastructure.cluster.x-k8s.io",
        "Hardware" => "tinkerbell.org",
        "Deployment" => "apps",
        _ => "cluster.x-k8s.io",
    };
    let metadata = json!({"name": name, "namespace": NAMESPACE});
    json!({"apiVersion": format!("{group}/v1beta1"), "kind": kind, "metadata": metadata, "spec": spec})
}

fn reference(object: &Value) -> Value {
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": name(object)})
}

fn template(name: &str, image: &str) -> Value {
    object(
        TEMPLATE,
        name,
        json!({"template": {"spec": {"templateOverride": format!("IMG_URL: {image}\n")}}}),
    )
}

/// An EKS Anywhere file in which both groups have this image.
fn file(image: &str) -> Vec<Value> {
    let object = |kind, name, spec: Value| {
        let metadata = json!({"name": name, "namespace": "default"});
        json!({"apiVersion": "anywhere.eks.amazonaws.com/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
    };
    let [plane, workers] = OWNERS
        .map(|owner| json!({"count": owner.replicas, "machineGroupRef": {"name": owner.name}}));
    let spec = json!({"kubernetesVersion": "1.34", "controlPlaneConfiguration": plane, "workerNodeGroupConfigurations": [workers]});
    let configs = OWNERS.map(|owner| {
        object(
            "TinkerbellMachineConfig",
            owner.name,
            json!({"osImageURL": image}),
        )
    });
    configs
        .into_iter()
        .chain([object("Cluster", "shop", spec)])
        .collect()
}

fn anywhere_cluster(shelf: &Shelf) -> Option<Value> {
    shelf
        .all("Cluster")
        .into_iter()
        .find(|cluster| cluster["metadata"]["namespace"] == "default")
}

/// Who acts on a new image in EKS Anywhere's objects.
#[derive(Clone, Copy, PartialEq)]
enum Anywhere {
    Absent,
    IgnoresImages,
    Recent,
}

struct Upstream {
    anywhere: Anywhere,
    launched: u32,
    is_stuck: bool,
}

impl Owner {
    fn point_at(&self, template: &Value, shelf: &mut Shelf) {
        let holder = json!({"infrastructureRef": reference(template)});
        let patch = self
            .holder
            .rsplit('/')
            .take_while(|key| !key.is_empty())
            .fold(holder, |inner, key| json!({key: inner}));
        shelf.put(template);
        shelf.merge(&object(self.kind, self.name, json!({})), &patch);
    }

    fn template(&self, shelf: &Shelf) -> Value {
        let stored = shelf.named(self.kind, self.name).unwrap();
        let wanted = text(&stored.pointer(self.holder).unwrap()["infrastructureRef"]["name"]);
        shelf
            .named(TEMPLATE, wanted)
            .expect("an owner's template exists")
    }

    fn has_image(&self, image: &str, shelf: &Shelf) -> bool {
        self.template(shelf)["spec"].to_string().contains(image)
    }

    fn machines(&self, shelf: &Shelf) -> Vec<Value> {
        shelf
            .all("Machine")
            .into_iter()
            .filter(|machine| label(machine, self.label) == Some(self.name))
            .collect()
    }

    fn outdated(&self, shelf: &Shelf) -> Option<Value> {
        let template = self.template(shelf);
        self.machines(shelf).into_iter().find(|machine| {
            annotation(
                &shelf.named("TinkerbellMachine", name(machine)).unwrap(),
                CLONED_FROM,
            ) != Some(name(&template))
        })
    }
}

impl Upstream {
    /// One step of a rolling update with a surge of one.
    fn roll(&mut self, owner: &Owner, shelf: &mut Shelf) {
        let machines = owner.machines(shelf);
        let outdated = owner.outdated(shelf);
        let wanted = replicas(&shelf.named(owner.kind, owner.name).unwrap()) as usize;
        if let Some(booting) = machines.iter().find(|machine| machine["status"].is_null()) {
            shelf.merge(
                booting,
                &json!({"status": {"nodeRef": {"name": name(booting)}}}),
            );
        } else if machines.len() < wanted + usize::from(outdated.is_some()) {
            self.launched += 1;
            let id = format!("m-{}", self.launched);
            let mut copy = object("TinkerbellMachine", &id, json!({}));
            copy["metadata"]["annotations"][CLONED_FROM] = name(&owner.template(shelf)).into();
            let spec = json!({"clusterName": "shop", "providerID": format!("tinkerbell://{id}"), "infrastructureRef": reference(&copy)});
            let mut machine = object("Machine", &id, spec);
            machine["metadata"]["labels"][owner.label] = owner.name.into();
            shelf.put(&copy);
            shelf.put(&machine);
        } else if let Some(machine) = outdated {
            shelf.remove(&object("TinkerbellMachine", name(&machine), json!({})));
            shelf.remove(&machine);
        }
    }

    fn reconcile_anywhere(&self, shelf: &mut Shelf) {
        let Some(cluster) = anywhere_cluster(shelf) else {
            return;
        };
        if annotation(&cluster, "anywhere.eks.amazonaws.com/paused").is_some() {
            return;
        }
        let [plane, workers] = OWNERS.map(|owner| {
            shelf.named("TinkerbellMachineConfig", owner.name).unwrap()["spec"]["osImageURL"].take()
        });
        assert_eq!(plane, workers, "the controller sees half of a file");
        for owner in OWNERS.iter().filter(|_| self.anywhere == Anywhere::Recent) {
            if !owner.has_image(text(&plane), shelf) {
                owner.point_at(&template(&format!("{}-2", owner.name), text(&plane)), shelf);
            }
        }
    }
}

impl Controllers for Upstream {
    fn turn(&mut self, shelf: &mut Shelf, rng: &mut Rng) {
        self.reconcile_anywhere(shelf);
        let rolling = OWNERS
            .iter()
            .filter(|owner| owner.outdated(shelf).is_some())
            .count();
        assert!(
            rolling < 2 || self.anywhere == Anywhere::Recent,
            "remuda has two owners rolling at once"
        );
        if !self.is_stuck && rng.u8(..3) == 0 {
            self.roll(&OWNERS[rng.usize(..2)], shelf);
        }
    }
}

/// A management cluster in virtual time.
struct Management {
    store: Store<Upstream>,
    fence: Fence,
    events: Vec<Event>,
}

impl Clock for Management {
    fn now(&self) -> Time {
        self.store.now()
    }

    fn wait(&mut self, _: Time) {
        self.store.pass_time();
    }

    fn refresh(&mut self) -> Result<(), Fault> {
        self.fence.check()
    }
}

impl Management {
    fn new(anywhere: Anywhere, weather: &Weather, seed: u64) -> Management {
        let store = Store::new(
            Upstream {
                anywhere,
                launched: 0,
                is_stuck: false,
            },
            "v1beta1",
            weather,
            seed,
        );
        store.with(|shelf, upstream| {
            shelf.put(&object("Cluster", "shop", json!({})));
            shelf.put(&object("Hardware", "spare", json!({})));
            for owner in &OWNERS {
                shelf.put(&object(
                    owner.kind,
                    owner.name,
                    json!({"clusterName": "shop", "replicas": owner.replicas}),
                ));
                owner.point_at(&template(&format!("{}-1", owner.name), OLD), shelf);
                (0..2 * owner.replicas).for_each(|_| upstream.roll(owner, shelf));
            }
            if anywhere != Anywhere::Absent {
                file(OLD).iter().for_each(|object| _ = shelf.put(object));
                let image = if anywhere == Anywhere::Recent {
                    "eksa:v0.22.0"
                } else {
                    "eksa:v0.19.0"
                };
                let spec = json!({"template": {"spec": {"containers": [{"image": image}]}}});
                shelf.put(&object("Deployment", "eksa-controller-manager", spec));
            }
        });
        Management {
            store,
            fence: weather.fence(),
            events: Vec::new(),
        }
    }

    /// A plan that is blocked, as by a machine that is still booting, is made again later.
    fn run(
        &mut self,
        obstacles: &[Prerequisite],
        mut delegation: Delegation<'_>,
    ) -> Result<Outcome, Fault> {
        if let Some(blocker) = obstacles.iter().find_map(Prerequisite::blocker) {
            return Err(Fault::Transient(blocker.message));
        }
        let mut events = Events::default();
        let outcome = drive::<dyn Clock>(&mut delegation, self, &mut events);
        self.events = events.0;
        Ok(outcome)
    }

    fn rotate(&mut self, timeout: Duration) -> Result<Outcome, Fault> {
        self.store.pass_time();
        let store = self.store.clone();
        let renamed =
            rotate::rename(&OWNERS.map(|owner| template(&format!("{}-1", owner.name), NEW)))
                .unwrap();
        let rotation = rotate::plan(&store, &renamed, NAMESPACE)?;
        self.run(
            &rotation.obstacles,
            Delegation::of_rotation(&store, &rotation, Some(timeout)),
        )
    }

    fn plan_handover(&self) -> Result<anywhere::Handover, Fault> {
        let mut state = workload();
        for id in (1..=4 * MACHINES).map(|number| format!("m-{number}")) {
            state.put_node(Node {
                provider_id: Some(format!("tinkerbell://{id}")),
                ..fixture::node(&id)
            });
        }
        Ok(anywhere::plan(&self.store, &file(NEW), &state, false)?.unwrap())
    }

    fn hand_over(&mut self) -> Result<Outcome, Fault> {
        self.store.pass_time();
        let store = self.store.clone();
        let handover = self.plan_handover()?;
        self.run(
            &handover.obstacles,
            Delegation::of_handover(&store, &handover),
        )
    }

    /// Each machine has been replaced once, and nothing of remuda's is left. Late writes change none of that.
    fn assert_rolled(&self, weather: &Weather) {
        for _ in 0..2 {
            self.store.with(|shelf, upstream| {
                for owner in &OWNERS {
                    let is_rolled = owner.has_image(NEW, shelf) && owner.outdated(shelf).is_none();
                    assert!(
                        is_rolled,
                        "{} is not rolled\n{}",
                        owner.name,
                        weather.story()
                    );
                    let joined = owner
                        .machines(shelf)
                        .iter()
                        .filter(|machine| !machine["status"].is_null())
                        .count();
                    assert_eq!(joined, owner.replicas as usize);
                }
                assert_eq!(upstream.launched, 2 * MACHINES);
                let templates = if upstream.anywhere == Anywhere::Recent {
                    4
                } else {
                    2
                };
                assert_eq!(shelf.all(TEMPLATE).len(), templates, "{}", weather.story());
                let cluster = anywhere_cluster(shelf).unwrap_or_default();
                for key in [
                    "anywhere.eks.amazonaws.com/paused",
                    "remuda.dev/paused",
                    "remuda.dev/awaited",
                ] {
                    assert_eq!(annotation(&cluster, key), None, "{}", weather.story());
                }
            });
            (0..10).for_each(|_| self.store.pass_time());
        }
    }
}

#[test]
fn a_rotation_replaces_each_machine_once_and_one_owner_at_a_time() {
    storm(|weather, seed| {
        let mut management = Management::new(Anywhere::Absent, weather, seed);
        run_until_done(weather, || management.rotate(TIMEOUT));
        management.assert_rolled(weather);
    });
}

#[test]
fn a_handover_shows_its_controller_whole_files_and_replaces_each_machine_once() {
    for anywhere in [Anywhere::Recent, Anywhere::IgnoresImages, Anywhere::Absent] {
        storm(|weather, seed| {
            let mut management = Management::new(anywhere, weather, seed);
            run_until_done(weather, || management.hand_over());
            management.assert_rolled(weather);
        });
    }
}

#[test]
fn a_rollout_that_stands_still_is_blocked_at_its_deadline_and_can_be_resumed() {
    let weather = Weather::calm();
    let mut management = Management::new(Anywhere::Absent, &weather, 0);
    management
        .store
        .with(|_, upstream| upstream.is_stuck = true);
    let began = management.now();
    let Ok(Outcome::Blocked(blockers)) = management.rotate(TIMEOUT) else {
        panic!()
    };
    assert_eq!(blockers[0].reason, BlockReason::Timeout);
    assert!((TIMEOUT..TIMEOUT * 5 / 4).contains(&(management.now() - began)));
    assert!(
        management
            .events
            .iter()
            .any(|event| matches!(event, Event::Waiting { .. }))
    );
    assert!(
        management
            .store
            .with(|shelf, _| OWNERS[1].has_image(OLD, shelf)),
        "the next owner has not begun"
    );

    management
        .store
        .with(|_, upstream| upstream.is_stuck = false);
    assert_eq!(management.rotate(TIMEOUT), Ok(Outcome::Done));
    management.assert_rolled(&weather);
}

#[test]
fn the_rehearsal_blocks_a_handover_that_would_stop_halfway_and_writes_nothing() {
    let management = Management::new(Anywhere::Absent, &Weather::calm(), 0);
    let blockers = || {
        management
            .plan_handover()
            .unwrap()
            .obstacles
            .iter()
            .filter_map(Prerequisite::blocker)
            .count()
    };
    assert_eq!(blockers(), 0);
    let workers = object(
        "MachineDeployment",
        "shop-md-0",
        json!({"template": {"spec": {"version": "v1.33.1"}}}),
    );
    let stored = || {
        management
            .store
            .with(|shelf, _| Vec::from_iter(shelf.iter().cloned()))
    };
    management.store.with(|shelf, _| shelf.put(&workers));
    let before = stored();
    assert_eq!(blockers(), 1);
    assert_eq!(stored(), before);
}

#[test]
fn a_refused_handover_is_undone_though_its_pause_had_to_be_retried() {
    let mut management = Management::new(Anywhere::Recent, &Weather::calm(), 0);
    let handover = management.plan_handover().unwrap();
    let has_lost_one = Cell::new(false);
    let objects = BeforePatch(
        management.store.clone(),
        |_: &_, object: &Value, patch: &Value| {
            if !has_lost_one.replace(true) {
                Err(Fault::Transient("503".into()))
            } else if name(object) == OWNERS[1].name && patch["spec"]["osImageURL"] == NEW {
                Err(Fault::Fatal("denied".into()))
            } else {
                Ok(())
            }
        },
    );
    let outcome = management.run(
        &handover.obstacles,
        Delegation::of_handover(&objects, &handover),
    );
    assert!(
        matches!(outcome, Ok(Outcome::Failed(Fault::Fatal(_)))),
        "{outcome:?}"
    );
    management.store.with(|shelf, _| {
        assert_eq!(
            annotation(
                &anywhere_cluster(shelf).unwrap(),
                "anywhere.eks.amazonaws.com/paused"
            ),
            None
        );
        assert!(
            shelf
                .all("TinkerbellMachineConfig")
                .iter()
                .all(|config| config["spec"]["osImageURL"] == OLD)
        );
    });
}
