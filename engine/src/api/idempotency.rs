//! Makes a write take effect once, however often it is repeated.
//!
//! A write commits a receipt that holds its sealed response. The receipt's key is the caller's idempotency key, or else
//! random, so that the engine itself can retry a write whose reply was lost.

use std::ops::Range;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::Org;
use crate::encoding::Encoding;
use crate::error::{Error, Result};
use crate::model::{EndpointId, ManagementCall, OrgId, check_text};
use crate::store::{Receipt, StoreError, StoredReceipt, WriteResult};

/// The TTL of a receipt with a random key. It far exceeds the time for which a store call can be in flight.
const UNKEYED_TTL: Duration = Duration::from_hours(1);
/// Part of the keys of stored receipts, so it must not change.
const MANAGEMENT_KEY_LABEL: &str = "management\0";
/// Each conflict means that another write committed, so this many consecutive conflicts indicate a faulty store.
const MAX_CONFLICTS: usize = 1000;

/// The return value of a write. It is stored in the receipt, and returned again for a repeated call.
pub(super) trait WriteResponse: Serialize + DeserializeOwned {
    /// Fills in the lane positions that the store assigned.
    fn apply_positions(self, _queued: Range<u64>) -> Result<Self> {
        Ok(self)
    }
}

impl WriteResponse for () {}

/// Creates and reads the receipt of one API call.
#[derive(Clone, Copy)]
pub(super) struct IdempotencyScope<'a> {
    org: &'a Org,
    /// `None` for publishing, which is not audited.
    call: Option<ManagementCall>,
    key: [u8; 32],
    /// The digest of the request, if the caller gave an idempotency key.
    fingerprint: Option<[u8; 32]>,
}

impl Org {
    /// Returns a handle whose call takes effect at most once for `key`, for 24 hours, across restarts and nodes. A
    /// repeated call returns the first response, and a different call fails with [`Error::IdempotencyKeyReused`].
    ///
    /// It applies to [`publish`](Self::publish), [`publish_batch`](Self::publish_batch),
    /// [`create_endpoint`](Self::create_endpoint), [`rotate_secret`](Self::rotate_secret),
    /// [`redeliver`](Self::redeliver) and [`replay`](Self::replay), and to publishing through a store's outbox. Every
    /// other call is idempotent already. Publishing, the outbox and management calls have separate key namespaces.
    ///
    /// # Errors
    /// [`Error::Invalid`] unless `key` is 1 to 256 bytes long.
    pub fn idempotent(&self, key: &str) -> Result<Self> {
        check_text("idempotency key", key)?;
        Ok(Self { idempotency_key: Some(Sha256::digest(key).into()), ..self.clone() })
    }

    /// Creates the scope of a call that accepts an idempotency key. `call` and `request` must identify it uniquely.
    pub(super) fn create_scope(
        &self,
        call: impl Into<Option<ManagementCall>>,
        request: &impl Serialize,
    ) -> Result<IdempotencyScope<'_>> {
        let call = call.into();
        let Some(mut key) = self.idempotency_key else { return Ok(self.create_unkeyed_scope(call)) };
        // Customers choose the keys of management calls, and must not be able to occupy a publisher's keys.
        if call.is_some() {
            key = Sha256::new_with_prefix(MANAGEMENT_KEY_LABEL).chain_update(key).finalize().into();
        }
        let fingerprint = Sha256::digest(Zeroizing::new(Encoding::FINGERPRINT.encode_json(&(call, request))?)).into();
        Ok(IdempotencyScope { org: self, call, key, fingerprint: Some(fingerprint) })
    }

    pub(super) fn create_unkeyed_scope(&self, call: impl Into<Option<ManagementCall>>) -> IdempotencyScope<'_> {
        let key = self.node.sealer.entropy.generate_bytes();
        IdempotencyScope { org: self, call: call.into(), key, fingerprint: None }
    }
}

impl IdempotencyScope<'_> {
    pub(super) fn is_keyed(&self) -> bool {
        self.fingerprint.is_some()
    }

    pub(super) fn create_receipt(&self, id: Option<EndpointId>, response: &impl WriteResponse) -> Result<Receipt> {
        let json = Zeroizing::new(Encoding::RECEIPT.encode_json(response)?);
        let plaintext = Zeroizing::new([&self.fingerprint.unwrap_or_default()[..], &json].concat());
        Ok(Receipt {
            key: self.key,
            response: self.org.node.sealer.seal_bytes(&build_receipt_aad(&self.key, &self.org.id), &plaintext)?,
            ttl: if self.is_keyed() { self.org.node.settings.limits.idempotency_window } else { UNKEYED_TTL },
            outbox: self.call.map(|call| self.org.create_audit_rows(call, id)).transpose()?.unwrap_or_default(),
        })
    }

    /// Runs `write`, an optimistic read-modify-write, and retries it after each conflict.
    pub(super) async fn run_write<T: WriteResponse, F>(self, mut write: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<WriteResult<T>>>,
    {
        if let Some(key) = self.org.idempotency_key.filter(|_| self.call.is_some() && self.is_keyed())
            && let Some(response) = Box::pin(Self { key, ..self }.find_unlabelled_response()).await?
        {
            return Ok(response);
        }
        for _ in 0..MAX_CONFLICTS {
            match write().await {
                Ok(WriteResult::Done(response)) => return Ok(response),
                Ok(WriteResult::Repeat(receipt)) => return Box::pin(self.open_receipt(receipt)).await,
                Ok(WriteResult::Conflict) => {}
                Err(error) => return Box::pin(self.fail_unless_repeated(error)).await,
            }
        }
        Err(StoreError::unavailable(format!("the write conflicted with another {MAX_CONFLICTS} times")).into())
    }

    /// Stores in redb format 1, export format 1 and Postgres formats 1 to 3 hold management receipts under keys without
    /// [`MANAGEMENT_KEY_LABEL`]. A receipt with such a key and another fingerprint belongs to a publisher.
    async fn find_unlabelled_response<T: WriteResponse>(self) -> Result<Option<T>> {
        let Some(receipt) = self.read_receipt().await? else { return Ok(None) };
        match self.open_receipt(receipt).await {
            Err(Error::IdempotencyKeyReused) => Ok(None),
            response => response.map(Some),
        }
    }

    /// Returns the first response if the call is a repeat, even though it would be rejected now. Else returns `error`.
    pub(super) async fn fail_unless_repeated<T: WriteResponse>(self, error: Error) -> Result<T> {
        if !self.is_keyed() || matches!(error, Error::Unavailable(_) | Error::ShutDown) {
            return Err(error);
        }
        self.open_receipt(self.read_receipt().await?.ok_or(error)?).await
    }

    async fn read_receipt(self) -> Result<Option<StoredReceipt>> {
        self.org.call_store(|| self.org.node.store.get_receipt(&self.org.id, &self.key)).await
    }

    async fn open_receipt<T: WriteResponse>(self, receipt: StoredReceipt) -> Result<T> {
        if self.org.is_being_erased().await? {
            return Err(Error::ERASURE_IN_PROGRESS);
        }
        let aad = build_receipt_aad(&self.key, &self.org.id);
        let plaintext = self.org.node.sealer.key.open(&aad, &receipt.response)?;
        let json = plaintext.strip_prefix(&self.fingerprint.unwrap_or_default()).ok_or(Error::IdempotencyKeyReused)?;
        Encoding::RECEIPT.decode_json::<T>(json)?.apply_positions(receipt.queued)
    }
}

/// The additional authenticated data (AAD) that binds a sealed response to its receipt key and organisation.
pub(super) fn build_receipt_aad(key: &[u8; 32], org: &OrgId) -> Vec<u8> {
    [key, org.as_str().as_bytes()].concat()
}
