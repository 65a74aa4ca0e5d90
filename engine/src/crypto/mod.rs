//! Signing secrets, the two signature formats, and the master key that seals the secrets.

mod master_key;
mod secret;
mod signing;

pub use master_key::MasterKey;
pub(crate) use master_key::UNFINISHED_IMPORT;
pub use secret::Secret;
pub(crate) use signing::{
    AttemptMetadata, PrefixedHeaderNames, WEBHOOK_ID, WEBHOOK_SIGNATURE, WEBHOOK_TIMESTAMP, build_signed_headers,
};
