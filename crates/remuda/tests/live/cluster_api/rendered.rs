//! What `render` prints, before a real API server.

use std::path::Path;

use remuda_testbed::ControlPlane;
use remuda_testbed::capi::{self, NAMESPACE};

use crate::run::{remuda, run};

#[track_caller]
fn kubectl(plane: &ControlPlane, arguments: &[&str]) -> String {
    let output = plane.kubectl().current_dir(plane.dir()).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn every_object_passes_strict_validation() {
    let (plane, root) = (ControlPlane::start(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let upstream = root.join("../../../shared/public/crds");
    let versions: &[&str] = if upstream.exists() {
        plane.api().namespace(NAMESPACE);
        for folder in ["capi", "capa", "tinkerbell"] {
            kubectl(&plane, &["create", "-f", upstream.join(folder).to_str().unwrap()]);
        }
        kubectl(&plane, &["wait", "--for=condition=Established", "crd", "--all"]);
        &["v1beta1", "v1beta2"]
    } else {
        eprintln!("there is no ../shared, so minimal CRDs stand in for upstream's");
        capi::install(plane.api(), "v1beta2");
        &["v1beta2"]
    };
    std::fs::copy(root.join("tests/commands/every-row.yaml"), plane.dir().join("fleet.yaml")).unwrap();
    let commands = versions
        .iter()
        .map(|it| format!("capi --api-version {it}"))
        .chain(["autoscaler --management-secret hub".to_owned()]);
    for command in commands {
        let printed = run(&mut remuda(&plane, &format!("render {command} -f fleet.yaml"))).exits(0).stdout;
        std::fs::write(plane.dir().join("objects.yaml"), &printed).unwrap();
        let accepted = kubectl(&plane, &["create", "--dry-run=server", "--validate=strict", "-f", "objects.yaml"]);
        assert_eq!(accepted.lines().count(), printed.matches("\nkind: ").count());
    }
}
