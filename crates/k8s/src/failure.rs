//! How a request can fail, and what that means to the engine.

use std::error::Error;
use std::{fmt, io};

use kube::core::Status;
use remuda_engine::Fault;
use serde_json::Value;

use crate::connect_error::TlsFault;

/// Longer messages from a server are cut.
const LONGEST: usize = 500;

/// A request that did not succeed. It holds nothing of the request, so no credential.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum RequestError {
    /// The server's answer. `about` is the resource that it names, such as `pods`.
    Status {
        code: u16,
        message: String,
        about: String,
    },
    TimedOut,
    Network(String),
    Tls(TlsFault),
    /// The credentials could not be renewed.
    Credentials,
    /// The answer is not what an API server sends.
    Malformed,
}

impl RequestError {
    pub(crate) fn code(&self) -> Option<u16> {
        match self {
            RequestError::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the API server itself says that the object, or its namespace, does not exist.
    pub(crate) fn is_gone(&self, resource: &str) -> bool {
        matches!(self, RequestError::Status { code: 404, about, .. } if about == resource || about == "namespaces")
    }

    /// The same for any resource. A 404 that names none is about a version that is not served, or from a proxy.
    pub(crate) fn is_any_gone(&self) -> bool {
        matches!(self, RequestError::Status { code: 404, about, .. } if !about.is_empty())
    }

    /// Whether the server was too busy to look at the request. PDBs and webhooks refuse with the same code.
    pub(crate) fn is_overload(&self) -> bool {
        self.code() == Some(429)
            && !self.says("disruption budget")
            && !self.is_denied_by_admission()
    }

    /// Whether newer credentials might help.
    pub(crate) fn is_about_credentials(&self) -> bool {
        self.code() == Some(401) || *self == RequestError::Credentials
    }

    /// Whether a UID precondition failed: the name is another object's now.
    pub(crate) fn is_other_uid(&self) -> bool {
        self.code() == Some(409)
            && (self.says("UID in the precondition") || self.says("UID in precondition"))
    }

    /// Whether an admission webhook or policy said no. It chooses the status code itself.
    pub(crate) fn is_denied_by_admission(&self) -> bool {
        (self.says("admission webhook") && self.says("denied the request"))
            || self.says("ValidatingAdmissionPolicy")
    }

    /// Whether the authorizer said no.
    pub(crate) fn lacks_right(&self) -> bool {
        self.code() == Some(403)
            && self.says(" cannot ")
            && self.says(" resource ")
            && !self.is_denied_by_admission()
    }

    pub(crate) fn says(&self, words: &str) -> bool {
        matches!(self, RequestError::Status { message, .. } if message.contains(words))
    }

    /// What the failure of a request that needs this right means.
    pub(crate) fn fault(&self, need: impl fmt::Display) -> Fault {
        let text = format!("cannot {need}: {self}");
        match self.code() {
            _ if self.lacks_right() => {
                Fault::Fatal(format!("not allowed to {need}; grant that with RBAC"))
            }
            _ if self.is_denied_by_admission() => Fault::Fatal(text),
            Some(401) => Fault::Fatal(format!(
                "cannot {need}: the cluster rejected the credentials; log in again"
            )),
            Some(409) => Fault::Conflict(text),
            None | Some(408 | 410 | 429 | 500..) => Fault::Transient(text),
            Some(_) => Fault::Fatal(text),
        }
    }

    /// An answer with a status other than success.
    pub(crate) fn of_reply(code: u16, body: &[u8]) -> RequestError {
        // Only the API server's own words are quoted. A proxy's, also in JSON, may echo our headers.
        let reply = serde_json::from_slice::<Value>(body)
            .ok()
            .filter(|reply| reply["kind"] == "Status");
        let status: Status = reply
            .and_then(|reply| serde_json::from_value(reply).ok())
            .unwrap_or_default();
        status.with_code(code).into()
    }

    pub(crate) fn of_transport(error: &(dyn Error + 'static)) -> RequestError {
        if let Some(fault) = TlsFault::find(error) {
            return RequestError::Tls(fault);
        }
        let cause = root_cause(error);
        match cause.downcast_ref::<io::Error>() {
            Some(error) if error.kind() == io::ErrorKind::TimedOut => RequestError::TimedOut,
            Some(error) if error.raw_os_error().is_some() => {
                RequestError::Network(error.kind().to_string())
            }
            _ if cause.is::<rustls::Error>() => {
                RequestError::Network("the TLS handshake failed".to_owned())
            }
            _ => RequestError::Network(one_line(&cause.to_string())),
        }
    }
}

impl From<Status> for RequestError {
    fn from(status: Status) -> RequestError {
        let code = status.code;
        let details = status.details.as_ref();
        let message = if status.message.is_empty() {
            let reason = http::StatusCode::from_u16(code)
                .ok()
                .and_then(|code| code.canonical_reason());
            format!("the server answered {code} {}", reason.unwrap_or_default())
        } else {
            let causes = details.into_iter().flat_map(|details| &details.causes);
            let budgets = causes.filter(|cause| cause.reason == "DisruptionBudget");
            budgets.fold(status.message.clone(), |text, cause| {
                format!("{text} {}", cause.message)
            })
        };
        let about = details
            .map(|details| details.kind.clone())
            .unwrap_or_default();
        RequestError::Status {
            code,
            message: one_line(&without_objects(&message)),
            about,
        }
    }
}

impl From<kube::Error> for RequestError {
    fn from(error: kube::Error) -> RequestError {
        match error {
            kube::Error::Service(error) if error.is::<kube::client::AuthError>() => {
                RequestError::Credentials
            }
            kube::Error::Auth(_) => RequestError::Credentials,
            other => RequestError::of_transport(&other),
        }
    }
}

impl From<kube::core::request::Error> for RequestError {
    fn from(error: kube::core::request::Error) -> RequestError {
        RequestError::Network(error.to_string())
    }
}

impl fmt::Display for RequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RequestError::Status { message, .. } | RequestError::Network(message) => {
                f.write_str(message)
            }
            RequestError::TimedOut => f.write_str("no answer in time"),
            RequestError::Tls(TlsFault::Theirs(cause)) => {
                write!(f, "the server's certificate {cause}")
            }
            RequestError::Tls(TlsFault::Ours) => {
                f.write_str("the server rejected the client certificate")
            }
            RequestError::Credentials => f.write_str("the credentials could not be renewed"),
            RequestError::Malformed => f.write_str("the answer is not a Kubernetes API server's"),
        }
    }
}

/// The innermost error. An `io::Error` hides what it wraps from `source`.
pub(crate) fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    match error
        .downcast_ref::<io::Error>()
        .and_then(io::Error::get_ref)
    {
        Some(inner) => root_cause(inner),
        None => error.source().map_or(error, root_cause),
    }
}

/// A validator may repeat a whole object before its reason. That may hold credentials, and would crowd the reason out.
fn without_objects(message: &str) -> String {
    const MARK: &str = "Invalid value: ";
    let mut kept = String::new();
    let mut rest = message;
    while let Some((head, value)) = rest.split_once(MARK) {
        kept = kept + head + MARK;
        rest = after_object(value).unwrap_or(value);
    }
    kept + rest
}

/// What follows the JSON or Go literal that a text starts with, if that has braces.
fn after_object(text: &str) -> Option<&str> {
    let mut depth = 0_u32;
    let mut has_braces = false;
    let mut is_quoted = false;
    let mut is_escaped = false;
    for (at, c) in text.char_indices() {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '{' => (depth, has_braces) = (depth + 1, true),
            '}' => depth = depth.saturating_sub(1),
            ':' if depth == 0 => return has_braces.then(|| text[at + 1..].trim_start()),
            _ => {}
        }
    }
    has_braces.then_some("")
}

/// Makes others' text safe for one line of a terminal.
pub(crate) fn one_line(text: &str) -> String {
    let words: Vec<_> = text
        .split(|c: char| c.is_control() || c == ' ')
        .filter(|word| !word.is_empty())
        .collect();
    let mut line = words.join(" ");
    if let Some((end, _)) = line.char_indices().nth(LONGEST) {
        line.replace_range(end.., "...");
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_from_a_proxy_is_neither_quoted_nor_believed() {
        for page in [
            "<html>Bearer s3cret</html>",
            r#"{"message": "Bearer s3cret", "details": {"kind": "pods"}}"#,
        ] {
            let failure = RequestError::of_reply(404, page.as_bytes());
            assert_eq!(failure.to_string(), "the server answered 404 Not Found");
            assert!(!failure.is_gone("pods"));
        }
    }

    #[test]
    fn an_object_that_a_validator_repeats_is_left_out() {
        for (value, kept) in [
            (r#"{"licenseToken":"s3cret\"}: ","a":[{"b":1}]}: "#, ""),
            (
                r#"[]v1.Group{v1.Group{Name:"s3cret", Count:(*int)(nil)}}: "#,
                "",
            ),
            (r#""a{b": "#, r#""a{b": "#),
            ("3: ", "3: "),
        ] {
            let said = |value: &str| {
                format!("[spec: Invalid value: {value}why, x: Invalid value: {value}and why]")
            };
            assert_eq!(without_objects(&said(value)), said(kept));
        }
    }

    #[test]
    fn a_message_stays_on_one_short_line() {
        assert_eq!(one_line("no\r\n\u{1b}[2Jway "), "no [2Jway");
        assert_eq!(one_line(&"é".repeat(900)).chars().count(), LONGEST + 3);
    }
}
