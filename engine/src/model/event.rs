//! Events, as a host publishes them and as the feed returns them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::text::{check_field, check_list, check_text};
use super::{EventData, EventId, EventType, Limits, OrgId};
use crate::error::Result;

/// The earliest valid `created_at`. RFC 3339 can't represent a time before 0000-01-01.
const YEAR_ZERO: Timestamp = Timestamp::constant(-62_167_219_200, 0);

/// The host's object that an event refers to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
pub struct Object {
    /// The object's type, such as `card`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The object's id in the host application.
    pub id: String,
}

impl<K: Into<String>, I: Into<String>> From<(K, I)> for Object {
    fn from((kind, id): (K, I)) -> Self {
        Self { kind: kind.into(), id: id.into() }
    }
}

/// The attributes that determine which endpoints receive an event. They are never sent to a receiver.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Audience {
    /// The collection that contains the object.
    pub collection: Option<String>,
    /// The object's tags.
    pub tags: Vec<String>,
    /// If not empty, the event is visible only to endpoints with one of these data profiles.
    pub data_profiles: Vec<String>,
    /// Whether the event is visible only to endpoints with the admin role.
    pub admin_only: bool,
}

/// An event to publish.
///
/// ```
/// # use hookwright::NewEvent;
/// let card = serde_json::json!({"id": "c1", "title": "Refunds"});
/// let event = NewEvent::new("card.updated", ("card", "c1"), &card)?.collection("support").tags(["billing"]);
/// # Ok::<(), hookwright::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NewEvent {
    /// The event type.
    pub kind: EventType,
    /// The object that the event refers to.
    pub object: Object,
    /// The payload. It should contain only fields that every reader of the object is authorised to see.
    pub data: EventData,
    /// The time of the change, stored with microsecond precision. Default: the time of publication.
    pub created_at: Option<Timestamp>,
    /// The schema version of `data`. Default: [`Settings::api_version`](crate::Settings::api_version).
    pub api_version: Option<String>,
    /// Determines which endpoints receive the event.
    pub audience: Audience,
}

impl NewEvent {
    /// Creates an event, serialising `data` as JSON.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) if `kind` is malformed or `data` doesn't serialise as a JSON object.
    pub fn new(kind: &str, object: impl Into<Object>, data: &(impl Serialize + ?Sized)) -> Result<Self> {
        Self::with_data(kind, object, EventData::new(data)?)
    }

    /// Creates an event from data that is already serialised, such as [JSON text](EventData::from_json).
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) if `kind` is malformed.
    pub fn with_data(kind: &str, object: impl Into<Object>, data: EventData) -> Result<Self> {
        let (kind, object) = (kind.parse()?, object.into());
        Ok(Self { kind, object, data, created_at: None, api_version: None, audience: Audience::default() })
    }

    /// Sets the time of the change.
    #[must_use]
    pub fn created_at(self, time: Timestamp) -> Self {
        Self { created_at: Some(time), ..self }
    }

    /// Sets the schema version of `data`.
    #[must_use]
    pub fn api_version(self, version: impl Into<String>) -> Self {
        Self { api_version: Some(version.into()), ..self }
    }

    /// Sets the collection that contains the object.
    #[must_use]
    pub fn collection(mut self, collection: impl Into<String>) -> Self {
        self.audience.collection = Some(collection.into());
        self
    }

    /// Sets the object's tags.
    #[must_use]
    pub fn tags(mut self, tags: impl IntoIterator<Item: Into<String>>) -> Self {
        self.audience.tags = tags.into_iter().map(Into::into).collect();
        self
    }

    /// Restricts the event to endpoints with one of these data profiles.
    #[must_use]
    pub fn data_profiles(mut self, profiles: impl IntoIterator<Item: Into<String>>) -> Self {
        self.audience.data_profiles = profiles.into_iter().map(Into::into).collect();
        self
    }

    /// Restricts the event to endpoints with the admin role.
    #[must_use]
    pub fn admin_only(mut self) -> Self {
        self.audience.admin_only = true;
        self
    }

    pub(crate) fn validate(&self, limits: &Limits) -> Result<()> {
        self.kind.check_not_reserved()?;
        check_text("object.type", &self.object.kind)?;
        check_text("object.id", &self.object.id)?;
        check_field("created_at", self.created_at.is_none_or(|time| time >= YEAR_ZERO), "is before the year 0")?;
        self.api_version.iter().try_for_each(|version| check_text("api_version", version))?;
        self.audience.collection.iter().try_for_each(|collection| check_text("collection", collection))?;
        check_list("tags", &self.audience.tags, limits.list_items)?;
        check_list("data_profiles", &self.audience.data_profiles, limits.list_items)?;
        self.data.check_limits(limits)
    }
}

/// The metadata of a stored event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Published {
    /// The event's id.
    pub id: EventId,
    /// The event type.
    #[serde(rename = "type")]
    pub kind: EventType,
    /// The time of the change.
    #[cfg_attr(feature = "json-schema", schemars(with = "super::DateTime"))]
    pub created_at: Timestamp,
    /// The organisation that the event belongs to.
    pub org_id: OrgId,
    /// The schema version of the event's data.
    pub api_version: String,
    /// The object that the event refers to.
    pub object: Object,
}

/// An event in the feed.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Event {
    /// The event's metadata.
    #[serde(flatten)]
    pub published: Published,
    /// The data, exactly as published.
    #[cfg_attr(feature = "json-schema", schemars(with = "serde_json::Map<String, serde_json::Value>"))]
    pub data: Box<RawValue>,
}

impl Event {
    /// Deserialises the data as `T`.
    pub fn parse_data<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.data.get())
    }
}

impl std::ops::Deref for Event {
    type Target = Published;

    fn deref(&self) -> &Published {
        &self.published
    }
}
