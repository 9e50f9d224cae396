//! The note that the LimitRanger admission plugin leaves on a pod whose amounts it has filled in.

use remuda_model::api::{Bound, Container, ContainerKind};

pub(crate) const ANNOTATION: &str = "kubernetes.io/limit-ranger";
const START: &str = "LimitRanger plugin set: ";

/// What a note says of one container. Its clauses read `cpu, memory request for init container NAME`.
pub(crate) fn defaulted(note: &str, container: &str) -> Vec<(Bound, String)> {
    let mut found = Vec::new();
    for clause in note
        .strip_prefix(START)
        .into_iter()
        .flat_map(|rest| rest.split("; "))
    {
        let Some((amounts, whose)) = clause.split_once(" for ") else {
            continue;
        };
        let Some((resources, noun)) = amounts.rsplit_once(' ') else {
            continue;
        };
        if whose.trim_start_matches("init ").strip_prefix("container ") == Some(container) {
            let bound = if noun == Bound::Limit.noun() {
                Bound::Limit
            } else {
                Bound::Request
            };
            found.extend(
                resources
                    .split(", ")
                    .map(|resource| (bound, resource.to_owned())),
            );
        }
    }
    found
}

/// The note for these containers, if any of them has a default.
pub(crate) fn note(containers: &[Container]) -> Option<String> {
    let mut clauses = Vec::new();
    for container in containers {
        let kind = if container.kind == ContainerKind::App {
            "container"
        } else {
            "init container"
        };
        for (bound, resource) in &container.defaulted {
            clauses.push(format!(
                "{resource} {} for {kind} {}",
                bound.noun(),
                container.name
            ));
        }
    }
    (!clauses.is_empty()).then(|| format!("{START}{}", clauses.join("; ")))
}
