//! Compares a file with the objects that own its machines. It writes nothing.

use remuda_engine::{Fault, Objects};
use remuda_model::fleet::ClusterApi;
use remuda_model::ids::MachineId;
use remuda_model::prerequisite::{Prerequisite, obstacle};
use remuda_model::report::Change;
use remuda_model::state::ClusterState;
use remuda_tinkerbell::workflow::image_in;
use serde_json::{Value, json};

use super::awaited::Awaited;
use super::desired::{DesiredGroup, desired_groups, is_cluster};
use super::edits::{ObjectEdit, edits, stored_with};
use super::refusals::refusals;
use super::run::{PAUSED, is_paused_by_us};
use crate::cluster::{kubectl, machines_of, pause_of};
use crate::delegated::Delegation;
use crate::json::{
    annotation, follow, is_deleting, machine_id, name, namespace, replicas, text, title,
};
use crate::kinds::{
    ANYWHERE_CLUSTER, CLUSTER, DEPLOYMENT, HARDWARE, KUBEADM_CONTROL_PLANE, MACHINE_DEPLOYMENT,
    RefRole,
};
use crate::{owners, quorum, rotate};

/// Where EKS Anywhere keeps Cluster API's objects, and its controller.
pub(super) const SYSTEM: &str = "eksa-system";
/// The first release whose controller rolls machines for a new image alone.
const NOTICES_IMAGES: semver::Version = semver::Version::new(0, 20, 5);

/// What a file would change, where another controller owns the machines.
#[derive(Debug)]
pub struct Handover {
    pub api: ClusterApi,
    /// EKS Anywhere's Cluster. `None` if Cluster API runs the machines alone.
    pub cluster: Option<Value>,
    pub(super) edits: Vec<ObjectEdit>,
    /// The control plane comes first.
    pub rolls: Vec<Roll>,
    /// Whether remuda has to rotate the machine templates itself.
    pub rotates: bool,
    /// Whether machines are due to go and none is going, as when the controller never heard of an edit, or a killed
    /// run has left it paused.
    is_stalled: bool,
    /// The servers outside its namespace, which EKS Anywhere does not count as spares.
    pub(super) uncounted: Vec<MachineId>,
    pub obstacles: Vec<Prerequisite>,
}

/// The control plane's part, or a worker group's.
#[derive(Debug)]
pub struct Roll {
    pub desired: DesiredGroup,
    /// The name of its KubeadmControlPlane or MachineDeployment.
    pub owner_name: String,
    /// That object, if it exists.
    pub owner: Option<Value>,
    /// The ids of its machines.
    pub machines: Vec<MachineId>,
    pub changes: Vec<Change>,
    /// It has left the file.
    pub is_dropped: bool,
}

impl Roll {
    pub(super) fn subject(&self) -> String {
        format!("{SYSTEM}/{}", self.owner_name)
    }

    pub(super) fn changes(&self, field: &str) -> bool {
        self.changes.iter().any(|change| change.field == field)
    }

    /// Whether its machines get new ones in their place.
    pub fn replaces(&self) -> bool {
        self.changes.iter().any(|change| change.replaces_nodes)
    }

    /// Whether any of its machines may be removed. Where it only shrinks, Cluster API picks which.
    pub(crate) fn removes_machines(&self) -> bool {
        let shrinks = self
            .desired
            .count
            .zip(self.owner.as_ref())
            .is_some_and(|(count, object)| count < replicas(object));
        self.is_dropped || self.replaces() || shrinks
    }
}

impl Handover {
    /// Whether EKS Anywhere has the whole file and is at work on it, so that all that is left is to wait.
    pub fn is_under_way(&self) -> bool {
        self.edits.is_empty() && !self.rotates && !self.is_stalled
    }

    /// The Lease of its Cluster.
    pub fn lease(&self) -> String {
        crate::cluster::lease_name(&self.api.namespace, &self.api.cluster)
    }

    /// Whether it writes nothing, or else just what `agreed` does, and meets no other obstacle.
    pub fn stays_within(&self, agreed: &Handover) -> bool {
        let edits = |handover: &Handover| {
            let spec = |object: &Value| object["spec"].clone();
            Vec::from_iter(
                handover
                    .edits
                    .iter()
                    .map(|edit| (edit.stored.as_ref().map(spec), spec(&edit.wanted))),
            )
        };
        let changes = |handover: &Handover| {
            Vec::from_iter(handover.rolls.iter().map(|roll| {
                (
                    roll.owner_name.clone(),
                    roll.changes.clone(),
                    roll.is_dropped,
                )
            }))
        };
        let is_known = |obstacle: &Prerequisite| {
            agreed
                .obstacles
                .iter()
                .any(|known| known.subject == obstacle.subject)
        };
        self.is_under_way()
            || edits(self) == edits(agreed)
                && changes(self) == changes(agreed)
                && self.obstacles.iter().all(is_known)
    }
}

/// The image that an owner's next machine gets, and the template that says so.
pub(super) fn image_of(
    objects: &dyn Objects,
    owner: &Value,
) -> Result<Option<(String, Value)>, Fault> {
    let template = follow(objects, owner, RefRole::Infrastructure.of(owner))?.unwrap_or_default();
    Ok(image_in(text(
        &template["spec"]["template"]["spec"]["templateOverride"],
    ))
    .map(|image| (image, template)))
}

/// A URL as it may be shown.
fn shown(url: &str) -> Value {
    let (url, query) = url
        .split_once('?')
        .map_or((url, ""), |(url, _)| (url, "?..."));
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let bare = rest
        .rsplit_once('@')
        .map_or(url.to_owned(), |(_, rest)| format!("{scheme}://...@{rest}"));
    json!(bare + query)
}

/// `None` if nothing here owns the file's cluster. `workload` is that cluster.
pub fn plan(
    objects: &dyn Objects,
    file: &[Value],
    workload: &ClusterState,
    prune: bool,
) -> Result<Option<Handover>, Fault> {
    let Some(written) = file.iter().find(|object| is_cluster(object)) else {
        return Ok(None);
    };
    let mut named = objects
        .list(ANYWHERE_CLUSTER, "")?
        .into_iter()
        .filter(|cluster| name(cluster) == name(written));
    let cluster = named.next();
    let run_by = objects.get(CLUSTER, SYSTEM, name(written))?;
    if cluster.is_none() && run_by.is_none() {
        return Ok(None);
    }
    let api = ClusterApi {
        cluster: name(written).to_owned(),
        namespace: SYSTEM.to_owned(),
    };
    crate::backend::check_is_workload_of(objects, &api, workload)?;
    let (mut edits, mut had, wanted) = match &cluster {
        Some(cluster) => {
            let edits = edits(objects, file, cluster)?;
            let wanted = desired_groups(&Vec::from_iter(
                edits.iter().map(|edit| edit.wanted.clone()),
            ));
            (
                edits,
                desired_groups(&stored_with(objects, cluster)?),
                wanted,
            )
        }
        None => (Vec::new(), desired_groups(file), desired_groups(file)),
    };
    edits.retain(ObjectEdit::changes_something);
    let awaited = cluster.as_ref().map(Awaited::on).unwrap_or_default();
    // A group that a killed run has dropped is in neither the file nor the stored objects.
    for group in awaited.groups() {
        let is_listed = had
            .iter()
            .chain(&wanted)
            .any(|known| known.group.as_ref() == Some(group));
        if !is_listed
            && objects
                .get(MACHINE_DEPLOYMENT, SYSTEM, &deployment_name(&api, group))?
                .is_some()
        {
            had.push(DesiredGroup {
                group: Some(group.clone()),
                ..DesiredGroup::default()
            });
        }
    }
    let mut rolls = Vec::new();
    for desired in wanted.iter().chain(
        had.iter()
            .filter(|old| wanted.iter().all(|group| group.group != old.group)),
    ) {
        let is_dropped = wanted.iter().all(|group| group.group != desired.group);
        let roll = roll(
            objects,
            &api,
            desired,
            had.iter().find(|known| known.group == desired.group),
            &awaited,
            is_dropped,
        )?;
        rolls.extend(Some(roll).filter(|roll| roll.owner.is_some() || cluster.is_some()));
    }
    let rotates = rolls.iter().any(|roll| roll.changes("image"))
        && (cluster.is_none() || release(objects)?.is_some_and(|release| release < NOTICES_IMAGES));
    let is_due = |roll: &Roll| {
        roll.replaces()
            || roll.is_dropped && roll.owner.as_ref().is_some_and(|owner| !is_deleting(owner))
    };
    let is_ours = cluster.as_ref().is_some_and(is_paused_by_us);
    let is_stalled = is_ours || rolls.iter().any(is_due) && !is_any_rolling(objects, &rolls)?;
    let mut handover = Handover {
        api,
        cluster,
        edits,
        rolls,
        rotates,
        is_stalled,
        uncounted: Vec::new(),
        obstacles: Vec::new(),
    };
    if !handover.is_under_way() {
        handover.obstacles = obstacles(objects, &handover, workload, prune)?;
        if handover.cluster.is_some() {
            let refused = refusals(objects, &handover)?;
            let hardware = objects.list(HARDWARE, "")?;
            handover.obstacles.extend(refused);
            let elsewhere = hardware.iter().filter(|server| namespace(server) != SYSTEM);
            handover.uncounted = elsewhere.map(|server| name(server).into()).collect();
        }
        handover
            .obstacles
            .extend(run_by.iter().filter(|_| !is_ours).filter_map(pause_of));
        let rehearsed = Delegation::of_handover(objects, &handover).rehearse()?;
        handover.obstacles.extend(rehearsed);
    }
    Ok(Some(handover))
}

/// A machine that merely comes or goes is no sign that the controller has heard of an edit.
fn is_any_rolling(objects: &dyn Objects, rolls: &[Roll]) -> Result<bool, Fault> {
    for owner in rolls.iter().filter_map(|roll| roll.owner.as_ref()) {
        if !rotate::cloned_from_another(objects, owner, &machines_of(objects, owner)?)?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn deployment_name(api: &ClusterApi, group: &str) -> String {
    format!("{}-{group}", api.cluster)
}

fn roll(
    objects: &dyn Objects,
    api: &ClusterApi,
    desired: &DesiredGroup,
    had: Option<&DesiredGroup>,
    awaited: &Awaited,
    is_dropped: bool,
) -> Result<Roll, Fault> {
    let (kind, owner_name) = match &desired.group {
        Some(group) => (MACHINE_DEPLOYMENT, deployment_name(api, group)),
        None => (KUBEADM_CONTROL_PLANE, api.cluster.clone()),
    };
    let owner = objects.get(kind, SYSTEM, &owner_name)?;
    let change = |field: &str, from, to, replaces: bool| Change {
        field: field.to_owned(),
        from,
        to,
        replaces_nodes: replaces && owner.is_some() && !desired.is_in_place,
    };
    // What counts is the machine template, as an earlier edit may have been accepted and ignored.
    let running = owner
        .as_ref()
        .map(|owner| image_of(objects, owner))
        .transpose()?
        .flatten()
        .map(|(image, _)| image);
    let image = running
        .zip(desired.image.clone())
        .filter(|(from, to)| from != to && !is_dropped);
    let mut changes =
        Vec::from_iter(image.map(|(from, to)| change("image", shown(&from), shown(&to), true)));
    for (at, (field, to, replaces)) in desired.fields.iter().enumerate() {
        let in_use = owner
            .as_ref()
            .and_then(|owner| awaited.value_in_use(owner, field));
        let from = in_use
            .or(had.map(|had| &had.fields[at].1))
            .cloned()
            .unwrap_or_default();
        changes.extend((from != *to).then(|| change(field, from, to.clone(), *replaces)));
    }
    let machines = owner
        .as_ref()
        .map(|owner| machines_of(objects, owner))
        .transpose()?
        .unwrap_or_default();
    let machines = machines
        .iter()
        .filter_map(|machine| machine_id(&machine["spec"]["providerID"]))
        .map(MachineId::from)
        .collect();
    Ok(Roll {
        desired: desired.clone(),
        owner_name,
        owner,
        machines,
        changes,
        is_dropped,
    })
}

/// Goes by the tag of the controller's image. One that the user may not read is unknown, and assumed to be recent.
pub(super) fn release(objects: &dyn Objects) -> Result<Option<semver::Version>, Fault> {
    let controller = match objects.get(DEPLOYMENT, SYSTEM, "eksa-controller-manager") {
        Err(Fault::Fatal(_)) => return Ok(None),
        found => found?.unwrap_or_default(),
    };
    let image = text(&controller["spec"]["template"]["spec"]["containers"][0]["image"]);
    let tag = image
        .split('@')
        .next()
        .and_then(|image| image.rsplit_once(":v")?.1.split('-').next());
    Ok(tag.and_then(|tag| semver::Version::parse(tag).ok()))
}

fn obstacles(
    objects: &dyn Objects,
    handover: &Handover,
    workload: &ClusterState,
    prune: bool,
) -> Result<Vec<Prerequisite>, Fault> {
    let mut found = Vec::new();
    let mut add = |subject: &str, message: String, fix: String| {
        found.push(obstacle(subject.to_owned(), message, fix))
    };
    if let Some(cluster) = &handover.cluster {
        if annotation(cluster, PAUSED) == Some("true") && !is_paused_by_us(cluster) {
            let fix = format!(
                "{} {PAUSED}-  # once whoever paused it is done",
                kubectl("annotate", cluster)
            );
            add(
                &title(cluster),
                format!("EKS Anywhere's {} is paused.", title(cluster)),
                fix,
            );
        }
        if let Some((owner, _)) = owners::by_marks(cluster) {
            add(
                &title(cluster),
                format!(
                    "{owner} owns {}, and would revert the change.",
                    title(cluster)
                ),
                "# change the file in git".to_owned(),
            );
        }
    }
    for roll in &handover.rolls {
        let subject = roll.subject();
        if roll.is_dropped && !prune {
            add(
                &subject,
                format!("The file no longer has {subject}, which would be deleted."),
                "# put it back, or pass --prune".to_owned(),
            );
        }
        let has_own_etcd =
            |cluster: &Value| cluster["spec"]["externalEtcdConfiguration"].is_object();
        if roll.desired.group.is_none()
            && roll.replaces()
            && handover.cluster.as_ref().is_some_and(has_own_etcd)
        {
            let message =
                "EKS Anywhere does not upgrade a bare metal control plane with external etcd."
                    .to_owned();
            add(
                &subject,
                message,
                "# leave the control plane as it is".to_owned(),
            );
        }
        if roll.desired.is_in_place && roll.changes("image") && !roll.changes("kubernetesVersion") {
            let fix = "# use RollingUpdate; with maxSurge: 0 it needs no spare".to_owned();
            add(
                &subject,
                format!("{subject} is upgraded InPlace, which never installs a new image."),
                fix,
            );
        }
    }
    for (roll, owner) in handover
        .rolls
        .iter()
        .filter_map(|roll| Some((roll, roll.owner.as_ref()?)))
    {
        let shrinks = roll
            .desired
            .count
            .is_some_and(|count| count < replicas(owner));
        if !roll.changes.is_empty() && !handover.cluster.as_ref().is_some_and(is_paused_by_us) {
            found.extend(pause_of(owner));
        }
        if handover.cluster.is_none() && roll.replaces() {
            found.extend(owners::reverter(objects, owner)?);
        }
        if roll.desired.group.is_none() && (roll.replaces() || shrinks) {
            let surge = if roll.replaces() {
                roll.desired.surge
            } else {
                1
            };
            found.extend(quorum::obstacles(
                owner,
                &machines_of(objects, owner)?,
                surge,
                Some(workload),
            ));
        }
    }
    Ok(found)
}
