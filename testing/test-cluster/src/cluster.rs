//! A temporary PostgreSQL cluster on loopback.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// Postgres refuses to run as root, so root runs it as `nobody`.
const NOBODY_ID: u32 = 65534;
const NOT_INSTALLED_MESSAGE: &str = "initdb and pg_ctl weren't found. Install PostgreSQL 15 or later, such as with \
    `apt-get install postgresql` or `brew install postgresql`, or run scripts/test, which installs it";

/// A running cluster that offers TLS. It is stopped and removed when this is dropped or the process ends.
#[derive(Debug)]
pub struct Cluster {
    bin_directory: PathBuf,
    directory: PathBuf,
    is_root: bool,
    port: u16,
    /// Stops and removes the cluster when its stdin closes, which happens even if this process is killed.
    cleanup_process: Option<Child>,
}

impl Cluster {
    /// Creates and starts a cluster.
    ///
    /// # Panics
    /// If PostgreSQL is not installed, or fails.
    pub fn start() -> Self {
        let bin_directory = find_bin_directory().expect(NOT_INSTALLED_MESSAGE);
        let directory = tempfile::Builder::new().prefix("hookwright-pg").tempdir_in("/tmp").unwrap().keep();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let is_root = directory.metadata().unwrap().uid() == 0;
        let mut cluster = Self { bin_directory, directory, is_root, port, cleanup_process: None };
        cluster.set_owner_and_mode(&cluster.directory, 0o700);

        let cleanup_script = r#"read -r _; "$0" stop -D data -m immediate; rm -rf "$1""#;
        let mut shell = cluster.build_command(Path::new("/bin/sh"));
        shell.args(["-c", cleanup_script]).arg(cluster.bin_directory.join("pg_ctl")).arg(&cluster.directory);
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        cluster.cleanup_process = Some(shell.spawn().unwrap());

        let arguments = ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"];
        cluster.run_program("initdb", &arguments);
        let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let pem_files = [("server.crt", identity.cert.pem()), ("server.key", identity.signing_key.serialize_pem())];
        for (name, text) in pem_files {
            let path = cluster.directory.join("data").join(name);
            fs::write(&path, text).unwrap();
            cluster.set_owner_and_mode(&path, 0o600);
        }
        let settings_path = cluster.directory.join("data/postgresql.conf");
        let mut settings = fs::File::options().append(true).open(settings_path).unwrap();
        let overrides = "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\nssl = on\nmax_connections = 500";
        writeln!(settings, "port = {port}\n{overrides}").unwrap();
        cluster.start_server();
        cluster
    }

    /// Returns the loopback port that the server listens on.
    pub fn get_port(&self) -> u16 {
        self.port
    }

    /// Returns the database URL, without TLS.
    pub fn get_url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres?sslmode=disable", self.port)
    }

    /// Returns the database URL with `sslmode=verify-full`.
    pub fn get_tls_url(&self) -> String {
        let (port, path) = (self.port, self.directory.join("data/server.crt"));
        format!("postgres://postgres@localhost:{port}/postgres?sslmode=verify-full&sslrootcert={}", path.display())
    }

    /// Stops the server in immediate mode, so that its next start runs crash recovery.
    pub fn crash_server(&self) {
        self.run_program("pg_ctl", &["stop", "-D", "data", "-m", "immediate"]);
    }

    /// Starts the stopped server, and returns once it accepts connections.
    pub fn start_server(&self) {
        self.run_program("pg_ctl", &["start", "-D", "data", "-l", "log"]);
    }

    /// Copies the cluster as it is now. The copy receives no later commit, like a replica that lags.
    pub fn take_base_backup(&self) {
        self.run_program("pg_basebackup", &["-d", &self.get_url(), "-D", "backup", "--checkpoint=fast", "--no-sync"]);
    }

    /// Stops the primary, starts the [base backup](Self::take_base_backup) as a standby on its port, and promotes that.
    pub fn fail_over(&self) {
        let signal = self.directory.join("backup/standby.signal");
        fs::write(&signal, "").unwrap();
        self.set_owner_and_mode(&signal, 0o600);
        self.restore_base_backup();
        self.run_program("pg_ctl", &["promote", "-D", "data"]);
    }

    /// Replaces the data directory with the [base backup](Self::take_base_backup). Like a restored disk snapshot, that
    /// starts no new timeline.
    pub fn restore_base_backup(&self) {
        self.crash_server();
        fs::remove_dir_all(self.directory.join("data")).unwrap();
        fs::rename(self.directory.join("backup"), self.directory.join("data")).unwrap();
        self.start_server();
    }

    /// Returns the database as plain SQL, with no command that needs `psql`.
    pub fn dump_database(&self) -> String {
        let dump = self.run_program("pg_dump", &["--inserts", "--no-owner", &self.get_url()]);
        let is_sql = |line: &&str| !line.is_empty() && !line.starts_with("--") && !line.starts_with('\\');
        dump.lines().filter(is_sql).flat_map(|line| [line, "\n"]).collect()
    }

    fn run_program(&self, program: &str, arguments: &[&str]) -> String {
        let output = self.build_command(&self.bin_directory.join(program)).args(arguments).output().unwrap();
        let log = fs::read_to_string(self.directory.join("log")).unwrap_or_default();
        assert!(output.status.success(), "{program} failed: {}{log}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn build_command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.directory).env("LC_ALL", "C");
        if self.is_root {
            command.uid(NOBODY_ID).gid(NOBODY_ID);
        }
        command
    }

    fn set_owner_and_mode(&self, path: &Path, mode: u32) {
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        if self.is_root {
            chown(path, Some(NOBODY_ID), Some(NOBODY_ID)).unwrap();
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // `Child::wait` closes the process's stdin first, which starts the cleanup.
        _ = self.cleanup_process.as_mut().map(Child::wait);
    }
}

/// Searches `PATH` for `initdb`, and then Debian's directory for each version, newest first.
fn find_bin_directory() -> Option<PathBuf> {
    let entries = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut versions: Vec<_> = entries.map(|entry| entry.path().join("bin")).collect();
    versions.sort();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut directories = std::env::split_paths(&path).chain(versions.into_iter().rev());
    Some(directories.find_map(|directory| directory.join("initdb").canonicalize().ok())?.parent()?.into())
}
