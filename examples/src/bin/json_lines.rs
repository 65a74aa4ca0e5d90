//! A small host: it publishes the events in a JSON Lines file, and runs until all are delivered to a URL.
//!
//! Each line is `{"type": "card.updated", "object": {"type": "card", "id": "c1"}, "data": {…}}`. A line's number is its
//! idempotency key, so for 24 hours the same command resumes where a crash or an invalid line stopped it.
//!
//! ```sh
//! export HOOKWRIGHT_MASTER_KEY=$(openssl rand -base64 32) WEBHOOK_SECRET=whsec_$(openssl rand -base64 36)
//! cargo run --bin json_lines -- events.jsonl https://example.com/hooks
//! ```

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use hookwright::{Endpoint, EndpointId, EndpointStatus, Engine, NewEndpoint, NewEvent, Object, Org};
use hookwright_redb::RedbStore;
use serde_json::value::RawValue;

/// Delivers the events in a JSON Lines file to a URL. It needs HOOKWRIGHT_MASTER_KEY and WEBHOOK_SECRET.
#[derive(Parser)]
struct Args {
    /// The JSON Lines file of events
    file: PathBuf,
    /// The receiver's URL
    url: String,
    /// The store's file
    #[arg(long, default_value = "hooks.redb")]
    store: PathBuf,
    /// A PEM file of additional certificate authorities to trust
    #[arg(long)]
    ca: Option<PathBuf>,
    /// For development: allow a receiver on this machine, and retry after 100 ms
    #[arg(long)]
    local: bool,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct EventLine {
    #[serde(rename = "type")]
    kind: String,
    object: Object,
    data: Box<RawValue>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let require_env = |name| std::env::var(name).context(name);
    let engine = Engine::builder(RedbStore::open(&args.store)?, require_env("HOOKWRIGHT_MASTER_KEY")?.parse()?)
        .configure(|settings| {
            settings.network.extra_ca = args.ca.clone();
            if args.local {
                settings.network.allow_local_receivers();
                settings.delivery.retry_schedule.fill(Duration::from_millis(100));
            }
        })
        .start()
        .await?;

    let endpoint = NewEndpoint::new(&args.url, ["*"]).secret(require_env("WEBHOOK_SECRET")?.parse()?);
    let result = deliver_file(&engine.org(1), &args, endpoint).await;
    engine.shutdown().await?;
    result
}

async fn deliver_file(org: &Org, args: &Args, endpoint: NewEndpoint) -> Result<()> {
    let file = File::open(&args.file).with_context(|| args.file.display().to_string())?;
    let id = match org.endpoints().await?.first() {
        Some(existing) => org.update_endpoint(existing.id, |spec| spec.url = args.url.clone()).await?.id,
        None => org.create_endpoint(endpoint).await?.id,
    };
    org.resume_endpoint(id).await?;

    for (number, line) in (1_u64..).zip(BufReader::new(file).lines()) {
        let key = format!("{}:{number}", args.file.file_name().unwrap_or_default().display());
        async { publish_line(&org.idempotent(&key)?, &line?).await }.await.context(key.clone())?;
    }
    wait_until_delivered(org, id).await
}

async fn publish_line(org: &Org, line: &str) -> Result<()> {
    let line = line.trim_start_matches('\u{feff}').trim();
    if !line.is_empty() {
        let EventLine { kind, object, data } = serde_json::from_str(line)?;
        org.publish(NewEvent::with_data(&kind, object, data.try_into()?)?).await?;
    }
    Ok(())
}

async fn wait_until_delivered(org: &Org, id: EndpointId) -> Result<()> {
    loop {
        let Endpoint { backlog, status, .. } = org.endpoint(id).await?;
        if backlog == 0 {
            println!("all events are delivered");
            return Ok(());
        }
        ensure!(status == EndpointStatus::Active, "the endpoint stopped with {backlog} events queued for the next run");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
