//! `/v1/operator` and `/metrics`: operations that span all organisations.

use hookwright::{EndpointProblem, OrgId, Page, ProblemEndpoint, ProblemFilter, Retried, Timestamp};

use super::prelude::*;

pub(crate) fn create_routes(api: &Api) -> ApiRouter<SharedApi> {
    let list = describe_operation("listProblemWebhooks", "List failing, paused and disabled endpoints", &[]);
    let retry = describe_operation("retryNow", "Retry deliveries after an outage of the sender", &[]);
    let fence = describe_operation("fenceStore", "Advance sequence numbers and feed positions after a restore", &[]);
    let erase = describe_operation("eraseOrganisation", "Erase an organisation", &[]);
    let metrics = describe_operation("getMetrics", "Read the metrics, in Prometheus's format", &[]);
    let routes = ApiRouter::new()
        .api_route("/v1/operator/endpoints", get_with(list_problem_endpoints, list))
        .api_route("/v1/operator/retry-now", post_with(retry_deliveries, retry))
        .api_route("/v1/operator/fence", post_with(fence_store, fence))
        .api_route("/v1/operator/orgs/{org_id}", delete_with(erase_org, erase));
    let Some(render) = api.render_metrics.clone() else { return routes };
    routes.api_route("/metrics", get_with(move |auth| get_metrics(auth, render), metrics))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ProblemQuery {
    /// Only endpoints with this status.
    status: Option<EndpointProblem>,
    /// Maximum number of endpoints in the page. Default: 50.
    #[schemars(range(min = 1, max = 200))]
    limit: Option<usize>,
    /// The `next_cursor` of the previous page.
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Outage {
    /// The start of the outage.
    #[schemars(with = "String", extend("format" = "date-time"))]
    since: Timestamp,
}

impl BodyLimit for Outage {}

#[derive(Deserialize, JsonSchema)]
struct OrgPath {
    #[schemars(with = "String")]
    org_id: OrgId,
}

/// An erasure that has started.
#[derive(Serialize, JsonSchema)]
struct Erasure {
    org_id: OrgId,
}

/// A fence that has been applied.
#[derive(Serialize, JsonSchema)]
struct Fenced {
    /// The amount by which sequence numbers and feed positions were advanced.
    jump: u64,
}

async fn list_problem_endpoints(
    auth: OperatorAuth,
    Query(query): Query<ProblemQuery>,
) -> ApiResult<200, Page<ProblemEndpoint, String>> {
    let mut filter = ProblemFilter::default().cursor(query.cursor);
    (filter.problem, filter.limit) = (query.status, query.limit);
    Ok(JsonResponse(auth.operator.problem_endpoints(filter).await?))
}

async fn retry_deliveries(auth: OperatorAuth, json: JsonBody<Outage>) -> ApiResult<200, Retried> {
    Ok(JsonResponse(auth.operator.retry_now(json.body.since).await?))
}

async fn fence_store(auth: OperatorAuth) -> ApiResult<200, Fenced> {
    auth.operator.fence().await?;
    Ok(JsonResponse(Fenced { jump: hookwright::store::REWIND_JUMP }))
}

async fn erase_org(auth: OperatorAuth, Path(path): Path<OrgPath>) -> ApiResult<202, Erasure> {
    auth.operator.org(&path.org_id).erase().await?;
    Ok(JsonResponse(Erasure { org_id: path.org_id }))
}

/// A store failure only sets the store's gauges to NaN, since the other metrics are needed during a store outage.
async fn get_metrics(auth: OperatorAuth, render: RenderMetrics) -> Result<MetricsResponse, Problem> {
    let read_stats = async {
        auth.operator.check_ready().await?;
        auth.operator.stats().await
    };
    if let Err(error) = read_stats.await {
        tracing::warn!(?error, "reading the store's gauges failed");
    }
    Ok(MetricsResponse(render()))
}
