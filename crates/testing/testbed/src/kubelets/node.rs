//! Starts and ends one node.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use super::isolation::script;
use crate::object::{self, items, text};
use crate::process::installed;
use crate::rerun::search_path;
use crate::{Api, ControlPlane, Kind, PATIENCE, wait_until};

/// What differs between nodes.
pub(super) struct Boot {
    pub name: String,
    pub kubelet_flags: Vec<String>,
    pub has_volume_driver: bool,
}

/// Starts the nodes of one cluster. The first shares the network of this process.
#[derive(Clone)]
pub(super) struct Starter {
    dir: PathBuf,
    kubeconfig: PathBuf,
    next_number: Arc<AtomicU8>,
}

impl Starter {
    pub(super) fn new(plane: &ControlPlane) -> Self {
        let dir = plane.dir().join("nodes");
        fs::create_dir(&dir).expect("create a folder");
        let built = script("image.sh")
            .current_dir(&dir)
            .output()
            .expect("start image.sh");
        assert!(
            built.status.success(),
            "cannot build the image: {}",
            String::from_utf8_lossy(&built.stderr)
        );
        Self {
            dir,
            kubeconfig: plane.kubeconfig(),
            next_number: Arc::new(AtomicU8::new(1)),
        }
    }

    /// Returns at once, while the node boots.
    pub(super) fn start(&self, boot: Boot) -> Node {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        assert!(number < u8::MAX, "the nodes' network has no address left");
        let dir = self.dir.join(&boot.name);
        fs::create_dir(&dir).expect("create the node's folder");
        let log = dir.join("boot.log");
        let file = File::create(&log).expect("create a log file");
        let child = script("node.sh")
            .args(boot.kubelet_flags)
            .env_clear()
            .env("PATH", search_path())
            .envs(std::env::var_os("CNI_PATH").map(|path| ("CNI_PATH", path)))
            .env("NAME", &boot.name)
            .env("NUMBER", number.to_string())
            .env("PROGRAMS", installed("k8s/bin/kubelet").with_file_name(""))
            .env("KUBECONFIG", &self.kubeconfig)
            .envs(boot.has_volume_driver.then_some(("VOLUME_DRIVER", "1")))
            .current_dir(&dir)
            .stdin(Stdio::piped())
            .stdout(file.try_clone().expect("share the log file"))
            .stderr(file)
            .spawn()
            .expect("start node.sh");
        Node {
            name: boot.name,
            child,
            log,
        }
    }
}

/// containerd, a kubelet and kube-proxy. Dropping it kills them and their pods, as a power cut would.
#[must_use = "the node ends when it is dropped"]
pub struct Node {
    name: String,
    child: Child,
    log: PathBuf,
}

impl Node {
    pub(super) fn assert_running(&mut self) {
        if let Ok(Some(status)) = self.child.try_wait() {
            panic!(
                "node {} ended ({status}):\n{}",
                self.name,
                fs::read_to_string(&self.log).unwrap_or_default()
            );
        }
    }

    /// Waits until it is Ready, and Kubernetes has lifted the taints that say otherwise.
    pub(super) fn wait_until_ready(&mut self, api: &Api) {
        wait_until(&format!("node {} is ready", self.name), PATIENCE, || {
            self.assert_running();
            api.get(Kind::NODE, &self.name).is_some_and(|node| {
                let mut taints = items(&node["spec"]["taints"]).iter();
                object::is_ready(&node)
                    && !taints.any(|taint| text(&taint["key"]).starts_with("node.kubernetes.io/"))
            })
        });
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // This closes its standard input first.
        _ = self.child.wait();
    }
}
