//! A whole migration's figures, from those of its parts.

use remuda_model::report::{CapacityPoint, Rehearsal};

/// The new pool's creation, and then the source's drain. All of the pool is extra until the source has gone.
pub(super) fn in_turn(creation: Rehearsal, mut drain: Rehearsal) -> Rehearsal {
    let boot = creation.seconds;
    for node in &mut drain.timeline {
        let moments = [
            &mut node.cordoned,
            &mut node.draining,
            &mut node.drained,
            &mut node.gone,
        ];
        moments
            .into_iter()
            .flatten()
            .for_each(|second| *second += boot);
    }
    let seconds = boot + drain.seconds;
    let launches = Vec::from_iter(creation.timeline.iter().filter_map(|node| node.launched));
    let node_seconds: u64 = launches.iter().map(|at| seconds.saturating_sub(*at)).sum();

    let source = drain.capacity.first().copied();
    let pool = creation.capacity.last().copied();
    let beside = |point: &CapacityPoint, delay: u64, other: Option<CapacityPoint>| CapacityPoint {
        second: point.second + delay,
        machines: point.machines + other.map_or(0, |other| other.machines),
        ready: point.ready + other.map_or(0, |other| other.ready),
    };
    let booting = creation
        .capacity
        .iter()
        .filter(|point| point.second < boot)
        .map(|point| beside(point, 0, source));
    let capacity = booting
        .chain(drain.capacity.iter().map(|point| beside(point, boot, pool)))
        .collect();

    let blockers = [creation.blockers, drain.blockers].concat();
    Rehearsal {
        completes: blockers.is_empty(),
        seconds,
        lower_bound_seconds: creation.lower_bound_seconds + drain.lower_bound_seconds,
        range_seconds: None,
        peak_extra_nodes: launches.len() as u32,
        extra_node_hours: (node_seconds as f64 / 36.0).round() / 100.0,
        blockers,
        timeline: [creation.timeline, drain.timeline].concat(),
        capacity,
        ..drain
    }
}
