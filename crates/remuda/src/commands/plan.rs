//! `plan`, and the first half of `apply`.

use remuda_core::fleet::Fleet;
use remuda_core::intent::Options;
use remuda_core::version::{Skew, skew};
use remuda_engine::{Cluster, Prepared, prepare};
use remuda_report::{html, markdown, text};
use remuda_sim::{Advise, Cloud, Simulation, plan_with};

use crate::args::{ClusterArgs, FleetArgs, PlanArgs, ReportFormat};
use crate::exit::{Code, Failure, Result};
use crate::source::{Live, Provider};
use crate::{console, files, source};

/// A Fleet, compared with its cluster and ready to be rehearsed.
pub struct Staged {
    pub fleet: Fleet,
    pub prepared: Prepared,
    pub simulation: Simulation,
    /// `None` on a snapshot.
    pub real: Option<(Box<dyn Live>, Provider)>,
}

impl FleetArgs {
    pub fn options(&self) -> Options {
        Options { prune: self.prune, update_images: self.update_images, retry: self.retry }
    }

    /// Does every read that a plan needs.
    pub fn stage(&self, cluster: &ClusterArgs) -> Result<Staged> {
        let fleet = files::fleet(&self.file)?;
        let live = source::connect(cluster)?;
        let reading = source::read(cluster, live.as_deref())?;
        let Some(live) = live else {
            let version = reading.newest_kubelet();
            let mut simulation = reading.simulate(Some(&fleet), None)?;
            let unchecked = "Cluster API's objects were not read: no pause, CRD or feature gate was checked.";
            simulation.assumptions.extend(fleet.cluster_api.as_ref().map(|_| unchecked.to_owned()));
            let Simulation { cluster: copy, backend, .. } = &mut simulation;
            let prepared = prepare(&fleet, self.options(), (copy.state(), version.as_deref()), backend, copy.now());
            let prepared = prepared.map_err(Failure::invalid)?;
            return Ok(Staged { fleet, prepared, simulation, real: None });
        };
        let (provider, prepared) = console::busy("Reading the machines", || {
            let mut provider = live.provider(&fleet, &reading.state)?;
            refuse_newer_kubelets(&fleet, &provider.version)?;
            let seen = (&reading.state, Some(provider.version.as_str()));
            let prepared = prepare(&fleet, self.options(), seen, provider.backend.as_mut(), reading.now)?;
            Ok::<_, Failure>((provider, prepared))
        })?;
        let simulation = reading.simulate(Some(&fleet), Some(Cloud::copy_of(&fleet.name, &prepared.inventory)))?;
        Ok(Staged { fleet, prepared, simulation, real: Some((live, provider)) })
    }
}

/// Comes before any look-up, as the image of such a version may not even exist.
pub fn refuse_newer_kubelets(fleet: &Fleet, control_plane: &str) -> Result<()> {
    for pool in fleet.pools.iter().filter(|pool| !pool.paused && pool.machine.ami_type.is_some()) {
        if let Some(version) =
            pool.machine.kubernetes_version.as_ref().filter(|it| skew(it, control_plane) == Skew::Ahead)
        {
            return Err(Failure::invalid(format!(
                "pool {}: kubernetesVersion {version} is ahead of the control plane, which runs {control_plane}; \
                 upgrade the control plane first",
                pool.name
            )));
        }
    }
    Ok(())
}

pub fn plan(args: &PlanArgs, cluster: &ClusterArgs) -> Result<Code> {
    let Staged { prepared, mut simulation, .. } = args.fleet.stage(cluster)?;
    source::save(cluster, &simulation)?;
    let plan = console::busy("Rehearsing", || plan_with(&mut simulation, &prepared, Advise::Always));
    // The process is about to end, and freeing a large cluster piece by piece is slow.
    std::mem::forget(simulation);
    match args.output {
        ReportFormat::Text => console::print(&text::plan(&plan, console::style())),
        ReportFormat::Json => console::print_json(&plan),
        ReportFormat::Markdown => console::print(&markdown::plan(&plan)),
        ReportFormat::Html => console::print(&html::plan(&plan)),
    }
    Ok(match (plan.rehearsal.completes, args.exit_code && plan.has_changes()) {
        (false, _) => Code::Blocked,
        (true, true) => Code::ChangesPending,
        (true, false) => Code::Done,
    })
}
