//! Opening a cluster, and each way that it fails.

use std::fs;

use remuda_k8s::{Connection, OpenError};
use serde_json::{Value, json};

use crate::proxy::Proxy;
use crate::support::bed;

const SECRET: &str = "s3cret";

#[track_caller]
fn fails(result: Result<Connection, OpenError>, is_usage: bool, cause: &str) {
    let error = result.unwrap_err();
    let text = error.to_string();
    assert!(
        text.contains(cause) && text.contains("; ") && error.is_usage() == is_usage,
        "{error:?}"
    );
    assert!(
        !text.contains(SECRET) && !text.contains('\n') && text.len() < 250,
        "{error:?}"
    );
}

fn plugin(script: &str) -> Value {
    json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script],
        "interactiveMode": "Never"}})
}

#[test]
fn a_connection_knows_its_cluster() {
    let bed = bed();
    let connection = Connection::open(Some(&bed.plane.kubeconfig()), None).unwrap();
    let version = bed.api().send("GET", "/version", &Value::Null).unwrap();
    assert_eq!(
        (connection.context(), connection.server()),
        ("testbed", bed.plane.url())
    );
    assert_eq!(
        connection.version(),
        format!(
            "1.{}",
            version["minor"].as_str().unwrap().trim_end_matches('+')
        )
    );
}

#[test]
fn a_token_may_come_from_a_plugin_or_a_file() {
    let bed = bed();
    let by_plugin =
        bed.open(|_, user| *user = plugin(&format!("echo '{}'", json!({"status": user}))));
    by_plugin.unwrap().read().unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let by_file = bed.open(|_, user| {
        fs::write(&file, format!("{}\r\n", user["token"].as_str().unwrap())).unwrap();
        *user = json!({"tokenFile": file.path()});
    });
    by_file.unwrap().read().unwrap();
}

#[test]
fn a_bad_kubeconfig_is_bad_input() {
    let bed = bed();
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("config");
    let good = bed.plane.kubeconfig();
    fails(Connection::open(Some(&path), None), true, "no such file");
    fails(
        Connection::open(Some(dir.path()), None),
        true,
        "cannot read kubeconfig",
    );
    fails(
        Connection::open(Some(&good), Some("prod")),
        true,
        "no context \"prod\"; pass --context with one of: testbed",
    );
    fs::write(&path, "").unwrap();
    fails(
        Connection::open(Some(&path), None),
        true,
        "no current context",
    );
    fs::write(
        &path,
        format!("users:\n- name: me\n  user: {{token: {SECRET}\n"),
    )
    .unwrap();
    fails(
        Connection::open(Some(&path), None),
        true,
        "not a valid kubeconfig",
    );

    fails(
        bed.open(|cluster, _| *cluster = json!({})),
        true,
        "has no server",
    );
    fails(
        bed.open(|cluster, _| cluster["certificate-authority-data"] = "!".into()),
        true,
        "not base64",
    );
    fails(
        bed.open(|_, user| user["token"] = format!("{SECRET}\nx").into()),
        true,
        "line break",
    );
    fails(
        bed.open(|_, user| *user = json!({"tokenFile": dir.path().join("absent")})),
        true,
        "token file",
    );
    let bad_key =
        json!({"client-certificate-data": "eA==", "client-key-data": format!("{SECRET}!")});
    fails(
        bed.open(|_, user| *user = bad_key),
        true,
        "client key is not base64",
    );
}

#[test]
fn a_failed_attempt_names_its_cause() {
    let bed = bed();
    fails(
        bed.open(|_, user| user["token"] = SECRET.into()),
        false,
        "rejected the credentials",
    );
    fails(
        bed.open(|cluster, _| cluster["tls-server-name"] = "other.invalid".into()),
        false,
        "is for another name",
    );
    let unsigned = bed.open(|cluster, _| *cluster = json!({"server": cluster["server"]}));
    // Without an authority of its own, the system's are used, and a machine may have none.
    assert!(unsigned.unwrap_err().to_string().contains("certificate"));

    fails(
        bed.open(|_, user| *user = plugin(&format!("echo {SECRET}; exit 7"))),
        false,
        "failed (exit status: 7)",
    );
    fails(
        bed.open(|_, user| *user = plugin(&format!("echo '[{SECRET}'"))),
        false,
        "no valid ExecCredential",
    );
    let absent = json!({"exec": {"command": bed.plane.dir().join("absent")}});
    fails(bed.open(|_, user| *user = absent), false, "install it");

    let proxy = Proxy::to(bed.plane.url());
    proxy.cut();
    fails(
        bed.open(|cluster, _| cluster["server"] = proxy.url().into()),
        false,
        "cannot reach the cluster",
    );
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", mute.local_addr().unwrap());
    fails(
        bed.open(|cluster, _| cluster["server"] = url.into()),
        false,
        "no answer in time",
    );
}
