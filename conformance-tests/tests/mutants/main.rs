//! Mutation tests of the suite. Each listed case must pass on the memory store and fail with its mutation.

mod mutated_store;

use std::panic::catch_unwind;
use std::sync::{Arc, OnceLock};

use hookwright::store::{Clock, Store, async_trait};
use hookwright_conformance::{FaultyStore, Harness, cases, run_case};
use hookwright_memory::MemoryStore;
use mutated_store::MutatedStore;

/// Applies `MUTATIONS[INDEX]`. The index is part of the type because `Harness::create` takes no argument.
struct Mutant<const INDEX: usize>(OnceLock<MemoryStore>);

#[async_trait]
impl<const INDEX: usize> Harness for Mutant<INDEX> {
    async fn create() -> Self {
        Self(OnceLock::new())
    }

    async fn open(&self, clock: Option<Arc<dyn Clock>>) -> Arc<dyn Store> {
        let inner = self.0.get_or_init(|| clock.map_or_else(MemoryStore::new, MemoryStore::with_clock));
        Arc::new(FaultyStore::from_decorator(MutatedStore::new(inner.clone(), MUTATIONS[INDEX])))
    }
}

/// Defines `Mutation`, and for each variant a test that the case after `=>` detects it.
macro_rules! define_mutations {
    ($($mutation:ident => $topic:ident::$case:ident,)*) => {
        #[derive(Clone, Copy, PartialEq)]
        enum Mutation { Unmutated, $($mutation),* }

        /// Every variant, indexed by its discriminant.
        const MUTATIONS: &[Mutation] = &[Mutation::Unmutated, $(Mutation::$mutation),*];

        $(#[test]
        fn $case() {
            let (name, case) = (stringify!($case), cases::$topic::$case);
            run_case::<Mutant<{ Mutation::Unmutated as usize }>, _>(name, case);
            let result = catch_unwind(|| run_case::<Mutant<{ Mutation::$mutation as usize }>, _>(name, case));
            let payload = result.expect_err("the case did not detect the mutation");
            assert_eq!(payload.downcast_ref(), Some(&format!("the store failed the conformance case {name}")));
        })*
    };
}

define_mutations! {
    IgnoresTheFencingToken => checkpoints::a_replaced_lease_can_write_nothing,
    AppliesACheckpointTwice => checkpoints::a_repeated_checkpoint_has_no_second_effect,
    IgnoresTheEpoch => checkpoints::a_checkpoint_from_an_old_epoch_writes_nothing,
    DropsWaits => checkpoints::a_wait_is_measured_on_the_store_clock,
    NeverExtendsALease => checkpoints::only_an_extension_changes_the_lease_expiry,
    NeverReleases => checkpoints::a_release_preserves_deliveries_appended_during_the_lease,
    DropsNotices => engine::disabling_an_endpoint_emits_one_event_and_one_notice,
    DropsTerminalFailures => model::random_calls_match_the_reference_model,
    HalvesTheLeaseTtl => claim::a_leased_lane_is_not_claimed_until_the_lease_expires,
    ExceedsTheClaimLimit => claim::a_claim_respects_its_lane_limit,
    IgnoresTheReadBudget => claim::a_read_respects_its_budget_but_returns_one_oversized_event,
    SkipsAFeedPosition => feed::pages_cover_the_feed_once_in_order,
    IgnoresMaskSegmentBoundaries => feed::masks_match_literally,
    ShufflesABatch => append::a_large_batch_keeps_its_order,
    ReplacesInvalidUtf8 => append::an_event_is_stored_byte_for_byte,
    IgnoresTheSetVersion => append::an_append_routed_by_a_stale_set_is_a_conflict,
    StoresDuplicateEvents => append::duplicate_events_are_ignored,
    DropsAppendReceipts => receipts::a_repeated_append_returns_the_first_receipt,
    AppliesAnActionTwice => receipts::a_repeated_pause_does_not_revert_a_resume,
    IgnoresTheExpectedVersion => races::exactly_one_concurrent_write_per_set_version_is_applied,
    PrunesAPinnedEvent => prune::an_event_with_a_pending_delivery_is_retained,
    PrunesTooEarly => prune::retention_counts_from_publication,
    EndsAPassAfterOneStep => prune::a_pass_moves_past_a_large_pinned_backlog,
    IgnoresExcludedOrgs => outbox::excluded_organisations_consume_no_budget,
    LoadsNoReceipts => transfer::export_and_import_preserve_the_contents,
    IgnoresTheWatermark => rewind::an_append_with_a_lost_watermark_writes_nothing,
    IgnoresOutboxIds => outbox::an_append_of_deleted_outbox_rows_is_a_conflict,
    IgnoresAttemptedDeliveries => rewind::a_checkpoint_of_an_unknown_delivery_writes_nothing,
    IgnoresTheExpectedFront => rewind::a_checkpoint_from_a_later_front_or_epoch_writes_nothing,
    IgnoresTheClaimDelay => rewind::a_fence_revokes_leases_and_delays_claims,
    FencesTwice => rewind::a_fence_advances_every_counter_once,
    SnapshotFollowsWrites => transfer::a_snapshot_shows_no_later_write,
    NeverDeletesRegistryEntries => registry::entries_are_replaced_deleted_and_aged,
    RebindsTheKey => endpoints::the_first_key_check_is_never_replaced,
}
