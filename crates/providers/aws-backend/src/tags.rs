//! Tag keys. They are stored in users' accounts: never rename one.

pub use remuda_aws::iam::names::CLUSTER_TAG as CLUSTER;
use remuda_model::api::Labels;
pub use remuda_model::names::{FLEET, GENERATION, POOL};

pub const CLUSTER_UID: &str = "remuda.dev/cluster-uid";
pub const BACKEND: &str = "remuda.dev/backend";
pub const ZONE: &str = "remuda.dev/zone";
pub const IMAGE: &str = "remuda.dev/image";
pub const RELEASE: &str = "remuda.dev/release";
pub const TEMPLATE_VERSION: &str = "remuda.dev/template-version";
/// A list.
pub const SUBNETS: &str = "remuda.dev/subnets";
/// A list.
pub const SECURITY_GROUPS: &str = "remuda.dev/security-groups";
pub const STAMP: &str = "remuda.dev/stamp";
/// A list of digests, one for each tag key, target group, label and taint that the pool set.
pub const MANAGED: &str = "remuda.dev/managed";
/// On an Auto Scaling group: a list of digests, one for each lifecycle hook that the pool set.
pub const HOOKS: &str = "remuda.dev/hooks";
/// On a single instance: the number of its launch, which its client token ends in.
pub const SLOT: &str = "remuda.dev/slot";
/// On an Auto Scaling group that someone else made, and that keeps its own launch template.
pub const ADOPTED: &str = "remuda.dev/adopted";
/// On a managed node group: where EKS's own update is taking it.
pub const HANDOVER: &str = "remuda.dev/handover";
/// On a managed node group: a list of the taints in its user data.
pub const BOOT_TAINTS: &str = "remuda.dev/boot-taints";
/// On a launch template whose user data holds a user's additions: the form of that data.
pub const ADDITIONS: &str = "remuda.dev/additions";
/// On a launch template that launches nothing: which part of what its generation inherits it holds.
pub const INHERITED: &str = "remuda.dev/inherited";
/// On a launch template: the instance profile that remuda made for it.
pub const INSTANCE_PROFILE: &str = "remuda.dev/instance-profile";

/// Set by AWS on an instance.
pub const GROUP_NAME: &str = "aws:autoscaling:groupName";
/// Set by EKS on a managed node group's Auto Scaling group and instances.
pub const NODEGROUP: &str = "eks:nodegroup-name";
/// Set by AWS on an instance.
pub const TEMPLATE_ID: &str = "aws:ec2launchtemplate:id";

/// How many tags a resource can have, apart from AWS's own.
pub const MOST_TAGS: usize = 50;
pub const LONGEST_KEY: usize = 128;
const LONGEST_VALUE: usize = 256;

/// The key that marks a resource as a cluster's.
pub fn of_cluster(cluster: &str) -> String {
    format!("kubernetes.io/cluster/{cluster}")
}

/// Whether AWS, EKS, eksctl, Kubernetes' controllers or remuda set a key for their own use.
pub fn is_system(key: &str) -> bool {
    let prefixes = ["aws:", "eks:", "kubernetes.io/", "k8s.io/", "KubernetesCluster", "remuda.dev/"];
    prefixes.iter().chain(&["alpha.eksctl.io/", "eksctl.io/", "eksctl.cluster.k8s.io/"]).any(|it| key.starts_with(it))
}

/// The id in a listing of the managed node group that these tags name.
pub fn nodegroup_id(tags: &Labels) -> Option<String> {
    tags.get(NODEGROUP).map(|name| crate::eks::id_of(name))
}

/// A tag's value, or nothing.
pub fn value<'a>(tags: &'a Labels, key: &str) -> &'a str {
    tags.get(key).map_or("", String::as_str)
}

/// Collects tags from any of the SDK's types.
pub fn collect<'a>(pairs: impl Iterator<Item = (Option<&'a str>, Option<&'a str>)>) -> Labels {
    pairs.filter_map(|(key, value)| Some((key?.to_owned(), value.unwrap_or_default().to_owned()))).collect()
}

/// Reads EC2's tags.
pub fn from_ec2(tags: &[aws_sdk_ec2::types::Tag]) -> Labels {
    collect(tags.iter().map(|tag| (tag.key(), tag.value())))
}

/// Writes EC2's tags.
pub fn to_ec2(tags: &Labels) -> Vec<aws_sdk_ec2::types::Tag> {
    tags.iter().map(|(key, value)| aws_sdk_ec2::types::Tag::builder().key(key).value(value).build()).collect()
}

/// Stores words under `key`, and those that do not fit under `key.2` and so on.
pub fn set_list(tags: &mut Labels, key: &str, words: impl IntoIterator<Item = impl AsRef<str>>) {
    for key in list_keys(key) {
        if tags.remove(&key).is_none() {
            break;
        }
    }
    let mut values: Vec<String> = Vec::new();
    for word in words {
        let word = word.as_ref();
        match values.last_mut().filter(|last| last.len() + 1 + word.len() <= LONGEST_VALUE) {
            Some(last) => last.extend([" ", word]),
            None => values.push(word.to_owned()),
        }
    }
    tags.extend(list_keys(key).zip(values));
}

/// Reads what [`set_list`] stored.
pub fn list(tags: &Labels, key: &str) -> Vec<String> {
    list_keys(key).map_while(|key| tags.get(&key)).flat_map(|value| value.split_whitespace()).map(Into::into).collect()
}

fn list_keys(key: &str) -> impl Iterator<Item = String> {
    (1_u32..).map(move |n| if n == 1 { key.to_owned() } else { format!("{key}.{n}") })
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
