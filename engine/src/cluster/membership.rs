//! A node's heartbeat, which renews its registry entry, applies the store-wide settings and fences a rewound store.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::registry_entries::{
    ADMIN_ONLY_TYPES_KEY, DeliveryEntry, NODE_KEY_PREFIX, NodeEntry, PROBE_KEY, RETENTION_KEY, delete_entry, put_entry,
};
use super::view_ttl::SLOW_CALL_LATENCY;
use super::{ConsumerId, ConsumerTopics, DEFAULT_VIEW_TTL, RegistryView, RewindDetector, ViewFreshness};
use crate::clock::Clock;
use crate::error::{Error, Result, format_error_chain};
use crate::metrics::StoreGauges;
use crate::model::Catalog;
use crate::policy::{NodeRules, RetentionTracker, get_requested_retention, merge_publish_rules};
use crate::settings::Settings;
use crate::store::{Fence, REWIND_JUMP, RegistryChange, Store, StoreError};
use crate::store_client::{call_with_timeout, retry_while_unavailable};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// A fence rewrites every organisation and lane, so it has a longer timeout than other store calls.
const FENCE_TIMEOUT: Duration = Duration::from_mins(10);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Membership {
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    entry: NodeEntry,
    own_consumers: Vec<ConsumerId>,
    pub(crate) consumers: Arc<ConsumerTopics>,
    pub(crate) rewinds: Arc<RewindDetector>,
    pub(crate) freshness: Arc<ViewFreshness>,
    pub(crate) gauges: StoreGauges,
    heartbeat_requested: Arc<Notify>,
    /// Notified when the store has been fenced, by this node or another.
    fenced: Notify,
    retention: Mutex<RetentionTracker>,
    /// The maximum time for which another node, as of the last registry read, may have an attempt in flight.
    claim_delay: Mutex<Duration>,
    has_external_publishers: AtomicBool,
    /// The result and end time of the last readiness probe.
    last_probe: tokio::sync::Mutex<Option<(Result<()>, Instant)>>,
}

impl Membership {
    pub(crate) fn new(
        store: &Arc<dyn Store>,
        clock: &Arc<dyn Clock>,
        node_id: [u8; 8],
        settings: &Settings,
        catalog: &Catalog,
        own_consumers: Vec<ConsumerId>,
    ) -> Self {
        let delivery = settings.delivery.enabled.then(|| DeliveryEntry {
            timeout: settings.delivery.timeout,
            view_ttl: DEFAULT_VIEW_TTL,
            rules: NodeRules::new(settings, catalog),
        });
        let heartbeat_requested = Arc::new(Notify::new());
        let key = format!("{NODE_KEY_PREFIX}{}", hex::encode(node_id));
        let retention = settings.feed.get_configured_retention();
        Self {
            entry: NodeEntry { key, started_at: clock.now().into(), retention, delivery },
            store: Arc::clone(store),
            clock: Arc::clone(clock),
            own_consumers,
            consumers: Arc::default(),
            rewinds: Arc::new(RewindDetector::new(Arc::clone(&heartbeat_requested))),
            freshness: Arc::new(ViewFreshness::new(Arc::clone(&heartbeat_requested))),
            gauges: StoreGauges::register(),
            heartbeat_requested,
            fenced: Notify::new(),
            retention: Mutex::default(),
            claim_delay: Mutex::default(),
            has_external_publishers: AtomicBool::new(false),
            last_probe: Default::default(),
        }
    }

    /// Returns the effective retention as of the last registry read.
    pub(crate) fn get_retention(&self) -> Duration {
        self.retention.lock().get_retention()
    }

    /// Whether events can be inserted into the outbox without an engine, as by SQL publishing.
    pub(crate) fn has_external_publishers(&self) -> bool {
        self.has_external_publishers.load(Relaxed)
    }

    /// Sends heartbeats until it is dropped, and calls `clear_caches` after each fence.
    pub(crate) async fn run(&self, clear_caches: impl Fn()) {
        let heartbeats = async {
            loop {
                _ = timeout(HEARTBEAT_INTERVAL, self.heartbeat_requested.notified()).await;
                while let Err(error) = self.send_heartbeat().await {
                    tracing::warn!(error = format_error_chain(&error), "the node's heartbeat failed");
                    let is_transient = matches!(error, Error::Unavailable(_));
                    sleep(if is_transient { RETRY_INTERVAL } else { HEARTBEAT_INTERVAL }).await;
                }
            }
        };
        let fences = async {
            loop {
                self.fenced.notified().await;
                clear_caches();
            }
        };
        tokio::join!(biased; heartbeats, fences);
    }

    pub(crate) async fn send_heartbeat(&self) -> Result<()> {
        let view = self.write_own_entries().await?;
        // An empty append checks the watermark, so an idle node detects a rewind too.
        let watermark_check = call_with_timeout(self.rewinds.append(&*self.store, &[])).await;
        match self.rewinds.get_pending_fence() {
            Some(rewind_count) => self.apply_fence(rewind_count).await?,
            None => _ = watermark_check?,
        }
        if self.entry.delivery.is_some() { self.write_shared_settings(&view).await } else { Ok(()) }
    }

    async fn write_own_entries(&self) -> Result<RegistryView> {
        let (mut entry, sent_at) = (self.entry.clone(), Instant::now());
        let view_ttl = self.freshness.get_required_ttl(sent_at);
        entry.delivery.iter_mut().for_each(|delivery| delivery.view_ttl = view_ttl);
        let consumers = self.own_consumers.iter().map(|consumer| put_entry(&consumer.to_registry_key(), &()));
        let changes: Vec<_> = consumers.chain([put_entry(&self.entry.key, &entry)]).collect::<Result<_>>()?;

        let view = self.update_registry(&changes).await.inspect_err(|_| self.gauges.set_store_down())?;
        let latency = sent_at.elapsed();
        self.gauges.set_store_up(latency);
        self.freshness.confirm_announcement(view_ttl, sent_at, Instant::now());
        if latency >= SLOW_CALL_LATENCY {
            tracing::warn!(latency_ms = latency.as_millis(), "the store is slow, which slows delivery");
        }
        Ok(view)
    }

    /// Only nodes that deliver call this. A longer retention that another node requests is effective, but only that
    /// node may store it.
    async fn write_shared_settings(&self, view: &RegistryView) -> Result<()> {
        let senders = view.nodes.iter().filter_map(|node| Some(&node.delivery.as_ref()?.rules));
        let rules = merge_publish_rules(&senders.collect::<Vec<_>>(), &view.admin_only_types);
        self.has_external_publishers.store(call_with_timeout(self.store.declare_rules(&rules)).await?, Relaxed);

        let requested = get_requested_retention(self.entry.retention, view.retention);
        let retention = self.get_retention().min(requested.max(view.retention.unwrap_or_default()));
        let mut changes: Vec<_> = view.expired_node_keys.iter().map(|key| delete_entry(key)).collect();
        if view.retention != Some(retention) {
            changes.push(put_entry(RETENTION_KEY, &retention)?);
        }
        if view.admin_only_types != rules.admin_only_types {
            changes.push(put_entry(ADMIN_ONLY_TYPES_KEY, &rules.admin_only_types)?);
        }
        if changes.is_empty() { Ok(()) } else { self.update_registry(&changes).await.map(drop) }
    }

    /// Reads the registry, with retries while the store is unavailable.
    pub(crate) async fn read_registry(&self) -> Result<RegistryView> {
        retry_while_unavailable(|| self.update_registry(&[])).await
    }

    /// Applies `changes` in one store call, and updates this node's state from the returned registry.
    async fn update_registry(&self, changes: &[RegistryChange]) -> Result<RegistryView> {
        let known_rewind_count = self.rewinds.get_rewind_count();
        let registry = call_with_timeout(self.store.update_registry(changes)).await;
        let view = RegistryView::decode(&registry.inspect_err(|_| self.retention.lock().restart_delay())?)?;

        let claim_delay = view.list_other_senders(&self.entry.key).map(|node| node.view_ttl + node.timeout).max();
        let mut known_claim_delay = self.claim_delay.lock();
        if view.rewind_count < known_rewind_count {
            self.rewinds.report_rewind(known_rewind_count);
        } else if self.rewinds.advance_rewind_count(view.rewind_count) {
            self.fenced.notify_one();
        }
        // A rewind may have removed the entries of nodes that are still running.
        let previous_delay = self.rewinds.get_pending_fence().map(|_| *known_claim_delay);
        *known_claim_delay = claim_delay.max(previous_delay).unwrap_or_default();

        let configured = view.nodes.iter().map(|node| node.retention).chain([self.entry.retention]);
        let requested = configured.map(|retention| get_requested_retention(retention, view.retention)).max();
        // A node that doesn't deliver leaves the stored retention as it is.
        let minimum = view.retention.filter(|_| self.entry.delivery.is_none());
        let requested = requested.max(minimum).unwrap_or_default();
        self.retention.lock().update(requested, view.retention, self.clock.now().into());
        self.consumers.replace_topics(view.consumer_ages.keys());
        Ok(view)
    }

    /// Fences the store for a rewind that no node has detected.
    pub(crate) async fn force_fence(&self) -> Result<()> {
        let rewind_count = self.read_registry().await?.rewind_count.max(self.rewinds.get_rewind_count());
        self.apply_fence(rewind_count + 1).await
    }

    async fn apply_fence(&self, rewind_count: u64) -> Result<()> {
        let fence = Fence { rewind_count, claim_delay: *self.claim_delay.lock() };
        let fenced = timeout(FENCE_TIMEOUT, self.store.apply_fence(&fence)).await.map_err(StoreError::unavailable)?;
        if fenced? {
            self.gauges.rewinds.increment(1);
            let effect = "all leases are fenced, and sequence numbers and feed positions jump ahead";
            tracing::error!(rewind_count, jump = REWIND_JUMP, "the store has been rewound: {effect}");
        }
        self.read_registry().await.map(drop)
    }

    /// Call this after a write that restricts what is sent. Within a second of its return, no node starts an attempt
    /// on a view from before the write.
    pub(crate) async fn wait_for_slow_nodes(&self) -> Result<()> {
        let view = self.read_registry().await?;
        let view_ttl = view.list_other_senders(&self.entry.key).map(|node| node.view_ttl).max();
        if let Some(view_ttl) = view_ttl.filter(|&view_ttl| view_ttl > DEFAULT_VIEW_TTL) {
            sleep(view_ttl - DEFAULT_VIEW_TTL).await;
        }
        Ok(())
    }

    /// Writes one registry entry, to test whether the store accepts writes. Callers may be unauthenticated, so
    /// concurrent calls share one write.
    pub(crate) async fn probe_store(&self) -> Result<()> {
        let called_at = Instant::now();
        let mut last_probe = self.last_probe.lock().await;
        if let Some((result, _)) = last_probe.as_ref().filter(|(_, ended_at)| called_at < *ended_at) {
            return result.clone();
        }
        let sent_at = Instant::now();
        let probe = timeout(PROBE_TIMEOUT, self.update_registry(&[put_entry(PROBE_KEY, &())?])).await;
        let result = probe.unwrap_or_else(|elapsed| Err(StoreError::unavailable(elapsed).into())).map(drop);
        match result {
            Ok(()) => self.gauges.set_store_up(sent_at.elapsed()),
            Err(_) => self.gauges.set_store_down(),
        }
        last_probe.insert((result, Instant::now())).0.clone()
    }

    pub(crate) async fn deregister_consumer(&self, consumer: &ConsumerId) -> Result<()> {
        self.update_registry(&[delete_entry(&consumer.to_registry_key())]).await.map(drop)
    }

    /// Deletes this node's registry entry. Errors are ignored, because the entry expires anyway.
    pub(crate) async fn deregister_node(&self) {
        _ = call_with_timeout(self.store.update_registry(&[delete_entry(&self.entry.key)])).await;
    }
}
