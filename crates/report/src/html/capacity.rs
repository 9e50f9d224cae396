//! Machines and ready nodes over time.

use maud::{Markup, html};
use remuda_model::report::CapacityPoint;

use super::axis::{Axis, percent};
use crate::words::number;

/// Changes closer together than this share of the width are drawn at one place.
const COLUMNS_PER_PERCENT: f64 = 10.0;

pub(super) fn section(points: &[CapacityPoint], axis: &Axis) -> Markup {
    let Some(peak) = points
        .iter()
        .map(|point| point.machines.max(point.ready))
        .max()
    else {
        return html! {};
    };
    let most = points.iter().map(|point| point.machines).max().unwrap_or(0);
    let fewest = points.iter().map(|point| point.ready).min().unwrap_or(0);
    let step = round_step(u64::from(peak));
    let top = (u64::from(peak) / step + 1) * step;
    let machines = steps(points, axis, top, |point| point.machines);
    let ready = steps(points, axis, top, |point| point.ready);
    html! {
        section #capacity {
            h2 { "Capacity" }
            div.card.chart.open[axis.open] style=(axis.style()) {
                ul.legend {
                    li { svg { path.machines d="M0 6H26" {} } "Machines, at most " (number(most)) }
                    li { svg { path.ready d="M0 6H26" {} } "Ready and not draining, at least " (number(fewest)) }
                }
                (axis.labels())
                div.lane {
                    div.scale {
                        @for tick in (0..top / step).map(|tick| tick * step) {
                            span style={ "bottom:" (percent(tick as f64 * 100.0 / top as f64)) } { (number(tick)) }
                        }
                    }
                    svg.plot viewBox={ "0 0 100 " (top) } preserveAspectRatio="none" role="img"
                        aria-label="Machines and ready nodes over time" {
                        @for tick in 0..top / step { path.rule d={ "M0 " (top - tick * step) "H100" } {} }
                        path.area d={ (ready) "V" (top) "H0Z" } {}
                        path.ready d=(ready) {}
                        path.machines d=(machines) {}
                    }
                }
            }
        }
    }
}

/// 1, 2 or 5 times a power of ten, such that there are at most six steps up to `peak`.
fn round_step(peak: u64) -> u64 {
    let mut steps = (0..10).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    steps.find(|step| peak / step <= 6).unwrap_or(peak)
}

/// A staircase. Each column keeps its extremes, so that the path stays small and hides no dip.
fn steps(
    points: &[CapacityPoint],
    axis: &Axis,
    top: u64,
    value: impl Fn(&CapacityPoint) -> u32,
) -> String {
    let column =
        |point: &CapacityPoint| (axis.x(point.second) * COLUMNS_PER_PERCENT).round() as u32;
    let y = |point: &CapacityPoint| top - u64::from(value(point));
    let mut level = points.first().map_or(top, y);
    let mut path = format!("M0 {level}");
    for together in points.chunk_by(|a, b| column(a) == column(b)) {
        let levels = || together.iter().map(y);
        let mut x = together
            .first()
            .map(|point| f64::from(column(point)) / COLUMNS_PER_PERCENT);
        for next in [levels().min(), levels().max(), levels().next_back()]
            .into_iter()
            .flatten()
        {
            if next != level {
                path.extend(x.take().map(|x| format!("H{x}")));
                path.push_str(&format!("V{next}"));
                level = next;
            }
        }
    }
    path + "H100"
}

#[cfg(test)]
mod tests {
    use remuda_model::report::Rehearsal;

    use super::*;

    #[test]
    fn a_dip_narrower_than_a_column_is_still_drawn() {
        let axis = Axis::of(&Rehearsal {
            completes: true,
            seconds: 100_000,
            ..Rehearsal::default()
        });
        let points = [(0, 9), (50_000, 8), (50_001, 2), (50_002, 9)];
        let points = points.map(|(second, ready)| CapacityPoint {
            second,
            machines: 9,
            ready,
        });
        assert_eq!(
            steps(&points, &axis, 10, |point| point.ready),
            "M0 1H50V8V1H100"
        );
    }
}
