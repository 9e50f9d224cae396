//! Pools of MachinePools, over moto.

use remuda_testbed::{AwsClient, JoinerOptions, Kind, capi, object};
use serde_json::json;

use super::{PROVIDER, run_controller, write_fleet};
use crate::site::{APPLY, Site, deploy, marked_nodes, unhurried_pods};

#[test]
fn a_pool_moves_from_asg_to_eks_through_kills_then_shrinks_and_is_autoscaled() {
    let (site, seeded) = Site::start(unhurried_pods(), JoinerOptions::default());
    let (api, management) = (site.api(), capi::install(site.api(), "v1beta1"));
    let controllers = management.start(api, Some((AwsClient::clone(site.front.as_ref().unwrap()), seeded)));
    let mut pool = json!({"name": "general", "backend": "asg", "size": 3, "zones": ["eu-west-1a"], "instanceTypes": ["m6i.xlarge"]});
    write_fleet(site.plane.dir(), &[&pool]);
    run_controller(api, PROVIDER, "capa:v2.9.2", &["--feature-gates=MachinePool=false"]);
    site.run(APPLY).exits(3).says("feature gate MachinePool");
    assert_eq!(management.names("MachinePool"), [""; 0]);
    api.delete(Kind::DEPLOYMENT, PROVIDER);
    site.run(APPLY).exits(0);
    deploy(api, "web", 3);

    let observer = site.observe();
    pool["backend"] = "eks".into();
    write_fleet(site.plane.dir(), &[&pool]);
    site.run_through_kills(APPLY, &["launching", "terminating"]);
    let report = observer.finish();
    report.assert_safe();
    assert_eq!((report.launched.len(), report.peak_live_instances), (3, 4));

    let observer = site.observe();
    for size in [json!(2), json!({"min": 3, "max": 5})] {
        pool["size"] = size;
        write_fleet(site.plane.dir(), &[&pool]);
        site.run(APPLY).exits(0);
        site.run("plan -f fleet.json --exit-code").exits(0);
        let holder = object::annotation(&management.list("MachinePool")[0], "cluster.x-k8s.io/replicas-managed-by")
            .map(str::to_owned);
        assert_eq!(holder.as_deref(), pool["size"].is_object().then_some("external-autoscaler"));
    }
    observer.finish().assert_safe();
    assert_eq!(management.list("AWSManagedMachinePool")[0]["spec"]["scaling"], json!({"minSize": 3, "maxSize": 5}));
    assert_eq!((site.machines().len(), management.list("MachinePool").len()), (3, 1));
    assert_eq!((controllers.forced_removals(), marked_nodes(api)), (vec![], vec![]));
}
