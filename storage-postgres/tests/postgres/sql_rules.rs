//! The node settings that apply to publishing from SQL.

use hookwright::{CatalogEntry, EngineBuilder, FeedFilter};
use hookwright_test_cluster::get_database_url;

use crate::host::{Host, Node, disable_delivery};

fn configure_catalog(builder: EngineBuilder) -> EngineBuilder {
    let entries =
        [CatalogEntry::new("a.public", "").unwrap(), CatalogEntry::new("a.private", "").unwrap().admin_only()];
    builder.catalog(entries).configure(|settings| (settings.api_version, settings.limits.data_bytes) = ("2".into(), 10))
}

#[tokio::test(flavor = "multi_thread")]
async fn default_publish_only_and_maintenance_nodes_do_not_overwrite_the_rules() {
    let host = Host::new(&get_database_url()).await;
    let Node { store, engine: _configured } = host.start_node(configure_catalog).await;
    let build_other = || host.create_builder(&store).catalog([CatalogEntry::new("b.other", "").unwrap()]);
    for builder in [host.create_builder(&store), disable_delivery(build_other()), build_other().for_maintenance()] {
        let _node = builder.start().await.unwrap();
        host.publish_by_sql(&host.pool, "'1', 'a.public', 'o', 'i', '{}'").await.unwrap();
        host.publish_by_sql(&host.pool, "'1', 'b.other', 'o', 'i', '{}'").await.unwrap_err();
        host.publish_by_sql(&host.pool, r#"'1', 'a.public', 'o', 'i', '{"a": "too long"}'"#).await.unwrap_err();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_from_sql_keeps_its_version_and_restriction_whichever_node_relays_it() {
    let mut host = Host::new(&get_database_url()).await;
    let Node { store, engine: configured } = host.start_node(configure_catalog).await;
    configured.shutdown().await.unwrap();
    for kind in ["a.private", "a.public"] {
        host.publish_by_sql(&host.pool, &format!("'1', '{kind}', 'o', 'i', '{{}}'")).await.unwrap();
    }

    let default_node = host.create_builder(&store).start().await.unwrap();
    let event = host.receive_event().await;
    assert_eq!((event.kind.as_str(), event.sequence, event.api_version.as_str()), ("a.public", 1, "2"));
    assert_eq!(default_node.org(1).feed(FeedFilter::default()).await.unwrap().data.len(), 2);
}
