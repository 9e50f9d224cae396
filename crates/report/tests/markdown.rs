//! Pull request comments, read back with a Markdown parser where the question is how they render.

mod samples;

use insta::assert_snapshot;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use remuda_report::{markdown, text};
use samples::HOSTILE;

const GITHUB_LIMIT: usize = 65_536;

/// A comment as a reader gets it.
#[derive(Default)]
struct Rendered {
    /// Every element but inline code, in order.
    structure: Vec<String>,
    /// The text outside code, where GitHub looks for mentions and links.
    prose: String,
    code: String,
}

fn render(comment: &str) -> Rendered {
    let mut rendered = Rendered::default();
    let mut in_code = false;
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH;
    for event in Parser::new_ext(comment, options) {
        match event {
            Event::InlineHtml(tag) if matches!(&*tag, "<code>" | "</code>") => {
                in_code = &*tag == "<code>"
            }
            Event::Text(text) if !in_code => rendered.prose.push_str(&text),
            Event::Text(text) | Event::Code(text) => rendered.code.push_str(&text),
            other => {
                in_code = (in_code || matches!(other, Event::Start(Tag::CodeBlock(_))))
                    && other != Event::End(TagEnd::CodeBlock);
                rendered.structure.push(format!("{other:?}"));
            }
        }
    }
    rendered
}

fn comments(text: &str, copies: usize) -> [String; 2] {
    [
        markdown::plan(&samples::plan_of(text, copies)),
        markdown::check(&samples::check_of(text, copies)),
    ]
}

#[test]
fn plans() {
    assert_snapshot!("plan", markdown::plan(&samples::plan(9)));
    assert_snapshot!("blocked_plan", markdown::plan(&samples::blocked_plan(3)));
    assert_snapshot!("unchanged_plan", markdown::plan(&samples::unchanged_plan()));
}

#[test]
fn a_check() {
    assert_snapshot!("check", markdown::check(&samples::check(12)));
}

#[test]
fn hostile_text_changes_no_structure_and_mentions_nobody() {
    let openers = [
        "- a", "1. a", "2) a", "---", "===", "> a", "    a", "```", "~~~", "# a", "<!--", "[a]: b",
        "a\\", "`",
    ];
    let inline = [
        "![a](b)",
        "$a$ ~~b~~ _c_",
        "&#64;octocat",
        "https://example.com www.example.com",
        "a | b",
        "GH-1",
    ];
    for hostile in openers.into_iter().chain(inline).chain([HOSTILE]) {
        for (comment, tame) in comments(hostile, 1).iter().zip(comments("tame", 1)) {
            let rendered = render(comment);
            assert_eq!(rendered.structure, render(&tame).structure, "{comment}");
            assert!(
                ["@", "#", "://", "www.", "GH-"]
                    .iter()
                    .all(|link| !rendered.prose.contains(link)),
                "{comment}"
            );
            assert!(
                rendered.code.contains(text::harmless(hostile).trim()),
                "{comment}"
            );
        }
    }
}

#[test]
fn any_input_fits_in_a_comment_with_its_verdict_and_nothing_left_open() {
    let mut all = vec![
        markdown::plan(&samples::plan(5000)),
        markdown::check(&samples::check(5000)),
    ];
    for text in [
        "a".repeat(60),
        HOSTILE.to_owned(),
        "@| ".repeat(300),
        "`".repeat(1999),
        "東".repeat(700),
    ] {
        all.extend(comments(&text, 25));
    }
    for comment in all {
        assert!(comment.len() < GITHUB_LIMIT, "{} bytes", comment.len());
        assert!(comment.starts_with("### "));
        let rendered = render(&comment);
        let tags = |tag: &str| {
            rendered
                .structure
                .iter()
                .filter(|element| element.contains(tag))
                .count()
        };
        assert_eq!(tags("<details>"), tags("</details>"));
        assert!(
            rendered
                .prose
                .ends_with("Long lists were cut;  has everything."),
            "{comment}"
        );
    }
}

#[test]
fn a_command_is_whole_or_absent() {
    let mut check = samples::check(1);
    check.nodes[0].blockers[0].fix = format!("kubectl delete pod {}", "a ".repeat(40_000));
    let comment = markdown::check(&check);
    assert!(
        !comment.contains("kubectl") && comment.contains("too long to show"),
        "{comment}"
    );
}
