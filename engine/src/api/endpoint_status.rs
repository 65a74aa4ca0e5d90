//! Pauses, resumes and tests an endpoint.

use serde_json::json;

use super::Org;
use super::idempotency::{IdempotencyScope, WriteResponse};
use crate::encoding::EndpointConfig;
use crate::error::Result;
use crate::model::{Attempt, Endpoint, EndpointId, ManagementCall, NewEvent, PING};
use crate::store::{Control, DeliveryRow, Lane, LaneAction, WriteResult};

impl Org {
    /// Stops sending to an endpoint. Events are still queued for it, and an attempt in flight is not cancelled.
    pub async fn pause_endpoint(&self, id: EndpointId) -> Result<Endpoint> {
        self.set_status(id, LaneAction::Pause, ManagementCall::PauseEndpoint).await
    }

    /// Activates a paused or disabled endpoint, resets its failure count, and sends its backlog immediately.
    pub async fn resume_endpoint(&self, id: EndpointId) -> Result<Endpoint> {
        self.set_status(id, LaneAction::Resume, ManagementCall::ResumeEndpoint).await
    }

    /// Sends a signed `webhook.ping` immediately, bypassing the queue, in any endpoint status. It changes no state, and
    /// appears in neither the feed nor the delivery log.
    ///
    /// # Errors
    /// [`NotFound`](crate::Error::NotFound). A receiver's failure is reported in the returned [`Attempt`].
    pub async fn test_endpoint(&self, id: EndpointId) -> Result<Attempt> {
        let _call = self.admit_call()?;
        let _socket = self.node.dispatcher.acquire_test_socket().await;
        let row = self.read_endpoint_row(id).await?.row;
        let target = self.node.sender.open_target(&self.get_lane_id(id), &row.config)?;
        let ping = NewEvent::new(PING, ("webhook", id.to_string()), &json!({"webhook_id": id}))?;
        let ping = self.node.events.prepare_event(self.node.events.generate_id(self.get_time()), ping)?;
        self.store_audit_entry(ManagementCall::TestEndpoint, id).await?;
        let delivery = DeliveryRow { position: 0, sequence: 0, event_position: 0 };
        Ok(self.node.sender.send_request(&target, &ping, delivery, 1).await?.attempt)
    }

    async fn set_status(&self, id: EndpointId, action: LaneAction, call: ManagementCall) -> Result<Endpoint> {
        let _call = self.admit_call()?;
        let scope = self.create_unkeyed_scope(call);
        let write = || async {
            let row = self.read_endpoint_row(id).await?.row;
            let config = EndpointConfig::decode(&row.config)?;
            let to_endpoint = |lane: Lane| config.to_endpoint(id, &lane, self.get_time());
            let expected = to_endpoint(row.lane.clone().apply_action(action).unwrap_or(row.lane));
            Ok(self.write_control(id, action, &expected, scope).await?.map(to_endpoint))
        };
        scope.run_write(write).await
    }

    pub(super) async fn write_control(
        &self,
        id: EndpointId,
        action: LaneAction,
        response: &impl WriteResponse,
        scope: IdempotencyScope<'_>,
    ) -> Result<WriteResult<Lane>> {
        let receipt = scope.create_receipt(Some(id), response)?;
        let control = Control { lane: self.get_lane_id(id), action, receipt };
        let invalidation_guard = self.invalidate_on_drop(id);
        let result = self.call_store(|| self.node.store.control_lane(&control)).await?;
        drop(invalidation_guard);
        if matches!(action, LaneAction::Pause | LaneAction::Skip(_)) && result != WriteResult::Conflict {
            self.node.membership.wait_for_slow_nodes().await?;
        }
        Ok(result)
    }
}
