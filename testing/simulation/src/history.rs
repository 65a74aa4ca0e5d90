//! What the clients, the receivers and the host's notice hook observed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use hookwright::{Cursor, EndpointId, EventId, Mask, Notice, store::Micros};

use crate::store_history::StoreHistory;
use crate::time::SimTime;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct History {
    /// An endpoint's URL contains its index.
    pub(crate) endpoints: Vec<Endpoint>,
    pub(crate) publishes: Vec<Publish>,
    /// An event's object id is its index.
    pub(crate) events: Vec<Event>,
    pub(crate) notices: Vec<Notice>,
    /// The events that the poller read from organisation 0's feed.
    pub(crate) polled_ids: Vec<EventId>,
    pub(crate) cursor: Option<Cursor>,
    pub(crate) rewind: Option<Rewind>,
    pub(crate) counters: BTreeMap<&'static str, u64>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Endpoint {
    pub(crate) org: u32,
    pub(crate) mask: Mask,
    /// `None` until the creation is acknowledged.
    pub(crate) id: Option<EndpointId>,
    pub(crate) calls: Vec<Call>,
    /// Ordered by `started`.
    pub(crate) attempts: Vec<Attempt>,
}

/// A management call.
#[derive(Debug, PartialEq)]
pub(crate) struct Call {
    pub(crate) operation: Operation,
    pub(crate) process_id: u64,
    pub(crate) started: SimTime,
    /// [`SimTime::NEVER`] if the result is indeterminate: the call may still take effect.
    pub(crate) ended: SimTime,
    pub(crate) succeeded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    /// Creates the endpoint with the admin role.
    Create,
    SetMemberRole,
    SetAdminRole,
    Pause,
    Resume,
    Skip(u64),
    Redeliver(u64),
    Replay,
    ChangeUrl,
    RotateSecret,
    RetryNow,
    Delete,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Publish {
    pub(crate) org: u32,
    pub(crate) events: Range<usize>,
    pub(crate) started: SimTime,
    pub(crate) acknowledged: SimTime,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Event {
    pub(crate) org: u32,
    pub(crate) kind: &'static str,
    pub(crate) admin_only: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Attempt {
    pub(crate) process_id: u64,
    pub(crate) position: u64,
    pub(crate) number: usize,
    pub(crate) sequence: u64,
    pub(crate) event_id: EventId,
    /// The index in [`History::events`], or `None` if the engine published the event.
    pub(crate) event_index: Option<usize>,
    pub(crate) started: SimTime,
    pub(crate) ended: SimTime,
    /// The HTTP status, if a response reached the node.
    pub(crate) status: Option<u16>,
    /// The elapsed time at which the response's `Retry-After` ends.
    pub(crate) not_before: Duration,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Rewind {
    /// From the backup to its restore.
    pub(crate) lost_interval: Range<SimTime>,
    /// The store's history up to the restore.
    pub(crate) store_before: StoreHistory,
    /// When the first fence reached the store, by the store's clock.
    pub(crate) fenced_at: Option<Micros>,
}

impl History {
    /// Marks the calls that overlap the rewind's lost interval as indeterminate.
    pub(crate) fn mark_lost_calls(&mut self) {
        let Some(Rewind { lost_interval: Range { start, end }, .. }) = self.rewind else { return };
        for publish in self.publishes.iter_mut().filter(|call| call.started < end && start < call.acknowledged) {
            publish.acknowledged = SimTime::NEVER;
        }
        let calls = self.endpoints.iter_mut().flat_map(|endpoint| &mut endpoint.calls);
        for call in calls.filter(|call| call.started < end && start < call.ended) {
            (call.succeeded, call.ended) = (false, SimTime::NEVER);
        }
    }
}

impl Attempt {
    pub(crate) fn is_success(&self) -> bool {
        matches!(self.status, Some(200..300))
    }

    /// A unique response body, which identifies the attempt in the delivery log.
    pub(crate) fn format_response_body(&self) -> String {
        format!("<{}>", self.started.step)
    }
}

impl Endpoint {
    pub(crate) fn has_call(&self, operation: Operation) -> bool {
        self.calls.iter().any(|call| call.operation == operation)
    }

    /// Whether a call whose operation matches `filter` can have taken effect between `from` and `to`.
    pub(crate) fn has_call_between(&self, filter: impl Fn(Operation) -> bool, from: SimTime, to: SimTime) -> bool {
        self.calls.iter().any(|call| filter(call.operation) && call.started <= to && call.ended >= from)
    }

    /// The successful calls of `done` that no call of `undo` can have reverted by `until`.
    pub(crate) fn find_effective_calls(&self, done: Operation, undo: Option<Operation>, until: SimTime) -> Vec<&Call> {
        let succeeded = self.calls.iter().filter(|call| call.operation == done && call.succeeded);
        succeeded.filter(|call| !self.has_call_between(|other| Some(other) == undo, call.started, until)).collect()
    }
}
