//! Configures an engine, constructs its components and starts them.

use std::fmt;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::engine::Engine;
use super::node::Node;
use super::sealer::Sealer;
use super::shutdown::{Lifetime, Supervisor};
use crate::background::{BackgroundTasks, Consumers, EventPublisher, Pruner};
use crate::clock::{Clock, SystemClock};
use crate::cluster::{ConsumerId, ConsumerKind, Membership};
use crate::crypto::{MasterKey, PrefixedHeaderNames};
use crate::delivery::{AttemptRunner, AttemptSender};
use crate::dispatch::{Dispatcher, LaneStore, NoticeWriter};
use crate::encoding::{decode_audit_entry, decode_notice};
use crate::entropy::Entropy;
use crate::error::Result;
use crate::event_factory::EventFactory;
use crate::hook::HookError;
use crate::metrics::AttemptMetrics;
use crate::model::{AuditEntry, Catalog, CatalogEntry, Notice};
use crate::network::{AddressGuard, Client, ProxyConnector, SystemResolver, TcpConnector, Transport};
use crate::policy::{Candidate, RoutingRules, VisibilityRule};
use crate::publish::{Appender, Publisher};
use crate::settings::Settings;
use crate::store::{IntoStore, Store};
use crate::store_client::{bind_key, retry_while_unavailable};

/// Configures an [`Engine`] and starts it.
///
/// ```
/// # use hookwright::{Engine, MasterKey};
/// # use hookwright_memory::MemoryStore;
/// # #[tokio::main] async fn main() -> hookwright::Result<()> {
/// let engine = Engine::builder(MemoryStore::new(), MasterKey::generate())
///     .configure(|settings| settings.delivery.pause_after = 20)
///     .visibility(|candidate| candidate.object.kind != "draft")
///     .on_notice(async |notice| Ok(println!("{} is {:?}", notice.url, notice.kind)))
///     .start()
///     .await?;
/// assert_eq!(engine.settings().delivery.pause_after, 20);
/// # engine.shutdown().await }
/// ```
#[must_use]
pub struct EngineBuilder {
    store: Arc<dyn Store>,
    key: MasterKey,
    pub(crate) settings: Settings,
    catalog: Vec<CatalogEntry>,
    visibility_rule: Option<VisibilityRule>,
    consumers: Consumers,
    is_for_maintenance: bool,
    pub(crate) clock: Arc<dyn Clock>,
    delivery_runtime: Option<Handle>,
}

/// The network and randomness dependencies, which the test kit replaces.
pub(crate) struct Dependencies {
    pub(crate) guard: AddressGuard,
    pub(crate) transport: Arc<dyn Transport>,
    pub(crate) entropy: Entropy,
}

impl Engine {
    /// Creates a builder for an engine on `store`. `master_key` must be the same every time that the store is opened.
    pub fn builder(store: impl IntoStore, master_key: MasterKey) -> EngineBuilder {
        EngineBuilder {
            store: store.into_store(),
            key: master_key,
            settings: Settings::default(),
            catalog: Vec::new(),
            visibility_rule: None,
            consumers: Consumers::default(),
            is_for_maintenance: false,
            clock: Arc::new(SystemClock),
            delivery_runtime: None,
        }
    }
}

impl EngineBuilder {
    /// Applies `change` to the settings.
    pub fn configure(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    /// Adds event types to the catalog. With a non-empty catalog, the engine rejects events of other types, and masks
    /// that match no type in it.
    pub fn catalog(mut self, entries: impl IntoIterator<Item = CatalogEntry>) -> Self {
        self.catalog.extend(entries);
        self
    }

    /// Sets the host's visibility rule. It can withhold more events than the engine's rules do, but not fewer.
    ///
    /// `is_visible` is called when an event is published and again before each attempt, so it must be fast and must not
    /// block. If it panics, the delivery is retried later.
    pub fn visibility(self, is_visible: impl Fn(&Candidate<'_>) -> bool + Send + Sync + 'static) -> Self {
        Self { visibility_rule: Some(Box::new(is_visible)), ..self }
    }

    /// Registers `hook` for the notices that an endpoint is failing, has been stopped or has recovered.
    ///
    /// Each notice is passed at least once, in order within its organisation. If `hook` fails, panics or exceeds its
    /// 30 s timeout, it is called again later. Calls for different organisations run concurrently.
    ///
    /// The nodes that have this hook form one consumer, so each notice reaches at least one of them. Further hooks on
    /// one builder each get every notice.
    pub fn on_notice<F>(self, hook: impl Fn(Notice) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), HookError>> + Send + 'static,
    {
        self.on_notice_as("", hook)
    }

    /// Like [`on_notice`](Self::on_notice), for the consumer `consumer_name`: up to 64 printable ASCII characters
    /// without spaces. Each named consumer receives every notice. Other nodes discover a new name within 5 s.
    pub fn on_notice_as<F>(mut self, consumer_name: &str, hook: impl Fn(Notice) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), HookError>> + Send + 'static,
    {
        self.consumers.add_hook(ConsumerKind::Notices.with_name(consumer_name), decode_notice, hook);
        self
    }

    /// Registers `hook` for the audit entry of each management call that takes effect on any node. An entry is
    /// committed with its change, and passed like a [notice](Self::on_notice).
    pub fn on_audit<F>(self, hook: impl Fn(AuditEntry) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), HookError>> + Send + 'static,
    {
        self.on_audit_as("", hook)
    }

    /// Like [`on_audit`](Self::on_audit), for a [named consumer](Self::on_notice_as).
    pub fn on_audit_as<F>(mut self, consumer_name: &str, hook: impl Fn(AuditEntry) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), HookError>> + Send + 'static,
    {
        self.consumers.add_hook(ConsumerKind::Audit.with_name(consumer_name), decode_audit_entry, hook);
        self
    }

    /// Starts no background task, for a one-off job such as [`rekey`](crate::Operator::rekey). The engine then delivers,
    /// relays and prunes nothing, calls no hook, and its settings affect neither the store nor other nodes.
    pub fn for_maintenance(self) -> Self {
        Self { is_for_maintenance: true, ..self }
    }

    /// Sets the clock for timestamps and secret rotation overlaps. Retries and leases use the store's clock.
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Sends deliveries from another Tokio runtime, so that they don't wait behind the host's own tasks.
    ///
    /// `runtime` must have I/O and time enabled, and keep running until the engine has shut down.
    pub fn deliver_on(self, runtime: Handle) -> Self {
        Self { delivery_runtime: Some(runtime), ..self }
    }

    /// Starts the engine on the current Tokio runtime, which must have I/O and time enabled.
    ///
    /// # Errors
    /// [`Invalid`](crate::Error::Invalid) names an invalid setting. [`WrongMasterKey`](crate::Error::WrongMasterKey)
    /// means that the store was first opened with another key.
    pub async fn start(self) -> Result<Engine> {
        self.settings.check()?;
        let guard = AddressGuard::new(&self.settings.network, Arc::new(SystemResolver::default()));
        let client = Arc::new(match self.settings.network.proxy.clone() {
            Some(proxy) => Client::new(&self.settings, guard.clone(), ProxyConnector { proxy, guard: guard.clone() })?,
            None => Client::new(&self.settings, guard.clone(), TcpConnector)?,
        });
        let mut services = JoinSet::new();
        services.spawn(Arc::clone(&client).run_idle_cleanup());
        let dependencies = Dependencies { guard, transport: client, entropy: Entropy::default() };
        self.start_engine(dependencies, services).await
    }

    /// The caller must have validated the settings. The tasks in `services` are stopped last at shutdown.
    pub(crate) async fn start_engine(self, dependencies: Dependencies, mut services: JoinSet<()>) -> Result<Engine> {
        let Self { store, key, mut settings, visibility_rule, consumers, is_for_maintenance, clock, .. } = self;
        let Dependencies { guard, transport, entropy } = dependencies;
        let rules = Arc::new(RoutingRules { catalog: Catalog::new(self.catalog)?, visibility_rule });
        let consumer_ids = consumers.list_ids();
        consumer_ids.iter().try_for_each(ConsumerId::check_name)?;
        settings.delivery.enabled &= !is_for_maintenance;
        let (settings, entropy) = (Arc::new(settings), Arc::new(entropy));

        bind_key(&*store, &key, &entropy).await?;
        let node_id = entropy.generate_bytes();
        let membership = Arc::new(Membership::new(&store, &clock, node_id, &settings, &rules.catalog, consumer_ids));
        if is_for_maintenance {
            membership.read_registry().await?;
        } else {
            retry_while_unavailable(|| membership.send_heartbeat()).await?;
        }

        let runtime = self.delivery_runtime.unwrap_or_else(Handle::current);
        let notice_stored = Arc::new(Notify::new());
        let api_version = settings.api_version.clone();
        let events = EventFactory { clock: clock.clone(), entropy: entropy.clone(), rules: rules.clone(), api_version };
        let events = Arc::new(events);
        let prefixed_names = PrefixedHeaderNames::new(&settings.delivery.header_prefix)?;
        let metrics = AttemptMetrics::register();
        let sender = AttemptSender { transport, key: key.clone(), prefixed_names, clock: clock.clone(), metrics };
        let sender = Arc::new(sender);
        let (rewinds, freshness) = (membership.rewinds.clone(), membership.freshness.clone());
        let lane_store = LaneStore { store: store.clone(), rewinds: rewinds.clone(), freshness };
        let attempts = AttemptRunner { sender: sender.clone(), rules: rules.clone(), entropy: entropy.clone() };
        let topics = membership.consumers.clone();
        let notices = NoticeWriter { events: events.clone(), consumers: topics, notice_stored: notice_stored.clone() };
        let dispatcher = Arc::new(Dispatcher::new(&settings, lane_store, attempts, notices, &runtime, &mut services));
        let appender = Appender { store: store.clone(), rewinds, dispatcher: dispatcher.clone() };
        let publisher = Arc::new(Publisher::new(appender, rules, settings.limits.queue_bytes, &mut services));
        let event_publisher = EventPublisher { events: events.clone(), publisher: publisher.clone() };
        let consumers = if is_for_maintenance { Consumers::default() } else { consumers };
        let configured_retention = settings.feed.retention;
        let pruner = Pruner { store: store.clone(), clock, membership: membership.clone(), configured_retention };
        let background = Arc::new(BackgroundTasks::new(pruner, event_publisher, consumers, notice_stored));
        if !is_for_maintenance {
            let (membership, dispatcher, publisher) = (membership.clone(), dispatcher.clone(), publisher.clone());
            let clear_caches = move || {
                publisher.clear_routes();
                dispatcher.registry.invalidate_views();
            };
            services.spawn(async move { membership.run(clear_caches).await });
        }
        let supervisor = Supervisor {
            store: store.clone(),
            membership: membership.clone(),
            background: (!is_for_maintenance).then(|| background.clone()),
            dispatcher: dispatcher.clone(),
            delivery_runtime: runtime,
            delivery_timeout: settings.delivery.timeout,
            services,
        };
        Ok(Engine(Arc::new(Node {
            guard,
            sealer: Sealer { key, entropy },
            lifetime: Lifetime::spawn_supervisor(supervisor),
            settings,
            store,
            events,
            publisher,
            sender,
            dispatcher,
            membership,
            background,
        })))
    }
}

impl fmt::Debug for EngineBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EngineBuilder").field("settings", &self.settings).finish_non_exhaustive()
    }
}
