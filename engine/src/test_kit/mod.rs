//! The real engine with a mock network, mock DNS and a manual clock, for a host's tests. Needs the feature `test-kit`.
//!
//! ```
//! use std::time::Duration;
//!
//! use hookwright::test_kit::TestKit;
//! use hookwright::{NewEndpoint, NewEvent};
//! use hookwright_memory::MemoryStore;
//!
//! # #[tokio::main] async fn main() -> hookwright::Result<()> {
//! let kit = TestKit::start(MemoryStore::with_clock).await?;
//! let org = kit.engine().org(1);
//! org.create_endpoint(NewEndpoint::new("https://example.com/hooks", ["card.*"])).await?;
//! kit.reply("https://example.com/hooks", [500, 500]);
//!
//! org.publish(NewEvent::new("card.updated", ("card", "c1"), &serde_json::json!({}))?).await?;
//! kit.advance(Duration::from_hours(1)).await?;
//! assert_eq!(kit.take_requests().len(), 3);
//! # Ok(()) }
//! ```

mod clock;
mod receivers;
mod simulated;

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

pub use clock::ManualClock;
pub use receivers::{Hold, Reply, Request};
use receivers::{MockReceivers, MockResolver, Script};
pub use simulated::start_simulated;

use crate::api::{Dependencies, Engine, EngineBuilder};
use crate::clock::Clock;
use crate::crypto::MasterKey;
use crate::entropy::Entropy;
use crate::error::Result;
use crate::model::EndpointUrl;
use crate::network::AddressGuard;
use crate::store::IntoStore;

/// An engine whose requests are captured and get scripted replies, with a clock that the test advances.
///
/// By default, every receiver returns 200 and every host name resolves to a public address.
pub struct TestKit {
    engine: Engine,
    resolver: Arc<MockResolver>,
    receivers: Arc<MockReceivers>,
}

impl TestKit {
    /// Starts an engine with default settings, on the store that the function `store` creates for the kit's clock.
    pub async fn start<S: IntoStore>(store: impl FnOnce(Arc<dyn Clock>) -> S) -> Result<Self> {
        let clock = ManualClock::default();
        Self::start_with(Engine::builder(store(Arc::new(clock.clone())), MasterKey::generate()), clock).await
    }

    /// Starts an engine from `builder`, whose store must use `clock`.
    pub async fn start_with(builder: EngineBuilder, clock: ManualClock) -> Result<Self> {
        builder.settings.check()?;
        let resolver = Arc::new(MockResolver::default());
        let guard = AddressGuard::new(&builder.settings.network, resolver.clone());
        let receivers = Arc::new(MockReceivers {
            guard: guard.clone(),
            clock: clock.clone(),
            scripts: Default::default(),
            requests: Default::default(),
            hold_tokens: Default::default(),
        });
        let dependencies = Dependencies { guard, transport: receivers.clone(), entropy: Entropy::default() };
        let engine = builder.clock(Arc::new(clock)).start_engine(dependencies, Default::default()).await?;
        Ok(Self { engine, resolver, receivers })
    }

    /// Returns the engine, for the code under test.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Returns the clock. Advancing it directly runs none of the work that becomes due, as in an outage.
    pub fn clock(&self) -> &ManualClock {
        &self.receivers.clock
    }

    /// Appends `replies` to the script of the receiver at `url`.
    pub fn reply(&self, url: &str, replies: impl IntoIterator<Item: Into<Reply>>) {
        self.update_script(url, |script| script.replies.extend(replies.into_iter().map(Into::into)));
    }

    /// Sets the reply of the receiver at `url` for when its script is empty.
    pub fn always_reply(&self, url: &str, reply: impl Into<Reply>) {
        self.update_script(url, |script| script.default_reply = Some(reply.into()));
    }

    /// Sets the addresses of the host `name`. If `addresses` is empty, the name doesn't resolve.
    pub fn resolve(&self, name: &str, addresses: impl IntoIterator<Item = IpAddr>) {
        self.resolver.0.lock().insert(name.into(), addresses.into_iter().collect());
    }

    /// Removes and returns the requests that were captured since the last call, in order.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.receivers.requests.lock())
    }

    /// Returns when every due delivery has been sent and recorded, or is [held](Reply::held), and every notice has been
    /// passed to the hooks. Fails if a store call fails.
    pub async fn run_until_idle(&self) -> Result<()> {
        self.run_due_work().await.map(drop)
    }

    /// Advances the clock by `duration`, making each attempt at the time that it is due, and then prunes.
    /// Fails if a store call fails.
    pub async fn advance(&self, mut duration: Duration) -> Result<()> {
        loop {
            let next_due_in = self.run_due_work().await?.filter(|wait| !wait.is_zero());
            if duration.is_zero() {
                self.engine.0.membership.send_heartbeat().await?;
                return self.engine.0.background.pruner.run_pass().await;
            }
            let step = next_due_in.map_or(duration, |wait| wait.min(duration));
            self.clock().advance(step);
            duration -= step;
        }
    }

    /// Runs until the engine is idle, and returns the time until the next lane is due.
    async fn run_due_work(&self) -> Result<Option<Duration>> {
        self.engine.0.dispatcher.set_releases_idle_lanes(true);
        let next_due_in = self.run_until_stable().await;
        self.engine.0.dispatcher.set_releases_idle_lanes(false);
        next_due_in
    }

    async fn run_until_stable(&self) -> Result<Option<Duration>> {
        let node = &self.engine.0;
        let mut lane_changes = node.dispatcher.registry.watch_lane_changes();
        let mut holds = self.receivers.hold_tokens.subscribe();
        loop {
            let initial_change_count = *lane_changes.borrow_and_update();
            let held_count = holds.borrow_and_update().iter().filter(|token| !token.is_cancelled()).count();
            if node.dispatcher.registry.count_lanes() > held_count {
                tokio::select! { _ = lane_changes.changed() => {}, _ = holds.changed() => {} }
                continue;
            }
            let relayed_count = node.background.drain_relays().await?;
            let next_due_in = node.dispatcher.claim_lanes().await?;
            if relayed_count == 0 && *lane_changes.borrow() == initial_change_count {
                return Ok(next_due_in);
            }
        }
    }

    fn update_script(&self, url: &str, change: impl FnOnce(&mut Script)) {
        let url = EndpointUrl::parse(url).map_or_else(|_| url.into(), |url| url.normalized);
        change(self.receivers.scripts.lock().entry(url).or_default());
    }
}

impl fmt::Debug for TestKit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestKit").field("clock", self.clock()).finish_non_exhaustive()
    }
}
