//! The arguments of `rotate` and `migrate`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::common::{AcceptArgs, RunArgs, duration};

#[derive(Debug, Args)]
pub(crate) struct RotateArgs {
    /// Manifests with the changed template, or - for standard input
    #[arg(short, long, visible_alias = "filename", value_name = "FILE")]
    pub file: PathBuf,
    /// Print the manifests with every template named by its content. It needs no cluster
    #[arg(long, conflicts_with_all = ["dry_run", "no_wait"])]
    pub print: bool,
    /// The namespace of the objects that name none
    #[arg(short, long, value_name = "NAME", default_value = "default")]
    pub namespace: String,
    /// Only show what would change
    #[arg(long)]
    pub dry_run: bool,
    /// Start every owner's rollout, and return. A later run prunes the old templates
    #[arg(long)]
    pub no_wait: bool,
    /// Stop waiting after this long with no machine replaced
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration)]
    pub timeout: Duration,
    #[command(flatten)]
    pub accept: AcceptArgs,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Args)]
pub(crate) struct MigrateArgs {
    /// The MachineDeployment, or the KeosCluster's worker, to leave
    #[arg(long, visible_alias = "source", value_name = "NAME")]
    pub from: String,
    /// The pool to move to. If there is none, it is made like the source
    #[arg(
        long,
        visible_alias = "target",
        value_name = "POOL",
        required_unless_present = "check_ready"
    )]
    pub to: Option<String>,
    /// Only judge whether this pool can take the source's pods, and print the drain commands
    #[arg(long, value_name = "POOL", conflicts_with_all = ["to", "file", "rollback", "keep_source", "cluster_operator_version"])]
    pub check_ready: Option<String>,
    /// The Cluster's namespace [default: wherever the source is]
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,
    /// A Fleet that describes the new pool, instead of a copy of the source
    #[arg(short, long, visible_alias = "filename", value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// The IAM role of a copy's nodes [default: the provider creates one]
    #[arg(long, value_name = "NAME", conflicts_with = "file")]
    pub node_role: Option<String>,
    /// Also move Keos's cluster operator to this version
    #[arg(long, value_name = "VERSION")]
    pub cluster_operator_version: Option<String>,
    /// Confirm that the image and the chart of that version are available. --yes does not
    #[arg(long, requires = "cluster_operator_version")]
    pub operator_available: bool,
    /// Stop once the source is drained, while it can still be rolled back. Run again without this to finish
    #[arg(long)]
    pub keep_source: bool,
    /// Move the pods back to the source, and remove the pool if the migration made it
    #[arg(long, conflicts_with_all = ["file", "keep_source", "cluster_operator_version"])]
    pub rollback: bool,
    /// Also evict pods that have no controller. Nothing replaces them
    #[arg(long)]
    pub force: bool,
    /// Check and rehearse. It writes and asks nothing
    #[arg(long)]
    pub dry_run: bool,
    /// How long a controller has to come back after a change
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    pub controller_timeout: Duration,
    /// How long any other wait may go on with nothing moving
    #[arg(long, value_name = "DURATION", default_value = "20m", value_parser = duration)]
    pub timeout: Duration,
    #[command(flatten)]
    pub accept: AcceptArgs,
    #[command(flatten)]
    pub run: RunArgs,
}
