//! The time axis that the charts share.

use maud::{Markup, html};
use remuda_model::report::Rehearsal;

use super::phases::moments;
use crate::words::duration;

const MOST_TICKS: u64 = 7;
const ROUND_STEPS: [u64; 15] = [
    1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600,
];
/// The share of the width that a blocked rehearsal leaves for its open ends.
const OPEN_END: f64 = 8.0;

pub(super) struct Axis {
    /// The last second at which anything happened. At least 1.
    pub end: u64,
    /// Whether the work goes on past `end`, because it is blocked.
    pub open: bool,
    step: u64,
}

impl Axis {
    pub(super) fn of(rehearsal: &Rehearsal) -> Axis {
        let moments = rehearsal
            .timeline
            .iter()
            .flat_map(|node| moments(node).into_iter().flatten());
        let end = moments
            .chain(rehearsal.capacity.iter().map(|point| point.second))
            .fold(rehearsal.seconds.max(1), u64::max);
        let least = end.div_ceil(MOST_TICKS);
        let step = ROUND_STEPS
            .into_iter()
            .find(|step| *step >= least)
            .unwrap_or_else(|| least.next_multiple_of(43_200));
        Axis {
            end,
            open: !rehearsal.completes,
            step,
        }
    }

    /// How far across `second` is, in percent.
    pub(super) fn x(&self, second: u64) -> f64 {
        let width = if self.open { 100.0 - OPEN_END } else { 100.0 };
        second as f64 / self.end as f64 * width
    }

    /// The style that lets a plot draw a grid line at each tick, and shade what lies past a block.
    pub(super) fn style(&self) -> String {
        format!(
            "--step:{};--end:{}",
            percent(self.x(self.step)),
            percent(self.x(self.end))
        )
    }

    pub(super) fn labels(&self) -> Markup {
        // A label is written to the right of its tick, so the last may have no room.
        let ticks = (0..=self.end / self.step)
            .map(|tick| tick * self.step)
            .filter(|tick| self.x(*tick) < 88.0);
        html! {
            div.axis {
                @for tick in ticks { span style={ "left:" (percent(self.x(tick))) } { (duration(tick)) } }
                @if self.open { b.tone.bad { "blocked" } }
            }
        }
    }
}

pub(super) fn percent(value: f64) -> String {
    format!("{}%", (value * 100.0).round() / 100.0)
}
