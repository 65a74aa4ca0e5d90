//! `hookwright verify`: verifies the signature of a saved delivery.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use hookwright::Secret;
use hookwright::receiver::Verifier;

use crate::config::read_text;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The request: its headers, a blank line and its body, as `hookwright listen --save` writes it
    file: PathBuf,
    #[command(flatten)]
    verification: VerifierArgs,
    /// Also reject a timestamp that differs from the current time by more than this. Receivers use 5m
    #[arg(long, value_name = "DURATION")]
    tolerance: Option<humantime::Duration>,
}

#[derive(clap::Args)]
pub(crate) struct VerifierArgs {
    /// The endpoint's secret, or several separated by commas
    #[arg(long, env = "WEBHOOK_SECRET", hide_env_values = true, value_delimiter = ',')]
    secret: Vec<String>,
    /// The sender's header prefix, as in X-KB-Signature
    #[arg(long, default_value = "X-KB", value_name = "PREFIX")]
    header_prefix: String,
}

impl VerifierArgs {
    pub(crate) fn build_verifier(&self, get_default_secret: impl FnOnce() -> Result<Secret>) -> Result<Verifier> {
        let mut secrets = self.secret.iter().map(|secret| secret.trim().parse()).collect::<Result<Vec<_>, _>>()?;
        let verifier = Verifier::new(secrets.pop().map_or_else(get_default_secret, Ok)?);
        Ok(secrets.into_iter().fold(verifier, Verifier::or_secret).header_prefix(&self.header_prefix)?)
    }
}

pub(crate) fn run(args: Args) -> Result<()> {
    let require_secret = || bail!("set --secret or WEBHOOK_SECRET to the endpoint's secret");
    let verifier = args.verification.build_verifier(require_secret)?;
    let text = read_text(&args.file)?;
    let SavedRequest { headers, body } = parse_request(&text)
        .with_context(|| format!("{} is not headers, a blank line and a body", args.file.display()))?;
    let event = verifier.tolerance(args.tolerance.map_or(Duration::MAX, Into::into)).verify(&headers, body)?;
    let (id, kind) = (event.id.escape_debug(), event.kind.escape_debug());
    println!("The signature is valid: {id}, {kind}, sequence {}", event.sequence);
    Ok(())
}

struct SavedRequest<'a> {
    headers: HeaderMap,
    body: &'a [u8],
}

/// Trims the body: a delivery's body starts and ends with a brace, so an editor added any white space around it.
fn parse_request(text: &str) -> Result<SavedRequest<'_>> {
    let text = text.trim();
    let after_request_line = text.split_once('\n').filter(|(first_line, _)| first_line.starts_with("POST "));
    let bytes = after_request_line.map_or(text, |(_, rest)| rest).as_bytes();
    let mut header_buffer = [httparse::EMPTY_HEADER; 256];
    let httparse::Status::Complete((body_offset, parsed)) = httparse::parse_headers(bytes, &mut header_buffer)? else {
        bail!("the request has no body")
    };
    let headers =
        parsed.iter().map(|header| Ok((header.name.parse::<HeaderName>()?, HeaderValue::from_bytes(header.value)?)));
    Ok(SavedRequest { headers: headers.collect::<Result<_>>()?, body: bytes[body_offset..].trim_ascii_start() })
}
