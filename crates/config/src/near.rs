//! Which known name a mistyped one was meant to be.

/// No longer name is compared, as the cost grows with the square.
const LONGEST: usize = 48;

/// The name without case or separators, so that `instance_types` is `instanceTypes`.
pub fn folded(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The first of the closest candidates, if it is close enough to be a slip of the hand.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = folded(&name[..name.floor_char_boundary(4 * LONGEST)]);
    if name.is_empty() || name.len() > LONGEST {
        return None;
    }
    let (tolerance, own) = ((name.len() / 3).clamp(1, 3), letters(&name));
    // An edit adds at most one letter and removes one, which rules most candidates out at little cost.
    let may_be_near = |candidate: &&str| (letters(candidate) ^ own).count_ones() as usize <= 2 * tolerance;
    candidates
        .into_iter()
        .filter(|candidate| candidate.len() <= 2 * LONGEST)
        .filter(may_be_near)
        .map(|candidate| (strsim::osa_distance(&name, &folded(candidate)), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// A bit for each digit and each letter of the alphabet that a name has.
fn letters(name: &str) -> u64 {
    name.chars().filter_map(|c| c.to_digit(36)).fold(0, |bits, letter| bits | 1 << letter)
}

/// "did you mean `x`?" if there is a near name, or else the fallback.
pub fn suggest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>, fallback: impl Into<String>) -> String {
    nearest(name, candidates).map_or_else(|| fallback.into(), |near| format!("did you mean `{near}`?"))
}
