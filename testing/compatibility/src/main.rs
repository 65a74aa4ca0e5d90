//! Writes fixtures of the current formats into a new directory. Fixtures of a released format are never regenerated.

use std::convert::identity;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hookwright::store::{OutboxRow, Row, StagedEvent, Store, Topic};
use hookwright::test_kit::{ManualClock, Reply, TestKit};
use hookwright::transfer::export;
use hookwright::{DeliveryId, EndpointId, Engine, NewEndpoint, NewEvent, Org, OrgId, PayloadMode, Role};
use hookwright_compatibility::{SECRET, build_event, create_clock, create_master_key, snapshot_contents};
use hookwright_postgres::PostgresStore;
use hookwright_postgres::sqlx::{Connection, Executor, PgConnection};
use hookwright_redb::RedbStore;
use hookwright_test_cluster::Cluster;

type DynStore = Arc<dyn Store>;

#[tokio::main]
async fn main() -> Result<()> {
    let directory = PathBuf::from(std::env::args_os().nth(1).context("usage: make-fixtures NEW_DIRECTORY")?);
    fs::create_dir(&directory)?;

    let path = directory.join("hooks.redb");
    let open = async |clock: ManualClock| Ok(Arc::new(RedbStore::options().clock(Arc::new(clock)).open(&path)?) as _);
    let store = populate_store(open, &directory.join("hooks.json")).await?;
    let mut file = Vec::new();
    export(&*store, &create_master_key(), &mut file, |_, _| {}).await?;
    store.close().await;
    redb::Database::open(&path)?.compact(redb::CompactionMode::Maximum)?;
    fs::write(directory.join("hooks.export"), file)?;

    let cluster = Cluster::start();
    let open = async |clock: ManualClock| {
        Ok(Arc::new(PostgresStore::options().clock(Arc::new(clock)).connect(&cluster.get_url()).await?) as _)
    };
    populate_store(open, &directory.join("postgres.json")).await?;
    let mut connection = PgConnection::connect(&cluster.get_url()).await?;
    // The fixture represents an in-place upgrade. With a server identity, the engine would fence it as a restored dump.
    connection.execute("update hookwright.about set server_identity = null, server_started_at = null").await?;
    Ok(fs::write(directory.join("postgres.sql"), cluster.dump_database())?)
}

/// Writes every kind of record to the store that `open` returns, and `snapshot_contents` to `json_path`.
async fn populate_store(open: impl AsyncFn(ManualClock) -> Result<DynStore>, json_path: &Path) -> Result<DynStore> {
    let clock = create_clock();
    let store = open(clock.clone()).await?;
    let builder = Engine::builder(Arc::clone(&store), create_master_key())
        .configure(|settings| settings.delivery.retry_schedule = vec![Duration::from_secs(1); 3])
        .configure(|settings| settings.delivery.pause_after = 5)
        .configure(|settings| settings.feed.retention = Duration::from_hours(365 * 24))
        .on_audit(async |_| Err("the entry stays in the outbox".into()))
        .on_notice_as("named", async |_| Err("the notice stays in the outbox".into()));
    let kit = TestKit::start_with(builder, clock.clone()).await?;
    let engine = kit.engine();

    create_failing_endpoints(&kit).await?;
    // A 2 MiB row makes redb flush its journal into its tree. The later writes stay in the journal.
    let key_check = store.bind_key(Default::default()).await?;
    store.load_rows(&[Row::KeyCheck(vec![0; 2 << 20].into()), Row::KeyCheck(key_check)]).await?;
    engine.org(2).publish(build_event("erased")?).await?;
    engine.org(2).erase().await?;
    kit.advance(Duration::ZERO).await?;
    create_endpoint_with_every_field(&engine.org(OrgId::new("acme")?)).await?;
    engine.org(3).publish(build_event("to be erased")?).await?;
    create_endpoint(&engine.org(4), "outbox", identity).await?;
    let StagedEvent { encoded, .. } = engine.org(4).stage(build_event("staged")?)?;
    fs::write(json_path, serde_json::to_string_pretty(&snapshot_contents(engine).await?)? + "\n")?;
    engine.shutdown().await?;

    // Written after shutdown, because a running engine would complete the erasure and relay the outbox row.
    let store = open(clock).await?;
    ensure!(store.erase_org(&3.into(), 0).await?);
    store.load_rows(&[Row::Outbox { topic: Topic::Events, row: OutboxRow { id: 0, org: 4.into(), encoded } }]).await?;
    Ok(store)
}

async fn create_endpoint(org: &Org, name: &str, customize: fn(NewEndpoint) -> NewEndpoint) -> Result<EndpointId> {
    let endpoint = NewEndpoint::new(format!("https://example.com/{name}"), ["card.*"]).secret(SECRET.parse()?);
    Ok(org.create_endpoint(customize(endpoint)).await?.id)
}

async fn create_failing_endpoints(kit: &TestKit) -> Result<()> {
    let org = kit.engine().org(1).acting_as("an administrator");
    let rate_limited = create_endpoint(&org, "waiting", identity).await?;
    create_endpoint(&org, "failing", identity).await?;
    create_endpoint(&org, "gone", identity).await?;
    let deleted = create_endpoint(&org, "deleted", identity).await?;
    let build_429_reply = || Reply::status(429).retry_after("3600").body("later");
    kit.reply("https://example.com/waiting", [Reply::status(200), build_429_reply(), build_429_reply()]);
    kit.always_reply("https://example.com/failing", Reply::timeout());
    kit.reply("https://example.com/gone", [410]);

    let batch = [build_event("c1")?, build_event("c2")?, build_event("c3")?];
    org.idempotent("the first batch")?.publish_batch(batch).await?;
    kit.advance(Duration::from_secs(10)).await?;
    org.skip_delivery(rate_limited, DeliveryId(2)).await?;
    org.idempotent("a redelivery")?.redeliver(rate_limited, DeliveryId(1)).await?;
    org.delete_endpoint(deleted).await?;
    Ok(kit.run_until_idle().await?)
}

async fn create_endpoint_with_every_field(org: &Org) -> Result<()> {
    let set_every_field = |endpoint: NewEndpoint| {
        endpoint.first_sequence(100).paused().with(|spec| {
            (spec.description, spec.role, spec.payload) = ("Every field".into(), Role::Admin, PayloadMode::Thin);
            (spec.data_profile, spec.allowed_collections) = (Some("full".into()), Some(vec!["support".into()]));
            (spec.collections, spec.tags) = (vec!["support".into()], vec!["billing".into()]);
            (spec.rate_limit, spec.headers) = (Some(1000), Some([("x-api-key", "123")].into()));
        })
    };
    org.rotate_secret(create_endpoint(org, "demanding", set_every_field).await?, None).await?;
    let event = NewEvent::new("card.updated", ("card", "large"), &serde_json::json!({"text": "x".repeat(4200)}))?;
    let event = event.collection("support").tags(["billing"]).data_profiles(["full"]).admin_only().api_version("2");
    org.publish(event).await?;
    Ok(())
}
