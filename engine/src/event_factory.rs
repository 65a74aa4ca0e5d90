//! Generates event ids, and converts a publisher's events to stored rows.

use std::sync::Arc;

use crate::clock::{Clock, Micros};
use crate::encoding::{PreparedEvent, encode_outbox_event};
use crate::entropy::Entropy;
use crate::error::Result;
use crate::model::{EventId, NewEvent};
use crate::policy::RoutingRules;
use crate::store::OutboxItem;

pub(crate) struct EventFactory {
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) entropy: Arc<Entropy>,
    pub(crate) rules: Arc<RoutingRules>,
    /// For events that specify none.
    pub(crate) api_version: String,
}

impl EventFactory {
    pub(crate) fn get_time(&self) -> Micros {
        self.clock.now().into()
    }

    pub(crate) fn generate_id(&self, now: Micros) -> EventId {
        EventId::generate(now, &self.entropy)
    }

    pub(crate) fn prepare_event(&self, id: EventId, event: NewEvent) -> Result<PreparedEvent> {
        PreparedEvent::new(id, self.apply_catalog(event), self.get_time(), &self.api_version)
    }

    /// Encodes an outbox row. It includes this node's defaults, so the settings of the relaying node don't matter.
    pub(crate) fn stage_event(&self, id: EventId, mut event: NewEvent, now: Micros) -> Result<OutboxItem> {
        event.api_version.get_or_insert_with(|| self.api_version.clone());
        encode_outbox_event(id, self.apply_catalog(event), now)
    }

    /// Copies the catalog's `admin_only` flag to the event, so that a later catalog change can't expose the event.
    fn apply_catalog(&self, mut event: NewEvent) -> NewEvent {
        event.audience.admin_only |= self.rules.catalog.is_admin_only(&event.kind);
        event
    }
}
