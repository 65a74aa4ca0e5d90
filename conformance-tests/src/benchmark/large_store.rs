//! Measures whether cost grows with the stored data: idle endpoints, finished deliveries and a paused backlog.

use std::fs::read_to_string;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hookwright::{DeliveryFilter, DeliveryStatus, FeedFilter, Org, Replay, Timestamp};

use super::testbed::{Target, Testbed, generate_json};
use super::workloads::{LANE, SPREAD, TRICKLE, format_cell};
use crate::harness::Harness;

const MILLION: usize = 1_000_000;
const IDLE_DURATION: Duration = Duration::from_secs(5);

pub(super) async fn run_benchmark<H: Harness>() {
    let (harness, empty_harness) = (H::create().await, H::create().await);
    let testbed = Testbed::new(harness.open(None).await, |_| {}).await;
    testbed.create_targets(20_000, 5).await;
    let (finished, paused) = (testbed.create_targets(100, 10).await, testbed.create_targets(1, 1).await.remove(0));
    for Target { org, .. } in &finished {
        publish_events(&testbed, org, 1000, 1024).await;
        testbed.stats.expected.fetch_add(10_000, Relaxed);
        testbed.stats.wait_for_backlog(10_000).await;
    }
    paused.org.pause_endpoint(paused.endpoint).await.unwrap();
    publish_events(&testbed, &paused.org, MILLION - 100, 1024).await;
    let recent = Timestamp::now();
    publish_events(&testbed, &paused.org, 100, 1024).await;

    println!("| With 100,000 idle endpoints, a million finished deliveries and a million paused | Figure |\n|---|--:|");
    let cpu_before = read_cpu_seconds();
    tokio::time::sleep(IDLE_DURATION).await;
    let cpu_used = read_cpu_seconds().zip(cpu_before).map(|(after, before)| after - before);
    let idle = cpu_used.map(|seconds| seconds / IDLE_DURATION.as_secs_f64() * 100.0);
    println!("| idle, % of a core | {} |", format_cell(idle, 2));
    compare_with_empty(&testbed, &Testbed::new(empty_harness.open(None).await, |_| {}).await).await;
    print_slowest_read(&paused, recent).await;
    println!("| draining the backlog, deliveries/s | {:.0} |", drain_backlog(&testbed, &paused, MILLION).await);
    print_slowest_read(&paused, recent).await;

    paused.org.pause_endpoint(paused.endpoint).await.unwrap();
    let started_at = Instant::now();
    let queued = paused.org.replay(paused.endpoint, Replay::since(Timestamp::UNIX_EPOCH)).await.unwrap().queued;
    println!("| replaying {queued} events, ms | {:.0} |", started_at.elapsed().as_secs_f64() * 1000.0);
    drain_backlog(&testbed, &paused, queued as usize).await;

    paused.org.pause_endpoint(paused.endpoint).await.unwrap();
    publish_events(&testbed, &paused.org, 500, 1 << 20).await;
    println!("| draining 500 events of 1 MiB, deliveries/s | {:.0} |", drain_backlog(&testbed, &paused, 500).await);
    println!("| peak memory, with the receiver, MiB | {} |", format_cell(read_peak_rss_mib(), 0));
    testbed.shut_down().await;
}

async fn publish_events(testbed: &Testbed, org: &Org, event_count: usize, event_bytes: usize) {
    let (json, batch_size) = (generate_json(event_bytes), ((4 << 20) / event_bytes).min(1000));
    for first in (0..event_count).step_by(batch_size) {
        org.publish_batch(testbed.build_events(batch_size.min(event_count - first), &json)).await.unwrap();
    }
}

/// Resumes the endpoint, waits for `backlog` deliveries, and returns the deliveries per second.
async fn drain_backlog(testbed: &Testbed, Target { org, endpoint }: &Target, backlog: usize) -> f64 {
    let started_at = Instant::now();
    testbed.stats.expected.fetch_add(backlog as u64, Relaxed);
    org.resume_endpoint(*endpoint).await.unwrap();
    testbed.stats.wait_for_backlog(0).await;
    backlog as f64 / started_at.elapsed().as_secs_f64()
}

/// Runs each workload three times on both stores, alternating between them, and prints the medians.
async fn compare_with_empty(large: &Arc<Testbed>, empty: &Arc<Testbed>) {
    for workload in [SPREAD, TRICKLE, LANE] {
        let mut samples = [Vec::new(), Vec::new()];
        for _ in 0..3 {
            for (testbed, samples) in [large, empty].into_iter().zip(&mut samples) {
                let targets = testbed.create_targets(workload.org_count, 1).await.into();
                let measured = workload.run_load(testbed, &targets).await;
                samples.push(if workload.interval.is_some() { measured.p50_ms } else { measured.per_second });
            }
        }
        let [large_median, empty_median] = samples.map(compute_median);
        let (unit, decimals) = if workload.interval.is_some() { ("p50 ms", 2) } else { ("deliveries/s", 0) };
        println!("| {}, {unit} (empty store: {empty_median:.decimals$}) | {large_median:.decimals$} |", workload.name);
    }
    empty.shut_down().await;
}

/// Measures the median duration of several queries, and prints the highest.
async fn print_slowest_read(Target { org, endpoint }: &Target, recent: Timestamp) {
    let read_feed = async |filter: FeedFilter| drop(org.feed(filter.limit(200)).await.unwrap());
    let read_log = async |filter: DeliveryFilter| drop(org.deliveries(*endpoint, filter.limit(200)).await.unwrap());
    let read_by_status = async |status| read_log(DeliveryFilter::default().status(status)).await;
    let times = [
        ("endpoints", time_read(async || drop(org.endpoints().await.unwrap())).await),
        ("feed", time_read(async || read_feed(FeedFilter::default()).await).await),
        ("rare type", time_read(async || read_feed(FeedFilter::default().mask("rare.*".parse().unwrap())).await).await),
        ("late created_since", time_read(async || read_feed(FeedFilter::default().created_since(recent)).await).await),
        ("log", time_read(async || read_log(DeliveryFilter::default()).await).await),
        ("succeeded", time_read(async || read_by_status(DeliveryStatus::Succeeded).await).await),
        ("exhausted", time_read(async || read_by_status(DeliveryStatus::Exhausted).await).await),
    ];
    let (name, slowest) = times.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
    println!("| the slowest of {} reads ({name}), ms | {slowest:.1} |", times.len());
}

/// Returns the median duration of five calls of `read`, in milliseconds.
async fn time_read(read: impl AsyncFn()) -> f64 {
    let mut times = Vec::new();
    for _ in 0..5 {
        let started_at = Instant::now();
        read().await;
        times.push(started_at.elapsed().as_secs_f64() * 1000.0);
    }
    compute_median(times)
}

fn compute_median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Returns `None` on systems without `/proc`.
fn read_peak_rss_mib() -> Option<f64> {
    let status = read_to_string("/proc/self/status").ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}

/// Returns the total CPU time of the threads that have not exited, or `None` on systems without `/proc`.
fn read_cpu_seconds() -> Option<f64> {
    let threads = std::fs::read_dir("/proc/self/task").ok()?.flatten();
    let parse_nanos = |stat: String| stat.split(' ').next()?.parse::<f64>().ok();
    let nanos = threads.filter_map(|thread| parse_nanos(read_to_string(thread.path().join("schedstat")).ok()?));
    Some(nanos.sum::<f64>() / 1e9)
}
