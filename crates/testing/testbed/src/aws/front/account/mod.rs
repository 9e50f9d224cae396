//! What an account has and moto lacks: IAM's verdicts, access entries, client tokens, quotas and AWS's own policies.

mod entries;
mod hooks;
mod launches;
mod managed_policies;
mod needs;
mod policy;
mod quotas;
mod region;
mod siting;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::{Call, Front, Proxy, faults};
use crate::aws::client::{AwsError, Reply, Request};

type Hook = Arc<dyn Fn() + Send + Sync>;

#[derive(Default)]
pub(super) struct Account {
    policy: Option<Value>,
    denied: BTreeSet<String>,
    entries: entries::Entries,
    launches: launches::Launches,
    managed_policies: managed_policies::Attachments,
    quotas: BTreeMap<String, u32>,
    region: region::Region,
    lifecycle_hooks: hooks::Hooks,
    sitings: siting::Sitings,
    hooks: Vec<(String, Hook)>,
}

impl Front {
    /// Denies every call that this IAM policy does not allow, and those that AWS would make in its name.
    pub fn enforce(&self, policy: &Value) {
        self.account(|account| {
            (account.policy, account.denied) = (Some(policy.clone()), BTreeSet::new())
        });
    }

    /// What the policy has denied, as `ACTION on RESOURCE`.
    pub fn denied(&self) -> Vec<String> {
        self.account(|account| account.denied.iter().cloned().collect())
    }

    /// Sets `API`, `API_AND_CONFIG_MAP` (the default) or `CONFIG_MAP`.
    pub fn set_authentication_mode(&self, mode: &str) {
        self.account(|account| account.entries.mode = mode.to_owned());
    }

    /// The type of each access entry, by its role's name.
    pub fn access_entries(&self) -> BTreeMap<String, String> {
        self.account(|account| account.entries.types())
    }

    /// Sets a quota by its code, such as `L-1216C47A`.
    pub fn set_quota(&self, code: &str, value: u32) {
        self.account(|account| account.quotas.insert(code.to_owned(), value));
    }

    /// Makes RunInstances find no capacity for these instance types or subnets, and for no others.
    pub fn sell_out(&self, types_or_subnets: &[&str]) {
        self.account(|account| {
            account.launches.sold_out = types_or_subnets
                .iter()
                .map(|subnet| (*subnet).into())
                .collect()
        });
    }

    /// Makes each instance that RunInstances launches end at once with this state reason, or with `None` no more.
    pub fn end_launches(&self, code: Option<&str>) {
        self.account(|account| account.launches.ends_with = code.map(str::to_owned));
    }

    /// Makes a client token stay bound to a request that found no capacity, as users report of EC2.
    pub fn bind_refused_tokens(&self) {
        self.account(|account| account.launches.binds_refusals = true);
    }

    /// Makes DescribeInstances leave out these instances, and no others.
    pub fn hide_instances(&self, ids: &[&str]) {
        self.account(|account| {
            account.launches.hidden = ids.iter().map(|id| (*id).into()).collect()
        });
    }

    /// Runs something after each call of an action that succeeds, before the answer. It may not call this front.
    pub fn after(&self, action: &str, hook: impl Fn() + Send + Sync + 'static) {
        self.account(|account| account.hooks.push((action.to_owned(), Arc::new(hook))));
    }

    fn account<T>(&self, with: impl FnOnce(&mut Account) -> T) -> T {
        with(&mut self.state.lock().unwrap().account)
    }
}

impl Proxy {
    /// Answers a call as the account would, and has the rest performed.
    pub(super) fn govern(&self, call: &Call, request: &Request) -> Result<Reply, AwsError> {
        if let Some(reply) = self
            .authorize(call, request)
            .or_else(|| self.serve_siting(call))
        {
            return Ok(reply);
        }
        let reply = match (call.service.as_str(), call.action.as_str()) {
            ("eks", "DescribeCluster") => self.describe_cluster(call, request)?,
            ("eks", "CreateNodegroup") => self.create_nodegroup_with_entry(call, request)?,
            ("eks", action) if action.contains("AccessEntr") => self.serve_entries(call, request),
            ("ec2", "RunInstances") => self.run_instances(call, request)?,
            ("ec2", "DescribeInstances") => self.describe_instances(call, request)?,
            ("ec2", "DescribeInstanceTypeOfferings") => self.describe_offerings(call),
            ("ec2", "GetEbsDefaultKmsKeyId") => self.default_disk_key(call),
            ("autoscaling", action) if action.contains("LifecycleHook") => {
                self.serve_hooks(call, request)?
            }
            ("iam", _) => self.serve_iam(call, request)?,
            ("servicequotas", _) | ("autoscaling", "DescribeAccountLimits") => {
                self.serve_quota(call)
            }
            _ => self.perform(call, request)?,
        };
        let hooks = self.account(|account| account.hooks.clone());
        hooks
            .iter()
            .filter(|(action, _)| *action == call.action && reply.status < 300)
            .for_each(|(_, hook)| hook());
        Ok(reply)
    }

    fn authorize(&self, call: &Call, request: &Request) -> Option<Reply> {
        let policy = self.account(|account| account.policy.clone())?;
        let need = self
            .needs(call, request)
            .into_iter()
            .find(|need| !policy::allows(&policy, need))?;
        let action = &need.action;
        let resource = &need.resource;
        self.account(|account| account.denied.insert(format!("{action} on {resource}")));
        let code = match call.service.as_str() {
            "ec2" => "UnauthorizedOperation",
            "autoscaling" | "elasticloadbalancing" | "iam" => "AccessDenied",
            _ => "AccessDeniedException",
        };
        let message =
            format!("User: moto is not authorized to perform: {action} on resource: {resource}");
        Some(faults::error(&call.service, 403, code, &message))
    }

    fn account<T>(&self, with: impl FnOnce(&mut Account) -> T) -> T {
        with(&mut self.state.lock().unwrap().account)
    }
}
