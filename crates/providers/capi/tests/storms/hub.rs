//! A management cluster with one Cluster.

use remuda_aws::spec::Disk;
use remuda_aws::spec::OnAws;
use remuda_capi::CapiBackend;
use remuda_capi::json::{text, title};
use remuda_conformance::PROVIDERS;
use remuda_conformance::{Site, Store, Truth, Weather, workload};
use remuda_engine::{Backend, Fault};
use remuda_model::api::Node;
use remuda_model::fleet::{Fleet, MachineSpec};
use serde_json::{Value, json};

use crate::providers::{Cloud, Providers, provider_id};

const FILE: &str = "
apiVersion: remuda.dev/v1
kind: Fleet
metadata: {name: shop}
spec:
  kubernetesVersion: '1.34'
  aws: {region: eu-west-1, eksCluster: shop}
  clusterApi: {cluster: shop, namespace: hub}
  pools:
    - name: web
      backend: BACKEND
      size: 2
      zones: [eu-west-1a]
      instanceTypes: [m6i.xlarge]
      image: ami-0123456789abcdef0
      nodeRole: shop-nodes
      bootstrap: {before: echo hello}
";

pub(crate) struct Hub {
    pub store: Store<Providers>,
    fleet: Fleet,
}

impl Hub {
    pub(crate) fn new(backend: &str, weather: &Weather, seed: u64) -> Hub {
        let loaded = remuda_config::load(
            &PROVIDERS,
            "fleet.yaml",
            FILE.replace("BACKEND", backend).as_bytes(),
        );
        let store = Store::new(Providers::default(), "v1beta1", weather, seed);
        let cluster = json!({
            "apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "Cluster", "metadata": {"name": "shop", "namespace": "hub"},
            "status": {"failureDomains": {"eu-west-1a": {}}},
        });
        store.with(|shelf, _| shelf.put(&cluster));
        Hub {
            store,
            fleet: loaded
                .fleet
                .clone()
                .unwrap_or_else(|| panic!("{}", loaded.render(false))),
        }
    }

    /// The first stored object of a kind.
    pub(crate) fn first(&self, kind: &str) -> Value {
        self.store.with(|shelf, _| shelf.all(kind).remove(0))
    }

    /// Changes a stored object from outside.
    pub(crate) fn patch(&self, object: &Value, patch: Value) {
        self.store.with(|shelf, _| shelf.merge(object, &patch));
    }
}

impl Site for Hub {
    fn start(&mut self) -> Result<Box<dyn Backend>, Fault> {
        let objects = Box::new(self.store.clone());
        let store = self.store.clone();
        let api = &self.fleet.cluster_api;
        let connect = Box::new(move || Ok(Box::new(Cloud(store.clone())) as _));
        // The backend makes sure that the Cluster's machines are nodes of this cluster.
        let mut cluster = workload();
        for name in (1..20).map(|number| format!("i-{number}")) {
            cluster.put_node(Node {
                provider_id: Some(provider_id(&name)),
                name,
                ..Node::default()
            });
        }
        Ok(Box::new(CapiBackend::open(
            objects,
            &self.fleet,
            api.as_ref().unwrap(),
            &cluster,
            connect,
        )?))
    }

    fn specs(&self) -> [MachineSpec; 2] {
        let disk = |size| Disk {
            size_gib: Some(size),
            ..Disk::default()
        };
        [40, 80].map(|size| {
            self.fleet.pools[0]
                .machine
                .clone()
                .with_aws(|aws| aws.disk = disk(size))
        })
    }

    fn span(&self) -> &str {
        "eu-west-1a"
    }

    fn pass_time(&mut self) {
        self.store.pass_time();
    }

    /// What was ordered last still happens, so it first lets that.
    fn truth(&self) -> Truth {
        (0..8).for_each(|_| self.store.pass_time());
        self.store.with(|_, providers| Truth {
            launched: providers.truth.launched,
            running: providers.truth.running.clone(),
        })
    }

    /// The Secret with the pool's commands stays, as remuda has no right to list Secrets.
    fn leftovers(&self) -> Vec<String> {
        self.store.with(|shelf, providers| {
            let objects = shelf
                .iter()
                .filter(|shelf| !["Cluster", "Secret"].contains(&text(&shelf["kind"])));
            objects
                .map(title)
                .chain(providers.groups.keys().cloned())
                .collect()
        })
    }
}
