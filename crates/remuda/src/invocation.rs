//! How this process was called: under which name, and for which AWS profile.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::exit::{CommandError, Result};
use crate::relaunch::{PLUGIN, relaunch};

const PROFILE: &str = "AWS_PROFILE";
/// These would win over a profile, whereas the AWS CLI's `--profile` wins over them.
const KEYS: [&str; 3] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
];

fn is_plugin() -> bool {
    env::args_os()
        .next()
        .map(PathBuf::from)
        .is_some_and(|path| path.file_stem().is_some_and(|stem| stem == PLUGIN))
}

/// What the user types to run it.
pub(crate) fn program() -> &'static str {
    if is_plugin() {
        "kubectl remuda"
    } else {
        "remuda"
    }
}

/// Starts again with the profile in the environment, where the SDK and a kubeconfig's credential plugin both find it.
/// A process cannot safely change its own.
pub(crate) fn use_profile(profile: &str) -> Result<()> {
    if env::var_os(PROFILE).is_some_and(|current| current == profile)
        && KEYS.iter().all(|key| env::var_os(key).is_none())
    {
        return Ok(());
    }
    let failure = |error| {
        CommandError::failed(format!(
            "cannot apply --profile: {error}; set {PROFILE} instead"
        ))
    };
    let mut command = Command::new(env::current_exe().map_err(failure)?);
    for key in KEYS {
        command.env_remove(key);
    }
    Err(failure(relaunch(
        command.env(PROFILE, profile),
        if is_plugin() { PLUGIN } else { "remuda" },
    )))
}
