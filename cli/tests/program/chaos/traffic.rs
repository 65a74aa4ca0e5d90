//! Generates load, and verifies that every acknowledged event is delivered to each endpoint in order.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hookwright_conformance::{LocalReceiver, ReceivedRequest};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::process::{Process, build_event, send_request, wait_until};

pub(super) const MAX_UNRECORDED: usize = 8;
const ORG_COUNT: usize = 4;
const ENDPOINTS_PER_ORG: usize = 2;
const BATCH_SIZE: u64 = 5;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(1);
/// Publishers slow down above this many outstanding deliveries, so that the backlog can drain when the test ends.
const MAX_UNDELIVERED: u64 = 4000;

pub(super) struct Traffic {
    state: Arc<TrafficState>,
    publishers: Vec<JoinHandle<Vec<String>>>,
    pub(super) receiver: LocalReceiver,
    _runtime: Runtime,
}

#[derive(Default)]
struct TrafficState {
    node_urls: Mutex<Vec<String>>,
    is_stopping: AtomicBool,
    acknowledged_count: AtomicU64,
    request_count: AtomicU64,
    endpoint_logs: Mutex<BTreeMap<String, EndpointLog>>,
}

/// The deliveries that one endpoint accepted.
#[derive(Default)]
struct EndpointLog {
    /// The events' ids, by sequence number.
    event_ids: Vec<String>,
    duplicate_count: u64,
    /// Duplicates at least `MAX_UNRECORDED` behind the newest event. Only a request that a fault delayed can be one.
    late_duplicate_count: usize,
    violations: Vec<String>,
}

impl TrafficState {
    /// Returns the status code to respond with, which is 500 for one request in fifty.
    fn record_request(&self, request: &ReceivedRequest) -> u16 {
        if self.request_count.fetch_add(1, Relaxed) % 50 == 49 {
            return 500;
        }
        let sequence = request.parse_header("x-kb-sequence") as usize;
        let id = request.headers["webhook-id"].to_str().unwrap();
        let mut endpoint_logs = self.endpoint_logs.lock().unwrap();
        let log = endpoint_logs.entry(request.path.clone()).or_default();
        match log.event_ids.get(sequence - 1) {
            None if sequence == log.event_ids.len() + 1 => log.event_ids.push(id.into()),
            Some(earlier_id) if earlier_id == id => {
                log.duplicate_count += 1;
                log.late_duplicate_count += usize::from(log.event_ids.len() - sequence >= MAX_UNRECORDED);
            }
            earlier_id => {
                let last = log.event_ids.len();
                log.violations.push(format!("{id} has sequence {sequence}, after {last}; earlier id: {earlier_id:?}"));
            }
        }
        200
    }

    fn count_delivered(&self) -> u64 {
        self.endpoint_logs.lock().unwrap().values().map(|log| log.event_ids.len() as u64).sum()
    }

    fn count_undelivered(&self) -> u64 {
        (self.acknowledged_count.load(Relaxed) * ENDPOINTS_PER_ORG as u64).saturating_sub(self.count_delivered())
    }

    /// Retries each batch under its idempotency key, on the nodes in rotation. Returns the acknowledged event ids.
    fn run_publisher(&self, org: usize) -> Vec<String> {
        let (mut event_ids, mut attempt_count) = (Vec::new(), org);
        let batch = json!({"events": vec![build_event(); BATCH_SIZE as usize]});
        while !self.is_stopping.load(Relaxed) {
            let (org, key) = (org.to_string(), event_ids.len().to_string());
            let mut response = Value::Null;
            wait_until("a publish", || {
                attempt_count += 1;
                let url = self.node_urls.lock().map(|urls| urls[attempt_count % urls.len()].clone()).unwrap();
                let headers = [("x-org-id", &*org), ("idempotency-key", &*key)];
                let result = send_request("POST", &format!("{url}/v1/events/batch"), &headers, &batch, REQUEST_TIMEOUT);
                result.map(|body| response = body).is_ok()
            });
            let events = response["data"].as_array().unwrap();
            event_ids.extend(events.iter().map(|event| event["id"].as_str().unwrap().to_owned()));
            self.acknowledged_count.fetch_add(BATCH_SIZE, Relaxed);
            thread::sleep(Duration::from_millis(if self.count_undelivered() > MAX_UNDELIVERED { 300 } else { 10 }));
        }
        event_ids
    }
}

impl Traffic {
    pub(super) fn start_receiver() -> Self {
        let (runtime, state) = (Runtime::new().unwrap(), Arc::<TrafficState>::default());
        let receiver_state = Arc::clone(&state);
        let handler = move |request| std::future::ready(receiver_state.record_request(&request));
        let receiver = runtime.block_on(LocalReceiver::start(handler));
        Self { state, publishers: Vec::new(), receiver, _runtime: runtime }
    }

    pub(super) fn start_publishers(&mut self, nodes: &[Process]) {
        self.set_nodes(nodes);
        for org in 0..ORG_COUNT {
            for endpoint in 0..ENDPOINTS_PER_ORG {
                let body = json!({"url": self.receiver.get_url(format!("{org}/{endpoint}")), "events": ["*"]});
                nodes[0].call_api("POST", "/v1/webhooks", Some(&org.to_string()), body);
            }
            let state = Arc::clone(&self.state);
            self.publishers.push(thread::spawn(move || state.run_publisher(org)));
        }
    }

    pub(super) fn set_nodes(&self, nodes: &[Process]) {
        *self.state.node_urls.lock().unwrap() = nodes.iter().map(|node| node.url.clone()).collect();
    }

    /// Waits until more than eight further batches have been acknowledged, and as many events delivered.
    pub(super) fn wait_for_progress(&self) {
        let get_counts = || [self.state.acknowledged_count.load(Relaxed), self.state.count_delivered()];
        let targets = get_counts().map(|count| count + 8 * BATCH_SIZE);
        wait_until("progress", || get_counts().into_iter().zip(targets).all(|(count, target)| count > target));
    }

    /// Stops the publishers, waits for empty backlogs, verifies every endpoint's log, and prints a summary.
    pub(super) fn drain_and_verify(&mut self, node: &Process, fault_count: usize) {
        self.wait_for_progress();
        self.state.is_stopping.store(true, Relaxed);
        let published: Vec<_> = self.publishers.drain(..).map(|publisher| publisher.join().unwrap()).collect();
        let url = format!("{}/v1/webhooks", node.url);
        let is_drained = |page: Value| page["data"].as_array().unwrap().iter().all(|endpoint| endpoint["backlog"] == 0);
        for org in (0..ORG_COUNT).map(|org| org.to_string()) {
            let list_endpoints = || send_request("GET", &url, &[("x-org-id", &org)], &Value::Null, REQUEST_TIMEOUT);
            wait_until("empty backlogs", || list_endpoints().is_ok_and(is_drained));
        }

        let endpoint_logs = self.state.endpoint_logs.lock().unwrap();
        assert_eq!(endpoint_logs.len(), ORG_COUNT * ENDPOINTS_PER_ORG);
        for ((path, log), org) in endpoint_logs.iter().zip((0..).map(|index| index / ENDPOINTS_PER_ORG)) {
            assert_eq!(log.violations, [""; 0], "{path}");
            let EndpointLog { event_ids, late_duplicate_count, .. } = log;
            assert!(*event_ids == published[org], "{path} got {} events of {}", event_ids.len(), published[org].len());
            assert!(*late_duplicate_count <= fault_count, "{path} got {late_duplicate_count} late duplicates");
        }
        let duplicate_count: u64 = endpoint_logs.values().map(|log| log.duplicate_count).sum();
        let event_count = published.concat().len();
        println!("{fault_count} faults, {event_count} events delivered in order, {duplicate_count} duplicates");
    }
}

/// Stops the publishers if the test fails.
impl Drop for Traffic {
    fn drop(&mut self) {
        self.state.is_stopping.store(true, Relaxed);
    }
}
