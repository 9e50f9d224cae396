//! Workloads to put on a test's cluster.

use std::sync::Arc;

use remuda_core::amount::Amount;
use remuda_core::model::*;
use remuda_core::names;
use remuda_core::state::ClusterState;
use remuda_core::time::Time;

use super::{labels, zone};

pub const NAMESPACE: &str = "shop";

/// A controller with its pods, and perhaps a budget, volumes and a load balancer.
#[derive(Debug, Clone)]
pub struct App {
    pub name: String,
    pub replicas: u32,
    pub template: PodTemplate,
    pub budget: Option<Budget>,
    /// Each pod in turn has a volume in the next of these zones, by letter.
    volumes: String,
    /// Whether its load balancer sends traffic only to nodes with a pod.
    balancer: Option<bool>,
    /// Each pod in turn is on the next of these nodes. With none, the scheduler chooses.
    nodes: Vec<String>,
}

impl App {
    /// A Deployment whose pods ask for a tenth of a core.
    pub fn new(name: &str, replicas: u32) -> App {
        let template = PodTemplate {
            namespace: NAMESPACE.to_owned(),
            labels: labels(&[("app", name)]),
            containers: vec![Container::default()],
            ..PodTemplate::default()
        };
        let (volumes, nodes) = Default::default();
        let app = App { name: name.to_owned(), replicas, template, budget: None, volumes, balancer: None, nodes };
        app.owned_by(OwnerKind::Deployment).cpu(100)
    }

    /// A DaemonSet that tolerates everything.
    pub fn daemon(name: &str) -> App {
        App::new(name, 0).owned_by(OwnerKind::DaemonSet).tolerating("")
    }

    pub fn owned_by(mut self, kind: OwnerKind) -> App {
        self.template.owner = Some(Owner { kind, name: self.name.clone(), uid: self.name.clone() });
        self
    }

    pub fn ownerless(self) -> App {
        self.with(|it| it.owner = None)
    }

    pub fn with(mut self, change: impl FnOnce(&mut PodTemplate)) -> App {
        change(&mut self.template);
        self
    }

    pub fn cpu(self, millis: i64) -> App {
        self.with(|it| it.containers[0].requests.cpu = millis)
    }

    /// Tolerates the taints with this key, or all if it is empty.
    pub fn tolerating(self, key: &str) -> App {
        let toleration =
            Toleration { key: key.to_owned(), operator: TolerationOperator::Exists, ..Toleration::default() };
        self.with(|it| it.tolerations.push(toleration))
    }

    pub fn in_pool(self, pool: &str) -> App {
        self.with(|it| it.node_selector = labels(&[(names::POOL, pool)]))
    }

    pub fn one_per_node(self) -> App {
        let (selector, topology_key) = (Some(self.selector()), names::HOSTNAME.to_owned());
        self.with(|it| it.anti_affinity.push(AffinityTerm { selector, topology_key, ..AffinityTerm::default() }))
    }

    pub fn spread_over(self, key: &str) -> App {
        let (selector, topology_key) = (Some(self.selector()), key.to_owned());
        self.with(|it| {
            it.spread.push(Spread { max_skew: 1, topology_key, required: true, selector, ..Spread::default() })
        })
    }

    /// Makes it a StatefulSet with volumes in these zones, such as `"abc"`.
    pub fn volumes_in(self, zones: &str) -> App {
        App { volumes: zones.to_owned(), ..self.owned_by(OwnerKind::StatefulSet) }
    }

    pub fn behind_load_balancer(self, local: bool) -> App {
        App { balancer: Some(local), ..self }
    }

    pub fn on(self, nodes: &[impl AsRef<str>]) -> App {
        App { nodes: nodes.iter().map(|node| node.as_ref().to_owned()).collect(), ..self }
    }

    pub fn max_unavailable(self, amount: &str) -> App {
        self.limited(BudgetLimit::MaxUnavailable(Amount::parse(amount).unwrap()))
    }

    pub fn min_available(self, amount: &str) -> App {
        self.limited(BudgetLimit::MinAvailable(Amount::parse(amount).unwrap()))
    }

    fn limited(self, limit: BudgetLimit) -> App {
        let (namespace, name) = (self.template.namespace.clone(), self.name.clone());
        let budget =
            Budget { namespace, name, selector: Some(self.selector()), limit: Some(limit), ..Budget::default() };
        App { budget: Some(budget), ..self }
    }

    pub fn selector(&self) -> Selector {
        Selector { labels: labels(&[("app", &self.name)]), expressions: Vec::new() }
    }

    pub fn key(&self) -> Option<WorkloadKey> {
        let kind = self.template.owner.as_ref()?.kind.clone();
        Some(WorkloadKey { namespace: self.template.namespace.clone(), kind, name: self.name.clone() })
    }

    /// Creates its objects. Its pods are named `NAME-0` and so on.
    pub(super) fn install(&self, state: &mut ClusterState, now: Time) {
        let (template, namespace) = (Arc::new(self.template.clone()), self.template.namespace.clone());
        let is_daemon = template.is_owned_by(&OwnerKind::DaemonSet);
        if let Some(key) = self.key() {
            state.put_workload(Workload {
                key,
                uid: self.name.clone(),
                owner: None,
                replicas: (!is_daemon).then_some(self.replicas),
                template: is_daemon.then(|| Arc::clone(&template)),
                recreates: false,
                parallel: true,
                pinned_to: None,
                update: None,
                surged_by: None,
                min_ready_seconds: 0,
                retries_left: None,
                replica_failure: None,
            });
        }
        let everywhere: Vec<String> = state.nodes().map(|(_, node)| node.name.clone()).collect();
        let (nodes, count) =
            if is_daemon { (&everywhere, everywhere.len()) } else { (&self.nodes, self.replicas as usize) };
        for index in 0..count {
            let (name, node) = (format!("{}-{index}", self.name), nodes.iter().cycle().nth(index).cloned());
            let claim = self.volumes.chars().cycle().nth(index).map(|letter| provision(state, &name, letter));
            state.put_pod(Pod {
                uid: name.clone(),
                name,
                template: Arc::clone(&template),
                claims: claim.into_iter().collect(),
                phase: if node.is_some() { Phase::Running } else { Phase::Pending },
                ready: node.is_some(),
                made_for: node.clone().filter(|_| is_daemon),
                created: Some(now),
                node,
                ..Pod::default()
            });
        }
        self.budget.iter().for_each(|budget| state.put_budget(budget.clone()));
        if let Some(local) = self.balancer {
            let (name, selector, kind) = (self.name.clone(), self.selector().labels, ServiceKind::LoadBalancer);
            state.put(Object::Service(Box::new(Service { namespace, name, selector, kind, local })));
        }
    }
}

fn provision(state: &mut ClusterState, pod: &str, letter: char) -> String {
    let name = format!("data-{pod}");
    let in_zone = Requirement { key: names::ZONE.to_owned(), operator: Operator::In, values: vec![zone(letter)] };
    state.put(Object::Volume(Box::new(Volume {
        name: name.clone(),
        node_affinity: Some(vec![NodeTerm { expressions: vec![in_zone], fields: Vec::new() }]),
        driver: Some("disk".to_owned()),
        ..Volume::default()
    })));
    state.put(Object::Claim(Box::new(Claim {
        namespace: NAMESPACE.to_owned(),
        name: name.clone(),
        volume: Some(name.clone()),
        access_modes: vec!["ReadWriteOnce".to_owned()],
        ..Claim::default()
    })));
    name
}
