//! The ordinary rollout, on servers.

mod groups;
mod launch;
mod metal;
mod preflight;
mod reconcile;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use remuda_model::cloud::{CloudStep, Inventory, Launch, LookUp};
use remuda_model::fleet::{Fleet, MachineSpec, Pool, Rollout};
use remuda_model::ids::MachineId;
use remuda_model::prerequisite::{Demand, Prerequisite};
use remuda_model::state::ClusterState;
use remuda_provider::json::retry_on_conflict;
use remuda_provider::{Backend, Fault, Fence, Objects};

use crate::ledger::group_id;
use crate::{HARDWARE, TEMPLATE, WORKFLOW};

const SHORTEST_POLL: Duration = Duration::from_millis(500);
/// A listing is good for this many times as long as it took.
const REST: u32 = 10;

/// One Fleet's servers.
///
/// It writes only during a run: from `fix`, `perform` or `relaunch` until `conclude`. Each `list` then also takes
/// every server a step further.
pub struct MetalBackend {
    /// The cluster that Tinkerbell runs in.
    tinkerbell: Box<dyn Objects>,
    /// The cluster that the servers join. It may be the same.
    cluster: Box<dyn Objects>,
    fleet: String,
    cluster_uid: String,
    pools: Vec<Pool>,
    /// The foreign machines that a listing asked for. No other foreign server is ever touched.
    named: BTreeSet<MachineId>,
    is_writer: bool,
    /// When each claim's BMC was last told to switch off.
    told_off: BTreeMap<String, Instant>,
    /// The groups that could launch a machine at the last listing.
    fillable: Vec<String>,
    /// The groups that a run works towards or has grown. No disk is erased for any other. `None` outside a run.
    targets: Option<Vec<String>>,
    reading_took: Duration,
}

impl MetalBackend {
    /// Makes sure that Tinkerbell is there. `state` is that of `cluster`.
    pub fn open(
        tinkerbell: Box<dyn Objects>,
        cluster: Box<dyn Objects>,
        fleet: &Fleet,
        state: &ClusterState,
    ) -> Result<MetalBackend, Fault> {
        for kind in [HARDWARE, TEMPLATE, WORKFLOW] {
            let cause = match tinkerbell.version(kind)?.as_deref() {
                Some("v1alpha1") => continue,
                Some(other) => format!(
                    "Tinkerbell serves {} as {other}, and this release knows v1alpha1",
                    kind.name
                ),
                None => format!(
                    "the cluster lacks Tinkerbell's CRD for {}; if Tinkerbell runs in another, pass \
                     --management-context or --management-kubeconfig",
                    kind.name
                ),
            };
            return Err(Fault::Fatal(cause));
        }
        Ok(MetalBackend {
            tinkerbell,
            cluster,
            fleet: fleet.name.clone(),
            cluster_uid: remuda_provider::cluster_uid(state)?,
            pools: fleet.pools.clone(),
            named: BTreeSet::new(),
            is_writer: false,
            told_off: BTreeMap::new(),
            fillable: Vec::new(),
            targets: None,
            reading_took: Duration::ZERO,
        })
    }

    fn rollout_of(&self, pool: &str) -> Rollout {
        self.pools
            .iter()
            .find(|other| other.name == pool)
            .map_or_else(Rollout::for_servers, |pool| pool.rollout.clone())
    }
}

impl Backend for MetalBackend {
    fn look_up(&mut self, spec: &MachineSpec, _: &[String]) -> Result<LookUp, Fault> {
        Ok(crate::provider::look_up(spec))
    }

    fn list(&mut self, foreign: &[MachineId]) -> Result<Arc<Inventory>, Fault> {
        self.named.extend(foreign.iter().cloned());
        let began = Instant::now();
        let mut metal = self.read()?;
        self.reading_took = began.elapsed();
        if self.is_writer && self.reconcile(&metal)? {
            metal = self.read()?;
        }
        let inventory = self.inventory(&metal);
        let can_fill = |id: &&String| metal.shortfall(id) > 0 && metal.next_servers(id).is_ok();
        self.fillable = metal
            .ledger
            .groups
            .keys()
            .filter(can_fill)
            .cloned()
            .collect();
        Ok(Arc::new(inventory))
    }

    fn perform(&mut self, step: &CloudStep) -> Result<(), Fault> {
        self.is_writer = true;
        match step {
            CloudStep::Grow {
                launch, from, to, ..
            } => self.grow(launch, *from, *to),
            CloudStep::Configure { launch, .. } => self.configure(launch),
            CloudStep::Bound { group, min, max } => self.bound(group, *min, *max),
            CloudStep::CancelLaunches { group, from, to } => self.cancel(group, *from, *to),
            CloudStep::Remove { machine, .. } => retry_on_conflict(|| self.remove(machine)),
            CloudStep::DeleteGroup { group } => self.delete_group(group),
            // From now on, each listing does it.
            CloudStep::ReconcileServers | CloudStep::Targets(_) => Ok(()),
            CloudStep::GarbageCollect { pool, spare } => self.garbage_collect(pool, spare),
            CloudStep::Adopt { group, .. } | CloudStep::Delegate { group, .. } => {
                Err(Fault::Fatal(format!(
                    "on bare metal, {group} can be neither adopted nor left to update itself"
                )))
            }
        }
    }

    fn guard(&mut self, fence: Fence) {
        self.tinkerbell.guard(fence.clone());
        self.cluster.guard(fence);
    }

    fn relaunch(&mut self) -> Result<(), Fault> {
        self.is_writer = true;
        let groups = std::mem::take(&mut self.fillable);
        groups
            .iter()
            .filter(|group| {
                self.targets
                    .as_ref()
                    .is_none_or(|targets| targets.contains(group))
            })
            .try_for_each(|group| self.fill(group))
    }

    fn poll_interval(&self) -> Option<Duration> {
        Some(SHORTEST_POLL.max(self.reading_took * REST))
    }

    fn preflight(&mut self, demands: &[Demand]) -> Result<Vec<Prerequisite>, Fault> {
        self.check(demands)
    }

    fn ensure_prerequisites(&mut self, launches: &[Arc<Launch>]) -> Result<Vec<String>, Fault> {
        self.is_writer = true;
        self.targets = Some(
            launches
                .iter()
                .map(|launch| group_id(&launch.pool, &launch.generation.name))
                .collect(),
        );
        Ok(Vec::new())
    }

    fn conclude(&mut self, is_done: bool) {
        // The last node may have turned Ready since the last listing. If this fails, its token expires by itself.
        if is_done && self.is_writer {
            _ = self.read().and_then(|metal| self.reconcile(&metal));
        }
        self.is_writer = false;
        self.targets = None;
    }
}
