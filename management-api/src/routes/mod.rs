//! The API's routes. A handler parses its request, makes one engine call, and returns the result.

mod deliveries;
mod endpoint_body;
mod endpoints;
pub(crate) mod events;
mod feed;
pub(crate) mod operator;
pub(crate) mod prelude;

use prelude::*;

pub(crate) fn create_management_routes() -> ApiRouter<SharedApi> {
    let routes = endpoints::create_routes().merge(deliveries::create_routes());
    routes.merge(feed::create_routes()).merge(create_health_routes())
}

/// Liveness and readiness probes, which require no authentication.
fn create_health_routes() -> ApiRouter<SharedApi> {
    let health = describe_operation("checkHealth", "Check that the process is running", &[]);
    let ready = describe_operation("checkReady", "Check that the store is writable", &[Unavailable]);
    ApiRouter::new()
        .api_route("/healthz", get_with(check_health, health))
        .api_route("/readyz", get_with(check_ready, ready))
}

#[derive(Serialize, JsonSchema)]
struct Health {
    /// Always `ok`.
    status: &'static str,
}

async fn check_health() -> ApiResult<200, Health> {
    Ok(JsonResponse(Health { status: "ok" }))
}

async fn check_ready(State(api): State<SharedApi>) -> ApiResult<200, Health> {
    api.engine.operator().check_ready().await?;
    check_health().await
}
