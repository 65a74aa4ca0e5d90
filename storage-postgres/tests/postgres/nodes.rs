//! Several nodes, and a database that crashes.

use std::collections::HashSet;
use std::time::Duration;

use hookwright::store::DeliveryQueue;
use hookwright::{DeliveryFilter, EndpointId, Error};
use hookwright_test_cluster::{Cluster, get_database_url};
use tokio::sync::mpsc;

use crate::host::{Host, Node, build_event, disable_delivery};

#[tokio::test(flavor = "multi_thread")]
async fn every_hint_of_a_large_batch_reaches_another_node() {
    let host = Host::new(&get_database_url()).await;
    let (sender, listener) = (host.open_store().await, host.open_store().await);
    let (hint_sender, mut hint_receiver) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        listener.watch_hints(&|endpoints| endpoints.iter().for_each(|&id| _ = hint_sender.send(id))).await
    });

    // Hints are lost until the other node listens.
    let mut missing: HashSet<_> = (0..500_u128).map(|id| EndpointId::from_bytes(id.to_be_bytes())).collect();
    for _ in 0..100 {
        sender.send_hint(missing.iter().copied().collect());
        while let Ok(id) = tokio::time::timeout(Duration::from_millis(300), hint_receiver.recv()).await {
            missing.remove(&id.unwrap());
            if missing.is_empty() {
                return;
            }
        }
    }
    panic!("{} hints were not received", missing.len());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_only_publishes_is_served_by_another_with_or_without_notify() {
    for notify in [true, false] {
        let mut host = Host::new(&get_database_url()).await;
        let open_store = async || host.build_options().notify(notify).connect(&get_database_url()).await.unwrap();
        let publisher = disable_delivery(host.create_builder(&open_store().await)).start().await.unwrap();
        let _delivering_node = host.create_builder(&open_store().await).start().await.unwrap();
        host.create_endpoint(&publisher.org(1)).await;
        // The first event finds the lane unleased, and the others find it leased.
        for sequence in 1..=3 {
            publisher.org(1).publish(build_event("c1")).await.unwrap();
            assert_eq!(host.receive_event().await.sequence, sequence);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_engine_recovers_from_a_database_crash() {
    let cluster = Cluster::start();
    let mut host = Host::new(&cluster.get_url()).await;
    let engine = host.connect_node(&cluster.get_url(), |builder| builder).await.engine;
    let org = engine.org(1);
    host.create_endpoint(&org).await;
    org.publish_batch(vec![build_event("before"); 1000]).await.unwrap();
    assert_eq!(host.receive_event().await.sequence, 1);

    cluster.crash_server();
    let error = org.publish(build_event("during")).await.unwrap_err();
    assert!(matches!(error, Error::Unavailable(_)), "{error:?}");
    cluster.start_server();

    org.publish(build_event("after")).await.unwrap();
    for sequence in 2..=1001 {
        assert_eq!(host.receive_event().await.sequence, sequence);
    }
    let endpoint = org.endpoints().await.unwrap().remove(0);
    let filter = DeliveryFilter::default().cursor("cur_200".parse().ok()).limit(200);
    let log = org.deliveries(endpoint.id, filter).await.unwrap();
    assert!(log.data.iter().all(|delivery| delivery.attempts.len() == 1 && delivery.attempts[0].succeeded()));
    assert_eq!((log.data.len(), endpoint.consecutive_failures), (199, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_corrupt_lane_blocks_no_other_lane_in_its_claim() {
    let mut host = Host::new(&get_database_url()).await;
    let Node { store, engine: publisher } = host.start_node(disable_delivery).await;
    host.create_endpoint(&publisher.org(2)).await;
    for org in [1, 2] {
        publisher.org(org).publish(build_event(&org.to_string())).await.unwrap();
    }
    host.run_script("update hookwright.events set kind = '?' where object_id = '1'").await;
    let _delivering_node = host.create_builder(&store).start().await.unwrap();
    assert_eq!(host.receive_event().await.object.id, "2");
}
