//! Jobs in lanes: each lane opens at its own time, runs one job at a time, and rests between two.
//!
//! The best packing is hard to find, so this finds the earliest time that counting does not rule out.

pub(super) struct Lanes {
    /// When lanes open, and how many then, earliest first.
    openings: Vec<(u64, usize)>,
    /// At `n`, what the `n` shortest jobs take together, each with the rest that follows it.
    sums: Vec<u64>,
    rest: u64,
}

impl Lanes {
    pub(super) fn new(mut openings: Vec<u64>, mut jobs: Vec<u64>, rest: u64) -> Lanes {
        openings.sort_unstable();
        jobs.sort_unstable();
        let mut sums = vec![0];
        jobs.iter()
            .for_each(|job| sums.push(sums[sums.len() - 1] + job + rest));
        Lanes {
            openings: openings
                .chunk_by(|a, b| a == b)
                .map(|items| (items[0], items.len()))
                .collect(),
            sums,
            rest,
        }
    }

    /// The earliest that the first, second and each later job can start: a lane's next job follows its earlier ones,
    /// which are no shorter than the shortest of all.
    pub(super) fn starts(&self) -> Vec<u64> {
        let jobs = self.sums.len() - 1;
        let mut starts = Vec::new();
        for (opens, lanes) in &self.openings {
            let each = self
                .sums
                .iter()
                .flat_map(|before| std::iter::repeat_n(opens + before, *lanes));
            starts.extend(each.take(jobs));
        }
        starts.sort_unstable();
        starts.resize(jobs, 0);
        starts
    }

    /// The earliest that any `jobs` of them can be finished. The shortest ones stand in for them.
    pub(crate) fn finish_of(&self, jobs: usize) -> u64 {
        let sums = &self.sums[..self.sums.len().min(jobs + 1)];
        let (Some((first, _)), [_, .., all]) = (self.openings.first(), sums) else {
            return 0;
        };
        let mut too_soon = *first;
        let mut enough = first + all - self.rest;
        while too_soon < enough {
            let middle = too_soon.midpoint(enough);
            if self.may_fit(sums, middle) {
                enough = middle
            } else {
                too_soon = middle + 1
            }
        }
        enough
    }

    /// False only if these jobs cannot be finished by `end`.
    fn may_fit(&self, sums: &[u64], end: u64) -> bool {
        // A lane's last job needs no rest, so the lane is credited with one.
        let rooms = self
            .openings
            .iter()
            .map(|(opens, lanes)| ((end + self.rest).saturating_sub(*opens), *lanes));
        let rooms: Vec<_> = rooms.collect();
        // If all fit, so do the longer ones alone.
        let is_longer =
            |at: &usize| *at == 0 || sums[at + 1] - sums[*at] > sums[*at] - sums[at - 1];
        (0..sums.len() - 1)
            .filter(is_longer)
            .all(|shorter| may_hold(&rooms, &sums[shorter..]))
    }
}

/// Whether lanes with this much room, the roomiest first, may hold the jobs that these running sums stand for.
fn may_hold(rooms: &[(u64, usize)], sums: &[u64]) -> bool {
    let jobs = sums.len() - 1;
    let shortest = |count: usize| sums[count] - sums[0];
    let most_in = |room: u64| sums.partition_point(|sum| sum - sums[0] <= room) - 1;
    let usable = || rooms.iter().filter(|(room, _)| most_in(*room) > 0);
    let places = |cap: usize| {
        usable()
            .map(|(room, lanes)| most_in(*room).min(cap) * lanes)
            .sum::<usize>()
    };
    let roomiest = |mut count: usize| {
        let take = |(room, lanes): &(u64, usize)| {
            let taken = count.min(*lanes);
            count -= taken;
            room * taken as u64
        };
        usable().map(take).sum::<u64>()
    };
    // There must be a place for each job, and room for their sum.
    if places(usize::MAX) < jobs || roomiest(usize::MAX) < shortest(jobs) {
        return false;
    }
    // So many lanes must hold the most jobs that any can, and must have room for those.
    let most = rooms.first().map_or(1, |(room, _)| most_in(*room));
    let full = jobs.saturating_sub(places(most - 1));
    full * most <= jobs && shortest(full * most) <= roomiest(full)
}

#[cfg(test)]
mod tests {
    use super::Lanes;

    /// The best packing, by trying all.
    fn best(free_at: &mut [u64], jobs: &[u64], rest: u64) -> u64 {
        let Some((job, others)) = jobs.split_first() else {
            return 0;
        };
        let ends = (0..free_at.len()).map(|lane| {
            let end = free_at[lane] + job;
            free_at[lane] += job + rest;
            let later = best(free_at, others, rest);
            free_at[lane] -= job + rest;
            end.max(later)
        });
        ends.min().unwrap()
    }

    #[test]
    fn no_packing_beats_the_bound_and_most_meet_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut met = 0;
        for _ in 0..2000 {
            let mut openings: Vec<_> = (0..random.usize(1..4))
                .map(|_| random.u64(0..4) * 20)
                .collect();
            let jobs: Vec<_> = (0..random.usize(1..8))
                .map(|_| random.u64(0..6) * 9)
                .collect();
            let rest = random.u64(0..30);
            let bound = Lanes::new(openings.clone(), jobs.clone(), rest).finish_of(jobs.len());
            let best = best(&mut openings, &jobs, rest);
            assert!(
                bound <= best,
                "{bound} > {best}: {openings:?} {jobs:?} {rest}"
            );
            met += u32::from(bound == best);
        }
        assert!(met > 1000, "{met}");
    }

    #[test]
    fn a_late_lane_takes_its_share_of_the_starts() {
        assert_eq!(
            Lanes::new(vec![0, 25], vec![10, 30, 5, 30], 5).starts(),
            [0, 10, 25, 25]
        );
    }
}
