//! `demo`, `listen`, `verify` and `completions`.

use serde_json::json;

use crate::process::{Process, build_command, build_event, build_serve_command};

#[test]
fn the_demo_prints_every_step_and_succeeds() {
    let output = build_command(".".as_ref(), &["demo"]).output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{stdout}{}", String::from_utf8_lossy(&output.stderr));
    let steps = ["event 4, attempt 2", "429 Too Many Requests", "billing is paused", "event 7, attempt 4"];
    for expected in steps.into_iter().chain(["all 9 events"]) {
        assert!(stdout.contains(expected), "{expected} is not in {stdout}");
    }
}

#[test]
fn listen_prints_and_saves_what_verify_then_accepts() {
    let directory = tempfile::tempdir().unwrap();
    let server = Process::start_server(&mut build_serve_command(directory.path(), "memory:"));
    let mut listener =
        Process::start(&mut build_command(directory.path(), &["listen", "127.0.0.1:0", "--save", "saved"]));
    let (secret, url) = (listener.read_output_after("with the secret "), listener.read_output_after("Listening on "));
    server.create_endpoint(&url, json!({"secret": secret}));
    server.post("/v1/events", build_event());
    assert_eq!(listener.read_output_after("card.updated, sequence 1, signature valid -> "), "204 No Content");
    assert_eq!(listener.read_output_after(r#"    "title": "#), r#""Refunds""#);

    let saved = std::fs::read_dir(directory.path().join("saved")).unwrap().next().unwrap().unwrap().path();
    let request = std::fs::read_to_string(saved).unwrap();
    let is_verified = |text: String| {
        std::fs::write(directory.path().join("request"), text).unwrap();
        build_command(directory.path(), &["verify", "request", "--secret", &secret]).output().unwrap().status.success()
    };
    assert!(is_verified(request.clone()));
    assert!(is_verified(format!("\u{feff}\r\n{request}\r\n\r\n")));
    assert!(is_verified(request.split_once('\n').unwrap().1.replace('\r', "")));
    assert!(!is_verified(request.replace("Refunds", "Returns")));
}

#[test]
fn listen_can_fail_stall_or_return_429_and_rejects_a_wrong_secret() {
    let directory = tempfile::tempdir().unwrap();
    let mut command = build_serve_command(directory.path(), "memory:");
    let server = Process::start_server(command.env("HOOKWRIGHT_DELIVERY__TIMEOUT", "2s"));
    let secret = format!("whsec_{}", "B".repeat(32));
    let cases = [
        (&["--fail"][..], json!([500, 500])),
        (&["--fail", "410", "--times", "1"], json!([410, 204])),
        (&["--retry-after", "9"], json!([429, 429])),
        (&["--stall", "1m", "--times", "1"], json!([null, 204])),
        (&["--secret", &secret.replace('B', "C")], json!([401, 401])),
    ];
    for (flags, expected) in cases {
        let mut command = build_command(directory.path(), &["listen", "127.0.0.1:0"]);
        let mut listener = Process::start(command.args(flags).env("WEBHOOK_SECRET", &secret));
        let path = server.create_endpoint(&listener.read_output_after("Listening on "), json!({"secret": secret}));
        let send_test_event = |_| server.post(&format!("{path}/test"), json!({}))["status_code"].clone();
        assert_eq!(json!([0, 1].map(send_test_event)), expected, "{flags:?}");
    }
}

#[test]
fn completions_include_the_flags() {
    let script = build_command(".".as_ref(), &["completions", "bash"]).output().unwrap().stdout;
    assert!(String::from_utf8_lossy(&script).contains("--allow-local-receivers"));
}
