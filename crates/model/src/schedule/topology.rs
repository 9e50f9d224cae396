//! The filters that look at other pods: topology spread, and pod affinity both ways.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Placer;
use super::filter::{Misfit, Site, barring_taint, selects, selects_by_cohort};
use crate::api::{AffinityTerm, PodTemplate, Spread};
use crate::state::{Class, ClassId, ClusterState, Domain, NodeId, Seat, Topology};

/// A count of pods in each domain of one topology.
pub(super) struct Census<'a> {
    pub(super) topology: &'a Topology,
    counts: FxHashMap<Domain, i32>,
}

impl<'a> Census<'a> {
    pub(super) fn new(state: &'a ClusterState, key: &str) -> Option<Census<'a>> {
        Some(Census { topology: state.layout.topology(key)?, counts: FxHashMap::default() })
    }

    /// A count of all the pods of these classes.
    pub(super) fn of_classes<'s: 'a>(placer: &Placer<'s>, key: &str, classes: &[ClassId]) -> Option<Census<'a>> {
        let mut census = Census::new(placer.state, key)?;
        classes.iter().for_each(|class| census.add(placer, *class, |_| true));
        Some(census)
    }

    /// Counts the pods of a class whose seat is of interest.
    pub(super) fn add(&mut self, placer: &Placer, class: ClassId, mut counts: impl FnMut(Seat) -> bool) {
        placer.each_seat(class, |seat, weight| {
            if let Some(domain) = self.topology.domain(seat.node).filter(|_| counts(seat)) {
                *self.counts.entry(domain).or_default() += weight;
            }
        });
    }

    /// The count in the site's domain, or `None` if the node lacks the label.
    pub(super) fn at(&self, site: Site) -> Option<i32> {
        let domain = site.id.map_or_else(|| self.topology.domain_of_new(site.node), |id| self.topology.domain(id))?;
        Some(self.of(domain))
    }

    pub(super) fn total(&self) -> i32 {
        self.counts.values().sum()
    }

    fn of(&self, domain: Domain) -> i32 {
        self.counts.get(&domain).copied().unwrap_or(0)
    }
}

/// Where the pods that matter to one pod are.
#[derive(Default)]
pub(super) struct Neighbours<'a> {
    /// With the most pods that a domain may already hold.
    spread: Vec<(&'a Spread, Census<'a>, i32)>,
    wanted: Vec<(&'a AffinityTerm, Census<'a>)>,
    /// No pod matches its affinity, but it does so itself, so it may start the group anywhere.
    founds_group: bool,
    shunned: Vec<(&'a AffinityTerm, Census<'a>)>,
    repelled: Vec<(ClassId, Census<'a>)>,
}

impl<'a> Neighbours<'a> {
    pub(super) fn new<'s: 'a>(placer: &Placer<'s>, class: &'a Class, lifted: Option<NodeId>) -> Neighbours<'a> {
        let (state, template): (&'a ClusterState, &'a PodTemplate) = (placer.state, &class.template);
        let (mut found, ties) = (Neighbours::default(), state.ties(class));
        for (spread, counted) in template.spread.iter().zip(&ties.spread).filter(|(it, _)| it.required) {
            let Some(mut census) = Census::new(state, &spread.topology_key) else { continue };
            let mut eligible = Eligibility::new(placer, class, spread, lifted);
            for class in counted {
                census.add(placer, *class, |seat| !seat.terminating && eligible.has(seat.node));
            }
            let counts_itself = spread.selector.as_ref().is_some_and(|selector| selector.matches(&template.labels));
            let most = eligible.fewest(&census).saturating_add(spread.max_skew) - i32::from(counts_itself);
            found.spread.push((spread, census, most));
        }
        if !template.affinity.is_empty() {
            let with_census =
                |term: &'a AffinityTerm| Some((term, Census::of_classes(placer, &term.topology_key, &ties.wanted)?));
            found.wanted = template.affinity.iter().filter_map(with_census).collect();
            found.founds_group =
                state.meets_affinity(template, template) && found.wanted.iter().all(|(_, census)| census.total() == 0);
        }
        for (term, selected) in template.anti_affinity.iter().zip(&ties.shunned) {
            found.shunned.extend(Census::of_classes(placer, &term.topology_key, selected).map(|it| (term, it)));
        }
        for (class, key) in &ties.repelling {
            found.repelled.extend(Census::of_classes(placer, key, &[*class]).map(|it| (*class, it)));
        }
        found
    }

    pub(super) fn admit(&self, site: Site) -> Result<(), Misfit<'a>> {
        for (spread, census, most) in &self.spread {
            if census.at(site).ok_or(Misfit::NoTopologyLabel(&spread.topology_key))? > *most {
                return Err(Misfit::Spread(spread));
            }
        }
        for (term, census) in &self.wanted {
            if census.at(site).ok_or(Misfit::NoTopologyLabel(&term.topology_key))? <= 0 && !self.founds_group {
                return Err(Misfit::Affinity(term));
            }
        }
        let occupied = |census: &Census| census.at(site).is_some_and(|count| count > 0);
        if let Some((term, _)) = self.shunned.iter().find(|(_, census)| occupied(census)) {
            return Err(Misfit::AntiAffinity(term));
        }
        match self.repelled.iter().find(|(_, census)| occupied(census)) {
            Some((by, census)) => Err(Misfit::Repelled { by: *by, key: &census.topology.key }),
            None => Ok(()),
        }
    }
}

/// Which nodes a spread constraint takes into account.
struct Eligibility<'p, 'a> {
    placer: &'p Placer<'a>,
    class: &'p Class,
    spread: &'p Spread,
    lifted: Option<NodeId>,
    topologies: Vec<&'a Topology>,
    selects_by_cohort: bool,
    by_cohort: Vec<Option<bool>>,
}

impl<'p, 'a> Eligibility<'p, 'a> {
    fn new(placer: &'p Placer<'a>, class: &'p Class, spread: &'p Spread, lifted: Option<NodeId>) -> Self {
        let layout = &placer.state.layout;
        let required = class.template.spread.iter().filter(|it| it.required);
        Eligibility {
            placer,
            class,
            spread,
            lifted,
            topologies: required.filter_map(|it| layout.topology(&it.topology_key)).collect(),
            selects_by_cohort: spread.ignores_node_affinity || selects_by_cohort(placer.state, &class.template),
            by_cohort: vec![None; layout.cohorts().len()],
        }
    }

    /// False if none of the nodes in this one's cohort counts, cordons aside.
    fn has_cohort_of(&mut self, id: NodeId) -> bool {
        let (state, template, spread) = (self.placer.state, &self.class.template, self.spread);
        let Some(place) = state.layout.place(id) else { return false };
        *self.by_cohort[place.cohort].get_or_insert_with(|| {
            state.node(id).is_some_and(|node| {
                (spread.ignores_node_affinity || !self.selects_by_cohort || selects(template, node))
                    && (!spread.honours_taints || barring_taint(template, node).is_none())
            })
        })
    }

    fn minds_cordons(&self) -> bool {
        self.spread.honours_taints && !self.class.tolerates_cordon
    }

    fn has(&mut self, id: NodeId) -> bool {
        let site = || self.placer.site(id);
        (!self.minds_cordons() || self.lifted == Some(id) || site().is_some_and(|it| !it.cordoned))
            && (self.selects_by_cohort || site().is_some_and(|it| selects(&self.class.template, it.node)))
            && self.topologies.iter().all(|topology| topology.domain(id).is_some())
            && self.has_cohort_of(id)
    }

    /// The global minimum. An empty domain settles it, so this seldom looks at more nodes than there are pods.
    fn fewest(&mut self, census: &Census) -> i32 {
        let layout = &self.placer.state.layout;
        let nodes_of_interest = if layout.is_shared(&census.topology.key) { 1 } else { usize::MAX };
        let skips_cordoned = self.minds_cordons();
        let cohorts = layout.cohorts().iter().filter(|it| !(skips_cordoned && it.likeness.cordoned));
        let (lifted, counts_domains) = (self.lifted, self.spread.min_domains.is_some());
        let (mut fewest, mut domains) = (i32::MAX, FxHashSet::default());
        for members in cohorts.map(|it| it.tree.members()).chain([lifted.as_slice()]) {
            if !members.first().is_some_and(|id| self.has_cohort_of(*id)) {
                continue;
            }
            let eligible = members.iter().filter(|id| self.has(**id)).take(nodes_of_interest);
            for domain in eligible.filter_map(|id| census.topology.domain(*id)) {
                fewest = fewest.min(census.of(domain));
                if fewest <= 0 {
                    return 0;
                }
                if counts_domains {
                    domains.insert(domain);
                }
            }
        }
        if fewest == i32::MAX || (domains.len() as i32) < self.spread.min_domains.unwrap_or(0) { 0 } else { fewest }
    }
}
