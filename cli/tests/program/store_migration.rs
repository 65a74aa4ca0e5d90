//! Migrating a redb store to Postgres with `export` and `import`, and changing its master key with `rekey`.

use hookwright::MasterKey;
use hookwright::receiver::Verifier;
use hookwright_conformance::LocalReceiver;
use hookwright_test_cluster::{TestSchema, get_database_url};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::process::{
    MASTER_KEY, ONE_MINUTE, Process, assert_failure, build_event, build_serve_command, run_subcommand, trust_receiver,
};

#[tokio::test(flavor = "multi_thread")]
async fn moving_from_redb_to_postgres_and_a_new_key_keeps_sequences_secrets_and_cursors() {
    let (request_sender, mut requests) = mpsc::unbounded_channel();
    let receiver = LocalReceiver::start(move |request| {
        let is_first_attempt = request.parse_header("x-kb-sequence") == 1 && request.parse_header("x-kb-attempt") == 1;
        let status = if request.path == "waiting" && is_first_attempt { 500 } else { 200 };
        _ = request_sender.send(request);
        std::future::ready(status)
    });
    let (receiver, directory, schema) = (receiver.await, tempfile::tempdir().unwrap(), TestSchema::default());
    let mut redb_command = build_serve_command(directory.path(), "redb:hooks.redb");
    let mut postgres_command = build_serve_command(directory.path(), &get_database_url());
    for command in [&mut redb_command, &mut postgres_command] {
        trust_receiver(command.env("HOOKWRIGHT_POSTGRES__SCHEMA", &schema.0), &receiver);
    }

    let server = Process::start_server(&mut redb_command);
    let build_body = |name| json!({"url": receiver.get_url(name), "events": ["*"], "paused": name == "paused"});
    let [paused, waiting] = ["paused", "waiting"].map(|name| server.post("/v1/webhooks", build_body(name)));
    let build_path = |endpoint: &Value, suffix| format!("/v1/webhooks/{}/{suffix}", endpoint["id"].as_str().unwrap());
    let rotated = server.post(&build_path(&paused, "rotate-secret"), json!({}));
    server.post("/v1/events/batch", json!({"events": [build_event(), build_event()]}));
    requests.recv().await.unwrap();
    let cursor = server.get("/v1/webhook-events")["next_cursor"].clone();
    server.terminate();

    let summary = run_subcommand(&redb_command, &["export", "all"]);
    assert_eq!(summary, "Exported 1 organisations, 2 endpoints, 2 events and 4 deliveries.\n");
    assert_failure(&redb_command, &["export", "all"], "exists already");
    for arguments in [&["export", "none"][..], &["rekey"]] {
        assert_failure(&postgres_command, arguments, "has no store in the schema");
        assert_failure(&build_serve_command(directory.path(), "redb:typo.redb"), arguments, "doesn't exist");
    }
    let export = std::fs::read(directory.path().join("all")).unwrap();
    std::fs::write(directory.path().join("truncated"), &export[..900]).unwrap();
    assert_failure(&postgres_command, &["import", "truncated"], "cut off");
    postgres_command.env("HOOKWRIGHT_MASTER_KEY", MasterKey::generate().expose());
    assert_failure(&postgres_command, &["import", "all"], "master key");
    postgres_command.env("HOOKWRIGHT_PREVIOUS_MASTER_KEYS", MASTER_KEY);
    run_subcommand(&postgres_command, &["import", "all"]);
    assert_failure(&postgres_command, &["import", "all"], "not empty");
    assert!(run_subcommand(&postgres_command, &["rekey"]).starts_with("Resealed 2 endpoints"));

    let server = Process::start_server(postgres_command.env_remove("HOOKWRIGHT_PREVIOUS_MASTER_KEYS"));
    let third_event = server.post("/v1/events", build_event());
    let feed = server.get(&format!("/v1/webhook-events?cursor={}", cursor.as_str().unwrap()));
    assert_eq!(feed["data"][0]["id"], third_event["id"]);
    assert!(server.get(&build_path(&waiting, "deliveries/1"))["next_attempt_at"].is_string());
    let cases = [(&paused, "resume", [&paused, &rotated], 1), (&waiting, "deliveries/1/redeliver", [&waiting; 2], 2)];
    for (endpoint, action, secrets, first_attempt) in cases {
        server.post(&build_path(endpoint, action), json!({}));
        for (sequence, attempt) in (1..).zip([first_attempt, 1, 1]) {
            let request = tokio::time::timeout(ONE_MINUTE, requests.recv()).await.unwrap().unwrap();
            assert_eq!(request.parse_header("x-kb-attempt"), attempt);
            for response in secrets {
                let verifier = Verifier::new(response["secret"].as_str().unwrap().parse().unwrap());
                assert_eq!(verifier.verify(&request.headers, &request.body).unwrap().sequence, sequence);
            }
        }
    }
}
