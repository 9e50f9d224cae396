//! MIME multipart, as cloud-init and nodeadm read it.

use base64::prelude::{BASE64_STANDARD, Engine};
use remuda_model::generation::digest;

/// How many bytes fill a line of 76 base64 digits.
const BYTES_IN_A_LINE: usize = 57;

/// One part: its headers, an empty line and its body.
pub(crate) struct Section(String);

impl Section {
    /// A part for nodeadm.
    pub(crate) fn node_config(yaml: &str) -> Section {
        Section(format!(
            "Content-Type: application/node.eks.aws\n\n{}\n",
            yaml.trim_end()
        ))
    }

    /// A part for cloud-init. Commands that name no interpreter get bash.
    pub(crate) fn script(text: &str) -> Section {
        let text = text.trim();
        let (kind, start) = match text {
            _ if text.starts_with("#cloud-config") => ("cloud-config", ""),
            _ if text.starts_with("#!") => ("x-shellscript", ""),
            _ => ("x-shellscript", "#!/bin/bash\n"),
        };
        Section::text(&format!("text/{kind}"), &format!("{start}{text}\n"))
    }

    /// A part of any type.
    pub(crate) fn text(kind: &str, body: &str) -> Section {
        if body.is_ascii() {
            return Section(format!(
                "Content-Type: {kind}; charset=\"us-ascii\"\n\n{body}"
            ));
        }
        // cloud-init's mail parser garbles other characters unless they are encoded.
        let lines = body
            .as_bytes()
            .chunks(BYTES_IN_A_LINE)
            .map(|line| BASE64_STANDARD.encode(line) + "\n");
        let headers =
            format!("Content-Type: {kind}; charset=\"utf-8\"\nContent-Transfer-Encoding: base64");
        Section(format!("{headers}\n\n{}", String::from_iter(lines)))
    }
}

/// A message of these parts. With none, it is empty.
pub(super) fn multipart(sections: impl IntoIterator<Item = Option<Section>>) -> String {
    let sections: Vec<String> = sections
        .into_iter()
        .flatten()
        .map(|section| section.0)
        .collect();
    if sections.is_empty() {
        return String::new();
    }
    // No text holds its own digest, and the same parts give the same message.
    let boundary = format!("remuda-{}", digest(sections.concat().as_bytes(), 16));
    let body: String = sections
        .iter()
        .map(|section| format!("--{boundary}\n{section}\n"))
        .collect();
    format!(
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{boundary}\"\n\n{body}--{boundary}--\n"
    )
}
