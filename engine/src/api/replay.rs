//! Queues a time range of the feed for an endpoint again.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::deliveries::ENDPOINT_DISABLED_ERROR;
use super::idempotency::WriteResponse;
use super::{FeedFilter, Org};
use crate::encoding::PreparedEvent;
use crate::error::{Error, Resource, Result};
use crate::model::{Cursor, DeliveryStatus, EndpointId, ManagementCall};
use crate::publish::Route;
use crate::store::{Budget, FeedQuery, Micros};

const EVENTS_PER_PAGE: usize = 2000;
/// Bounds the work of a call whose filter matches few events.
const MAX_PAGES: usize = 100;

/// Which events to replay.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Replay {
    /// Events created at or after this time.
    pub since: Timestamp,
    /// Only events created before this time.
    pub until: Option<Timestamp>,
    /// Only events whose latest delivery to the endpoint is exhausted.
    pub only_failed: bool,
    /// The `next_cursor` of the previous call.
    pub cursor: Option<Cursor>,
}

impl Replay {
    /// Selects every event created at or after `since`.
    pub fn since(since: Timestamp) -> Self {
        Self { since, until: None, only_failed: false, cursor: None }
    }

    define_setters!(until: Timestamp, cursor: Option<Cursor>);

    /// Selects only events whose latest delivery is exhausted.
    #[must_use]
    pub fn only_failed(self) -> Self {
        Self { only_failed: true, ..self }
    }
}

/// The result of a replay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Replayed {
    /// The number of deliveries that were queued.
    pub queued: u64,
    /// The cursor for the next call, if there may be more events.
    pub next_cursor: Option<Cursor>,
}

impl WriteResponse for Replayed {
    fn apply_positions(self, queued: Range<u64>) -> Result<Self> {
        Ok(Self { queued: queued.end - queued.start, ..self })
    }
}

/// The events that one replay call queues.
struct Selection {
    feed_positions: Vec<u64>,
    next_cursor: Option<Cursor>,
}

impl Org {
    /// Queues up to 10,000 of the feed's events for an endpoint, in order, using its current routing rules. An event
    /// that was queued for it before keeps its sequence number.
    ///
    /// # Errors
    /// [`Error::Invalid`] if `until` is before `since`, or [`Error::Conflict`] if the endpoint is disabled.
    pub async fn replay(&self, endpoint: EndpointId, replay: Replay) -> Result<Replayed> {
        let _call = self.admit_call()?;
        let scope = self.create_scope(ManagementCall::Replay, &(endpoint, &replay))?;
        let write = || async {
            if replay.until.is_some_and(|until| until < replay.since) {
                return Err(Error::invalid("until", "is before since"));
            }
            let row = self.read_endpoint_row(endpoint).await?.row;
            if !row.lane.is_open() {
                return Err(ENDPOINT_DISABLED_ERROR);
            }
            let Selection { feed_positions, next_cursor } = self.select_events(&Route::new(&row)?, &replay).await?;
            self.requeue_events(endpoint, feed_positions, Replayed { queued: 0, next_cursor }, scope).await
        };
        scope.run_write(write).await
    }

    async fn select_events(&self, route: &Route, replay: &Replay) -> Result<Selection> {
        let created = replay.since.into()..replay.until.map_or(Micros::MAX, Micros::from);
        let budget = Budget { items: EVENTS_PER_PAGE, bytes: usize::MAX };
        let unfiltered = FeedFilter::default().cursor(replay.cursor).into_query()?;
        let mut query = FeedQuery { created, with_data: false, budget, ..unfiltered };
        let (mut selected, limit) = (Vec::new(), self.node.settings.limits.replay_events);
        for _ in 0..MAX_PAGES.max(limit.div_ceil(EVENTS_PER_PAGE)) {
            let page = self.call_store(|| self.node.store.read_feed(&self.id, &query)).await?;
            let mut routed = Vec::new();
            for stored in page.events {
                let event = PreparedEvent::decode(stored.row)?;
                if route.find_withheld_reason(&self.id, &event, &self.node.events.rules).is_none() {
                    routed.push(stored.position);
                }
            }
            selected.extend(if replay.only_failed { self.filter_exhausted(route.id, &routed).await? } else { routed });
            if selected.len() > limit {
                selected.truncate(limit);
                return Ok(Selection { next_cursor: selected.last().copied().map(Cursor), feed_positions: selected });
            }
            if !page.has_more {
                return Ok(Selection { feed_positions: selected, next_cursor: None });
            }
            query.after = page.next;
        }
        Ok(Selection { feed_positions: selected, next_cursor: Some(Cursor(query.after)) })
    }

    /// Returns the feed `positions` whose latest delivery to `endpoint` is exhausted.
    async fn filter_exhausted(&self, endpoint: EndpointId, positions: &[u64]) -> Result<Vec<u64>> {
        let lane_id = self.get_lane_id(endpoint);
        let page = self.call_store(|| self.node.store.find_deliveries(&lane_id, positions)).await?;
        let mut rows = page.ok_or(Error::NotFound(Resource::Endpoint))?.rows;
        rows.sort_by_key(|row| row.delivery.position);
        let mut latest: BTreeMap<_, _> = rows.iter().map(|row| (row.delivery.event_position, row.status)).collect();
        latest.retain(|_, status| *status == DeliveryStatus::Exhausted);
        Ok(latest.into_keys().collect())
    }
}
