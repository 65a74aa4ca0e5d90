//! The JSON Lines host, run as a program.

use std::process::Command;
use std::sync::Arc;

use hookwright::receiver::Verifier;
use hookwright::{MasterKey, Settings};
use hookwright_conformance::LocalReceiver;
use parking_lot::Mutex;

const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

#[tokio::test(flavor = "multi_thread")]
async fn an_invalid_line_is_reported_and_a_rerun_resumes_there() {
    let payloads = Arc::new(Mutex::new(Vec::new()));
    let received_payloads = Arc::clone(&payloads);
    let receiver = LocalReceiver::start(move |request| {
        let event = Verifier::new(SECRET.parse().unwrap()).verify(&request.headers, &request.body).unwrap();
        received_payloads.lock().push(event.data.unwrap().get().to_owned());
        async { 200 }
    });
    let (receiver, mut settings) = (receiver.await, Settings::default());
    receiver.configure_network(&mut settings);

    let (directory, key) = (tempfile::tempdir().unwrap(), MasterKey::generate().expose());
    let run_host = |second_type: &str| {
        let format_line =
            |kind, data| format!(r#"{{"type":"{kind}","object":{{"type":"card","id":"c1"}},"data":{data}}}"#);
        let lines = [format_line("card.created", r#"{"n": 1e2}"#), format_line(second_type, "{}")];
        let text = format!("\u{feff}{}\r\n", lines.join("\r\n\r\n"));
        std::fs::write(directory.path().join("events.jsonl"), text).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_json_lines"));
        command.current_dir(&directory).env("HOOKWRIGHT_MASTER_KEY", &key).env("WEBHOOK_SECRET", SECRET);
        command.args(["events.jsonl", &receiver.get_url("hooks"), "--local", "--ca"]).args(&settings.network.extra_ca);
        command.output().unwrap()
    };

    let output = run_host("card");
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success(), "{message}");
    assert!(message.contains("events.jsonl:3") && message.contains("invalid type"), "{message}");
    assert!(run_host("card.changed").status.success());
    assert_eq!(*payloads.lock(), [r#"{"n": 1e2}"#, "{}"]);
}
