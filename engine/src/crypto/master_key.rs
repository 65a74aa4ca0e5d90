//! The host's master key, which seals (encrypts and authenticates) every secret before it is stored.
//!
//! A sealed value is a version byte, the key's 8-byte id, a 24-byte nonce, and XChaCha20-Poly1305 ciphertext.

use std::fmt;
use std::str::FromStr;

use base64::prelude::*;
use bytes::Bytes;
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::entropy::Entropy;
use crate::error::{Error, Result};

const VERSION: u8 = 1;
/// The associated data of a store's key check, which is a sealed empty plaintext.
const KEY_CHECK_AAD: &[u8] = b"master key check";
/// Stored in place of the key check while an import is in progress.
pub(crate) const UNFINISHED_IMPORT: Bytes = Bytes::from_static(b"unfinished import");

/// The 32-byte key that a store's secrets are sealed with. Keep it outside the store: without it, the store can't
/// be opened.
///
/// It parses from base64, such as `openssl rand -base64 32` prints.
#[derive(Clone)]
pub struct MasterKey {
    bytes: Zeroizing<[u8; 32]>,
    id: [u8; 8],
    previous_keys: Vec<MasterKey>,
}

impl MasterKey {
    /// Generates a random key.
    pub fn generate() -> Self {
        Self::from(Entropy::default().generate_bytes())
    }

    /// Returns the key in base64, so that the host can save it.
    pub fn expose(&self) -> String {
        BASE64_STANDARD.encode(*self.bytes)
    }

    /// Adds `other` as a key for opening values, so that the master key can be rotated without downtime. New values are
    /// still sealed with `self`.
    #[must_use]
    pub fn with_previous(mut self, mut other: Self) -> Self {
        self.previous_keys.append(&mut other.previous_keys);
        self.previous_keys.push(other);
        self
    }

    pub(crate) fn create_key_check(&self, entropy: &Entropy) -> Result<Bytes> {
        self.seal(KEY_CHECK_AAD, &[], entropy).map(Into::into)
    }

    pub(crate) fn verify_key_check(&self, check: &[u8]) -> Result<()> {
        if check == UNFINISHED_IMPORT {
            return Err(Error::UnfinishedImport);
        }
        self.open(KEY_CHECK_AAD, check).map(drop)
    }

    /// Whether `sealed` has the id of this key. Previous keys don't count.
    pub(crate) fn matches_key_id(&self, sealed: &[u8]) -> bool {
        sealed.get(1..).is_some_and(|rest| rest.starts_with(&self.id))
    }

    /// Encrypts `plaintext`. Opening it requires the same `associated_data`, such as the id of its endpoint.
    pub(crate) fn seal(&self, associated_data: &[u8], plaintext: &[u8], entropy: &Entropy) -> Result<Vec<u8>> {
        let nonce: [u8; 24] = entropy.generate_bytes();
        let sealed = self.create_cipher().encrypt(&nonce.into(), Payload { msg: plaintext, aad: associated_data });
        let sealed = sealed.map_err(|_| Error::invalid("secret", "is too long to seal"))?;
        Ok([&[VERSION], &self.id[..], &nonce, &sealed].concat())
    }

    pub(crate) fn open(&self, associated_data: &[u8], sealed: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        let create_error = || Error::corrupt("a sealed value is corrupt or belongs to another record");
        let rest = sealed.strip_prefix(&[VERSION]).ok_or_else(create_error)?;
        let (id, rest) = rest.split_first_chunk::<8>().ok_or_else(create_error)?;
        let mut keys = std::iter::once(self).chain(&self.previous_keys);
        let key = keys.find(|key| key.id == *id).ok_or(Error::WrongMasterKey)?;
        let (nonce, ciphertext) = rest.split_first_chunk::<24>().ok_or_else(create_error)?;
        let payload = Payload { msg: ciphertext, aad: associated_data };
        Ok(key.create_cipher().decrypt(nonce.into(), payload).map_err(|_| create_error())?.into())
    }

    fn create_cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new((&*self.bytes).into())
    }
}

impl From<[u8; 32]> for MasterKey {
    fn from(bytes: [u8; 32]) -> Self {
        let digest = Sha256::new().chain_update("hookwright master key id").chain_update(bytes).finalize();
        Self { bytes: bytes.into(), id: std::array::from_fn(|index| digest[index]), previous_keys: Vec::new() }
    }
}

impl FromStr for MasterKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bytes = Zeroizing::new(BASE64_STANDARD.decode(text.trim()).unwrap_or_default());
        let bytes = <[u8; 32]>::try_from(bytes.as_slice());
        bytes.map(Self::from).map_err(|_| Error::invalid("master key", "must be the base64 of 32 bytes"))
    }
}

impl fmt::Debug for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MasterKey(id {})", hex::encode(self.id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn opening_requires_the_complete_value_and_the_same_key_and_associated_data() {
        let key = MasterKey::generate();
        let sealed = key.seal(b"id 1", b"secret", &Entropy::default()).unwrap();
        assert_eq!(*key.open(b"id 1", &sealed).unwrap(), b"secret");
        assert!(matches!(key.open(b"id 2", &sealed), Err(Error::Corrupt(_))));
        assert!(matches!(MasterKey::generate().open(b"id 1", &sealed), Err(Error::WrongMasterKey)));
        for length in 0..sealed.len() {
            assert!(key.open(b"id 1", &sealed[..length]).is_err());
        }
    }

    #[test]
    fn a_key_round_trips_through_base64_with_a_trailing_newline() {
        let key = MasterKey::generate();
        assert_eq!(format!("{}\r\n", key.expose()).parse::<MasterKey>().unwrap().expose(), key.expose());
        assert!("c2hvcnQ=".parse::<MasterKey>().is_err());
    }
}
