//! No diagnostic repeats the user's bootstrap text.

use crate::{HEAD, read};

#[test]
fn bootstrap_text_is_never_shown() {
    let pool = "  pools:\n  - name: a\n    size: 1\n    backend: asg\n    instanceTypes: [m5.large]\n    nodeRole: r\n";
    for fields in [
        "bootstrap: export T=hunter2",
        "bootstrap: [export T=hunter2]",
        "bootstrap: {before: export T=hunter2, colour: red}",
        "bootstarp: export T=hunter2",
        "preBootsrapCommand: [export T=hunter2]",
        "userData: export T=hunter2",
        "preBootstrapCommands: [export T=hunter2]",
        "bootstrap:\n      before: export T=1\n      before: export T=hunter2",
        "bootstrap:\n      before: !x export T=hunter2",
        "bootstrap:\n      before:\n      - export T=hunter2",
        "bootstrap:\n      before: |\n      curl -u hunter2 -H Accept: hunter2",
        "bootstrap:\n      before: |\n        echo\n      export T=hunter2\n      echo",
        "bootstrap:\n      before: \"export T=hunter2",
        "bootstrap:\n      before: |\n\texport T=hunter2",
        "anchor: &script export T=hunter2\n    bootstrap: {before: *script}",
    ] {
        let loaded = read(&format!("{HEAD}{pool}    {fields}\n"));
        let shown = loaded.render(false) + &serde_json::to_string(&loaded.problems).unwrap();
        assert!(
            loaded.fleet.is_none() && shown.contains("fleet.yaml:"),
            "{fields}"
        );
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn the_lines_around_it_are_shown() {
    let text = format!(
        "{HEAD}  defaults:\n    bootstrap:\n      before: |\n        hunter2\n    colour: red\n  pools: []"
    );
    assert!(read(&text).render(false).contains("colour: red"));
}
