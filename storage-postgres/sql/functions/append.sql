-- Appending events. The caller ranks the events as if its whole batch will be stored, which is the common case.

-- Returns the subscripts of the `ids` that are not in the outbox topic 'events', or null if there are none.
create or replace function hookwright.find_missing_outbox_rows(ids bigint[]) returns integer[] language plpgsql as $$
begin
    return (
        select array_agg(n) from unnest(ids) with ordinality given(row_id, n)
        where (select true from hookwright.outbox where topic = 'events' and id = row_id) is null
    );
end $$;

-- Stores the whole batch, or stores nothing and returns the causes: an organisation that is not in `current_orgs`,
-- `repeated_receipts`, `duplicate_events` or `missing_outbox_rows`.
--
-- Arrays refer to an organisation or an event by subscript. An event's rank is its 1-based number within its organisation.
-- Each lane takes `lane_counts` elements of `target_events`, starting at `lane_starts`. The result has the last position
-- of each organisation and the state of each open lane, both from before the append.
create or replace function hookwright.append_batch(
    test_time bigint, watermark_org text, watermark_position bigint, watermark_event_id bytea, outbox_ids bigint[],
    org_ids text[], org_versions bigint[], org_event_counts bigint[], org_latest_times bigint[],
    receipt_orgs integer[], receipt_keys bytea[], receipt_responses bytea[], receipt_ttls bigint[],
    event_orgs integer[], event_ranks bigint[], event_ids bytea[], event_kinds text[], event_object_kinds bytea[],
    event_object_ids bytea[], event_times bigint[], event_details bytea[], event_data bytea[],
    endpoints bytea[], lane_starts integer[], lane_counts bigint[], target_events integer[],
    out is_stored boolean,
    out current_orgs integer[], out duplicate_events integer[], out missing_outbox_rows integer[],
    out repeated_receipts integer[], out responses bytea[], out queued_starts bigint[], out queued_ends bigint[],
    out last_positions bigint[],
    out open_lanes integer[], out backs bigint[], out next_sequences bigint[], out epochs bigint[], out ready_flags boolean[]
) language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off
set plan_cache_mode = force_generic_plan set jit = off as $$
declare
    now bigint;
    org_keys bigint[];
    org_latest bigint[];
begin
    perform hookwright.check_timeline(), hookwright.check_watermark(watermark_org, watermark_position, watermark_event_id);
    -- This first check prevents an erased organisation from being created again.
    if outbox_ids <> '{}' then
        missing_outbox_rows := hookwright.find_missing_outbox_rows(outbox_ids);
    end if;
    if org_ids = '{}' or missing_outbox_rows is not null then
        is_stored := missing_outbox_rows is null;
        current_orgs := array(select generate_subscripts(org_ids, 1));
        return;
    end if;

    -- An organisation whose set version is above 0 already exists.
    if 0 = any (org_versions) then
        perform hookwright.create_orgs(array(select id from unnest(org_ids, org_versions) given(id, version) where version = 0));
    end if;

    -- Nested loops visit organisations, and later lanes, in array order, which is the lock order.
    -- `= any (array[…])` leaves the planner no other join method.
    -- `latest_created_at` need only be an upper bound, so a batch's events share one value, and a rejection doesn't revert it.
    with updated_orgs as (
        update hookwright.orgs
        set last_position = last_position + count, latest_created_at = greatest(latest_created_at, latest)
        from unnest(org_ids, org_versions, org_event_counts, org_latest_times) with ordinality given(given_id, version, count, latest, n)
        where id = any (array[given_id]) and set_version = version
        returning n::integer, id, key, last_position - count as position, latest_created_at
    )
    select array_agg(id) is not distinct from org_ids, array_agg(n), array_agg(key), array_agg(position),
        array_agg(latest_created_at), hookwright.set_synchronous_commit()
    into is_stored, current_orgs, org_keys, last_positions, org_latest from updated_orgs;
    now := hookwright.get_time(test_time);

    -- An erasure may have finished since the first check, and then only a set at version 0 is current.
    if is_stored and outbox_ids <> '{}' and 0 = any (org_versions) then
        missing_outbox_rows := hookwright.find_missing_outbox_rows(outbox_ids);
        is_stored := missing_outbox_rows is null;
    end if;
    if is_stored then
        select array_agg(n), count(*) = 0 into duplicate_events, is_stored
        from unnest(event_ids, event_orgs) with ordinality given(given_id, org_index, n)
        where (select true from hookwright.events where id = given_id and org + 0 = org_keys[org_index]);
    end if;
    if receipt_orgs <> '{}' then
        select array_agg(n), array_agg(answer), array_agg(queued_from), array_agg(queued_to), is_stored and count(*) = 0
        into repeated_receipts, responses, queued_starts, queued_ends, is_stored
        from unnest(receipt_orgs, receipt_keys) with ordinality given(org_index, given_key, n), lateral (
            select receipt.* from (select key from hookwright.orgs where id = org_ids[org_index] limit 1) org,
                hookwright.find_receipt(org.key, given_key, now) receipt
            limit 1
        ) unexpired;
        perform hookwright.insert_receipt((org_keys[org_index], now + ttl, 0, 0, key, response))
        from unnest(receipt_orgs, receipt_keys, receipt_responses, receipt_ttls) given(org_index, key, response, ttl)
        where is_stored;
    end if;
    if not is_stored then
        update hookwright.orgs set last_position = position
        from unnest(org_keys, last_positions) given(given_key, position) where key = any (array[given_key]);
        -- Nothing was stored, so the commit needn't wait for a flush.
        perform set_config('synchronous_commit', 'off', true);
        return;
    end if;

    with updated_lanes as (
        update hookwright.lanes
        set back = back + count, next_sequence = next_sequence + count,
            due_at = hookwright.compute_due_at(stopped is null, not_before, lease_until, due_at, now)
        from unnest(endpoints, lane_starts, lane_counts) with ordinality given(given_endpoint, first, count, n)
        where endpoint = any (array[given_endpoint]) and stopped is distinct from 'gone'
        returning n::integer, first, count, key, back - count as back, next_sequence - count as next_sequence, epoch,
            stopped is null and coalesce(not_before <= now, true) as is_ready
    ), new_events as (
        insert into hookwright.events
        select org_keys[org], last_positions[org] + rank, now, created_at, org_latest[org], id, kind, object_kind, object_id, details, data
        from (
            select unnest(event_orgs), unnest(event_ranks), unnest(event_times), unnest(event_ids), unnest(event_kinds),
                unnest(event_object_kinds), unnest(event_object_ids), unnest(event_details), unnest(event_data)
        ) given(org, rank, created_at, id, kind, object_kind, object_id, details, data)
    ), new_deliveries as (
        insert into hookwright.deliveries (lane, position, sequence, org, event)
        select key, back + lane_offset, next_sequence + lane_offset, org_keys[event_orgs[event]], last_positions[event_orgs[event]] + event_ranks[event]
        from (select *, generate_series(0, count - 1) as lane_offset from updated_lanes) lane,
            lateral (select target_events[first + lane_offset]) target(event)
    )
    select array_agg(n), array_agg(back), array_agg(next_sequence), array_agg(epoch), array_agg(is_ready)
    into open_lanes, backs, next_sequences, epochs, ready_flags from updated_lanes;
end $$;
