//! The ordinary rollout, through Cluster API's objects.
//!
//! Each group is a MachineDeployment or a MachinePool, which is never edited in a way that rolls it. `deployments` and
//! `pools` say how each kind lets a chosen machine go.

mod configure;
mod deployments;
mod fitness;
mod list;
mod metal;
mod pools;
mod preflight;
mod templates;

use remuda_aws::spec::AwsCluster;
use remuda_aws::spec::OnAws;
use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use remuda_aws::scaling_groups::ScalingGroups;
use remuda_engine::{Backend, Fault, Fence, ObjectKind, Objects};
use remuda_model::cloud::{CloudStep, Inventory, Launch, LookUp};
use remuda_model::fleet::{ClusterApi, Fleet, MachineSpec};
use remuda_model::ids::{GroupId, MachineId, NO_ZONE, ZoneSet};
use remuda_model::names;
use remuda_model::prerequisite::{Demand, Prerequisite};
use remuda_model::state::ClusterState;
use remuda_model::supply::Server;
use remuda_model::time::Time;
use remuda_tinkerbell::BARE_METAL;
use serde_json::Value;

use crate::json::{
    annotation, is_deleting, items, kind_of, label, machine_id, name, replicas, title,
};
use crate::kinds::{CORE, CoreVersion, MACHINE, MACHINE_POOL};
use crate::{cluster, keys, render};

/// Opens the cloud's scaling groups. It is called only once a MachinePool needs that.
pub type ConnectScalingGroups = Box<dyn FnMut() -> Result<Box<dyn ScalingGroups>, Fault>>;

/// Reads the servers that a bare metal provider draws on, from the management cluster.
pub type ReadServers = Box<dyn Fn(&dyn Objects) -> Result<Vec<Server>, Fault>>;

/// One Fleet's machines, in a management cluster.
pub struct CapiBackend {
    objects: Box<dyn Objects>,
    api: ClusterApi,
    version: CoreVersion,
    full_version: Option<String>,
    fleet: String,
    region: String,
    /// The UID of the workload cluster's `kube-system`.
    cluster_uid: String,
    /// The cluster's zones, each with its subnets.
    zones: std::collections::BTreeMap<String, Vec<String>>,
    /// The address of its Service kube-dns.
    dns: Option<IpAddr>,
    fence: Fence,
    connect: ConnectScalingGroups,
    cloud: Option<Box<dyn ScalingGroups>>,
    servers: Option<ReadServers>,
    /// The foreign machines that a listing asked for. No other foreign machine is ever touched.
    named: BTreeSet<MachineId>,
    /// The last listing, and its groups' objects.
    seen: (Arc<Inventory>, Vec<Value>),
    /// The MachinePools whose size this process has changed in the cloud, which their objects are slow to show.
    ahead: BTreeSet<String>,
    /// Since when each MachinePool has waited for its provider to set a range.
    awaited: HashMap<String, Time>,
    /// A MachinePool does not say when its machines were launched.
    first_seen: HashMap<String, Time>,
    is_running: bool,
    nudged: Instant,
}

fn id_of(owner: &Value) -> GroupId {
    format!("{}/{}", kind_of(owner).name, name(owner)).into()
}

fn is_pool(owner: &Value) -> bool {
    kind_of(owner) == MACHINE_POOL
}

fn now() -> jiff::Timestamp {
    jiff::Timestamp::now()
}

fn check_size(owner: &Value, size: u32, expected: u32) -> Result<(), Fault> {
    let moved = || {
        Fault::Conflict(format!(
            "the size of {} is {size} now, not {expected}",
            title(owner)
        ))
    };
    (size == expected).then_some(()).ok_or_else(moved)
}

fn check_unpaused(object: &Value) -> Result<(), Fault> {
    cluster::pause_of(object).map_or(Ok(()), |_| {
        Err(Fault::Transient(format!("{} is paused", title(object))))
    })
}

impl CapiBackend {
    /// Finds the Fleet's Cluster, and makes sure that `workload` is that one.
    pub fn open(
        objects: Box<dyn Objects>,
        fleet: &Fleet,
        api: &ClusterApi,
        workload: &ClusterState,
        connect: ConnectScalingGroups,
    ) -> Result<CapiBackend, Fault> {
        let version = cluster::core_version(objects.as_ref())?;
        let cluster = cluster::read(objects.as_ref(), api)?;
        check_is_workload_of(objects.as_ref(), api, workload)?;
        let mut zones = cluster::zones(objects.as_ref(), &cluster)?;
        if zones.is_empty() {
            zones.extend(
                workload
                    .nodes()
                    .filter_map(|(_, node)| Some((node.zone()?.to_owned(), Vec::new()))),
            );
        }
        Ok(CapiBackend {
            objects,
            api: api.clone(),
            version,
            full_version: fleet.full_version.clone(),
            fleet: fleet.name.clone(),
            region: AwsCluster::of(fleet)
                .map(|aws| aws.region.clone())
                .unwrap_or_default(),
            cluster_uid: remuda_provider::cluster_uid(workload)?,
            zones,
            dns: None,
            fence: Fence::default(),
            connect,
            cloud: None,
            servers: None,
            named: BTreeSet::new(),
            seen: Default::default(),
            ahead: BTreeSet::new(),
            awaited: HashMap::new(),
            first_seen: HashMap::new(),
            is_running: false,
            nudged: Instant::now(),
        })
    }

    /// Makes each listing count the servers.
    pub fn counting(self, servers: Option<ReadServers>) -> CapiBackend {
        CapiBackend { servers, ..self }
    }

    /// Makes each plan check that new nodes would find the cluster's DNS.
    pub fn with_dns(self, dns: Option<IpAddr>) -> CapiBackend {
        CapiBackend { dns, ..self }
    }

    fn cloud(&mut self) -> Result<&mut dyn ScalingGroups, Fault> {
        let mut cloud = self.cloud.take().map_or_else(&mut self.connect, Ok)?;
        cloud.guard(self.fence.clone());
        Ok(self.cloud.insert(cloud).as_mut())
    }

    /// Whether a group is the Fleet's. One that was made for another workload cluster is an error.
    fn owns(&self, owner: &Value) -> Result<bool, Fault> {
        let is_ours = label(owner, names::FLEET) == Some(&self.fleet)
            && label(owner, names::GENERATION).is_some();
        if is_ours
            && annotation(owner, keys::CLUSTER_UID).is_some_and(|uid| uid != self.cluster_uid)
        {
            return Err(Fault::Fatal(format!(
                "{} was made for another cluster than this one; check the context",
                title(owner)
            )));
        }
        let stated = annotation(owner, names::FORMAT).filter(|_| is_ours);
        remuda_model::format::check(&title(owner), stated).map_err(Fault::Fatal)?;
        Ok(is_ours)
    }

    fn find(&self, id: &str) -> Result<Option<Value>, Fault> {
        let (kind, name) = id.split_once('/').unwrap_or_default();
        let owner = self.objects.get(
            ObjectKind {
                group: CORE,
                name: kind,
            },
            &self.api.namespace,
            name,
        )?;
        Ok(
            owner
                .filter(|owner| !is_deleting(owner) && cluster::name_in(owner) == self.api.cluster),
        )
    }

    /// A group as it is now, if it may be written to.
    fn writable(&self, id: &str) -> Result<Value, Fault> {
        let owner = self
            .find(id)?
            .ok_or_else(|| Fault::Conflict(format!("{id} is gone")))?;
        check_unpaused(&owner)?;
        Ok(owner)
    }

    fn own_writable(&self, id: &str) -> Result<Value, Fault> {
        let owner = self.writable(id)?;
        if self.owns(&owner)? {
            Ok(owner)
        } else {
            Err(Fault::Fatal(format!(
                "{id} is not this Fleet's, so it is left alone"
            )))
        }
    }

    fn grow(&mut self, launch: &Launch, span: &ZoneSet, from: u32, to: u32) -> Result<(), Fault> {
        let is_it = |owned: &remuda_model::cloud::Owned| {
            owned.pool == launch.pool
                && owned.generation == launch.generation.name
                && owned.zone == span
        };
        let known = self
            .seen
            .0
            .groups
            .iter()
            .find(|group| group.owned.as_ref().is_some_and(is_it));
        let Some(owner) = known
            .map(|group| self.own_writable(&group.id))
            .transpose()?
        else {
            return self.create(launch, span, to);
        };
        self.fix_templates_of(launch)?;
        if is_pool(&owner) {
            self.grow_pool(&owner, from, to)
        } else {
            self.grow_deployment(&owner, from, to)
        }
    }

    fn remove(&mut self, machine: &str, group: &str) -> Result<(), Fault> {
        let owner = self.writable(group)?;
        if !self.owns(&owner)? && !self.named.contains(machine) {
            return Err(Fault::Fatal(format!(
                "{machine} is not this Fleet's, nor named by `replaces`, so it is left alone"
            )));
        }
        if is_pool(&owner) {
            self.remove_from_pool(&owner, machine)
        } else {
            self.remove_from_deployment(&owner, machine)
        }
    }

    fn delete_group(&mut self, id: &str) -> Result<(), Fault> {
        if self.find(id)?.is_none() {
            return Ok(());
        }
        let owner = self.own_writable(id)?;
        let is_empty = match is_pool(&owner) {
            true => self.is_pool_empty(&owner)?,
            false => {
                replicas(&owner) == 0
                    && cluster::machines_of(self.objects.as_ref(), &owner)?.is_empty()
            }
        };
        if !is_empty {
            return Err(Fault::Conflict(format!("{} is not empty", title(&owner))));
        }
        self.spare_shared_role(&owner)?;
        self.objects.delete(&owner)
    }
}

/// With the wrong context, none of the Cluster's machines is a node.
pub(crate) fn check_is_workload_of(
    objects: &dyn Objects,
    api: &ClusterApi,
    workload: &ClusterState,
) -> Result<(), Fault> {
    let machines = cluster::members(objects, api, MACHINE)?;
    let pools = cluster::members(objects, api, MACHINE_POOL)?;
    let joined = machines
        .iter()
        .filter(|machine| machine["status"]["nodeRef"].is_object() && !is_deleting(machine))
        .map(|machine| &machine["spec"]["providerID"]);
    let pools = pools
        .iter()
        .filter(|pool| !items(&pool["status"]["nodeRefs"]).is_empty());
    let ids = Vec::from_iter(
        joined
            .chain(pools.flat_map(|pool| items(&pool["spec"]["providerIDList"])))
            .filter_map(machine_id),
    );
    if ids.is_empty() || ids.iter().any(|id| workload.node_of_machine(id).is_some()) {
        return Ok(());
    }
    Err(Fault::Fatal(format!(
        "no machine of Cluster {}/{} is a node here; --context names the workload cluster, and --management-context the other",
        api.namespace, api.cluster
    )))
}

impl Backend for CapiBackend {
    fn look_up(&mut self, spec: &MachineSpec, zones: &[String]) -> Result<LookUp, Fault> {
        let mut found = render::look_up(spec, &self.region);
        if spec.backend == BARE_METAL {
            found.pins.subnets.insert(NO_ZONE.to_owned(), Vec::new());
            return Ok(found);
        }
        if let Some(zone) = zones.iter().find(|zone| {
            self.zones.values().any(|zones| !zones.is_empty()) && !self.zones.contains_key(*zone)
        }) {
            return Err(Fault::Fatal(format!(
                "Cluster {} has no private subnet in {zone}; remove the zone",
                self.api.cluster
            )));
        }
        let own = |subnets: &Vec<String>| {
            Vec::from_iter(
                subnets
                    .iter()
                    .filter(|id| spec.aws().subnets.contains(id))
                    .cloned(),
            )
        };
        found.pins.subnets = self
            .zones
            .iter()
            .map(|(zone, subnets)| (zone.clone(), own(subnets)))
            .collect();
        found
            .pins
            .subnets
            .retain(|_, subnets| spec.aws().subnets.is_empty() || !subnets.is_empty());
        zones
            .iter()
            .for_each(|zone| _ = found.pins.subnets.entry(zone.clone()).or_default());
        Ok(found)
    }

    fn list(&mut self, foreign: &[MachineId]) -> Result<Arc<Inventory>, Fault> {
        // With no listing, a run moves no pod.
        if self.is_running
            && cluster::pause_of(&cluster::read(self.objects.as_ref(), &self.api)?).is_some()
        {
            return Err(Fault::Transient(format!(
                "Cluster {}/{} is paused",
                self.api.namespace, self.api.cluster
            )));
        }
        self.named.extend(foreign.iter().cloned());
        let (mut inventory, owners) = self.read()?;
        inventory.servers = self
            .servers
            .as_ref()
            .map(|read| read(self.objects.as_ref()))
            .transpose()?;
        self.credit_installs(&mut inventory, &owners)?;
        // One that was paused from the start is in no pool that changes, or the plan was blocked.
        let was_running = |owner: &Value| {
            self.seen
                .1
                .iter()
                .any(|object| id_of(object) == id_of(owner) && cluster::pause_of(object).is_none())
        };
        if let Some(owner) = owners.iter().find(|owner| {
            self.is_running && cluster::pause_of(owner).is_some() && was_running(owner)
        }) {
            return Err(Fault::Transient(format!("{} is paused", title(owner))));
        }
        self.seen = (Arc::new(inventory), owners);
        Ok(Arc::clone(&self.seen.0))
    }

    fn perform(&mut self, step: &CloudStep) -> Result<(), Fault> {
        check_unpaused(&cluster::read(self.objects.as_ref(), &self.api)?)?;
        match step {
            CloudStep::Grow {
                launch,
                zone,
                from,
                to,
            } => self.grow(launch, zone, *from, *to),
            CloudStep::Configure { launch, group } => {
                self.configure(launch, self.own_writable(group)?)
            }
            CloudStep::Bound { group, min, max } => {
                self.bound(&self.own_writable(group)?, *min, *max)
            }
            CloudStep::CancelLaunches { group, from, to } => match self.own_writable(group)? {
                owner if is_pool(&owner) => self.cancel_in_pool(&owner, *from, *to),
                owner => self.cancel_in_deployment(&owner, *from, *to),
            },
            CloudStep::Remove { machine, group } => {
                self.remove(machine, group.as_deref().unwrap_or_default())
            }
            CloudStep::DeleteGroup { group } => self.delete_group(group),
            CloudStep::ReconcileServers | CloudStep::Targets(_) => Ok(()),
            CloudStep::GarbageCollect { pool, .. } => self
                .settle_pools(pool)
                .and_then(|()| self.delete_unused(pool)),
            CloudStep::Adopt { group, .. } | CloudStep::Delegate { group, .. } => {
                Err(Fault::Fatal(format!(
                    "under Cluster API, {group} can be neither adopted nor updated by EKS"
                )))
            }
        }
    }

    fn guard(&mut self, fence: Fence) {
        self.objects.guard(fence.clone());
        self.fence = fence;
    }

    fn relaunch(&mut self) -> Result<(), Fault> {
        self.waive_topology_check();
        self.nudge_unfilled_pools()
    }

    fn poll_interval(&self) -> Option<Duration> {
        Some(Duration::from_secs(if self.cloud.is_some() {
            2
        } else {
            1
        }))
    }

    fn preflight(&mut self, demands: &[Demand]) -> Result<Vec<Prerequisite>, Fault> {
        self.check(demands)
    }

    fn ensure_prerequisites(&mut self, launches: &[Arc<Launch>]) -> Result<Vec<String>, Fault> {
        self.is_running = true;
        self.fix_templates(launches)
    }
}
