//! The engine's metrics, through the `metrics` facade. No label names an endpoint or an organisation.
//!
//! Each is registered when the engine starts, with the recorder that is installed at that time.

use std::time::Duration;

use metrics::{Counter, Gauge, Histogram};

use crate::policy::Outcome;

pub(crate) struct AttemptMetrics {
    /// By `outcome` label: `succeeded`, `refused`, `unanswered` and `own_fault`.
    attempts: [Counter; 4],
    pub(crate) duration: Histogram,
    lag: Histogram,
}

/// The gauges that describe the store, and its count of rewinds.
pub(crate) struct StoreGauges {
    store_up: Gauge,
    store_latency: Gauge,
    pub(crate) rewinds: Counter,
    pub(crate) backlog: Gauge,
    pub(crate) oldest_due_age: Gauge,
    pub(crate) outbox_lag: Gauge,
    pub(crate) failing: Gauge,
    /// By `reason` label: `manual`, `failures` and `gone`.
    pub(crate) stopped: [Gauge; 3],
}

macro_rules! register_metric {
    ($describe:ident, $create:ident, $name:literal, $help:literal $(, $label:literal => $value:expr)?) => {{
        metrics::$describe!($name, $help);
        metrics::$create!($name $(, $label => $value)?)
    }};
}

pub(crate) fn register_published_counter() -> Counter {
    register_metric!(describe_counter, counter, "hookwright_published_events_total", "Events that this node stored.")
}

impl AttemptMetrics {
    pub(crate) fn register() -> Self {
        Self {
            attempts: ["succeeded", "refused", "unanswered", "own_fault"].map(|outcome| {
                register_metric!(describe_counter, counter, "hookwright_attempts_total", "This node's attempts.", "outcome" => outcome)
            }),
            duration: register_metric!(describe_histogram, histogram, "hookwright_attempt_duration_seconds", "The duration of attempts."),
            lag: register_metric!(describe_histogram, histogram, "hookwright_delivery_lag_seconds", "The time from publishing to successful delivery."),
        }
    }

    /// Counts an attempt that ended `lag` after its event was published.
    pub(crate) fn count_attempt(&self, outcome: Outcome, lag: Duration) {
        let [succeeded, rejected, no_response, local_error] = &self.attempts;
        match outcome {
            Outcome::Response { status: 200..300, .. } => {
                succeeded.increment(1);
                self.lag.record(lag);
            }
            Outcome::Response { .. } => rejected.increment(1),
            Outcome::NoResponse => no_response.increment(1),
            Outcome::LocalError => local_error.increment(1),
            Outcome::Hidden | Outcome::Deferred => {}
        }
    }
}

impl StoreGauges {
    pub(crate) fn register() -> Self {
        Self {
            store_up: register_metric!(describe_gauge, gauge, "hookwright_store_up", "1 if this node's last probe could write to the store, else 0."),
            store_latency: register_metric!(describe_gauge, gauge, "hookwright_store_latency_seconds", "The latency of this node's last probe."),
            rewinds: register_metric!(describe_counter, counter, "hookwright_store_rewinds_total", "Rewinds of the store that this node fenced."),
            backlog: register_metric!(describe_gauge, gauge, "hookwright_backlog_deliveries", "Unfinished deliveries."),
            oldest_due_age: register_metric!(describe_gauge, gauge, "hookwright_oldest_due_age_seconds", "The longest time that a due delivery has waited to be claimed."),
            outbox_lag: register_metric!(describe_gauge, gauge, "hookwright_outbox_lag_seconds", "The age of the outbox's first event."),
            failing: register_metric!(describe_gauge, gauge, "hookwright_failing_endpoints", "Active endpoints whose last attempt failed."),
            stopped: ["manual", "failures", "gone"].map(|reason| {
                register_metric!(describe_gauge, gauge, "hookwright_stopped_endpoints", "Paused and disabled endpoints.", "reason" => reason)
            }),
        }
    }

    pub(crate) fn set_store_up(&self, latency: Duration) {
        self.store_up.set(1);
        self.store_latency.set(latency);
    }

    pub(crate) fn set_store_down(&self) {
        self.store_up.set(0);
        self.store_latency.set(f64::NAN);
        self.clear_stats();
    }

    /// Sets the gauges that are read from the store to NaN, so that a stale value can't be mistaken for a current one.
    pub(crate) fn clear_stats(&self) {
        let gauges = [&self.backlog, &self.oldest_due_age, &self.outbox_lag, &self.failing].into_iter();
        gauges.chain(&self.stopped).for_each(|gauge| gauge.set(f64::NAN));
    }
}
