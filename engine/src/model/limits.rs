//! Limits on the size and number of inputs.

use std::time::Duration;

use serde::Deserialize;

const MIB: usize = 1 << 20;

/// Limits on the size and number of inputs. Each field is an inclusive maximum.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// Endpoints per organisation. Default: 20.
    pub endpoints: usize,
    /// Bytes in an event's `data`. Default: 1 MiB.
    pub data_bytes: usize,
    /// Levels of nesting in an event's `data`. Default: 64.
    pub data_depth: usize,
    /// Events in a batch. Default: 1,000.
    pub batch_events: usize,
    /// Bytes of `data` in a batch. Default: 8 MiB.
    pub batch_bytes: usize,
    /// Bytes in a URL. Default: 2,048.
    pub url_bytes: usize,
    /// Items in a list field. Default: 100.
    pub list_items: usize,
    /// Events that one replay call enqueues. Default: 10,000.
    pub replay_events: usize,
    /// Bytes of events that are queued for a store write. At the limit, publish calls wait. Default: 32 MiB.
    pub queue_bytes: u32,
    /// How long an idempotency key is retained. Default: 24 h.
    #[serde(with = "humantime_serde")]
    pub idempotency_window: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            endpoints: 20,
            data_bytes: MIB,
            data_depth: 64,
            batch_events: 1000,
            batch_bytes: 8 * MIB,
            url_bytes: 2048,
            list_items: 100,
            replay_events: 10_000,
            queue_bytes: 32 << 20,
            idempotency_window: Duration::from_hours(24),
        }
    }
}
