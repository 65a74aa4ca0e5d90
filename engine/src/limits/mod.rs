//! Limits on memory and sockets that keep one organisation or endpoint from starving the others.

pub(crate) mod byte_quota;
pub(crate) mod resource_pool;
