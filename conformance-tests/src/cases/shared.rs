//! The group `shared`: several handles on one store, one per node.

use std::collections::HashMap;

use tokio::sync::watch;

use super::prelude::*;
use crate::receiver::{LocalReceiver, ReceivedRequest};
use crate::suite::build_runtime;

fn disable_delivery(builder: EngineBuilder) -> EngineBuilder {
    builder.configure(|settings| settings.delivery.enabled = false)
}

pub async fn a_lease_excludes_another_handle_until_that_handle_replaces_it(fixture: Fixture) {
    let (id, other) = (fixture.create_backlog(1, 1).await, fixture.open_handle().await);
    let Leased { lease, lane, .. } = fixture.lease_lane(&id).await;
    assert_eq!(other.claim_due_lanes().await, []);
    fixture.clock.advance(TTL);
    other.lease_lane(&id).await;
    assert_eq!(fixture.try_checkpoint(build_success(&lease, 1, &lane, 1)).await, CheckpointResult::Lost);
}

pub async fn closing_one_handle_leaves_the_others_open(fixture: Fixture) {
    let other = fixture.open_handle().await;
    let id = other.create_backlog(1, 1).await;
    other.store.close().await;
    assert_eq!(fixture.claim_due_lanes().await, [id]);
}

pub async fn a_publish_routes_to_an_endpoint_just_created_on_another_node(fixture: Fixture) {
    let sender = fixture.start_engine().await;
    let publisher = fixture.open_handle().await.start_engine_with(disable_delivery).await;
    publisher.engine().org(1).publish(build_card_event()).await.unwrap();
    create_subscriber(&sender).await;
    publisher.engine().org(1).publish(build_card_event()).await.unwrap();
    assert_eq!((drain_sequences(&publisher).await, drain_sequences(&sender).await), (vec![], vec![1]));
}

pub async fn a_publish_routes_to_an_endpoint_just_resumed_on_another_node(fixture: Fixture) {
    let sender = fixture.start_engine().await;
    let publisher = fixture.open_handle().await.start_engine_with(disable_delivery).await;
    let Subscriber { org, id } = create_subscriber(&sender).await;
    sender.reply(URL, [410]);
    org.publish(build_card_event()).await.unwrap();
    assert_eq!(drain_sequences(&sender).await, [1]);
    publisher.engine().org(1).publish(build_card_event()).await.unwrap();
    org.resume_endpoint(id).await.unwrap();
    publisher.engine().org(1).publish(build_card_event()).await.unwrap();
    assert_eq!(drain_sequences(&sender).await, [1, 2]);
}

pub async fn two_relays_publish_each_row_once_in_order(fixture: Fixture) {
    let staged = fixture.stage_events(150).await;
    fixture.write_outbox(1, Topic::Events, staged.iter().map(|event| event.encoded.clone())).await;
    let start_other = async { fixture.open_handle().await.start_engine_with(disable_delivery).await };
    let (a, b) = tokio::join!(fixture.start_engine_with(disable_delivery), start_other);
    tokio::try_join!(a.run_until_idle(), b.run_until_idle()).unwrap();
    let feed = fixture.read_feed(&1.into()).await;
    assert!(feed[1..].iter().map(|event| event.row.id).eq(staged.iter().map(|event| event.id)));
}

pub async fn another_node_takes_over_immediately_after_a_graceful_shutdown(fixture: Fixture) {
    let first = fixture.open_handle().await.start_engine().await;
    let Subscriber { org, .. } = create_subscriber(&first).await;
    let (reply, reply_guard) = Reply::status(200).held();
    first.reply(URL, [200.into(), reply]);
    org.publish_batch(vec![build_card_event(); 200]).await.unwrap();
    let mut sent = drain_sequences(&first).await;
    tokio::join!(biased; first.engine().shutdown(), async { drop(reply_guard) }).0.unwrap();
    sent.extend(first.take_requests().iter().map(|request| request.event.sequence));
    sent.extend(drain_sequences(&fixture.start_engine().await).await);
    assert_eq!(sent, Vec::from_iter(1..=200));
}

const ORG_COUNT: u64 = 6;
const EVENTS_PER_ORG: u64 = 90;

/// The receiver's state for one endpoint.
#[derive(Debug, Default)]
struct EndpointState {
    in_flight: bool,
    highest_accepted: u64,
}

/// A request handler that fails 15 % of requests, and records overlapping requests and sequence gaps.
#[derive(Default)]
struct OrderChecker {
    endpoints: Mutex<HashMap<String, EndpointState>>,
    violations: Mutex<Vec<String>>,
    accepted_count: watch::Sender<u64>,
}

impl OrderChecker {
    async fn handle_request(self: Arc<Self>, request: ReceivedRequest) -> u16 {
        let (sequence, path) = (request.parse_header("x-kb-sequence"), &request.path);
        self.update_state(path, |state| {
            if state.in_flight || sequence > state.highest_accepted + 1 {
                self.violations.lock().push(format!("endpoint {path} received sequence {sequence} in {state:?}"));
            }
            state.in_flight = true;
        });
        // The task outlives the connection, which a killed engine closes.
        let checker = Arc::clone(&self);
        let response_task = tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(2)).await;
            let is_accepted = rand::random_bool(0.85);
            checker.update_state(&request.path, |state| {
                state.in_flight = false;
                if is_accepted && sequence > state.highest_accepted {
                    state.highest_accepted = sequence;
                    checker.accepted_count.send_modify(|count| *count += 1);
                }
            });
            if is_accepted { 200 } else { 500 }
        });
        response_task.await.unwrap()
    }

    fn update_state(&self, path: &str, change: impl FnOnce(&mut EndpointState)) {
        change(self.endpoints.lock().entry(path.into()).or_default());
    }
}

pub async fn three_engines_with_one_killed_lose_nothing_and_keep_order(fixture: Fixture) {
    let (harness, checker) = ((fixture.create_harness)().await, Arc::<OrderChecker>::default());
    let handler = Arc::clone(&checker);
    let receiver = Arc::new(LocalReceiver::start(move |request| Arc::clone(&handler).handle_request(request)).await);
    let start_node = || {
        let (harness, receiver) = (Arc::clone(&harness), Arc::clone(&receiver));
        async move {
            let builder = Engine::builder(harness.open(None).await, MasterKey::from(KEY_BYTES)).configure(|settings| {
                receiver.configure_network(settings);
                (settings.delivery.timeout, settings.delivery.lease) = (SECOND * 3, SECOND * 4);
                (settings.delivery.retry_schedule, settings.delivery.pause_after) = (vec![SECOND / 200; 50], 100);
            });
            builder.start().await.unwrap()
        }
    };

    // Shutting down a runtime drops its tasks at their current await points, which simulates a crash.
    let killed_runtime = build_runtime();
    let killed_engine = killed_runtime.spawn(start_node()).await.unwrap();
    let survivors = [start_node().await, start_node().await];
    for id in 0..ORG_COUNT {
        survivors[0].org(id).create_endpoint(NewEndpoint::new(receiver.get_url(id), ["*"])).await.unwrap();
        let org = killed_engine.org(id);
        let publish = async move { org.publish_batch(vec![build_card_event(); 30]).await };
        killed_runtime.spawn(publish).await.unwrap().unwrap();
    }
    let mut progress = checker.accepted_count.subscribe();
    progress.wait_for(|&count| count >= 10).await.unwrap();
    killed_runtime.shutdown_background();

    for round in 30..EVENTS_PER_ORG {
        for id in 0..ORG_COUNT {
            survivors[round as usize % 2].org(id).publish(build_card_event()).await.unwrap();
        }
    }
    let is_finished = |&count: &u64| count == ORG_COUNT * EVENTS_PER_ORG || !checker.violations.lock().is_empty();
    progress.wait_for(is_finished).await.unwrap();
    assert_eq!(*checker.violations.lock(), [""; 0]);
    for engine in survivors {
        engine.shutdown().await.unwrap();
    }
}

pub async fn the_longest_retention_of_the_running_nodes_applies(fixture: Fixture) {
    let other = fixture.open_handle().await;
    let (long, short) = (fixture.start_with_retention(DAY * 365).await, other.start_with_retention(SECOND).await);
    long.engine().org(1).publish(build_card_event()).await.unwrap();
    for _ in 0..3 {
        long.advance(SECOND * 30).await.unwrap();
        short.advance(SECOND * 10).await.unwrap();
    }
    assert_eq!(count_events(&short).await, 1);

    long.engine().shutdown().await.unwrap();
    short.advance(SECOND).await.unwrap();
    short.advance(SECOND).await.unwrap();
    assert_eq!(count_events(&short).await, 0);
}
