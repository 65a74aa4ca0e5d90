//! `hookwright demo`: runs a scripted scenario on an engine with a temporary store and two local receivers.

mod receiver;

use std::future::ready;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hookwright::{Engine, MasterKey, NewEvent, NoticeKind, Org};
use hookwright_api::{Api, LinkAccess, Pages};
use receiver::{Failure, Receiver};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::stores::StoreAddress;
use crate::{http_server, signals};

const SCENARIO_TIMEOUT: Duration = Duration::from_secs(19);

pub(crate) async fn run(should_serve_pages: bool) -> Result<()> {
    let directory = tempfile::tempdir().context("can't create a temporary directory")?;
    let (notice_sender, mut notices) = mpsc::unbounded_channel();
    let path = directory.path().join("demo.redb");
    let store = if cfg!(feature = "redb") { StoreAddress::Redb(path) } else { StoreAddress::Memory };
    let engine = Engine::builder(store.open(&Default::default()).await?, MasterKey::generate())
        .configure(|settings| settings.network.allow_local_receivers())
        .configure(|settings| settings.delivery.retry_schedule = vec![Duration::from_secs(1); 8])
        .configure(|settings| settings.delivery.pause_after = 3)
        .on_notice(move |notice| ready(notice_sender.send(notice.kind).map_err(Into::into)))
        .start()
        .await?;
    let result = timeout(SCENARIO_TIMEOUT, run_scenario(&engine.org(1), &mut notices)).await;
    let mut result = result.context("timed out waiting for the deliveries").flatten();
    if should_serve_pages && result.is_ok() {
        result = serve_pages(&engine).await;
    }
    engine.shutdown().await?;
    result
}

/// Demonstrates ordered delivery, a retry, Retry-After, an automatic pause and a resume.
async fn run_scenario(org: &Org, notices: &mut mpsc::UnboundedReceiver<NoticeKind>) -> Result<()> {
    println!("One organisation has two endpoints, billing and search. Both verify every signature and the order.");
    println!("The retry delay is 1 s here, and three consecutive failures pause an endpoint.");
    let started_at = Instant::now();
    let billing = Receiver::start("billing", org, started_at).await?;
    let search = Receiver::start("search", org, started_at).await?;
    let wait_for_both = async |last| billing.wait_for_sequence(last).await.and(search.wait_for_sequence(last).await);

    println!("\n1. Three events are published, and arrive in order.");
    publish_invoices(org, 1..=3).await?;
    wait_for_both(3).await?;

    println!("\n2. Billing fails once. Its event 5 waits for the retry of event 4, and search is not delayed.");
    billing.queue_failures([Failure::ServerError]);
    publish_invoices(org, 4..=5).await?;
    wait_for_both(5).await?;

    println!("\n3. Billing responds with Retry-After: 2, and the retry waits that long.");
    billing.queue_failures([Failure::RetryAfter(2)]);
    publish_invoices(org, 6..=6).await?;
    wait_for_both(6).await?;

    println!("\n4. Billing is down, and is paused. Its events queue while search keeps receiving.");
    billing.queue_failures([Failure::ServerError; 3]);
    publish_invoices(org, 7..=7).await?;
    while !matches!(notices.recv().await.context("the engine stopped")?, NoticeKind::Stopped { .. }) {}
    publish_invoices(org, 8..=9).await?;
    search.wait_for_sequence(9).await?;
    let backlog = org.endpoint(billing.id).await?.backlog;
    ensure!(backlog == 3, "expected billing to have a backlog of 3, found {backlog}");
    println!("            The host is notified that billing is paused, with a backlog of {backlog} events.");

    println!("\n5. Billing recovers and is resumed. Its backlog is delivered immediately, in order.");
    org.resume_endpoint(billing.id).await?;
    wait_for_both(9).await?;

    println!("\nBoth endpoints received all 9 events, signed and in order.");
    Ok(())
}

async fn publish_invoices(org: &Org, numbers: RangeInclusive<u64>) -> Result<()> {
    for number in numbers {
        let id = format!("inv_{number}");
        let data = serde_json::json!({"id": id, "cents": number * 1250});
        org.publish(NewEvent::new("invoice.paid", ("invoice", &id), &data)?).await?;
    }
    Ok(())
}

/// Serves the admin pages, and publishes an event every 5 s, until a shutdown signal arrives.
async fn serve_pages(engine: &Engine) -> Result<()> {
    let (shutdown, listener) = (signals::listen_for_shutdown()?, http_server::bind(([127, 0, 0, 1], 0).into())?);
    let api = Api::new(engine.clone(), |_| ready(Ok(None))).pages(Pages::default().name("Hookwright demo"));
    let (org, address) = (engine.org(1), listener.local_addr()?);
    let link = api.portal_link_path(&org, Duration::from_hours(24), LinkAccess::Full)?;
    println!("\nAn event is published every 5 s until Ctrl-C. The admin pages are at\nhttp://{address}{link}");
    let publisher = async {
        for number in 10.. {
            tokio::time::sleep(Duration::from_secs(5)).await;
            publish_invoices(&org, number..=number).await?;
        }
        Ok(())
    };
    let server = http_server::serve(listener, api.management(), shutdown);
    tokio::select! { () = server => Ok(()), result = publisher => result }
}
