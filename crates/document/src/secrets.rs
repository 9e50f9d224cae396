//! Keeps the user's credentials, and bootstrap text that may hold some, out of diagnostics.

use std::collections::BTreeMap;

use crate::problem::{Diagnostic, Place, path_to, quoted};
use crate::source::Span;
use crate::yaml::{Content, Node};
use remuda_objects::spelling::{folded, nearest};

/// A file with none of these may be a Secret, a kubeconfig or a list of passwords that was passed by mistake.
const SIGNS: [&str; 8] = [
    "remuda.dev",
    "Fleet",
    "pools",
    "eksctl.io",
    "odeGroups",
    "KeosCluster",
    "worker_nodes",
    "anywhere.eks",
];

/// The parts of a file that no message may repeat.
#[derive(Debug, Default)]
pub struct Secrets {
    /// By position. They are leaves of the tree, so none overlaps another.
    texts: BTreeMap<Span, Secret>,
    /// They could be anywhere: the file has such parts but is not YAML, or is some other file than was meant.
    anywhere: bool,
    is_parsed: bool,
}

#[derive(Debug)]
struct Secret {
    quoted: String,
    /// The path of the field that holds it.
    path: String,
}

impl Secrets {
    /// `documents` is `None` if `text` is not YAML.
    pub fn find(text: &str, documents: Option<&[Node]>) -> Secrets {
        let is_ours = SIGNS.iter().any(|sign| text.contains(sign));
        let anywhere = !is_ours || documents.is_none() && text.lines().any(names_one);
        let mut secrets = Secrets {
            texts: BTreeMap::new(),
            anywhere,
            is_parsed: documents.is_some(),
        };
        documents
            .into_iter()
            .flatten()
            .for_each(|document| secrets.collect(document, "", false));
        secrets
    }

    fn collect(&mut self, node: &Node, path: &str, is_secret: bool) {
        match &node.content {
            Content::Scalar { text, .. } if is_secret => self.add(node.span, text, path),
            Content::Broken if is_secret => self.add(node.span, "", path),
            Content::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.collect(item, &format!("{path}[{index}]"), is_secret);
                }
            }
            Content::Map(entries) => {
                for entry in entries {
                    // A command with `: ` in it reads as a key where it lacks quotes or indentation.
                    if is_secret && !entry.key.chars().all(|c| c.is_ascii_alphabetic()) {
                        self.add(entry.key_span, &entry.key, path);
                        self.collect(&entry.value, path, true);
                    } else {
                        let is_for_a_hook =
                            entry.key.ends_with("etadata") && path.contains("lifecycleHooks[");
                        let is_secret = is_secret || is_for_a_hook || holds_one(&entry.key);
                        self.collect(&entry.value, &path_to(path, &entry.key), is_secret);
                    }
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, span: Span, text: &str, path: &str) {
        self.texts.entry(span).or_insert_with(|| Secret {
            quoted: quoted(text),
            path: path.to_owned(),
        });
    }

    /// Whether a line of the file, which covers `span` and has a problem at `path`, must not be shown.
    pub(crate) fn hides(&self, line: &str, span: Span, path: &str) -> bool {
        // A block of text ends at the next key, not at the end of its own last line.
        let start = span.end - line.trim_start().len();
        let last = self
            .texts
            .range(
                ..Span {
                    start: span.end + 1,
                    end: 0,
                },
            )
            .next_back();
        // The value of a duplicate key is in no tree.
        let is_within_one = path.split(['.', '[']).any(holds_one);
        self.anywhere
            || is_within_one
            || names_one(line)
            || last.is_some_and(|(secret, _)| start < secret.end)
    }

    /// Takes out what a problem repeats of a secret.
    pub(crate) fn scrub(&self, place: &mut Place, diagnostic: &mut Diagnostic) {
        if self.anywhere && !self.is_parsed {
            place.path.clear();
        }
        if let Some(secret) = self.texts.get(&place.span) {
            place.path.clone_from(&secret.path);
            diagnostic.message = diagnostic
                .message
                .replace(&secret.quoted, "(text not shown)");
            if diagnostic.fix.contains(secret.quoted.trim_matches('`')) {
                diagnostic.fix =
                    "check its indentation; a script goes after `|`, on lines of its own"
                        .to_owned();
            }
        }
    }
}

/// Whether a key is, or was meant to be, one for commands, settings or credentials, in any tool's file.
fn holds_one(key: &str) -> bool {
    let name = folded(key);
    ["bootstrap", "userdata", "password"]
        .iter()
        .any(|word| name.contains(word))
        || ["token", "secret", "keydata"]
            .iter()
            .any(|word| name.ends_with(word))
        || ["data", "stringdata", "env", "annotations"].contains(&name.as_str())
        || ["before", "after", "settings", "bottlerocket", "credentials"].contains(&name.as_str())
        || ["secretkey", "accesskey", "privatekey", "pass"].contains(&name.as_str())
        || ["template", "templateoverride"].contains(&name.as_str())
        || nearest(
            key,
            [
                "bootstrap",
                "credentials",
                "preBootstrapCommands",
                "overrideBootstrapCommand",
            ],
        )
        .is_some()
}

fn names_one(line: &str) -> bool {
    let mut parts = line.split(':');
    parts.next_back();
    let is_signed_url = |word: &str| word.contains("://") && word.contains(['@', '?']);
    parts
        .filter_map(|part| part.split([' ', '{', ',']).next_back())
        .any(holds_one)
        || line.split(' ').any(is_signed_url)
}
