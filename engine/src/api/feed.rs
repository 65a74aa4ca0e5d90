//! Reads an organisation's event feed.

use jiff::Timestamp;

use super::Org;
use crate::encoding::PreparedEvent;
use crate::error::{Error, Resource, Result};
use crate::model::{Cursor, Event, EventId, Mask, Object, Page, resolve_page_size};
use crate::store::{Budget, FeedQuery, Micros, StoredEvent};

/// Bounds on the work and the memory of one page.
const MAX_PAGE_BYTES: usize = 8 << 20;
pub(super) const MAX_SCANNED_ROWS: usize = 10_000;

/// Selects a page of the feed. The default is its first 50 events.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FeedFilter {
    /// Only events whose type matches this mask.
    pub mask: Mask,
    /// Only events created at or after this time. It can miss a backdated event, which the cursor can't.
    pub created_since: Option<Timestamp>,
    /// Only events about this kind of object.
    pub object_kind: Option<String>,
    /// Only events about an object with this id.
    pub object_id: Option<String>,
    /// The page size, from 1 to 200.
    pub limit: Option<usize>,
    /// The `next_cursor` of the previous page.
    pub cursor: Option<Cursor>,
}

impl FeedFilter {
    define_setters!(mask: Mask, created_since: Timestamp, limit: usize, cursor: Option<Cursor>);

    /// Sets `object_kind` and `object_id`.
    #[must_use]
    pub fn object(self, object: impl Into<Object>) -> Self {
        let Object { kind, id } = object.into();
        Self { object_kind: Some(kind), object_id: Some(id), ..self }
    }

    pub(super) fn into_query(self) -> Result<FeedQuery> {
        Ok(FeedQuery {
            after: self.cursor.map_or(0, |cursor| cursor.0),
            mask: self.mask,
            created: self.created_since.map_or(Micros::MIN, Micros::from)..Micros::MAX,
            object_kind: self.object_kind,
            object_id: self.object_id,
            with_data: true,
            budget: Budget { items: resolve_page_size(self.limit)?, bytes: MAX_PAGE_BYTES },
            scan_limit: MAX_SCANNED_ROWS,
        })
    }
}

impl Org {
    /// Returns a page of the organisation's events in publication order, whether or not any endpoint received them.
    /// Following `next_cursor` never skips an event.
    ///
    /// # Errors
    /// [`Error::Invalid`] if `filter.limit` is out of range.
    pub async fn feed(&self, filter: FeedFilter) -> Result<Page<Event>> {
        let _call = self.admit_call()?;
        let query = filter.into_query()?;
        if self.is_being_erased().await? {
            return Ok(Page { data: Vec::new(), next_cursor: Some(Cursor(query.after)), has_more: false });
        }
        let page = self.call_store(|| self.node.store.read_feed(&self.id, &query)).await?;
        let data = page.events.into_iter().map(|stored| PreparedEvent::decode(stored.row)?.to_event(&self.id));
        Ok(Page { data: data.collect::<Result<_>>()?, next_cursor: Some(Cursor(page.next)), has_more: page.has_more })
    }

    /// Returns one event of the feed.
    ///
    /// # Errors
    /// [`Error::NotFound`], also after the event has been pruned.
    pub async fn event(&self, id: EventId) -> Result<Event> {
        let _call = self.admit_call()?;
        PreparedEvent::decode(self.read_stored_event(id).await?.row)?.to_event(&self.id)
    }

    pub(super) async fn read_stored_event(&self, id: EventId) -> Result<StoredEvent> {
        let read = self.call_store(|| self.node.store.get_event(&self.id, id));
        let event = if self.is_being_erased().await? { None } else { read.await? };
        event.ok_or(Error::NotFound(Resource::Event))
    }
}
