//! Machines as any backend reports them, and the steps that any backend takes.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::adoption::Succession;
use crate::api::{Effect, Labels, Resources, Taint};
use crate::fleet::{MachineTraits, Settings, Size};
use crate::generation::{Generation, Pins, digest};
use crate::ids::{GenerationName, GroupId, MachineId, PoolName, ZoneSet};
use crate::names;
use crate::supply::{Server, ServerRequest};
use crate::targets::{TargetStatus, TargetStep};
use crate::time::Time;

/// Whose machines these are. A backend tags what it creates with all three, and touches nothing with others.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub fleet: String,
    pub cluster_name: String,
    /// The UID of `kube-system`.
    pub cluster_uid: String,
}

/// One complete reading of a Fleet's groups and machines, and of the foreign ones that were asked for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventory {
    pub groups: Vec<Group>,
    /// Without those that have finished terminating.
    pub machines: Vec<Machine>,
    /// Every server, by id, where machines come from a finite supply that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub servers: Option<Vec<Server>>,
}

impl Inventory {
    /// The server with this id.
    pub fn server(&self, id: &str) -> Option<&Server> {
        let servers = self.servers.as_ref()?;
        servers
            .binary_search_by(|server| server.id.as_str().cmp(id))
            .ok()
            .map(|at| &servers[at])
    }

    /// Whether [`CloudStep::ReconcileServers`] is due.
    pub fn has_servers_to_reconcile(&self) -> bool {
        self.servers
            .iter()
            .flatten()
            .any(|server| server.needs_reconcile)
    }
}

/// A set of machines with a size. Each of the Fleet's own holds one generation in one span of zones.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Group {
    pub id: GroupId,
    /// `None` for a foreign group.
    pub owned: Option<Owned>,
    pub desired: u32,
    pub min: u32,
    pub max: u32,
    /// Why the latest launch failed, while the group is short of machines.
    pub launch_error: Option<String>,
    /// For a foreign group, what it sets that a pool would have to state to keep.
    pub settings: Vec<ForeignSetting>,
    /// What it is doing that rules out other changes to it for now, such as `being created`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busy: Option<String>,
    /// What the cloud says is wrong with it, as sentences.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub health: Vec<String>,
    /// The last [`CloudStep::Delegate`], unless that has succeeded.
    #[serde(rename = "handover", skip_serializing_if = "Option::is_none")]
    pub backend_update: Option<BackendUpdate>,
    /// It was adopted with a launch template, which remuda does not write.
    #[serde(skip)]
    pub keeps_template: bool,
}

/// An update that the backend carries out by itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BackendUpdate {
    /// Where it leads. Once it has succeeded, this is the group's own generation.
    pub generation: GenerationName,
    pub started: Time,
    /// Why it failed, and what to do about that, as sentences. `None` while it runs.
    pub failure: Option<String>,
}

/// What a backend can and cannot do. The default is a cheap group in each zone.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Abilities {
    /// Groups are few or slow to make, so a pool gets one for each zone only where zonal volumes need that.
    pub groups_are_scarce: bool,
    /// Its groups are only their machines: none is empty, and none keeps a size or a range.
    pub groupless: bool,
    /// [`CloudStep::Configure`] also taints the nodes that exist, so it must wait until they have been cleared for
    /// any new `NoExecute` taint.
    pub taints_nodes: bool,
    /// The fields, with all below them, that [`CloudStep::Delegate`] can change.
    pub delegates: Vec<String>,
    /// How many machines such an update adds at least, for each zone of a group.
    pub delegated_surge_per_zone: u32,
    /// Another controller chooses among the free servers.
    pub picks_servers: bool,
}

/// What the tags of a Fleet's own group say.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owned {
    pub pool: PoolName,
    pub backend: String,
    pub generation: GenerationName,
    pub zone: ZoneSet,
    /// The generation's image and security groups, and this span's subnets, in case the record is lost.
    pub pins: Pins,
    /// [`Launch::stamp`] as of the last finished configuration. Empty if that was cut short or has drifted.
    pub stamp: String,
}

/// One setting of a foreign group.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ForeignSetting {
    /// The pool field that would keep it, such as `targetGroups` or `tags.team`, or else a plain name for it.
    pub field: String,
    /// One value. A list gives one setting for each item.
    pub value: String,
}

/// A machine that exists.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Machine {
    pub id: MachineId,
    /// The providerID that its node has or will have, exactly. An autoscaler knows it by that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// `None` for a foreign machine that stands alone.
    pub group: Option<GroupId>,
    pub zone: String,
    pub launched: Time,
    pub terminating: bool,
    /// It is switched off, and no group will replace it. It is drained and removed like an outdated one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stopped: bool,
    /// For a foreign machine, the Fleet that its tags name.
    #[serde(skip)]
    pub fleet: Option<String>,
    /// How it stands in each target group that is attached to its group.
    #[serde(skip)]
    pub targets: Vec<TargetStatus>,
}

/// What a new node of a pool looks like before the pool's own labels.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct NodeShape {
    /// The least that any of the pool's machine types offers to pods.
    pub allocatable: Resources,
    /// What the kubelet and the cloud set, such as OS, architecture, instance type and region, but not zone.
    pub labels: Labels,
    /// The labels under which the cloud names a node's group and its image, if it does.
    pub group_keys: Option<[&'static str; 2]>,
    /// The most that its machines offer of the resources that need an agent which only some clusters run.
    pub optional: BTreeMap<String, i64>,
    /// The resources, or whole domains of them, that its image or settings rule out, whatever other nodes offer.
    pub ruled_out: Vec<&'static str>,
}

/// A Ready node's machine, which shows what network works.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WorkingNode {
    pub machine: MachineId,
    /// It runs a pod of the cluster's DNS.
    pub serves_dns: bool,
}

/// What a backend finds out about a pool, without changing anything.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LookUp {
    /// What a generation made now would pin.
    pub pins: Pins,
    pub shape: NodeShape,
    pub abilities: Abilities,
    /// Things that the user should know.
    pub notes: Vec<String>,
}

/// All that a backend needs to launch a pool's machines.
#[derive(Debug, Clone, PartialEq)]
pub struct Launch {
    pub fleet: String,
    pub pool: PoolName,
    pub generation: Generation,
    /// What the provider says of the generation's spec.
    pub traits: MachineTraits,
    pub settings: Settings,
    pub shape: NodeShape,
    pub abilities: Abilities,
    /// The pool's zones, divided into one span for each group.
    pub spans: Vec<ZoneSet>,
    pub succession: Succession,
    /// The keys of its taints that have been lifted from a running node, and must not be put back there.
    pub lifted: Vec<String>,
    /// The keys of its taints that an agent lifts, besides the known ones: as declared, or as all its nodes show.
    pub start_up_keys: Vec<String>,
    /// What agents will add to its nodes, to judge by those that there are.
    pub additions: Additions,
    /// How many machines a rollout may add to the pool at its greatest size.
    pub surge: u32,
}

/// What agents add to a node after it has joined. It informs rehearsals, and configures nothing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Additions {
    pub labels: Labels,
    /// Extended resources, in place of the shape's. Zero takes one away, as MIG does whole GPUs.
    pub resources: BTreeMap<String, i64>,
    /// Taints that the pool does not state, as another tool sets them.
    pub taints: Vec<Taint>,
}

impl Launch {
    /// Whether its nodes boot with a taint only until an agent lifts it.
    pub fn is_start_up(&self, taint: &Taint) -> bool {
        let is_hard = taint.effect != Effect::PreferNoSchedule;
        taint.is_start_up() || is_hard && self.start_up_keys.contains(&taint.key)
    }

    /// The taints that its nodes keep.
    pub fn lasting_taints(&self) -> Vec<Taint> {
        let all = self.settings.taints.iter();
        all.filter(|taint| !self.is_start_up(taint))
            .cloned()
            .collect()
    }

    /// What it asks of a finite supply.
    pub fn server_request(&self) -> ServerRequest<'_> {
        ServerRequest {
            generation: &self.generation.name,
            selector: &self.traits.servers,
        }
    }

    /// The providerID that a rehearsed machine gets.
    pub fn rehearsed_provider_id(&self, zone: &str, machine: &str) -> String {
        if machine.contains("://") {
            return machine.to_owned();
        }
        match self.traits.scheme {
            Some(scheme) => format!("{scheme}:///{zone}/{machine}"),
            None => format!("simulated:///{machine}"),
        }
    }

    /// The labels of its nodes: the pool's own, and remuda's.
    pub fn node_labels(&self) -> Labels {
        let own = [
            (names::FLEET, self.fleet.as_str()),
            (names::POOL, &self.pool),
            (names::GENERATION, &self.generation.name),
        ];
        let mut labels = self.settings.labels.clone();
        labels.extend(own.map(|(key, value)| (key.to_owned(), value.to_owned())));
        labels.extend(
            self.gpu_type()
                .map(|kind| (names::GPU.to_owned(), kind.to_owned())),
        );
        labels
    }

    /// What an autoscaler is to call its GPUs: the family of its machines.
    pub fn gpu_type(&self) -> Option<&str> {
        let family = self
            .traits
            .instance_types
            .first()
            .and_then(|name| name.split('.').next());
        (self.is_autoscaled() && self.shape.allocatable.get(names::NVIDIA_GPU) > 0)
            .then(|| family.unwrap_or("nvidia"))
    }

    /// Whether an autoscaler owns the count.
    pub fn is_autoscaled(&self) -> bool {
        matches!(self.settings.size, Size::Range { .. })
    }

    /// [`Settings::stamp`] of its settings.
    pub fn stamp(&self) -> String {
        self.settings.stamp(&self.traits)
    }
}

impl Settings {
    /// A digest of what a group must carry for machines yet to be launched.
    pub fn stamp(&self, traits: &MachineTraits) -> String {
        let mut taints: Vec<String> = self.taints.iter().map(ToString::to_string).collect();
        let mut target_groups = self.target_groups.clone();
        taints.sort();
        target_groups.sort();
        let autoscaled = matches!(self.size, Size::Range { .. });
        let mut text =
            serde_json::json!([self.labels, taints, self.tags, target_groups, autoscaled])
                .to_string();
        let own = self.config.json();
        if traits.stamped.iter().any(|(key, _)| own.contains_key(*key)) {
            let spell = |(key, absent): &(&str, &str)| {
                own.get(*key)
                    .map_or((*absent).to_owned(), ToString::to_string)
            };
            text += &format!(
                "[{}]",
                Vec::from_iter(traits.stamped.iter().map(spell)).join(",")
            );
        }
        digest(text.as_bytes(), 10)
    }

    /// The most nodes that the pool is to have.
    pub fn greatest_size(&self) -> u32 {
        let (Size::Fixed(most) | Size::Range { max: most, .. }) = self.size;
        most
    }
}

/// A write to a backend. Each is safe to repeat, and none lets the cloud choose which machine goes.
#[derive(Debug, Clone, PartialEq)]
pub enum CloudStep {
    /// Raises the size of the generation's group in the span `zone` to `to`, and its maximum if need be.
    /// Creates the group if there is none; one that takes time to make stays empty, for a later step to grow.
    /// Is a conflict if the size is no longer `from`.
    Grow {
        launch: Arc<Launch>,
        zone: ZoneSet,
        from: u32,
        to: u32,
    },
    /// Brings a group and its machines to the launch's labels, taints, tags and target groups, and stamps it last.
    Configure { launch: Arc<Launch>, group: GroupId },
    /// Sets the range that an autoscaler may move a group in, widened if need be to hold its present size.
    Bound { group: GroupId, min: u32, max: u32 },
    /// Gives up launches that have not happened. Is a conflict if the size is no longer `from`,
    /// or if the group now has more than `to` machines.
    CancelLaunches { group: GroupId, from: u32, to: u32 },
    /// Terminates one machine, through its group if it has one, so that nothing launches in its place.
    Remove {
        machine: MachineId,
        group: Option<GroupId>,
    },
    /// Deletes one of the Fleet's groups. Is a conflict unless it is empty and its size is zero.
    DeleteGroup { group: GroupId },
    /// Makes a [`Candidate`](crate::adoption::Candidate)'s group the launch's own in the span `zone`, unstamped.
    /// It changes no machine and no size.
    Adopt {
        launch: Arc<Launch>,
        group: GroupId,
        zone: ZoneSet,
    },
    /// Starts the backend's own update of a group to the launch's generation. It never forces a pod out.
    Delegate {
        launch: Arc<Launch>,
        group: GroupId,
        max_unavailable: u32,
        surges: bool,
    },
    /// Deletes what a pool's groups and machines no longer use.
    /// `spare` names the generations that a rollback may return to, and is empty once the pool is deleted.
    GarbageCollect {
        pool: PoolName,
        spare: Vec<GenerationName>,
    },
    /// Takes up the servers that an earlier run left half installed or half released.
    ReconcileServers,
    /// Only for machines that are listed with targets.
    Targets(TargetStep),
}
