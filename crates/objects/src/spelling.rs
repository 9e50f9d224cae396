//! Which known name a mistyped one was meant to be.

/// No longer name is compared, as the cost grows with the square.
const LONGEST: usize = 48;

/// The name without case or separators, so that `instance_types` is `instanceTypes`.
pub fn folded(name: &str) -> String {
    name.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// Whether `written` is `meant` with another case or separator, or with one letter lost, added, changed or moved.
/// That is close enough to refuse a name that might also be a new one.
pub fn is_typo(written: &str, meant: &str) -> bool {
    let bare = |name| {
        str::bytes(name)
            .filter(|byte| !b"_- ".contains(byte))
            .map(|byte| byte.to_ascii_lowercase())
    };
    // Short names are one letter from too many others.
    written != meant
        && (meant.len() > 3 && is_one_edit(written, meant) || bare(written).eq(bare(meant)))
}

/// This runs for each field that a dump has and remuda skips, so the cheap tests come first.
pub(crate) fn is_one_edit(a: &str, b: &str) -> bool {
    let shares_an_end =
        a.bytes().next() == b.bytes().next() || a.bytes().next_back() == b.bytes().next_back();
    a.len().abs_diff(b.len()) <= 1
        && shares_an_end
        && may_be_within(1, letters(a), b)
        && strsim::osa_distance(a, b) <= 1
}

/// The first of the closest candidates, if it is close enough to suggest.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = folded(&name[..name.floor_char_boundary(4 * LONGEST)]);
    if name.is_empty() || name.len() > LONGEST {
        return None;
    }
    let edits = (name.len() / 3).clamp(1, 3);
    let own_letters = letters(&name);
    candidates
        .into_iter()
        .filter(|candidate| {
            candidate.len() <= 2 * LONGEST && may_be_within(edits, own_letters, candidate)
        })
        .map(|candidate| (strsim::osa_distance(&name, &folded(candidate)), candidate))
        .filter(|(distance, _)| *distance <= edits)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// "did you mean `x`?" if there is a near name, or else the fallback.
pub fn suggest<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    fallback: impl Into<String>,
) -> String {
    nearest(name, candidates)
        .map_or_else(|| fallback.into(), |near| format!("did you mean `{near}`?"))
}

/// An edit adds at most one letter and removes one, which rules most candidates out at little cost.
fn may_be_within(edits: usize, own_letters: u64, candidate: &str) -> bool {
    (letters(candidate) ^ own_letters).count_ones() as usize <= 2 * edits
}

/// A bit for each digit and each letter of the alphabet that a name has.
fn letters(name: &str) -> u64 {
    name.chars()
        .filter_map(|c| c.to_digit(36))
        .fold(0, |bits, letter| bits | 1 << letter)
}

#[cfg(test)]
mod tests {
    use super::is_typo;

    #[test]
    fn a_typo_is_one_edit_or_another_style() {
        let one_edit = [
            "nodeNme",
            "nodeNames",
            "nodeNam",
            "nodeNane",
            "ndoeName",
            "ondeName",
            "modeName",
        ];
        for written in one_edit
            .into_iter()
            .chain(["node_name", "NODENAME", "nodeName "])
        {
            assert!(is_typo(written, "nodeName"), "{written}");
        }
        for (written, meant) in [
            ("nodeName", "nodeName"),
            ("hostName", "nodeName"),
            ("", "name"),
            ("gid", "uid"),
        ] {
            assert!(!is_typo(written, meant), "{written}");
        }
    }
}
