//! Sharing a count between zones.

/// Moves `counts` to sum to `total`: adds to the lowest, or takes from the highest.
/// On a tie the zone with the higher `weight`, and then the earlier one, ends up with more.
pub fn level<W: Ord>(counts: &mut [u32], total: u32, weight: impl Fn(usize) -> W) {
    let rank = |counts: &[u32], zone: usize| (counts[zone], std::cmp::Reverse(weight(zone)), zone);
    let zones = counts.len() as u64;
    let mut sum = counts.iter().copied().map(u64::from).sum::<u64>();
    if sum == 0 && zones > 0 {
        counts.fill((u64::from(total) / zones) as u32);
        sum = u64::from(counts[0]) * zones;
    }
    for _ in sum..u64::from(total) {
        if let Some(lowest) = (0..counts.len()).min_by_key(|zone| rank(counts, *zone)) {
            counts[lowest] += 1;
        }
    }
    for _ in u64::from(total)..sum {
        if let Some(highest) = (0..counts.len()).max_by_key(|zone| rank(counts, *zone)) {
            counts[highest] -= 1;
        }
    }
}

/// Orders items so that taking any number from the front leaves their zones as even as can be.
/// Within a zone the order stays.
pub(crate) fn fullest_zone_first<'z, T>(items: &mut [T], zone_of: impl Fn(&T) -> &'z str) {
    let mut left: std::collections::BTreeMap<&str, u32> = Default::default();
    items
        .iter()
        .for_each(|item| *left.entry(zone_of(item)).or_default() += 1);
    items.sort_by_cached_key(|item| {
        let count = left.entry(zone_of(item)).or_default();
        *count = count.saturating_sub(1);
        std::cmp::Reverse(*count)
    });
}

#[cfg(test)]
mod tests {
    use super::{fullest_zone_first, level};

    #[test]
    fn taking_from_the_front_evens_the_zones_out() {
        let mut nodes = ["a1", "b1", "b2", "b3", "c1", "c2"];
        fullest_zone_first(&mut nodes, |name| &name[..1]);
        assert_eq!(nodes, ["b1", "b2", "c1", "a1", "b3", "c2"]);
    }

    fn levelled(mut counts: Vec<u32>, total: u32, weights: [u32; 3]) -> Vec<u32> {
        level(&mut counts, total, |zone| weights[zone]);
        counts
    }

    #[test]
    fn the_odd_nodes_stay_where_machines_are() {
        assert_eq!(levelled(vec![0, 0, 0], 4, [0, 0, 0]), [2, 1, 1]);
        assert_eq!(levelled(vec![0, 0, 0], 4, [1, 1, 2]), [1, 1, 2]);
    }

    #[test]
    fn an_uneven_pool_is_changed_no_more_than_needed() {
        assert_eq!(levelled(vec![5, 1, 1], 7, [0, 0, 0]), [5, 1, 1]);
        assert_eq!(levelled(vec![5, 1, 1], 8, [0, 0, 0]), [5, 2, 1]);
        assert_eq!(levelled(vec![5, 1, 1], 4, [0, 0, 0]), [2, 1, 1]);
    }
}
