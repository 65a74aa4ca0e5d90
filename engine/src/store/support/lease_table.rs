//! Leases and the index of due lanes, for stores that only one process opens.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use crate::clock::Micros;
use crate::model::{Lane, LaneId};
use crate::store::types::{BusyLane, Checkpoint, CheckpointResult, Claim, Fence, Lease, LeaseChange};

/// An in-memory table of leases, and an index of lanes by due time.
///
/// A store that only one process can open needn't persist either: when it opens, no lease is held, and it
/// [schedules](Self::schedule_lane) its lanes again. A lane with no work and no lease has no entry.
#[derive(Clone, Debug, Default)]
pub struct LeaseTable {
    entries: HashMap<LaneId, Entry>,
    due_index: BTreeSet<(Micros, LaneId)>,
    last_token: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Entry {
    /// The lane's key in `due_index`, while it has work.
    due_at: Option<Micros>,
    lease: Option<LeaseState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct LeaseState {
    token: u64,
    expires_at: Micros,
    last_checkpoint: u64,
}

/// A copy of a lane's lease, for [`LeaseTable::restore_leases`].
#[derive(Clone, Debug)]
pub struct SavedLease(LaneId, Option<LeaseState>);

impl SavedLease {
    /// Creates the saved state of a lane without a lease, which undoes a claim.
    pub fn create_unleased(id: LaneId) -> Self {
        Self(id, None)
    }
}

/// The result of [`LeaseTable::check_checkpoint`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckpointDecision {
    /// Store this lane and the checkpoint's rows, and return [`CheckpointResult::Done`] with the lane.
    Apply(Lane),
    /// Write nothing, and return this result.
    Reply(CheckpointResult),
}

impl LeaseTable {
    /// Updates the index after `lane` has been written.
    pub fn schedule_lane(&mut self, id: &LaneId, lane: &Lane, now: Micros) {
        let old = self.get_entry(id);
        // A lane that is already due keeps its earlier `due_at`, and so its priority in a claim.
        let earliest = old.due_at.map_or(now, |due_at| due_at.min(now));
        let blocked_until = lane.not_before.max(old.lease.map(|lease| lease.expires_at));
        let due_at = blocked_until.map_or(earliest, |time| time.max(earliest));
        self.replace_entry(id, old, Entry { due_at: lane.has_work().then_some(due_at), ..old });
    }

    /// Removes the entry of a deleted lane.
    pub fn remove_lane(&mut self, id: &LaneId) {
        self.replace_entry(id, self.get_entry(id), Entry::default());
    }

    /// [Advances](Fence::advance_lane) `lane` by `jump`, and ends its lease as `fence` requires.
    pub fn fence_lane(&mut self, id: &LaneId, lane: &mut Lane, fence: &Fence, jump: u64, now: Micros) {
        Fence::advance_lane(lane, jump);
        self.last_token += jump;
        let unowned = LeaseState { token: self.last_token, expires_at: now + fence.claim_delay, last_checkpoint: 0 };
        let lease = (!fence.claim_delay.is_zero()).then_some(unowned);
        self.replace_entry(id, self.get_entry(id), Entry { due_at: None, lease });
        self.schedule_lane(id, lane, now);
    }

    /// Returns a copy of a lane's lease, for undoing a change whose commit fails.
    pub fn save_lease(&self, id: &LaneId) -> SavedLease {
        SavedLease(id.clone(), self.get_entry(id).lease)
    }

    /// Restores the `saved` leases and clears the index, after which the store must [schedule](Self::schedule_lane) its
    /// lanes again. Other leases stay valid: ending them would repeat the deliveries that have no checkpoint yet.
    pub fn restore_leases(&mut self, saved: Vec<SavedLease>) {
        for SavedLease(id, lease) in saved.into_iter().rev() {
            self.entries.entry(id).or_default().lease = lease;
        }
        self.due_index.clear();
        self.entries.retain(|_, entry| {
            entry.due_at = None;
            entry.lease.is_some()
        });
    }

    /// Leases the lanes that have been due the longest.
    pub fn claim_lanes(&mut self, claim: &Claim, now: Micros) -> Vec<Lease> {
        let due = self.due_index.iter().take_while(|(due_at, _)| *due_at <= now).take(claim.max_lanes);
        let lanes: Vec<_> = due.map(|(_, id)| id.clone()).collect();
        let expires_at = now + claim.ttl;
        let grant_lease = |lane: LaneId| {
            self.last_token += 1;
            let lease = LeaseState { token: self.last_token, expires_at, last_checkpoint: 0 };
            self.replace_entry(&lane, self.get_entry(&lane), Entry { due_at: Some(expires_at), lease: Some(lease) });
            Lease { lane, token: lease.token }
        };
        lanes.into_iter().map(grant_lease).collect()
    }

    /// Returns the time until the next lane is due.
    pub fn get_next_due_in(&self, now: Micros) -> Option<Duration> {
        self.due_index.first().map(|(due_at, _)| due_at.duration_since(now))
    }

    /// Describes a lane for [`list_busy_lanes`](crate::store::DeliveryQueue::list_busy_lanes).
    pub fn describe_lane(&self, id: LaneId, lane: Lane, now: Micros) -> BusyLane {
        let due_for = self.get_entry(&id).due_at.map_or(Duration::ZERO, |due_at| now.duration_since(due_at));
        BusyLane::new(id, lane, due_for)
    }

    /// Checks `checkpoint` against its lease and the stored `lane`, and updates the lease if it applies. `lacks_delivery`
    /// is whether the lane lacks one of the [attempted](Checkpoint::attempted) deliveries at or after its front.
    pub fn check_checkpoint(
        &mut self,
        checkpoint: &Checkpoint,
        mut lane: Lane,
        lacks_delivery: bool,
        now: Micros,
    ) -> CheckpointDecision {
        let id = &checkpoint.lease.lane;
        let entry = self.get_entry(id);
        let Some(mut lease) = entry.lease.filter(|lease| lease.token == checkpoint.lease.token) else {
            return CheckpointDecision::Reply(CheckpointResult::Lost);
        };
        if checkpoint.number <= lease.last_checkpoint {
            return CheckpointDecision::Reply(CheckpointResult::Done(lane));
        }
        if lacks_delivery || lane.epoch < checkpoint.expected_epoch || lane.progress.front < checkpoint.expected_front {
            return CheckpointDecision::Reply(CheckpointResult::Rewound);
        }
        if checkpoint.expected_epoch != lane.epoch {
            return CheckpointDecision::Reply(CheckpointResult::Changed(lane));
        }
        lease.last_checkpoint = checkpoint.number;
        let lease = match checkpoint.lease_change {
            LeaseChange::Keep => Some(lease),
            LeaseChange::Extend(ttl) => Some(LeaseState { expires_at: now + ttl, ..lease }),
            LeaseChange::Release => None,
        };
        self.replace_entry(id, entry, Entry { lease, ..entry });
        lane.progress = checkpoint.progress.clone();
        lane.not_before = checkpoint.wait.map(|wait| now + wait);
        self.schedule_lane(id, &lane, now);
        CheckpointDecision::Apply(lane)
    }

    fn get_entry(&self, id: &LaneId) -> Entry {
        self.entries.get(id).copied().unwrap_or_default()
    }

    fn replace_entry(&mut self, id: &LaneId, old: Entry, new: Entry) {
        if old.due_at != new.due_at {
            if let Some(due_at) = old.due_at {
                self.due_index.remove(&(due_at, id.clone()));
            }
            if let Some(due_at) = new.due_at {
                self.due_index.insert((due_at, id.clone()));
            }
        }
        if new == Entry::default() {
            self.entries.remove(id);
        } else if new != old {
            self.entries.insert(id.clone(), new);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::EndpointId;
    use crate::store::Budget;

    #[test]
    fn a_checkpoint_whose_commit_failed_applies_again_under_the_same_lease() {
        let (mut leases, now, lane) = (LeaseTable::default(), Micros(0), Lane { back: 2, ..Lane::new(1, None) });
        let id = LaneId { org: 1.into(), endpoint: EndpointId::from_bytes([1; 16]) };
        let claim = Claim { max_lanes: 1, ttl: Duration::from_secs(30), prefetch: Budget::default() };
        leases.schedule_lane(&id, &lane, now);
        let checkpoint = Checkpoint {
            lease: leases.claim_lanes(&claim, now).remove(0),
            number: 1,
            expected_epoch: 0,
            expected_front: 1,
            attempted: Vec::new(),
            progress: lane.progress.clone(),
            wait: None,
            attempts: Vec::new(),
            failed: Vec::new(),
            outbox: Vec::new(),
            lease_change: LeaseChange::Release,
        };

        let saved = leases.save_lease(&id);
        leases.check_checkpoint(&checkpoint, lane.clone(), false, now);
        leases.restore_leases(vec![saved]);
        leases.schedule_lane(&id, &lane, now);
        assert_eq!(leases.claim_lanes(&claim, now), []);
        assert_eq!(leases.check_checkpoint(&checkpoint, lane.clone(), false, now), CheckpointDecision::Apply(lane));
    }
}
