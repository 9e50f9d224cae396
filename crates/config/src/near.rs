//! Which known name a mistyped one was meant to be.

/// The name without case or separators, so that `instance_types` is `instanceTypes`.
pub fn folded(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The first of the closest candidates, if it is close enough to be a slip of the hand.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = folded(name);
    if name.is_empty() || name.len() > 64 {
        return None;
    }
    let tolerance = (name.len() / 3).clamp(1, 3);
    candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&name, &folded(candidate)), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// "did you mean `x`?" if there is a near name, or else the fallback.
pub fn suggest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>, fallback: impl Into<String>) -> String {
    nearest(name, candidates).map_or_else(|| fallback.into(), |near| format!("did you mean `{near}`?"))
}
