//! Rotates and revokes signing secrets.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::idempotency::{IdempotencyScope, WriteResponse};
use super::org::{Org, VersionedEndpoint};
use crate::crypto::Secret;
use crate::encoding::{EndpointConfig, PreviousSecret, Secrets};
use crate::error::{Error, Result};
use crate::model::{Endpoint, EndpointId, ManagementCall};
use crate::store::{EndpointChange, WriteResult};

const DEFAULT_OVERLAP: Duration = Duration::from_hours(24);
const MAX_OVERLAP: Duration = Duration::from_hours(168);

/// An endpoint and its new signing secret. The JSON contains the secret in plaintext, for the endpoint's owner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct EndpointWithSecret {
    /// The endpoint.
    #[serde(flatten)]
    pub endpoint: Endpoint,
    /// The signing secret.
    #[serde(serialize_with = "Secret::serialize_exposed")]
    #[cfg_attr(feature = "json-schema", schemars(with = "String"))]
    pub secret: Secret,
}

impl std::ops::Deref for EndpointWithSecret {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.endpoint
    }
}

impl WriteResponse for EndpointWithSecret {}

impl Org {
    /// Generates a new secret for an endpoint. For the duration `overlap`, 24 hours by default, attempts are signed
    /// with the previous secret too. Rotating during an overlap discards the oldest secret.
    ///
    /// # Errors
    /// [`Error::Invalid`] if `overlap` is longer than 168 hours.
    pub async fn rotate_secret(&self, id: EndpointId, overlap: Option<Duration>) -> Result<EndpointWithSecret> {
        let _call = self.admit_call()?;
        let overlap = overlap.unwrap_or(DEFAULT_OVERLAP);
        let scope = self.create_scope(ManagementCall::RotateSecret, &(id, overlap))?;
        if overlap > MAX_OVERLAP {
            return scope.fail_unless_repeated(Error::invalid("overlap_hours", "must be from 0 to 168")).await;
        }
        let (secret, expires_at) = (Secret::generate_with(&self.node.sealer.entropy), self.get_time() + overlap);
        let rotate = |old: Secrets| Secrets {
            current: secret.clone(),
            previous: (!overlap.is_zero()).then_some(PreviousSecret { secret: old.current, expires_at }),
            headers: old.headers,
        };
        let to_response = |endpoint| EndpointWithSecret { endpoint, secret: secret.clone() };
        scope.run_write(|| self.reseal_endpoint(id, rotate, to_response, scope)).await
    }

    /// Ends a rotation's overlap immediately.
    pub async fn revoke_previous_secret(&self, id: EndpointId) -> Result<Endpoint> {
        let _call = self.admit_call()?;
        let scope = self.create_unkeyed_scope(ManagementCall::RevokePreviousSecret);
        let revoke = |old| Secrets { previous: None, ..old };
        scope.run_write(|| self.reseal_endpoint(id, revoke, |endpoint| endpoint, scope)).await
    }

    pub(super) async fn reseal_endpoint<T: WriteResponse>(
        &self,
        id: EndpointId,
        change: impl FnOnce(Secrets) -> Secrets,
        to_response: impl FnOnce(Endpoint) -> T,
        scope: IdempotencyScope<'_>,
    ) -> Result<WriteResult<T>> {
        let VersionedEndpoint { row, set_version } = self.read_endpoint_row(id).await?;
        let mut config = EndpointConfig::decode(&row.config)?;
        self.node.sealer.update_secrets(id, &mut config, change)?;
        let response = to_response(config.to_endpoint(id, &row.lane, self.get_time()));
        let change = EndpointChange::Update { config: config.encode()?, ignores_attempts_in_flight: false };
        self.write_endpoint(id, set_version, change, response, scope).await
    }
}
