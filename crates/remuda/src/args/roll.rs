//! The arguments of `roll`, `release` and `history`.

use std::time::Duration;

use clap::Args;
use remuda_model::amount::Amount;
use remuda_model::ids::PoolName;

use super::common::duration;
use super::nodes::amount;
use super::{DrainArgs, Format, WhichFleet};

#[derive(Debug, Args)]
pub(crate) struct RollArgs {
    /// Take every chosen node, also those that are current
    #[arg(long)]
    pub all: bool,
    /// How many machines a group may gain meanwhile [default: 25%, but one for each of its zones]
    #[arg(long, value_name = "COUNT|PERCENT", value_parser = amount, conflicts_with = "exec")]
    pub max_surge: Option<Amount>,
    /// How many nodes may be out of service at once [default: 0, or with --exec 1]
    #[arg(long, value_name = "COUNT|PERCENT", value_parser = amount)]
    pub max_unavailable: Option<Amount>,
    /// Keep each machine: drain it, run this shell command with REMUDA_NODE set, wait for Ready, and uncordon
    #[arg(long, value_name = "COMMAND")]
    pub exec: Option<String>,
    /// After the command, also wait for a new boot id
    #[arg(long, requires = "exec")]
    pub reboot: bool,
    /// How long the command may take for one node
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration)]
    pub exec_timeout: Duration,
    /// How long a node has to be Ready and run its DaemonSets, after its launch or its command [default: 15m; 30m on Windows]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub join_timeout: Option<Duration>,
    /// Run the command again where it was cut short, or where its node did not come back
    #[arg(long, requires = "exec")]
    pub retry: bool,
    /// Go on as if the command had succeeded where it failed or was cut short
    #[arg(long, requires = "exec", conflicts_with = "retry")]
    pub assume_done: bool,
    /// Give up the roll that is unfinished. Nodes that have had a command keep their state; a surge is removed
    #[arg(long, conflicts_with_all = ["exec", "all", "names", "selector"])]
    pub abort: bool,
    /// Pause once the canary has passed, until `remuda resume`
    #[arg(long)]
    pub pause_after_canary: bool,
    #[command(flatten)]
    pub drain: DrainArgs,
}

#[derive(Debug, Args)]
pub(crate) struct ReleaseArgs {
    /// The pools to release
    #[arg(value_name = "POOL", required_unless_present = "pool")]
    pub pools: Vec<PoolName>,
    /// The same, as a flag (repeatable)
    #[arg(long, value_name = "NAME")]
    pub pool: Vec<PoolName>,
    #[command(flatten)]
    pub which: WhichFleet,
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(Debug, Args)]
pub(crate) struct HistoryArgs {
    /// The form of the result
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    pub output: Format,
}
