//! The engine's clients: publishers, administrators and a feed poller. Each call goes to a random node.

use std::sync::Arc;

use hookwright::{
    DeliveryId, EndpointId, Engine, Error, FeedFilter, NewEndpoint, NewEvent, Replay, Result, Role, Timestamp,
};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::environment::Environment;
use crate::history::{Call, Endpoint, Event, Operation, Publish};
use crate::receivers::format_url;
use crate::time::{SimTime, ms};

pub(crate) async fn run_publisher(env: Arc<Environment>, org: u32) {
    while env.is_fault_phase() {
        let event_count = if env.sample_bool(0.15) { env.sample_range(2..16) } else { 1 };
        let index = env.lock_history().publishes.len();
        let first_event = env.lock_history().events.len();
        let events = first_event..first_event + event_count;
        let batch: Vec<_> = events.clone().map(|event_index| generate_event(&env, org, event_index)).collect();
        env.lock_history().publishes.push(Publish { org, events, started: env.tick(), acknowledged: SimTime::NEVER });
        let (key, has_key) = (format!("publish {index}"), env.sample_bool(0.5));
        // A publish with an idempotency key is retried until acknowledged. A short timeout cancels some calls.
        loop {
            let handle = env.choose_node().engine.org(org);
            let handle = if has_key { handle.idempotent(&key).unwrap() } else { handle };
            let call_timeout = if env.sample_fault(0.05) { ms(env.sample_range(0..40)) } else { ms(60_000) };
            if let Ok(Ok(_)) = timeout(call_timeout, handle.publish_batch(batch.clone())).await {
                env.lock_history().publishes[index].acknowledged = env.tick();
                batch.iter().for_each(|_| env.increment_counter("events acknowledged"));
                break;
            } else if !has_key {
                break;
            }
            sleep(ms(100)).await;
        }
        sleep(ms(env.sample_range(0..env.scenario.client_interval_ms))).await;
    }
}

/// Generates a random event, and appends it to the history at `index`.
fn generate_event(env: &Environment, org: u32, index: usize) -> NewEvent {
    let kind = if env.sample_bool(0.8) { "card.updated" } else { "note.added" };
    let mut event = NewEvent::new(kind, ("card", index.to_string()), &serde_json::json!({})).unwrap();
    event.audience.admin_only = env.sample_bool(0.3);
    env.lock_history().events.push(Event { org, kind, admin_only: event.audience.admin_only });
    event
}

pub(crate) async fn run_feed_poller(env: Arc<Environment>) {
    while env.is_fault_phase() {
        poll_feed_page(&env).await;
        sleep(ms(env.sample_range(500..3000))).await;
    }
}

/// Reads the next page of organisation 0's feed. Returns whether more pages follow, or `false` if the read fails.
pub(crate) async fn poll_feed_page(env: &Environment) -> bool {
    let filter = FeedFilter::default().cursor(env.lock_history().cursor);
    let Ok(page) = env.choose_node().engine.org(0).feed(filter).await else { return false };
    let mut history = env.lock_history();
    history.polled_ids.extend(page.data.iter().map(|event| event.id));
    history.cursor = page.next_cursor;
    page.has_more
}

/// Creates up to three endpoints of `org`: the first immediately, the others while events are being published.
pub(crate) async fn create_endpoints(env: Arc<Environment>, org: u32) {
    for _ in 0..env.sample_range(1..=3) {
        let mask = if env.sample_bool(0.7) { "*" } else { "card.*" };
        let endpoint = Endpoint { org, mask: mask.parse().unwrap(), id: None, calls: Vec::new(), attempts: Vec::new() };
        let index = env.lock_history().endpoints.len();
        env.lock_history().endpoints.push(endpoint);
        let create = |engine: Engine| async move {
            let new = NewEndpoint::new(format_url(index, 0), [mask]).with(|spec| spec.role = Role::Admin);
            engine.org(org).idempotent(&format!("create {index}"))?.create_endpoint(new).await
        };
        let id = loop {
            match record_call(&env, index, Operation::Create, create).await {
                Ok(created) => break created.id,
                Err(_) => sleep(ms(100)).await,
            }
        };
        env.lock_history().endpoints[index].id = Some(id);
        sleep(ms(env.sample_range(0..2000))).await;
    }
}

/// Makes random management calls, concurrently with each other and with the other clients.
pub(crate) async fn run_administrator(env: Arc<Environment>) {
    let mut calls = JoinSet::new();
    while env.is_fault_phase() {
        let endpoints = env.list_endpoints();
        if let Some(endpoint) = endpoints.get(env.sample_range(0..endpoints.len().max(1))) {
            let front = endpoint.lane.progress.front;
            let operation = match env.sample_range(0..40) {
                0..6 => Operation::SetMemberRole,
                6..12 => Operation::SetAdminRole,
                12..17 => Operation::Pause,
                17..26 => Operation::Resume,
                26..30 => Operation::Skip(front),
                30..34 => Operation::Redeliver(front.saturating_sub(env.sample_range(0..3))),
                34 => Operation::Replay,
                35..37 => Operation::ChangeUrl,
                37 => Operation::RotateSecret,
                38 => Operation::RetryNow,
                _ => Operation::Delete,
            };
            calls.spawn(apply_operation(Arc::clone(&env), endpoint.id.endpoint, operation));
        }
        sleep(ms(env.sample_range(0..env.scenario.client_interval_ms / 2))).await;
    }
    calls.join_all().await;
}

pub(crate) async fn apply_operation(env: Arc<Environment>, id: EndpointId, operation: Operation) {
    let Some(index) = env.lock_history().endpoints.iter().position(|endpoint| endpoint.id == Some(id)) else { return };
    let (org, new_url) = (env.lock_history().endpoints[index].org, format_url(index, env.tick().step));
    let call = |engine: Engine| async move {
        let org = engine.org(org);
        match operation {
            Operation::Create => unreachable!("endpoint {id} already exists"),
            Operation::SetMemberRole => org.update_endpoint(id, |spec| spec.role = Role::Member).await.map(drop),
            Operation::SetAdminRole => org.update_endpoint(id, |spec| spec.role = Role::Admin).await.map(drop),
            Operation::Pause => org.pause_endpoint(id).await.map(drop),
            Operation::Resume => org.resume_endpoint(id).await.map(drop),
            Operation::Skip(delivery) => org.skip_delivery(id, DeliveryId(delivery)).await.map(drop),
            Operation::Redeliver(delivery) => org.redeliver(id, DeliveryId(delivery)).await.map(drop),
            Operation::Replay => org.replay(id, Replay::since(Timestamp::UNIX_EPOCH)).await.map(drop),
            Operation::ChangeUrl => org.update_endpoint(id, |spec| spec.url.clone_from(&new_url)).await.map(drop),
            Operation::RotateSecret => org.rotate_secret(id, None).await.map(drop),
            Operation::RetryNow => engine.operator().retry_now(Timestamp::UNIX_EPOCH).await.map(drop),
            Operation::Delete => org.delete_endpoint(id).await,
        }
    };
    _ = record_call(&env, index, operation, call).await;
}

/// Runs `call` on a random node, and adds it to the history of endpoint `index`, or of all endpoints for `RetryNow`.
async fn record_call<T, F: Future<Output = Result<T>>>(
    env: &Environment,
    index: usize,
    operation: Operation,
    call: impl FnOnce(Engine) -> F,
) -> Result<T> {
    env.increment_counter("management calls");
    let (node, started) = (env.choose_node(), env.tick());
    let result = call(node.engine).await;
    let is_indeterminate = matches!(result, Err(Error::Unavailable(_) | Error::ShutDown));
    let (ended, succeeded) = (if is_indeterminate { SimTime::NEVER } else { env.tick() }, result.is_ok());
    let endpoints = &mut env.lock_history().endpoints;
    let affected = if operation == Operation::RetryNow { 0..endpoints.len() } else { index..index + 1 };
    for endpoint in &mut endpoints[affected] {
        endpoint.calls.push(Call { operation, process_id: node.process.id, started, ended, succeeded });
    }
    result
}
