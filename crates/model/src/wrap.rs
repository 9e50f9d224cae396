//! Breaks text into lines that fit a terminal.

use textwrap::core::Word;
pub use textwrap::core::display_width as columns;
use textwrap::wrap_algorithms::wrap_first_fit;

/// The columns that all text for people fits in.
pub const WIDTH: usize = 80;

/// Breaks at spaces only, so that a name can be copied whole. So can `a command`, if a line can hold it.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let words = Vec::from_iter(text.split(' ').filter(|word| !word.is_empty()));
    let mut pieces = Vec::new();
    let mut rest = &words[..];
    while let Some(first) = rest.first() {
        let is_quote = |word: &&str| word.matches('`').count() % 2 == 1;
        let end = is_quote(first)
            .then(|| rest[1..].iter().take(width).position(is_quote))
            .flatten();
        let taken = end
            .map(|at| at + 2)
            .filter(|count| columns(&rest[..*count].join(" ")) <= width)
            .unwrap_or(1);
        pieces.push(rest[..taken].join(" "));
        rest = &rest[taken..];
    }
    pack(pieces.iter().map(String::as_str), width)
}

/// Puts as many pieces on each line as fit, with a space between two.
pub fn pack<'a>(pieces: impl IntoIterator<Item = &'a str>, width: usize) -> Vec<String> {
    let word = |piece| Word {
        word: piece,
        whitespace: " ",
        penalty: "",
        width: columns(piece),
    };
    let words = Vec::from_iter(pieces.into_iter().map(word));
    let lines = wrap_first_fit(&words, &[width as f64])
        .into_iter()
        .filter(|line| !line.is_empty());
    lines
        .map(|line| Vec::from_iter(line.iter().map(|piece| piece.word)).join(" "))
        .collect()
}

/// The text wrapped to follow `lead` columns, with its later lines indented by `hang`.
pub fn fill(text: &str, lead: usize, hang: usize) -> String {
    wrap(text, WIDTH.saturating_sub(lead)).join(&format!("\n{}", " ".repeat(hang)))
}

#[cfg(test)]
mod tests {
    use super::wrap;

    #[test]
    fn names_and_commands_stay_whole() {
        assert_eq!(
            wrap("see ip-10-0-1-2.internal now", 10),
            ["see", "ip-10-0-1-2.internal", "now"]
        );
        assert_eq!(
            wrap("please run `aws sso login`, then go", 20),
            ["please run", "`aws sso login`,", "then go"]
        );
        assert_eq!(
            wrap("`too long to keep` a `b", 10),
            ["`too long", "to", "keep` a `b"]
        );
    }

    #[test]
    fn a_wide_character_takes_two_columns_and_an_accent_none() {
        assert_eq!(wrap("日本語 の ノード", 10), ["日本語 の", "ノード"]);
        assert_eq!(wrap("an\u{303}o an\u{303}o", 7).len(), 1);
    }
}
