//! Edits the kubelet's labels and taints in someone else's script, and nothing else in it.

use std::ops::Range;

use crate::spec::OnAws;
use remuda_model::fleet::MachineSpec;

use super::refusal;
use crate::bootstrap::BootstrapError;
use crate::bootstrap::join::{Join, flags};

pub(super) const LABELS: &str = "--node-labels";
pub(super) const TAINTS: &str = "--register-with-taints";
pub(super) const BOOTSTRAP: &str = "/etc/eks/bootstrap.sh";
/// The options of bootstrap.sh that remuda works out for itself.
const CLUSTER_OPTIONS: [&str; 5] = [
    "--apiserver-endpoint",
    "--b64-cluster-ca",
    "--ip-family",
    "--service-ipv4-cidr",
    "--service-ipv6-cidr",
];
/// The variables in which Terraform's EKS module keeps two of those.
const CLUSTER_VARIABLES: [&str; 2] = ["API_SERVER_URL=", "B64_CLUSTER_CA="];

/// The language of a script, and so the bootstrap script that it may call.
#[derive(Clone, Copy)]
pub(super) enum Shell {
    Bash,
    PowerShell,
}

impl Shell {
    /// Where an option can be added to the first call of the image's bootstrap script.
    pub(crate) fn call_in(self, text: &str) -> Option<usize> {
        self.calls_in(text).next()
    }

    fn calls_in(self, text: &str) -> impl Iterator<Item = usize> {
        let sign = match self {
            Shell::Bash => BOOTSTRAP,
            // The script's own path is most often in a variable.
            Shell::PowerShell => " -EKSClusterName",
        };
        text.match_indices(sign).filter_map(move |(at, _)| {
            let lead = line_before(text, at);
            let command = lead.rsplit(['&', ';', '|']).next().unwrap_or(lead);
            let is_prefix = |word: &str| {
                ["sudo", "exec", "then", "if", "!"].contains(&word)
                    || word.ends_with("sh")
                    || word.starts_with('-')
            };
            match self {
                _ if is_comment(lead) => None,
                Shell::Bash => command
                    .split_whitespace()
                    .all(is_prefix)
                    .then_some(at + sign.len()),
                Shell::PowerShell => Some(at),
            }
        })
    }

    /// The script, with the pool's labels and taints in place of those that it writes out.
    pub(super) fn fit(
        self,
        text: &str,
        spec: &MachineSpec,
        join: Option<&Join>,
    ) -> Result<String, BootstrapError> {
        let calls = self.calls_in(text).count();
        if calls == 0 && !text.contains(LABELS) && !text.contains(TAINTS) {
            return Ok(text.to_owned());
        }
        let Some(join) = join else {
            return Err(refusal(
                "it starts the kubelet, which EKS does itself on a pool with an amiType",
            ));
        };
        let uneditable =
            || refusal("it starts the kubelet in a way that remuda cannot give the pool's flags");
        let mut wanted = flags(spec, Some(join));
        wanted.extend(
            spec.aws()
                .max_pods
                .map(|count| format!("--max-pods={count}")),
        );
        let mut text = text.to_owned();
        for flag in [LABELS, TAINTS] {
            let own = wanted
                .iter()
                .find_map(|argument| argument.strip_prefix(flag)?.strip_prefix('='));
            text = replace_items(&text, flag, own).ok_or_else(uneditable)?;
        }
        let is_live = |sign: &str| {
            text.match_indices(sign)
                .any(|(at, _)| !is_comment(line_before(&text, at)))
        };
        let is_present = |flag: &String| match flag.split('=').next() {
            Some(name @ (LABELS | TAINTS)) => {
                lists(&text, name).any(|list| !is_comment(line_before(&text, list.place.start)))
            }
            _ => is_live(flag),
        };
        wanted.retain(|flag| !is_present(flag));
        if calls == 0 {
            // Other flags go where remuda always puts them. A node with no taint would take pods at once.
            return if wanted.iter().any(|argument| argument.starts_with(TAINTS)) {
                Err(uneditable())
            } else {
                Ok(text)
            };
        }
        let is_awkward = |flag: &String| {
            flag.contains(['\'', '"', '$', '`', '\\'])
                || flag.split('=').next().is_some_and(is_live)
        };
        match wanted.is_empty() {
            true => Ok(text),
            false if calls > 1 || wanted.iter().any(is_awkward) => Err(uneditable()),
            false => self
                .add_flags(text, &wanted.join(" "))
                .ok_or_else(uneditable),
        }
    }

    fn add_flags(self, mut text: String, flags: &str) -> Option<String> {
        let option = match self {
            Shell::Bash => "--kubelet-extra-args",
            Shell::PowerShell => "-KubeletExtraArgs",
        };
        let call = self.call_in(&text)?;
        let live = text
            .match_indices(option)
            .filter(|(at, _)| !is_comment(line_before(&text, *at)));
        match Vec::from_iter(live.map(|(at, _)| at + option.len()))[..] {
            // The option would silence the variable of the same meaning.
            [] if text.contains("KUBELET_EXTRA_ARGS") => return None,
            [] => text.insert_str(call, &format!(" {option} '{flags}'")),
            [end] => {
                let value = text[end..]
                    .trim_start_matches([' ', '\t', '\\', '\n'])
                    .strip_prefix(['\'', '"'])?;
                text.insert_str(text.len() - value.len(), &format!("{flags} "));
            }
            _ => return None,
        }
        Some(text)
    }
}

fn line_before(text: &str, at: usize) -> &str {
    text[..at].rsplit('\n').next().unwrap_or_default()
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#')
}

fn is_quote(c: char) -> bool {
    matches!(c, '"' | '\'' | '\\')
}

/// One use of a flag that takes a list.
struct List<'a> {
    place: Range<usize>,
    /// Whether `=` joins it to its flag, so that it may be empty.
    is_attached: bool,
    plain: Vec<&'a str>,
    /// The items that the script works out when it runs.
    computed: Vec<&'a str>,
}

fn lists<'a>(text: &'a str, flag: &'a str) -> impl Iterator<Item = List<'a>> {
    text.match_indices(flag).filter_map(move |(at, _)| {
        let after = &text[at + flag.len()..];
        let rest = after.strip_prefix(['=', ' '])?.trim_start_matches(is_quote);
        let word = rest
            .split(|c: char| c.is_whitespace() || is_quote(c))
            .next()
            .unwrap_or_default();
        let start = text.len() - rest.len();
        // As in `id='"$ID"'`, where the last item goes on after a quote.
        let next = rest[word.len()..]
            .trim_start_matches(is_quote)
            .chars()
            .next();
        let goes_on = next.is_some_and(|c| !c.is_whitespace() && !"],;)".contains(c));
        let mut plain = Vec::new();
        let mut computed = Vec::new();
        let mut is_in_command = false;
        let mut items = word.split(',').peekable();
        while let Some(item) = items.next() {
            is_in_command |= item.contains(['(', '`']);
            let is_plain = item
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_./=:".contains(c));
            match is_plain && !is_in_command && !(goes_on && items.peek().is_none()) {
                true => plain.extend((!item.is_empty()).then_some(item)),
                false => computed.push(item),
            }
        }
        Some(List {
            place: start..start + word.len(),
            is_attached: after.starts_with('='),
            plain,
            computed,
        })
    })
}

/// The items of a flag that are written out.
pub(crate) fn plain_items(text: &str, flag: &str) -> Vec<String> {
    lists(text, flag)
        .flat_map(|list| list.plain)
        .map(str::to_owned)
        .collect()
}

/// Puts `own` in the place of each list's plain items. `None` if that would leave a flag with no value.
fn replace_items(text: &str, flag: &str, own: Option<&str>) -> Option<String> {
    let mut edited = String::new();
    let mut done = 0;
    for list in lists(text, flag) {
        let items = Vec::from_iter(own.into_iter().chain(list.computed)).join(",");
        if items.is_empty() && !list.is_attached {
            return None;
        }
        edited.extend([text.get(done..list.place.start)?, &items]);
        done = list.place.end;
    }
    Some(edited + &text[done..])
}

/// Whether text that remuda does not edit may start or register the kubelet.
pub(super) fn may_join(text: &str) -> bool {
    let calls = text
        .lines()
        .any(|line| line.contains(BOOTSTRAP) && !line.contains("sed "));
    calls || text.contains(LABELS) || text.contains(TAINTS)
}

/// Whether a script does nothing but start the kubelet, with labels and taints that are written out.
pub(super) fn only_joins(text: &str) -> bool {
    text.replace("\\\n", " ")
        .lines()
        .map(str::trim)
        .all(|line| {
            if line.is_empty() || line.starts_with("#!") {
                return true;
            }
            let words = shlex::split(line.trim_start_matches('#')).unwrap_or_default();
            let words = Vec::from_iter(words.iter().map(String::as_str));
            let is_simple = !line.contains([';', '&', '|', '`', '(', '>', '<']);
            is_simple
                && match words[..] {
                    [] => false,
                    ["set", ..] => !is_comment(line),
                    [word] if CLUSTER_VARIABLES.iter().any(|name| word.starts_with(name)) => true,
                    [BOOTSTRAP, ref arguments @ ..] => names_only_the_cluster(arguments),
                    ["kubelet", ref flags @ ..] | ref flags => {
                        flags.iter().all(|flag| is_registration(flag))
                    }
                }
        })
}

fn names_only_the_cluster(arguments: &[&str]) -> bool {
    match arguments {
        [] => true,
        ["--kubelet-extra-args", flags, rest @ ..] => {
            flags.split_whitespace().all(is_registration) && names_only_the_cluster(rest)
        }
        ["--dns-cluster-ip", address, rest @ ..] => {
            is_usual_dns_address(address) && names_only_the_cluster(rest)
        }
        [option, _, rest @ ..] if CLUSTER_OPTIONS.contains(option) => names_only_the_cluster(rest),
        [name, rest @ ..] => !name.starts_with(['-', '$']) && names_only_the_cluster(rest),
    }
}

/// The tenth address of a Service range, which remuda works out too. A link-local one is a cache on the node.
fn is_usual_dns_address(address: &str) -> bool {
    address.ends_with("::a") || address.ends_with(".10") && !address.starts_with("169.254.")
}

fn is_registration(word: &str) -> bool {
    [LABELS, TAINTS].iter().any(|flag| {
        word.starts_with(flag)
            && lists(word, flag)
                .next()
                .is_some_and(|list| list.is_attached && list.computed.is_empty())
    })
}
