//! An engine under test, and a receiver that verifies and counts its deliveries.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use hookwright::receiver::Verifier;
use hookwright::store::Store;
use hookwright::{EndpointId, Engine, EventData, MasterKey, NewEndpoint, NewEvent, Org, Secret, Settings};
use parking_lot::Mutex;

use crate::receiver::{LocalReceiver, ReceivedRequest};

pub(super) struct Testbed {
    pub(super) engine: Engine,
    pub(super) stats: Arc<DeliveryStats>,
    receiver: LocalReceiver,
    secret: Secret,
    /// The number of organisations and endpoints created so far, used as the next id or URL path.
    created_count: AtomicU64,
}

/// An organisation and the last endpoint created in it.
pub(super) struct Target {
    pub(super) org: Org,
    pub(super) endpoint: EndpointId,
}

pub(super) struct DeliveryStats {
    started_at: Instant,
    verifier: Verifier,
    pub(super) expected: AtomicU64,
    pub(super) received: AtomicU64,
    invalid_count: AtomicU64,
    samples: Mutex<Samples>,
}

#[derive(Default)]
struct Samples {
    last_delivery_by_path: HashMap<String, u64>,
    /// The time from publication to receipt of each delivery.
    latencies_micros: Vec<u32>,
}

impl Testbed {
    pub(super) async fn new(store: Arc<dyn Store>, configure: impl FnOnce(&mut Settings)) -> Arc<Self> {
        let (secret, [expected, received, invalid_count, created_count]) = (Secret::generate(), Default::default());
        let (verifier, started_at, samples) = (Verifier::new(secret.clone()), Instant::now(), Mutex::default());
        let stats = Arc::new(DeliveryStats { started_at, verifier, expected, received, invalid_count, samples });
        let receiver_stats = Arc::clone(&stats);
        let receiver = LocalReceiver::start(move |request| {
            receiver_stats.record_request(request);
            async { 204 }
        });
        let receiver = receiver.await;
        let builder =
            Engine::builder(store, MasterKey::generate()).configure(|settings| receiver.configure_network(settings));
        let engine = builder.configure(configure).start().await.unwrap();
        Arc::new(Self { engine, stats, receiver, secret, created_count })
    }

    pub(super) async fn create_targets(&self, count: usize, endpoints_per_org: usize) -> Vec<Target> {
        let create_target = async |_| {
            let (org, mut last) = (self.engine.org(self.created_count.fetch_add(1, Relaxed)), None);
            for _ in 0..endpoints_per_org {
                let endpoint = NewEndpoint::new(self.receiver.get_url(self.created_count.fetch_add(1, Relaxed)), ["*"]);
                last = Some(org.create_endpoint(endpoint.secret(self.secret.clone())).await.unwrap().id);
            }
            Target { org, endpoint: last.unwrap() }
        };
        stream::iter(0..count).map(create_target).buffered(32).collect().await
    }

    /// Builds `count` events. Their object id holds the current time, from which the receiver computes the latency.
    pub(super) fn build_events(&self, count: usize, json: &str) -> impl Iterator<Item = NewEvent> {
        let object = ("card", format!("at{}", self.stats.get_elapsed_micros()));
        (0..count).map(move |_| {
            NewEvent::with_data("card.updated", object.clone(), EventData::from_json(json).unwrap()).unwrap()
        })
    }

    pub(super) async fn shut_down(&self) {
        self.engine.shutdown().await.unwrap();
        assert_eq!(self.stats.invalid_count.load(Relaxed), 0, "deliveries were duplicated, reordered or badly signed");
    }
}

impl DeliveryStats {
    fn get_elapsed_micros(&self) -> u64 {
        self.started_at.elapsed().as_micros() as u64
    }

    fn record_request(&self, request: ReceivedRequest) {
        let is_signed = self.verifier.verify_signature(&request.headers, &request.body).is_ok();
        let body_prefix = String::from_utf8_lossy(&request.body[..request.body.len().min(256)]);
        let published_at: u64 =
            body_prefix.split_once(r#""id":"at"#).unwrap().1.split('"').next().unwrap().parse().unwrap();
        let (delivery, samples) = (request.parse_header("x-kb-delivery"), &mut *self.samples.lock());
        if samples.last_delivery_by_path.insert(request.path, delivery).unwrap_or(0) + 1 != delivery || !is_signed {
            self.invalid_count.fetch_add(1, Relaxed);
        }
        samples.latencies_micros.push((self.get_elapsed_micros() - published_at).try_into().unwrap_or(u32::MAX));
        self.received.fetch_add(1, Relaxed);
    }

    /// Removes and returns the latencies recorded since the last call, in microseconds, sorted.
    pub(super) fn take_latencies(&self) -> Vec<u32> {
        let mut latencies = std::mem::take(&mut self.samples.lock().latencies_micros);
        latencies.sort_unstable();
        latencies
    }

    pub(super) async fn wait_for_backlog(&self, max_backlog: u64) {
        let (mut received, mut last_progress_at) = (0, Instant::now());
        while self.expected.load(Relaxed).saturating_sub(self.received.load(Relaxed)) > max_backlog {
            if std::mem::replace(&mut received, self.received.load(Relaxed)) != received {
                last_progress_at = Instant::now();
            }
            assert!(last_progress_at.elapsed() < Duration::from_mins(1), "no delivery was received for 60 s");
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

/// Generates a JSON object of `bytes` bytes. Its text is random, to limit compression by the backend.
pub(super) fn generate_json(bytes: usize) -> String {
    let random_text: String = (11..bytes).filter_map(|_| char::from_digit(rand::random_range(0..36), 36)).collect();
    format!(r#"{{"text":"{random_text}"}}"#)
}
