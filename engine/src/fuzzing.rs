//! Fuzz targets: one function per parser in the engine, which must not panic on any input. `scripts/fuzz` runs them.
#![allow(missing_docs, clippy::unwrap_used, reason = "a fuzz target fails by panicking")]

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, HeaderValue};
use jiff::Timestamp;
use serde_json::Value;

use crate::crypto::{MasterKey, Secret};
use crate::encoding::{EndpointConfig, PreparedEvent, build_body, decode_attempt, decode_outbox_event};
use crate::model::{
    Cursor, EndpointUrl, EventData, EventId, EventType, Headers, Mask, NewEvent, OrgId, PayloadMode, Proxy,
};
use crate::policy::parse_retry_after;
use crate::receiver::Verifier;
use crate::settings::Limits;
use crate::store::Micros;
use crate::transfer::file::Reader;

pub struct Parser {
    pub name: &'static str,
    /// The seed input of the corpus.
    pub example: &'static [u8],
    pub run: fn(&[u8]),
}

const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

pub const PARSERS: [Parser; 10] = [
    Parser { name: "identifiers", example: b"card.updated", run: fuzz_identifiers },
    Parser { name: "keys", example: SECRET.as_bytes(), run: fuzz_keys },
    Parser { name: "url", example: b"http://user:word@example.com:8443/hooks?a=b", run: fuzz_url },
    Parser { name: "headers", example: b"x-api-key\n123\nx-other\nabc", run: fuzz_headers },
    Parser { name: "retry_after", example: b"Sun, 06 Nov 1994 08:49:37 GMT", run: fuzz_retry_after },
    Parser { name: "data", example: br#"{"a":[{"b":"[[{\"[\\"}],"c":1e2}"#, run: fuzz_event_data },
    Parser { name: "signatures", example: b"t=1,v1=00ff v1,AAAA", run: fuzz_signatures },
    Parser { name: "outbox", example: OUTBOX_ROW, run: fuzz_outbox_row },
    Parser { name: "stored", example: ENDPOINT_CONFIG, run: fuzz_stored_records },
    Parser { name: "export", example: EXPORT_FILE, run: fuzz_export_file },
];

const EXPORT_FILE: &[u8] = b"Hookwright export\n\0\0\0\x01\0\0\0\x05\x01\x011\x02\x03\0\0\0\0";
const ENDPOINT_CONFIG: &[u8] =
    b"\x01{\"ordinal\":0,\"created_at\":0,\"spec\":{},\"header_names\":[],\"sealed\":\"AQ==\"}";
const OUTBOX_ROW: &[u8] = b"\x01{\"id\":\"evt_000102030405060708090a0b0c0d0e0f\",\"type\":\"a.b\",\
    \"object\":{\"type\":\"a\",\"id\":\"1\"},\"created_at\":1,\"audience\":{}}\n{\"a\":1}";

fn fuzz_identifiers(bytes: &[u8]) {
    let text = &*String::from_utf8_lossy(bytes);
    if let Ok(kind) = text.parse::<EventType>() {
        assert!(text.parse::<Mask>().unwrap().matches(&kind));
    }
    if let Ok(org) = text.parse::<OrgId>() {
        assert_eq!(serde_json::from_str::<OrgId>(&serde_json::to_string(&org).unwrap()).unwrap(), org);
    }
    _ = (text.parse::<Mask>(), text.parse::<Cursor>(), text.parse::<EventId>());
}

fn fuzz_keys(bytes: &[u8]) {
    let text = &*String::from_utf8_lossy(bytes);
    assert!(text.parse::<Secret>().ok().is_none_or(|secret| secret.expose() == text));
    _ = text.parse::<MasterKey>();
    assert!(MasterKey::from([0; 32]).open(b"id", bytes).is_err());
}

/// The URL that is validated at registration must have the same host, port and scheme after it is stored and reparsed.
fn fuzz_url(bytes: &[u8]) {
    let text = &*String::from_utf8_lossy(bytes);
    if let Ok(url) = EndpointUrl::parse(text) {
        let reparsed = EndpointUrl::parse(&url.normalized).unwrap();
        assert_eq!((reparsed.host, reparsed.port, reparsed.is_https), (url.host, url.port, url.is_https));
    }
    _ = text.parse::<Proxy>();
}

fn fuzz_headers(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let headers: Headers = text.split('\n').step_by(2).zip(text.split('\n').skip(1).step_by(2)).collect();
    if headers.validate("X-KB").is_ok() {
        assert!(headers.to_header_map().unwrap().values().all(|value| !value.as_bytes().contains(&b'\r')));
    }
}

fn fuzz_retry_after(bytes: &[u8]) {
    _ = parse_retry_after(bytes, Some(bytes), Timestamp::UNIX_EPOCH);
}

fn fuzz_event_data(bytes: &[u8]) {
    fn get_depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(get_depth).max().unwrap_or(0),
            Value::Object(fields) => 1 + fields.values().map(get_depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    let Ok(data) = EventData::from_json(&String::from_utf8_lossy(bytes)) else { return };
    let value = serde_json::from_slice(data.as_bytes());
    let limits = Limits { data_depth: 3, ..Limits::default() };
    let is_allowed = NewEvent::with_data("a.b", ("a", "1"), data).unwrap().validate(&limits).is_ok();
    // The converse doesn't hold: `Value` drops the first value of a duplicate key, which may be the deepest.
    assert!(!is_allowed || value.ok().is_none_or(|value| get_depth(&value) <= 3));
}

fn fuzz_signatures(bytes: &[u8]) {
    let Ok(value) = HeaderValue::from_bytes(bytes) else { return };
    let names = ["webhook-id", "webhook-timestamp", "webhook-signature", "x-kb-signature"];
    let headers: HeaderMap = names.into_iter().map(|name| (name.parse().unwrap(), value.clone())).collect();
    assert!(Verifier::new(SECRET.parse().unwrap()).verify(&headers, bytes).is_err());
}

/// Any outbox row that decodes must produce a request body that is valid JSON.
fn fuzz_outbox_row(bytes: &[u8]) {
    let Ok(staged) = decode_outbox_event(&Bytes::copy_from_slice(bytes)) else { return };
    let event = PreparedEvent::new(staged.id, staged.event, Micros(0), "1").unwrap();
    if let Ok(body) = build_body(&1.into(), &event, 1, PayloadMode::Full) {
        serde_json::from_slice::<serde::de::IgnoredAny>(&body).unwrap();
    }
}

fn fuzz_stored_records(bytes: &[u8]) {
    _ = decode_attempt(bytes);
    if let Ok(config) = EndpointConfig::decode(bytes) {
        assert!(config.open_secrets(crate::EndpointId::from_bytes([0; 16]), &MasterKey::from([0; 32])).is_err());
    }
}

fn fuzz_export_file(bytes: &[u8]) {
    let read = async {
        let mut reader = Reader::open(bytes).await?;
        while reader.read_row().await?.is_some() {}
        Ok::<_, crate::transfer::TransferError>(())
    };
    _ = read.now_or_never().unwrap();
}
