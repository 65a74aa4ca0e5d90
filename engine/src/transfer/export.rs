//! Writes a snapshot of a store to an export file.

use std::collections::{BTreeSet, HashMap};
use std::pin::pin;

use futures_util::TryStreamExt;
use tokio::io::AsyncWrite;

use super::file::Writer;
use super::{Moved, TransferError};
use crate::cluster::RegistryView;
use crate::crypto::MasterKey;
use crate::entropy::Entropy;
use crate::model::{EndpointId, OrgId};
use crate::store::{
    Budget, FeedQuery, LaneId, Listing, RegistryEntry, Row, Store, StoredDelivery, TerminalFailure, Topic,
};
use crate::store_client::{bind_key, call_with_retry, stream_rows};

const PAGE_BUDGET: Budget = Budget { items: 500, bytes: 4 << 20 };

/// Writes one snapshot of a store to `file`, omitting organisations that are being erased.
///
/// `progress` is called with the number of feed positions processed and the total.
///
/// # Errors
/// The key is not the store's, or the store or the file failed. The partial file can't be imported.
pub async fn export(
    store: &dyn Store,
    key: &MasterKey,
    file: impl AsyncWrite + Unpin,
    mut progress: impl FnMut(u64, u64),
) -> Result<Moved, TransferError> {
    let check = bind_key(store, key, &Entropy::default()).await?;
    let snapshot = call_with_retry(|| store.create_snapshot()).await?;
    let store = &*snapshot;
    let registry = call_with_retry(|| store.update_registry(&[])).await?;
    let mut export = Exporter { store, writer: Writer::open(file).await?, moved: Moved::default() };
    export.write_row(Row::KeyCheck(check)).await?;

    let list_orgs = || stream_rows(store, Listing::Orgs { after: None });
    let get_last_position = |row: &Row| if let Row::Org { last_position, .. } = row { *last_position } else { 0 };
    let total = list_orgs().try_fold(0, async |total, row| Ok(total + get_last_position(&row))).await?;
    let (mut orgs, mut processed, mut erased_orgs) = (pin!(list_orgs()), 0, Vec::new());
    let mut position_floor = registry.position_floor;
    while let Some(row) = orgs.try_next().await? {
        let Row::Org { id, .. } = row.clone() else { continue };
        let (set, last_position) = (call_with_retry(|| store.get_endpoints(&id)).await?, get_last_position(&row));
        if set.is_erasing {
            erased_orgs.push(id);
            position_floor = position_floor.max(last_position);
        } else {
            export.write_row(row).await?;
            let endpoints: Vec<_> = set.endpoints.iter().map(|endpoint| endpoint.id).collect();
            for endpoint in set.endpoints {
                export.write_row(Row::Endpoint { org: id.clone(), endpoint }).await?;
            }
            export.write_events(&id, &endpoints, |position| progress(processed + position, total)).await?;
            export.write_listing(Listing::Receipts { org: id, after: None }, &[]).await?;
        }
        processed += last_position;
    }
    let consumers = RegistryView::decode(&registry)?.consumer_ages;
    let topics: BTreeSet<_> = consumers.keys().map(|consumer| consumer.get_topic()).chain(Topic::ALL).collect();
    for topic in topics {
        export.write_listing(Listing::Outbox { topic, after: 0 }, &erased_orgs).await?;
    }
    for RegistryEntry { key, value, .. } in registry.entries {
        if !RegistryView::is_node_key(&key) {
            export.write_row(Row::RegistryEntry { key, value }).await?;
        }
    }
    export.write_row(Row::PositionFloor(position_floor)).await?;
    export.writer.write_trailer().await?;
    Ok(export.moved)
}

struct Exporter<'a, W> {
    store: &'a dyn Store,
    writer: Writer<W>,
    moved: Moved,
}

impl<W: AsyncWrite + Unpin> Exporter<'_, W> {
    async fn write_row(&mut self, row: Row) -> Result<(), TransferError> {
        self.moved.count_row(&row);
        self.writer.write_row(row).await
    }

    async fn write_listing(&mut self, listing: Listing, excluded_orgs: &[OrgId]) -> Result<(), TransferError> {
        let mut rows = pin!(stream_rows(self.store, listing));
        while let Some(row) = rows.try_next().await? {
            if !matches!(&row, Row::Outbox { row, .. } if excluded_orgs.contains(&row.org)) {
                self.write_row(row).await?;
            }
        }
        Ok(())
    }

    async fn write_events(
        &mut self,
        org: &OrgId,
        endpoints: &[EndpointId],
        mut report_position: impl FnMut(u64),
    ) -> Result<(), TransferError> {
        let store = self.store;
        let mut query = FeedQuery::new(PAGE_BUDGET, PAGE_BUDGET.items);
        loop {
            let page = call_with_retry(|| store.read_feed(org, &query)).await?;
            let positions: Vec<_> = page.events.iter().map(|event| event.position).collect();
            let mut deliveries = HashMap::<_, Vec<_>>::new();
            for &endpoint in endpoints {
                let lane = LaneId { org: org.clone(), endpoint };
                let log_page = call_with_retry(|| store.find_deliveries(&lane, &positions)).await?;
                for row in log_page.into_iter().flat_map(|log_page| log_page.rows) {
                    let failure = TerminalFailure::from_status(row.status);
                    let delivery = StoredDelivery::new(endpoint, row.delivery, failure, row.attempts);
                    deliveries.entry(row.delivery.event_position).or_default().push(delivery);
                }
            }
            for event in page.events {
                let mut deliveries = deliveries.remove(&event.position).unwrap_or_default();
                deliveries.sort_by_key(|delivery| (delivery.endpoint, delivery.row.position));
                self.write_row(Row::Event { org: org.clone(), event, deliveries }).await?;
            }
            report_position(page.next);
            if !page.has_more {
                return Ok(());
            }
            query.after = page.next;
        }
    }
}
