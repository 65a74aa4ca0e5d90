//! Event types, and the masks that match them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::text::{check_field, quote_excerpt};
use crate::error::{Error, Result};

const MAX_BYTES: usize = 128;

pub(crate) const PING: &str = "webhook.ping";
pub(crate) const ENDPOINT_DISABLED: &str = "webhook.endpoint_disabled";

/// An event's type, such as `card.updated`: two or more dot-separated segments of `[A-Za-z0-9_]`, in at most
/// 128 bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct EventType(String);

impl EventType {
    /// Wraps a built-in `webhook.*` type without validating it.
    pub(super) fn from_builtin(name: &'static str) -> Self {
        Self(name.into())
    }

    /// Returns the type as a string.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Rejects `webhook.*` types, which only the engine publishes.
    pub(crate) fn check_not_reserved(&self) -> Result<()> {
        let is_reserved = self.0.starts_with("webhook.");
        check_field("type", !is_reserved, format_args!("{self} has the prefix webhook., which is reserved"))
    }
}

impl TryFrom<String> for EventType {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        if is_valid_type(&text) {
            return Ok(Self(text));
        }
        let rule = "two or more dot-separated segments of letters, digits and _, in at most 128 bytes";
        Err(Error::invalid("type", format_args!("{} is not {rule}", quote_excerpt(&text))))
    }
}

impl FromStr for EventType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.to_owned().try_into()
    }
}

impl AsRef<str> for EventType {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl PartialEq<&str> for EventType {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}

/// A pattern for event types. `card.updated` matches only that type, `card.*` matches every type that starts with
/// `card.`, and `*`, the default, matches every type.
///
/// ```
/// # use hookwright::Mask;
/// let mask: Mask = "card.*".parse()?;
/// assert!(mask.matches(&"card.note.added".parse()?));
/// assert!(!mask.matches(&"cards.merged".parse()?));
/// # Ok::<(), hookwright::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mask(Pattern);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
enum Pattern {
    #[default]
    All,
    Prefix(String),
    Exact(String),
}

impl Mask {
    /// The mask `*`, which matches every type.
    pub const ALL: Self = Self(Pattern::All);

    /// Returns the event type, if the mask has no wildcard.
    pub fn as_exact(&self) -> Option<&str> {
        if let Pattern::Exact(kind) = &self.0 { Some(kind) } else { None }
    }

    /// Returns the prefix, including its trailing dot, if the mask has the form `card.*`.
    pub fn as_prefix(&self) -> Option<&str> {
        if let Pattern::Prefix(prefix) = &self.0 { Some(prefix) } else { None }
    }

    /// Parses `text`. `field` is the field name that an error reports.
    pub(crate) fn parse(field: &str, text: &str) -> Result<Self> {
        let pattern = match text.strip_suffix(".*") {
            None if text == "*" => Pattern::All,
            None if is_valid_type(text) => Pattern::Exact(text.into()),
            Some(name) if text.len() <= MAX_BYTES && is_dotted_name(name) => Pattern::Prefix(format!("{name}.")),
            _ => {
                let forms = "a type such as card.updated, a prefix such as card.*, or *";
                return Err(Error::invalid(field, format_args!("the mask {} is not {forms}", quote_excerpt(text))));
            }
        };
        Ok(Self(pattern))
    }

    /// Whether the mask matches `kind`.
    pub fn matches(&self, kind: &EventType) -> bool {
        match &self.0 {
            Pattern::All => true,
            Pattern::Prefix(prefix) => kind.0.starts_with(prefix),
            Pattern::Exact(exact) => kind.0 == *exact,
        }
    }
}

impl fmt::Display for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_exact() {
            Some(kind) => f.write_str(kind),
            None => write!(f, "{}*", self.as_prefix().unwrap_or_default()),
        }
    }
}

impl FromStr for Mask {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse("type", text)
    }
}

fn is_valid_type(text: &str) -> bool {
    text.len() <= MAX_BYTES && text.contains('.') && is_dotted_name(text)
}

fn is_dotted_name(text: &str) -> bool {
    text.split('.').all(|part| !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_has_two_or_more_alphanumeric_segments() {
        for valid in ["a.b", "Access_request.v2.resolved", &format!("a.{}", "b".repeat(126))] {
            assert!(valid.parse::<EventType>().is_ok(), "{valid}");
        }
        let too_long = format!("a.{}", "b".repeat(127));
        for invalid in ["", "card", "card.", ".card", "a..b", "a.b-c", "card.*", "a.æ", &too_long] {
            assert!(invalid.parse::<EventType>().is_err(), "{invalid}");
        }
    }

    #[test]
    fn a_prefix_mask_matches_whole_segments() {
        let matches = |mask: &str, kind: &str| mask.parse::<Mask>().unwrap().matches(&kind.parse().unwrap());
        assert!(matches("*", "card.updated"));
        assert!(matches("card.*", "card.note.added"));
        assert!(matches("card.updated", "card.updated"));
        assert!(!matches("card.*", "cards.merged"));
        assert!(!matches("card.updated", "card.updated_again"));
    }

    #[test]
    fn a_malformed_mask_is_rejected() {
        for invalid in ["", "card", "card*", "*.updated", "card.*.added", "card.up*", "**", ".*", "*.*"] {
            assert!(invalid.parse::<Mask>().is_err(), "{invalid}");
        }
    }
}
