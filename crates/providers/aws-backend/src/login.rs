//! The user's AWS profile, and what to tell them when its credentials cannot be used.

use std::env;

use remuda_provider::Fault;

use crate::fault::one_line;

/// The SDK's types for these are private. They mean a token that has expired, was never fetched or is refused.
const SSO_PHRASES: [&str; 3] = ["SSO token", "sso/cache", "UnauthorizedException"];

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Refuses a profile that is not defined. The SDK would go on to other credentials, such as the host's role.
pub fn check_profile() -> Result<(), Fault> {
    let Some(name) = variable("AWS_PROFILE").filter(|_| variable("AWS_ACCESS_KEY_ID").is_none()) else { return Ok(()) };
    let (files, environment, paths) = Default::default();
    // Files that cannot be parsed fail at the first call.
    let Ok(known) = futures::executor::block_on(aws_config::profile::load(&files, &environment, &paths, None)) else {
        return Ok(());
    };
    known.get_profile(&name).map(drop).ok_or_else(|| {
        Fault::Fatal(format!(
            "there is no AWS profile {}; check --profile or AWS_PROFILE against `aws configure list-profiles`",
            one_line(&name)
        ))
    })
}

/// Whether a new SSO login would mend the error that has this text.
pub fn is_logged_out(error: &str) -> bool {
    SSO_PHRASES.iter().any(|phrase| error.contains(phrase))
}

/// Says how to log in again.
pub fn logged_out() -> Fault {
    let flag = variable("AWS_PROFILE").map(|name| format!(" --profile {}", remuda_model::phrase::quote(&name)));
    Fault::Fatal(format!(
        "the AWS SSO login has expired or is missing; run `aws sso login{}`, and then this again",
        flag.unwrap_or_default()
    ))
}
