//! A managed node group's `nodeRepairConfig`.

use remuda_aws::spec::RepairAction;

use super::group::EksctlGroup;
use crate::foreign::cursor::Cursor;
use remuda_document::rule::word;
use remuda_document::yaml::Node;

impl EksctlGroup<'_> {
    /// Sets `nodeRepair`.
    pub(super) fn node_repair(&self, pool: &mut Node) {
        let Some(config) = self
            .fields
            .peek("nodeRepairConfig")
            .filter(|_| self.managed)
        else {
            return;
        };
        let Some(is_enabled) = config.take_flag("enabled") else {
            return;
        };
        let mut repair = Node::map(config.node.span);
        if is_enabled {
            for (own, theirs) in [
                ("maxUnhealthy", "maxUnhealthyNodeThreshold"),
                ("maxParallel", "maxParallelNodesRepaired"),
            ] {
                let count = config.take_plain(&format!("{theirs}Count"));
                repair.set(
                    own,
                    count.or_else(|| with_unit(&config, &format!("{theirs}Percentage"), "%")),
                );
            }
            let exceptions = config
                .items("nodeRepairConfigOverrides")
                .iter()
                .filter_map(exception)
                .collect();
            repair.set("overrides", self.list(exceptions));
        }
        pool.set(
            "nodeRepair",
            if repair.is_empty_collection() {
                Node::plain(repair.span, is_enabled)
            } else {
                repair
            },
        );
    }
}

fn exception(item: &Cursor) -> Option<Node> {
    let action = item.peek("repairAction");
    if action
        .as_ref()
        .and_then(|cursor| cursor.text())
        .is_some_and(|action| word::<RepairAction>(action).is_none())
    {
        item.lose(
            "nodeRepairConfigOverrides",
            "EKS takes only the actions `Replace`, `Reboot` and `NoAction`",
        );
        return None;
    }
    let mut exception = Node::map(item.node.span);
    exception.set("condition", item.take_text("nodeMonitoringCondition"));
    exception.set("reason", item.take_text("nodeUnhealthyReason"));
    exception.set("after", with_unit(item, "minRepairWaitTimeMins", "m"));
    exception.set("action", item.take_text("repairAction"));
    Some(exception)
}

fn with_unit(fields: &Cursor, name: &str, unit: &str) -> Option<Node> {
    let number = fields.take(name)?;
    Some(number.text().map_or_else(
        || number.node.clone(),
        |text| Node::text(number.node.span, format!("{text}{unit}")),
    ))
}
