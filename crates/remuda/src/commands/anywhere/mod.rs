//! `plan` and `apply` of an EKS Anywhere file, where EKS Anywhere or Cluster API owns the machines.

mod plan;

use remuda_capi::anywhere::{self, Handover, Nudges};
use remuda_capi::json::title;
use remuda_capi::rotate::Pruned;
use remuda_engine::{Fence, Objects};
use remuda_model::accept::Acceptances;
use remuda_model::event::Step;
use remuda_model::fleet::Rollout;
use remuda_model::record::config_map_name;
use remuda_report::text;

use super::gate::unexpected;
use super::rotate::delegated;
use super::stage::Input;
use crate::args::{ApplyArgs, ClusterArgs, FleetArgs};
use crate::exit::{Code, Failure, Result};
use crate::follow::{Follower, Halt, failed};
use crate::{console, source};

const BLOCKED: &str = "the rehearsal is blocked";

/// The controller that owns a file's machines, and what the file asks of it.
pub struct Owner {
    objects: Box<dyn Objects>,
    place: String,
    handover: Handover,
    accept: Acceptances,
}

/// `None` if remuda runs the file's pools itself.
pub fn owner_of(input: &Input, args: &FleetArgs, cluster: &ClusterArgs) -> Result<Option<Owner>> {
    if input.anywhere.is_empty() {
        return Ok(None);
    }
    let (objects, place) = source::management(cluster, input.live.as_deref())?;
    let compare = || anywhere::plan(objects.as_ref(), &input.anywhere, &input.reading.state, args.prune);
    let handover = console::busy("Comparing", compare)?;
    if handover.is_none() {
        let name = &input.fleet.name;
        console::note(format!("{place} has no Cluster {name}, so remuda runs the worker groups itself"));
    }
    if handover.is_some() && !args.pool.is_empty() {
        return Err(Failure::invalid(
            "another controller rolls these groups, so --pool cannot limit it; change one group in the file at a time",
        ));
    }
    Ok(handover.map(|handover| Owner { objects, place, handover, accept: args.accept.all() }))
}

impl Owner {
    pub fn apply(mut self, mut input: Input, args: &ApplyArgs, cluster: &ClusterArgs) -> Result<Code> {
        let Some(live) = input.live.take() else {
            return Err(Failure::invalid(
                "another controller owns these machines, and a snapshot has none; use `plan`",
            ));
        };
        let (fleet, file) = (input.fleet.name.clone(), input.anywhere.clone());
        let plan = self.plan_of(input, true, cluster)?;
        args.run.show(|style| text::changes(&plan, style));
        let is_written = self.handover.is_under_way();
        if let Some(expected) = args.expect.as_deref().map(str::trim).filter(|it| *it != plan.digest && !is_written) {
            return Err(unexpected(&plan.digest, expected));
        }
        if !is_written {
            delegated::pass(&args.run, &plan.rehearsal.blockers, BLOCKED)?;
            args.run.ask(&self.place, "Apply these changes?")?;
        }

        // The first is the one that any `apply` holds and `status` shows. The second keeps `rotate` away.
        let of_fleet = delegated::lease(live.objects().as_ref(), &config_map_name(&fleet))?;
        let of_cluster = delegated::lease(self.objects.as_ref(), &self.handover.lease())?;
        self.objects.guard(Fence::all(vec![of_fleet, of_cluster]));
        // Time has passed, at the question and at the Leases. What is done must still be what was agreed to.
        let state = source::read(cluster, Some(live.as_ref()))?.state;
        let fresh = anywhere::plan(self.objects.as_ref(), &file, &state, args.fleet.prune)?;
        self.handover = fresh.filter(|it| it.stays_within(&self.handover)).ok_or_else(delegated::outdated)?;
        if !self.handover.is_under_way() {
            let harms = self.harms(&state);
            delegated::pass(&args.run, &harms, BLOCKED)
                .inspect_err(|_| args.run.show(|it| text::blockers(&harms, it)))?;
        }
        let mut follower = Follower::start(args.run.output);
        let result = self.carry_out(&mut follower);
        Ok(follower.finish(result))
    }

    fn carry_out(&self, follower: &mut Follower) -> std::result::Result<(), Halt> {
        let (objects, handover) = (self.objects.as_ref(), &self.handover);
        for written in anywhere::write(objects, handover).map_err(failed)? {
            follower.step(Step::Edited, format!("Updated {written}"));
        }
        let mut nudges = Nudges::default();
        for roll in &handover.rolls {
            if handover.rotates
                && let Some(template) = anywhere::rotate_image(objects, handover, roll).map_err(failed)?
            {
                follower.step(Step::Switched, format!("Pointed {} at {}", roll.owner_name, title(&template)));
            }
            let fix =
                "kubectl get machines.cluster.x-k8s.io,workflows.tinkerbell.org -A  # apply again to keep waiting";
            follower.wait(Rollout::for_servers().join_timeout, fix, || {
                anywhere::unfinished(objects, handover, roll, &mut nudges)
            })?;
        }
        for outcome in anywhere::prune(objects, handover).map_err(failed)? {
            if let Pruned::Deleted(template) = outcome {
                follower.step(Step::Pruned, format!("Deleted {template}"));
            }
        }
        Ok(())
    }
}
