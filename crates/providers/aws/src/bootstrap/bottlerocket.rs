//! Bottlerocket: settings in TOML. It runs no scripts, and passes the kubelet only what it has a setting for.

use crate::spec::OnAws;
use remuda_model::fleet::MachineSpec;
use toml::{Table, Value};

use crate::bootstrap::inherited::Piece;
use crate::bootstrap::join::{Join, stated};
use crate::bootstrap::{BootstrapError, Part, text};

const DNS: &str = "cluster-dns-ip";

/// Fields of a KubeletConfiguration, and the keys under `settings.kubernetes` that take the same value.
const KUBELET_SETTINGS: &[(&str, &str)] = &[
    ("allowedUnsafeSysctls", "allowed-unsafe-sysctls"),
    ("clusterDNS", "cluster-dns-ip"),
    ("clusterDomain", "cluster-domain"),
    ("containerLogMaxFiles", "container-log-max-files"),
    ("containerLogMaxSize", "container-log-max-size"),
    ("containerLogMaxWorkers", "container-log-max-workers"),
    (
        "containerLogMonitorInterval",
        "container-log-monitor-interval",
    ),
    ("cpuCFSQuota", "cpu-cfs-quota-enforced"),
    ("cpuManagerPolicy", "cpu-manager-policy"),
    ("cpuManagerReconcilePeriod", "cpu-manager-reconcile-period"),
    ("eventBurst", "event-burst"),
    ("eventRecordQPS", "event-qps"),
    ("evictionHard", "eviction-hard"),
    ("evictionMaxPodGracePeriod", "eviction-max-pod-grace-period"),
    ("evictionSoft", "eviction-soft"),
    ("evictionSoftGracePeriod", "eviction-soft-grace-period"),
    (
        "imageGCHighThresholdPercent",
        "image-gc-high-threshold-percent",
    ),
    (
        "imageGCLowThresholdPercent",
        "image-gc-low-threshold-percent",
    ),
    ("imageMaximumGCAge", "image-maximum-gc-age"),
    ("imageMinimumGCAge", "image-minimum-gc-age"),
    ("kubeAPIBurst", "kube-api-burst"),
    ("kubeAPIQPS", "kube-api-qps"),
    ("kubeReserved", "kube-reserved"),
    ("maxParallelImagePulls", "max-parallel-image-pulls"),
    ("memoryManagerPolicy", "memory-manager-policy"),
    ("podPidsLimit", "pod-pids-limit"),
    ("registryBurst", "registry-burst"),
    ("registryPullQPS", "registry-qps"),
    ("reservedSystemCPUs", "reserved-cpus"),
    ("seccompDefault", "seccomp-default"),
    ("serverTLSBootstrap", "server-tls-bootstrap"),
    ("shutdownGracePeriod", "shutdown-grace-period"),
    (
        "shutdownGracePeriodCriticalPods",
        "shutdown-grace-period-for-critical-pods",
    ),
    ("singleProcessOOMKill", "single-process-oom-kill"),
    ("systemReserved", "system-reserved"),
    ("topologyManagerPolicy", "topology-manager-policy"),
    ("topologyManagerScope", "topology-manager-scope"),
];

/// The TOML for what belongs under `settings`. `None` if TOML cannot hold it, as with a null.
pub fn settings_as_toml(settings: &serde_json::Value) -> Option<String> {
    Some(table("settings", Value::try_from(settings).ok()?).to_string())
}

pub(super) fn render(
    spec: &MachineSpec,
    join: Option<&Join>,
    inherited: &[Piece],
) -> Result<String, BootstrapError> {
    let mut kubernetes = join.map(membership).unwrap_or_default();
    kubernetes.extend(
        spec.aws()
            .max_pods
            .map(|count| ("max-pods".to_owned(), count.into())),
    );
    for (key, value) in &spec.aws().kubelet.config {
        kubernetes.extend([kubelet_setting(key, value)?]);
    }
    let mut all = Table::new();
    for piece in inherited {
        if let Piece::Toml(settings) = piece {
            merge(&mut all, settings.clone());
        }
    }
    // The address is only worked out, and someone may have chosen another.
    if all
        .get("settings")
        .and_then(|setting| setting.get("kubernetes")?.get(DNS))
        .is_some()
        && !spec.aws().kubelet.config.contains_key("clusterDNS")
    {
        kubernetes.remove(DNS);
    }
    if !kubernetes.is_empty() {
        merge(&mut all, table("settings", table("kubernetes", kubernetes)));
    }
    if let Some(text) = text(&spec.aws().bootstrap.settings) {
        merge(&mut all, read_settings(text)?);
    }
    Ok(if join.is_none() && has_quoted_header(&all) {
        for_eks(&all, "")
    } else {
        all.to_string()
    })
}

fn is_bare(key: &str) -> bool {
    !key.is_empty()
        && key
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

/// Whether its usual text has a header such as `[a."b.c"]`, which EKS cannot merge.
fn has_quoted_header(all: &Table) -> bool {
    all.iter().any(|(key, value)| {
        let items = value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice);
        items
            .iter()
            .filter_map(Value::as_table)
            .any(|inner| !is_bare(key) || has_quoted_header(inner))
    })
}

/// The text of the table at `path`, with inline tables wherever a header would need quotes.
fn for_eks(all: &Table, path: &str) -> String {
    let mut values = String::new();
    let mut tables = String::new();
    for (key, value) in all {
        match value {
            Value::Table(inner) if is_bare(key) => {
                tables += &format!(
                    "[{path}{key}]\n{}",
                    for_eks(inner, &format!("{path}{key}."))
                );
            }
            _ if is_bare(key) => values += &format!("{key} = {value}\n"),
            _ => values += &format!("{} = {value}\n", serde_json::Value::from(key.as_str())),
        }
    }
    values + &tables
}

pub(crate) fn objections(spec: &MachineSpec) -> Vec<BootstrapError> {
    let scripts = [
        (Part::Before, &spec.aws().bootstrap.before),
        (Part::After, &spec.aws().bootstrap.after),
    ];
    let scripts = scripts
        .into_iter()
        .filter(|(_, script)| script.is_some())
        .map(|(part, _)| {
            BootstrapError::new(
                part,
                "Bottlerocket has no shell",
                "define a bootstrap container in `bootstrap.settings`",
            )
        });
    let flags = (!spec.aws().kubelet.flags.is_empty()).then(|| {
        BootstrapError::new(
            Part::Flags,
            "Bottlerocket takes no kubelet flags",
            "use `kubelet.config` or `bootstrap.settings`",
        )
    });
    let config = spec
        .aws()
        .kubelet
        .config
        .iter()
        .filter_map(|(key, value)| kubelet_setting(key, value).err());
    let settings = text(&spec.aws().bootstrap.settings).and_then(|text| read_settings(text).err());
    scripts.chain(flags).chain(config).chain(settings).collect()
}

fn membership(
    Join {
        cluster,
        labels,
        taints,
    }: &Join,
) -> Table {
    let dns = cluster.dns_address();
    let facts = stated([
        ("cluster-name", Some(&cluster.name)),
        ("api-server", cluster.endpoint.as_ref()),
        ("cluster-certificate", cluster.certificate.as_ref()),
        ("cluster-dns-ip", dns.as_ref()),
    ]);
    let mut settings: Table = facts
        .map(|(key, value)| (key.to_owned(), value.into()))
        .collect();
    settings.insert("node-labels".to_owned(), labels.clone().into());
    let by_key = taints.chunk_by(|a, b| a.key == b.key).map(|same| {
        let values: Vec<_> = same
            .iter()
            .map(|taint| format!("{}:{}", taint.value, taint.effect))
            .collect();
        (same[0].key.clone(), values.into())
    });
    settings.extend(
        (!taints.is_empty()).then(|| ("node-taints".to_owned(), Table::from_iter(by_key).into())),
    );
    settings
}

fn kubelet_setting(
    key: &str,
    value: &serde_json::Value,
) -> Result<(String, Value), BootstrapError> {
    let refusal = |message: String, fix: &str| {
        BootstrapError::new(Part::Config(key.to_owned()), message, fix)
    };
    let Some((_, name)) = KUBELET_SETTINGS.iter().find(|(field, _)| *field == key) else {
        let fix = "remove it; or, if Bottlerocket has a setting for it, write that in `bootstrap.settings`";
        return Err(refusal(
            format!("remuda knows no Bottlerocket setting for `{key}`"),
            fix,
        ));
    };
    let value = Value::try_from(value)
        .map_err(|_| refusal(format!("TOML cannot hold `{key}`"), "check its value"))?;
    Ok(((*name).to_owned(), value))
}

fn read_settings(text: &str) -> Result<Table, BootstrapError> {
    const FIX: &str =
        "on Bottlerocket, write tables under `settings`, such as `[settings.kernel.sysctl]`";
    let all: Table = text.parse().map_err(|error: toml::de::Error| {
        let line = error
            .span()
            .and_then(|span| text.get(..span.start))
            .map(|above| above.split('\n').count());
        BootstrapError::unreadable("TOML", line, FIX)
    })?;
    if all
        .iter()
        .any(|(key, value)| key != "settings" || !value.is_table())
    {
        return Err(BootstrapError::new(
            Part::Settings,
            "`bootstrap.settings` has a key outside `settings`",
            FIX,
        ));
    }
    let kubernetes = all
        .get("settings")
        .and_then(|settings| settings.get("kubernetes"));
    if kubernetes.is_some_and(|object| !object.is_table()) {
        return Err(BootstrapError::new(
            Part::Settings,
            "`settings.kubernetes` is not a table",
            FIX,
        ));
    }
    // A rehearsal must know these.
    for (key, field) in [
        ("node-labels", "labels"),
        ("node-taints", "taints"),
        ("max-pods", "maxPods"),
    ] {
        if kubernetes.is_some_and(|object| object.get(key).is_some()) {
            let message = format!("remuda sets `settings.kubernetes.{key}` itself");
            return Err(BootstrapError::new(
                Part::Settings,
                message,
                format!("use the pool's `{field}` instead"),
            ));
        }
    }
    Ok(all)
}

fn merge(own: &mut Table, over: Table) {
    for (key, value) in over {
        match (own.get_mut(&key), value) {
            (Some(Value::Table(own)), Value::Table(over)) => merge(own, over),
            (_, value) => _ = own.insert(key, value),
        }
    }
}

fn table(key: &str, value: impl Into<Value>) -> Table {
    Table::from_iter([(key.to_owned(), value.into())])
}
