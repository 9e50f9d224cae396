//! Breaks a long command into lines that a POSIX shell reads as the same command.

use remuda_model::wrap::{columns, pack, wrap};

/// A command that is too wide gets its comment on lines above it, and a backslash at each break.
pub(super) fn lines(command: &str, width: usize) -> Vec<String> {
    if columns(command) <= width {
        return vec![command.to_owned()];
    }
    let (words, comment) = split(command);
    let mut lines = Vec::from_iter(
        wrap(comment, width.saturating_sub(2))
            .iter()
            .map(|line| format!("# {line}")),
    );
    let is_short = columns(&words.join(" ")) <= width;
    let packed = pack(
        words,
        if is_short {
            width
        } else {
            width.saturating_sub(4)
        },
    );
    lines.extend(packed.join(" \\\n  ").lines().map(str::to_owned));
    lines
}

/// The words, with their quotes, and the comment after them.
fn split(command: &str) -> (Vec<&str>, &str) {
    let mut words = Vec::new();
    let mut start = 0;
    let mut quote = None;
    let mut is_escaped = false;
    for (at, c) in command.char_indices() {
        match (quote, c) {
            _ if std::mem::take(&mut is_escaped) => {}
            (None | Some('"'), '\\') => is_escaped = true,
            (None, '\'' | '"') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            (None, '#') if at == start => return (words, &command[at + 1..]),
            (None, ' ') => {
                words.extend((at > start).then(|| &command[start..at]));
                start = at + 1;
            }
            _ => {}
        }
    }
    words.extend((start < command.len()).then(|| &command[start..]));
    (words, "")
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::lines;

    #[test]
    fn a_shell_reads_the_lines_as_the_same_command() {
        let command =
            r#"printf '[%s]' 'a  # b' "c \" d" 'it'\''s here' e#f g\ h  # it's $(not) run; exit 1"#;
        let run = |script: &str| Command::new("sh").args(["-c", script]).output().unwrap();
        assert_eq!(
            run(command).stdout,
            br#"[a  # b][c " d][it's here][e#f][g h]"#
        );
        for width in [0, 20, 40, 70] {
            let broken = lines(command, width);
            assert!(
                broken.len() > 1 && broken.iter().all(|line| line.len() <= width.max(20)),
                "{broken:?}"
            );
            assert_eq!(run(&broken.join("\n")), run(command), "{broken:?}");
        }
    }
}
