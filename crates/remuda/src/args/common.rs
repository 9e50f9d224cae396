//! The arguments that many commands take.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};
use remuda_model::accept::{Acceptance, Acceptances};

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterArgs {
    /// The kubeconfig to use [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The AWS profile, also for the kubeconfig's credential plugin [default: $AWS_PROFILE]
    #[arg(long, global = true, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub profile: Option<String>,
    /// The kubeconfig of the cluster that Cluster API or Tinkerbell runs in [default: as for the cluster]
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "snapshot")]
    pub management_kubeconfig: Option<PathBuf>,
    /// The context of the cluster that Cluster API or Tinkerbell runs in [default: the cluster itself]
    #[arg(long, global = true, value_name = "NAME", conflicts_with = "snapshot")]
    pub management_context: Option<String>,
    /// Work on a simulated copy of the cluster in this dump or folder of dumps, with no network (repeatable)
    #[arg(long, global = true, value_name = "FILE")]
    pub snapshot: Vec<PathBuf>,
    /// Write the simulated cluster to this file afterwards
    #[arg(long, global = true, value_name = "FILE")]
    pub save: Option<PathBuf>,
}

/// The forms of a report.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum ReportFormat {
    Text,
    Json,
    Markdown,
    Html,
}

/// The forms of everything else.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

/// The forms of a file for remuda or another tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum DocumentFormat {
    Yaml,
    Json,
}

#[derive(Debug, Args)]
pub(crate) struct JsonOnly {
    /// The form of the result
    #[arg(short, long, value_parser = ["json"], value_name = "FORMAT")]
    pub output: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct RunArgs {
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// Start even if the rehearsal is blocked. PDBs and deadlines still hold
    #[arg(long)]
    pub allow_blocked: bool,
    /// The form of events: json prints one on each line
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    pub output: Format,
}

#[derive(Debug, Args)]
pub(crate) struct AcceptArgs {
    /// Accept one kind of finding, or one object's, so that it does not block (repeatable)
    ///
    /// The reasons are local-data, running-job, do-not-evict, daemonset-lost, settings-lost, incomplete-input,
    /// budget-exhausted (try anyway; PDBs still hold), not-admitted, not-ready, no-controller, operator-decides and
    /// quorum-lost.
    /// A blocker's fix names its object.
    #[arg(long, value_name = "REASON[=OBJECT]")]
    pub accept: Vec<Acceptance>,
}

impl AcceptArgs {
    pub(crate) fn all(&self) -> Acceptances {
        Acceptances(self.accept.clone())
    }
}

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    remuda_model::time::parse_duration(text)
        .ok_or("write a number with a unit, such as 90s, 10m or 1h30m")
}
