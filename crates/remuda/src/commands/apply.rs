//! `apply`.

use super::checking::{Calls, rehearse_skipping, skipped};
use super::drain::add_refusals;
use remuda_engine::{Backend, Cluster, Fault, Proposal, Site};
use remuda_engine::{Description, Prepared};
use remuda_model::fleet::DrainPolicy;
use remuda_model::report::Plan;
use remuda_planner::decide::Task;
use remuda_planner::intent::Intent;
use remuda_report::text;
use remuda_sim::{Advise, Simulation, plan_with};

use super::gate::{SIMULATED, unexpected};
use super::stage::Staged;
use crate::args::{ApplyArgs, ClusterArgs};
use crate::exit::{Code, CommandError, Result};
use crate::progress::Reporter;
use crate::source;
use crate::source::{Live, OpenBackend};

pub(super) fn apply(args: &ApplyArgs, cluster: &ClusterArgs) -> Result<Code> {
    let mut input = args.fleet.read(cluster)?;
    let mut flags = DrainPolicy::default();
    args.checking.add_to(&mut flags)?;
    for pool in &mut input.fleet.pools {
        args.checking.add_to(&mut pool.rollout.drain)?;
        pool.rollout.drain.checks.pause_after_canary |= args.pause_after_canary;
    }
    input.fleet.notify.extend(args.checking.notify()?);
    if let Some(owner) = super::anywhere::owner_of(&input, &args.fleet, cluster)? {
        if flags != DrainPolicy::default()
            || args.pause_after_canary
            || !input.fleet.notify.is_empty()
        {
            return Err(CommandError::invalid(
                "EKS Anywhere rolls these nodes itself, so no gate, hook or notice applies; leave those flags out",
            ));
        }
        return owner.apply(input, args, cluster);
    }
    let Staged {
        mut proposal,
        mut simulation,
        refused,
        real,
    } = args.fleet.stage(input, false)?;
    let mut task = Task::Apply(proposal.prepared.intent.clone());
    let calls = Calls::of(
        &task,
        proposal.fleet.notify.clone(),
        real.as_ref().map(|(live, _)| live.as_ref()),
    )?;
    let rehearse = |task: &Task| {
        let Task::Apply(intent) = task.clone() else {
            return Plan::default();
        };
        let prepared = Prepared {
            intent,
            ..proposal.prepared.clone()
        };
        let mut plan = plan_with(&mut simulation.fork(), &prepared, Advise::IfSmall);
        add_refusals(&mut plan.rehearsal, &refused, task);
        plan
    };
    let mut plan = rehearse_skipping(&mut task, rehearse, |plan| &plan.rehearsal.blockers);
    plan.checks.clone_from(&calls.listed);
    for pool in &mut proposal.fleet.pools {
        pool.rollout.drain.skipped = task.skipped().to_vec();
    }
    let prepared = &proposal.prepared;
    // A run asks the server nothing more, so it would not meet its refusals again.
    let is_firm = refused
        .iter()
        .any(|refusal| plan.rehearsal.blockers.contains(refusal))
        || !proposal.firm_blockers().is_empty();
    args.run
        .show(|style| text::joined([text::changes(&plan, style), skipped(&task, style)]));

    let is_idle = !plan.has_changes() && !prepared.has_housekeeping(simulation.cluster.state());
    let place = real
        .as_ref()
        .map_or(SIMULATED.to_owned(), |(live, backend)| {
            format!("{}, {}", live.description(), backend.description)
        });
    let expected = args.expect.as_deref().map(str::trim);
    let accepted = proposal
        .accept(expected)
        .ok_or_else(|| unexpected(&prepared.digest, expected.unwrap_or_default()));
    let agreed = accepted.and_then(|accepted| {
        if is_firm {
            args.run
                .refuse_if_blocked(&plan.rehearsal.blockers, "the plan is blocked")?;
        }
        args.run.pass(&plan.rehearsal)?;
        if plan.has_changes() {
            args.run.ask(&place, "Apply these changes?")?;
        }
        Ok(accepted)
    });
    if is_idle || agreed.is_err() {
        source::save(cluster, &simulation)?;
        agreed?;
        return Ok(args.run.end_idle([]));
    }
    let accepted = agreed.ok().filter(|_| plan.has_changes());

    let confirm = |fresh: &mut Proposal| {
        args.run
            .refuse_if_blocked(&fresh.firm_blockers(), "the plan is blocked")?;
        fresh.note_as_applied(accepted);
        let description = Description {
            what: format!("apply Fleet {}", fresh.fleet.name),
            nodes: plan
                .pools
                .iter()
                .map(|pool| pool.removes.len() as u32)
                .sum(),
            estimated_seconds: Some(plan.rehearsal.seconds),
        };
        Ok::<_, CommandError>(Some(match plan.has_changes() {
            true => calls.reporter(args.run.output, description),
            false => Reporter::start(args.run.output),
        }))
    };
    let outcome = if let Some((live, provider)) = real {
        drop(simulation);
        proposal.apply(
            &mut LiveSite {
                live,
                provider,
                cluster: None,
            },
            confirm,
        )?
    } else {
        let outcome = proposal.apply(&mut SnapshotSite(&mut simulation), confirm)?;
        source::save(cluster, &simulation)?;
        outcome
    };
    let outdated = || {
        CommandError::failed(
            "the cluster changed after the plan was made, so nothing was done; apply again",
        )
    };
    Ok(Code::from(&outcome.ok_or_else(outdated)?))
}

struct LiveSite {
    live: Box<dyn Live>,
    provider: OpenBackend,
    /// It holds the Lease.
    cluster: Option<Box<dyn Cluster>>,
}

impl Site for LiveSite {
    fn take_lease(
        &mut self,
        intent: &Intent,
    ) -> std::result::Result<(&mut dyn Cluster, &mut dyn Backend), Fault> {
        let cluster = self
            .cluster
            .insert(self.live.take_control(&Task::Apply(intent.clone()))?);
        Ok((cluster.as_mut(), self.provider.backend.as_mut()))
    }
}

struct SnapshotSite<'a>(&'a mut Simulation);

impl Site for SnapshotSite<'_> {
    fn take_lease(
        &mut self,
        intent: &Intent,
    ) -> std::result::Result<(&mut dyn Cluster, &mut dyn Backend), Fault> {
        self.0.learn(intent);
        Ok((&mut self.0.cluster, &mut self.0.backend))
    }
}
