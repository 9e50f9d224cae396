//! What Windows needs is offered, fixed, and restored when EKS undoes it.

use remuda_testbed::object::text;
use remuda_testbed::{JoinerOptions, Kind, KubeletOptions};
use serde_json::json;

use crate::site::{APPLY, Site, pool};

const AWS_AUTH: &str = "kube-system/aws-auth";
const PROXY: &str = "eks:kube-proxy-windows";
const BEFORE: &str = "# Ask ops first.
- rolearn: arn:aws:iam::123456789012:role/admin
  groups: [system:masters]
- rolearn: arn:aws:iam::123456789012:role/win
  username: system:node:{{EC2PrivateDNSName}}
  groups:
  - system:bootstrappers
  - system:nodes
";

#[test]
fn prerequisites_are_offered_fixed_and_restored() {
    let (site, seeded) = Site::start(KubeletOptions::default(), JoinerOptions::default());
    let front = site.front.as_ref().unwrap();
    let api = site.api();
    front.set_authentication_mode("CONFIG_MAP");
    site.aws.seed_node_role("win");
    site.aws.seed_node_role("eks-cluster");
    let metadata = json!({"namespace": "kube-system", "name": "aws-auth"});
    api.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"mapRoles": BEFORE}}));
    let roles =
        || text(&api.get(Kind::CONFIG_MAP, AWS_AUTH).unwrap()["data"]["mapRoles"]).to_owned();

    let mut linux = pool(&seeded, "ec2", 1);
    let mut windows = json!({
        "name": "windows", "backend": "eks", "size": 1, "instanceTypes": ["m6i.xlarge"],
        "amiType": "WINDOWS_CORE_2022_x86_64", "nodeRole": "win",
    });
    linux["zones"] = json!(["eu-west-1a"]);
    windows["zones"] = json!(["eu-west-1a"]);
    site.write(&[&linux, &windows]);
    front.enforce(&site.run("render iam -f fleet.json").exits(0).json());
    let plan = site.run("plan -f fleet.json").exits(0).stdout;
    for offered in [
        "role shop-nodes",
        PROXY,
        "enable-windows-ipam",
        "AmazonEKSVPCResourceController",
    ] {
        assert!(plan.contains(offered), "{offered} is not in:\n{plan}");
    }
    assert_eq!((roles(), front.writes()), (BEFORE.to_owned(), vec![]));

    // As EKS has been seen to, it puts back a mapping without the Windows group.
    let eks = api.clone();
    front.after("CreateNodegroup", move || {
        let fixed =
            text(&eks.get(Kind::CONFIG_MAP, AWS_AUTH).unwrap()["data"]["mapRoles"]).to_owned();
        eks.patch(
            Kind::CONFIG_MAP,
            AWS_AUTH,
            &json!({"data": {"mapRoles": fixed.replace(&format!("  - {PROXY}\n"), "")}}),
        );
    });
    let applied = site.run(APPLY).exits(0);
    let mapped = applied
        .events("mended")
        .into_iter()
        .filter(|event| event.to_string().contains("role win in aws-auth"));
    assert_eq!(mapped.count(), 2);
    assert!(roles().starts_with(&format!(
        "{BEFORE}  - {PROXY}\n- rolearn: arn:aws:iam::123456789012:role/shop-nodes\n"
    )));
    assert_eq!(
        api.get(Kind::CONFIG_MAP, "kube-system/amazon-vpc-cni")
            .unwrap()["data"]["enable-windows-ipam"],
        "true"
    );
    site.assert_settled(2);

    // With no group to change, a lost mapping is still a pending change.
    api.patch(
        Kind::CONFIG_MAP,
        AWS_AUTH,
        &json!({"data": {"mapRoles": BEFORE}}),
    );
    site.run("plan -f fleet.json --exit-code").exits(4);
    site.run(APPLY).exits(0);
    assert!(roles().contains(PROXY) && roles().contains("role/shop-nodes"));
    assert_eq!(front.denied(), [""; 0]);
}
