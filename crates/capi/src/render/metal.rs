//! The Tinkerbell provider's machine template.

use serde_json::{Value, json};

use super::Group;
use crate::kinds::METAL_TEMPLATE;

const ACTIONS: &str = "quay.io/tinkerbell/actions";

/// Streams an image to the first disk, and restarts. The URL is checked to hold no quotes, braces or line ends.
fn workflow(image: &str) -> String {
    let is_compressed = [".gz", ".xz", ".bz2", ".zs"].iter().any(|end| image.ends_with(end));
    format!(
        r#"version: "0.1"
name: remuda
global_timeout: 3600
tasks:
  - name: install
    worker: "{{{{.device_1}}}}"
    volumes: ["/dev:/dev"]
    actions:
      - name: stream the image
        image: {ACTIONS}/image2disk:latest
        timeout: 1800
        environment:
          IMG_URL: "{image}"
          DEST_DISK: "{{{{ index .Hardware.Disks 0 }}}}"
          COMPRESSED: "{is_compressed}"
      - name: restart
        image: ghcr.io/jacobweinstock/waitdaemon:latest
        timeout: 90
        pid: host
        command: [reboot]
        environment:
          IMAGE: alpine
          WAIT_SECONDS: "10"
        volumes: ["/var/run/docker.sock:/var/run/docker.sock"]
"#
    )
}

impl Group<'_> {
    pub fn metal_template(&self) -> Value {
        let spec = self.spec();
        let machine = json!({
            "hardwareAffinity": {"required": [{"labelSelector": {"matchLabels": spec.hardware_selector}}]},
            "templateOverride": workflow(spec.image.as_deref().unwrap_or_default()),
        });
        self.template(METAL_TEMPLATE, "v1beta1", machine)
    }
}
