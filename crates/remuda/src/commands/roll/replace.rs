//! A roll that replaces machines through their owners.

use remuda_engine::{Backend, Cluster, Description, Prepared, begin_roll, run};
use remuda_model::amount::Amount;
use remuda_model::api::Node;
use remuda_model::fleet::{Fleet, MachineTraits, Rollout};
use remuda_model::names;
use remuda_model::phrase::counted;
use remuda_model::prerequisite::Prerequisite;
use remuda_model::record::Record;
use remuda_model::report::Plan;
use remuda_model::roll::{ForeignGroup, ROLL};
use remuda_model::state::ClusterState;
use remuda_planner::decide::Task;
use remuda_planner::roll::{
    Choice, Limits, Replacement, give_up, held_nodes, intent_of, plan_replacement, unfinished,
};
use remuda_provider::{Borrower, Fault, Owner};
use remuda_report::text;
use remuda_sim::{Advise, Cloud, plan_with};

use super::{Roll, check_unchanged, find_groups, owners};
use crate::commands::checking::{Calls, leave_out_skipped, rehearse_skipping, skipped};
use crate::commands::drain::add_refusals;
use crate::commands::stage::refused_by_server;
use crate::exit::{Code, CommandError, Result};
use crate::source::Reading;
use crate::{console, source};

const LIKE_THE_OLD: &str = "New nodes are assumed to be like the old ones. The canary tries that.";

/// Why a node is not replaced, if that shows on it.
fn objection(node: &Node) -> Option<&'static str> {
    match node.label(names::FLEET) {
        Some(fleet) if fleet != ROLL => Some("belongs to a Fleet, which `remuda apply` changes"),
        _ => node
            .is_control_plane()
            .then_some("is of the control plane, which only --exec takes"),
    }
}

/// A group that is gone, with all its nodes, has nothing to put back, and must not keep a roll open for ever.
fn without_deleted_groups(
    record: &Record,
    state: &ClusterState,
    owners: &mut [Box<dyn Owner>],
) -> Record {
    let mut record = record.clone();
    record.pools.retain(|pool, entry| {
        entry.borrowed.retain(|group| {
            let is_own = |node: &Node| {
                node.machine_id().is_some_and(|id| group.had(id))
                    || node.label(names::FLEET) == Some(ROLL)
                        && node.label(names::POOL) == Some(pool)
            };
            let mut own = owners.iter_mut().filter(|owner| owner.way() == group.way);
            let is_gone = !state.nodes().any(|(_, node)| is_own(node))
                && own.any(|owner| matches!(owner.read(group), Err(Fault::Fatal(_))));
            if is_gone {
                console::warn(format!(
                    "{} cannot be read and has no node left, so it is left as it is",
                    group.title
                ));
            }
            !is_gone
        });
        !entry.borrowed.is_empty()
    });
    record
}

impl Roll<'_> {
    /// The groups of the chosen nodes. It is an error if there is none, or if a node that was named is in none.
    fn find(
        &self,
        owners: &mut [Box<dyn Owner>],
        choice: &Choice<'_>,
        is_resumed: bool,
    ) -> Result<Vec<ForeignGroup>> {
        let (refused, nodes): (Vec<_>, Vec<_>) = choice
            .nodes
            .iter()
            .partition(|node| objection(node).is_some());
        let (found, unowned) = console::busy("Reading the groups", || find_groups(owners, nodes))?;
        let others = Vec::from_iter(unowned.into_iter().chain(refused));
        if is_resumed && found.is_empty() && self.live.is_none() {
            return Err(CommandError::invalid(
                "this snapshot has an unfinished roll but none of its Machines or NodeClaims, which --save does not keep; start from a dump",
            ));
        }
        let Some(first) = others.first().filter(|_| !is_resumed) else {
            return Ok(found);
        };
        let why = objection(first).unwrap_or(match (&self.live, &first.machine_owner) {
            (None, _) => "has no NodeClaim or Machine in the snapshot, which cannot show an Auto Scaling group; use the cluster itself, or --exec",
            (_, Some(_)) => "is Cluster API's, but no MachineDeployment has it; check --management-context, or use --exec",
            (_, None) => "is in no Auto Scaling group, MachineDeployment or NodePool that remuda can see; check AWS_PROFILE, or use --exec",
        });
        if found.is_empty() || !self.args.drain.nodes.names.is_empty() {
            return Err(CommandError::invalid(format!("{} {why}", first.name)));
        }
        console::note(format!(
            "{} left out: {} {why}",
            counted(others.len(), "node"),
            first.name
        ));
        Ok(found)
    }

    fn limits(&self, choice: &Choice<'_>) -> Result<Limits> {
        let args = self.args;
        let is_none = |amount: Amount| matches!(amount, Amount::Count(0) | Amount::Percent(0));
        let max_unavailable = args.max_unavailable.unwrap_or(Amount::Count(0));
        if args.max_surge.is_some_and(is_none) && is_none(max_unavailable) {
            return Err(CommandError::invalid(
                "with --max-surge 0, no node could go; pass --max-unavailable 1 too",
            ));
        }
        let is_windows = choice
            .nodes
            .iter()
            .any(|node| node.label(names::OS) == Some("windows"));
        let usual = remuda_config::default_rollout(&MachineTraits {
            is_windows,
            ..MachineTraits::default()
        });
        let join_timeout = args.join_timeout.unwrap_or(usual.join_timeout);
        Ok(Limits {
            rollout: Rollout {
                max_unavailable,
                join_timeout,
                drain: self.policy.clone(),
                ..usual
            },
            max_surge: args.max_surge,
        })
    }

    pub(super) fn replace(self, reading: Reading) -> Result<Code> {
        let (args, state, live) = (&self.args.drain, &reading.state, self.live.as_deref());
        let choice = self.choose(state)?;
        let limits = self.limits(&choice)?;
        let mut owners = owners(self.cluster, live)?;
        let found = self.find(&mut owners, &choice, unfinished(state).is_some())?;
        let seen = state.records.get(ROLL).cloned();
        let stored = unfinished(state).map(|record| {
            if self.args.abort {
                give_up(
                    &without_deleted_groups(record, state, &mut owners),
                    reading.now,
                )
            } else {
                record.clone()
            }
        });
        let Replacement {
            record,
            pools,
            refusals,
            blockers,
        } = plan_replacement(state, stored, &choice, &found, &self.policy.accept);
        if pools.is_empty() && unfinished(state).is_none() {
            found
                .iter()
                .flat_map(|group| &group.notes)
                .filter(|note| note.contains("--all"))
                .for_each(console::note);
            args.run.show(|_| {
                "No changes: every chosen node is current. --all replaces them even so.\n"
                    .to_owned()
            });
            return Ok(args.run.end_idle([]));
        }
        let leaving = || pools.iter().flat_map(|pool| &pool.removes);
        self.check_free(leaving().filter_map(|name| Some(state.node_named(name)?.1)))?;

        let held = Vec::from_iter(
            held_nodes(state, &record, &found)
                .into_iter()
                .map(|node| node.name.clone()),
        );
        let intent = intent_of(state, &record, &found, &limits);
        let mut borrower = Borrower::new(owners, &record);
        let inventory = console::busy("Reading the machines", || borrower.list(&[]))?;
        let mut task = Task::Apply(intent.clone());
        let calls = Calls::of(&task, self.notify.clone(), live)?;
        let fleet = Fleet {
            name: ROLL.to_owned(),
            pools: intent.goals.iter().map(|goal| goal.pool.clone()).collect(),
            ..Fleet::default()
        };
        let mut prepared = Prepared {
            intent,
            record,
            inventory,
            pools,
            prerequisites: Vec::new(),
            allotments: Vec::new(),
            digest: String::new(),
            destination: String::new(),
        };
        let mut firm = Vec::from_iter(
            refusals
                .iter()
                .filter_map(Prerequisite::blocker)
                .chain(blockers),
        );
        firm.dedup();
        firm.extend(
            live.map(|live| refused_by_server(live, &reading, &prepared))
                .unwrap_or_default(),
        );
        let source = reading.source.clone();
        let mut simulation = reading.simulate(
            Some(&fleet),
            Some(Cloud::copy_of(ROLL, &prepared.inventory)),
        )?;
        simulation.assumptions.push(LIKE_THE_OLD.to_owned());
        let rehearse = |task: &Task| {
            let Task::Apply(intent) = task.clone() else {
                return Plan::default();
            };
            let mut plan = plan_with(
                &mut simulation.fork(),
                &Prepared {
                    intent,
                    ..prepared.clone()
                },
                Advise::IfSmall,
            );
            if !refusals.is_empty() {
                // It would not even begin.
                plan.rehearsal = Default::default();
            }
            add_refusals(&mut plan.rehearsal, &firm, task);
            plan
        };
        let mut plan = rehearse_skipping(&mut task, rehearse, |plan| &plan.rehearsal.blockers);
        leave_out_skipped(&task, &mut plan);
        // Advice names a Fleet's fields.
        (plan.checks, plan.source, plan.rehearsal.advice) =
            (calls.listed.clone(), Some(source), None);
        args.run
            .show(|style| text::joined([text::changes(&plan, style), skipped(&task, style)]));
        if let Some(code) = args.clear(&plan.rehearsal, &firm, &task)? {
            return Ok(code);
        }
        let count = plan.pools.iter().map(|pool| pool.removes.len()).sum();
        let question = if self.args.abort {
            "Give the roll up?".to_owned()
        } else {
            format!("Replace {}?", counted(count, "node"))
        };
        args.run.ask(&self.place(), &question)?;
        self.limit(&mut task);
        let mut real = live.map(|live| live.take_control(&task)).transpose()?;
        simulation.learn(&prepared.intent);
        let (target, backend): (&mut dyn Cluster, &mut dyn Backend) = match &mut real {
            Some(real) => (real.as_mut(), &mut borrower),
            None => (&mut simulation.cluster, &mut simulation.backend),
        };
        check_unchanged(seen.as_ref(), target.state())?;
        prepared.record.paused =
            !self.args.abort && unfinished(target.state()).is_some_and(|stored| stored.paused);
        begin_roll(target, &prepared.record, &held)?;
        let description = Description {
            what: if self.args.abort {
                "roll --abort".to_owned()
            } else {
                format!("roll {}", counted(count, "node"))
            },
            nodes: count as u32,
            estimated_seconds: Some(plan.rehearsal.seconds),
        };
        let (outcome, _) = run(
            &task,
            target,
            Some(backend),
            &mut calls.reporter(args.run.output, description),
        );
        source::save(self.cluster, &simulation)?;
        Ok(Code::from(&outcome))
    }
}
