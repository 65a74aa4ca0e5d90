//! Simulated receivers. They respond after a random latency, time out, close the connection, or return an error status.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hookwright::test_kit::{Reply, Request};
use tokio::time::sleep;

use crate::environment::{Environment, Process};
use crate::history::Attempt;
use crate::time::{START_TIME, SimTime, ms};

pub(crate) fn format_url(endpoint_index: usize, version: u64) -> String {
    format!("https://example.com/{version}/{endpoint_index}")
}

pub(crate) async fn handle_request(env: Arc<Environment>, sender: Arc<Process>, request: Request) -> Reply {
    if sender.crashed.load(Relaxed) {
        return pending().await;
    }
    let guard = AttemptGuard::new(&env, &sender, &request);
    let usual_latency_ms = if env.is_fault_phase() { env.scenario.receiver_latency_ms } else { 5 };
    let max_latency_ms = if env.sample_fault(0.1) { 1100 } else { usual_latency_ms };
    sleep(env.add_freeze_time(&sender, ms(env.sample_range(0..max_latency_ms)))).await;

    let status = match env.sample_fault(env.scenario.receiver_fault_rate).then(|| env.sample_range(0..20)) {
        None => 200,
        Some(0..2) => return pending().await,
        Some(2..4) => return Reply::closed(),
        Some(4) => 410,
        Some(5..7) => 302,
        Some(7..10) => 429,
        Some(10..13) => 503,
        Some(_) => 500,
    };
    guard.update_attempt(|attempt| attempt.status = Some(status));
    let reply = Reply::status(status).body(guard.update_attempt(|attempt| attempt.format_response_body()));
    if matches!(status, 429 | 503) { add_retry_after(&env, &guard, reply) } else { reply }
}

fn add_retry_after(env: &Environment, guard: &AttemptGuard, reply: Reply) -> Reply {
    let (now, seconds) = (env.get_elapsed(), env.sample_range(0..=3));
    let format_date = |seconds| httpdate::fmt_http_date((START_TIME + ms(seconds * 1000)).try_into().unwrap());
    env.increment_counter("Retry-After headers");
    if env.sample_bool(0.5) {
        guard.update_attempt(|attempt| attempt.not_before = now + Duration::from_secs(seconds));
        reply.retry_after(&seconds.to_string())
    } else {
        guard.update_attempt(|attempt| attempt.not_before = Duration::from_secs(now.as_secs() + seconds));
        reply.retry_after(&format_date(now.as_secs() + seconds)).date(&format_date(now.as_secs()))
    }
}

/// Adds an attempt to the history, and records its end on drop: at the response, or when the engine cancels it.
struct AttemptGuard<'a> {
    env: &'a Environment,
    endpoint_index: usize,
    attempt_index: usize,
}

impl<'a> AttemptGuard<'a> {
    fn new(env: &'a Environment, sender: &Process, request: &Request) -> Self {
        env.increment_counter("attempts");
        let parse_header = |name| request.header(name).unwrap().parse::<u64>().unwrap();
        let endpoint_index: usize = request.url.rsplit('/').next().unwrap().parse().unwrap();
        let attempts = &mut env.lock_history().endpoints[endpoint_index].attempts;
        attempts.push(Attempt {
            process_id: sender.id,
            position: parse_header("x-kb-delivery"),
            number: parse_header("x-kb-attempt") as usize,
            sequence: request.event.sequence,
            event_id: request.header("webhook-id").unwrap().parse().unwrap(),
            event_index: request.event.object.id.parse().ok(),
            started: env.tick(),
            ended: SimTime::NEVER,
            status: None,
            not_before: Duration::ZERO,
        });
        Self { env, endpoint_index, attempt_index: attempts.len() - 1 }
    }

    fn update_attempt<T: Default>(&self, update: impl FnOnce(&mut Attempt) -> T) -> T {
        // The history is empty if the run finished while this attempt was in flight.
        let mut history = self.env.lock_history();
        let endpoint = history.endpoints.get_mut(self.endpoint_index);
        endpoint.map(|endpoint| update(&mut endpoint.attempts[self.attempt_index])).unwrap_or_default()
    }
}

impl Drop for AttemptGuard<'_> {
    fn drop(&mut self) {
        self.update_attempt(|attempt| attempt.ended = self.env.tick());
    }
}
