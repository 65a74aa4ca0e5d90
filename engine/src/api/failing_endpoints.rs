//! Lists failing, paused and disabled endpoints of all organisations.

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::Operator;
use crate::error::{Error, Result};
use crate::model::{Endpoint, OrgId, Page, StopReason, resolve_page_size};
use crate::store::{BusyLane, Lane, LaneId};

/// Why an endpoint is not receiving its deliveries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EndpointProblem {
    /// The endpoint is active, and its last attempt failed.
    #[serde(alias = "active")]
    Failing,
    /// The endpoint is paused.
    Paused,
    /// The endpoint is disabled.
    Disabled,
}

/// An endpoint that is failing, paused or disabled.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ProblemEndpoint {
    /// The endpoint's organisation.
    pub org_id: OrgId,
    /// The endpoint.
    #[serde(flatten)]
    pub endpoint: Endpoint,
}

/// Selects a page of failing, paused and disabled endpoints. The default is the first 50, with any problem.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProblemFilter {
    /// Only endpoints with this problem.
    pub problem: Option<EndpointProblem>,
    /// The page size, from 1 to 200.
    pub limit: Option<usize>,
    /// The `next_cursor` of the previous page.
    pub cursor: Option<String>,
}

impl ProblemFilter {
    define_setters!(problem: EndpointProblem, limit: usize, cursor: Option<String>);
}

impl Operator {
    /// Returns a page of the endpoints that are failing, paused or disabled, sorted by organisation.
    ///
    /// # Errors
    /// [`Error::Invalid`] if `filter.limit` is not from 1 to 200, or `filter.cursor` is not from a previous page.
    pub async fn problem_endpoints(&self, filter: ProblemFilter) -> Result<Page<ProblemEndpoint, String>> {
        let (_call, ProblemFilter { problem, limit, cursor }) = (self.engine.0.lifetime.admit_call()?, filter);
        let (limit, after) = (resolve_page_size(limit)?, cursor.as_deref().map(parse_cursor).transpose()?);
        let (mut lanes, mut data) = (std::pin::pin!(self.list_busy_lanes(after)), Vec::<ProblemEndpoint>::new());
        while let Some(BusyLane { id, lane, .. }) = lanes.try_next().await? {
            if classify_problem(&lane).is_none_or(|actual| problem.is_some_and(|expected| expected != actual)) {
                continue;
            }
            if let Some(last) = data.last().filter(|_| data.len() == limit) {
                let next_cursor = Some(format!("{}.{}", last.endpoint.id, hex::encode(last.org_id.as_str())));
                return Ok(Page { data, next_cursor, has_more: true });
            }
            match self.org(&id.org).read_endpoint(id.endpoint).await {
                Err(Error::NotFound(_)) => {}
                endpoint => data.push(ProblemEndpoint { org_id: id.org, endpoint: endpoint? }),
            }
        }
        Ok(Page { data, next_cursor: None, has_more: false })
    }
}

fn classify_problem(lane: &Lane) -> Option<EndpointProblem> {
    match lane.progress.stop_reason {
        None => (lane.progress.failure_count > 0).then_some(EndpointProblem::Failing),
        Some(StopReason::Manual | StopReason::Failures) => Some(EndpointProblem::Paused),
        Some(StopReason::Gone) => Some(EndpointProblem::Disabled),
    }
}

fn parse_cursor(cursor: &str) -> Result<LaneId> {
    let parse = || {
        let (endpoint, org) = cursor.split_once('.')?;
        let org = str::from_utf8(&hex::decode(org).ok()?).ok()?.parse().ok()?;
        Some(LaneId { org, endpoint: endpoint.parse().ok()? })
    };
    parse().ok_or_else(|| Error::invalid("cursor", "must be a next_cursor from an earlier page"))
}
