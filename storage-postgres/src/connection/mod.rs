//! Connecting to a URL, with libpq's semantics for its security parameters.

mod parameters;
mod tls;
mod tunnel;
mod verifier;

use std::io;

pub(crate) use parameters::CONNECT_TIMEOUT;
use parameters::Parameters;
use sqlx::{ConnectOptions, PgConnection, Row};
use tunnel::ConnectTarget;

use crate::error::OpenError;

pub(crate) struct Connector {
    pub(crate) target: ConnectTarget,
    /// A query that returns whether a session satisfies `target_session_attrs`.
    session_check: Option<&'static str>,
}

impl Connector {
    pub(crate) async fn new(url: &str) -> Result<Self, OpenError> {
        let parameters = Parameters::parse(url)?;
        let session_check = match parameters.get("target_session_attrs") {
            Some("primary") => Some("select not pg_is_in_recovery()"),
            Some("read-write") => Some("select current_setting('transaction_read_only') = 'off'"),
            _ => None,
        };
        Ok(Self { target: tls::build_target(&parameters).await?, session_check })
    }

    pub(crate) async fn connect(&self) -> sqlx::Result<PgConnection> {
        let connecting = async {
            let mut connection = self.target.options.connect().await?;
            self.check_session(&mut connection).await.map(|()| connection)
        };
        tokio::time::timeout(CONNECT_TIMEOUT, connecting).await.map_err(io::Error::from)?
    }

    /// Runs for every new connection, since a failover can move the host name to a standby.
    pub(crate) async fn check_session(&self, connection: &mut PgConnection) -> sqlx::Result<()> {
        let Some(query) = self.session_check else { return Ok(()) };
        if sqlx::raw_sql(query).fetch_one(connection).await?.try_get(0)? {
            return Ok(());
        }
        Err(sqlx::Error::Configuration("the session is read-only, which target_session_attrs excludes".into()))
    }
}
