//! Validation of input fields, such as the length checks for strings and lists.

use crate::error::{Error, Result};

const MAX_TEXT_BYTES: usize = 256;

/// Returns [`Error::Invalid`] with `field` and `reason` unless `is_valid`.
pub(super) fn check_field(field: &str, is_valid: bool, reason: impl ToString) -> Result<()> {
    if is_valid { Ok(()) } else { Err(Error::invalid(field, reason)) }
}

/// Checks that `text` is 1 to [`MAX_TEXT_BYTES`] bytes long. `field` is the field name that an error reports.
pub(crate) fn check_text(field: &str, text: &str) -> Result<()> {
    let is_valid = (1..=MAX_TEXT_BYTES).contains(&text.len());
    check_field(field, is_valid, format_args!("must be 1 to {MAX_TEXT_BYTES} bytes long"))
}

pub(super) fn check_list(field: &str, items: &[String], max_items: usize) -> Result<()> {
    let item_count = items.len();
    check_field(field, item_count <= max_items, format_args!("has {item_count} items, and the limit is {max_items}"))?;
    items.iter().try_for_each(|item| check_text(field, item))
}

/// Returns at most the first 64 bytes of `text`, quoted and escaped for an error message.
pub(super) fn quote_excerpt(text: &str) -> String {
    let prefix = &text[..text.floor_char_boundary(64)];
    format!("{prefix:?}{}", if prefix.len() < text.len() { "…" } else { "" })
}
