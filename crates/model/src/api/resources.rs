//! What a node offers and a pod asks for.

use std::collections::BTreeMap;

/// Amounts of each resource: CPU in thousandths of a core, the rest in whole units.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    pub cpu: i64,
    pub memory: i64,
    pub ephemeral_storage: i64,
    pub pods: i64,
    /// Huge pages and extended resources, by name.
    pub other: BTreeMap<String, i64>,
}

impl Resources {
    /// Sets a resource from a Kubernetes quantity. Returns `None`, and changes nothing, if it is not one.
    pub fn set(&mut self, name: &str, quantity: &str) -> Option<()> {
        let amount = parse_quantity(quantity, scale_of(name))?;
        *self.slot(name) = amount;
        Some(())
    }

    /// The amount of a resource, by its Kubernetes name.
    pub fn get(&self, name: &str) -> i64 {
        self.iter()
            .find(|(each, _)| *each == name)
            .map_or(0, |(_, amount)| amount)
    }

    /// Each resource that is not zero, by its Kubernetes name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        [
            ("cpu", self.cpu),
            ("memory", self.memory),
            ("ephemeral-storage", self.ephemeral_storage),
            ("pods", self.pods),
        ]
        .into_iter()
        .chain(
            self.other
                .iter()
                .map(|(name, amount)| (name.as_str(), *amount)),
        )
        .filter(|(_, amount)| *amount != 0)
    }

    /// Adds `other`.
    pub fn add(&mut self, other: &Resources) {
        self.combine(other, i64::saturating_add);
    }

    /// Takes `other` away.
    pub fn subtract(&mut self, other: &Resources) {
        self.combine(other, i64::saturating_sub);
    }

    /// Raises each amount to at least that in `other`.
    pub(crate) fn raise_to(&mut self, other: &Resources) {
        self.combine(other, i64::max);
    }

    /// Replaces each amount that `other` states.
    pub fn overlay(&mut self, other: &Resources) {
        self.combine(other, |own, stated| if stated == 0 { own } else { stated });
    }

    fn combine(&mut self, other: &Resources, merge: impl Fn(i64, i64) -> i64) {
        self.cpu = merge(self.cpu, other.cpu);
        self.memory = merge(self.memory, other.memory);
        self.ephemeral_storage = merge(self.ephemeral_storage, other.ephemeral_storage);
        self.pods = merge(self.pods, other.pods);
        for (name, amount) in &other.other {
            let slot = self.slot(name);
            *slot = merge(*slot, *amount);
        }
    }

    pub(super) fn slot(&mut self, name: &str) -> &mut i64 {
        match name {
            "cpu" => &mut self.cpu,
            "memory" => &mut self.memory,
            "ephemeral-storage" => &mut self.ephemeral_storage,
            "pods" => &mut self.pods,
            _ => self.other.entry(name.to_owned()).or_default(),
        }
    }
}

/// The power of ten by which amounts of a resource are multiplied. A quota's names, such as `limits.cpu`, work too.
pub fn scale_of(name: &str) -> i32 {
    if unprefixed(name) == "cpu" { 3 } else { 0 }
}

fn unprefixed(name: &str) -> &str {
    name.strip_prefix("requests.")
        .or_else(|| name.strip_prefix("limits."))
        .unwrap_or(name)
}

/// Writes an amount of the named resource as an exact Kubernetes quantity.
pub fn format_quantity(name: &str, amount: i64) -> String {
    let name = unprefixed(name);
    if name == "cpu" {
        return if amount % 1000 == 0 {
            (amount / 1000).to_string()
        } else {
            format!("{amount}m")
        };
    }
    let in_bytes =
        name == "memory" || name == "ephemeral-storage" || name.starts_with("hugepages-");
    [("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)]
        .into_iter()
        .find(|(_, shift)| in_bytes && amount != 0 && amount % (1_i64 << shift) == 0)
        .map_or_else(
            || amount.to_string(),
            |(suffix, shift)| format!("{}{suffix}", amount >> shift),
        )
}

/// Reads a quantity, multiplies it by ten to the power of `scale`, and rounds up as Kubernetes does.
pub fn parse_quantity(text: &str, scale: i32) -> Option<i64> {
    let text = text.trim();
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let digits = whole
        .chars()
        .chain(fraction.chars())
        .try_fold(0_u128, |sum, digit| {
            sum.checked_mul(10)?
                .checked_add(u128::from(digit.to_digit(10)?))
        })?;
    let (twos, tens): (u32, i32) = match suffix {
        "" => (0, 0),
        "n" => (0, -9),
        "u" => (0, -6),
        "m" => (0, -3),
        "k" => (0, 3),
        "M" => (0, 6),
        "G" => (0, 9),
        "T" => (0, 12),
        "P" => (0, 15),
        "E" => (0, 18),
        "Ki" => (10, 0),
        "Mi" => (20, 0),
        "Gi" => (30, 0),
        "Ti" => (40, 0),
        "Pi" => (50, 0),
        "Ei" => (60, 0),
        _ => (
            0,
            suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?.into(),
        ),
    };
    let tens = tens + scale - i32::try_from(fraction.len()).ok()?;
    let value = digits.saturating_mul(1 << twos);
    let power = 10_u128.saturating_pow(tens.unsigned_abs());
    let value = if tens >= 0 {
        value.saturating_mul(power)
    } else {
        value.div_ceil(power)
    };
    Some(i64::try_from(value).unwrap_or(i64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_round_up_to_the_unit() {
        assert_eq!(parse_quantity("0.1", 3), Some(100));
        assert_eq!(parse_quantity("1500u", 3), Some(2));
        assert_eq!(parse_quantity("1.5Gi", 0), Some(3 << 29));
        assert_eq!(parse_quantity("12e6", 0), Some(12_000_000));
        assert_eq!(parse_quantity("1288490188800m", 0), Some(1_288_490_189));
        assert_eq!(parse_quantity("99Ei", 0), Some(i64::MAX));
        for bad in ["", ".", "1.2.3", "1GB", "-1", "lots"] {
            assert_eq!(parse_quantity(bad, 0), None, "{bad}");
        }
    }

    #[test]
    fn quantities_are_written_exactly() {
        assert_eq!(format_quantity("cpu", 3920), "3920m");
        assert_eq!(format_quantity("memory", 3 << 29), "1536Mi");
        assert_eq!(format_quantity("nvidia.com/gpu", 1024), "1024");
    }
}
