//! Cluster Autoscaler's calls, made by grpcurl.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::object::{items, text};
use crate::process::installed;

const SERVICE: &str = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider";

/// Which fields an autoscaler sends and reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Release {
    /// Up to 1.33.
    Old,
    /// From 1.35.
    New,
}

/// A client of an `externalgrpc` provider on loopback.
#[derive(Debug)]
pub struct Autoscaler {
    port: u16,
    folder: TempDir,
    security: Vec<String>,
}

impl Autoscaler {
    /// One that speaks plaintext.
    pub fn new(port: u16, release: Release) -> Autoscaler {
        let folder = TempDir::new().unwrap();
        let other = if release == Release::Old {
            "// new"
        } else {
            "// old"
        };
        let lines = include_str!("externalgrpc.proto")
            .lines()
            .filter(|line| !line.ends_with(other));
        std::fs::write(
            folder.path().join("wire.proto"),
            Vec::from_iter(lines).join("\n"),
        )
        .unwrap();
        Autoscaler {
            port,
            folder,
            security: vec!["-plaintext".to_owned()],
        }
    }

    /// With TLS. It trusts the `ca.crt` in one folder, and shows the `tls.crt` and `tls.key` in another.
    pub fn secured(self, trusted: &Path, own: Option<&Path>) -> Autoscaler {
        let own = own.into_iter().flat_map(|path| {
            [
                ("cert", path.join("tls.crt")),
                ("key", path.join("tls.key")),
            ]
        });
        let flags = own.chain([("cacert", trusted.join("ca.crt"))]);
        Autoscaler {
            security: flags
                .map(|(flag, path)| format!("-{flag}={}", path.display()))
                .collect(),
            ..self
        }
    }

    /// The reply, or the name of the status code. It is `NoConnection` if there was none.
    pub fn try_call(&self, method: &str, request: &Value) -> Result<Value, String> {
        let mut command = Command::new(installed("clients/bin/grpcurl"));
        command
            .env_clear()
            .current_dir(&self.folder)
            .args(&self.security);
        command.args([
            "-proto=wire.proto",
            "-d=@",
            "-connect-timeout=3",
            "-max-time=60",
        ]);
        command.args([
            format!("127.0.0.1:{}", self.port),
            format!("{SERVICE}/{method}"),
        ]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // One that cannot connect reads nothing.
        _ = child
            .stdin
            .take()
            .unwrap()
            .write_all(request.to_string().as_bytes());
        let output = child.wait_with_output().unwrap();
        if output.status.success() {
            return Ok(serde_json::from_slice(&output.stdout).unwrap());
        }
        let complaint = String::from_utf8_lossy(&output.stderr);
        eprintln!("{method}: {complaint}");
        match complaint
            .lines()
            .find_map(|line| line.trim().strip_prefix("Code: "))
        {
            Some(code) => Err(code.to_owned()),
            None if complaint.contains("Failed to dial") => Err("NoConnection".to_owned()),
            None => panic!("grpcurl failed: {complaint}"),
        }
    }

    /// A call that must succeed.
    #[track_caller]
    pub fn call(&self, method: &str, request: Value) -> Value {
        self.try_call(method, &request)
            .unwrap_or_else(|code| panic!("{method} {request}: {code}"))
    }

    /// A group's target size.
    #[track_caller]
    pub fn target(&self, group: &str) -> u64 {
        self.call("NodeGroupTargetSize", json!({"id": group}))["targetSize"]
            .as_u64()
            .unwrap_or(0)
    }

    /// The ids of a group's instances in one state, such as `instanceRunning`.
    #[track_caller]
    pub fn instances(&self, group: &str, state: &str) -> Vec<String> {
        let reply = self.call("NodeGroupNodes", json!({"id": group}));
        let matching = items(&reply["instances"])
            .iter()
            .filter(|instance| instance["status"]["instanceState"] == state);
        matching
            .map(|object| text(&object["id"]).to_owned())
            .collect()
    }

    /// Asks for more machines.
    #[track_caller]
    pub fn increase(&self, group: &str, delta: i32) {
        self.call(
            "NodeGroupIncreaseSize",
            json!({"id": group, "delta": delta}),
        );
    }

    /// Deletes a machine, by its providerID.
    #[track_caller]
    pub fn delete(&self, group: &str, node: &str) {
        self.call(
            "NodeGroupDeleteNodes",
            json!({"id": group, "nodes": [{"providerID": node}]}),
        );
    }
}
