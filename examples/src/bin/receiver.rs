//! A complete receiver in Rust. `examples/receivers/README.md` describes its behaviour and how to run it.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use hookwright::receiver::Verifier;
use hookwright::{Object, Timestamp};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

/// The fields that this receiver needs. The full JSON is stored unchanged.
#[derive(Deserialize)]
struct Event {
    id: String,
    created_at: Timestamp,
    object: Object,
    #[serde(default)]
    test: bool,
}

/// Substitutes for a database: an append-only file of events, and in-memory indexes of it.
struct Store {
    file: File,
    seen_ids: HashSet<String>,
    changed_at: HashMap<(String, String), Timestamp>,
}

impl Store {
    fn open(path: &str) -> Result<Self> {
        let (mut file, mut saved) = (File::options().create(true).read(true).append(true).open(path)?, Vec::new());
        file.read_to_end(&mut saved)?;
        let mut store = Self { file, seen_ids: HashSet::new(), changed_at: HashMap::new() };
        // A line truncated by a crash was never acknowledged, so its event is redelivered.
        for event in saved.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
            store.apply_event(event);
        }
        Ok(store)
    }

    /// Skips test events and duplicates. Syncs any other event to disk before it returns.
    fn ingest_event(&mut self, json: &str) -> Result<()> {
        let event: Event = serde_json::from_str(json)?;
        let id = event.id.clone();
        let outcome = if event.test {
            "test"
        } else if self.seen_ids.contains(&id) {
            "duplicate"
        } else {
            write!(self.file, "\n{}", json.replace(['\r', '\n'], " "))?;
            self.file.sync_data()?;
            self.apply_event(event)
        };
        println!("{outcome} {id}");
        Ok(())
    }

    fn apply_event(&mut self, event: Event) -> &'static str {
        self.seen_ids.insert(event.id);
        let changed_at = self.changed_at.entry((event.object.kind, event.object.id)).or_insert(event.created_at);
        if event.created_at < *changed_at {
            return "stale";
        }
        *changed_at = event.created_at;
        "applied"
    }
}

struct Receiver {
    verifier: Verifier,
    store: Mutex<Store>,
}

async fn handle_request(State(receiver): State<Arc<Receiver>>, headers: HeaderMap, body: Bytes) -> StatusCode {
    if receiver.verifier.verify_signature(&headers, &body).is_err() {
        return StatusCode::UNAUTHORIZED;
    }
    let stored = tokio::task::block_in_place(|| receiver.store.lock().ingest_event(str::from_utf8(&body)?));
    stored.map_or(StatusCode::INTERNAL_SERVER_ERROR, |()| StatusCode::NO_CONTENT)
}

/// Ingests the feed's events after `cursor`, and advances `cursor`.
fn reconcile_feed(store: &Mutex<Store>, cursor: &mut String) -> Result<()> {
    #[derive(Deserialize)]
    struct FeedPage {
        data: Vec<Box<RawValue>>,
        next_cursor: String,
        has_more: bool,
    }

    loop {
        let request = ureq::get(format!("{}/v1/webhook-events", require_env("API_URL")?)).query("cursor", &*cursor);
        let request = request.header("authorization", format!("Bearer {}", require_env("API_KEY")?));
        let response = request.config().timeout_global(Some(Duration::from_secs(30))).build().call()?;
        let page: FeedPage = serde_json::from_reader(response.into_body().into_reader())?;
        page.data.iter().try_for_each(|event| store.lock().ingest_event(event.get()))?;
        *cursor = page.next_cursor;
        if !page.has_more {
            return Ok(());
        }
    }
}

fn require_env(name: &'static str) -> Result<String> {
    std::env::var(name).context(name)
}

#[tokio::main]
async fn main() -> Result<()> {
    let secrets = require_env("WEBHOOK_SECRET")?;
    let mut secrets = secrets.split(',').map(str::parse);
    let first = Verifier::new(secrets.next().context("WEBHOOK_SECRET is empty")??);
    let verifier = secrets.try_fold(first, |verifier, secret| secret.map(|secret| verifier.or_secret(secret)))?;
    let receiver = Arc::new(Receiver { verifier, store: Mutex::new(Store::open(&require_env("STORE")?)?) });
    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{}", require_env("PORT")?)).await?;

    let (feed_reader, mut cursor) = (Arc::clone(&receiver), String::new());
    std::thread::spawn(move || {
        loop {
            match reconcile_feed(&feed_reader.store, &mut cursor) {
                Ok(()) => println!("reconciled"),
                Err(error) => eprintln!("reconciling failed: {error:#}"),
            }
            std::thread::sleep(Duration::from_hours(1));
        }
    });
    let router = Router::new().fallback(handle_request).layer(DefaultBodyLimit::max(2 << 20)).with_state(receiver);
    Ok(axum::serve(listener, router).await?)
}
