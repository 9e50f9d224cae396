//! The cluster's authentication mode, and its access entries.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::super::faults::error;
use super::{Call, Proxy};
use crate::aws::client::{AwsError, Reply, Request};
use crate::form::unescape;
use crate::object::text;

pub(super) struct Entries {
    pub mode: String,
    /// By their principal's ARN.
    all: BTreeMap<String, Value>,
}

impl Default for Entries {
    fn default() -> Self {
        Self {
            mode: "API_AND_CONFIG_MAP".to_owned(),
            all: BTreeMap::new(),
        }
    }
}

impl Entries {
    pub(super) fn types(&self) -> BTreeMap<String, String> {
        self.all
            .iter()
            .map(|(arn, entry)| (name_in(arn).to_owned(), text(&entry["type"]).to_owned()))
            .collect()
    }

    fn add(&mut self, arn: &str, kind: &str) -> Value {
        let entry = json!({"principalArn": arn, "type": kind, "createdAt": jiff::Timestamp::now().as_second()});
        self.all.entry(arn.to_owned()).or_insert(entry).clone()
    }
}

pub(super) fn name_in(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or(arn)
}

/// The ARN that a path ends in.
pub(super) fn arn_in(request: &Request) -> String {
    unescape(name_in(request.path.split('?').next().unwrap_or_default()))
}

impl Proxy {
    pub(super) fn describe_cluster(
        &self,
        call: &Call,
        request: &Request,
    ) -> Result<Reply, AwsError> {
        let mut reply = self.perform(call, request)?;
        if let Some(mut body) = serde_json::from_str::<Value>(&reply.body)
            .ok()
            .filter(|body| body["cluster"].is_object())
        {
            body["cluster"]["accessConfig"] =
                json!({"authenticationMode": self.account(|account| account.entries.mode.clone())});
            reply.body = body.to_string();
        }
        Ok(reply)
    }

    /// EKS gives a new group's role an entry if it has none. It takes a custom image for Linux.
    pub(super) fn create_nodegroup_with_entry(
        &self,
        call: &Call,
        request: &Request,
    ) -> Result<Reply, AwsError> {
        let reply = self.perform(call, request)?;
        let is_windows = call
            .param("amiType")
            .is_some_and(|text| text.starts_with("WINDOWS"));
        self.account(|account| {
            if let Some(role) = call
                .param("nodeRole")
                .filter(|_| reply.status < 300 && account.entries.mode != "CONFIG_MAP")
            {
                account.entries.add(
                    role,
                    if is_windows {
                        "EC2_WINDOWS"
                    } else {
                        "EC2_LINUX"
                    },
                );
            }
        });
        Ok(reply)
    }

    pub(super) fn serve_entries(&self, call: &Call, request: &Request) -> Reply {
        let arn = call
            .param("principalArn")
            .map_or_else(|| arn_in(request), str::to_owned);
        let role_exists = || {
            self.role_arn(name_in(&arn))
                .is_some_and(|found| found == arn)
        };
        if call.action == "CreateAccessEntry" && !role_exists() {
            let message = "The specified principalArn is invalid: invalid principal.";
            return error("eks", 400, "InvalidParameterException", message);
        }
        let answer = self.account(|account| {
            let entries = &mut account.entries;
            match (call.action.as_str(), entries.all.get(&arn).cloned()) {
                _ if entries.mode == "CONFIG_MAP" => Err((400, "InvalidRequestException")),
                ("ListAccessEntries", _) => Ok(json!({"accessEntries": Vec::from_iter(entries.all.keys())})),
                ("CreateAccessEntry", Some(_)) => Err((409, "ResourceInUseException")),
                ("CreateAccessEntry", None) => {
                    Ok(json!({"accessEntry": entries.add(&arn, call.param("type").unwrap_or("STANDARD"))}))
                }
                (_, None) => Err((404, "ResourceNotFoundException")),
                ("DeleteAccessEntry", Some(_)) => Ok(entries.all.remove(&arn).map(|_| json!({})).unwrap_or_default()),
                (_, Some(entry)) => Ok(json!({"accessEntry": entry})),
            }
        });
        match answer {
            Ok(body) => Reply::new(200, "application/json", body.to_string()),
            Err((status, code)) => error(
                "eks",
                status,
                code,
                &format!("{} of {arn} is refused", call.action),
            ),
        }
    }
}
