//! The outbox's statements, and publishing in the host's transaction.

use hookwright::store::{Budget, Micros, Topic};
use hookwright::{Error, EventId, NewEvent, Org, OrgId};
use sqlx::PgConnection;

use crate::arguments::{Query, format_topic, to_array, to_bigint};
use crate::database::Database;
use crate::error::classify_error;
use crate::rows::Columns;
use crate::store::PostgresStore;

impl PostgresStore {
    /// Publishes an event if and when the host's transaction commits, and returns the id that it will have.
    ///
    /// It only inserts an outbox row, so the transaction blocks no other publisher while it stays open. Its events keep
    /// their order, and follow those of any transaction that committed before it began.
    ///
    /// With an [idempotency key](Org::idempotent), a repeated call inserts nothing and returns the first id. It waits
    /// for an open transaction that has used the same key.
    ///
    /// # Errors
    /// As for [`Org::publish`]. An invalid `event` leaves `transaction` unchanged.
    pub async fn publish_in(
        &self,
        transaction: &mut PgConnection,
        org: &Org,
        event: NewEvent,
    ) -> hookwright::Result<EventId> {
        let staged = org.stage(event)?;
        let Some(key) = staged.key else {
            let insert = self.database.build_outbox_insert(Topic::Events, org.id(), &staged.encoded);
            return Ok(insert.execute(transaction).await.map(|_| staged.id).map_err(classify_error)?);
        };
        let insert = self.database.build_query("select hookwright.insert_keyed_event($1, $2, $3, $4, $5, $6) as id");
        let insert = insert.bind(self.database.get_test_time()).bind(org.id().as_str()).bind(key.digest);
        let insert =
            insert.bind(Micros::count_in_duration(key.ttl)).bind(staged.id.to_string()).bind(&staged.encoded[..]);
        let row = insert.fetch_one(transaction).await.map_err(classify_error)?;
        row.get_value::<Option<&str>>("id")?.ok_or(Error::IdempotencyKeyReused)?.parse()
    }
}

impl Database {
    pub(crate) fn build_outbox_select(&self, topic: Topic, after: u64, excluded: &[OrgId], budget: Budget) -> Query {
        let select = self.build_query("select * from hookwright.list_outbox_rows($1, $2, $3, $4, $5)");
        let select = select.bind(format_topic(topic)).bind(to_bigint(after)).bind(to_array(excluded, OrgId::as_str));
        select.bind(to_bigint(budget.items)).bind(to_bigint(budget.bytes))
    }

    pub(crate) fn build_outbox_insert(&self, topic: Topic, org: &OrgId, encoded: &[u8]) -> Query {
        let insert = self.build_query("insert into hookwright.outbox (topic, org_id, encoded) values ($1, $2, $3)");
        insert.bind(format_topic(topic)).bind(org.as_str()).bind(encoded)
    }
}
