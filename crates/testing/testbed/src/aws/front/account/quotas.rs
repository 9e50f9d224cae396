//! Service Quotas, and Auto Scaling's own statement of its limit.

use serde_json::json;

use super::{Call, Proxy};
use crate::aws::client::Reply;

const MANAGED_GROUPS: &str = "L-6D54EA21";
const SCALING_GROUPS: &str = "L-CDE20ADC";

impl Proxy {
    pub(super) fn serve_quota(&self, call: &Call) -> Reply {
        let code = call.param("QuotaCode").unwrap_or(SCALING_GROUPS);
        let usual = if code == MANAGED_GROUPS { 30 } else { 5000 };
        let limit = self
            .account(|account| account.quotas.get(code).copied())
            .unwrap_or(usual);
        if call.service == "servicequotas" {
            return Reply::new(
                200,
                "application/x-amz-json-1.1",
                json!({"Quota": {"Value": limit}}).to_string(),
            );
        }
        let fields = [
            ("MaxNumberOfAutoScalingGroups", limit as usize),
            ("NumberOfAutoScalingGroups", self.moto.groups().len()),
        ];
        Reply::query(
            &call.action,
            &fields
                .map(|(name, count)| format!("<{name}>{count}</{name}>"))
                .concat(),
        )
    }
}
