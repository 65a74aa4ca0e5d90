//! Relaying events from the outbox, during erasures and between nodes with different settings.

use hookwright::store::{Budget, EndpointRepo, EventStore, OutboxRow, Row, Store, Topic};
use hookwright::{CatalogEntry, EngineBuilder, FeedFilter, Org};
use hookwright_conformance::{FaultyStore, StoreFault};

use crate::fixture::*;

async fn add_to_outbox(store: &MemoryStore, org: &Org) {
    let row = OutboxRow { id: 0, org: org.id().clone(), encoded: org.stage(build_card()).unwrap().encoded };
    store.load_rows(&[Row::Outbox { topic: Topic::Events, row }]).await.unwrap();
}

#[tokio::test]
async fn the_publisher_sets_the_api_version_and_either_node_can_make_an_event_admin_only() {
    for (publisher_restricts, relay_restricts) in [(true, false), (false, true)] {
        let store = MemoryStore::new();
        let configure = |builder: EngineBuilder, version: &str, is_admin_only| {
            let mut entry = CatalogEntry::new("card.updated", "").unwrap();
            entry.admin_only = is_admin_only;
            builder.catalog([entry]).configure(|settings| settings.api_version = version.into())
        };
        let configure_publisher = |builder| configure(builder, "old", publisher_restricts).for_maintenance();
        let publisher = start_node(store.clone(), configure_publisher).await;
        create_endpoint(&publisher.engine().org(1)).await;
        add_to_outbox(&store, &publisher.engine().org(1)).await;

        let relay = start_node(store, |builder| configure(builder, "new", relay_restricts)).await;
        relay.run_until_idle().await.unwrap();
        assert_eq!(relay.engine().org(1).feed(FeedFilter::default()).await.unwrap().data[0].api_version, "old");
        assert_eq!(relay.take_requests().len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_relay_does_not_republish_rows_that_it_read_before_an_erasure() {
    let store = MemoryStore::new();
    let delay_reads = |method| (method == "read_outbox").then_some(StoreFault::ReplyDelayed(SECOND * 5));
    let relay = start_default_node(FaultyStore::new(store.clone(), delay_reads)).await;
    let org = relay.engine().org(1);
    add_to_outbox(&store, &org).await;
    sleep(SECOND).await;

    assert!(store.erase_org(org.id(), 0).await.unwrap());
    while store.prune_events(DAY, None, 100).await.unwrap().is_some() {}
    sleep(MINUTE).await;
    assert_eq!(count_feed_events(&org).await, 0);
}

#[tokio::test(start_paused = true)]
async fn the_relay_does_not_remove_the_rows_of_an_organisation_that_is_being_erased() {
    let (store, has_removed_rows) = (MemoryStore::new(), Arc::new(AtomicBool::new(false)));
    let observed = Arc::clone(&has_removed_rows);
    let never_pruning = FaultyStore::new(store.clone(), move |method| {
        observed.fetch_or(method == "delete_outbox_rows", Relaxed);
        (method == "prune_events").then_some(StoreFault::Refused)
    });
    let relay = start_default_node(never_pruning).await;
    relay.engine().org(1).erase().await.unwrap();
    add_to_outbox(&store, &relay.engine().org(1)).await;
    relay.run_until_idle().await.unwrap();
    assert!(!has_removed_rows.load(Relaxed));
    assert_eq!(store.read_outbox(Topic::Events, &[], Budget { items: 9, bytes: 1 << 20 }).await.unwrap().len(), 1);
}
