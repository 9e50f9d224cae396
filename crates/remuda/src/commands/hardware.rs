//! What commands do with a `hardware.csv`.

use std::path::Path;

use remuda_model::state::ClusterState;
use remuda_model::supply::Server;
use remuda_tinkerbell::HardwareFile;
use serde_json::{Value, json};

use super::output::print_objects;
use crate::args::HardwareArgs;
use crate::exit::{Code, CommandError, Result};
use crate::{console, files};

/// The objects of a file that must be valid. It shows the file's problems.
fn objects(path: &Path, namespace: &str) -> Result<Vec<Value>> {
    let (name, bytes) = files::read(path)?;
    let file = HardwareFile::read(&bytes);
    console::aside(&file.render(&name));
    file.count()
        .map(|_| file.objects(namespace))
        .ok_or_else(|| CommandError::invalid(format!("{name} has errors; nothing was changed")))
}

pub(super) fn render(args: &HardwareArgs) -> Result<Code> {
    print_objects(&objects(&args.file, &args.namespace)?, args.output);
    Ok(Code::Done)
}

/// A file's servers. Those that run one of the cluster's nodes are held.
pub(super) fn servers(path: &Path, state: &ClusterState, fleet: &str) -> Result<Vec<Server>> {
    let mut hardware = objects(path, "")?;
    hardware.retain(|hardware| hardware["kind"] == remuda_tinkerbell::HARDWARE.name);
    Ok(remuda_tinkerbell::hardware::servers(
        &hardware,
        &nodes_of(state),
        fleet,
    ))
}

/// As much of each Node as ties it to a server.
pub(super) fn nodes_of(state: &ClusterState) -> Vec<Value> {
    state
        .nodes()
        .map(|(_, node)| json!({"metadata": {"name": node.name}, "spec": {"providerID": node.provider_id}}))
        .collect()
}
