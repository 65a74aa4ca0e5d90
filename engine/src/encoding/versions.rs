//! The version of each encoding. Every encoded value starts with its version byte.
//!
//! Values that are written for each event or attempt use postcard, which is compact and needs a new version for any new
//! field. The others use JSON, where a new field with a default needs none.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// A kind of stored value, and the version that this release reads and writes.
#[derive(Clone, Copy)]
pub(crate) struct Encoding {
    name: &'static str,
    version: u8,
}

impl Encoding {
    pub(super) const ATTEMPT: Self = Self { name: "attempt", version: 1 };
    pub(super) const ENDPOINT_CONFIG: Self = Self { name: "endpoint configuration", version: 1 };
    pub(super) const ENDPOINT_SECRETS: Self = Self { name: "endpoint secret", version: 1 };
    pub(super) const EVENT_DETAILS: Self = Self { name: "event", version: 1 };
    pub(super) const NOTIFICATION: Self = Self { name: "notice or audit entry", version: 1 };
    /// The SQL function `hookwright.publish` also writes this encoding.
    pub(super) const OUTBOX_EVENT: Self = Self { name: "outbox event", version: 1 };
    /// The input of a digest. A new version would make every stored receipt mismatch its request.
    pub(crate) const FINGERPRINT: Self = Self { name: "request fingerprint", version: 1 };
    pub(crate) const RECEIPT: Self = Self { name: "receipt", version: 1 };
    pub(crate) const REGISTRY_ENTRY: Self = Self { name: "registry entry", version: 1 };
    pub(crate) const TOKEN: Self = Self { name: "token", version: 1 };

    pub(super) fn encode_postcard(self, value: &impl Serialize) -> Result<Bytes> {
        Ok(postcard::to_extend(value, vec![self.version]).map_err(Error::corrupt)?.into_boxed_slice().into())
    }

    pub(super) fn decode_postcard<'a, T: Deserialize<'a>>(self, bytes: &'a [u8]) -> Result<T> {
        postcard::from_bytes(self.strip_version(bytes)?).map_err(Error::corrupt)
    }

    pub(crate) fn encode_json(self, value: &impl Serialize) -> Result<Vec<u8>> {
        let mut bytes = vec![self.version];
        serde_json::to_writer(&mut bytes, value).map_err(Error::corrupt)?;
        Ok(bytes)
    }

    pub(crate) fn decode_json<'a, T: Deserialize<'a>>(self, bytes: &'a [u8]) -> Result<T> {
        serde_json::from_slice(self.strip_version(bytes)?).map_err(Error::corrupt)
    }

    fn strip_version(self, bytes: &[u8]) -> Result<&[u8]> {
        let Self { name, version } = self;
        let create_error = || Error::corrupt(format!("a stored {name} is not in encoding version {version}"));
        bytes.strip_prefix(&[version]).ok_or_else(create_error)
    }
}
