//! Validates an export file, and loads it into an empty store.

use tokio::io::{AsyncRead, AsyncSeek, AsyncSeekExt};

use super::file::Reader;
use super::validation::Validator;
use super::{Moved, TransferError};
use crate::crypto::{MasterKey, UNFINISHED_IMPORT};
use crate::store::{Budget, Listing, Row, Store, Topic};
use crate::store_client::{call_with_retry, call_with_timeout};

const ROWS_PER_COMMIT: usize = 2000;
const BYTES_PER_COMMIT: u64 = 2 << 20;

/// Fills an empty store from a file that [`export`](super::export) wrote.
///
/// The whole file is validated before the first write. If the import is interrupted after that, no engine starts on
/// the store: remove it, and import again.
///
/// `progress` is called with the number of bytes read and the total. The file is read twice.
///
/// # Errors
/// The store is not empty, the key is not the file's, the file is damaged or inconsistent, or the store failed.
pub async fn import(
    store: &dyn Store,
    key: &MasterKey,
    mut file: impl AsyncRead + AsyncSeek + Unpin,
    mut progress: impl FnMut(u64, u64),
) -> Result<Moved, TransferError> {
    let outboxes = Topic::ALL.map(|topic| Listing::Outbox { topic, after: 0 });
    for listing in outboxes.into_iter().chain([Listing::Orgs { after: None }]) {
        if !call_with_retry(|| store.list_rows(&listing, Budget { items: 1, bytes: 1 })).await?.is_empty() {
            return Err(TransferError::NotEmpty);
        }
    }
    let length = file.seek(std::io::SeekFrom::End(0)).await.map_err(TransferError::File)?;

    file.rewind().await.map_err(TransferError::File)?;
    let mut reader = Reader::open(&mut file).await?;
    let Some(Row::KeyCheck(check)) = reader.read_row().await? else { return Err(TransferError::Damaged) };
    key.verify_key_check(&check)?;
    let (mut validator, mut validity) = (Validator::default(), Ok(()));
    // The checksum is verified first, so that a damaged file is reported as damaged.
    while let Some(row) = reader.read_row().await? {
        validity = validity.and_then(|()| validator.check_row(&row));
        progress(reader.offset, 2 * length);
    }
    validity.and_then(|()| validator.finish_org()).map_err(TransferError::Inconsistent)?;

    file.rewind().await.map_err(TransferError::File)?;
    let mut reader = Reader::open(&mut file).await?;
    reader.read_row().await?;
    let (mut batch, mut committed_offset, mut moved) = (vec![Row::KeyCheck(UNFINISHED_IMPORT)], 0, Moved::default());
    while let Some(row) = reader.read_row().await? {
        moved.count_row(&row);
        batch.push(row);
        if batch.len() == ROWS_PER_COMMIT || reader.offset - committed_offset >= BYTES_PER_COMMIT {
            call_with_timeout(store.load_rows(&std::mem::take(&mut batch))).await?;
            committed_offset = reader.offset;
            progress(length + committed_offset, 2 * length);
        }
    }
    batch.push(Row::KeyCheck(check));
    call_with_timeout(store.load_rows(&batch)).await?;
    Ok(moved)
}
