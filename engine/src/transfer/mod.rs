//! Exports a store's contents to a file, and imports that file into any other store.
//!
//! An export is one snapshot, so engines may keep running on its store. No engine may run on the target of an import.
//! Memory use doesn't grow with the store. Secrets stay sealed, so the target needs the same master key. Events and
//! receivers' responses are in plaintext, so restrict access to the file.
//!
//! ```
//! use hookwright::transfer::{export, import};
//! # use hookwright::{Engine, MasterKey, NewEvent};
//! # use hookwright_memory::MemoryStore;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (old_store, new_store, key) = (MemoryStore::new(), MemoryStore::new(), MasterKey::generate());
//! # let engine = Engine::builder(old_store.clone(), key.clone()).start().await?;
//! # engine.org(1).publish(NewEvent::new("card.updated", ("card", "c1"), &serde_json::json!({}))?).await?;
//! # engine.shutdown().await?;
//! let mut file = Vec::new();
//! export(&old_store, &key, &mut file, |_done, _total| {}).await?;
//! let moved = import(&new_store, &key, std::io::Cursor::new(file), |_done, _total| {}).await?;
//! assert_eq!(moved.events, 1);
//! # Ok(()) }
//! ```

mod export;
pub(crate) mod file;
mod import;
mod record;
mod validation;

pub use export::export;
pub use file::FORMAT_VERSION;
pub use import::import;

use crate::store::Row;

/// The number of records that were exported or imported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each field counts what it names")]
pub struct Moved {
    pub orgs: u64,
    pub endpoints: u64,
    pub events: u64,
    pub deliveries: u64,
}

/// The reason that an export or an import failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TransferError {
    /// The file is not an export.
    #[error("the file is not a Hookwright export")]
    Foreign,
    /// A later version wrote the file.
    #[error("the file is in format {0}, and this version reads up to format {FORMAT_VERSION}")]
    Newer(u32),
    /// The file is truncated.
    #[error("the file is cut off")]
    CutOff,
    /// The file's checksum or encoding is invalid.
    #[error("the file is damaged")]
    Damaged,
    /// The checksum is valid, but its rows contradict each other.
    #[error("the file is inconsistent: {0}")]
    Inconsistent(String),
    /// The target has data, possibly from an interrupted import.
    #[error("the store is not empty, and an import fills only an empty one")]
    NotEmpty,
    /// The file couldn't be read or written.
    #[error("the file can't be read or written")]
    File(#[source] std::io::Error),
    /// The master key is wrong, or the store failed.
    #[error(transparent)]
    Engine(#[from] crate::Error),
}

impl Moved {
    fn count_row(&mut self, row: &Row) {
        match row {
            Row::Org { .. } => self.orgs += 1,
            Row::Endpoint { .. } => self.endpoints += 1,
            Row::Event { deliveries, .. } => {
                self.events += 1;
                self.deliveries += deliveries.len() as u64;
            }
            _ => {}
        }
    }
}
