-- Detecting a rewind, and fencing the store after one.

-- Changes with a failover or a point-in-time recovery (the timeline), and when a dump is restored (the cluster's
-- identifier or the table's OID). It stays the same across a restart.
create or replace function hookwright.get_server_identity() returns text language plpgsql stable as $$
declare
    table_oid oid := 'hookwright.about'::regclass;
begin
    if pg_is_in_recovery() then
        raise read_only_sql_transaction using message = 'the server is a standby';
    end if;
    return concat_ws('/', table_oid, (pg_control_system()).system_identifier, left(pg_walfile_name(pg_current_wal_lsn()), 8));
-- A managed service may deny access to these functions.
exception when insufficient_privilege or feature_not_supported or object_not_in_prerequisite_state then
    return table_oid;
end $$;

-- Raises HW001 if the identity is not the stored one. While the server's start time and the table's OID are those
-- that were stored with it, the identity can't have changed and isn't computed.
create or replace function hookwright.check_timeline() returns void language plpgsql stable set jit = off as $$
begin
    perform from hookwright.about
    where only_row and case
        when (server_started_at, table_oid) = (pg_postmaster_start_time(), tableoid) then false
        else server_identity <> hookwright.get_server_identity()
    end;
    if found then
        raise sqlstate 'HW001' using message = 'the database has been failed over or restored';
    end if;
end $$;

-- Raises HW001 if the store has lost the event `event_id` at `event_position`. It passes if `org_id` is null.
create or replace function hookwright.check_watermark(org_id text, event_position bigint, event_id bytea) returns void
language plpgsql stable as $$
begin
    if org_id is not null and coalesce(
        (
            select last_position < event_position or coalesce((select e.id <> event_id from hookwright.find_event(key, event_position) e), false)
            from hookwright.orgs where id = org_id
        ),
        (select position_floor < event_position from hookwright.about)
    ) then
        raise sqlstate 'HW001' using message = 'the database has lost an event that it had stored';
    end if;
end $$;

-- The caller has locked hookwright.about.
create or replace function hookwright.apply_fence(test_time bigint, new_rewind_count bigint, jump bigint, claim_delay bigint)
returns void language plpgsql as $$
declare
    claimable_at bigint;
begin
    perform hookwright.set_synchronous_commit();
    lock table hookwright.orgs, hookwright.lanes in exclusive mode;
    update hookwright.about
    set rewind_count = new_rewind_count,
        position_floor = jump + greatest(position_floor, (select max(last_position) from hookwright.orgs)),
        version_floor = jump + greatest(version_floor, (select max(set_version) from hookwright.orgs)),
        server_identity = hookwright.get_server_identity(), server_started_at = pg_postmaster_start_time(), table_oid = tableoid;
    update hookwright.orgs set last_position = last_position + jump, set_version = set_version + case set_version when 0 then 0 else jump end;

    claimable_at := hookwright.get_time(test_time) + claim_delay;
    update hookwright.lanes
    set epoch = epoch + jump, next_sequence = next_sequence + jump, token = token + jump, last_record = 0, lease_until = claimable_at,
        due_at = case when stopped is null and front < back then greatest(claimable_at, not_before) end;
end $$;
