//! Amazon Linux 2023: a NodeConfig for nodeadm, which starts the kubelet after cloud-init's scripts.

use crate::spec::OnAws;
use remuda_model::fleet::MachineSpec;
use serde_json::{Map, Value, json};

use crate::bootstrap::inherited::Piece;
use crate::bootstrap::join::{Join, flags, stated};
use crate::bootstrap::mime::{Section, multipart};
use crate::bootstrap::{BootstrapError, Part, text};

const GROUP: &str = "node.eks.aws";

pub(super) fn render(spec: &MachineSpec, join: Option<&Join>, inherited: &[Piece]) -> String {
    let before = text(&spec.aws().bootstrap.before);
    let settings = text(&spec.aws().bootstrap.settings);
    match node_config(spec, join) {
        Some(own)
            if join.is_some() && before.is_none() && settings.is_none() && inherited.is_empty() =>
        {
            own
        }
        // Of two NodeConfigs, the later wins.
        own => multipart(inherited.iter().map(Piece::section).chain([
            own.as_deref().map(Section::node_config),
            settings.map(Section::node_config),
            before.map(Section::script),
        ])),
    }
}

pub(crate) fn objections(spec: &MachineSpec) -> Vec<BootstrapError> {
    let after = spec.aws().bootstrap.after.as_ref().map(|_| {
        let fix = "use `before`; it can install a systemd unit with `After=kubelet.service`";
        BootstrapError::new(
            Part::After,
            "AL2023 has no bootstrap script for `after` to follow",
            fix,
        )
    });
    after
        .into_iter()
        .chain(text(&spec.aws().bootstrap.settings).and_then(|text| check_settings(text).err()))
        .collect()
}

fn check_settings(text: &str) -> Result<(), BootstrapError> {
    let fix = format!(
        "on AL2023, write one document with `apiVersion: {GROUP}/v1alpha1`, `kind: NodeConfig` and `spec`"
    );
    let document: Value = serde_saphyr::from_str(text).map_err(|error| {
        BootstrapError::unreadable(
            "YAML",
            error
                .location()
                .and_then(|at| usize::try_from(at.line()).ok()),
            &fix,
        )
    })?;
    let group = document["apiVersion"]
        .as_str()
        .and_then(|version| version.split('/').next());
    if group == Some(GROUP) && document["kind"] == "NodeConfig" && document["spec"].is_object() {
        return Ok(());
    }
    Err(BootstrapError::new(
        Part::Settings,
        "`bootstrap.settings` is not a NodeConfig",
        fix,
    ))
}

/// Every value is JSON, which is YAML too, and is never folded over lines or read as another type.
fn node_config(spec: &MachineSpec, join: Option<&Join>) -> Option<String> {
    let mut lines = Vec::new();
    if let Some(Join { cluster, .. }) = join {
        let facts = stated([
            ("name", Some(&cluster.name)),
            ("apiServerEndpoint", cluster.endpoint.as_ref()),
            ("certificateAuthority", cluster.certificate.as_ref()),
            ("cidr", cluster.service_cidr.as_ref()),
        ]);
        lines.push("  cluster:".to_owned());
        lines.extend(facts.map(|(key, value)| format!("    {key}: {}", json!(value))));
    }
    let config = kubelet_config(spec);
    let flags = flags(spec, join);
    lines.extend((!config.is_empty() || !flags.is_empty()).then(|| "  kubelet:".to_owned()));
    lines.extend((!config.is_empty()).then(|| "    config:".to_owned()));
    let key = |key: &str| {
        if key.chars().all(|c| c.is_ascii_alphabetic()) {
            key.to_owned()
        } else {
            json!(key).to_string()
        }
    };
    lines.extend(
        config
            .iter()
            .map(|(name, value)| format!("      {}: {value}", key(name))),
    );
    lines.extend((!flags.is_empty()).then(|| "    flags:".to_owned()));
    lines.extend(flags.iter().map(|flag| format!("      - {}", json!(flag))));
    let head = format!("---\napiVersion: {GROUP}/v1alpha1\nkind: NodeConfig\nspec:");
    (!lines.is_empty()).then(|| format!("{head}\n{}\n", lines.join("\n")))
}

fn kubelet_config(spec: &MachineSpec) -> Map<String, Value> {
    let mut config = Map::from_iter(spec.aws().kubelet.config.clone());
    if let Some(count) = spec.aws().max_pods {
        config.insert("maxPods".to_owned(), count.into());
        // nodeadm would reserve memory for its own pod limit, not for this one.
        if let Some(reserved) = config
            .entry("kubeReserved")
            .or_insert(json!({}))
            .as_object_mut()
        {
            reserved
                .entry("memory")
                .or_insert(format!("{}Mi", crate::catalog::reserved_memory_mib(count)).into());
        }
    }
    config
}
