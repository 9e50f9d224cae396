//! The gates, hooks and notices that `drain`, `roll` and `apply` take.

use std::time::Duration;

use clap::Args;

use super::common::duration;

/// Commands and URLs are checked later, as clap would quote a wrong one.
#[derive(Debug, Args)]
#[command(next_help_heading = "Gates, hooks and notices")]
pub(crate) struct CheckingArgs {
    /// A shell command that must succeed before each node, with REMUDA_NODE set (repeatable)
    #[arg(long, value_name = "COMMAND")]
    pub gate: Vec<String>,
    /// A query that must return nothing before each node (repeatable)
    #[arg(long, value_name = "PROMQL", requires = "prometheus")]
    pub gate_query: Vec<String>,
    /// Where to send those queries: a URL, env:VARIABLE or secret:NAMESPACE/NAME/KEY
    #[arg(long, value_name = "URL", requires = "gate_query")]
    pub prometheus: Option<String>,
    /// How long a gate may stay closed before the run ends as blocked [default: 15m, or a drain's --timeout]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub gate_timeout: Option<Duration>,
    /// A shell command to run at beforeDrain, afterDrain, afterReady, afterCanary or end (repeatable)
    ///
    /// One that fails stops the run. It gets REMUDA_STAGE and REMUDA_NODE, and at the end REMUDA_OUTCOME.
    #[arg(long, value_name = "STAGE=COMMAND")]
    pub hook: Vec<String>,
    /// How long a stage's hooks may take [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub hook_timeout: Option<Duration>,
    /// Post notices that Slack accepts to a URL, env:VARIABLE or secret:NAMESPACE/NAME/KEY (repeatable)
    #[arg(long, value_name = "URL")]
    pub notify: Vec<String>,
    /// Pass over the nodes that are blocked, finish all others, and then exit with 3 and the list
    #[arg(long, help_heading = None::<&str>)]
    pub skip_blocked: bool,
}
