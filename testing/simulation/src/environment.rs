//! The state that all tasks of a run share: the clock, the random generator, the store, the nodes and the histories.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use hookwright::store::{EventStore, Topic};
use hookwright::{Clock, EndpointId, Engine};
use hookwright_memory::MemoryStore;
use parking_lot::{Mutex, MutexGuard};
use rand::distr::uniform::{SampleRange, SampleUniform};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::sync::broadcast;
use tokio::time::{Instant, sleep};

use crate::Run;
use crate::history::History;
use crate::scenario::{FAULT_PHASE, Scenario};
use crate::store_history::{StoreHistory, StoredEndpoint, UNLIMITED, list_endpoints, unwrap_ready};
use crate::time::{SimTime, VirtualClock};

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) engine: Engine,
    pub(crate) process: Arc<Process>,
}

/// A node's simulated process. A restart creates a new one.
pub(crate) struct Process {
    pub(crate) id: u64,
    pub(crate) node_index: usize,
    /// A crashed process reaches neither the store nor the receivers.
    pub(crate) crashed: AtomicBool,
    pub(crate) clock: Arc<VirtualClock>,
}

pub(crate) struct Environment {
    pub(crate) scenario: Scenario,
    pub(crate) store: MemoryStore,
    pub(crate) hints: broadcast::Sender<Vec<EndpointId>>,
    pub(crate) nodes: Mutex<Vec<Node>>,
    /// The elapsed time at which the last write of a failed store call takes effect.
    pub(crate) last_late_write: Mutex<Duration>,
    pub(crate) clock: Arc<VirtualClock>,
    step_count: AtomicU64,
    rng: Mutex<StdRng>,
    history: Mutex<History>,
    pub(crate) store_history: Mutex<StoreHistory>,
}

impl Environment {
    pub(crate) fn new(seed: u64) -> Arc<Self> {
        let mut rng = StdRng::seed_from_u64(seed);
        let clock = Arc::new(VirtualClock { started_at: Instant::now(), skew_micros: 0.into() });
        Arc::new(Self {
            scenario: Scenario::from_rng(&mut rng),
            store: MemoryStore::with_clock(clock.clone()),
            hints: broadcast::Sender::new(16),
            nodes: Mutex::default(),
            last_late_write: Mutex::default(),
            clock,
            step_count: 0.into(),
            rng: rng.into(),
            history: Mutex::default(),
            store_history: Mutex::default(),
        })
    }

    pub(crate) fn get_elapsed(&self) -> Duration {
        self.clock.started_at.elapsed()
    }

    /// Returns the current time with a new, higher step.
    pub(crate) fn tick(&self) -> SimTime {
        SimTime { elapsed: self.get_elapsed(), step: self.step_count.fetch_add(1, Relaxed) + 1 }
    }

    pub(crate) async fn sleep_until(&self, elapsed: Duration) {
        sleep(elapsed.saturating_sub(self.get_elapsed())).await;
    }

    /// Extends `latency`, counted from now, to the end of any freeze of `process` in which it would end.
    pub(crate) fn add_freeze_time(&self, process: &Process, latency: Duration) -> Duration {
        self.scenario.skip_freezes(process.node_index, self.get_elapsed() + latency) - self.get_elapsed()
    }

    pub(crate) fn is_fault_phase(&self) -> bool {
        self.get_elapsed() < FAULT_PHASE
    }

    pub(crate) fn sample_range<T: SampleUniform>(&self, range: impl SampleRange<T>) -> T {
        self.rng.lock().random_range(range)
    }

    pub(crate) fn sample_bool(&self, probability: f64) -> bool {
        self.rng.lock().random_bool(probability)
    }

    pub(crate) fn sample_fault(&self, probability: f64) -> bool {
        self.is_fault_phase() && self.sample_bool(probability)
    }

    pub(crate) fn choose_node(&self) -> Node {
        let nodes = self.nodes.lock();
        nodes[self.sample_range(0..nodes.len())].clone()
    }

    pub(crate) fn lock_history(&self) -> MutexGuard<'_, History> {
        self.history.lock()
    }

    pub(crate) fn increment_counter(&self, name: &'static str) {
        *self.lock_history().counters.entry(name).or_default() += 1;
    }

    pub(crate) fn list_endpoints(&self) -> Vec<StoredEndpoint> {
        list_endpoints(&self.store, self.scenario.org_count)
    }

    /// Records what a call of the store method `method` may overwrite, just before the call reaches the store.
    pub(crate) fn update_store_history(&self, method: &str) {
        if matches!(method, "write_checkpoints" | "apply_management_write") {
            self.store_history.lock().record_stops(&self.list_endpoints(), self.tick());
        }
        if method == "apply_fence" {
            self.increment_counter("fences");
            if let Some(rewind) = &mut self.lock_history().rewind {
                rewind.fenced_at.get_or_insert(self.clock.now().into());
            }
        }
        if matches!(method, "prune_events" | "apply_management_write") {
            self.store_history.lock().copy_rows(&self.store, self.scenario.org_count, self.clock.now().into());
        }
    }

    pub(crate) fn is_drained(&self) -> bool {
        let is_empty = |&topic| unwrap_ready(self.store.read_outbox(topic, &[], UNLIMITED)).is_empty();
        self.list_endpoints().iter().all(|endpoint| endpoint.lane.get_pending_range().is_empty())
            && [Topic::Events, Topic::Notices].iter().all(is_empty)
    }

    pub(crate) fn finish_run(&self) -> Run {
        self.update_store_history("apply_management_write");
        // Breaks the reference cycle between the nodes and the environment.
        self.nodes.lock().clear();
        self.lock_history().mark_lost_calls();
        let (history, store) = (mem::take(&mut *self.lock_history()), mem::take(&mut *self.store_history.lock()));
        Run { scenario: self.scenario.clone(), history, store }
    }
}
