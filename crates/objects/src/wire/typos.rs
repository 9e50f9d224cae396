//! Finds misspelt fields while serde reads a struct.
//!
//! Unknown fields must be skipped, as each version of Kubernetes adds some. But a PDB whose `minAvailible` is
//! skipped protects nothing. So a key is a fault if it is one typo from a field that the struct reads and lacks.

use std::cell::Cell;
use std::fmt;

use serde::de::value::StrDeserializer;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::Scalar;
use crate::error::{Fault, Problem};
use crate::spelling::is_typo;

/// Wraps a deserializer, and in turn each visitor, seed and sequence below it.
pub(super) struct TypoFinder<'s, T> {
    inner: T,
    /// Those of the struct being visited.
    fields: &'static [&'static str],
    typo: &'s Cell<Option<Fault>>,
}

impl<'s, T> TypoFinder<'s, T> {
    /// A misspelt key is put in `typo`, and skipped.
    pub(super) fn new(inner: T, typo: &'s Cell<Option<Fault>>) -> Self {
        TypoFinder { inner, fields: &[], typo }
    }
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for TypoFinder<'_, D> {
    type Error = D::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.inner.deserialize_struct(name, fields, TypoFinder { inner: visitor, fields, typo: self.typo })
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_seq(TypoFinder::new(visitor, self.typo))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_option(TypoFinder::new(visitor, self.typo))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_map(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_ignored_any(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_newtype_struct(name, visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct tuple tuple_struct
        enum identifier
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for TypoFinder<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    fn visit_none<E: serde::de::Error>(self) -> Result<V::Value, E> {
        self.inner.visit_none()
    }

    fn visit_some<D: Deserializer<'de>>(self, input: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(TypoFinder::new(input, self.typo))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, input: A) -> Result<V::Value, A::Error> {
        self.inner.visit_seq(TypoFinder::new(input, self.typo))
    }

    fn visit_map<A: MapAccess<'de>>(self, input: A) -> Result<V::Value, A::Error> {
        let TypoFinder { inner, fields, typo } = self;
        inner.visit_map(Keys { input, fields, typo, present: 0, suspect: None })
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for TypoFinder<'_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(TypoFinder::new(input, self.typo))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for TypoFinder<'_, A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_element_seed(TypoFinder::new(seed, self.typo))
    }
}

/// Kubernetes turns a field into a list by adding its plural, as with `podIP` and `podIPs`.
fn is_plural(key: &str, field: &str) -> bool {
    key.strip_suffix('s') == Some(field) && !field.ends_with('s')
}

/// The entries of one struct.
struct Keys<'s, 'de, A> {
    input: A,
    fields: &'static [&'static str],
    typo: &'s Cell<Option<Fault>>,
    /// A bit for each of `fields`.
    present: u64,
    /// A key, and which of `fields` it resembles.
    suspect: Option<(Scalar<'de>, usize)>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Keys<'_, 'de, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        let Some(key) = self.input.next_key::<Scalar>()? else {
            if let Some((key, meant)) = self.suspect.filter(|(_, meant)| self.present & (1 << meant) == 0) {
                self.typo.set(Some(key.fault(Problem::Misspelt(self.fields[meant]))));
            }
            return Ok(None);
        };
        let text = key.text();
        if let Some(field) = self.fields.iter().position(|field| *field == text) {
            self.present |= 1 << field;
        } else if let Some(meant) =
            self.fields.iter().position(|field| is_typo(&text, field) && !is_plural(&text, field))
        {
            self.suspect = Some((key, meant));
        }
        seed.deserialize(StrDeserializer::new(&text)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.input.next_value_seed(TypoFinder::new(seed, self.typo))
    }
}
