//! Pastes fixes into a shell, whose kubectl only asks the API server whether it would accept them.

use std::collections::BTreeSet;
use std::process::Command;

use remuda_testbed::ControlPlane;
use remuda_testbed::object::text;

use crate::predict::Prediction;

const DRY_KUBECTL: &str = r#"kubectl() {
    case " $* " in
        *" get "* | *" describe "*) "$KUBECTL" "$@" ;;
        *) "$KUBECTL" "$@" --dry-run=server ;;
    esac
}"#;

/// The forms of fix that have been tried. kubectl is slow to start, so each runs once.
#[derive(Default)]
pub(crate) struct Fixes(pub BTreeSet<String>);

impl Fixes {
    pub(crate) fn try_new_ones(&mut self, plane: &ControlPlane, prediction: &Prediction) {
        for fix in prediction
            .blockers()
            .map(|blocker| text(&blocker["fix"]))
            .filter(|fix| !fix.starts_with("--"))
        {
            let words = fix.split(' ').take_while(|word| *word != "#");
            let is_fixed =
                |word: &&str| word.chars().all(char::is_alphabetic) || word.starts_with('\'');
            let form = words
                .filter(is_fixed)
                .filter(|word| !crate::workloads::NAMESPACES.contains(word));
            if self
                .0
                .insert(form.collect::<String>().replace(char::is_numeric, ""))
            {
                let mut shell = Command::new("sh");
                shell.env("KUBECTL", plane.kubectl().get_program());
                shell
                    .env("HOME", plane.dir())
                    .env("KUBECONFIG", plane.kubeconfig());
                let output = shell
                    .arg("-c")
                    .arg(format!("{DRY_KUBECTL}\n{fix}"))
                    .output()
                    .unwrap();
                assert!(
                    output.status.success(),
                    "{fix}\n{}",
                    String::from_utf8_lossy(&output.stderr)
                );
            }
        }
    }
}
