//! The Node that an instance registers.

use serde_json::Value;

use super::inventory::Instance;
use crate::build;
use crate::object::{items, text};

/// `shape` is the instance's entry in DescribeInstanceTypes.
pub(super) fn for_instance(
    name: &str,
    instance: &Instance,
    shape: &Value,
    user_data: &str,
) -> Value {
    let number = |at: &str| {
        shape
            .pointer(at)
            .and_then(|value| text(value).parse().ok())
            .unwrap_or(0_u64)
    };
    let cpus = number("/vCpuInfo/defaultVCpus");
    let memory = number("/memoryInfo/sizeInMiB");
    let addresses = number("/networkInfo/ipv4AddressesPerInterface").saturating_sub(1);
    let pods = max_pods(user_data)
        .unwrap_or(number("/networkInfo/maximumNetworkInterfaces") * addresses + 2);
    let arm = items(&shape["processorInfo"]["supportedArchitectures"]).contains(&"arm64".into());
    let arch = if arm { "arm64" } else { "amd64" };
    let os = if instance.windows { "windows" } else { "linux" };

    let mut node = build::node(name)
        .provider_id(&instance.provider_id())
        .zone(&instance.zone)
        .label(
            "topology.kubernetes.io/region",
            instance.zone.trim_end_matches(char::is_alphabetic),
        )
        .label("node.kubernetes.io/instance-type", &instance.instance_type)
        .label("kubernetes.io/os", os)
        .label("kubernetes.io/arch", arch)
        .allocatable("cpu", &cpus.to_string())
        .allocatable("memory", &format!("{memory}Mi"))
        .allocatable("pods", &pods.to_string());
    for label in flag_values(user_data, "--node-labels=") {
        let (key, value) = label.split_once('=').unwrap_or((label, ""));
        node = node.label(key, value);
    }
    for taint in flag_values(user_data, "--register-with-taints=") {
        node = node.taint(taint);
    }

    let mut node = node.build();
    let status = &mut node["status"];
    status["nodeInfo"]["architecture"] = arch.into();
    status["nodeInfo"]["operatingSystem"] = os.into();
    // What EKS's images reserve, and the kubelet's eviction threshold.
    let reserved_memory = 255 + 11 * pods + 100;
    status["allocatable"]["memory"] =
        format!("{}Mi", memory.saturating_sub(reserved_memory)).into();
    status["allocatable"]["cpu"] = format!(
        "{}m",
        (cpus * 1000).saturating_sub(reserved_millicpus(cpus))
    )
    .into();
    node
}

/// 6% of the first core, 1% of the second, 0.5% of the next two, and 0.25% of the rest.
fn reserved_millicpus(cpus: u64) -> u64 {
    let first_four: u64 = [60, 10, 5, 5].iter().take(cpus as usize).sum();
    first_four + cpus.saturating_sub(4) * 5 / 2
}

fn max_pods(user_data: &str) -> Option<u64> {
    let mut values = ["--max-pods=", "maxPods: "]
        .into_iter()
        .flat_map(|flag| flag_values(user_data, flag));
    values.find_map(|value| value.parse().ok())
}

/// The comma-separated values of each use of a flag, in a script, YAML or JSON.
pub(crate) fn flag_values<'a>(user_data: &'a str, flag: &'a str) -> impl Iterator<Item = &'a str> {
    let quote = |c| matches!(c, '"' | '\'' | '\\');
    let ends = move |c: char| c.is_whitespace() || quote(c) || matches!(c, ']' | '}');
    user_data
        .split(flag)
        .skip(1)
        .filter_map(move |rest| rest.trim_start_matches(quote).split(ends).next())
        .flat_map(|list| list.split(','))
        .filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_found_however_they_are_quoted() {
        for user_data in [
            "flags:\n  - --node-labels=a=b,x.io/c=\r\n  - --v=2",
            r#"flags: ["--node-labels=a=b", "--node-labels=x.io/c="]"#,
            "bootstrap.sh --kubelet-extra-args '--node-labels=\"a=b,x.io/c=\" --v=2'",
        ] {
            let found: Vec<_> = flag_values(user_data, "--node-labels=").collect();
            assert_eq!(found, ["a=b", "x.io/c="], "{user_data}");
        }
        assert_eq!(
            flag_values("--node-labels=\nnext", "--node-labels=").count(),
            0
        );
        assert_eq!(max_pods("config:\n  maxPods: 30\n"), Some(30));
    }
}
