//! `/v1/webhooks`: endpoints and their secrets.

use std::time::Duration;

use hookwright::{Attempt, CatalogEntry, Cursor, Endpoint, EndpointWithSecret, Page};

use super::endpoint_body::{CreationBody, UpdateBody};
use super::prelude::*;

pub(super) fn create_routes() -> ApiRouter<SharedApi> {
    let create_errors = &[Conflict, LimitReached, UrlRefused, KeyReused];
    let create = describe_operation("createWebhook", "Create an endpoint", create_errors);
    let list = describe_operation("listWebhooks", "List the endpoints, oldest first", &[]);
    let catalog = describe_operation("listEventTypes", "List the event types", &[]);
    let get = describe_operation("getWebhook", "Read an endpoint", &[]);
    let update = describe_operation("updateWebhook", "Update an endpoint", &[UrlRefused]);
    let delete = describe_operation("deleteWebhook", "Delete an endpoint and its queue", &[]);
    let test = describe_operation("testWebhook", "Send a ping now", &[]);
    let pause = describe_operation("pauseWebhook", "Stop sending, and keep queueing", &[]);
    let resume = describe_operation("resumeWebhook", "Resume sending, starting with the backlog", &[]);
    let rotate = describe_operation("rotateSecret", "Generate a new signing secret", &[KeyReused]);
    let revoke = describe_operation("revokePreviousSecret", "Stop signing with the previous secret", &[]);
    let by_id = get_with(get_endpoint, get).patch_with(update_endpoint, update).delete_with(delete_endpoint, delete);
    ApiRouter::new()
        .api_route("/v1/webhooks", post_with(create_endpoint, create).get_with(list_endpoints, list))
        .api_route("/v1/webhooks/catalog", get_with(list_event_types, catalog))
        .api_route("/v1/webhooks/{webhook_id}", by_id)
        .api_route("/v1/webhooks/{webhook_id}/test", post_with(test_endpoint, test))
        .api_route("/v1/webhooks/{webhook_id}/pause", post_with(pause_endpoint, pause))
        .api_route("/v1/webhooks/{webhook_id}/resume", post_with(resume_endpoint, resume))
        .api_route("/v1/webhooks/{webhook_id}/rotate-secret", post_with(rotate_secret, rotate))
        .api_route("/v1/webhooks/{webhook_id}/revoke-previous-secret", post_with(revoke_secret, revoke))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PageQuery {
    /// Maximum number of items in the page. Default: 50.
    #[schemars(range(min = 1, max = 200))]
    limit: Option<usize>,
    /// The `next_cursor` of the previous page.
    cursor: Option<Cursor>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rotation {
    /// Hours for which deliveries are also signed with the previous secret. Default: 24.
    #[schemars(range(max = 168))]
    overlap_hours: Option<u32>,
}

impl BodyLimit for Rotation {}

/// The result of a test delivery.
#[derive(Serialize, JsonSchema)]
struct TestResult {
    /// Whether the receiver responded with a 2xx status.
    success: bool,
    #[serde(flatten)]
    attempt: Attempt,
}

async fn create_endpoint(auth: AdminAuth, json: CreationBody) -> ApiResult<201, EndpointWithSecret> {
    Ok(JsonResponse(auth.org.create_endpoint(json.body.into_new_endpoint()?).await?))
}

async fn list_endpoints(auth: AdminAuth, Query(query): Query<PageQuery>) -> ApiResult<200, Page<Endpoint>> {
    Ok(JsonResponse(auth.org.endpoints_page(query.limit, query.cursor).await?))
}

async fn list_event_types(
    State(api): State<SharedApi>,
    _: AdminAuth,
    Query(query): Query<PageQuery>,
) -> ApiResult<200, Page<CatalogEntry>> {
    Ok(JsonResponse(api.engine.catalog_page(query.limit, query.cursor)?))
}

async fn get_endpoint(auth: AdminAuth, Path(path): Path<EndpointPath>) -> ApiResult<200, Endpoint> {
    Ok(JsonResponse(auth.org.endpoint(path.webhook_id).await?))
}

async fn update_endpoint(auth: AdminAuth, path: Path<EndpointPath>, json: UpdateBody) -> ApiResult<200, Endpoint> {
    let patch = json.body.into_patch();
    Ok(JsonResponse(auth.org.update_endpoint(path.0.webhook_id, |spec| patch.apply_to(spec)).await?))
}

async fn delete_endpoint(auth: AdminAuth, Path(path): Path<EndpointPath>) -> ApiResult<204, ()> {
    Ok(JsonResponse(auth.org.delete_endpoint(path.webhook_id).await?))
}

async fn test_endpoint(auth: AdminAuth, Path(path): Path<EndpointPath>, _: EmptyBody) -> ApiResult<200, TestResult> {
    let attempt = auth.org.test_endpoint(path.webhook_id).await?;
    Ok(JsonResponse(TestResult { success: attempt.succeeded(), attempt }))
}

async fn pause_endpoint(auth: AdminAuth, Path(path): Path<EndpointPath>, _: EmptyBody) -> ApiResult<200, Endpoint> {
    Ok(JsonResponse(auth.org.pause_endpoint(path.webhook_id).await?))
}

async fn resume_endpoint(auth: AdminAuth, Path(path): Path<EndpointPath>, _: EmptyBody) -> ApiResult<200, Endpoint> {
    Ok(JsonResponse(auth.org.resume_endpoint(path.webhook_id).await?))
}

async fn rotate_secret(
    auth: AdminAuth,
    Path(path): Path<EndpointPath>,
    json: JsonBody<Rotation>,
) -> ApiResult<200, EndpointWithSecret> {
    let overlap = json.body.overlap_hours.map(|hours| Duration::from_hours(hours.into()));
    Ok(JsonResponse(auth.org.rotate_secret(path.webhook_id, overlap).await?))
}

async fn revoke_secret(auth: AdminAuth, Path(path): Path<EndpointPath>, _: EmptyBody) -> ApiResult<200, Endpoint> {
    Ok(JsonResponse(auth.org.revoke_previous_secret(path.webhook_id).await?))
}
