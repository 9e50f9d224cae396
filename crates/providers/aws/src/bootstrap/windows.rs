//! Windows: PowerShell around its bootstrap script.

use crate::spec::OnAws;
use remuda_model::fleet::MachineSpec;

use crate::bootstrap::inherited::Piece;
use crate::bootstrap::join::{Join, kubelet_arguments, stated};
use crate::bootstrap::{BootstrapError, Form, Part, text};

/// PowerShell takes each of these for a single quote.
const QUOTES: [char; 5] = ['\'', '\u{2018}', '\u{2019}', '\u{201a}', '\u{201b}'];

pub(super) fn render(spec: &MachineSpec, join: Option<&Join>, inherited: &[Piece]) -> String {
    let theirs = inherited.iter().find_map(Piece::text);
    let (early, call) = match inherited.iter().any(Piece::joins) {
        true => (None, theirs.map(str::to_owned)),
        false => (theirs, join.map(|join| call(spec, join))),
    };
    let parts = [
        early,
        text(&spec.aws().bootstrap.before),
        call.as_deref(),
        text(&spec.aws().bootstrap.after),
    ];
    match Vec::from_iter(parts.into_iter().flatten()).join("\n\n") {
        script if script.is_empty() => script,
        script => format!("<powershell>\n{script}\n</powershell>\n"),
    }
}

pub(crate) fn objections(spec: &MachineSpec, form: Form) -> Vec<BootstrapError> {
    let mut found = Vec::new();
    for (part, script) in [
        (Part::Before, &spec.aws().bootstrap.before),
        (Part::After, &spec.aws().bootstrap.after),
    ] {
        // EC2Launch finds the script by its tags, which cannot be escaped.
        let script = text(script).unwrap_or_default().to_ascii_lowercase();
        if script.contains("<powershell>") || script.contains("</powershell>") {
            found.push(BootstrapError::new(
                part,
                "the commands hold a `<powershell>` tag",
                "remove the tags; remuda adds them",
            ));
        }
    }
    if spec.aws().bootstrap.settings.is_some() {
        found.push(BootstrapError::new(
            Part::Settings,
            "Windows has no `settings`",
            "use `bootstrap.before` or `kubelet.flags`",
        ));
    }
    found.extend(spec.aws().kubelet.config.keys().map(|key| {
        BootstrapError::new(
            Part::Config(key.clone()),
            "Windows' bootstrap script takes no `config`",
            "use `kubelet.flags`",
        )
    }));
    if form == Form::Merged {
        found.extend(
            spec.aws()
                .bootstrap
                .after
                .as_ref()
                .map(|_| BootstrapError::after_eks()),
        );
        let asked = [
            (Part::Flags, !spec.aws().kubelet.flags.is_empty()),
            (Part::MaxPods, spec.aws().max_pods.is_some()),
        ];
        found.extend(asked.into_iter().filter(|(_, is_set)| *is_set).map(|(part, _)| {
            let message = "EKS starts the kubelet on its own Windows images, and passes it no settings";
            BootstrapError::new(part, message, "name an `image` with `os: windows`, or use `backend: asg`")
        }));
    }
    found
}

fn call(spec: &MachineSpec, join: &Join) -> String {
    let cluster = join.cluster;
    let dns = join.cluster.dns_address();
    let kubelet = kubelet_arguments(spec, Some(join));
    let options = stated([
        ("-EKSClusterName", Some(&cluster.name)),
        ("-APIServerEndpoint", cluster.endpoint.as_ref()),
        ("-Base64ClusterCA", cluster.certificate.as_ref()),
        ("-ServiceCIDR", cluster.service_cidr.as_ref()),
        ("-DNSClusterIP", dns.as_ref()),
        ("-KubeletExtraArgs", Some(&kubelet)),
    ]);
    let options: String = options
        .map(|(option, value)| format!(" {option} {}", quoted(value)))
        .collect();
    format!(
        r#"& "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1"{options} 3>&1 4>&1 5>&1 6>&1"#
    )
}

fn quoted(text: &str) -> String {
    let doubled = text
        .chars()
        .flat_map(|c| std::iter::repeat_n(c, if QUOTES.contains(&c) { 2 } else { 1 }));
    format!("'{}'", String::from_iter(doubled))
}
