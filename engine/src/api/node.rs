//! The components to which the public handles delegate. No component refers back to this struct.

use std::sync::Arc;

use super::sealer::Sealer;
use super::shutdown::Lifetime;
use crate::background::BackgroundTasks;
use crate::cluster::Membership;
use crate::delivery::AttemptSender;
use crate::dispatch::Dispatcher;
use crate::event_factory::EventFactory;
use crate::network::AddressGuard;
use crate::publish::Publisher;
use crate::settings::Settings;
use crate::store::Store;

pub(crate) struct Node {
    pub(super) settings: Arc<Settings>,
    pub(super) store: Arc<dyn Store>,
    pub(super) events: Arc<EventFactory>,
    pub(super) publisher: Arc<Publisher>,
    pub(super) guard: AddressGuard,
    pub(super) sealer: Sealer,
    pub(super) sender: Arc<AttemptSender>,
    pub(crate) dispatcher: Arc<Dispatcher>,
    pub(crate) membership: Arc<Membership>,
    pub(crate) background: Arc<BackgroundTasks>,
    pub(super) lifetime: Lifetime,
}
