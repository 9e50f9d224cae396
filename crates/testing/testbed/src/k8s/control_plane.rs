//! Starts etcd, the API server, the controller manager and the scheduler.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::api::Api;
use super::kind::Kind;
use super::kubelet::{Kubelet, KubeletOptions};
use super::{build, object};
use crate::process::{Scratch, Server, StartError, free_port, installed};
use crate::{PATIENCE, wait_until};

const ATTEMPTS: usize = 5;
const ADMIN: &str = "admin";
const CONTROLLERS: &str = "--controllers=deployment,replicaset,replicationcontroller,statefulset,\
    daemonset,job,disruption,endpointslice,serviceaccount,garbagecollector,namespace,podgc,\
    persistentvolume-binder,nodelifecycle,clusterrole-aggregation";
/// What the controller manager and the scheduler share.
const CLIENT_FLAGS: [&str; 5] = [
    "--kubeconfig=admin.kubeconfig",
    "--leader-elect=false",
    "--secure-port=0",
    "--kube-api-qps=500",
    "--kube-api-burst=1000",
];

/// What runs the pods.
#[derive(Clone, Copy)]
enum Nodes {
    StandIn,
    /// They reach the API server at this address.
    Real(Ipv4Addr),
}

impl Nodes {
    fn server_address(self) -> Ipv4Addr {
        match self {
            Nodes::StandIn => Ipv4Addr::LOCALHOST,
            Nodes::Real(address) => address,
        }
    }

    fn apiserver_flags(self) -> &'static [&'static str] {
        match self {
            Nodes::StandIn => &[
                "--disable-admission-plugins=TaintNodesByCondition,ServiceAccount,StorageObjectInUseProtection",
            ],
            Nodes::Real(_) => &[],
        }
    }

    fn controller_flags(self) -> &'static [&'static str] {
        match self {
            // The long grace periods spare the nodes their heartbeats.
            Nodes::StandIn => &[
                CONTROLLERS,
                "--node-monitor-grace-period=24h",
                "--node-startup-grace-period=24h",
            ],
            // It would make the drivers' default folder on the machine.
            Nodes::Real(_) => &[
                "--root-ca-file=certs/apiserver.crt",
                "--flex-volume-plugin-dir=drivers",
            ],
        }
    }
}

/// A real control plane with no nodes. Dropping it ends its processes.
pub struct ControlPlane {
    // Declared before `dir`, so that the servers end before their files go.
    servers: Vec<Server>,
    dir: Scratch,
    url: String,
    etcd_url: String,
    admin: Api,
    user: Api,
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
    pub const USER: &str = "tester";

    /// Starts the servers, and returns once controllers and scheduler are at work.
    pub fn start() -> Self {
        Self::start_for(Nodes::StandIn)
    }

    /// The same at this address, with every default controller and admission plugin.
    pub(crate) fn start_for_real_nodes(address: Ipv4Addr) -> Self {
        Self::start_for(Nodes::Real(address))
    }

    fn start_for(nodes: Nodes) -> Self {
        let mut attempt = 1;
        loop {
            let dir = Scratch::new();
            match launch(dir.path(), nodes) {
                Ok(Launched {
                    servers,
                    url,
                    etcd_url,
                    admin,
                    user,
                }) => {
                    return Self {
                        servers,
                        dir,
                        url,
                        etcd_url,
                        admin,
                        user,
                    };
                }
                Err(error) if error.port_taken && attempt < ATTEMPTS => attempt += 1,
                Err(error) => panic!("{}", error.message),
            }
        }
    }

    /// A client with all rights.
    pub fn api(&self) -> &Api {
        &self.admin
    }

    /// Starts a second API server, with the same certificate and users.
    pub fn spare_server(&self) -> SpareServer {
        let dir = self.dir().join("spare");
        let port = free_port();
        fs::create_dir_all(dir.join("certs")).expect("create a folder");
        for file in ["tokens.csv", "certs/apiserver.crt", "certs/apiserver.key"] {
            fs::copy(self.dir().join(file), dir.join(file)).expect("copy the server's files");
        }
        let admin = self.admin.at(&format!("https://127.0.0.1:{port}"));
        let mut spare = SpareServer {
            server: None,
            dir,
            etcd_url: self.etcd_url.clone(),
            port,
            admin,
        };
        spare.restart();
        spare
    }

    /// A client for [`ControlPlane::USER`].
    pub fn user_api(&self) -> &Api {
        &self.user
    }

    /// The API server's address.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// A folder that holds the logs, and that a test may write to.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The ids of the server processes.
    pub fn process_ids(&self) -> Vec<u32> {
        self.servers.iter().map(Server::id).collect()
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
        let role = self.admin.create(&json!({
            "apiVersion": Kind::CLUSTER_ROLE.api_version, "kind": "ClusterRole",
            "metadata": {"generateName": "testbed-"},
            "rules": [{"apiGroups": ["*"], "resources": resources, "verbs": verbs}],
        }));
        let name = object::name(&role);
        self.admin.create(&json!({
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
        let review = self.user.send(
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
        Kubelet::start(&self.admin, options)
    }

    /// See [`Api::dump`].
    pub fn dump(&self) -> Value {
        self.admin.dump()
    }

    /// Deletes nodes, workloads, pods, budgets, volumes, ConfigMaps, Leases, grants and the like.
    /// Namespaces stay, empty, because deleting one takes seconds; so do Events.
    pub fn reset(&self) {
        super::reset::reset(&self.admin);
    }
}

struct Launched {
    servers: Vec<Server>,
    url: String,
    etcd_url: String,
    admin: Api,
    user: Api,
}

fn launch(dir: &Path, nodes: Nodes) -> Result<Launched, StartError> {
    let (etcd, etcd_url) = start_etcd(dir)?;
    let [admin_token, user_token] = [(); 2].map(|()| format!("{:032x}", fastrand::u128(..)));
    let tokens = format!(
        "{admin_token},{ADMIN},1,system:masters\n{user_token},{},2\n",
        ControlPlane::USER
    );
    fs::write(dir.join("tokens.csv"), tokens).expect("write the tokens");
    let (mut apiserver, url) = start_apiserver(dir, &etcd_url, free_port(), nodes)?;

    let authority = fs::read(dir.join("certs/apiserver.crt")).expect("read the certificate");
    let client = |user: &str, token: &str| {
        let config = kubeconfig(&url, &authority, user, token);
        fs::write(kubeconfig_path(dir, user), format!("{config:#}\n")).expect("write a kubeconfig");
        Api::new(&url, &authority, token)
    };
    let admin = client(ADMIN, &admin_token);
    let user = client(ControlPlane::USER, &user_token);
    let exists = |path: &str| admin.send("GET", path, &Value::Null).ok();
    apiserver.wait_for("become ready", || exists("/readyz"))?;

    let flags = [nodes.controller_flags(), &CLIENT_FLAGS].concat();
    let mut controllers = Server::spawn("k8s/bin/kube-controller-manager", dir, &flags, &[]);
    let mut scheduler = Server::spawn("k8s/bin/kube-scheduler", dir, &CLIENT_FLAGS, &[]);
    controllers.wait_for("make a service account", || {
        exists(&Kind::SERVICE_ACCOUNT.path("default"))
    })?;
    admin.create(&build::pod("probe").build());
    scheduler.wait_for("look at a pod", || {
        object::condition(&exists(&Kind::POD.path("probe"))?, "PodScheduled").map(drop)
    })?;
    admin.delete(Kind::POD, "probe");

    let servers = vec![scheduler, controllers, apiserver, etcd];
    Ok(Launched {
        servers,
        url,
        etcd_url,
        admin,
        user,
    })
}

fn start_etcd(dir: &Path) -> Result<(Server, String), StartError> {
    let [client, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
    let flags = [
        "--data-dir=etcd",
        "--unsafe-no-fsync",
        &format!("--listen-client-urls={client}"),
        &format!("--advertise-client-urls={client}"),
        &format!("--listen-peer-urls={peer}"),
        &format!("--initial-advertise-peer-urls={peer}"),
        &format!("--initial-cluster=default={peer}"),
    ];
    // etcd before 3.5 starts on Arm only when told to.
    let env = [("ETCD_UNSUPPORTED_ARCH", "arm64")];
    let mut etcd = Server::spawn("k8s/bin/etcd", dir, &flags, &env);
    etcd.wait_for_log("ready to serve client requests")?;
    Ok((etcd, client))
}

fn start_apiserver(
    dir: &Path,
    etcd_url: &str,
    port: u16,
    nodes: Nodes,
) -> Result<(Server, String), StartError> {
    let address = nodes.server_address();
    let url = format!("https://{address}:{port}");
    let flags = [
        &format!("--etcd-servers={etcd_url}"),
        &format!("--secure-port={port}"),
        &format!("--bind-address={address}"),
        &format!("--advertise-address={address}"),
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--cert-dir=certs",
        "--enable-bootstrap-token-auth",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        // The server makes this key for TLS before it reads these flags, so we need make none.
        "--service-account-key-file=certs/apiserver.key",
        "--service-account-signing-key-file=certs/apiserver.key",
        &format!("--service-account-issuer={url}"),
        // A webhook's Service then resolves to pod addresses. A stand-in's pods have none, so nothing is dialled.
        "--enable-aggregator-routing=true",
        "--enable-priority-and-fairness=false",
        "--delete-collection-workers=4",
        "--allow-privileged=true",
    ];
    let flags = [&flags, nodes.apiserver_flags()].concat();
    let mut apiserver = Server::spawn("k8s/bin/kube-apiserver", dir, &flags, &[]);
    apiserver.wait_for_log("Serving securely on")?;
    Ok((apiserver, url))
}

fn kubeconfig_path(dir: &Path, user: &str) -> PathBuf {
    dir.join(format!("{user}.kubeconfig"))
}

fn kubeconfig(url: &str, authority: &[u8], user: &str, token: &str) -> Value {
    let cluster =
        json!({"server": url, "certificate-authority-data": BASE64_STANDARD.encode(authority)});
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "testbed",
        "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": user}}],
        "clusters": [{"name": "testbed", "cluster": cluster}],
        "users": [{"name": user, "user": {"token": token}}],
    })
}
