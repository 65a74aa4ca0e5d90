//! Listing and loading rows.

use hookwright::OrgId;
use hookwright::store::{Budget, Lane, Listing, Micros, RegistryChange, Row, StoreError, StoreResult};

use crate::arguments::{Query, format_failure, format_stop_reason, to_array, to_bigint};
use crate::connection_guard::ConnectionGuard;
use crate::database::Database;
use crate::rows::{Columns, parse_org_id};

/// The timeout releases the locks of a node that freezes in the transaction. JIT is off because `enable_seqscan = off`
/// inflates the cost of an unavoidable sequential scan, so its plan would be compiled on every call.
pub(crate) const BEGIN_WRITE: &str =
    "begin; set local idle_in_transaction_session_timeout = '3s'; set local enable_seqscan = off; set local jit = off";

const SELECT_RECEIPTS: &str = "select receipts.* from hookwright.receipts
    where org = (select key from hookwright.orgs where id = $1) and key > $2 and expires_at > (select hookwright.get_time($3))
    order by key limit $4";

const INSERT_EVENTS: &str = "
    with org as (
        select key, latest_created_at from hookwright.orgs where id = $1
    ), new_events as (
        insert into hookwright.events
        select org.key, position, published_at, created_at,
            greatest(org.latest_created_at, max(created_at) over (order by position)), id, kind, object_kind, object_id, details, data
        from org, unnest($2, $3, $4, $5, $6, $7, $8, $9, $10)
            given(position, published_at, created_at, id, kind, object_kind, object_id, details, data)
    ), new_deliveries as (
        insert into hookwright.deliveries
        select (select key from hookwright.lanes where endpoint = endpoint_id), position, sequence, (select key from org), event, gave_up, $19
        from unnest($11, $12, $13, $14, $15) given(endpoint_id, position, sequence, event, gave_up)
    ), new_attempts as (
        insert into hookwright.attempts (lane, position, encoded)
        select (select key from hookwright.lanes where endpoint = endpoint_id), position, encoded
        from unnest($16, $17, $18) given(endpoint_id, position, encoded)
    )
    update hookwright.orgs set latest_created_at = greatest(latest_created_at, (select max(time) from unnest($4) time)) where id = $1";

/// Inserts an empty lane and its configuration, and returns the lane's key.
const INSERT_ENDPOINT: &str = "with lane as (
        insert into hookwright.lanes (org, org_id, endpoint) select key, id, $2 from hookwright.orgs where id = $1 returning key
    ) insert into hookwright.configs select key, $3 from lane returning lane";

impl Database {
    pub(crate) async fn list_rows(&self, listing: &Listing, budget: Budget) -> StoreResult<Vec<Row>> {
        let limit = to_bigint(budget.items);
        match listing {
            Listing::Orgs { after } => {
                let select =
                    self.build_uncached_query("select * from hookwright.orgs where id > $1 order by id limit $2");
                let rows = self.fetch_rows(select.bind(after.as_ref().map_or("", OrgId::as_str)).bind(limit)).await?;
                budget.collect_rows(rows.iter().map(|row| {
                    let (id, set_version) = (parse_org_id(row.get_value("id")?)?, row.get_number("set_version")?);
                    Ok(Row::Org { id, set_version, last_position: row.get_number("last_position")? })
                }))
            }
            Listing::Receipts { org, after } => {
                let select = self.build_uncached_query(SELECT_RECEIPTS).bind(org.as_str());
                let select = select.bind(after.as_ref().map_or(&[][..], |key| key)).bind(self.get_test_time());
                budget.collect_rows(self.fetch_rows(select.bind(limit)).await?.iter().map(|row| {
                    let (key, expires_at) = (row.get_value("key")?, Micros(row.get_value("expires_at")?));
                    Ok(Row::Receipt { org: org.clone(), key, expires_at, receipt: row.get_receipt()? })
                }))
            }
            &Listing::Outbox { topic, after } => {
                let rows = self.fetch_rows(self.build_outbox_select(topic, after, &[], budget)).await?;
                budget.collect_rows(rows.iter().map(|row| Ok(Row::Outbox { topic, row: row.get_outbox_row()? })))
            }
            _ => Err(StoreError::unsupported::<Listing>()),
        }
    }

    pub(crate) async fn load_rows(&self, rows: &[Row]) -> StoreResult<()> {
        let mut transaction = self.begin_transaction(BEGIN_WRITE).await?;
        let select = self.build_query("select hookwright.get_time($1) as now, hookwright.set_synchronous_commit()");
        let now = transaction.fetch_row(select.bind(self.get_test_time())).await?.get_value("now")?;
        self.write_rows(&mut transaction, rows, now).await?;
        transaction.end_transaction("commit").await
    }

    /// Writes consecutive events of one organisation in one statement, and every other row separately.
    pub(crate) async fn write_rows(&self, guard: &mut ConnectionGuard, rows: &[Row], now: i64) -> StoreResult<()> {
        let is_same_feed =
            |a: &Row, b: &Row| matches!((a, b), (Row::Event { org: a, .. }, Row::Event { org: b, .. }) if a == b);
        for chunk in rows.chunk_by(is_same_feed) {
            let statement = match &chunk[0] {
                Row::KeyCheck(check) => self.build_query("update hookwright.about set key_check = $1").bind(&check[..]),
                Row::Org { id, set_version, last_position } => {
                    let insert = "insert into hookwright.orgs (id, set_version, last_position) values ($1, $2, $3)";
                    let insert = self.build_query(insert).bind(id.as_str());
                    insert.bind(to_bigint(*set_version)).bind(to_bigint(*last_position))
                }
                Row::Endpoint { org, endpoint } => {
                    let insert = self.build_query(INSERT_ENDPOINT).bind(org.as_str()).bind(endpoint.id.to_bytes());
                    let row = guard.fetch_row(insert.bind(&endpoint.config[..])).await?;
                    self.build_lane_update(row.get_value("lane")?, &endpoint.lane, now)
                }
                Row::Event { org, .. } => self.build_events_insert(org, chunk).bind(now),
                Row::Receipt { org, key, expires_at, receipt } => {
                    let insert = "select hookwright.insert_receipt((key, $2, $3, $4, $5, $6))
                        from (select key from hookwright.orgs where id = $1 and not erasing for key share) org";
                    let insert = self.build_query(insert).bind(org.as_str()).bind(expires_at.0);
                    let insert = insert.bind(to_bigint(receipt.queued.start)).bind(to_bigint(receipt.queued.end));
                    insert.bind(key).bind(&receipt.response[..])
                }
                Row::Outbox { topic, row } => self.build_outbox_insert(*topic, &row.org, &row.encoded),
                Row::RegistryEntry { key, value } => {
                    self.build_registry_update(&[RegistryChange::new(key.clone(), Some(value.clone()))])
                }
                Row::PositionFloor(floor) => {
                    let update = "update hookwright.about set position_floor = greatest(position_floor, $1)";
                    self.build_query(update).bind(to_bigint(*floor))
                }
                _ => return Err(StoreError::unsupported::<Row>()),
            };
            guard.fetch_rows(statement).await?;
        }
        Ok(())
    }

    pub(crate) fn build_lane_update(&self, key: i64, lane: &Lane, now: i64) -> Query {
        let update = "update hookwright.lanes
            set (epoch, pardon_epoch, front, attempts, failures, stopped, answered, last_failed_at, not_before, back, next_sequence, failure_reported)
                = ($2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $15),
                due_at = hookwright.compute_due_at($13, $10, lease_until, due_at, $14)
            where key = $1";
        let progress = &lane.progress;
        (self.build_query(update).bind(key).bind(to_bigint(lane.epoch)).bind(to_bigint(lane.min_failure_epoch)))
            .bind(to_bigint(progress.front))
            .bind(to_bigint(progress.attempt_count))
            .bind(to_bigint(progress.failure_count))
            .bind(progress.stop_reason.map(format_stop_reason))
            .bind(progress.is_responsive)
            .bind(progress.last_failed_at.map(|time| time.0))
            .bind(lane.not_before.map(|time| time.0))
            .bind(to_bigint(lane.back))
            .bind(to_bigint(lane.next_sequence))
            .bind(lane.has_work())
            .bind(now)
            .bind(progress.failure_reported)
    }

    pub(crate) fn build_registry_update(&self, changes: &[RegistryChange]) -> Query {
        let mut changes: Vec<_> = changes.iter().collect();
        changes.sort_by_key(|change| &change.key);
        (self.build_query("select * from hookwright.update_registry($1, $2, $3)").bind(self.get_test_time()))
            .bind(to_array(&changes, |change| change.key.as_str()))
            .bind(to_array(&changes, |change| change.value.as_deref()))
    }

    fn build_events_insert(&self, org: &OrgId, rows: &[Row]) -> Query {
        let (mut events, mut deliveries, mut attempts) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows {
            let Row::Event { event, deliveries: event_deliveries, .. } = row else { continue };
            events.push(event);
            for delivery in event_deliveries {
                deliveries.push(delivery);
                attempts.extend(delivery.attempts.iter().map(|encoded| (delivery, encoded)));
            }
        }
        (self.build_query(INSERT_EVENTS).bind(org.as_str()))
            .bind(to_array(&events, |event| to_bigint(event.position)))
            .bind(to_array(&events, |event| event.published_at.0))
            .bind(to_array(&events, |event| event.row.created_at.0))
            .bind(to_array(&events, |event| event.row.id.to_bytes()))
            .bind(to_array(&events, |event| event.row.kind.as_str()))
            .bind(to_array(&events, |event| event.row.object.kind.as_bytes()))
            .bind(to_array(&events, |event| event.row.object.id.as_bytes()))
            .bind(to_array(&events, |event| &event.row.details[..]))
            .bind(to_array(&events, |event| &event.row.data[..]))
            .bind(to_array(&deliveries, |delivery| delivery.endpoint.to_bytes()))
            .bind(to_array(&deliveries, |delivery| to_bigint(delivery.row.position)))
            .bind(to_array(&deliveries, |delivery| to_bigint(delivery.row.sequence)))
            .bind(to_array(&deliveries, |delivery| to_bigint(delivery.row.event_position)))
            .bind(to_array(&deliveries, |delivery| delivery.failure.map(format_failure)))
            .bind(to_array(&attempts, |(delivery, _)| delivery.endpoint.to_bytes()))
            .bind(to_array(&attempts, |(delivery, _)| to_bigint(delivery.row.position)))
            .bind(to_array(&attempts, |(_, encoded)| &encoded[..]))
    }
}
