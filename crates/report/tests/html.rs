//! What holds for the pages without a browser.

mod samples;

use remuda_model::report::{CapacityPoint, Check, Plan};
use remuda_report::html;
use samples::HOSTILE;

#[test]
fn hostile_text_adds_no_markup() {
    let pages = |text| {
        [
            html::plan(&samples::plan_of(text, 4)),
            html::check(&samples::check_of(text, 4)),
        ]
    };
    for (hostile, tame) in pages(HOSTILE).iter().zip(pages("tame")) {
        for sign in ['<', '>', '"', '\n'] {
            assert_eq!(
                hostile.matches(sign).count(),
                tame.matches(sign).count(),
                "{sign:?}"
            );
        }
        assert!(!hostile.contains(['\x1b', '\u{9b}', '\u{202e}', '\0', '\r']));
    }
}

#[test]
fn pages_load_nothing() {
    for page in [
        html::plan(&samples::blocked_plan(9)),
        html::check(&samples::check(9)),
    ] {
        assert!(page.contains("default-src 'none'"));
        for reference in ["<script", "<link", " src=", "href=", "@import", "://"] {
            assert!(!page.contains(reference), "{reference}");
        }
        assert_eq!(page.matches("url(").count(), page.matches("url(#").count());
    }
}

#[test]
fn nothing_to_show_makes_a_page_without_charts() {
    for (page, verdict) in [
        (html::plan(&Plan::default()), "No changes"),
        (html::check(&Check::default()), "No nodes"),
    ] {
        assert!(
            page.contains(verdict) && !page.contains("<svg") && !page.contains("<table"),
            "{page}"
        );
    }
}

#[test]
fn extreme_figures_still_draw() {
    for (seconds, machines) in [(0, 0), (u64::MAX, u32::MAX)] {
        let mut plan = samples::plan_of("a", 1);
        plan.rehearsal.seconds = seconds;
        plan.rehearsal.pace[0].seconds = seconds;
        plan.rehearsal.timeline[0].gone = Some(seconds);
        plan.rehearsal.capacity = vec![CapacityPoint {
            second: seconds,
            machines,
            ready: machines,
        }];
        let page = html::plan(&plan);
        assert!(
            page.len() < 30_000 && !page.contains("NaN") && !page.contains("inf%"),
            "{page}"
        );
    }
}
