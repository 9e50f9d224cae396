//! Cluster Autoscaler for a Fleet of Cluster API objects.
//!
//! Its `clusterapi` provider cannot remove a chosen node from an AWS MachinePool, which has no Machines. So that one
//! scales the MachineDeployments, and a second autoscaler with the `aws` provider scales the MachinePools.

use remuda_aws::spec::AwsCluster;
use remuda_capi::render::{Rendered, is_machine_pool};
use remuda_capi::{AUTOSCALED, CORE, INFRASTRUCTURE};
use remuda_model::fleet::{ClusterApi, Fleet};
use serde_json::{Value, json};

use super::autoscaled;
use super::instance::{Installation, Release};
use crate::rbac::{READ, grant, rule};
use crate::workload::mount;

const NAME: &str = "cluster-autoscaler-clusterapi";

pub(super) fn render(
    fleet: &Fleet,
    release: &Release,
    api: &ClusterApi,
    role: Option<&str>,
    management_secret: Option<&str>,
) -> Rendered {
    let aws = AwsCluster::of(fleet)
        .filter(|_| autoscaled(fleet).any(|pool| is_machine_pool(&pool.machine)));
    let mut objects =
        for_deployments(fleet, api, management_secret).objects(release, &fleet.autoscaler);
    objects.extend(grant(
        &format!("{NAME}-machines"),
        NAME,
        Some(&api.namespace),
        machine_rules(),
    ));
    objects.extend(
        aws.into_iter()
            .flat_map(|aws| for_pools(fleet, aws, role).objects(release, &fleet.autoscaler)),
    );
    let notes = [
        (
            aws.is_some() && role.is_none(),
            "the autoscaler of the MachinePools needs the policy of `render iam --for autoscaler`; \
             pass --role-arn, or use Pod Identity",
        ),
        (
            aws.is_some() && autoscaled(fleet).any(|pool| !is_machine_pool(&pool.machine)),
            "neither autoscaler knows of the other's launches, so both grow for a pod that fits a pool of each; \
             keep those pools apart with taints, or have one autoscaler with --provider externalgrpc",
        ),
        (
            management_secret.is_some(),
            "the Role in the Cluster's namespace belongs in the management cluster, bound to the user of that kubeconfig",
        ),
        (
            autoscaled(fleet).any(|pool| pool.autoscaling.priority.is_some()),
            "`autoscaling.priority` has no effect here; it needs --provider externalgrpc",
        ),
    ];
    Rendered {
        objects,
        notes: notes
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, text)| text.to_owned())
            .collect(),
    }
}

fn for_deployments(fleet: &Fleet, api: &ClusterApi, secret: Option<&str>) -> Installation {
    let discovery = format!(
        "clusterapi:namespace={},clusterName={},{AUTOSCALED}={}",
        api.namespace, api.cluster, fleet.name
    );
    let mut arguments = vec![
        "--cloud-provider=clusterapi".to_owned(),
        format!("--node-group-auto-discovery={discovery}"),
    ];
    arguments.extend(secret.map(|_| "--cloud-config=/etc/management/value".to_owned()));
    Installation {
        name: NAME,
        arguments,
        mounts: json!(secret.map(|_| [mount("management", "/etc/management")])),
        volumes: json!(
            secret.map(|name| json!([{"name": "management", "secret": {"secretName": name}}]))
        ),
        ..Installation::default()
    }
}

fn for_pools(fleet: &Fleet, aws: &AwsCluster, role: Option<&str>) -> Installation {
    let discovery = format!(
        "asg:tag={AUTOSCALED}={},kubernetes.io/cluster/{}",
        fleet.name, aws.eks_cluster
    );
    Installation {
        name: "cluster-autoscaler-aws",
        arguments: vec![
            "--cloud-provider=aws".to_owned(),
            format!("--node-group-auto-discovery={discovery}"),
        ],
        environment: json!([{"name": "AWS_REGION", "value": aws.region}]),
        iam_role: role.map(str::to_owned),
        ..Installation::default()
    }
}

/// The provider watches every scalable kind that is served, and does not start if it may not.
fn machine_rules() -> Vec<Value> {
    vec![
        rule(
            CORE,
            "machinedeployments machinepools machinesets machines",
            &["get", "list", "watch", "update"],
        ),
        rule(
            CORE,
            "machinedeployments/scale machinepools/scale machinesets/scale",
            &["get", "update", "patch"],
        ),
        rule(
            INFRASTRUCTURE,
            "awsmachinetemplates awsmachinepools awsmanagedmachinepools tinkerbellmachinetemplates",
            &READ,
        ),
    ]
}
