//! The arguments of `render hardware`.

use std::path::PathBuf;

use clap::Args;

use super::DocumentFormat;

#[derive(Debug, Args)]
pub struct HardwareArgs {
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
