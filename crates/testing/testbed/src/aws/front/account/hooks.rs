//! The parts of lifecycle hooks that moto forgets. A write keeps whatever it leaves out, as at AWS.

use std::collections::BTreeMap;

use super::{Call, Proxy};
use crate::aws::client::{AwsError, Reply, Request};
use crate::aws::xml::escape;
use crate::object::{items, text};

const IN_MOTO: [&str; 5] = [
    "LifecycleHookName",
    "AutoScalingGroupName",
    "LifecycleTransition",
    "HeartbeatTimeout",
    "DefaultResult",
];
const FORGOTTEN: [&str; 3] = ["NotificationTargetARN", "RoleARN", "NotificationMetadata"];

/// By group and hook.
pub(super) type Hooks = BTreeMap<[String; 2], BTreeMap<&'static str, String>>;

impl Proxy {
    pub(super) fn serve_hooks(&self, call: &Call, request: &Request) -> Result<Reply, AwsError> {
        let key = ["AutoScalingGroupName", "LifecycleHookName"]
            .map(|text| call.param(text).unwrap_or_default().to_owned());
        match call.action.as_str() {
            "DescribeLifecycleHooks" => return self.describe_hooks(&key[0]),
            "DeleteLifecycleHook" => {
                drop(self.account(|account| account.lifecycle_hooks.remove(&key)))
            }
            _ => {
                let given = FORGOTTEN
                    .into_iter()
                    .filter_map(|name| Some((name, call.param(name)?.to_owned())));
                self.account(|account| {
                    account
                        .lifecycle_hooks
                        .entry(key)
                        .or_default()
                        .extend(given)
                });
            }
        }
        self.perform(call, request)
    }

    fn describe_hooks(&self, group: &str) -> Result<Reply, AwsError> {
        let found = self.moto.try_query(
            "autoscaling",
            "DescribeLifecycleHooks",
            &[("AutoScalingGroupName", group)],
        )?;
        let members = items(&found["LifecycleHooks"]).iter().map(|hook| {
            let key = [group, text(&hook["LifecycleHookName"])].map(str::to_owned);
            let mut fields = self
                .account(|account| account.lifecycle_hooks.get(&key).cloned())
                .unwrap_or_default();
            fields.extend(IN_MOTO.map(|name| (name, text(&hook[name]).to_owned())));
            let fields = fields
                .iter()
                .map(|(name, value)| format!("<{name}>{}</{name}>", escape(value)));
            format!("<member>{}</member>", String::from_iter(fields))
        });
        let list = format!(
            "<LifecycleHooks>{}</LifecycleHooks>",
            String::from_iter(members)
        );
        Ok(Reply::query("DescribeLifecycleHooks", &list))
    }
}
