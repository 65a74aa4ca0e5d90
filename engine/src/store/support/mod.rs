//! Logic that backends call, so that none implements it again.

mod lease_table;
mod management_write;
mod stored_lane;

pub use lease_table::{CheckpointDecision, LeaseTable, SavedLease};
pub use management_write::{AppliedWrite, LockedEvent, LockedState, ManagementWrite, Mutation, WritePlan, WriteScope};
pub use stored_lane::StoredLaneV2;
