//! Store faults: latency, failed calls, partitions, lost hints and rewinds.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hookwright_conformance::{FaultyStore, StoreFault};

use crate::environment::{Environment, Process};
use crate::history::Rewind;
use crate::store_history::list_endpoints;
use crate::time::ms;

/// Longer than the engine's timeout for a store call.
const HUNG_CALL_DELAY: Duration = Duration::from_secs(11);

/// Returns the store as `process` sees it. The layers are listed from the store outwards.
pub(crate) fn connect_to_store(env: &Arc<Environment>, process: &Arc<Process>) -> FaultyStore {
    let bind = |choose_fault: fn(&Environment, &Process, &str) -> Option<StoreFault>| {
        let (env, process) = (Arc::clone(env), Arc::clone(process));
        move |method| choose_fault(&env, &process, method)
    };
    let observe_call = bind(|env, _, method| {
        env.update_store_history(method);
        None
    });
    let store = FaultyStore::new(env.store.clone(), observe_call);
    let store = FaultyStore::new(store, bind(|env, _, _| choose_call_fault(env)));
    let store = FaultyStore::new(store, bind(|env, node, _| sample_latency(env, node).map(StoreFault::ReplyDelayed)));
    FaultyStore::new(store, bind(choose_request_fault)).with_hint_channel(env.hints.clone())
}

fn choose_call_fault(env: &Environment) -> Option<StoreFault> {
    let (counter, fault) = match env.sample_fault(env.scenario.store_fault_rate).then(|| env.sample_range(0..100))? {
        0..30 => ("store calls refused", StoreFault::Refused),
        30..60 => ("store replies lost", StoreFault::ReplyLost),
        60..85 => {
            let (delay, mut last_late_write) = (ms(env.sample_range(1..4000)), env.last_late_write.lock());
            *last_late_write = (env.get_elapsed() + delay).max(*last_late_write);
            ("store calls that took effect late", StoreFault::CommitsLate(delay))
        }
        85..92 => ("store calls delayed", StoreFault::Delayed(ms(env.sample_range(100..2500)))),
        92..99 => ("store replies delayed", StoreFault::ReplyDelayed(ms(env.sample_range(100..2500)))),
        _ => ("store calls that hung", StoreFault::ReplyDelayed(HUNG_CALL_DELAY)),
    };
    env.increment_counter(counter);
    Some(fault)
}

fn choose_request_fault(env: &Environment, process: &Process, method: &str) -> Option<StoreFault> {
    let mut partitions = env.scenario.partitions[process.node_index].iter();
    let is_disconnected = process.crashed.load(Relaxed) || partitions.any(|range| range.contains(&env.get_elapsed()));
    if method == "send_hint" {
        let is_lost = is_disconnected || env.sample_bool(env.scenario.hint_loss_rate);
        return is_lost.then(|| env.increment_counter("hints lost")).map(|()| StoreFault::Refused);
    }
    if is_disconnected { Some(StoreFault::Refused) } else { sample_latency(env, process).map(StoreFault::Delayed) }
}

fn sample_latency(env: &Environment, process: &Process) -> Option<Duration> {
    let latency = if env.is_fault_phase() { ms(env.sample_range(0..=env.scenario.store_latency_ms)) } else { ms(0) };
    Some(env.add_freeze_time(process, latency)).filter(|delay| !delay.is_zero())
}

/// Takes a backup at `interval.start` and restores it at `interval.end`, without notifying the running nodes.
pub(crate) async fn rewind_store(env: Arc<Environment>, interval: Range<Duration>) {
    env.sleep_until(interval.start).await;
    let (backup, backed_up_at) = (env.store.create_backup(), env.tick());
    env.sleep_until(interval.end).await;
    env.update_store_history("apply_management_write");
    let store_after = env.store_history.lock().copy_stops(&list_endpoints(&backup, env.scenario.org_count));
    let store_before = std::mem::replace(&mut *env.store_history.lock(), store_after);
    env.store.restore_backup(&backup);
    env.increment_counter("rewinds of the store");
    env.lock_history().rewind = Some(Rewind { lost_interval: backed_up_at..env.tick(), store_before, fenced_at: None });
}
