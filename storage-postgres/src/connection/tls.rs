//! TLS configuration from `sslmode`, `sslrootcert`, `sslcert` and `sslkey`.

use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fs};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, crypto};
use sqlx::postgres::PgSslMode;

use super::parameters::Parameters;
use super::tunnel::ConnectTarget;
use super::verifier::{Certificates, RootVerifier};
use crate::error::{OpenError, reject_parameter};

/// Returns a direct target, or a tunnel if sqlx can't verify the certificate as libpq does.
pub(super) async fn build_target(parameters: &Parameters) -> Result<ConnectTarget, OpenError> {
    let options = parameters.build_options()?;
    let mode = parse_mode(parameters)?;
    let is_unix_socket = options.get_socket().is_some() || options.get_host().starts_with('/');
    // With `allow`, a server that requires TLS rejects the first connection, so startup fails.
    if is_unix_socket || matches!(mode, PgSslMode::Disable | PgSslMode::Allow) {
        return Ok(ConnectTarget::new(options.ssl_mode(PgSslMode::Disable)));
    }
    let identity = ClientIdentity::load(parameters)?;
    // With `prefer`, libpq connects regardless of the certificate, since it falls back to plain text.
    let roots = if matches!(mode, PgSslMode::Prefer) { None } else { load_roots(parameters)? };
    let Some(roots) = roots else {
        if matches!(mode, PgSslMode::VerifyCa) {
            // Without a host name check, the public roots would accept any certificate that anyone can obtain.
            return Err(reject_parameter("sslrootcert", "is required with sslmode=verify-ca"));
        }
        // sqlx has read PGSSLROOTCERT, which an empty `sslrootcert` overrides.
        let options = options.ssl_mode(mode).ssl_root_cert_from_pem(Vec::new());
        let options = identity.into_iter().fold(options, |options, identity| {
            options.ssl_client_cert_from_pem(identity.chain_pem).ssl_client_key_from_pem(identity.key_pem)
        });
        return Ok(ConnectTarget::new(options));
    };

    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let verifier = RootVerifier::new(roots, matches!(mode, PgSslMode::VerifyFull), &provider)
        .ok_or_else(|| reject_parameter("sslrootcert", "has no usable certificate"))?;
    let config = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.map_err(|error| sqlx::Error::Tls(error.into()))?;
    let config = config.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let config = match identity {
        Some(ClientIdentity { chain, key, .. }) => config
            .with_client_auth_cert(chain, key)
            .map_err(|error| reject_parameter("sslkey", format_args!("can't be used with sslcert: {error}")))?,
        None => config.with_no_client_auth(),
    };
    ConnectTarget::start_tunnel(options, parameters.parse_hostaddr()?, config).await
}

fn parse_mode(parameters: &Parameters) -> Result<PgSslMode, OpenError> {
    let mode = parameters.get("sslmode").map(str::parse).transpose().map_err(|_| {
        reject_parameter("sslmode", "(or PGSSLMODE) must be disable, allow, prefer, require, verify-ca or verify-full")
    })?;
    match (mode, parameters.get("sslrootcert")) {
        (None | Some(PgSslMode::VerifyFull), Some("system")) => Ok(PgSslMode::VerifyFull),
        (Some(_), Some("system")) => Err(reject_parameter("sslmode", "must be verify-full with sslrootcert=system")),
        (mode, _) => Ok(mode.unwrap_or(PgSslMode::Prefer)),
    }
}

fn load_roots(parameters: &Parameters) -> Result<Option<Certificates>, OpenError> {
    if parameters.get("sslrootcert") == Some("system") {
        return Ok(Some(rustls_native_certs::load_native_certs().certs));
    }
    let Some(pem) = read_pem(parameters, "sslrootcert", "root.crt")? else { return Ok(None) };
    if find_default_file("root.crl").is_some() {
        return Err(reject_parameter("sslcrl", "is not supported, and its default file root.crl exists"));
    }
    parse_certificates("sslrootcert", &pem).map(Some)
}

/// The client's certificate chain and key, parsed for rustls and as PEM for sqlx.
struct ClientIdentity {
    chain: Certificates,
    key: PrivateKeyDer<'static>,
    chain_pem: Vec<u8>,
    key_pem: Vec<u8>,
}

impl ClientIdentity {
    fn load(parameters: &Parameters) -> Result<Option<Self>, OpenError> {
        if parameters.get("sslcertmode") == Some("disable") {
            // sqlx reads the variable itself, and its options can't be cleared.
            return match env::var_os("PGSSLCERT") {
                Some(_) => Err(reject_parameter("sslcertmode", "can't be disable while PGSSLCERT is set")),
                None => Ok(None),
            };
        }
        let Some(chain_pem) = read_pem(parameters, "sslcert", "postgresql.crt")? else { return Ok(None) };
        let key_pem = read_pem(parameters, "sslkey", "postgresql.key")?
            .ok_or_else(|| reject_parameter("sslkey", "is required with a client certificate"))?;
        let key = PrivateKeyDer::from_pem_slice(&key_pem).map_err(|_| {
            reject_parameter("sslkey", "must be an unencrypted PEM key: decrypting with sslpassword is not supported")
        })?;
        Ok(Some(Self { chain: parse_certificates("sslcert", &chain_pem)?, key, chain_pem, key_pem }))
    }
}

/// Reads the file that the parameter names, which must exist, or else libpq's default file, which needn't.
fn read_pem(parameters: &Parameters, name: &str, default_file_name: &str) -> Result<Option<Vec<u8>>, OpenError> {
    let path = match parameters.get(name) {
        // sqlx accepts the PEM text itself in a variable.
        Some(value) if value.trim_start().starts_with("-----BEGIN") => return Ok(Some(value.into())),
        Some(path) => Some(path.into()),
        None => find_default_file(default_file_name),
    };
    let pem = path.map(fs::read).transpose();
    pem.map_err(|error| reject_parameter(name, format_args!("names a file that can't be read: {error}")))
}

fn find_default_file(file_name: &str) -> Option<PathBuf> {
    let directory = if cfg!(windows) {
        PathBuf::from(env::var_os("APPDATA")?).join("postgresql")
    } else {
        env::home_dir()?.join(".postgresql")
    };
    Some(directory.join(file_name)).filter(|path| path.exists())
}

fn parse_certificates(name: &str, pem: &[u8]) -> Result<Certificates, OpenError> {
    let certificates = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    certificates.filter(|list| !list.is_empty()).ok_or_else(|| reject_parameter(name, "must hold PEM certificates"))
}
