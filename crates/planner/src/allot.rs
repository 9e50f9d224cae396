//! Shares the free servers among the pools, in the order in which they act.

use std::collections::BTreeSet;

use crate::intent::Intent;
use crate::pool::{ObservedPool, Turn};
use remuda_model::amount::Amount;
use remuda_model::cloud::Launch;
use remuda_model::fleet::Size;
use remuda_model::ids::{MachineId, PoolName};
use remuda_model::phrase::counted;
use remuda_model::prerequisite::{Prerequisite, Remedy};
use remuda_model::supply::{Server, choose, set_aside_from};

/// How many servers a sentence names.
const NAMED: usize = 10;

/// What the supply means for one pool.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Allotment {
    pub pool: PoolName,
    /// The surge that there are spares for, if that is less than the pool's own.
    pub surge: Option<u32>,
    /// The servers that get a new image. Of the pool's own, those that are drained last may be spared.
    pub erases: Vec<MachineId>,
    pub notes: Vec<String>,
    /// Set if there are too few servers, however they are reused.
    pub shortage: Option<Prerequisite>,
}

impl Allotment {
    /// Lowers the pool's surge to what there is, and adds the notes.
    pub fn impose(&self, intent: &mut Intent) {
        for goal in intent
            .goals
            .iter_mut()
            .filter(|goal| goal.pool.name == self.pool)
        {
            goal.pool.rollout.max_surge = self
                .surge
                .map_or(goal.pool.rollout.max_surge, Amount::Count);
            goal.notes.extend(self.notes.iter().cloned());
        }
    }
}

/// One pool's claim on the supply.
struct ServerDemand<'a> {
    pool: &'a ObservedPool<'a>,
    launch: &'a Launch,
    /// Machines that have yet to get a server.
    owed: usize,
    /// The servers that it will give back.
    leaving: Vec<&'a str>,
    /// How many of those it can take again.
    reusable: usize,
    taken: Vec<MachineId>,
    allotment: Allotment,
}

/// An allotment for each pool that takes servers. What pools need for good is set apart first. Their surges come from
/// the rest: summed over those that roll together, and given back before the next ones start.
pub fn allot(pools: &[ObservedPool<'_>], servers: &[Server], at_once: u32) -> Vec<Allotment> {
    let mut claims = Vec::from_iter(
        pools
            .iter()
            .filter_map(|pool| ServerDemand::of(pool, servers)),
    );
    claims.sort_by_key(|demand| (demand.pool.turn(), demand.pool.progress().is_none()));
    let mut stock = servers.to_vec();
    claims
        .iter_mut()
        .for_each(|claim| claim.take_for_good(&mut stock));
    let mut rolling = Vec::from_iter(
        claims
            .iter_mut()
            .filter(|demand| demand.pool.turn() > Some(Turn::Grow)),
    );
    for together in rolling.chunks_mut(at_once.max(1) as usize) {
        together
            .iter_mut()
            .for_each(|claim| claim.take_spares(&mut stock));
        together.iter_mut().for_each(|claim| claim.roll(&mut stock));
    }
    claims
        .into_iter()
        .map(|claim| claim.conclude(&stock))
        .collect()
}

impl<'a> ServerDemand<'a> {
    fn of(pool: &'a ObservedPool<'a>, servers: &[Server]) -> Option<ServerDemand<'a>> {
        let launch = pool
            .launch()
            .filter(|launch| launch.traits.takes_servers())?;
        let launched = pool.staying().count();
        let owed = if pool.turn().is_some() {
            (pool.size as usize).saturating_sub(launched)
        } else {
            0
        };
        let going = pool
            .members
            .iter()
            .filter(|member| member.leaving || !member.is_alive());
        let leaving = Vec::from_iter(
            going
                .filter(|member| !member.machine.is_some_and(|machine| machine.stopped))
                .filter_map(|member| Some(member.machine?.id.as_str())),
        );
        let reusable = servers
            .iter()
            .filter(|server| {
                leaving.contains(&&*server.id) && server.suits(launch.server_request())
            })
            .count();
        let allotment = Allotment {
            pool: launch.pool.clone(),
            ..Allotment::default()
        };
        Some(ServerDemand {
            pool,
            launch,
            owed,
            leaving,
            reusable,
            taken: Vec::new(),
            allotment,
        })
    }

    /// Takes up to `count` servers, and returns how many there were.
    fn take(&mut self, stock: &mut [Server], count: usize) -> usize {
        let best = choose(
            stock.iter(),
            &self.launch.pool,
            self.launch.server_request(),
        );
        let ids = Vec::from_iter(
            best.into_iter()
                .take(count.min(self.owed))
                .map(|server| server.id.clone()),
        );
        let taken = stock.iter_mut().filter(|server| ids.contains(&server.id));
        taken.for_each(|server| server.held_by = Some(format!("pool {}", self.launch.pool)));
        self.owed -= ids.len();
        self.taken.extend_from_slice(&ids);
        ids.len()
    }

    fn take_for_good(&mut self, stock: &mut [Server]) {
        let needed = self.owed.saturating_sub(self.reusable);
        let found = self.take(stock, needed);
        if found == needed {
            return;
        }
        let pool = &self.launch.pool;
        let request = self.launch.server_request();
        let matching = Vec::from_iter(
            stock
                .iter()
                .filter(|server| request.selector.admits(&server.labels)),
        );
        let mut message = format!(
            "Pool {pool} needs {} beyond those that it can reuse, and {found} of the {} that match can be had.",
            counted(needed, "server"),
            matching.len()
        );
        let own = format!("pool {pool}");
        let holders = BTreeSet::from_iter(
            matching
                .iter()
                .filter_map(|server| server.held_by.clone())
                .filter(|holder| *holder != own),
        );
        if !holders.is_empty() {
            message += &format!(
                " Others are held by {}, or will be.",
                listed(&Vec::from_iter(holders))
            );
        }
        self.block(stock, message, "add matching servers, or lower the size");
    }

    fn block(&mut self, stock: &[Server], message: String, advice: &str) {
        let pool = &self.launch.pool;
        let request = self.launch.server_request();
        let barred = stock
            .iter()
            .filter(|server| request.selector.admits(&server.labels) && !server.suits(request));
        let undo = barred
            .filter_map(|server| server.set_aside.as_ref())
            .map(|set_aside| &set_aside.undo)
            .find(|undo| !undo.is_empty());
        self.allotment.shortage.get_or_insert(Prerequisite {
            remedy: Remedy::Blocks,
            pool: Some(pool.clone()),
            subject: format!("servers for pool {pool}"),
            message: message + &set_aside_from(stock, request),
            fix: Some(undo.map_or(format!("# {advice}"), |undo| {
                format!("{undo}  # once it is fixed; or {advice}")
            })),
        });
    }

    fn take_spares(&mut self, stock: &mut [Server]) {
        let pool = self.pool;
        let wanted = self.pool.goal.pool.rollout.limits(self.pool.size).0 as usize;
        // A run that resumes has some of its surge already.
        let machines = pool
            .members
            .iter()
            .filter(|member| member.machine.is_some())
            .count()
            + self.taken.len();
        let held = machines.saturating_sub((pool.most_machines() as usize).saturating_sub(wanted));
        let useful = wanted.saturating_sub(held).min(self.owed);
        let found = self.take(stock, useful);
        if found == useful {
            return;
        }
        let surge = (held + found) as u32;
        let generation = &self.launch.generation.name;
        if surge == 0
            && !pool.entry.is_some_and(|entry| entry.is_proven())
            && stock.iter().any(|server| server.blames(generation))
        {
            let message = format!(
                "The image of pool {} has failed, and no other server is spare to try it on.",
                self.launch.pool
            );
            self.block(stock, message, "change the image");
        }
        self.allotment.surge = Some(surge);
        let unavailable = pool
            .goal
            .pool
            .rollout
            .max_unavailable
            .rounded_down(pool.size)
            .max(1);
        self.allotment.notes.push(match surge {
            0 => format!(
                "No server is spare, so the pool is reimaged in place (maxSurge: 0), with up to {} out at a time.",
                counted(unavailable as usize, "node")
            ),
            _ => format!("The surge is {surge} instead of {wanted}, as no more servers are spare."),
        });
    }

    fn roll(&mut self, stock: &mut [Server]) {
        for id in self.leaving.clone() {
            for server in stock.iter_mut().filter(|server| server.id == id) {
                server.held_by = None;
                server.pool = Some(self.launch.pool.clone());
            }
            self.take(stock, 1);
        }
    }

    fn conclude(self, stock: &[Server]) -> Allotment {
        let ServerDemand {
            launch,
            leaving,
            taken,
            mut allotment,
            ..
        } = self;
        let (mut own, spares): (Vec<MachineId>, Vec<MachineId>) =
            taken.into_iter().partition(|id| leaving.contains(&&**id));
        let reused = own.len();
        if reused > 0 {
            // Which of them goes last is decided as pods move.
            let suits = |server: &&Server| {
                leaving.contains(&&*server.id) && server.suits(launch.server_request())
            };
            own = stock
                .iter()
                .filter(suits)
                .map(|server| server.id.clone())
                .collect();
        }
        let free = choose(stock, &launch.pool, launch.server_request())
            .into_iter()
            .map(|server| server.id.clone());
        let free = Vec::from_iter(free);
        let size = self.pool.size as usize;
        let mut reserve = Vec::from_iter(
            free.iter()
                .filter(|id| !leaving.contains(&id.as_str()))
                .cloned(),
        );
        if launch.abilities.picks_servers && !reserve.is_empty() && reused + spares.len() > 0 {
            allotment.notes.push(
                "Its controller picks among the free servers, so any of them may be erased."
                    .to_owned(),
            );
            own.append(&mut reserve);
        } else if reused < own.len() {
            let idle = counted(own.len() - reused, "server");
            allotment.notes.push(format!(
                "{idle} of the pool's own, drained last, will be left off and unerased."
            ));
        }
        allotment.erases = Vec::from_iter(BTreeSet::from_iter(spares.into_iter().chain(own)));
        let is_touched = |server: &&Server| {
            allotment.erases.contains(&server.id) || leaving.contains(&&*server.id)
        };
        let manual = Vec::from_iter(
            stock
                .iter()
                .filter(is_touched)
                .filter(|server| server.is_manual)
                .map(|server| server.id.clone()),
        );
        if !manual.is_empty() {
            let names = listed(&manual);
            allotment.notes.push(format!(
                "There is no BMC for {names}, so someone must reboot each in its turn."
            ));
        }
        if !allotment.erases.is_empty() && !reserve.is_empty() {
            allotment.notes.push(format!(
                "If a server fails, another is erased in its place: {}.",
                listed(&reserve)
            ));
        }
        if let Size::Range { max, .. } = launch.settings.size
            && size + free.len() < max as usize
            && allotment.shortage.is_none()
        {
            let most = counted(size + free.len(), "node");
            allotment.notes.push(format!(
                "There are servers for {most}, so the pool cannot reach its maximum of {max}."
            ));
        }
        allotment
    }
}

fn listed(names: &[impl std::borrow::Borrow<str>]) -> String {
    match names.split_at_checked(NAMED) {
        Some((shown, rest)) if !rest.is_empty() => {
            format!("{} and {} more", shown.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}
