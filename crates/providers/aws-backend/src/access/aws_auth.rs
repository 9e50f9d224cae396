//! Reads and edits `mapRoles` in the `aws-auth` ConfigMap. There is no I/O here.
//!
//! People and other tools write this text, so an edit changes as few lines as it can. Each guess at such an edit
//! is parsed again, and counts only if it means exactly what it should. If none does, the list is written afresh.

use remuda_aws::iam::names::name_in;
use remuda_provider::Fault;
use serde_json::{Value, json};

pub(crate) const NAME: &str = "aws-auth";
pub(crate) const KEY: &str = "mapRoles";
pub(crate) const NODES: &str = "system:nodes";
pub(crate) const WINDOWS_PROXY: &str = "eks:kube-proxy-windows";
const BOOTSTRAPPERS: &str = "system:bootstrappers";
const USERNAME: &str = "system:node:{{EC2PrivateDNSName}}";

/// The text of `mapRoles`, and what it means.
#[derive(Debug, Clone, Default)]
pub(crate) struct MapRoles {
    text: String,
    items: Vec<Value>,
}

impl MapRoles {
    pub(crate) fn parse(text: &str) -> Result<MapRoles, Fault> {
        let broken = || {
            Fault::Fatal(format!(
                "{KEY} in ConfigMap {NAME} is not a YAML list; fix it by hand"
            ))
        };
        Ok(MapRoles {
            text: text.to_owned(),
            items: items(text).ok_or_else(broken)?,
        })
    }

    /// The groups that a role is mapped to, if it is mapped.
    pub(crate) fn groups_of(&self, arn: &str) -> Option<Vec<String>> {
        let groups = self.items[self.position(arn)?]["groups"]
            .as_array()
            .into_iter()
            .flatten();
        Some(
            groups
                .filter_map(Value::as_str)
                .map(str::to_owned)
                .collect(),
        )
    }

    /// The text with a role mapped as a node's. A mapping that it has is only ever given the Windows group.
    pub(crate) fn with_node_role(&self, arn: &str, is_windows: bool) -> String {
        let mut wanted = self.items.clone();
        let Some(index) = self.position(arn) else {
            let groups = [BOOTSTRAPPERS, NODES]
                .into_iter()
                .chain(is_windows.then_some(WINDOWS_PROXY));
            let arn = without_path(arn);
            let groups = Vec::from_iter(groups);
            let item = json!({"rolearn": arn, "username": USERNAME, "groups": groups});
            let guesses = [
                self.appended_block(&arn, &groups),
                self.appended_flow(&item),
            ];
            wanted.push(item);
            return first_that_means(&wanted, guesses);
        };
        if let Some(groups) = wanted[index]
            .get_mut("groups")
            .and_then(Value::as_array_mut)
            && is_windows
            && !groups.contains(&WINDOWS_PROXY.into())
            && let Some(at) = groups.iter().position(|group| group == NODES)
        {
            groups.insert(at + 1, WINDOWS_PROXY.into());
            return first_that_means(
                &wanted,
                self.text
                    .match_indices(NODES)
                    .flat_map(|(at, _)| self.with_group(at)),
            );
        }
        self.text.clone()
    }

    /// The text without a role's mappings.
    pub(crate) fn without(&self, arn: &str) -> String {
        let Some(index) = self.position(arn) else {
            return self.text.clone();
        };
        let mut wanted = self.items.clone();
        wanted.remove(index);
        let lines: Vec<&str> = self.text.split_inclusive('\n').collect();
        let starts = (0..lines.len()).filter(|at| lines[*at].trim_start().starts_with('-'));
        let guesses = starts.map(|start| {
            let is_within =
                |line: &&&str| indent(line) > indent(lines[start]) || line.trim().is_empty();
            let end = start + 1 + lines[start + 1..].iter().take_while(is_within).count();
            [&lines[..start], &lines[end..]].concat().concat()
        });
        MapRoles {
            text: first_that_means(&wanted, guesses),
            items: wanted,
        }
        .without(arn)
    }

    /// The authenticator ignores case, never matches an ARN with a path, and lets the last mapping win.
    fn position(&self, arn: &str) -> Option<usize> {
        let arn = without_path(arn);
        self.items.iter().rposition(|item| {
            item["rolearn"]
                .as_str()
                .is_some_and(|rolearn| rolearn.eq_ignore_ascii_case(&arn))
        })
    }

    fn line_end(&self) -> &'static str {
        if self.text.contains("\r\n") {
            "\r\n"
        } else {
            "\n"
        }
    }

    fn appended_block(&self, arn: &str, groups: &[&str]) -> String {
        let first = self
            .text
            .lines()
            .find(|line| line.trim_start().starts_with('-') && !line.starts_with("---"));
        let margin = " ".repeat(first.map_or(0, indent));
        let end = self.line_end();
        let head = [
            format!("- rolearn: {arn}"),
            format!("  username: {USERNAME}"),
            "  groups:".to_owned(),
        ];
        let lines = head
            .into_iter()
            .chain(groups.iter().map(|group| format!("    - {group}")));
        let before = if self.text.trim() == "[]" {
            ""
        } else {
            &self.text
        };
        let joint = if before.is_empty() || before.ends_with('\n') {
            ""
        } else {
            end
        };
        lines.fold(format!("{before}{joint}"), |text, line| {
            text + &margin + &line + end
        })
    }

    fn appended_flow(&self, item: &Value) -> String {
        let (before, after) = self.text.split_at(self.text.rfind(']').unwrap_or(0));
        let (before, space) = before.split_at(before.trim_end().len());
        format!("{before}, {item}{space}{after}")
    }

    /// The Windows group after the `system:nodes` at this place: as a line like it, or within its brackets.
    fn with_group(&self, at: usize) -> [String; 2] {
        let before = &self.text[..at];
        let after = &self.text[at + NODES.len()..];
        let quote = if after.starts_with(['"', '\'']) {
            &after[..1]
        } else {
            ""
        };
        let lead = before.rsplit('\n').next().unwrap_or_default();
        let after = &after[quote.len()..];
        let (rest_of_line, later) = after.split_at(after.find(['\r', '\n']).unwrap_or(after.len()));
        let end = self.line_end();
        [
            format!("{before}{NODES}{quote}{rest_of_line}{end}{lead}{WINDOWS_PROXY}{quote}{later}"),
            format!("{before}{NODES}{quote}, {quote}{WINDOWS_PROXY}{quote}{after}"),
        ]
    }
}

fn items(text: &str) -> Option<Vec<Value>> {
    if text
        .lines()
        .map(str::trim)
        .all(|line| line.is_empty() || line.starts_with('#'))
    {
        return Some(Vec::new());
    }
    serde_saphyr::from_str::<Option<Vec<Value>>>(text)
        .ok()
        .map(Option::unwrap_or_default)
}

/// JSON is YAML, and no value in it can be misread.
fn first_that_means(wanted: &[Value], guesses: impl IntoIterator<Item = String>) -> String {
    let right = guesses
        .into_iter()
        .find(|guess| items(guess).as_deref() == Some(wanted));
    right.unwrap_or_else(|| wanted.iter().map(|item| format!("- {item}\n")).collect())
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn without_path(arn: &str) -> String {
    arn.split_once(":role/")
        .map_or(arn.to_owned(), |(account, rest)| {
            format!("{account}:role/{}", name_in(rest))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: &str = "arn:aws:iam::1:role/a";
    const NEW: &str = "arn:aws:iam::1:role/team/new";

    /// Lists in which role `a` is a node's, and that have another mapping.
    const STYLES: &[&str] = &[
        "# ops own this\n- rolearn: arn:aws:iam::1:role/b\n  groups:\n  - system:nodes\n- rolearn: arn:aws:iam::1:role/A\n  groups:\n  - system:nodes # why\n  - x\n# end\n",
        "  - groups: [system:nodes, x]\r\n    rolearn: arn:aws:iam::1:role/a\r\n  - rolearn: b\r\n    sso: {odd: 1}",
        "---\n- \"groups\":\n  - \"system:nodes\"\n  \"rolearn\": \"arn:aws:iam::1:role/a\"\n- rolearn: b\n",
        "[\n {\"rolearn\": \"b\"},\n {\"rolearn\": \"arn:aws:iam::1:role/a\", \"groups\": [\"system:nodes\"]}\n]\n",
    ];

    fn parse(text: &str) -> MapRoles {
        MapRoles::parse(text).unwrap()
    }

    /// Whether `longer` is `text` with one run of characters put in.
    fn only_adds(text: &str, longer: &str) -> bool {
        let same = text
            .bytes()
            .zip(longer.bytes())
            .take_while(|(a, b)| a == b)
            .count();
        longer.len() > text.len() && longer.ends_with(&text[same..])
    }

    #[test]
    fn a_new_mapping_leaves_every_character_in_place() {
        for text in STYLES.iter().chain(&["", "# none yet", "\n"]) {
            let after = parse(&parse(text).with_node_role(NEW, true));
            assert!(only_adds(text, &after.text), "{}", after.text);
            assert_eq!(
                after.groups_of(NEW).unwrap(),
                [BOOTSTRAPPERS, NODES, WINDOWS_PROXY]
            );
            let last = after.items.last().unwrap();
            assert_eq!(
                (&last["rolearn"], &last["username"]),
                (&json!("arn:aws:iam::1:role/new"), &json!(USERNAME))
            );
            assert_eq!(after.with_node_role(NEW, true), after.text);
        }
        assert!(
            parse("[]\n")
                .with_node_role(NEW, false)
                .starts_with("- rolearn: ")
        );
    }

    #[test]
    fn the_windows_group_goes_to_that_role_alone() {
        for text in STYLES {
            let after = parse(&parse(text).with_node_role(A, true));
            assert!(only_adds(text, &after.text), "{}", after.text);
            assert_eq!(after.text.matches(WINDOWS_PROXY).count(), 1);
            assert_eq!(after.groups_of(A).unwrap()[..2], [NODES, WINDOWS_PROXY]);
            assert_eq!(parse(text).with_node_role(A, false), *text);
        }
    }

    #[test]
    fn groups_that_an_anchor_shares_are_not_widened_for_both() {
        let text = "- rolearn: arn:aws:iam::1:role/a\n  groups: &g [system:nodes]\n- rolearn: b\n  groups: *g\n";
        let after = parse(&parse(text).with_node_role(A, true));
        assert_eq!(
            (
                after.groups_of(A).unwrap().len(),
                after.groups_of("b").unwrap().len()
            ),
            (2, 1)
        );
    }

    #[test]
    fn removing_undoes_adding_and_spares_the_others() {
        assert_eq!(
            parse(&parse(STYLES[0]).with_node_role(NEW, false)).without(NEW),
            STYLES[0]
        );
        for text in STYLES {
            let after = parse(&parse(text).without(A));
            assert_eq!((after.groups_of(A), after.items.len()), (None, 1), "{text}");
        }
    }

    #[test]
    fn a_mapping_with_a_path_maps_nothing_and_broken_text_is_refused() {
        assert_eq!(parse(&format!("- rolearn: {NEW}\n")).groups_of(NEW), None);
        assert_eq!(parse("- 7\n- [x]\n").groups_of(A), None);
        for text in ["rolearn: a", "- rolearn: [", "- a\n---\n- b"] {
            assert!(MapRoles::parse(text).is_err(), "{text}");
        }
    }
}
