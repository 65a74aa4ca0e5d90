//! Reports an event's deliveries to each endpoint, or the reason that it has none.

use serde::Serialize;

use super::Org;
use super::deliveries::decode_delivery;
use crate::encoding::{EndpointConfig, PreparedEvent};
use crate::error::Result;
use crate::model::{Delivery, EndpointId, EventId};
use crate::policy::Withheld;
use crate::publish::Route;
use crate::store::LogPage;

/// The deliveries of one event to one endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "json-schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct EventDeliveries {
    /// The endpoint.
    #[serde(rename = "webhook_id")]
    pub endpoint_id: EndpointId,
    /// The deliveries of the event, oldest first.
    pub deliveries: Vec<Delivery>,
    /// The rule that currently withholds the event from the endpoint, or else why the event was never queued for it.
    pub withheld: Option<Withheld>,
}

impl Org {
    /// Returns for each endpoint, oldest first, its deliveries of event `id` or the reason that it has none.
    pub async fn event_deliveries(&self, id: EventId) -> Result<Vec<EventDeliveries>> {
        let _call = self.admit_call()?;
        let stored = self.read_stored_event(id).await?;
        let (event, positions, mut reports) = (PreparedEvent::decode(stored.row)?, [stored.position], Vec::new());
        for row in self.read_endpoint_set().await?.endpoints {
            let lane_id = self.get_lane_id(row.id);
            let log = self.call_store(|| self.node.store.find_deliveries(&lane_id, &positions)).await?;
            let Some(LogPage { lane, mut rows, .. }) = log else { continue };
            rows.sort_by_key(|row| row.delivery.position);
            let config = EndpointConfig::decode(&row.config)?;
            let predates_endpoint = stored.published_at < config.created_at;
            let unqueued_reason = if predates_endpoint { Withheld::CreatedLater } else { Withheld::NotQueued };
            let withheld = Route::new(&row)?.find_withheld_reason(&self.id, &event, &self.node.events.rules);
            let withheld = withheld.or(rows.is_empty().then_some(unqueued_reason));
            let deliveries = rows.into_iter().map(|row| decode_delivery(row, &lane)).collect::<Result<_>>()?;
            reports.push((config.ordinal, EventDeliveries { endpoint_id: row.id, deliveries, withheld }));
        }
        reports.sort_by_key(|(ordinal, _)| *ordinal);
        Ok(reports.into_iter().map(|(_, deliveries)| deliveries).collect())
    }
}
