//! Starts nodes, and injects crashes, restarts and clock jumps.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hookwright::test_kit::start_simulated;
use hookwright::{Engine, HookError, Notice};
use tokio::time::sleep;

use crate::environment::{Environment, Node, Process};
use crate::receivers::handle_request;
use crate::scenario::FAULT_PHASE;
use crate::store_faults::connect_to_store;
use crate::time::{VirtualClock, ms};

const MASTER_KEY: &str = "c2ltdWxhdGlvbi1rZXktMDEyMzQ1Njc4OWFiY2RlZiE=";
const MAX_SKEW_MICROS: i64 = 30_000_000;

pub(crate) async fn start_node(env: &Arc<Environment>, node_index: usize) {
    let clock = Arc::new(VirtualClock { started_at: env.clock.started_at, skew_micros: 0.into() });
    let process = Arc::new(Process { id: env.tick().step, node_index, crashed: false.into(), clock });
    let engine = loop {
        let (hook_env, receiver_env, sender) = (Arc::clone(env), Arc::clone(env), Arc::clone(&process));
        let builder = Engine::builder(connect_to_store(env, &process), MASTER_KEY.parse().unwrap())
            .configure(|settings| env.scenario.apply_settings(settings))
            .clock(process.clock.clone())
            .on_notice(move |notice| std::future::ready(handle_notice(&hook_env, notice)));
        let receiver = move |request| handle_request(Arc::clone(&receiver_env), Arc::clone(&sender), request);
        if let Ok(engine) = start_simulated(builder, env.sample_range(0..u64::MAX), receiver).await {
            break engine;
        }
    };
    let mut nodes = env.nodes.lock();
    let replaced = node_index..nodes.len().min(node_index + 1);
    nodes.splice(replaced, [Node { engine, process }]);
}

fn handle_notice(env: &Environment, notice: Notice) -> Result<(), HookError> {
    if env.sample_fault(0.1) {
        return Err("injected failure of the notice hook".into());
    }
    env.lock_history().notices.push(notice);
    Ok(())
}

pub(crate) async fn inject_node_faults(env: Arc<Environment>, node_index: usize) {
    let scenario = &env.scenario;
    let long_freezes = scenario.freezes[node_index].iter().filter(|freeze| freeze.end - freeze.start > scenario.lease);
    long_freezes.for_each(|_| env.increment_counter("freezes past the lease"));
    scenario.partitions[node_index].iter().for_each(|_| env.increment_counter("partitions from the store"));
    loop {
        let Node { engine, process } = env.nodes.lock()[node_index].clone();
        if scenario.has_clock_skew {
            env.increment_counter("clock jumps");
            process.clock.skew_micros.store(env.sample_range(-MAX_SKEW_MICROS..MAX_SKEW_MICROS), Relaxed);
        }
        sleep(ms(env.sample_range(100..5000)).min(FAULT_PHASE.saturating_sub(env.get_elapsed()))).await;
        if !env.is_fault_phase() {
            return;
        } else if scenario.has_crashes && env.sample_bool(0.7) {
            env.increment_counter("crashes");
            process.crashed.store(true, Relaxed);
            _ = engine.shutdown_within(ms(0)).await;
        } else if scenario.has_restarts {
            env.increment_counter("clean restarts");
            _ = engine.shutdown().await;
        } else {
            continue;
        }
        sleep(ms(env.sample_range(0..1500))).await;
        start_node(&env, node_index).await;
    }
}
