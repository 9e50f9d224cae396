//! Kubernetes' rules for names, labels, taints, versions and resources.

use remuda_model::api::{Resources, Taint};

use crate::problem::{Diagnostic, quoted};
use crate::problem::{one_of, require};
use crate::rule::made_of;
use crate::rule::word;
use crate::shape::Item;
use remuda_objects::spelling::suggest;

/// What a taint can do.
pub(crate) const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

const MAX_NAME: usize = 63;
const MAX_PREFIX: usize = 253;
const NAME_RULE: &str = "use letters, digits, `-`, `_` and `.`, with a letter or digit at each end";

fn is_name(text: &str, extra: &str) -> bool {
    let is_end = |c: char| c.is_ascii_alphanumeric();
    made_of(text, extra) && text.starts_with(is_end) && text.ends_with(is_end)
}

fn is_dns_label(text: &str) -> bool {
    is_name(text, "-") && !text.contains(|c: char| c.is_ascii_uppercase())
}

fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= MAX_PREFIX && text.split('.').all(is_dns_label)
}

fn short_enough(text: &str, what: &str) -> Result<(), Diagnostic> {
    let length = text.chars().count();
    require(length <= MAX_NAME, || {
        Diagnostic::new(
            format!("this {what} has {length} characters"),
            format!("shorten it to {MAX_NAME} or fewer"),
        )
    })
}

/// An object's name that is also a label value.
pub fn fleet_name(text: &str) -> Result<(), Diagnostic> {
    short_enough(text, "name")?;
    require(is_dns_subdomain(text), || {
        let fix = "use lower-case letters, digits, `-` and `.`, with a letter or digit at each end";
        Diagnostic::new(
            format!("{} is not a valid name for a Fleet", quoted(text)),
            fix,
        )
    })
}

/// A DNS label, so that it can be a label value and part of an object's name.
pub fn pool_name(text: &str) -> Result<(), Diagnostic> {
    short_enough(text, "name")?;
    require(is_dns_label(text), || {
        let fix = "use lower-case letters, digits and `-`, with a letter or digit at each end";
        Diagnostic::new(
            format!("{} is not a valid name for a pool", quoted(text)),
            fix,
        )
    })
}

/// A namespace's name.
pub fn namespace(text: &str) -> Result<(), Diagnostic> {
    pool_name(text).map_err(|diagnostic| {
        Diagnostic::new(
            format!("{} is not a valid name for a namespace", quoted(text)),
            diagnostic.fix,
        )
    })
}

/// The key of a label or a taint: a name, after an optional DNS prefix and a slash.
pub fn label_key(text: &str) -> Result<(), Diagnostic> {
    let invalid = |fix: &str| Diagnostic::new(format!("{} is not a valid key", quoted(text)), fix);
    let (prefix, name) = text
        .split_once('/')
        .map_or((None, text), |(prefix, name)| (Some(prefix), name));
    require(prefix.is_none_or(is_dns_subdomain), || {
        invalid("before the `/`, write a lower-case DNS name, such as `example.com`")
    })?;
    require(!name.contains('/'), || invalid("use at most one `/`"))?;
    require(is_name(name, "-_."), || invalid(NAME_RULE))?;
    short_enough(name, "key's name")
}

/// The value of a label or a taint. It may be empty.
pub fn label_value(text: &str) -> Result<(), Diagnostic> {
    short_enough(text, "value")?;
    require(text.is_empty() || is_name(text, "-_."), || {
        Diagnostic::new(format!("{} is not a valid value", quoted(text)), NAME_RULE)
    })
}

/// Reads a taint as kubectl writes it: `key=value:Effect` or `key:Effect`.
pub fn taint(text: &str) -> Result<Taint, Diagnostic> {
    let malformed = || {
        let fix = format!(
            "write `key=value:Effect` or `key:Effect`, with one of: {}",
            EFFECTS.join(", ")
        );
        Diagnostic::new(format!("the taint {} has no effect", quoted(text)), fix)
    };
    let (pair, effect) = text.rsplit_once(':').ok_or_else(malformed)?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    label_key(key)?;
    label_value(value)?;
    one_of(effect, "taint effect", &EFFECTS)?;
    Ok(Taint {
        key: key.to_owned(),
        value: value.to_owned(),
        effect: word(effect).ok_or_else(malformed)?,
    })
}

/// The taint that a valid item states, in either form.
pub fn taint_of(item: &Item) -> Option<Taint> {
    match item.as_text() {
        Some(text) => taint(text).ok(),
        None => Some(Taint {
            key: item.text("key")?.to_owned(),
            value: item.text("value").unwrap_or_default().to_owned(),
            effect: word(item.text("effect")?)?,
        }),
    }
}

/// The 34 of `1.34`.
pub fn minor_version(text: &str) -> Option<u16> {
    let minor = text.strip_prefix("1.")?;
    minor
        .parse()
        .ok()
        .filter(|number: &u16| number.to_string() == minor)
}

/// A minor version, such as `1.34`.
pub fn version(text: &str) -> Result<(), Diagnostic> {
    let fix = match minor_version(text) {
        Some(10..=99) => return Ok(()),
        Some(tens @ 2..=9) => format!("if a tool dropped a zero, write `\"1.{tens}0\"` in quotes"),
        _ => {
            let short = text
                .trim_start_matches('v')
                .split(['.', '-'])
                .take(2)
                .collect::<Vec<_>>()
                .join(".");
            let example = if matches!(minor_version(&short), Some(10..=99)) {
                short.as_str()
            } else {
                "1.34"
            };
            format!("write only the major and minor version, as in `\"{example}\"`")
        }
    };
    Err(Diagnostic::new(
        format!("{} is not a supported Kubernetes version", quoted(text)),
        fix,
    ))
}

/// A resource that a node can offer.
pub(crate) fn resource_name(text: &str) -> Result<(), Diagnostic> {
    const NATIVE: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pods"];
    label_key(text)?;
    require(
        NATIVE.contains(&text) || text.starts_with("hugepages-") || text.contains('/'),
        || {
            let all = format!(
                "use {}, hugepages-2Mi, or a name with a domain, such as nvidia.com/gpu",
                NATIVE.join(", ")
            );
            Diagnostic::new(
                format!("unknown resource {}", quoted(text)),
                suggest(text, NATIVE.into_iter().filter(|_| text != "gpu"), all),
            )
        },
    )
}

/// An amount of a resource.
pub fn quantity(text: &str) -> Result<(), Diagnostic> {
    require(Resources::default().set("memory", text).is_some(), || {
        Diagnostic::new(
            format!("{} is not a quantity", quoted(text)),
            "write it like `4`, `3920m` or `15Gi`",
        )
    })
}

/// A version with all three numbers.
pub fn full_version(text: &str) -> Result<(), Diagnostic> {
    let is_number = |part: &str| {
        part.parse::<u16>()
            .is_ok_and(|number| number.to_string() == part)
    };
    match text
        .strip_prefix("v1.")
        .and_then(|rest| rest.split_once('.'))
    {
        Some((minor, patch)) if is_number(minor) && is_number(patch) => Ok(()),
        _ => Err(Diagnostic::new(
            format!("{} is not a full Kubernetes version", quoted(text)),
            "write it as in `v1.34.2`",
        )),
    }
}
