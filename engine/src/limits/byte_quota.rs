//! A limit on the bytes that callers hold in memory, which no single organisation can exhaust.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::model::OrgId;

/// Below 50 % of `capacity`, any organisation acquires at once. Above it, each gets 25 % and its own wait queue.
#[derive(Debug)]
pub struct ByteQuota {
    capacity: u32,
    global: Arc<Semaphore>,
    per_org: Mutex<HashMap<OrgId, Weak<Semaphore>>>,
}

/// A permit for part of a global limit and, optionally, of a narrower quota within it. Released on drop.
#[derive(Debug)]
pub struct QuotaPermit {
    pub(super) _permits: [Option<OwnedSemaphorePermit>; 2],
}

impl ByteQuota {
    /// Creates a quota of `capacity` bytes.
    pub fn new(capacity: u32) -> Self {
        Self { capacity, global: Arc::new(Semaphore::new(capacity as usize)), per_org: Mutex::default() }
    }

    /// Waits until `byte_count` bytes are available. A `byte_count` above the capacity acquires the whole capacity.
    pub async fn acquire(&self, org: Option<&OrgId>, byte_count: usize) -> QuotaPermit {
        let byte_count = u32::try_from(byte_count).unwrap_or(u32::MAX).min(self.capacity);
        let is_above_half = self.global.available_permits() < self.capacity as usize / 2 + byte_count as usize;
        let org_limit = self.capacity.div_ceil(4);
        let org_permit = match org.filter(|_| is_above_half).map(|org| self.get_org_semaphore(org, org_limit)) {
            Some(semaphore) => semaphore.acquire_many_owned(byte_count.min(org_limit)).await.ok(),
            None => None,
        };
        QuotaPermit { _permits: [org_permit, Arc::clone(&self.global).acquire_many_owned(byte_count).await.ok()] }
    }

    fn get_org_semaphore(&self, org: &OrgId, org_limit: u32) -> Arc<Semaphore> {
        let mut per_org = self.per_org.lock();
        per_org.get(org).and_then(Weak::upgrade).unwrap_or_else(|| {
            // Removing unused entries only when the map is about to grow keeps the amortised cost constant.
            if per_org.len() == per_org.capacity() {
                per_org.retain(|_, semaphore| semaphore.strong_count() > 0);
                let live_count = per_org.len();
                per_org.reserve(live_count);
            }
            let semaphore = Arc::new(Semaphore::new(org_limit as usize));
            per_org.insert(org.clone(), Arc::downgrade(&semaphore));
            semaphore
        })
    }
}
