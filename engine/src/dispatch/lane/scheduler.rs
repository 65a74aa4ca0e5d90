//! Decides what a lane does next. One attempt and one store call can be in flight at a time. An attempt starts only if
//! - the lease outlasts its timeout,
//! - the view of the endpoint is fresh,
//! - no unrecorded attempt has failed, and fewer than `max_unrecorded` attempts are unrecorded.

use std::time::Duration;

use tokio::time::Instant;

use super::{lease::LeasePhase, prefetch_buffer::BufferEntry, state::LaneState};
use crate::delivery::{AttemptInput, FinishedAttempt};
use crate::limits::byte_quota::QuotaPermit;
use crate::policy::Outcome;
use crate::settings::DeliverySettings;
use crate::store::{LaneRead, LeaseChange};

/// The limits on each lane that depend on the node's current load.
#[derive(Clone, Copy)]
pub(crate) struct LaneLimits {
    /// How long an empty lane stays leased.
    pub(crate) idle_timeout: Duration,
    /// How long any lane stays leased.
    pub(crate) time_slice: Option<Duration>,
    pub(crate) buffer_bytes: usize,
}

#[derive(Debug, PartialEq)]
pub(super) enum SendAction {
    StartAttempt(AttemptInput),
    AcquireMemory { position: u64, byte_count: usize, is_responsive: bool },
    AcquireSocket { is_responsive: bool },
    WaitForStore,
    WaitForWork,
    Exit,
}

#[derive(Debug, PartialEq)]
pub(super) enum StoreAction {
    Read(LaneRead),
    Checkpoint(LeaseChange),
    WaitUntil(Option<Instant>),
    Exit,
}

enum SendPhase {
    Idle,
    /// An attempt has its socket, and needs a fresh view or a lease renewal.
    WaitingForStore,
    InFlight {
        _memory: Option<QuotaPermit>,
    },
}

pub(crate) struct Scheduler {
    pub(crate) state: LaneState,
    send_phase: SendPhase,
    idle_since: Instant,
    /// The deadline of the last [`StoreAction::WaitUntil`].
    store_wakes_at: Option<Instant>,
}

impl Scheduler {
    pub(crate) fn new(state: LaneState) -> Self {
        Self { idle_since: state.lease.claimed_at, state, send_phase: SendPhase::Idle, store_wakes_at: None }
    }

    pub(super) fn poll_send(&mut self, now: Instant, has_socket: bool, settings: &DeliverySettings) -> SendAction {
        self.send_phase = SendPhase::Idle;
        let (is_responsive, state) = (self.state.is_responsive, &mut self.state);
        if !state.is_leased() || state.is_blocked() {
            return SendAction::Exit;
        } else if let Some(byte_count) = state.buffer.get_required_memory() {
            return SendAction::AcquireMemory { position: state.buffer.next_position, byte_count, is_responsive };
        } else if state.buffer.is_empty() || state.checkpoints.is_full(settings) {
            return SendAction::WaitForWork;
        } else if !has_socket {
            return SendAction::AcquireSocket { is_responsive };
        } else if !state.freshness.is_fresh(now) || !state.lease.outlasts_attempt(now, settings) {
            self.send_phase = SendPhase::WaitingForStore;
            return SendAction::WaitForStore;
        }
        let Some(BufferEntry { pending, memory }) = state.buffer.pop_entry() else { return SendAction::WaitForWork };
        self.send_phase = SendPhase::InFlight { _memory: memory };
        let progress = &state.lane.progress;
        let number =
            if pending.delivery.position == progress.front { progress.attempt_count.saturating_add(1) } else { 1 };
        let follows_hidden = state.checkpoints.get_last_outcome() == Some(Outcome::Hidden);
        let (config, epoch) = (state.config.clone(), state.freshness.epoch);
        SendAction::StartAttempt(AttemptInput { pending, config, epoch, number, follows_hidden })
    }

    pub(super) fn on_attempt_finished(&mut self, attempt: FinishedAttempt, now: Instant, next_tick: Instant) {
        (self.send_phase, self.idle_since) = (SendPhase::Idle, now);
        self.state.is_responsive |= attempt.log_entry.is_some();
        self.state.checkpoints.push_attempt(attempt, next_tick);
    }

    /// Whether to call `poll_store` immediately after an attempt. Otherwise a timer or `WaitForStore` does so in time.
    pub(super) fn needs_store_poll(&self, limits: LaneLimits, settings: &DeliverySettings) -> bool {
        let (state, wakes_at) = (&self.state, self.store_wakes_at);
        let may_release = limits.idle_timeout.is_zero() || limits.time_slice.is_some() || state.is_blocked();
        let wakes_too_late = state.checkpoints.due_at.is_some_and(|due_at| wakes_at.is_none_or(|at| at > due_at));
        let needs_checkpoint = wakes_too_late || state.checkpoints.is_half_full(settings);
        may_release || !state.is_leased() || needs_checkpoint || state.needs_refresh(limits.buffer_bytes)
    }

    pub(super) fn poll_store(&mut self, now: Instant, limits: LaneLimits, settings: &DeliverySettings) -> StoreAction {
        let (state, is_due) = (&mut self.state, |deadline: Option<Instant>| deadline.is_some_and(|at| at <= now));
        let is_sending = matches!(self.send_phase, SendPhase::InFlight { .. });
        let is_idle = !is_sending && !state.buffer.has_work() && !state.freshness.needs_read();
        let idle_deadline = is_idle.then(|| self.idle_since + limits.idle_timeout);
        let release_at = find_earliest([idle_deadline, limits.time_slice.map(|slice| state.lease.claimed_at + slice)]);
        if state.is_blocked() || is_due(release_at) {
            state.lease.advance_to(LeasePhase::Releasing);
        }
        match state.lease.get_phase() {
            LeasePhase::Held => {}
            LeasePhase::Releasing if is_sending => return StoreAction::WaitUntil(None),
            LeasePhase::Releasing => return StoreAction::Checkpoint(LeaseChange::Release),
            LeasePhase::Ended | LeasePhase::Rewound => return StoreAction::Exit,
        }

        let renew_at = (!is_idle).then(|| state.lease.get_renewal_time(settings));
        let needs_view = matches!(self.send_phase, SendPhase::WaitingForStore) && !state.freshness.is_fresh(now);
        // If only the view delays an attempt, the read goes first: on a slow store, renewals could starve it.
        if is_due(renew_at) && !(needs_view && state.lease.outlasts_attempt(now, settings)) {
            StoreAction::Checkpoint(LeaseChange::Extend(settings.lease))
        } else if is_due(state.checkpoints.due_at) || state.checkpoints.is_half_full(settings) {
            StoreAction::Checkpoint(LeaseChange::Keep)
        } else if needs_view || state.freshness.needs_read() || state.buffer.needs_refill(limits.buffer_bytes) {
            state.freshness.start_read();
            let (from, budget) = (state.buffer.get_end_position(), state.buffer.get_read_budget(limits.buffer_bytes));
            StoreAction::Read(LaneRead { lane: state.lease.granted.lane.clone(), from, budget })
        } else {
            self.store_wakes_at = find_earliest([release_at, renew_at, state.checkpoints.due_at]);
            StoreAction::WaitUntil(self.store_wakes_at)
        }
    }
}

fn find_earliest<const N: usize>(deadlines: [Option<Instant>; N]) -> Option<Instant> {
    deadlines.into_iter().flatten().min()
}
