//! Where each pool stands, as a table like kubectl's.

use remuda_core::fleet::Size;
use remuda_core::report::{PoolState, PoolStatus, Status};

use super::Style;
use super::page::{Ink, Page};
use crate::words::harmless;

const HEADER: [&str; 8] = ["POOL", "BACKEND", "STATE", "SIZE", "READY", "CURRENT", "OLD", "GENERATION"];
const DRAINING_NODES: usize = 6;

/// A row for each pool, then what is draining and any notes.
pub fn status(status: &Status, style: Style) -> String {
    let mut page = Page::new(style);
    page.heading(Ink::Bold, &format!("Fleet {}", status.fleet));
    if status.paused {
        page.prose("", Ink::Yellow, "Paused. Run `remuda resume` to go on.");
    }
    let unfinished =
        |pool: &PoolStatus| matches!(pool.state, PoolState::Canary | PoolState::Rolling | PoolState::RollingBack);
    if let Some(writer) = &status.writer {
        page.prose("", Ink::Plain, &format!("The Lease is held by {writer}."));
    } else if !status.paused && status.pools.iter().any(unfinished) {
        page.prose("", Ink::Yellow, "A rollout is unfinished and nobody is running it. Run `remuda apply` to go on.");
    }
    if status.pools.is_empty() {
        page.prose("", Ink::Plain, "It has no pools.");
    } else {
        write_table(&mut page, &status.pools);
    }
    for pool in &status.pools {
        write_details(&mut page, pool);
    }
    page.finish()
}

fn write_table(page: &mut Page, pools: &[PoolStatus]) {
    let mut rows = vec![(Ink::Bold, HEADER.map(str::to_owned))];
    rows.extend(pools.iter().map(row));
    let widths: [usize; HEADER.len()] =
        std::array::from_fn(|column| rows.iter().map(|(_, row)| row[column].chars().count()).max().unwrap_or(0));
    page.gap();
    for (ink, row) in &rows {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| pad(cell, width)).collect();
        page.line("", *ink, cells.join("  ").trim_end());
    }
}

/// `format!` panics on a width above 65,535.
fn pad(cell: &str, width: usize) -> String {
    format!("{cell}{}", " ".repeat(width - cell.chars().count()))
}

fn row(pool: &PoolStatus) -> (Ink, [String; HEADER.len()]) {
    let (ink, state) = match pool.state {
        PoolState::Absent => (Ink::Dim, "absent"),
        PoolState::Settled => (Ink::Plain, "settled"),
        PoolState::Canary => (Ink::Cyan, "canary"),
        PoolState::Rolling => (Ink::Cyan, "rolling"),
        PoolState::RollingBack => (Ink::Yellow, "rolling-back"),
        PoolState::Paused => (Ink::Yellow, "paused"),
        PoolState::Failed => (Ink::Red, "failed"),
    };
    let size = match pool.size {
        Some(Size::Fixed(size)) => size.to_string(),
        Some(Size::Range { min, max }) => format!("{min}-{max}"),
        None => "-".to_owned(),
    };
    let cells = [
        harmless(&pool.name),
        harmless(&pool.backend),
        state.to_owned(),
        size,
        pool.ready.to_string(),
        pool.current.to_string(),
        pool.old.to_string(),
        harmless(pool.generation.as_deref().unwrap_or("-")),
    ];
    (ink, cells)
}

fn write_details(page: &mut Page, pool: &PoolStatus) {
    let previous = pool.previous_generation.as_deref().filter(|_| pool.state != PoolState::Settled);
    if previous.is_none() && pool.draining.is_empty() && pool.health.is_empty() && pool.notes.is_empty() {
        return;
    }
    page.heading(Ink::Bold, &format!("Pool {}", pool.name));
    page.prose("  Previous: ", Ink::Plain, previous.unwrap_or_default());
    page.names("  Draining: ", &pool.draining, DRAINING_NODES);
    for issue in &pool.health {
        page.prose("  Health:   ", Ink::Red, issue);
    }
    for note in &pool.notes {
        page.prose("  Note:     ", Ink::Plain, note);
    }
}
