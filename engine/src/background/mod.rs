//! The engine's background tasks: relaying the outbox, and pruning.

mod backoff;
mod event_publisher;
mod notices;
mod pruner;
mod relay;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use event_publisher::EventPublisher;
pub(crate) use notices::Consumers;
use notices::Hooks;
pub(crate) use pruner::Pruner;
use relay::{Consumer, Relay};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result, format_error_chain};
use crate::store::Topic;

/// Used if events can be inserted into the outbox without an engine, as by SQL publishing.
const EXTERNAL_POLL_INTERVAL: Duration = Duration::from_millis(50);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct BackgroundTasks {
    /// Notified when this node has stored a notice in the outbox.
    notice_stored: Arc<Notify>,
    pub(crate) pruner: Pruner,
    /// Starts the next pruning pass immediately.
    pub(crate) prune_requested: Notify,
    event_relay: Relay<EventPublisher>,
    hook_relays: Vec<Relay<Hooks>>,
    stopping: CancellationToken,
}

impl BackgroundTasks {
    pub(crate) fn new(pruner: Pruner, publisher: EventPublisher, hooks: Consumers, notice_stored: Arc<Notify>) -> Self {
        let Pruner { store, clock, .. } = &pruner;
        let hook_relays = hooks.0.into_iter().map(|(id, hooks)| Relay::new(store, clock, id.get_topic(), hooks));
        Self {
            event_relay: Relay::new(store, clock, Topic::Events, publisher),
            hook_relays: hook_relays.collect(),
            stopping: CancellationToken::new(),
            pruner,
            prune_requested: Notify::new(),
            notice_stored,
        }
    }

    /// Every task is cancellation-safe: the next node that runs it continues its work.
    pub(crate) fn spawn(self: &Arc<Self>) -> JoinSet<()> {
        let (mut tasks, this) = (JoinSet::new(), Arc::clone(self));
        tasks.spawn(async move {
            let is_external = || this.pruner.membership.has_external_publishers();
            let get_interval = || if is_external() { EXTERNAL_POLL_INTERVAL } else { POLL_INTERVAL };
            this.run_relay("relaying events", &this.event_relay, get_interval).await;
        });
        for index in 0..self.hook_relays.len() {
            let (this, get_interval) = (Arc::clone(self), || POLL_INTERVAL);
            tasks.spawn(async move { this.run_relay("calling a hook", &this.hook_relays[index], get_interval).await });
        }
        let this = Arc::clone(self);
        tasks.spawn(async move { _ = this.stopping.run_until_cancelled(this.run_pruner()).await });
        tasks
    }

    /// Stops the tasks. A relay first finishes and deletes the rows that it is consuming.
    pub(crate) fn stop(&self) {
        self.stopping.cancel();
    }

    async fn run_relay<C: Consumer>(&self, task_name: &str, relay: &Relay<C>, get_interval: impl Fn() -> Duration) {
        while !self.stopping.is_cancelled() {
            let notice_stored = self.notice_stored.notified();
            let result = relay.drain(&self.stopping).await;
            let wait = async {
                back_off_on_failure(task_name, result).await;
                _ = timeout(get_interval(), notice_stored).await;
            };
            self.stopping.run_until_cancelled(wait).await;
        }
    }

    async fn run_pruner(&self) {
        loop {
            let next_pass = sleep(pruner::get_pass_interval(self.pruner.configured_retention));
            if back_off_on_failure("pruning", self.pruner.run_pass().await).await {
                tokio::select! { biased; () = next_pass => {}, () = self.prune_requested.notified() => {} }
            }
        }
    }

    /// Drains every relay, and returns the number of rows that they deleted.
    #[cfg(feature = "test-kit")]
    pub(crate) async fn drain_relays(&self) -> Result<usize> {
        let mut row_count = 0;
        for relay in &self.hook_relays {
            row_count += relay.drain(&self.stopping).await?;
        }
        Ok(row_count + self.event_relay.drain(&self.stopping).await?)
    }
}

/// Logs a failure and sleeps after it. Returns whether `result` is a success.
async fn back_off_on_failure<T>(task_name: &str, result: Result<T>) -> bool {
    let Err(error) = result else { return true };
    tracing::warn!(error = format_error_chain(&error), "{task_name} failed");
    sleep(if matches!(error, Error::Unavailable(_)) { RETRY_INTERVAL } else { 60 * RETRY_INTERVAL }).await;
    false
}
