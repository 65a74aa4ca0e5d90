//! The id of an organisation, which is one of the host's customers.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::text::check_field;
use crate::error::{Error, Result};

/// An organisation's id: 1 to 128 printable ASCII bytes, such as an integer, a UUID or a slug.
///
/// In JSON, a canonical non-negative integer below 2⁵³ is a number, and any other id is a string.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OrgId(Arc<str>);

impl OrgId {
    /// Creates an id from `text`. Integers convert with `into`.
    ///
    /// # Errors
    /// [`Error::Invalid`] if `text` is empty, longer than 128 bytes or not printable ASCII.
    pub fn new(text: &str) -> Result<Self> {
        let is_valid = (1..=128).contains(&text.len()) && text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        check_field("org_id", is_valid, "must be 1 to 128 printable ASCII bytes")?;
        Ok(Self(text.into()))
    }

    /// Returns the id as a string.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn as_json_number(&self) -> Option<u64> {
        let is_canonical = &*self.0 == "0" || self.0.starts_with(|first| matches!(first, '1'..='9'));
        self.0.parse().ok().filter(|&number| is_canonical && number < 1 << 53)
    }
}

macro_rules! impl_from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for OrgId {
            fn from(id: $integer) -> Self {
                Self(id.to_string().into())
            }
        }
    )*};
}
impl_from_integers!(i32, i64, u32, u64, usize);

impl From<&OrgId> for OrgId {
    fn from(id: &OrgId) -> Self {
        id.clone()
    }
}

impl AsRef<str> for OrgId {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl FromStr for OrgId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::new(text)
    }
}

impl fmt::Display for OrgId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Serialize for OrgId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.as_json_number().filter(|_| serializer.is_human_readable()) {
            Some(number) => serializer.serialize_u64(number),
            None => serializer.serialize_str(&self.0),
        }
    }
}

impl<'de> Deserialize<'de> for OrgId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(OrgIdVisitor)
        } else {
            deserializer.deserialize_str(OrgIdVisitor)
        }
    }
}

struct OrgIdVisitor;

impl Visitor<'_> for OrgIdVisitor {
    type Value = OrgId;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an organisation id, as an integer or a string")
    }

    fn visit_u64<E>(self, id: u64) -> Result<OrgId, E> {
        Ok(id.into())
    }

    fn visit_i64<E>(self, id: i64) -> Result<OrgId, E> {
        Ok(id.into())
    }

    fn visit_str<E: de::Error>(self, id: &str) -> Result<OrgId, E> {
        OrgId::new(id).map_err(E::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_canonical_safe_integer_is_a_json_number() {
        for (text, json) in [
            ("0", "0"),
            ("42", "42"),
            ("9007199254740991", "9007199254740991"),
            ("9007199254740992", r#""9007199254740992""#),
            ("042", r#""042""#),
            ("+42", r#""+42""#),
            ("-1", r#""-1""#),
            (r#"a"b\c"#, r#""a\"b\\c""#),
        ] {
            let id = OrgId::new(text).unwrap();
            assert_eq!(serde_json::to_string(&id).unwrap(), json);
            assert_eq!(serde_json::from_str::<OrgId>(json).unwrap(), id);
        }
    }

    #[test]
    fn an_empty_too_long_or_non_printable_id_is_rejected() {
        for invalid in ["", "a\nb", "æ", "\u{7f}", &"x".repeat(129)] {
            assert!(OrgId::new(invalid).is_err(), "{invalid:?}");
        }
    }
}
