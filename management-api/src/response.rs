//! The responses of API handlers.

use axum::Json;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::problem::Problem;

pub(crate) type ApiResult<const STATUS: u16, T> = Result<JsonResponse<STATUS, T>, Problem>;

/// A JSON response. `STATUS` is part of the type, so that the OpenAPI document always states the actual status.
pub(crate) struct JsonResponse<const STATUS: u16, T>(pub(crate) T);

/// Metrics in Prometheus's text format.
pub(crate) struct MetricsResponse(pub(crate) String);

impl<const STATUS: u16, T: Serialize> IntoResponse for JsonResponse<STATUS, T> {
    fn into_response(self) -> Response {
        match StatusCode::from_u16(STATUS).unwrap_or_default() {
            StatusCode::NO_CONTENT => StatusCode::NO_CONTENT.into_response(),
            status => (status, [(CACHE_CONTROL, HeaderValue::from_static("no-store"))], Json(self.0)).into_response(),
        }
    }
}

impl IntoResponse for MetricsResponse {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], self.0).into_response()
    }
}
