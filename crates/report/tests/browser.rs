//! The pages as headless Chromium lays them out. Skipped when there is no Chromium on the PATH.
//!
//! Set `REMUDA_KEEP_PAGES` to a folder to keep the pages and look at them.

mod samples;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use remuda_report::{html, text};
use remuda_skip::{Need, skip};
use samples::HOSTILE;
use serde_json::Value;

const FLAGS: [&str; 7] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];

fn chromium() -> Option<PathBuf> {
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH")?).collect();
    let names = ["chromium", "chromium-browser", "google-chrome"];
    names
        .iter()
        .flat_map(|name| folders.iter().map(move |folder| folder.join(name)))
        .find(|path| path.is_file())
}

fn is_root() -> bool {
    Command::new("id")
        .arg("-u")
        .output()
        .is_ok_and(|id| id.stdout.trim_ascii() == b"0")
}

/// What `measure.js` finds in the page, on a desktop screen and on a phone's.
fn measure(name: &str, page: &str) -> Option<[Value; 2]> {
    if let Some(folder) = env::var_os("REMUDA_KEEP_PAGES") {
        fs::write(Path::new(&folder).join(format!("{name}.html")), page).unwrap();
    }
    let Some(chromium) = chromium() else {
        skip(
            Need::Browser,
            "there is no chromium, chromium-browser or google-chrome on the PATH",
        );
        return None;
    };
    // The page's policy would stop the measuring script, and would hide any failure to escape.
    let unguarded = page.replacen("Content-Security-Policy", "Unused", 1);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("page.html");
    fs::write(
        &file,
        format!("{unguarded}<script>{}</script>", include_str!("measure.js")),
    )
    .unwrap();
    let output = Command::new(chromium)
        .args(FLAGS)
        .args(is_root().then_some("--no-sandbox"))
        .arg(format!(
            "--user-data-dir={}",
            folder.path().join("profile").display()
        ))
        .args(["--window-size=1280,800", "--dump-dom"])
        .arg(format!("file://{}", file.display()))
        .output()
        .unwrap();
    let dom = String::from_utf8_lossy(&output.stdout);
    let found = dom
        .split_once("<xmp>")
        .and_then(|(_, rest)| rest.rsplit_once("</xmp>"));
    let (json, _) = found.unwrap_or_else(|| {
        panic!(
            "nothing measured: {}",
            String::from_utf8_lossy(&output.stderr)
        )
    });
    Some(serde_json::from_str(json).unwrap())
}

/// Asserts what holds for every page, and returns the measurements.
fn assert_sound(name: &str, page: &str, verdict: &str, rows: usize) -> Vec<Value> {
    let screens = Vec::from_iter(measure(name, page).into_iter().flatten());
    for screen in &screens {
        let place = format!("{name} at {} pixels", screen["width"]);
        assert!(
            screen["verdict"].as_str().unwrap().contains(verdict),
            "{place}: {}",
            screen["verdict"]
        );
        assert_eq!(screen["verdictOnFirstScreen"], true, "{place}");
        assert_eq!(screen["separateRows"], rows, "{place}");
        assert_eq!(screen["overflow"], 0, "{place}");
        assert_eq!(screen["activeElements"], 0, "{place}");
        assert!(
            screen["title"].as_str().unwrap().starts_with(verdict),
            "{place}"
        );
    }
    screens
}

#[test]
fn a_small_plan_names_each_node() {
    for screen in assert_sound("plan-9", &html::plan(&samples::plan(9)), "Completes", 18) {
        assert!(
            screen["text"]
                .as_str()
                .unwrap()
                .contains("\nip-10-0-0-18\n")
        );
        assert_eq!(screen["openEnds"], 0);
        assert_eq!(screen["tooltips"], 18);
    }
}

#[test]
fn a_plan_of_a_thousand_nodes_stays_small() {
    let page = html::plan(&samples::plan(1000));
    assert!(page.len() < 1_100_000, "{} bytes", page.len());
    for screen in assert_sound("plan-1000", &page, "Completes", 2000) {
        assert_eq!(screen["tooltips"], 2000);
        assert!(
            screen["height"].as_u64().unwrap() < 5000,
            "{}",
            screen["height"]
        );
    }
}

#[test]
fn a_blocked_plan_has_open_ends() {
    let plan = samples::blocked_plan(9);
    let nodes = &plan.rehearsal.timeline;
    let busy = |node: &&remuda_model::report::NodeTimeline| match node.launched {
        Some(_) => node.ready.is_none(),
        None => node.draining.is_some() && node.gone.is_none(),
    };
    let stuck = nodes.iter().filter(busy).count();
    assert!(stuck > 0);
    for screen in assert_sound("blocked-9", &html::plan(&plan), "Blocked", nodes.len()) {
        assert_eq!(screen["openEnds"], stuck);
    }
    let large = samples::blocked_plan(100);
    for screen in assert_sound(
        "blocked-100",
        &html::plan(&large),
        "Blocked",
        large.rehearsal.timeline.len(),
    ) {
        assert_eq!(
            screen["openEnds"],
            large.rehearsal.timeline.iter().filter(busy).count()
        );
    }
}

#[test]
fn a_check_has_causes_then_every_node() {
    for size in [9, 1000] {
        for screen in assert_sound(
            &format!("check-{size}"),
            &html::check(&samples::check(size)),
            "Blocked",
            size,
        ) {
            let text = screen["text"].as_str().unwrap();
            assert!(
                text.find("kubectl -n shop patch pdb").unwrap() < text.find("Blocked by").unwrap()
            );
        }
    }
}

#[test]
fn hostile_text_is_shown_and_does_nothing() {
    let hostile = format!("{HOSTILE}</title></style></svg>{}", "w".repeat(300));
    let plan = assert_sound(
        "hostile-plan",
        &html::plan(&samples::plan_of(&hostile, 2)),
        "Completes",
        2,
    );
    let check = assert_sound(
        "hostile-check",
        &html::check(&samples::check_of(&hostile, 2)),
        "Blocked",
        2,
    );
    for screen in plan.iter().chain(&check) {
        assert!(
            screen["text"]
                .as_str()
                .unwrap()
                .contains(&text::harmless(&hostile))
        );
    }
}
