//! The parts of names and ARNs that a policy and the backends must agree on.

/// Keeps a role's name within IAM's 64 characters, and every other within 128.
const LONGEST_PART: usize = 32;

/// The tag that holds the name of a resource's cluster.
pub const CLUSTER_TAG: &str = "remuda.dev/cluster";
/// The IAM path of the instance profiles that remuda makes.
pub const PROFILE_PATH: &str = "/remuda/";

/// The partition in a region's ARNs.
pub fn partition(region: &str) -> &'static str {
    let others = [
        ("cn-", "aws-cn"),
        ("us-gov-", "aws-us-gov"),
        ("us-iso-", "aws-iso"),
        ("us-isob-", "aws-iso-b"),
        ("eu-isoe-", "aws-iso-e"),
        ("us-isof-", "aws-iso-f"),
        ("eusc-", "aws-eusc"),
    ];
    others
        .into_iter()
        .find(|(prefix, _)| region.starts_with(prefix))
        .map_or("aws", |(_, partition)| partition)
}

/// A name as it appears within another.
pub fn readable(name: &str) -> String {
    name.chars()
        .take(LONGEST_PART)
        .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
        .collect()
}

/// How the name of a role that remuda creates starts. A digest of the Fleet and the cluster follows.
pub fn role_stem(cluster: &str, is_windows: bool) -> String {
    format!(
        "remuda-{}-{}-",
        readable(cluster),
        if is_windows { "windows" } else { "linux" }
    )
}

/// The name within an ARN, or the name itself.
pub fn name_in(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or(arn)
}

/// The ARN of a policy that is given by ARN, or by the name of one of AWS's own.
pub fn policy_arn(partition: &str, policy: &str) -> String {
    if policy.starts_with("arn:") {
        policy.to_owned()
    } else {
        format!("arn:{partition}:iam::aws:policy/{policy}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_have_their_partitions() {
        let regions = [
            "us-east-1",
            "cn-north-1",
            "us-gov-west-1",
            "us-isob-east-1",
            "eusc-de-east-1",
        ];
        assert_eq!(
            regions.map(partition),
            ["aws", "aws-cn", "aws-us-gov", "aws-iso-b", "aws-eusc"]
        );
    }
}
