//! Seals receipts, tokens and endpoint secrets with the master key.

use std::sync::Arc;

use bytes::Bytes;

use crate::crypto::MasterKey;
use crate::encoding::{EndpointConfig, Secrets};
use crate::entropy::Entropy;
use crate::error::Result;
use crate::model::EndpointId;

pub(super) struct Sealer {
    pub(super) key: MasterKey,
    /// The source of nonces.
    pub(super) entropy: Arc<Entropy>,
}

impl Sealer {
    /// The result can be opened only with the same `associated_data`.
    pub(super) fn seal_bytes(&self, associated_data: &[u8], plaintext: &[u8]) -> Result<Bytes> {
        Ok(self.key.seal(associated_data, plaintext, &self.entropy)?.into())
    }

    /// Opens the secrets in `config`, applies `change`, and seals the result with the current master key.
    pub(super) fn update_secrets(
        &self,
        id: EndpointId,
        config: &mut EndpointConfig,
        change: impl FnOnce(Secrets) -> Secrets,
    ) -> Result<()> {
        let secrets = change(config.open_secrets(id, &self.key)?);
        config.seal_secrets(id, &secrets, &self.key, &self.entropy)
    }
}
