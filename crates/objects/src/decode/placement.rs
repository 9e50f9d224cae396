//! Selectors, affinity, spread and tolerations.

use remuda_model::api::{
    AffinityTerm, Effect, NodeTerm, Operator, Requirement, Selector, Spread, Toleration,
};

use crate::error::DumpProblem;
use crate::wire::{List, Pairs, Parsed, Scalar, shapes};

shapes! {
    pub(super) struct SelectorFields<'a> {
        match_labels: Pairs<'a>,
        match_expressions: List<RequirementFields<'a>>,
    }

    pub(super) struct RequirementFields<'a> {
        pub key: Scalar<'a>,
        operator: Scalar<'a>,
        pub values: List<Scalar<'a>>,
    }

    pub(super) struct NodeSelector<'a> {
        node_selector_terms: List<NodeTermFields<'a>>,
    }

    struct NodeTermFields<'a> {
        match_expressions: List<RequirementFields<'a>>,
        match_fields: List<RequirementFields<'a>>,
    }

    pub(super) struct Affinity<'a> {
        pub node_affinity: NodeAffinity<'a>,
        pub pod_affinity: PodAffinity<'a>,
        pub pod_anti_affinity: PodAffinity<'a>,
    }

    pub(super) struct NodeAffinity<'a> {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Option<NodeSelector<'a>>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: List<PreferredNodes<'a>>,
    }

    struct PreferredNodes<'a> {
        weight: Scalar<'a>,
        preference: NodeTermFields<'a>,
    }

    pub(super) struct PodAffinity<'a> {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: List<PodTermFields<'a>>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: List<PreferredPods<'a>>,
    }

    struct PreferredPods<'a> {
        weight: Scalar<'a>,
        pod_affinity_term: PodTermFields<'a>,
    }

    struct PodTermFields<'a> {
        label_selector: Option<SelectorFields<'a>>,
        topology_key: Scalar<'a>,
        namespaces: List<Scalar<'a>>,
        namespace_selector: Option<SelectorFields<'a>>,
    }

    pub(super) struct SpreadFields<'a> {
        max_skew: Scalar<'a>,
        topology_key: Scalar<'a>,
        when_unsatisfiable: Scalar<'a>,
        label_selector: Option<SelectorFields<'a>>,
        match_label_keys: List<Scalar<'a>>,
        min_domains: Scalar<'a>,
        node_affinity_policy: Scalar<'a>,
        node_taints_policy: Scalar<'a>,
    }

    pub(super) struct TolerationFields<'a> {
        key: Scalar<'a>,
        operator: Scalar<'a>,
        value: Scalar<'a>,
        effect: Scalar<'a>,
        toleration_seconds: Scalar<'a>,
    }
}

pub(super) fn selector(fields: &Option<SelectorFields>) -> Parsed<Option<Selector>> {
    let Some(fields) = fields else {
        return Ok(None);
    };
    Ok(Some(Selector {
        labels: fields.match_labels.labels(),
        expressions: fields.match_expressions.each(requirement)?,
    }))
}

fn requirement(fields: &RequirementFields) -> Parsed<Requirement> {
    let operator = operator(fields.key, fields.operator)?;
    Ok(Requirement {
        key: fields.key.string(),
        operator,
        values: fields.values.strings(),
    })
}

pub(super) fn operator(key: Scalar, operator: Scalar) -> Parsed<Operator> {
    const EXPECTED: &str = "the operator In, NotIn, Exists, DoesNotExist, Gt or Lt";
    let place = if operator.is_absent() { key } else { operator };
    operator
        .variant(EXPECTED)?
        .ok_or_else(|| place.fault(DumpProblem::Expected(EXPECTED)))
}

pub(super) fn node_terms(selector: &Option<NodeSelector>) -> Parsed<Option<Vec<NodeTerm>>> {
    selector
        .as_ref()
        .map(|selector| selector.node_selector_terms.each(node_term))
        .transpose()
}

fn node_term(fields: &NodeTermFields) -> Parsed<NodeTerm> {
    Ok(NodeTerm {
        expressions: fields.match_expressions.each(requirement)?,
        fields: fields.match_fields.each(requirement)?,
    })
}

impl<'a> NodeAffinity<'a> {
    pub(super) fn required(&self) -> Parsed<Option<Vec<NodeTerm>>> {
        node_terms(&self.required)
    }

    pub(super) fn preferred(&self) -> Parsed<Vec<(i32, NodeTerm)>> {
        self.preferred.each(|each| {
            Ok((
                each.weight.number()?.unwrap_or(1),
                node_term(&each.preference)?,
            ))
        })
    }

    /// Takes out the condition with which the DaemonSet controller pins a pod, and returns the node that it names.
    pub(super) fn take_pinned_node(&mut self) -> Option<Scalar<'a>> {
        let pinned = |field: &RequirementFields<'a>| match field.values[..] {
            [node] if field.key.is("metadata.name") && field.operator.is("In") => Some(node),
            _ => None,
        };
        let terms = &mut self.required.as_mut()?.node_selector_terms;
        let node = pinned(terms.first()?.match_fields.last()?)?;
        if !terms
            .iter()
            .all(|term| term.match_fields.last().and_then(pinned) == Some(node))
        {
            return None;
        }
        for term in terms.iter_mut() {
            term.match_fields.pop();
        }
        // A term that only named the node leaves no condition, whereas an empty term would match nothing.
        if terms
            .iter()
            .any(|term| term.match_fields.is_empty() && term.match_expressions.is_empty())
        {
            self.required = None;
        }
        Some(node)
    }
}

impl PodAffinity<'_> {
    pub(super) fn required(&self) -> Parsed<Vec<AffinityTerm>> {
        self.required.each(pod_term)
    }

    /// The preferred terms, with each weight multiplied by `sign`.
    pub(super) fn preferred(&self, sign: i32) -> Parsed<Vec<(i32, AffinityTerm)>> {
        self.preferred.each(|each| {
            Ok((
                sign.saturating_mul(each.weight.number()?.unwrap_or(1)),
                pod_term(&each.pod_affinity_term)?,
            ))
        })
    }
}

fn pod_term(fields: &PodTermFields) -> Parsed<AffinityTerm> {
    Ok(AffinityTerm {
        selector: selector(&fields.label_selector)?,
        topology_key: fields.topology_key.string(),
        namespaces: fields.namespaces.strings(),
        namespace_selector: selector(&fields.namespace_selector)?,
    })
}

pub(super) fn spread(fields: &SpreadFields) -> Parsed<Spread> {
    Ok(Spread {
        max_skew: fields.max_skew.number()?.unwrap_or(1),
        topology_key: fields.topology_key.string(),
        required: !fields.when_unsatisfiable.is("ScheduleAnyway"),
        selector: selector(&fields.label_selector)?,
        match_label_keys: fields.match_label_keys.strings(),
        min_domains: fields.min_domains.number()?,
        ignores_node_affinity: fields.node_affinity_policy.is("Ignore"),
        honours_taints: fields.node_taints_policy.is("Honor"),
    })
}

pub(super) fn toleration(fields: &TolerationFields) -> Parsed<Toleration> {
    Ok(Toleration {
        key: fields.key.string(),
        operator: fields
            .operator
            .variant("the operator Equal, Exists, Gt or Lt")?
            .unwrap_or_default(),
        value: fields.value.string(),
        effect: effect(fields.effect)?,
        seconds: fields.toleration_seconds.number()?,
    })
}

pub(super) fn effect(effect: Scalar) -> Parsed<Option<Effect>> {
    effect.variant("the effect NoSchedule, PreferNoSchedule or NoExecute")
}
