//! Publishes the events in the outbox. An append skips event ids that are already stored, so duplicates are harmless.

use std::collections::HashSet;
use std::sync::Arc;

use super::backoff::Blocker;
use super::relay::{Consumed, Consumer, PAGE};
use crate::encoding::decode_outbox_event;
use crate::error::{Error, Result, format_error_chain};
use crate::event_factory::EventFactory;
use crate::model::OrgId;
use crate::publish::Publisher;
use crate::store::{OutboxRow, WriteResult};

pub(crate) struct EventPublisher {
    pub(crate) events: Arc<EventFactory>,
    pub(crate) publisher: Arc<Publisher>,
}

impl Consumer for EventPublisher {
    const MAX_ROWS: usize = PAGE.items;

    async fn consume(&self, org: &OrgId, rows: &[OutboxRow]) -> Result<Consumed> {
        let (mut events, mut event_ids, mut row_ids, mut blocker) = (Vec::new(), HashSet::new(), Vec::new(), None);
        for row in rows {
            let staged = decode_outbox_event(&row.encoded);
            match staged.and_then(|staged| self.events.prepare_event(staged.id, staged.event)) {
                Ok(event) => events.extend(event_ids.insert(event.row.id).then_some(event)),
                Err(error) => {
                    blocker = Some(Blocker::Failed(format_error_chain(&error)));
                    break;
                }
            }
            row_ids.push(row.id);
        }
        let row_count = row_ids.len();
        if row_count == 0 {
            return Ok(Consumed { row_count, blocker });
        }
        // The append includes `row_ids`, so it fails if an erasure has deleted these rows since they were read.
        interpret_append(self.publisher.append(org, &events, None, row_ids).await, Consumed { row_count, blocker })
    }
}

/// Returns `decoded` if the append committed. Otherwise no row was consumed.
fn interpret_append(result: Result<WriteResult<()>>, decoded: Consumed) -> Result<Consumed> {
    let blocker = match result {
        Ok(WriteResult::Done(()) | WriteResult::Repeat(_)) => return Ok(decoded),
        Ok(WriteResult::Conflict) => None,
        Err(Error::Conflict(_)) => Some(Blocker::OrgIsBeingErased),
        Err(error @ Error::Corrupt(_)) => Some(Blocker::Failed(format_error_chain(&error))),
        Err(error) => return Err(error),
    };
    Ok(Consumed { row_count: 0, blocker })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_consumed_only_if_the_append_commits() {
        let interpret = |result| interpret_append(result, Consumed { row_count: 3, blocker: None }).ok();
        let consumed = |row_count, blocker| Some(Consumed { row_count, blocker });
        assert_eq!(interpret(Ok(WriteResult::Done(()))), consumed(3, None));
        assert_eq!(interpret(Ok(WriteResult::Conflict)), consumed(0, None));
        assert_eq!(interpret(Err(Error::ERASURE_IN_PROGRESS)), consumed(0, Some(Blocker::OrgIsBeingErased)));
        assert_eq!(interpret(Err(Error::ShutDown)), None);
    }
}
