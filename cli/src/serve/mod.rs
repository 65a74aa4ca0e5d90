//! `hookwright serve`: the engine and its HTTP API.

mod bootstrap;
mod logging;

use std::collections::HashSet;
use std::future::ready;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use hookwright_api::Api;
use logging::{LogFormat, install_log_subscriber, log_audit_entry, log_notice};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::runtime::{Builder, Handle};
use tracing_subscriber::filter::Targets;

use crate::config::{Config, read_environment};
use crate::stores::StoreAddress;
use crate::{http_server, signals};

/// The log is a separate outbox consumer, so a Rust host on the same store also receives every notice and audit entry.
const LOG_CONSUMER: &str = "hookwright.log";
const BUCKET_SECONDS: [f64; 12] = [0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0, 600.0, 3600.0, 86_400.0];

#[derive(clap::Args)]
#[command(after_help = "\
Without --config it serves on 127.0.0.1:8080 from hookwright.redb, and generates its keys on first start.

The master key comes from HOOKWRIGHT_MASTER_KEY or HOOKWRIGHT_MASTER_KEY_FILE.
Environment variables override the file: HOOKWRIGHT_LISTEN, HOOKWRIGHT_STORE, and
HOOKWRIGHT_<SECTION>__<SETTING>, such as HOOKWRIGHT_DELIVERY__TIMEOUT.")]
pub(crate) struct Args {
    /// The configuration, in TOML
    #[arg(long, short, env = "HOOKWRIGHT_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// For development only: allow endpoints on this machine and plain HTTP
    #[arg(long)]
    allow_local_receivers: bool,
    /// The log filter: a level, or levels by target such as `warn,hookwright=debug`
    #[arg(long = "log", env = "HOOKWRIGHT_LOG", default_value = "warn,hookwright=info", value_name = "FILTER")]
    log_filter: Targets,
    /// The log format [default: text on a terminal, and otherwise json]
    #[arg(long, env = "HOOKWRIGHT_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<LogFormat>,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    install_log_subscriber(args.log_filter, args.log_format);
    _ = rlimit::increase_nofile_limit(u64::MAX);
    let mut config = Config::load(args.config.as_deref(), &read_environment())?;
    let uses_api_key_file = args.config.is_none() && bootstrap::load_or_generate_keys(&mut config)?;
    if args.allow_local_receivers {
        tracing::warn!("endpoints on this machine and plain HTTP are allowed, which is for development only");
        config.settings.network.allow_local_receivers();
    }
    if config.keys.is_empty() {
        tracing::warn!("no API key is configured, so every request will be rejected");
    }

    let metrics = start_metrics()?;
    let builder = config.create_engine_builder().await?.deliver_on(select_delivery_runtime(&config.store)?);
    let builder = builder.on_notice_as(LOG_CONSUMER, log_notice).on_audit_as(LOG_CONSUMER, log_audit_entry);
    let engine = builder.start().await?;

    let Config { listen, keys, pages, webhooks_disabled_for, .. } = config;
    let disabled_orgs: HashSet<_> = webhooks_disabled_for.into_iter().collect();
    let api = Api::new(engine.clone(), move |request| ready(Ok(keys.authenticate(&request.headers))))
        .plan_gate(move |org| ready(Ok(!disabled_orgs.contains(&org))))
        .pages(pages)
        .metrics(move || metrics.render());
    let server = async move {
        let (shutdown, listener) = (signals::listen_for_shutdown()?, http_server::bind(listen)?);
        let address = listener.local_addr()?;
        tracing::info!(%address, "listening");
        if uses_api_key_file {
            bootstrap::print_example(address);
        }
        http_server::serve(listener, api.all().fallback(hookwright_api::not_found), shutdown).await;
        anyhow::Ok(())
    };
    // The accept loop runs on a worker thread, so that starting a connection's task needs no cross-thread wake-up.
    let result = tokio::spawn(server).await;
    match engine.shutdown().await {
        Ok(()) => tracing::info!("stopped"),
        Err(error) => tracing::warn!(%error, "stopped, and the last deliveries may be sent again"),
    }
    result?
}

/// With redb and a single worker, returns a dedicated runtime that is never dropped: redb completes publishes in many
/// small batches, which would delay a busy endpoint's next delivery. The other stores are faster on the main runtime.
fn select_delivery_runtime(store: &StoreAddress) -> Result<Handle> {
    let main_runtime = Handle::current();
    if !matches!(store, StoreAddress::Redb(_)) || main_runtime.metrics().num_workers() > 1 {
        return Ok(main_runtime);
    }
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    Ok(Box::leak(Box::new(runtime)).handle().clone())
}

fn start_metrics() -> Result<PrometheusHandle> {
    let metrics = PrometheusBuilder::new().set_buckets(&BUCKET_SECONDS)?.install_recorder()?;
    // Histogram samples accumulate in memory until rendering drains them into buckets, and there may be no scraper.
    let handle = metrics.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            handle.render();
        }
    });
    Ok(metrics)
}
