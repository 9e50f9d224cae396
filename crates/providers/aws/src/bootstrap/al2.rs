//! Amazon Linux 2: shell scripts around its bootstrap script.

use crate::spec::OnAws;
use remuda_model::fleet::MachineSpec;
use serde_json::json;

use crate::bootstrap::inherited::Piece;
use crate::bootstrap::join::{Join, kubelet_arguments, stated};
use crate::bootstrap::mime::{Section, multipart};
use crate::bootstrap::{BootstrapError, Form, Part, text};

const START: &str = "#!/bin/bash\nset -eu\n";

/// bootstrap.sh overwrites reservations and eviction thresholds, so these are merged in as the kubelet starts.
const MERGE_CONFIG: &str = r#"cat > /etc/eks/remuda-kubelet.sh <<'END'
set -eu
config=/etc/kubernetes/kubelet/kubelet-config.json
jq -s '.[0] * .[1]' $config /etc/eks/remuda-kubelet.json > $config.new
mv $config.new $config
END
mkdir -p /etc/systemd/system/kubelet.service.d
cat > /etc/systemd/system/kubelet.service.d/90-remuda.conf <<'END'
[Service]
ExecStartPre=/bin/sh /etc/eks/remuda-kubelet.sh
END
"#;

/// EKS writes the call of bootstrap.sh, so the script itself must add to the flags that it is given.
const ADD_FLAGS: &str = r#"sed -i 's|KUBELET_EXTRA_ARGS=$2$|KUBELET_EXTRA_ARGS="$2 $(cat /etc/eks/remuda-kubelet.flags)"|' /etc/eks/bootstrap.sh
"#;

pub(super) fn render(spec: &MachineSpec, join: Option<&Join>, inherited: &[Piece]) -> String {
    let mut script = String::new();
    if !spec.aws().kubelet.config.is_empty() {
        script += &write(
            &json!(spec.aws().kubelet.config).to_string(),
            "/etc/eks/remuda-kubelet.json",
        );
        script += MERGE_CONFIG;
    }
    // The call of bootstrap.sh stays where it was among the inherited parts.
    let (early, late) = inherited.split_at(
        inherited
            .iter()
            .position(Piece::joins)
            .unwrap_or(inherited.len()),
    );
    match (join, kubelet_arguments(spec, join)) {
        _ if !late.is_empty() => {}
        (Some(join), flags) => script += &call(spec, join, &flags),
        (None, flags) if flags.is_empty() => {}
        (None, flags) => script += &(write(&flags, "/etc/eks/remuda-kubelet.flags") + ADD_FLAGS),
    }
    let own = (!script.is_empty()).then(|| format!("{START}{script}"));
    match (
        text(&spec.aws().bootstrap.before),
        own,
        text(&spec.aws().bootstrap.after),
    ) {
        (None, Some(own), None) if join.is_some() && inherited.is_empty() => own,
        (before, own, after) => multipart(
            (early.iter().map(Piece::section))
                .chain([before, own.as_deref()].map(|text| text.map(Section::script)))
                .chain(late.iter().map(Piece::section))
                .chain([after.map(Section::script)]),
        ),
    }
}

pub(crate) fn objections(spec: &MachineSpec, form: Form) -> Vec<BootstrapError> {
    let after = (spec.aws().bootstrap.after.is_some() && form == Form::Merged)
        .then(BootstrapError::after_eks);
    let settings = spec.aws().bootstrap.settings.as_ref().map(|_| {
        BootstrapError::new(
            Part::Settings,
            "Amazon Linux 2 has no `settings`",
            "use `bootstrap.before` or `kubelet`",
        )
    });
    after.into_iter().chain(settings).collect()
}

fn call(spec: &MachineSpec, Join { cluster, .. }: &Join, flags: &String) -> String {
    let dns = cluster.dns_address();
    let ipv6_range = cluster
        .service_cidr
        .as_ref()
        .filter(|cidr| cidr.contains(':'));
    let mut words = vec![format!("/etc/eks/bootstrap.sh {}", quoted(&cluster.name))];
    let options = stated([
        ("--apiserver-endpoint", cluster.endpoint.as_ref()),
        ("--b64-cluster-ca", cluster.certificate.as_ref()),
        ("--dns-cluster-ip", dns.as_ref()),
        ("--service-ipv6-cidr", ipv6_range),
        ("--kubelet-extra-args", Some(flags)),
    ]);
    words.extend(options.map(|(option, value)| format!("{option} {}", quoted(value))));
    words.extend(ipv6_range.map(|_| "--ip-family ipv6".to_owned()));
    words.extend(
        spec.aws()
            .max_pods
            .map(|_| "--use-max-pods false".to_owned()),
    );
    words.join(" \\\n  ") + "\n"
}

fn write(text: &str, path: &str) -> String {
    format!("printf %s {} > {path}\n", quoted(text))
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
