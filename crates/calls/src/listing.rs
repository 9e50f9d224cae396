//! What a plan says of the calls that its rehearsal did not make.

use remuda_model::checks::{Action, Checks, UrlSource};
use remuda_model::fleet::Confidential;
use remuda_objects::redact;

/// A command's first line, up to where it names a URL or a credential.
pub fn shown_command(command: &Confidential) -> String {
    let text = command.text().unwrap_or_default();
    let words = Vec::from_iter(text.lines().next().unwrap_or_default().split_whitespace());
    let is_risky = |word: &str| {
        let lower = word.to_lowercase();
        ["://", "auth", "bearer", "token", "secret", "passw", "key"]
            .iter()
            .any(|part| lower.contains(part))
            || ["-u", "--user", "-p", "curl", "wget"].contains(&word)
            || redact::message(word) != word
    };
    let plain = words.iter().take_while(|word| !is_risky(word)).count();
    let has_more = plain < words.len() || text.lines().nth(1).is_some();
    // The name of a program is no secret.
    let shown = plain
        + usize::from(
            words
                .get(plain)
                .is_some_and(|word| ["curl", "wget"].contains(word)),
        );
    format!(
        "`{}`",
        Vec::from_iter(
            words[..shown]
                .iter()
                .copied()
                .chain(has_more.then_some("..."))
        )
        .join(" ")
    )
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
