//! `plan`, and the first half of `apply`.

use remuda_core::fleet::Fleet;
use remuda_core::intent::Options;
use remuda_core::supply::Server;
use remuda_core::version::{Skew, skew};
use remuda_engine::{Cluster, Prepared, prepare};
use remuda_report::{html, markdown, text};
use remuda_sim::{Advise, Cloud, Simulation, plan_with};
use serde_json::Value;

use super::{anywhere, hardware};
use crate::args::{ClusterArgs, FleetArgs, PlanArgs, ReportFormat};
use crate::exit::{Code, Failure, Result};
use crate::source::{Live, Provider, Reading};
use crate::{console, files, source};

/// A file, and the cluster that it is meant for.
pub struct Input {
    pub fleet: Fleet,
    /// The file's own objects, if it is EKS Anywhere's.
    pub anywhere: Vec<Value>,
    pub live: Option<Box<dyn Live>>,
    pub reading: Reading,
    /// Those of `--hardware`.
    pub servers: Option<Vec<Server>>,
}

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

    /// Reads the files and the cluster.
    pub fn read(&self, cluster: &ClusterArgs) -> Result<Input> {
        let (fleet, file) = files::fleet_and_file(&self.file)?;
        let live = source::connect(cluster)?;
        let reading = source::read(cluster, live.as_deref())?;
        let servers = self.hardware.as_deref().map(|path| hardware::servers(path, &reading.state, &fleet.name));
        Ok(Input { fleet, anywhere: file.anywhere_objects(), live, reading, servers: servers.transpose()? })
    }

    /// Does every other read that a plan needs.
    pub fn stage(&self, Input { fleet, live, reading, servers, .. }: Input) -> Result<Staged> {
        let Some(live) = live else {
            let version = reading.newest_kubelet();
            let mut simulation = reading.simulate_with(&fleet, servers)?;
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
    let input = args.fleet.read(cluster)?;
    let plan = match anywhere::owner_of(&input, &args.fleet, cluster)? {
        Some(owner) => owner.plan(input, cluster)?,
        None => {
            let Staged { prepared, mut simulation, .. } = args.fleet.stage(input)?;
            source::save(cluster, &simulation)?;
            let plan = console::busy("Rehearsing", || plan_with(&mut simulation, &prepared, Advise::Always));
            // The process is about to end, and freeing a large cluster piece by piece is slow.
            std::mem::forget(simulation);
            plan
        }
    };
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
