//! The containers' logs that `kubectl cluster-info dump` prints between its lists.

use std::borrow::Cow;

const START: &str = "\n==== START logs for container ";

/// What a file's log blocks say of it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Logs {
    #[default]
    None,
    Whole,
    /// The last has no end.
    CutShort,
}

/// The text with empty lines in place of the logs, so that the others keep their numbers.
pub(super) fn without_logs<'a>(text: Cow<'a, str>, found: &mut Logs) -> Cow<'a, str> {
    if !text.contains(START) {
        return text;
    }
    let (mut kept, mut rest) = (String::new(), &*text);
    *found = Logs::Whole;
    while let Some((before, block)) = rest.split_once(START) {
        kept.extend([before, "\n"]);
        // A log may lack its last newline, and may quote the markers of other containers.
        let title = block.lines().next().unwrap_or_default();
        let Some((log, after)) = block.split_once(&format!("==== END logs for container {title}"))
        else {
            *found = Logs::CutShort;
            return Cow::Owned(kept);
        };
        kept.extend(log.matches('\n'));
        rest = after;
    }
    Cow::Owned(kept + rest)
}
