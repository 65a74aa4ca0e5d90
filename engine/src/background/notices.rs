//! Passes notices and audit entries to the host's hooks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::backoff::Blocker;
use super::relay::{Consumed, Consumer};
use crate::cluster::ConsumerId;
use crate::error::{Result, format_error_chain};
use crate::hook::{Hook, HookError};
use crate::model::OrgId;
use crate::store::{Bytes, OutboxRow};

const HOOK_TIMEOUT: Duration = Duration::from_secs(30);
/// The consumed rows are deleted after this interval, which limits the duplicates after a restart.
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(500);

/// This node's hooks, by consumer.
#[derive(Default)]
pub(crate) struct Consumers(pub(super) BTreeMap<ConsumerId, Hooks>);

/// The hooks of one consumer. Each decodes a row and calls the host's function.
#[derive(Default)]
pub(super) struct Hooks(Vec<Hook<Bytes>>);

impl Consumers {
    pub(crate) fn add_hook<T, F>(
        &mut self,
        consumer: ConsumerId,
        decode: fn(&[u8]) -> Result<T>,
        hook: impl Fn(T) -> F + Send + Sync + 'static,
    ) where
        T: Send + 'static,
        F: Future<Output = Result<(), HookError>> + Send + 'static,
    {
        let hook = Arc::new(hook);
        let decode_and_call = move |encoded: Bytes| {
            let hook = Arc::clone(&hook);
            async move { hook(decode(&encoded)?).await }
        };
        self.0.entry(consumer).or_default().0.push(Hook::new(HOOK_TIMEOUT, decode_and_call));
    }

    pub(crate) fn list_ids(&self) -> Vec<ConsumerId> {
        self.0.keys().cloned().collect()
    }
}

impl Consumer for Hooks {
    const MAX_ROWS: usize = 100;

    async fn consume(&self, _: &OrgId, rows: &[OutboxRow]) -> Result<Consumed> {
        let (deadline, mut row_count) = (Instant::now() + CHECKPOINT_INTERVAL, 0);
        for row in rows.iter().take_while(|_| Instant::now() < deadline) {
            let mut blocker = None;
            // If one hook fails, the others still receive the row.
            for hook in &self.0 {
                if let Err(error) = hook.call(row.encoded.clone()).await {
                    blocker = Some(Blocker::Failed(format_error_chain(&*error)));
                }
            }
            if blocker.is_some() {
                return Ok(Consumed { row_count, blocker });
            }
            row_count += 1;
        }
        Ok(Consumed { row_count, blocker: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::ConsumerKind;

    #[tokio::test(start_paused = true)]
    async fn consumption_stops_at_a_failed_hook_or_at_the_checkpoint_interval() {
        let sleep_or_fail = async |delay_ms: u64| {
            tokio::time::sleep(Duration::from_millis(delay_ms)).await;
            if delay_ms == 0 { Err("failure".into()) } else { Ok(()) }
        };
        let (mut consumers, id) = (Consumers::default(), ConsumerKind::Audit.with_name(""));
        consumers.add_hook(id.clone(), |row| Ok(row[0].into()), sleep_or_fail);
        let to_row = |delay_ms: u8| OutboxRow { id: 0, org: 1.into(), encoded: vec![delay_ms].into() };
        let consume = async |delays: [u8; 3]| consumers.0[&id].consume(&1.into(), &delays.map(to_row)).await.unwrap();
        let blocker = Some(Blocker::Failed("failure".into()));
        assert_eq!(consume([1, 0, 1]).await, Consumed { row_count: 1, blocker });
        assert_eq!(consume([255, 255, 1]).await, Consumed { row_count: 2, blocker: None });
    }
}
