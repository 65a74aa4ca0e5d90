//! A slow or unavailable store, a full publish queue, and shutdown. Tokio's clock is paused in every test.

use futures_util::FutureExt;
use hookwright::{Error, Org, Published, Settings};
use hookwright_conformance::StoreFault::{Delayed, Refused};
use hookwright_conformance::{FaultyStore, StoreFault};
use tokio::task::JoinSet;

use crate::fixture::*;

/// An engine with one endpoint, on a store that injects a fault into one method.
struct FaultyNode {
    kit: TestKit,
    org: Org,
    is_fault_active: Arc<AtomicBool>,
}

impl FaultyNode {
    /// The fault is active when this returns.
    async fn start(method: &'static str, fault: StoreFault, configure: fn(&mut Settings)) -> Self {
        let is_fault_active = Arc::new(AtomicBool::new(false));
        let is_active = Arc::clone(&is_fault_active);
        let inject = move |called| (called == method && is_active.load(Relaxed)).then_some(fault);
        let kit = start_node_with_settings(FaultyStore::new(MemoryStore::new(), inject), configure).await;
        let org = kit.engine().org(1);
        create_endpoint(&org).await;
        is_fault_active.store(true, Relaxed);
        Self { kit, org, is_fault_active }
    }
}

fn spawn_publishers(org: &Org, count: usize) -> JoinSet<Result<Published, Error>> {
    std::iter::repeat_n(org.clone(), count).map(|org| async move { org.publish(build_card()).await }).collect()
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_applies_backpressure_and_drops_no_event() {
    let node = FaultyNode::start("append_events", Delayed(SECOND), |settings| settings.limits.queue_bytes = 2200).await;
    let start_time = Instant::now();
    assert!(spawn_publishers(&node.org, 100).join_all().await.iter().all(Result::is_ok));
    // The queue's capacity is four events, and each commit takes one second.
    assert!(start_time.elapsed() >= SECOND * 25, "{:?}", start_time.elapsed());
    node.kit.run_until_idle().await.unwrap();
    assert_eq!(take_sequences(&node.kit), Vec::from_iter(1..=100));
}

#[tokio::test(start_paused = true)]
async fn publishers_share_commits() {
    let node = FaultyNode::start("append_events", Delayed(SECOND), |_| {}).await;
    let start_time = Instant::now();
    futures_util::future::try_join_all((0..500).map(|_| node.org.publish(build_card()))).await.unwrap();
    assert!(start_time.elapsed() < SECOND * 6, "{:?}", start_time.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_publish_succeeds_after_a_short_outage_and_fails_after_10_seconds_of_a_long_one() {
    for fault in [Refused, Delayed(DAY)] {
        let node = FaultyNode::start("append_events", fault, |_| {}).await;
        let start_time = Instant::now();
        assert!(matches!(node.org.publish(build_card()).await, Err(Error::Unavailable(_))));
        assert_eq!(start_time.elapsed().as_secs(), 10);
        node.is_fault_active.store(false, Relaxed);
        node.org.publish(build_card()).await.unwrap();
    }
    let node = FaultyNode::start("append_events", Refused, |_| {}).await;
    let end_outage = sleep(SECOND * 8).map(|()| node.is_fault_active.store(false, Relaxed));
    tokio::join!(node.org.publish(build_card()), end_outage).0.unwrap();
    assert_eq!(count_feed_events(&node.org).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_lane_sends_at_most_max_unrecorded_deliveries_without_a_checkpoint() {
    let node = FaultyNode::start("write_checkpoints", Refused, |settings| settings.delivery.max_unrecorded = 5).await;
    node.org.publish_batch(vec![build_card(); 20]).await.unwrap();
    sleep(SECOND * 5).await;
    assert_eq!(node.kit.take_requests().len(), 5);
    node.is_fault_active.store(false, Relaxed);
    node.kit.run_until_idle().await.unwrap();
    assert_eq!(take_sequences(&node.kit), Vec::from_iter(6..=20));
}

#[tokio::test(start_paused = true)]
async fn a_lane_with_steady_traffic_renews_its_lease_without_a_new_claim() {
    let node = FaultyNode::start("claim_lanes", Refused, |_| {}).await;
    node.is_fault_active.store(false, Relaxed);
    for _ in 0..300 {
        node.org.publish(build_card()).await.unwrap();
        sleep(SECOND / 2).await;
        node.is_fault_active.store(true, Relaxed);
    }
    assert_eq!(node.kit.take_requests().len(), 300);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_publish_is_atomic() {
    let FaultyNode { kit, org, .. } = FaultyNode::start("append_events", Delayed(SECOND), |_| {}).await;
    tokio::time::timeout(SECOND / 2, org.publish_batch([build_card(), build_card()])).await.unwrap_err();
    org.publish(build_card()).await.unwrap();
    kit.run_until_idle().await.unwrap();
    assert_eq!(take_sequences(&kit), [1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_times_out_at_its_deadline_and_later_calls_are_rejected() {
    let fixture = Fixture::new().await;
    let _hold = fixture.hold_first_attempt(1, 200).await;
    let start_time = Instant::now();
    assert!(matches!(fixture.kit.engine().shutdown_within(SECOND * 2).await, Err(Error::DeadlinePassed)));
    assert_eq!(start_time.elapsed().as_secs(), 2);
    assert!(matches!(fixture.org.publish(build_card()).await, Err(Error::ShutDown)));
    assert!(matches!(fixture.org.endpoints().await, Err(Error::ShutDown)));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_engine_records_its_deliveries_and_leaks_no_task() {
    let store = MemoryStore::new();
    let kit = start_default_node(store.clone()).await;
    create_endpoint(&kit.engine().org(1)).await;
    kit.engine().org(1).publish(build_card()).await.unwrap();
    sleep(SECOND / 100).await;
    assert_eq!(kit.take_requests().len(), 1);
    drop(kit);
    sleep(SECOND / 100).await;
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
    assert_eq!(start_default_node(store).await.engine().org(1).endpoints().await.unwrap()[0].backlog, 0);
}

#[tokio::test(start_paused = true)]
async fn publishers_that_share_one_failing_read_all_fail_after_10_seconds() {
    let store = FaultyStore::new(MemoryStore::new(), |method| (method == "get_endpoints").then_some(Refused));
    let kit = start_default_node(store).await;
    let (org, start_time) = (kit.engine().org(1), Instant::now());
    let results = futures_util::future::join_all((0..20).map(|_| org.publish(build_card()))).await;
    assert!(results.iter().all(|result| matches!(result, Err(Error::Unavailable(_)))));
    assert_eq!(start_time.elapsed().as_secs(), 10);
}

#[tokio::test(start_paused = true)]
async fn lanes_make_progress_when_their_reads_are_queued() {
    let FaultyNode { kit, org, .. } =
        FaultyNode::start("read_lanes", Delayed(SECOND * 6 / 10), |settings| settings.limits.endpoints = 50).await;
    for _ in 1..50 {
        org.update_endpoint(create_endpoint(&org).await, |spec| spec.rate_limit = Some(1)).await.unwrap();
    }
    org.publish_batch(vec![build_card(); 3]).await.unwrap();
    sleep(SECOND * 8).await;
    assert_eq!(kit.take_requests().len(), 150);
}

#[tokio::test(start_paused = true)]
async fn blocked_test_deliveries_do_not_exhaust_the_sockets() {
    let fixture = Fixture::with_settings(|settings| settings.network.max_sockets = Some(16)).await;
    let (reply, _hold) = Reply::status(200).held();
    fixture.kit.always_reply(URL, reply);
    let (orgs, id) = (std::iter::repeat_n(fixture.org.clone(), 50), fixture.endpoint_id);
    let _tests: JoinSet<_> = orgs.map(|org| async move { org.test_endpoint(id).await }).collect();
    sleep(SECOND).await;
    assert_eq!(fixture.kit.take_requests().len(), 1);
    fixture.kit.always_reply(URL, 200);
    fixture.publish_events(1).await;
    assert_eq!(fixture.drain_sequences().await, [1]);
}

#[tokio::test(start_paused = true)]
async fn a_burst_from_one_organisation_delays_another_by_at_most_two_commits() {
    let node =
        FaultyNode::start("append_events", Delayed(SECOND), |settings| settings.limits.queue_bytes = 22_000).await;
    let _publishers = spawn_publishers(&node.org, 5000);
    for _ in 0..5 {
        sleep(SECOND * 3 / 2).await;
        let start_time = Instant::now();
        node.kit.engine().org(2).publish(build_card()).await.unwrap();
        assert!(start_time.elapsed() <= SECOND * 2, "{:?}", start_time.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn all_queued_publishers_fail_after_10_seconds_if_the_store_is_unresponsive() {
    let node = FaultyNode::start("append_events", Delayed(DAY), |settings| settings.limits.queue_bytes = 1 << 20).await;
    let start_time = Instant::now();
    let results = spawn_publishers(&node.org, 5000).join_all().await;
    assert!(results.iter().all(|result| matches!(result, Err(Error::Unavailable(_)))));
    assert_eq!(start_time.elapsed().as_secs(), 10);
}

#[tokio::test(start_paused = true)]
async fn no_delivery_after_a_hidden_one_is_sent_until_the_skip_is_recorded() {
    let FaultyNode { kit, org, is_fault_active } = FaultyNode::start("write_checkpoints", Refused, |_| {}).await;
    let id = org.endpoints().await.unwrap()[0].id;
    org.pause_endpoint(id).await.unwrap();
    let hidden = build_card().collection("secret");
    org.publish_batch([hidden.clone(), hidden, build_card()]).await.unwrap();
    org.update_endpoint(id, |spec| spec.allowed_collections = Some(Vec::new())).await.unwrap();
    org.resume_endpoint(id).await.unwrap();
    sleep(SECOND * 5).await;
    assert!(kit.take_requests().is_empty());
    is_fault_active.store(false, Relaxed);
    kit.run_until_idle().await.unwrap();
    assert_eq!(take_sequences(&kit), [3]);
}
