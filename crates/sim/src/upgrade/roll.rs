//! One pool's upgrade: launch, cordon, evict until the deadline, and terminate.

use std::collections::BTreeMap;
use std::time::Duration;

use remuda_model::amount::Amount;
use remuda_model::api::Node;
use remuda_model::api::{Effect, Taint};
use remuda_model::fleet::DrainPolicy;
use remuda_model::group_change::Reshaping;
use remuda_model::names;
use remuda_model::report::UpgradeOutcome;
use remuda_model::state::{NodeId, PodId};
use remuda_model::step::Eviction;
use remuda_model::time::Time;
use remuda_planner::explain::must_leave;
use remuda_planner::pool::like;

use super::findings::Findings;
use super::platforms::{Platform, Surge};
use crate::world::{Due, World};

/// Stands for no deadline. Nothing that is still to happen takes this long.
const FOR_EVER: Duration = Duration::from_secs(365 * 24 * 3600);

/// More than a cluster can have.
const MOST_NODES: usize = 5000;

/// A node between its cordon and its end.
struct Going {
    node: NodeId,
    deadline: Time,
    /// When it is terminated or back in service, once it is empty.
    ends: Option<Time>,
}

/// One pool, and how it differs from its platform's usual ways.
pub(super) struct PoolRoll {
    pub name: String,
    pub platform: Platform,
    pub nodes: Vec<NodeId>,
    pub surge: Option<Amount>,
    /// How many nodes go together.
    pub at_once: Option<Amount>,
    pub successor: Reshaping,
}

impl PoolRoll {
    pub(super) fn new(name: String, platform: Platform, nodes: Vec<NodeId>) -> PoolRoll {
        PoolRoll {
            name,
            platform,
            nodes,
            surge: None,
            at_once: None,
            successor: Reshaping::default(),
        }
    }
}

pub(super) struct Roll<'r> {
    world: &'r mut World,
    findings: &'r mut Findings,
    platform: &'r Platform,
    successor: &'r Reshaping,
    policy: &'r DrainPolicy,
    order: Vec<NodeId>,
    pub surge: usize,
    at_once: usize,
    /// When the successor of each of the first nodes in `order` is Ready.
    successors: Vec<Time>,
    started: usize,
    going: Vec<Going>,
    /// When a pod or a node last moved.
    progressed: Time,
    /// What the first node that was stuck led to, and when a real upgrade would have ended by that.
    stop: Option<(UpgradeOutcome, Option<Time>)>,
}

impl<'r> Roll<'r> {
    pub(super) fn new(
        world: &'r mut World,
        findings: &'r mut Findings,
        pool: &'r PoolRoll,
        policy: &'r DrainPolicy,
    ) -> Roll<'r> {
        let PoolRoll {
            platform,
            nodes,
            surge,
            successor,
            ..
        } = pool;
        // Zone by zone in turn, so that the successors which are launched ahead are spread evenly.
        let mut zones = BTreeMap::<Option<&str>, usize>::new();
        let with_turn = |id: NodeId| {
            let seen = zones
                .entry(world.state.node(id).and_then(|node| node.zone()))
                .or_default();
            *seen += 1;
            (*seen, id)
        };
        let mut turns = Vec::from_iter(
            nodes
                .iter()
                .copied()
                .filter(|id| !findings.is_skipped(*id))
                .map(with_turn),
        );
        turns.sort_by_key(|(turn, _)| *turn);
        let order = Vec::from_iter(turns.into_iter().map(|(_, id)| id));
        let stop = (order.len() < nodes.len()).then_some((UpgradeOutcome::Skips, None));
        let share = |amount: Amount| amount.rounded_up(nodes.len() as u32) as usize;
        let (surge, at_once) = match (*surge, platform.surge) {
            (_, Surge::InPlace) => (0, 1),
            (Some(amount), _) => (share(amount), share(amount).max(1)),
            (None, Surge::One) => (1, 1),
            (None, Surge::PerZone(count)) => (count * zones.len(), 1),
            (None, Surge::Percent(percent)) => (
                share(Amount::Percent(percent)),
                share(Amount::Percent(percent)),
            ),
        };
        let at_once = pool.at_once.map_or(at_once, |amount| share(amount).max(1));
        let surge = if surge > 0 { surge.max(at_once) } else { 0 };
        let (surge, progressed) = (surge.min(nodes.len()), world.now);
        Roll {
            world,
            findings,
            platform,
            successor,
            policy,
            order,
            surge,
            at_once,
            successors: Vec::new(),
            started: 0,
            going: Vec::new(),
            progressed,
            stop,
        }
    }

    /// Returns what stopped it, if anything did, and how long it took.
    pub(super) fn run(mut self) -> (Option<UpgradeOutcome>, Duration) {
        let began = self.world.now;
        while self.started < self.order.len() || !self.going.is_empty() {
            self.launch();
            self.start_drains();
            let mut going = std::mem::take(&mut self.going);
            let before = going.len();
            going.retain_mut(|node| self.advance(node));
            self.going = going;
            let times = self
                .going
                .iter()
                .map(|node| node.ends.unwrap_or(node.deadline));
            let next = times
                .chain(self.next_successor())
                .min()
                .filter(|_| self.going.len() == before);
            self.world.advance(next.unwrap_or(self.world.now));
        }
        while let Some(next) = self.world.agenda.keys().next().copied() {
            self.world.advance(next);
        }
        self.findings
            .note_unplaced(&self.world.state, &self.order, |_| true);
        self.findings.note_preempted(&self.world.state, &self.order);
        let (outcome, ended) = self.stop.unzip();
        (outcome, ended.flatten().unwrap_or(self.world.now) - began)
    }

    fn next_successor(&self) -> Option<Time> {
        self.successors
            .get(
                self.successors
                    .partition_point(|ready| *ready <= self.world.now),
            )
            .copied()
    }

    fn launch(&mut self) {
        let gone = self.started - self.going.len();
        // With no surge, a successor is launched as its node ends.
        while self.surge > 0 && self.successors.len() < (gone + self.surge).min(self.order.len()) {
            self.launch_successor(self.order[self.successors.len()]);
        }
    }

    fn launch_successor(&mut self, id: NodeId) {
        let world = &mut *self.world;
        let Some(old) = world.state.node(id) else {
            return self.successors.push(world.now);
        };
        let boot = if old.label(names::OS) == Some("windows") {
            world.timing.windows_boot
        } else {
            world.timing.boot
        };
        let mut node = like(old, &format!("{}-new", old.name));
        reshape(&mut node, self.successor);

        let ready = (world.now + boot).max(self.successors.last().copied().unwrap_or_default());
        // A new group may have fewer nodes than the old one, or more.
        let (nth, all) = (self.successors.len(), self.order.len());
        for extra in (nth..self.successor.count.unwrap_or(all).min(MOST_NODES)).step_by(all) {
            let mut own = if extra == nth {
                node.clone()
            } else {
                like(&node, &format!("{}-{extra}", node.name))
            };
            world.equip(&mut own);
            world.after(ready - world.now, Due::Register(Box::new(own)));
        }
        self.successors.push(ready);
    }

    fn start_drains(&mut self) {
        while self.started < self.order.len() && self.going.len() < self.at_once {
            let awaited = if self.surge > 0 {
                self.successors.get(self.started)
            } else {
                self.successors.last()
            };
            if awaited.map_or(self.surge > 0, |ready| *ready > self.world.now) {
                return;
            }
            if let Some(key) = self
                .platform
                .taints_old_nodes
                .filter(|_| self.started == 0 && self.surge > 0)
            {
                for id in &self.order {
                    self.world.state.update_node(*id, |node| {
                        node.taints.push(Taint::bare(key, Effect::NoSchedule))
                    });
                }
            }
            let node = self.order[self.started];
            self.set_cordon(node, true);
            self.started += 1;
            let deadline = self.world.now + self.platform.deadline.unwrap_or(FOR_EVER);
            self.going.push(Going {
                node,
                deadline,
                ends: None,
            });
        }
    }

    fn set_cordon(&mut self, id: NodeId, is_cordoned: bool) {
        self.world
            .state
            .update_node(id, |node| node.unschedulable = is_cordoned);
        self.world.unsettled = true;
        self.progressed = self.world.now;
    }

    /// Takes a node a step further. Returns whether it has more to go.
    fn advance(&mut self, going: &mut Going) -> bool {
        let now = self.world.now;
        let is_in_place = self.platform.surge == Surge::InPlace;
        match going.ends {
            None if self.drain(going) => {
                let timing = &self.world.timing;
                going.ends = Some(
                    now + self.platform.pause
                        + if is_in_place {
                            timing.boot
                        } else {
                            timing.terminate
                        },
                );
            }
            Some(ends) if ends <= now && is_in_place => {
                self.set_cordon(going.node, false);
                return false;
            }
            Some(ends) if ends <= now => {
                if self.surge == 0 {
                    self.launch_successor(going.node);
                }
                self.world.delete_node(going.node);
                return false;
            }
            _ => {}
        }
        true
    }

    fn leavers(&self, id: NodeId) -> Vec<PodId> {
        let state = &self.world.state;
        let pods = state
            .pods_on(id)
            .filter(|entry| !entry.pod.is_finished() && must_leave(state, entry, self.policy));
        // A drain lists a node's pods once, and does not see those that come back.
        let mut first = Vec::from_iter(pods.filter(|entry| !self.findings.has_come_back(entry)));
        first.sort_by_cached_key(|entry| self.world.luck_of(entry).map(|jitter| jitter.draw(2)));
        first.into_iter().map(|entry| entry.id).collect()
    }

    /// Evicts what it can. Returns whether the node is empty, by force if its time is up.
    fn drain(&mut self, going: &Going) -> bool {
        for id in self.leavers(going.node) {
            let Some(entry) = self
                .world
                .state
                .pod(id)
                .filter(|entry| entry.pod.is_active())
            else {
                continue;
            };
            self.findings
                .note_asked(&self.world.state, entry, self.world.now);
            // With no time at all, a pod that its PDB would let go is simply gone.
            let mut eviction = Eviction::of(&entry.pod, self.policy);
            eviction.grace_period = self
                .platform
                .deadline
                .filter(Duration::is_zero)
                .or(eviction.grace_period);
            if self.world.evict(&eviction).is_ok() {
                self.progressed = self.world.now;
            }
        }
        let left = self.leavers(going.node);
        if !left.is_empty() && going.deadline > self.world.now {
            return false;
        }
        if !left.is_empty() {
            let outcome = match self.platform.when_stuck {
                UpgradeOutcome::Skips => UpgradeOutcome::Hangs,
                outcome => outcome,
            };
            let ended = match outcome {
                UpgradeOutcome::Forces => None,
                UpgradeOutcome::Hangs => Some(self.progressed),
                _ => Some(going.deadline),
            };
            self.stop.get_or_insert((outcome, ended));
            let is_only_slow =
                !self.world.agenda.is_empty() && self.platform.deadline != Some(Duration::ZERO);
            self.findings.note_stuck(
                &self.world.state,
                self.platform,
                going.node,
                &left,
                is_only_slow,
            );
            left.into_iter().for_each(|id| self.world.remove(id));
        }
        true
    }
}

fn reshape(node: &mut Node, successor: &Reshaping) {
    for (key, value) in &successor.labels {
        match value {
            Some(value) => node.labels.insert(key.clone(), value.clone()),
            None => node.labels.remove(key),
        };
    }
    node.taints = successor
        .taints
        .clone()
        .unwrap_or_else(|| node.taints.clone());
    if let Some([cpu, memory]) = successor.scale {
        let offered = &mut node.allocatable;
        (offered.cpu, offered.memory) = (
            (offered.cpu as f64 * cpu) as i64,
            (offered.memory as f64 * memory) as i64,
        );
    }
}
