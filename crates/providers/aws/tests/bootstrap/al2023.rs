use remuda_aws::bootstrap::{ClusterFacts, user_data};
use remuda_aws::spec::OnAws;
use remuda_aws::spec::Os;
use serde_json::{Value, json};

use crate::*;

const SETTINGS: &str =
    "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {instance: {localStorage: {}}}";

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

#[test]
fn a_node_config_keeps_awkward_values_as_text() {
    for text in AWKWARD {
        let mut spec = spec(Os::Al2023).with_aws(|aws| aws.max_pods = Some(110));
        spec.aws_mut().kubelet.config = [
            ("clusterDomain".into(), json!(text)),
            ("kubeReserved".into(), json!({"cpu": "1"})),
        ]
        .into();
        spec.aws_mut().kubelet.flags = vec!["--v=2".into()];
        let expected = json!({
            "apiVersion": "node.eks.aws/v1alpha1",
            "kind": "NodeConfig",
            "spec": {
                "cluster": {
                    "name": text,
                    "apiServerEndpoint": "https://api.test",
                    "certificateAuthority": "Q0E+/w==",
                    "cidr": "172.20.0.0/16",
                },
                "kubelet": {
                    "config": {"clusterDomain": text, "maxPods": 110, "kubeReserved": {"cpu": "1", "memory": "1465Mi"}},
                    "flags": [LABELS, TAINTS, "--v=2"],
                },
            },
        });
        assert_eq!(yaml(&whole(text, &spec)), expected);
    }
}

#[test]
fn what_the_cluster_lacks_is_left_out() {
    let bare = ClusterFacts {
        name: "shop".into(),
        ..ClusterFacts::default()
    };
    assert_eq!(
        yaml(&user_data(&bare, &launch(&spec(Os::Al2023))).unwrap())["spec"]["cluster"],
        json!({"name": "shop"})
    );
}

#[test]
fn additions_are_parts_that_come_after_remudas_own() {
    let mut spec = spec(Os::Al2023);
    spec.aws_mut().bootstrap.settings = secret(SETTINGS);
    spec.aws_mut().bootstrap.before = secret("echo año");
    // An earlier message, boundary and all, is only text within the next.
    let nested = format!("cat <<'END'\n{}END", whole("shop", &spec));
    for (before, kind, start) in [
        ("echo año 日本", "text/x-shellscript", "#!/bin/bash\n"),
        (&nested, "text/x-shellscript", "#!/bin/bash\n"),
        ("#!/usr/bin/python3\nprint(1)", "text/x-shellscript", ""),
        ("#cloud-config\npackages: [git]", "text/cloud-config", ""),
    ] {
        spec.aws_mut().bootstrap.before = secret(before);
        let message = whole("shop", &spec);
        let [own, settings, script] = &parts(&message)[..] else {
            panic!("{message}")
        };
        assert!(message.is_ascii());
        assert_eq!(
            [&own.0, &settings.0, &script.0],
            ["application/node.eks.aws", "application/node.eks.aws", kind]
        );
        assert_eq!(yaml(&own.1)["spec"]["cluster"]["name"], "shop");
        assert_eq!(yaml(&settings.1), yaml(SETTINGS));
        assert_eq!(script.1.trim_end(), format!("{start}{before}"));
    }
}

#[test]
fn the_merged_form_is_multipart_and_names_no_cluster() {
    let mut spec = spec(Os::Al2023);
    spec.aws_mut().kubelet.flags = vec!["--v=2".into()];
    let [(kind, body)] = &parts(&merged(&spec))[..] else {
        panic!()
    };
    assert_eq!(
        (kind.as_str(), &yaml(body)["spec"]),
        (
            "application/node.eks.aws",
            &json!({"kubelet": {"flags": ["--v=2"]}})
        )
    );
}
