//! The stored form of an endpoint's configuration: its fields in plaintext, and its secrets sealed.

use base64::prelude::*;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::Encoding;
use crate::crypto::{MasterKey, Secret};
use crate::entropy::Entropy;
use crate::error::{Error, Result};
use crate::model::{Endpoint, EndpointId, EndpointSpec, Headers, PayloadMode, Role};
use crate::store::{Lane, Micros};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct EndpointConfig {
    /// The version of the endpoint set when it was created. It orders endpoints independently of the nodes' clocks.
    pub(crate) ordinal: u64,
    pub(crate) created_at: Micros,
    #[serde(with = "StoredSpec")]
    pub(crate) spec: EndpointSpec,
    previous_expires_at: Option<Micros>,
    header_names: Vec<String>,
    /// Sealed [`StoredSecrets`], in base64.
    sealed: String,
}

/// A new field in [`EndpointSpec`] fails to compile until it is added here. Older rows then get its default.
#[derive(Serialize, Deserialize)]
#[serde(remote = "EndpointSpec", default = "EndpointSpec::default")]
struct StoredSpec {
    url: String,
    events: Vec<String>,
    description: String,
    payload: PayloadMode,
    role: Role,
    data_profile: Option<String>,
    allowed_collections: Option<Vec<String>>,
    collections: Vec<String>,
    tags: Vec<String>,
    rate_limit: Option<u32>,
    #[serde(skip)]
    headers: Option<Headers>,
}

/// An endpoint's decrypted secrets.
#[derive(Clone, Debug)]
pub(crate) struct Secrets {
    pub(crate) current: Secret,
    pub(crate) previous: Option<PreviousSecret>,
    pub(crate) headers: Headers,
}

/// The secret before a rotation, which also signs until `expires_at`.
#[derive(Clone, Debug)]
pub(crate) struct PreviousSecret {
    pub(crate) secret: Secret,
    pub(crate) expires_at: Micros,
}

#[derive(Serialize, Deserialize)]
struct StoredSecrets<'a> {
    current: &'a str,
    previous: Option<&'a str>,
    headers: Headers,
}

impl EndpointConfig {
    /// The configuration has no secrets until they are [sealed](Self::seal_secrets) into it.
    pub(crate) fn new(ordinal: u64, created_at: Micros, spec: EndpointSpec) -> Self {
        Self { ordinal, created_at, spec, previous_expires_at: None, header_names: Vec::new(), sealed: String::new() }
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        Encoding::ENDPOINT_CONFIG.decode_json(bytes)
    }

    pub(crate) fn encode(&self) -> Result<Bytes> {
        Ok(Encoding::ENDPOINT_CONFIG.encode_json(self)?.into())
    }

    pub(crate) fn seal_secrets(
        &mut self,
        id: EndpointId,
        secrets: &Secrets,
        key: &MasterKey,
        entropy: &Entropy,
    ) -> Result<()> {
        let (previous, expires_at) = secrets.previous.as_ref().map(|old| (old.secret.expose(), old.expires_at)).unzip();
        let stored = StoredSecrets { current: secrets.current.expose(), previous, headers: secrets.headers.clone() };
        let plaintext = Zeroizing::new(Encoding::ENDPOINT_SECRETS.encode_json(&stored)?);
        self.sealed = BASE64_STANDARD.encode(key.seal(&id.to_bytes(), &plaintext, entropy)?);
        (self.previous_expires_at, self.header_names) = (expires_at, secrets.headers.list_names());
        Ok(())
    }

    pub(crate) fn open_secrets(&self, id: EndpointId, key: &MasterKey) -> Result<Secrets> {
        let plaintext = key.open(&id.to_bytes(), &BASE64_STANDARD.decode(&self.sealed).map_err(Error::corrupt)?)?;
        let StoredSecrets { current, previous, headers } = Encoding::ENDPOINT_SECRETS.decode_json(&plaintext)?;
        let previous = previous.map(str::parse).transpose()?.zip(self.previous_expires_at);
        let previous = previous.map(|(secret, expires_at)| PreviousSecret { secret, expires_at });
        Ok(Secrets { current: current.parse()?, previous, headers })
    }

    pub(crate) fn has_headers(&self) -> bool {
        !self.header_names.is_empty()
    }

    pub(crate) fn is_sealed_by(&self, key: &MasterKey) -> bool {
        BASE64_STANDARD.decode(&self.sealed).is_ok_and(|sealed| key.matches_key_id(&sealed))
    }

    /// Builds the public representation of the endpoint.
    pub(crate) fn to_endpoint(&self, id: EndpointId, lane: &Lane, now: Micros) -> Endpoint {
        Endpoint {
            id,
            spec: self.spec.clone(),
            header_names: self.header_names.clone(),
            status: lane.progress.stop_reason.into(),
            status_reason: lane.progress.stop_reason,
            consecutive_failures: lane.progress.failure_count,
            backlog: lane.back.saturating_sub(lane.progress.front),
            previous_secret_expires_at: self.previous_expires_at.filter(|&end| now < end).map(Into::into),
            created_at: self.created_at.into(),
        }
    }
}

impl Secrets {
    /// Returns the plaintext of the signing secrets and of the custom headers' values.
    pub(crate) fn expose_all(&self) -> impl Iterator<Item = &str> {
        self.iter_valid_at(Micros::MIN).map(Secret::expose).chain(self.headers.expose_values())
    }

    /// Returns the secrets that sign at `now`, newest first.
    pub(crate) fn iter_valid_at(&self, now: Micros) -> impl Iterator<Item = &Secret> + Clone {
        let previous = self.previous.as_ref().filter(|old| now < old.expires_at).map(|old| &old.secret);
        std::iter::once(&self.current).chain(previous)
    }
}
