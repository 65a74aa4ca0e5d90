//! `hookwright listen`: a receiver for development.

use std::fmt::Write as _;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use hookwright::Secret;
use hookwright::receiver::Verifier;

use crate::verify::VerifierArgs;
use crate::{http_server, signals};

#[derive(clap::Args)]
#[command(after_help = "\
Without --secret it generates one, to use when you create the endpoint. The sender must allow local
receivers, as `hookwright serve --allow-local-receivers` does.")]
pub(crate) struct Args {
    /// The address to listen on
    #[arg(default_value = "127.0.0.1:9000")]
    address: SocketAddr,
    #[command(flatten)]
    verification: VerifierArgs,
    /// Respond with this status code
    #[arg(long, value_name = "STATUS", num_args = 0..=1, default_missing_value = "500", conflicts_with = "retry_after")]
    #[arg(value_parser = clap::value_parser!(u16).range(300..600))]
    fail: Option<u16>,
    /// Respond with 429 and this Retry-After
    #[arg(long, value_name = "SECONDS")]
    retry_after: Option<u64>,
    /// Wait this long before responding, such as 15s
    #[arg(long, value_name = "DURATION")]
    stall: Option<humantime::Duration>,
    /// Apply --fail, --stall and --retry-after to only the first N verified requests
    #[arg(long, value_name = "N")]
    times: Option<u64>,
    /// Save each request in this directory, for `hookwright verify`
    #[arg(long, value_name = "DIRECTORY")]
    save: Option<PathBuf>,
}

struct Listener {
    args: Args,
    verifier: Verifier,
    verified_count: AtomicU64,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    if let Some(directory) = &args.save {
        std::fs::create_dir_all(directory).with_context(|| format!("can't create {}", directory.display()))?;
    }
    let (shutdown, socket) = (signals::listen_for_shutdown()?, http_server::bind(args.address)?);
    let verifier = args.verification.build_verifier(|| {
        let secret = Secret::generate();
        println!("Create the endpoint with the secret {}", secret.expose());
        Ok(secret)
    })?;
    println!("Listening on http://{}/", socket.local_addr()?);
    let listener = Arc::new(Listener { args, verifier, verified_count: AtomicU64::new(0) });
    let router = Router::new().fallback(handle_request).layer(DefaultBodyLimit::max(64 << 20)).with_state(listener);
    http_server::serve(socket, router, shutdown).await;
    Ok(())
}

async fn handle_request(State(listener): State<Arc<Listener>>, request: Parts, body: Bytes) -> Response {
    let args = &listener.args;
    if let Some(Err(error)) = args.save.as_ref().map(|directory| save_request(directory, &request, &body)) {
        eprintln!("can't save the request: {error}");
    }
    let event = match listener.verifier.verify(&request.headers, &body) {
        Ok(event) => event,
        Err(error) => {
            println!("\nrejected a request with 401: {error}");
            return (StatusCode::UNAUTHORIZED, error.to_string()).into_response();
        }
    };

    let previous_count = listener.verified_count.fetch_add(1, Relaxed);
    let should_inject_fault = args.times.is_none_or(|times| previous_count < times);
    let response = match (args.fail.and_then(|status| StatusCode::from_u16(status).ok()), args.retry_after) {
        (Some(status), _) if should_inject_fault => status.into_response(),
        (_, Some(seconds)) if should_inject_fault => {
            (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, seconds)]).into_response()
        }
        _ => StatusCode::NO_CONTENT.into_response(),
    };
    let formatted_body = jsonformat::format(&String::from_utf8_lossy(&body), jsonformat::Indentation::TwoSpace);
    // JSON allows some control characters in its strings, which a terminal would interpret.
    let formatted_body = formatted_body.trim_end().replace(|c: char| c.is_control() && c != '\n', "\u{fffd}");
    let (kind, status) = (event.kind.escape_debug(), response.status());
    println!("\n{kind}, sequence {}, signature valid -> {status}\n{formatted_body}", event.sequence);
    if let Some(stall) = args.stall.filter(|_| should_inject_fault) {
        tokio::time::sleep(stall.into()).await;
    }
    response
}

fn save_request(directory: &Path, request: &Parts, body: &[u8]) -> std::io::Result<()> {
    let mut head = format!("{} {} HTTP/1.1\r\n", request.method, request.uri);
    for (name, value) in &request.headers {
        _ = write!(head, "{name}: {}\r\n", String::from_utf8_lossy(value.as_bytes()));
    }
    let name = format!("{}.http", hookwright::Timestamp::now().as_nanosecond());
    std::fs::write(directory.join(name), [head.as_bytes(), b"\r\n", body].concat())
}
