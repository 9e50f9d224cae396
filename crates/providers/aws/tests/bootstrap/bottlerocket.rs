use remuda_aws::spec::OnAws;
use serde_json::{Value, json};

use crate::*;

fn settings(text: &str) -> Value {
    toml::from_str::<Value>(text).unwrap()["settings"].take()
}

#[test]
fn awkward_keys_and_values_stay_text() {
    for name in AWKWARD {
        let expected = json!({"kubernetes": {
            "cluster-name": name,
            "api-server": "https://api.test",
            "cluster-certificate": "Q0E+/w==",
            "cluster-dns-ip": "172.20.0.10",
            "node-labels": {
                "empty": "", "no": "null", "number": "1.30",
                "remuda.dev/fleet": "shop", "remuda.dev/generation": "g1", "remuda.dev/pool": "web",
            },
            "node-taints": {"x.io/team": [":NoExecute", "ml:NoSchedule"]},
        }});
        assert_eq!(settings(&whole(name, &spec(Os::Bottlerocket))), expected);
    }
}

#[test]
fn the_users_settings_merge_over_remudas_in_both_forms() {
    let mut spec = spec(Os::Bottlerocket).with_aws(|aws| aws.max_pods = Some(110));
    spec.aws_mut().kubelet.config = [
        ("evictionHard".into(), json!({"memory.available": "5%"})),
        ("registryPullQPS".into(), json!(9)),
    ]
    .into();
    spec.aws_mut().bootstrap.settings =
        secret("[settings]\nmotd = 'hi'\n[settings.kubernetes]\nregistry-qps = 20");
    let kubernetes =
        json!({"max-pods": 110, "eviction-hard": {"memory.available": "5%"}, "registry-qps": 20});
    assert_eq!(
        settings(&merged(&spec)),
        json!({"motd": "hi", "kubernetes": kubernetes})
    );
    let all = settings(&whole("shop", &spec));
    assert_eq!(
        json!([
            all["kubernetes"]["cluster-name"],
            all["kubernetes"]["registry-qps"]
        ]),
        json!(["shop", 20])
    );
}

#[test]
fn what_eks_merges_has_no_header_with_a_quoted_key() {
    let written = "[settings.host-containers.\"a.b\"]\nenabled = true\n[settings.host-containers.\"a.b\".more]\nx = 1\n\
                   [[settings.container-registry.mirrors]]\nregistry = 'docker.io'\n\
                   [settings.kernel.sysctl]\n\"vm.max_map_count\" = '9'";
    let mut spec = spec(Os::Bottlerocket);
    spec.aws_mut().bootstrap.settings = secret(written);
    let text = merged(&spec);
    assert!(
        text.lines()
            .all(|line| !line.starts_with('[') || !line.contains(['"', '\''])),
        "{text}"
    );
    assert_eq!(settings(&text), settings(written));
}
