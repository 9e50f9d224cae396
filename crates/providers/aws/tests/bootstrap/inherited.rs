use remuda_aws::bootstrap::{Inherited, additions_with, user_data_with};
use remuda_aws::spec::OnAws;

use super::*;

const AL2: &str = "#!/bin/bash\nset -ex\necho hardened\nID=i-1\n/etc/eks/bootstrap.sh shop --container-runtime containerd \\\n \
                   --kubelet-extra-args '--node-labels=old=yes,id='\"$ID\"' --v=2'\necho after\n";
const NODE_CONFIG: &str = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  cluster: {name: shop, cidr: x}\n  \
                           kubelet:\n    flags: ['--node-labels=old=yes', '--register-with-taints=a=b:NoSchedule']\n";

fn carried(text: &str, spec: &MachineSpec) -> Result<String, String> {
    user_data_with(
        &cluster("shop"),
        &launch(spec),
        &Inherited::read(text.as_bytes()),
    )
    .map_err(|error| error.message)
}

fn multipart(parts: &[(&str, &str)]) -> String {
    let parts = String::from_iter(
        parts
            .iter()
            .map(|(kind, body)| format!("--//\nContent-Type: {kind}\n\n{body}\n")),
    );
    format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n{parts}--//--\n")
}

/// What a script prints, with a bootstrap.sh that prints its arguments.
fn output(script: &str) -> Vec<String> {
    let script = script
        .replace("set -ex", "set -e")
        .replace("/etc/eks/bootstrap.sh", "printf '%s\\n'");
    run(Command::new("bash").args(["-c", &script]))
        .lines()
        .map(str::to_owned)
        .collect()
}

#[test]
fn what_only_joins_leaves_nothing_to_carry_to_any_os() {
    let call = "#!/bin/bash\nset -e\nB64_CLUSTER_CA=x\n/etc/eks/bootstrap.sh shop --b64-cluster-ca $B64_CLUSTER_CA \
                --kubelet-extra-args '--node-labels=old=yes --register-with-taints=a=b:NoSchedule'";
    let toml = "[settings.kubernetes]\ncluster-name = 'shop'\nnode-labels = {old = 'yes'}\nnode-taints = {a = ['b:NoSchedule']}";
    for (text, os) in [
        (call, Os::Al2),
        (NODE_CONFIG, Os::Al2023),
        (toml, Os::Bottlerocket),
    ] {
        let read = Inherited::read(text.as_bytes());
        assert!(read.is_empty() && read.os() == Some(os), "{text}");
        assert_eq!(
            [&read.labels[..], &read.taints].concat(),
            ["old=yes", "a=b:NoSchedule"]
        );
        assert_eq!(
            carried(text, &spec(Os::Windows)).unwrap(),
            whole("shop", &spec(Os::Windows))
        );
    }
}

#[test]
fn a_chosen_dns_address_is_more_than_joining_and_the_clusters_own_facts_are_not() {
    let only_joins = |options: &str| {
        Inherited::read(format!("#!/bin/bash\n/etc/eks/bootstrap.sh shop {options}").as_bytes())
            .is_empty()
    };
    assert!(only_joins(
        "--dns-cluster-ip 172.20.0.10 --ip-family ipv4 --service-ipv4-cidr 172.20.0.0/16"
    ));
    assert!(
        !only_joins("--dns-cluster-ip 169.254.20.10")
            && !only_joins("--dns-cluster-ip 172.20.0.53")
    );
}

#[test]
fn a_call_of_bootstrap_sh_keeps_its_place_and_options_and_gets_the_pools_flags() {
    let [(_, script)] = &parts(&carried(AL2, &spec(Os::Al2)).unwrap())[..] else {
        panic!("it joins once")
    };
    let flags = format!("{TAINTS} {LABELS},id=i-1 --v=2");
    assert_eq!(
        output(script),
        [
            "hardened",
            "shop",
            "--container-runtime",
            "containerd",
            "--kubelet-extra-args",
            &flags,
            "after"
        ]
    );

    let bare = "#!/bin/bash\necho hardened\n/etc/eks/bootstrap.sh shop\n";
    let script = &parts(&carried(bare, &spec(Os::Al2)).unwrap())[0].1;
    assert_eq!(
        output(script),
        [
            "hardened",
            "--kubelet-extra-args",
            &format!("{LABELS} {TAINTS}"),
            "shop"
        ]
    );
}

#[test]
fn parts_come_before_remudas_own_and_lose_their_labels_and_taints() {
    let config = format!("{NODE_CONFIG}    config: {{maxPods: 17}}\n");
    let text = multipart(&[
        ("application/node.eks.aws", &config),
        ("text/x-shellscript", "#!/bin/sh\necho año"),
        ("text/cloud-config", "packages: [jq]"),
    ]);
    let all = parts(&carried(&text, &spec(Os::Al2023)).unwrap());
    let theirs: serde_json::Value = serde_saphyr::from_str(&all[0].1).unwrap();
    assert_eq!(
        theirs["spec"],
        serde_json::json!({"kubelet": {"config": {"maxPods": 17}}})
    );
    assert_eq!(
        [all[1].1.trim(), &all[2].0, all[2].1.trim()],
        ["#!/bin/sh\necho año", "text/cloud-config", "packages: [jq]"]
    );
    assert!(all.len() == 4 && all[3].1.contains(LABELS) && all[3].1.contains(TAINTS));

    let merged = additions_with(&spec(Os::Al2023), &Inherited::read(text.as_bytes()))
        .unwrap()
        .unwrap();
    assert_eq!(parts(&merged), all[..3]);
}

#[test]
fn commands_that_the_pool_states_run_once() {
    let mut spec = spec(Os::Al2023);
    spec.aws_mut().bootstrap.before = secret("echo one\necho two");
    assert_eq!(
        carried("#!/bin/bash\necho two\n", &spec).unwrap(),
        whole("shop", &spec)
    );
    assert!(
        carried("#!/bin/bash\necho tw\n", &spec)
            .unwrap()
            .contains("echo tw\n")
    );
}

#[test]
fn bottlerockets_settings_lie_under_the_pools() {
    let text = "[settings.kubernetes]\ncluster-dns-ip = '169.254.20.10'\nmax-pods = 9\nnode-labels = {old = 'yes'}\n\
                [settings.kernel]\nlockdown = 'integrity'";
    let spec = spec(Os::Bottlerocket).with_aws(|aws| aws.max_pods = Some(30));
    let all: toml::Table = carried(text, &spec).unwrap().parse().unwrap();
    let kubernetes = &all["settings"]["kubernetes"];
    assert_eq!(
        all["settings"]["kernel"]["lockdown"].as_str(),
        Some("integrity")
    );
    assert_eq!(
        (
            kubernetes["cluster-dns-ip"].as_str(),
            kubernetes["max-pods"].as_integer()
        ),
        (Some("169.254.20.10"), Some(30))
    );
    assert!(
        kubernetes["node-labels"].get("old").is_none()
            && kubernetes["node-labels"].get("remuda.dev/pool").is_some()
    );
}

#[test]
fn powershell_joins_once() {
    let text = "<powershell>\nSet-Thing\n& $Script -EKSClusterName shop -KubeletExtraArgs \"--node-labels=old=yes\"\n</powershell>";
    let expected = format!(
        "<powershell>\nSet-Thing\n& $Script -EKSClusterName shop -KubeletExtraArgs \"{TAINTS} {LABELS}\"\n</powershell>\n"
    );
    assert_eq!(carried(text, &spec(Os::Windows)).unwrap(), expected);
    let early = carried("<powershell>Set-Thing</powershell>", &spec(Os::Windows)).unwrap();
    assert_eq!(
        early.replace("Set-Thing\n\n", ""),
        whole("shop", &spec(Os::Windows))
    );
}

#[test]
fn what_cannot_be_carried_safely_is_refused_and_not_quoted() {
    let at = |version: &str| MachineSpec {
        kubernetes_version: Some(version.into()),
        ..spec(Os::Al2023)
    };
    let download = "#!/bin/sh\ncurl https://10.1.20.3/hunter2/v1.33.2/kubelet";
    assert!(carried(download, &at("1.33")).is_ok());
    let long = format!("#!/bin/sh\necho {}", "hunter2".repeat(2400));
    for (text, spec, why) in [
        (download, at("1.34"), "another Kubernetes version"),
        (AL2, spec(Os::Al2023), "bootstrap.sh"),
        (
            "#!/bin/sh\necho hunter2",
            spec(Os::Bottlerocket),
            "another OS",
        ),
        (
            "#!/bin/sh\n/etc/eks/bootstrap.sh shop --kubelet-extra-args $hunter2",
            spec(Os::Al2),
            "cannot give",
        ),
        (
            "#!/bin/sh\nhunter2 --node-labels=a=b",
            spec(Os::Al2023),
            "cannot give",
        ),
        (
            "#cloud-config\nruncmd: ['/etc/eks/bootstrap.sh hunter2']",
            spec(Os::Al2),
            "cannot give",
        ),
        (
            "<powershell>hunter2</powershell><persist>true</persist>",
            spec(Os::Windows),
            "cannot take apart",
        ),
        (&long, spec(Os::Al2023), "there is room for"),
    ] {
        let message = carried(text, &spec).unwrap_err();
        assert!(
            message.contains(why) && !message.contains("hunter2"),
            "{text}: {message}"
        );
    }
    let refusal = |spec, bytes: &[u8]| {
        additions_with(&spec, &Inherited::read(bytes))
            .unwrap_err()
            .message
    };
    assert!(refusal(spec(Os::Al2), AL2.as_bytes()).contains("EKS does itself"));
    assert!(refusal(spec(Os::Al2), &[0x1f, 0x8b, 8, 0]).contains("compressed"));
}

#[test]
fn no_cut_of_a_script_panics() {
    let text = format!(
        "{AL2} --node-labels \"é,--node-labels=,\" --register-with-taints=--register-with-taints="
    );
    for (end, _) in text.char_indices() {
        let result = carried(&text[..end], &spec(Os::Al2));
        assert!(
            result.is_err()
                || result
                    .is_ok_and(|result| result.contains("remuda.dev/pool=web")
                        || result.contains("base64")),
            "{end}"
        );
    }
}
