//! A migration's stages, forwards and back. Each is noted before it begins, and is safe to repeat.

use remuda_capi::json::edit;
use remuda_capi::migrate::{GateChange, Journal, OperatorChange, Scene, Stage, Target};
use remuda_engine::{Cluster, Fault, Objects, Outcome, catch_up, run};
use remuda_model::api::{self, Actor, Node, NodeEdit};
use remuda_model::event::Step;
use remuda_model::finding::Blocker;
use remuda_model::phrase::counted;
use remuda_model::prerequisite::Prerequisite;
use remuda_model::step::ClusterStep;
use remuda_planner::decide::Task;
use remuda_planner::explain::must_leave;
use serde_json::json;

use super::fit::{self, Fit, nodes_of};
use crate::args::MigrateArgs;
use crate::exit::Code;
use crate::follow::{Follower, Halt, failed};
use crate::source::Reading;

/// An autoscaler may add a node to a group while it is drained. One that keeps doing so ends the run.
const MOST_DRAINS: u32 = 5;
const LOOK: &str = "kubectl get machinepools.cluster.x-k8s.io,machines.cluster.x-k8s.io -A  # then run this again";

type Done = Result<(), Halt>;

/// No Fleet has this name, as theirs are in lower case.
fn shielder() -> Actor {
    Actor::Fleet("Migration".into())
}

/// A migration that holds the workload cluster's drain Lease.
pub struct Migration<'a> {
    pub args: &'a MigrateArgs,
    /// The management cluster's.
    pub objects: &'a dyn Objects,
    /// The workload cluster's.
    pub nodes: &'a dyn Objects,
    pub workload: Box<dyn Cluster>,
    pub scene: Scene,
    pub journal: Journal,
    pub follower: Follower,
}

impl Migration<'_> {
    /// Goes on from the journal's stage. `target` is the pool to create, if that has yet to be settled.
    pub fn go_on(&mut self, operator: Option<&OperatorChange>, target: Option<(&Target, &Fit)>) -> Done {
        let (from, to) = (self.scene.from.clone(), self.scene.to.clone());
        if self.journal.stage == Stage::Preparing {
            self.prepare(operator)?;
            if let Some((target, fit)) = target {
                let secret =
                    target.describe(self.objects, &self.scene, &fit.groups, &mut self.journal).map_err(failed)?;
                secret.map_or(Ok(()), |it| self.objects.apply(&it).map(drop)).map_err(failed)?;
            }
            self.enter(Stage::Creating)?;
        }
        if self.journal.stage == Stage::Creating {
            self.scene.create_target(self.objects, &self.journal).map_err(failed)?;
            self.follower.step(
                Step::Creating,
                format!("{} pool {to}", if self.journal.creates() { "Asked for" } else { "Found" }),
            );
        }
        if self.journal.stage <= Stage::Draining {
            self.wait(|scene, journal, workload| Ok(fit::unready(scene, Some(journal), workload.state())))?;
            if self.journal.stage == Stage::Creating {
                self.note_cordons();
            }
            self.shield_target()?;
            self.enter(Stage::Draining)?;
            self.empty(&from, |scene| scene.source_machines.clone())?;
            if self.args.keep_source {
                self.follower
                    .step(Step::Kept, format!("Kept {from}, drained; run this again to remove it, or with --rollback"));
                return Ok(());
            }
            self.enter(Stage::Removing)?;
        }
        self.scene.remove_source(self.objects).map_err(failed)?;
        self.follower.step(Step::Removing, format!("Removing {from}"));
        self.wait(|scene, _, _| {
            Ok((!scene.sources.is_empty())
                .then(|| format!("{} and {} to be gone", scene.from, counted(scene.source_machines.len(), "machine"))))
        })?;
        self.enter(Stage::Done)
    }

    /// Returns the pods to the source, and removes what the migration created. The feature gates stay on.
    pub fn roll_back(&mut self) -> Done {
        let (from, to) = (self.scene.from.clone(), self.scene.to.clone());
        self.settle_gates()?;
        if self.journal.stage < Stage::Draining {
            self.note_cordons();
        }
        self.enter(Stage::RollingBack)?;
        self.reopen_source().map_err(failed)?;
        self.follower.step(Step::Reopened, format!("Lifted the cordons of {from}"));
        self.release(&shielder(), |_| true).map_err(failed)?;
        if self.journal.creates() {
            self.empty(&to, Scene::target_machines)?;
            self.follower.step(Step::Removing, format!("Removing pool {to}"));
            let objects = self.objects;
            self.wait(|scene, journal, _| {
                scene.remove_target(objects, journal)?;
                Ok((!scene.targets.is_empty()).then(|| format!("pool {} to be gone", scene.to)))
            })?;
        }
        self.enter(Stage::RolledBack)
    }

    /// Lifts the shields, however the run has ended, and reports that.
    pub fn finish(mut self, result: Done) -> Code {
        let released = self.release(&shielder(), |_| true).map_err(failed);
        self.follower.finish(result.and(released))
    }

    /// Notes the source's cordons while they are all someone else's.
    fn note_cordons(&mut self) {
        let nodes = nodes_of(self.workload.state(), &self.scene.source_machines);
        self.journal.cordoned =
            nodes.iter().filter(|(_, it)| it.unschedulable).map(|(_, it)| it.name.clone()).collect();
    }

    /// Reads both clusters again. It fails if the Lease is lost, and is blocked by a pause.
    fn look(&mut self) -> Done {
        self.wait(|_, _, _| Ok(None))?;
        let pauses = Vec::from_iter(self.scene.pauses().iter().filter_map(Prerequisite::blocker));
        if pauses.is_empty() { Ok(()) } else { Err(Outcome::Blocked(pauses)) }
    }

    fn wait(&mut self, reason: impl Fn(&Scene, &Journal, &dyn Cluster) -> Result<Option<String>, Fault>) -> Done {
        let Migration { scene, journal, workload, objects, .. } = self;
        self.follower.wait(self.args.timeout, LOOK, || {
            scene.refresh(*objects)?;
            workload.refresh()?;
            reason(scene, journal, workload.as_ref())
        })
    }

    fn enter(&mut self, stage: Stage) -> Done {
        self.look()?;
        self.journal.stage = stage;
        self.journal.write(self.objects, &self.scene.api).map_err(failed)
    }

    fn prepare(&mut self, operator: Option<&OperatorChange>) -> Done {
        self.settle_gates()?;
        for change in GateChange::due(self.objects).map_err(failed)? {
            self.journal.unproven = Some(change);
            self.enter(Stage::Preparing)?;
            self.settle_gates()?;
        }
        let Some(change) = operator else { return Ok(()) };
        self.enter(Stage::Preparing)?;
        change.make(self.objects).map_err(failed)?;
        self.follower.step(Step::Operator, format!("Asked for cluster operator {}", change.to));
        let (objects, scene, fix) =
            (self.objects, &self.scene, "kubectl -n kube-system describe helmrelease cluster-operator");
        let waiting = || {
            Ok((!change.has_taken(objects, scene)?)
                .then(|| format!("cluster operator {} to find the cluster ready", change.to)))
        };
        self.follower.wait(self.args.controller_timeout, fix, waiting)
    }

    /// Makes the change that the journal holds, and undoes it unless the controller comes back.
    fn settle_gates(&mut self) -> Done {
        let (Some(change), objects) = (self.journal.unproven.clone(), self.objects) else { return Ok(()) };
        let controller = format!("{}/{}", change.namespace, change.name);
        let mut outcome = Ok(());
        if !self.args.rollback {
            change.make(objects).map_err(failed)?;
            self.follower.step(Step::Gates, format!("Turned on {} in {controller}", change.gates.join(", ")));
            let fix = format!("kubectl -n {} get events  # its arguments have been restored", change.namespace);
            let waiting = || Ok((!change.has_taken(objects)?).then(|| format!("{controller} to come back")));
            outcome = self.follower.wait(self.args.controller_timeout, &fix, waiting);
        }
        if outcome.is_err() || self.args.rollback {
            change.undo(objects).map_err(failed)?;
            self.follower.step(Step::Restored, format!("Restored the arguments of {controller}"));
        }
        self.journal.unproven = None;
        self.journal.write(objects, &self.scene.api).map_err(failed).and(outcome)
    }

    /// Drains a group's nodes, after a rehearsal, until it has none with a pod to move.
    fn empty(&mut self, group: &str, machines_of: fn(&Scene) -> Vec<String>) -> Done {
        for _ in 0..MOST_DRAINS {
            self.look()?;
            let (state, machines) = (self.workload.state(), machines_of(&self.scene));
            let nodes = nodes_of(state, &machines);
            let request = fit::drain(self.args, nodes.iter().map(|(_, node)| node.name.clone()).collect());
            // Also where the nodes are empty, as this is the last look before their machines go.
            let losses = fit::losses(self.args, &self.scene, state);
            if !losses.is_empty() {
                self.release(&Actor::Drain, |node| request.nodes.contains(&node.name)).map_err(failed)?;
                return Err(Outcome::Blocked(losses));
            }
            let has_pods =
                |id| state.pods_on(id).any(|it| !it.pod.is_finished() && must_leave(state, it, &request.policy));
            if nodes.iter().all(|(id, node)| node.unschedulable && node.marks.is_none() && !has_pods(*id)) {
                return Ok(());
            }
            let reading = Reading { state: state.clone(), now: self.workload.now(), notes: Vec::new(), cloud: None };
            let rehearsal = Fit::of(self.args, &machines, reading).map_err(|it| failed(it.message))?.rehearsal;
            if !rehearsal.blockers.iter().all(Blocker::is_waited_for) && !self.args.run.allow_blocked {
                // A run that was killed has left its cordons.
                self.release(&Actor::Drain, |node| request.nodes.contains(&node.name)).map_err(failed)?;
                return Err(Outcome::Blocked(rehearsal.blockers));
            }
            self.follower.step(Step::Draining, format!("Draining {} of {group}", counted(request.nodes.len(), "node")));
            match run(&Task::Drain(request), self.workload.as_mut(), None, &mut self.follower).0 {
                Outcome::Done => {}
                halt => return Err(halt),
            }
        }
        Err(failed(format!("{group} keeps getting nodes or pods; stop whatever scales it, and run this again")))
    }

    /// Keeps an autoscaler from removing the new nodes while they are still empty.
    fn shield_target(&mut self) -> Done {
        let edit = NodeEdit::Enter { actor: shielder(), stage: api::Stage::Serving, at: self.workload.now() };
        let machines = self.scene.target_machines();
        let is_new = |node: &Node| {
            node.marks.is_none() && node.machine_id().is_some_and(|id| machines.iter().any(|it| it == id))
        };
        self.edit_nodes(edit, is_new).map_err(failed)
    }

    fn release(&mut self, actor: &Actor, among: impl Fn(&Node) -> bool) -> Result<(), Fault> {
        self.edit_nodes(NodeEdit::Release { keep_cordon: false }, |node| node.stage_for(actor).is_some() && among(node))
    }

    fn edit_nodes(&mut self, edit: NodeEdit, is_due: impl Fn(&Node) -> bool) -> Result<(), Fault> {
        remuda_capi::json::insist(|| {
            catch_up(self.workload.as_mut())?;
            let step = |node: &Node| ClusterStep::EditNode {
                name: node.name.clone(),
                uid: node.uid.clone(),
                edits: vec![edit.clone()],
            };
            let steps =
                Vec::from_iter(self.workload.state().nodes().map(|(_, node)| node).filter(|it| is_due(it)).map(step));
            self.workload.perform(&steps).into_iter().collect()
        })
    }

    /// A finished drain leaves a plain cordon, so the journal says which are someone else's.
    fn reopen_source(&mut self) -> Result<(), Fault> {
        let names = Vec::from_iter(
            nodes_of(self.workload.state(), &self.scene.source_machines).into_iter().map(|(_, it)| it.name.clone()),
        );
        self.release(&Actor::Drain, |node| names.contains(&node.name))?;
        let ours = Vec::from_iter(names.into_iter().filter(|name| !self.journal.cordoned.contains(name)));
        for name in &ours {
            let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}});
            edit(self.nodes, &node, |it| {
                (it["spec"]["unschedulable"] == true).then(|| json!({"spec": {"unschedulable": null}}))
            })?;
        }
        let is_cordoned = |workload: &dyn Cluster| {
            ours.iter().any(|name| workload.state().node_named(name).is_some_and(|(_, it)| it.unschedulable))
        };
        let seen = self.wait(|_, _, workload| Ok(is_cordoned(workload).then(|| "the cordons to be lifted".to_owned())));
        seen.map_err(|_| Fault::Fatal("the source's nodes are being cordoned again".to_owned()))
    }
}
