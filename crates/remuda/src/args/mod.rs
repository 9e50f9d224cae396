//! The command line.

mod cluster_api;
mod hardware;
mod serve;

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};
use remuda_core::amount::Amount;
use remuda_core::model::Selector;

pub use cluster_api::{CapiArgs, MigrateArgs, RenderArgs, RotateArgs};
pub use hardware::HardwareArgs;
pub use serve::{AutoscalerArgs, CertifyArgs, CloudProvider, ImageArg, Issuer, OperatorArgs, ServeArgs};

/// Changes the node pools of a running Kubernetes cluster safely.
#[derive(Debug, Parser)]
#[command(name = "remuda", version, max_term_width = 100)]
#[command(after_help = "Exit codes: 0 done, 1 failed, 2 bad usage or invalid input, 3 blocked, 4 changes pending.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Say whether nodes can be drained, and if not, why and how to fix it
    #[command(after_help = "With no NODE and no selector, every node is judged alone.")]
    Check(CheckArgs),
    /// Empty nodes together, as fast as disruption budgets allow
    Drain(DrainArgs),
    /// Check a Fleet file or a hardware.csv, offline
    Validate(ValidateArgs),
    /// Show what a Fleet file would change, and rehearse it
    Plan(PlanArgs),
    /// Carry out a Fleet file. Run it again to resume
    Apply(ApplyArgs),
    /// Show where a Fleet's pools stand
    Status(SteerArgs),
    /// Make a running apply lift its cordons and wait
    Pause(SteerArgs),
    /// Let a paused Fleet go on
    Resume(SteerArgs),
    /// Return pools to their previous generation
    Rollback(RollbackArgs),
    /// Print the cluster as a snapshot, without secrets, environment values or commands
    Snapshot(JsonOnly),
    /// Print an eksctl, KeosCluster or EKS Anywhere file, or the cluster's existing groups, as a Fleet
    #[command(
        after_help = "A Fleet comes out in its normal form. What is not carried over is listed on standard error."
    )]
    Import(ImportArgs),
    /// Let a changed, immutable Cluster API template be applied, under a new name
    Rotate(RotateArgs),
    /// Move from a MachineDeployment to a MachinePool. Run it again to resume
    Migrate(MigrateArgs),
    /// Keep Fleets true unattended, and serve their pools to Cluster Autoscaler
    #[command(after_help = "Try it with no cloud:
  remuda serve -f fleet.yaml --snapshot cluster.json --autoscaler-listen 127.0.0.1:8086")]
    Serve(ServeArgs),
    /// Make the certificates of Cluster Autoscaler and its provider, as two Secrets in kube-system
    Certify(CertifyArgs),
    /// Print files for other tools
    #[command(subcommand)]
    Render(Render),
}

#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// The kubeconfig to use [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig of the cluster that Cluster API or Tinkerbell runs in [default: as for the cluster]
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "snapshot")]
    pub management_kubeconfig: Option<PathBuf>,
    /// The context of the cluster that Cluster API or Tinkerbell runs in [default: the cluster itself]
    #[arg(long, global = true, value_name = "NAME", conflicts_with = "snapshot")]
    pub management_context: Option<String>,
    /// Work on a simulated copy of the cluster in this kubectl dump, with no network (repeatable)
    #[arg(long, global = true, value_name = "FILE")]
    pub snapshot: Vec<PathBuf>,
    /// Write the simulated cluster to this file afterwards
    #[arg(long, global = true, value_name = "FILE")]
    pub save: Option<PathBuf>,
}

/// The forms of a report.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
    Markdown,
    Html,
}

/// The forms of everything else.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Debug, Args)]
pub struct ValidateArgs {
    /// The Fleet, eksctl, KeosCluster or EKS Anywhere file, or - for standard input
    #[arg(short, long, visible_alias = "filename", value_name = "FILE")]
    pub file: PathBuf,
    /// The form of the result
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    pub output: Format,
}

#[derive(Debug, Args)]
pub struct FleetArgs {
    /// The Fleet, eksctl, KeosCluster or EKS Anywhere file, or - for standard input
    #[arg(short, long, visible_alias = "filename", value_name = "FILE")]
    pub file: PathBuf,
    /// Drain and delete the pools that are no longer in the file
    #[arg(long)]
    pub prune: bool,
    /// Look images up again, and replace nodes where there is a newer one
    #[arg(long)]
    pub update_images: bool,
    /// Try a generation again that failed or was rolled back
    #[arg(long)]
    pub retry: bool,
    /// The servers of a snapshot's cluster, as a hardware.csv
    #[arg(long, value_name = "FILE", requires = "snapshot")]
    pub hardware: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct PlanArgs {
    #[command(flatten)]
    pub fleet: FleetArgs,
    /// Exit with 4 if there are changes
    #[arg(long)]
    pub exit_code: bool,
    /// The form of the plan
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    pub output: ReportFormat,
}

#[derive(Debug, Args)]
pub struct ApplyArgs {
    #[command(flatten)]
    pub fleet: FleetArgs,
    /// Refuse any plan but the one with this digest
    #[arg(long, value_name = "DIGEST")]
    pub expect: Option<String>,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Args)]
pub struct RunArgs {
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// Start even if the rehearsal is blocked. Budgets and deadlines still hold
    #[arg(long)]
    pub allow_blocked: bool,
    /// The form of events: json prints one on each line
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    pub output: Format,
}

#[derive(Debug, Args)]
pub struct NodeArgs {
    /// Nodes, by name
    #[arg(value_name = "NODE", conflicts_with = "selector")]
    pub names: Vec<String>,
    /// Nodes, by label
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = remuda_config::parse_selector)]
    pub selector: Option<Selector>,
}

/// What `check` and `drain` share. Switches also take `=true` and `=false`, as in kubectl.
#[derive(Debug, Args)]
pub struct PodArgs {
    /// Also evict pods that have no controller. Nothing replaces them
    #[arg(long, num_args = 0..=1, require_equals = true, default_value_t = false, default_missing_value = "true",
        action = ArgAction::Set, value_name = "BOOL", hide_possible_values = true, hide_default_value = true)]
    pub force: bool,
    /// Evict pods with emptyDir volumes, and lose that data [default: true for check, false for drain]
    #[arg(long, alias = "delete-local-data", num_args = 0..=1, require_equals = true, default_missing_value = "true",
        value_name = "BOOL", hide_possible_values = true)]
    pub delete_emptydir_data: Option<bool>,
    /// Delete pods instead of evicting them. This ignores disruption budgets
    #[arg(long, num_args = 0..=1, require_equals = true, default_value_t = false, default_missing_value = "true",
        action = ArgAction::Set, value_name = "BOOL", hide_possible_values = true, hide_default_value = true)]
    pub disable_eviction: bool,
    /// Accepted for kubectl's sake. DaemonSet pods are always skipped
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL",
        hide_possible_values = true)]
    pub ignore_daemonsets: Option<bool>,
    /// Move only the pods with these labels
    #[arg(long, value_name = "SELECTOR", value_parser = remuda_config::parse_selector)]
    pub pod_selector: Option<Selector>,
    /// Stop waiting for a pod this long after its grace period. 0 waits until the deadline
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    pub skip_wait_for_delete_timeout: u32,
    /// Give a one-replica Deployment a second ready pod before its first goes
    #[arg(long)]
    pub surge_lone_replicas: bool,
}

#[derive(Debug, Args)]
pub struct CheckArgs {
    #[command(flatten)]
    pub nodes: NodeArgs,
    /// Judge the chosen nodes one by one, not as one drain
    #[arg(long)]
    pub each: bool,
    #[command(flatten)]
    pub pods: PodArgs,
    /// The form of the report
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    pub output: ReportFormat,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DryRun {
    None,
    Client,
    Server,
}

#[derive(Debug, Args)]
pub struct DrainArgs {
    #[command(flatten)]
    pub nodes: NodeArgs,
    #[command(flatten)]
    pub pods: PodArgs,
    /// Seconds that each pod gets to stop. Negative means the pod's own setting
    #[arg(long, value_name = "SECONDS", default_value_t = -1, allow_negative_numbers = true)]
    pub grace_period: i32,
    /// Give up after this long, such as 10m. With 0, give up after 15m without progress
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = duration)]
    pub timeout: Duration,
    /// How long a node stays out of load balancers before its pods go, if the cluster has any [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub load_balancer_wait: Option<Duration>,
    /// How many pods of a workload with no budget may be down at once [default: 25%]
    #[arg(long, value_name = "COUNT|PERCENT", value_parser = amount)]
    pub unbudgeted_max_unavailable: Option<Amount>,
    /// Only rehearse
    #[arg(long, value_enum, num_args = 0..=1, require_equals = true, default_value = "none",
        default_missing_value = "client", value_name = "MODE")]
    pub dry_run: DryRun,
    /// Accepted for kubectl's sake. Lists are always paged
    #[arg(long, hide = true)]
    pub chunk_size: Option<u64>,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Args)]
pub struct WhichFleet {
    /// The Fleet's file. Not needed if the cluster has only one Fleet
    #[arg(short, long, visible_alias = "filename", value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// The Fleet's name, instead of its file
    #[arg(long, value_name = "NAME", conflicts_with = "file")]
    pub fleet: Option<String>,
}

#[derive(Debug, Args)]
pub struct SteerArgs {
    #[command(flatten)]
    pub which: WhichFleet,
    /// The form of the result
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    pub output: Format,
}

#[derive(Debug, Args)]
pub struct RollbackArgs {
    #[command(flatten)]
    pub steer: SteerArgs,
    /// A pool to roll back (repeatable) [default: those that the latest apply changed]
    #[arg(long, value_name = "NAME")]
    pub pool: Vec<String>,
    /// Accepted so that scripts can treat it like apply. It never asks
    #[arg(short, long, hide = true)]
    pub yes: bool,
}

/// The forms of a file for remuda or another tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DocumentFormat {
    Yaml,
    Json,
}

#[derive(Debug, Args)]
pub struct ImportArgs {
    /// An eksctl, KeosCluster, EKS Anywhere or Fleet file, or - for standard input [default: read the cluster's groups]
    #[arg(short, long, visible_alias = "filename", value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// The cluster's AWS region [default: from the context's name, or the nodes]
    #[arg(long, value_name = "REGION", conflicts_with = "file")]
    pub region: Option<String>,
    /// The EKS cluster's name [default: from the context's name, or the nodes]
    #[arg(long, value_name = "NAME", conflicts_with = "file")]
    pub cluster: Option<String>,
    /// The form of the Fleet
    #[arg(short, long, value_enum, default_value = "yaml", value_name = "FORMAT")]
    pub output: DocumentFormat,
}

#[derive(Debug, Args)]
pub struct JsonOnly {
    /// The form of the result
    #[arg(short, long, value_parser = ["json"], value_name = "FORMAT")]
    pub output: Option<String>,
}

#[derive(Debug, Subcommand)]
pub enum Render {
    /// A JSON Schema of the Fleet file, for editors
    Schema(JsonOnly),
    /// The least IAM policy that a Fleet needs
    Iam(IamArgs),
    /// A hardware.csv as Tinkerbell's Hardware, BMC Machines and Secrets
    Hardware(HardwareArgs),
    /// A Fleet's pools as Cluster API objects
    Capi(CapiArgs),
    /// Cluster Autoscaler's whole deployment, for a Fleet
    Autoscaler(AutoscalerArgs),
    /// The operator: its CRD, RBAC and Deployment
    Operator(OperatorArgs),
}

/// Who calls AWS for a Fleet of Cluster API objects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Caller {
    Provider,
    Remuda,
    Autoscaler,
}

#[derive(Debug, Args)]
pub struct IamArgs {
    /// The Fleet file, or - for standard input. Add its earlier version to cover the change between them
    #[arg(short, long, visible_alias = "filename", value_name = "FILE", required = true)]
    pub file: Vec<PathBuf>,
    /// Whose policy [default: Cluster API's provider with spec.clusterApi, and otherwise remuda]
    #[arg(long = "for", value_enum, value_name = "WHOM")]
    pub caller: Option<Caller>,
    /// Only what plan needs
    #[arg(long)]
    pub read_only: bool,
    #[command(flatten)]
    pub format: JsonOnly,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    remuda_core::time::parse_duration(text).ok_or("write a number with a unit, such as 90s, 10m or 1h30m")
}

fn amount(text: &str) -> Result<Amount, &'static str> {
    Amount::parse(text).ok_or("write a count or a percentage, such as 2 or 25%")
}
