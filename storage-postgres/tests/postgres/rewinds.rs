//! Failovers and restores of a real server.

use hookwright::store::{
    AttemptedDelivery, Budget, Checkpoint, CheckpointResult, Claim, ClaimedLane, DeliveryQueue, LeaseChange,
    REWIND_JUMP,
};
use hookwright::{Engine, EngineBuilder, EventId, FeedFilter};
use hookwright_test_cluster::Cluster;

use crate::host::{Host, Node, build_event};

/// Publishes events, waits for each to arrive, and returns their sequence numbers. Repeats of earlier events are dropped.
async fn publish_and_receive(host: &mut Host, engine: &Engine, event_count: usize) -> Vec<u64> {
    let mut sequences = Vec::new();
    for published in engine.org(1).publish_batch(vec![build_event("c1"); event_count]).await.unwrap() {
        let mut event = host.receive_event().await;
        while sequences.is_empty() && event.id != published.id.to_string() {
            event = host.receive_event().await;
        }
        assert_eq!(event.id, published.id.to_string());
        sequences.push(event.sequence);
    }
    sequences
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_node_survives_a_failover_and_a_restored_disk_snapshot() {
    for rewind in [Cluster::fail_over, Cluster::restore_base_backup] {
        let cluster = Cluster::start();
        let mut host = Host::new(&cluster.get_url()).await;
        let engine = host.connect_node(&cluster.get_url(), |builder| builder).await.engine;
        host.create_endpoint(&engine.org(1)).await;
        assert_eq!(publish_and_receive(&mut host, &engine, 1).await, [1]);
        cluster.take_base_backup();
        publish_and_receive(&mut host, &engine, 20).await;
        let cursor = engine.org(1).feed(FeedFilter::default()).await.unwrap().next_cursor;

        rewind(&cluster);
        let sequences = publish_and_receive(&mut host, &engine, 30).await;
        assert_eq!(sequences, Vec::from_iter(REWIND_JUMP + 2..REWIND_JUMP + 32));
        assert_eq!(engine.org(1).feed(FeedFilter::default().cursor(cursor)).await.unwrap().data.len(), 30);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_node_detects_an_earlier_failover_but_does_not_fence_after_a_restart() {
    let cluster = Cluster::start();
    let mut host = Host::new(&cluster.get_url()).await;
    let first = host.connect_node(&cluster.get_url(), |builder| builder).await.engine;
    host.create_endpoint(&first.org(1)).await;
    first.shutdown().await.unwrap();
    let mut deliver_on_new_node = async || {
        let engine = host.connect_node(&cluster.get_url(), |builder| builder).await.engine;
        let sequences = publish_and_receive(&mut host, &engine, 1).await;
        engine.shutdown().await.unwrap();
        sequences
    };

    cluster.crash_server();
    cluster.start_server();
    assert_eq!(deliver_on_new_node().await, [1]);
    cluster.take_base_backup();
    assert_eq!(deliver_on_new_node().await, [2]);
    cluster.fail_over();
    assert_eq!([deliver_on_new_node().await, deliver_on_new_node().await], [[REWIND_JUMP + 2], [REWIND_JUMP + 3]]);
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_restart_every_delivery_of_a_checkpoint_is_checked() {
    let cluster = Cluster::start();
    let host = Host::new(&cluster.get_url()).await;
    let Node { store, engine } = host.connect_node(&cluster.get_url(), EngineBuilder::for_maintenance).await;
    host.create_endpoint(&engine.org(1)).await;
    let published = engine.org(1).publish_batch(vec![build_event("c1"); 2]).await.unwrap();
    let claim = Claim { max_lanes: 1, ttl: std::time::Duration::from_mins(5), prefetch: Budget::default() };
    let ClaimedLane { lease, view } = store.claim_lanes(&claim).await.unwrap().lanes.remove(0);
    let second = AttemptedDelivery { position: 2, event_id: published[1].id };
    let build_checkpoint = |event_id| Checkpoint {
        lease: lease.clone(),
        number: 1,
        expected_epoch: 0,
        expected_front: 1,
        attempted: vec![AttemptedDelivery { position: 1, event_id }, second],
        progress: view.lane.progress.clone(),
        wait: None,
        attempts: Vec::new(),
        failed: Vec::new(),
        outbox: Vec::new(),
        lease_change: LeaseChange::Keep,
    };

    cluster.crash_server();
    cluster.start_server();
    let store = host.build_options().connect(&cluster.get_url()).await.unwrap();
    let write_checkpoint = async |first_id| store.write_checkpoints(&[build_checkpoint(first_id)]).await.unwrap();
    assert_eq!(write_checkpoint(EventId::from_bytes([9; 16])).await, [CheckpointResult::Rewound]);
    assert_eq!(write_checkpoint(published[0].id).await, [CheckpointResult::Done(view.lane.clone())]);
}
