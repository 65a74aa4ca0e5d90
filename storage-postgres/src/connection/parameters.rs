//! Parsing a URL's parameters and libpq's environment variables.
//!
//! sqlx logs a parameter that it doesn't know, with its value, and connects without it. So it is given only those
//! that it implements, and any other is handled here or rejected.

use std::collections::BTreeMap;
use std::env::{self, VarError};
use std::net::IpAddr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use url::Url;

use crate::error::{OpenError, reject_parameter};

/// The engine's timeout for one store call. A shorter one would cancel connections that a call could still use.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
enum Support {
    /// sqlx implements it as libpq does.
    Forwarded,
    /// The `connection` module implements it, or it has no effect on these connections.
    AnyValue,
    /// Only these values can be honoured.
    OneOf(&'static [&'static str]),
    /// It isn't implemented, and doesn't affect security.
    Ignored,
    /// No value can be honoured.
    Unsupported,
}

use Support::{AnyValue, Forwarded, Ignored, OneOf, Unsupported};

/// Each parameter, with the variable that gives its default. sqlx reads the variables of most forwarded ones itself.
const PARAMETERS: &[(&str, Option<&str>, Support)] = &[
    ("channel_binding", Some("PGCHANNELBINDING"), OneOf(&["disable", "prefer"])),
    ("client_encoding", None, Ignored),
    ("connect_timeout", None, Ignored),
    ("dbname", None, Forwarded),
    ("fallback_application_name", None, Ignored),
    ("gssdelegation", None, Ignored),
    ("gssencmode", Some("PGGSSENCMODE"), OneOf(&["disable", "prefer"])),
    ("gsslib", None, Ignored),
    ("host", None, Forwarded),
    ("hostaddr", Some("PGHOSTADDR"), Forwarded),
    ("keepalives", None, Ignored),
    ("keepalives_count", None, Ignored),
    ("keepalives_idle", None, Ignored),
    ("keepalives_interval", None, Ignored),
    ("krbsrvname", None, Ignored),
    ("load_balance_hosts", None, Ignored),
    ("passfile", None, Unsupported),
    ("password", None, Forwarded),
    ("port", None, Forwarded),
    ("require_auth", Some("PGREQUIREAUTH"), Unsupported),
    ("requirepeer", Some("PGREQUIREPEER"), Unsupported),
    ("service", Some("PGSERVICE"), Unsupported),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION"), OneOf(&["TLSv1.3"])),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION"), OneOf(&["TLSv1", "TLSv1.1", "TLSv1.2"])),
    ("sslcert", Some("PGSSLCERT"), AnyValue),
    ("sslcertmode", Some("PGSSLCERTMODE"), OneOf(&["disable", "allow"])),
    ("sslcompression", None, Ignored),
    ("sslcrl", Some("PGSSLCRL"), Unsupported),
    ("sslcrldir", Some("PGSSLCRLDIR"), Unsupported),
    ("sslkey", Some("PGSSLKEY"), AnyValue),
    ("sslmode", Some("PGSSLMODE"), AnyValue),
    ("sslnegotiation", Some("PGSSLNEGOTIATION"), OneOf(&["postgres"])),
    // libpq ignores it for an unencrypted key, and an encrypted key is rejected when it is read.
    ("sslpassword", None, AnyValue),
    ("sslrootcert", Some("PGSSLROOTCERT"), AnyValue),
    ("sslsni", Some("PGSSLSNI"), OneOf(&["1"])),
    ("statement-cache-capacity", None, Forwarded),
    // There is one host, so `prefer-standby` accepts any session.
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS"), OneOf(&["any", "read-write", "primary", "prefer-standby"])),
    ("tcp_user_timeout", None, Ignored),
    ("user", None, Forwarded),
];

/// It has no `Debug`, since it holds passwords.
pub(super) struct Parameters {
    /// The URL with only the forwarded parameters.
    forwarded_url: Url,
    values: BTreeMap<&'static str, String>,
}

impl Parameters {
    pub(super) fn parse(url: &str) -> Result<Self, OpenError> {
        // libpq has no fragments. A `#` in a password must not hide the parameters after it.
        let url = Url::parse(&url.replace('#', "%23")).map_err(|error| sqlx::Error::Configuration(error.into()))?;
        // Such a path is a misplaced `user:password@host`, which the server would quote in its error.
        if url.path().contains('@') {
            return Err(reject_parameter("dbname", "contains @: percent-encode any @ or / in a name or password"));
        }
        let mut parameters = Self { forwarded_url: url.clone(), values: BTreeMap::new() };
        parameters.forwarded_url.set_query(None);
        for (index, pair) in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()).enumerate() {
            parameters.add_pair(index, pair)?;
        }
        parameters.add_environment()?;
        parameters.check_support()?;
        Ok(parameters)
    }

    /// As in libpq, an empty value counts as none, and overrides the variable.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(super) fn parse_hostaddr(&self) -> Result<Option<IpAddr>, OpenError> {
        let address = self.get("hostaddr").map(str::parse).transpose();
        address.map_err(|_| reject_parameter("hostaddr", "must be an IP address"))
    }

    /// Returns the options that the forwarded parameters give.
    pub(super) fn build_options(&self) -> Result<PgConnectOptions, OpenError> {
        let options = PgConnectOptions::from_url(&self.forwarded_url)?;
        // The server would quote these in its error.
        let quoted_values = [
            ("user", Some(options.get_username())),
            ("dbname", options.get_database()),
            ("options", options.get_options()),
        ];
        if let Some((name, _)) = quoted_values.iter().find(|(_, value)| value.unwrap_or("").contains("password=")) {
            return Err(reject_parameter(name, "contains a password: start the query with ? and join it with &"));
        }
        Ok(options.disable_statement_logging().extra_float_digits(None))
    }

    fn add_pair(&mut self, index: usize, pair: &str) -> Result<(), OpenError> {
        // An unknown name may be the remainder of a password that contains `&`, so only its position is reported.
        let reject_pair =
            |reason| reject_parameter(format_args!("at position {} of the URL's query", index + 1), reason);
        let decode = |text: &str| {
            percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| reject_pair("is not UTF-8"))
        };
        let (name, value) = pair.split_once('=').ok_or_else(|| reject_pair("has no ="))?;
        let name = decode(name)?;
        // sqlx's own forms: `options[setting]=value`, and `+` for a space. Elsewhere `+` is literal, as in libpq.
        if matches!(&*name, "options" | "application_name") || name.starts_with("options[") {
            self.forwarded_url.query_pairs_mut().append_pair(&name, &decode(&value.replace('+', " "))?);
            return Ok(());
        }
        let value = &*decode(value)?;
        // Translates sqlx's aliases and libpq's legacy names.
        let (name, value) = match name.as_str() {
            "ssl-mode" => ("sslmode", value),
            "ssl-root-cert" | "ssl-ca" => ("sslrootcert", value),
            "ssl-cert" => ("sslcert", value),
            "ssl-key" => ("sslkey", value),
            "ssl" if value == "true" => ("sslmode", "require"),
            "requiressl" => ("sslmode", if value.starts_with('1') { "require" } else { "prefer" }),
            name => (name, value),
        };
        let &(name, _, support) =
            PARAMETERS.iter().find(|(known, ..)| *known == name).ok_or_else(|| reject_pair("is unknown"))?;
        // `sslmode=$UNSET` must not weaken the mode to the default.
        if value.is_empty() && (name == "sslmode" || matches!(support, OneOf(_))) {
            return Err(reject_parameter(name, "must not be empty"));
        }
        if matches!(support, Forwarded) {
            self.forwarded_url.query_pairs_mut().append_pair(name, value);
        }
        self.values.insert(name, value.into());
        Ok(())
    }

    fn add_environment(&mut self) -> Result<(), OpenError> {
        for &(name, variable, _) in PARAMETERS {
            match variable.filter(|_| !self.values.contains_key(name)).map(env::var) {
                Some(Ok(value)) => _ = self.values.insert(name, value),
                Some(Err(VarError::NotUnicode(_))) => return Err(reject_parameter(name, "is not UTF-8")),
                Some(Err(VarError::NotPresent)) | None => {}
            }
        }
        if env::var("PGREQUIRESSL").is_ok_and(|value| value.starts_with('1')) {
            self.values.entry("sslmode").or_insert_with(|| "require".into());
        }
        Ok(())
    }

    fn check_support(&self) -> Result<(), OpenError> {
        for &(name, variable, support) in PARAMETERS {
            let Some(value) = self.get(name) else { continue };
            let variable = variable.map(|variable| format!("(or {variable}) ")).unwrap_or_default();
            match support {
                Unsupported => return Err(reject_parameter(name, format_args!("{variable}is not supported"))),
                OneOf(values) if !values.contains(&value) => {
                    return Err(reject_parameter(name, format_args!("{variable}supports only {}", values.join(", "))));
                }
                Ignored => tracing::warn!(parameter = name, "this Postgres connection parameter has no effect"),
                Forwarded | AnyValue | OneOf(_) => {}
            }
        }
        Ok(())
    }
}
