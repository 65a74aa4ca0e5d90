//! Queries and pages of an organisation's feed.

use std::ops::Range;
use std::sync::Arc;

use derive_new::new;

use super::{Budget, EventRow, StoreResult, StoredEvent};
use crate::clock::Micros;
use crate::model::Mask;

/// Selects a page of the feed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct FeedQuery {
    /// Only positions above this one.
    pub after: u64,
    /// Only event types that match.
    pub mask: Mask,
    /// Only events whose `created_at` is in this range.
    pub created: Range<Micros>,
    /// Only events about this kind of object.
    pub object_kind: Option<String>,
    /// Only events about an object with this id.
    pub object_id: Option<String>,
    /// If false, the store may leave [`EventRow::data`] empty.
    pub with_data: bool,
    pub budget: Budget,
    /// The store may stop after examining this many rows.
    pub scan_limit: usize,
}

impl FeedQuery {
    /// Creates a query for the first page of all events, with their data.
    pub fn new(budget: Budget, scan_limit: usize) -> Self {
        let (mask, created) = (Mask::ALL, Micros::MIN..Micros::MAX);
        Self { after: 0, mask, created, object_kind: None, object_id: None, with_data: true, budget, scan_limit }
    }

    /// Whether `event` passes the filters on type, time and object.
    pub fn matches(&self, event: &EventRow) -> bool {
        self.mask.matches(&event.kind)
            && self.created.contains(&event.created_at)
            && self.object_kind.as_ref().is_none_or(|kind| *kind == event.object.kind)
            && self.object_id.as_ref().is_none_or(|id| *id == event.object.id)
    }
}

/// A page of the feed.
#[derive(Clone, Debug, PartialEq, Eq, new)]
#[cfg_attr(not(feature = "conformance"), non_exhaustive)]
pub struct FeedPage {
    /// Every match above [`FeedQuery::after`], up to and including `next`.
    pub events: Vec<StoredEvent>,
    /// The `after` of the next query. If `has_more` is true, it is above this query's.
    pub next: u64,
    /// Whether there may be matches above `next`.
    pub has_more: bool,
}

/// Builds a [`FeedPage`] from events in the order of their positions.
#[derive(Debug)]
pub struct FeedScan<'a> {
    query: &'a FeedQuery,
    budget: Budget,
    scanned_count: usize,
    page: FeedPage,
}

impl<'a> FeedScan<'a> {
    /// Starts an empty page for `query`.
    pub fn new(query: &'a FeedQuery) -> Self {
        Self { query, budget: query.budget, scanned_count: 0, page: FeedPage::new(Vec::new(), query.after, false) }
    }

    /// Examines the next event, and returns whether the scan continues. `metadata` may have empty `data`, and
    /// `load_event` is called only if the event is added to the page.
    pub fn add_row(
        &mut self,
        position: u64,
        published_at: Micros,
        metadata: &EventRow,
        load_event: impl FnOnce() -> StoreResult<Arc<EventRow>>,
    ) -> StoreResult<bool> {
        let is_match = self.query.matches(metadata);
        if self.scanned_count == self.query.scan_limit || (is_match && !self.budget.has_capacity()) {
            self.page.has_more = true;
            return Ok(false);
        }
        if is_match {
            let row = load_event()?;
            self.budget.take_row(if self.query.with_data { row.data.len() } else { 0 });
            self.page.events.push(StoredEvent { position, published_at, row });
        }
        self.scanned_count += 1;
        self.page.next = position;
        Ok(true)
    }

    /// Returns the page.
    pub fn into_page(self) -> FeedPage {
        self.page
    }
}
