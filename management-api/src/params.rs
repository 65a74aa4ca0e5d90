//! Extractors for path and query parameters, and the path parameters that the API and the admin pages share.

use std::collections::BTreeMap;

use axum::extract::{self, FromRequestParts};
use axum::http::request::Parts;
use hookwright::{DeliveryId, EndpointId, EventId};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::problem::{ErrorCode, Problem};

/// Extracts the path parameters. A malformed id identifies no resource, so it is rejected with status 404.
pub(crate) struct Path<T>(pub(crate) T);

/// Extracts the query parameters. A parameter with an empty value counts as absent.
pub(crate) struct Query<T>(pub(crate) T);

#[derive(Deserialize, JsonSchema)]
pub(crate) struct EndpointPath {
    pub(crate) webhook_id: EndpointId,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct DeliveryPath {
    pub(crate) webhook_id: EndpointId,
    pub(crate) delivery_id: DeliveryId,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct EventPath {
    pub(crate) event_id: EventId,
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self, Problem> {
        let params = extract::Path::<BTreeMap<String, String>>::from_request_parts(request, state).await.ok();
        // Parameters are matched by name, since the host's prefix may have parameters of its own.
        let encoded = params.and_then(|params| serde_urlencoded::to_string(params.0).ok());
        let parsed = encoded.and_then(|encoded| serde_urlencoded::from_str(&encoded).ok());
        parsed.map(Self).ok_or_else(|| ErrorCode::NotFound.with_detail("an id in the path is malformed"))
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Problem> {
        let pairs = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
        let non_empty_pairs = pairs.filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(non_empty_pairs).finish();
        let deserializer = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
        Ok(Self(serde_path_to_error::deserialize(deserializer)?))
    }
}
