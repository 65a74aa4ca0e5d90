//! The engine's decision logic, as pure functions: no I/O, and time and randomness are passed in.

mod addresses;
mod publish_rules;
mod redaction;
mod retention;
mod retry;
mod retry_after;
mod routing;

pub(crate) use addresses::is_public;
pub(crate) use publish_rules::{NodeRules, merge_publish_rules};
pub(crate) use redaction::Redactor;
pub(crate) use retention::{RetentionTracker, get_requested_retention};
pub(crate) use retry::{AttemptResult, Decision, Outcome, decide_progress};
pub(crate) use retry_after::parse_retry_after;
pub use routing::{Candidate, Withheld};
pub(crate) use routing::{RoutingRules, VisibilityRule};
