//! Reads another tool's document, and remembers what was read so that the rest can be reported.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};

use remuda_objects::spelling::is_typo;

use remuda_document::limits;
use remuda_document::problem::{Diagnostic, Place, Problems, Severity, listed, path_to, quoted};
use remuda_document::source::Span;
use remuda_document::yaml::{Content, Entry, Node, boolean, weight_of};
use remuda_objects::spelling::nearest;

/// How many keys can be searched in the time that it takes to visit one value.
const KEYS_IN_A_STEP: usize = 32;

/// What has become of a document's fields.
#[derive(Default)]
pub(crate) struct FieldUsage {
    /// The paths that were carried over or reported, with all below them.
    settled: RefCell<HashSet<String>>,
    /// The lists whose items are settled one by one.
    opened: RefCell<HashSet<String>>,
    /// The keys that were looked for in each map, to suggest from.
    sought: RefCell<HashMap<String, BTreeSet<String>>>,
    problems: RefCell<Problems>,
    /// Values that were visited or copied. Past the limit the document reads as empty, so that the work ends.
    spent: Cell<usize>,
}

impl FieldUsage {
    /// One that adds to these problems.
    pub(crate) fn new(problems: Problems) -> FieldUsage {
        FieldUsage {
            problems: problems.into(),
            ..FieldUsage::default()
        }
    }

    /// `None` if the translation went past its limit, and so means nothing.
    pub(crate) fn into_problems(self) -> Option<Problems> {
        self.affords(0).then(|| self.problems.into_inner())
    }

    fn affords(&self, values: usize) -> bool {
        self.spent.update(|spent| spent.saturating_add(values));
        self.spent.get() <= limits::TRANSLATED
    }
}

/// A value in the document.
#[derive(Clone)]
pub(crate) struct Cursor<'a> {
    pub node: &'a Node,
    /// Its key, or the value itself in a list.
    pub key_span: Span,
    path: String,
    ledger: &'a FieldUsage,
}

impl<'a> Cursor<'a> {
    /// The top of a document.
    pub(crate) fn root(node: &'a Node, ledger: &'a FieldUsage) -> Cursor<'a> {
        Cursor {
            node,
            key_span: node.span,
            path: String::new(),
            ledger,
        }
    }

    /// What is at a dotted path, whatever the case of its keys, unless it is null or an empty string.
    pub(crate) fn peek(&self, path: &str) -> Option<Cursor<'a>> {
        let found = path.split('.').try_fold(self.clone(), |at, key| {
            let entries = at.afford(
                at.own_entries(),
                1 + at.own_entries().len() / KEYS_IN_A_STEP,
            )?;
            self.ledger
                .sought
                .borrow_mut()
                .entry(at.path.clone())
                .or_default()
                .insert(key.to_owned());
            let by_case = || {
                entries
                    .iter()
                    .find(|entry| entry.key.eq_ignore_ascii_case(key))
            };
            Some(at.child(at.node.entry(key).or_else(by_case)?))
        })?;
        found.afford((), found.text().map_or(0, |_| found.node.measure().0))?;
        (!matches!(found.node.content, Content::Null) && found.text() != Some("")).then_some(found)
    }

    /// Like [`Cursor::peek`], and counts it as carried over.
    pub(crate) fn take(&self, path: &str) -> Option<Cursor<'a>> {
        self.peek(path)
            .filter(|cursor| cursor.affords(cursor.node))
            .inspect(Cursor::settle)
    }

    /// Counts a copy of a value, and says whether the translation is still within its limit.
    pub(crate) fn affords(&self, copy: &Node) -> bool {
        self.ledger.affords(0) && self.ledger.affords(copy.measure().0)
    }

    fn afford<T>(&self, what: T, values: usize) -> Option<T> {
        self.ledger.affords(values).then_some(what)
    }

    /// Takes a value as text.
    pub(crate) fn take_text(&self, path: &str) -> Option<Node> {
        self.take(path).map(|cursor| cursor.as_text_node())
    }

    /// Takes a value as a number or a boolean, also if it is in quotes.
    pub(crate) fn take_plain(&self, path: &str) -> Option<Node> {
        self.take(path).map(|cursor| {
            cursor.text().map_or_else(
                || cursor.node.clone(),
                |text| Node::plain(cursor.node.span, text),
            )
        })
    }

    /// Takes a boolean. Any other value stays, to be reported.
    pub(crate) fn take_flag(&self, path: &str) -> Option<bool> {
        let found = self.peek(path)?;
        boolean(found.text()?).inspect(|_| found.settle())
    }

    /// Takes the items of a list as text. A single value is a list of one.
    pub(crate) fn take_texts(&self, path: &str) -> Vec<Node> {
        self.items(path)
            .iter()
            .inspect(|item| item.settle())
            .map(Cursor::as_text_node)
            .collect()
    }

    /// The items of a list that are not null. A single value is a list of one.
    pub(crate) fn items(&self, path: &str) -> Vec<Cursor<'a>> {
        let Some(list) = self.peek(path) else {
            return Vec::new();
        };
        self.ledger.opened.borrow_mut().insert(list.path.clone());
        match list.node.content {
            Content::Scalar { .. } | Content::Broken => vec![list],
            _ => list
                .own_items()
                .filter(|item| !matches!(item.node.content, Content::Null))
                .collect(),
        }
    }

    /// Its entries, if it is a map.
    pub(crate) fn entries(&self) -> Vec<(&'a str, Cursor<'a>)> {
        let entries = self
            .own_entries()
            .iter()
            .map(|entry| (entry.key.as_str(), self.child(entry)));
        entries
            .take_while(|(key, cursor)| {
                self.ledger
                    .affords(weight_of(key) + cursor.text().map_or(0, weight_of))
            })
            .collect()
    }

    /// Its text, if it is a scalar.
    pub(crate) fn text(&self) -> Option<&'a str> {
        self.node.as_text()
    }

    /// Its value, with a scalar as a string.
    pub(crate) fn as_text_node(&self) -> Node {
        self.text().map_or_else(
            || self.node.clone(),
            |text| Node::text(self.node.span, text),
        )
    }

    /// Counts it as carried over or reported.
    pub(crate) fn settle(&self) {
        self.ledger.settled.borrow_mut().insert(self.path.clone());
    }

    /// Warns at its key.
    pub(crate) fn warn(&self, message: impl Into<String>, fix: impl Into<String>) {
        self.ledger.problems.borrow_mut().warning(
            &Place::new(&self.path, self.key_span),
            Diagnostic::new(message, fix),
        );
    }

    /// Reports an error at its key.
    pub(crate) fn refuse(&self, message: impl Into<String>, fix: impl Into<String>) {
        self.ledger.problems.borrow_mut().error(
            &Place::new(&self.path, self.key_span),
            Diagnostic::new(message, fix),
        );
    }

    /// Reports an error at its value, and returns a placeholder for what is needed there.
    pub(crate) fn lacks(
        &self,
        what: &str,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Node {
        self.ledger.problems.borrow_mut().error(
            &Place::new(&self.path, self.node.span),
            Diagnostic::new(message, fix),
        );
        Node::text(self.node.span, format!("<{what}>"))
    }

    /// Reports that it names something which the file does not define.
    pub(crate) fn dangles(&self, diagnostic: Diagnostic) {
        self.ledger
            .problems
            .borrow_mut()
            .dangling(&Place::new(&self.path, self.node.span), diagnostic);
    }

    /// Reports that it is not carried over, under this name.
    pub(crate) fn lose(&self, name: &str, fix: impl Into<String>) {
        self.settle();
        self.warn(format!("{} is not carried over", quoted(name)), fix);
    }

    /// Reports each field below it that is not settled. `advice` gives the fix for a field that it knows.
    pub(crate) fn report_the_rest(&self, advice: fn(&str) -> Option<&'static str>) {
        let name = |field: &Cursor| {
            field.path[self.path.len()..]
                .trim_start_matches('.')
                .to_owned()
        };
        self.refuse_typos(&|field| advice(&name(field)).is_some());
        let mut rest = Vec::new();
        self.collect_unsettled(None, &mut rest);
        let (idle, lost): (Vec<_>, Vec<_>) =
            rest.into_iter().partition(|(field, _)| field.is_idle());
        for (field, meant) in lost {
            let name = name(&field);
            let fix = advice(&name)
                .map(str::to_owned)
                .or(meant.map(|meant| format!("did you mean `{meant}`?")));
            let usual = || {
                "remuda has no use for it in this group, and new machines go without it".to_owned()
            };
            field.lose(&name, fix.unwrap_or_else(usual));
        }
        if let Some((first, _)) = idle.first() {
            let names = listed(idle.iter().map(|(field, _)| name(field)));
            first.warn(
                format!("off or empty, and not carried over: {names}"),
                "nothing to do, unless one is misspelt",
            );
        }
    }

    /// Refuses each unsettled key below it that is one typo from a field which was looked for and is absent.
    /// Going on without that field would be wrong.
    pub(crate) fn refuse_typos(&self, is_known: &dyn Fn(&Cursor) -> bool) {
        if self.is_settled() {
            return;
        }
        let sought = self.sought();
        let is_absent = |name: &&String| {
            !self
                .own_entries()
                .iter()
                .any(|entry| entry.key.eq_ignore_ascii_case(name))
        };
        let absent = Vec::from_iter(sought.iter().filter(is_absent));
        for (key, field) in self
            .entries()
            .into_iter()
            .filter(|(_, field)| !field.is_settled())
        {
            match absent
                .iter()
                .find(|name| is_typo(key, name))
                .filter(|_| !sought.contains(key) && !is_known(&field))
            {
                Some(_) if self.ledger.problems.borrow().has_error_at(field.key_span) => {}
                Some(meant) => {
                    field.settle();
                    field.refuse(
                        format!("unknown field; did you mean `{meant}`?"),
                        format!("rename it to `{meant}`"),
                    );
                }
                None => field.refuse_typos(is_known),
            }
        }
        if self.ledger.opened.borrow().contains(&self.path) {
            self.own_items()
                .for_each(|item| item.refuse_typos(is_known));
        }
    }

    /// Collects the leaves, each with the key that one on its path may have been meant to be.
    fn collect_unsettled(
        &self,
        meant: Option<String>,
        rest: &mut Vec<(Cursor<'a>, Option<String>)>,
    ) {
        match &self.node.content {
            _ if self.is_settled() => {}
            Content::Map(entries) if !entries.is_empty() => {
                let sought = self.sought();
                for (key, field) in self.entries() {
                    let is_moot = self
                        .ledger
                        .problems
                        .borrow()
                        .is_moot(Severity::Warning, field.key_span);
                    let known = sought
                        .iter()
                        .map(String::as_str)
                        .take_while(|_| !is_moot && rest.len() <= limits::PROBLEMS);
                    let near = nearest(key, known).filter(|near| *near != key);
                    field.collect_unsettled(near.map(str::to_owned).or(meant.clone()), rest);
                }
            }
            Content::List(_) if self.ledger.opened.borrow().contains(&self.path) => {
                self.own_items()
                    .for_each(|item| item.collect_unsettled(None, rest));
            }
            _ => rest.push((self.clone(), meant)),
        }
    }

    /// Whether it was carried over or reported.
    pub(crate) fn is_settled(&self) -> bool {
        self.ledger.settled.borrow().contains(&self.path)
    }

    fn sought(&self) -> BTreeSet<String> {
        self.ledger
            .sought
            .borrow()
            .get(&self.path)
            .cloned()
            .unwrap_or_default()
    }

    fn is_idle(&self) -> bool {
        let is_off = |text: &str| text.is_empty() || boolean(text) == Some(false);
        matches!(self.node.content, Content::Null)
            || self.node.is_empty_collection()
            || self.text().is_some_and(is_off)
    }

    fn child(&self, entry: &'a Entry) -> Cursor<'a> {
        Cursor {
            node: &entry.value,
            key_span: entry.key_span,
            path: path_to(&self.path, &entry.key),
            ledger: self.ledger,
        }
    }

    fn own_entries(&self) -> &'a [Entry] {
        if let Content::Map(entries) = &self.node.content {
            entries
        } else {
            &[]
        }
    }

    /// Its items, if it is a list.
    pub(crate) fn own_items(&self) -> impl Iterator<Item = Cursor<'a>> {
        let items: &'a [Node] = if let Content::List(items) = &self.node.content {
            items
        } else {
            &[]
        };
        let is_afforded = |node: &&Node| self.ledger.affords(node.as_text().map_or(1, weight_of));
        items
            .iter()
            .take_while(is_afforded)
            .enumerate()
            .map(|(index, node)| Cursor {
                node,
                key_span: node.span,
                path: format!("{}[{index}]", self.path),
                ledger: self.ledger,
            })
    }
}
