//! Starting the program as a child process, and calling its HTTP API.

use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use hookwright_conformance::LocalReceiver;
use serde_json::{Value, json};
use ureq::http::Request;

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_hookwright");
pub(crate) const TOKEN: &str = "a-token-for-the-tests";
pub(crate) const MASTER_KEY: &str = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";
pub(crate) const ONE_MINUTE: Duration = Duration::from_mins(1);

pub(crate) fn build_command(directory: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(PROGRAM);
    command.current_dir(directory).args(arguments).env_clear().env("HOOKWRIGHT_LISTEN", "127.0.0.1:0");
    command
}

/// Builds `hookwright serve` on `store`, configured by its environment, with `TOKEN` as an operator's API key.
pub(crate) fn build_serve_command(directory: &Path, store: &str) -> Command {
    let mut command = build_command(directory, &["serve", "--allow-local-receivers"]);
    let scopes = ["webhooks:manage", "events:publish", "engine:operate"];
    let keys = format!("[{{token = '{TOKEN}', role = 'admin', scopes = {scopes:?}}}]");
    command.env("HOOKWRIGHT_STORE", store).env("HOOKWRIGHT_KEYS", keys).env("HOOKWRIGHT_MASTER_KEY", MASTER_KEY);
    command
}

/// Makes the server that `command` starts trust the certificate of `receiver`.
pub(crate) fn trust_receiver(command: &mut Command, receiver: &LocalReceiver) {
    let mut settings = hookwright::Settings::default();
    receiver.configure_network(&mut settings);
    command.env("HOOKWRIGHT_NETWORK__EXTRA_CA", settings.network.extra_ca.unwrap());
}

/// Builds a command that runs `program` in the working directory and environment of `template`.
pub(crate) fn derive_command(template: &Command, program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(template.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.current_dir(template.get_current_dir().unwrap());
    command
}

/// Runs the program with the environment of `server`, asserts that it succeeds, and returns its stdout.
pub(crate) fn run_subcommand(server: &Command, arguments: &[&str]) -> String {
    let output = derive_command(server, PROGRAM).args(arguments).output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Runs the program with the environment of `server`, and asserts that it fails with `expected` in its stderr.
pub(crate) fn assert_failure(server: &Command, arguments: &[&str], expected: &str) {
    let output = derive_command(server, PROGRAM).args(arguments).output().unwrap();
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(expected), "{output:?}");
}

/// Starts the server of `command`, asserts that it serves exactly if `should_serve`, and returns its stderr.
pub(crate) fn check_startup(command: &mut Command, should_serve: bool) -> String {
    let log_file = tempfile::NamedTempFile::new().unwrap();
    let has_served = Process::start(command.stderr(log_file.reopen().unwrap())).stdout.next().is_some();
    let log = std::fs::read_to_string(log_file).unwrap();
    assert_eq!(has_served, should_serve, "{command:?}: {log}");
    log
}

pub(crate) fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let started_at = Instant::now();
    while !condition() {
        assert!(started_at.elapsed() < Duration::from_mins(3), "timed out waiting for {description}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub(crate) fn send_request(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: &Value,
    timeout: Duration,
) -> Result<Value, ureq::Error> {
    let request = Request::builder().method(method).uri(url).header("authorization", format!("Bearer {TOKEN}"));
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let request = request.body(if body.is_null() { String::new() } else { body.to_string() })?;
    let agent = ureq::Agent::config_builder().proxy(None).timeout_global(Some(timeout)).build().new_agent();
    Ok(serde_json::from_str(&agent.run(request)?.into_body().read_to_string()?).unwrap())
}

/// A child process that is killed on drop.
pub(crate) struct Process {
    pub(crate) child: Child,
    pub(crate) stdout: Lines<BufReader<ChildStdout>>,
    pub(crate) url: String,
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()).lines(), child, url: String::new() }
    }

    /// Starts a server, and waits until it logs its listening address.
    pub(crate) fn start_server(command: &mut Command) -> Self {
        let mut server = Self::start(command.stderr(Stdio::piped()));
        let stderr = BufReader::new(server.child.stderr.take().unwrap());
        let mut log = stderr.lines().map_while(Result::ok).inspect(|line| eprintln!("{line}"));
        let parse_address = |line: String| Some(line.parse::<Value>().ok()?["address"].as_str()?.to_owned());
        server.url = format!("http://{}", log.find_map(parse_address).expect("the server should start"));
        std::thread::spawn(|| log.count());
        server
    }

    /// Reads stdout up to the first line that contains `text`, and returns the rest of that line.
    pub(crate) fn read_output_after(&mut self, text: &str) -> String {
        self.stdout.find_map(|line| Some(line.unwrap().split_once(text)?.1.to_owned())).expect(text)
    }

    pub(crate) fn get(&self, path: &str) -> Value {
        self.call_api("GET", path, Some("1"), Value::Null)
    }

    pub(crate) fn post(&self, path: &str, body: Value) -> Value {
        self.call_api("POST", path, Some("1"), body)
    }

    pub(crate) fn call_api(&self, method: &str, path: &str, org: Option<&str>, body: Value) -> Value {
        let headers = org.map(|org| ("x-org-id", org));
        send_request(method, &format!("{}{path}", self.url), headers.as_slice(), &body, ONE_MINUTE).unwrap()
    }

    /// Creates an endpoint of organisation 1 for all event types, with the extra `fields`, and returns its API path.
    pub(crate) fn create_endpoint(&self, url: &str, mut fields: Value) -> String {
        (fields["url"], fields["events"]) = (url.into(), json!(["*"]));
        format!("/v1/webhooks/{}", self.post("/v1/webhooks", fields)["id"].as_str().unwrap())
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn read_peak_memory_mib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap() / 1024
    }

    pub(crate) fn send_signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub(crate) fn terminate(mut self) {
        self.send_signal("TERM");
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub(crate) fn build_event() -> Value {
    json!({"type": "card.updated", "object": {"type": "card", "id": "c1"}, "data": {"title": "Refunds"}})
}
