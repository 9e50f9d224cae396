//! Workloads that really serve HTTP.

use serde_json::{Value, json};

use crate::build::{self, WorkloadBuilder};
use crate::{Api, Kind, PATIENCE, wait_until};

/// It exits at once on SIGTERM, so only a preStop sleep covers the time that kube-proxy takes.
const ON_TERM: &str = "exit 0";

/// A container that runs a shell script, with `sleep`, `httpd` and `nc`.
pub fn container(script: &str) -> Value {
    json!({
        "name": "app", "image": "testbed.invalid/busybox:1", "imagePullPolicy": "Never",
        "command": ["sh", "-c", script],
        "resources": {"requests": {"cpu": "50m", "memory": "16Mi"}},
    })
}

/// A workload whose pods serve after 2 s, its Service, and a budget that lets one pod be down.
#[derive(Clone, Debug)]
pub struct App {
    pub name: String,
    pub replicas: u32,
    kind: Kind,
    workload: WorkloadBuilder,
    pre_stop_seconds: u32,
    has_volume: bool,
    start_seconds: u32,
    ignored_grace_seconds: Option<u32>,
}

impl App {
    pub fn deployment(name: &str, replicas: u32) -> Self {
        Self::new(
            name,
            replicas,
            Kind::DEPLOYMENT,
            build::deployment(name, replicas),
        )
    }

    pub fn stateful_set(name: &str, replicas: u32) -> Self {
        Self::new(
            name,
            replicas,
            Kind::STATEFUL_SET,
            build::stateful_set(name, replicas),
        )
    }

    fn new(name: &str, replicas: u32, kind: Kind, workload: WorkloadBuilder) -> Self {
        Self {
            name: name.to_owned(),
            replicas,
            kind,
            workload,
            pre_stop_seconds: 0,
            has_volume: false,
            start_seconds: 2,
            ignored_grace_seconds: None,
        }
    }

    /// Its pods go on serving for this long after their deletion. With 0 they have no hook.
    pub fn pre_stop(self, seconds: u32) -> Self {
        Self {
            pre_stop_seconds: seconds,
            ..self
        }
    }

    /// Its pods serve only after this long.
    pub fn start_after(self, start_seconds: u32) -> Self {
        Self {
            start_seconds,
            ..self
        }
    }

    /// Its pods ignore SIGTERM, and so use the whole of this grace period.
    pub fn killed_after(self, seconds: u32) -> Self {
        Self {
            ignored_grace_seconds: Some(seconds),
            ..self
        }
    }

    /// Its pods mount a PersistentVolume, which only a node with the volume driver can.
    pub fn with_volume(self) -> Self {
        Self {
            has_volume: true,
            ..self
        }
    }

    /// Creates it, and waits until it is up.
    pub fn launch(&self, api: &Api) {
        Self::launch_all(std::slice::from_ref(self), api);
    }

    /// The same for several at once.
    pub fn launch_all(apps: &[App], api: &Api) {
        apps.iter().for_each(|app| app.create(api));
        apps.iter().for_each(|app| drop(app.wait_until_ready(api)));
        api.wait_for_budgets();
    }

    /// Waits until it has all its pods, ready, and no others. Returns them.
    #[track_caller]
    pub fn wait_until_ready(&self, api: &Api) -> Vec<Value> {
        api.wait_for_ready_pods(&self.selector(), self.replicas as usize)
    }

    /// Its pods as they are now.
    pub fn pods(&self, api: &Api) -> Vec<Value> {
        api.select(Kind::POD, &self.selector())
    }

    /// Deletes workloads with their Services and budgets, and waits until their pods have gone.
    pub fn remove_all(apps: &[App], api: &Api) {
        for app in apps {
            [app.kind, Kind::SERVICE, Kind::BUDGET]
                .into_iter()
                .for_each(|kind| api.delete(kind, &app.name));
        }
        wait_until("the pods have gone", PATIENCE, || {
            apps.iter().all(|app| app.pods(api).is_empty())
        });
    }

    fn selector(&self) -> String {
        format!("app={}", self.name)
    }

    fn create(&self, api: &Api) {
        let mut workload = self.workload.clone();
        let (mut on_term, start) = (ON_TERM, self.start_seconds);
        if let Some(seconds) = self.ignored_grace_seconds {
            workload = workload.pod_spec("terminationGracePeriodSeconds", seconds.into());
            on_term = "";
        }
        let mut server = container(&format!(
            "trap '{on_term}' TERM; (sleep {start}; exec httpd -f -p 8080 -h /www) & wait"
        ));
        // A busy machine must not make a pod unready.
        server["readinessProbe"] =
            json!({"httpGet": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 10});
        if self.pre_stop_seconds > 0 {
            server["lifecycle"] = json!({"preStop": {"sleep": {"seconds": self.pre_stop_seconds}}});
        }
        if self.has_volume {
            self.create_volume(api);
            server["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
            let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": self.name}});
            workload = workload.pod_spec("volumes", json!([volume]));
        }
        api.create(&workload.pod_spec("containers", json!([server])).build());
        let spec =
            json!({"selector": {"app": self.name}, "ports": [{"port": 80, "targetPort": 8080}]});
        api.create(&json!({"kind": "Service", "metadata": {"name": self.name}, "spec": spec}));
        api.create(&build::budget(&self.name).max_unavailable(1).build());
    }

    fn create_volume(&self, api: &Api) {
        let metadata = json!({"name": self.name});
        let size = json!({"storage": "1Mi"});
        let modes = json!(["ReadWriteOnce"]);
        let spec = json!({"capacity": size, "accessModes": modes, "flexVolume": {"driver": "testbed/disk"}});
        api.create(&json!({"kind": "PersistentVolume", "metadata": metadata, "spec": spec}));
        let spec =
            json!({"volumeName": self.name, "accessModes": modes, "resources": {"requests": size}});
        api.create(&json!({"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}));
    }
}
