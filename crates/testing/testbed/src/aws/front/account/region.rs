//! What a region offers in each zone, and the account's default key for disks.

use std::collections::BTreeSet;

use super::{Call, Front, Proxy};
use crate::aws::client::Reply;

#[derive(Default)]
pub(super) struct Region {
    /// Instance types, each with a zone.
    unoffered: BTreeSet<(String, String)>,
    disk_key: Option<String>,
}

impl Front {
    /// Makes a zone not have an instance type. Until then, each has all.
    pub fn stop_offering(&self, instance_type: &str, zone: &str) {
        self.account(|account| {
            account
                .region
                .unoffered
                .insert((instance_type.to_owned(), zone.to_owned()))
        });
    }

    /// Makes a key of the customer's the default for EBS.
    pub fn set_default_disk_key(&self, arn: &str) {
        self.account(|account| account.region.disk_key = Some(arn.to_owned()));
    }
}

impl Proxy {
    pub(super) fn describe_offerings(&self, call: &Call) -> Reply {
        let unoffered = self.account(|account| account.region.unoffered.clone());
        let types = call
            .params
            .iter()
            .filter(|(key, _)| key.starts_with("Filter.1.Value."))
            .map(|(_, name)| name);
        let all = types.flat_map(|name| {
            ('a'..='c').map(|zone| (name.clone(), format!("{}{zone}", self.moto.region())))
        });
        let item = |(name, zone)| {
            format!("<item><instanceType>{name}</instanceType><location>{zone}</location></item>")
        };
        let items: String = all
            .filter(|pair| !unoffered.contains(pair))
            .map(item)
            .collect();
        Reply::ec2(
            &call.action,
            &format!("<instanceTypeOfferingSet>{items}</instanceTypeOfferingSet>"),
        )
    }

    pub(super) fn default_disk_key(&self, call: &Call) -> Reply {
        let key = self
            .account(|account| account.region.disk_key.clone())
            .unwrap_or("alias/aws/ebs".to_owned());
        Reply::ec2(&call.action, &format!("<kmsKeyId>{key}</kmsKeyId>"))
    }
}
