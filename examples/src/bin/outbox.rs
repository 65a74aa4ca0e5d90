//! A host that inserts its own row and publishes the matching event in one transaction, so both commit or neither does.
//!
//! ```sh
//! export DATABASE_URL=postgres://localhost/app HOOKWRIGHT_MASTER_KEY=$(openssl rand -base64 32)
//! cargo run --bin outbox -- http://127.0.0.1:9000/ Refunds Returns Refunds
//! ```

use anyhow::{Context, Result};
use clap::Parser;
use hookwright::{Engine, NewEndpoint, NewEvent, Org};
use hookwright_postgres::PostgresStore;
use sqlx::PgPool;

/// Saves cards, and delivers an event for each to a URL until Ctrl-C. It needs DATABASE_URL and HOOKWRIGHT_MASTER_KEY.
#[derive(Parser)]
struct Args {
    /// The receiver's URL, which may be on this machine
    url: String,
    /// The cards' titles. A duplicate title rolls its transaction back, and no event is sent for it
    titles: Vec<String>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let (args, require_env) = (Args::parse(), |name| std::env::var(name).context(name));
    let pool = PgPool::connect(&require_env("DATABASE_URL")?).await?;
    let create_table =
        "create table if not exists cards (id bigserial, title text unique deferrable initially deferred)";
    sqlx::query(create_table).execute(&pool).await?;

    let store = PostgresStore::on_pool(pool.clone()).await?;
    let builder = Engine::builder(store.clone(), require_env("HOOKWRIGHT_MASTER_KEY")?.parse()?);
    let engine = builder.configure(|settings| settings.network.allow_local_receivers()).start().await?;
    let org = engine.org(1);
    if org.endpoints().await?.is_empty() {
        let created = org.create_endpoint(NewEndpoint::new(args.url, ["card.*"])).await?;
        println!("the receiver's secret is {}", created.secret.expose());
    }

    for title in args.titles {
        match create_card(&pool, &store, &org, &title).await {
            Ok(id) => println!("saved card {id}, {title:?}"),
            Err(error) => println!("saved neither {title:?} nor its event: {error}"),
        }
    }
    tokio::signal::ctrl_c().await?;
    Ok(engine.shutdown().await?)
}

async fn create_card(pool: &PgPool, store: &PostgresStore, org: &Org, title: &str) -> Result<i64> {
    let mut transaction = pool.begin().await?;
    let insert = sqlx::query_scalar("insert into cards (title) values ($1) returning id").bind(title);
    let id: i64 = insert.fetch_one(&mut *transaction).await?;
    let data = serde_json::json!({"id": id, "title": title});
    let event = NewEvent::new("card.created", ("card", id.to_string()), &data)?;
    store.publish_in(&mut transaction, org, event).await?;
    transaction.commit().await?;
    Ok(id)
}
