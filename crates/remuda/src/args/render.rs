//! The arguments of `render`.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use remuda_capi::CoreVersion;

use super::{AutoscalerArgs, DocumentFormat, JsonOnly, OperatorArgs};

#[derive(Debug, Subcommand)]
pub(crate) enum Render {
    /// Print a JSON Schema of the Fleet file, for editors
    Schema(JsonOnly),
    /// Print the least IAM policy that a Fleet needs, or with no file that roll does
    Iam(IamArgs),
    /// Print a hardware.csv as Tinkerbell's Hardware, BMC Machines and Secrets
    Hardware(HardwareArgs),
    /// Print a Fleet's pools as Cluster API objects
    Capi(CapiArgs),
    /// Print Cluster Autoscaler's whole deployment, for a Fleet
    Autoscaler(AutoscalerArgs),
    /// Print the operator: its CRD, RBAC and Deployment
    Operator(OperatorArgs),
    /// Print a ConfigMap in which to describe your own operators, with those that remuda knows as examples
    Operators,
}

/// Who calls AWS.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Caller {
    Provider,
    Remuda,
    Autoscaler,
    Roll,
}

#[derive(Debug, Args)]
pub(crate) struct IamArgs {
    /// The Fleet file, or - for standard input. Add its earlier version to cover the change between them
    #[arg(short, long, visible_alias = "filename", value_name = "FILE")]
    pub file: Vec<PathBuf>,
    /// For roll, an Auto Scaling group that it may resize (repeatable) [default: all]
    #[arg(long, value_name = "NAME", conflicts_with = "file")]
    pub group: Vec<String>,
    /// For roll, a target group that is attached to one of those (repeatable)
    #[arg(long, value_name = "ARN", conflicts_with = "file")]
    pub target_group: Vec<String>,
    /// Whose policy [default: Cluster API's provider with spec.clusterApi, and otherwise remuda]
    #[arg(long = "for", value_enum, value_name = "WHOM")]
    pub caller: Option<Caller>,
    /// Only what plan needs
    #[arg(long)]
    pub read_only: bool,
    #[command(flatten)]
    pub format: JsonOnly,
}

#[derive(Debug, Args)]
pub(crate) struct RenderArgs {
    /// The Fleet or KeosCluster file, or - for standard input
    #[arg(short, long, visible_alias = "filename", value_name = "FILE")]
    pub file: PathBuf,
    /// The form of the objects: json prints a List
    #[arg(short, long, value_enum, default_value = "yaml", value_name = "FORMAT")]
    pub output: DocumentFormat,
}

#[derive(Debug, Args)]
pub(crate) struct CapiArgs {
    #[command(flatten)]
    pub render: RenderArgs,
    /// The version of Cluster API's own kinds: v1beta1 or v1beta2
    #[arg(long, value_name = "VERSION", default_value = "v1beta1", value_parser = core_version)]
    pub api_version: CoreVersion,
    /// The zones of the AWS pools that name none, with commas between
    #[arg(long, value_name = "ZONES", value_delimiter = ',')]
    pub zones: Vec<String>,
}

#[derive(Debug, Args)]
pub(crate) struct HardwareArgs {
    /// The hardware.csv, or - for standard input
    #[arg(short, long, visible_alias = "filename", value_name = "FILE")]
    pub file: PathBuf,
    /// The namespace that Tinkerbell watches
    #[arg(short, long, default_value = "eksa-system", value_name = "NAME", value_parser = remuda_config::parse_namespace)]
    pub namespace: String,
    /// The form of the objects
    #[arg(short, long, value_enum, default_value = "yaml", value_name = "FORMAT")]
    pub output: DocumentFormat,
}

fn core_version(text: &str) -> Result<CoreVersion, &'static str> {
    CoreVersion::named(text.rsplit('/').next().unwrap_or(text)).ok_or("write v1beta1 or v1beta2")
}
