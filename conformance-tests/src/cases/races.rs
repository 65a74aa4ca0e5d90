//! Concurrent calls. The result must equal that of some serial order of the calls.

use futures_util::FutureExt;
use tokio::task::JoinSet;

use super::prelude::*;

const ROUNDS: usize = 25;

/// Runs `count` tasks concurrently, and returns their results in completion order.
async fn spawn_tasks<F>(fixture: &Fixture, count: usize, task: impl Fn(Fixture, usize) -> F) -> Vec<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    JoinSet::from_iter((0..count).map(|index| task(fixture.clone(), index))).join_all().await
}

/// Spawns `background`, yields 0 to 3 times, and runs `foreground`. Waits for both, and returns the latter's output.
async fn race_futures<F: Future>(background: impl Future<Output: Send> + Send + 'static, foreground: F) -> F::Output {
    let task = tokio::spawn(background);
    for _ in 0..rand::random_range(0..4) {
        tokio::task::yield_now().await;
    }
    let output = foreground.await;
    task.await.unwrap();
    output
}

pub async fn a_polling_reader_skips_no_position(fixture: Fixture) {
    let (org, writers) = (OrgId::from(1), fixture.clone());
    let write = |fixture: Fixture, _| async move {
        for _ in 0..ROUNDS {
            fixture.publish_unrouted(1, 1).await;
        }
    };
    let read_task = async {
        let mut after = 0;
        while after < 8 * ROUNDS as u64 {
            let page = fixture.store.read_feed(&org, &FeedQuery { after, ..build_feed_query() }).await.unwrap();
            assert_eq!(get_positions(&page.events), Vec::from_iter(after + 1..=page.next));
            after = page.next;
            tokio::task::yield_now().await;
        }
    };
    race_futures(async move { spawn_tasks(&writers, 8, write).await }, read_task).await;
}

pub async fn concurrent_appends_keep_a_lane_in_feed_order(fixture: Fixture) {
    let id = fixture.create_lane(1).await;
    let enqueue = |fixture: Fixture, id: LaneId| async move { fixture.enqueue_events(&id, 3).await };
    spawn_tasks(&fixture, 20, |fixture, _| enqueue(fixture, id.clone())).await;
    assert_eq!(fixture.list_pending(&id).await, build_rows(1..=60));
}

pub async fn concurrent_appends_of_one_event_store_it_once(fixture: Fixture) {
    let id = fixture.create_lane(1).await;
    for round in 1..=5 {
        let append = fixture.build_append(&id.org, build_events(2), &[&id]).await;
        let queued = spawn_tasks(&fixture, 6, |fixture, _| {
            let append = append.clone();
            async move { expect_done(fixture.try_append(&append).await).queued.len() }
        });
        assert_eq!((queued.await.iter().sum::<usize>(), fixture.get_lane(&id).await.back), (2, round * 2 + 1));
    }
}

pub async fn exactly_one_concurrent_write_per_receipt_key_is_applied(fixture: Fixture) {
    let id = fixture.create_backlog(1, 1).await;
    for _ in 0..10 {
        let receipt = build_receipt();
        let applied = spawn_tasks(&fixture, 8, |fixture, index| {
            let requeue = Requeue { lane: id.clone(), event_positions: vec![1], receipt: receipt.clone() };
            let pause = Control { lane: id.clone(), action: LaneAction::Pause, receipt: receipt.clone() };
            async move {
                let written = match index % 3 {
                    0 => fixture.store.requeue_events(&requeue).await.unwrap().map(drop),
                    1 => fixture.store.control_lane(&pause).await.unwrap().map(drop),
                    _ => fixture.try_keyed_append(&pause.lane.org, &pause.receipt).await.map(drop),
                };
                assert_ne!(written, WriteResult::Conflict);
                written == WriteResult::Done(())
            }
        });
        assert_eq!(applied.await.iter().filter(|&&applied| applied).count(), 1);
    }
}

pub async fn exactly_one_concurrent_write_per_set_version_is_applied(fixture: Fixture) {
    for org in 0..5 {
        let applied = spawn_tasks(&fixture, 8, |fixture, _| async move {
            let (id, change) = (generate_lane_id(org), build_create(Lane::new(1, None)));
            let write = EndpointWrite { id, expected_version: 0, change, receipt: build_receipt() };
            fixture.store.write_endpoint(&write).await.unwrap() == WriteResult::Done(())
        });
        assert_eq!(applied.await.iter().filter(|&&applied| applied).count(), 1);
        assert_eq!(fixture.get_endpoints(&org.into()).await.endpoints.len(), 1);
    }
}

pub async fn concurrent_key_bindings_return_the_same_check(fixture: Fixture) {
    let bind_key = async |task: Fixture, index: usize| task.store.bind_key(index.to_string().into()).await.unwrap();
    let stored_checks = spawn_tasks(&fixture, 8, bind_key).await;
    assert!(stored_checks.iter().all(|check| *check == stored_checks[0]), "{stored_checks:?}");
}

pub async fn concurrent_claims_lease_disjoint_lanes(fixture: Fixture) {
    for org in 0..30 {
        fixture.create_backlog(org, 1).await;
    }
    let mut claimed =
        spawn_tasks(&fixture, 8, |fixture, _| async move { fixture.claim_lanes(5).await.lanes }).await.concat();
    claimed.extend(fixture.claim_lanes(99).await.lanes);
    let distinct: std::collections::HashSet<_> = claimed.iter().map(|ClaimedLane { lease, .. }| &lease.lane).collect();
    assert_eq!((claimed.len(), distinct.len()), (30, 30));
}

pub async fn a_release_racing_an_append_leaves_the_lane_due(fixture: Fixture) {
    let id = fixture.create_backlog(1, 1).await;
    for _ in 0..ROUNDS {
        let Leased { lease, lane, .. } = fixture.lease_lane(&id).await;
        let (append, other) = (fixture.build_lane_append(&id).await, fixture.clone());
        let release = fixture.apply_checkpoint(build_release(&lease, 1, &lane, 1));
        race_futures(async move { expect_done(other.try_append(&append).await) }, release).await;
    }
    assert_eq!(fixture.claim_due_lanes().await, [id]);
}

pub async fn a_concurrent_action_and_checkpoint_are_both_applied(fixture: Fixture) {
    let actions = [LaneAction::Pause, LaneAction::Skip(1), LaneAction::TryNow(1), LaneAction::Resume];
    for action in actions.into_iter().cycle().take(ROUNDS) {
        let Leased { id, lease, mut lane } = fixture.create_leased_lane(2).await;
        if action == LaneAction::Resume {
            lane = fixture.apply_action(&id, LaneAction::Pause).await;
        }
        let build_attempt = |number, lane| Checkpoint {
            attempts: vec![AttemptRow { position: 1, encoded: "failed".into() }],
            ..build_success(&lease, number, &lane, 0)
        };
        let (other, other_id) = (fixture.clone(), id.clone());
        let action_task = async move { other.apply_action(&other_id, action).await };
        match race_futures(action_task, fixture.try_checkpoint(build_attempt(1, lane.clone()))).await {
            CheckpointResult::Changed(changed) => _ = fixture.apply_checkpoint(build_attempt(2, changed)).await,
            reply => assert_ne!(reply, CheckpointResult::Lost),
        }
        assert_eq!(Some(fixture.get_lane(&id).await), lane.apply_action(action), "{action:?}");
        assert_eq!(fixture.read_log(&id).await[0].attempts.len(), 1, "{action:?}");
    }
}

pub async fn prune_racing_a_requeue_leaves_no_delivery_without_its_event(fixture: Fixture) {
    for org in 0..ROUNDS {
        let id = fixture.create_lane(org).await;
        fixture.publish_unrouted(&id.org, 3).await;
        fixture.clock.advance(DAY);
        let other = fixture.clone();
        let prune_task = async move { other.run_prune_pass(SECOND).await };
        let queued = race_futures(prune_task, fixture.try_requeue(&id, &[1, 2, 3])).await;
        assert_eq!(fixture.read_view(&id).await.deliveries.len(), expect_done(queued).count());
        fixture.apply_change(&id, EndpointChange::Delete).await;
    }
}

pub async fn concurrent_requeues_assign_an_event_one_sequence_number(fixture: Fixture) {
    let id = fixture.create_lane(1).await;
    fixture.publish_unrouted(&id.org, 5).await;
    let requeue = |task: Fixture, id: LaneId| async move { expect_done(task.try_requeue(&id, &[1, 2, 3, 4, 5]).await) };
    spawn_tasks(&fixture, 6, |fixture, _| requeue(fixture, id.clone())).await;
    let expected = Vec::from_iter((0..30).map(|index| build_row(index + 1, index % 5 + 1, index % 5 + 1)));
    assert_eq!(fixture.list_pending(&id).await, expected);
}

pub async fn batches_over_the_same_lanes_in_opposite_orders_do_not_deadlock(fixture: Fixture) {
    let mut lanes = Vec::new();
    for org in 0..6 {
        lanes.push(fixture.create_backlog(org / 2, 1).await);
    }
    let leased = fixture.claim_lanes(6).await.lanes;
    let write_batches = |fixture: Fixture, index| {
        let (mut lanes, mut leased) = (lanes.clone(), leased.clone());
        async move {
            if index % 2 == 1 {
                lanes.reverse();
                leased.reverse();
            }
            for number in 1..=ROUNDS as u64 {
                if index < 2 {
                    let mut items = Vec::new();
                    for id in &lanes {
                        items.push(fixture.build_lane_append(id).await);
                    }
                    fixture.store.append_events(&items, None).await.unwrap();
                } else {
                    let outbox = vec![OutboxItem { topic: Topic::Notices, encoded: "n".into() }];
                    let build_checkpoint = |ClaimedLane { lease, view }: &ClaimedLane| Checkpoint {
                        outbox: outbox.clone(),
                        ..build_success(lease, number, &view.lane, 0)
                    };
                    let checkpoints: Vec<_> = leased.iter().map(build_checkpoint).collect();
                    fixture.store.write_checkpoints(&checkpoints).await.unwrap();
                }
            }
        }
    };
    spawn_tasks(&fixture, 4, write_batches).await;
    for id in &lanes {
        assert_eq!(fixture.get_lane(id).await.back, 2 + 2 * ROUNDS as u64);
    }
    assert_eq!(fixture.read_outbox(Topic::Notices).await.len(), 6 * ROUNDS);
}

pub async fn an_unpolled_or_cancelled_append_blocks_no_other_call(fixture: Fixture) {
    let id = fixture.create_lane(1).await;
    for polls in 1..12 {
        let append = [fixture.build_append(&id.org, build_events(2), &[&id]).await];
        let mut stalled = fixture.store.append_events(&append, None);
        for _ in 0..polls {
            if (&mut stalled).now_or_never().is_some() {
                break;
            }
            tokio::time::sleep(Duration::from_micros(100)).await;
        }
        // During the next write, the future is alive but unpolled if `polls` is even, and dropped if it is odd.
        let _stalled = (polls % 2 == 0).then_some(stalled);
        fixture.enqueue_events(&id, 2).await;
        fixture.claim_due_lanes().await;
    }
    let view = fixture.read_view(&id).await;
    assert!(view.deliveries.len().is_multiple_of(2), "an append of 2 events was stored partially");
    assert_eq!(get_pending(&view), build_rows(1..view.lane.back));
}
