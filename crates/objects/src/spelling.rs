//! Tells a misspelt name from one that is only unknown.

/// Whether `written` is `meant` with another case or separator, or with one letter lost, added, changed or moved.
pub fn is_slip(written: &str, meant: &str) -> bool {
    let (a, b) = (written.as_bytes(), meant.as_bytes());
    let letters = |text| <[u8]>::iter(text).filter(|it| !b"_- ".contains(it)).map(u8::to_ascii_lowercase);
    // Short names are one letter from too many others.
    a != b && (b.len() > 3 && is_one_edit(a, b) || letters(a).eq(letters(b)))
}

/// This runs for each field that a dump has and remuda skips, so it allocates nothing.
pub(crate) fn is_one_edit(a: &[u8], b: &[u8]) -> bool {
    if a.len().abs_diff(b.len()) > 1 {
        return false;
    }
    let shared = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let (a, b) = (&a[shared..], &b[shared..]);
    let is_swap = matches!((a, b), ([w, x, a @ ..], [y, z, b @ ..]) if (w, x) == (z, y) && a == b);
    is_swap || a.get(1..) == Some(b) || b.get(1..) == Some(a) || a.get(1..) == b.get(1..)
}

#[cfg(test)]
mod tests {
    use super::is_slip;

    #[test]
    fn a_slip_is_one_edit_or_another_style() {
        for written in ["nodeNme", "nodeNames", "nodeNam", "nodeNane", "ndoeName", "node_name", "NODENAME", "nodeName "]
        {
            assert!(is_slip(written, "nodeName"), "{written}");
        }
        for (written, meant) in [("nodeName", "nodeName"), ("hostName", "nodeName"), ("", "name"), ("gid", "uid")] {
            assert!(!is_slip(written, meant), "{written}");
        }
    }
}
