//! An event's `data`: a JSON object that is stored and delivered without re-encoding.

use bytes::Bytes;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Limits;
use crate::error::{Error, Result};

/// A serialised JSON object. Receivers get exactly these bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventData(Bytes);

impl EventData {
    /// Serialises `value`.
    ///
    /// # Errors
    /// [`Error::Invalid`] if `value` doesn't serialise as a JSON object.
    pub fn new(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        Self::from_object(serde_json::to_vec(value).map_err(convert_json_error)?)
    }

    /// Uses the JSON `text` verbatim, except for leading and trailing white space.
    ///
    /// # Errors
    /// [`Error::Invalid`] if `text` is not a JSON object.
    pub fn from_json(text: &str) -> Result<Self> {
        Self::new(serde_json::from_str::<&RawValue>(text).map_err(convert_json_error)?)
    }

    /// Builds the data of an `*.updated` event: `new` under the key `name`, and under `previous_attributes` the old
    /// value of each top-level field that changed. A field that is missing from `old` has the value `null`.
    ///
    /// ```
    /// # use hookwright::EventData;
    /// # use serde_json::json;
    /// let (old, new) = (json!({"id": "c1", "title": "Refunds"}), json!({"id": "c1", "title": "Returns"}));
    /// assert_eq!(
    ///     EventData::updated("card", &old, &new)?.as_bytes(),
    ///     br#"{"card":{"id":"c1","title":"Returns"},"previous_attributes":{"title":"Refunds"}}"#,
    /// );
    /// # Ok::<(), hookwright::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Invalid`] if `old` or `new` doesn't serialise as a JSON object.
    pub fn updated<T: Serialize>(name: &str, old: &T, new: &T) -> Result<Self> {
        #[derive(Serialize)]
        struct Updated<'a, T> {
            #[serde(flatten)]
            object: std::collections::BTreeMap<&'a str, &'a T>,
            previous_attributes: Map<String, Value>,
        }

        let mut previous_attributes = serialize_to_map(old)?;
        for (field, value) in serialize_to_map(new)? {
            if *previous_attributes.entry(&field).or_insert(Value::Null) == value {
                previous_attributes.remove(&field);
            }
        }
        Self::new(&Updated { object: [(name, new)].into(), previous_attributes })
    }

    /// Returns the JSON text.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn into_bytes(self) -> Bytes {
        self.0
    }

    pub(super) fn check_limits(&self, limits: &Limits) -> Result<()> {
        if self.0.len() > limits.data_bytes {
            return Err(Error::too_large("data", limits.data_bytes, "bytes"));
        }
        if is_deeper_than(&self.0, limits.data_depth) {
            return Err(Error::too_large("data", limits.data_depth, "levels of nesting"));
        }
        Ok(())
    }

    fn from_object(json: Vec<u8>) -> Result<Self> {
        // Drop the spare capacity: an event may stay in memory for its whole retention period.
        let json = json.starts_with(b"{").then_some(json).ok_or_else(create_non_object_error)?;
        Ok(Self(json.into_boxed_slice().into()))
    }
}

/// Takes ownership of validated JSON without copying it.
impl TryFrom<Box<RawValue>> for EventData {
    type Error = Error;

    fn try_from(json: Box<RawValue>) -> Result<Self> {
        Self::from_object(Box::<str>::from(json).into_string().into_bytes())
    }
}

fn serialize_to_map(value: &impl Serialize) -> Result<Map<String, Value>> {
    match serde_json::to_value(value).map_err(convert_json_error)? {
        Value::Object(fields) => Ok(fields),
        _ => Err(create_non_object_error()),
    }
}

fn convert_json_error(error: serde_json::Error) -> Error {
    Error::invalid("data", error)
}

fn create_non_object_error() -> Error {
    Error::invalid("data", "must be a JSON object")
}

/// `json` must be valid JSON. It is scanned, not parsed, as `serde_json::Value` rejects valid input such as `1e999`.
fn is_deeper_than(json: &[u8], max_depth: usize) -> bool {
    // Fast path: most data has at most `max_depth` opening brackets, even counting those inside strings.
    if memchr::memchr2_iter(b'{', b'[', json).nth(max_depth).is_none() {
        return false;
    }
    let (mut depth, mut rest) = (0, json);
    while let [byte, tail @ ..] = rest {
        rest = tail;
        match byte {
            b'{' | b'[' if depth == max_depth => return true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b'"' => rest = skip_string(rest),
            _ => {}
        }
    }
    false
}

/// Returns the bytes after the closing quote. `rest` starts just after the opening quote.
fn skip_string(mut rest: &[u8]) -> &[u8] {
    while let Some(index) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[index] == b'"' {
            return &rest[index + 1..];
        }
        rest = &rest[index + 2..];
    }
    &[]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn json_text_is_stored_verbatim() {
        let text = r#"{"z":1, "a":1e2,"big":123456789012345678901234567890,"nul":"\u0000","huge":1e999}"#;
        assert_eq!(EventData::from_json(&format!(" {text}\r\n")).unwrap().as_bytes(), text.as_bytes());
    }

    #[test]
    fn json_other_than_an_object_is_rejected() {
        for invalid_json in ["[]", "1", "null", r#""{}""#, "{", "{} {}", ""] {
            let result = EventData::from_json(invalid_json);
            assert!(matches!(result, Err(Error::Invalid { field, .. }) if field == "data"), "{invalid_json}");
        }
    }

    #[test]
    fn depth_counts_brackets_outside_strings() {
        let json = br#"{"a":[{"b":"[[{\"[[\\"}],"c":{}}"#;
        assert!(is_deeper_than(json, 2));
        assert!(!is_deeper_than(json, 3));
    }

    #[test]
    fn previous_attributes_contain_changed_added_and_removed_fields() {
        let (old, new) = (json!({"same": 1, "changed": 1, "gone": 1}), json!({"same": 1, "changed": 2, "added": 2}));
        let data: Value = serde_json::from_slice(EventData::updated("card", &old, &new).unwrap().as_bytes()).unwrap();
        assert_eq!(data, json!({"card": new, "previous_attributes": {"changed": 1, "gone": 1, "added": null}}));
    }
}
