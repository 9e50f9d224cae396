//! Numbers and text, to and from the SDK's types.

/// A count as the SDK takes it.
pub(crate) fn signed(count: u32) -> i32 {
    i32::try_from(count).unwrap_or(i32::MAX)
}

/// A count in a reply.
pub(crate) fn unsigned(number: Option<i32>) -> Option<u32> {
    u32::try_from(number?).ok()
}

/// AWS gives an empty string for some fields that are not set.
pub(crate) fn non_empty(text: Option<&str>) -> Option<String> {
    text.filter(|text| !text.is_empty()).map(str::to_owned)
}
