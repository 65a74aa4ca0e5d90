//! The gauges and the readiness probe, while the store fails or is slow.

use futures_util::future::join_all;
use hookwright_conformance::{FaultyStore, StoreFault};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::time::timeout;

use crate::fixture::*;

#[tokio::test(start_paused = true)]
async fn no_gauge_reports_a_stale_value() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recorder_guard = metrics::set_default_local_recorder(&recorder);
    let read_gauges = || {
        let text = recorder.handle().render();
        ["store_up", "store_latency_seconds", "backlog_deliveries"].map(|name| {
            text.lines().find_map(|line| line.strip_prefix(&format!("hookwright_{name} "))).unwrap().to_owned()
        })
    };
    let fault = Shared::default();
    let injected = Arc::clone(&fault);
    let kit = start_default_node(FaultyStore::new(MemoryStore::new(), move |_| *injected.lock())).await;
    let (org, operator) = (kit.engine().org(1), kit.engine().operator());
    org.pause_endpoint(create_endpoint(&org).await).await.unwrap();
    org.publish(build_card()).await.unwrap();
    operator.stats().await.unwrap();
    assert_eq!(read_gauges(), ["1", "0", "1"]);

    *fault.lock() = Some(StoreFault::Refused);
    timeout(SECOND, operator.stats()).await.unwrap_err();
    assert_eq!(read_gauges()[2], "NaN");
    sleep(SECOND * 5).await;
    assert_eq!(read_gauges(), ["0", "NaN", "NaN"]);
    operator.check_ready().await.unwrap_err();

    *fault.lock() = Some(StoreFault::Delayed(SECOND * 3));
    sleep(SECOND * 10).await;
    operator.stats().await.unwrap();
    assert_eq!(read_gauges(), ["1", "3", "1"]);
}

#[tokio::test(start_paused = true)]
async fn concurrent_readiness_probes_share_one_write() {
    let kit = start_default_node(FaultyStore::new(MemoryStore::new(), |_| Some(StoreFault::Delayed(SECOND)))).await;
    let (operator, start_time) = (kit.engine().operator(), Instant::now());
    assert!(join_all((0..100).map(|_| operator.check_ready())).await.iter().all(Result::is_ok));
    assert_eq!(start_time.elapsed(), SECOND);
}
