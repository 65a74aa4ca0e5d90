//! Reads a request body within its size, memory and time limits, and parses it as JSON.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use hookwright::OrgId;
use hookwright::internal::QuotaPermit;
use hookwright::settings::Limits;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use tokio::time::timeout;

use crate::access::TargetOrg;
use crate::problem::{ErrorCode::*, Problem};
use crate::state::{Api, SharedApi};

const QUOTA_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// The size limit of a request body type.
pub(crate) trait BodyLimit {
    /// Returns a size that fits any body whose fields are within `limits`.
    fn get_max_bytes(limits: &Limits) -> usize {
        (64 << 10) + limits.url_bytes + limits.list_items * 4096
    }
}

/// The call takes no fields.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename = "Nothing")]
pub(crate) struct NoFields {}

impl BodyLimit for NoFields {}

pub(crate) type EmptyBody = JsonBody<NoFields>;

/// Extracts a JSON body. As a handler's argument, it holds the body's memory quota until the handler returns.
pub(crate) struct JsonBody<T> {
    pub(crate) body: T,
    _permit: QuotaPermit,
}

impl<T: FromJson + BodyLimit> FromRequest<SharedApi> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, api: &SharedApi) -> Result<Self, Problem> {
        let (head, body) = request.into_parts();
        let org = head.extensions.get().map(|TargetOrg(org)| org);
        let raw = api.read_body(org, body, T::get_max_bytes(&api.engine.settings().limits)).await?;
        let text = str::from_utf8(&raw.bytes).map_err(reject_malformed_json)?.trim_start_matches('\u{feff}');
        Ok(Self { body: T::from_json(if text.trim_ascii().is_empty() { "{}" } else { text })?, _permit: raw.permit })
    }
}

pub(crate) struct RawBody {
    pub(crate) bytes: Bytes,
    permit: QuotaPermit,
}

impl Api {
    /// Reads at most `limit` bytes, after acquiring memory for them from the quota of `org`.
    pub(crate) async fn read_body(&self, org: Option<&OrgId>, body: Body, limit: usize) -> Result<RawBody, Problem> {
        let reject_size = || TooLarge.with_detail(format!("the body is too large: the limit is {limit} bytes"));
        let size = body.size_hint().exact().map_or(Ok(limit), usize::try_from).ok().filter(|&size| size <= limit);
        let permit = timeout(QUOTA_TIMEOUT, self.body_quota.acquire(org, size.ok_or_else(reject_size)?)).await;
        let permit = permit.map_err(|_| Unavailable.with_detail("the engine is overloaded"))?;
        match timeout(READ_TIMEOUT, Limited::new(body, limit).collect()).await {
            Ok(Ok(collected)) => Ok(RawBody { bytes: collected.to_bytes(), permit }),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(reject_size()),
            Ok(Err(_)) => Err(Malformed.with_detail("the body is truncated")),
            Err(_) => Err(Timeout.with_detail("reading the body timed out")),
        }
    }
}

/// A type that is parsed from the text of a JSON object.
pub(crate) trait FromJson: Sized {
    fn from_json(text: &str) -> Result<Self, Problem>;
}

impl<T: DeserializeOwned> FromJson for T {
    fn from_json(text: &str) -> Result<Self, Problem> {
        let result = serde_json::from_str(text).or_else(|_| {
            // Tracking the field path is slower, so the text is parsed that way only after an error.
            serde_json::from_str::<IgnoredAny>(text).map_err(reject_malformed_json)?;
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(Problem::from)
        });
        result.map(|JsonObject(value)| value)
    }
}

fn reject_malformed_json(error: impl fmt::Display) -> Problem {
    Malformed.with_detail(format!("the body is not JSON: {error}"))
}

/// Deserialises `T` only from a JSON object. A derived `Deserialize` also accepts an array of the field values.
pub(crate) struct JsonObject<T>(pub(crate) T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for JsonObject<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct MapVisitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for MapVisitor<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_map(MapVisitor(PhantomData)).map(Self)
    }
}
