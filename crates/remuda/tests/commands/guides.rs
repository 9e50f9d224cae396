//! The docs' `console` blocks, run in a copy of `examples/`.
//!
//! A line that starts with `$ ` is a command. It must exit with 0, or as its closing `# exits N` says. The lines after
//! it must be in its output, in order; `...` stands for any others.

use std::fs;

use crate::desk::{Desk, repository};

/// Each command of a page, with the output that is shown for it.
fn commands(page: &str) -> Vec<(String, Vec<&str>)> {
    let mut commands: Vec<(String, Vec<&str>)> = Vec::new();
    let blocks = page
        .split("```console\n")
        .skip(1)
        .map(|rest| rest.split_once("```").unwrap().0);
    for line in blocks.flat_map(str::lines) {
        match (line.strip_prefix("$ "), commands.last_mut()) {
            (Some(command), _) => commands.push((command.to_owned(), Vec::new())),
            (None, Some((command, _))) if command.ends_with('\\') => command.extend(["\n", line]),
            (None, last) => last
                .unwrap()
                .1
                .extend(Some(line).filter(|text| !["", "..."].contains(&text.trim()))),
        }
    }
    commands
}

fn follow(page: &str) {
    let desk = Desk::empty();
    for example in fs::read_dir(repository().join("examples"))
        .unwrap()
        .map(Result::unwrap)
    {
        desk.copy(&example.path(), example.file_name().to_str().unwrap());
    }
    let text = fs::read_to_string(repository().join(page)).unwrap();
    let commands = commands(&text);
    assert!(!commands.is_empty(), "{page} has no commands");
    for (command, shown) in commands {
        let code = command
            .rsplit_once("# exits ")
            .map_or(0, |(_, code)| code.parse().unwrap());
        let output = desk.shell(&format!("exec 2>&1\n{command}"));
        assert_eq!(output.code, code, "{page}: {command}\n{}", output.out);
        let mut printed = output.out.lines();
        for line in shown {
            assert!(
                printed.any(|text| text == line),
                "{page}: {command}\ndoes not print {line:?}\n{}",
                output.out
            );
        }
    }
}

#[test]
fn every_guide_works_as_it_says() {
    let pages = fs::read_dir(repository().join("docs/guides"))
        .unwrap()
        .map(|result| result.unwrap().file_name());
    let guides = Vec::from_iter(pages);
    assert_eq!(guides.len(), 12);
    guides
        .iter()
        .for_each(|name| follow(&format!("docs/guides/{}", name.display())));
}

#[test]
fn the_readme_shows_real_output() {
    follow("README.md");
}

#[test]
fn every_link_in_the_docs_leads_to_a_file_and_a_heading() {
    let folders = [
        "",
        "docs",
        "docs/dev",
        "docs/guides",
        "docs/providers",
        "docs/reference",
        "examples",
    ]
    .map(|text| repository().join(text));
    let files = folders
        .iter()
        .flat_map(|path| fs::read_dir(path).unwrap())
        .map(|result| result.unwrap().path());
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches('#')
            .trim()
            .chars()
            .filter(|character| character.is_alphanumeric() || " -_".contains(*character));
        String::from_iter(kept).to_lowercase().replace(' ', "-")
    };
    for page in files.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            assert!(target.exists(), "{page:?}: {link}");
            let has_it = |text: String| {
                text.lines()
                    .any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            assert!(
                wanted.is_empty() || has_it(fs::read_to_string(target).unwrap()),
                "{page:?}: {link}"
            );
        }
    }
}

#[test]
fn the_workflow_comments_a_blocked_plan_too_and_then_fails() {
    let workflow = fs::read_to_string(repository().join("deploy/github/plan.yaml")).unwrap();
    let step = workflow.rsplit_once("run: |\n").unwrap().1;
    for (cluster, code, verdict) in [
        ("cluster.json", 0, "Completes"),
        ("blocked.json", 3, "Blocked"),
    ] {
        let desk = Desk::new();
        let stand_ins = format!(
            r#"remuda() {{ command remuda "$@" --snapshot {cluster}; }}; gh() {{ echo "$1 $2 $3"; cat "$5"; }}; NUMBER=7"#
        );
        let comment = desk
            .shell(&format!("set -e; {stand_ins}\n{step}"))
            .exits(code)
            .out;
        assert!(
            comment.starts_with("pr comment 7\n") && comment.contains(verdict),
            "{comment}"
        );
    }
}

#[test]
fn the_workflow_reports_a_blocking_change_and_then_fails() {
    let workflow = fs::read_to_string(repository().join("deploy/github/check.yaml")).unwrap();
    let step = workflow
        .rsplit_once("run: |\n")
        .unwrap()
        .1
        .split_once("- uses:")
        .unwrap()
        .0;
    let chart = fs::read_to_string(repository().join("examples/search-chart.yaml")).unwrap();
    let stand_ins = r#"mkdir run; RUNNER_TEMP=run GITHUB_STEP_SUMMARY=summary.md
        remuda() { [ "$1" != snapshot ] || set -- snapshot --snapshot cluster.json; command remuda "$@"; }"#;
    for (replicas, code) in [("replicas: 1", 3), ("replicas: 2", 0)] {
        let desk = Desk::new();
        fs::create_dir(desk.path("manifests")).unwrap();
        desk.write(
            "manifests/search.yaml",
            &chart.replace("replicas: 1", replicas),
        );
        desk.shell(&format!("set -e; {stand_ins}\n{step}"))
            .exits(code);
        for report in ["remuda.sarif", "summary.md"] {
            assert_eq!(
                desk.read(report).contains("manifests/search.yaml"),
                code == 3,
                "{report}"
            );
        }
    }
}
