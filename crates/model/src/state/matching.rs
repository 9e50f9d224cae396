//! Finds classes by their labels, and affinity terms by the labels that they select.

use rustc_hash::FxHashMap;

use super::{ClassId, ClusterState};
use crate::api::{AffinityTerm, Labels, Operator, PodTemplate, Selector};

/// The label that the API server gives every namespace.
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

#[derive(Debug, Clone)]
struct ByLabel<T> {
    /// What has to be looked at when no label narrows the search.
    rest: Vec<T>,
    lists: FxHashMap<String, FxHashMap<String, Vec<T>>>,
}

impl<T> Default for ByLabel<T> {
    fn default() -> ByLabel<T> {
        ByLabel {
            rest: Vec::new(),
            lists: FxHashMap::default(),
        }
    }
}

impl<T> ByLabel<T> {
    fn get(&self, (key, value): (&String, &String)) -> &[T] {
        self.lists
            .get(key)
            .and_then(|values| values.get(value))
            .map_or(&[], Vec::as_slice)
    }

    fn list(&mut self, (key, value): (&String, &String)) -> &mut Vec<T> {
        self.lists
            .entry(key.clone())
            .or_default()
            .entry(value.clone())
            .or_default()
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Matching {
    classes: FxHashMap<String, ByLabel<ClassId>>,
    affinity: Terms,
    anti_affinity: Terms,
}

/// Required terms, each as a class and a position in its list.
#[derive(Debug, Clone, Default)]
struct Terms {
    /// By the namespace that they look in.
    local: FxHashMap<String, ByLabel<(ClassId, usize)>>,
    /// Those that choose namespaces by their labels.
    roaming: ByLabel<(ClassId, usize)>,
}

impl Matching {
    pub(super) fn add(&mut self, id: ClassId, template: &PodTemplate) {
        let index = self.classes.entry(template.namespace.clone()).or_default();
        index.rest.push(id);
        template
            .labels
            .iter()
            .for_each(|pair| index.list(pair).push(id));
        self.affinity
            .add(id, &template.namespace, &template.affinity);
        self.anti_affinity
            .add(id, &template.namespace, &template.anti_affinity);
    }
}

impl Terms {
    fn add(&mut self, id: ClassId, namespace: &String, terms: &[AffinityTerm]) {
        for (position, term) in terms.iter().enumerate() {
            let Some(selector) = &term.selector else {
                continue;
            };
            let file = |index: &mut ByLabel<_>| {
                let rarest = required_pairs(selector).min_by_key(|pair| index.get(*pair).len());
                match rarest {
                    Some(pair) => index.list(pair).push((id, position)),
                    None => index.rest.push((id, position)),
                }
            };
            if term.namespace_selector.is_some() {
                file(&mut self.roaming);
            } else {
                let names = named_namespaces(term, namespace);
                names
                    .iter()
                    .for_each(|name| file(self.local.entry(name.clone()).or_default()));
            }
        }
    }
}

/// The labels that everything which the selector matches must have.
fn required_pairs(selector: &Selector) -> impl Iterator<Item = (&String, &String)> {
    let single = selector.expressions.iter().filter(|requirement| {
        requirement.operator == Operator::In && requirement.values.len() == 1
    });
    selector
        .labels
        .iter()
        .chain(single.map(|requirement| (&requirement.key, &requirement.values[0])))
}

fn named_namespaces<'a>(term: &'a AffinityTerm, own: &'a String) -> &'a [String] {
    if term.namespaces.is_empty() && term.namespace_selector.is_none() {
        std::slice::from_ref(own)
    } else {
        &term.namespaces
    }
}

impl ClusterState {
    /// The classes in a namespace whose labels match.
    pub fn classes_matching<'a>(
        &'a self,
        namespace: &str,
        selector: &'a Selector,
    ) -> impl Iterator<Item = ClassId> + use<'a> {
        let candidates = self
            .matching
            .classes
            .get(namespace)
            .map_or(&[][..], |index| {
                required_pairs(selector)
                    .map(|pair| index.get(pair))
                    .min_by_key(|list| list.len())
                    .unwrap_or(&index.rest)
            });
        candidates
            .iter()
            .copied()
            .filter(|id| selector.matches(&self.class(*id).template.labels))
    }

    /// Every class in a namespace.
    pub fn classes_in(&self, namespace: &str) -> &[ClassId] {
        self.matching
            .classes
            .get(namespace)
            .map_or(&[], |index| &index.rest)
    }

    /// Whether an affinity term of `owner` selects pods like `other`.
    pub(crate) fn term_selects(
        &self,
        owner: &PodTemplate,
        term: &AffinityTerm,
        other: &PodTemplate,
    ) -> bool {
        term.selector
            .as_ref()
            .is_some_and(|selector| selector.matches(&other.labels))
            && self.term_covers(owner, term, &other.namespace)
    }

    /// Calls `visit` once for each class that an affinity term of `owner` selects.
    pub(super) fn each_selected(
        &self,
        owner: &PodTemplate,
        term: &AffinityTerm,
        mut visit: impl FnMut(ClassId),
    ) {
        let Some(selector) = &term.selector else {
            return;
        };
        let look_in = |namespace: &String| {
            self.classes_matching(namespace, selector)
                .for_each(&mut visit)
        };
        match named_namespaces(term, &owner.namespace) {
            names @ [_] if term.namespace_selector.is_none() => names.iter().for_each(look_in),
            _ => self
                .matching
                .classes
                .keys()
                .filter(|name| self.term_covers(owner, term, name))
                .for_each(look_in),
        }
    }

    /// Calls `visit` for each required anti-affinity term that selects pods like `template`, with the term's class.
    pub(super) fn each_anti_affinity_against<'a>(
        &'a self,
        template: &PodTemplate,
        visit: impl FnMut(ClassId, &'a AffinityTerm),
    ) {
        self.each_selecting(
            &self.matching.anti_affinity,
            |owner| &owner.anti_affinity,
            template,
            visit,
        );
    }

    /// The same for required affinity terms.
    pub(super) fn each_attracting<'a>(
        &'a self,
        template: &PodTemplate,
        visit: impl FnMut(ClassId, &'a AffinityTerm),
    ) {
        self.each_selecting(
            &self.matching.affinity,
            |owner| &owner.affinity,
            template,
            visit,
        );
    }

    fn each_selecting<'a>(
        &'a self,
        terms: &Terms,
        list: fn(&PodTemplate) -> &[AffinityTerm],
        template: &PodTemplate,
        mut visit: impl FnMut(ClassId, &'a AffinityTerm),
    ) {
        for index in terms
            .local
            .get(&template.namespace)
            .into_iter()
            .chain([&terms.roaming])
        {
            let labelled = template
                .labels
                .iter()
                .take_while(|_| !index.lists.is_empty());
            for (class, position) in labelled.flat_map(|pair| index.get(pair)).chain(&index.rest) {
                let owner = &self.class(*class).template;
                if self.term_selects(owner, &list(owner)[*position], template) {
                    visit(*class, &list(owner)[*position]);
                }
            }
        }
    }

    fn term_covers(&self, owner: &PodTemplate, term: &AffinityTerm, namespace: &String) -> bool {
        named_namespaces(term, &owner.namespace).contains(namespace)
            || term.namespace_selector.as_ref().is_some_and(|selector| {
                match self.namespaces.get(namespace) {
                    Some(known) => selector.matches(&known.labels),
                    None => selector.matches(&Labels::from([(
                        NAMESPACE_NAME.to_owned(),
                        namespace.clone(),
                    )])),
                }
            })
    }
}
