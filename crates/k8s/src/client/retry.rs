//! Which failed requests are sent again, and when.

use std::time::Duration;

use http::{Method, Request};

use crate::failure::Failure;

const ATTEMPTS: u32 = 6;
/// It doubles with each attempt.
const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// What a request does to the cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Read,
    Write,
}

impl Effect {
    pub(super) fn of<T>(request: &Request<T>) -> Effect {
        // A review of one's own rights is a `POST` that changes nothing.
        let is_review = request.uri().path().starts_with("/apis/authorization.k8s.io/");
        if request.method() == Method::GET || is_review { Effect::Read } else { Effect::Write }
    }
}

/// A failed attempt.
pub(super) struct Setback {
    pub failure: Failure,
    /// How long the server asks to be left alone.
    pub asked: Duration,
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Setback {
        Setback { failure, asked: Duration::ZERO }
    }
}

impl Setback {
    /// The pause before the next attempt, if there is to be one after this many.
    ///
    /// Until some request `has_worked`, no connection and rejected credentials mean a wrong kubeconfig. Later they
    /// mean a server that is restarting, or an authenticator in trouble.
    pub(super) fn pause(&self, effect: Effect, attempts: u32, has_worked: bool) -> Option<Duration> {
        let is_worth_it = match &self.failure {
            failure if failure.is_overload() => true,
            failure if failure.is_about_credentials() => has_worked,
            // All else may have taken effect.
            _ if effect == Effect::Write => false,
            Failure::Network(_) => has_worked,
            failure => matches!(failure.code(), Some(500 | 502..=504)),
        };
        (is_worth_it && attempts < ATTEMPTS).then(|| self.asked.max(FIRST_PAUSE * (1 << attempts) / 2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(code: u16, message: &str) -> Failure {
        Failure::Status { code, message: message.to_owned(), about: String::new() }
    }

    #[test]
    fn a_write_is_repeated_only_if_it_was_turned_away_at_the_door() {
        let budget = "Cannot evict pod as it would violate the pod's disruption budget.";
        let webhook = r#"admission webhook "db.example.com" denied the request: later"#;
        // A read, a write, and the first request of all.
        for (failure, expected) in [
            (status(429, "storage is (re)initializing"), [true, true, true]),
            (status(401, "Unauthorized"), [true, true, false]),
            (Failure::Credentials, [true, true, false]),
            (status(503, ""), [true, false, true]),
            (Failure::Network("connection reset".into()), [true, false, false]),
            (status(429, budget), [false; 3]),
            (status(429, webhook), [false; 3]),
            (status(403, ""), [false; 3]),
            (status(409, ""), [false; 3]),
            (Failure::Garbled, [false; 3]),
        ] {
            let setback = Setback::from(failure);
            let cases = [(Effect::Read, true), (Effect::Write, true), (Effect::Read, false)];
            let repeats = cases.map(|(effect, has_worked)| setback.pause(effect, 1, has_worked).is_some());
            assert_eq!(repeats, expected, "{}", setback.failure);
        }
    }

    #[test]
    fn pauses_double_and_are_never_shorter_than_the_server_asks() {
        let pauses = |asked| {
            let setback = Setback { failure: status(429, ""), asked: Duration::from_secs(asked) };
            Vec::from_iter((1..).map_while(|count| Some(setback.pause(Effect::Read, count, true)?.as_millis())))
        };
        assert_eq!(pauses(0), [100, 200, 400, 800, 1600]);
        assert_eq!(pauses(1), [1000, 1000, 1000, 1000, 1600]);
    }
}
