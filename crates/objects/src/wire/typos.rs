//! Finds misspelt fields while serde reads a struct.
//!
//! Unknown fields must be skipped, as each version of Kubernetes adds some. But a PDB whose `minAvailible` is
//! skipped protects nothing. So a key is a fault if it is one typo from a field that the struct reads and lacks.

use std::cell::Cell;
use std::fmt;

use serde::de::value::StrDeserializer;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::Scalar;
use crate::error::{DumpProblem, ProblemAt};
use crate::spelling::is_typo;

thread_local! {
    /// The latest typo. serde has no other way to hand something up without failing.
    pub(super) static FOUND: Cell<Option<ProblemAt>> = const { Cell::new(None) };
}

/// The deserializer of one struct. A misspelt key is put in [`FOUND`], and skipped.
pub(crate) struct Checked<D>(pub D);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Checked<D> {
    type Error = D::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.0
            .deserialize_struct(name, fields, StructVisitor { visitor, fields })
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct newtype_struct
        seq tuple tuple_struct map enum identifier ignored_any
    }
}

struct StructVisitor<V> {
    visitor: V,
    fields: &'static [&'static str],
}

impl<'de, V: Visitor<'de>> Visitor<'de> for StructVisitor<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.visitor.expecting(f)
    }

    /// Some tools write an empty object as `[]`.
    fn visit_seq<A: SeqAccess<'de>>(self, input: A) -> Result<V::Value, A::Error> {
        self.visitor.visit_seq(input)
    }

    fn visit_map<A: MapAccess<'de>>(self, input: A) -> Result<V::Value, A::Error> {
        self.visitor.visit_map(Keys {
            input,
            fields: self.fields,
            present: 0,
            suspect: None,
        })
    }
}

/// Kubernetes turns a field into a list by adding its plural, as with `podIP` and `podIPs`.
fn is_plural(key: &str, field: &str) -> bool {
    key.strip_suffix('s') == Some(field) && !field.ends_with('s')
}

/// The entries of one struct.
struct Keys<'de, A> {
    input: A,
    fields: &'static [&'static str],
    /// A bit for each of `fields`.
    present: u64,
    /// A key, and which of `fields` it resembles.
    suspect: Option<(Scalar<'de>, usize)>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Keys<'de, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let Some(key) = self.input.next_key::<Scalar>()? else {
            if let Some((key, meant)) = self
                .suspect
                .filter(|(_, meant)| self.present & (1 << meant) == 0)
            {
                FOUND.set(Some(key.fault(DumpProblem::Misspelt(self.fields[meant]))));
            }
            return Ok(None);
        };
        let text = key.text();
        if let Some(field) = self.fields.iter().position(|field| *field == text) {
            self.present |= 1 << field;
        } else if let Some(meant) = self
            .fields
            .iter()
            .position(|field| is_typo(&text, field) && !is_plural(&text, field))
        {
            self.suspect = Some((key, meant));
        }
        seed.deserialize(StrDeserializer::new(&text)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.input.next_value_seed(seed)
    }
}
