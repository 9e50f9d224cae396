//! The user data that joins a machine to an EKS cluster, in the format of its OS.
//!
//! It has two forms. [`user_data`] is whole. [`additions`] is what EKS merges with its own bootstrap,
//! for a managed node group that names no image.

mod al2;
mod al2023;
mod bottlerocket;
mod inherited;
mod join;
mod mime;
mod refusal;
mod windows;

use crate::spec::OnAws;
use crate::spec::Os;
use remuda_model::api::{Labels, Taint};
use remuda_model::cloud::Launch;
use remuda_model::fleet::{Confidential, MachineSpec, Settings};

pub use bottlerocket::settings_as_toml;
pub use inherited::Inherited;
pub use join::ClusterFacts;
pub use refusal::{BootstrapError, Part};

use join::Join;

/// EC2's limit, before base64.
const MOST_BYTES: usize = 16 * 1024;
/// Kept free in the merged form. What EKS adds is mostly the cluster's certificate, of about 1,500 bytes.
const ROOM_FOR_EKS: usize = 3 * 1024;

/// Who writes the part of the user data that names the cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// remuda does.
    Whole,
    /// EKS does.
    Merged,
}

impl Form {
    /// The form that a spec's machines get.
    pub fn of(spec: &MachineSpec) -> Form {
        if crate::catalog::is_managed(spec) && spec.aws().image.is_none() {
            Form::Merged
        } else {
            Form::Whole
        }
    }
}

/// All the user data of a launch.
pub fn user_data(cluster: &ClusterFacts, launch: &Launch) -> Result<String, BootstrapError> {
    user_data_with(cluster, launch, &Inherited::default())
}

/// The same, with the parts of an earlier group's user data.
pub fn user_data_with(
    cluster: &ClusterFacts,
    launch: &Launch,
    inherited: &Inherited,
) -> Result<String, BootstrapError> {
    let spec = &launch.generation.spec;
    first_objection(spec, Form::Whole)?;
    let labels = launch.node_labels();
    let needed = |key: &String| !launch.settings.labels.contains_key(key);
    let own = labels
        .iter()
        .filter(|(key, _)| needed(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    // Labels can follow through the API. Taints cannot: pods would get there first.
    match whole(spec, cluster, labels, &launch.settings.taints, inherited) {
        Err(BootstrapError {
            part: Part::Size, ..
        }) => whole(spec, cluster, own, &launch.settings.taints, inherited),
        result => result,
    }
}

/// What a spec adds to EKS's own bootstrap, if anything. It holds no label or taint: EKS passes those.
pub fn additions(spec: &MachineSpec) -> Result<Option<String>, BootstrapError> {
    additions_with(spec, &Inherited::default())
}

/// The same, with the parts of an earlier group's user data.
pub fn additions_with(
    spec: &MachineSpec,
    inherited: &Inherited,
) -> Result<Option<String>, BootstrapError> {
    first_objection(spec, Form::Merged)?;
    let text = render(spec, None, inherited)?;
    Ok(Some(within(text, MOST_BYTES - ROOM_FOR_EKS)?).filter(|text| !text.is_empty()))
}

/// All that is wrong with a pool's user data, offline. Its size is judged for a cluster of the usual kind.
pub fn check(spec: &MachineSpec, settings: &Settings) -> Vec<BootstrapError> {
    let form = Form::of(spec);
    let mut found = objections(spec, form);
    if found.is_empty() {
        found.extend(match form {
            Form::Whole => whole(
                spec,
                &ClusterFacts::typical(),
                join::longest_own_labels(),
                &settings.taints,
                &Inherited::default(),
            )
            .err(),
            Form::Merged => additions(spec).err(),
        });
    }
    found
}

fn whole(
    spec: &MachineSpec,
    cluster: &ClusterFacts,
    labels: Labels,
    taints: &[Taint],
    inherited: &Inherited,
) -> Result<String, BootstrapError> {
    within(
        render(spec, Some(&Join::new(cluster, labels, taints)?), inherited)?,
        MOST_BYTES,
    )
}

/// With no `join`, the merged form, which is empty if there is nothing to add.
fn render(
    spec: &MachineSpec,
    join: Option<&Join>,
    inherited: &Inherited,
) -> Result<String, BootstrapError> {
    let inherited = &inherited.fit(spec, join)?;
    match spec.aws().os {
        Os::Al2023 => Ok(al2023::render(spec, join, inherited)),
        Os::Al2 => Ok(al2::render(spec, join, inherited)),
        Os::Bottlerocket => bottlerocket::render(spec, join, inherited),
        Os::Windows => Ok(windows::render(spec, join, inherited)),
    }
}

fn objections(spec: &MachineSpec, form: Form) -> Vec<BootstrapError> {
    if !spec.aws().bootstrap.is_legible() {
        let message = "only a digest of this generation's `bootstrap` is on record";
        return vec![BootstrapError::new(
            Part::Before,
            message,
            "put its text back in the file",
        )];
    }
    match spec.aws().os {
        Os::Al2023 => al2023::objections(spec),
        Os::Al2 => al2::objections(spec, form),
        Os::Bottlerocket => bottlerocket::objections(spec),
        Os::Windows => windows::objections(spec, form),
    }
}

fn first_objection(spec: &MachineSpec, form: Form) -> Result<(), BootstrapError> {
    objections(spec, form)
        .into_iter()
        .next()
        .map_or(Ok(()), Err)
}

fn within(text: String, limit: usize) -> Result<String, BootstrapError> {
    if text.len() <= limit {
        return Ok(text);
    }
    let message = format!(
        "the user data needs {} bytes, and there is room for {limit}",
        text.len()
    );
    Err(BootstrapError::new(
        Part::Size,
        message,
        "have `bootstrap` download long scripts, or use fewer taints",
    ))
}

fn text(addition: &Option<Confidential>) -> Option<&str> {
    addition.as_ref()?.text()
}
