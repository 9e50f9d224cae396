//! A string, number or boolean, kept as it was written until something needs its value.

use std::borrow::Cow;
use std::str::FromStr;

use remuda_model::time::Time;
use serde::de::value::{self, StrDeserializer};
use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error};
use serde_json::value::RawValue;

use super::Parsed;
use crate::error::{DumpProblem, ProblemAt};

/// A scalar's JSON, with its quotes. Empty if it is absent or null.
///
/// Keeping the source means that a bare `1.30` reads as `1.30`, and that a bad value knows where it stands.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scalar<'a>(pub(super) &'a str);

impl PartialEq for Scalar<'_> {
    fn eq(&self, other: &Self) -> bool {
        // Most fields are absent, and glibc's `memcmp` is very slow on the dangling pointer of an empty string.
        self.0.len() == other.0.len() && (self.is_absent() || self.0 == other.0)
    }
}

impl<'a> Scalar<'a> {
    pub(crate) fn is_absent(self) -> bool {
        self.0.is_empty()
    }

    /// The text, which is empty if it is absent.
    pub(crate) fn text(self) -> Cow<'a, str> {
        match self
            .0
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'))
        {
            Some(inner) if inner.bytes().any(|byte| byte == b'\\') => {
                serde_json::from_str(self.0).map_or(Cow::Borrowed(inner), Cow::Owned)
            }
            Some(inner) => Cow::Borrowed(inner),
            None => Cow::Borrowed(self.0),
        }
    }

    pub(crate) fn is(self, text: &str) -> bool {
        self.text() == text
    }

    /// Whether it is absent or an empty string.
    pub(crate) fn is_empty(self) -> bool {
        matches!(self.0.as_bytes(), [] | [b'"', b'"'])
    }

    pub(crate) fn string(self) -> String {
        self.text().into_owned()
    }

    /// The text, unless it is empty.
    pub(crate) fn optional(self) -> Option<String> {
        (!self.is_empty()).then(|| self.string())
    }

    /// Whether it is `true`, as a boolean, an annotation or a condition's `True`.
    pub(crate) fn is_true(self) -> bool {
        self.text().eq_ignore_ascii_case("true")
    }

    /// A boolean field, which is false if it is absent.
    pub(crate) fn flag(self) -> Parsed<bool> {
        match &*self.text().to_ascii_lowercase() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" | "" => Ok(false),
            _ => Err(self.fault(DumpProblem::Expected("true or false"))),
        }
    }

    pub(crate) fn number<T: FromStr>(self) -> Parsed<Option<T>> {
        self.parse("a whole number within the field's range", |text| {
            whole(text).parse().ok()
        })
    }

    pub(crate) fn time(self) -> Parsed<Option<Time>> {
        /// What Go writes for a time that was never set.
        const UNSET: Time = Time(-62_135_596_800_000);
        let parse = |text: &str| {
            text.parse::<jiff::Timestamp>()
                .ok()
                .map(|time| Time(time.as_millisecond()))
        };
        // Rancher's support bundles write this for a time that is not set.
        if self.is("null") {
            return Ok(None);
        }
        Ok(self
            .parse("a time such as 2026-01-31T09:30:00Z", parse)?
            .filter(|time| *time != UNSET))
    }

    /// The variant of an enum that has this name.
    pub(crate) fn variant<T: DeserializeOwned>(self, expected: &'static str) -> Parsed<Option<T>> {
        self.parse(expected, |text| {
            T::deserialize(StrDeserializer::<value::Error>::new(text)).ok()
        })
    }

    /// `None` if the text is empty, and a fault if `parse` refuses it.
    pub(crate) fn parse<T>(
        self,
        expected: &'static str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Parsed<Option<T>> {
        if self.is_empty() {
            return Ok(None);
        }
        parse(&self.text())
            .map(Some)
            .ok_or_else(|| self.fault(DumpProblem::Expected(expected)))
    }

    pub(crate) fn fault(self, problem: DumpProblem) -> ProblemAt {
        ProblemAt::at(self.0, problem)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Scalar<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(input)?.get();
        match json.as_bytes().first() {
            Some(b'{' | b'[') => Err(D::Error::custom("expected a single value")),
            Some(b'n') => Ok(Scalar(&json[..0])),
            _ => Ok(Scalar(json)),
        }
    }
}

/// A whole number in decimal, from any spelling that kubectl takes. Tools that hold every number as a float write
/// `3.0` and `2e+09`, and YAML has `0x10`, `0o20`, `020` and `1_000`. Other text stays as it is.
pub(crate) fn whole(text: &str) -> Cow<'_, str> {
    if text == "0" || !text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Cow::Borrowed(text);
    }
    let bare = text.replace('_', "");
    let (sign, digits) = bare
        .strip_prefix('-')
        .map_or((1, bare.trim_start_matches('+')), |digits| (-1, digits));
    let mut radixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)].into_iter();
    let exact = radixes
        .find_map(|(prefix, radix)| u64::from_str_radix(digits.strip_prefix(prefix)?, radix).ok())
        .map(i128::from);
    let float = || {
        digits
            .parse::<f64>()
            .ok()
            .filter(|number| number.fract() == 0.0 && *number >= 0.0)
            .map(|number| number as i128)
    };
    exact.or_else(float).map_or(Cow::Borrowed(text), |number| {
        Cow::Owned((sign * number).to_string())
    })
}
