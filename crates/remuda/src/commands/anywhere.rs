//! `plan` and `apply` of an EKS Anywhere file, where EKS Anywhere or Cluster API owns the machines.

use remuda_capi::anywhere::{self, Handover};
use remuda_capi::delegated::Delegation;
use remuda_engine::Objects;
use remuda_model::accept::Acceptances;
use remuda_model::record::config_map_name;
use remuda_model::report::Plan;
use remuda_report::text;
use remuda_tinkerbell::{HARDWARE, hardware};

use super::delegated;
use super::gate::unexpected;
use super::hardware::nodes_of;
use super::stage::Input;
use crate::args::{ApplyArgs, ClusterArgs, FleetArgs};
use crate::exit::{Code, CommandError, Result};
use crate::providers::PROVIDERS;
use crate::source::Reading;
use crate::{console, source};

const BLOCKED: &str = "the rehearsal is blocked";

/// The controller that owns a file's machines, and what the file asks of it.
pub(super) struct AnywhereFile {
    objects: Box<dyn Objects>,
    place: String,
    handover: Handover,
    accept: Acceptances,
}

/// `None` if remuda runs the file's pools itself.
pub(super) fn owner_of(
    input: &Input,
    args: &FleetArgs,
    cluster: &ClusterArgs,
) -> Result<Option<AnywhereFile>> {
    if input.anywhere.is_empty() {
        return Ok(None);
    }
    let (objects, place) = source::management(cluster, input.live.as_deref())?;
    let compare = || {
        anywhere::plan(
            objects.as_ref(),
            &input.anywhere,
            &input.reading.state,
            args.prune,
        )
    };
    let handover = console::busy("Comparing", compare)?;
    if handover.is_none() {
        let name = &input.fleet.name;
        console::note(format!(
            "{place} has no Cluster {name}, so remuda runs the worker groups itself"
        ));
    }
    if handover.is_some() && !args.pool.is_empty() {
        return Err(CommandError::invalid(
            "another controller rolls these groups, so --pool cannot limit it; change one group in the file at a time",
        ));
    }
    Ok(handover.map(|handover| AnywhereFile {
        objects,
        place,
        handover,
        accept: args.accept.all(),
    }))
}

impl AnywhereFile {
    pub(super) fn plan(&self, input: Input, cluster: &ClusterArgs) -> Result<Plan> {
        let Input {
            fleet,
            reading,
            mut servers,
            ..
        } = input;
        reading.save(cluster)?;
        let objects = self.objects.as_ref();
        // A snapshot with no Hardware may just have left it out.
        if servers.is_none()
            && (cluster.snapshot.is_empty() || !objects.list(HARDWARE, "")?.is_empty())
        {
            servers = Some(hardware::read(
                objects,
                &nodes_of(&reading.state),
                &fleet.name,
            )?);
        }
        let Reading {
            state,
            now,
            notes,
            cloud,
            source,
        } = reading;
        let simulate = |fleet: &_, state| {
            Reading {
                state,
                now,
                notes,
                cloud,
                source,
            }
            .simulate_with(fleet, servers.clone())
        };
        console::busy("Rehearsing", || {
            self.handover.preview(
                &PROVIDERS,
                &fleet,
                state,
                servers.as_deref(),
                &self.accept,
                simulate,
            )
        })
    }

    pub(super) fn apply(
        self,
        mut input: Input,
        args: &ApplyArgs,
        cluster: &ClusterArgs,
    ) -> Result<Code> {
        let Some(live) = input.live.take() else {
            return Err(CommandError::invalid(
                "another controller owns these machines, and a snapshot has none; use `plan`",
            ));
        };
        let fleet = input.fleet.name.clone();
        let file = input.anywhere.clone();
        let plan = self.plan(input, cluster)?;
        args.run.show(|style| text::changes(&plan, style));
        let is_written = self.handover.is_under_way();
        if let Some(expected) = args
            .expect
            .as_deref()
            .map(str::trim)
            .filter(|digest| *digest != plan.digest && !is_written)
        {
            return Err(unexpected(&plan.digest, expected));
        }
        if !is_written {
            delegated::pass(&args.run, &plan.rehearsal.blockers, BLOCKED)?;
            args.run.ask(&self.place, "Apply these changes?")?;
        }

        // The first is the one that any `apply` holds and `status` shows. The second keeps `rotate` away.
        let workload = live.objects();
        let management = self.objects.as_ref();
        let fence = delegated::leases([
            (workload.as_ref(), config_map_name(&fleet)),
            (management, self.handover.lease()),
        ])?;
        // Time has passed, at the question and at the Leases. What is done must still be what was agreed to.
        let state = source::read(cluster, Some(live.as_ref()))?.state;
        let fresh = anywhere::plan(management, &file, &state, args.fleet.prune)?;
        let fresh = fresh
            .filter(|fresh| fresh.stays_within(&self.handover))
            .ok_or_else(delegated::outdated)?;
        if !fresh.is_under_way() {
            delegated::pass_again(&args.run, &fresh.losses(&state, &self.accept), BLOCKED)?;
        }
        Ok(delegated::run(
            Delegation::of_handover(management, &fresh),
            management,
            fence,
            &args.run,
        ))
    }
}
