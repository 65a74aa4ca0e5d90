//! The demo's receiver. It checks and prints each delivery, and responds with the queued failures before succeeding.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use hookwright::receiver::Verifier;
use hookwright::{EndpointId, NewEndpoint, Org};
use tokio::net::TcpListener;
use tokio::sync::watch;

#[derive(Clone, Copy)]
pub(super) enum Failure {
    ServerError,
    RetryAfter(u64),
}

pub(super) struct Receiver {
    pub(super) id: EndpointId,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    queued_failures: VecDeque<Failure>,
    /// The highest sequence number that received a 200 response.
    last_sequence: u64,
    retry_not_before: Option<Instant>,
    /// Describes a delivery that failed `check_delivery`.
    violation: Option<String>,
}

impl Receiver {
    /// Starts a receiver on loopback, and creates its endpoint in `org`. Printed times are relative to `started_at`.
    pub(super) async fn start(name: &'static str, org: &Org, started_at: Instant) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/", listener.local_addr()?);
        let endpoint = NewEndpoint::new(url, ["invoice.*"]).with(|spec| spec.description = name.into());
        let created = org.create_endpoint(endpoint).await?;
        let (verifier, state) = (Arc::new(Verifier::new(created.secret.clone())), watch::Sender::<State>::default());

        let handler_state = state.clone();
        let handler = move |headers: HeaderMap, body: Bytes| async move {
            let mut response = StatusCode::BAD_REQUEST.into_response();
            handler_state.send_modify(|state| match state.check_delivery(&verifier, &headers, &body) {
                Ok(sequence) => {
                    response = state.build_response();
                    let (time, status) = (started_at.elapsed().as_secs_f32(), response.status());
                    let attempt = headers.get("x-kb-attempt").and_then(|number| number.to_str().ok()).unwrap_or("?");
                    println!("   {time:5.2} s  {name:7}  event {sequence}, attempt {attempt}, verified -> {status}");
                }
                Err(violation) => state.violation = Some(format!("{name}: {violation}")),
            });
            response
        };
        tokio::spawn(axum::serve(listener, Router::new().route("/", post(handler))).into_future());
        Ok(Self { id: created.id, state })
    }

    pub(super) fn queue_failures(&self, failures: impl IntoIterator<Item = Failure>) {
        self.state.send_modify(|state| state.queued_failures.extend(failures));
    }

    /// Waits until every event up to `sequence` has been accepted. Fails if a delivery was invalid.
    pub(super) async fn wait_for_sequence(&self, sequence: u64) -> Result<()> {
        let mut states = self.state.subscribe();
        let state = states.wait_for(|state| state.last_sequence >= sequence || state.violation.is_some()).await?;
        state.violation.as_ref().map_or(Ok(()), |violation| bail!("{violation}"))
    }
}

impl State {
    fn check_delivery(&self, verifier: &Verifier, headers: &HeaderMap, body: &[u8]) -> Result<u64> {
        let sequence = verifier.verify(headers, body)?.sequence;
        ensure!(sequence == self.last_sequence + 1, "event {sequence} arrived after event {}", self.last_sequence);
        ensure!(self.retry_not_before.is_none_or(|end| end <= Instant::now()), "retried before Retry-After");
        Ok(sequence)
    }

    fn build_response(&mut self) -> Response {
        match self.queued_failures.pop_front() {
            None => {
                self.last_sequence += 1;
                StatusCode::OK.into_response()
            }
            Some(Failure::ServerError) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            Some(Failure::RetryAfter(seconds)) => {
                self.retry_not_before = Some(Instant::now() + Duration::from_secs(seconds));
                (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, seconds)]).into_response()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use hookwright::{Engine, MasterKey, NewEvent};
    use hookwright_memory::MemoryStore;

    use super::*;

    async fn get_violation_after(inject_fault: impl AsyncFnOnce(&Org, EndpointId)) -> String {
        let builder = Engine::builder(MemoryStore::new(), MasterKey::generate());
        let org = builder.configure(|settings| settings.network.allow_local_receivers()).start().await.unwrap().org(1);
        let receiver = Receiver::start("billing", &org, Instant::now()).await.unwrap();
        org.pause_endpoint(receiver.id).await.unwrap();
        let event = NewEvent::new("invoice.paid", ("invoice", "1"), &serde_json::json!({})).unwrap();
        org.publish_batch([event.clone(), event]).await.unwrap();
        inject_fault(&org, receiver.id).await;
        org.resume_endpoint(receiver.id).await.unwrap();
        receiver.wait_for_sequence(2).await.unwrap_err().to_string()
    }

    #[tokio::test]
    async fn a_wrong_signature_fails_the_demo() {
        let rotate = async |org: &Org, id| _ = org.rotate_secret(id, Some(Duration::ZERO)).await.unwrap();
        let violation = get_violation_after(rotate).await;
        assert!(violation.contains("no signature matches"), "{violation}");
    }

    #[tokio::test]
    async fn a_gap_in_the_order_fails_the_demo() {
        let skip = async |org: &Org, id| _ = org.skip_delivery(id, hookwright::DeliveryId(1)).await.unwrap();
        assert_eq!(get_violation_after(skip).await, "billing: event 2 arrived after event 0");
    }
}
