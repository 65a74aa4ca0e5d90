//! Store calls with batching, pagination, timeouts and retries.

mod batcher;
mod retry;

pub(crate) use batcher::{BatchCall, Batcher};
use futures_util::{Stream, TryStreamExt, stream};
pub(crate) use retry::{Backoff, apply_timeout, call_with_retry, call_with_timeout, retry_while_unavailable};

use crate::crypto::MasterKey;
use crate::entropy::Entropy;
use crate::error::Result;
use crate::store::{Budget, Bytes, Listing, Row, Store};

const PAGE: Budget = Budget { items: 500, bytes: 4 << 20 };

/// Binds a new store to `key`, or verifies that `key` opens an existing store's key check. Returns the stored check.
pub(crate) async fn bind_key(store: &dyn Store, key: &MasterKey, entropy: &Entropy) -> Result<Bytes> {
    let check = key.create_key_check(entropy)?;
    let stored_check = call_with_retry(|| store.bind_key(check.clone())).await?;
    key.verify_key_check(&stored_check).map(|()| stored_check)
}

/// Streams all rows of `listing`, reading one page at a time.
pub(crate) fn stream_rows(store: &dyn Store, listing: Listing) -> impl Stream<Item = Result<Row>> {
    let read = move |listing: Listing| async move {
        let rows = call_with_retry(|| store.list_rows(&listing, PAGE)).await?;
        let next = match rows.last() {
            Some(Row::Org { id, .. }) => Listing::Orgs { after: Some(id.clone()) },
            Some(Row::Receipt { org, key, .. }) => Listing::Receipts { org: org.clone(), after: Some(*key) },
            Some(Row::Outbox { topic, row }) => Listing::Outbox { topic: *topic, after: row.id },
            _ => return Result::<_>::Ok(None),
        };
        Ok(Some((stream::iter(rows.into_iter().map(Ok)), next)))
    };
    stream::try_unfold(listing, read).try_flatten()
}
