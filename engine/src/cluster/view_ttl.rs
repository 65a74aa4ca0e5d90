//! The TTL of a view: how long a node may start attempts on the endpoint state that it has read.
//!
//! A change must apply on every node within a second of the call's return, so a view expires [`DEFAULT_VIEW_TTL`] after
//! it was requested. If the store's latency is higher than that, no view would ever be usable. The node then announces
//! a longer TTL in the registry, and uses it only once that write is acknowledged. A management call reads the registry
//! after its commit and sleeps for the difference before it returns, which keeps the one-second bound.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::registry_entries::NODE_TTL;

pub(crate) const DEFAULT_VIEW_TTL: Duration = Duration::from_millis(900);
/// A store call that takes this long counts as slow.
pub(super) const SLOW_CALL_LATENCY: Duration = Duration::from_millis(600);
/// How long a longer TTL stays announced after the last slow read. It exceeds every TTL, as a call lasts 10 s at most.
const ANNOUNCEMENT_DURATION: Duration = Duration::from_secs(30);

pub(crate) struct ViewFreshness {
    state: Mutex<State>,
    heartbeat_requested: Arc<Notify>,
}

#[derive(Default)]
struct State {
    was_last_read_slow: bool,
    /// The TTL that slow reads need, and when the last of them ended.
    required: Option<(Duration, Instant)>,
    announced: Option<Announcement>,
}

#[derive(Clone, Copy)]
struct Announcement {
    ttl: Duration,
    acknowledged_at: Instant,
    /// The earliest time at which other nodes may consider the entry expired.
    expires_at: Instant,
}

impl ViewFreshness {
    pub(crate) fn new(heartbeat_requested: Arc<Notify>) -> Self {
        Self { state: Mutex::default(), heartbeat_requested }
    }

    /// Records the latency of a lane read that was sent at `sent_at`, and returns the time at which its views expire.
    pub(crate) fn observe_read(&self, sent_at: Instant, now: Instant) -> Instant {
        let (mut state, latency, default_expiry) = (self.state.lock(), now - sent_at, sent_at + DEFAULT_VIEW_TTL);
        let was_last_read_slow = std::mem::replace(&mut state.was_last_read_slow, latency >= SLOW_CALL_LATENCY);
        // A single slow read is retried. Only a second consecutive one justifies delaying management calls.
        if latency < SLOW_CALL_LATENCY || (!was_last_read_slow && state.required.is_none()) {
            return default_expiry;
        }
        let previous_ttl = state.required.map(|(ttl, _)| ttl).unwrap_or_default();
        let ttl = Duration::from_secs((latency * 2).as_secs() + 1).max(previous_ttl);
        state.required = Some((ttl, now));
        if ttl > previous_ttl {
            self.heartbeat_requested.notify_one();
        }
        let announced = state.announced.filter(|announced| announced.acknowledged_at <= sent_at);
        let announced_expiry = announced.map(|announced| (sent_at + announced.ttl).min(announced.expires_at));
        announced_expiry.unwrap_or(default_expiry).max(default_expiry)
    }

    /// Returns the TTL that the next heartbeat must announce.
    pub(super) fn get_required_ttl(&self, now: Instant) -> Duration {
        let mut state = self.state.lock();
        if state.required.take_if(|(_, last_slow_at)| *last_slow_at + ANNOUNCEMENT_DURATION <= now).is_some() {
            state.announced = None;
        }
        state.required.map_or(DEFAULT_VIEW_TTL, |(ttl, _)| ttl)
    }

    /// Records that the store has acknowledged a heartbeat with `ttl` that was sent at `sent_at`.
    pub(super) fn confirm_announcement(&self, ttl: Duration, sent_at: Instant, now: Instant) {
        let announced = &mut self.state.lock().announced;
        let continued = announced.filter(|previous| previous.ttl == ttl && now < previous.expires_at);
        let acknowledged_at = continued.map_or(now, |previous| previous.acknowledged_at);
        *announced = Some(Announcement { ttl, acknowledged_at, expires_at: sent_at + NODE_TTL });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_longer_ttl_applies_only_to_reads_that_begin_while_it_is_announced() {
        let (freshness, start) = (ViewFreshness::new(Arc::default()), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let get_ttl = |sent_at| freshness.observe_read(at(sent_at), at(sent_at + 2)) - at(sent_at);

        assert_eq!((get_ttl(0), freshness.get_required_ttl(at(2))), (DEFAULT_VIEW_TTL, DEFAULT_VIEW_TTL));
        assert_eq!((get_ttl(2), freshness.get_required_ttl(at(4)).as_secs()), (DEFAULT_VIEW_TTL, 5));
        freshness.confirm_announcement(Duration::from_secs(5), at(4), at(6));
        assert_eq!([get_ttl(5), get_ttl(7)], [DEFAULT_VIEW_TTL, Duration::from_secs(5)]);
        assert_eq!(get_ttl(61).as_secs(), 3, "the node's entry expires at 64 s");

        assert_eq!(freshness.get_required_ttl(at(93)), DEFAULT_VIEW_TTL);
        assert_eq!(get_ttl(93), DEFAULT_VIEW_TTL);
    }
}
