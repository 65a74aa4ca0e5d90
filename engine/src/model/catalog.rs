//! The catalog of the event types that the host publishes.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::text::check_field;
use super::{ENDPOINT_DISABLED, EventType, Mask, PING};
use crate::error::{Error, Result};

/// One event type in the catalog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct CatalogEntry {
    /// The event type.
    #[serde(rename = "type")]
    pub kind: EventType,
    /// Describes when events of this type are published.
    pub description: String,
    /// Whether events of this type are restricted to endpoints with the admin role.
    pub admin_only: bool,
    /// A JSON Schema of the event's `data`. It is documentation only: events are not validated against it.
    pub schema: Option<Value>,
    /// An example of the event's `data`.
    pub example: Option<Value>,
}

impl CatalogEntry {
    /// Creates an entry that is not restricted to the admin role.
    ///
    /// # Errors
    /// [`Error::Invalid`] if `kind` is malformed or starts with `webhook.`.
    pub fn new(kind: &str, description: impl Into<String>) -> Result<Self> {
        let kind: EventType = kind.parse()?;
        kind.check_not_reserved()?;
        Ok(Self { kind, description: description.into(), admin_only: false, schema: None, example: None })
    }

    /// Restricts events of this type to endpoints with the admin role.
    #[must_use]
    pub fn admin_only(self) -> Self {
        Self { admin_only: true, ..self }
    }

    /// Sets the JSON Schema of `data`.
    #[must_use]
    pub fn schema(self, schema: Value) -> Self {
        Self { schema: Some(schema), ..self }
    }

    /// Sets the example of `data`.
    #[must_use]
    pub fn example(self, example: Value) -> Self {
        Self { example: Some(example), ..self }
    }
}

/// The host's event types and the built-in `webhook.*` types. If the host lists no type, every type is accepted.
pub(crate) struct Catalog {
    entries: BTreeMap<EventType, CatalogEntry>,
    accepts_any_type: bool,
}

impl Catalog {
    pub(crate) fn new(host_entries: Vec<CatalogEntry>) -> Result<Self> {
        let mut catalog = Self { entries: BTreeMap::new(), accepts_any_type: host_entries.is_empty() };
        for entry in host_entries.into_iter().chain(create_builtin_entries()) {
            if let Some(duplicate) = catalog.entries.insert(entry.kind.clone(), entry) {
                return Err(Error::invalid("catalog", format_args!("lists {} twice", duplicate.kind)));
            }
        }
        Ok(catalog)
    }

    pub(crate) fn iter_entries(&self) -> impl Iterator<Item = &CatalogEntry> {
        self.entries.values()
    }

    /// The accepted types, or `None` if every type is accepted.
    pub(crate) fn list_accepted_types(&self) -> Option<Vec<EventType>> {
        (!self.accepts_any_type).then(|| self.entries.keys().cloned().collect())
    }

    pub(crate) fn list_admin_only_types(&self) -> Vec<EventType> {
        self.iter_entries().filter(|entry| entry.admin_only).map(|entry| entry.kind.clone()).collect()
    }

    pub(crate) fn check_type_listed(&self, kind: &EventType) -> Result<()> {
        let is_listed = self.accepts_any_type || self.entries.contains_key(kind);
        check_field("type", is_listed, format_args!("{kind} is not in the catalog"))
    }

    pub(crate) fn has_type_matching(&self, mask: &Mask) -> bool {
        self.accepts_any_type || self.entries.keys().any(|kind| mask.matches(kind))
    }

    pub(crate) fn is_admin_only(&self, kind: &EventType) -> bool {
        self.entries.get(kind).is_some_and(|entry| entry.admin_only)
    }
}

fn create_builtin_entries() -> [CatalogEntry; 2] {
    let create_entry = |kind, description: &str, properties: Value, example: Value| {
        let required: Vec<_> = example.as_object().into_iter().flat_map(|fields| fields.keys()).collect();
        CatalogEntry {
            kind: EventType::from_builtin(kind),
            description: description.into(),
            admin_only: true,
            schema: Some(json!({"type": "object", "properties": properties, "required": required})),
            example: Some(example),
        }
    };
    let (string, id) = (json!({"type": "string"}), "wh_019b8f2c41a07d3e5c9a1b2f60e4d871");
    [
        create_entry(PING, "A manual test delivery.", json!({"webhook_id": string}), json!({"webhook_id": id})),
        create_entry(
            ENDPOINT_DISABLED,
            "Another endpoint was paused after repeated failures, or disabled because it responded with 410.",
            json!({
                "webhook_id": string,
                "url": string,
                "status": {"enum": ["paused", "disabled"]},
                "reason": {"enum": ["failures", "gone"]},
            }),
            json!({"webhook_id": id, "url": "https://example.com", "status": "paused", "reason": "failures"}),
        ),
    ]
}
