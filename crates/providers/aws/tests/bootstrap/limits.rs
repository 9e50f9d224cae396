//! What does not fit, and what an OS cannot do.

use remuda_aws::bootstrap::{Part, additions, check, user_data};
use remuda_aws::spec::OnAws;
use serde_json::json;

use crate::*;

const EVERY_OS: [Os; 4] = [Os::Al2023, Os::Al2, Os::Bottlerocket, Os::Windows];

#[test]
fn a_plain_spec_adds_nothing_to_eks() {
    assert_eq!(
        EVERY_OS.map(|os| additions(&spec(os))),
        [const { Ok(None) }; 4]
    );
}

#[test]
fn only_labels_that_a_kubelet_may_set_are_passed() {
    let passed = [
        "tier",
        "notkubernetes.io/a",
        "node.kubernetes.io/a",
        "x.kubelet.kubernetes.io/a",
    ];
    let held = [
        "node-role.kubernetes.io/web",
        "node-restriction.kubernetes.io/a",
        "kubernetes.io/a",
        "x.k8s.io/a",
    ];
    for (os, key) in EVERY_OS
        .into_iter()
        .flat_map(|os| passed.iter().chain(&held).map(move |key| (os, key)))
    {
        let mut launch = launch(&spec(os));
        launch
            .settings
            .labels
            .insert((*key).to_owned(), "1".to_owned());
        assert_eq!(
            user_data(&cluster("shop"), &launch).unwrap().contains(key),
            passed.contains(key),
            "{key}"
        );
    }
}

#[test]
fn a_value_that_would_split_a_flag_is_refused() {
    for value in ["a,b=c", "a --v=9", "$(id)", "a\nb"] {
        let mut launch = launch(&spec(Os::Al2));
        launch
            .settings
            .labels
            .insert("key".to_owned(), value.to_owned());
        assert_eq!(
            user_data(&cluster("shop"), &launch).unwrap_err().part,
            Part::Registration
        );
    }
}

#[test]
fn labels_give_way_to_the_size_limit_and_taints_do_not() {
    let keys = || (0..300).map(|n| format!("{n:060}"));
    for os in EVERY_OS {
        let mut launch = launch(&spec(os));
        launch.settings.labels = keys().map(|key| (key, "x".to_owned())).collect();
        let text = user_data(&cluster("shop"), &launch).unwrap();
        assert!(
            text.contains("remuda.dev/generation") && !text.contains("0000"),
            "{text}"
        );
        launch.settings.taints = keys()
            .map(|key| Taint::bare(&key, Effect::NoSchedule))
            .collect();
        assert_eq!(
            user_data(&cluster("shop"), &launch).unwrap_err().part,
            Part::Size
        );
        assert_eq!(check(&spec(os), &launch.settings)[0].part, Part::Size);
    }
}

#[test]
fn text_that_is_only_on_record_is_not_left_out_silently() {
    let mut spec = spec(Os::Al2023);
    spec.aws_mut().bootstrap.before = serde_json::from_value(json!(secret("echo"))).unwrap();
    assert!(additions(&spec).is_err() && user_data(&cluster("shop"), &launch(&spec)).is_err());
}

#[test]
fn each_os_refuses_what_it_would_ignore() {
    use Part::*;
    let config = || Config("featureGates".into());
    for (os, backend, expected) in [
        (Os::Al2023, "asg", vec![After, Settings]),
        (Os::Al2, "asg", vec![Settings]),
        (Os::Al2, "eks", vec![After, Settings]),
        (
            Os::Bottlerocket,
            "asg",
            vec![Before, After, Flags, config(), Settings],
        ),
        (Os::Windows, "asg", vec![Before, Settings, config()]),
        (
            Os::Windows,
            "eks",
            vec![Before, Settings, config(), After, Flags, MaxPods],
        ),
    ] {
        let mut spec = MachineSpec {
            backend: backend.into(),
            ..spec(os)
        }
        .with_aws(|aws| aws.max_pods = Some(9));
        spec.aws_mut().kubelet.flags = vec!["--v=2".into()];
        spec.aws_mut().kubelet.config = [("featureGates".into(), json!({"A": true}))].into();
        spec.aws_mut().bootstrap.before = secret("hunter2 </PowerShell>");
        spec.aws_mut().bootstrap.after = secret("hunter2");
        spec.aws_mut().bootstrap.settings = secret("# fine\nhunter2: [");
        let found = check(&spec, &Default::default());
        assert!(!format!("{found:?}").contains("hunter2"));
        assert_eq!(
            Vec::from_iter(found.into_iter().map(|refusal| refusal.part)),
            expected,
            "{os:?} on {backend}"
        );
    }
}
