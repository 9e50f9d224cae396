//! What commands do with a `hardware.csv`.

use std::path::Path;

use remuda_config::{HardwareFile, Severity};
use remuda_core::explain::counted;
use remuda_core::state::ClusterState;
use remuda_core::supply::Server;
use serde_json::{Value, json};

use super::render::print_list;
use crate::args::{DocumentFormat, Format, HardwareArgs};
use crate::exit::{Code, Failure, Result};
use crate::{console, files};

pub fn validate(name: &str, bytes: &[u8], output: Format) -> Code {
    let file = HardwareFile::read(bytes);
    let of = |severity, noun| counted(file.problems.iter().filter(|it| it.severity == severity).count(), noun);
    let verdict = match file.count() {
        Some(count) => format!("The file is valid: {}", counted(count, "server")),
        None => format!("The file is not valid: {}", of(Severity::Error, "error")),
    };
    match output {
        Format::Json => console::print_json(&json!({"valid": file.count().is_some(), "problems": file.problems})),
        Format::Text => {
            console::print(&format!("{}{verdict}, {}.\n", file.render(name), of(Severity::Warning, "warning")))
        }
    }
    if file.count().is_some() { Code::Done } else { Code::Invalid }
}

/// The objects of a file that must be valid. It shows the file's problems.
fn objects(path: &Path, namespace: &str) -> Result<Vec<Value>> {
    let (name, bytes) = files::read(path)?;
    let file = HardwareFile::read(&bytes);
    console::aside(&file.render(&name));
    file.count()
        .map(|_| file.objects(namespace))
        .ok_or_else(|| Failure::invalid(format!("{name} has errors; nothing was changed")))
}

pub fn render(args: &HardwareArgs) -> Result<Code> {
    let objects = objects(&args.file, &args.namespace)?;
    match args.output {
        DocumentFormat::Yaml => console::print(&remuda_config::to_yaml_stream(&objects)),
        DocumentFormat::Json => print_list(&objects),
    }
    Ok(Code::Done)
}

/// A file's servers. Those that run one of the cluster's nodes are held.
pub fn servers(path: &Path, state: &ClusterState, fleet: &str) -> Result<Vec<Server>> {
    let mut hardware = objects(path, "")?;
    hardware.retain(|it| it["kind"] == remuda_metal::HARDWARE.name);
    Ok(remuda_metal::hardware::servers(&hardware, &nodes_of(state), fleet))
}

/// As much of each Node as ties it to a server.
pub fn nodes_of(state: &ClusterState) -> Vec<Value> {
    state
        .nodes()
        .map(|(_, it)| json!({"metadata": {"name": it.name}, "spec": {"providerID": it.provider_id}}))
        .collect()
}
