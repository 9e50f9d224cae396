//! The kinds of cell. Each reader gets a trimmed text, and never repeats it.

use std::net::{IpAddr, Ipv4Addr};

use remuda_model::api::Labels;

use remuda_document::kubernetes::{label_key, label_value};
use remuda_document::problem::Diagnostic;

/// With `bmc-` and `-auth` around it, it must still be a name.
const LONGEST_HOSTNAME: usize = 244;

/// A DNS name in lower case.
pub(super) fn hostname(text: &str) -> Result<String, Diagnostic> {
    let is_label = |text: &str| {
        let is_plain = text
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
        is_plain && !text.is_empty() && !text.starts_with('-') && !text.ends_with('-')
    };
    let diagnostic = || {
        Diagnostic::new(
            "this is not a valid host name",
            "use lower-case letters, digits, `-` and `.`, as in `worker-1`",
        )
    };
    (text.len() <= LONGEST_HOSTNAME && text.split('.').all(is_label))
        .then(|| text.to_owned())
        .ok_or_else(diagnostic)
}

/// In pairs, fours or sixes, or in one piece. Pairs may have lost a leading zero.
pub(super) fn mac(text: &str) -> Result<String, Diagnostic> {
    let parts = Vec::from_iter(text.split([':', '-', '.', ' ']));
    let pad = |text: &&str| {
        if parts.len() == 6 && text.len() == 1 {
            format!("0{text}")
        } else {
            (*text).to_owned()
        }
    };
    let parts = Vec::from_iter(parts.iter().map(pad));
    let digits = parts.concat().to_ascii_lowercase();
    let is_even = parts
        .iter()
        .all(|part| part.len() * parts.len() == 12 && part.len() % 2 == 0);
    if !is_even || !digits.chars().all(|c| c.is_ascii_hexdigit()) {
        let fix = "write it like `3c:ec:ef:4c:4f:54`; in a spreadsheet, format the column as text";
        return Err(Diagnostic::new("this is not a MAC address", fix));
    }
    Ok(Vec::from_iter((0..6).map(|at| &digits[2 * at..2 * at + 2])).join(":"))
}

/// IPv4 or IPv6.
pub(super) fn address(text: &str) -> Result<IpAddr, Diagnostic> {
    text.parse()
        .map_err(|_| Diagnostic::new("this is not an IP address", "write it like `10.0.0.12`"))
}

/// As an address, or as the length of an IPv4 prefix.
pub(crate) fn netmask(text: &str) -> Result<IpAddr, Diagnostic> {
    let length = text
        .trim_start_matches('/')
        .parse::<u32>()
        .ok()
        .filter(|length| (1..=32).contains(length));
    let mask = length
        .map(|length| IpAddr::V4(Ipv4Addr::from(u32::MAX << (32 - length))))
        .or_else(|| text.parse().ok());
    let is_whole = |addr: &IpAddr| bits(*addr).leading_ones() == bits(*addr).count_ones();
    mask.filter(is_whole)
        .ok_or_else(|| Diagnostic::new("this is not a netmask", "write it like `255.255.255.0`"))
}

/// Whether two addresses agree under a mask.
pub(crate) fn share_a_subnet(a: IpAddr, b: IpAddr, mask: IpAddr) -> bool {
    a.is_ipv4() == b.is_ipv4() && (bits(a) ^ bits(b)) & bits(mask) == 0
}

fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(addr) => u128::from(addr.to_bits()) << 96,
        IpAddr::V6(addr) => addr.to_bits(),
    }
}

/// Addresses or names, with `|` between them.
pub(crate) fn nameservers(text: &str) -> Result<Vec<String>, Diagnostic> {
    let all = Vec::from_iter(text.split('|').map(|part| part.trim().to_owned()));
    let is_one =
        |text: &String| address(text).is_ok() || hostname(&text.to_ascii_lowercase()).is_ok();
    let diagnostic = || {
        Diagnostic::new(
            "an entry is empty, or is no name server",
            "write them like `1.1.1.1|8.8.8.8`",
        )
    };
    all.iter().all(is_one).then_some(all).ok_or_else(diagnostic)
}

/// `key=value` pairs, with `|` between them.
pub(super) fn labels(text: &str) -> Result<Labels, Diagnostic> {
    let mut labels = Labels::new();
    for (at, pair) in text
        .split('|')
        .enumerate()
        .filter(|(_, text)| !text.trim().is_empty())
    {
        let diagnostic = |what: &str| {
            Diagnostic::new(
                format!("label {} {what}", at + 1),
                "write them like `type=worker|rack=a1`",
            )
        };
        let (key, value) = pair
            .split_once('=')
            .map(|(key, value)| (key.trim(), value.trim()))
            .ok_or_else(|| diagnostic("has no `=`"))?;
        label_key(key).map_err(|_| diagnostic("has a key that Kubernetes refuses"))?;
        label_value(value).map_err(|_| diagnostic("has a value that Kubernetes refuses"))?;
        if labels.insert(key.to_owned(), value.to_owned()).is_some() {
            return Err(diagnostic("repeats a key"));
        }
    }
    Ok(labels)
}

/// Templates add a partition's number to it, which works only on a device's own name.
pub(super) fn disk(text: &str) -> Result<String, Diagnostic> {
    let is_plain = |text: &&str| {
        !text.is_empty()
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    let diagnostic = || {
        Diagnostic::new(
            "this is not a device directly under /dev",
            "write it like `/dev/sda` or `/dev/nvme0n1`",
        )
    };
    text.strip_prefix("/dev/")
        .filter(is_plain)
        .map(|_| text.to_owned())
        .ok_or_else(diagnostic)
}

/// `None` if the cell is empty.
pub(crate) fn vlan(text: &str) -> Result<Option<u16>, Diagnostic> {
    let id = text
        .trim_end_matches(".0")
        .parse()
        .ok()
        .filter(|id| (1..=4094).contains(id));
    let diagnostic = || {
        Diagnostic::new(
            "this is not a VLAN's id",
            "write a number from 1 to 4094, or leave it empty",
        )
    };
    if text.is_empty() {
        Ok(None)
    } else {
        id.map(Some).ok_or_else(diagnostic)
    }
}
