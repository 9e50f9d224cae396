//! Nothing is lost unasked: data, work that cannot be rerun, and a DaemonSet's coverage.

use remuda_model::api::{Node, OwnerKind, Pod, Readiness, RestartPolicy, Volume};
use remuda_model::cloud::Machine;
use remuda_model::finding::BlockReason;
use remuda_model::fleet::DrainPolicy;
use remuda_sim::View;

use super::machines::{generation_of, node_of};
use super::pods::has_ended;
use super::{Allowance, Checker, Rule, all_pods, target_of};

const MARKS: [(&str, &str); 2] = [
    ("karpenter.sh/do-not-disrupt", "true"),
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
];

impl Checker {
    pub(super) fn loses_no_work(&mut self, view: View<'_>, node: &Node, pod: &Pod) {
        if has_ended(pod) || pod.deleted_by.is_some() {
            return;
        }
        let name = &pod.name;
        let policy = self.policy_for(node);
        let is_marked = MARKS.iter().any(|(key, value)| {
            pod.template
                .annotations
                .get(*key)
                .is_some_and(|annotation| annotation == value)
        });
        let may_go = !is_marked || accepts(&policy, BlockReason::DoNotEvict, &names_of(pod));
        self.require(may_go, Rule::NothingLost, || {
            format!("{name} asked not to be evicted")
        });

        let is_accepted = accepts(&policy, BlockReason::RunningJob, &names_of(pod));
        self.require_as_shown(
            view,
            Allowance::StaleRetries,
            |_, view| is_accepted || runs_again(view, pod),
            || format!("the work of {name} is lost"),
        );
        if keeps_data_on_host(pod) {
            self.host_data
                .entry(node.name.clone())
                .or_default()
                .push(pod.clone());
        }
    }

    pub(super) fn loses_nothing_with(&mut self, view: View<'_>, machine: &Machine, node: &Node) {
        let id = &machine.id;
        let policy = self.policy_for(node);
        let is_accepted = |reason, names: [String; 2]| {
            accepts(&policy, reason, &names)
                || accepts(&policy, reason, std::slice::from_ref(&node.name))
        };
        for volume in view
            .state
            .volumes
            .values()
            .filter(|volume| lies_on(volume, node))
        {
            let Some((namespace, claim)) = &volume.claim else {
                continue;
            };
            let may_go = is_accepted(
                BlockReason::LocalData,
                [volume.name.clone(), format!("{namespace}/{claim}")],
            );
            self.require(may_go, Rule::NothingLost, || {
                format!("volume {} went with {id}", volume.name)
            });
        }
        let here =
            Vec::from_iter(all_pods(view).filter(|pod| pod.node.as_ref() == Some(&node.name)));
        let evicted = self.host_data.remove(&node.name).unwrap_or_default();
        for pod in here
            .iter()
            .copied()
            .filter(|pod| keeps_data_on_host(pod))
            .chain(&evicted)
        {
            let may_go = is_accepted(BlockReason::LocalData, names_of(pod));
            self.require(may_go, Rule::NothingLost, || {
                format!("the hostPath of {} went with {id}", pod.name)
            });
        }

        let Some((target, pool)) = self
            .pool_of(node)
            .and_then(|name| Some((target_of(view, &name)?, name)))
        else {
            return;
        };
        let new = self
            .machines_of(view, &pool)
            .into_iter()
            .filter(|machine| generation_of(view, machine) == Some(&target));
        let new = new
            .filter_map(|machine| node_of(view, machine))
            .filter(|node| node.readiness == Readiness::Ready);
        let new = Vec::from_iter(new.map(|node| &node.name));
        for pod in here
            .into_iter()
            .filter(|pod| pod.template.is_owned_by(&OwnerKind::DaemonSet))
        {
            let of_its_set =
                all_pods(view).filter(|other| other.template.owner == pod.template.owner);
            let is_covered = of_its_set
                .filter_map(|pod| pod.made_for.as_ref())
                .any(|name| new.contains(&name));
            let may_go = is_covered
                || new.is_empty()
                || is_accepted(BlockReason::DaemonsetLost, names_of(pod));
            self.require(may_go, Rule::NothingLost, || {
                format!("no new node runs the DaemonSet of {}", pod.name)
            });
        }
    }
}

/// Whether the user has accepted that the moved pods of this one's workload stay down.
pub(super) fn waives_readiness(policy: &DrainPolicy, pod: &Pod) -> bool {
    accepts(policy, BlockReason::NotReady, &names_of(pod)[1..])
}

fn accepts(policy: &DrainPolicy, reason: BlockReason, names: &[String]) -> bool {
    policy.accept.0.iter().any(|acceptance| {
        acceptance.reason == reason
            && acceptance
                .object
                .as_ref()
                .is_none_or(|name| names.contains(name))
    })
}

/// Its own name, and its controller's.
fn names_of(pod: &Pod) -> [String; 2] {
    let owner = pod
        .template
        .owner
        .as_ref()
        .map_or(&pod.name, |owner| &owner.name);
    [&pod.name, owner].map(|name| format!("{}/{name}", pod.template.namespace))
}

fn runs_again(view: View<'_>, pod: &Pod) -> bool {
    let Some(job) = pod
        .template
        .owner
        .as_ref()
        .filter(|owner| owner.kind == OwnerKind::Job)
    else {
        return pod.template.restart_policy != RestartPolicy::Never;
    };
    let mut objects = view
        .state
        .workloads()
        .filter_map(|(_, workload)| workload.object.as_ref());
    objects.any(|workload| workload.uid == job.uid && workload.retries_left != Some(0))
}

fn keeps_data_on_host(pod: &Pod) -> bool {
    let is_data = |path: &String| {
        !["/dev", "/proc", "/sys", "/run", "/var/run"]
            .iter()
            .any(|text| path.starts_with(text))
    };
    pod.template.is_owned_by(&OwnerKind::StatefulSet)
        && pod.template.writable_host_paths.iter().any(is_data)
}

fn lies_on(volume: &Volume, node: &Node) -> bool {
    let mut requirements = volume
        .node_affinity
        .iter()
        .flatten()
        .flat_map(|term| &term.expressions);
    volume.is_on_host
        && requirements.any(|requirement| {
            node.labels
                .get(&requirement.key)
                .is_some_and(|value| requirement.values.contains(value))
        })
}
