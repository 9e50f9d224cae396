//! Compares a pool's membership with its goal.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use super::maintenance::{is_aged, trusted};
use super::membership::{self, Member, Membership, Origin, OwnGroup};
use super::{DesiredMetadata, TargetGroups, fullest_zone_first, level, missing_daemon};
use crate::explain::{Losses, Successor, hold, is_forbidden, must_leave, without_repeats};
use crate::intent::{Goal, Inclusion, Intent};
use remuda_model::api::{Node, Stage};
use remuda_model::cloud::{Inventory, Launch};
use remuda_model::eviction::{Verdict, verdict};
use remuda_model::finding::Blocker;
use remuda_model::fleet::Size;
use remuda_model::ids::ZoneSet;
use remuda_model::record::{FailedGeneration, PoolRecord, Record, RolloutRecord};
use remuda_model::state::ClusterState;
use remuda_model::time::Time;

/// A Node this young may belong to a machine that the last listing was too early to show.
const YOUNG_NODE: Duration = Duration::from_secs(60);

/// What is to become of a pool.
#[derive(Debug, Clone, Copy)]
pub enum Aim<'a> {
    Launch(&'a Arc<Launch>),
    /// Rolled back with no earlier generation: keep the foreign nodes, and remove as many of our own as can go.
    Retreat,
    Delete,
    /// Paused, or no longer in the file.
    Hold,
    Failed(&'a FailedGeneration),
}

/// Why no change to a pool starts or goes on. The file, the flags, the operator and the record each have their way to
/// say so, and all that acts on a pool reads this.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Suspension {
    /// The run is limited to other pools. Not even its marks or its orders are touched.
    LeftOut,
    /// Its change has to wait. Its count is kept up, and its orders are carried out.
    Deferred,
    /// It is paused, or no longer in the file. Its orders are carried out.
    Paused,
    /// Its target has failed, or was rolled back.
    Failed,
}

impl Suspension {
    fn of(goal: &Goal, aim: Aim<'_>) -> Option<Suspension> {
        match aim {
            _ if goal.is_left_out() => Some(Suspension::LeftOut),
            _ if goal.held => Some(Suspension::Deferred),
            Aim::Hold => Some(Suspension::Paused),
            Aim::Failed(_) => Some(Suspension::Failed),
            Aim::Launch(_) | Aim::Retreat | Aim::Delete => None,
        }
    }
}

/// The order in which pools get to add and remove nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    Grow,
    Roll,
    Shrink,
    Prune,
}

/// One span of a pool: most often one zone, and otherwise all the zones that one group launches in.
#[derive(Debug, Clone, Default)]
pub struct ZoneTally<'a> {
    pub name: ZoneSet,
    /// It is one of the pool's zones.
    pub listed: bool,
    /// The target generation's group here.
    pub group: Option<OwnGroup<'a>>,
    pub want: u32,
    /// Machines that stay, with those asked for and not yet launched.
    pub kept: u32,
    /// Machines that are not terminating, of any generation.
    pub alive: u32,
    pub serving: u32,
}

impl ZoneTally<'_> {
    /// How many zones it spans.
    pub fn width(&self) -> usize {
        self.name.zones().count()
    }

    /// Machines that the target's group has been asked for and has not launched.
    pub fn unfilled(&self) -> u32 {
        self.group.map_or(0, |group| group.unfilled())
    }
}

/// A pool as it stands.
#[derive(Debug, Clone)]
pub struct ObservedPool<'a> {
    pub goal: &'a Goal,
    pub entry: Option<&'a PoolRecord>,
    pub aim: Aim<'a>,
    pub suspension: Option<Suspension>,
    pub members: Vec<Member<'a>>,
    pub groups: Vec<OwnGroup<'a>>,
    pub zones: Vec<ZoneTally<'a>>,
    /// How many nodes the pool should have: for an autoscaled one, its live target.
    pub size: u32,
    /// Those that its orders remove. They are not among `members`.
    pub marked_for_scale_down: Vec<Member<'a>>,
    /// The machines that are due for repair, and have yet to be ordered out.
    pub broken: Vec<&'a str>,
    /// Repairs are due, but too many nodes are unready.
    pub repairs_stopped: bool,
    /// For a pool that is pruned, what the Fleet's other pools launch.
    other_launches: Vec<&'a Launch>,
}

/// Observes every pool. Also returns the nodes that the Fleet has marked but that are in none.
/// A machine that was overdue to join before `run_started` is given up and replaced.
pub fn observe_pools<'a>(
    intent: &'a Intent,
    record: &'a Record,
    (state, inventory): (&'a ClusterState, &'a Inventory),
    (run_started, now): (Time, Time),
) -> (Vec<ObservedPool<'a>>, Vec<&'a Node>) {
    let (memberships, strays) = membership::take(intent, state, inventory);
    let target_groups = TargetGroups::new(state, inventory);
    let observed_pools = intent.goals.iter().zip(memberships).map(
        |(
            goal,
            Membership {
                mut members,
                groups,
            },
        )| {
            let entry = record.pools.get(&goal.pool.name);
            members.retain(|member| member.origin != Origin::Orphan || is_dead(member, now));
            let aim = aim_of(goal, entry);
            let others = intent.goals.iter().filter(|_| matches!(aim, Aim::Delete));
            let other_launches = others
                .filter_map(
                    |other| match aim_of(other, record.pools.get(&other.pool.name)) {
                        Aim::Launch(launch) => Some(&**launch),
                        _ => None,
                    },
                )
                .collect();
            let mut pool = ObservedPool {
                goal,
                entry,
                aim,
                suspension: Suspension::of(goal, aim),
                members,
                groups,
                zones: Vec::new(),
                size: 0,
                marked_for_scale_down: Vec::new(),
                broken: Vec::new(),
                repairs_stopped: false,
                other_launches,
            };
            pool.mark_for_scale_down(state, (!record.paused).then_some(now));
            pool.classify(state, &target_groups, run_started);
            pool.share_size();
            pool.choose_excess(state);
            pool
        },
    );
    (observed_pools.collect(), strays)
}

fn aim_of<'a>(goal: &'a Goal, entry: Option<&'a PoolRecord>) -> Aim<'a> {
    let current = entry.and_then(|entry| entry.current.as_ref());
    match (goal.listing, current) {
        _ if goal.held => entry
            .and_then(|entry| trusted(goal, entry))
            .map_or(Aim::Hold, Aim::Launch),
        (Inclusion::Pruned, _) => Aim::Delete,
        (Inclusion::Unlisted | Inclusion::LeftOut, _) => Aim::Hold,
        (Inclusion::Listed, _) if goal.pool.paused || entry.is_none() => Aim::Hold,
        (Inclusion::Listed, None) => Aim::Retreat,
        (Inclusion::Listed, Some(current)) => {
            match entry.and_then(|entry| entry.failure_of(&current.name)) {
                Some(failure) => Aim::Failed(failure),
                None => goal
                    .launches
                    .iter()
                    .find(|launch| launch.generation.name == current.name)
                    .map_or(Aim::Hold, Aim::Launch),
            }
        }
    }
}

/// Whether a node with no machine is sure to be a leftover.
pub(crate) fn is_dead(member: &Member<'_>, now: Time) -> bool {
    let abandoned = |node: &Node| {
        !node.is_ready()
            && node
                .created
                .is_none_or(|created| created + YOUNG_NODE <= now)
    };
    member.stage == Some(Stage::Removing) || member.node.is_some_and(|(_, node)| abandoned(node))
}

impl<'a> ObservedPool<'a> {
    /// The change under way.
    pub fn progress(&self) -> Option<&'a RolloutRecord> {
        self.entry?.rollout.as_ref()
    }

    /// How to launch the target, if there is one to grow.
    pub fn launch(&self) -> Option<&'a Arc<Launch>> {
        if let Aim::Launch(launch) = self.aim {
            Some(launch)
        } else {
            None
        }
    }

    pub(crate) fn desired_metadata(&self) -> Option<DesiredMetadata<'a>> {
        DesiredMetadata::of(self)
    }

    /// See [`Suspension::Deferred`].
    pub(crate) fn is_deferred(&self) -> bool {
        self.suspension == Some(Suspension::Deferred)
    }

    /// The fewest ready nodes that the pool may be left with.
    pub(crate) fn fewest_ready(&self) -> u32 {
        let (_, unavailable) = self.goal.pool.rollout.limits(self.size);
        if matches!(self.aim, Aim::Retreat) {
            self.size
        } else {
            self.size.saturating_sub(unavailable)
        }
    }

    /// Whether a node of the target generation is in service, and stays.
    pub(crate) fn has_serving_target(&self) -> bool {
        self.staying().any(|member| member.serving)
    }

    /// Whether it is to have nodes of the target generation, and none is in service yet.
    pub(crate) fn awaits_first_node(&self) -> bool {
        self.launch().is_some() && self.size > 0 && !self.has_serving_target()
    }

    /// Machines that have yet to be asked for.
    pub fn deficit(&self) -> u32 {
        self.zones
            .iter()
            .map(|zone| zone.want.saturating_sub(zone.kept))
            .sum()
    }

    /// Machines that are not terminating.
    pub fn alive(&self) -> u32 {
        self.zones.iter().map(|zone| zone.alive).sum()
    }

    /// Ready nodes whose drain has not begun.
    pub fn serving(&self) -> u32 {
        self.zones.iter().map(|zone| zone.serving).sum()
    }

    /// The most machines that the pool may have.
    pub(crate) fn most_machines(&self) -> u32 {
        self.most_machines_at(
            self.size,
            self.progress()
                .map_or(self.alive(), |progress| progress.start_count),
        )
    }

    /// The same, for a change to `size` that began with `start_count` machines.
    pub(super) fn most_machines_at(&self, size: u32, start_count: u32) -> u32 {
        size.max(start_count)
            .saturating_add(self.goal.pool.rollout.limits(size).0)
    }

    /// Whether the backend's own update has groups left to bring to the target.
    pub fn is_delegated(&self) -> bool {
        let target = self.launch().map(|launch| &launch.generation.name);
        let delegated_to = self
            .goal
            .delegated_to
            .as_ref()
            .filter(|name| Some(*name) == target);
        delegated_to.is_some_and(|target| {
            self.groups
                .iter()
                .any(|own| own.owned.generation != *target)
        })
    }

    /// Whether an autoscaler moves the sizes of the pool's groups, within their ranges.
    pub(crate) fn has_ranges(&self) -> bool {
        self.launch()
            .is_some_and(|launch| launch.is_autoscaled() && !launch.abilities.groupless)
    }

    /// The members that are to be drained and removed.
    pub fn leaving(&self) -> impl Iterator<Item = &Member<'a>> {
        self.members.iter().filter(|member| member.leaving)
    }

    /// What takes a leaving member's pods, unless that is nodes like itself.
    pub(crate) fn successor_of(&self, member: &Member<'_>) -> Option<Successor<'_>> {
        match self.aim {
            _ if !member.leaving => None,
            Aim::Delete => Some(Successor::OtherPools(&self.other_launches)),
            _ => self
                .launch()
                .filter(|_| !member.in_target && self.size > 0)
                .map(|launch| Successor::Generation(launch)),
        }
    }

    /// What would be lost with the machines that go and the labels that change, and is not accepted.
    pub fn losses(&self, state: &ClusterState) -> Vec<Blocker> {
        let going = self
            .leaving()
            .chain(&self.marked_for_scale_down)
            .filter(|member| member.is_alive());
        let mut finder = None;
        let mut all = Vec::new();
        let accept = &self.goal.pool.rollout.drain.accept;
        for (member, (id, _)) in going.filter_map(|member| Some((member, member.node?))) {
            let finder = finder.get_or_insert_with(|| Losses::new(state));
            all.extend(finder.of(id, self.successor_of(member), accept));
        }
        if let Some(desired) = self.desired_metadata().filter(|_| !self.is_deferred()) {
            let own = self.staying().filter(|member| member.in_target);
            let changing =
                own.filter_map(|member| Some((member, desired.edits_for(member.node?.1)?)));
            all.extend(changing.flat_map(|(member, edits)| member.lost_by(&edits, state, accept)));
        }
        without_repeats(all)
    }

    /// The members of the target generation that stay.
    pub fn staying(&self) -> impl Iterator<Item = &Member<'a>> + Clone {
        self.members
            .iter()
            .filter(|member| member.in_target && !member.leaving && member.is_alive())
    }

    /// Whether this is one of the target generation's groups, in one of the pool's zones.
    pub fn is_target(&self, group: &OwnGroup<'_>) -> bool {
        self.zone_of(group).is_some()
    }

    /// The zone of one of the target generation's groups.
    pub fn zone_of(&self, group: &OwnGroup<'_>) -> Option<&ZoneTally<'a>> {
        self.zones
            .iter()
            .find(|zone| zone.group.is_some_and(|own| own.group.id == group.group.id))
    }

    /// Whether an autoscaled pool's groups add up to its range. Always so for a pool of fixed size.
    pub(crate) fn has_its_range(&self) -> bool {
        let (true, Size::Range { min, max }) = (self.has_ranges(), self.goal.pool.settings.size)
        else {
            return true;
        };
        let groups = self
            .zones
            .iter()
            .filter_map(|zone| zone.group)
            .map(|own| own.group);
        (
            groups.clone().map(|group| group.min).sum(),
            groups.map(|group| group.max).sum(),
        ) == (min, max)
    }

    /// When the pool gets to add and remove nodes, or `None` if it need not.
    pub fn turn(&self) -> Option<Turn> {
        let leaving = self.leaving().next().is_some();
        match self.aim {
            _ if self.suspension.is_some() => None,
            Aim::Delete => (!self.members.is_empty()).then_some(Turn::Prune),
            _ if leaving
                && self.size
                    < self
                        .progress()
                        .map_or(self.alive(), |progress| progress.start_count) =>
            {
                Some(Turn::Shrink)
            }
            _ if leaving || self.is_delegated() => Some(Turn::Roll),
            _ => (self.deficit() > 0 && !self.is_ordered() || self.progress().is_some())
                .then_some(Turn::Grow),
        }
    }

    fn zone_named(&mut self, name: &'a str) -> usize {
        self.zones
            .iter()
            .position(|zone| zone.name.has(name))
            .unwrap_or_else(|| {
                self.zones.push(ZoneTally {
                    name: name.into(),
                    ..ZoneTally::default()
                });
                self.zones.len() - 1
            })
    }

    /// Sorts members into zones, and says which are old and which are in service.
    fn classify(
        &mut self,
        state: &ClusterState,
        target_groups: &TargetGroups<'_>,
        run_started: Time,
    ) {
        let target = self.launch().map(|launch| launch.generation.name.as_str());
        for name in self.launch().map_or(&[][..], |launch| &launch.spans) {
            let here = |own: &&OwnGroup<'_>| {
                own.owned.zone == *name && Some(own.owned.generation.as_str()) == target
            };
            let group = self.groups.iter().find(here).copied();
            let kept = group.map_or(0, |group| group.unfilled());
            self.zones.push(ZoneTally {
                name: name.clone(),
                listed: true,
                group,
                kept,
                ..ZoneTally::default()
            });
        }
        let started = self.progress().map(|progress| progress.started);
        let join_timeout = self.goal.pool.rollout.join_timeout;
        let max_age = self.goal.pool.upkeep.max_node_age;
        let is_deferred = self.is_deferred();
        for index in 0..self.members.len() {
            let mut member = self.members[index];
            member.zone = self.zone_named(member.real_zone());
            let zone = &mut self.zones[member.zone];
            member.in_target = zone.group.is_some_and(
                |zone_group| matches!(member.origin, Origin::Own(own) if std::ptr::eq(own, zone_group.owned)),
            );

            let launched = member
                .machine
                .map(|machine| machine.launched)
                .unwrap_or_default();
            // Clouds give launch times to the second.
            member.is_new = member.origin != Origin::Foreign
                && started.is_some_and(|started| launched + Duration::from_secs(1) > started);
            let is_unproven = member.is_new
                && member.stage != Some(Stage::Serving)
                && (member.in_target || target.is_none());
            let has_daemons = || {
                member
                    .node
                    .is_some_and(|(id, node)| missing_daemon(state, id, node).is_none())
            };
            let is_healthy = || {
                member
                    .machine
                    .is_none_or(|machine| target_groups.awaited(&machine.id).is_none())
            };
            let joined = member.is_ready()
                && (!is_unproven || has_daemons() && (member.is_in_flight() || is_healthy()));
            member.joining = !joined && (is_unproven || member.node.is_none()) && started.is_some();
            let given_up = member.joining && launched + join_timeout <= run_started;

            member.serving = joined && !member.is_in_flight();
            // Ages count from the start, or a long rollout would never end.
            member.is_aged = member
                .machine
                .is_some_and(|machine| is_aged(machine, max_age, started.unwrap_or(run_started)));
            let is_spent =
                given_up || member.is_aged || member.machine.is_some_and(|machine| machine.stopped);
            let is_being_removed = member.stage == Some(Stage::Removing);
            member.leaving = match (self.suspension, self.aim) {
                (Some(Suspension::Failed), _) => is_being_removed,
                (Some(_), _) => false,
                (None, Aim::Launch(_)) => is_being_removed || !member.in_target || is_spent,
                (None, Aim::Retreat) => {
                    is_being_removed || member.origin != Origin::Foreign && !joined
                }
                (None, _) => true,
            };
            zone.alive += u32::from(member.is_alive());
            zone.serving += u32::from(member.serving);
            zone.kept += u32::from(
                (member.in_target || is_deferred) && member.is_alive() && !member.leaving,
            );
            self.members[index] = member;
        }
    }

    /// Works out the pool's size, and each zone's share of it.
    fn share_size(&mut self) {
        let listed = self.zones.iter().filter(|zone| zone.listed).count();
        let progress = self.caught_up();
        let mut shares = vec![0; listed];
        self.size = match (self.aim, self.goal.pool.settings.size) {
            (Aim::Delete, _) => 0,
            (_, Size::Fixed(size)) => size,
            (_, Size::Range { min, max }) => {
                let ordered = self
                    .orders()
                    .map(|orders| &orders.targets)
                    .filter(|targets| !targets.is_empty());
                let targets = progress
                    .as_ref()
                    .map(|progress| ordered.unwrap_or(&progress.live_target))
                    .filter(|targets| !targets.is_empty());
                let live = |zone: &ZoneTally<'_>| match targets {
                    Some(targets) => targets.get(&zone.name).copied().unwrap_or(0),
                    // An autoscaler names each machine that it wants gone, so no other is one too many.
                    None if ordered.is_some() => zone.alive.max(
                        ordered
                            .and_then(|targets| targets.get(&zone.name))
                            .map_or(0, |target| *target),
                    ),
                    None => zone.alive + zone.unfilled(),
                };
                shares = self.zones[..listed].iter().map(live).collect();
                let total = targets.map_or_else(
                    || self.zones.iter().map(live).sum(),
                    |targets| targets.values().sum(),
                );
                u32::min(total, max).max(min)
            }
        };
        // The odd nodes of an uneven share go where the target has them already, or else where old nodes are.
        let zones = &self.zones;
        // Each zone gets a share, so a span gets as many as it has zones. An autoscaler's own division is kept.
        let is_divided = shares.iter().any(|share| *share > 0);
        let width = |zone: usize| if is_divided { 1 } else { zones[zone].width() };
        let places: Vec<usize> = (0..listed)
            .flat_map(|zone| std::iter::repeat_n(zone, width(zone)))
            .collect();
        let base = self.size / (places.len().max(1) as u32);
        let weight = |place: usize| {
            let zone = places[place];
            // Nodes that were chosen to go must not be counted on, or the choice would change as they leave.
            let here = self.staying().filter(|member| member.zone == zone);
            let kept = zones[zone].kept
                - here.clone().filter(|member| member.is_in_flight()).count() as u32;
            let chosen = here
                .filter(|member| matches!(member.stage, Some(Stage::Waiting | Stage::Reopened)))
                .count() as u32;
            // A span's second zone has an odd node only if its first has one.
            let even = base * width(zone) as u32
                + (place - places.partition_point(|other| *other < zone)) as u32;
            // Nor may it change with a listing that is too old to show a launch.
            let is_promised = progress
                .as_ref()
                .and_then(|progress| progress.live_target.get(&zones[zone].name))
                > Some(&even);
            let old = zones[zone].alive.saturating_sub(zones[zone].kept);
            (kept - chosen > even, kept > even, is_promised, old + kept)
        };
        let weights: Vec<_> = (0..places.len()).map(weight).collect();
        shares.resize(places.len(), 0);
        level(&mut shares, self.size, |place| weights[place]);
        for (zone, share) in places.into_iter().zip(shares) {
            self.zones[zone].want += share;
        }
    }

    /// Picks which of our own machines go where there are more than wanted.
    fn choose_excess(&mut self, state: &ClusterState) {
        if self.is_deferred() {
            return;
        }
        if matches!(self.aim, Aim::Retreat) {
            // A drain that has begun is called off if the node turns out to be needed.
            let draining = self
                .members
                .iter()
                .filter(|member| member.is_ready() && member.is_in_flight() && !member.leaving);
            let draining = draining
                .filter(|member| member.origin != Origin::Foreign)
                .count() as u32;
            let excess = (self.serving() + draining).saturating_sub(self.size);
            self.mark_leaving(state, excess, |member| member.origin != Origin::Foreign);
        }
        for index in 0..self.zones.len() {
            let zone = &self.zones[index];
            let launched = zone.kept - zone.unfilled();
            let excess = launched.saturating_sub(zone.want);
            self.zones[index].kept -= excess;
            self.mark_leaving(state, excess, |member| {
                member.zone == index && member.in_target
            });
        }
    }

    /// Marks `count` members as leaving: first those already on their way, then the easiest to empty.
    fn mark_leaving(
        &mut self,
        state: &ClusterState,
        count: u32,
        eligible: impl Fn(&Member<'_>) -> bool,
    ) {
        if count == 0 {
            return;
        }
        let policy = &self.goal.pool.rollout.drain;
        let mut candidates: Vec<&mut Member<'_>> = self
            .members
            .iter_mut()
            .filter(|member| member.is_alive() && !member.leaving && eligible(member))
            .collect();
        let mut losses = Losses::new(state);
        candidates.sort_by_cached_key(|member| {
            let has_data = member
                .node
                .is_some_and(|(id, _)| !losses.of(id, None, &policy.accept).is_empty());
            let chosen = matches!(member.stage, Some(Stage::Waiting | Stage::Reopened));
            let pods = member
                .node
                .into_iter()
                .flat_map(|(id, _)| state.pods_on(id));
            let mut held = false;
            let mut moving = 0;
            for entry in pods.filter(|entry| must_leave(state, entry, policy)) {
                moving += 1;
                held |= is_forbidden(entry, policy)
                    || hold(state, entry, policy, 0).is_some()
                    || !matches!(
                        verdict(state, entry, |_| 0),
                        Verdict::Free | Verdict::Spends(_)
                    );
            }
            (
                Reverse((member.is_in_flight(), chosen)),
                has_data,
                member.is_ready(),
                held,
                moving,
                member.name(),
            )
        });
        let settled = candidates
            .iter()
            .take_while(|member| member.stage.is_some_and(Stage::is_leaving) || !member.is_ready())
            .count();
        if self.zones.iter().any(|zone| zone.width() > 1) {
            fullest_zone_first(&mut candidates[settled..], |member| member.real_zone());
        }
        for member in candidates.into_iter().take(count as usize) {
            member.leaving = true;
        }
    }
}
