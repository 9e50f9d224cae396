//! Finds the tab behind a YAML syntax error, which the parser may report a line early or under another name.

use granit_parser::ErrorKind;

/// The offset of the tab that caused an error at the offset `at`, if one did.
pub fn culprit(yaml: &str, at: usize, kind: &ErrorKind) -> Option<usize> {
    let line_start = yaml.get(..at)?.rfind('\n').map_or(0, |end| end + 1);
    let indentation = yaml[line_start..].split(|c| !matches!(c, ' ' | '\t')).next()?;
    let is_about_a_tab = matches!(
        kind,
        ErrorKind::TabNotAllowed
            | ErrorKind::TabInBlockIndentation
            | ErrorKind::TabInIndentation
            | ErrorKind::TabInPlainScalar
    );
    let next = || yaml[at..].find('\t').map_or(at, |tab| at + tab);
    is_about_a_tab.then(|| indentation.find('\t').map_or_else(next, |tab| line_start + tab))
}
