//! What kubectl prints on standard error, and so ends up in a file after `2>&1` or a copy from the terminal.

use std::borrow::Cow;

/// Whether a line starts as a warning or a log line, after which the output is still whole.
pub fn is_warning(line: &str) -> bool {
    // klog's lines start with a level and the date: `W0131 09:30:00.000000`.
    let is_log = matches!(
        line.as_bytes(),
        [
            b'I' | b'W' | b'E',
            b'0' | b'1',
            b'0'..=b'9',
            b'0'..=b'3',
            b'0'..=b'9',
            b' ',
            ..
        ]
    );
    let starts = [
        "Warning:",
        "WARNING:",
        "warning:",
        "No resources found",
        "Flag --",
        "Cluster info dumped to",
    ];
    is_log || starts.iter().any(|start| line.starts_with(start))
}

/// Whether a line starts as an error, after which objects may be missing.
pub fn is_error(line: &str) -> bool {
    let starts = [
        "Error from server",
        "error: ",
        "Unable to connect to the server",
        "The connection to the server",
    ];
    starts.iter().any(|start| line.starts_with(start))
}

/// The text with some lines left empty, so that the others keep their numbers.
pub fn blanked(text: &str, is_unwanted: fn(&str) -> bool) -> Cow<'_, str> {
    if !text.lines().any(is_unwanted) {
        return Cow::Borrowed(text);
    }
    text.split_inclusive('\n')
        .map(|line| if is_unwanted(line) { "\n" } else { line })
        .collect()
}
