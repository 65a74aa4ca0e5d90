//! Custom HTTP headers that are added to an endpoint's deliveries.

use std::collections::BTreeMap;
use std::fmt;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

use super::text::{check_field, quote_excerpt};
use crate::error::{Error, Result};

const MAX_HEADERS: usize = 20;
const MAX_BYTES: usize = 8192;

/// Header names that the engine sets itself or that control the connection.
const RESERVED_NAMES: [&str; 15] = [
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "user-agent",
];

/// Custom headers for an endpoint's deliveries, such as a receiver's API key: at most 20 headers and 8 KiB. They are
/// sealed like secrets, and `Debug` prints only their names.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
pub struct Headers(BTreeMap<String, String>);

impl Headers {
    pub(crate) fn list_names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    pub(crate) fn expose_values(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(String::as_str)
    }

    /// `prefix` is the `delivery.header_prefix` setting. Errors never contain a header value.
    pub(crate) fn validate(&self, prefix: &str) -> Result<()> {
        let byte_count: usize = self.0.iter().map(|(name, value)| name.len() + value.len()).sum();
        let is_valid = self.0.len() <= MAX_HEADERS && byte_count <= MAX_BYTES;
        check_field("headers", is_valid, format_args!("the limit is {MAX_HEADERS} headers and {MAX_BYTES} bytes"))?;
        let prefixes = ["webhook", prefix].map(|prefix| format!("{}-", prefix.to_ascii_lowercase()));
        let is_reserved =
            |name: &str| RESERVED_NAMES.contains(&name) || prefixes.iter().any(|prefix| name.starts_with(prefix));
        match self.0.keys().find(|name| is_reserved(&name.to_ascii_lowercase())) {
            Some(name) => Err(create_error(name, "is a reserved header name")),
            None => self.to_header_map().map(drop),
        }
    }

    pub(crate) fn to_header_map(&self) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.0 {
            let parsed_name: HeaderName = name.parse().map_err(|_| create_error(name, "is not a valid header name"))?;
            let value = HeaderValue::from_str(value).ok().filter(|_| value.is_ascii());
            let reason = "has a line break or another character that is not printable ASCII";
            let mut value = value.ok_or_else(|| create_error(name, reason))?;
            value.set_sensitive(true);
            if headers.insert(parsed_name, value).is_some() {
                return Err(create_error(name, "is a duplicate header name"));
            }
        }
        Ok(headers)
    }
}

fn create_error(name: &str, reason: &str) -> Error {
    Error::invalid("headers", format_args!("{} {reason}", quote_excerpt(name)))
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl<N: Into<String>, V: Into<String>, const COUNT: usize> From<[(N, V); COUNT]> for Headers {
    fn from(pairs: [(N, V); COUNT]) -> Self {
        pairs.into_iter().collect()
    }
}

impl fmt::Debug for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
