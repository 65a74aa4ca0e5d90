//! The public API: [`Engine`], [`Org`] for one organisation, and [`Operator`] for all organisations.

/// Defines builder-style setters. Each takes the type of its field, or `T` for a field of type `Option<T>`.
macro_rules! define_setters {
    ($($field:ident: $type:ty),*) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](field@Self::", stringify!($field), ").")]
        #[must_use]
        pub fn $field(self, $field: $type) -> Self {
            Self { $field: $field.into(), ..self }
        }
    )*};
}

mod audit;
mod builder;
mod deliveries;
mod endpoint_status;
mod endpoints;
mod engine;
mod event_deliveries;
mod events;
mod failing_endpoints;
mod feed;
mod idempotency;
mod node;
mod operator;
mod org;
mod rekey;
mod replay;
mod sealer;
mod secrets;
mod shutdown;
mod stats;
mod tokens;

#[cfg(feature = "test-kit")]
pub(crate) use builder::Dependencies;
pub use builder::EngineBuilder;
pub use deliveries::DeliveryFilter;
pub use endpoints::NewEndpoint;
pub use engine::Engine;
pub use event_deliveries::EventDeliveries;
pub use failing_endpoints::{EndpointProblem, ProblemEndpoint, ProblemFilter};
pub use feed::FeedFilter;
pub use operator::{Operator, Retried};
pub use org::Org;
pub use rekey::Rekeyed;
pub use replay::{Replay, Replayed};
pub use secrets::EndpointWithSecret;
pub use stats::Stats;
