//! Deterministic simulation: the real engine on virtual time, with seeded fault injection.
//!
//! A seed selects a scenario: up to three nodes on one store, their settings, and the enabled faults. In the fault
//! phase, clients call the nodes while faults are injected. Then the lanes drain, and the invariants are checked.
#![allow(clippy::unwrap_used, reason = "a simulation fails by panicking")]

mod checks;
mod clients;
mod environment;
mod history;
mod nodes;
mod receivers;
mod scenario;
mod store_faults;
mod store_history;
mod time;

use std::collections::BTreeMap;
use std::sync::Arc;

use environment::Environment;
use history::{History, Operation};
use scenario::{FAULT_PHASE, RETENTION, Scenario};
use store_history::StoreHistory;
use tokio::task::JoinSet;
use tokio::time::sleep;

/// Far longer than any lease, retry delay or backlog that the fault phase can leave.
const DRAIN_TIMEOUT_SECONDS: usize = 120;

/// Everything that was observed under one seed. The same seed gives an equal run.
#[derive(Debug, PartialEq)]
pub struct Run {
    scenario: Scenario,
    history: History,
    store: StoreHistory,
}

impl Run {
    /// Runs the simulation for `seed`.
    pub fn from_seed(seed: u64) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let env = Environment::new(seed);
            run_fault_phase(&env).await;
            drain_lanes(&env).await;
            while clients::poll_feed_page(&env).await {}
            env.finish_run()
        })
    }

    /// The number of calls, attempts and injected faults, by counter name.
    pub fn get_counters(&self) -> &BTreeMap<&'static str, u64> {
        &self.history.counters
    }
}

async fn run_fault_phase(env: &Arc<Environment>) {
    let mut tasks = JoinSet::new();
    for index in 0..env.scenario.node_count {
        nodes::start_node(env, index).await;
        tasks.spawn(nodes::inject_node_faults(Arc::clone(env), index));
    }
    for org in 0..env.scenario.org_count {
        tasks.spawn(clients::create_endpoints(Arc::clone(env), org));
        tasks.spawn(clients::run_publisher(Arc::clone(env), org));
    }
    tasks.spawn(clients::run_publisher(Arc::clone(env), 0));
    tasks.spawn(clients::run_feed_poller(Arc::clone(env)));
    if env.scenario.has_management_calls {
        tasks.spawn(clients::run_administrator(Arc::clone(env)));
    }
    if let Some(interval) = env.scenario.rewind.clone() {
        tasks.spawn(store_faults::rewind_store(Arc::clone(env), interval));
    }
    sleep(FAULT_PHASE).await;
    tasks.join_all().await;
    let last_late_write = *env.last_late_write.lock();
    env.sleep_until(last_late_write).await;
    if env.scenario.has_pruning {
        // The poller must poll within the retention, or it legitimately misses pruned events.
        for _ in 0..3 {
            while clients::poll_feed_page(env).await {}
            sleep(RETENTION / 3).await;
        }
    }
}

/// Resumes stopped endpoints and makes no other call: the engine must find the remaining work itself.
async fn drain_lanes(env: &Arc<Environment>) {
    for _ in 0..DRAIN_TIMEOUT_SECONDS {
        for endpoint in env.list_endpoints().iter().filter(|endpoint| endpoint.lane.progress.stop_reason.is_some()) {
            clients::apply_operation(Arc::clone(env), endpoint.id.endpoint, Operation::Resume).await;
        }
        if env.is_drained() {
            return;
        }
        sleep(time::ms(1000)).await;
    }
}
