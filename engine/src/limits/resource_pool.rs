//! A FIFO pool of sockets, or of memory for large events. 25 % of the capacity is reserved for responsive endpoints
//! (those whose last attempt got a response), so endpoints that time out can't starve them.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::byte_quota::QuotaPermit;

#[derive(Clone)]
pub(crate) struct ResourcePool {
    global: Arc<Semaphore>,
    unresponsive: Arc<Semaphore>,
    /// A larger request is reduced to this amount.
    max_amount: u32,
}

impl ResourcePool {
    pub(crate) fn new(capacity: usize) -> Self {
        let unreserved = (capacity * 3 / 4).max(1);
        let [global, unresponsive] = [capacity, unreserved].map(|permits| Arc::new(Semaphore::new(permits)));
        Self { global, unresponsive, max_amount: u32::try_from(unreserved).unwrap_or(u32::MAX) }
    }

    pub(crate) async fn acquire(&self, amount: usize, is_responsive: bool) -> QuotaPermit {
        let acquire = |from: &Arc<Semaphore>| Arc::clone(from).acquire_many_owned(self.clamp_amount(amount));
        let unresponsive = if is_responsive { None } else { acquire(&self.unresponsive).await.ok() };
        QuotaPermit { _permits: [unresponsive, acquire(&self.global).await.ok()] }
    }

    pub(crate) fn try_acquire(&self, amount: usize, is_responsive: bool) -> Option<QuotaPermit> {
        let acquire = |from: &Arc<Semaphore>| Arc::clone(from).try_acquire_many_owned(self.clamp_amount(amount)).ok();
        let unresponsive = if is_responsive { None } else { Some(acquire(&self.unresponsive)?) };
        Some(QuotaPermit { _permits: [unresponsive, Some(acquire(&self.global)?)] })
    }

    fn clamp_amount(&self, amount: usize) -> u32 {
        u32::try_from(amount).unwrap_or(u32::MAX).min(self.max_amount)
    }
}
