//! The host's Tokio runtime: single-threaded, dropped early, or separate from the one that runs deliveries.

use std::future::ready;
use std::sync::mpsc;

use hookwright::{Error, NewEndpoint};
use hookwright_conformance::LocalReceiver;
use rustls::crypto::{CryptoProvider, aws_lc_rs, ring};
use tokio::runtime::{Builder, Runtime};

use crate::fixture::*;

fn create_runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

#[test]
fn deliveries_continue_while_the_host_runtime_is_not_polled() {
    let (host_runtime, delivery_runtime) = (create_runtime(), Runtime::new().unwrap());
    let (sender, requests) = mpsc::channel();
    let respond = move |_| ready(sender.send(()).map_or(500, |()| 200));
    let receiver = delivery_runtime.block_on(LocalReceiver::start(respond));

    let builder = create_builder(MemoryStore::new()).configure(|settings| receiver.configure_network(settings));
    let engine = host_runtime.block_on(builder.deliver_on(delivery_runtime.handle().clone()).start()).unwrap();
    host_runtime.block_on(engine.org(1).create_endpoint(NewEndpoint::new(receiver.get_url("hooks"), ["*"]))).unwrap();
    // Enough events that the lane must read from the store and write checkpoints while it delivers.
    host_runtime.block_on(engine.org(1).publish_batch(vec![build_card(); 500])).unwrap();

    (0..500).for_each(|_| requests.recv_timeout(MINUTE).unwrap());
    host_runtime.block_on(engine.shutdown()).unwrap();
}

#[tokio::test]
async fn publishing_and_shutdown_succeed_after_the_delivery_runtime_is_shut_down() {
    let delivery_runtime = Runtime::new().unwrap();
    let fixture = Fixture::with_builder(|builder| builder.deliver_on(delivery_runtime.handle().clone())).await;
    delivery_runtime.shutdown_background();

    let published = fixture.org.publish(build_card()).await.unwrap();
    assert_eq!(fixture.org.event(published.id).await.unwrap().id, published.id);
    fixture.kit.engine().shutdown().await.unwrap();
}

#[test]
fn the_engine_runs_on_one_thread_with_two_tls_providers_linked_and_none_installed() {
    // This compiles only if both providers are linked.
    let ring_suite = ring::cipher_suite::TLS13_AES_128_GCM_SHA256.suite();
    assert_eq!(ring_suite, aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256.suite());
    create_runtime().block_on(async {
        let (sender, mut requests) = tokio::sync::mpsc::unbounded_channel();
        let receiver = LocalReceiver::start(move |request| ready(sender.send(request).map_or(500, |()| 200))).await;
        let builder = create_builder(MemoryStore::new());
        let engine = builder.configure(|settings| receiver.configure_network(settings)).start().await.unwrap();
        engine.org(1).create_endpoint(NewEndpoint::new(receiver.get_url("hooks"), ["*"])).await.unwrap();
        engine.org(1).publish_batch(vec![build_card(); 100]).await.unwrap();
        for sequence in 1..=100 {
            assert_eq!(requests.recv().await.unwrap().parse_header("x-kb-sequence"), sequence);
        }
        engine.shutdown().await.unwrap();
    });
    assert!(CryptoProvider::get_default().is_none());
}

#[test]
fn an_engine_that_outlives_its_runtime_rejects_calls() {
    let engine = create_runtime().block_on(create_builder(MemoryStore::new()).start()).unwrap();
    assert!(matches!(create_runtime().block_on(engine.org(1).publish(build_card())), Err(Error::ShutDown)));
    assert!(matches!(create_runtime().block_on(engine.shutdown()), Err(Error::ShutDown)));
}
