//! Each OS's own format. Every value is quoted, and one that the cluster lacks is left out.

use super::Bootstrap;

/// Amazon Linux 2023: a NodeConfig for nodeadm.
pub fn node_config(bootstrap: &Bootstrap) -> String {
    let cluster = bootstrap.cluster;
    let mut lines = lines(["---", "apiVersion: node.eks.aws/v1alpha1", "kind: NodeConfig", "spec:", "  cluster:"]);
    let facts = stated([
        ("name", Some(&cluster.name)),
        ("apiServerEndpoint", cluster.endpoint.as_ref()),
        ("certificateAuthority", cluster.certificate.as_ref()),
        ("cidr", cluster.service_cidr.as_ref()),
    ]);
    lines.extend(facts.map(|(key, value)| format!("    {key}: {}", double_quoted(value))));
    lines.push("  kubelet:".to_owned());
    if let Some(count) = bootstrap.max_pods {
        // nodeadm would reserve memory for its own pod limit, not for this one.
        let reserved = remuda_catalog::reserved_memory_mib(count);
        lines.push(format!("    config:\n      maxPods: {count}\n      kubeReserved:\n        memory: {reserved}Mi"));
    }
    lines.push("    flags:".to_owned());
    lines.extend(bootstrap.registration_flags().iter().map(|flag| format!("      - {}", double_quoted(flag))));
    lines.join("\n") + "\n"
}

/// Bottlerocket: settings in TOML.
pub fn bottlerocket(bootstrap: &Bootstrap) -> String {
    let (cluster, dns) = (bootstrap.cluster, bootstrap.dns_address());
    let mut lines = lines(["[settings.kubernetes]"]);
    let facts = stated([
        ("cluster-name", Some(&cluster.name)),
        ("api-server", cluster.endpoint.as_ref()),
        ("cluster-certificate", cluster.certificate.as_ref()),
        ("cluster-dns-ip", dns.as_ref()),
    ]);
    lines.extend(facts.map(|(key, value)| format!("{key} = {}", double_quoted(value))));
    lines.extend(bootstrap.max_pods.map(|count| format!("max-pods = {count}")));
    lines.push("[settings.kubernetes.node-labels]".to_owned());
    let labels = bootstrap.labels.iter();
    lines.extend(labels.map(|(key, value)| format!("{} = {}", double_quoted(key), double_quoted(value))));
    if !bootstrap.taints.is_empty() {
        lines.push("[settings.kubernetes.node-taints]".to_owned());
    }
    for taints in bootstrap.taints.chunk_by(|a, b| a.key == b.key) {
        let values: Vec<_> = taints.iter().map(|it| double_quoted(&format!("{}:{:?}", it.value, it.effect))).collect();
        lines.push(format!("{} = [{}]", double_quoted(&taints[0].key), values.join(", ")));
    }
    lines.join("\n") + "\n"
}

/// Amazon Linux 2: a call of its bootstrap script.
pub fn al2(bootstrap: &Bootstrap) -> String {
    let (cluster, dns, kubelet) = (bootstrap.cluster, bootstrap.dns_address(), bootstrap.kubelet_arguments());
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let mut words = vec![format!("/etc/eks/bootstrap.sh {}", quoted(&cluster.name))];
    let options = stated([
        ("--apiserver-endpoint", cluster.endpoint.as_ref()),
        ("--b64-cluster-ca", cluster.certificate.as_ref()),
        ("--dns-cluster-ip", dns.as_ref()),
        ("--service-ipv6-cidr", cluster.service_cidr.as_ref().filter(|_| cluster.is_ipv6())),
        ("--kubelet-extra-args", Some(&kubelet)),
    ]);
    words.extend(options.map(|(option, value)| format!("{option} {}", quoted(value))));
    words.extend(cluster.is_ipv6().then(|| "--ip-family ipv6".to_owned()));
    words.extend(bootstrap.max_pods.map(|_| "--use-max-pods false".to_owned()));
    format!("#!/bin/bash\nset -eu\n{}\n", words.join(" \\\n  "))
}

/// Windows: a call of its bootstrap script.
pub fn windows(bootstrap: &Bootstrap) -> String {
    let (cluster, dns, kubelet) = (bootstrap.cluster, bootstrap.dns_address(), bootstrap.kubelet_arguments());
    let options = stated([
        ("-EKSClusterName", Some(&cluster.name)),
        ("-APIServerEndpoint", cluster.endpoint.as_ref()),
        ("-Base64ClusterCA", cluster.certificate.as_ref()),
        ("-ServiceCIDR", cluster.service_cidr.as_ref()),
        ("-DNSClusterIP", dns.as_ref()),
        ("-KubeletExtraArgs", Some(&kubelet)),
    ]);
    let options: String = options.map(|(option, value)| format!(" {option} '{}'", value.replace('\'', "''"))).collect();
    let script = r#"& "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1""#;
    format!("<powershell>\n{script}{options} 3>&1 4>&1 5>&1 6>&1\n</powershell>\n")
}

fn lines<const N: usize>(fixed: [&str; N]) -> Vec<String> {
    fixed.map(str::to_owned).into()
}

fn stated<'a, const N: usize>(pairs: [(&'a str, Option<&'a String>); N]) -> impl Iterator<Item = (&'a str, &'a str)> {
    pairs.into_iter().filter_map(|(key, value)| Some((key, value?.as_str())))
}

/// A JSON string is a string in YAML and TOML too, and is never folded over lines.
fn double_quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
