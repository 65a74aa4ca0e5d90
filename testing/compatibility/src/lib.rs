//! The key, clock and test data that the fixture generator and the format tests must agree on.

use anyhow::Result;
use hookwright::test_kit::ManualClock;
use hookwright::{DeliveryFilter, Engine, FeedFilter, MasterKey, NewEvent, OrgId, Timestamp};
use serde_json::{Value, json};

/// The secret that every endpoint was created with.
pub const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

/// Returns the master key that the fixtures are sealed with.
pub fn create_master_key() -> MasterKey {
    MasterKey::from([7; 32])
}

/// Returns a clock set to the time at which fixture generation starts.
pub fn create_clock() -> ManualClock {
    ManualClock::at(Timestamp::constant(1_800_000_000, 0))
}

/// Builds a `card.updated` event for the card `id`.
pub fn build_event(id: &str) -> Result<NewEvent> {
    Ok(NewEvent::new("card.updated", ("card", id), &json!({"title": "Refunds \u{0} æ"}))?)
}

/// Returns the endpoints, delivery logs and feeds of the organisations `1` and `acme`, as JSON.
pub async fn snapshot_contents(engine: &Engine) -> Result<Value> {
    let mut orgs = Vec::new();
    for org in [engine.org(1), engine.org(OrgId::new("acme")?)] {
        let mut endpoints = Vec::new();
        for endpoint in org.endpoints().await? {
            let log = org.deliveries(endpoint.id, DeliveryFilter::default()).await?.data;
            endpoints.push(json!({"endpoint": endpoint, "log": log}));
        }
        orgs.push(json!({"endpoints": endpoints, "feed": org.feed(FeedFilter::default()).await?}));
    }
    Ok(orgs.into())
}
