//! Turns the SDK's errors into one short sentence, and says whether trying again can help.

use std::error::Error;
use std::iter::successors;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_sts::error::{DisplayErrorContext, ProvideErrorMetadata, SdkError};
use remuda_provider::Fault;

const LONGEST_MESSAGE: usize = 300;

const DENIED: &[&str] = &[
    "AccessDenied",
    "AccessDeniedException",
    "UnauthorizedOperation",
];
/// In lower case.
const DENIED_PHRASES: &[&str] = &["not authorized to", "missing permissions for"];
const EXPIRED: &[&str] = &["ExpiredToken", "ExpiredTokenException", "RequestExpired"];
const BAD_KEYS: &[&str] = &[
    "AuthFailure",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
];
const THROTTLED: &[&str] = &[
    "EC2ThrottledException",
    "PriorRequestNotComplete",
    "RequestLimitExceeded",
    "RequestThrottled",
    "RequestThrottledException",
    "SlowDown",
    "ThrottledException",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
];
/// The call, or the listing that it was a page of, must begin again.
const CUT_SHORT: &[&str] = &[
    "InvalidNextToken",
    "InvalidPaginationToken",
    "RequestTimeout",
    "RequestTimeoutException",
];
/// AWS is busy with the resource, or does not show one that was just made.
const UNSETTLED: &[&str] = &[
    "AlreadyExists",
    "ConcurrentModification",
    "EntityAlreadyExists",
    "IncorrectInstanceState",
    "InstanceRefreshInProgress",
    "InvalidInstanceID.NotFound",
    "InvalidLaunchTemplateId.NotFound",
    "InvalidLaunchTemplateName.AlreadyExistsException",
    "InvalidLaunchTemplateName.NotFoundException",
    "InvalidVolume.NotFound",
    "NoSuchEntity",
    "ResourceContention",
    "ResourceInUse",
    "ScalingActivityInProgress",
];
/// Auto Scaling calls nearly everything a `ValidationError`, so only its words tell. In lower case.
const UNSETTLED_PHRASES: &[&str] = &[
    "invalid iam instance profile",
    "launch template does not exist",
    "name not found",
    "instance id not found",
    "no managed instance found",
    "not in inservice",
    "not part of auto scaling group",
    "pending delete",
    "violate group's min size",
];
/// The SDK's types for these are private. They mean a token that has expired, was never fetched or is refused.
const SSO_PHRASES: [&str; 3] = ["SSO token", "sso/cache", "UnauthorizedException"];

/// Why a call failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CallCause {
    NoCredentials,
    UnusableCredentials,
    LoggedOut,
    ExpiredCredentials,
    RejectedCredentials,
    Unreachable,
    Denied,
    Throttled,
    Unsettled,
    /// AWS itself failed, or its reply was lost. A write may have taken effect.
    Broken,
    Invalid,
}

/// A failed call.
#[derive(Debug, Clone)]
pub(crate) struct CallError {
    pub cause: CallCause,
    pub action: &'static str,
    code: String,
    message: String,
}

/// Attaches the IAM action to a call's result.
pub(crate) trait Called<T>: Sized {
    /// The reply, or a failure that `?` turns into a [`Fault`].
    fn called(self, action: &'static str) -> Result<T, CallError>;

    /// Like [`Called::called`], but `None` if the error's code starts with one of these.
    fn called_unless(self, action: &'static str, codes: &[&str]) -> Result<Option<T>, CallError> {
        match self.called(action) {
            Err(failure) if codes.iter().any(|code| failure.code.starts_with(code)) => Ok(None),
            reply => reply.map(Some),
        }
    }
}

impl<T, E: ProvideErrorMetadata + Error + 'static> Called<T> for Result<T, SdkError<E>> {
    fn called(self, action: &'static str) -> Result<T, CallError> {
        self.map_err(|error| {
            let code = error.code().unwrap_or_default().to_owned();
            let status = error
                .raw_response()
                .map(|response| response.status().as_u16());
            let message = match (error.message(), status) {
                (Some(message), _) => message.to_owned(),
                (None, Some(status)) => format!("HTTP status {status}"),
                (None, None) => causes(&error)
                    .last()
                    .map(ToString::to_string)
                    .unwrap_or_default(),
            };
            let cause = match (&error, status) {
                (SdkError::ServiceError(_), Some(status)) => {
                    cause_of_reply(status, &code, &message)
                }
                _ => cause_without_reply(&error),
            };
            CallError {
                cause,
                action,
                code,
                message,
            }
        })
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    successors(Some(error), |error| (*error).source())
}

fn cause_without_reply<E: Error + 'static>(error: &SdkError<E>) -> CallCause {
    match (
        causes(error).find_map(|cause| cause.downcast_ref::<CredentialsError>()),
        error,
    ) {
        (Some(CredentialsError::CredentialsNotLoaded(_)), _) => CallCause::NoCredentials,
        (Some(cause), _) if is_logged_out(&DisplayErrorContext(cause).to_string()) => {
            CallCause::LoggedOut
        }
        (Some(_), _) => CallCause::UnusableCredentials,
        (None, SdkError::DispatchFailure(failure)) if failure.is_io() || failure.is_timeout() => {
            CallCause::Unreachable
        }
        // The identity cache's own timeout has no public type.
        (None, SdkError::DispatchFailure(_))
            if DisplayErrorContext(error).to_string().contains("identity") =>
        {
            CallCause::UnusableCredentials
        }
        (None, SdkError::DispatchFailure(_) | SdkError::TimeoutError(_)) => CallCause::Unreachable,
        (None, SdkError::ConstructionFailure(_)) => CallCause::Invalid,
        (None, _) => CallCause::Broken,
    }
}

fn cause_of_reply(status: u16, code: &str, message: &str) -> CallCause {
    let message = message.to_lowercase();
    match code {
        _ if EXPIRED.contains(&code) => CallCause::ExpiredCredentials,
        // EC2 uses the code for bad keys also for an image that is not shared with the account.
        "AuthFailure" if message.contains("not authorized for") => CallCause::Invalid,
        _ if BAD_KEYS.contains(&code) => CallCause::RejectedCredentials,
        _ if THROTTLED.contains(&code) || status == 429 => CallCause::Throttled,
        _ if CUT_SHORT.contains(&code) || status == 408 => CallCause::Broken,
        _ if DENIED.contains(&code) || status == 403 => CallCause::Denied,
        // EKS and Auto Scaling call a request invalid when a call that they make for it is denied.
        _ if DENIED_PHRASES
            .iter()
            .any(|denied_phrase| message.contains(denied_phrase)) =>
        {
            CallCause::Denied
        }
        _ if UNSETTLED.contains(&code)
            || UNSETTLED_PHRASES
                .iter()
                .any(|phrase| message.contains(phrase)) =>
        {
            CallCause::Unsettled
        }
        // An error with a status of success is a reply that could not be read.
        _ if !(400..500).contains(&status) => CallCause::Broken,
        _ => CallCause::Invalid,
    }
}

impl CallError {
    /// AWS's code for it, or nothing.
    pub(crate) fn code(&self) -> &str {
        &self.code
    }

    /// AWS's code and message, on one line.
    pub(crate) fn detail(&self) -> String {
        one_line(&format!("{} {}", self.code, self.message))
    }

    /// One call can need several actions, and AWS's message may say which is missing.
    fn denied_action(&self) -> String {
        let named = self
            .message
            .split_once("perform: ")
            .and_then(|(_, rest)| rest.split_whitespace().next());
        let named = named.or_else(|| {
            self.message
                .split_once("missing permissions for '")?
                .1
                .split('\'')
                .next()
        });
        match named.map(|action| action.trim_end_matches(['.', ','])) {
            Some(action) if action.contains(':') => one_line(action),
            _ if self.message.contains("launch template") => {
                format!(
                    "{} with the launch template (ec2:RunInstances, ec2:CreateTags, iam:PassRole)",
                    self.action
                )
            }
            _ => self.action.to_owned(),
        }
    }
}

impl From<CallError> for Fault {
    fn from(failure: CallError) -> Fault {
        let fatal = |text: &str| Fault::Fatal(text.to_owned());
        let action = failure.action;
        let detail = failure.detail();
        match failure.cause {
            CallCause::NoCredentials => fatal(
                "no AWS credentials found; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            ),
            // The provider's own words are left out, as they can quote a credential process's output.
            CallCause::UnusableCredentials => fatal(
                "cannot load the AWS credentials; check AWS_PROFILE, or renew them with `aws sso login`",
            ),
            CallCause::LoggedOut => logged_out(),
            CallCause::ExpiredCredentials => fatal(
                "the AWS credentials have expired; renew them, as with `aws sso login`, and run again",
            ),
            CallCause::RejectedCredentials => fatal(
                "AWS rejected the credentials; check AWS_PROFILE or the access keys, and this computer's clock",
            ),
            CallCause::Denied => Fault::Fatal(format!(
                "AWS denied {}; allow it in your IAM policy",
                failure.denied_action()
            )),
            CallCause::Invalid => Fault::Fatal(format!("AWS refused {action}: {detail}")),
            CallCause::Unreachable => Fault::Transient(format!(
                "cannot reach AWS for {action} ({detail}); check the network"
            )),
            CallCause::Throttled => Fault::Transient(format!("AWS is throttling {action}")),
            CallCause::Unsettled => {
                Fault::Transient(format!("AWS is not ready for {action}: {detail}"))
            }
            CallCause::Broken => Fault::Transient(format!("{action} failed at AWS: {detail}")),
        }
    }
}

/// A remote message, made short and safe for a terminal.
pub(crate) fn one_line(text: &str) -> String {
    let words: Vec<_> = text
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|part| !part.is_empty())
        .collect();
    let line = words.join(" ");
    match line.char_indices().nth(LONGEST_MESSAGE) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

/// Whether a new SSO login would fix the error that has this text.
fn is_logged_out(error: &str) -> bool {
    SSO_PHRASES.iter().any(|phrase| error.contains(phrase))
}

/// Says how to log in again.
fn logged_out() -> Fault {
    let flag = env_var("AWS_PROFILE")
        .map(|name| format!(" --profile {}", remuda_model::phrase::quote(&name)));
    Fault::Fatal(format!(
        "the AWS SSO login has expired or is missing; run `aws sso login{}`, and then this again",
        flag.unwrap_or_default()
    ))
}

pub(crate) fn env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_are_sorted_by_whether_waiting_helps() {
        for (status, code, message, cause) in [
            (503, "RequestLimitExceeded", "", CallCause::Throttled),
            (403, "ExpiredToken", "", CallCause::ExpiredCredentials),
            (
                403,
                "InvalidClientTokenId",
                "",
                CallCause::RejectedCredentials,
            ),
            (
                400,
                "AuthFailure",
                "Not authorized for images: [ami-1]",
                CallCause::Invalid,
            ),
            (
                401,
                "AuthFailure",
                "AWS was not able to validate the credentials",
                CallCause::RejectedCredentials,
            ),
            (400, "AccessDeniedException", "", CallCause::Denied),
            (
                400,
                "ValidationError",
                "Value (x) is invalid. Invalid IAM Instance Profile name",
                CallCause::Unsettled,
            ),
            (
                400,
                "ValidationError",
                "The key pair 'x' does not exist",
                CallCause::Invalid,
            ),
            (
                400,
                "InvalidRequestException",
                "User: me is not authorized to perform: iam:GetRole",
                CallCause::Denied,
            ),
            (400, "RequestThrottled", "", CallCause::Throttled),
            (400, "InvalidNextToken", "", CallCause::Broken),
            (400, "RequestTimeout", "", CallCause::Broken),
            (400, "InstanceRefreshInProgress", "", CallCause::Unsettled),
            (502, "", "", CallCause::Broken),
            (200, "", "", CallCause::Broken),
        ] {
            assert_eq!(
                cause_of_reply(status, code, message),
                cause,
                "{code} {message}"
            );
        }
    }

    #[test]
    fn a_denial_names_the_action_that_is_missing() {
        let denied = |message: &str| {
            let action = "iam:AddRoleToInstanceProfile";
            CallError {
                cause: CallCause::Denied,
                action,
                code: String::new(),
                message: message.into(),
            }
            .denied_action()
        };
        assert_eq!(
            denied("User: me is not authorized to perform: iam:PassRole on resource: r"),
            "iam:PassRole"
        );
        assert_eq!(
            denied("Failed to validate SLR due to missing permissions for 'iam:GetRole'"),
            "iam:GetRole"
        );
        assert_eq!(
            denied("Encoded authorization failure message: abc"),
            "iam:AddRoleToInstanceProfile"
        );
    }

    #[test]
    fn messages_are_one_short_line() {
        assert_eq!(one_line(" a\r\n\u{1b}[2Jb "), "a [2Jb");
        assert_eq!(
            one_line(&"é".repeat(999)).chars().count(),
            LONGEST_MESSAGE + 3
        );
    }
}
