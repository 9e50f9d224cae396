//! One pool's life: created, grown and changed in place, shrunk, replaced and deleted.
//!
//! The steps are chosen from listings alone, as the planner's are, but with no pods to wait for.

use std::collections::BTreeSet;
use std::sync::Arc;

use remuda_model::cloud::{CloudStep, Group, Inventory, Launch};
use remuda_model::fleet::{MachineSpec, Settings, Size};
use remuda_model::ids::{MachineId, ZoneSet};
use remuda_provider::{Backend, Fault, Registry};

use crate::Weather;

const MOST_ROUNDS: u32 = 400;

/// A backend, and the world behind it. The Fleet is `shop`, and its pool is `web`.
pub trait Site {
    /// The registry that its provider is in.
    fn providers(&self) -> &'static Registry {
        &crate::PROVIDERS
    }
    /// Starts a process that remembers nothing.
    fn start(&mut self) -> Result<Box<dyn Backend>, Fault>;
    /// The machines of two generations.
    fn specs(&self) -> [MachineSpec; 2];
    /// The span of zones that the pool is in.
    fn span(&self) -> &str;
    /// Lets the world go on by itself for a while.
    fn pass_time(&mut self);
    /// What the world itself knows.
    fn truth(&self) -> Truth;
    /// All that was made for the pool, and still exists.
    fn leftovers(&self) -> Vec<String>;
}

/// What has become of the machines, whatever a backend says.
#[derive(Debug, Default, PartialEq)]
pub struct Truth {
    /// How many were ever launched.
    pub launched: usize,
    /// The ids of those that run now.
    pub running: BTreeSet<MachineId>,
}

/// Where a run is to take the pool.
struct Goal {
    launch: Arc<Launch>,
    span: ZoneSet,
    /// With none, the pool is deleted.
    size: u32,
    /// The only machines that may end.
    drained: BTreeSet<MachineId>,
}

enum Next {
    Step(CloudStep),
    Wait,
    Done,
}

/// How the pool's first or second generation is launched with these settings.
pub fn launch(site: &mut impl Site, generation: usize, settings: Settings) -> Arc<Launch> {
    let spec = site.specs()[generation].clone();
    let found = site
        .start()
        .and_then(|mut backend| backend.look_up(&spec, &[]))
        .expect("the spec is looked up");
    let provider = site.providers().of(&spec);
    Arc::new(provider.launch(
        "shop",
        &"web".into(),
        provider.generation(spec, found.pins.clone()),
        settings,
        &found,
    ))
}

/// Takes the pool to a launch and a size, with no faults and no machine drained.
pub fn settle(site: &mut impl Site, launch: &Arc<Launch>, size: u32) {
    let goal = Goal {
        launch: launch.clone(),
        span: site.span().into(),
        size,
        drained: BTreeSet::new(),
    };
    goal.pursue(site, &Weather::calm())
        .expect("the pool settles");
}

/// Panics unless each change finishes, launches just what it needs and ends only drained machines, and nothing is left.
pub fn live(site: &mut impl Site, weather: &Weather) {
    let settings = |size, team: &str| {
        let marks = [
            ("team".to_owned(), team.to_owned()),
            (team.to_owned(), "yes".to_owned()),
        ];
        Settings {
            size,
            labels: marks.clone().into(),
            tags: marks.into(),
            ..Settings::default()
        }
    };
    let changes = [
        ("create", 0, settings(Size::Fixed(2), "red"), 2, 0),
        (
            "grow and change in place",
            0,
            settings(Size::Fixed(3), "blue"),
            3,
            0,
        ),
        ("shrink", 0, settings(Size::Fixed(2), "blue"), 2, 1),
        (
            "replace",
            1,
            settings(Size::Range { min: 1, max: 4 }, "blue"),
            2,
            2,
        ),
        (
            "delete",
            1,
            settings(Size::Range { min: 1, max: 4 }, "blue"),
            0,
            2,
        ),
    ];
    for (name, generation, settings, size, leaving) in changes {
        weather.note(name.to_owned());
        let launch = launch(site, generation, settings);
        let before = site.truth();
        let drained = before.running.iter().take(leaving).cloned().collect();
        let goal = Goal {
            launch,
            span: site.span().into(),
            size,
            drained,
        };
        // Stale reads may make a run think that it is done. One more, with no faults, has the last word.
        let outcome = [true, false].into_iter().try_for_each(|is_stormy| {
            weather.set(is_stormy);
            goal.pursue(site, weather)
        });
        if let Err(breach) = outcome.and_then(|()| goal.judge(&before, &site.truth())) {
            panic!("{}\n{name}: {breach}", weather.story());
        }
    }
    let leftovers = site.leftovers();
    assert!(
        leftovers.is_empty(),
        "{}\nleft behind: {leftovers:?}",
        weather.story()
    );
}

impl Goal {
    /// Runs until it is reached, with a new process after each crash.
    fn pursue(&self, site: &mut impl Site, weather: &Weather) -> Result<(), String> {
        let mut process = None;
        for _ in 0..MOST_ROUNDS {
            let outcome = self.round(site, weather, &mut process);
            if let Err(fault) = &outcome {
                weather.note(format!("  {fault:?}"));
            }
            match outcome {
                _ if weather.revive() => process = None,
                Ok(Next::Done) => return Ok(()),
                Ok(Next::Step(_)) => continue,
                Err(Fault::Fatal(why)) => return Err(format!("the run failed: {why}")),
                Ok(Next::Wait) | Err(_) => {}
            }
            site.pass_time();
        }
        Err("the run does not finish".to_owned())
    }

    fn round(
        &self,
        site: &mut impl Site,
        weather: &Weather,
        process: &mut Option<Box<dyn Backend>>,
    ) -> Result<Next, Fault> {
        let backend = match process {
            Some(backend) => backend,
            None => {
                let mut backend = site.start()?;
                backend.guard(weather.fence());
                process.insert(backend)
            }
        };
        let next = self.next(&*backend.list(&[])?);
        match &next {
            Next::Step(step) => backend.perform(step)?,
            Next::Wait => backend.relaunch()?,
            Next::Done => {
                let spare =
                    Vec::from_iter((self.size > 0).then(|| self.launch.generation.name.clone()));
                backend.perform(&CloudStep::GarbageCollect {
                    pool: self.launch.pool.clone(),
                    spare,
                })?;
                backend.conclude(true);
            }
        }
        Ok(next)
    }

    fn next(&self, listed: &Inventory) -> Next {
        let generation = &self.launch.generation.name;
        let is_target = |group: &&Group| {
            self.size > 0
                && group
                    .owned
                    .as_ref()
                    .is_some_and(|owned| owned.generation == *generation)
        };
        let (target, old): (Vec<_>, Vec<_>) = listed.groups.iter().partition(is_target);
        let count = |group: &Group| {
            listed
                .machines
                .iter()
                .filter(|machine| machine.group.as_ref() == Some(&group.id))
                .count()
        };
        let is_installing = listed
            .servers
            .iter()
            .flatten()
            .any(|server| server.step.is_some());
        let leaving = listed
            .machines
            .iter()
            .find(|machine| self.drained.contains(&machine.id));
        let launch = self.launch.clone();
        let zone = self.span.clone();

        let step = match (target.first(), self.launch.settings.size) {
            _ if listed.has_servers_to_reconcile() => CloudStep::ReconcileServers,
            _ if listed.groups.iter().any(|group| group.busy.is_some()) => return Next::Wait,
            (None, _) if self.size > 0 => CloudStep::Grow {
                launch,
                zone,
                from: 0,
                to: self.size,
            },
            (Some(group), _)
                if group
                    .owned
                    .as_ref()
                    .is_some_and(|owned| owned.stamp != launch.stamp()) =>
            {
                CloudStep::Configure {
                    launch,
                    group: group.id.clone(),
                }
            }
            (Some(group), _) if group.desired < self.size => CloudStep::Grow {
                launch,
                zone,
                from: group.desired,
                to: self.size,
            },
            (Some(group), _) if is_installing || count(group) < self.size as usize => {
                return Next::Wait;
            }
            (Some(group), Size::Range { min, max })
                if !launch.abilities.groupless && (group.min, group.max) != (min, max) =>
            {
                CloudStep::Bound {
                    group: group.id.clone(),
                    min,
                    max,
                }
            }
            _ => match (leaving, old.first()) {
                (Some(machine), _) if machine.terminating => return Next::Wait,
                (Some(machine), _) => CloudStep::Remove {
                    machine: machine.id.clone(),
                    group: machine.group.clone(),
                },
                (None, Some(group)) => CloudStep::DeleteGroup {
                    group: group.id.clone(),
                },
                (None, None) => return Next::Done,
            },
        };
        Next::Step(step)
    }

    fn judge(&self, before: &Truth, after: &Truth) -> Result<(), String> {
        let ended = &before.running - &after.running;
        let needed = self.size as usize + self.drained.len() - before.running.len();
        let launched = after.launched - before.launched;
        if ended != self.drained {
            Err(format!(
                "{ended:?} ended, and {:?} were drained",
                self.drained
            ))
        } else if (launched, after.running.len()) != (needed, self.size as usize) {
            Err(format!(
                "{launched} machines were launched, {needed} were needed, and {:?} run",
                after.running
            ))
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use remuda_model::cloud::LookUp;
    use remuda_model::generation::Pins;

    use remuda_provider::Generations;
    use remuda_tinkerbell::Tinkerbell;

    use super::*;

    #[test]
    fn a_wrong_victim_a_double_launch_and_a_survivor_are_all_breaches() {
        let truth = |launched, ids: &str| Truth {
            launched,
            running: ids.chars().map(|id| id.to_string().into()).collect(),
        };
        let generation = Tinkerbell.generation(MachineSpec::default(), Pins::default());
        let launch = Arc::new(Tinkerbell.launch(
            "shop",
            &"web".into(),
            generation,
            Settings::default(),
            &LookUp::default(),
        ));
        let goal = Goal {
            launch,
            span: ZoneSet::default(),
            size: 2,
            drained: ["a".into()].into(),
        };
        let passes = |launched, ids| goal.judge(&truth(2, "ab"), &truth(launched, ids)).is_ok();
        assert!(passes(3, "bc"));
        assert_eq!(
            [
                passes(3, "ac"),
                passes(4, "bd"),
                passes(3, "abc"),
                passes(3, "b")
            ],
            [false; 4]
        );
    }
}
