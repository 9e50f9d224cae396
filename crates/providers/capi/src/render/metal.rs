//! The Tinkerbell provider's machine template.

use remuda_tinkerbell::spec::OnMetal;
use remuda_tinkerbell::workflow;
use serde_json::{Value, json};

use super::GroupToRender;
use crate::kinds::METAL_TEMPLATE;

impl GroupToRender<'_> {
    pub(crate) fn metal_template(&self) -> Value {
        let spec = self.spec();
        let mut affinity = json!(spec.metal().servers.affinity);
        if !spec.metal().servers.labels.is_empty() {
            affinity["required"] =
                json!([{"labelSelector": {"matchLabels": spec.metal().servers.labels}}]);
        }
        let machine =
            json!({"hardwareAffinity": affinity, "templateOverride": workflow::for_provider(spec)});
        let mut template = self.template(METAL_TEMPLATE, "v1beta1", machine);
        // Without it, the provider switches no server on. It shapes no machine, so the name leaves it out.
        template["spec"]["template"]["spec"]["bootOptions"] = json!({"bootMode": "netboot"});
        template
    }
}
