//! What a plan says of the calls that its rehearsal did not make.

use remuda_model::checks::{Action, Checks, UrlSource};
use remuda_model::fleet::Confidential;

/// A command's program, and the variables of remuda's that follow it. Any other word may be a password.
pub fn shown_command(command: &Confidential) -> String {
    let words = Vec::from_iter(command.text().unwrap_or_default().split_whitespace());
    let is_made_of = |word: &str, marks: &str| {
        word.chars()
            .all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    let is_plain = |(place, word): &(usize, &&str)| match place {
        0 => is_made_of(word, "./_-"),
        _ => word
            .trim_matches('"')
            .strip_prefix("$REMUDA_")
            .is_some_and(|name| is_made_of(name, "_")),
    };
    let mut shown = Vec::from_iter(
        words
            .iter()
            .enumerate()
            .take_while(is_plain)
            .map(|(_, word)| *word),
    );
    shown.extend((shown.len() < words.len()).then_some("..."));
    format!("`{}`", shown.join(" "))
}

/// A sentence for each gate, hook and notice.
pub fn listed<'a>(all: impl IntoIterator<Item = &'a Checks>, notify: &[UrlSource]) -> Vec<String> {
    let shown = |action: &Action| match action {
        Action::Command(command) => shown_command(command),
        other => other.to_string(),
    };
    let mut lines = Vec::new();
    for checks in all {
        let gates = checks
            .gates
            .iter()
            .map(|gate| format!("Gate before each node: {}.", shown(gate)));
        let hooks = checks
            .hooks
            .iter()
            .map(|(stage, hook)| format!("Hook {}: {}.", stage.name(), shown(hook)));
        let pause = checks
            .pause_after_canary
            .then(|| "After the canary, it waits for `remuda resume`.".to_owned());
        for line in gates.chain(hooks).chain(pause) {
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
    }
    lines.extend(
        notify
            .iter()
            .map(|target| format!("Notices go to {target}.")),
    );
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_shown_up_to_its_first_secret() {
        for (command, shown) in [
            ("./silence.sh $REMUDA_NODE", "`./silence.sh $REMUDA_NODE`"),
            ("curl -f hooks.example/T0/hunter2", "`curl ...`"),
            ("probe https://example.com/hunter2 --fast", "`probe ...`"),
            ("API=hunter2 ./go", "`...`"),
            ("login --password hunter2", "`login ...`"),
            ("true\nexport A=hunter2", "`true ...`"),
        ] {
            assert_eq!(shown_command(&Confidential::new(command)), shown);
        }
    }
}
