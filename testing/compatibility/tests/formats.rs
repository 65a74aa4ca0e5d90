//! Stores and exports that released versions wrote open with all their data, and their backlogs are delivered.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use anyhow::Result;
use hookwright::receiver::Verifier;
use hookwright::store::IntoStore;
use hookwright::test_kit::{ManualClock, TestKit};
use hookwright::transfer::import;
use hookwright::{DeliveryId, Engine, FeedFilter, NoticeKind, OrgId};
use hookwright_compatibility::{SECRET, build_event, create_clock, create_master_key, snapshot_contents};
use hookwright_memory::MemoryStore;
use hookwright_postgres::PostgresStore;
use hookwright_redb::RedbStore;
use hookwright_test_cluster::Cluster;
use parking_lot::Mutex;
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

fn get_fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

/// Objects in `actual` may have extra fields, which a later version may have added.
fn assert_json_subset(actual: &Value, expected: &Value) {
    match (actual, expected) {
        (_, Value::Object(fields)) => fields.iter().for_each(|(name, field)| assert_json_subset(&actual[name], field)),
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            actual.iter().zip(expected).for_each(|(actual, expected)| assert_json_subset(actual, expected));
        }
        _ => assert_eq!(actual, expected),
    }
}

async fn check_contents_and_delivery(store: impl IntoStore, clock: ManualClock, snapshot_name: &str) -> Result<()> {
    let (notices, actors) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Vec::new())));
    let (notice_log, actor_log) = (Arc::clone(&notices), Arc::clone(&actors));
    let builder = Engine::builder(store, create_master_key())
        .on_notice(move |notice| std::future::ready(Ok(()).inspect(|()| notice_log.lock().push(notice.kind))))
        .on_audit(move |entry| std::future::ready(Ok(()).inspect(|()| actor_log.lock().extend(entry.actor))));
    let kit = TestKit::start_with(builder, clock.clone()).await?;
    let engine = kit.engine();
    let expected: Value = serde_json::from_slice(&fs::read(get_fixture_path(snapshot_name))?)?;
    assert_json_subset(&snapshot_contents(engine).await?, &expected);

    let batch = [build_event("c1")?, build_event("c2")?, build_event("c3")?];
    let replayed = engine.org(1).idempotent("the first batch")?.publish_batch(batch).await?;
    assert_eq!(replayed[0].id.to_string(), expected[0]["feed"]["data"][0]["id"]);

    let endpoint_id = expected[0]["endpoints"][0]["endpoint"]["id"].as_str().unwrap_or_default().parse()?;
    let redelivery = engine.org(1).idempotent("a redelivery")?.redeliver(endpoint_id, DeliveryId(1)).await?;
    assert_eq!(redelivery.id, DeliveryId(4));

    for org in [engine.org(1), engine.org(OrgId::new("acme")?)] {
        for endpoint in org.endpoints().await? {
            org.resume_endpoint(endpoint.id).await?;
        }
    }
    kit.advance(Duration::from_hours(2)).await?;
    let mut sent_sequences = BTreeMap::<_, Vec<_>>::new();
    for request in kit.take_requests() {
        let verifier = Verifier::new(SECRET.parse()?).clock(Arc::new(ManualClock::at(request.at)));
        let name = request.url.replace("https://example.com/", "");
        let signature_count = request.header("webhook-signature").map(|header| header.split(' ').count());
        let expected_headers = if name == "demanding" { (Some("123"), Some(2)) } else { (None, Some(1)) };
        assert_eq!((request.header("x-api-key"), signature_count), expected_headers);
        sent_sequences.entry(name).or_default().push(verifier.verify(&request.headers, &request.body)?.sequence);
    }
    let backlog = r#"{"demanding": [100], "failing": [2, 3], "gone": [1, 2, 3], "outbox": [1], "waiting": [3, 1]}"#;
    assert_eq!(format!("{sent_sequences:?}"), backlog);
    let recovery_count = notices.lock().extract_if(.., |kind| *kind == NoticeKind::Recovered).count();
    assert_eq!((notices.lock().len(), recovery_count, actors.lock().len()), (4, 2, 7), "{notices:?} {actors:?}");

    for erased in [engine.org(2), engine.org(3)] {
        erased.publish(build_event("after erasure")?).await?;
        assert_eq!(erased.feed(FeedFilter::default()).await?.data.len(), 1);
    }
    Ok(engine.shutdown().await?)
}

async fn check_redb_fixture(directory_name: &str) -> Result<()> {
    let (directory, clock) = (tempfile::tempdir()?, create_clock());
    let path = directory.path().join("hooks.redb");
    fs::copy(get_fixture_path(&format!("{directory_name}/hooks.redb")), &path)?;
    let store = RedbStore::options().clock(Arc::new(clock.clone())).open(path)?;
    check_contents_and_delivery(store, clock, &format!("{directory_name}/hooks.json")).await
}

/// `script` runs before the store opens.
async fn check_postgres_fixture(format: u32, script: String) -> Result<()> {
    let (cluster, clock) = (Cluster::start(), create_clock());
    for sql in [fs::read_to_string(get_fixture_path(&format!("{format}/postgres.sql")))?, script] {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut PgConnection::connect(&cluster.get_url()).await?).await?;
    }
    let store = PostgresStore::options().clock(Arc::new(clock.clone())).connect(&cluster.get_url()).await?;
    check_contents_and_delivery(store, clock, &format!("{format}/postgres.json")).await
}

#[tokio::test]
async fn postgres_format_3_migrated_manually_keeps_the_engines_privileges() -> Result<()> {
    let grants = "create role app; grant select, insert, update, delete on all tables in schema hookwright to app;";
    let check =
        "select hookwright.require(bool_and(has_table_privilege('app', oid, privilege)), 'grants', 'are missing')
        from pg_class, unnest('{select,insert,update,delete}'::text[]) privilege
        where relnamespace = 'hookwright'::regnamespace and relkind = 'r'";
    check_postgres_fixture(3, format!("{grants} {} {check}", PostgresStore::options().migration_sql(3)?)).await
}

async fn check_export_fixture(directory_name: &str) -> Result<()> {
    let clock = create_clock();
    let store = MemoryStore::with_clock(Arc::new(clock.clone()));
    let file = io::Cursor::new(fs::read(get_fixture_path(&format!("{directory_name}/hooks.export")))?);
    import(&store, &create_master_key(), file, |_, _| {}).await?;
    check_contents_and_delivery(store, clock, &format!("{directory_name}/hooks.json")).await
}

macro_rules! format_tests {
    ($($name:ident: $check:expr,)*) => {$(
        #[tokio::test]
        async fn $name() -> Result<()> {
            $check.await
        }
    )*};
}

format_tests! {
    redb_format_1: check_redb_fixture("1"),
    redb_format_2: check_redb_fixture("4"),
    postgres_format_1: check_postgres_fixture(1, String::new()),
    postgres_format_1_migrated_manually: check_postgres_fixture(1, PostgresStore::options().migration_sql(1)?),
    postgres_format_2: check_postgres_fixture(2, String::new()),
    postgres_format_2_migrated_manually: check_postgres_fixture(2, PostgresStore::options().migration_sql(2)?),
    postgres_format_3: check_postgres_fixture(3, String::new()),
    postgres_format_4: check_postgres_fixture(4, String::new()),
    export_format_1: check_export_fixture("1"),
    export_format_2: check_export_fixture("4"),
}
