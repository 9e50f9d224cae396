//! `render operators`.

use remuda_document::manifests::to_yaml_stream;
use remuda_document::yaml::Node;
use remuda_model::protocol::built_in;
use remuda_objects::operators_config_map;
use serde_json::json;

use crate::console;
use crate::exit::Code;

pub(super) fn render() -> Code {
    // As comments, so that applying the file does not pin this release's descriptions.
    let known = Node::of_json(&json!(built_in())).to_yaml();
    let examples = String::from_iter(known.lines().map(|line| format!("# {line}\n")));
    let text = format!(
        "# List your operators here. remuda knows these already, and yours go before them.\n{examples}"
    );
    console::print(&to_yaml_stream(&[operators_config_map(text)]));
    Code::Done
}
