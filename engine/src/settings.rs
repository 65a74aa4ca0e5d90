//! The engine's settings, with their defaults and validation.

use std::path::PathBuf;
use std::time::Duration;

use http::HeaderName;
use humantime_serde::Serde;
pub use ipnet::IpNet;
use serde::{Deserialize, Deserializer};

use crate::error::{Error, Result};
use crate::model::check_text;
pub use crate::model::{Limits, Proxy};

pub(crate) const DEFAULT_RETENTION: Duration = Duration::from_hours(30 * 24);
pub(crate) const DEFAULT_HEADER_PREFIX: &str = "X-KB";

/// The minimum by which `delivery.lease` must exceed `delivery.timeout`, to allow a renewal between attempts.
const LEASE_MARGIN: Duration = Duration::from_millis(100);

/// The engine's settings. They can be deserialised with serde, with durations as strings such as `"30s"`.
///
/// ```
/// let settings: hookwright::Settings = serde_json::from_str(r#"{"delivery": {"retry_schedule": ["30s", "1h"]}}"#)?;
/// settings.check()?;
/// assert_eq!(settings.delivery.retry_schedule[1].as_secs(), 3600);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The schema version of `data`, for events that don't specify one. Default: `1`.
    pub api_version: String,
    /// Attempts and retries.
    pub delivery: DeliverySettings,
    /// The event feed.
    pub feed: FeedSettings,
    /// Outgoing connections and the addresses that they may use.
    pub network: NetworkSettings,
    /// Limits on the size and number of inputs.
    pub limits: Limits,
}

/// Settings for attempts and retries.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DeliverySettings {
    /// Whether this node sends deliveries. If `false`, it still serves publish and management calls. Default: `true`.
    pub enabled: bool,
    /// The timeout of an attempt, covering DNS, connecting, TLS and the response headers. Default: 10 s.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// The delay before each retry. Default: 1 min, 5 min, 30 min, 2 h, 5 h, 10 h, 24 h, 24 h.
    #[serde(deserialize_with = "deserialize_durations")]
    pub retry_schedule: Vec<Duration>,
    /// The maximum fraction by which each retry delay is randomly increased or decreased. Default: 0.2.
    pub jitter: f64,
    /// The maximum delay that a `Retry-After` header can request. Longer values are capped. Default: 24 h.
    #[serde(with = "humantime_serde")]
    pub max_retry_after: Duration,
    /// The number of consecutive failed attempts after which the host gets a notice. Default: 3.
    pub warn_after: u32,
    /// The number of consecutive failed attempts after which an endpoint is paused. Default: 10.
    pub pause_after: u32,
    /// The maximum number of deliveries per endpoint that can be sent again after a crash. Default: 64.
    pub max_unrecorded: usize,
    /// The prefix of headers such as `X-KB-Signature`. An empty prefix disables them. Default: `X-KB`.
    pub header_prefix: String,
    /// The lease duration: how long a crashed node's endpoints wait for failover. Must exceed `timeout`. Default: 30 s.
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
    /// The maximum number of endpoints that this node delivers to concurrently. Others wait. Default: 20,000.
    pub max_busy_endpoints: usize,
}

/// Settings for the event feed.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "RawFeedSettings")]
#[non_exhaustive]
pub struct FeedSettings {
    /// How long an event is retained after publication, unless a delivery of it is pending. Default: 30 days.
    ///
    /// The longest retention among the running nodes applies, and is stored. A node that uses the default never
    /// shortens the stored retention: to return to exactly 30 days, call [`set_retention`](Self::set_retention).
    pub retention: Duration,
    is_explicit: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawFeedSettings {
    retention: Option<Serde<Duration>>,
}

/// Settings for outgoing connections.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct NetworkSettings {
    /// Private or reserved networks that endpoint URLs may resolve to. Default: none.
    #[serde(deserialize_with = "deserialize_networks")]
    pub allow: Vec<IpNet>,
    /// Whether plain `http` URLs are allowed. Default: `false`.
    pub allow_http: bool,
    /// A PEM file of CA certificates to trust in addition to Mozilla's roots.
    pub extra_ca: Option<PathBuf>,
    /// The maximum number of open sockets to receivers. Default: half of the process's open file limit.
    pub max_sockets: Option<usize>,
    /// An HTTP CONNECT proxy for all connections. The engine still resolves and validates each address itself.
    pub proxy: Option<Proxy>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            api_version: "1".into(),
            delivery: DeliverySettings::default(),
            feed: FeedSettings::default(),
            network: NetworkSettings::default(),
            limits: Limits::default(),
        }
    }
}

impl Default for DeliverySettings {
    fn default() -> Self {
        Self {
            enabled: true,
            timeout: Duration::from_secs(10),
            retry_schedule: [1, 5, 30, 2 * 60, 5 * 60, 10 * 60, 24 * 60, 24 * 60].map(Duration::from_mins).into(),
            jitter: 0.2,
            max_retry_after: Duration::from_hours(24),
            warn_after: 3,
            pause_after: 10,
            max_unrecorded: 64,
            header_prefix: DEFAULT_HEADER_PREFIX.into(),
            lease: Duration::from_secs(30),
            max_busy_endpoints: 20_000,
        }
    }
}

impl Default for FeedSettings {
    fn default() -> Self {
        Self { retention: DEFAULT_RETENTION, is_explicit: false }
    }
}

impl From<RawFeedSettings> for FeedSettings {
    fn from(RawFeedSettings { retention }: RawFeedSettings) -> Self {
        Self { is_explicit: retention.is_some(), retention: retention.map_or(DEFAULT_RETENTION, Serde::into_inner) }
    }
}

impl FeedSettings {
    /// Sets the retention, and marks it as explicitly configured even if it equals the default.
    pub fn set_retention(&mut self, retention: Duration) {
        *self = Self { retention, is_explicit: true };
    }

    /// Returns `None` if `retention` equals the default and was not set explicitly.
    pub(crate) fn get_configured_retention(&self) -> Option<Duration> {
        (self.is_explicit || self.retention != DEFAULT_RETENTION).then_some(self.retention)
    }
}

impl NetworkSettings {
    /// Allows plain `http` and receivers on this machine. For development only: anyone who can register an
    /// endpoint can then reach the services on the engine's own host.
    pub fn allow_local_receivers(&mut self) {
        self.allow_http = true;
        self.allow.push(IpNet::new_assert([127, 0, 0, 0].into(), 8));
        self.allow.push(IpNet::new_assert(std::net::Ipv6Addr::LOCALHOST.into(), 128));
    }

    pub(crate) fn get_max_sockets(&self) -> usize {
        #[cfg(unix)]
        let open_files = rlimit::Resource::NOFILE.get_soft().unwrap_or(1024);
        #[cfg(not(unix))]
        let open_files = 16_384_u64;
        self.max_sockets.unwrap_or((open_files / 2).clamp(1, 1 << 20) as usize)
    }
}

impl Settings {
    /// Validates the settings. Starting an engine runs the same validation.
    ///
    /// # Errors
    /// [`Error::Invalid`] with the name of the first invalid setting.
    pub fn check(&self) -> Result<()> {
        let Self { api_version, delivery, feed, network, limits } = self;
        check_text("api_version", api_version)?;

        let counts = [
            ("delivery.warn_after", delivery.warn_after as usize),
            ("delivery.pause_after", delivery.pause_after as usize),
            ("delivery.max_unrecorded", delivery.max_unrecorded),
            ("delivery.max_busy_endpoints", delivery.max_busy_endpoints),
            ("network.max_sockets", network.max_sockets.unwrap_or(1)),
            ("limits.endpoints", limits.endpoints),
            ("limits.data_bytes", limits.data_bytes),
            ("limits.data_depth", limits.data_depth),
            ("limits.batch_events", limits.batch_events),
            ("limits.batch_bytes", limits.batch_bytes),
            ("limits.url_bytes", limits.url_bytes),
            ("limits.list_items", limits.list_items),
            ("limits.replay_events", limits.replay_events),
            ("limits.queue_bytes", limits.queue_bytes as usize),
        ];
        for (name, count) in counts {
            check_setting((1..=1 << 28).contains(&count), name, "must be from 1 to 268,435,456")?;
        }

        let durations = [
            ("delivery.timeout", delivery.timeout),
            ("delivery.lease", delivery.lease),
            ("delivery.max_retry_after", delivery.max_retry_after),
            ("feed.retention", feed.retention),
            ("limits.idempotency_window", limits.idempotency_window),
        ];
        let retry_delays = delivery.retry_schedule.iter().map(|&delay| ("delivery.retry_schedule", delay));
        let valid_range = Duration::from_millis(1)..=Duration::from_hours(100 * 365 * 24);
        for (name, duration) in durations.into_iter().chain(retry_delays) {
            check_setting(valid_range.contains(&duration), name, "must be from 1 ms to 100 years")?;
        }

        check_setting((0.0..1.0).contains(&delivery.jitter), "delivery.jitter", "must be at least 0 and less than 1")?;
        let covers_timeout = delivery.lease >= delivery.timeout + LEASE_MARGIN;
        check_setting(covers_timeout, "delivery.lease", "must be at least 100 ms longer than delivery.timeout")?;
        let (name, prefix) = ("delivery.header_prefix", &delivery.header_prefix);
        let is_valid = prefix.is_empty() || (prefix.len() <= 64 && HeaderName::try_from(prefix).is_ok());
        check_setting(is_valid, name, "must be a valid HTTP header name of at most 64 bytes")?;
        check_setting(!prefix.eq_ignore_ascii_case("webhook"), name, "conflicts with the Standard Webhooks headers")
    }
}

fn check_setting(is_valid: bool, setting: &str, reason: &str) -> Result<()> {
    if is_valid { Ok(()) } else { Err(Error::invalid(setting, reason)) }
}

fn deserialize_durations<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Duration>, D::Error> {
    Ok(Vec::<Serde<Duration>>::deserialize(deserializer)?.into_iter().map(Serde::into_inner).collect())
}

fn deserialize_networks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<IpNet>, D::Error> {
    let invalid = |text| serde::de::Error::custom(format_args!("{text:?} is not a network, such as 127.0.0.1/32"));
    Vec::<String>::deserialize(deserializer)?.into_iter().map(|text| text.parse().map_err(|_| invalid(text))).collect()
}
