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
