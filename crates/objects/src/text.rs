//! Bytes to text, for files as editors and shells really save them.

use std::borrow::Cow;

/// A file that is neither UTF-8 nor UTF-16.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the file is not valid {encoding} text at line {line}, column {column}; save it as UTF-8")]
pub struct TextError {
    /// The encoding that the file starts out in.
    pub encoding: &'static str,
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
}

impl TextError {
    fn after(good: &str, encoding: &'static str) -> TextError {
        let (line, column) = position(good, good.len());
        TextError { encoding, line, column }
    }
}

/// Reads UTF-8, or UTF-16 of either byte order, with or without a byte order mark. Lines end in LF or CRLF
/// afterwards, and UTF-8 whose lines already do is not copied.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, TextError> {
    let text = match bytes {
        [0xEF, 0xBB, 0xBF, rest @ ..] => utf8(rest),
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        // JSON and YAML start with an ASCII character, so UTF-16 has a zero byte there.
        [1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes),
        _ => utf8(bytes),
    }?;
    let has_lone_return = text.match_indices('\r').any(|(at, _)| text.as_bytes().get(at + 1) != Some(&b'\n'));
    Ok(if has_lone_return { Cow::Owned(text.replace("\r\n", "\n").replace('\r', "\n")) } else { text })
}

fn utf8(bytes: &[u8]) -> Result<Cow<'_, str>, TextError> {
    std::str::from_utf8(bytes)
        .map(Cow::Borrowed)
        .map_err(|error| TextError::after(&String::from_utf8_lossy(&bytes[..error.valid_up_to()]), "UTF-8"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Cow<'_, str>, TextError> {
    let (pairs, odd) = bytes.as_chunks::<2>();
    let mut text = String::with_capacity(pairs.len());
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        match character {
            // NUL is no text: this is UTF-32 or a binary file.
            Ok('\0') | Err(_) => return Err(TextError::after(&text, "UTF-16")),
            Ok(character) => text.push(character),
        }
    }
    if odd.is_empty() { Ok(Cow::Owned(text)) } else { Err(TextError::after(&text, "UTF-16")) }
}

/// The line and column of a byte offset, both from 1.
pub(crate) fn position(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..text.floor_char_boundary(offset)];
    let line_start = before.rfind('\n').map_or(0, |at| at + 1);
    (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "name: año 🐎\r\n";

    #[test]
    fn utf8_is_borrowed_with_or_without_a_mark() {
        for text in [TEXT.to_owned(), format!("\u{feff}{TEXT}")] {
            assert!(matches!(decode(text.as_bytes()), Ok(Cow::Borrowed(TEXT))));
        }
        assert_eq!(decode(b"").unwrap(), "");
    }

    #[test]
    fn utf16_is_read_in_both_orders_with_or_without_a_mark() {
        for text in [TEXT.to_owned(), format!("\u{feff}{TEXT}")] {
            for order in [u16::to_le_bytes, u16::to_be_bytes] {
                let bytes: Vec<u8> = text.encode_utf16().flat_map(order).collect();
                assert_eq!(decode(&bytes).unwrap(), TEXT);
            }
        }
    }

    #[test]
    fn a_lone_carriage_return_ends_a_line() {
        assert_eq!(decode(b"a\rb\r\nc\nd\r").unwrap(), "a\nb\nc\nd\n");
    }

    #[test]
    fn a_bad_byte_is_located() {
        assert_eq!(decode(b"a: 1\nb: a\xF1o"), Err(TextError { encoding: "UTF-8", line: 2, column: 5 }));
        assert_eq!(decode(b"a\0b\0c"), Err(TextError { encoding: "UTF-16", line: 1, column: 3 }));
        assert!(decode(b"\xFF\xFE\0\0a\0\0\0").is_err());
    }
}
