//! Engines that must not modify shared state: maintenance engines and publish-only nodes.

use std::collections::BTreeSet;

use hookwright::EngineBuilder;
use hookwright::store::EndpointRepo;
use hookwright_conformance::FaultyStore;

use crate::fixture::*;

type MethodNames = Shared<BTreeSet<&'static str>>;

fn record_calls(store: MemoryStore, methods: &MethodNames) -> FaultyStore {
    let methods = Arc::clone(methods);
    FaultyStore::new(store, move |method| {
        methods.lock().insert(method);
        None
    })
}

#[tokio::test(start_paused = true)]
async fn a_maintenance_engine_makes_no_background_store_calls() {
    let (store, methods) = (MemoryStore::new(), MethodNames::default());
    let kit = start_node(record_calls(store.clone(), &methods), EngineBuilder::for_maintenance).await;
    sleep(MINUTE * 90).await;
    kit.engine().shutdown().await.unwrap();
    assert_eq!(*methods.lock(), ["bind_key", "update_registry"].into());
    assert_eq!(store.update_registry(&[]).await.unwrap().entries, []);
}

#[tokio::test]
async fn a_publish_only_node_neither_shortens_the_retention_nor_declares_rules() {
    let (clock, methods) = (ManualClock::default(), MethodNames::default());
    let store = MemoryStore::with_clock(Arc::new(clock.clone()));
    let sender = start_node_with_settings(store.clone(), |settings| settings.feed.retention = DAY * 365).await;
    sender.engine().shutdown().await.unwrap();

    let builder = create_builder(record_calls(store, &methods))
        .configure(|settings| (settings.delivery.enabled, settings.feed.retention) = (false, SECOND));
    let publisher = start_kit(builder, &clock).await;
    let org = publisher.engine().org(1);
    org.publish(build_card()).await.unwrap();
    for _ in 0..3 {
        publisher.advance(DAY * 100).await.unwrap();
    }
    assert_eq!(count_feed_events(&org).await, 1);
    assert!(!methods.lock().contains("declare_rules"));
}
