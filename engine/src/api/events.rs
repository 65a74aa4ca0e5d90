//! Validates and publishes events.

use serde::{Serialize, Serializer};
use sha2::{Digest, Sha256};

use super::Org;
use super::idempotency::WriteResponse;
use crate::encoding::PreparedEvent;
use crate::error::{Error, Result};
use crate::model::{NewEvent, Published};
use crate::store::{OutboxKey, StagedEvent};

impl WriteResponse for Vec<Published> {}

impl Org {
    /// Stores an event and queues it for every matching endpoint. Returns once the event is durable. Waits first if the
    /// publish queue has reached `limits.queue_bytes`.
    ///
    /// If the future is dropped, the event may or may not be published.
    ///
    /// # Errors
    /// [`Error::Invalid`] or [`Error::TooLarge`], naming the field.
    pub async fn publish(&self, event: NewEvent) -> Result<Published> {
        let validity = self.validate_event(&event);
        let mut published = self.publish_events("publish", vec![event], validity).await?;
        published.pop().ok_or_else(|| Error::corrupt("the receipt of a publish call contains no event"))
    }

    /// Publishes `events` atomically and in order.
    ///
    /// # Errors
    /// [`Error::Invalid`] or [`Error::TooLarge`], naming the field as in `events[3].type`.
    pub async fn publish_batch(&self, events: impl IntoIterator<Item = NewEvent>) -> Result<Vec<Published>> {
        let limits = &self.node.settings.limits;
        let (mut batch, mut byte_count) = (Vec::new(), 0);
        for event in events {
            byte_count += event.data.as_bytes().len();
            batch.push(event);
            if batch.len() > limits.batch_events {
                return Err(Error::too_large("events", limits.batch_events, "events"));
            }
            if byte_count > limits.batch_bytes {
                return Err(Error::too_large("events", limits.batch_bytes, "bytes of data"));
            }
        }
        let validity = batch.iter().enumerate().try_for_each(|(index, event)| {
            self.validate_event(event).map_err(|error| error.prefix_field(&format!("events[{index}]")))
        });
        self.publish_events("publish_batch", batch, validity).await
    }

    /// Validates an event and encodes it for the outbox, without storing it. Storage backends call this.
    ///
    /// # Errors
    /// As for [`publish`](Self::publish).
    pub fn stage(&self, event: NewEvent) -> Result<StagedEvent> {
        self.validate_event(&event)?;
        let now = self.get_time();
        let id = self.node.events.generate_id(now);
        let ttl = self.node.settings.limits.idempotency_window;
        let key = self.idempotency_key.map(|digest| OutboxKey { digest, ttl });
        Ok(StagedEvent { id, encoded: self.node.events.stage_event(id, event, now)?.encoded, key })
    }

    fn validate_event(&self, event: &NewEvent) -> Result<()> {
        event.validate(&self.node.settings.limits)?;
        self.node.events.rules.catalog.check_type_listed(&event.kind)
    }

    async fn publish_events(&self, label: &str, events: Vec<NewEvent>, validity: Result<()>) -> Result<Vec<Published>> {
        let _call = self.admit_call()?;
        let scope = self.create_scope(None, &(label, FingerprintInput(&events)))?;
        if let Err(error) = validity {
            return Box::pin(scope.fail_unless_repeated(error)).await;
        }
        let (now, factory) = (self.get_time(), &self.node.events);
        let events = events.into_iter().map(|event| factory.prepare_event(factory.generate_id(now), event));
        let events: Vec<PreparedEvent> = events.collect::<Result<_>>()?;
        let write = || async {
            let response: Vec<_> = events.iter().map(|event| event.to_published(&self.id)).collect();
            // The store detects a retry by the event ids, so only a caller's idempotency key needs a receipt.
            let receipt = scope.is_keyed().then(|| scope.create_receipt(None, &response)).transpose()?;
            Ok(self.node.publisher.append(&self.id, &events, receipt, Vec::new()).await?.map(|()| response))
        };
        scope.run_write(write).await
    }
}

/// Serialises events for an idempotency fingerprint, without the defaults that the engine fills in.
struct FingerprintInput<'a>(&'a [NewEvent]);

impl Serialize for FingerprintInput<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|event| {
            let NewEvent { kind, object, data, created_at, api_version, audience } = event;
            (kind, object, hex::encode(Sha256::digest(data.as_bytes())), created_at, api_version, audience)
        }))
    }
}
