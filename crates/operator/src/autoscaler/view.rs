//! What an autoscaler may ask about a pool, taken from one look at the cluster and its cloud.

use std::collections::{HashMap, HashSet};

use remuda_model::api::Node;
use remuda_model::cloud::{Inventory, Launch};
use remuda_model::fleet::Size;
use remuda_model::ids::{MachineId, PoolName, ZoneSet};
use remuda_model::orders::Orders;
use remuda_model::state::ClusterState;
use remuda_model::time::Time;
use remuda_planner::intent::Intent;
use remuda_planner::pool::{Member, ObservedPool, expected_node, observe_pools};

/// An autoscaled pool.
#[derive(Debug, Clone, Default)]
pub(crate) struct PoolView {
    pub fleet: String,
    pub name: PoolName,
    pub min: u32,
    pub max: u32,
    /// Each span is a node group of its own.
    pub is_split: bool,
    pub spans: Vec<SpanView>,
    /// By providerID.
    pub machines: HashMap<String, MachineView>,
    /// Servers that were removed once, and are back under the same id.
    pub returned: Vec<MachineId>,
    pub gpu_type: Option<String>,
    pub hourly_price: Option<f64>,
}

/// The zones that one of the pool's groups launches in.
#[derive(Debug, Clone, Default)]
pub(crate) struct SpanView {
    pub name: ZoneSet,
    /// Why launches fail here.
    pub launch_error: Option<String>,
    /// What a new node would look like.
    pub template: Node,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct MachineView {
    pub id: MachineId,
    /// Its place in [`PoolView::spans`].
    pub span: usize,
    pub has_node: bool,
    pub is_alive: bool,
}

/// What an autoscaler's calls change.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct ScaleTargets {
    /// The target in each of [`PoolView::spans`].
    pub counts: Vec<u32>,
    pub orders: Orders,
}

/// The Fleet's autoscaled pools that have something to launch.
pub(crate) fn views(
    intent: &Intent,
    seen: (&ClusterState, &Inventory),
    now: Time,
) -> Vec<(PoolView, ScaleTargets)> {
    let is_autoscaled = |size: Size| matches!(size, Size::Range { .. });
    let is_wanted = intent
        .goals
        .iter()
        .any(|goal| is_autoscaled(goal.pool.settings.size));
    let Some(record) = seen.0.records.get(&intent.fleet).filter(|_| is_wanted) else {
        return Vec::new();
    };
    let (pools, _) = observe_pools(intent, record, seen, (now, now));
    pools
        .iter()
        .filter_map(|pool| view(pool, pool.launch()?, seen.0))
        .collect()
}

fn view(
    pool: &ObservedPool<'_>,
    launch: &Launch,
    state: &ClusterState,
) -> Option<(PoolView, ScaleTargets)> {
    let Size::Range { min, max } = pool.goal.pool.settings.size else {
        return None;
    };
    let listed = pool.zones.iter().filter(|zone| zone.listed);
    let spans: Vec<SpanView> = (listed.clone())
        .map(|zone| SpanView {
            name: zone.name.clone(),
            launch_error: zone.group.and_then(|own| own.group.launch_error.clone()),
            template: expected_node(
                state,
                launch,
                &launch.pool,
                zone.name.zones().next().unwrap_or_default(),
            ),
        })
        .collect();
    let machine = |member: &Member<'_>| {
        let of_node = member.node.and_then(|(_, node)| node.provider_id.clone());
        let provider_id = of_node.or_else(|| member.machine?.provider_id.clone())?;
        // One in a zone that the pool has given up is on its way to any of the others.
        let span = spans
            .iter()
            .position(|span| span.name.has(member.real_zone()))
            .unwrap_or(0);
        let id = MachineId::from(member.machine_id()?);
        let has_node = member.node.is_some();
        Some((
            provider_id,
            MachineView {
                id,
                span,
                has_node,
                is_alive: member.is_alive(),
            },
        ))
    };
    let machines = pool
        .members
        .iter()
        .chain(&pool.marked_for_scale_down)
        .filter_map(machine)
        .collect();
    let ledger = ScaleTargets {
        counts: listed.map(|zone| zone.want).collect(),
        orders: pool.orders()?.clone(),
    };
    let removed: HashSet<&str> = ledger
        .orders
        .removed
        .iter()
        .map(MachineId::as_str)
        .collect();
    let alive = pool
        .members
        .iter()
        .filter(|member| member.is_alive())
        .filter_map(Member::machine_id);
    let view = PoolView {
        returned: alive
            .filter(|id| removed.contains(id))
            .map(MachineId::from)
            .collect(),
        fleet: launch.fleet.clone(),
        name: launch.pool.clone(),
        min,
        max,
        is_split: pool.goal.pool.autoscaling.group_per_zone,
        spans,
        machines,
        gpu_type: launch.gpu_type().map(str::to_owned),
        hourly_price: pool.goal.pool.hourly_price,
    };
    (!view.spans.is_empty()).then_some((view, ledger))
}

impl ScaleTargets {
    /// Takes in stored orders that are not the ones last seen.
    /// Targets are only ever dropped once they have been reached, so then the counts stand.
    pub(crate) fn catch_up(&mut self, view: &PoolView, stored: &Orders) {
        if stored.serial != self.orders.serial && !stored.targets.is_empty() {
            self.counts = view
                .spans
                .iter()
                .map(|span| stored.targets.get(&span.name).copied().unwrap_or(0))
                .collect();
        }
        self.orders = stored.clone();
    }
}
