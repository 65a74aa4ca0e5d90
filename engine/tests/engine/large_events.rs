//! Large events that together exceed a node's memory limit. Tokio's clock is paused, so sleeps take no real time.

use hookwright::{DeliveryId, NewEndpoint, NewEvent};

use crate::fixture::*;

const BUSY_ENDPOINT_COUNT: usize = 100;
const BUSY_URL: &str = "https://example.com/busy";

fn build_large_event() -> NewEvent {
    NewEvent::new("card.updated", ("card", "c1"), &serde_json::json!({"text": "x".repeat(1_000_000)})).unwrap()
}

/// Creates a fixture plus organisation 2, whose [`BUSY_ENDPOINT_COUNT`] endpoints each accept one delivery a second.
async fn create_busy_fixture() -> Fixture {
    let fixture = Fixture::with_settings(|settings| settings.limits.endpoints = BUSY_ENDPOINT_COUNT).await;
    for _ in 0..BUSY_ENDPOINT_COUNT {
        let endpoint = NewEndpoint::new(BUSY_URL, ["*"]).with(|spec| spec.rate_limit = Some(1));
        fixture.kit.engine().org(2).create_endpoint(endpoint).await.unwrap();
    }
    fixture
}

/// Publishes a large event to organisation 2. Its requests get no response until the returned `Hold` is dropped.
async fn exhaust_memory(fixture: &Fixture) -> Hold {
    let (reply, hold) = Reply::status(200).held();
    fixture.kit.always_reply(BUSY_URL, reply);
    fixture.kit.engine().org(2).publish(build_large_event()).await.unwrap();
    sleep(SECOND).await;
    hold
}

/// Waits 2 s, then returns the sequence numbers of the requests to the fixture's own endpoint.
async fn wait_for_sequences(fixture: &Fixture) -> Vec<u64> {
    sleep(SECOND * 2).await;
    let requests = fixture.kit.take_requests();
    requests.iter().filter(|request| request.url == URL).map(|request| request.event.sequence).collect()
}

#[tokio::test(start_paused = true)]
async fn large_events_wait_for_memory_and_do_not_block_a_responsive_endpoint() {
    let fixture = create_busy_fixture().await;
    let hold = exhaust_memory(&fixture).await;
    let in_flight_count = fixture.kit.take_requests().len();
    assert!((10..60).contains(&in_flight_count), "{in_flight_count}");
    for (event, sequence) in [(build_card(), 1), (build_large_event(), 2)] {
        fixture.org.publish(event).await.unwrap();
        assert_eq!(wait_for_sequences(&fixture).await, [sequence]);
    }
    drop(hold);
    assert_eq!(fixture.drain_requests().await.len(), BUSY_ENDPOINT_COUNT - in_flight_count);
}

#[tokio::test(start_paused = true)]
async fn skipping_a_large_event_unblocks_a_lane_that_waits_for_memory() {
    let fixture = create_busy_fixture().await;
    let _hold = exhaust_memory(&fixture).await;
    fixture.kit.take_requests();
    fixture.org.publish_batch([build_large_event(), build_card()]).await.unwrap();
    assert_eq!(wait_for_sequences(&fixture).await, NO_SEQUENCES);
    fixture.org.skip_delivery(fixture.endpoint_id, DeliveryId(1)).await.unwrap();
    assert_eq!(wait_for_sequences(&fixture).await, [2]);
}

#[tokio::test(start_paused = true)]
async fn a_large_event_deep_in_a_rate_limited_lane_reserves_no_memory() {
    let fixture = create_busy_fixture().await;
    let events = vec![build_card(); 60].into_iter().chain([build_large_event()]);
    fixture.kit.engine().org(2).publish_batch(events).await.unwrap();
    sleep(SECOND * 20).await;
    fixture.org.publish(build_large_event()).await.unwrap();
    assert_eq!(wait_for_sequences(&fixture).await, [1]);
}
