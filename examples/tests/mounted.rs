//! The host that mounts the API, run as a program.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

#[tokio::test]
async fn the_hosts_sessions_and_plans_control_access() {
    let mut host = Command::new(env!("CARGO_BIN_EXE_mounted"));
    let mut host = host.arg("127.0.0.1:0").stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let base_url = BufReader::new(host.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    let get_status = |session| {
        let request = ureq::get(format!("{base_url}/v1/webhooks")).header("x-session", session);
        request.config().proxy(None).http_status_as_error(false).build().call().unwrap().status()
    };
    let sessions = ["owner-of-org-1", "member-of-org-1", "owner-of-org-2", "unknown"];
    assert_eq!(sessions.map(get_status), [200, 403, 403, 401]);
}
