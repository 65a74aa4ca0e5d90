//! The dispatcher claims the lanes that are due, and runs one [task](lane::task) for each until the lane is idle.

mod claimer;
mod lane;
mod lane_store;
mod leased_lanes;
mod notice_writer;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use lane::prefetch_buffer::MIN_BUFFER_BYTES;
use lane::scheduler::LaneLimits;
pub(crate) use lane_store::LaneStore;
use lane_store::{CheckpointCall, ReadCall};
use leased_lanes::LaneRegistry;
pub(crate) use notice_writer::NoticeWriter;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, Semaphore};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::delivery::AttemptRunner;
use crate::limits::resource_pool::ResourcePool;
use crate::settings::{DeliverySettings, Settings};
use crate::store_client::Batcher;

/// How long an empty lane stays leased, so that steady traffic doesn't need a claim for each event.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a lane stays leased while more lanes are due than `max_busy_endpoints` allows.
const TIME_SLICE: Duration = Duration::from_secs(1);
/// Successes are recorded on a periodic tick that all lanes share, so that they share a commit too.
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(100);
/// Each tick costs one store write per lane, so above this lane count `LONG_CHECKPOINT_INTERVAL` applies.
const HIGH_LANE_COUNT: usize = 100;
const LONG_CHECKPOINT_INTERVAL: Duration = Duration::from_millis(300);
/// The memory for prefetched deliveries, divided equally among the leased lanes.
const TOTAL_BUFFER_BYTES: usize = 16 << 20;
/// The shared memory for events that exceed their lane's buffer. When it is exhausted, lanes queue for it.
const LARGE_EVENT_BYTES: usize = 48 << 20;

pub(crate) struct Dispatcher {
    settings: DeliverySettings,
    lane_store: LaneStore,
    attempts: AttemptRunner,
    notices: NoticeWriter,
    pub(crate) registry: LaneRegistry,
    sockets: ResourcePool,
    test_sockets: Semaphore,
    large_event_memory: ResourcePool,
    checkpoint_batcher: Batcher<CheckpointCall>,
    read_batcher: Batcher<ReadCall>,
    /// Locked for the duration of a claim.
    lane_tasks: Mutex<JoinSet<()>>,
    started_at: Instant,
    /// More lanes are due than `max_busy_endpoints` allows.
    is_saturated: AtomicBool,
    releases_idle_lanes: AtomicBool,
    is_stopping: AtomicBool,
}

impl Dispatcher {
    /// Spawns the batchers' tasks into `services`.
    pub(crate) fn new(
        settings: &Settings,
        lane_store: LaneStore,
        attempts: AttemptRunner,
        notices: NoticeWriter,
        runtime: &Handle,
        services: &mut JoinSet<()>,
    ) -> Self {
        // Each lane has at most one store call in flight, so the lane count bounds these queues.
        let (checkpoint_batcher, checkpoint_task) = Batcher::new(CheckpointCall(lane_store.clone()));
        let (read_batcher, read_task) = Batcher::new(ReadCall(lane_store.clone()));
        services.spawn_on(checkpoint_task, runtime);
        services.spawn_on(read_task, runtime);
        let socket_count = settings.network.get_max_sockets();
        Self {
            settings: settings.delivery.clone(),
            lane_store,
            attempts,
            notices,
            registry: LaneRegistry::default(),
            sockets: ResourcePool::new(socket_count),
            test_sockets: Semaphore::new((socket_count / 16).max(1)),
            large_event_memory: ResourcePool::new(LARGE_EVENT_BYTES),
            checkpoint_batcher,
            read_batcher,
            lane_tasks: Mutex::default(),
            started_at: Instant::now(),
            is_saturated: AtomicBool::new(false),
            releases_idle_lanes: AtomicBool::new(false),
            is_stopping: AtomicBool::new(false),
        }
    }

    /// Returns a guard for one socket. Callers can request any number of endpoint tests, so all share 1/16 of the pool.
    pub(crate) async fn acquire_test_socket(&self) -> impl Send {
        (self.test_sockets.acquire().await.ok(), self.sockets.acquire(1, true).await)
    }

    /// Lets the attempts in flight finish, starts no others, and makes [`run`](Self::run) return.
    pub(crate) fn stop(&self) {
        self.set_flag(&self.is_stopping, true);
        self.registry.claim_requested.notify_one();
    }

    /// Aborts the lane tasks without releasing their leases, which then expire.
    pub(crate) async fn abort_lane_tasks(&self) {
        self.lane_tasks.lock().await.shutdown().await;
    }

    /// While set, an empty lane is released without waiting for `IDLE_TIMEOUT`.
    #[cfg(feature = "test-kit")]
    pub(crate) fn set_releases_idle_lanes(&self, releases_idle_lanes: bool) {
        self.set_flag(&self.releases_idle_lanes, releases_idle_lanes);
    }

    fn set_flag(&self, flag: &AtomicBool, value: bool) {
        if flag.swap(value, Relaxed) != value {
            self.registry.wake_lanes();
        }
    }

    fn get_limits(&self) -> LaneLimits {
        let (is_saturated, is_stopping) = (self.is_saturated.load(Relaxed), self.is_stopping.load(Relaxed));
        let releases_idle_lanes = is_saturated || self.releases_idle_lanes.load(Relaxed);
        LaneLimits {
            idle_timeout: if releases_idle_lanes { Duration::ZERO } else { IDLE_TIMEOUT },
            time_slice: if is_stopping { Some(Duration::ZERO) } else { is_saturated.then_some(TIME_SLICE) },
            buffer_bytes: self.get_buffer_bytes(),
        }
    }

    /// The current size limit of each lane's prefetch buffer.
    pub(crate) fn get_buffer_bytes(&self) -> usize {
        (TOTAL_BUFFER_BYTES / self.registry.count_lanes().max(1)).max(MIN_BUFFER_BYTES)
    }

    fn get_next_checkpoint_tick(&self, now: Instant) -> Instant {
        let period =
            if self.registry.count_lanes() > HIGH_LANE_COUNT { LONG_CHECKPOINT_INTERVAL } else { CHECKPOINT_INTERVAL };
        let micros_since_tick = (now - self.started_at).as_micros() % period.as_micros();
        now + period - Duration::from_micros(micros_since_tick as u64)
    }
}
