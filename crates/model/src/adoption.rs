//! Making an existing group a pool's own, with no node replaced.

mod succession;

use std::collections::BTreeSet;

use serde_json::Value;
pub use succession::{Predecessor, Succession};

use crate::api::Labels;
use crate::cloud::{Group, Inventory, Machine, Owned, span_of};
use crate::fleet::{CLUSTER_GROUPS, MachineSpec, Os, Pool, Settings, Size};
use crate::generation::{Generation, Pins, is_under};

/// A group that no Fleet owns, described as the pool that it would be.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Candidate {
    /// What the user calls it, and a pool's `adopts` names.
    pub name: String,
    /// As a listing will show it once it is adopted, but with no owner yet.
    pub group: Group,
    pub machines: Vec<Machine>,
    pub spec: MachineSpec,
    /// The fields of `spec` that could not be read, such as `disk` or `maxPods`.
    pub unknown: Vec<String>,
    pub pins: Pins,
    /// Its `zones` are those that it launches in.
    pub settings: Settings,
    /// Labels that its nodes have and no others do, for `replaces`. Empty if there are none.
    pub node_labels: Labels,
    /// What it sets that a pool cannot say, and why it cannot be adopted as it is, as sentences.
    pub gaps: Vec<String>,
    /// Whether its backend could run it as one of its own.
    pub adoptable: bool,
    /// What adoption changes on it apart from its tags, as phrases.
    pub guards: Vec<String>,
    /// How its image's name and release end, if EKS publishes that image.
    pub build: Option<String>,
    /// The tags by which an autoscaler finds it. A pool of a fixed size removes them.
    pub discovery_tags: Vec<String>,
}

/// What adoption changes on a group that has none of remuda's guards yet.
pub fn usual_guards(needs_protection: bool) -> Vec<String> {
    [SUSPENDS_REBALANCING].into_iter().chain(needs_protection.then_some(PROTECTS)).map(str::to_owned).collect()
}

/// One of [`Candidate::guards`].
pub const SUSPENDS_REBALANCING: &str = "suspends its process AZRebalance";
/// One of [`Candidate::guards`].
pub const PROTECTS: &str = "turns on scale-in protection for its machines, running and new";

/// A group that a pool is to make its own.
#[derive(Debug, Clone, PartialEq)]
pub struct Adoption {
    pub candidate: Candidate,
    /// The generation that its machines count as.
    pub generation: Generation,
}

/// Where a pool leaves these out, it takes whatever the group has.
const LEFT_OPEN: [&str; 6] =
    ["nodeRole", "instanceProfile", "subnets", "securityGroups", "launchTemplate.version", "releaseVersion"];
/// The same for these, which later generations inherit. Like `instanceMetadata`, only a launch template shows them.
const INHERITED: [&str; 3] = ["placement", "efa", "capacityReservation"];
/// A group does not show these. They apply from the pool's next generation on.
const UNSEEN: [&str; 3] = ["createRole", "kubelet", "bootstrap"];

impl Candidate {
    /// The span that it launches in.
    pub fn span(&self) -> String {
        span_of(&self.settings.zones)
    }

    /// Adopts it if its machines are what the pool describes. If not, says why, as a sentence.
    pub fn adopt_into(&self, pool: &Pool) -> Result<Adoption, String> {
        let mut spec = pool.machine.clone();
        spec.kubernetes_version = spec.kubernetes_version.or_else(|| self.spec.kubernetes_version.clone());
        let (name, differences) = (&self.name, self.differences(&spec, &pool.settings.zones));
        if !differences.is_empty() {
            return Err(format!("Group {name} is not adopted, because it differs: {}.", differences.join("; ")));
        }
        if !self.adoptable {
            return Err(format!("Group {name} cannot be adopted. {}", self.gaps.join(" ")).trim_end().to_owned());
        }
        let is_inherited = spec.subnets.is_empty() || spec.security_groups.is_empty();
        let pins = Pins { is_inherited, ..self.pins.clone() };
        Ok(Adoption { candidate: self.clone(), generation: Generation::new(spec, pins) })
    }

    fn differences(&self, spec: &MachineSpec, zones: &[String]) -> Vec<String> {
        let (mut has, wants) = (self.spec.fields(), spec.fields());
        // Only an `amiType` goes by version, and the group's fields lack that where its image is unknown.
        has.remove("kubernetesVersion");
        if let Some(version) = self.spec.kubernetes_version.as_deref().filter(|_| spec.ami_type.is_some()) {
            has.insert("kubernetesVersion".to_owned(), version.into());
        }
        has.extend(self.pins.release.clone().map(|release| ("releaseVersion".to_owned(), release.into())));
        let is_unknown = |field: &str| self.unknown.iter().any(|it| is_under(field, it));
        let is_inherited = |field: &str| INHERITED.iter().any(|it| is_under(field, it));
        let is_alike = |field: &str| match (field, has.get(field), wants.get(field)) {
            (_, _, wants) if is_inherited(field) && (wants.is_none() || is_unknown("instanceMetadata")) => true,
            // Replacing such a group takes `--accept settings-lost`.
            (_, _, None) if field.ends_with(".snapshot") => true,
            ("releaseVersion", _, Some(Value::String(wants))) => match (&self.pins.release, &self.build) {
                (Some(release), _) => release == wants,
                (None, Some(build)) => wants.ends_with(build),
                (None, None) => is_unknown("image"),
            },
            // Its nodes show only the types that happen to run.
            ("instanceTypes", ..) if is_unknown(field) => {
                self.spec.instance_types.iter().all(|it| spec.instance_types.contains(it))
            }
            // Even a node shows whether it runs Windows.
            ("os", ..) if is_unknown(field) => (self.spec.os == Os::Windows) == (spec.os == Os::Windows),
            _ if is_unknown(field) || UNSEEN.iter().any(|it| is_under(field, it)) => true,
            (_, _, None) if LEFT_OPEN.contains(&field) => true,
            ("securityGroups", ..) if spec.security_groups.iter().any(|it| it == CLUSTER_GROUPS) => {
                spec.security_groups.iter().all(|it| it == CLUSTER_GROUPS || self.pins.security_groups.contains(it))
            }
            ("nodeRole" | "instanceProfile", Some(Value::String(has)), Some(Value::String(wants))) => {
                has.rsplit('/').next() == wants.rsplit('/').next()
            }
            (_, has, wants) => has == wants,
        };
        let spell = |value: Option<&Value>| value.map_or("none".to_owned(), |it| it.to_string().replace('"', ""));
        let fields: BTreeSet<&String> = has.keys().chain(wants.keys()).filter(|field| !is_alike(field)).collect();
        let mut found: Vec<String> = fields
            .into_iter()
            .map(|field| format!("{field} is {}, not {}", spell(has.get(field)), spell(wants.get(field))))
            .collect();
        let stray = self.settings.zones.iter().filter(|zone| !zones.is_empty() && !zones.contains(zone));
        found.extend(stray.map(|zone| format!("it launches in {zone}")));
        found
    }
}

impl Adoption {
    /// What the group's tags will say.
    pub fn owned_by(&self, pool: &str) -> Owned {
        Owned {
            pool: pool.to_owned(),
            backend: self.generation.spec.backend.clone(),
            generation: self.generation.name.clone(),
            zone: self.candidate.span(),
            pins: Pins { is_inherited: false, ..self.generation.pins.clone() },
            stamp: String::new(),
        }
    }

    /// Makes a listing show the group as it will be once it is adopted.
    pub fn foresee(&self, pool: &str, inventory: &mut Inventory) {
        let Candidate { group, machines, .. } = &self.candidate;
        inventory.groups.retain(|it| it.id != group.id);
        inventory.groups.push(Group { owned: Some(self.owned_by(pool)), settings: Vec::new(), ..group.clone() });
        let members: BTreeSet<&String> = machines.iter().map(|machine| &machine.id).collect();
        inventory.machines.retain(|machine| !members.contains(&machine.id));
        inventory.machines.extend(machines.iter().map(|it| Machine { group: Some(group.id.clone()), ..it.clone() }));
    }

    /// What changes on the group, as phrases.
    pub fn effects(&self, settings: &Settings) -> Vec<String> {
        let Candidate { guards, discovery_tags, settings: had, .. } = &self.candidate;
        let mut effects = guards.clone();
        effects.push("adds remuda's tags, remuda.dev/*, to it and to its machines and their volumes".to_owned());
        let name = (!had.tags.contains_key("Name") && !settings.tags.contains_key("Name")).then_some("Name");
        let set = settings.tags.iter().filter(|(key, value)| had.tags.get(*key) != Some(value));
        let set = Vec::from_iter(set.map(|(key, _)| key.as_str()).chain(name));
        effects.extend((!set.is_empty()).then(|| format!("sets the tags {}", set.join(", "))));
        match settings.size {
            Size::Range { .. } => {
                effects.push("sets Cluster Autoscaler's tags, k8s.io/cluster-autoscaler/*".to_owned())
            }
            Size::Fixed(_) if discovery_tags.is_empty() => {}
            Size::Fixed(_) => effects
                .push(format!("removes the tags by which Cluster Autoscaler finds it: {}", discovery_tags.join(", "))),
        }
        let attached = settings.target_groups.iter().filter(|arn| !had.target_groups.contains(arn));
        effects.extend(attached.map(|arn| format!("attaches target group {arn}")));
        let hooks = settings.lifecycle_hooks.iter().filter(|hook| !had.lifecycle_hooks.contains(hook));
        effects.extend(hooks.map(|hook| format!("sets lifecycle hook {}", hook.name)));
        let sets_repair = settings.node_repair.is_some() && settings.node_repair != had.node_repair;
        effects.extend(sets_repair.then(|| "sets its node repair".to_owned()));
        effects
    }

    /// What a plan says of it.
    pub fn notes(&self) -> Vec<String> {
        let (Candidate { name, unknown, gaps, .. }, spec) = (&self.candidate, &self.generation.spec);
        let mut notes = vec![format!(
            "Group {name} is adopted as it is, and no node is replaced. From then on, change it only with remuda."
        )];
        let stated = spec.fields();
        let unseen = UNSEEN.into_iter().filter(|it| stated.keys().any(|field| is_under(field, it)));
        let assumed: BTreeSet<&str> = unknown.iter().map(String::as_str).chain(unseen).collect();
        if !assumed.is_empty() {
            let fields = Vec::from_iter(assumed).join(", ");
            notes.push(format!("These could not be compared with the group, and are taken to match: {fields}."));
        }
        notes.extend(gaps.iter().cloned());
        notes
    }
}
