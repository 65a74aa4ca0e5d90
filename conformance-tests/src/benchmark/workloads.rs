//! The workloads that measure throughput and latency from publication to delivery.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hookwright::store::Store;
use tokio::task::JoinSet;

use super::testbed::{Target, Testbed, generate_json};
use crate::faulty_store::{FaultyStore, StoreFault};
use crate::harness::Harness;

/// Publishers wait while the backlog exceeds this or `MAX_BACKLOG_BYTES`, so that the measured rate is sustainable.
const MAX_BACKLOG_COUNT: u64 = 4096;
const MAX_BACKLOG_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy)]
pub(super) struct Workload {
    pub(super) name: &'static str,
    pub(super) org_count: usize,
    pub(super) endpoints_per_org: usize,
    pub(super) publisher_count: usize,
    pub(super) batch_size: usize,
    pub(super) event_bytes: usize,
    /// The time between each publisher's calls, or `None` for no rate limit.
    pub(super) interval: Option<Duration>,
    pub(super) commit_delay: Option<Duration>,
    pub(super) duration: Duration,
}

pub(super) const SPREAD: Workload = Workload {
    name: "spread",
    org_count: 200,
    endpoints_per_org: 1,
    publisher_count: 200,
    batch_size: 1,
    event_bytes: 1024,
    interval: None,
    commit_delay: None,
    duration: Duration::from_secs(3),
};
const SERIAL: Workload = Workload { name: "serial", publisher_count: 1, ..SPREAD };
pub(super) const LANE: Workload = Workload { name: "lane", org_count: 1, publisher_count: 32, ..SPREAD };
pub(super) const TRICKLE: Workload =
    Workload { name: "trickle", org_count: 20, interval: Some(Duration::from_millis(10)), ..SERIAL };

pub(super) const WORKLOADS: [Workload; 11] = [
    SPREAD,
    SERIAL,
    Workload { name: "batched", publisher_count: 8, batch_size: 100, ..SPREAD },
    Workload { name: "fanout", org_count: 50, endpoints_per_org: 10, publisher_count: 50, ..SPREAD },
    Workload { name: "wide", org_count: 5000, ..SPREAD },
    Workload { name: "small", event_bytes: 100, ..SPREAD },
    Workload { name: "medium", event_bytes: 8 << 10, ..SPREAD },
    Workload { name: "large", event_bytes: 64 << 10, publisher_count: 32, ..SPREAD },
    LANE,
    Workload { name: "slow-disk", publisher_count: 200, commit_delay: Some(Duration::from_millis(5)), ..LANE },
    TRICKLE,
];

pub(super) struct Measurement {
    pub(super) deliveries: f64,
    pub(super) per_second: f64,
    pub(super) p50_ms: f64,
    pub(super) p99_ms: f64,
}

pub(super) async fn run_benchmark<H: Harness>(workloads: impl Iterator<Item = Workload>) {
    println!("| Workload | Endpoints | Event bytes | Deliveries/s | p50 ms | p99 ms | Commits each | Bytes each |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for workload in workloads {
        let harness = H::create().await;
        let testbed = Testbed::new(add_commit_delay(harness.open(None).await, workload.commit_delay), |_| {}).await;
        let targets = testbed.create_targets(workload.org_count, workload.endpoints_per_org).await.into();
        let (commits_before, bytes_before) = (harness.count_commits().await, harness.measure_disk_bytes().await);
        let Measurement { deliveries, per_second, p50_ms, p99_ms } = workload.run_load(&testbed, &targets).await;
        testbed.shut_down().await;

        let divide_delta =
            |after: Option<u64>, before: Option<u64>| Some(after?.saturating_sub(before?) as f64 / deliveries);
        let commits = format_cell(divide_delta(harness.count_commits().await, commits_before), 3);
        let bytes = format_cell(divide_delta(harness.measure_disk_bytes().await, bytes_before), 0);
        let Workload { name, event_bytes, .. } = workload;
        let endpoints = workload.org_count * workload.endpoints_per_org;
        println!(
            "| {name} | {endpoints} | {event_bytes} | {per_second:.0} | {p50_ms:.2} | {p99_ms:.2} | {commits} | {bytes} |"
        );
    }
}

impl Workload {
    /// Publishes for `self.duration`, and waits for the last delivery.
    pub(super) async fn run_load(self, testbed: &Arc<Testbed>, targets: &Arc<[Target]>) -> Measurement {
        let (json, started_at): (Arc<str>, _) = (generate_json(self.event_bytes).into(), Instant::now());
        testbed.stats.take_latencies();
        let start_publisher =
            |index| self.run_publisher(index, Arc::clone(testbed), Arc::clone(targets), Arc::clone(&json));
        JoinSet::from_iter((0..self.publisher_count).map(start_publisher)).join_all().await;
        testbed.stats.wait_for_backlog(0).await;

        let (seconds, latencies) = (started_at.elapsed().as_secs_f64(), testbed.stats.take_latencies());
        let deliveries = latencies.len() as f64;
        let get_percentile = |percent: usize| f64::from(latencies[latencies.len() * percent / 100]) / 1000.0;
        let [p50_ms, p99_ms] = [50, 99].map(get_percentile);
        Measurement { deliveries, per_second: deliveries / seconds, p50_ms, p99_ms }
    }

    async fn run_publisher(self, index: usize, testbed: Arc<Testbed>, targets: Arc<[Target]>, json: Arc<str>) {
        let (started_at, mut interval) = (Instant::now(), self.interval.map(tokio::time::interval));
        let max_backlog = MAX_BACKLOG_COUNT.min(MAX_BACKLOG_BYTES / self.event_bytes as u64);
        for call_index in (index..).step_by(self.publisher_count).take_while(|_| started_at.elapsed() < self.duration) {
            if let Some(interval) = &mut interval {
                interval.tick().await;
            }
            testbed.stats.wait_for_backlog(max_backlog).await;
            let org = &targets[call_index % targets.len()].org;
            org.publish_batch(testbed.build_events(self.batch_size, &json)).await.unwrap();
            testbed.stats.expected.fetch_add((self.batch_size * self.endpoints_per_org) as u64, Relaxed);
        }
    }
}

fn add_commit_delay(store: Arc<dyn Store>, delay: Option<Duration>) -> Arc<dyn Store> {
    let Some(delay) = delay else { return store };
    let select_fault = move |method| {
        ["append_events", "write_checkpoints", "claim_lanes"].contains(&method).then_some(StoreFault::Delayed(delay))
    };
    Arc::new(FaultyStore::new(store, select_fault))
}

/// Formats `value` for a table cell, or returns a dash for `None`.
pub(super) fn format_cell(value: Option<f64>, decimals: usize) -> String {
    value.map_or_else(|| "-".into(), |value| format!("{value:.decimals$}"))
}
