//! The outbox host, run as a program.

use std::time::Duration;

use axum::routing::post;
use axum::{Json, Router};
use hookwright::MasterKey;
use hookwright_test_cluster::Cluster;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::process::Command;

#[tokio::test]
async fn a_rolled_back_card_sends_no_event() {
    let (cluster, listener) = (Cluster::start(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let (title_sender, mut titles) = tokio::sync::mpsc::unbounded_channel();
    let handler = async move |Json(event): Json<Value>| title_sender.send(event["data"]["title"].clone()).unwrap();
    tokio::spawn(axum::serve(listener, Router::new().route("/", post(handler))).into_future());

    let mut host = Command::new(env!("CARGO_BIN_EXE_outbox"));
    host.env("DATABASE_URL", cluster.get_url()).env("HOOKWRIGHT_MASTER_KEY", MasterKey::generate().expose());
    let _host = host.args([&url, "Refunds", "Refunds", "Returns"]).kill_on_drop(true).spawn().unwrap();
    for title in ["Refunds", "Returns"] {
        assert_eq!(tokio::time::timeout(Duration::from_mins(1), titles.recv()).await.unwrap().unwrap(), title);
    }
}
