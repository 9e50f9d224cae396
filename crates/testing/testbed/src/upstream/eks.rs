//! An EKS cluster that Cluster API's core and its AWS provider run, and that is its own management cluster.

use serde_json::{Value, json};

use super::{Program, Running};
use crate::aws::provider_front::ProviderFront;
use crate::capi::{CLUSTER, Management, NAMESPACE};
use crate::poller::Poller;
use crate::process::Server;
use crate::{Api, AwsClient, ControlPlane, Kind, Seeded, object};

/// The controllers. Dropping this ends them.
pub struct Eks {
    pub management: Management,
    pub provider: Running,
    pub core: Running,
    _health: Poller,
    _front: ProviderFront,
    _proxy: Server,
}

impl Eks {
    /// The provider's feature gates.
    pub const GATES: &str =
        "--feature-gates=MachinePool=true,EKSEnableIAM=true,EKSAllowAddRoles=true";

    /// Starts `$REMUDA_CLUSTER_API` and `$REMUDA_CLUSTER_API_AWS`, and returns once the seeded cluster is ready.
    pub fn start(plane: &ControlPlane, front: &AwsClient, seeded: &Seeded) -> Eks {
        let [core, provider] = ["REMUDA_CLUSTER_API", "REMUDA_CLUSTER_API_AWS"]
            .map(|text| Program::new(text, plane).install());
        // By this tag of EKS's, the provider knows to leave the cluster's security group alone.
        let group = &*seeded.network.security_group;
        let tag = format!("kubernetes.io/cluster/{CLUSTER}");
        front.query(
            "ec2",
            "CreateTags",
            &[
                ("ResourceId.1", group),
                ("Tag.1.Key", &tag),
                ("Tag.1.Value", "owned"),
            ],
        );
        let (proxy, endpoint) = proxy(plane);
        let front = ProviderFront::start(front, &endpoint);
        let env = front.client.env();
        let env = Vec::from_iter(env.iter().map(|(name, value)| (*name, value.as_str())));
        let core = core.start_manager(&[], &[]);
        let mut provider = provider.start_manager(&[Self::GATES, "--wait-infra-period=2s"], &env);

        let management = Management::of(plane.api(), "v1beta2", NAMESPACE);
        plane.api().namespace(NAMESPACE);
        objects(&management, front.client.region(), seeded)
            .iter()
            .for_each(|object| management.create(object));
        provider.wait_for("make the control plane ready", || {
            let plane = management.get("AWSManagedControlPlane", CLUSTER)?;
            let cluster = management.get("Cluster", CLUSTER)?;
            let conditions = [
                (&plane, "IAMAuthenticatorConfigured"),
                (&cluster, "RemoteConnectionProbe"),
            ];
            conditions
                .iter()
                .all(|(object, kind)| object::condition(object, kind) == Some("True"))
                .then_some(())
        });
        Eks {
            management,
            provider,
            core,
            _health: report_no_pressure(plane.api().clone()),
            _front: front,
            _proxy: proxy,
        }
    }
}

/// A Machine counts as available only once its Node has these conditions too, as a real kubelet's does.
fn report_no_pressure(api: Api) -> Poller {
    let conditions = ["MemoryPressure", "DiskPressure", "PIDPressure"]
        .map(|text| json!({"type": text, "status": "False"}));
    Poller::start(move || {
        for node in api
            .list(Kind::NODE)
            .iter()
            .filter(|node| object::condition(node, "PIDPressure").is_none())
        {
            _ = api.try_patch_status(
                Kind::NODE,
                object::name(node),
                &json!({"status": {"conditions": conditions}}),
            );
        }
    })
}

/// The controllers reach the workload cluster with a token for EKS, so they get an address that asks for none.
fn proxy(plane: &ControlPlane) -> (Server, String) {
    let kubeconfig = format!("--kubeconfig={}", plane.kubeconfig().display());
    let mut proxy = Server::spawn(
        "k8s/bin/kubectl",
        plane.dir(),
        &["proxy", "--port=0", &kubeconfig],
        &[],
    );
    let address = proxy
        .wait_for_log("Starting to serve on ")
        .unwrap_or_else(|error| panic!("{}", error.message));
    (proxy, format!("http://{address}"))
}

fn objects(management: &Management, region: &str, seeded: &Seeded) -> [Value; 3] {
    let network = &seeded.network;
    let subnets = Value::from_iter(
        network
            .private_subnets
            .iter()
            .map(|subnet| json!({"id": subnet.id})),
    );
    let plane = json!({
        "region": region, "eksClusterName": seeded.cluster, "version": "v1.34.0", "roleName": seeded.node_role,
        "network": {"vpc": {"id": network.vpc}, "subnets": subnets}, "vpcCni": {"disable": true},
    });
    let cluster = json!({
        "controlPlaneRef": management.reference("AWSManagedControlPlane", CLUSTER),
        "infrastructureRef": management.reference("AWSManagedCluster", CLUSTER),
    });
    [
        ("AWSManagedControlPlane", plane),
        ("AWSManagedCluster", json!({})),
        ("Cluster", cluster),
    ]
    .map(|(kind, spec)| management.object(kind, CLUSTER, json!({"spec": spec})))
}
