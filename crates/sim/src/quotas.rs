//! ResourceQuotas that count pods, as the API server enforces them.

use remuda_model::api::{Pod, Workload, WorkloadKey};

use crate::controllers::Draft;
use crate::world::World;

impl World {
    /// Why the API server would not create this pod. One that is stopping still counts.
    pub(crate) fn refusal_of(&self, pod: &Pod) -> Option<String> {
        let namespace = &pod.template.namespace;
        let quotas = self
            .state
            .quotas
            .get(namespace)
            .filter(|_| self.enforces_quotas)?;
        let used = self
            .state
            .pods()
            .filter(|entry| entry.pod.template.namespace == *namespace && !entry.pod.is_finished())
            .count();
        quotas.values().filter(|quota| quota.scopes.is_empty()).find_map(|quota| {
            let most = *quota.hard.get("pods").filter(|most| used as i64 >= **most)?;
            Some(format!(
                "pods \"{}\" is forbidden: exceeded quota: {}, requested: pods=1, used: pods={used}, limited: pods={most}",
                pod.name, quota.name
            ))
        })
    }

    /// Sets or clears the `ReplicaFailure` condition of the pod's controller.
    pub(crate) fn note_refusal(&mut self, pod: &Pod, refusal: Option<String>) {
        if let Some(object) = self
            .controller_of(pod)
            .filter(|workload| workload.replica_failure != refusal)
            .cloned()
        {
            self.state.put_workload(Workload {
                replica_failure: refusal,
                ..object
            });
        }
    }

    /// Controllers try again to create the pods that were refused, and that they still lack.
    pub(crate) fn retry_refused(&mut self) {
        for draft in std::mem::take(&mut self.refused) {
            self.note_refusal(&draft.pod, None);
            if self.is_lacking(&draft) {
                self.create(draft);
            }
        }
    }

    fn is_lacking(&self, draft: &Draft) -> bool {
        let workload = self
            .controller_of(&draft.pod)
            .and_then(|workload| self.state.workload_id(&workload.key));
        workload
            .map(|id| self.state.workload(id))
            .is_none_or(|workload| {
                workload
                    .stated_scale()
                    .is_none_or(|scale| workload.active < scale)
            })
    }

    fn controller_of(&self, pod: &Pod) -> Option<&Workload> {
        let owner = pod.template.owner.as_ref()?;
        let key = WorkloadKey {
            namespace: pod.template.namespace.clone(),
            kind: owner.kind.clone(),
            name: owner.name.clone(),
        };
        self.state
            .workload(self.state.workload_id(&key)?)
            .object
            .as_ref()
    }
}
