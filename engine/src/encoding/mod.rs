//! The stored form of every value that the engine gives a store as opaque bytes, and the body that receivers get.
//!
//! The stored types are private to this module, so a new field in a public struct can't change a format by accident.
//! They still contain public enums and `Object`, whose serde names and variant order are therefore part of the format.

mod attempt;
mod body;
mod config;
mod event;
mod notifications;
mod outbox;
mod versions;

pub(crate) use attempt::{decode_attempt, encode_attempt};
pub(crate) use body::build_body;
pub(crate) use config::{EndpointConfig, PreviousSecret, Secrets};
pub(crate) use event::PreparedEvent;
pub(crate) use notifications::{
    decode_audit_entry, decode_notice, decode_timestamp, encode_audit_entry, encode_notice,
};
pub(crate) use outbox::{decode_outbox_event, encode_outbox_event};
pub(crate) use versions::Encoding;
