//! Tests of the engine on a simulated disk with I/O errors, exhausted space and power loss.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hookwright::test_kit::{ManualClock, Reply, TestKit};
use hookwright::{DeliveryFilter, EndpointId, Engine, Error, EventId, MasterKey, NewEndpoint, NewEvent};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use redb::{BackendError, Builder, Database, DatabaseError, StorageBackend};

use crate::error::OpenError;
use crate::file::DatabaseSource;
use crate::store::RedbStore;

const SECTOR_BYTES: usize = 512;

#[derive(Clone, Debug, Default)]
struct Disk(Arc<Mutex<DiskState>>);

#[derive(Debug, Default)]
struct DiskState {
    /// The contents that reads return.
    cached: Vec<u8>,
    /// The contents at the last sync.
    synced: Vec<u8>,
    dirty_sectors: BTreeSet<usize>,
    is_full: bool,
    /// The number of writes and syncs that still succeed. At zero, all of them fail.
    operations_until_failure: Option<u32>,
    /// Whether a sync that returns an error still persists the dirty sectors.
    failed_sync_persists: bool,
}

impl DiskState {
    fn count_operation(&mut self) -> io::Result<()> {
        match &mut self.operations_until_failure {
            Some(0) => return Err(io::Error::other("injected I/O error")),
            Some(remaining) => *remaining -= 1,
            None => {}
        }
        Ok(())
    }

    fn persist_sectors(&mut self, mut should_persist: impl FnMut() -> bool) {
        self.synced.resize(self.cached.len(), 0);
        for start in std::mem::take(&mut self.dirty_sectors).into_iter().map(|sector| sector * SECTOR_BYTES) {
            if let Some(sector) = self.cached.get(start..start + SECTOR_BYTES).filter(|_| should_persist()) {
                self.synced[start..start + SECTOR_BYTES].copy_from_slice(sector);
            }
        }
    }
}

impl Disk {
    /// Returns the disk after a power loss: each dirty sector has either its old or its new contents, at random.
    fn simulate_power_loss(&self, rng: &mut StdRng) -> Self {
        let (mut state, probability) = (self.0.lock(), rng.random_range(0.0..=1.0_f64).sqrt());
        state.persist_sectors(|| rng.random_bool(probability));
        let (cached, synced) = (state.synced.clone(), state.synced.clone());
        Self(Arc::new(Mutex::new(DiskState { cached, synced, ..DiskState::default() })))
    }
}

impl StorageBackend for Disk {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.lock().cached.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let (state, range) = (self.0.lock(), offset as usize..offset as usize + out.len());
        out.copy_from_slice(state.cached.get(range).ok_or(io::Error::other("read past the end of the disk"))?);
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let mut state = self.0.lock();
        state.count_operation()?;
        if state.is_full && length as usize > state.cached.len() {
            return Err(io::Error::from(io::ErrorKind::StorageFull).into());
        }
        state.cached.resize(length as usize, 0);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let mut state = self.0.lock();
        let result = state.count_operation();
        if result.is_ok() || state.failed_sync_persists {
            state.persist_sectors(|| true);
        }
        Ok(result?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let (mut state, range) = (self.0.lock(), offset as usize..offset as usize + data.len());
        state.count_operation()?;
        state.dirty_sectors.extend(range.start / SECTOR_BYTES..range.end.div_ceil(SECTOR_BYTES));
        state.cached[range].copy_from_slice(data);
        Ok(())
    }
}

impl DatabaseSource for Disk {
    fn get_path(&self) -> &Path {
        Path::new("hooks.redb")
    }

    fn open_or_create(&self, builder: &mut Builder) -> Result<Database, OpenError> {
        self.open_existing(builder).map_err(|error| OpenError::from_cause(self.get_path(), error))
    }

    fn open_existing(&self, builder: &Builder) -> Result<Database, DatabaseError> {
        builder.create_with_backend(self.clone())
    }
}

/// An engine with one endpoint, the acknowledged event ids, and the received ids by sequence number.
struct Fixture {
    kit: TestKit,
    key: MasterKey,
    endpoint: EndpointId,
    acknowledged: Vec<EventId>,
    received: BTreeMap<u64, String>,
}

async fn start_engine(disk: &Disk, key: &MasterKey) -> TestKit {
    let store = RedbStore::options().open_source(disk.clone()).unwrap();
    TestKit::start_with(Engine::builder(store, key.clone()), ManualClock::default()).await.unwrap()
}

impl Fixture {
    async fn new(disk: &Disk) -> Self {
        let key = MasterKey::generate();
        let kit = start_engine(disk, &key).await;
        let created = kit.engine().org(1).create_endpoint(NewEndpoint::new("https://example.com/", ["*"])).await;
        Self { endpoint: created.unwrap().id, kit, key, acknowledged: Vec::new(), received: BTreeMap::new() }
    }

    async fn publish_event(&mut self, payload_bytes: usize) -> Result<(), Error> {
        let data = serde_json::json!({"text": "x".repeat(payload_bytes)});
        let event = NewEvent::new("card.updated", ("card", "c1"), &data)?;
        self.acknowledged.push(self.kit.engine().org(1).publish(event).await?.id);
        Ok(())
    }

    /// Makes the disk fail after a random number of operations, and publishes events until it does.
    async fn publish_until_failure(&mut self, disk: &Disk, rng: &mut StdRng) {
        disk.0.lock().operations_until_failure = Some(rng.random_range(0..60));
        let failure = async {
            while disk.0.lock().operations_until_failure != Some(0) {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        let publishing = async {
            while self.publish_event(rng.random_range(0..20_000)).await.is_ok() {
                _ = rng.random_bool(0.5) && self.kit.run_until_idle().await.is_ok();
            }
        };
        tokio::select! { () = failure => {}, () = publishing => {} }
    }

    fn collect_requests(&mut self) {
        for request in self.kit.take_requests() {
            let (sequence, id) = (request.event.sequence, request.header("webhook-id").unwrap().to_owned());
            let next_sequence = self.received.len() as u64 + 1;
            assert!(sequence <= next_sequence, "{sequence} was received before a lower sequence number");
            let first_id = self.received.entry(sequence).or_insert(id.clone());
            assert_eq!(*first_id, id, "{sequence} was assigned to two events");
        }
    }

    async fn assert_no_event_is_lost(&mut self) {
        self.publish_event(0).await.unwrap();
        self.kit.run_until_idle().await.unwrap();
        self.collect_requests();
        let mut received = self.received.values();
        for id in &self.acknowledged {
            assert!(received.any(|received| *received == id.to_string()), "{id} was lost or received out of order");
        }
    }
}

#[tokio::test]
async fn power_loss_at_any_write_loses_no_acknowledged_event() {
    let (mut disk, mut rng) = (Disk::default(), StdRng::seed_from_u64(1));
    let mut fixture = Fixture::new(&disk).await;
    for _ in 0..100 {
        fixture.publish_until_failure(&disk, &mut rng).await;
        _ = fixture.kit.engine().shutdown_within(Duration::ZERO).await;
        fixture.collect_requests();
        disk = disk.simulate_power_loss(&mut rng);
        fixture.kit = start_engine(&disk, &fixture.key).await;
    }
    fixture.assert_no_event_is_lost().await;
    assert!(fixture.acknowledged.len() > 100);
}

#[tokio::test]
async fn the_engine_recovers_from_io_errors_and_logs_each_attempt_once() {
    let (disk, mut rng) = (Disk::default(), StdRng::seed_from_u64(2));
    let mut fixture = Fixture::new(&disk).await;
    for _ in 0..20 {
        disk.0.lock().failed_sync_persists = rng.random();
        fixture.publish_until_failure(&disk, &mut rng).await;
        disk.0.lock().operations_until_failure = None;
        fixture.assert_no_event_is_lost().await;
    }
    let log =
        fixture.kit.engine().org(1).deliveries(fixture.endpoint, DeliveryFilter::default().limit(200)).await.unwrap();
    assert!(log.data.iter().all(|delivery| delivery.attempts.len() == 1), "{log:?}");
}

#[tokio::test]
async fn a_checkpoint_whose_failed_commit_is_durable_is_not_applied_twice() {
    for operation_count in 0..12 {
        let disk = Disk::default();
        let (mut fixture, (reply, hold)) = (Fixture::new(&disk).await, Reply::status(200).held());
        fixture.kit.reply("https://example.com/", [reply]);
        fixture.publish_event(0).await.unwrap();
        fixture.kit.run_until_idle().await.unwrap();
        disk.0.lock().operations_until_failure = Some(operation_count);
        drop(hold);
        tokio::time::sleep(Duration::from_millis(150)).await;
        disk.0.lock().operations_until_failure = None;
        fixture.assert_no_event_is_lost().await;
        let log = fixture.kit.engine().org(1).deliveries(fixture.endpoint, DeliveryFilter::default()).await.unwrap();
        assert!(log.data.iter().all(|delivery| delivery.attempts.len() == 1), "{operation_count}: {log:?}");
    }
}

#[tokio::test]
async fn publishing_reports_storage_full_and_recovers_when_space_is_available() {
    let disk = Disk::default();
    let mut fixture = Fixture::new(&disk).await;
    disk.0.lock().is_full = true;
    let error = loop {
        if let Err(error) = fixture.publish_event(100_000).await {
            break error;
        }
    };
    assert!(matches!(&error, Error::Unavailable(cause) if format!("{cause:?}").contains("StorageFull")), "{error:?}");
    disk.0.lock().is_full = false;
    fixture.assert_no_event_is_lost().await;
}
