//! Everything that the store has contained. Rows are copied before each removal, so pruning and deletion hide nothing.

use std::collections::BTreeMap;
use std::ops::Range;

use futures_util::FutureExt;
use hookwright::store::{
    Budget, DeliveryQueue, EndpointRepo, EventStore, FeedQuery, Lane, LaneId, LogQuery, LogRow, Micros, StoreResult,
    StoredEvent,
};
use hookwright::{EndpointId, StopReason};
use hookwright_memory::MemoryStore;

use crate::time::SimTime;

pub(crate) const UNLIMITED: Budget = Budget { items: usize::MAX, bytes: usize::MAX };

/// Returns the result of a call to the memory store, which never suspends or fails.
pub(crate) fn unwrap_ready<T>(call: impl Future<Output = StoreResult<T>>) -> T {
    call.now_or_never().unwrap().unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FeedKey {
    pub(crate) org: u32,
    pub(crate) position: u64,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct StoreHistory {
    pub(crate) feed: BTreeMap<FeedKey, StoredEvent>,
    /// When each event was last copied. For a pruned event, that is just before its removal.
    pub(crate) last_seen: BTreeMap<FeedKey, Micros>,
    pub(crate) copied_at: Micros,
    pub(crate) lanes: BTreeMap<EndpointId, LaneHistory>,
    stops_recorded_at: SimTime,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct LaneHistory {
    pub(crate) log: BTreeMap<u64, LogRow>,
    pub(crate) stops: Vec<AutomaticStop>,
    last_stop_reason: Option<StopReason>,
}

/// An interval in which the engine had paused or disabled the endpoint.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AutomaticStop {
    pub(crate) reason: StopReason,
    pub(crate) interval: Range<SimTime>,
    /// Whether it replaced a manual pause.
    pub(crate) was_paused: bool,
}

pub(crate) struct StoredEndpoint {
    pub(crate) id: LaneId,
    pub(crate) lane: Lane,
}

pub(crate) fn list_endpoints(store: &MemoryStore, org_count: u32) -> Vec<StoredEndpoint> {
    let list_for_org = |org: u32| {
        let rows = unwrap_ready(store.get_endpoints(&org.into())).endpoints.into_iter();
        rows.map(move |row| StoredEndpoint { id: LaneId { org: org.into(), endpoint: row.id }, lane: row.lane })
    };
    (0..org_count).flat_map(list_for_org).collect()
}

impl StoreHistory {
    /// Records the stops that the previous lane write started or ended. Call it before each lane write.
    pub(crate) fn record_stops(&mut self, endpoints: &[StoredEndpoint], now: SimTime) {
        let last_write = std::mem::replace(&mut self.stops_recorded_at, now);
        for StoredEndpoint { id, lane } in endpoints {
            let LaneHistory { stops, last_stop_reason, .. } = self.lanes.entry(id.endpoint).or_default();
            let was_paused = std::mem::replace(last_stop_reason, lane.progress.stop_reason) == Some(StopReason::Manual);
            let open_stop = stops.last_mut().filter(|stop| stop.interval.end == SimTime::NEVER);
            match (open_stop, lane.progress.stop_reason.filter(|&reason| reason != StopReason::Manual)) {
                (None, Some(reason)) => {
                    stops.push(AutomaticStop { reason, interval: last_write..SimTime::NEVER, was_paused })
                }
                (Some(stop), None) => stop.interval.end = now,
                _ => {}
            }
        }
    }

    /// Returns a history with only the stops of `endpoints`, for a store whose contents are about to be replaced.
    pub(crate) fn copy_stops(&self, endpoints: &[StoredEndpoint]) -> Self {
        let lanes = self.lanes.iter().filter(|(id, _)| endpoints.iter().any(|endpoint| endpoint.id.endpoint == **id));
        let lanes = lanes.map(|(id, lane)| (*id, LaneHistory { stops: lane.stops.clone(), ..Default::default() }));
        Self { lanes: lanes.collect(), stops_recorded_at: self.stops_recorded_at, ..Self::default() }
    }

    pub(crate) fn copy_rows(&mut self, store: &MemoryStore, org_count: u32, now: Micros) {
        let whole_feed = FeedQuery::new(UNLIMITED, usize::MAX);
        self.copied_at = now;
        for org in 0..org_count {
            for event in unwrap_ready(store.read_feed(&org.into(), &whole_feed)).events {
                self.last_seen.insert(FeedKey { org, position: event.position }, now);
                self.feed.insert(FeedKey { org, position: event.position }, event);
            }
        }
        let whole_log =
            LogQuery { positions: 0..u64::MAX, status: None, limit: usize::MAX - 1, scan_limit: usize::MAX };
        for StoredEndpoint { id, .. } in list_endpoints(store, org_count) {
            let rows = unwrap_ready(store.list_deliveries(&id, &whole_log)).unwrap().rows.into_iter();
            self.lanes.entry(id.endpoint).or_default().log.extend(rows.map(|row| (row.delivery.position, row)));
        }
    }
}
