//! `apply`.

use crate::providers::PROVIDERS;
use remuda_engine::{Cluster, Prepared, prepare, run};
use remuda_model::finding::Blocker;
use remuda_model::prerequisite::Prerequisite;
use remuda_model::record::Accepted;
use remuda_planner::decide::Task;
use remuda_report::text;
use remuda_sim::{Advise, plan_with};

use super::gate::{SIMULATED, unexpected};
use super::stage::Staged;
use crate::args::{ApplyArgs, ClusterArgs};
use crate::exit::{Code, Failure, Result};
use crate::progress::Reporter;
use crate::{console, source};

pub fn apply(args: &ApplyArgs, cluster: &ClusterArgs) -> Result<Code> {
    let input = args.fleet.read(cluster)?;
    if let Some(owner) = super::anywhere::owner_of(&input, &args.fleet, cluster)? {
        return owner.apply(input, args, cluster);
    }
    let Staged { fleet, mut prepared, mut simulation, refused, real } = args.fleet.stage(input)?;
    let mut plan = console::busy("Rehearsing", || plan_with(&mut simulation.fork(), &prepared, Advise::IfSmall));
    // A run asks the server nothing more, so it would not meet its refusals again.
    let is_firm = !refused.is_empty() || !firm_blockers(&prepared).is_empty();
    plan.rehearsal.completes &= refused.is_empty();
    plan.rehearsal.blockers.extend(refused);
    args.run.show(|style| text::changes(&plan, style));

    let is_idle = !plan.has_changes() && !prepared.has_housekeeping(simulation.cluster.state());
    let place =
        real.as_ref().map_or(SIMULATED.to_owned(), |(live, it)| format!("{}, {}", live.description(), it.description));
    let agreed = accept(&prepared, args.expect.as_deref()).and_then(|accepted| {
        if is_firm {
            args.run.pass_unless_firmly(&plan.rehearsal.blockers, "the plan is blocked")?;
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

    let Some((live, mut provider)) = real else {
        note_as_applied(&mut prepared, accepted);
        simulation.begin(&prepared.intent, &prepared.record);
        let mut progress = Reporter::start(args.run.output);
        let (outcome, _) =
            run(&Task::Apply(prepared.intent), &mut simulation.cluster, Some(&mut simulation.backend), &mut progress);
        source::save(cluster, &simulation)?;
        return Ok(Code::from(&outcome));
    };
    drop(simulation);

    // Time has passed, at the question and at the Lease. What is done must still be what was agreed to.
    let mut real = live.take_control(&Task::Apply(prepared.intent.clone()))?;
    let seen = (real.state(), Some(provider.version.as_str()));
    let mut fresh = prepare(&PROVIDERS, &fleet, args.fleet.options(), seen, provider.backend.as_mut(), real.now())?;
    if !fresh.stays_within(&prepared) {
        return Err(Failure::failed("the cluster changed after the plan was made, so nothing was done; apply again"));
    }
    args.run.pass_unless_firmly(&firm_blockers(&fresh), "the plan is blocked")?;
    note_as_applied(&mut fresh, accepted);
    remuda_engine::store(real.as_mut(), &fresh.record)?;
    let mut progress = Reporter::start(args.run.output);
    let (outcome, _) = run(&Task::Apply(fresh.intent), real.as_mut(), Some(provider.backend.as_mut()), &mut progress);
    Ok(Code::from(&outcome))
}

/// The blockers that a run would not meet again, and that `--allow-blocked` therefore does not pass.
fn firm_blockers(prepared: &Prepared) -> Vec<Blocker> {
    prepared.prerequisites.iter().filter_map(Prerequisite::firm_blocker).collect()
}

/// Notes the plan in the record, and tells `serve` not to undo it.
fn note_as_applied(prepared: &mut Prepared, accepted: Option<Accepted>) {
    prepared.record.accepted = accepted;
    if let Some(served) = &mut prepared.record.served {
        served.overridden = served.destination != prepared.destination;
    }
}

/// The plan to note as accepted. A run that resumes an accepted plan keeps its digest, though less is left to do.
fn accept(prepared: &Prepared, expected: Option<&str>) -> Result<Accepted> {
    let this = Accepted { digest: prepared.digest.clone(), destination: prepared.destination.clone() };
    let resumed = prepared.record.accepted.clone().filter(|it| it.destination == this.destination);
    match expected.map(str::trim) {
        None => Ok(resumed.unwrap_or(this)),
        Some(digest) => resumed
            .into_iter()
            .chain([this])
            .find(|it| it.digest == digest)
            .ok_or_else(|| unexpected(&prepared.digest, digest)),
    }
}
