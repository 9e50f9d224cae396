//! Mutual TLS, with the certificates that `certify` makes.

use std::fs;
use std::path::{Path, PathBuf};

use remuda_testbed::{Autoscaler, ControlPlane, Kind, Release, object};
use serde_json::json;

use super::protocol::replay;
use super::{Server, install, kubectl, shop, simulated, succeed};
use crate::run::{remuda, run};

pub(super) const SECRETS: [&str; 2] = ["remuda-tls", "cluster-autoscaler-remuda-tls"];
pub(super) const TLS: &str =
    "--tls-cert tls/tls.crt --tls-key tls/tls.key --tls-client-ca tls/ca.crt";

/// Writes a Secret's files into a folder, as a kubelet would.
pub(super) fn mount(plane: &ControlPlane, secret: &str, folder: &Path) -> PathBuf {
    fs::create_dir_all(folder).unwrap();
    for file in ["tls.crt", "tls.key", "ca.crt"] {
        let template = format!(r#"-o=go-template={{{{index .data "{file}" | base64decode}}}}"#);
        let pem =
            succeed(
                plane
                    .kubectl()
                    .args(["-n=kube-system", "get", "secret", secret, &template]),
            );
        fs::write(folder.join(file), pem).unwrap();
    }
    folder.to_owned()
}

#[test]
fn only_the_autoscalers_certificate_is_let_in_and_new_ones_need_no_restart() {
    let plane = ControlPlane::start();
    let folder = shop();
    let fleet = folder.path().join("fleet.yaml");
    install(&plane, "operator");
    install(
        &plane,
        &format!("autoscaler -f {} --address 127.0.0.1:8086", fleet.display()),
    );
    let job = plane
        .api()
        .get(Kind::JOB, "kube-system/remuda-certify")
        .unwrap()["spec"]["template"]["spec"]
        .take();
    let certify = |flags: &str| {
        let arguments = Vec::from_iter(
            object::items(&job["containers"][0]["args"])
                .iter()
                .map(object::text),
        )
        .join(" ");
        let account = plane.account_kubeconfig(object::text(&job["serviceAccountName"]));
        succeed(remuda(&plane, &format!("{arguments} {flags}")).env("KUBECONFIG", account))
    };

    run(&mut simulated(folder.path(), TLS))
        .exits(2)
        .says("cannot read tls/tls.crt");
    let server = Server::start(&mut simulated(folder.path(), &format!("{TLS} --tls-wait")));
    assert!(certify("").starts_with("Made") && certify("").contains("already"));
    let first = mount(&plane, SECRETS[1], &folder.path().join("first"));
    let client = |trusted: &Path, own: Option<&Path>| {
        Autoscaler::new(server.port, Release::New).secured(trusted, own)
    };
    let gets_in = |client: Autoscaler| client.try_call("Refresh", &json!({})).is_ok();
    assert!(!gets_in(client(&first, Some(&first))));

    let served = mount(&plane, SECRETS[0], &folder.path().join("tls"));
    replay(&client(&first, Some(&first)));
    certify("--renew");
    let second = mount(&plane, SECRETS[1], &folder.path().join("second"));
    for own in [None, Some(second.as_path()), Some(&served)] {
        assert!(!gets_in(client(&first, own)), "{own:?}");
    }
    assert!(!gets_in(server.autoscaler()));

    fs::write(served.join("tls.key"), "half a file").unwrap();
    assert!(gets_in(client(&first, Some(&first))));
    mount(&plane, SECRETS[0], &served);
    assert!(gets_in(client(&second, Some(&second))) && !gets_in(client(&second, Some(&first))));
    let log = server.run.kill();
    assert!(
        log.stdout.contains("The earlier certificates stay in use")
            && !log.stdout.contains("PRIVATE")
    );
}

#[test]
fn certify_finishes_its_own_half_made_pair_and_spares_anothers() {
    let plane = ControlPlane::start();
    let authorities = || {
        SECRETS.map(|secret| {
            plane
                .api()
                .get(Kind::SECRET, &format!("kube-system/{secret}"))
                .unwrap()["data"]["ca.crt"]
                .take()
        })
    };
    succeed(&mut remuda(&plane, "certify"));
    kubectl(
        &plane,
        &format!("-n kube-system delete secret {}", SECRETS[1]),
    );
    succeed(&mut remuda(&plane, "certify"));
    let made = authorities();
    assert_eq!(made[0], made[1]);

    kubectl(
        &plane,
        &format!(
            "-n kube-system annotate secret {} remuda.dev/issued-for-",
            SECRETS[0]
        ),
    );
    succeed(&mut remuda(&plane, "certify --address elsewhere:1"));
    assert_eq!(authorities(), made);
    kubectl(
        &plane,
        &format!("-n kube-system delete secret {}", SECRETS[1]),
    );
    run(&mut remuda(&plane, "certify"))
        .exits(1)
        .says("someone else made");
}
