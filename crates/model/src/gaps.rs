//! What an input lacks that decides a verdict. No verdict on such input is green.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::accept::{self, Acceptances};
use crate::api::{Kind, OwnerKind};
use crate::finding::{BlockReason, Blocker};
use crate::phrase::{comment, kubectl};
use crate::state::{ClusterState, NodeId};
use crate::{protocol, record};

/// The kinds of a whole dump, as kubectl names them.
pub const WHOLE_DUMP: &str = "namespaces,nodes,pods,pdb,deploy,rs,sts,ds,rc,jobs,hpa,quota,limits,pv,pvc,sc,csinodes,\
    volumeattachments,services,validatingwebhookconfigurations,mutatingwebhookconfigurations";

/// Something that an input lacks. A snapshot stores those that its objects no longer show.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Gap {
    NoPods,
    NoBudgets,
    /// A list ends in a `continue` token.
    LastPage,
    /// It has none of the pods that this namespace evidently has.
    Namespace(String),
    /// There are claims, and nothing shows where their data is.
    NoVolumes,
    /// The tool that made a bundle reports that it could not list nodes, pods or PDBs.
    FailedList,
    /// Why the user's description of operators cannot be read.
    Operators(String),
}

impl Gap {
    /// Its name in `--accept incomplete-input=NAME`.
    fn name(&self) -> &'static str {
        match self {
            Gap::NoPods => "pods",
            Gap::NoBudgets => "budgets",
            Gap::LastPage => "pages",
            Gap::Namespace(_) => "namespaces",
            Gap::NoVolumes => "volumes",
            Gap::FailedList => "errors",
            Gap::Operators(_) => "operators",
        }
    }

    fn blocker(&self) -> Blocker {
        let flag = accept::flag(BlockReason::IncompleteInput, self.name());
        let none = |list: &str| {
            format!(
                "If there are none, pass {flag}, or add an empty {list} as one more --snapshot."
            )
        };
        let (cause, message) = match self {
            Gap::NoPods => (
                "no pods in the input",
                format!("The dump has no pods, so nothing shows what runs on the nodes. {}", none("PodList")),
            ),
            Gap::NoBudgets => (
                "no PodDisruptionBudgets in the input",
                format!("Nothing in the dump shows that PodDisruptionBudgets were listed. {}", none("PodDisruptionBudgetList")),
            ),
            Gap::LastPage => ("part of a list in the input", "The dump lacks the last page of a list.".to_owned()),
            Gap::Namespace(other) => (
                "a namespace missing from the input", format!("The dump lacks the pods of namespace {other}. Was -A left out?"),
            ),
            Gap::FailedList => (
                "errors in the bundle",
                "The bundle says that listing nodes, pods or PodDisruptionBudgets failed.".to_owned(),
            ),
            Gap::Operators(why) => (
                "unreadable description of operators",
                format!("ConfigMap {}/{} cannot be read: {why}.", record::NAMESPACE, protocol::CONFIG_MAP),
            ),
            Gap::NoVolumes => (
                "no PersistentVolumes in the input",
                "There are claims, but PersistentVolumes were not listed, so a machine that is to be removed may hold their data."
                    .to_owned(),
            ),
        };
        let remark = format!(
            "{flag} goes on without. Else run this, or kubectl get -A -o json {WHOLE_DUMP}"
        );
        let fix = match self {
            Gap::Operators(_) => {
                kubectl(record::NAMESPACE, "edit", "configmap", protocol::CONFIG_MAP)
                    + &comment(&format!("{flag} goes on without"))
            }
            _ => "remuda snapshot > whole-cluster.json".to_owned() + &comment(&remark),
        };
        Blocker {
            reason: BlockReason::IncompleteInput,
            pod: None,
            node: None,
            cause: cause.to_owned(),
            message,
            fix,
            context: Default::default(),
        }
    }
}

/// The gaps that the kinds in a dump show.
pub fn unlisted(state: &ClusterState) -> impl Iterator<Item = Gap> + use<> {
    let lacks = |kind| !state.listed.contains(&kind);
    [
        lacks(Kind::Pod).then_some(Gap::NoPods),
        lacks(Kind::Budget).then_some(Gap::NoBudgets),
    ]
    .into_iter()
    .flatten()
}

/// The namespaces that have pods.
pub fn peopled_namespaces(state: &ClusterState) -> BTreeSet<&str> {
    let peopled = state.classes().filter(|(_, class)| !class.pods.is_empty());
    peopled
        .map(|(_, class)| &*class.template.namespace)
        .collect()
}

/// Evidence of a namespace besides the `peopled` ones that has pods. A small cluster may really have them all in one.
pub fn other_namespace(state: &ClusterState, peopled: &BTreeSet<&str>) -> Option<Gap> {
    let budgets = state.budgets().map(|(_, budget)| &budget.budget);
    let guarded = budgets
        .filter(|budget| {
            budget
                .status
                .as_ref()
                .is_some_and(|status| status.current_healthy > 0)
        })
        .map(|budget| &budget.namespace);
    let workloads = state
        .workloads()
        .filter_map(|(_, workload)| workload.object.as_ref());
    // A StatefulSet does not say so when it fails to make its pods.
    let scaled = workloads.filter(|workload| {
        workload.key.kind == OwnerKind::Deployment
            && workload.replica_failure.is_none()
            && workload.replicas > Some(0)
    });
    // Volumes belong to no namespace, so `kubectl get -n` lists those of every claim.
    let claims = state
        .volumes
        .values()
        .filter_map(|volume| volume.claim.as_ref())
        .map(|(namespace, _)| namespace);
    let claimed = claims
        .filter(|claim| state.listed.contains(&Kind::Claim) && !state.claims.contains_key(*claim));
    let mut others = guarded
        .chain(scaled.map(|workload| &workload.key.namespace))
        .chain(claimed);
    others
        .find(|namespace| !peopled.contains(namespace.as_str()))
        .map(|namespace| Gap::Namespace(namespace.clone()))
}

/// What the input lacks for a verdict on emptying these nodes, unless that is accepted.
pub fn for_draining(state: &ClusterState, nodes: &[NodeId], accept: &Acceptances) -> Vec<Blocker> {
    let unread = state
        .described_protocols()
        .and_then(|described| described.as_ref().err());
    let unread = unread.map(|why| Gap::Operators(why.clone()));
    blockers(
        state
            .gaps
            .iter()
            .chain(&unread)
            .filter(|_| !nodes.is_empty()),
        accept,
    )
}

/// What else it lacks for a verdict on removing their machines. This holds for a live cluster too.
pub fn for_removing(state: &ClusterState, nodes: &[NodeId], accept: &Acceptances) -> Vec<Blocker> {
    if nodes.is_empty() || state.listed.contains(&Kind::Volume) {
        return Vec::new();
    }
    let mut claims = state.claims.values().flat_map(|claims| claims.values());
    let mut pods = nodes.iter().flat_map(|node| state.pods_on(*node));
    let has_claims = claims.any(|claim| claim.volume.is_some() && !claim.is_ephemeral)
        || pods.any(|entry| !entry.pod.claims.is_empty());
    blockers(has_claims.then_some(&Gap::NoVolumes), accept)
}

fn blockers<'a>(gaps: impl IntoIterator<Item = &'a Gap>, accept: &Acceptances) -> Vec<Blocker> {
    let open = gaps
        .into_iter()
        .filter(|gap| !accept.cover(BlockReason::IncompleteInput, || [gap.name()]));
    open.map(Gap::blocker).collect()
}

/// The gaps that a snapshot has to store, because reading it would not find them again.
pub fn to_store(gaps: &BTreeSet<Gap>) -> Vec<&Gap> {
    gaps.iter()
        .filter(|gap| matches!(gap, Gap::LastPage | Gap::Namespace(_) | Gap::FailedList))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::*;

    fn accepting(text: &str) -> Acceptances {
        Acceptances(vec![text.parse().unwrap()])
    }

    #[test]
    fn a_gap_blocks_only_what_moves_pods_and_is_accepted_by_name() {
        let mut state = cluster(&["a1"]);
        state.gaps = [Gap::NoPods, Gap::NoBudgets].into();
        let found = |accept| for_draining(&state, &[state.id("a1")], &accept);
        assert_eq!(found(accepting("local-data")).len(), 2);
        let [budgets] = &found(accepting("incomplete-input=pods"))[..] else {
            panic!("one is left")
        };
        assert!(
            budgets
                .message
                .contains("--accept incomplete-input=budgets")
                && budgets.fix.contains(WHOLE_DUMP)
        );
        assert_eq!(found(accepting("incomplete-input")), []);
        assert_eq!(for_draining(&state, &[], &Acceptances::default()), []);
    }

    #[test]
    fn a_machine_is_not_removed_while_the_volumes_of_claims_are_unknown() {
        let mut state = cluster(&["a1", "a2"]);
        state.deploy("db", &["a1"], |_| ());
        let blocks = |state: &ClusterState, node| {
            !for_removing(state, &[state.id(node)], &Acceptances::default()).is_empty()
        };
        assert!(!blocks(&state, "a1"));
        state.edit_pod("db-0", |pod| pod.claims.push("data".to_owned()));
        assert!(blocks(&state, "a1") && !blocks(&state, "a2"));
        state.mount("db-0", "data", "ReadWriteOnce", |_| ());
        assert!(blocks(&state, "a2"));
        state.listed.insert(Kind::Volume);
        assert!(!blocks(&state, "a1"));
    }
}
