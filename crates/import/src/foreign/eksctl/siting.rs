//! A node group's placement, EFA and reservation.

use remuda_aws::catalog::instance_type;

use super::group::EksctlGroup;
use super::image::instance_types;
use remuda_document::yaml::Node;

impl EksctlGroup<'_> {
    /// Sets `placement`, `efa` and `capacityReservation`. The pool has its instance types already.
    pub(super) fn siting(&self, pool: &mut Node) {
        let fields = &self.fields;
        pool.set("placement.group", fields.take_text("placement.groupName"));
        if let Some(stated) = fields.peek("capacityReservation") {
            pool.set(
                "capacityReservation.preference",
                stated.take_text("capacityReservationPreference"),
            );
            for (own, theirs) in [("id", "ID"), ("resourceGroup", "ResourceGroupARN")] {
                let target = stated.take_text(&format!(
                    "capacityReservationTarget.capacityReservation{theirs}"
                ));
                pool.set(&format!("capacityReservation.{own}"), target);
            }
        }
        if let Some(market) = fields
            .peek("instanceMarketOptions.marketType")
            .filter(|cursor| cursor.text() == Some("capacity-block"))
        {
            market.settle();
            pool.set(
                "capacityReservation.block",
                Node::plain(market.node.span, true),
            );
        }
        let Some(efa) = fields
            .peek("efaEnabled")
            .filter(|_| fields.take_flag("efaEnabled") == Some(true))
        else {
            return;
        };
        if instance_types(pool)
            .into_iter()
            .filter_map(instance_type)
            .any(|instance_type| instance_type.efa_interfaces == 0)
        {
            return efa.lose(
                "efaEnabled",
                "not every instance type of the group takes an adapter",
            );
        }
        pool.set("efa", Node::plain(efa.node.span, true));
        if fields.peek("placement").is_none()
            && !(self.managed && fields.peek("capacityReservation").is_some())
        {
            let message = "eksctl makes a placement group for EFA, and remuda makes none";
            efa.warn(message, "an adopted group hands its own on; for a new one, name one in `placement.groupName`");
        }
    }
}
