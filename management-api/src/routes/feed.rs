//! `/v1/webhook-events`: the feed.

use hookwright::{Cursor, Event, EventDeliveries, FeedFilter, Page, Timestamp};

use super::prelude::*;

pub(super) fn create_routes() -> ApiRouter<SharedApi> {
    let list = describe_operation("listEvents", "Read the feed, oldest first", &[]);
    let get = describe_operation("getEvent", "Read an event", &[]);
    let deliveries = describe_operation("listEventDeliveries", "List an event's deliveries by endpoint", &[]);
    ApiRouter::new()
        .api_route("/v1/webhook-events", get_with(list_events, list))
        .api_route("/v1/webhook-events/{event_id}", get_with(get_event, get))
        .api_route("/v1/webhook-events/{event_id}/deliveries", get_with(list_event_deliveries, deliveries))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FeedQuery {
    /// Only types that match this mask, such as `card.*`.
    r#type: Option<String>,
    /// Only events created at or after this time. Unlike `cursor`, this filter can miss a backdated event.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    created_since: Option<Timestamp>,
    /// Only events about this kind of object.
    object_type: Option<String>,
    /// Only events about an object with this id.
    object_id: Option<String>,
    /// Maximum number of events in the page. Default: 50.
    #[schemars(range(min = 1, max = 200))]
    limit: Option<usize>,
    /// The `next_cursor` of the previous page.
    cursor: Option<Cursor>,
}

async fn list_events(auth: AdminAuth, Query(query): Query<FeedQuery>) -> ApiResult<200, Page<Event>> {
    let mut filter = FeedFilter::default().mask(query.r#type.as_deref().unwrap_or("*").parse()?).cursor(query.cursor);
    (filter.created_since, filter.limit) = (query.created_since, query.limit);
    (filter.object_kind, filter.object_id) = (query.object_type, query.object_id);
    Ok(JsonResponse(auth.org.feed(filter).await?))
}

async fn get_event(auth: AdminAuth, Path(path): Path<EventPath>) -> ApiResult<200, Event> {
    Ok(JsonResponse(auth.org.event(path.event_id).await?))
}

async fn list_event_deliveries(auth: AdminAuth, Path(path): Path<EventPath>) -> ApiResult<200, Page<EventDeliveries>> {
    Ok(JsonResponse(auth.org.event_deliveries(path.event_id).await?.into()))
}
