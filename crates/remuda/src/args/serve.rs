//! The arguments of `serve`, and of the commands that deploy it.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::{DocumentFormat, Format, RenderArgs};

#[derive(Debug, Args)]
pub(crate) struct ServeArgs {
    /// Reconcile this file, and read it again when it changes [default: the cluster's Fleet resources]
    #[arg(short, long, visible_alias = "filename", value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Serve the autoscaled pools to Cluster Autoscaler here, such as 127.0.0.1:8086 or :8086
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub autoscaler_listen: Option<SocketAddr>,
    /// The provider's certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires_all = ["tls_key", "tls_client_ca", "autoscaler_listen"])]
    pub tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// The authority of the certificate that an autoscaler must show
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_client_ca: Option<PathBuf>,
    /// Start before those three files exist, and refuse every connection until they do
    #[arg(long, requires = "tls_cert")]
    pub tls_wait: bool,
    /// Serve without TLS beyond loopback. Whoever reaches the port can then delete machines
    #[arg(long, conflicts_with = "tls_cert", requires = "autoscaler_listen")]
    pub allow_plaintext: bool,
    /// Serve /metrics, /healthz and /readyz here, such as :8080
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub metrics_listen: Option<SocketAddr>,
    /// With --snapshot, how many simulated seconds pass in a real one
    #[arg(long, value_name = "FACTOR", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub speed: u32,
    /// The form of the log: json prints one event on each line of standard output
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    pub output: Format,
}

#[derive(Debug, Args)]
pub(crate) struct OperatorArgs {
    /// A Fleet that it reconciles (repeatable). The rights are then those of these Fleets alone
    #[arg(short, long, visible_alias = "filename", value_name = "FILE")]
    pub file: Vec<PathBuf>,
    #[command(flatten)]
    pub image: ImageArg,
    /// The IAM role of its service account
    #[arg(long, value_name = "ARN")]
    pub role_arn: Option<String>,
    /// Print only the CustomResourceDefinition
    #[arg(long, conflicts_with_all = ["file", "image", "role_arn"])]
    pub crd_only: bool,
    /// The form of the objects: json prints a List
    #[arg(short, long, value_enum, default_value = "yaml", value_name = "FORMAT")]
    pub output: DocumentFormat,
}

#[derive(Debug, Args)]
pub(crate) struct ImageArg {
    /// remuda's own image, as built from its Dockerfile [default: remuda:VERSION]
    #[arg(long, value_name = "IMAGE")]
    pub image: Option<String>,
}

/// Who tells an autoscaler about the pools.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum CloudProvider {
    /// `remuda serve`
    Externalgrpc,
    /// Cluster API's objects
    Clusterapi,
}

/// Who makes the certificates of an autoscaler and its provider.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Issuer {
    /// A Job that runs `remuda certify`
    Job,
    CertManager,
    /// You make the two Secrets
    Existing,
}

#[derive(Debug, Args)]
pub(crate) struct AutoscalerArgs {
    #[command(flatten)]
    pub render: RenderArgs,
    /// The cluster's version, which picks the image [default: the newest in the file]
    #[arg(long, value_name = "VERSION")]
    pub kubernetes_version: Option<String>,
    /// Its provider [default: clusterapi with spec.clusterApi, and otherwise externalgrpc]
    #[arg(long, value_enum, value_name = "NAME")]
    pub provider: Option<CloudProvider>,
    #[command(flatten)]
    pub address: AddressArg,
    /// With externalgrpc, who makes the certificates [default: job]
    #[arg(long, value_enum, value_name = "WHO")]
    pub certificates: Option<Issuer>,
    #[command(flatten)]
    pub image: ImageArg,
    /// With clusterapi, the IAM role of the autoscaler that scales MachinePools
    #[arg(long, value_name = "ARN")]
    pub role_arn: Option<String>,
    /// With clusterapi, a Secret in kube-system whose key `value` is a kubeconfig for the management cluster
    #[arg(long, value_name = "NAME")]
    pub management_secret: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct AddressArg {
    /// Where the autoscaler finds `remuda serve` [default: remuda.kube-system.svc:8086]
    #[arg(long, value_name = "HOST:PORT")]
    pub address: Option<remuda_deploy::Address>,
}

#[derive(Debug, Args)]
pub(crate) struct CertifyArgs {
    #[command(flatten)]
    pub address: AddressArg,
    /// Replace the certificates that are there. Restart the autoscaler afterwards
    #[arg(long)]
    pub renew: bool,
}

/// As in Go programs, a port alone means every interface.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let anywhere = text
        .strip_prefix(':')
        .and_then(|port| Some((Ipv4Addr::UNSPECIFIED, port.parse().ok()?).into()));
    (anywhere.or_else(|| text.to_socket_addrs().ok()?.min()))
        .ok_or("write an address and a port, such as 127.0.0.1:8086, or :8086 for every interface")
}
