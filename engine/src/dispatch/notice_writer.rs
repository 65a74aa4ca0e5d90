//! Encodes a checkpoint's notices as outbox rows. The rows commit with the checkpoint, so a crash loses none.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::Notify;

use super::lane::checkpoint::PlannedCheckpoint;
use crate::cluster::{ConsumerKind, ConsumerTopics};
use crate::encoding::{EndpointConfig, encode_notice};
use crate::error::Result;
use crate::event_factory::EventFactory;
use crate::model::{ENDPOINT_DISABLED, EndpointStatus, EndpointUrl, NewEvent, Notice, NoticeKind};
use crate::store::Checkpoint;

pub(crate) struct NoticeWriter {
    pub(crate) events: Arc<EventFactory>,
    pub(crate) consumers: Arc<ConsumerTopics>,
    /// Wakes this node's outbox relays.
    pub(crate) notice_stored: Arc<Notify>,
}

impl NoticeWriter {
    /// Returns the checkpoint with rows for each notice, and a `webhook.endpoint_disabled` event for each stop.
    pub(super) fn add_outbox_rows(&self, planned: PlannedCheckpoint, config: &[u8]) -> Result<Checkpoint> {
        let PlannedCheckpoint { mut checkpoint, notices } = planned;
        for kind in notices {
            let now = self.events.get_time();
            let notice = Notice {
                id: self.events.generate_id(now),
                at: now.into(),
                org_id: checkpoint.lease.lane.org.clone(),
                endpoint_id: checkpoint.lease.lane.endpoint,
                url: EndpointUrl::parse(&EndpointConfig::decode(config)?.spec.url)?.origin.to_string(),
                kind,
            };
            let rows = self.consumers.create_outbox_rows(ConsumerKind::Notices, encode_notice(notice.clone())?);
            checkpoint.outbox.extend(rows);
            if let NoticeKind::Stopped { reason } = kind {
                let (id, status) = (notice.endpoint_id.to_string(), EndpointStatus::from(Some(reason)));
                let data = json!({"webhook_id": id, "url": notice.url, "status": status, "reason": reason});
                let event = NewEvent::new(ENDPOINT_DISABLED, ("webhook", id), &data)?.admin_only();
                checkpoint.outbox.push(self.events.stage_event(notice.id, event, now)?);
            }
        }
        Ok(checkpoint)
    }
}
