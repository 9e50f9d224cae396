use remuda_core::fleet::{MachineSpec, Settings};
use remuda_core::generation::{Generation, Pins};
use remuda_core::model::Effect;
use serde_json::{Value, json};

use super::*;

const OWN_LABELS: &str = "remuda.dev/fleet=shop,remuda.dev/generation=g1,remuda.dev/pool=web";

fn cluster(name: &str) -> EksCluster {
    EksCluster {
        name: name.to_owned(),
        endpoint: Some("https://api.test".to_owned()),
        certificate: Some("Q0E+/w==".to_owned()),
        service_cidr: Some("172.20.0.0/16".to_owned()),
        ..EksCluster::default()
    }
}

fn launch(os: Os, labels: &[(&str, &str)]) -> Launch {
    let spec = MachineSpec { os, max_pods: Some(110), ..MachineSpec::default() };
    let taints = vec![
        Taint { key: "x.io/team".into(), value: "ml".into(), effect: Effect::NoSchedule },
        Taint::bare("x.io/team", Effect::NoExecute),
    ];
    let labels = labels.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
    Launch {
        fleet: "shop".into(),
        pool: "web".into(),
        generation: Generation { name: "g1".into(), spec, pins: Pins::default() },
        settings: Settings { labels, taints, ..Settings::default() },
        shape: Default::default(),
        abilities: Default::default(),
        spans: Vec::new(),
    }
}

fn parsed(cluster: &EksCluster, launch: &Launch) -> Value {
    serde_saphyr::from_str(&user_data(cluster, launch).unwrap()).unwrap()
}

#[test]
fn a_node_config_keeps_awkward_values_as_text() {
    let launch = launch(Os::Al2023, &[("empty", ""), ("no", "null"), ("number", "1.30")]);
    for name in ["007", "true", "1e3", "a: #b\n\"c\" \\ 'd'"] {
        let expected = json!({
            "apiVersion": "node.eks.aws/v1alpha1",
            "kind": "NodeConfig",
            "spec": {
                "cluster": {
                    "name": name,
                    "apiServerEndpoint": "https://api.test",
                    "certificateAuthority": "Q0E+/w==",
                    "cidr": "172.20.0.0/16",
                },
                "kubelet": {
                    "config": {"maxPods": 110, "kubeReserved": {"memory": "1465Mi"}},
                    "flags": [
                        format!("--node-labels=empty=,no=null,number=1.30,{OWN_LABELS}"),
                        "--register-with-taints=x.io/team:NoExecute,x.io/team=ml:NoSchedule",
                    ],
                },
            },
        });
        assert_eq!(parsed(&cluster(name), &launch), expected);
    }
}

#[test]
fn what_the_cluster_lacks_is_left_out() {
    let bare = EksCluster { name: "shop".into(), ..EksCluster::default() };
    assert_eq!(parsed(&bare, &launch(Os::Al2023, &[]))["spec"]["cluster"], json!({"name": "shop"}));
}

#[test]
fn only_labels_that_a_kubelet_may_set_are_passed() {
    for key in ["tier", "notkubernetes.io/a", "node.kubernetes.io/a", "x.kubelet.kubernetes.io/a", names::ZONE] {
        assert!(kubelet_may_set(key), "{key}");
    }
    for key in ["node-role.kubernetes.io/web", "node-restriction.kubernetes.io/a", "kubernetes.io/a", "x.k8s.io/a"] {
        let flags = &parsed(&cluster("shop"), &launch(Os::Al2023, &[(key, "1")]))["spec"]["kubelet"]["flags"];
        assert_eq!(flags[0], format!("--node-labels={OWN_LABELS}"));
    }
}

#[test]
fn a_value_that_would_split_a_flag_is_refused() {
    for value in ["a,b=c", "a --v=9", "$(id)", "a\nb"] {
        let refusal = user_data(&cluster("shop"), &launch(Os::Al2, &[("key", value)]));
        assert!(matches!(refusal, Err(Fault::Fatal(_))), "{value}");
    }
}

#[test]
fn labels_give_way_to_the_size_limit_and_taints_do_not() {
    let keys = || (0..300).map(|n| format!("{n:060}"));
    let mut launch = launch(Os::Al2023, &[]);
    launch.settings.labels = keys().map(|key| (key, "x".to_owned())).collect();
    let flags = &parsed(&cluster("shop"), &launch)["spec"]["kubelet"]["flags"];
    assert_eq!(flags[0], format!("--node-labels={OWN_LABELS}"));

    launch.settings.taints = keys().map(|key| Taint::bare(&key, Effect::NoSchedule)).collect();
    assert!(user_data(&cluster("shop"), &launch).unwrap_err().to_string().contains("fewer taints"));
}

#[test]
fn bottlerocket_quotes_keys_and_groups_taints() {
    let expected = r#"[settings.kubernetes]
cluster-name = "shop"
api-server = "https://api.test"
cluster-certificate = "Q0E+/w=="
cluster-dns-ip = "172.20.0.10"
max-pods = 110
[settings.kubernetes.node-labels]
"remuda.dev/fleet" = "shop"
"remuda.dev/generation" = "g1"
"remuda.dev/pool" = "web"
[settings.kubernetes.node-taints]
"x.io/team" = [":NoExecute", "ml:NoSchedule"]
"#;
    assert_eq!(user_data(&cluster("shop"), &launch(Os::Bottlerocket, &[])).unwrap(), expected);
}

#[test]
#[cfg(unix)]
fn a_shell_reads_the_al2_arguments_back() {
    let name = "it's $HOME";
    let ipv6 = EksCluster { service_cidr: Some("fd00:1::/108".into()), ..cluster(name) };
    let script = user_data(&ipv6, &launch(Os::Al2, &[])).unwrap().replace("/etc/eks/bootstrap.sh", "printf '%s|'");
    let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
    let expected = format!(
        "{name}|--apiserver-endpoint|https://api.test|--b64-cluster-ca|Q0E+/w==|--dns-cluster-ip|fd00:1::a|\
         --service-ipv6-cidr|fd00:1::/108|--kubelet-extra-args|--node-labels={OWN_LABELS} \
         --register-with-taints=x.io/team:NoExecute,x.io/team=ml:NoSchedule --max-pods=110|\
         --ip-family|ipv6|--use-max-pods|false|"
    );
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
}

#[test]
fn windows_gets_a_powershell_block() {
    let script = user_data(&cluster("it's"), &launch(Os::Windows, &[])).unwrap();
    assert!(script.starts_with("<powershell>\n& ") && script.ends_with("</powershell>\n"));
    for part in ["-EKSClusterName 'it''s'", "-DNSClusterIP '172.20.0.10'", "-KubeletExtraArgs '--node-labels="] {
        assert!(script.contains(part), "{part} in {script}");
    }
}
