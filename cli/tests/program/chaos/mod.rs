//! Injects process, database and network faults into running servers, while events are published and delivered.
//!
//! `CHAOS_SCALE` multiplies the number of faults. `scripts/chaos` sets it to 20.

mod traffic;

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use hookwright_test_cluster::{Cluster, TcpProxy};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;
use traffic::{MAX_UNRECORDED, Traffic};

use crate::process::{Process, build_serve_command, trust_receiver};

const LEASE: Duration = Duration::from_millis(1500);

struct Deployment {
    traffic: Traffic,
    nodes: Vec<Process>,
    command: Command,
    rng: StdRng,
    _directory: TempDir,
}

impl Deployment {
    fn start(store: &str, node_count: usize) -> Self {
        let (directory, mut traffic) = (tempfile::tempdir().unwrap(), Traffic::start_receiver());
        let mut command = build_serve_command(directory.path(), store);
        trust_receiver(&mut command, &traffic.receiver);
        command.envs([
            ("HOOKWRIGHT_DELIVERY__MAX_UNRECORDED", MAX_UNRECORDED.to_string()),
            ("HOOKWRIGHT_DELIVERY__TIMEOUT", "1s".into()),
            ("HOOKWRIGHT_DELIVERY__LEASE", format!("{}ms", LEASE.as_millis())),
            ("HOOKWRIGHT_DELIVERY__RETRY_SCHEDULE", format!("{:?}", ["20ms"; 100])),
            ("HOOKWRIGHT_DELIVERY__PAUSE_AFTER", "100".into()),
        ]);
        let nodes: Vec<_> = (0..node_count).map(|_| Process::start_server(&mut command)).collect();
        traffic.start_publishers(&nodes);
        Self { traffic, nodes, command, rng: StdRng::seed_from_u64(1), _directory: directory }
    }

    /// Makes `fault_count * CHAOS_SCALE` calls to `inject_fault`, each with a random node index, and returns the count.
    /// Before each fault it waits until more events have been published and delivered.
    fn inject_faults(&mut self, fault_count: usize, mut inject_fault: impl FnMut(&mut Self, usize)) -> usize {
        let fault_count = fault_count * std::env::var("CHAOS_SCALE").map_or(1, |scale| scale.parse().unwrap());
        for _ in 0..fault_count {
            self.traffic.wait_for_progress();
            sleep(Duration::from_millis(self.rng.random_range(0..300)));
            let node_index = self.rng.random_range(0..self.nodes.len());
            inject_fault(self, node_index);
        }
        fault_count
    }

    fn run_fault_test(mut self, fault_count: usize, inject_fault: impl FnMut(&mut Self, usize)) {
        let fault_count = self.inject_faults(fault_count, inject_fault);
        self.traffic.drain_and_verify(&self.nodes[0], fault_count);
    }

    fn kill_and_replace_node(&mut self, node_index: usize) {
        drop(self.nodes.remove(node_index));
        self.nodes.push(Process::start_server(&mut self.command));
        self.traffic.set_nodes(&self.nodes);
    }
}

#[test]
fn sigkill_on_redb() {
    Deployment::start("redb:hooks.redb", 1).run_fault_test(10, Deployment::kill_and_replace_node);
}

#[test]
fn sigkill_among_three_nodes_on_postgres() {
    let cluster = Cluster::start();
    Deployment::start(&cluster.get_url(), 3).run_fault_test(5, Deployment::kill_and_replace_node);
}

#[test]
fn sigstop_past_the_lease() {
    let cluster = Cluster::start();
    let mut deployment = Deployment::start(&cluster.get_url(), 3);
    let round_count = deployment.inject_faults(1, |deployment, _| {
        for node in &deployment.nodes {
            node.send_signal("STOP");
            sleep(LEASE + LEASE / 2);
            deployment.traffic.wait_for_progress();
            node.send_signal("CONT");
        }
    });
    deployment.traffic.drain_and_verify(&deployment.nodes[0], round_count * deployment.nodes.len());
}

#[test]
fn postgres_crashes_and_restarts() {
    let cluster = Cluster::start();
    Deployment::start(&cluster.get_url(), 2).run_fault_test(1, |deployment, _| {
        cluster.crash_server();
        sleep(Duration::from_millis(deployment.rng.random_range(0..2000)));
        cluster.start_server();
    });
}

#[test]
fn connections_to_postgres_are_closed_while_in_use() {
    let cluster = Cluster::start();
    let proxy = TcpProxy::start(&cluster, Duration::ZERO);
    Deployment::start(&proxy.rewrite_url(&cluster.get_url()), 2).run_fault_test(5, |_, _| proxy.close_connections());
}

#[test]
fn connections_to_postgres_are_blackholed_while_in_use() {
    let cluster = Cluster::start();
    let proxy = TcpProxy::start(&cluster, Duration::ZERO);
    Deployment::start(&proxy.rewrite_url(&cluster.get_url()), 2)
        .run_fault_test(1, |_, _| proxy.blackhole_connections());
}
