//! `/v1/events`: publishing.

use hookwright::settings::Limits;
use hookwright::{EventData, EventType, NewEvent, Page, Published, Timestamp};
use serde_json::value::RawValue;

use super::prelude::*;

/// Average size that a batch's body allows for each event's fields other than `data`.
const FIELD_BYTES_PER_EVENT: usize = 4096;

pub(crate) fn create_routes() -> ApiRouter<SharedApi> {
    let errors = &[Conflict, KeyReused];
    let publish = describe_operation("publishEvent", "Publish an event", errors);
    let batch = describe_operation("publishEvents", "Publish a batch of events atomically and in order", errors);
    ApiRouter::new()
        .api_route("/v1/events", post_with(publish_event, publish))
        .api_route("/v1/events/batch", post_with(publish_batch, batch))
}

/// An event to publish.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct EventToPublish {
    #[schemars(with = "EventType")]
    r#type: String,
    #[schemars(with = "Subject")]
    object: JsonObject<Subject>,
    /// The payload, delivered byte for byte. It should contain only data that every reader of the object may see.
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    data: Box<RawValue>,
    /// When the change happened. Default: now.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    created_at: Option<Timestamp>,
    /// The version of the schema of `data`. Default: the configured version.
    api_version: Option<String>,
    /// The collection that the object is in.
    collection: Option<String>,
    /// The object's tags.
    #[serde(default)]
    tags: Vec<String>,
    /// If not empty, only endpoints with one of these profiles may see the event.
    #[serde(default)]
    data_profiles: Vec<String>,
    /// Whether only endpoints with the admin role may see the event.
    #[serde(default)]
    admin_only: bool,
}

/// The object that the event is about.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Subject {
    #[schemars(length(min = 1, max = 256))]
    r#type: String,
    #[schemars(length(min = 1, max = 256))]
    id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Batch {
    #[schemars(with = "Vec<EventToPublish>")]
    events: Vec<JsonObject<EventToPublish>>,
}

impl BodyLimit for EventToPublish {
    fn get_max_bytes(limits: &Limits) -> usize {
        limits.data_bytes + (16 << 10) + limits.list_items * 2048
    }
}

impl BodyLimit for Batch {
    fn get_max_bytes(limits: &Limits) -> usize {
        limits.batch_bytes + limits.batch_events * FIELD_BYTES_PER_EVENT
    }
}

impl EventToPublish {
    fn into_event(self) -> hookwright::Result<NewEvent> {
        let JsonObject(object) = self.object;
        let mut event = NewEvent::with_data(&self.r#type, (object.r#type, object.id), EventData::try_from(self.data)?)?;
        (event.created_at, event.api_version) = (self.created_at, self.api_version);
        (event.audience.collection, event.audience.admin_only) = (self.collection, self.admin_only);
        Ok(event.tags(self.tags).data_profiles(self.data_profiles))
    }
}

async fn publish_event(auth: PublisherAuth, json: JsonBody<EventToPublish>) -> ApiResult<202, Published> {
    Ok(JsonResponse(auth.org.publish(json.body.into_event()?).await?))
}

async fn publish_batch(auth: PublisherAuth, json: JsonBody<Batch>) -> ApiResult<202, Page<Published>> {
    let mut events = Vec::with_capacity(json.body.events.len());
    for (index, JsonObject(event)) in json.body.events.into_iter().enumerate() {
        events.push(event.into_event().map_err(|error| error.prefix_field(&format!("events[{index}]")))?);
    }
    Ok(JsonResponse(auth.org.publish_batch(events).await?.into()))
}
