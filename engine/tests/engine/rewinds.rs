//! A store that is restored to an earlier state. The simulation covers this with several nodes and other faults.

use hookwright::store::REWIND_JUMP;
use hookwright::{EngineBuilder, FeedFilter};

use crate::fixture::*;

async fn publish_and_deliver(kit: &TestKit, event_count: usize) -> Vec<u64> {
    kit.engine().org(1).publish_batch(vec![build_card(); event_count]).await.unwrap();
    sleep(SECOND / 2).await;
    take_sequences(kit)
}

#[tokio::test(start_paused = true)]
async fn a_node_with_a_lease_reuses_no_sequence_number_even_if_one_backup_is_restored_twice() {
    let store = MemoryStore::new();
    let kit = start_default_node(store.clone()).await;
    let org = kit.engine().org(1);
    create_endpoint(&org).await;
    assert_eq!(publish_and_deliver(&kit, 1).await, [1]);
    let backup = store.create_backup();
    assert_eq!(publish_and_deliver(&kit, 2).await, [2, 3]);

    for jump in [REWIND_JUMP, 2 * REWIND_JUMP] {
        let cursor = org.feed(FeedFilter::default()).await.unwrap().next_cursor;
        store.restore_backup(&backup);
        assert_eq!(publish_and_deliver(&kit, 3).await, [jump + 2, jump + 3, jump + 4]);
        assert_eq!(org.feed(FeedFilter::default().cursor(cursor)).await.unwrap().data.len(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_node_fences_a_rewind_for_a_node_that_starts_later() {
    let store = MemoryStore::new();
    let idle_node = start_node_with_settings(store.clone(), |settings| settings.delivery.enabled = false).await;
    create_endpoint(&idle_node.engine().org(1)).await;
    let backup = store.create_backup();
    idle_node.engine().org(2).publish(build_card()).await.unwrap();
    store.restore_backup(&backup);
    sleep(SECOND * 6).await;
    assert_eq!(publish_and_deliver(&start_default_node(store).await, 1).await, [REWIND_JUMP + 1]);
}

#[tokio::test(start_paused = true)]
async fn an_operator_can_fence_a_rewind_that_no_node_detected() {
    let store = MemoryStore::new();
    let maintenance = start_node(store.clone(), EngineBuilder::for_maintenance).await;
    create_endpoint(&maintenance.engine().org(1)).await;
    maintenance.engine().operator().fence().await.unwrap();
    assert_eq!(publish_and_deliver(&start_default_node(store).await, 1).await, [REWIND_JUMP + 1]);
}
