//! Reseals stored secrets and receipts with the current master key.

use std::pin::pin;

use futures_util::TryStreamExt;

use super::idempotency::build_receipt_aad;
use super::{Operator, Org};
use crate::encoding::EndpointConfig;
use crate::error::{Error, Result};
use crate::model::ManagementCall;
use crate::store::{Listing, Row};
use crate::store_client::{call_with_retry, stream_rows};

/// The numbers of records that were resealed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rekeyed {
    /// Endpoints, each with its secrets and custom headers.
    pub endpoints: u64,
    /// Idempotency receipts.
    pub receipts: u64,
}

impl Operator {
    /// Reseals with the current master key everything that is sealed with a [previous
    /// key](crate::MasterKey::with_previous), which can then be removed. Call it once every node seals with the current
    /// key. Deliveries continue meanwhile.
    ///
    /// # Errors
    /// [`Error::WrongMasterKey`] if a record is sealed with a key that this engine lacks. The call is idempotent.
    pub async fn rekey(&self) -> Result<Rekeyed> {
        let _call = self.engine.0.lifetime.admit_call()?;
        let (node, mut counts) = (&self.engine.0, Rekeyed::default());
        let mut orgs = pin!(stream_rows(&*node.store, Listing::Orgs { after: None }));
        while let Some(Row::Org { id, .. }) = orgs.try_next().await? {
            let org = self.org(id);
            counts.endpoints += org.rekey_endpoints().await?;
            counts.receipts += org.rekey_receipts().await?;
        }
        let check = [Row::KeyCheck(node.sealer.key.create_key_check(&node.sealer.entropy)?)];
        call_with_retry(|| node.store.load_rows(&check)).await?;
        Ok(counts)
    }
}

impl Org {
    async fn rekey_endpoints(&self) -> Result<u64> {
        let mut count = 0;
        for row in self.read_endpoint_set().await?.endpoints {
            if !EndpointConfig::decode(&row.config)?.is_sealed_by(&self.node.sealer.key) {
                let scope = self.create_unkeyed_scope(ManagementCall::Rekey);
                match scope.run_write(|| self.reseal_endpoint(row.id, |secrets| secrets, drop, scope)).await {
                    Err(Error::NotFound(_)) => {}
                    resealed => count += resealed.map(|()| 1)?,
                }
            }
        }
        Ok(count)
    }

    async fn rekey_receipts(&self) -> Result<u64> {
        let (sealer, mut count) = (&self.node.sealer, 0);
        let listing = Listing::Receipts { org: self.id.clone(), after: None };
        let mut pages = pin!(stream_rows(&*self.node.store, listing).try_chunks(200));
        while let Some(page) = pages.try_next().await.map_err(|error| error.1)? {
            let mut resealed = Vec::new();
            for mut row in page {
                if let Row::Receipt { key, receipt, .. } = &mut row
                    && !sealer.key.matches_key_id(&receipt.response)
                {
                    let aad = build_receipt_aad(key, &self.id);
                    receipt.response = sealer.seal_bytes(&aad, &sealer.key.open(&aad, &receipt.response)?)?;
                    resealed.push(row);
                }
            }
            self.call_store(|| self.node.store.load_rows(&resealed)).await?;
            count += resealed.len() as u64;
        }
        Ok(count)
    }
}
