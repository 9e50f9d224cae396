//! `apply`.

use remuda_engine::{Backend, Cluster, Fault, Proposal, Site};
use remuda_planner::decide::Task;
use remuda_planner::intent::Intent;
use remuda_report::text;
use remuda_sim::{Advise, Simulation, plan_with};

use super::gate::{SIMULATED, unexpected};
use super::stage::Staged;
use crate::args::{ApplyArgs, ClusterArgs};
use crate::exit::{Code, CommandError, Result};
use crate::progress::Reporter;
use crate::source::{Live, OpenBackend};
use crate::{console, source};

pub(super) fn apply(args: &ApplyArgs, cluster: &ClusterArgs) -> Result<Code> {
    let input = args.fleet.read(cluster)?;
    if let Some(owner) = super::anywhere::owner_of(&input, &args.fleet, cluster)? {
        return owner.apply(input, args, cluster);
    }
    let Staged {
        proposal,
        mut simulation,
        refused,
        real,
    } = args.fleet.stage(input, false)?;
    let prepared = &proposal.prepared;
    let mut plan = console::busy("Rehearsing", || {
        plan_with(&mut simulation.fork(), prepared, Advise::IfSmall)
    });
    // A run asks the server nothing more, so it would not meet its refusals again.
    let is_firm = !refused.is_empty() || !proposal.firm_blockers().is_empty();
    plan.rehearsal.completes &= refused.is_empty();
    plan.rehearsal.blockers.extend(refused);
    args.run.show(|style| text::changes(&plan, style));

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
        Ok::<_, CommandError>(Some(Reporter::start(args.run.output)))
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
