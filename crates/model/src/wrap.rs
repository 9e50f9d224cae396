//! Breaks text into lines that fit a terminal.

/// The columns that all text for people fits in.
pub const WIDTH: usize = 80;

/// Breaks at spaces only, so that a name can be copied whole. So can `a command`, if a line can hold it.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let words = Vec::from_iter(text.split(' ').filter(|word| !word.is_empty()));
    let (mut pieces, mut rest) = (Vec::new(), &words[..]);
    while let Some(first) = rest.first() {
        let is_quote = |word: &&str| word.matches('`').count() % 2 == 1;
        let end = is_quote(first).then(|| rest[1..].iter().take(width).position(is_quote)).flatten();
        let taken = end.map(|at| at + 2).filter(|count| columns(&rest[..*count].join(" ")) <= width).unwrap_or(1);
        pieces.push(rest[..taken].join(" "));
        rest = &rest[taken..];
    }
    pack(pieces.iter().map(String::as_str), width)
}

/// Puts as many pieces on each line as fit, with a space between two.
pub fn pack<'a>(pieces: impl IntoIterator<Item = &'a str>, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for piece in pieces {
        match lines.last_mut() {
            Some(line) if columns(line) + 1 + columns(piece) <= width => line.extend([" ", piece]),
            _ => lines.push(piece.to_owned()),
        }
    }
    lines
}

/// The text wrapped to follow `lead` columns, with its later lines indented by `hang`.
pub fn fill(text: &str, lead: usize, hang: usize) -> String {
    wrap(text, WIDTH.saturating_sub(lead)).join(&format!("\n{}", " ".repeat(hang)))
}

/// How wide a line is taken to be.
pub fn columns(text: &str) -> usize {
    text.chars().count()
}

#[cfg(test)]
mod tests {
    use super::wrap;

    #[test]
    fn names_and_commands_stay_whole() {
        assert_eq!(wrap("see ip-10-0-1-2.internal now", 10), ["see", "ip-10-0-1-2.internal", "now"]);
        assert_eq!(wrap("please run `aws sso login`, then go", 20), ["please run", "`aws sso login`,", "then go"]);
        assert_eq!(wrap("`too long to keep` a `b", 10), ["`too long", "to", "keep` a `b"]);
    }
}
