//! Reads another tool's document, and remembers what was read so that the rest can be reported.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use remuda_objects::spelling::is_slip;

use crate::near::nearest;
use crate::problem::{Fault, Place, Problems, path_to, quoted};
use crate::source::Span;
use crate::yaml::{Content, Entry, Node, boolean};

/// What has become of a document's fields.
#[derive(Default)]
pub struct Ledger {
    /// The paths that were carried over or reported, with all below them.
    settled: RefCell<HashSet<String>>,
    /// The lists whose items are settled one by one.
    opened: RefCell<HashSet<String>>,
    /// The keys that were looked for in each map, to suggest from.
    sought: RefCell<HashMap<String, BTreeSet<String>>>,
    problems: RefCell<Problems>,
}

impl Ledger {
    pub fn new(problems: Problems) -> Ledger {
        Ledger { problems: problems.into(), ..Ledger::default() }
    }

    pub fn into_problems(self) -> Problems {
        self.problems.into_inner()
    }
}

/// The key that an unknown one resembles.
#[derive(Clone)]
struct Meant {
    key: String,
    /// Of the unknown one.
    place: Place,
    /// They are so alike that going on without the field would be wrong.
    is_slip: bool,
}

/// A value in the document.
#[derive(Clone)]
pub struct Cursor<'a> {
    pub node: &'a Node,
    /// Its key, or the value itself in a list.
    pub key_span: Span,
    path: String,
    ledger: &'a Ledger,
}

impl<'a> Cursor<'a> {
    pub fn root(node: &'a Node, ledger: &'a Ledger) -> Cursor<'a> {
        Cursor { node, key_span: node.span, path: String::new(), ledger }
    }

    /// What is at a dotted path, whatever the case of its keys, unless it is null or an empty string.
    pub fn peek(&self, path: &str) -> Option<Cursor<'a>> {
        let found = path.split('.').try_fold(self.clone(), |at, key| {
            self.ledger.sought.borrow_mut().entry(at.path.clone()).or_default().insert(key.to_owned());
            let by_case = || at.own_entries().iter().find(|entry| entry.key.eq_ignore_ascii_case(key));
            Some(at.child(at.node.entry(key).or_else(by_case)?))
        })?;
        (!matches!(found.node.content, Content::Null) && found.text() != Some("")).then_some(found)
    }

    /// Like [`Cursor::peek`], and counts it as carried over.
    pub fn take(&self, path: &str) -> Option<Cursor<'a>> {
        self.peek(path).inspect(Cursor::settle)
    }

    /// Takes a value as text.
    pub fn take_text(&self, path: &str) -> Option<Node> {
        self.take(path).map(|it| it.as_text_node())
    }

    /// Takes a value as a number or a boolean, also if it is in quotes.
    pub fn take_plain(&self, path: &str) -> Option<Node> {
        self.take(path).map(|it| it.text().map_or_else(|| it.node.clone(), |text| Node::plain(it.node.span, text)))
    }

    /// Takes a boolean. Any other value stays, to be reported.
    pub fn take_flag(&self, path: &str) -> Option<bool> {
        let found = self.peek(path)?;
        boolean(found.text()?).inspect(|_| found.settle())
    }

    /// Takes the items of a list as text. A single value is a list of one.
    pub fn take_texts(&self, path: &str) -> Vec<Node> {
        self.items(path).iter().inspect(|item| item.settle()).map(Cursor::as_text_node).collect()
    }

    /// The items of a list that are not null. A single value is a list of one.
    pub fn items(&self, path: &str) -> Vec<Cursor<'a>> {
        let Some(list) = self.peek(path) else { return Vec::new() };
        self.ledger.opened.borrow_mut().insert(list.path.clone());
        match list.node.content {
            Content::Scalar { .. } | Content::Broken => vec![list],
            _ => list.own_items().filter(|item| !matches!(item.node.content, Content::Null)).collect(),
        }
    }

    /// Its entries, if it is a map.
    pub fn entries(&self) -> Vec<(&'a str, Cursor<'a>)> {
        self.own_entries().iter().map(|entry| (entry.key.as_str(), self.child(entry))).collect()
    }

    /// Its text, if it is a scalar.
    pub fn text(&self) -> Option<&'a str> {
        self.node.as_text()
    }

    /// Its value, with a scalar as a string.
    pub fn as_text_node(&self) -> Node {
        self.text().map_or_else(|| self.node.clone(), |text| Node::text(self.node.span, text))
    }

    /// Counts it as carried over or reported.
    pub fn settle(&self) {
        self.ledger.settled.borrow_mut().insert(self.path.clone());
    }

    /// Warns at its key.
    pub fn warn(&self, message: impl Into<String>, fix: impl Into<String>) {
        self.ledger.problems.borrow_mut().warning(&Place::new(&self.path, self.key_span), Fault::new(message, fix));
    }

    /// Reports an error at its key.
    pub fn refuse(&self, message: impl Into<String>, fix: impl Into<String>) {
        self.ledger.problems.borrow_mut().error(&Place::new(&self.path, self.key_span), Fault::new(message, fix));
    }

    /// Reports an error at its value, and returns a placeholder for what is needed there.
    pub fn lacks(&self, what: &str, message: impl Into<String>, fix: impl Into<String>) -> Node {
        self.ledger.problems.borrow_mut().error(&Place::new(&self.path, self.node.span), Fault::new(message, fix));
        Node::text(self.node.span, format!("<{what}>"))
    }

    /// Reports that it names something which the file does not define.
    pub fn dangles(&self, fault: Fault) {
        self.ledger.problems.borrow_mut().dangling(&Place::new(&self.path, self.node.span), fault);
    }

    /// Reports that it is not carried over, under this name.
    pub fn lose(&self, name: &str, fix: impl Into<String>) {
        self.settle();
        self.warn(format!("{} is not carried over", quoted(name)), fix);
    }

    /// Reports each field below it that is not settled. `advice` gives the fix for a field that it knows.
    pub fn report_the_rest(&self, advice: fn(&str) -> Option<&'static str>) {
        let mut rest = Vec::new();
        self.collect_unsettled(None, &mut rest);
        let name = |field: &Cursor| field.path[self.path.len()..].trim_start_matches('.').to_owned();
        let (idle, lost): (Vec<_>, Vec<_>) = rest
            .into_iter()
            .partition(|(field, meant)| field.is_idle() && !meant.as_ref().is_some_and(|it| it.is_slip));
        for (field, meant) in lost {
            let name = name(&field);
            if let Some(Meant { key, place, is_slip: true }) = meant.as_ref().filter(|_| advice(&name).is_none()) {
                field.settle();
                let fault =
                    Fault::new(format!("unknown field; did you mean `{key}`?"), format!("rename it to `{key}`"));
                self.ledger.problems.borrow_mut().error(place, fault);
                continue;
            }
            let meant = meant.map(|meant| format!("did you mean `{}`?", meant.key));
            let fix = advice(&name).map(str::to_owned).or(meant);
            field.lose(
                &name,
                fix.unwrap_or_else(|| {
                    "remuda has no use for it in this group, and new machines go without it".to_owned()
                }),
            );
        }
        if let Some((first, _)) = idle.first() {
            let names = Vec::from_iter(idle.iter().map(|(field, _)| quoted(&name(field)))).join(", ");
            first.warn(format!("off or empty, and not carried over: {names}"), "nothing to do, unless one is misspelt");
        }
    }

    /// Collects the leaves, each with the key that one on its path may have been meant to be.
    fn collect_unsettled(&self, meant: Option<Meant>, rest: &mut Vec<(Cursor<'a>, Option<Meant>)>) {
        if self.ledger.settled.borrow().contains(&self.path) {
            return;
        }
        match &self.node.content {
            Content::Map(entries) if !entries.is_empty() => {
                let sought = self.ledger.sought.borrow().get(&self.path).cloned().unwrap_or_default();
                for (key, field) in self.entries() {
                    let near = nearest(key, sought.iter().map(String::as_str)).filter(|near| *near != key);
                    let near = near.map(|near| Meant {
                        key: near.to_owned(),
                        place: Place::new(&field.path, field.key_span),
                        is_slip: is_slip(key, near) && !sought.contains(key) && self.node.entry(near).is_none(),
                    });
                    field.collect_unsettled(near.or(meant.clone()), rest);
                }
            }
            Content::List(_) if self.ledger.opened.borrow().contains(&self.path) => {
                self.own_items().for_each(|item| item.collect_unsettled(None, rest));
            }
            _ => rest.push((self.clone(), meant)),
        }
    }

    fn is_idle(&self) -> bool {
        let is_off = |text: &str| text.is_empty() || boolean(text) == Some(false);
        matches!(self.node.content, Content::Null) || self.node.is_empty_collection() || self.text().is_some_and(is_off)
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
        if let Content::Map(entries) = &self.node.content { entries } else { &[] }
    }

    /// Its items, if it is a list.
    pub fn own_items(&self) -> impl Iterator<Item = Cursor<'a>> {
        let items: &'a [Node] = if let Content::List(items) = &self.node.content { items } else { &[] };
        items.iter().enumerate().map(|(index, node)| Cursor {
            node,
            key_span: node.span,
            path: format!("{}[{index}]", self.path),
            ledger: self.ledger,
        })
    }
}
