//! [`EventStore`] on Postgres.

use std::time::Duration;

use hookwright::store::{
    Append, AppendResult, Budget, Bytes, EventStore, FeedPage, FeedQuery, Micros, OutboxRow, PublishRules, StoreResult,
    StoredEvent, StoredReceipt, Topic, Watermark, WriteResult, async_trait,
};
use hookwright::{EventId, EventType, OrgId};

use crate::arguments::{format_topic, split_at_duplicates, to_array, to_bigint};
use crate::rows::Columns;
use crate::store::PostgresStore;

#[async_trait]
impl EventStore for PostgresStore {
    async fn append_events(
        &self,
        items: &[Append],
        watermark: Option<&Watermark>,
    ) -> StoreResult<Vec<WriteResult<AppendResult>>> {
        if items.is_empty() {
            return self.database.append_events(items, watermark).await;
        }
        let mut results = Vec::with_capacity(items.len());
        for chunk in split_at_duplicates(items, iter_unique_keys) {
            results.extend(self.database.append_events(chunk, watermark).await?);
        }
        Ok(results)
    }

    async fn read_feed(&self, org: &OrgId, query: &FeedQuery) -> StoreResult<FeedPage> {
        self.database.read_feed(org, query).await
    }

    async fn get_event(&self, org: &OrgId, id: EventId) -> StoreResult<Option<StoredEvent>> {
        // `+ 0` stops the planner from scanning the organisation's feed by its primary key.
        let select = "select * from hookwright.events where id = $2 and org + 0 = (select key from hookwright.orgs where id = $1)";
        let select = self.database.build_uncached_query(select).bind(org.as_str()).bind(id.to_bytes());
        self.database.fetch_rows(select).await?.first().map(Columns::get_event).transpose()
    }

    async fn get_receipt(&self, org: &OrgId, key: &[u8; 32]) -> StoreResult<Option<StoredReceipt>> {
        let select =
            "select receipt.* from (select key, hookwright.get_time($1) as now from hookwright.orgs where id = $2 limit 1) org,
            hookwright.find_receipt(org.key, $3, org.now) receipt";
        let select = self.database.build_uncached_query(select).bind(self.database.get_test_time()).bind(org.as_str());
        self.database.fetch_rows(select.bind(key)).await?.first().map(Columns::get_receipt).transpose()
    }

    /// `cursor` encodes an organisation's key and a feed position.
    async fn prune_events(
        &self,
        retention: Duration,
        cursor: Option<Bytes>,
        limit: usize,
    ) -> StoreResult<Option<Bytes>> {
        let (org, position) = match cursor.as_ref().map(|cursor| cursor.as_chunks()) {
            Some((&[org, position], _)) => (i64::from_be_bytes(org), i64::from_be_bytes(position)),
            _ => (0, 0),
        };
        let call = self.database.build_query("select * from hookwright.prune_batch($1, $2, $3, $4, $5)");
        let call =
            call.bind(self.database.get_test_time()).bind(Micros::count_in_duration(retention)).bind(to_bigint(limit));
        let row = self.database.fetch_row(call.bind(org).bind(position)).await?;
        let next = Option::<i64>::zip::<i64>(row.get_value("from_org")?, row.get_value("after_position")?);
        Ok(next.map(|(org, position)| [org.to_be_bytes(), position.to_be_bytes()].concat().into()))
    }

    async fn read_outbox(&self, topic: Topic, excluded_orgs: &[OrgId], budget: Budget) -> StoreResult<Vec<OutboxRow>> {
        let select = self.database.build_outbox_select(topic, 0, excluded_orgs, budget);
        self.database.fetch_rows(select).await?.iter().map(Columns::get_outbox_row).collect()
    }

    async fn delete_outbox_rows(&self, topic: Topic, ids: &[u64]) -> StoreResult<()> {
        // Two relays may delete the same rows. Locking them in id order prevents a deadlock.
        let delete = "delete from hookwright.outbox where topic = $1 and id = any (array(
            select id from hookwright.outbox where topic = $1 and id = any ($2) order by id for update))";
        let delete = self.database.build_uncached_query(delete).bind(format_topic(topic));
        self.database.fetch_rows(delete.bind(to_array(ids, |&id| to_bigint(id)))).await.map(drop)
    }

    async fn declare_rules(&self, rules: &PublishRules) -> StoreResult<bool> {
        let PublishRules { types, admin_only_types, api_version, limits, .. } = rules;
        let columns = "(types, admin_only_types, api_version, data_bytes, data_depth, list_items, idempotency_window)";
        let values = "($1, $2, $3, $4, $5, $6, $7)";
        let update =
            format!("update hookwright.about set {columns} = {values} where {columns} is distinct from {values}");
        let update = (self.database.build_query(&update))
            .bind(types.as_ref().map(|types| to_array(types, EventType::as_str)))
            .bind(to_array(admin_only_types, EventType::as_str))
            .bind(api_version)
            .bind(to_bigint(limits.data_bytes))
            .bind(to_bigint(limits.data_depth))
            .bind(to_bigint(limits.list_items))
            .bind(Micros::count_in_duration(limits.idempotency_window));
        self.database.fetch_rows(update).await.map(|_| true)
    }
}

#[derive(PartialEq, Eq, Hash)]
enum UniqueKey<'a> {
    Event(EventId),
    Receipt(&'a OrgId, &'a [u8; 32]),
}

fn iter_unique_keys(item: &Append) -> impl Iterator<Item = UniqueKey<'_>> {
    let receipt = item.receipt.as_ref().map(|receipt| UniqueKey::Receipt(&item.org, &receipt.key));
    item.events.iter().map(|routed| UniqueKey::Event(routed.event.id)).chain(receipt)
}
