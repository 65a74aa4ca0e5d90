//! A URL's security parameters.

use std::fs;
use std::path::Path;
use std::time::Duration;

use hookwright::internal::format_error_chain;
use hookwright::store::EndpointRepo;
use hookwright_postgres::{OpenError, PostgresStore};
use hookwright_test_cluster::Cluster;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, DnValue, IsCa, KeyPair};
use sqlx::{AssertSqlSafe, PgPool};
use tokio::time::timeout;

fn build_url(cluster: &Cluster, host: &str, query: &str) -> String {
    format!("postgres://postgres@{host}:{}/postgres?{query}", cluster.get_port())
}

fn get_certificate_path(cluster: &Cluster) -> String {
    cluster.get_tls_url().split_once("sslrootcert=").unwrap().1.into()
}

/// Overwrites files in the data directory, and restarts the server.
fn restart_with_files(cluster: &Cluster, files: &[(&str, &str)]) {
    cluster.crash_server();
    for (name, content) in files {
        fs::write(Path::new(&get_certificate_path(cluster)).with_file_name(name), content).unwrap();
    }
    cluster.start_server();
}

fn write_file(directory: &tempfile::TempDir, name: &str, content: &str) -> String {
    let path = directory.path().join(name);
    fs::write(&path, content).unwrap();
    path.display().to_string()
}

fn build_certificate_params(common_name: &str, is_ca: bool) -> CertificateParams {
    let mut params = CertificateParams::new(["localhost".into()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.is_ca = if is_ca { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::NoCa };
    params
}

fn create_authority(params: CertificateParams) -> CertifiedIssuer<'static, KeyPair> {
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

struct PemIdentity {
    certificate: String,
    key: String,
}

fn issue_certificate(authority: &CertifiedIssuer<'_, KeyPair>, common_name: &str) -> PemIdentity {
    let key = KeyPair::generate().unwrap();
    let certificate = build_certificate_params(common_name, false).signed_by(&key, authority).unwrap().pem();
    PemIdentity { certificate, key: key.serialize_pem() }
}

/// Connects, and queries through the pool, whose connections are established separately from the first one.
async fn assert_connects(url: &str) {
    let store =
        PostgresStore::connect(url).await.unwrap_or_else(|error| panic!("{url}: {}", format_error_chain(&error)));
    assert!(store.get_endpoints(&1.into()).await.unwrap().endpoints.is_empty());
}

async fn assert_fails(url: &str, expected_message: &str) {
    let message = format_error_chain(&PostgresStore::connect(url).await.expect_err(url));
    assert!(message.contains(expected_message) && !message.contains("hunter2"), "{url}: {message}");
}

#[tokio::test]
async fn sslrootcert_is_verified_as_libpq_verifies_it() {
    let (cluster, directory) = (Cluster::start(), tempfile::tempdir().unwrap());
    let own_root = get_certificate_path(&cluster);
    let other_authority = create_authority(build_certificate_params("other", true));
    let other_root = write_file(&directory, "other.crt", &other_authority.pem());
    let missing_root = format!("{own_root}.missing");
    let build_tls_url = |host, mode, root: &str| build_url(&cluster, host, &format!("{mode}&sslrootcert={root}"));
    for mode in ["sslmode=require", "ssl=true", "requiressl=1", "sslmode=verify-ca", "sslmode=verify-full"] {
        assert_connects(&build_tls_url("localhost", mode, &own_root)).await;
        assert_fails(&build_tls_url("localhost", mode, &other_root), "UnknownIssuer").await;
        assert_fails(&build_tls_url("localhost", mode, &missing_root), "sslrootcert names a file").await;
    }
    for mode in ["sslmode=require", "sslmode=verify-ca"] {
        assert_connects(&build_tls_url("127.0.0.1", mode, &own_root)).await;
    }
    assert_fails(&build_tls_url("127.0.0.1", "sslmode=verify-full", &own_root), "not valid for name").await;
    assert_connects(&build_tls_url("localhost", "sslmode=verify-full&hostaddr=127.0.0.1", &own_root)).await;
    assert_connects(&build_tls_url("localhost", "sslmode=prefer", &other_root)).await;
    assert_connects(&build_url(&cluster, "localhost", "sslmode=require")).await;
    assert_connects(&cluster.get_tls_url().replace("/postgres?", "?")).await;
    // In libpq, `#` doesn't end the query.
    assert_fails(&build_tls_url("localhost", "password=a#b&sslmode=require", &other_root), "UnknownIssuer").await;
}

#[tokio::test]
async fn public_roots_are_not_trusted_with_sslrootcert() {
    let (cluster, directory) = (Cluster::start(), tempfile::tempdir().unwrap());
    let root = write_file(&directory, "root.crt", &fs::read_to_string(get_certificate_path(&cluster)).unwrap());
    // The certificate names a public root as its issuer. A client that trusts that root proceeds to reject the
    // signature, and one that doesn't stops at the issuer.
    let mut params = build_certificate_params("", true);
    params.distinguished_name = DistinguishedName::new();
    for (kind, value) in [
        (DnType::CountryName, "US"),
        (DnType::OrganizationName, "Internet Security Research Group"),
        (DnType::CommonName, "ISRG Root X2"),
    ] {
        params.distinguished_name.push(kind, DnValue::PrintableString(value.try_into().unwrap()));
    }
    let PemIdentity { certificate, key } = issue_certificate(&create_authority(params), "server");
    restart_with_files(&cluster, &[("server.crt", &certificate), ("server.key", &key)]);

    assert_fails(&build_url(&cluster, "localhost", "sslmode=verify-full"), "Signature").await;
    for mode in ["require", "verify-ca", "verify-full"] {
        let query = format!("sslmode={mode}&sslrootcert={root}");
        assert_fails(&build_url(&cluster, "localhost", &query), "UnknownIssuer").await;
    }
}

#[tokio::test]
async fn a_self_signed_ca_certificate_is_accepted_only_as_its_own_root_and_until_it_expires() {
    let (cluster, directory) = (Cluster::start(), tempfile::tempdir().unwrap());
    let other_root = write_file(&directory, "other.crt", &fs::read_to_string(get_certificate_path(&cluster)).unwrap());
    let install_certificate = |params| {
        let authority = create_authority(params);
        let key = authority.key().serialize_pem();
        restart_with_files(&cluster, &[("server.crt", &authority.pem()), ("server.key", &key)]);
    };
    let mut params = build_certificate_params("server", true);
    install_certificate(params.clone());
    assert_connects(&cluster.get_tls_url()).await;
    let url = build_url(&cluster, "localhost", &format!("sslmode=require&sslrootcert={other_root}"));
    assert_fails(&url, "invalid peer certificate").await;
    params.not_after = rcgen::date_time_ymd(2001, 1, 1);
    install_certificate(params);
    assert_fails(&cluster.get_tls_url(), "expired").await;
}

#[tokio::test]
async fn a_client_certificate_is_presented_and_an_encrypted_key_is_rejected() {
    let (cluster, directory) = (Cluster::start(), tempfile::tempdir().unwrap());
    let authority = create_authority(build_certificate_params("clients", true));
    let PemIdentity { certificate, key } = issue_certificate(&authority, "postgres");
    let files = [
        ("clients.crt", &*authority.pem()),
        ("postgresql.auto.conf", "ssl_ca_file = 'clients.crt'"),
        ("pg_hba.conf", "hostssl all all 127.0.0.1/32 cert"),
    ];
    restart_with_files(&cluster, &files);
    let certificate = write_file(&directory, "client.crt", &certificate);
    let encrypted_key = write_file(&directory, "encrypted.key", &key.replace("PRIVATE KEY", "ENCRYPTED PRIVATE KEY"));
    let key = write_file(&directory, "client.key", &key);
    for base_url in [cluster.get_tls_url(), build_url(&cluster, "localhost", "sslmode=require")] {
        let build_client_url = |key| format!("{base_url}&sslcert={certificate}&sslkey={key}&sslpassword=hunter2");
        assert_connects(&build_client_url(&key)).await;
        assert_fails(&(build_client_url(&key) + "&sslcertmode=disable"), "requires a valid client certificate").await;
        assert_fails(&build_client_url(&encrypted_key), "sslpassword is not supported").await;
    }
}

#[tokio::test]
async fn a_parameter_that_cannot_be_honoured_is_rejected_by_name() {
    let cluster = Cluster::start();
    for pair in [
        "channel_binding=require",
        "gssencmode=require",
        "passfile=pgpass",
        "require_auth=scram-sha-256",
        "requirepeer=postgres",
        "service=main",
        "ssl_max_protocol_version=TLSv1.2",
        "ssl_min_protocol_version=TLSv1.3",
        "sslcertmode=require",
        "sslcrl=root.crl",
        "sslcrldir=crls",
        "sslmode=",
        "sslmode=require&sslrootcert=system",
        "sslmode=require?password=hunter2",
        "sslnegotiation=direct",
        "sslrootcert=&sslmode=verify-ca",
        "sslsni=0",
        "target_session_attrs=standby",
        "user=postgres;password=hunter2",
    ] {
        let error = PostgresStore::connect(&build_url(&cluster, "localhost", pair)).await.expect_err(pair);
        let expected_name = pair.split_once('=').unwrap().0;
        assert!(matches!(&error, OpenError::Parameter { name, .. } if name == expected_name), "{error}");
        assert!(!format!("{error:?}").contains("hunter2"), "{error}");
    }
    assert_fails(&build_url(&cluster, "localhost", "sslmdoe=verify-full"), "position 1").await;
    assert_fails(&build_url(&cluster, "localhost", "password=a&hunter2=b"), "position 2").await;
    assert_fails(&cluster.get_url().replace('?', "&password=hunter2?"), "dbname").await;
    assert_fails(&cluster.get_url().replace("/postgres?", "/app:hunter2@db?"), "dbname").await;

    let honoured = "channel_binding=prefer&gssencmode=disable&ssl_min_protocol_version=TLSv1.2&sslsni=1&connect_timeout=5\
        &application_name=a+b&options=-c+work_mem%3D8MB&options[jit]=off&target_session_attrs=primary";
    assert_connects(&build_url(&cluster, "localhost", honoured)).await;
}

#[tokio::test]
async fn target_session_attrs_is_checked_on_every_connection() {
    let cluster = Cluster::start();
    let url = format!("{}&target_session_attrs=read-write", cluster.get_url());
    let store = PostgresStore::connect(&url).await.unwrap();
    let pool = PgPool::connect(&cluster.get_url()).await.unwrap();
    let mut connection = pool.acquire().await.unwrap();
    let mut set_read_only = async |value| {
        let statement = format!("alter database postgres set default_transaction_read_only = {value}");
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut *connection).await.unwrap();
    };
    set_read_only(true).await;
    assert_fails(&url, "target_session_attrs").await;
    timeout(Duration::from_secs(1), store.get_endpoints(&1.into())).await.unwrap_err();
    set_read_only(false).await;
    store.get_endpoints(&1.into()).await.unwrap();
}
