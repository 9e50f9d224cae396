//! Where each pool stands, as a table like kubectl's.

use crate::words::duration;
use remuda_model::fleet::Size;
use remuda_model::report::{PoolState, PoolStatus, ServerStatus, Status};
use remuda_model::roll::ROLL;
use remuda_model::wrap::{WIDTH, columns, wrap};

use super::Style;
use super::page::{Ink, Page};
use crate::groups::described;
use crate::words::harmless;

const HEADER: [&str; 8] = [
    "POOL",
    "BACKEND",
    "STATE",
    "SIZE",
    "READY",
    "CURRENT",
    "OLD",
    "GENERATION",
];
const SERVER_HEADER: [&str; 3] = ["SERVER", "HELD BY", "STEP"];
const DRAINING_NODES: usize = 6;

/// A row for each pool, then what is draining and any notes.
pub fn status(status: &Status, style: Style) -> String {
    let mut page = Page::new(style);
    let is_roll = status.fleet == ROLL;
    page.heading(
        Ink::Bold,
        &if is_roll {
            "Roll".to_owned()
        } else {
            format!("Fleet {}", status.fleet)
        },
    );
    if status.paused {
        page.prose("", Ink::Yellow, "Paused. Run `remuda resume` to go on.");
    }
    let unfinished = |pool: &PoolStatus| {
        matches!(
            pool.state,
            PoolState::Canary | PoolState::Rolling | PoolState::RollingBack
        )
    };
    if let Some(writer) = &status.writer {
        page.prose(
            "",
            Ink::Plain,
            &format!("A rollout is in progress, run by {writer}."),
        );
        if let Some(cause) = &status.held_by {
            page.prose("", Ink::Yellow, &format!("A gate holds it: {cause}."));
        }
        if let Some(seconds) = status.seconds_left {
            page.prose(
                "",
                Ink::Plain,
                &format!("Time left: about {}.", duration(seconds)),
            );
        }
    } else if is_roll && !status.paused && !status.pools.is_empty() {
        page.prose(
            "",
            Ink::Yellow,
            "It is unfinished and nobody is running it. The same `remuda roll` goes on.",
        );
    } else if !status.paused && status.pools.iter().any(unfinished) {
        let advice = "`remuda plan` shows what holds it up, `remuda apply` goes on, and `remuda rollback` turns back.";
        page.prose(
            "",
            Ink::Yellow,
            &format!("A rollout is unfinished and nobody is running it. {advice}"),
        );
    }
    if status.pools.is_empty() {
        page.prose(
            "",
            Ink::Plain,
            if is_roll {
                "The last roll is over. `remuda history` says how it went."
            } else {
                "It has no pools."
            },
        );
    } else {
        write_table(&mut page, HEADER, status.pools.iter().map(row));
    }
    if !status.servers.is_empty() {
        write_table(
            &mut page,
            SERVER_HEADER,
            status.servers.iter().map(server_row),
        );
    }
    for (server, fix) in status
        .servers
        .iter()
        .filter_map(|server| Some((&server.name, server.fix.as_ref()?)))
    {
        page.gap();
        page.prose("", Ink::Plain, &format!("To let {server} be tried again:"));
        page.command("  ", Ink::Cyan, fix);
    }
    for pool in &status.pools {
        write_details(&mut page, pool);
    }
    page.finish()
}

/// The last column wraps, or goes below its row where the others leave it no room.
pub(super) fn write_table<const N: usize>(
    page: &mut Page,
    header: [&str; N],
    body: impl Iterator<Item = (Ink, [String; N])>,
) {
    let mut rows = vec![(Ink::Bold, header.map(str::to_owned))];
    rows.extend(body);
    let widths: [usize; N] = std::array::from_fn(|at| {
        rows.iter()
            .map(|(_, row)| columns(&row[at]))
            .max()
            .unwrap_or(0)
    });
    let start: usize = widths[..N - 1].iter().map(|width| width + 2).sum();
    let longest_word = rows
        .iter()
        .flat_map(|(_, row)| row[N - 1].split(' '))
        .map(columns)
        .max()
        .unwrap_or(0);
    page.gap();
    for (ink, row) in &rows {
        let first = String::from_iter(
            row[..N - 1]
                .iter()
                .zip(widths)
                .map(|(cell, width)| pad(cell, width + 2)),
        );
        if start + longest_word > WIDTH {
            page.line("", *ink, first.trim_end());
            page.prose("  ", *ink, &row[N - 1]);
            continue;
        }
        for (index, line) in wrap(&row[N - 1], WIDTH - start).iter().enumerate() {
            page.line(
                "",
                *ink,
                &(pad(if index == 0 { &first } else { "" }, start) + line),
            );
        }
    }
}

/// `format!` panics on a width above 65,535.
fn pad(cell: &str, width: usize) -> String {
    format!("{cell}{}", " ".repeat(width - columns(cell)))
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
        PoolState::Blocked => (Ink::Red, "blocked"),
    };
    let size = match pool.size {
        Some(Size::Fixed(size)) => size.to_string(),
        Some(Size::Range { min, max }) => format!("{min}-{max}"),
        None => "-".to_owned(),
    };
    let cells = [
        harmless(&pool.name),
        harmless(if pool.backend.is_empty() {
            "-"
        } else {
            &pool.backend
        }),
        state.to_owned(),
        size,
        pool.ready.to_string(),
        pool.current.to_string(),
        pool.old.to_string(),
        harmless(pool.generation.as_deref().unwrap_or("-")),
    ];
    (ink, cells)
}

fn server_row(server: &ServerStatus) -> (Ink, [String; SERVER_HEADER.len()]) {
    let (ink, step) = match (&server.set_aside, &server.step, &server.held_by) {
        (Some(cause), ..) => (Ink::Red, format!("set aside: {cause}")),
        (_, Some(step), _) => (
            if server.needs_hand {
                Ink::Yellow
            } else {
                Ink::Cyan
            },
            step.clone(),
        ),
        (.., Some(_)) => (Ink::Plain, "in use".to_owned()),
        _ => (Ink::Plain, "free".to_owned()),
    };
    (
        ink,
        [
            &server.name,
            server.held_by.as_deref().unwrap_or("-"),
            &step,
        ]
        .map(harmless),
    )
}

fn write_details(page: &mut Page, pool: &PoolStatus) {
    let previous = pool
        .previous_generation
        .as_deref()
        .filter(|_| pool.state != PoolState::Settled);
    let current = pool
        .generation
        .as_deref()
        .filter(|_| !pool.generation_description.is_empty());
    let runs = [
        pool.image.clone(),
        pool.kubernetes_version
            .as_ref()
            .map(|version| format!("Kubernetes {version}")),
    ];
    let runs = Vec::from_iter(runs.into_iter().flatten().filter(|_| current.is_none())).join(", ");
    if runs.is_empty()
        && current.is_none()
        && previous.is_none()
        && pool.draining.is_empty()
        && pool.health.is_empty()
        && pool.notes.is_empty()
    {
        return;
    }
    page.heading(Ink::Bold, &format!("Pool {}", pool.name));
    let current = current.map(|name| name.to_owned() + &described(&pool.generation_description));
    page.prose("  Current:  ", Ink::Plain, &current.unwrap_or(runs));
    let previous = previous.map(|name| name.to_owned() + &described(&pool.previous_description));
    page.prose("  Previous: ", Ink::Plain, &previous.unwrap_or_default());
    page.names("  Draining: ", &pool.draining, DRAINING_NODES);
    for issue in &pool.health {
        page.prose("  Health:   ", Ink::Red, issue);
    }
    for note in &pool.notes {
        page.prose("  Note:     ", Ink::Plain, note);
    }
}
