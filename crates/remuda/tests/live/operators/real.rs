//! Grafana's own rollout-operator. See docs/dev/testing.md.

use remuda_testbed::object::{self, is_ready};
use remuda_testbed::upstream::{self, Program, Running};
use remuda_testbed::{ControlPlane, Kind, PATIENCE, operators, wait_until};
use serde_json::json;
use std::collections::BTreeSet;
use std::time::Duration;

use super::Operated;

const BUDGETS: &str =
    "/apis/rollout-operator.grafana.com/v1/namespaces/default/zoneawarepoddisruptionbudgets";

fn install(plane: &ControlPlane) -> Running {
    let api = plane.api();
    operators::ingesters(api);
    let program = Program::new("REMUDA_ROLLOUT_OPERATOR", plane).install();
    let budget = json!({
        "apiVersion": "rollout-operator.grafana.com/v1", "kind": "ZoneAwarePodDisruptionBudget", "metadata": {"name": "ingester"},
        "spec": {"maxUnavailable": 0, "selector": {"matchLabels": {"rollout-group": "ingester"}}},
    });
    api.send("POST", BUDGETS, &budget).unwrap();
    let certificates = program.certificate_dir();
    let flags = [
        "-kubernetes.namespace=default",
        "-server-tls.enabled",
        "-webhooks.update-ca-bundle=false",
        &format!("-kubernetes.api-url={}", plane.url()),
        "-server-tls.self-signed-cert.enabled=false",
        &format!("-kubernetes.config-file={}", program.kubeconfig().display()),
        &format!("-server-tls.port={}", program.webhook_port()),
        &format!(
            "-server-tls.cert-file={}",
            certificates.join("tls.crt").display()
        ),
        &format!(
            "-server-tls.key-file={}",
            certificates.join("tls.key").display()
        ),
    ];
    let mut running = program.start(&flags, &[]);
    running.wait_for_port(program.webhook_port());
    wait_until("the budget holds", PATIENCE, || {
        api.evict("ingester-zone-a-0")
            .is_err_and(|error| error.status == Some(403))
    });
    running
}

#[test]
#[ignore = "needs REMUDA_ROLLOUT_OPERATOR"]
fn its_budget_holds_every_pod_at_zero_and_lets_one_go_at_a_time_at_one() {
    upstream::test(|| {
        let site = Operated::on(ControlPlane::start(), install);
        let api = site.plane.api();
        site.holds("ingester", "ZoneAwarePodDisruptionBudget");
        assert_eq!(site.left().len(), 4);

        let patch = json!({"spec": {"maxUnavailable": 1}});
        api.send("PATCH", &format!("{BUDGETS}/ingester"), &patch)
            .unwrap();
        let pods = api.watch(&[Kind::POD]);
        site.drains_naming("rollout-operator");
        let (mut down, mut most) = (BTreeSet::new(), 0);
        while let Some(event) = pods.next(Duration::from_millis(200)) {
            let name = object::name(&event.object).to_owned();
            _ = if is_ready(&event.object) {
                down.remove(&name)
            } else {
                down.insert(name)
            };
            most = most.max(down.len());
        }
        assert_eq!(most, 1, "{}", site.operator.log());
    });
}
