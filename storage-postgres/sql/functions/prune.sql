-- Pruning and erasure. Functions with custom plans run once for many rows, so they can plan for the current table sizes.

-- Returns the `positions` whose events have no delivery that is pending, or that failed terminally after `cutoff`. It is
-- volatile, so it sees what committed while its caller waited for locks.
create or replace function hookwright.filter_prunable(org_key bigint, positions bigint[], cutoff bigint) returns bigint[]
language plpgsql volatile set plan_cache_mode = force_custom_plan as $$
begin
    return array(
        select candidate from unnest(positions) candidate
        where not exists (
            select from hookwright.deliveries
            where org = org_key and event = candidate and (
                select position >= front or (gave_up is not null and gave_up_at > cutoff) from hookwright.lanes where key = lane
            )
        )
    );
end $$;

create or replace function hookwright.delete_events(org_key bigint, positions bigint[]) returns void
language plpgsql set plan_cache_mode = force_custom_plan as $$
begin
    delete from hookwright.events where org = org_key and position = any (positions);
    with deleted as (delete from hookwright.deliveries where org = org_key and event = any (positions) returning lane, position)
    delete from hookwright.attempts using deleted where (attempts.lane, attempts.position) = (deleted.lane, deleted.position);
end $$;

-- Runs one step of a pass, which visits organisations by key and each feed from its start. It returns the next cursor,
-- or nulls at the end. It locks only the events that it deletes, so publishers never wait for it.
create or replace function hookwright.prune_batch(
    test_time bigint, retention bigint, row_budget bigint, inout from_org bigint, inout after_position bigint
) language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off
set plan_cache_mode = force_generic_plan set jit = off as $$
declare
    now bigint := hookwright.get_time(test_time);
    cutoff bigint := now - retention;
    next_event record;
    expired bigint[];
    prunable bigint[];
    deleted_count bigint;
begin
    if hookwright.erase_batch(row_budget) then
        return;
    end if;

    delete from hookwright.receipts where ctid = any (array(
        select ctid from hookwright.receipts where expires_at <= now order by expires_at limit row_budget for update skip locked
    ));
    get diagnostics deleted_count = row_count;
    row_budget := row_budget - deleted_count;
    delete from hookwright.outbox_keys where ctid = any (array(
        select ctid from hookwright.outbox_keys where expires_at <= now order by expires_at limit row_budget for update skip locked
    ));
    get diagnostics deleted_count = row_count;
    row_budget := row_budget - deleted_count;

    while row_budget > 0 loop
        select org, position, published_at into next_event from hookwright.events
        where (org, position) > (from_org, after_position) order by org, position limit 1;
        if not found then
            from_org := null;
            after_position := null;
            return;
        end if;

        row_budget := row_budget - 1;
        if next_event.published_at > cutoff then
            from_org := next_event.org + 1;
            after_position := 0;
            continue;
        end if;

        expired := array(
            select position from hookwright.events
            where org = next_event.org and position between next_event.position and next_event.position + least(row_budget, 100)
                and published_at <= cutoff
            order by position
        );
        from_org := next_event.org;
        after_position := coalesce(expired[cardinality(expired)], next_event.position);
        row_budget := row_budget - greatest(cardinality(expired) - 1, 0);

        -- A requeue locks its events too, so an event that is prunable after the lock stays prunable.
        prunable := hookwright.filter_prunable(next_event.org, expired, cutoff);
        continue when prunable = '{}';
        prunable := hookwright.filter_prunable(next_event.org, array(
            select position from hookwright.events
            where org = next_event.org and position between next_event.position and after_position and position = any (prunable)
            for update skip locked
        ), cutoff);
        perform hookwright.delete_events(next_event.org, prunable);
    end loop;
end $$;

-- Runs one step of an erasure, and returns whether one was in progress. Only the last step locks the organisation, so an
-- append batch with a stale reference to it doesn't block the batch's other organisations.
create or replace function hookwright.erase_batch(row_budget bigint) returns boolean
language plpgsql set plan_cache_mode = force_custom_plan as $$
declare
    target hookwright.orgs;
    receipt_keys bytea[];
    outbox_rows tid[];
    outbox_key_rows tid[];
    positions bigint[];
begin
    select * into target from hookwright.orgs where erasing order by key limit 1;
    if not found then
        return false;
    end if;
    receipt_keys := array(select key from hookwright.receipts where org = target.key order by key limit row_budget);
    outbox_rows := array(select ctid from hookwright.outbox where org_id = target.id limit row_budget);
    outbox_key_rows := array(select ctid from hookwright.outbox_keys where org_id = target.id limit row_budget for update skip locked);
    positions := array(select position from hookwright.events where org = target.key order by position limit row_budget);

    delete from hookwright.receipts where org = target.key and key = any (receipt_keys);
    delete from hookwright.outbox where ctid = any (outbox_rows);
    delete from hookwright.outbox_keys where ctid = any (outbox_key_rows);
    perform hookwright.delete_events(target.key, positions);
    if receipt_keys = '{}' and outbox_rows = '{}' and outbox_key_rows = '{}' and positions = '{}' then
        update hookwright.about
        set version_floor = greatest(version_floor, target.set_version), position_floor = greatest(position_floor, target.last_position);
        delete from hookwright.orgs where key = target.key;
    end if;
    return true;
end $$;
