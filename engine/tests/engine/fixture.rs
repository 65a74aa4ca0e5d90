//! The setup and imports that the tests share: engines in the test kit, endpoints and events.

pub(crate) use std::sync::Arc;
pub(crate) use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
pub(crate) use std::time::Duration;

use hookwright::store::IntoStore;
pub(crate) use hookwright::test_kit::{Hold, ManualClock, Reply, Request, TestKit};
use hookwright::{
    AuditEntry, Delivery, DeliveryId, Endpoint, EndpointId, EndpointSpec, Engine, EngineBuilder, FeedFilter, MasterKey,
    NewEndpoint, NewEvent, Org, Secret, Settings,
};
pub(crate) use hookwright_memory::MemoryStore;
pub(crate) use tokio::time::{Instant, sleep};

pub(crate) const URL: &str = "https://example.com/hooks";
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MINUTE: Duration = Duration::from_mins(1);
pub(crate) const DAY: Duration = Duration::from_hours(24);
pub(crate) const NO_SEQUENCES: [u64; 0] = [];

pub(crate) type Shared<T> = Arc<parking_lot::Mutex<T>>;
pub(crate) type AuditLog = Shared<Vec<AuditEntry>>;

/// An engine with one organisation, which has one endpoint at [`URL`]. The store uses the kit's clock.
pub(crate) struct Fixture {
    pub(crate) kit: TestKit,
    pub(crate) org: Org,
    pub(crate) endpoint_id: EndpointId,
    pub(crate) secret: Secret,
}

impl Fixture {
    pub(crate) async fn new() -> Self {
        Self::with_builder(|builder| builder).await
    }

    pub(crate) async fn with_settings(configure: impl FnOnce(&mut Settings)) -> Self {
        Self::with_builder(|builder| builder.configure(configure)).await
    }

    pub(crate) async fn with_builder(configure: impl FnOnce(EngineBuilder) -> EngineBuilder) -> Self {
        let clock = ManualClock::default();
        let kit = start_kit(configure(create_builder(MemoryStore::with_clock(Arc::new(clock.clone())))), &clock).await;
        let org = kit.engine().org(1);
        let created = org.create_endpoint(build_endpoint()).await.unwrap();
        Self { kit, org, endpoint_id: created.id, secret: created.secret }
    }

    pub(crate) async fn publish_events(&self, count: usize) {
        self.org.publish_batch(vec![build_card(); count]).await.unwrap();
    }

    /// Runs the engine until it is idle, and returns the requests that were not yet taken.
    pub(crate) async fn drain_requests(&self) -> Vec<Request> {
        self.kit.run_until_idle().await.unwrap();
        self.kit.take_requests()
    }

    /// Publishes `count` events, then calls [`Self::drain_requests`].
    pub(crate) async fn publish_and_drain(&self, count: usize) -> Vec<Request> {
        self.publish_events(count).await;
        self.drain_requests().await
    }

    /// Publishes `event_count` events. The first is in flight, and gets `status` when the returned `Hold` is dropped.
    pub(crate) async fn hold_first_attempt(&self, event_count: usize, status: u16) -> Hold {
        let (reply, hold) = Reply::status(status).held();
        self.kit.reply(URL, [reply]);
        self.publish_events(event_count).await;
        assert_eq!(self.drain_sequences().await, [1]);
        hold
    }

    pub(crate) async fn drain_sequences(&self) -> Vec<u64> {
        self.drain_sequences_for(Duration::ZERO).await
    }

    /// Advances the clock by `duration`, and returns the sequence numbers of the requests that were not yet taken.
    pub(crate) async fn drain_sequences_for(&self, duration: Duration) -> Vec<u64> {
        self.kit.advance(duration).await.unwrap();
        take_sequences(&self.kit)
    }

    pub(crate) async fn get_endpoint(&self) -> Endpoint {
        self.org.endpoint(self.endpoint_id).await.unwrap()
    }

    pub(crate) async fn update_endpoint(&self, update: impl Fn(&mut EndpointSpec) + Send + Sync) -> Endpoint {
        self.org.update_endpoint(self.endpoint_id, update).await.unwrap()
    }

    pub(crate) async fn get_delivery(&self, id: u64) -> Delivery {
        self.org.delivery(self.endpoint_id, DeliveryId(id)).await.unwrap()
    }
}

/// Returns a fixed key, so that several engines can open one store.
pub(crate) fn create_master_key() -> MasterKey {
    MasterKey::from([7; 32])
}

pub(crate) fn create_builder(store: impl IntoStore) -> EngineBuilder {
    Engine::builder(store, create_master_key())
}

pub(crate) async fn start_kit(builder: EngineBuilder, clock: &ManualClock) -> TestKit {
    TestKit::start_with(builder, clock.clone()).await.unwrap()
}

/// Starts one of several engines on `store`. Advancing the engine's clock doesn't advance the store's.
pub(crate) async fn start_node(store: impl IntoStore, setup: impl FnOnce(EngineBuilder) -> EngineBuilder) -> TestKit {
    start_kit(setup(create_builder(store)), &ManualClock::default()).await
}

pub(crate) async fn start_node_with_settings(store: impl IntoStore, configure: impl FnOnce(&mut Settings)) -> TestKit {
    start_node(store, |builder| builder.configure(configure)).await
}

pub(crate) async fn start_default_node(store: impl IntoStore) -> TestKit {
    start_node(store, std::convert::identity).await
}

pub(crate) fn take_sequences(kit: &TestKit) -> Vec<u64> {
    kit.take_requests().iter().map(|request| request.event.sequence).collect()
}

pub(crate) async fn count_feed_events(org: &Org) -> usize {
    org.feed(FeedFilter::default()).await.unwrap().data.len()
}

pub(crate) fn build_endpoint() -> NewEndpoint {
    NewEndpoint::new(URL, ["*"])
}

pub(crate) async fn create_endpoint(org: &Org) -> EndpointId {
    org.create_endpoint(build_endpoint()).await.unwrap().id
}

pub(crate) fn build_event(kind: &str) -> NewEvent {
    NewEvent::new(kind, ("card", "c1"), &serde_json::json!({"title": "Refunds"})).unwrap()
}

pub(crate) fn build_card() -> NewEvent {
    build_event("card.updated")
}

/// Registers an audit consumer that appends each entry to `audit_log`.
pub(crate) fn record_audit(builder: EngineBuilder, consumer_name: &str, audit_log: &AuditLog) -> EngineBuilder {
    let audit_log = Arc::clone(audit_log);
    let hook = move |entry| std::future::ready(Ok(()).inspect(|()| audit_log.lock().push(entry)));
    builder.on_audit_as(consumer_name, hook)
}
