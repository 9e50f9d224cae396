//! Client tokens, capacity and stale listings for single instances.

use std::collections::BTreeMap;
use std::ops::Range;

use roxmltree::Document;

use super::super::faults::error;
use super::{Call, Proxy};
use crate::aws::client::{AwsError, Reply, Request};
use crate::aws::xml;

#[derive(Default)]
pub(super) struct Launches {
    pub sold_out: Vec<String>,
    pub binds_refusals: bool,
    pub hidden: Vec<String>,
    pub ends_with: Option<String>,
    /// The state reason of each instance that has ended so.
    ended: BTreeMap<String, String>,
    /// By token: the parameters, and the reply if there was an instance.
    tokens: BTreeMap<String, (BTreeMap<String, String>, Option<String>)>,
}

impl Proxy {
    pub(super) fn run_instances(&self, call: &Call, request: &Request) -> Result<Reply, AwsError> {
        let token = call.param("ClientToken");
        let refusal = |status, code, message| Ok(error("ec2", status, code, message));
        if token.is_some_and(|token| token.len() > 64) {
            return refusal(400, "InvalidParameterValue", "The client token is too long");
        }
        match self.account(|account| account.launches.tokens.get(token?).cloned()) {
            Some((params, _)) if params != call.params => {
                return refusal(
                    400,
                    "IdempotentParameterMismatch",
                    "The arguments differ from an earlier request's",
                );
            }
            Some((_, Some(body)))
                if self
                    .moto
                    .try_instances()?
                    .iter()
                    .any(|instance| instance.is_live() && body.contains(&instance.id)) =>
            {
                return Ok(Reply::new(200, "text/xml", body));
            }
            Some((_, Some(_))) => {
                return refusal(
                    400,
                    "IdempotentInstanceTerminated",
                    "Its instance is terminated",
                );
            }
            _ => {}
        }
        let is_sold_out = self.account(|account| {
            call.params
                .values()
                .any(|value| account.launches.sold_out.contains(value))
        });
        let reply = match is_sold_out {
            true => error(
                "ec2",
                500,
                "InsufficientInstanceCapacity",
                "There is not enough capacity in that zone.",
            ),
            false => self.perform(call, request)?,
        };
        let launched = xml::to_json(&reply.body)
            .and_then(|object| Some(object["instancesSet"][0]["instanceId"].as_str()?.to_owned()));
        if let Some((id, code)) =
            launched.zip(self.account(|account| account.launches.ends_with.clone()))
        {
            self.moto
                .try_query("ec2", "TerminateInstances", &[("InstanceId.1", &id)])?;
            self.account(|account| account.launches.ended.insert(id, code));
        }
        let body = (reply.status < 300).then(|| reply.body.clone());
        self.account(|account| {
            if let Some(token) =
                token.filter(|_| body.is_some() || is_sold_out && account.launches.binds_refusals)
            {
                account
                    .launches
                    .tokens
                    .insert(token.to_owned(), (call.params.clone(), body));
            }
        });
        Ok(reply)
    }

    pub(super) fn describe_instances(
        &self,
        call: &Call,
        request: &Request,
    ) -> Result<Reply, AwsError> {
        let mut reply = self.perform(call, request)?;
        for id in self.account(|account| account.launches.hidden.clone()) {
            reply.body.replace_range(range_of(&reply.body, &id), "");
        }
        for (id, code) in self.account(|account| account.launches.ended.clone()) {
            let range = range_of(&reply.body, &id);
            let instance = reply.body[range.clone()].replace("Client.UserInitiatedShutdown", &code);
            reply.body.replace_range(
                range,
                &instance.replace("User initiated shutdown", "Client error on launch"),
            );
        }
        Ok(reply)
    }
}

/// Where a listing has an instance. It is empty if it has none.
fn range_of(listing: &str, id: &str) -> Range<usize> {
    let range = Document::parse(listing).ok().and_then(|document| {
        let named = document
            .descendants()
            .find(|node| node.tag_name().name() == "instanceId" && node.text() == Some(id))?;
        let is_instance = |node: &roxmltree::Node| {
            node.parent()
                .is_some_and(|node| node.tag_name().name() == "instancesSet")
        };
        Some(named.ancestors().find(is_instance)?.range())
    });
    range.unwrap_or_default()
}
