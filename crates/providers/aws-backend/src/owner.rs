//! The names and tags that make a resource one Fleet's.

use remuda_aws::iam::names::{readable, role_stem};
use remuda_model::api::Labels;
use remuda_model::cloud::Identity;
use remuda_model::generation::digest;
use remuda_model::{format, names};
use remuda_provider::Fault;

use crate::fault::one_line;
use crate::tags;

/// A Fleet in one cluster.
pub(crate) struct FleetOwner(pub Identity);

impl FleetOwner {
    /// The tags on what the Fleet's pools share.
    pub(crate) fn fleet_tags(&self) -> Labels {
        let Identity {
            fleet,
            cluster_name,
            cluster_uid,
        } = &self.0;
        [
            (tags::FLEET, fleet),
            (tags::CLUSTER, cluster_name),
            (tags::CLUSTER_UID, cluster_uid),
        ]
        .map(|(key, value)| (key.to_owned(), value.clone()))
        .into()
    }

    /// The tags on everything that is made for a pool.
    pub(crate) fn tags(&self, pool: &str) -> Labels {
        let mut all = self.fleet_tags();
        all.insert(tags::POOL.to_owned(), pool.to_owned());
        all
    }

    /// Filters, by name and value, that find this Fleet's resources and those of its namesakes.
    pub(crate) fn filters(&self) -> [(String, &str); 2] {
        [
            (format!("tag:{}", tags::FLEET), &self.0.fleet),
            (format!("tag:{}", tags::CLUSTER), &self.0.cluster_name),
        ]
    }

    /// Whether a resource has all three of this Fleet's tags.
    pub(crate) fn owns(&self, tags: &Labels) -> bool {
        self.shares_names(tags) && tags::value(tags, tags::CLUSTER_UID) == self.0.cluster_uid
    }

    /// Refuses to go on beside a group or instance that has this Fleet's names, but belongs to another cluster
    /// or to a newer release.
    pub(crate) fn check_context(&self, group: &str, tags: &Labels) -> Result<(), Fault> {
        if self.shares_names(tags) {
            format::check(
                &one_line(group),
                tags.get(names::FORMAT).map(String::as_str),
            )
            .map_err(Fault::Fatal)?;
        }
        if self.owns(tags) || !self.shares_names(tags) {
            return Ok(());
        }
        Err(Fault::Fatal(format!(
            "wrong context: {} belongs to the cluster whose kube-system UID is {}, and this one's is {}; \
             check --context, or delete it if its cluster is gone",
            one_line(group),
            one_line(tags::value(tags, tags::CLUSTER_UID)),
            self.0.cluster_uid
        )))
    }

    fn shares_names(&self, tags: &Labels) -> bool {
        tags::value(tags, tags::FLEET) == self.0.fleet
            && tags::value(tags, tags::CLUSTER) == self.0.cluster_name
    }

    /// How the names of a pool's resources start. The digest tells apart what the readable parts may not.
    pub(crate) fn prefix(&self, pool: &str) -> String {
        let Identity {
            fleet,
            cluster_name,
            cluster_uid,
        } = &self.0;
        let unique = digest(
            [fleet, cluster_name, cluster_uid, pool]
                .join("\n")
                .as_bytes(),
            8,
        );
        format!(
            "remuda-{}-{}-{unique}",
            readable(cluster_name),
            readable(pool)
        )
    }

    /// The name of the role that remuda creates for the Fleet's Linux or Windows pools. IAM allows 64 characters.
    pub(crate) fn role_name(&self, is_windows: bool) -> String {
        let Identity {
            fleet,
            cluster_name,
            cluster_uid,
        } = &self.0;
        let unique = digest(
            [fleet, cluster_name, cluster_uid]
                .map(String::as_str)
                .join("\n")
                .as_bytes(),
            8,
        );
        role_stem(cluster_name, is_windows) + &unique
    }

    /// The name of a generation's group in a zone.
    pub(crate) fn group_name(&self, pool: &str, generation: &str, zone: &str) -> String {
        format!("{}-{generation}-{zone}", self.prefix(pool))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn owner(fleet: &str, cluster: &str, uid: &str) -> FleetOwner {
        FleetOwner(Identity {
            fleet: fleet.into(),
            cluster_name: cluster.into(),
            cluster_uid: uid.into(),
        })
    }

    #[test]
    fn group_names_never_change() {
        let name =
            owner("shop", "prod", "uid").group_name("general", "0123456789-abcd", "eu-west-1a");
        assert_eq!(
            name,
            "remuda-prod-general-e00885a3-0123456789-abcd-eu-west-1a"
        );
    }

    #[test]
    fn names_that_read_alike_still_differ() {
        let long = "x".repeat(100);
        let prefixes = [
            owner("f", "a-b", "u").prefix("c"),
            owner("f", "a", "u").prefix("b-c"),
            owner("g", "a", "u").prefix("b-c"),
            owner("f", "a", "v").prefix("b-c"),
            owner("f", &long, "u").prefix(&format!("{long}1")),
            owner("f", &long, "u").prefix(&format!("{long}2")),
        ];
        assert_eq!(BTreeSet::from_iter(&prefixes).len(), prefixes.len());
        assert!(prefixes.iter().all(|prefix| prefix.len() <= 81));
    }
}
