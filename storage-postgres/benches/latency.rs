//! The time from a commit to the receiver, on an idle engine: through the outbox, and from another node.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[allow(dead_code, reason = "only the tests use the other methods")]
#[path = "../tests/postgres/host.rs"]
mod host;

use std::time::{Duration, Instant};

use hookwright_test_cluster::get_database_url;
use host::{Host, Node, build_event, disable_delivery};

const SAMPLE_COUNT: usize = 100;

#[tokio::main]
async fn main() {
    let mut host = Host::new(&get_database_url()).await;
    let (Node { store, engine }, pool) = (host.start_node(|builder| builder).await, host.pool.clone());
    let publisher = host.connect_node(&get_database_url(), disable_delivery).await.engine;
    let (local_org, remote_org) = (engine.org(1), publisher.org(1));

    println!("| Path | p50 ms | p99 ms |\n|---|--:|--:|");
    measure_latency("this node", &mut host, async || _ = local_org.publish(build_event("c1")).await.unwrap()).await;
    measure_latency("another node", &mut host, async || _ = remote_org.publish(build_event("c1")).await.unwrap()).await;
    measure_latency("outbox", &mut host, async || {
        store.publish_in(&mut pool.acquire().await.unwrap(), &local_org, build_event("c1")).await.unwrap();
    })
    .await;
}

async fn measure_latency(name: &str, host: &mut Host, publish: impl AsyncFn()) {
    let mut latencies = Vec::new();
    for _ in 0..SAMPLE_COUNT {
        tokio::time::sleep(Duration::from_millis(rand::random_range(10..60))).await;
        let started_at = Instant::now();
        publish().await;
        host.receive_event().await;
        latencies.push(started_at.elapsed().as_secs_f64() * 1000.0);
    }
    latencies.sort_by(f64::total_cmp);
    println!("| {name} | {:.1} | {:.1} |", latencies[SAMPLE_COUNT / 2], latencies[SAMPLE_COUNT * 99 / 100 - 1]);
}
