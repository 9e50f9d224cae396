//! EKS's own repair of a node group's nodes. There is no I/O here.

use aws_sdk_eks::types::{self as sdk, NodeRepairConfig, NodeRepairConfigOverrides};
use remuda_aws::spec::{NodeRepair, OnAws, RepairAction, RepairOverride};
use remuda_model::amount::Amount;
use remuda_model::cloud::Launch;

use super::Nodegroup;
use crate::convert::{signed, unsigned};
use crate::facts::{self, marks};

/// Stands for it among what the pool has set.
pub(crate) fn mark(repair: &NodeRepair) -> String {
    facts::mark(&format!("repair {}", serde_json::json!(repair)))
}

impl Nodegroup {
    /// Whether its repair is as the pool has set it.
    pub(crate) fn has_pools_repair(&self) -> bool {
        marks(&self.tags).contains(&mark(&self.repair))
    }

    /// The repair to give it, if it has another. One that the pool no longer states is turned off.
    pub(crate) fn repair_due(&self, launch: &Launch) -> Option<NodeRepair> {
        let wanted = launch
            .settings
            .aws()
            .node_repair
            .clone()
            .or_else(|| self.has_pools_repair().then(NodeRepair::default));
        wanted.filter(|wanted| *wanted != self.repair)
    }
}

/// As a pool would state it. Limits mean nothing while it is off.
pub(crate) fn read(config: Option<&NodeRepairConfig>) -> NodeRepair {
    let Some(config) = config.filter(|config| config.enabled() == Some(true)) else {
        return NodeRepair::default();
    };
    let amount = |count, percent| {
        unsigned(count)
            .map(Amount::Count)
            .or(unsigned(percent).map(Amount::Percent))
    };
    let exception = |overrides: &NodeRepairConfigOverrides| {
        Some(RepairOverride {
            condition: overrides.node_monitoring_condition()?.to_owned(),
            reason: overrides.node_unhealthy_reason()?.to_owned(),
            after_minutes: unsigned(overrides.min_repair_wait_time_mins())?,
            action: serde_json::from_value(overrides.repair_action()?.as_str().into()).ok()?,
        })
    };
    let mut overrides = Vec::from_iter(
        config
            .node_repair_config_overrides()
            .iter()
            .filter_map(exception),
    );
    overrides.sort();
    NodeRepair {
        enabled: true,
        max_unhealthy: amount(
            config.max_unhealthy_node_threshold_count(),
            config.max_unhealthy_node_threshold_percentage(),
        ),
        max_parallel: amount(
            config.max_parallel_nodes_repaired_count(),
            config.max_parallel_nodes_repaired_percentage(),
        ),
        overrides,
    }
}

/// As EKS takes it.
pub(crate) fn config(repair: &NodeRepair) -> NodeRepairConfig {
    let count = |amount| {
        if let Some(Amount::Count(count)) = amount {
            Some(signed(count))
        } else {
            None
        }
    };
    let percent = |amount| {
        if let Some(Amount::Percent(percent)) = amount {
            Some(signed(percent))
        } else {
            None
        }
    };
    let config = (NodeRepairConfig::builder().enabled(repair.enabled))
        .set_max_unhealthy_node_threshold_count(count(repair.max_unhealthy))
        .set_max_unhealthy_node_threshold_percentage(percent(repair.max_unhealthy))
        .set_max_parallel_nodes_repaired_count(count(repair.max_parallel))
        .set_max_parallel_nodes_repaired_percentage(percent(repair.max_parallel));
    let exceptions = repair.overrides.iter().map(|repair_override| {
        let action = match repair_override.action {
            RepairAction::Replace => sdk::RepairAction::Replace,
            RepairAction::Reboot => sdk::RepairAction::Reboot,
            RepairAction::NoAction => sdk::RepairAction::NoAction,
        };
        (NodeRepairConfigOverrides::builder().node_monitoring_condition(&repair_override.condition))
            .node_unhealthy_reason(&repair_override.reason)
            .min_repair_wait_time_mins(signed(repair_override.after_minutes))
            .repair_action(action)
            .build()
    });
    exceptions
        .fold(config, |config, overrides| {
            config.node_repair_config_overrides(overrides)
        })
        .build()
}
