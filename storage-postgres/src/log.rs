//! Reading a lane's deliveries with their attempts.

use hookwright::store::{DeliveryRow, Lane, LaneId, LogPage, LogQuery, LogRow, StoreResult};
use hookwright::{DeliveryStatus, EventId};
use sqlx::postgres::PgRow;

use crate::arguments::{Query, format_failure, to_array, to_bigint};
use crate::database::Database;
use crate::rows::Columns;

/// Selects deliveries of one lane.
#[derive(Clone, Copy)]
pub(crate) enum LogFilter<'a> {
    Page(&'a LogQuery),
    EventPositions(&'a [u64]),
}

impl Database {
    /// Reads a lane and its matching deliveries from one snapshot. It returns `None` if the lane is deleted.
    pub(crate) async fn read_log(&self, id: &LaneId, filter: LogFilter<'_>) -> StoreResult<Option<LogPage>> {
        if self.snapshot.is_some() {
            return self.read_log_in_snapshot(id, filter).await;
        }
        let snapshot = self.begin_snapshot("3s").await?;
        let page = snapshot.read_log_in_snapshot(id, filter).await?;
        snapshot.end_snapshot().await.map(|()| page)
    }

    async fn read_log_in_snapshot(&self, id: &LaneId, filter: LogFilter<'_>) -> StoreResult<Option<LogPage>> {
        let select = self.build_query("select * from hookwright.lanes where endpoint = $1 and org_id = $2");
        let select = select.bind(id.endpoint.to_bytes()).bind(id.org.as_str());
        let Some(row) = self.fetch_rows(select).await?.pop() else { return Ok(None) };
        let (lane, lane_key, org_key) = (row.get_lane()?, row.get_value::<i64>("key")?, row.get_value::<i64>("org")?);
        let select = match filter {
            LogFilter::Page(query) => {
                let select = "select * from hookwright.deliveries
                    where lane = $1 and position >= $2 and position < $3 and ($4 is null or gave_up = $4) and not ($5 and gave_up is not null)
                    order by position desc limit $6";
                let range = query.get_range(&lane);
                (self.build_log_query(select).bind(lane_key).bind(to_bigint(range.start)).bind(to_bigint(range.end)))
                    .bind(query.get_terminal_failure().map(format_failure))
                    .bind(query.status == Some(DeliveryStatus::Succeeded))
                    .bind(to_bigint(query.limit.saturating_add(1)))
            }
            LogFilter::EventPositions(positions) => {
                // `+ 0` stops the planner from scanning the whole lane by its primary key.
                let select =
                    "select * from hookwright.deliveries where org = $2 and event = any ($3) and lane + 0 = $1";
                self.build_log_query(select).bind(lane_key).bind(org_key).bind(to_array(positions, |&n| to_bigint(n)))
            }
        };
        let rows = self.fetch_rows(select).await?;
        let rows = rows.iter().map(|row| decode_log_row(row, &lane));
        Ok(Some(match filter {
            LogFilter::Page(query) => query.build_page(lane.clone(), rows)?,
            LogFilter::EventPositions(_) => LogPage::new(lane.clone(), rows.collect::<StoreResult<_>>()?),
        }))
    }

    /// Adds each delivery's event and attempts to the rows of `select`.
    fn build_log_query(&self, select: &str) -> Query {
        self.build_uncached_query(&format!(
            "select d.*, e.*, array(
                select encoded from hookwright.attempts a where (a.lane, a.position) = (d.lane, d.position) order by serial
            ) as attempts
            from ({select}) d, lateral (select id, kind from hookwright.find_event(d.org, d.event)) e
            order by d.position desc"
        ))
    }
}

fn decode_log_row(row: &PgRow, lane: &Lane) -> StoreResult<LogRow> {
    let delivery = DeliveryRow::new(row.get_number("position")?, row.get_number("sequence")?, row.get_number("event")?);
    let status = lane.get_delivery_status(delivery.position, row.get_failure()?);
    let attempts = row.get_array::<Vec<u8>>("attempts")?.into_iter().map(Into::into).collect();
    Ok(LogRow::new(delivery, EventId::from_bytes(row.get_value("id")?), row.get_event_type()?, status, attempts))
}
