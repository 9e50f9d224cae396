//! Each format, read back by a real parser or interpreter.

mod al2;
mod al2023;
mod bottlerocket;
mod inherited;
mod limits;
mod windows;

use remuda_aws::Aws;
use remuda_provider::Generations;
use std::path::PathBuf;
use std::process::Command;

use remuda_aws::bootstrap::ClusterFacts;
use remuda_aws::spec::OnAws;
use remuda_aws::spec::Os;
use remuda_model::api::{Effect, Taint};
use remuda_model::cloud::{Launch, LookUp};
use remuda_model::fleet::{Confidential, MachineSpec, Settings};
use remuda_model::generation::{Generation, Pins};

/// Text that some format would take for something else.
const AWKWARD: [&str; 5] = [
    "007",
    "true",
    "1e3",
    "a: #b \"c\" \\ 'd' $HOME `id` $(id) %s",
    "it\u{2019}s año\n[x]",
];
/// The flags of [`launch`].
const LABELS: &str = "--node-labels=empty=,no=null,number=1.30,\
                      remuda.dev/fleet=shop,remuda.dev/generation=g1,remuda.dev/pool=web";
const TAINTS: &str = "--register-with-taints=x.io/team:NoExecute,x.io/team=ml:NoSchedule";

fn cluster(name: &str) -> ClusterFacts {
    ClusterFacts {
        name: name.to_owned(),
        endpoint: Some("https://api.test".to_owned()),
        certificate: Some("Q0E+/w==".to_owned()),
        service_cidr: Some("172.20.0.0/16".to_owned()),
    }
}

fn spec(os: Os) -> MachineSpec {
    MachineSpec {
        backend: "asg".into(),
        ..MachineSpec::default()
    }
    .with_aws(|aws| aws.os = os)
}

fn launch(spec: &MachineSpec) -> Launch {
    let taints = vec![
        Taint {
            key: "x.io/team".into(),
            value: "ml".into(),
            effect: Effect::NoSchedule,
        },
        Taint::bare("x.io/team", Effect::NoExecute),
    ];
    let labels = [("empty", ""), ("no", "null"), ("number", "1.30")]
        .map(|(key, value)| (key.into(), value.into()));
    let settings = Settings {
        labels: labels.into(),
        taints,
        ..Settings::default()
    };
    let generation = Generation {
        name: "g1".into(),
        spec: spec.clone(),
        pins: Pins::default(),
    };
    Aws::OFFLINE.launch(
        "shop",
        &"web".into(),
        generation,
        settings,
        &LookUp::default(),
    )
}

fn whole(name: &str, spec: &MachineSpec) -> String {
    remuda_aws::bootstrap::user_data(&cluster(name), &launch(spec)).unwrap()
}

fn merged(spec: &MachineSpec) -> String {
    remuda_aws::bootstrap::additions(spec).unwrap().unwrap()
}

fn secret(text: &str) -> Option<Confidential> {
    Some(Confidential::new(text))
}

/// The type and the decoded body of each part of a multipart message.
fn parts(message: &str) -> Vec<(String, String)> {
    let mail = mailparse::parse_mail(message.as_bytes()).unwrap();
    assert_eq!(mail.ctype.mimetype, "multipart/mixed");
    let read = |part: &mailparse::ParsedMail| {
        (
            part.ctype.mimetype.clone(),
            String::from_utf8(part.get_body_raw().unwrap()).unwrap(),
        )
    };
    mail.subparts.iter().map(read).collect()
}

/// The folder that holds `pwsh` and `jq`. The testbed's crate knows it too, but takes minutes to build.
fn shells() -> PathBuf {
    let installed = std::env::var("REMUDA_TESTBED")
        .ok()
        .filter(|text| !text.is_empty())
        .unwrap_or(".testbed".into());
    let folder = PathBuf::from_iter([
        env!("CARGO_MANIFEST_DIR"),
        "../../..",
        &installed,
        "shells/bin",
    ]);
    assert!(
        folder.is_dir(),
        "{} is missing. Run scripts/install-testbed.",
        folder.display()
    );
    folder
}

#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}
