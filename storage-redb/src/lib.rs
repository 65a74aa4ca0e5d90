//! Hookwright's single-file store, on [redb](https://www.redb.org). It serves one process and needs no database server.
//!
//! ```
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path().join("hooks.redb");
//! let store = hookwright_redb::RedbStore::open(path)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(test)]
mod disk_fault_tests;
mod endpoints;
mod error;
mod events;
mod feed;
mod file;
mod journal;
mod keys;
mod keyspace;
mod management_writes;
mod payloads;
mod prune;
mod queue;
mod rows;
mod snapshot;
mod store;
mod tables;
mod transaction;
mod transfer;
mod writer_handle;
mod writer_thread;

pub use error::OpenError;
pub use store::{RedbOptions, RedbStore};

/// The version of the file format that this crate writes.
pub const FORMAT_VERSION: u32 = 2;
