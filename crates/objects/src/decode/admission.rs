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
    let spec: QuotaSpec = envelope.spec.parse()?;
    let status: QuotaStatus = envelope.status.parse()?;
    let exists = |scope: &Scalar| Requirement {
        key: scope.string(),
        operator: Operator::Exists,
        values: Vec::new(),
    };
    let selected = spec.scope_selector.match_expressions.each(|scope| {
        Ok(Requirement {
            key: scope.scope_name.string(),
            operator: operator(scope.scope_name, scope.operator)?,
            values: scope.values.strings(),
        })
    })?;
    // Admission reads the status, which follows the spec within moments.
    let hard = if spec.hard.is_empty() {
        &status.hard
    } else {
        &spec.hard
    };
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
    let limits = spec
        .limits
        .iter()
        .filter(|limit| limit.r#type.is("Pod") || limit.r#type.is("Container"))
        .map(|limit| {
            Ok(Limit {
                is_for_pod: limit.r#type.is("Pod"),
                min: limit.min.quantities(scale_of)?,
                max: limit.max.quantities(scale_of)?,
                default_limits: limit.default.quantities(scale_of)?,
                default_requests: limit.default_request.quantities(scale_of)?,
                max_ratio: limit.max_limit_request_ratio.quantities(|_| 3)?,
            })
        });
    let limits = limits.collect::<Parsed<_>>()?;
    Ok(LimitRange {
        namespace: meta.namespace(),
        name: meta.name.string(),
        owner: meta.owner(),
        limits,
    })
}
