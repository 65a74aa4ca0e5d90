//! Checking the references and counters in an export's rows.

use std::collections::{BTreeMap, HashSet};

use rangemap::RangeSet;

use crate::model::{EndpointId, OrgId};
use crate::store::{Lane, Row, StoredDelivery, StoredEvent};

/// The error describes the inconsistency.
type Validity = Result<(), String>;

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

/// Checks the rows in the file's order. An organisation's rows are adjacent, so only one is tracked in detail.
#[derive(Default)]
pub(super) struct Validator {
    current: Option<OrgState>,
    endpoint_ids: HashSet<EndpointId>,
}

struct OrgState {
    id: OrgId,
    set_version: u64,
    last_position: u64,
    previous_position: u64,
    lanes: BTreeMap<EndpointId, LaneState>,
}

struct LaneState {
    lane: Lane,
    /// The positions of the deliveries seen so far.
    positions: RangeSet<u64>,
}

impl Validator {
    pub(super) fn check_row(&mut self, row: &Row) -> Validity {
        match row {
            Row::KeyCheck(_) => return Err("it has a second key check".into()),
            Row::Org { id, set_version, last_position } => {
                let is_in_order = self.current.as_ref().is_none_or(|org| org.id < *id);
                ensure!(is_in_order, "organisation {id} is repeated or out of order");
                self.finish_org()?;
                let (id, set_version, last_position) = (id.clone(), *set_version, *last_position);
                self.current =
                    Some(OrgState { id, set_version, last_position, previous_position: 0, lanes: BTreeMap::new() });
            }
            Row::Endpoint { org, endpoint } => {
                let (id, lane) = (endpoint.id, endpoint.lane.clone());
                ensure!(self.endpoint_ids.insert(id), "endpoint {id} is repeated");
                ensure!((1..=lane.back).contains(&lane.progress.front), "endpoint {id} has its front outside its lane");
                let org = self.get_org(org)?;
                ensure!(org.set_version > 0, "organisation {} has endpoint {id}, but its set has version 0", org.id);
                org.lanes.insert(id, LaneState { lane, positions: RangeSet::new() });
            }
            Row::Event { org, event, deliveries } => self.get_org(org)?.check_event(event, deliveries)?,
            Row::Receipt { org, .. } => _ = self.get_org(org)?,
            Row::Outbox { .. } | Row::RegistryEntry { .. } | Row::PositionFloor(_) => {}
        }
        Ok(())
    }

    /// Checks that the current organisation's lanes have all their pending deliveries.
    pub(super) fn finish_org(&self) -> Validity {
        for (id, LaneState { lane, positions }) in self.current.iter().flat_map(|org| &org.lanes) {
            if let Some(gap) = positions.gaps(&lane.get_pending_range()).next() {
                return Err(format!("endpoint {id} lacks its pending delivery {}", gap.start));
            }
        }
        Ok(())
    }

    fn get_org(&mut self, id: &OrgId) -> Result<&mut OrgState, String> {
        let org = self.current.as_mut().filter(|org| org.id == *id);
        org.ok_or_else(|| format!("a row of organisation {id} is not under it"))
    }
}

impl OrgState {
    fn check_event(&mut self, event: &StoredEvent, deliveries: &[StoredDelivery]) -> Validity {
        let (id, position, org) = (event.row.id, event.position, &self.id);
        ensure!(position > self.previous_position, "event {id} of organisation {org} is out of order");
        ensure!(
            position <= self.last_position,
            "event {id} is at position {position}, past the last position {} of organisation {org}",
            self.last_position
        );
        self.previous_position = position;
        for StoredDelivery { endpoint, row, failure, .. } in deliveries {
            let Some(LaneState { lane, positions }) = self.lanes.get_mut(endpoint) else {
                return Err(format!("event {id} has a delivery to the unknown endpoint {endpoint}"));
            };
            let delivery = format_args!("delivery {} of endpoint {endpoint}", row.position);
            ensure!(row.event_position == position, "{delivery} names another event than {id}");
            ensure!((1..lane.back).contains(&row.position), "{delivery} is past the end of its lane");
            ensure!(row.sequence < lane.next_sequence, "{delivery} has a sequence number that is not yet assigned");
            ensure!(failure.is_none() || row.position < lane.progress.front, "{delivery} is both pending and failed");
            ensure!(!positions.contains(&row.position), "{delivery} is repeated");
            positions.insert(row.position..row.position + 1);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::EventId;
    use crate::store::{Bytes, DeliveryRow, EndpointRow, EventRow, Micros, TerminalFailure};

    const ENDPOINT: EndpointId = EndpointId::from_bytes([1; 16]);

    /// An organisation, an endpoint, and two events with one pending delivery each.
    fn create_rows() -> Vec<Row> {
        let lane = Lane { back: 3, next_sequence: 3, ..Lane::new(1, None) };
        let create_event = |position| {
            let (id, kind) = (EventId::from_bytes([position as u8; 16]), "a.b".parse().unwrap());
            let row = EventRow::new(id, kind, ("a", "b").into(), Micros(0), Bytes::new(), Bytes::new());
            let event = StoredEvent::new(position, Micros(0), Arc::new(row));
            let delivery =
                StoredDelivery::new(ENDPOINT, DeliveryRow::new(position, position, position), None, Vec::new());
            Row::Event { org: 1.into(), event, deliveries: vec![delivery] }
        };
        vec![
            Row::Org { id: 1.into(), set_version: 1, last_position: 2 },
            Row::Endpoint { org: 1.into(), endpoint: EndpointRow { id: ENDPOINT, config: Default::default(), lane } },
            create_event(1),
            create_event(2),
        ]
    }

    fn get_last_delivery(rows: &mut [Row]) -> &mut StoredDelivery {
        let Row::Event { deliveries, .. } = &mut rows[3] else { unreachable!() };
        &mut deliveries[0]
    }

    fn validate(rows: &[Row]) -> Validity {
        let mut validator = Validator::default();
        rows.iter().try_for_each(|row| validator.check_row(row)).and_then(|()| validator.finish_org())
    }

    #[test]
    fn each_broken_reference_or_counter_is_named() {
        type Corruption = fn(&mut Vec<Row>);
        let cases: [(Corruption, &str); 11] = [
            (|rows| rows[0] = Row::Org { id: 1.into(), set_version: 1, last_position: 1 }, "past the last position 1"),
            (|rows| rows[0] = Row::Org { id: 2.into(), set_version: 1, last_position: 2 }, "is not under it"),
            (|rows| rows.push(rows[0].clone()), "organisation 1 is repeated"),
            (|rows| _ = rows.remove(1), "unknown endpoint"),
            (|rows| _ = rows.pop(), "lacks its pending delivery 2"),
            (|rows| rows.swap(2, 3), "is out of order"),
            (|rows| get_last_delivery(rows).row.position = 3, "past the end of its lane"),
            (|rows| get_last_delivery(rows).row.position = 1, "is repeated"),
            (|rows| get_last_delivery(rows).row.sequence = 3, "not yet assigned"),
            (|rows| get_last_delivery(rows).row.event_position = 1, "names another event"),
            (|rows| get_last_delivery(rows).failure = Some(TerminalFailure::Skipped), "both pending and failed"),
        ];
        assert_eq!(validate(&create_rows()), Ok(()));
        for (corrupt, expected) in cases {
            let mut rows = create_rows();
            corrupt(&mut rows);
            let message = validate(&rows).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }
}
