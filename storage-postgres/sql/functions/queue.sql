-- Leasing lanes, reading them and writing their checkpoints.

create or replace function hookwright.claim_lanes(
    test_time bigint, max_lanes bigint, ttl bigint,
    out org_ids text[], out endpoints bytea[], out tokens bigint[], out next_due_in bigint
) language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off
set plan_cache_mode = force_generic_plan set jit = off as $$
declare
    now bigint := hookwright.get_time(test_time);
    due record;
begin
    perform hookwright.check_timeline(), hookwright.set_synchronous_commit();
    select '{}', '{}', '{}' into org_ids, endpoints, tokens;
    while cardinality(tokens) < max_lanes loop
        select key, org_id, endpoint, token, stopped is null and front < back as has_work into due
        from hookwright.lanes where due_at <= now order by due_at limit 1 for no key update skip locked;
        exit when not found;
        if due.has_work then
            update hookwright.lanes
            set token = token + 1, last_record = 0, lease_until = now + ttl, due_at = now + ttl,
                lease_server_started_at = pg_postmaster_start_time()
            where key = due.key;
            org_ids := org_ids || due.org_id;
            endpoints := endpoints || due.endpoint;
            tokens := tokens || due.token + 1;
        else
            -- The lane has no work, and is in the index only for its expired lease.
            update hookwright.lanes set due_at = null where key = due.key;
        end if;
    end loop;
    select greatest(due_at - now, 0) into next_due_in from hookwright.lanes where due_at is not null order by due_at limit 1;
end $$;

-- For each read whose lane exists, returns a row with the lane and then one row for each delivery.
create or replace function hookwright.read_lanes(
    org_ids text[], endpoints bytea[], starts bigint[], max_items bigint[], max_bytes bigint[], remaining_bytes bigint
) returns table (
    read_number integer, state hookwright.lanes, config bytea, delivery_position bigint, delivery_sequence bigint, event hookwright.events
) language plpgsql stable
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off
set plan_cache_mode = force_generic_plan set jit = off as $$
declare
    lane_key bigint;
    first bigint;
    last bigint;
    byte_limit bigint;
    pending record;
begin
    perform hookwright.check_timeline();
    for i in 1..cardinality(endpoints) loop
        select * into state from hookwright.lanes where endpoint = endpoints[i];
        continue when state.org_id is distinct from org_ids[i];
        select i, configs.config, null, null into read_number, config, delivery_position, delivery_sequence
        from hookwright.configs where lane = state.key;
        event := null;
        return next;

        lane_key := state.key;
        first := greatest(starts[i], state.front);
        last := first + least(max_items[i], state.back - first) - 1;
        byte_limit := least(max_bytes[i], remaining_bytes);
        continue when last < first or byte_limit <= 0;
        state := null;
        config := null;
        for pending in
            select page.position, page.sequence, page.size,
                (select e::hookwright.events from hookwright.find_event(page.org, page.event) e) as event
            from (
                select d.*, size, sum(size) over (order by d.position rows unbounded preceding) - size as preceding_bytes
                from hookwright.deliveries d, lateral (select length(data) from hookwright.find_event(d.org, d.event)) e(size)
                where d.lane = lane_key and d.position between first and last
            ) page where preceding_bytes < byte_limit
        loop
            delivery_position := pending.position;
            delivery_sequence := pending.sequence;
            event := pending.event;
            remaining_bytes := remaining_bytes - pending.size;
            return next;
        end loop;
    end loop;
end $$;

-- The checkpoints' lanes are distinct and sorted. Attempts, failures and outbox rows refer to a checkpoint by subscript.
--
-- A checkpoint's attempted deliveries are the subscripts from `attempted_firsts` to `attempted_lasts`, with 16 bytes of
-- `attempted_ids` each. A rewind requires a server restart, so without one only the last delivery is checked.
create or replace function hookwright.write_checkpoints(
    test_time bigint, org_ids text[], endpoints bytea[], tokens bigint[], numbers bigint[], epochs bigint[],
    expected_fronts bigint[], attempted_firsts integer[], attempted_lasts integer[], attempted_positions bigint[], attempted_ids bytea,
    fronts bigint[], attempt_counts bigint[], failure_counts bigint[], stop_reasons text[], responsive_flags boolean[],
    failure_times bigint[], reported_flags boolean[], waits bigint[], extensions bigint[], releases boolean[],
    attempt_checkpoints integer[], attempt_positions bigint[], attempt_bytes bytea[],
    failed_checkpoints integer[], failed_positions bigint[], failed_statuses text[],
    outbox_checkpoints integer[], outbox_topics text[], outbox_bytes bytea[]
) returns table (outcome text, state hookwright.lanes) language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off
set plan_cache_mode = force_generic_plan set jit = off as $$
declare
    now bigint;
    outcomes text[];
    keys bigint[];
    old_fronts bigint[];
    -- The lane's key for each checkpoint that is applied, and null for the others.
    applied_keys bigint[];
begin
    perform hookwright.check_timeline(), hookwright.set_synchronous_commit();
    select array_agg(decision), array_agg(key), array_agg(front), array_agg(case decision when 'apply' then key end)
    into outcomes, keys, old_fronts, applied_keys
    from (
        select lane.key, lane.front, case
            when lane.lease_until is null or lane.token <> given.token or lane.org_id <> given.org_id then 'lost'
            when given.number <= lane.last_record then 'repeat'
            when lane.epoch < given.epoch or lane.front < given.front or exists (
                select from generate_series(
                    case when lane.lease_server_started_at = pg_postmaster_start_time() then greatest(given.first, given.last) else given.first end,
                    given.last
                ) n
                where attempted_positions[n] >= lane.front and substr(attempted_ids, n * 16 - 15, 16) is distinct from (
                    select e.id from hookwright.deliveries d, hookwright.find_event(d.org, d.event) e
                    where (d.lane, d.position) = (lane.key, attempted_positions[n])
                )
            ) then 'rewound'
            when given.epoch <> lane.epoch then 'changed'
            else 'apply'
        end as decision
        from unnest(org_ids, endpoints, tokens, numbers, epochs, expected_fronts, attempted_firsts, attempted_lasts)
            given(org_id, endpoint, token, number, epoch, front, first, last)
        left join lateral (select * from hookwright.lanes where endpoint = given.endpoint for no key update) lane on true
        -- Stops the planner from inlining `decision` into each aggregate.
        offset 0
    ) locked;
    now := hookwright.get_time(test_time);

    with new_attempts as (
        -- Only a delivery that was skipped during its attempt can have been pruned.
        insert into hookwright.attempts (lane, position, encoded)
        select applied_keys[checkpoint_index], given.position, encoded
        from unnest(attempt_checkpoints, attempt_positions, attempt_bytes) given(checkpoint_index, position, encoded)
        where applied_keys[checkpoint_index] is not null and (given.position >= old_fronts[checkpoint_index] or (
            select true from hookwright.deliveries d where (d.lane, d.position) = (applied_keys[checkpoint_index], given.position)
        ))
    )
    update hookwright.lanes
    set front = fronts[i], attempts = attempt_counts[i], failures = failure_counts[i], stopped = stop_reasons[i],
        answered = responsive_flags[i], last_failed_at = failure_times[i], failure_reported = reported_flags[i],
        not_before = now + waits[i], last_record = numbers[i],
        lease_until = case when not releases[i] then coalesce(now + extensions[i], lease_until) end,
        due_at = hookwright.compute_due_at(
            stop_reasons[i] is null and fronts[i] < back, now + waits[i],
            case when not releases[i] then coalesce(now + extensions[i], lease_until) end, due_at, now
        )
    from unnest(applied_keys) with ordinality given(key, i)
    where lanes.key = any (array[given.key]);

    if failed_checkpoints <> '{}' then
        update hookwright.deliveries set gave_up = status, gave_up_at = now
        from unnest(failed_checkpoints, failed_positions, failed_statuses) given(checkpoint_index, position, status)
        where deliveries.lane = any (array[applied_keys[checkpoint_index]]) and deliveries.position = given.position;
    end if;
    if outbox_checkpoints <> '{}' then
        insert into hookwright.outbox (topic, org_id, encoded)
        select topic, org_ids[checkpoint_index], encoded
        from unnest(outbox_checkpoints, outbox_topics, outbox_bytes) given(checkpoint_index, topic, encoded)
        where applied_keys[checkpoint_index] is not null;
    end if;

    return query
    select given.outcome, (select lanes from hookwright.lanes where key = given.key)
    from unnest(outcomes, keys) given(outcome, key);
end $$;
