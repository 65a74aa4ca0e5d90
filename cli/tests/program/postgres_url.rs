//! Postgres URL tests that need a separate process: passwords in the log, and libpq's environment variables.

use std::fs;
use std::path::Path;
use std::process::Command;

use hookwright_test_cluster::Cluster;

use crate::process::{MASTER_KEY, build_command, check_startup};

/// Builds a server's command that logs at level `trace`, with `home_directory` as `HOME`.
fn build_trace_command(home_directory: &Path, url: &str) -> Command {
    let mut command = build_command(home_directory, &["serve", "--log", "trace"]);
    command.env("HOOKWRIGHT_STORE", url).env("HOOKWRIGHT_MASTER_KEY", MASTER_KEY).env("HOME", home_directory);
    command
}

#[test]
fn no_password_of_the_url_is_logged() {
    let (cluster, directory) = (Cluster::start(), tempfile::tempdir().unwrap());
    let url = cluster.get_tls_url().replace("postgres@", "postgres:hunter2@");
    for (query, should_serve) in [
        ("sslpassword=hunter2&password=hunter2&keepalives=1", true),
        ("sslpasword=hunter2", false),
        ("password=a&hunter2", false),
        ("sslmode=require;sslpassword=hunter2", false),
    ] {
        let log = check_startup(&mut build_trace_command(directory.path(), &format!("{url}&{query}")), should_serve);
        assert!(!log.is_empty() && !log.contains("hunter2"), "{query}: {log}");
    }
}

#[test]
fn the_variables_and_default_files_of_libpq_apply() {
    let (cluster, other_cluster, directory) = (Cluster::start(), Cluster::start(), tempfile::tempdir().unwrap());
    let (tls_url, other_tls_url) = (cluster.get_tls_url(), other_cluster.get_tls_url());
    let [own_root, other_root] = [&tls_url, &other_tls_url].map(|url| url.split_once("sslrootcert=").unwrap().1);
    let assert_start = |query: &str, variables: &[(&str, &str)], expected_error: Option<&str>| {
        let url = format!("{}?{query}", tls_url.split_once('?').unwrap().0);
        let mut command = build_trace_command(directory.path(), &url);
        let log = check_startup(command.envs(variables.iter().copied()), expected_error.is_none());
        assert!(log.contains(expected_error.unwrap_or("listening")), "{query} {variables:?}: {log}");
    };
    let untrusted = Some("invalid peer certificate");
    assert_start("", &[("PGSSLMODE", "require"), ("PGSSLROOTCERT", own_root)], None);
    assert_start("", &[("PGSSLMODE", "require"), ("PGSSLROOTCERT", other_root)], untrusted);
    assert_start("", &[("PGREQUIRESSL", "1"), ("PGSSLROOTCERT", other_root)], untrusted);
    assert_start("sslmode=verify-full&sslrootcert=", &[("PGSSLROOTCERT", own_root)], untrusted);
    assert_start("", &[("PGSSLMODE", "verify_full")], Some("PGSSLMODE"));
    assert_start("", &[("PGCHANNELBINDING", "require")], Some("PGCHANNELBINDING"));
    assert_start("channel_binding=disable", &[("PGCHANNELBINDING", "require")], None);
    assert_start("sslrootcert=system", &[("SSL_CERT_FILE", own_root)], None);
    assert_start("sslrootcert=system", &[("SSL_CERT_FILE", other_root)], untrusted);

    let default_directory = directory.path().join(".postgresql");
    fs::create_dir(&default_directory).unwrap();
    for (root, expected_error) in [(other_root, untrusted), (own_root, None)] {
        fs::copy(root, default_directory.join("root.crt")).unwrap();
        assert_start("sslmode=require", &[], expected_error);
    }
    fs::write(default_directory.join("root.crl"), "").unwrap();
    assert_start("sslmode=require", &[], Some("sslcrl"));
}
