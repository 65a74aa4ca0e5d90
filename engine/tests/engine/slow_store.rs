//! A store with a latency of up to several seconds per call. Tokio's clock is paused, so sleeps take no real time.

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all, try_join_all};
use hookwright::{DeliveryFilter, DeliveryId, Error, FeedFilter, ProblemFilter, Replay, Role, Timestamp};
use hookwright_conformance::{FaultyStore, StoreFault};

use crate::fixture::*;

fn delay_replies(store: &MemoryStore, latency: Duration) -> FaultyStore {
    FaultyStore::new(store.clone(), move |_| Some(StoreFault::ReplyDelayed(latency)))
}

fn box_call<'a, T>(call: impl Future<Output = Result<T, Error>> + Send + 'a) -> BoxFuture<'a, Result<(), Error>> {
    call.map(|result| result.map(drop)).boxed()
}

#[tokio::test(start_paused = true)]
async fn delivery_continues_at_any_latency_below_the_store_call_timeout() {
    for milliseconds in [700, 900, 1000, 2500, 6000, 9000] {
        let (store, latency) = (MemoryStore::new(), Duration::from_millis(milliseconds));
        let kit = start_default_node(delay_replies(&store, latency)).await;
        create_endpoint(&kit.engine().org(1)).await;
        kit.engine().org(1).publish_batch(vec![build_card(); 200]).await.unwrap();
        sleep(latency * 60).await;
        assert_eq!(take_sequences(&kit), Vec::from_iter(1..=200), "{latency:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_restriction_applies_within_a_second_on_a_node_whose_store_is_slow() {
    for offset in (0..50).map(|step| SECOND * step / 10) {
        let store = MemoryStore::new();
        let manager = start_node_with_settings(store.clone(), |settings| settings.delivery.enabled = false).await;
        let org = manager.engine().org(1);
        let endpoint = build_endpoint().with(|spec| (spec.role, spec.rate_limit) = (Role::Admin, Some(10)));
        let id = org.create_endpoint(endpoint).await.unwrap().id;
        org.publish_batch(vec![build_card().admin_only(); 1000]).await.unwrap();

        let sender = start_default_node(delay_replies(&store, SECOND * 2)).await;
        sleep(SECOND * 30 + offset).await;
        org.update_endpoint(id, |spec| spec.role = Role::Member).await.unwrap();
        sleep(SECOND).await;
        assert!(sender.take_requests().len() > 50);
        sleep(SECOND * 20).await;
        assert_eq!(sender.take_requests().len(), 0, "{offset:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn shutdown_completes_every_call_in_progress_and_rejects_every_later_call() {
    let kit = start_default_node(delay_replies(&MemoryStore::new(), SECOND / 2)).await;
    let (operator, orgs) = (kit.engine().operator(), [1, 2, 3, 4, 5].map(|id| kit.engine().org(id)));
    let endpoint_ids = join_all(orgs.iter().map(create_endpoint)).await;
    let published = try_join_all(orgs.iter().map(|org| org.publish(build_card()))).await.unwrap();
    kit.run_until_idle().await.unwrap();
    let [org, updated_org, rotated_org, deleted_org, erased_org] = &orgs;
    let [id, updated_id, rotated_id, deleted_id, _] = endpoint_ids[..] else { unreachable!() };

    let start_calls = || {
        join_all([
            box_call(org.publish(build_card())),
            box_call(org.create_endpoint(build_endpoint())),
            box_call(org.endpoints()),
            box_call(org.endpoint(id)),
            box_call(org.feed(FeedFilter::default())),
            box_call(org.event(published[0].id)),
            box_call(org.event_deliveries(published[0].id)),
            box_call(org.deliveries(id, DeliveryFilter::default())),
            box_call(org.delivery(id, DeliveryId(1))),
            box_call(org.recent_attempts(id, 5)),
            box_call(org.redeliver(id, DeliveryId(1))),
            box_call(org.replay(id, Replay::since(Timestamp::UNIX_EPOCH))),
            box_call(org.test_endpoint(id)),
            box_call(org.pause_endpoint(id)),
            box_call(updated_org.update_endpoint(updated_id, |_| {})),
            box_call(updated_org.revoke_previous_secret(updated_id)),
            box_call(rotated_org.rotate_secret(rotated_id, None)),
            box_call(deleted_org.delete_endpoint(deleted_id)),
            box_call(erased_org.erase()),
            box_call(operator.check_ready()),
            box_call(operator.stats()),
            box_call(operator.problem_endpoints(ProblemFilter::default())),
            box_call(operator.retry_now(Timestamp::UNIX_EPOCH)),
            box_call(operator.rekey()),
        ])
    };
    let delayed_shutdown = sleep(SECOND / 10).then(|()| kit.engine().shutdown());
    let (results, shutdown) = tokio::join!(start_calls(), delayed_shutdown);
    assert!(results.iter().all(Result::is_ok) && shutdown.is_ok(), "{results:?} {shutdown:?}");
    let results = start_calls().await;
    assert!(results.iter().all(|result| matches!(result, Err(Error::ShutDown))), "{results:?}");
}
