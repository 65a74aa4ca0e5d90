//! A host application with its own pool, and a real receiver.

use std::time::Duration;

use hookwright::receiver::ReceivedEvent;
use hookwright::{EndpointId, Engine, EngineBuilder, MasterKey, NewEndpoint, NewEvent, Org};
use hookwright_conformance::LocalReceiver;
use hookwright_postgres::{PostgresOptions, PostgresStore};
use hookwright_test_cluster::TestSchema;
use sqlx::{AssertSqlSafe, PgExecutor, PgPool};
use tokio::sync::mpsc;

pub(crate) struct Host {
    pub(crate) pool: PgPool,
    pub(crate) receiver: LocalReceiver,
    received_events: mpsc::UnboundedReceiver<ReceivedEvent>,
    pub(crate) schema: TestSchema,
}

pub(crate) struct Node {
    pub(crate) store: PostgresStore,
    pub(crate) engine: Engine,
}

impl Host {
    pub(crate) async fn new(url: &str) -> Self {
        let (sender, received_events) = mpsc::unbounded_channel();
        let receiver = LocalReceiver::start(move |request| {
            _ = sender.send(serde_json::from_slice(&request.body).unwrap());
            async { 200 }
        });
        let pool = PgPool::connect(url).await.unwrap();
        Self { pool, receiver: receiver.await, received_events, schema: TestSchema::default() }
    }

    pub(crate) fn build_options(&self) -> PostgresOptions {
        PostgresStore::options().schema(&self.schema.0)
    }

    /// Opens a store on the host's pool.
    pub(crate) async fn open_store(&self) -> PostgresStore {
        self.build_options().on_pool(self.pool.clone()).await.unwrap()
    }

    pub(crate) fn create_builder(&self, store: &PostgresStore) -> EngineBuilder {
        Engine::builder(store.clone(), MasterKey::from([7; 32]))
            .configure(|settings| self.receiver.configure_network(settings))
    }

    /// Starts an engine on the host's pool, with an endpoint for organisation 1.
    pub(crate) async fn start_node(&self, configure: impl FnOnce(EngineBuilder) -> EngineBuilder) -> Node {
        let store = self.open_store().await;
        let engine = configure(self.create_builder(&store)).start().await.unwrap();
        self.create_endpoint(&engine.org(1)).await;
        Node { store, engine }
    }

    /// Starts an engine on a pool of its own, and creates no endpoint.
    pub(crate) async fn connect_node(&self, url: &str, configure: fn(EngineBuilder) -> EngineBuilder) -> Node {
        let store = self.build_options().connect(url).await.unwrap();
        Node { engine: configure(self.create_builder(&store)).start().await.unwrap(), store }
    }

    pub(crate) async fn create_endpoint(&self, org: &Org) -> EndpointId {
        org.create_endpoint(NewEndpoint::new(self.receiver.get_url("hooks"), ["*"])).await.unwrap().id
    }

    pub(crate) async fn receive_event(&mut self) -> ReceivedEvent {
        let event = tokio::time::timeout(Duration::from_mins(1), self.received_events.recv()).await;
        event.expect("the receiver should get an event within a minute").unwrap()
    }

    /// Replaces the default schema in `sql` with the test's.
    pub(crate) fn qualify_sql(&self, sql: &str) -> AssertSqlSafe<String> {
        AssertSqlSafe(sql.replace("hookwright.", &format!("{}.", self.schema.0)))
    }

    pub(crate) async fn run_script(&self, script: &str) {
        sqlx::raw_sql(self.qualify_sql(script)).execute(&self.pool).await.unwrap();
    }

    pub(crate) async fn publish_by_sql(&self, executor: impl PgExecutor<'_>, arguments: &str) -> sqlx::Result<String> {
        let call = self.qualify_sql(&format!("select hookwright.publish({arguments})"));
        sqlx::query_scalar(call).fetch_one(executor).await
    }
}

pub(crate) fn disable_delivery(builder: EngineBuilder) -> EngineBuilder {
    builder.configure(|settings| settings.delivery.enabled = false)
}

pub(crate) fn build_event(id: &str) -> NewEvent {
    NewEvent::new("card.updated", ("card", id), &serde_json::json!({})).unwrap()
}
