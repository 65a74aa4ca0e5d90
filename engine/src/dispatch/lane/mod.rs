//! One leased lane. The [`scheduler`] decides from the [`state`], and the [`task`] does the I/O. Except in `task`,
//! the code is pure: it neither waits nor reads a clock.

pub(super) mod checkpoint;
mod freshness;
pub(super) mod lease;
pub(super) mod prefetch_buffer;
pub(super) mod scheduler;
pub(super) mod state;
pub(super) mod task;
#[cfg(test)]
mod tests;
