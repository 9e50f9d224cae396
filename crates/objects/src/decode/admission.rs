//! ResourceQuotas and LimitRanges.

use remuda_model::api::{Limit, LimitRange, Operator, Quota, Requirement, scale_of};

use super::meta::Meta;
use super::placement::operator;
use crate::wire::{Envelope, List, Pairs, Parsed, Scalar, shapes};

shapes! {
    struct QuotaSpec<'a> {
        hard: Pairs<'a>,
        scopes: List<Scalar<'a>>,
        scope_selector: ScopeSelector<'a>,
    }

    struct ScopeSelector<'a> {
        match_expressions: List<Scope<'a>>,
    }

    struct Scope<'a> {
        scope_name: Scalar<'a>,
        operator: Scalar<'a>,
        values: List<Scalar<'a>>,
    }

    struct QuotaStatus<'a> {
        hard: Pairs<'a>,
        used: Pairs<'a>,
    }

    struct RangeSpec<'a> {
        limits: List<LimitFields<'a>>,
    }

    struct LimitFields<'a> {
        r#type: Scalar<'a>,
        min: Pairs<'a>,
        max: Pairs<'a>,
        default: Pairs<'a>,
        default_request: Pairs<'a>,
        max_limit_request_ratio: Pairs<'a>,
    }
}

pub(super) fn quota(meta: &Meta, envelope: &Envelope) -> Parsed<Quota> {
    let (spec, status): (QuotaSpec, QuotaStatus) = (envelope.spec.parse()?, envelope.status.parse()?);
    let exists = |scope: &Scalar| Requirement { key: scope.string(), operator: Operator::Exists, values: Vec::new() };
    let selected = spec.scope_selector.match_expressions.each(|it| {
        Ok(Requirement {
            key: it.scope_name.string(),
            operator: operator(it.scope_name, it.operator)?,
            values: it.values.strings(),
        })
    })?;
    // Admission reads the status, which follows the spec within moments.
    let hard = if spec.hard.is_empty() { &status.hard } else { &spec.hard };
    Ok(Quota {
        namespace: meta.namespace(),
        name: meta.name.string(),
        owner: meta.owner(),
        hard: hard.quantities(scale_of)?,
        used: status.used.quantities(scale_of)?,
        scopes: spec.scopes.iter().map(exists).chain(selected).collect(),
    })
}

pub(super) fn limit_range(meta: &Meta, envelope: &Envelope) -> Parsed<LimitRange> {
    let spec: RangeSpec = envelope.spec.parse()?;
    let limits = spec.limits.iter().filter(|it| it.r#type.is("Pod") || it.r#type.is("Container")).map(|it| {
        Ok(Limit {
            is_for_pod: it.r#type.is("Pod"),
            min: it.min.quantities(scale_of)?,
            max: it.max.quantities(scale_of)?,
            default_limits: it.default.quantities(scale_of)?,
            default_requests: it.default_request.quantities(scale_of)?,
            max_ratio: it.max_limit_request_ratio.quantities(|_| 3)?,
        })
    });
    let limits = limits.collect::<Parsed<_>>()?;
    Ok(LimitRange { namespace: meta.namespace(), name: meta.name.string(), owner: meta.owner(), limits })
}
