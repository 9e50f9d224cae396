//! Whether the kubelets of a pool's own image are of the version that its file states.
//!
//! An image that is not looked up by version brings its kubelet with it, and only a node shows which.

use crate::intent::Goal;
use crate::pool::{ObservedPool, Origin};
use remuda_model::api::Node;
use remuda_model::cloud::{Launch, Owned};
use remuda_model::fleet::{Fleet, ImageSource, Pool};
use remuda_model::phrase::counted;
use remuda_model::prerequisite::{Prerequisite, Remedy};
use remuda_model::state::ClusterState;
use remuda_model::version::{Skew, minor_of, skew};

/// The minor version of a node's kubelet, if the node runs the pool's own image and is older than the file says.
pub fn lagging_kubelet(pool: &Pool, node: &Node) -> Option<String> {
    let stated = pool
        .machine
        .kubernetes_version
        .as_deref()
        .filter(|_| !pool.traits.follows_version())?;
    let running = node.minor_version()?;
    (minor_of(&running)? < minor_of(stated)?).then_some(running)
}

/// Why a new node of this launch fails its canary for the version of its kubelet, as a sentence.
pub fn wrong_kubelet(goal: &Goal, launch: &Launch, node: &Node) -> Option<String> {
    // The file does not describe the generation that a rollback returns to.
    let is_the_files = !goal.is_refused
        && goal
            .launches
            .first()
            .is_some_and(|other| other.generation == launch.generation);
    let running = lagging_kubelet(&goal.pool, node).filter(|_| is_the_files)?;
    Some(format!(
        "Node {} runs kubelet {running}, and kubernetesVersion is {}; use an image of that version.",
        node.name,
        goal.pool.machine.kubernetes_version.as_deref()?
    ))
}

/// Refuses a version that the nodes which already run the target's image show to be untrue.
pub(super) fn obstacle(pool: &ObservedPool<'_>, state: &ClusterState) -> Option<Prerequisite> {
    let launch = pool.launch()?;
    let wanted = pool.goal.pool.machine.kubernetes_version.as_deref()?;
    let target = &launch.generation;
    // A snapshot does not show which image a launch template names.
    let is_known = state.live || launch.traits.named_image().is_some();
    let runs_it = |owned: &Owned| {
        owned.generation == target.name || is_known && owned.pins.image == target.pins.image
    };
    let members = pool.members.iter().filter(|member| {
        member.is_alive() && matches!(member.origin, Origin::Own(own) if runs_it(own))
    });
    let lagging = Vec::from_iter(
        members.filter_map(|member| lagging_kubelet(&pool.goal.pool, member.node?.1)),
    );
    let running = lagging.iter().min().filter(|_| !pool.goal.is_refused)?;
    let field = if let ImageSource::Behind(field) = launch.traits.image {
        field
    } else {
        "image"
    };
    Some(Prerequisite {
        remedy: Remedy::Refuses,
        pool: Some(launch.pool.clone()),
        subject: format!("version of pool {}", launch.pool),
        message: format!(
            "kubernetesVersion is {wanted}, but the pool's {field} chooses the kubelet, and that is {running} on {}.",
            counted(lagging.len(), "node")
        ),
        fix: Some(format!(
            "# change {field} to one with kubelet {wanted}, or give the pool kubernetesVersion: \"{running}\""
        )),
    })
}

/// Whether a version is the one that the control plane goes to next.
pub(super) fn is_next(version: &str, control_plane: &str) -> bool {
    minor_of(version)
        .zip(minor_of(control_plane))
        .is_some_and(|(own, other)| own.checked_sub(other) == Some(1))
}

/// Comes before any look-up, as the image of such a version may not even exist. `looks_ahead` allows the next one.
pub fn refuse_newer_kubelets(
    fleet: &Fleet,
    control_plane: &str,
    looks_ahead: bool,
) -> Result<(), String> {
    for pool in fleet
        .pools
        .iter()
        .filter(|pool| !pool.paused && pool.traits.follows_version())
    {
        if let Some(version) = pool.machine.kubernetes_version.as_ref().filter(|version| {
            skew(version, control_plane) == Skew::Ahead
                && !(looks_ahead && is_next(version, control_plane))
        }) {
            return Err(format!(
                "pool {}: kubernetesVersion {version} is ahead of the control plane, which runs {control_plane}; \
                 upgrade the control plane first",
                pool.name
            ));
        }
    }
    Ok(())
}
