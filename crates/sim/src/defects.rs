//! Faults to simulate. A rehearsal has none.

use std::collections::BTreeSet;

use remuda_model::api::{Phase, Pod, UnreadyContainer};
use remuda_model::ids::GenerationName;

/// What is wrong with generations and zones.
#[derive(Debug, Clone, Default)]
pub struct Defects {
    /// Generations whose machines never become nodes.
    pub never_join: BTreeSet<GenerationName>,
    /// Generations on whose nodes no DaemonSet pod becomes ready.
    pub broken_daemons: BTreeSet<GenerationName>,
    /// Generations on whose nodes no other pod becomes ready.
    pub broken_pods: BTreeSet<GenerationName>,
    /// Generations on whose nodes only some pods fail.
    pub partly_broken: Vec<PartialDefect>,
    /// Zones that have no capacity.
    pub sold_out: BTreeSet<String>,
}

/// A generation that fails some pods, and runs the rest.
#[derive(Debug, Clone)]
pub struct PartialDefect {
    pub generation: GenerationName,
    pub victims: Victims,
    pub symptom: Symptom,
}

/// The pods that a generation fails.
#[derive(Debug, Clone)]
pub enum Victims {
    /// As where a CSI driver is missing.
    WithVolumes,
    /// Those that ask for this extended resource, as where its device has no driver.
    WithResource(String),
    /// Those whose controller has this name.
    Workload(String),
}

/// How a pod fails on its node.
#[derive(Debug, Clone, Copy)]
pub enum Symptom {
    StaysPending,
    RunsUnready,
}

impl Defects {
    /// How a pod fails on a node of this generation, if it does.
    pub(crate) fn symptom_of(&self, pod: &Pod, generation: &str) -> Option<Symptom> {
        let broken = if pod.template.stays_with_node() {
            &self.broken_daemons
        } else {
            &self.broken_pods
        };
        if broken.contains(generation) {
            return Some(Symptom::RunsUnready);
        }
        let defect = self
            .partly_broken
            .iter()
            .find(|defect| defect.generation == generation && defect.victims.include(pod))?;
        Some(defect.symptom)
    }
}

impl Victims {
    fn include(&self, pod: &Pod) -> bool {
        let template = &pod.template;
        match self {
            Victims::WithVolumes => {
                !(pod.claims.is_empty()
                    && template.ephemeral_volumes.is_empty()
                    && template.csi_drivers.is_empty())
            }
            Victims::WithResource(name) => template.requests().get(name) > 0,
            Victims::Workload(name) => template
                .owner
                .as_ref()
                .is_some_and(|owner| owner.name == *name),
        }
    }
}

impl Symptom {
    /// Gives a pod the status that its kubelet would report.
    pub(crate) fn show_in(self, pod: &mut Pod) {
        let (phase, waiting, last_exit) = match self {
            Symptom::StaysPending => (Phase::Pending, "ContainerCreating", None),
            Symptom::RunsUnready => (
                Phase::Running,
                "CrashLoopBackOff",
                Some((1, "Error".to_owned())),
            ),
        };
        let name = pod
            .template
            .containers
            .first()
            .map(|container| container.name.clone())
            .unwrap_or_default();
        pod.phase = phase;
        pod.unready_container = Some(Box::new(UnreadyContainer {
            name,
            waiting: Some(waiting.to_owned()),
            last_exit,
        }));
    }
}
