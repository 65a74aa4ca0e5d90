//! An endpoint's configurable fields, their validation, and its status.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::text::{check_field, check_list, check_text};
use super::{Catalog, EndpointId, Headers, Limits, Mask};
use crate::error::Result;

const MAX_DESCRIPTION_BYTES: usize = 1024;

/// The configurable fields of an endpoint.
// The HTTP API derives its request bodies, responses and OpenAPI schemas from this struct, including the doc comments.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct EndpointSpec {
    /// The URL that deliveries are sent to.
    pub url: String,
    /// Masks of the event types that the endpoint subscribes to, such as `card.updated`, `card.*` or `*`.
    pub events: Vec<String>,
    /// A free-text description of at most 1,024 bytes.
    pub description: String,
    /// Whether deliveries include the event's data.
    pub payload: PayloadMode,
    /// The access level, which determines whether the endpoint may receive admin-only events.
    pub role: Role,
    /// An event that lists data profiles is delivered only if the list contains this profile.
    pub data_profile: Option<String>,
    /// The collections whose events the endpoint may receive, or null for all.
    pub allowed_collections: Option<Vec<String>>,
    /// If not empty, the endpoint subscribes only to events in these collections.
    pub collections: Vec<String>,
    /// If not empty, the endpoint subscribes only to events whose object has one of these tags.
    pub tags: Vec<String>,
    /// Maximum number of deliveries per second. A delivery that is delayed by this limit does not count as failed.
    #[cfg_attr(feature = "json-schema", schemars(range(min = 1)))]
    pub rate_limit: Option<u32>,
    /// If `Some`, replaces the custom headers of the endpoint's deliveries. They are sealed and never returned, so this
    /// is `None` in every spec that is read from the engine.
    #[serde(skip)]
    pub headers: Option<Headers>,
}

impl EndpointSpec {
    pub(crate) fn parse_masks(&self) -> Result<Vec<Mask>> {
        self.events.iter().map(|mask| Mask::parse("events", mask)).collect()
    }

    /// Validates every field except `url`. A mask in `previous_masks` is accepted even if it no longer matches a type
    /// in `catalog`, so that the endpoint can still be updated.
    pub(crate) fn validate(
        &self,
        previous_masks: &[String],
        catalog: &Catalog,
        limits: &Limits,
        header_prefix: &str,
    ) -> Result<()> {
        self.headers.iter().try_for_each(|headers| headers.validate(header_prefix))?;
        check_field("rate_limit", self.rate_limit != Some(0), "must be at least 1, or null for none")?;
        check_list("events", &self.events, limits.list_items)?;
        check_field("events", !self.events.is_empty(), "needs at least one mask")?;
        for (text, mask) in self.events.iter().zip(self.parse_masks()?) {
            let is_known = previous_masks.contains(text) || catalog.has_type_matching(&mask);
            check_field("events", is_known, format_args!("the mask {text} matches no type in the catalog"))?;
        }
        let is_within_limit = self.description.len() <= MAX_DESCRIPTION_BYTES;
        check_field("description", is_within_limit, format_args!("is longer than {MAX_DESCRIPTION_BYTES} bytes"))?;
        self.data_profile.iter().try_for_each(|profile| check_text("data_profile", profile))?;
        check_list("allowed_collections", self.allowed_collections.as_deref().unwrap_or_default(), limits.list_items)?;
        check_list("collections", &self.collections, limits.list_items)?;
        check_list("tags", &self.tags, limits.list_items)
    }
}

/// Whether deliveries include the event's data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PayloadMode {
    /// With `data`.
    #[default]
    Full,
    /// Without `data`: the receiver fetches the object itself.
    Thin,
}

/// An access level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// Has access to all events except admin-only events.
    #[default]
    Member,
    /// Also has access to admin-only events.
    Admin,
}

/// The delivery status of an endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EndpointStatus {
    /// Events are queued and sent.
    Active,
    /// Nothing is sent, and new events are queued.
    Paused,
    /// Nothing is sent, and no new events are queued. Deliveries that are already queued are kept.
    Disabled,
}

/// The reason that an endpoint is not active.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum StopReason {
    /// Paused by a management call.
    Manual,
    /// Paused after too many consecutive failed attempts.
    Failures,
    /// Disabled after the receiver responded with status 410.
    Gone,
}

impl From<Option<StopReason>> for EndpointStatus {
    fn from(stop_reason: Option<StopReason>) -> Self {
        match stop_reason {
            None => Self::Active,
            Some(StopReason::Manual | StopReason::Failures) => Self::Paused,
            Some(StopReason::Gone) => Self::Disabled,
        }
    }
}

/// An endpoint and its state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Endpoint {
    /// The endpoint's id.
    pub id: EndpointId,
    /// The configurable fields.
    #[serde(flatten)]
    pub spec: EndpointSpec,
    /// The names of the custom headers.
    pub header_names: Vec<String>,
    /// The delivery status.
    pub status: EndpointStatus,
    /// The reason, if `status` is not active.
    pub status_reason: Option<StopReason>,
    /// The number of failed attempts since the last success or resume.
    pub consecutive_failures: u32,
    /// The number of unfinished deliveries.
    pub backlog: u64,
    /// During a secret rotation's overlap, the time at which the previous secret expires.
    #[cfg_attr(feature = "json-schema", schemars(with = "Option<super::DateTime>"))]
    pub previous_secret_expires_at: Option<Timestamp>,
    /// The creation time.
    #[cfg_attr(feature = "json-schema", schemars(with = "super::DateTime"))]
    pub created_at: Timestamp,
}
