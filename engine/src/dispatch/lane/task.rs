//! The task of one leased lane. Its send loop and its store loop execute the scheduler's decisions concurrently.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::scheduler::{SendAction, StoreAction};
use super::{lease::LeasePhase, state::LaneState};
use crate::delivery::{FinishedAttempt, Target};
use crate::dispatch::{Dispatcher, leased_lanes::LaneHandle};
use crate::error::{Result, format_error_chain};
use crate::store::LeaseChange;
use crate::store_client::Backoff;

/// A timer that fires at most this late doesn't reduce the throughput of a rate-limited endpoint.
const TIMER_SLACK: Duration = Duration::from_millis(3);

/// Removes its lane from the registry on drop, so also after an abort or a panic.
pub(crate) struct LaneTask {
    pub(crate) dispatcher: Arc<Dispatcher>,
    pub(in crate::dispatch) handle: Arc<LaneHandle>,
    /// The store's rewind count when the lane was claimed.
    pub(crate) rewind_count: u64,
}

impl LaneTask {
    pub(crate) async fn run(self) {
        let _task_guard = self.handle.task_lock.lock().await;
        let store_loop = async {
            if let Err(error) = self.run_store_loop().await {
                let (endpoint, error) = (self.handle.lane_id.endpoint, format_error_chain(&error));
                tracing::error!(%endpoint, error, "a lane task failed, and restarts after its lease expires");
            }
            if self.handle.scheduler.lock().state.lease.get_phase() == LeasePhase::Rewound {
                self.dispatcher.lane_store.rewinds.report_rewind(self.rewind_count);
            }
            self.handle.update_state(LaneState::end_lease);
        };
        tokio::join!(biased; self.run_send_loop(), store_loop);
    }

    async fn run_send_loop(&self) {
        let (dispatcher, handle) = (&*self.dispatcher, &*self.handle);
        let (mut socket, mut cached_target, mut next_start) = (None, None, Instant::now());
        loop {
            let now = Instant::now();
            let action = handle.scheduler.lock().poll_send(now, socket.is_some(), &dispatcher.settings);
            match action {
                SendAction::StartAttempt(input) => {
                    let attempt = dispatcher.attempts.run_attempt(input, &handle.lane_id, &mut cached_target).await;
                    let requested_target = cached_target.as_ref().filter(|_| attempt.log_entry.is_some());
                    socket = None;
                    self.finish_attempt(attempt);
                    // `task_lock` stays held, so a new lease on this node can't shorten the interval.
                    if let Some(interval) = requested_target.and_then(Target::get_min_interval) {
                        next_start = if now < next_start + TIMER_SLACK { next_start } else { now } + interval;
                        sleep_until(next_start).await;
                    }
                }
                SendAction::AcquireMemory { position, byte_count, is_responsive } => {
                    socket = None;
                    let acquire = dispatcher.large_event_memory.acquire(byte_count, is_responsive);
                    if let Some(permit) = self.wait_while(acquire, |state| state.needs_memory_for(position)).await {
                        handle.update_state(|state| state.buffer.reserve_memory(position, permit));
                    }
                }
                SendAction::AcquireSocket { is_responsive } => {
                    socket = self.wait_while(dispatcher.sockets.acquire(1, is_responsive), LaneState::is_leased).await;
                }
                SendAction::WaitForStore => {
                    handle.wake_store_loop.notify_one();
                    handle.wake_send_loop.notified().await;
                }
                SendAction::WaitForWork => {
                    socket = None;
                    handle.wake_send_loop.notified().await;
                }
                SendAction::Exit => return,
            }
        }
    }

    fn finish_attempt(&self, attempt: FinishedAttempt) {
        let (dispatcher, now, mut scheduler) = (&self.dispatcher, Instant::now(), self.handle.scheduler.lock());
        scheduler.on_attempt_finished(attempt, now, dispatcher.get_next_checkpoint_tick(now));
        if scheduler.needs_store_poll(dispatcher.get_limits(), &dispatcher.settings) {
            self.handle.wake_store_loop.notify_one();
        }
    }

    /// Awaits `future`, or cancels it and returns `None` once `is_needed` is false.
    async fn wait_while<F: Future>(&self, future: F, is_needed: impl Fn(&LaneState) -> bool) -> Option<F::Output> {
        let cancelled = async {
            while is_needed(&self.handle.scheduler.lock().state) {
                self.handle.wake_send_loop.notified().await;
            }
        };
        tokio::select! { biased; output = future => Some(output), () = cancelled => None }
    }

    async fn run_store_loop(&self) -> Result<()> {
        let (dispatcher, handle) = (&*self.dispatcher, &*self.handle);
        let mut timer = pin!(sleep_until(Instant::now()));
        loop {
            let now = Instant::now();
            let action = handle.scheduler.lock().poll_store(now, dispatcher.get_limits(), &dispatcher.settings);
            match action {
                StoreAction::Read(read) => {
                    let reply = dispatcher.read_batcher.submit_item(read, None, Backoff::without_deadline()).await?;
                    handle.scheduler.lock().state.on_read_reply(reply, dispatcher.get_buffer_bytes());
                    handle.wake_send_loop.notify_one();
                }
                StoreAction::Checkpoint(change) => self.write_checkpoint(change, now).await?,
                StoreAction::WaitUntil(None) => handle.wake_store_loop.notified().await,
                StoreAction::WaitUntil(Some(deadline)) => {
                    // Waking early is harmless, and cheaper than resetting the timer to each later deadline.
                    if deadline < timer.deadline() || timer.deadline() <= now {
                        timer.as_mut().reset(deadline);
                    }
                    tokio::select! { biased; () = handle.wake_store_loop.notified() => {}, () = &mut timer => {} }
                }
                StoreAction::Exit => return Ok(()),
            }
        }
    }

    async fn write_checkpoint(&self, change: LeaseChange, requested_at: Instant) -> Result<()> {
        let (dispatcher, handle) = (&*self.dispatcher, &*self.handle);
        let checkpoint = {
            let LaneState { checkpoints, lease, lane, config, .. } = &mut handle.scheduler.lock().state;
            let planned = checkpoints.start_checkpoint(&lease.granted, lane, change, &dispatcher.settings);
            dispatcher.notices.add_outbox_rows(planned, config)?
        };
        let has_notices = !checkpoint.outbox.is_empty();
        let reply = dispatcher.checkpoint_batcher.submit_item(checkpoint, None, Backoff::without_deadline()).await?;
        handle.scheduler.lock().state.on_checkpoint_reply(reply, change, requested_at);
        handle.wake_send_loop.notify_one();
        if has_notices {
            dispatcher.notices.notice_stored.notify_waiters();
        }
        Ok(())
    }
}

impl Drop for LaneTask {
    fn drop(&mut self) {
        self.dispatcher.registry.remove_lane(&self.handle);
    }
}
