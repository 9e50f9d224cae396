//! A control plane, as one test sees it.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::api::Api;
use super::kind::Kind;
use super::kubelet::{Kubelet, KubeletOptions};
use super::object;
use super::servers::{ADMIN, Nodes, Servers, USER, kubeconfig_path, start_apiserver};
use super::wipe::wipe;
use crate::pool::{Loan, Pool};
use crate::process::{Scratch, Server, free_port, installed};
use crate::{PATIENCE, wait_until};

const SERVER_FILES: [&str; 3] = ["tokens.csv", "certs/apiserver.crt", "certs/apiserver.key"];

/// A real control plane with no nodes. Once it is dropped, its servers end or are wiped for another test.
pub struct ControlPlane {
    loan: Loan<Servers>,
    dir: Scratch,
}

/// A second API server on a control plane's etcd. It can be restarted while the controllers and observers go on.
pub struct SpareServer {
    server: Option<Server>,
    dir: PathBuf,
    etcd_url: String,
    port: u16,
    admin: Api,
}

impl SpareServer {
    /// A client with all rights.
    pub fn api(&self) -> &Api {
        &self.admin
    }

    /// Kills it, and returns once a new one is ready on the same port.
    pub fn restart(&mut self) {
        self.server = None;
        let started = start_apiserver(&self.dir, &self.etcd_url, self.port, Nodes::StandIn)
            .and_then(|(mut server, _)| {
                server
                    .wait_for("become ready", || {
                        self.admin.send("GET", "/readyz", &Value::Null).ok()
                    })
                    .map(|_| server)
            });
        self.server = Some(started.unwrap_or_else(|error| panic!("{}", error.message)));
    }
}

impl ControlPlane {
    /// The second user, who has no rights until a test grants some.
    pub const USER: &str = USER;

    /// An empty cluster whose controllers and scheduler are at work.
    pub fn start() -> Self {
        static POOL: Pool<Servers> = Pool::new();
        Self::on(POOL.lend(
            |servers| wipe(&servers.admin),
            || Servers::start(Nodes::StandIn),
        ))
    }

    /// The same with processes of its own, which end when it is dropped.
    pub fn start_unshared() -> Self {
        Self::on(Loan::unshared(Servers::start(Nodes::StandIn)))
    }

    fn on(loan: Loan<Servers>) -> Self {
        let dir = Scratch::new();
        fs::create_dir(dir.path().join("certs")).expect("create a folder");
        let kubeconfigs = [ADMIN, USER].map(|user| format!("{user}.kubeconfig"));
        for file in SERVER_FILES
            .into_iter()
            .chain(kubeconfigs.iter().map(String::as_str))
        {
            fs::copy(loan.server.home.path().join(file), dir.path().join(file))
                .expect("copy the server's files");
        }
        Self { loan, dir }
    }

    /// The same at this address, with every default controller and admission plugin.
    pub(crate) fn start_for_real_nodes(address: Ipv4Addr) -> Self {
        Self::on(Loan::unshared(Servers::start(Nodes::Real(address))))
    }

    /// A client with all rights.
    pub fn api(&self) -> &Api {
        &self.loan.server.admin
    }

    /// Starts a second API server, with the same certificate and users.
    pub fn spare_server(&self) -> SpareServer {
        let dir = self.dir().join("spare");
        let port = free_port();
        fs::create_dir_all(dir.join("certs")).expect("create a folder");
        for file in SERVER_FILES {
            fs::copy(self.dir().join(file), dir.join(file)).expect("copy the server's files");
        }
        let admin = self
            .loan
            .server
            .admin
            .at(&format!("https://127.0.0.1:{port}"));
        let mut spare = SpareServer {
            server: None,
            dir,
            etcd_url: self.loan.server.etcd_url.clone(),
            port,
            admin,
        };
        spare.restart();
        spare
    }

    /// A client for [`ControlPlane::USER`].
    pub fn user_api(&self) -> &Api {
        &self.loan.server.user
    }

    /// The API server's address.
    pub fn url(&self) -> &str {
        &self.loan.server.url
    }

    /// A folder that a test may write to.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The ids of the server processes.
    pub fn process_ids(&self) -> Vec<u32> {
        self.loan.server.processes.iter().map(Server::id).collect()
    }

    /// The admin's kubeconfig. Its context is `testbed`.
    pub fn kubeconfig(&self) -> PathBuf {
        kubeconfig_path(self.dir(), ADMIN)
    }

    /// The kubeconfig of [`ControlPlane::USER`].
    pub fn user_kubeconfig(&self) -> PathBuf {
        kubeconfig_path(self.dir(), Self::USER)
    }

    /// Lets the second user apply the verbs to the resources (`pods`, `pods/eviction`, `*`) of
    /// any API group, and waits until that holds.
    pub fn grant(&self, verbs: &[&str], resources: &[&str]) {
        let group = "rbac.authorization.k8s.io";
        let role = self.loan.server.admin.create(&json!({
            "apiVersion": Kind::CLUSTER_ROLE.api_version, "kind": "ClusterRole",
            "metadata": {"generateName": "testbed-"},
            "rules": [{"apiGroups": ["*"], "resources": resources, "verbs": verbs}],
        }));
        let name = object::name(&role);
        self.loan.server.admin.create(&json!({
            "apiVersion": Kind::CLUSTER_ROLE_BINDING.api_version, "kind": "ClusterRoleBinding",
            "metadata": {"name": name},
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": name},
            "subjects": [{"apiGroup": group, "kind": "User", "name": Self::USER}],
        }));
        for verb in verbs {
            for resource in resources {
                wait_until("the grant holds", PATIENCE, || {
                    self.user_may(verb, resource)
                });
            }
        }
    }

    /// Lets the second user read everything.
    pub fn grant_read_only(&self) {
        self.grant(&["get", "list", "watch"], &["*"]);
    }

    fn user_may(&self, verb: &str, resource: &str) -> bool {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let attributes = json!({"verb": verb, "resource": resource, "subresource": subresource});
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let review = self.loan.server.user.send(
            "POST",
            path,
            &json!({"spec": {"resourceAttributes": attributes}}),
        );
        review.is_ok_and(|review| review["status"]["allowed"] == true)
    }

    /// `kubectl` as the admin, ready for arguments.
    pub fn kubectl(&self) -> Command {
        let mut command = Command::new(installed("k8s/bin/kubectl"));
        command
            .env_clear()
            .env("HOME", self.dir())
            .env("KUBECONFIG", self.kubeconfig());
        command
    }

    /// `helm` as the admin, ready for arguments.
    pub fn helm(&self) -> Command {
        let mut command = Command::new(installed("clients/bin/helm"));
        command
            .env_clear()
            .env("HOME", self.dir())
            .env("KUBECONFIG", self.kubeconfig());
        command
    }

    /// A kubeconfig with a real token of a service account in `kube-system`.
    pub fn account_kubeconfig(&self, account: &str) -> PathBuf {
        self.account_kubeconfig_in("kube-system", account)
    }

    /// The same in any namespace.
    pub(crate) fn account_kubeconfig_in(&self, namespace: &str, account: &str) -> PathBuf {
        let path = format!(
            "{}/token",
            Kind::SERVICE_ACCOUNT.path(&format!("{namespace}/{account}"))
        );
        let token = self
            .loan
            .server
            .admin
            .send("POST", &path, &json!({"spec": {}}))
            .unwrap()["status"]["token"]
            .take();
        let mut config: Value =
            serde_json::from_slice(&std::fs::read(self.kubeconfig()).unwrap()).unwrap();
        config["users"][0]["user"]["token"] = token;
        let path = kubeconfig_path(self.dir(), account);
        std::fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// Starts a stand-in for all kubelets. It runs until the result is dropped.
    pub fn kubelet(&self, options: KubeletOptions) -> Kubelet {
        Kubelet::start(&self.loan.server.admin, options)
    }

    /// See [`Api::dump`].
    pub fn dump(&self) -> Value {
        self.loan.server.admin.dump()
    }

    /// Deletes nodes, workloads, pods, budgets, volumes, ConfigMaps, Leases, grants and the like.
    /// Namespaces stay, empty, because deleting one takes seconds; so do Events.
    pub fn reset(&self) {
        super::reset::reset(&self.loan.server.admin);
    }
}
