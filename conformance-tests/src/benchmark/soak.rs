//! Measures whether pruning bounds the size of the store: ten minutes at a constant rate with 20 s retention.

use std::time::Duration;

use hookwright::{FeedFilter, Timestamp};

use super::testbed::Testbed;
use super::workloads::{SPREAD, Workload, format_cell};
use crate::harness::Harness;

/// 4,000 events a second.
const ONE_MINUTE_LOAD: Workload = Workload {
    publisher_count: 100,
    batch_size: 2,
    interval: Some(Duration::from_millis(50)),
    duration: Duration::from_mins(1),
    ..SPREAD
};

pub(super) async fn run_benchmark<H: Harness>() {
    let harness = H::create().await;
    let testbed =
        Testbed::new(harness.open(None).await, |settings| settings.feed.retention = Duration::from_secs(20)).await;
    let targets = testbed.create_targets(ONE_MINUTE_LOAD.org_count, 1).await.into();
    println!("| Minute | Deliveries/s | p50 ms | Oldest event, s | MiB on disk |\n|--:|--:|--:|--:|--:|");
    for minute in 1..=10 {
        let measurement = ONE_MINUTE_LOAD.run_load(&testbed, &targets).await;
        let oldest = targets[0].org.feed(FeedFilter::default().limit(1)).await.unwrap().data.remove(0).created_at;
        let age = Timestamp::now().duration_since(oldest).as_secs();
        let disk_mib =
            format_cell(harness.measure_disk_bytes().await.map(|bytes| bytes as f64 / f64::from(1 << 20)), 0);
        println!("| {minute} | {:.0} | {:.1} | {age} | {disk_mib} |", measurement.per_second, measurement.p50_ms);
    }
    testbed.shut_down().await;
}
