//! URL and form encoding.

/// Escapes text for a query string or a form.
pub(crate) fn escape(text: &str) -> String {
    let escape_byte = |byte: u8| match byte {
        b'-' | b'.' | b'_' | b'~' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(escape_byte).collect()
}

/// Writes `a=b&c=d`.
pub(crate) fn encode<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let pair = |(key, value)| format!("{}={}", escape(key), escape(value));
    pairs.into_iter().map(pair).collect::<Vec<_>>().join("&")
}

/// Reads `a=b&c=d`.
pub(crate) fn decode(form: &str) -> impl Iterator<Item = (String, String)> {
    form.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        (unescape(key), unescape(value))
    })
}

/// Undoes [`escape`].
pub(crate) fn unescape(text: &str) -> String {
    let mut bytes = Vec::new();
    let mut at = 0;
    while let Some(&byte) = text.as_bytes().get(at) {
        let hex = text
            .get(at + 1..at + 3)
            .and_then(|hex| u8::from_str_radix(hex, 16).ok());
        let (decoded, width) = match (byte, hex) {
            (b'%', Some(decoded)) => (decoded, 3),
            (b'+', _) => (b' ', 1),
            _ => (byte, 1),
        };
        bytes.push(decoded);
        at += width;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_text_survives_a_form() {
        let value = "a+b c&d=e%2F/é";
        let form = super::encode([("Tag.1", value)]) + "&bare&x=1+%";
        let expected = [("Tag.1", value), ("bare", ""), ("x", "1 %")];
        let expected = expected.map(|(key, value)| (key.to_owned(), value.to_owned()));
        assert_eq!(super::decode(&form).collect::<Vec<_>>(), expected);
    }
}
