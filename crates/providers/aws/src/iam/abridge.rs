//! Shorter patterns for a policy that would not fit. Each allows no more, as an action applies to few kinds of resource.

use crate::iam::Scope;

/// An ARN pattern that, for a scope's actions, matches what this one and its neighbours in the scope do.
pub(crate) fn abridge(scope: Scope, arn: String) -> String {
    let [_, _, service, _, _, resource] = Vec::from_iter(arn.splitn(6, ':'))[..] else {
        return arn;
    };
    let (kind, rest) = resource.split_once('/').unwrap_or((resource, ""));
    let short = match (service, scope, kind) {
        ("autoscaling", _, "autoScalingGroup:*") => "*".to_owned(),
        ("autoscaling", ..) => format!("*Name/{rest}"),
        // Only what a call gives the Fleet's tags meets the condition.
        ("ec2", Scope::NewInEc2, _) | ("ec2", _, "*") => "*".to_owned(),
        (
            "ec2",
            Scope::LaunchParts,
            "security-group" | "snapshot" | "spot-instances-request" | "subnet",
        ) => "s*".to_owned(),
        (
            "ec2",
            Scope::LaunchParts,
            "capacity-reservation" | "image" | "network-interface" | "volume",
        ) => {
            format!("{}*", &kind[..3])
        }
        ("elasticloadbalancing", ..) if rest == "*" => "*".to_owned(),
        _ => return arn,
    };
    format!("{}{short}", &arn[..arn.len() - resource.len()])
}
