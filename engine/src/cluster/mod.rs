//! The state that nodes share through the store's registry: the running nodes, the retention, the rules for SQL
//! publishing, the consumers of notices and audit entries, and the rewind count.

mod consumers;
mod membership;
mod registry_entries;
mod rewind;
mod view_ttl;

pub(crate) use consumers::{ConsumerId, ConsumerKind, ConsumerTopics};
pub(crate) use membership::Membership;
pub(crate) use registry_entries::RegistryView;
pub(crate) use rewind::RewindDetector;
pub(crate) use view_ttl::{DEFAULT_VIEW_TTL, ViewFreshness};
