//! Tag keys. They are stored in users' accounts: never rename one.

pub(crate) use remuda_aws::iam::names::CLUSTER_TAG as CLUSTER;
use remuda_model::api::Labels;
pub(crate) use remuda_model::names::{FLEET, GENERATION, POOL};

use crate::kind;

pub(crate) const CLUSTER_UID: &str = "remuda.dev/cluster-uid";
pub(crate) const BACKEND: &str = "remuda.dev/backend";
pub(crate) const ZONE: &str = "remuda.dev/zone";
pub(crate) const IMAGE: &str = "remuda.dev/image";
pub(crate) const RELEASE: &str = "remuda.dev/release";
pub(crate) const TEMPLATE_VERSION: &str = "remuda.dev/template-version";
/// A list.
pub(crate) const SUBNETS: &str = "remuda.dev/subnets";
/// A list.
pub(crate) const SECURITY_GROUPS: &str = "remuda.dev/security-groups";
pub(crate) const STAMP: &str = "remuda.dev/stamp";
/// A list of digests, one for each tag key, target group, label and taint that the pool set.
pub(crate) const MANAGED: &str = "remuda.dev/managed";
/// On an Auto Scaling group: a list of digests, one for each lifecycle hook that the pool set.
pub(crate) const HOOKS: &str = "remuda.dev/hooks";
/// On a single instance: the number of its launch, which its client token ends in.
pub(crate) const SLOT: &str = "remuda.dev/slot";
/// On an Auto Scaling group that someone else made, and that keeps its own launch template.
pub(crate) const ADOPTED: &str = "remuda.dev/adopted";
/// On a managed node group: where EKS's own update is taking it.
pub(crate) const HANDOVER: &str = "remuda.dev/handover";
/// On a managed node group: a list of the taints in its user data.
pub(crate) const BOOT_TAINTS: &str = "remuda.dev/boot-taints";
/// On a launch template whose user data holds a user's additions: the form of that data.
pub(crate) const ADDITIONS: &str = "remuda.dev/additions";
/// On a launch template that launches nothing: which part of what its generation inherits it holds.
pub(crate) const INHERITED: &str = "remuda.dev/inherited";
/// On a launch template: the instance profile that remuda made for it.
pub(crate) const INSTANCE_PROFILE: &str = "remuda.dev/instance-profile";

/// Set by AWS on an instance.
pub(crate) const GROUP_NAME: &str = "aws:autoscaling:groupName";
/// Set by EKS on a managed node group's Auto Scaling group and instances.
pub(crate) const NODEGROUP: &str = "eks:nodegroup-name";
/// Set by AWS on an instance.
pub(crate) const TEMPLATE_ID: &str = "aws:ec2launchtemplate:id";

/// Set by AWS on an instance.
pub(crate) const LAUNCHED_VERSION: &str = "aws:ec2launchtemplate:version";
/// How many tags a resource can have, apart from AWS's own.
pub(crate) const MOST_TAGS: usize = 50;
pub(crate) const LONGEST_KEY: usize = 128;
const LONGEST_VALUE: usize = 256;
/// How the keys of Cluster Autoscaler's tags start.
pub(crate) const AUTOSCALER: &str = "k8s.io/cluster-autoscaler";
/// eksctl puts it on a group as a tag, and on the group's nodes as a label.
pub(crate) const EKSCTL_NAME: &str = "alpha.eksctl.io/nodegroup-name";

/// The key that marks a resource as a cluster's.
pub(crate) fn of_cluster(cluster: &str) -> String {
    format!("kubernetes.io/cluster/{cluster}")
}

/// Whether AWS, EKS, eksctl, Kubernetes' controllers or remuda set a key for their own use.
pub(crate) fn is_system(key: &str) -> bool {
    let prefixes = [
        "aws:",
        "eks:",
        "kubernetes.io/",
        "k8s.io/",
        "KubernetesCluster",
        "remuda.dev/",
    ];
    prefixes
        .iter()
        .chain(&["alpha.eksctl.io/", "eksctl.io/", "eksctl.cluster.k8s.io/"])
        .any(|prefix| key.starts_with(prefix))
}

/// The id in a listing of the managed node group that these tags name.
pub(crate) fn nodegroup_id(tags: &Labels) -> Option<String> {
    tags.get(NODEGROUP).map(|name| kind::nodegroup_id(name))
}

/// A tag's value, or nothing.
pub(crate) fn value<'a>(tags: &'a Labels, key: &str) -> &'a str {
    tags.get(key).map_or("", String::as_str)
}

/// Collects tags from any of the SDK's types.
pub(crate) fn collect<'a>(
    pairs: impl Iterator<Item = (Option<&'a str>, Option<&'a str>)>,
) -> Labels {
    pairs
        .filter_map(|(key, value)| Some((key?.to_owned(), value.unwrap_or_default().to_owned())))
        .collect()
}

/// Reads EC2's tags.
pub(crate) fn from_ec2(tags: &[aws_sdk_ec2::types::Tag]) -> Labels {
    collect(tags.iter().map(|tag| (tag.key(), tag.value())))
}

/// Writes EC2's tags.
pub(crate) fn to_ec2(tags: &Labels) -> Vec<aws_sdk_ec2::types::Tag> {
    tags.iter()
        .map(|(key, value)| {
            aws_sdk_ec2::types::Tag::builder()
                .key(key)
                .value(value)
                .build()
        })
        .collect()
}

/// Stores words under `key`, and those that do not fit under `key.2` and so on.
pub(crate) fn set_list(
    tags: &mut Labels,
    key: &str,
    words: impl IntoIterator<Item = impl AsRef<str>>,
) {
    for key in list_keys(key) {
        if tags.remove(&key).is_none() {
            break;
        }
    }
    let mut values: Vec<String> = Vec::new();
    for word in words {
        let word = word.as_ref();
        match values
            .last_mut()
            .filter(|last| last.len() + 1 + word.len() <= LONGEST_VALUE)
        {
            Some(last) => last.extend([" ", word]),
            None => values.push(word.to_owned()),
        }
    }
    tags.extend(list_keys(key).zip(values));
}

/// Reads what [`set_list`] stored.
pub(crate) fn list(tags: &Labels, key: &str) -> Vec<String> {
    list_keys(key)
        .map_while(|key| tags.get(&key))
        .flat_map(|value| value.split_whitespace())
        .map(Into::into)
        .collect()
}

fn list_keys(key: &str) -> impl Iterator<Item = String> {
    (1_u32..).map(move |n| {
        if n == 1 {
            key.to_owned()
        } else {
            format!("{key}.{n}")
        }
    })
}

/// The tags by which Cluster Autoscaler finds a group.
pub(crate) fn discovery_tags(cluster: &str) -> [(String, String); 2] {
    [("enabled", "true"), (cluster, "owned")]
        .map(|(key, value)| (format!("{AUTOSCALER}/{key}"), value.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_spills_into_more_tags_and_shrinks_again() {
        let subnets: Vec<_> = (0..25).map(|n| format!("subnet-{n:017}")).collect();
        let mut tags = Labels::new();
        set_list(&mut tags, SUBNETS, &subnets);
        assert_eq!((list(&tags, SUBNETS), tags.len()), (subnets, 3));
        assert!(tags.values().all(|value| value.len() <= LONGEST_VALUE));
        set_list(&mut tags, SUBNETS, ["one"]);
        assert_eq!(tags, Labels::from([(SUBNETS.to_owned(), "one".to_owned())]));
    }
}
