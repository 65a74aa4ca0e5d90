//! Routing explanations, the audit log, operator statistics and recovery after an outage.

use hookwright::{
    AuditEntry, Clock, DeliveryId, EndpointProblem, EndpointStatus, ManagementCall as Call, NewEndpoint, ProblemFilter,
    Replay, Timestamp, Withheld,
};

use crate::fixture::*;

#[tokio::test]
async fn event_deliveries_reports_why_each_endpoint_did_or_did_not_get_an_event() {
    let fixture = Fixture::new().await;
    let create = async |mask, configure: fn(&mut hookwright::EndpointSpec)| {
        fixture.org.create_endpoint(NewEndpoint::new(URL, [mask]).with(configure)).await.unwrap().id
    };
    create("note.*", |_| {}).await;
    create("*", |spec| spec.allowed_collections = Some(Vec::new())).await;
    let widened_id = create("note.*", |_| {}).await;
    let id = fixture.org.publish(build_card().collection("faq")).await.unwrap().id;
    fixture.kit.advance(SECOND).await.unwrap();
    fixture.org.update_endpoint(widened_id, |spec| spec.events = vec!["*".into()]).await.unwrap();
    create("*", |_| {}).await;

    let explanations = fixture.org.event_deliveries(id).await.unwrap();
    let actual: Vec<_> = explanations.iter().map(|entry| (entry.deliveries.len(), entry.withheld)).collect();
    let reasons = [Withheld::Events, Withheld::AllowedCollections, Withheld::NotQueued, Withheld::CreatedLater];
    assert_eq!(actual, [(1, None)].into_iter().chain(reasons.map(|reason| (0, Some(reason)))).collect::<Vec<_>>());
}

#[tokio::test]
async fn each_call_that_takes_effect_is_audited_once_with_its_actor() {
    let audit_log = AuditLog::default();
    let fixture = Fixture::with_builder(|builder| record_audit(builder, "", &audit_log)).await;
    let (org, id) = (fixture.org.acting_as("user 7"), fixture.endpoint_id);
    org.update_endpoint(id, |_| {}).await.unwrap();
    org.pause_endpoint(id).await.unwrap();
    org.publish(build_card()).await.unwrap();
    org.skip_delivery(id, DeliveryId(1)).await.unwrap();
    org.skip_delivery(id, DeliveryId(1)).await.unwrap_err();
    for _ in 0..2 {
        org.idempotent("once").unwrap().rotate_secret(id, None).await.unwrap();
    }
    org.revoke_previous_secret(id).await.unwrap();
    org.redeliver(id, DeliveryId(1)).await.unwrap();
    org.replay(id, Replay::since(Timestamp::MAX)).await.unwrap();
    org.resume_endpoint(id).await.unwrap();
    fixture.drain_requests().await;
    org.test_endpoint(id).await.unwrap();
    org.delete_endpoint(id).await.unwrap();
    fixture.drain_requests().await;
    org.erase().await.unwrap();
    fixture.drain_requests().await;

    let expected = [
        Call::CreateEndpoint,
        Call::UpdateEndpoint,
        Call::PauseEndpoint,
        Call::SkipDelivery { delivery_id: DeliveryId(1) },
        Call::RotateSecret,
        Call::RevokePreviousSecret,
        Call::Redeliver { delivery_id: DeliveryId(1) },
        Call::Replay,
        Call::ResumeEndpoint,
        Call::TestEndpoint,
        Call::DeleteEndpoint,
        Call::Erase,
    ];
    let audit_log = audit_log.lock();
    assert_eq!(audit_log.iter().map(|entry| entry.call).collect::<Vec<_>>(), expected);
    let has_actor = |entry: &AuditEntry| entry.actor.as_deref() == Some("user 7");
    assert!(audit_log[1..11].iter().all(|entry| has_actor(entry) && entry.endpoint_id == Some(id)));
}

#[tokio::test]
async fn an_operator_lists_failing_endpoints_and_retries_only_those_that_failed_in_the_outage() {
    let fixture = Fixture::with_settings(|settings| settings.delivery.pause_after = 2).await;
    let create_failing_endpoint = async |org: u64, statuses: &[u16]| {
        let (org, url) = (fixture.kit.engine().org(org), format!("{URL}/{org}"));
        let id = org.create_endpoint(NewEndpoint::new(&url, ["card.*"])).await.unwrap().id;
        fixture.kit.reply(&url, statuses.iter().copied());
        org.publish(build_card()).await.unwrap();
        fixture.kit.advance(MINUTE * 2 * (statuses.len() as u32 - 1)).await.unwrap();
        id
    };
    create_failing_endpoint(2, &[500, 500]).await;
    fixture.kit.advance(MINUTE).await.unwrap();
    let outage_start = fixture.kit.clock().now();
    create_failing_endpoint(3, &[500, 500]).await;
    create_failing_endpoint(4, &[410]).await;
    let id = create_failing_endpoint(5, &[500]).await;
    fixture.kit.engine().org(5).pause_endpoint(id).await.unwrap();
    create_failing_endpoint(6, &[500]).await;
    fixture.drain_requests().await;

    let operator = fixture.kit.engine().operator();
    let stats = operator.stats().await.unwrap();
    assert_eq!((stats.backlog, stats.failing, stats.disabled), (5, 1, 1));
    assert_eq!((stats.paused_by_hand, stats.paused_for_failures), (1, 2));
    let paused = ProblemFilter::default().problem(EndpointProblem::Paused).limit(2);
    let first = operator.problem_endpoints(paused.clone()).await.unwrap();
    let rest = operator.problem_endpoints(paused.cursor(first.next_cursor.clone())).await.unwrap();
    assert!(first.data.iter().chain(&rest.data).map(|entry| entry.org_id.as_str()).eq(["2", "3", "5"]));
    assert!(!rest.has_more);

    let result = operator.retry_now(outage_start).await.unwrap();
    assert_eq!((result.retried, result.resumed, fixture.drain_requests().await.len()), (1, 1, 2));
    let remaining = operator.problem_endpoints(ProblemFilter::default()).await.unwrap().data;
    assert!(remaining.iter().map(|entry| entry.org_id.as_str()).eq(["2", "4", "5"]));
    assert!(remaining.iter().all(|entry| entry.endpoint.status != EndpointStatus::Active));
}

#[tokio::test]
async fn due_deliveries_that_no_node_claims_appear_in_the_stats() {
    let fixture = Fixture::with_settings(|settings| settings.delivery.enabled = false).await;
    fixture.publish_events(1).await;
    fixture.kit.advance(MINUTE).await.unwrap();
    assert_eq!(fixture.kit.engine().operator().stats().await.unwrap().oldest_due_age, MINUTE);
}
