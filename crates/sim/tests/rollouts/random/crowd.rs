//! Everyone else, and bad luck: all that happens to a cluster in a storm, apart from its calls.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use remuda_engine::{Backend, Cluster};
use remuda_model::api::{Node, Object, OwnerKind, Pod, PodAutoscaler, Readiness};
use remuda_model::names;
use remuda_model::time::Time;
use remuda_sim::Defects;

use super::one_of;
use crate::harness::weather::count;
use crate::harness::{App, Outside, Site, When, second_of, zone};

type Deed = fn(&mut Crowd, &mut Outside<'_>) -> Option<&'static str>;

/// Each returns its name, if it found something to do.
const DEEDS: [Deed; 14] = [
    Crowd::scale_up,
    Crowd::scale_down,
    Crowd::scale_pods,
    Crowd::deploy,
    Crowd::deploy,
    Crowd::cordon,
    Crowd::uncordon,
    Crowd::delete_pod,
    Crowd::pause,
    Crowd::reclaim,
    |_, outside| {
        outside
            .delete_dead_nodes()
            .then_some("the cloud's controller deleting a Node")
    },
    Crowd::spoil,
    Crowd::fix,
    Crowd::jump,
];

pub(super) struct Crowd {
    rng: Rng,
    /// The Deployment that an HPA scales.
    scaled: Option<App>,
    /// The pods that a deploy has made a successor for.
    outdated: Vec<String>,
    cordoned: Vec<String>,
    is_replay: bool,
}

impl Crowd {
    /// Has some of the deeds happen at random until a time, and then the crowd clear up and leave.
    pub(super) fn gather(
        site: &mut Site,
        apps: &[App],
        until: Time,
        mut rng: Rng,
        is_replay: bool,
    ) {
        let is_plain = |app: &&App| {
            app.template.is_owned_by(&OwnerKind::Deployment)
                && app.template.anti_affinity.is_empty()
        };
        let scaled = apps.iter().find(is_plain).cloned();
        if let Some((app, target)) = scaled.as_ref().and_then(|app| Some((app, app.key()?))) {
            let name = app.name.clone();
            let min_replicas = app.replicas;
            let scaler = PodAutoscaler::new(name, target, min_replicas, min_replicas + 3);
            site.outside(|outside| {
                outside
                    .cluster
                    .mutate(|state, _| state.put(Object::Autoscaler(Box::new(scaler))))
            });
        }
        // Leaving some out lets the others run further before they are disturbed.
        let share = one_of(&mut rng, &[0, 30, 60, 100]);
        let deeds: Vec<Deed> = DEEDS
            .into_iter()
            .filter(|_| rng.u8(..100) < share)
            .collect();
        let (outdated, cordoned) = Default::default();
        let crowd = Rc::new(RefCell::new(Crowd {
            rng: rng.fork(),
            scaled,
            outdated,
            cordoned,
            is_replay,
        }));
        let mut at = site.sim.cluster.now();
        let pace = one_of(&mut rng, &[20, 60, 200]);
        while !deeds.is_empty() && at < until {
            let crowd = Rc::clone(&crowd);
            let deed = one_of(&mut rng, &deeds);
            at = until.min(at + Duration::from_secs(rng.u64(..pace)));
            site.during(When::At(at), move |outside| {
                crowd.borrow_mut().act(deed, outside)
            });
        }
        site.during(When::At(until), move |outside| {
            crowd.borrow_mut().leave(outside)
        });
    }

    fn act(&mut self, deed: Deed, it: &mut Outside<'_>) {
        let Some(name) = deed(self, it) else { return };
        count(name);
        if self.is_replay {
            println!("{} {name}", second_of(it.cluster.now()));
        }
    }

    fn node(&mut self, it: &Outside<'_>, fits: impl Fn(&Node) -> bool) -> Option<String> {
        let nodes = it.cluster.state().nodes().map(|(_, node)| node);
        self.rng
            .choice(nodes.filter(|node| fits(node)).collect::<Vec<_>>())
            .map(|node| node.name.clone())
    }

    fn pod(&mut self, it: &Outside<'_>, kind: &OwnerKind) -> Option<Pod> {
        let pods = it.cluster.state().pods().map(|entry| &entry.pod);
        self.rng
            .choice(
                pods.filter(|pod| pod.is_active() && pod.template.is_owned_by(kind))
                    .collect::<Vec<_>>(),
            )
            .cloned()
    }

    fn scale_up(&mut self, it: &mut Outside<'_>) -> Option<&'static str> {
        let letter = one_of(&mut self.rng, &['a', 'b']);
        let more = self.rng.u32(1..3);
        let has_room = it.checker.borrow().room_in("main").1 >= more;
        (has_room && it.scale_up("main", letter, self.rng.bool(), more))
            .then_some("the autoscaler adding nodes")
    }

    fn scale_down(&mut self, it: &mut Outside<'_>) -> Option<&'static str> {
        let inventory = it.backend.list(&[]).unwrap();
        let state = it.cluster.state();
        let is_spare = |node: &Node| {
            let machine = inventory
                .machines
                .iter()
                .find(|machine| Some(&*machine.id) == node.machine_id() && !machine.terminating);
            let group = inventory
                .groups
                .iter()
                .find(|group| machine.is_some_and(|own| own.group.as_ref() == Some(&group.id)));
            let mut pods = state.pods_on(state.node_named(&node.name).unwrap().0);
            node.label(names::POOL) == Some("main")
                && !node.scale_down_disabled
                && group.is_some_and(|group| group.desired > group.min && group.busy.is_none())
                && pods.all(|entry| entry.pod.template.is_owned_by(&OwnerKind::DaemonSet))
        };
        let name = self
            .node(it, is_spare)
            .filter(|_| it.checker.borrow().room_in("main").0 > 0)?;
        it.scale_down(&name);
        Some("the autoscaler removing a node")
    }

    fn scale_pods(&mut self, it: &mut Outside<'_>) -> Option<&'static str> {
        let app = self.scaled.as_ref()?;
        it.cluster
            .scale(&app.key()?, app.replicas + self.rng.u32(..4));
        Some("an HPA scaling")
    }

    /// One step of a rolling update: an old pod goes, or a new one comes beside it.
    fn deploy(&mut self, it: &mut Outside<'_>) -> Option<&'static str> {
        if let Some(uid) = self.outdated.pop() {
            it.cluster.delete_pod(&uid);
            return Some("a deploy");
        }
        let old = self.pod(it, &OwnerKind::Deployment)?;
        let name = format!("deployed-{:08x}", self.rng.u32(..));
        let mut template = Arc::unwrap_or_clone(old.template);
        let created = Some(it.cluster.now());
        template.labels.insert("revision".to_owned(), name.clone());
        let new = Pod {
            uid: name.clone(),
            name,
            template: Arc::new(template),
            created,
            ..Pod::default()
        };
        it.cluster.mutate(|state, _| state.put_pod(new));
        self.outdated.push(old.uid);
        Some("a deploy")
    }

    fn cordon(&mut self, it: &mut Outside<'_>) -> Option<&'static str> {
        // Over remuda's own cordon, a second leaves no trace.
        let name = self.node(it, |node| {
            !node.unschedulable && node.marks.as_ref().is_none_or(|marks| !marks.cordoned)
        })?;
        it.cordon(&name, true);
        self.cordoned.push(name);
        Some("kubectl cordon")
    }

    fn uncordon(&mut self, it: &mut Outside<'_>) -> Option<&'static str> {
        let inventory = it.backend.list(&[]).unwrap();
        let runs = |node: &Node| {
            inventory
                .machines
                .iter()
                .any(|machine| Some(&*machine.id) == node.machine_id() && !machine.terminating)
        };
        let name = self.node(it, |node| node.unschedulable && runs(node))?;
        it.cordon(&name, false);
        Some("kubectl uncordon")
    }

    fn delete_pod(&mut self, it: &mut Outside<'_>) -> Option<&'static str> {
        let kind = self
            .rng
            .choice([OwnerKind::Deployment, OwnerKind::StatefulSet])?;
        let pod = self.pod(it, &kind)?;
        it.cluster.delete_pod(&pod.uid);
        Some("kubectl delete pod")
    }

    fn pause(&mut self, it: &mut Outside<'_>) -> Option<&'static str> {
        let is_paused = it.cluster.state().records.values().next()?.paused;
        it.set_paused(!is_paused);
        Some("a pause or a resume")
    }

    fn reclaim(&mut self, it: &mut Outside<'_>) -> Option<&'static str> {
        let name = self.node(it, |node| node.readiness == Readiness::Ready)?;
        it.reclaim(&name);
        Some("a spot reclaim")
    }

    /// Until the next of these, or a fix, one thing is wrong with all that starts.
    fn spoil(&mut self, it: &mut Outside<'_>) -> Option<&'static str> {
        let pools = it
            .cluster
            .state()
            .records
            .values()
            .flat_map(|record| record.pools.values());
        let targets = pools
            .filter_map(|pool| Some(pool.current.as_ref()?.name.clone()))
            .collect();
        let none = Defects::default();
        let zones = [zone(one_of(&mut self.rng, &['a', 'b', 'c']))].into();
        let (defects, name) = match self.rng.u8(..4) {
            0 => (
                Defects {
                    never_join: targets,
                    ..none
                },
                "machines that never join",
            ),
            1 => (
                Defects {
                    broken_daemons: targets,
                    ..none
                },
                "nodes whose DaemonSets fail",
            ),
            2 => (
                Defects {
                    broken_pods: targets,
                    ..none
                },
                "nodes whose pods fail",
            ),
            _ => (
                Defects {
                    sold_out: zones,
                    ..none
                },
                "a zone with no capacity",
            ),
        };
        it.cluster.set_defects(defects);
        Some(name)
    }

    fn fix(&mut self, it: &mut Outside<'_>) -> Option<&'static str> {
        it.cluster.set_defects(Defects::default());
        None
    }

    /// Between two looks of the run, the clock leaps: its machine was suspended, and the world went on.
    fn jump(&mut self, it: &mut Outside<'_>) -> Option<&'static str> {
        (!it.is_racing).then(|| it.pass(one_of(&mut self.rng, &[12, 50, 50, 400, 4000])))?;
        Some("a clock jump")
    }

    /// Ends every fault. Pods that were failing recover, but a machine that has not joined never will.
    fn leave(&mut self, it: &mut Outside<'_>) {
        self.fix(it);
        self.outdated
            .drain(..)
            .for_each(|uid| it.cluster.delete_pod(&uid));
        self.scaled
            .iter()
            .for_each(|app| it.cluster.scale(&app.key().unwrap(), app.replicas));
        if it
            .cluster
            .state()
            .records
            .values()
            .any(|record| record.paused)
        {
            it.set_paused(false);
        }
        for name in std::mem::take(&mut self.cordoned) {
            let node = it.cluster.state().node_named(&name).map(|(_, node)| node);
            if node.is_some_and(|node| node.marks.as_ref().is_none_or(|marks| !marks.cordoned)) {
                it.cordon(&name, false);
            }
        }
        it.heal_pods();
    }
}
