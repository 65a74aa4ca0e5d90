//! One attempt at a queued delivery: checks that the endpoint may still see the event, then sends it.

mod sender;

use std::sync::Arc;

use rand::RngExt;
use sender::SentAttempt;
pub(crate) use sender::{AttemptSender, Target};
use tracing::Instrument;

use crate::clock::Micros;
use crate::encoding::{PreparedEvent, encode_attempt};
use crate::entropy::Entropy;
use crate::error::{Error, Result, format_error_chain};
use crate::policy::{AttemptResult, Outcome, RoutingRules};
use crate::store::{Bytes, LaneId, PendingDelivery};

#[derive(Debug, PartialEq)]
pub(crate) struct AttemptInput {
    pub(crate) pending: PendingDelivery,
    pub(crate) config: Bytes,
    /// The lane epoch at which `config` was read.
    pub(crate) epoch: u64,
    pub(crate) number: u32,
    /// Whether the previous delivery was [hidden](Outcome::Hidden), and that is not recorded yet.
    pub(crate) follows_hidden: bool,
}

pub(crate) struct FinishedAttempt {
    pub(crate) result: AttemptResult,
    /// The encoded attempt for the delivery log, or `None` if no request was made.
    pub(crate) log_entry: Option<Bytes>,
}

pub(crate) struct AttemptRunner {
    pub(crate) sender: Arc<AttemptSender>,
    pub(crate) rules: Arc<RoutingRules>,
    pub(crate) entropy: Arc<Entropy>,
}

impl AttemptRunner {
    /// `cached_target` is reused while `input.config` is unchanged, which avoids decrypting secrets for each attempt.
    pub(crate) async fn run_attempt(
        &self,
        input: AttemptInput,
        lane_id: &LaneId,
        cached_target: &mut Option<Target>,
    ) -> FinishedAttempt {
        let (position, event_id, epoch) = (input.pending.delivery.position, input.pending.event.id, input.epoch);
        let span = tracing::debug_span!("attempt", org = %lane_id.org, endpoint = %lane_id.endpoint, event = %event_id, delivery = position, number = input.number);
        let mut log_entry = None;
        let check_and_send = async {
            let target = match cached_target {
                Some(target) if target.config == input.config => target,
                _ => cached_target.insert(self.sender.open_target(lane_id, &input.config)?),
            };
            let event = PreparedEvent::decode(input.pending.event)?;
            let candidate = event.to_candidate(&lane_id.org, lane_id.endpoint, &target.spec);
            if self.rules.find_hidden_reason(&candidate).map_err(Error::from_local_failure)?.is_some() {
                return Ok(Outcome::Hidden);
            } else if input.follows_hidden {
                return Ok(Outcome::Deferred);
            }
            let SentAttempt { attempt, outcome } =
                self.sender.send_request(target, &event, input.pending.delivery, input.number).await?;
            tracing::debug!(status = attempt.status_code, error = attempt.error, "the attempt ended");
            log_entry = Some(encode_attempt(&attempt)?);
            Result::Ok(outcome)
        };
        let outcome = check_and_send.instrument(span).await.unwrap_or_else(|error: Error| {
            tracing::error!(endpoint = %lane_id.endpoint, error = format_error_chain(&error), "an attempt failed locally");
            Outcome::LocalError
        });
        let ended_at = Micros::from(self.sender.clock.now());
        self.sender.metrics.count_attempt(outcome, ended_at.duration_since(event_id.get_timestamp()));
        let jitter_factor = self.entropy.with_rng(|rng| rng.random_range(-1.0..=1.0));
        let result = AttemptResult { position, event_id, epoch, ended_at, outcome, jitter_factor };
        FinishedAttempt { result, log_entry }
    }
}
