//! The parameters that a seed selects before the run starts. Each fault is enabled for only some seeds, because a run
//! with all faults makes little progress.

use std::ops::Range;
use std::time::Duration;

use hookwright::Settings;
use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

use crate::time::ms;

pub(crate) const FAULT_PHASE: Duration = Duration::from_secs(12);
pub(crate) const RETRY_SCHEDULE: [Duration; 3] = [ms(100), ms(300), ms(1000)];
pub(crate) const JITTER: f64 = 0.2;
/// Longer than any call is retried for, as a production retention is.
pub(crate) const RETENTION: Duration = Duration::from_secs(45);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scenario {
    pub(crate) node_count: usize,
    pub(crate) org_count: u32,

    pub(crate) lease: Duration,
    pub(crate) pause_after: u32,
    pub(crate) max_unrecorded: usize,
    max_busy_endpoints: usize,
    max_sockets: usize,
    pub(crate) has_pruning: bool,

    pub(crate) has_crashes: bool,
    pub(crate) has_restarts: bool,
    /// For each node, the intervals in which all its I/O is suspended while its leases expire.
    pub(crate) freezes: Vec<Vec<Range<Duration>>>,
    /// For each node, the intervals in which it can reach the receivers but not the store.
    pub(crate) partitions: Vec<Vec<Range<Duration>>>,
    pub(crate) has_clock_skew: bool,
    /// At the end of this interval, the store loses the writes made during it.
    pub(crate) rewind: Option<Range<Duration>>,
    pub(crate) store_fault_rate: f64,
    pub(crate) hint_loss_rate: f64,
    pub(crate) receiver_fault_rate: f64,
    /// The upper bounds of the latencies without a fault, and of the interval between a client's calls.
    pub(crate) store_latency_ms: u64,
    pub(crate) receiver_latency_ms: u64,
    pub(crate) client_interval_ms: u64,
    pub(crate) has_management_calls: bool,
}

impl Scenario {
    pub(crate) fn from_rng(rng: &mut StdRng) -> Self {
        let node_count = rng.random_range(1..=3);
        let sample_interval = |rng: &mut StdRng| {
            let start = rng.random_range(ms(0)..FAULT_PHASE);
            start..FAULT_PHASE.min(start + ms(rng.random_range(100..5000)))
        };
        let sample_node_intervals = |rng: &mut StdRng| {
            let interval_count = if rng.random_bool(0.35) { 2 } else { 0 };
            (0..node_count).map(|_| (0..interval_count).map(|_| sample_interval(rng)).collect()).collect()
        };
        let rewind = rng.random_bool(0.2).then(|| sample_interval(rng));
        Self {
            node_count,
            org_count: rng.random_range(1..=2),
            lease: ms(*[1200, 3000].choose(rng).unwrap()),
            pause_after: rng.random_range(2..=7),
            max_unrecorded: *[1, 2, 8, 64].choose(rng).unwrap(),
            max_busy_endpoints: *[1, 2, 1000, 1000].choose(rng).unwrap(),
            max_sockets: *[2, 100, 100].choose(rng).unwrap(),
            has_pruning: rng.random_bool(0.06) && rewind.is_none(),
            rewind,
            has_crashes: rng.random_bool(0.5),
            has_restarts: rng.random_bool(0.3),
            freezes: sample_node_intervals(rng),
            partitions: sample_node_intervals(rng),
            has_clock_skew: rng.random_bool(0.5),
            store_fault_rate: *[0.0, 0.0, 0.02, 0.2].choose(rng).unwrap(),
            hint_loss_rate: *[0.0, 0.3, 1.0].choose(rng).unwrap(),
            receiver_fault_rate: *[0.0, 0.05, 0.3, 0.8].choose(rng).unwrap(),
            store_latency_ms: *[0, 3, 30].choose(rng).unwrap(),
            receiver_latency_ms: *[20, 20, 300].choose(rng).unwrap(),
            client_interval_ms: *[300, 1500, 1500].choose(rng).unwrap(),
            has_management_calls: rng.random_bool(0.7),
        }
    }

    pub(crate) fn apply_settings(&self, settings: &mut Settings) {
        let delivery = &mut settings.delivery;
        (delivery.timeout, delivery.lease) = (ms(1000), self.lease);
        (delivery.retry_schedule, delivery.jitter) = (RETRY_SCHEDULE.into(), JITTER);
        (delivery.pause_after, delivery.max_unrecorded) = (self.pause_after, self.max_unrecorded);
        delivery.max_busy_endpoints = self.max_busy_endpoints;
        settings.network.max_sockets = Some(self.max_sockets);
        if self.has_pruning {
            settings.feed.retention = RETENTION;
        }
    }

    /// Whether a fault can end a lease before its attempts are recorded.
    pub(crate) fn can_lose_lease(&self) -> bool {
        let has_outages = self.freezes.iter().chain(&self.partitions).any(|intervals| !intervals.is_empty());
        self.has_crashes || self.store_fault_rate > 0.0 || has_outages
    }

    /// Returns the first time from `elapsed` on at which the node is not frozen.
    pub(crate) fn skip_freezes(&self, node_index: usize, elapsed: Duration) -> Duration {
        let freeze = self.freezes[node_index].iter().find(|freeze| freeze.contains(&elapsed));
        freeze.map_or(elapsed, |freeze| self.skip_freezes(node_index, freeze.end))
    }
}
