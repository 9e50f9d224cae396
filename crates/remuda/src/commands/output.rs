//! Prints objects for other tools.

use remuda_capi::render::Rendered;
use serde_json::{Value, json};

use crate::args::DocumentFormat;
use crate::console;
use crate::exit::Code;

/// Prints objects, with their notes aside.
pub(super) fn print(rendered: &Rendered, format: DocumentFormat) -> Code {
    rendered.notes.iter().for_each(console::note);
    print_objects(&rendered.objects, format);
    Code::Done
}

/// Prints objects as YAML documents, or as a List in JSON.
pub(crate) fn print_objects(objects: &[Value], format: DocumentFormat) {
    match format {
        DocumentFormat::Yaml => {
            console::print(&remuda_document::manifests::to_yaml_stream(objects))
        }
        DocumentFormat::Json => {
            console::print_json(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))
        }
    }
}
