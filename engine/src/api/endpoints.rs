//! Creates, reads, updates and deletes endpoints.

use std::collections::BTreeMap;

use tokio::time::timeout;

use super::idempotency::{IdempotencyScope, WriteResponse};
use super::org::{Org, VersionedEndpoint};
use super::sealer::Sealer;
use super::secrets::EndpointWithSecret;
use crate::crypto::Secret;
use crate::encoding::{EndpointConfig, Secrets};
use crate::error::{Error, Result};
use crate::model::{Cursor, Endpoint, EndpointId, EndpointSpec, EndpointUrl, ManagementCall, Page, StopReason};
use crate::network::RequestError;
use crate::settings::Settings;
use crate::store::{EndpointChange, EndpointRow, EndpointWrite, Lane, WriteResult};

/// Keeps sequence numbers within the integers that a receiver in JavaScript can represent exactly.
const MAX_FIRST_SEQUENCE: u64 = 1 << 52;

/// An endpoint to create.
///
/// ```
/// # use hookwright::{NewEndpoint, PayloadMode};
/// let endpoint = NewEndpoint::new("https://example.com/hooks", ["card.*"]).with(|spec| {
///     spec.payload = PayloadMode::Thin;
///     spec.tags = vec!["billing".into()];
/// });
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NewEndpoint {
    /// The endpoint's fields.
    pub spec: EndpointSpec,
    /// A signing secret that the receiver already has. Default: a generated one.
    pub secret: Option<Secret>,
    /// The sequence number of the first event, for continuing another sender's numbering. Default: 1.
    pub first_sequence: u64,
    /// Whether the endpoint is created paused. Default: `false`.
    pub paused: bool,
}

impl NewEndpoint {
    /// Describes an endpoint at `url` that subscribes to the event types matching the [masks](crate::Mask) in `events`.
    pub fn new(url: impl Into<String>, events: impl IntoIterator<Item: Into<String>>) -> Self {
        let events = events.into_iter().map(Into::into).collect();
        EndpointSpec { url: url.into(), events, ..EndpointSpec::default() }.into()
    }

    /// Applies `change` to [`spec`](Self::spec).
    #[must_use]
    pub fn with(mut self, change: impl FnOnce(&mut EndpointSpec)) -> Self {
        change(&mut self.spec);
        self
    }

    define_setters!(secret: Secret, first_sequence: u64);

    /// Creates the endpoint paused: events are queued, but not sent until it is resumed.
    #[must_use]
    pub fn paused(self) -> Self {
        Self { paused: true, ..self }
    }
}

impl From<EndpointSpec> for NewEndpoint {
    fn from(spec: EndpointSpec) -> Self {
        Self { spec, secret: None, first_sequence: 1, paused: false }
    }
}

impl WriteResponse for Endpoint {}

impl Org {
    /// Creates an endpoint, which receives the events that are published from now on. Its secret is returned only here.
    ///
    /// # Errors
    /// [`Error::Invalid`], naming the field, [`Error::UrlRefused`] or [`Error::TooManyEndpoints`].
    pub async fn create_endpoint(&self, new: NewEndpoint) -> Result<EndpointWithSecret> {
        let _call = self.admit_call()?;
        let secret = new.secret.as_ref().map(Secret::expose);
        let request = (&new.spec, &new.spec.headers, secret, new.first_sequence, new.paused);
        let scope = self.create_scope(ManagementCall::CreateEndpoint, &request)?;
        let write = || async {
            if !(1..=MAX_FIRST_SEQUENCE).contains(&new.first_sequence) {
                return Err(Error::invalid("first_sequence", format_args!("must be from 1 to {MAX_FIRST_SEQUENCE}")));
            }
            let mut spec = self.validate_spec(new.spec.clone(), None).await?;
            let set = self.read_endpoint_set().await?;
            if set.is_erasing {
                return Err(Error::ERASURE_IN_PROGRESS);
            }
            let limit = self.node.settings.limits.endpoints;
            if set.endpoints.len() >= limit {
                return Err(Error::TooManyEndpoints { limit });
            }

            let (now, Sealer { key, entropy }) = (self.get_time(), &self.node.sealer);
            let id = EndpointId::generate(now, entropy);
            let secret = new.secret.clone().unwrap_or_else(|| Secret::generate_with(entropy));
            let headers = spec.headers.take().unwrap_or_default();
            let mut config = EndpointConfig::new(set.version, now, spec);
            config.seal_secrets(id, &Secrets { current: secret.clone(), previous: None, headers }, key, entropy)?;
            let lane = Lane::new(new.first_sequence, new.paused.then_some(StopReason::Manual));
            let response = EndpointWithSecret { endpoint: config.to_endpoint(id, &lane, now), secret };
            let change = EndpointChange::Create { config: config.encode()?, lane };
            self.write_endpoint(id, set.version, change, response, scope).await
        };
        scope.run_write(write).await
    }

    /// Returns the organisation's endpoints, oldest first.
    pub async fn endpoints(&self) -> Result<Vec<Endpoint>> {
        Ok(self.read_endpoints_by_ordinal().await?.into_values().collect())
    }

    /// Returns one page of [`endpoints`](Self::endpoints).
    ///
    /// # Errors
    /// [`Error::Invalid`] unless `limit` is from 1 to 200.
    #[doc(hidden)]
    pub async fn endpoints_page(&self, limit: Option<usize>, cursor: Option<Cursor>) -> Result<Page<Endpoint>> {
        Page::paginate(self.read_endpoints_by_ordinal().await?.into_iter(), limit, cursor)
    }

    async fn read_endpoints_by_ordinal(&self) -> Result<BTreeMap<u64, Endpoint>> {
        let _call = self.admit_call()?;
        let (rows, now) = (self.read_endpoint_set().await?.endpoints, self.get_time());
        let decode = |row: &EndpointRow| {
            let config = EndpointConfig::decode(&row.config)?;
            Ok((config.ordinal, config.to_endpoint(row.id, &row.lane, now)))
        };
        rows.iter().map(decode).collect()
    }

    /// Returns one endpoint.
    pub async fn endpoint(&self, id: EndpointId) -> Result<Endpoint> {
        let _call = self.admit_call()?;
        self.read_endpoint(id).await
    }

    pub(super) async fn read_endpoint(&self, id: EndpointId) -> Result<Endpoint> {
        let row = self.read_endpoint_row(id).await?.row;
        Ok(EndpointConfig::decode(&row.config)?.to_endpoint(id, &row.lane, self.get_time()))
    }

    /// Applies `change` to an endpoint's fields. The result applies to every later attempt, also of events that are
    /// already queued. `change` is called again after a conflict with a concurrent write.
    ///
    /// # Errors
    /// [`Error::Invalid`], naming the field, or [`Error::UrlRefused`]. If the endpoint has custom headers, a change of
    /// its URL's origin must set [`headers`](EndpointSpec::headers) too.
    pub async fn update_endpoint(&self, id: EndpointId, change: impl Fn(&mut EndpointSpec) + Sync) -> Result<Endpoint> {
        let _call = self.admit_call()?;
        let scope = self.create_unkeyed_scope(ManagementCall::UpdateEndpoint);
        let write = || async {
            let VersionedEndpoint { row, set_version } = self.read_endpoint_row(id).await?;
            let mut config = EndpointConfig::decode(&row.config)?;
            let mut spec = config.spec.clone();
            change(&mut spec);
            let spec = self.validate_spec(spec, Some(&config.spec)).await?;
            let has_new_url = spec.url != config.spec.url;
            if has_new_url && spec.headers.is_none() && config.has_headers() {
                check_same_origin(&config.spec.url, &spec.url)?;
            }
            config.spec = spec;
            if let Some(headers) = config.spec.headers.take() {
                self.node.sealer.update_secrets(id, &mut config, |secrets| Secrets { headers, ..secrets })?;
            }
            let response = config.to_endpoint(id, &row.lane, self.get_time());
            let update = EndpointChange::Update { config: config.encode()?, ignores_attempts_in_flight: has_new_url };
            self.write_endpoint(id, set_version, update, response, scope).await
        };
        scope.run_write(write).await
    }

    /// Deletes an endpoint, with its queue and its log.
    pub async fn delete_endpoint(&self, id: EndpointId) -> Result<()> {
        let _call = self.admit_call()?;
        let scope = self.create_unkeyed_scope(ManagementCall::DeleteEndpoint);
        let write = || async {
            let set_version = self.read_endpoint_row(id).await?.set_version;
            self.write_endpoint(id, set_version, EndpointChange::Delete, (), scope).await
        };
        scope.run_write(write).await
    }

    /// Returns `spec` with its URL normalised. The URL is resolved only if it differs from that of `old`.
    async fn validate_spec(&self, spec: EndpointSpec, old: Option<&EndpointSpec>) -> Result<EndpointSpec> {
        let Settings { limits, delivery, .. } = &*self.node.settings;
        let url = EndpointUrl::parse_with_limit(&spec.url, limits.url_bytes)?;
        let old_masks = old.map_or(&[][..], |old| &old.events);
        spec.validate(old_masks, &self.node.events.rules.catalog, limits, &delivery.header_prefix)?;
        if old.is_none_or(|old| old.url != url.normalized) {
            let resolved = timeout(delivery.timeout, self.node.guard.resolve_and_validate(&url)).await;
            resolved.unwrap_or(Err(RequestError::Timeout)).map_err(|error| match error {
                RequestError::Local(_) => Error::from_local_failure(error),
                RequestError::Refused(reason) | RequestError::Network(reason) => Error::UrlRefused(reason),
                RequestError::Timeout => Error::UrlRefused("DNS lookup timed out".into()),
            })?;
        }
        Ok(EndpointSpec { url: url.normalized, ..spec })
    }

    pub(super) async fn write_endpoint<T: WriteResponse>(
        &self,
        id: EndpointId,
        expected_version: u64,
        change: EndpointChange,
        response: T,
        scope: IdempotencyScope<'_>,
    ) -> Result<WriteResult<T>> {
        let is_new = matches!(change, EndpointChange::Create { .. });
        let invalidation_guard = (!is_new).then(|| self.invalidate_on_drop(id));
        let receipt = scope.create_receipt(Some(id), &response)?;
        let write = EndpointWrite { id: self.get_lane_id(id), expected_version, change, receipt };
        let result = self.call_store(|| self.node.store.write_endpoint(&write)).await?;
        drop(invalidation_guard);
        if !is_new && result != WriteResult::Conflict {
            self.node.membership.wait_for_slow_nodes().await?;
        }
        Ok(result.map(|()| response))
    }
}

/// Custom headers are write-only credentials. A caller who could redirect them to another origin could read them.
fn check_same_origin(old_url: &str, new_url: &str) -> Result<()> {
    if EndpointUrl::parse(old_url)?.origin == EndpointUrl::parse(new_url)?.origin {
        return Ok(());
    }
    Err(Error::invalid("headers", "must be given again, or removed, when the origin of url changes"))
}
