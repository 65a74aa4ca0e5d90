//! Cursor-based pagination.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

const MAX_PAGE_SIZE: usize = 200;
const DEFAULT_PAGE_SIZE: usize = 50;

/// One page of a list. A page with fewer items than the limit is not necessarily the last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema), schemars(rename = "{T}Page"))]
#[non_exhaustive]
pub struct Page<T, C = Cursor> {
    /// The items.
    pub data: Vec<T>,
    /// The cursor for the next page. The feed also returns one on its last page, for the next poll.
    pub next_cursor: Option<C>,
    /// Whether more items may be available now.
    pub has_more: bool,
}

impl<T> Page<T> {
    /// Paginates an in-memory list. `items` yields `(position, item)` in ascending order of position.
    pub(crate) fn paginate(
        items: impl Iterator<Item = (u64, T)>,
        limit: Option<usize>,
        cursor: Option<Cursor>,
    ) -> Result<Self> {
        let mut rest = items.skip_while(|(position, _)| cursor.is_some_and(|cursor| *position < cursor.0));
        let data = rest.by_ref().take(resolve_page_size(limit)?).map(|(_, item)| item).collect();
        let next_cursor = rest.next().map(|(position, _)| Cursor(position));
        Ok(Self { data, next_cursor, has_more: next_cursor.is_some() })
    }
}

pub(crate) fn resolve_page_size(limit: Option<usize>) -> Result<usize> {
    let size = limit.unwrap_or(DEFAULT_PAGE_SIZE);
    (1..=MAX_PAGE_SIZE).contains(&size).then_some(size).ok_or_else(|| Error::invalid("limit", "must be from 1 to 200"))
}

impl<T> From<Vec<T>> for Page<T> {
    /// Wraps a complete list in a single page.
    fn from(data: Vec<T>) -> Self {
        Self { data, next_cursor: None, has_more: false }
    }
}

/// A position in a list. Its string form remains valid across restarts and nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Cursor(pub(crate) u64);

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cur_{}", self.0)
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // Stores represent positions as signed 64-bit integers.
        let position = text.strip_prefix("cur_").and_then(|digits| digits.parse::<i64>().ok()?.try_into().ok());
        position.map(Self).ok_or_else(|| Error::invalid("cursor", "must be a next_cursor from an earlier page"))
    }
}

impl From<Cursor> for String {
    fn from(cursor: Cursor) -> Self {
        cursor.to_string()
    }
}

impl TryFrom<String> for Cursor {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}
