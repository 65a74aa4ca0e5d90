//! Store wrappers that inject failures and latency, or override single methods.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use hookwright::store::*;
use hookwright::{EndpointId, EventId, OrgId};
use tokio::sync::broadcast;
use tokio::time::sleep;

/// The fault to inject into one store call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreFault {
    /// The call fails without reaching the store.
    Refused,
    /// The store executes the call, but the caller gets an error.
    ReplyLost,
    /// The call is delayed by this duration before it reaches the store.
    Delayed(Duration),
    /// The store executes the call, and its reply is delayed by this duration.
    ReplyDelayed(Duration),
    /// The call fails immediately. If it writes events, lanes or endpoints, the store executes it after this duration.
    CommitsLate(Duration),
}

type FaultSelector = dyn Fn(&'static str) -> Option<StoreFault> + Send + Sync;

/// A store that injects the fault that a callback selects for each call. It doesn't forward the inner store's hints.
#[derive(Clone)]
pub struct FaultyStore {
    decorator: Arc<dyn StoreDecorator>,
    select_fault: Arc<FaultSelector>,
    hints: Option<broadcast::Sender<Vec<EndpointId>>>,
}

impl FaultyStore {
    /// Wraps `store`. `select_fault` is called before each store call, with the method's name.
    pub fn new(
        store: impl IntoStore,
        select_fault: impl Fn(&'static str) -> Option<StoreFault> + Send + Sync + 'static,
    ) -> Self {
        Self { decorator: Arc::new(Passthrough(store.into_store())), select_fault: Arc::new(select_fault), hints: None }
    }

    /// Returns a store that forwards every call to `decorator` and injects no fault.
    #[doc(hidden)]
    pub fn from_decorator(decorator: impl StoreDecorator) -> Self {
        Self { decorator: Arc::new(decorator), select_fault: Arc::new(|_| None), hints: None }
    }

    /// Exchanges hints with the stores that share `channel`. Any fault injected into `send_hint` drops that hint.
    #[must_use]
    pub fn with_hint_channel(self, channel: broadcast::Sender<Vec<EndpointId>>) -> Self {
        Self { hints: Some(channel), ..self }
    }
}

async fn inject_fault<T>(fault: Option<StoreFault>, call: impl Future<Output = StoreResult<T>>) -> StoreResult<T> {
    use StoreFault::{CommitsLate, Delayed, Refused, ReplyDelayed, ReplyLost};
    match fault {
        None => call.await,
        Some(Refused | CommitsLate(_)) => Err(StoreError::unavailable("injected fault: the call was refused")),
        Some(ReplyLost) => call.await.and(Err(StoreError::unavailable("injected fault: the reply was lost"))),
        Some(Delayed(delay)) => sleep(delay).then(|()| call).await,
        Some(ReplyDelayed(delay)) => {
            let reply = call.await;
            sleep(delay).await;
            reply
        }
    }
}

impl fmt::Debug for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FaultyStore").finish_non_exhaustive()
    }
}

/// The decorator that overrides no method.
struct Passthrough(Arc<dyn Store>);

impl StoreDecorator for Passthrough {
    fn get_inner(&self) -> &dyn Store {
        &*self.0
    }
}

/// Generates [`StoreDecorator`] and the store traits of [`FaultyStore`] from one list of methods. A method marked
/// `late` supports [`StoreFault::CommitsLate`]. The block after `with` is copied into the trait's implementation.
macro_rules! forward_methods {
    ($($name:ident {
        $(fn $method:ident($($argument:ident: $kind:ty),*) -> $reply:ty;)*
        $(late fn $write:ident($input:ty $(, $optional:ident: $optional_kind:ty)?) -> $written:ty;)*
    } with { $($items:tt)* })*) => {
        /// The methods of a store, each of which forwards to the inner store unless it is overridden.
        #[allow(missing_docs, reason = "the store traits document the methods")]
        #[async_trait]
        pub trait StoreDecorator: Send + Sync + 'static {
            fn get_inner(&self) -> &dyn Store;
            $($(async fn $method(&self, $($argument: $kind),*) -> StoreResult<$reply> {
                self.get_inner().$method($($argument),*).await
            })*
            $(async fn $write(&self, input: $input $(, $optional: $optional_kind)?) -> StoreResult<$written> {
                self.get_inner().$write(input $(, $optional)?).await
            })*)*
        }

        $(#[async_trait]
        impl $name for FaultyStore {
            $(async fn $method(&self, $($argument: $kind),*) -> StoreResult<$reply> {
                inject_fault((self.select_fault)(stringify!($method)), self.decorator.$method($($argument),*)).await
            })*
            $(async fn $write(&self, input: $input $(, $optional: $optional_kind)?) -> StoreResult<$written> {
                let fault = (self.select_fault)(stringify!($write));
                if let Some(StoreFault::CommitsLate(delay)) = fault {
                    let (decorator, input) = (Arc::clone(&self.decorator), input.to_owned());
                    $(let $optional = $optional.cloned();)?
                    tokio::spawn(async move {
                        sleep(delay).await;
                        decorator.$write(&input $(, $optional.as_ref())?).await
                    });
                }
                inject_fault(fault, self.decorator.$write(input $(, $optional)?)).await
            })*
            $($items)*
        })*
    };
}

forward_methods! {
    EventStore {
        fn read_feed(org: &OrgId, query: &FeedQuery) -> FeedPage;
        fn get_event(org: &OrgId, id: EventId) -> Option<StoredEvent>;
        fn get_receipt(org: &OrgId, key: &[u8; 32]) -> Option<StoredReceipt>;
        fn prune_events(retention: Duration, cursor: Option<Bytes>, limit: usize) -> Option<Bytes>;
        fn read_outbox(topic: Topic, excluded_orgs: &[OrgId], budget: Budget) -> Vec<OutboxRow>;
        fn delete_outbox_rows(topic: Topic, ids: &[u64]) -> ();
        fn declare_rules(rules: &PublishRules) -> bool;
        late fn append_events(&[Append], watermark: Option<&Watermark>) -> Vec<WriteResult<AppendResult>>;
    } with {}

    DeliveryQueue {
        fn read_lanes(reads: &[LaneRead]) -> Vec<Option<LaneView>>;
        fn list_deliveries(lane: &LaneId, query: &LogQuery) -> Option<LogPage>;
        fn find_deliveries(lane: &LaneId, events: &[u64]) -> Option<LogPage>;
        fn list_busy_lanes(after: Option<&LaneId>, limit: usize) -> Vec<BusyLane>;
        late fn claim_lanes(&Claim) -> ClaimResult;
        late fn write_checkpoints(&[Checkpoint]) -> Vec<CheckpointResult>;
    } with {
        fn send_hint(&self, endpoints: Vec<EndpointId>) {
            if let Some(channel) = self.hints.as_ref().filter(|_| (self.select_fault)("send_hint").is_none()) {
                _ = channel.send(endpoints);
            }
        }

        async fn watch_hints(&self, watcher: Watcher<'_>) {
            let Some(mut hints) = self.hints.as_ref().map(broadcast::Sender::subscribe) else { return };
            loop {
                watcher(&hints.recv().await.unwrap_or_default());
            }
        }
    }

    EndpointRepo {
        fn bind_key(check: Bytes) -> Bytes;
        fn get_endpoints(org: &OrgId) -> EndpointSet;
        fn list_rows(listing: &Listing, budget: Budget) -> Vec<Row>;
        fn load_rows(rows: &[Row]) -> ();
        fn update_registry(changes: &[RegistryChange]) -> Registry;
        fn create_snapshot() -> Arc<dyn Store>;
        late fn apply_fence(&Fence) -> bool;
        late fn apply_management_write(&ManagementWrite) -> WriteResult<AppliedWrite>;
    } with {
        async fn close(&self) {
            self.decorator.get_inner().close().await;
        }
    }
}
