//! Turns outside text into GitHub Markdown that shows it and does nothing else.

use crate::words::{clip, harmless};

const CODE_LENGTH: usize = 253;
const PROSE_LENGTH: usize = 600;
const COMMAND_LENGTH: usize = 2000;

/// Inline code, which is safe in a table cell too. GitHub makes no mentions or links inside it.
pub(super) fn code(text: &str) -> String {
    let text = clip(&harmless(text), CODE_LENGTH);
    if !text.trim().is_empty() && !text.contains(['`', '|', '\\', '<']) {
        return format!("`{text}`");
    }
    // Backticks have no escapes, and renderers disagree on `\|` between them.
    let entity = |c: char| {
        if c.is_ascii_punctuation() {
            format!("&#{};", u32::from(c))
        } else {
            c.to_string()
        }
    };
    format!(
        "<code>{}</code>",
        text.chars().map(entity).collect::<String>()
    )
}

/// A sentence, safe at the start of a line or in a table cell.
pub(super) fn prose(text: &str) -> String {
    let text = clip(&harmless(text), PROSE_LENGTH);
    let words = text.split_whitespace().enumerate();
    words
        .map(|(index, each)| word(each, index == 0))
        .collect::<Vec<_>>()
        .join(" ")
}

fn word(word: &str, starts_line: bool) -> String {
    // GitHub finds mentions and links after it has resolved escapes, so only code stops them.
    let lower = word.to_ascii_lowercase();
    if ["@", "#", "://", "www.", "gh-"]
        .iter()
        .any(|link| lower.contains(link))
    {
        return code(word);
    }
    let may_open_block = starts_line && !word.starts_with(char::is_alphabetic);
    let mut escaped = String::new();
    for c in word.chars() {
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '|' | '\\' => escaped.push_str(&format!("&#{};", u32::from(c))),
            '`' | '*' | '_' | '[' | ']' | '~' | '$' => escaped.extend(['\\', c]),
            _ if may_open_block && c.is_ascii_punctuation() => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// A block of commands, one a line, in a fence longer than any run of backticks in them.
pub(super) fn commands(commands: &[&str]) -> String {
    // Half a command must never be pasted.
    let whole = |command: &&str| match harmless(command) {
        command if command.len() <= COMMAND_LENGTH => command,
        _ => "# This command is too long to show; -o json has it.".to_owned(),
    };
    let body = commands.iter().map(whole).collect::<Vec<_>>().join("\n");
    let longest_run = body.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}sh\n{body}\n{fence}")
}
