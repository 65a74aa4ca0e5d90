//! The imports that the API handlers share.

pub(crate) use aide::axum::ApiRouter;
pub(crate) use aide::axum::routing::{delete_with, get_with, post_with};
pub(crate) use axum::extract::State;
pub(crate) use schemars::JsonSchema;
pub(crate) use serde::{Deserialize, Serialize};

pub(crate) use crate::access::{AdminAuth, OperatorAuth, PublisherAuth};
pub(crate) use crate::body::{BodyLimit, EmptyBody, JsonBody, JsonObject};
pub(crate) use crate::openapi::describe_operation;
pub(crate) use crate::params::{DeliveryPath, EndpointPath, EventPath, Path, Query};
pub(crate) use crate::problem::ErrorCode::{Conflict, KeyReused, LimitReached, Unavailable, UrlRefused};
pub(crate) use crate::problem::Problem;
pub(crate) use crate::response::{ApiResult, JsonResponse, MetricsResponse};
pub(crate) use crate::state::{Api, RenderMetrics, SharedApi};
