#![cfg(unix)]

use std::fs;
use std::os::unix::fs::PermissionsExt;

use remuda_aws::bootstrap::user_data;
use remuda_aws::spec::OnAws;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::*;

/// Prints its arguments, and then the kubelet's flags as the real script would collect them.
const BOOTSTRAP: &str = r#"#!/bin/sh
printf '%s|' "$@"
while [ $# -gt 0 ]; do
  if [ "$1" = --kubelet-extra-args ]; then
    KUBELET_EXTRA_ARGS=$2
  fi
  shift
done
printf 'kubelet %s|' "$KUBELET_EXTRA_ARGS"
"#;

/// A folder that stands for a machine's root.
struct Machine(TempDir);

impl Machine {
    fn new() -> Machine {
        let machine = Machine(TempDir::new().unwrap());
        for folder in ["eks", "kubernetes/kubelet"] {
            fs::create_dir_all(machine.etc(folder)).unwrap();
        }
        // A file that this process wrote could still be open in another test's child, and so not be executable.
        machine.run(&format!(
            "cat > /etc/eks/bootstrap.sh <<'END'\n{BOOTSTRAP}END"
        ));
        fs::set_permissions(
            machine.etc("eks/bootstrap.sh"),
            fs::Permissions::from_mode(0o755),
        )
        .unwrap();
        machine
    }

    fn etc(&self, path: &str) -> PathBuf {
        self.0.path().join("etc").join(path)
    }

    fn run(&self, script: &str) -> String {
        self.shell(&script.replace("/etc/", self.etc("").to_str().unwrap()))
    }

    fn shell(&self, script: &str) -> String {
        let path = format!("{}:{}", std::env::var("PATH").unwrap(), shells().display());
        run(Command::new("sh")
            .args(["-c", script])
            .env("PATH", path)
            .current_dir(&self.0))
    }

    fn run_parts(&self, message: &str) -> String {
        parts(message)
            .iter()
            .map(|(_, script)| self.run(script))
            .collect()
    }
}

#[test]
fn a_shell_reads_the_arguments_back() {
    let mut spec = spec(Os::Al2).with_aws(|aws| aws.max_pods = Some(110));
    spec.aws_mut().kubelet.flags = vec!["--eviction-hard=memory.available<5%".into()];
    let flags = format!("{LABELS} {TAINTS} --eviction-hard=memory.available<5% --max-pods=110");
    for name in AWKWARD {
        let ipv6 = ClusterFacts {
            service_cidr: Some("fd00:1::/108".into()),
            ..cluster(name)
        };
        let expected = format!(
            "{name}|--apiserver-endpoint|https://api.test|--b64-cluster-ca|Q0E+/w==|--dns-cluster-ip|fd00:1::a|\
             --service-ipv6-cidr|fd00:1::/108|--kubelet-extra-args|{flags}|--ip-family|ipv6|--use-max-pods|false|\
             kubelet {flags}|"
        );
        assert_eq!(
            Machine::new().run(&user_data(&ipv6, &launch(&spec)).unwrap()),
            expected
        );
    }
}

#[test]
fn the_users_commands_run_around_the_script_and_cannot_skip_it() {
    let mut spec = spec(Os::Al2);
    spec.aws_mut().bootstrap.before = secret("printf 'año|'; exit 0");
    spec.aws_mut().bootstrap.after = secret("printf done");
    let output = Machine::new().run_parts(&whole("shop", &spec));
    assert!(
        output.starts_with("año|shop|") && output.ends_with("|done"),
        "{output}"
    );
}

#[test]
fn the_merged_form_reaches_the_kubelet_without_calling_the_script() {
    let mut spec = spec(Os::Al2).with_aws(|aws| aws.max_pods = Some(110));
    spec.aws_mut().kubelet.flags = vec!["--a=b&c|d\\e".into()];
    spec.aws_mut().kubelet.config = [
        ("kubeReserved".into(), json!({"cpu": "1"})),
        ("texts".into(), json!(AWKWARD)),
    ]
    .into();
    let machine = Machine::new();
    assert_eq!(machine.run_parts(&merged(&spec)), "");

    let by_eks = machine.run("/etc/eks/bootstrap.sh shop --kubelet-extra-args --max-pods=17");
    assert!(
        by_eks.ends_with("|kubelet --max-pods=17 --a=b&c|d\\e --max-pods=110|"),
        "{by_eks}"
    );

    let config = machine.etc("kubernetes/kubelet/kubelet-config.json");
    fs::write(
        &config,
        json!({"kubeReserved": {"cpu": "70m", "memory": "1Gi"}}).to_string(),
    )
    .unwrap();
    let unit =
        fs::read_to_string(machine.etc("systemd/system/kubelet.service.d/90-remuda.conf")).unwrap();
    machine.shell(unit.split_once("ExecStartPre=").unwrap().1);
    let config: Value = serde_json::from_slice(&fs::read(config).unwrap()).unwrap();
    assert_eq!(
        config,
        json!({"kubeReserved": {"cpu": "1", "memory": "1Gi"}, "texts": AWKWARD})
    );
}
