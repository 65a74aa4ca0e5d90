//! Reading a page of the feed in one statement.

use hookwright::OrgId;
use hookwright::store::{FeedPage, FeedQuery, Micros, StoreResult};

use crate::arguments::to_bigint;
use crate::database::Database;
use crate::rows::Columns;

/// Scans one range of positions, and returns up to one match more than the budget allows. It fetches `data` only for the
/// matches within the budget. Without a match it still returns one row, with the end of the range.
const SELECT_PAGE: &str = "
    with org as materialized (
        select key, last_position, hookwright.find_last_created_before(key, $3, $2, last_position) as after
        from hookwright.orgs where id = $1
    ), scan_range as materialized (
        select *, least(last_position, $4 - 1 + (
            select position from hookwright.events where org = key and position > after order by position limit 1
        )) as until
        from org
    )
    select until, last_position, page.* from scan_range left join lateral (
        select position, published_at, id, kind, object_kind, object_id, created_at, details,
            case when $11 and sum(length(data)) over running - length(data) < $12 then data else '' end as data
        from hookwright.events
        where org = key and position > after and position <= until
            and ($3 is null or created_at >= $3) and created_at < $5
            and ($6 is null or kind = $6) and ($7 is null or starts_with(kind, $7))
            and ($8 is null or object_kind = $8) and ($9 is null or object_id = $9)
        window running as (order by position rows unbounded preceding)
        order by position limit $10
    ) page on true
    order by position";

impl Database {
    pub(crate) async fn read_feed(&self, org: &OrgId, query: &FeedQuery) -> StoreResult<FeedPage> {
        let select = (self.build_uncached_query(SELECT_PAGE).bind(org.as_str()).bind(to_bigint(query.after)))
            .bind((query.created.start != Micros::MIN).then_some(query.created.start.0))
            .bind(to_bigint(query.scan_limit.min(1 << 30)))
            .bind(query.created.end.0)
            .bind(query.mask.as_exact())
            .bind(query.mask.as_prefix())
            .bind(query.object_kind.as_ref().map(String::as_bytes))
            .bind(query.object_id.as_ref().map(String::as_bytes))
            .bind(to_bigint(query.budget.items.saturating_add(1)))
            .bind(query.with_data)
            .bind(to_bigint(query.budget.bytes));

        let (mut page, mut budget) = (FeedPage::new(Vec::new(), query.after, false), query.budget);
        for row in self.fetch_rows(select).await? {
            let until = row.get_number("until")?;
            (page.next, page.has_more) = (query.after.max(until), until < row.get_number("last_position")?);
            if row.get_value::<Option<i64>>("position")?.is_some() {
                let event = row.get_event()?;
                if !budget.take_row(event.row.data.len()) {
                    return Ok(FeedPage::new(page.events, event.position - 1, true));
                }
                page.events.push(event);
            }
        }
        Ok(page)
    }
}
