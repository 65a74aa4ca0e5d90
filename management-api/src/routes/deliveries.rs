//! An endpoint's deliveries: the log, redelivery, skipping and replay.

use hookwright::{Cursor, Delivery, DeliveryFilter, DeliveryStatus, Page, Replay, Replayed, Timestamp};

use super::prelude::*;

pub(super) fn create_routes() -> ApiRouter<SharedApi> {
    let list = describe_operation("listDeliveries", "List an endpoint's deliveries, newest first", &[]);
    let get = describe_operation("getDelivery", "Read a delivery", &[]);
    let resend = describe_operation("redeliver", "Send a delivery again", &[Conflict, KeyReused]);
    let skip = describe_operation("skipDelivery", "Skip the delivery at the front of the queue", &[Conflict]);
    let replay = describe_operation("replay", "Queue events of the feed again", &[Conflict, KeyReused]);
    ApiRouter::new()
        .api_route("/v1/webhooks/{webhook_id}/deliveries", get_with(list_deliveries, list))
        .api_route("/v1/webhooks/{webhook_id}/deliveries/{delivery_id}", get_with(get_delivery, get))
        .api_route("/v1/webhooks/{webhook_id}/deliveries/{delivery_id}/redeliver", post_with(resend_delivery, resend))
        .api_route("/v1/webhooks/{webhook_id}/deliveries/{delivery_id}/skip", post_with(skip_delivery, skip))
        .api_route("/v1/webhooks/{webhook_id}/replay", post_with(replay_events, replay))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DeliveryQuery {
    /// Only deliveries with this status.
    status: Option<DeliveryStatus>,
    /// Maximum number of deliveries in the page. Default: 50.
    #[schemars(range(min = 1, max = 200))]
    limit: Option<usize>,
    /// The `next_cursor` of the previous page.
    cursor: Option<Cursor>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReplayRequest {
    /// Events created at or after this time.
    #[schemars(with = "String", extend("format" = "date-time"))]
    since: Timestamp,
    /// Only events created before this time.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    until: Option<Timestamp>,
    /// Only events whose latest delivery is exhausted.
    #[serde(default)]
    only_failed: bool,
    /// The `next_cursor` of the previous call.
    cursor: Option<Cursor>,
}

impl BodyLimit for ReplayRequest {}

async fn list_deliveries(
    auth: AdminAuth,
    Path(path): Path<EndpointPath>,
    Query(query): Query<DeliveryQuery>,
) -> ApiResult<200, Page<Delivery>> {
    let mut filter = DeliveryFilter::default().cursor(query.cursor);
    (filter.status, filter.limit) = (query.status, query.limit);
    Ok(JsonResponse(auth.org.deliveries(path.webhook_id, filter).await?))
}

async fn get_delivery(auth: AdminAuth, Path(path): Path<DeliveryPath>) -> ApiResult<200, Delivery> {
    Ok(JsonResponse(auth.org.delivery(path.webhook_id, path.delivery_id).await?))
}

async fn resend_delivery(auth: AdminAuth, Path(path): Path<DeliveryPath>, _: EmptyBody) -> ApiResult<202, Delivery> {
    Ok(JsonResponse(auth.org.redeliver(path.webhook_id, path.delivery_id).await?))
}

async fn skip_delivery(auth: AdminAuth, Path(path): Path<DeliveryPath>, _: EmptyBody) -> ApiResult<200, Delivery> {
    Ok(JsonResponse(auth.org.skip_delivery(path.webhook_id, path.delivery_id).await?))
}

async fn replay_events(
    auth: AdminAuth,
    Path(path): Path<EndpointPath>,
    json: JsonBody<ReplayRequest>,
) -> ApiResult<202, Replayed> {
    let mut replay = Replay::since(json.body.since).cursor(json.body.cursor);
    (replay.until, replay.only_failed) = (json.body.until, json.body.only_failed);
    Ok(JsonResponse(auth.org.replay(path.webhook_id, replay).await?))
}
