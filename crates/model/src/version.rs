//! Kubernetes' rules for a kubelet's version.

/// How a kubelet's version stands to the control plane's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Skew {
    Allowed,
    Ahead,
    /// It trails by more than this many minor versions.
    Behind(u32),
}

/// The 34 of `1.34` or `v1.34.2`.
pub fn minor_of(version: &str) -> Option<u32> {
    version
        .split('.')
        .nth(1)?
        .trim_end_matches('+')
        .parse()
        .ok()
}

/// A version that cannot be read is allowed.
pub fn skew(kubelet: &str, control_plane: &str) -> Skew {
    let (Some(kubelet), Some(control_plane)) = (minor_of(kubelet), minor_of(control_plane)) else {
        return Skew::Allowed;
    };
    let most = if kubelet < 25 { 2 } else { 3 };
    match control_plane.checked_sub(kubelet) {
        None => Skew::Ahead,
        Some(gap) if gap > most => Skew::Behind(most),
        Some(_) => Skew::Allowed,
    }
}

#[cfg(test)]
mod tests {
    use super::{Skew, skew};

    #[test]
    fn a_kubelet_may_trail_but_never_lead() {
        assert_eq!(skew("1.34", "1.34"), Skew::Allowed);
        assert_eq!(skew("1.31", "v1.34.2"), Skew::Allowed);
        assert_eq!(skew("1.30", "1.34"), Skew::Behind(3));
        assert_eq!(skew("1.24", "1.27"), Skew::Behind(2));
        assert_eq!(skew("1.10", "1.9"), Skew::Ahead);
    }
}
