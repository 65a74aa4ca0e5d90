//! Reading the feed.

use super::prelude::*;

async fn populate_feed(fixture: &Fixture, events: impl IntoIterator<Item = EventRow>) -> OrgId {
    fixture.publish_events(&1.into(), events.into_iter().collect(), &[]).await;
    1.into()
}

pub async fn pages_cover_the_feed_once_in_order(fixture: Fixture) {
    let org = populate_feed(&fixture, build_events(10)).await;
    for items in [1, 3, 10] {
        let query = FeedQuery { budget: Budget { items, ..LARGE_BUDGET }, ..build_feed_query() };
        assert_eq!(fixture.query_positions(&org, query).await, Vec::from_iter(1..=10));
    }
}

pub async fn the_last_page_returns_a_cursor_for_later_events(fixture: Fixture) {
    let org = populate_feed(&fixture, build_events(2)).await;
    let page = fixture.store.read_feed(&org, &build_feed_query()).await.unwrap();
    assert_eq!((page.next, page.has_more), (2, false));
    let after = FeedQuery { after: page.next, ..build_feed_query() };
    let empty_page = FeedPage { events: Vec::new(), next: 2, has_more: false };
    assert_eq!(fixture.store.read_feed(&org, &after).await.unwrap(), empty_page);
    populate_feed(&fixture, build_events(1)).await;
    assert_eq!(fixture.query_positions(&org, after).await, [3]);
}

pub async fn a_cursor_past_the_end_returns_an_empty_page(fixture: Fixture) {
    let (org, after) = (populate_feed(&fixture, build_events(1)).await, i64::MAX as u64);
    for org in [org, 2.into()] {
        let page = fixture.store.read_feed(&org, &FeedQuery { after, ..build_feed_query() }).await.unwrap();
        assert_eq!(page, FeedPage { events: Vec::new(), next: after, has_more: false });
    }
}

pub async fn a_page_ends_at_its_byte_budget(fixture: Fixture) {
    let org = populate_feed(&fixture, build_events(5)).await;
    for (bytes, expected) in [(1, 1), (10, 1), (11, 2), (25, 3)] {
        let query = FeedQuery { budget: Budget { bytes, ..LARGE_BUDGET }, ..build_feed_query() };
        let page = fixture.store.read_feed(&org, &query).await.unwrap();
        assert_eq!((page.events.len(), page.has_more), (expected, true), "with {bytes} bytes");
    }
}

pub async fn masks_match_literally(fixture: Fixture) {
    let kinds = ["a_b.x", "aXb.x", "a_b.x.y", "a_bc.x", "A_b.x", "a_b.xy"];
    let org = populate_feed(&fixture, kinds.map(build_event)).await;
    for (mask, expected) in [("a_b.*", &[1, 3, 6][..]), ("a_b.x", &[1]), ("a_b.x.*", &[3]), ("z.*", &[])] {
        let query = FeedQuery { mask: mask.parse().unwrap(), ..build_feed_query() };
        assert_eq!(fixture.query_positions(&org, query).await, expected, "{mask}");
    }
}

pub async fn a_time_range_finds_backdated_and_postdated_events(fixture: Fixture) {
    let times = [10, 50, 20, 20, 5, 30, 90, 19, 40, 25];
    let org = populate_feed(&fixture, times.map(|time| build_event_at(Micros(time)))).await;
    for since in [0, 5, 6, 20, 21, 50, 51, 90, 91] {
        for until in [30, i64::MAX] {
            let query = FeedQuery { created: Micros(since)..Micros(until), ..build_feed_query() };
            let found = fixture.query_positions(&org, query).await;
            let expected = (1..).zip(times).filter(|(_, time)| (since..until).contains(time));
            assert_eq!(found, expected.map(|(position, _)| position).collect::<Vec<u64>>(), "{since}..{until}");
        }
    }
}

pub async fn a_time_range_works_across_pruned_gaps(fixture: Fixture) {
    let id = fixture.create_lane(1).await;
    for time in 1..=20 {
        let targets = if time % 7 == 0 { &[&id][..] } else { &[] };
        fixture.publish_events(&id.org, vec![build_event_at(Micros(time))], targets).await;
    }
    fixture.prune_after(DAY).await;
    for (since, expected) in [(1, &[7, 14][..]), (7, &[7, 14]), (8, &[14]), (15, &[])] {
        let query = FeedQuery { created: Micros(since)..Micros::MAX, ..build_feed_query() };
        assert_eq!(fixture.query_positions(&id.org, query).await, expected, "since {since}");
    }
}

pub async fn the_feed_filters_by_object(fixture: Fixture) {
    let objects = [("card", "1"), ("card", "2\0"), ("note", "1"), ("card", "1")];
    let events = objects.map(|object| EventRow { object: object.into(), ..build_event("a.b") });
    let org = populate_feed(&fixture, events).await;
    let find_by_object = async |kind: Option<&str>, id: Option<&str>| {
        let (object_kind, object_id) = (kind.map(Into::into), id.map(Into::into));
        fixture.query_positions(&org, FeedQuery { object_kind, object_id, ..build_feed_query() }).await
    };
    assert_eq!(find_by_object(Some("card"), Some("1")).await, [1, 4]);
    assert_eq!(find_by_object(Some("card"), None).await, [1, 2, 4]);
    assert_eq!(find_by_object(None, Some("2\0")).await, [2]);
}

pub async fn a_low_scan_limit_omits_no_matching_event(fixture: Fixture) {
    let kinds = (1..=40).map(|position| if position % 17 == 0 { "rare.one" } else { "common.one" });
    let org = populate_feed(&fixture, kinds.map(build_event)).await;
    let query = FeedQuery { mask: "rare.*".parse().unwrap(), scan_limit: 3, ..build_feed_query() };
    assert_eq!(fixture.query_positions(&org, query).await, [17, 34]);
}

pub async fn a_page_without_data_has_all_other_fields(fixture: Fixture) {
    let original = build_event("a.b");
    let org = populate_feed(&fixture, [original.clone()]).await;
    let found = expect_one(fixture.query_feed(&org, FeedQuery { with_data: false, ..build_feed_query() }).await);
    assert_eq!(EventRow { data: original.data.clone(), ..EventRow::clone(&found.row) }, original);
}
