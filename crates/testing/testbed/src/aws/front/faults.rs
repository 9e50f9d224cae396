//! Faults, and how each service words them.

use serde_json::json;

use super::{Call, pages};
use crate::aws::client::Reply;
use crate::aws::xml;

/// What goes wrong with a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// `UnauthorizedOperation` from EC2, `AccessDenied` or `AccessDeniedException` from others.
    Deny,
    /// `RequestLimitExceeded` from EC2, `Throttling` or `ThrottlingException` from others.
    Throttle,
    /// The call takes effect, and answers 500.
    FailAfterEffect,
    /// A read gets the answer that the same request last got, if that was recent.
    Stale,
    /// A list comes in pages of this many items, whatever size was asked for.
    ShortPages(usize),
    /// The same, after a page that is empty, as any may be where a filter is used.
    SparsePages(usize),
    /// Any other refusal.
    Error {
        status: u16,
        code: String,
        message: String,
    },
}

#[derive(Default)]
pub(super) struct Rules(Vec<Rule>);

struct Rule {
    action: String,
    fault: Fault,
    times_left: usize,
}

impl Rules {
    pub(super) fn add(&mut self, action: &str, fault: Fault, times: usize) {
        self.0.push(Rule {
            action: action.to_owned(),
            fault,
            times_left: times,
        });
    }

    /// Uses up one turn of the first fault that applies. Refusals come before short pages, so
    /// that a test can have both.
    pub(super) fn take(&mut self, action: &str) -> Option<Fault> {
        let is_paging =
            |rule: &Rule| matches!(rule.fault, Fault::ShortPages(_) | Fault::SparsePages(_));
        let rule = (self.0.iter_mut())
            .filter(|rule| rule.times_left > 0 && (rule.action == "*" || rule.action == action))
            .filter(|rule| !is_paging(rule) || pages::is_paged(action))
            .min_by_key(|rule| is_paging(rule))?;
        rule.times_left -= 1;
        Some(rule.fault.clone())
    }
}

/// The error reply for a fault.
pub(super) fn refusal(call: &Call, fault: &Fault) -> Reply {
    let (status, code) = match (fault, call.service.as_str()) {
        (Fault::Error { status, code, .. }, _) => (*status, code.as_str()),
        (Fault::Deny, "ec2") => (403, "UnauthorizedOperation"),
        (Fault::Deny, "eks") => (403, "AccessDeniedException"),
        (Fault::Deny, "ssm" | "servicequotas") => (400, "AccessDeniedException"),
        (Fault::Deny, _) => (403, "AccessDenied"),
        (Fault::Throttle, "ec2") => (503, "RequestLimitExceeded"),
        (Fault::Throttle, "eks") => (429, "ThrottlingException"),
        (Fault::Throttle, "ssm" | "servicequotas") => (400, "ThrottlingException"),
        (Fault::Throttle, _) => (400, "Throttling"),
        (_, "ec2") => (500, "InternalError"),
        (_, "eks") => (500, "ServerException"),
        (_, "ssm" | "servicequotas") => (500, "InternalServerError"),
        (_, _) => (500, "InternalFailure"),
    };
    let message = match fault {
        Fault::Error { message, .. } => message,
        Fault::Deny => &format!(
            "User: arn:aws:iam::123456789012:user/moto is not authorized to perform: {}:{}",
            call.service, call.action
        ),
        Fault::Throttle => "Rate exceeded",
        _ => "An internal error has occurred",
    };
    error(&call.service, status, code, message)
}

/// An error in the service's protocol.
pub(super) fn error(service: &str, status: u16, code: &str, message: &str) -> Reply {
    let fields = format!(
        "<Code>{}</Code><Message>{}</Message>",
        xml::escape(code),
        xml::escape(message)
    );
    let side = if status < 500 { "Sender" } else { "Receiver" };
    let (media, body) = match service {
        "ssm" | "servicequotas" => (
            "application/x-amz-json-1.1",
            json!({"__type": code, "message": message}).to_string(),
        ),
        "eks" => ("application/json", json!({"message": message}).to_string()),
        "ec2" => (
            "text/xml",
            format!(
                "<Response><Errors><Error>{fields}</Error></Errors><RequestID>0</RequestID></Response>"
            ),
        ),
        _ => (
            "text/xml",
            format!(
                "<ErrorResponse><Error><Type>{side}</Type>{fields}</Error><RequestId>0</RequestId></ErrorResponse>"
            ),
        ),
    };
    let mut reply = Reply::new(status, media, body);
    if service == "eks" {
        reply.headers.push(("x-amzn-errortype".into(), code.into()));
    }
    reply
}
