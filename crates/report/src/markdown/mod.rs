//! Pull request comments in GitHub's Markdown, always under its limit of 65,536 characters.

mod comment;
mod escape;

use remuda_model::report::{Check, GroupPlan, Plan, PoolPlan, Rehearsal, Source};

use self::comment::{Comment, ListLayout, row};
use self::escape::{code, commands, prose};
use crate::causes::{self, Cause, Topic};
use crate::summary::{self, Headline, Tone};
use crate::words::{clipped_sides, count, duration, first, more_fixes, number, plural, some_of};
use crate::{groups, upgrade};

const NAMES: usize = 3;
const FIXES: usize = 3;
const OPEN_CAUSES: usize = 5;
const CAUSES_PER_TOPIC: usize = 5;
const VALUE_LENGTH: usize = 120;

/// The most bytes that one list may take, so that it cannot crowd out the others.
const LARGE: usize = 12_000;
const SMALL: usize = 5_000;

/// The verdict and its figures, what blocks, the changes, and the rest folded away.
pub fn plan(plan: &Plan) -> String {
    let mut comment = Comment::default();
    write_verdict(&mut comment, &summary::plan_verdict(plan));
    comment.block(&format!(
        "Fleet {}: {}",
        code(&plan.fleet),
        summary::plan_totals(plan)
    ));
    write_source(&mut comment, &plan.source);
    if plan.has_changes() {
        write_figures(&mut comment, &plan.rehearsal);
    }
    write_blockers(&mut comment, &causes::of_blockers(&plan.rehearsal.blockers));
    write_pools(&mut comment, &summary::notable_pools(plan));
    write_pace(&mut comment, &plan.rehearsal);
    write_warnings(&mut comment, &causes::of_warnings(&plan.warnings));
    if plan.has_changes() {
        write_assumptions(&mut comment, &summary::unrehearsed(plan));
        let digest = format!("Digest {}.", code(&plan.digest));
        match summary::expect_hint(plan) {
            Some(command) => comment.block(&format!(
                "{digest} To apply these changes and no others: {}",
                code(&command)
            )),
            None => comment.block(&digest),
        }
    }
    comment.finish()
}

/// The verdict, what blocks, and the warnings and nodes folded away.
pub fn check(check: &Check) -> String {
    let mut comment = Comment::default();
    write_verdict(&mut comment, &summary::check_verdict(check));
    let (blockers, warnings) = causes::of_check(check);
    if let Some(scope) = summary::check_scope(check) {
        comment.block(&scope);
        write_source(&mut comment, &check.source);
        let pools = check
            .pools
            .iter()
            .map(|pool| format!("{} {}", code(&pool.name), upgrade::outcome(pool)));
        comment.list(ListLayout::Bullets, SMALL, "pool", pools);
        write_blockers(&mut comment, &blockers);
        write_warnings(&mut comment, &warnings);
        if check.old_blockers.is_none() {
            write_nodes(&mut comment, check);
        }
    }
    write_assumptions(&mut comment, &check.assumptions);
    comment.finish()
}

fn write_verdict(
    comment: &mut Comment,
    Headline {
        tone,
        word,
        sentence,
    }: &Headline,
) {
    let sign = match tone {
        Tone::Bad => '❌',
        Tone::Unsure => '❓',
        Tone::Good => '✅',
    };
    comment.block(&format!("### {sign} {word}: {sentence}"));
}

fn write_source(comment: &mut Comment, source: &Option<Source>) {
    if let Some(sentence) = summary::source(source) {
        comment.block(&prose(&sentence));
    }
}

fn write_figures(comment: &mut Comment, rehearsal: &Rehearsal) {
    let figures = summary::figures(rehearsal);
    let labels = figures.each_ref().map(|figure| figure.label);
    let values = figures.map(|figure| match figure.aside {
        Some(aside) => format!("**{}** ({aside})", figure.value),
        None => format!("**{}**", figure.value),
    });
    comment.list(
        ListLayout::Table(&labels),
        SMALL,
        "row",
        [row(&values)].into_iter(),
    );
    let pace = summary::pace(rehearsal).map(|(label, chain)| {
        format!(
            "**{label}:** {} ({}).",
            code(&chain.name),
            summary::chain_cost(chain)
        )
    });
    let advice = rehearsal
        .advice
        .as_ref()
        .map(|advice| format!("**To go faster:** {}", prose(&summary::advice(advice))));
    comment.list(
        ListLayout::Bullets,
        SMALL,
        "remark",
        pace.into_iter().chain(advice),
    );
}

fn write_pools(comment: &mut Comment, pools: &[&PoolPlan]) {
    if pools.is_empty() {
        return;
    }
    comment.block("#### Pools");
    let rows = pools.iter().map(|pool| {
        let action = format!("**{}**", summary::action_word(pool.action));
        row(&[
            code(&pool.name),
            code(&pool.backend),
            action,
            number(pool.launches),
            number(pool.removes.len()),
        ])
    });
    comment.list(
        ListLayout::Table(&["Pool", "Backend", "Action", "Launches", "Removes"]),
        SMALL,
        "pool",
        rows,
    );

    let changes = pools
        .iter()
        .flat_map(|pool| pool.changes.iter().map(move |change| (pool, change)));
    let rows = changes.map(|(pool, change)| {
        let (from, to) = clipped_sides(&change.from, &change.to, VALUE_LENGTH);
        let effect = match summary::effect(pool, change.replaces_nodes) {
            Some(effect) if change.replaces_nodes => format!("**{effect}**"),
            effect => effect.unwrap_or_default().to_owned(),
        };
        row(&[
            code(&pool.name),
            code(&change.field),
            code(&from),
            code(&to),
            effect,
        ])
    });
    comment.list(
        ListLayout::Table(&["Pool", "Field", "From", "To", "Effect"]),
        LARGE,
        "change",
        rows,
    );

    let prerequisite_fix = |pool: &PoolPlan, prerequisite_fix| {
        format!(
            "{} **fixes first:** {}",
            code(&pool.name),
            prose(prerequisite_fix)
        )
    };
    let fixes = pools
        .iter()
        .flat_map(|pool| pool.fixes.iter().map(|each| prerequisite_fix(pool, each)));
    comment.list(ListLayout::Bullets, SMALL, "fix", fixes);

    let group = |pool: &PoolPlan, group: &GroupPlan| {
        let line = format!(
            "{}: {} {}",
            code(&pool.name),
            groups::heading(group, code),
            prose(&group.changes.join("; "))
        );
        line.trim_end().to_owned()
    };
    let groups = pools
        .iter()
        .flat_map(|pool| pool.groups.iter().map(|each| group(pool, each)));
    comment.list(ListLayout::Bullets, SMALL, "group", groups);

    let erased = |pool: &PoolPlan, server| {
        format!(
            "{} **erases the disks of** {}",
            code(&pool.name),
            code(server)
        )
    };
    let erasures = pools
        .iter()
        .flat_map(|pool| pool.erases.iter().map(|each| erased(pool, each)));
    comment.list(ListLayout::Bullets, LARGE, "server", erasures);

    let notes = pools.iter().flat_map(|pool| {
        pool.notes
            .iter()
            .map(|note| format!("{}: {}", code(&pool.name), prose(note)))
    });
    comment.list(ListLayout::Bullets, SMALL, "note", notes);

    let removed = || {
        pools
            .iter()
            .flat_map(|pool| pool.removes.iter().map(move |node| (pool, node)))
    };
    if removed().next().is_some() {
        comment.details(
            &format!("{} to drain and remove", count(removed().count(), "node")),
            |comment| {
                let rows = removed().map(|(pool, node)| row(&[code(&pool.name), code(node)]));
                comment.list(ListLayout::Table(&["Pool", "Node"]), SMALL, "node", rows);
            },
        );
    }
}

fn write_pace(comment: &mut Comment, rehearsal: &Rehearsal) {
    if rehearsal.pace.len() < 2 {
        return;
    }
    comment.details("The longest chains of evictions", |comment| {
        let rows = rehearsal.pace.iter().map(|chain| {
            row(&[
                code(&chain.name),
                number(chain.pods),
                number(chain.at_once),
                duration(chain.seconds),
            ])
        });
        comment.list(
            ListLayout::Table(&["PDB or workload", "Pods", "At a time", "About"]),
            SMALL,
            "chain",
            rows,
        );
    });
}

fn write_nodes(comment: &mut Comment, check: &Check) {
    let mut nodes: Vec<_> = check.nodes.iter().collect();
    nodes.sort_by_key(|node| summary::node_tone(node));
    comment.details(&count(nodes.len(), "node"), |comment| {
        let rows = nodes.iter().map(|node| {
            let verdict = summary::node_word(summary::node_tone(node)).to_owned();
            row(&[
                code(&node.name),
                verdict,
                number(node.pods),
                number(node.blockers.len()),
                number(node.warnings.len()),
            ])
        });
        comment.list(
            ListLayout::Table(&["Node", "Verdict", "Pods", "Blockers", "Warnings"]),
            LARGE,
            "node",
            rows,
        );
    });
}

fn write_blockers(comment: &mut Comment, causes: &[Cause]) {
    if causes.is_empty() {
        return;
    }
    comment.block(&format!("#### Blockers ({})", count(causes.len(), "cause")));
    comment.note_cut(causes.iter().any(is_cut));
    let (open, folded) = causes.split_at(OPEN_CAUSES.min(causes.len()));
    comment.list(
        ListLayout::Blocks,
        LARGE,
        "cause",
        open.iter().map(cause_block),
    );
    if !folded.is_empty() {
        comment.details(&count(folded.len(), "more cause"), |comment| {
            comment.list(
                ListLayout::Blocks,
                LARGE,
                "cause",
                folded.iter().map(cause_block),
            );
        });
    }
}

fn write_warnings(comment: &mut Comment, topics: &[Topic]) {
    for topic in topics {
        let (shown, left) = first(&topic.causes, CAUSES_PER_TOPIC);
        comment.note_cut(left > 0 || shown.iter().any(is_cut));
        comment.details(
            &format!(
                "⚠️ {} ({})",
                topic.title,
                count(topic.causes.len(), "cause")
            ),
            |comment| {
                let rest = (left > 0).then(|| format!("_and {}_", count(left, "more cause")));
                comment.list(
                    ListLayout::Blocks,
                    SMALL,
                    "cause",
                    shown.iter().map(cause_block).chain(rest),
                );
            },
        );
    }
}

fn write_assumptions(comment: &mut Comment, assumptions: &[String]) {
    if !assumptions.is_empty() {
        comment.details(&count(assumptions.len(), "assumption"), |comment| {
            comment.list(
                ListLayout::Bullets,
                SMALL,
                "assumption",
                assumptions.iter().map(|each| prose(each)),
            );
        });
    }
}

fn is_cut(cause: &Cause) -> bool {
    cause.pods.len() > NAMES || cause.nodes.len() > NAMES || cause.fixes.len() > FIXES
}

fn cause_block(cause: &Cause) -> String {
    let extent = cause
        .extent()
        .map(|extent| format!(" ({extent})"))
        .unwrap_or_default();
    let subjects: Vec<_> = cause
        .subjects()
        .map(|(noun, names)| {
            format!(
                "- {}: {}",
                plural(names.len(), noun),
                some_of(&names, NAMES, code)
            )
        })
        .collect();
    let mut parts = vec![
        format!("**{}:** {}{extent}", cause.title, code(cause.name)),
        prose(cause.message),
        subjects.join("\n"),
    ];
    let (fixes, left) = first(&cause.fixes, FIXES);
    if !fixes.is_empty() {
        parts.push(commands(fixes));
    }
    if left > 0 {
        parts.push(format!("_{}_", more_fixes(left)));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}
