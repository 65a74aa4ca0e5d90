//! Tests of the file: locking, payload sizes, and the rejection of invalid files without modifying them.

use std::fs;
use std::path::Path;

use hookwright::{Engine, MasterKey, NewEvent};
use hookwright_redb::{FORMAT_VERSION, OpenError, RedbStore};
use redb::{Database, TableDefinition};

/// Writes a file with `prepare`, asserts that opening it fails without modifying it, and returns the error.
fn get_open_error(prepare: impl FnOnce(&Path)) -> OpenError {
    let directory = tempfile::tempdir().expect("creating a temporary directory");
    let path = directory.path().join("hooks.redb");
    prepare(&path);
    let before = fs::read(&path).expect("reading the file");
    let error = RedbStore::open(&path).expect_err("opening should fail");
    assert!(error.to_string().contains("hooks.redb"), "{error}");
    assert!(fs::read(&path).expect("reading the file") == before, "the file was changed");
    error
}

fn write_table(path: &Path, table: &str, value: u32) -> Result<(), redb::Error> {
    let database = Database::create(path)?;
    let transaction = database.begin_write()?;
    transaction.open_table(TableDefinition::<&str, u32>::new(table))?.insert("format", value)?;
    Ok(transaction.commit()?)
}

#[test]
fn a_non_database_file_is_rejected() {
    for text in ["x", &"not a database\n".repeat(1000)] {
        let error = get_open_error(|path| fs::write(path, text).unwrap());
        assert!(matches!(error, OpenError::Foreign(_)), "{error:?}");
    }
}

#[test]
fn another_programs_database_is_rejected() {
    assert!(matches!(get_open_error(|path| write_table(path, "foreign_table", 1).unwrap()), OpenError::Foreign(_)));
}

#[test]
fn a_newer_format_is_rejected() {
    let error = get_open_error(|path| write_table(path, "hookwright", FORMAT_VERSION + 1).unwrap());
    assert!(matches!(error, OpenError::Newer { found, .. } if found == FORMAT_VERSION + 1));
}

#[test]
fn a_truncated_file_is_rejected() {
    let error = get_open_error(|path| {
        drop(RedbStore::open(path).unwrap());
        fs::File::options().write(true).open(path).unwrap().set_len(5000).unwrap();
    });
    assert!(matches!(error, OpenError::Damaged { .. }), "{error:?}");
}

#[test]
fn a_file_is_locked_while_it_is_open() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("hooks.redb");
    let store = RedbStore::open(&path).unwrap();
    assert!(matches!(RedbStore::open(&path), Err(OpenError::Locked(_))));
    drop(store);
    RedbStore::open(&path).unwrap();
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o077, 0);
}

/// Publishes an event for each payload size in `sizes`, asserts that it reads back unchanged, and closes the file.
#[tokio::main]
async fn publish_events(path: &Path, sizes: impl IntoIterator<Item = usize>) -> hookwright::Result<()> {
    let engine =
        Engine::builder(RedbStore::open(path).expect("the file should open"), MasterKey::from([0; 32])).start().await?;
    for size in sizes {
        let data = format!(r#"{{"":"{}"}}"#, ('a'..='z').cycle().take(size - 7).collect::<String>());
        let event = NewEvent::with_data("card.updated", ("card", "c1"), hookwright::EventData::from_json(&data)?)?;
        let id = engine.org(1).publish(event).await?.id;
        assert!(engine.org(1).event(id).await?.data.get() == data, "{size}");
    }
    engine.shutdown().await
}

#[test]
fn a_changed_byte_in_an_event_is_rejected() {
    let error = get_open_error(|path| {
        publish_events(path, [1000]).unwrap();
        let mut bytes = fs::read(path).unwrap();
        for offset in 0..bytes.len() - 8 {
            bytes[offset] ^= u8::from(bytes[offset..].starts_with(b"abcdefgh"));
        }
        fs::write(path, bytes).unwrap();
    });
    assert!(matches!(error, OpenError::Damaged { .. }), "{error:?}");
}

#[test]
fn a_corrupt_page_is_rejected_or_harmless_and_never_causes_a_panic() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("hooks.redb");
    publish_events(&path, [1000; 10]).unwrap();
    let (original, mut rejected_count) = (fs::read(&path).unwrap(), 0);
    for (page, _) in original.chunks(4096).enumerate().filter(|(_, page)| page.iter().any(|&byte| byte != 0)) {
        let mut bytes = original.clone();
        bytes[page * 4096..][..16].fill(0xff);
        fs::write(&path, &bytes).unwrap();
        if RedbStore::open(&path).is_err() {
            assert!(fs::read(&path).unwrap() == bytes, "page {page}: the file was changed");
            rejected_count += 1;
        } else {
            publish_events(&path, [1000]).unwrap();
        }
    }
    assert!(rejected_count > 3, "{rejected_count}");
}

#[test]
fn payloads_at_page_boundaries_read_back_and_do_not_double_in_size() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("hooks.redb");
    let sizes = [4096, 8192, 12_288, 65_536].map(|size| [size - 33, size - 17, size - 16, size - 15, size]);
    publish_events(&path, sizes.concat()).unwrap();
    fs::remove_file(&path).unwrap();
    publish_events(&path, [65_536; 50]).unwrap();
    let page_count = Database::open(&path).unwrap().begin_write().unwrap().stats().unwrap().allocated_pages();
    assert!(page_count < 50 * 20, "{page_count}");
}
