//! Reading and deleting outbox rows, by topic.

use super::prelude::*;

fn get_payloads(rows: &[OutboxRow]) -> Vec<&[u8]> {
    rows.iter().map(|row| &row.encoded[..]).collect()
}

pub async fn rows_are_returned_in_insertion_order(fixture: Fixture) {
    fixture.write_outbox(2, Topic::Events, ["z", "y"]).await;
    fixture.write_outbox(1, Topic::Events, ["x"]).await;
    let rows = fixture.read_outbox(Topic::Events).await;
    assert_eq!(get_payloads(&rows), [b"z", b"y", b"x"]);
    assert!(rows.is_sorted_by(|a, b| a.id < b.id));
    assert_eq!(rows.iter().map(|row| row.org.as_str()).collect::<Vec<_>>(), ["2", "2", "1"]);
}

pub async fn topics_are_isolated(fixture: Fixture) {
    fixture.write_outbox(1, Topic::Events, ["e"]).await;
    fixture.write_outbox(1, Topic::Notices, ["n"]).await;
    fixture.write_outbox(1, Topic::Consumer(1), ["c1"]).await;
    fixture.write_outbox(1, Topic::Consumer(u64::MAX), ["c2"]).await;
    assert_eq!(get_payloads(&fixture.read_outbox(Topic::Consumer(1)).await), [b"c1"]);
    assert_eq!(get_payloads(&fixture.read_outbox(Topic::Consumer(u64::MAX)).await), [b"c2"]);
    let ids = [expect_one(fixture.read_outbox(Topic::Events).await).id];
    fixture.store.delete_outbox_rows(Topic::Events, &ids).await.unwrap();
    assert_eq!(fixture.read_outbox(Topic::Events).await, []);
    assert_eq!(get_payloads(&fixture.read_outbox(Topic::Notices).await), [b"n"]);
}

pub async fn rows_remain_until_they_are_acknowledged(fixture: Fixture) {
    fixture.write_outbox(1, Topic::Notices, ["a", "b", "c"]).await;
    let rows = fixture.read_outbox(Topic::Notices).await;
    fixture.prune_after(DAY * 365).await;
    fixture.store.delete_outbox_rows(Topic::Notices, &[rows[1].id, 9999]).await.unwrap();
    assert_eq!(get_payloads(&fixture.read_outbox(Topic::Notices).await), [b"a", b"c"]);
}

pub async fn a_repeated_acknowledgement_removes_no_newer_row(fixture: Fixture) {
    fixture.write_outbox(1, Topic::Events, ["a"]).await;
    let ids = [expect_one(fixture.read_outbox(Topic::Events).await).id];
    fixture.store.delete_outbox_rows(Topic::Events, &ids).await.unwrap();
    fixture.write_outbox(1, Topic::Events, ["b"]).await;
    fixture.store.delete_outbox_rows(Topic::Events, &ids).await.unwrap();
    assert_eq!(get_payloads(&fixture.read_outbox(Topic::Events).await), [b"b"]);
}

pub async fn excluded_organisations_consume_no_budget(fixture: Fixture) {
    fixture.write_outbox(1, Topic::Events, ["a", "b", "c"]).await;
    fixture.write_outbox(2, Topic::Events, ["d", "e", "f"]).await;
    let budget = Budget { items: 2, ..LARGE_BUDGET };
    let rows = fixture.store.read_outbox(Topic::Events, &[1.into()], budget).await.unwrap();
    assert_eq!(get_payloads(&rows), [b"d", b"e"]);
}

pub async fn a_page_respects_its_byte_budget_but_returns_one_oversized_row(fixture: Fixture) {
    fixture.write_outbox(1, Topic::Events, ["aaaa", "bbbb", "cccc"]).await;
    for (bytes, expected) in [(1, 1), (5, 2)] {
        let rows = fixture.store.read_outbox(Topic::Events, &[], Budget { bytes, ..LARGE_BUDGET }).await.unwrap();
        assert_eq!(rows.len(), expected);
    }
}

pub async fn an_append_of_deleted_outbox_rows_is_a_conflict(fixture: Fixture) {
    fixture.write_outbox(1, Topic::Events, ["a", "b", "c"]).await;
    let ids: Vec<_> = fixture.read_outbox(Topic::Events).await.iter().map(|row| row.id).collect();
    fixture.store.delete_outbox_rows(Topic::Events, &ids[..1]).await.unwrap();
    let build_item = async |org, ids: &[u64]| Append { outbox_ids: ids.into(), ..fixture.build_unrouted(org).await };
    let items = [build_item(1, &ids[..2]).await, build_item(2, &[]).await, build_item(1, &ids[1..]).await];
    let replies = fixture.store.append_events(&items, None).await;
    assert!(matches!(replies.unwrap()[..], [WriteResult::Conflict, WriteResult::Done(_), WriteResult::Done(_)]));
    assert_eq!(fixture.read_outbox(Topic::Events).await.len(), 2);
}
