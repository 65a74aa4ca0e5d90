//! Opening the file, and rejecting a foreign, corrupt or newer one without modifying it.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use redb::{
    Builder, Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition, TableError, WriteTransaction,
};

use crate::FORMAT_VERSION;
use crate::error::OpenError;

const METADATA_TABLE: TableDefinition<&str, u32> = TableDefinition::new("hookwright");
const FORMAT_KEY: &str = "format";
/// No store has this format version.
const FOREIGN_VERSION: u32 = 0;

/// The storage that contains the database: a file, or a simulated disk in tests.
pub(crate) trait DatabaseSource: Send + 'static {
    fn get_path(&self) -> &Path;

    fn open_or_create(&self, builder: &mut Builder) -> Result<Database, OpenError>;

    /// Reopens the database after a failure. It must not create an empty one if the database has been deleted.
    fn open_existing(&self, builder: &Builder) -> Result<Database, DatabaseError>;
}

impl DatabaseSource for PathBuf {
    fn get_path(&self) -> &Path {
        self
    }

    fn open_or_create(&self, builder: &mut Builder) -> Result<Database, OpenError> {
        // Opening for writing modifies a file, so it is first verified read-only, or by the repair if it needs one.
        if self.metadata().is_ok_and(|file| file.len() > 0) {
            match builder.set_check_integrity_on_open(true).open_read_only(self) {
                Ok(database) => _ = is_initialized(&database, self)?,
                Err(DatabaseError::RepairAborted) => {}
                Err(error) => return Err(OpenError::from_redb(self, error)),
            }
        } else {
            create_private_file(self).map_err(|error| OpenError::from_cause(self, error))?;
        }
        builder.set_check_integrity_on_open(false).create(self).map_err(|error| OpenError::from_redb(self, error))
    }

    fn open_existing(&self, builder: &Builder) -> Result<Database, DatabaseError> {
        // After a failed write, Linux's page cache still serves the unwritten pages, so they must be evicted.
        #[cfg(target_os = "linux")]
        {
            let file = File::open(self)?;
            file.sync_data()?;
            rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).map_err(io::Error::from)?;
        }
        builder.open(self)
    }
}

/// Creates an empty file with owner-only permissions.
fn create_private_file(path: &Path) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.append(true).create(true).open(path)?;
    // A new file is durable only after its directory has been synced.
    #[cfg(unix)]
    if let Some(directory) = path.parent() {
        File::open(directory)?.sync_all()?;
    }
    Ok(())
}

pub(crate) fn open_database(source: &dyn DatabaseSource, cache_bytes: usize) -> Result<Database, OpenError> {
    let (path, database) = (source.get_path(), source.open_or_create(Database::builder().set_cache_size(cache_bytes))?);
    if !is_initialized(&database, path)? {
        initialize_database(&database).map_err(|error| OpenError::from_cause(path, error))?;
    }
    Ok(database)
}

pub(crate) fn reopen_database(source: &dyn DatabaseSource, cache_bytes: usize) -> Result<Database, OpenError> {
    let (path, database) = (source.get_path(), source.open_existing(Database::builder().set_cache_size(cache_bytes)));
    let database = database.map_err(|error| OpenError::from_redb(path, error))?;
    if is_initialized(&database, path)? { Ok(database) } else { Err(OpenError::Foreign(path.into())) }
}

/// Returns `true` for a store in a supported format, `false` for an empty database, and an error otherwise.
fn is_initialized(database: &impl ReadableDatabase, path: &Path) -> Result<bool, OpenError> {
    match read_format_version(database).map_err(|error| OpenError::from_cause(path, error))? {
        None => Ok(false),
        Some(1..=FORMAT_VERSION) => Ok(true),
        Some(FOREIGN_VERSION) => Err(OpenError::Foreign(path.into())),
        Some(found) => Err(OpenError::Newer { path: path.into(), found }),
    }
}

/// Returns `None` for a database without tables.
fn read_format_version(database: &impl ReadableDatabase) -> Result<Option<u32>, redb::Error> {
    let reader = database.begin_read()?;
    Ok(match reader.open_table(METADATA_TABLE) {
        Ok(table) => Some(table.get(FORMAT_KEY)?.map_or(FOREIGN_VERSION, |version| version.value())),
        Err(TableError::Storage(error)) => return Err(error.into()),
        Err(_) if reader.list_tables()?.next().is_some() => Some(FOREIGN_VERSION),
        Err(_) => reader.list_multimap_tables()?.next().map(|_| FOREIGN_VERSION),
    })
}

/// Stores [`FORMAT_VERSION`] in the file, and returns the previous version.
pub(crate) fn replace_format_version(transaction: &WriteTransaction) -> Result<Option<u32>, redb::Error> {
    Ok(transaction.open_table(METADATA_TABLE)?.insert(FORMAT_KEY, FORMAT_VERSION)?.map(|version| version.value()))
}

fn initialize_database(database: &Database) -> Result<(), redb::Error> {
    let transaction = database.begin_write()?;
    replace_format_version(&transaction)?;
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deleted_or_truncated_file_is_not_reopened_as_an_empty_store() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("hooks.redb");
        drop(open_database(&path, 0).unwrap());
        reopen_database(&path, 0).unwrap();
        std::fs::write(&path, "").unwrap();
        reopen_database(&path, 0).unwrap_err();
        std::fs::remove_file(&path).unwrap();
        reopen_database(&path, 0).unwrap_err();
        assert!(!path.exists());
    }
}
