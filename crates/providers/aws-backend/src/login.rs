//! Checks the user's AWS profile.

use remuda_provider::Fault;

use crate::fault::{env_var, one_line};

/// Refuses a profile that is not defined. The SDK would go on to other credentials, such as the host's role.
pub(crate) fn check_profile() -> Result<(), Fault> {
    let Some(name) = env_var("AWS_PROFILE").filter(|_| env_var("AWS_ACCESS_KEY_ID").is_none())
    else {
        return Ok(());
    };
    let (files, environment, paths) = Default::default();
    // Files that cannot be parsed fail at the first call.
    let Ok(known) = futures::executor::block_on(aws_config::profile::load(
        &files,
        &environment,
        &paths,
        None,
    )) else {
        return Ok(());
    };
    known.get_profile(&name).map(drop).ok_or_else(|| {
        Fault::Fatal(format!(
            "there is no AWS profile {}; check --profile or AWS_PROFILE against `aws configure list-profiles`",
            one_line(&name)
        ))
    })
}
