//! Placement groups and capacity reservations, which moto lacks, and what EC2 refuses of network interfaces.

use std::collections::BTreeMap;

use super::super::faults::error;
use super::{Call, Front, Proxy};
use crate::aws::client::Reply;
use crate::object::items;

/// The XML of each one's fields, by its name or id.
pub(super) type Sitings = BTreeMap<String, String>;

impl Front {
    /// Adds a placement group whose strategy is `cluster`, `spread` or `partition`. It has two partitions.
    pub fn seed_placement_group(&self, name: &str, strategy: &str) {
        let fields = [
            ("groupName", name),
            ("strategy", strategy),
            ("partitionCount", "2"),
            ("state", "available"),
        ];
        self.seed_siting(name, fields.into());
    }

    /// Adds an active reservation with room for ten. `fields` are others, as EC2's reply names them.
    pub fn seed_reservation(
        &self,
        id: &str,
        instance_type: &str,
        zone: &str,
        fields: &[(&str, &str)],
    ) {
        let mut all = BTreeMap::from([
            ("capacityReservationId", id),
            ("instanceType", instance_type),
            ("availabilityZone", zone),
            ("state", "active"),
            ("availableInstanceCount", "10"),
        ]);
        all.extend(fields.iter().copied());
        self.seed_siting(id, all);
    }

    fn seed_siting(&self, key: &str, fields: BTreeMap<&str, &str>) {
        let xml = fields
            .iter()
            .map(|(name, value)| format!("<{name}>{value}</{name}>"))
            .collect();
        self.account(|account| account.sitings.insert(key.to_owned(), xml));
    }
}

impl Proxy {
    /// Answers the two descriptions, and refuses a write with bad interfaces. Any other call is not served here.
    pub(super) fn serve_siting(&self, call: &Call) -> Option<Reply> {
        let (asked, list, missing) = match call.action.as_str() {
            "DescribePlacementGroups" => (
                "GroupName.1",
                "placementGroupSet",
                "InvalidPlacementGroup.Unknown",
            ),
            "DescribeCapacityReservations" => (
                "CapacityReservationId.1",
                "capacityReservationSet",
                "InvalidCapacityReservationId.NotFound",
            ),
            _ => {
                return self
                    .misplaced(call)
                    .map(|why| error("ec2", 400, "InvalidParameterCombination", why));
            }
        };
        let action = &call.action;
        Some(
            match self.account(|account| account.sitings.get(call.param(asked)?).cloned()) {
                Some(fields) => {
                    let body = format!(
                        "<{action}Response><{list}><item>{fields}</item></{list}></{action}Response>"
                    );
                    Reply::new(200, "text/xml", body)
                }
                None => error("ec2", 400, missing, "It does not exist"),
            },
        )
    }

    fn misplaced(&self, call: &Call) -> Option<&'static str> {
        let has = |prefix: &str| call.params.keys().any(|key| key.starts_with(prefix));
        if has("LaunchTemplateData.NetworkInterface.") && has("LaunchTemplateData.SecurityGroupId.")
        {
            return Some(
                "Network interfaces and instance-level security groups may not be specified together",
            );
        }
        let id = call
            .param("LaunchTemplate.LaunchTemplateId")
            .filter(|_| call.action == "RunInstances" && has("SubnetId"))?;
        let found = self
            .moto
            .try_query(
                "ec2",
                "DescribeLaunchTemplateVersions",
                &[("LaunchTemplateId", id)],
            )
            .ok()?;
        let interfaces =
            &found["launchTemplateVersionSet"][0]["launchTemplateData"]["networkInterfaceSet"];
        (has("NetworkInterface.") || !items(interfaces).is_empty())
            .then_some("Network interfaces and an instance-level subnet ID may not be specified on the same request")
    }
}
