//! Which failed requests are sent again.

use std::time::Duration;

use http::{Method, Request};

use crate::failure::RequestError;

pub(super) const RETRIES: usize = 5;

/// What a request does to the cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum RequestEffect {
    Read,
    Write,
}

impl RequestEffect {
    pub(super) fn of<T>(request: &Request<T>) -> RequestEffect {
        // A review of one's own rights is a `POST` that changes nothing.
        let is_review = request
            .uri()
            .path()
            .starts_with("/apis/authorization.k8s.io/");
        if request.method() == Method::GET || is_review {
            RequestEffect::Read
        } else {
            RequestEffect::Write
        }
    }
}

/// A failed attempt.
pub(super) struct Failed {
    pub failure: RequestError,
    /// How long the server asks to be left alone.
    pub retry_after: Duration,
}

impl From<RequestError> for Failed {
    fn from(failure: RequestError) -> Failed {
        Failed {
            failure,
            retry_after: Duration::ZERO,
        }
    }
}

/// Until some request `has_worked`, no connection and rejected credentials mean a wrong kubeconfig. Later they mean a
/// server that is restarting, or an authenticator in trouble.
pub(super) fn is_retriable(
    failure: &RequestError,
    effect: RequestEffect,
    has_worked: bool,
) -> bool {
    match failure {
        _ if failure.is_overload() => true,
        _ if failure.is_about_credentials() => has_worked,
        // All else may have taken effect.
        _ if effect == RequestEffect::Write => false,
        RequestError::Network(_) => has_worked,
        _ => matches!(failure.code(), Some(500 | 502..=504)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(code: u16, message: &str) -> RequestError {
        RequestError::Status {
            code,
            message: message.to_owned(),
            about: String::new(),
        }
    }

    #[test]
    fn a_write_is_repeated_only_if_it_was_turned_away_at_the_door() {
        let pdb = "Cannot evict pod as it would violate the pod's disruption budget.";
        let webhook = r#"admission webhook "db.example.com" denied the request: later"#;
        // A read, a write, and the first request of all.
        for (failure, expected) in [
            (
                status(429, "storage is (re)initializing"),
                [true, true, true],
            ),
            (status(401, "Unauthorized"), [true, true, false]),
            (RequestError::Credentials, [true, true, false]),
            (status(503, ""), [true, false, true]),
            (
                RequestError::Network("connection reset".into()),
                [true, false, false],
            ),
            (status(429, pdb), [false; 3]),
            (status(429, webhook), [false; 3]),
            (status(403, ""), [false; 3]),
            (status(409, ""), [false; 3]),
            (RequestError::Malformed, [false; 3]),
        ] {
            let cases = [
                (RequestEffect::Read, true),
                (RequestEffect::Write, true),
                (RequestEffect::Read, false),
            ];
            let repeats =
                cases.map(|(effect, has_worked)| is_retriable(&failure, effect, has_worked));
            assert_eq!(repeats, expected, "{failure}");
        }
    }
}
