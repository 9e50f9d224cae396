//! Keos's operator: from 0.7, a MachinePool for each worker with no image; and no group for a worker that is gone.

use serde_json::json;

use super::{CLUSTER, Outcome, State};
use crate::Kind;
use crate::object::{items, name, text};

impl State {
    pub(super) fn reconcile_keos(&self) -> Outcome {
        let management = &self.management;
        let Some(keos) = management.get("KeosCluster", CLUSTER) else {
            return Ok(());
        };
        let workers = items(&keos["spec"]["worker_nodes"]);
        for (kind, infix) in [("MachineDeployment", "-md-"), ("MachinePool", "-mp-")] {
            let is_gone = |group: &String| {
                group
                    .rsplit_once(infix)
                    .is_some_and(|(own, _)| workers.iter().all(|worker| worker["name"] != own))
            };
            management
                .names(kind)
                .into_iter()
                .filter(is_gone)
                .for_each(|name| management.delete(kind, &name));
        }
        let operator = management.api.get(
            Kind::DEPLOYMENT,
            "kube-system/keoscluster-controller-manager",
        );
        let has_pools = operator
            .is_none_or(|operator| !operator["spec"]["template"].to_string().contains(":0.6."));
        for worker in workers
            .iter()
            .filter(|worker| has_pools && worker["node_image"].is_null())
        {
            let pool = json!({"spec": {
                "eksNodegroupName": worker["name"], "amiType": "BOTTLEROCKET_x86_64", "instanceType": worker["size"],
                "labels": worker["labels"], "scaling": {"minSize": 0, "maxSize": worker["quantity"]},
            }});
            let pool = management.object(
                "AWSManagedMachinePool",
                &format!("{}-mp-0", text(&worker["name"])),
                pool,
            );
            if management.get("MachinePool", name(&pool)).is_none() {
                let machine = json!({"infrastructureRef": management.reference("AWSManagedMachinePool", name(&pool))});
                let owner = json!({"spec": {"clusterName": CLUSTER, "replicas": worker["quantity"], "template": {"spec": machine}}});
                management.try_create(&pool)?;
                management.try_create(&management.object("MachinePool", name(&pool), owner))?;
            }
        }
        Ok(())
    }
}
