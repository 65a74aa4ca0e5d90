//! The manual's grants, tested under the roles that receive them.

use hookwright::store::REWIND_JUMP;
use hookwright_test_cluster::Cluster;
use sqlx::PgPool;

use crate::host::{Host, Node, build_event};

/// Creates a role with the manual's grants for it, and returns its URL.
async fn create_role(host: &Host, cluster: &Cluster, role: &str) -> String {
    let blocks = include_str!("../../../docs/postgres.md").split("```");
    let mut sql_blocks = blocks.filter_map(|block| block.strip_prefix("sql"));
    let grants = sql_blocks.find(|block| block.contains(&format!("to {role};"))).unwrap();
    host.run_script(&format!("create role {role} login; {}", grants.replace("hookwright", &host.schema.0))).await;
    cluster.get_url().replace("postgres@", &format!("{role}@"))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_publishers_role_can_publish_but_cannot_read_events() {
    let cluster = Cluster::start();
    let mut host = Host::new(&cluster.get_url()).await;
    let Node { store, engine } = host.start_node(|builder| builder).await;
    let pool = PgPool::connect(&create_role(&host, &cluster, "publisher").await).await.unwrap();
    for extra_arguments in ["", ", idempotency_key => 'key'"] {
        let id = host.publish_by_sql(&pool, &format!("'1', 'a.b', 'o', 'i', '{{}}'{extra_arguments}")).await.unwrap();
        assert_eq!(host.receive_event().await.id, id);
    }
    for org in [engine.org(1), engine.org(1).idempotent("another key").unwrap()] {
        let id = store.publish_in(&mut pool.acquire().await.unwrap(), &org, build_event("c1")).await.unwrap();
        assert_eq!(host.receive_event().await.id, id.to_string());
    }
    sqlx::raw_sql(host.qualify_sql("select from hookwright.events")).execute(&pool).await.unwrap_err();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_engines_role_can_detect_a_failover_and_fence() {
    let cluster = Cluster::start();
    let mut host = Host::new(&cluster.get_url()).await;
    host.build_options().connect(&cluster.get_url()).await.unwrap();
    let url = create_role(&host, &cluster, "app").await;
    let first = host.connect_node(&url, |builder| builder).await.engine;
    host.create_endpoint(&first.org(1)).await;
    first.shutdown().await.unwrap();
    cluster.take_base_backup();
    cluster.fail_over();

    let second = host.connect_node(&url, |builder| builder).await.engine;
    second.org(1).publish(build_event("c1")).await.unwrap();
    assert_eq!(host.receive_event().await.sequence, REWIND_JUMP + 1);
}
