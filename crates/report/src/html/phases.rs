//! Turns the moments of a node's life into the stretches between them.

use remuda_model::report::NodeTimeline;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum NodePhase {
    Booting,
    Serving,
    Cordoned,
    Draining,
    Terminating,
}

impl NodePhase {
    pub(super) const ALL: [NodePhase; 5] = [
        NodePhase::Booting,
        NodePhase::Serving,
        NodePhase::Cordoned,
        NodePhase::Draining,
        NodePhase::Terminating,
    ];

    /// Also its CSS class.
    pub(super) fn name(self) -> &'static str {
        match self {
            NodePhase::Booting => "booting",
            NodePhase::Serving => "serving",
            NodePhase::Cordoned => "cordoned",
            NodePhase::Draining => "draining",
            NodePhase::Terminating => "terminating",
        }
    }
}

/// A node's time in one phase. It has no end if the rehearsal ended first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Stretch {
    pub phase: NodePhase,
    pub from: u64,
    pub to: Option<u64>,
}

/// What may happen to a node, in order.
pub(super) fn moments(node: &NodeTimeline) -> [Option<u64>; 6] {
    [
        node.launched,
        node.ready,
        node.cordoned,
        node.draining,
        node.drained,
        node.gone,
    ]
}

/// The node's stretches in order, without those that take no time.
pub(super) fn stretches(node: &NodeTimeline, completes: bool) -> Vec<Stretch> {
    // A rollout that ends lifts its cordons, so a node that it emptied and kept serves again.
    let kept = completes && node.gone.is_none();
    let starts = [
        (NodePhase::Booting, node.launched),
        (
            NodePhase::Serving,
            if node.launched.is_some() {
                node.ready
            } else {
                Some(0)
            },
        ),
        (NodePhase::Cordoned, node.cordoned),
        (NodePhase::Draining, node.draining),
        (
            if kept {
                NodePhase::Serving
            } else {
                NodePhase::Terminating
            },
            node.drained,
        ),
    ];
    let mut stretches = Vec::new();
    let mut to = node.gone;
    for (phase, from) in starts.into_iter().rev() {
        if let Some(from) = from.filter(|from| to.is_none_or(|to| *from < to)) {
            stretches.push(Stretch { phase, from, to });
            to = Some(from);
        }
    }
    stretches.reverse();
    stretches
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(node: NodeTimeline) -> Vec<(&'static str, u64, Option<u64>)> {
        stretches(&node, true)
            .iter()
            .map(|stretch| (stretch.phase.name(), stretch.from, stretch.to))
            .collect()
    }

    #[test]
    fn an_old_node_serves_from_the_start_and_skips_empty_phases() {
        let node = NodeTimeline {
            cordoned: Some(5),
            draining: Some(5),
            ..NodeTimeline::default()
        };
        assert_eq!(of(node), [("serving", 0, Some(5)), ("draining", 5, None)]);
    }

    #[test]
    fn a_machine_that_never_joins_never_serves() {
        let node = NodeTimeline {
            launched: Some(3),
            gone: Some(9),
            ..NodeTimeline::default()
        };
        assert_eq!(of(node), [("booting", 3, Some(9))]);
    }

    #[test]
    fn a_node_that_is_emptied_and_kept_is_not_terminating() {
        let node = NodeTimeline {
            draining: Some(0),
            drained: Some(7),
            ..NodeTimeline::default()
        };
        assert_eq!(stretches(&node, false)[1].phase, NodePhase::Terminating);
        assert_eq!(of(node), [("draining", 0, Some(7)), ("serving", 7, None)]);
    }

    #[test]
    fn moments_out_of_order_never_overlap() {
        let node = NodeTimeline {
            cordoned: Some(8),
            draining: Some(4),
            gone: Some(6),
            ..NodeTimeline::default()
        };
        assert_eq!(
            of(node),
            [("serving", 0, Some(4)), ("draining", 4, Some(6))]
        );
    }
}
