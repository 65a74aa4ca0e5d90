//! The files and stores that an import must reject, and those that it must accept.

use std::io::Cursor;
use std::sync::atomic::AtomicU32;

use hookwright::store::{Budget, EndpointRepo, Listing, Store};
use hookwright::transfer::{Moved, TransferError, export, import};
use hookwright::{Engine, Error, MasterKey};
use hookwright_conformance::{FaultyStore, StoreFault};

use crate::fixture::*;

async fn create_export(batch_count: usize, batch_size: usize) -> Vec<u8> {
    let (store, mut file) = (MemoryStore::new(), Vec::new());
    let engine = create_builder(store.clone()).start().await.unwrap();
    for _ in 0..batch_count {
        engine.org(1).publish_batch(vec![build_card(); batch_size]).await.unwrap();
    }
    engine.shutdown().await.unwrap();
    let with_wrong_key = export(&store, &MasterKey::generate(), Vec::new(), |_, _| {}).await;
    assert!(matches!(with_wrong_key, Err(TransferError::Engine(Error::WrongMasterKey))));
    export(&store, &create_master_key(), &mut file, |_, _| {}).await.unwrap();
    file
}

async fn import_into(store: &dyn Store, file: &[u8]) -> Result<Moved, TransferError> {
    import(store, &create_master_key(), Cursor::new(file), |_, _| {}).await
}

#[tokio::test]
async fn a_truncated_or_corrupted_file_or_a_wrong_key_leaves_the_store_unchanged() {
    let (file, store) = (create_export(1, 2).await, MemoryStore::new());
    for index in 0..file.len() {
        let truncated = import_into(&store, &file[..index]).await;
        assert!(matches!(truncated, Err(TransferError::CutOff | TransferError::Foreign)), "{index}: {truncated:?}");
        let mut corrupted = file.clone();
        corrupted[index] ^= 1;
        assert!(import_into(&store, &corrupted).await.is_err(), "{index}");
    }
    assert!(matches!(import_into(&store, &file.repeat(2)).await, Err(TransferError::Damaged)));
    let with_wrong_key = import(&store, &MasterKey::generate(), Cursor::new(&file), |_, _| {}).await;
    assert!(matches!(with_wrong_key, Err(TransferError::Engine(Error::WrongMasterKey))));
    assert_eq!(store.list_rows(&Listing::Orgs { after: None }, Budget { items: 1, bytes: 1 }).await.unwrap(), []);

    assert_eq!(import_into(&store, &file).await.unwrap().events, 2);
    assert!(matches!(import_into(&store, &file).await, Err(TransferError::NotEmpty)));
}

#[tokio::test]
async fn an_export_made_during_a_key_rotation_imports_completely_without_the_new_key() {
    let (store, mut file) = (MemoryStore::new(), Vec::new());
    let both_keys = MasterKey::generate().with_previous(create_master_key());
    for key in [create_master_key(), both_keys.clone()] {
        let kit = start_kit(Engine::builder(store.clone(), key), &Default::default()).await;
        create_endpoint(&kit.engine().org(1)).await;
        kit.engine().shutdown().await.unwrap();
    }
    export(&store, &both_keys, &mut file, |_, _| {}).await.unwrap();

    let target = MemoryStore::new();
    assert_eq!(import_into(&target, &file).await.unwrap().endpoints, 2);
    let kit = start_kit(Engine::builder(target, both_keys), &Default::default()).await;
    kit.engine().org(1).publish(build_card()).await.unwrap();
    kit.run_until_idle().await.unwrap();
    assert_eq!(kit.take_requests().len(), 2);
}

#[tokio::test]
async fn a_store_with_an_interrupted_import_rejects_startup_import_and_export() {
    let (file, store, load_count) = (create_export(5, 1000).await, MemoryStore::new(), AtomicU32::new(0));
    let failing_store = FaultyStore::new(store.clone(), move |method| {
        (method == "load_rows" && load_count.fetch_add(1, Relaxed) == 1).then_some(StoreFault::Refused)
    });
    import_into(&failing_store, &file).await.unwrap_err();
    assert!(matches!(create_builder(store.clone()).start().await, Err(Error::UnfinishedImport)));
    assert!(matches!(import_into(&store, &file).await, Err(TransferError::NotEmpty)));
    assert!(export(&store, &create_master_key(), Vec::new(), |_, _| {}).await.is_err());
}
