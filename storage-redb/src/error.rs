//! The error of opening a file, and conversions from redb's errors.

use std::io::ErrorKind::InvalidData;
use std::path::{Path, PathBuf};

use hookwright::store::StoreError;
use redb::{DatabaseError, StorageError};

use crate::FORMAT_VERSION;

/// The reason that a file couldn't be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// Another process, or another store in this one, has the file open.
    #[error("{0} is already open, and only one process can use it")]
    Locked(PathBuf),
    /// The file is not a Hookwright store.
    #[error("{0} is not a Hookwright store")]
    Foreign(PathBuf),
    /// A later version of this crate wrote the file.
    #[error("{path} is in format {found}, and this version reads up to format {FORMAT_VERSION}")]
    Newer {
        /// The file's path.
        path: PathBuf,
        /// The file's format version.
        found: u32,
    },
    /// The file is corrupt.
    #[error("{path} is damaged")]
    Damaged {
        /// The file's path.
        path: PathBuf,
        /// The error that detected the corruption.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// Another error occurred, usually in an I/O operation.
    #[error("{path} can't be opened")]
    Failed {
        /// The file's path.
        path: PathBuf,
        /// The underlying error.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
}

impl OpenError {
    pub(crate) fn from_cause(path: &Path, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Failed { path: path.into(), source: source.into() }
    }

    pub(crate) fn from_redb(path: &Path, error: DatabaseError) -> Self {
        let path = path.to_owned();
        match error {
            DatabaseError::DatabaseAlreadyOpen => Self::Locked(path),
            DatabaseError::Storage(StorageError::Io(error)) if error.kind() == InvalidData => Self::Foreign(path),
            DatabaseError::Storage(error @ StorageError::Corrupted(_)) => Self::Damaged { path, source: error.into() },
            error => Self::Failed { path, source: error.into() },
        }
    }
}

pub(crate) fn convert_error(error: impl Into<redb::Error>) -> StoreError {
    match error.into() {
        error @ redb::Error::Corrupted(_) => StoreError::corrupt(error),
        error => StoreError::unavailable(error),
    }
}
