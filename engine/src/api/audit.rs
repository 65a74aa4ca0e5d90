//! Creates audit entries and stores them in the outbox.

use std::pin::pin;

use futures_util::TryStreamExt;

use super::Org;
use crate::cluster::ConsumerKind;
use crate::encoding::encode_audit_entry;
use crate::error::Result;
use crate::model::{AuditEntry, EndpointId, ManagementCall, OrgId};
use crate::store::{Listing, OutboxItem, OutboxRow, Row, Topic};
use crate::store_client::stream_rows;

/// The organisation id under which the outbox keeps the audit entries of erased organisations until they are consumed.
const ERASED_ORGS_ID: &str = "webhook.erased_orgs";

impl Org {
    /// Returns a handle whose calls record `actor`, a user or API key, in the [audit
    /// trail](crate::EngineBuilder::on_audit).
    #[must_use]
    pub fn acting_as(&self, actor: &str) -> Self {
        Self { actor: Some(actor.into()), ..self.clone() }
    }

    /// Returns the actor that was passed to [`acting_as`](Self::acting_as).
    pub fn actor(&self) -> Option<&str> {
        self.actor.as_deref()
    }

    /// Encodes the audit entry of `call` on endpoint `id` as one outbox row for each audit consumer.
    pub(super) fn create_audit_rows(&self, call: ManagementCall, id: Option<EndpointId>) -> Result<Vec<OutboxItem>> {
        let (now, org_id, actor) = (self.get_time(), self.id.clone(), self.actor.as_deref().map(Into::into));
        let entry_id = self.node.events.generate_id(now);
        let entry = AuditEntry { id: entry_id, at: now.into(), org_id, actor, endpoint_id: id, call };
        Ok(self.node.membership.consumers.create_outbox_rows(ConsumerKind::Audit, encode_audit_entry(entry)?))
    }

    /// Stores the entry of a call that makes no other write.
    pub(super) async fn store_audit_entry(&self, call: ManagementCall, endpoint_id: EndpointId) -> Result<()> {
        self.add_outbox_rows(&self.id, self.create_audit_rows(call, Some(endpoint_id))?).await
    }

    /// Returns the outbox topics of the registered audit consumers.
    pub(super) async fn list_audit_topics(&self) -> Result<Vec<Topic>> {
        let consumers = self.node.membership.read_registry().await?.consumer_ages.into_keys();
        Ok(consumers.filter(|id| id.kind == ConsumerKind::Audit).map(|id| id.get_topic()).collect())
    }

    /// Copies this organisation's unconsumed entries in `topics` to [`ERASED_ORGS_ID`], where they survive its erasure.
    pub(super) async fn preserve_audit_entries(&self, topics: &[Topic]) -> Result<()> {
        for &topic in topics {
            let mut pages = pin!(stream_rows(&*self.node.store, Listing::Outbox { topic, after: 0 }).try_chunks(500));
            while let Some(page) = pages.try_next().await.map_err(|error| error.1)? {
                let own_items = page.into_iter().filter_map(|row| match row {
                    Row::Outbox { row, .. } if row.org == self.id => Some(OutboxItem { topic, encoded: row.encoded }),
                    _ => None,
                });
                self.add_outbox_rows(&OrgId::new(ERASED_ORGS_ID)?, own_items.collect()).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn store_erasure_entry(&self, topics: &[Topic]) -> Result<()> {
        let mut items = self.create_audit_rows(ManagementCall::Erase, None)?;
        items.retain(|item| topics.contains(&item.topic));
        self.add_outbox_rows(&OrgId::new(ERASED_ORGS_ID)?, items).await
    }

    async fn add_outbox_rows(&self, org: &OrgId, items: Vec<OutboxItem>) -> Result<()> {
        let to_row =
            |OutboxItem { topic, encoded }| Row::Outbox { topic, row: OutboxRow { id: 0, org: org.clone(), encoded } };
        let rows: Vec<_> = items.into_iter().map(to_row).collect();
        if rows.is_empty() { Ok(()) } else { self.call_store(|| self.node.store.load_rows(&rows)).await }
    }
}
